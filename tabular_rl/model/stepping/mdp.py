"""The model that `from_step` makes."""

import hashlib
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tabular_rl.arrays import Floats, frozen
from tabular_rl.checks import whole_number
from tabular_rl.model.labels import Labels
from tabular_rl.model.mdp import MDP
from tabular_rl.model.outcomes import Outcomes
from tabular_rl.model.stepping.dynamics import StepDynamics
from tabular_rl.model.stepping.merging import MergedRows
from tabular_rl.model.stepping.program import ALL_ACTIONS
from tabular_rl.model.stepping.sampler import Sampler

# As many as the planner allows for any model.
_BASIC_ROUNDINGS = 4
_MADE_ON_USE = ("outcomes", "rewards", "fingerprint")


class StepMDP(MDP):
    """An MDP that holds a compiled step function. `from_step` makes one.

    `rewards` and `outcomes` are made on first use. Planners and environments need neither.

    Attributes:
        reward_error: 0, since as in any model, the expected rewards are taken as they were computed.
    """

    _dynamics: StepDynamics
    ordered = False
    reward_error = 0.0

    @classmethod
    def _of(cls, dynamics: StepDynamics, states: Labels, actions: Labels, inferred: bool, **settings: object) -> Self:
        """A model with these dynamics, whose terminal states may have been `inferred`."""
        mdp = cls.__new__(cls)
        mdp.__setstate__({"_dynamics": dynamics, "n_states": len(states), "n_actions": len(actions)})
        vars(mdp).update(state_labels=states, action_labels=actions, inferred=("terminal",) if inferred else ())
        mdp._apply(settings)
        return mdp

    @property
    def max_memory(self) -> int:
        """The most bytes that `stored_rows` may take, and likewise `outcomes`."""
        return self._dynamics.max_memory

    @property
    def n_entries(self) -> int:
        """The number of entries in the merged rows of all states and actions."""
        return self._dynamics.n_entries

    @property
    def n_events(self) -> int:
        """The number of events, which is the most entries that a row can have."""
        return self._dynamics.maker.program.rules.n_events

    @property
    def can_end(self) -> bool:
        """Whether any state is terminal, or any outcome ends the episode."""
        return self._dynamics.can_end

    @property
    def roundings(self) -> int:
        """How many roundings, beyond those of summing a row, error bounds must allow for in the merged rows."""
        return _BASIC_ROUNDINGS + 2 * self._dynamics.most_merged

    @property
    def stored_rows(self) -> MergedRows | None:
        """The merged rows of the whole model, or `None` if they do not fit in `max_memory`."""
        return self._dynamics.stored_rows

    @property
    def sampler(self) -> Sampler:
        """Draws single steps. It is compiled on first use."""
        return self._dynamics.sampler

    @cached_property
    def rewards(self) -> Floats:  # type: ignore[override]
        return self._dynamics.rewards

    @cached_property
    def outcomes(self) -> Outcomes:  # type: ignore[override]
        return self._dynamics.outcomes

    def rows(self, first: int, stop: int, actions: ArrayLike | None = None) -> MergedRows:
        """The read-only merged rows of the states `first` to `stop`, counted from 0. Successors keep their numbers.

        Args:
            first: The first state.
            stop: One more than the last.
            actions: One action for each of these states. By default each state has a row for every action.
        """
        states = range(whole_number("first", first, 0), whole_number("stop", stop, first))
        if stop > self.n_states:
            raise ValueError(f"stop must be at most the number of states, {self.n_states}, not {stop}")
        if actions is None:
            return self._dynamics.rows(states, ALL_ACTIONS)
        chosen = np.asarray(actions)
        is_shaped = chosen.shape == (len(states),) and chosen.dtype.kind in "iu"
        if not is_shaped or chosen.min(initial=0) < 0 or chosen.max(initial=0) >= self.n_actions:
            raise ValueError(f"actions must be {len(states)} integers from 0 to {self.n_actions - 1}")
        return self._dynamics.rows(states, chosen.astype(np.int64))

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of all that affects behaviour and values. It takes one pass over the outcomes, and keeps none."""
        digest = hashlib.sha256(repr((self.n_states, self.n_actions, self.discount, self.time_limit)).encode())
        digest.update(self._dynamics.digest)
        digest.update(self.initial.data)
        return digest.hexdigest()

    def __getstate__(self) -> dict[str, object]:
        left_out = (*_MADE_ON_USE, "action_mask", "terminal")
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        maker = self._dynamics.maker
        vars(self).update(action_mask=frozen(maker.action_mask.view()), terminal=frozen(maker.terminal.view()))
        if "initial" in state:
            frozen(self.initial)

    def __repr__(self) -> str:
        limit = "" if self.time_limit is None else f", time_limit={self.time_limit}"
        return (
            f"StepMDP({self.n_states:,} states, {self.n_actions:,} actions, {self.n_entries:,} merged outcomes, "
            f"{self.terminal.sum():,} terminal, discount={self.discount:g}{limit})"
        )
