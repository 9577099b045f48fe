"""The file of a saved tabular agent: a JSON header and the arrays of its memory. Reading it never runs code."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np

from tabular_rl.agents.learner.schedules import Schedule
from tabular_rl.archive import PathLike, read_archive, write_archive
from tabular_rl.arrays import Array
from tabular_rl.model import MDP, Components, Labels, NamesAsMet, Objective, listed, places

# Version 2 added labels and subclasses, and stores an objective only if one was given.
_FORMAT = ("agent", 2)
_OBJECTIVES = {kind.__name__: kind for kind in get_args(Objective)}


@dataclass(frozen=True)
class SavedAgent:
    """What a file holds.

    Attributes:
        name: The `name` of the agent's class.
        subclass: The class's own name, if it is not built in. It is only ever compared, never imported.
        settings: The constructor's arguments.
        defaults: The values of the settings that were left to their defaults, which may depend on the environment.
        left_out: The names of arguments that could not be stored, which `load` must be given again.
        objective: The objective to pass to the constructor.
        steps: The steps taken.
        fingerprint: That of the model, if there was one.
        labels: What `labels_of` gave. Version 1 has none, and goes by position.
        arrays: The memory's arrays, `allowed`, and the compiled loop's `place` and `stream`.
    """

    name: str
    subclass: str | None
    settings: dict[str, object]
    defaults: dict[str, object]
    left_out: list[str]
    objective: Objective | None
    steps: int
    fingerprint: str | None
    labels: dict[str, Labels]
    arrays: dict[str, Array]
    version: int = _FORMAT[1]

    def write(self, path: PathLike) -> None:
        header = {
            "agent": self.name,
            "subclass": self.subclass,
            "settings": {name: _encoded(value) for name, value in self.settings.items()},
            "defaults": {name: _encoded(value) for name, value in self.defaults.items()},
            "left_out": self.left_out,
            "objective": self.objective and [type(self.objective).__name__, vars(self.objective)],
            "steps": self.steps,
            "model": self.fingerprint,
            "labels": {
                kind: names.sizes if isinstance(names, Components) else names
                for kind, names in self.labels.items()
                if not isinstance(names, range)
            },
            "labels_as_met": [kind for kind, names in self.labels.items() if isinstance(names, NamesAsMet)],
        }
        write_archive(path, *_FORMAT, header, self.arrays)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        header, arrays = read_archive(path, *_FORMAT)
        try:
            labels = {}
            if header["version"] > 1:
                labels = _stored_labels(header["labels"], header["labels_as_met"], arrays["allowed"].shape)
            objective = header["objective"]
            return cls(
                name=str(header["agent"]),
                subclass=header.get("subclass"),
                settings={name: _decoded(value) for name, value in header["settings"].items()},
                defaults={name: _decoded(value) for name, value in header.get("defaults", {}).items()},
                left_out=list(header.get("left_out", ())),
                objective=_OBJECTIVES[objective[0]](**objective[1]) if objective else None,
                steps=int(header["steps"]),
                fingerprint=header["model"],
                labels=labels,
                arrays=arrays,
                version=header["version"],
            )
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"cannot load {path}: its header is damaged ({error!r})") from None

    def require_labels(self, labels: Mapping[str, Labels]) -> None:
        """Refuses an environment whose states or actions, as `labels_of` gives them, are others or in another order."""
        for kind, own in self.labels.items():
            if (
                places(kind, _as_components_match(own, labels[kind]), _as_components_match(labels[kind], own))
                is not None
            ):
                raise ValueError(
                    f"its {kind}s are {listed(own)}, but the environment's are {listed(labels[kind])}; build the model "
                    f"with the same {kind}_labels in the same order, or with {kind}_labels=None to go by position"
                )


def _stored_labels(names: Mapping[str, Labels], as_met: list[str], sizes: tuple[int, ...]) -> dict[str, Labels]:
    """The labels of states and of actions from a header, which leaves out those that are just numbers."""
    labels: dict[str, Labels] = {}
    for kind, count in zip(("state", "action"), sizes, strict=True):
        if kind not in names:
            labels[kind] = range(count)
        elif isinstance(stored := names[kind], Mapping):
            labels[kind] = Components(stored)
        else:
            labels[kind] = NamesAsMet(names[kind]) if kind in as_met else tuple(names[kind])
    return labels


def _as_components_match(labels: Labels, other: Labels) -> Labels:
    """A tuple is stored as JSON's `[1, 2]`, which components know as `(1, 2)`."""
    if not isinstance(other, Components) or isinstance(labels, range | Components):
        return labels
    return [str(label).replace("[", "(").replace("]", ")") for label in labels]


def labels_of(mdp: MDP | None, n_states: int, n_actions: int) -> dict[str, Labels]:
    """The labels of states and of actions, in a form for JSON that is equal whenever the labels are."""
    if mdp is None:
        return {"state": range(n_states), "action": range(n_actions)}
    return {"state": _comparable(mdp.state_labels), "action": _comparable(mdp.action_labels)}


def _comparable(labels: Labels) -> Labels:
    if isinstance(labels, Components):
        return labels
    # The default `repr` is an address in memory, which names nothing in another process.
    if labels == range(len(labels)) or type(labels[0]).__repr__ is object.__repr__:
        return range(len(labels))
    sequence = NamesAsMet if isinstance(labels, NamesAsMet) else tuple
    return sequence(map(_text_or_integer, labels))


def _text_or_integer(label: Hashable) -> str | int:
    plain = _plain(label)
    return plain if isinstance(plain, str | int) else json.dumps(plain)


def _plain(label: object) -> object:
    """A label as something that JSON can hold, and that is the same for equal labels such as 2 and 2.0."""
    if isinstance(label, tuple):
        return [_plain(part) for part in label]
    if isinstance(label, frozenset):
        return sorted(map(_plain, label), key=repr)
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label if isinstance(label, str | int | float | None) else repr(label)


def can_store(setting: object) -> bool:
    """Whether a constructor's argument can go in the header."""
    if isinstance(setting, Schedule):
        return True
    if type(setting) is tuple or type(setting) is list:
        return all(map(can_store, setting))
    return type(setting) in (bool, int, float, str, type(None)) or isinstance(
        setting, np.integer | np.floating | np.bool_
    )


def _encoded(setting: object) -> object:
    """A setting for JSON, which by itself cannot tell a schedule or a tuple from a list."""
    if isinstance(setting, Schedule):
        return {"schedule": list(setting)}
    if isinstance(setting, tuple):
        return {"tuple": [_encoded(part) for part in setting]}
    if isinstance(setting, list):
        return [_encoded(part) for part in setting]
    return setting.item() if isinstance(setting, np.generic) else setting


def _decoded(stored: object) -> object:
    if isinstance(stored, dict):
        return Schedule(*stored["schedule"]) if "schedule" in stored else tuple(map(_decoded, stored["tuple"]))
    return [_decoded(part) for part in stored] if isinstance(stored, list) else stored
