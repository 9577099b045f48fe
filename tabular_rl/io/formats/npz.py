"""Models, policies and rollouts in `.npz` files, without pickle.

Format 2 adds a policy's labels, components, a log's extra columns, the marks of names and episodes that a log only
implies, and which settings of a model were left to their defaults.
"""

import json
from functools import partial
from typing import NamedTuple

import numpy as np

from tabular_rl.archive import Header, check_format, label_from_json, label_to_json, read_arrays, write_archive
from tabular_rl.arrays import Array, Ints
from tabular_rl.data import COLUMNS, Rollouts, objects
from tabular_rl.io.formats import npz_plain
from tabular_rl.io.options import numbers_from_text, renumbering, with_terminal
from tabular_rl.io.requests import LoadRequest, SaveRequest, Stored
from tabular_rl.model import MDP, Components, EstimatedMDP, Grid, Labels, NamesAsMet, OutcomeTable, Policy, is_unnamed

VERSION = 2


class _Contents(NamedTuple):
    header: Header
    arrays: dict[str, Array]

    def labels(self, name: str) -> Labels | None:
        """The saved "state_labels", "action_labels" or "episode_labels", if there are any."""
        if name in self.header.get("numbered", ()):
            return range(self.header[f"n_{name.removesuffix('_labels')}s"])
        if name in self.header.get("components", {}):
            return Components(self.header["components"][name])
        if name not in self.header.get("labels", {}):
            return None
        labels: Labels = label_from_json(self.header["labels"][name])
        return NamesAsMet(labels) if name in self.header.get("as_met", ()) else labels


def write(request: SaveRequest) -> None:
    thing = request.thing
    if isinstance(thing, MDP):
        kind, contents = "mdp", _of_model(thing)
    elif isinstance(thing, Rollouts):
        kind, contents = "rollouts", _of_rollouts(thing)
    else:
        thing = thing if request.mdp is None else thing.matched_to(request.mdp)
        kind, contents = "policy", _of_policy(thing)
    write_archive(request.path, kind, VERSION, _common_header(thing) | contents.header, contents.arrays)


def _common_header(thing: Stored) -> Header:
    """Labels that are just the numbers are only listed as such: a policy that has them differs from one with none."""
    header: Header = {
        "n_states": thing.n_states,
        "n_actions": thing.n_actions,
        "labels": {},
        "numbered": [],
        "as_met": [],
    }
    for name in ("state_labels", "action_labels", "episode_labels"):
        labels = getattr(thing, name, None)
        if labels is None:
            continue
        if is_unnamed(labels):
            header["numbered"].append(name)
            continue
        if isinstance(labels, Components):
            header.setdefault("components", {})[name] = labels.sizes
            continue
        header["labels"][name] = [label_to_json(label) for label in labels]
        if isinstance(labels, NamesAsMet):
            header["as_met"].append(name)
    return header


def _of_model(mdp: MDP) -> _Contents:
    arrays = mdp.outcome_table()._asdict() | {"initial": mdp.initial, "terminal": mdp.terminal}
    if mdp.grid is not None:
        arrays |= {f"grid_{name}": np.asarray(part) for name, part in vars(mdp.grid).items() if part is not None}
    if isinstance(mdp, EstimatedMDP):
        arrays["counts"] = mdp.counts
    return _Contents({"discount": mdp.discount, "time_limit": mdp.time_limit, "inferred": list(mdp.inferred)}, arrays)


def _of_policy(policy: Policy) -> _Contents:
    if policy.is_deterministic:
        return _Contents({}, {"actions": policy.actions})
    return _Contents({}, {"probabilities": policy.probabilities})


def _of_rollouts(rollouts: Rollouts) -> _Contents:
    """Extra columns of objects are stored as JSON, with text for whatever JSON has no type for."""
    arrays = {name: getattr(rollouts, name) for name in COLUMNS}
    for place, values in enumerate(rollouts.extras.values()):
        if values.dtype == object:
            text = json.dumps(values.tolist(), default=_as_json)
            arrays[f"extra_{place}_json"] = np.frombuffer(text.encode(), np.uint8)
        else:
            arrays[f"extra_{place}"] = values
    return _Contents({"episodes_inferred": rollouts.episodes_inferred, "extras": list(rollouts.extras)}, arrays)


def _as_json(value: object) -> object:
    import pandas as pd

    if isinstance(value, np.ndarray | np.integer | np.floating | np.bool_):
        return value.tolist()
    return None if value is pd.NA or value is pd.NaT else str(value)


def read(request: LoadRequest) -> Stored:
    """What `write` saved, or the model in another program's arrays."""
    path = request.path
    header, arrays = read_arrays(path, request.max_bytes, partial(npz_plain.wanted_arrays, options=request.options))
    readers = {"mdp": _model, "policy": _policy, "rollouts": _rollouts}
    kind = str(header.get("kind"))
    if header:
        check_format(path, header, kind if kind in readers else "mdp", VERSION)
    try:
        return readers[kind](_Contents(header, arrays), request) if header else npz_plain.read(arrays, request.options)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: {kind} format {header['version']} needs {error}") from None
    except (ValueError, TypeError, IndexError) as error:
        raise ValueError(f"{path}: {error}") from None


def _model(saved: _Contents, request: LoadRequest) -> Stored:
    """Labels among the options put the states and actions in their order."""
    header, arrays = saved
    request.check_memory(header["n_states"], header["n_actions"])
    options = dict(request.options)
    own_states = saved.labels("state_labels") or range(header["n_states"])
    own_actions = saved.labels("action_labels") or range(header["n_actions"])
    if (len(own_states), len(own_actions)) != (header["n_states"], header["n_actions"]):
        raise ValueError("it is damaged: its labels do not fit its numbers of states and actions")
    new_state, states = renumbering("state", own_states, options.pop("state_labels", None))
    new_action, actions = renumbering("action", own_actions, options.pop("action_labels", None))

    table = OutcomeTable._make(arrays[name] for name in OutcomeTable._fields)
    if min(column.min(initial=0) for column in (table.state, table.action, table.next_state)) < 0:
        raise ValueError("it is damaged: a state or an action is negative")
    old_state = np.argsort(new_state)
    inferred = header.get("inferred", ())
    mdp = (EstimatedMDP if "counts" in arrays else MDP).from_outcomes(
        new_state[table.state],
        new_action[table.action],
        new_state[table.next_state],
        table.probability,
        table.reward,
        table.terminated,
        n_states=len(own_states),
        n_actions=len(actions),
        state_labels=states,
        action_labels=actions,
        grid=_grid(arrays, old_state, np.argsort(new_action) if len(actions) == len(own_actions) else None),
        discount=header["discount"],
        time_limit=header["time_limit"],
        initial=None if "initial" in inferred else arrays["initial"][old_state],
        terminal=None if "terminal" in inferred else arrays["terminal"][old_state],
        rescale=options.pop("rescale", False),
    )
    if isinstance(mdp, EstimatedMDP):
        counts = np.zeros(mdp.rewards.shape)
        counts[np.ix_(new_state, new_action)] = arrays["counts"]
        mdp = mdp.with_counts(counts)
    return mdp.replace(**numbers_from_text(options, mdp.state_labels))


def _grid(arrays: dict[str, Array], old_state: Ints, old_action: Ints | None) -> Grid | None:
    """The saved grid in the new order. It has no moves if actions were added, for which `old_action` is `None`."""
    if not any(name.startswith("grid_") for name in arrays):
        return None
    moves = arrays["grid_moves"][old_action] if "grid_moves" in arrays and old_action is not None else None
    return Grid(arrays["grid_positions"][old_state], moves, arrays.get("grid_shape"))


def _policy(saved: _Contents, request: LoadRequest) -> Stored:
    if request.options:
        raise ValueError(f"a policy has no {next(iter(request.options))}")
    labels = {name: saved.labels(name) for name in ("state_labels", "action_labels")}
    if "actions" in saved.arrays:
        return Policy.from_actions(saved.arrays["actions"], saved.header["n_actions"], **labels)
    return Policy(saved.arrays["probabilities"], **labels)


def _rollouts(saved: _Contents, request: LoadRequest) -> Stored:
    header, arrays = saved
    episode_labels = saved.labels("episode_labels")
    if episode_labels is None:
        raise KeyError("episode_labels")
    rollouts = Rollouts(
        objects(episode_labels)[arrays["episode"]],
        *(arrays[name] for name in COLUMNS[1:]),
        n_states=header["n_states"],
        n_actions=header["n_actions"],
        state_labels=saved.labels("state_labels"),
        action_labels=saved.labels("action_labels"),
        extras={name: _extra(arrays, place) for place, name in enumerate(header.get("extras", ()))},
    )
    rollouts.episodes_inferred = bool(header.get("episodes_inferred"))
    options = dict(request.options)
    terminal = options.pop("terminal", None)
    if options:
        rollouts = Rollouts.from_frame(rollouts.to_frame(), columns=None, **options)
    return with_terminal(rollouts, terminal)


def _extra(arrays: dict[str, Array], place: int) -> Array:
    if f"extra_{place}" in arrays:
        return arrays[f"extra_{place}"]
    return objects(label_from_json(json.loads(arrays[f"extra_{place}_json"].tobytes())))
