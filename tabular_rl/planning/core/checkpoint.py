"""The file from which a solve resumes.

Without a horizon it is only a warm start, so it is never trusted: the bound comes from the final residuals.
"""

import hashlib
import os
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tabular_rl.archive import PathLike, read_archive, write_archive
from tabular_rl.arrays import MAX_TABLE_BYTES, Array, Floats, Ints
from tabular_rl.model import MDP, Objective, action_dtype

_KIND = "checkpoint"
_VERSION = 1
# A killed solve loses about this many seconds, besides the iteration that it was in.
_SECONDS_BETWEEN_WRITES = 30.0
# On a slow disk it waits longer: this many times as long as the last write took.
_WAIT_PER_WRITE = 20


class Progress(NamedTuple):
    """How far a solve has come.

    Attributes:
        values: (S,). Under a horizon, those of the earliest step that is done.
        actions: (S,), or under a horizon (steps that are done, S).
        error_bound: Under a horizon, that of the steps that are done.
    """

    values: Floats
    actions: Ints
    error_bound: float = 0.0


class Checkpoint:
    """Opens the file of one model and objective, or begins it, so that a path that cannot be written fails at once.

    Args:
        path: The file.
        mdp: The model.
        objective: The objective.
        terminal_values: Those of a horizon, in the model's order.

    Attributes:
        saved: What the file held, if a solve had made any progress.

    Raises:
        ValueError: If the file is no checkpoint, or one of another model or objective. It is then left as it is.
    """

    def __init__(self, path: PathLike, mdp: MDP, objective: Objective, terminal_values: Floats | None) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, not {type(path).__name__}")
        self._path = path
        self._mdp = mdp
        self._objective = objective
        self._header = {"model": mdp.fingerprint, "objective": _description(objective, terminal_values)}
        self._unwritten: Callable[[], Progress] | None = None
        self._due = time.monotonic() + _SECONDS_BETWEEN_WRITES
        self.saved: Progress | None = None
        if os.path.exists(path):
            self.saved = self._read()
        else:
            write_archive(path, _KIND, _VERSION, self._header, {})

    def offer(self, progress: Callable[[], Progress]) -> None:
        """Notes how to find the latest progress, which is worked out only when it is written."""
        self._unwritten = progress
        if time.monotonic() >= self._due:
            self.write()

    def offer_rows(self, latest: Callable[[], tuple[Floats, Ints]]) -> None:
        """`offer`, for (S,) values and the row `s * A + a` that each state takes."""

        def progress() -> Progress:
            values, rows = latest()
            return Progress(np.where(np.isfinite(values), values, 0.0), rows % self._mdp.n_actions)

        self.offer(progress)

    def write(self) -> None:
        """Replaces the file, whole or not at all, if there is anything new."""
        began = time.monotonic()
        if self._unwritten is not None:
            progress = self._unwritten()
            arrays: dict[str, Array] = {
                "values": progress.values,
                "actions": progress.actions.astype(action_dtype(self._mdp.n_actions), copy=False),
                "error_bound": np.array(progress.error_bound),
            }
            write_archive(self._path, _KIND, _VERSION, self._header, arrays)
        self._unwritten = None
        ended = time.monotonic()
        self._due = ended + max(_SECONDS_BETWEEN_WRITES, _WAIT_PER_WRITE * (ended - began))

    def _read(self) -> Progress | None:
        header, arrays = read_archive(self._path, _KIND, _VERSION, 2 * MAX_TABLE_BYTES + 16 * self._mdp.n_states)
        advice = "delete it, or give another path"
        if header.get("model") != self._header["model"]:
            raise ValueError(f"{self._path} is the checkpoint of another model; {advice}")
        if header.get("objective") != self._header["objective"]:
            raise ValueError(f"{self._path} is a checkpoint for another objective, {header.get('objective')}; {advice}")
        if not arrays:
            return None
        if arrays.keys() != set(Progress._fields) or not self._fits(**arrays):
            raise ValueError(f"{self._path} is damaged: its arrays do not fit the model; {advice}")
        return Progress(arrays["values"], arrays["actions"], float(arrays["error_bound"]))

    def _fits(self, values: Array, actions: Array, error_bound: Array) -> bool:
        """Kernels have no bounds checks, so nothing from a file reaches them unchecked."""
        mdp, horizon = self._mdp, self._objective.horizon
        has_steps = actions.ndim == 1 if horizon is None else actions.ndim == 2 and 0 < len(actions) < horizon
        if not (has_steps and values.shape == actions.shape[-1:] == (mdp.n_states,) and error_bound.shape == ()):
            return False
        if not (values.dtype == error_bound.dtype == np.float64 and actions.dtype.kind == "i"):
            return False
        if not (np.isfinite(values).all() and error_bound >= 0 and 0 <= actions.min() <= actions.max() < mdp.n_actions):
            return False
        states = np.arange(mdp.n_states)
        return all(mdp.action_mask[states, step].all() for step in np.atleast_2d(actions))


def _description(objective: Objective, terminal_values: Floats | None) -> str:
    """Tells any two objectives apart, and is stored, so it must not change."""
    text = f"{type(objective).__name__} with discount {float(objective.discount)!r}"
    if objective.horizon is not None:
        text += f" over {objective.horizon} steps"
    if terminal_values is not None and terminal_values.any():
        text += f" and terminal values {hashlib.sha256(terminal_values.astype('<f8').tobytes()).hexdigest()[:16]}"
    return text
