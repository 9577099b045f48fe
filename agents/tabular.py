"""Agents whose whole state is a tuple of arrays, and whose algorithm is two functions of it."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self, get_args

import numpy as np

from tabular_rl.agents.base import BaseAgent
from tabular_rl.agents.loop import Runner, SimulatedRunner, SteppedRunner, Transition
from tabular_rl.agents.schedules import Schedule
from tabular_rl.agents.user_code import is_built_in, is_marked, private_copy
from tabular_rl.archive import PathLike, read_archive, write_archive
from tabular_rl.checks import Array
from tabular_rl.envs.conversion import can_bypass
from tabular_rl.envs.step import Steps
from tabular_rl.grading.tracker import Tracker
from tabular_rl.jit import inline
from tabular_rl.model import Objective

compiled = inline()
"""Marks an agent's `act` or `update` as fit for the compiled loop. It must not create arrays."""

FORMAT = ("agent", 1)
_LARGEST_CHUNK = 2**14


def _arrays(memory: Any, prefix: str = "memory") -> Iterator[tuple[str, Array]]:
    for name, field in memory._asdict().items():
        if isinstance(field, np.ndarray):
            yield f"{prefix}.{name}", field
        elif hasattr(field, "_asdict"):
            yield from _arrays(field, f"{prefix}.{name}")


def _restored(memory: Any, saved: dict[str, Array], prefix: str = "memory") -> Any:
    fields = {}
    for name, field in memory._asdict().items():
        if isinstance(field, np.ndarray):
            array = saved.get(f"{prefix}.{name}")
            grows = name in getattr(memory, "growing", lambda: ())()
            if array is None or array.dtype != field.dtype or array.shape[grows:] != field.shape[grows:]:
                raise ValueError(f"its table {name!r} is missing or does not fit this environment")
            fields[name] = np.ascontiguousarray(array)
        elif hasattr(field, "_asdict"):
            fields[name] = _restored(field, saved, f"{prefix}.{name}")
    return memory._replace(**fields)


class TabularAgent(BaseAgent):
    """A subclass sets `memory` in its constructor, and has `act`, `update` and `read_policy`.

    If both functions are marked `@compiled`, and stepping the environment does nothing but follow its model, they run
    in the compiled loop. Otherwise they run as Python, stepping the environment. Both ways give the same tables.

    Attributes:
        memory: A NamedTuple of arrays, numbers and such tuples. Only the contents of arrays change.
        allowed: (S, A) booleans: the model's mask or, where there is no model, the masks seen so far.
        settings: The constructor's own arguments, which `save` stores.
    """

    act: ClassVar[Callable[[Any, int, int], int]]
    """`act(memory, state, time)` returns an action."""
    update: ClassVar[Callable[[Any, Transition], None]]
    """`update(memory, transition)` learns from one step."""
    check_bounds: ClassVar[bool] = True
    """Whether a subclass's compiled functions raise `IndexError` for a bad index, or else corrupt memory."""
    memory: Any

    def __init__(self, env: Any, **options: Any) -> None:
        super().__init__(env, **options)
        self.observations.require_distinct()
        self.allowed = (
            np.ones((self.n_states, self.n_actions), bool) if self.key is None else self.mdp.action_mask.copy()
        )
        self.settings: dict[str, Any] = {}
        self._runner = self._new_runner()

    def _new_runner(self) -> Runner:
        act, update = type(self).act, type(self).update
        if not is_built_in(type(self)):
            act, update = (private_copy(function, check_bounds=self.check_bounds) for function in (act, update))
        if self.key is None or not can_bypass(self.env) or not (is_marked(act) and is_marked(update)):
            masks = self.allowed if self.key is None else None
            return SteppedRunner(act, update, self.env, self.env_seed, self.observations, masks)
        strict = getattr(getattr(self.env, "unwrapped", None), "on_invalid", None) == "raise"
        return SimulatedRunner(act, update, self.mdp, self.env_seed, strict)

    @property
    def is_compiled(self) -> bool:
        """Whether the agent learns in the compiled loop."""
        return isinstance(self._runner, SimulatedRunner)

    def reserve(self, steps: int) -> None:
        """A chance to enlarge `memory` before up to `steps` more steps."""

    def check_memory(self) -> None:
        """Raises if loaded tables would send the compiled loop out of bounds."""
        if not self.allowed.any(axis=1).all():
            raise ValueError("a state has no allowed action")

    def run(self, steps: int) -> Iterator[Steps]:
        """Takes `steps` steps, in chunks short enough for Ctrl-C to be heard. Each chunk overwrites the last."""
        buffer, size = Steps.empty(min(steps, _LARGEST_CHUNK)), 64
        while steps > 0:
            count, began = min(size, steps), time.perf_counter()
            self.reserve(count)
            chunk = self._runner(self.memory, buffer, count)
            size = min(4 * size, _LARGEST_CHUNK) if time.perf_counter() - began < 0.05 else max(1, size // 2)
            steps, self.num_timesteps = steps - count, self.num_timesteps + count
            yield chunk

    def train(self, checkpoints: Sequence[int], tracker: Tracker | None) -> None:
        for checkpoint in checkpoints:
            for chunk in self.run(checkpoint - self.num_timesteps):
                if tracker is not None:
                    tracker.observe(chunk)
            if tracker is not None:
                tracker.checkpoint(checkpoint, self)

    def save(self, path: PathLike) -> None:
        """Writes the settings and tables to an `.npz` file, without pickle."""
        settings = {
            name: {"schedule": list(value)} if isinstance(value, Schedule) else value
            for name, value in self.settings.items()
        }
        header = {"agent": self.name, "settings": settings, "steps": self.num_timesteps}
        header["model"] = self.key and self.mdp.fingerprint
        header["objective"] = self.key and [type(self.key.objective).__name__, vars(self.key.objective)]
        arrays = dict(_arrays(self.memory), allowed=self.allowed)
        if isinstance(self._runner, SimulatedRunner):
            arrays |= {"place": self._runner.place, "stream": self._runner.stream}
        write_archive(path, *FORMAT, header, arrays)

    @classmethod
    def load(cls, path: PathLike, env: Any, **options: Any) -> Self:
        """A saved agent, in an environment of the same size. On the same model it goes on exactly where it stopped."""
        header, arrays = read_archive(path, *FORMAT)
        if header.get("agent") != cls.name:
            raise ValueError(f"{path} holds a {header.get('agent')} agent, not {cls.name}")
        try:
            settings = {
                name: Schedule(*value["schedule"]) if isinstance(value, dict) else value
                for name, value in header["settings"].items()
            }
            if header["objective"]:
                kinds = {kind.__name__: kind for kind in get_args(Objective)}
                settings["objective"] = kinds[header["objective"][0]](**header["objective"][1])
            agent = cls(env, **settings | options)
            agent._restore(header, arrays)
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        return agent

    def _restore(self, header: dict[str, Any], arrays: dict[str, Array]) -> None:
        shared = [name for name, array in _arrays(self.memory) if array is self.allowed]
        if arrays["allowed"].shape != self.allowed.shape:
            raise ValueError(f"it has {arrays['allowed'].shape} states and actions, not {self.allowed.shape}")
        if self.key is None:
            self.allowed[:] = arrays["allowed"]
        self.memory = _restored(self.memory, arrays | dict.fromkeys(shared, self.allowed))
        self.num_timesteps = int(header["steps"])
        self.check_memory()
        if isinstance(self._runner, SimulatedRunner) and "place" in arrays and header["model"] == self.mdp.fingerprint:
            state, step = arrays["place"]
            if not (-1 <= state < self.n_states and step >= 0):
                raise ValueError(f"it stopped in state {state} at step {step}")
            self._runner.place[:], self._runner.stream[:] = arrays["place"], arrays["stream"]


def check_indices(name: str, indices: Array, stop: int, first: int = 0) -> None:
    """For `check_memory`: refuses entries outside `range(first, stop)`."""
    if indices.size and not first <= indices.min() <= indices.max() < stop:
        raise ValueError(f"its table {name!r} is damaged")
