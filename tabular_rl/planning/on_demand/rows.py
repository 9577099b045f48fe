"""A `RowSource` that makes its blocks from a step function, and keeps as many of them as its budget allows."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from tabular_rl.arrays import Floats, Ints, frozen
from tabular_rl.model import StepMDP
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import NO_SLOT, Block, Problem, joined, problem_from_rows

# A block of this many outcomes takes some milliseconds to make: Ctrl-C is heard, and threads are worth their start.
_MOST_OUTCOMES = 2**21
# However small the budget, a block may have this many. With fewer, the time would go to Python.
_LEAST_OUTCOMES = 2**12
# The bytes for each outcome while a block is made and used, and how many such blocks the budget must hold.
_BYTES_PER_OUTCOME = 32
_BLOCKS_IN_BUDGET = 4
# A row takes about as much time and memory as this many outcomes, besides its own.
_OUTCOMES_PER_ROW = 4
# The solver for stored problems makes copies of a chain, transposed or factorised, and vectors. This many times the
# chain's size covers them and the chain.
_WORKING_COPIES = 8


class MadeRows:
    """The rows of all actions, or of one policy, a block of states at a time.

    Args:
        mdp: The model.
        monitor: Is told how far each pass has come.
        policy: (S,) actions or (S, A) probabilities, all allowed, to make that policy's chain.
        budget: The bytes that it may use to keep blocks, so that later passes need not make them again.
    """

    def __init__(self, mdp: StepMDP, monitor: Monitor, policy: Ints | Floats | None = None, budget: int = 0) -> None:
        self.mdp = mdp
        self.n_states = mdp.n_states
        self._monitor = monitor
        self._policy = policy
        self._rows_per_state = mdp.n_actions if policy is None else 1
        self._reward: Floats | None = None
        self._bonus = 0.0

        is_deterministic = policy is not None and policy.ndim == 1
        outcomes_per_state = (mdp.n_events + _OUTCOMES_PER_ROW) * (1 if is_deterministic else mdp.n_actions)
        outcomes = min(_MOST_OUTCOMES, max(_LEAST_OUTCOMES, mdp.max_memory // (_BLOCKS_IN_BUDGET * _BYTES_PER_OUTCOME)))
        self._states_per_block = max(1, outcomes // outcomes_per_state)
        self._kept = _KeptBlocks(budget - outcomes * _BYTES_PER_OUTCOME)

    @property
    def n_rows(self) -> int:
        return self.n_states * self._rows_per_state

    @property
    def is_chain(self) -> bool:
        """Whether no state has a choice."""
        return self._rows_per_state == 1

    @cached_property
    def can_end(self) -> bool:
        """Whether any row can end the episode."""
        if self._policy is None or not self.mdp.can_end:
            return self.mdp.can_end
        return any(block.problem.can_end for block in self.blocks())

    def blocks(self, *, backwards: bool = False) -> Iterator[Block]:
        """One pass over the states."""
        firsts = range(0, self.n_states, self._states_per_block)
        for count, first in enumerate(reversed(firsts) if backwards else firsts):
            self._monitor.show_pass("policy" if self.is_chain else "all actions", count / len(firsts))
            states = slice(first, min(first + self._states_per_block, self.n_states))
            problem = self._kept.get(first) or self._kept.offer(first, self._make(states))
            rows = slice(states.start * self._rows_per_state, states.stop * self._rows_per_state)
            yield Block(self._repaid(problem, rows), states, rows)

    def rows_of(self, actions: Ints) -> Ints:
        """The rows of (S,) actions of the model. A chain has only its own."""
        first_rows = np.arange(0, self.n_rows, self._rows_per_state)
        return first_rows if self.is_chain else first_rows + actions

    def chain(self, rows: Ints, budget: int) -> "MadeRows":
        """The chain that takes row `rows[s]` in state `s`, with the model's own rewards."""
        if self._policy is not None:
            return self._paid(None, 0.0)
        return MadeRows(self.mdp, self._monitor, rows % self._rows_per_state, budget)

    def paying(self, reward: Floats) -> Self:
        """The same rows with other rewards. It shares the array, and the blocks that are kept."""
        return self._paid(reward, 0.0)

    def unpaid(self) -> Self:
        """The same rows with rewards of 0. Their array is never written, so it takes no memory."""
        return self.paying(np.zeros(self.n_rows))

    def with_bonus(self, bonus: float) -> Self:
        """The same rows, each of which pays `bonus` more."""
        return self._paid(self._reward, bonus)

    def stored(self, copies: int = _WORKING_COPIES) -> Problem | None:
        """All rows as one problem, if the budget holds that many `copies` of it. It then keeps no blocks."""
        parts, size = [], 0
        for block in self.blocks():
            parts.append(block.problem)
            size += _size(block.problem)
            if copies * size > self._kept.budget or size > np.iinfo(np.int32).max:
                return None
        self._kept.clear()
        return joined(parts)

    def _paid(self, reward: Floats | None, bonus: float) -> Self:
        other = copy.copy(self)
        other._reward, other._bonus = reward, bonus
        return other

    def _repaid(self, problem: Problem, rows: slice) -> Problem:
        if self._reward is not None:
            problem = problem._replace(reward=frozen(self._reward[rows]), reward_error=0.0)
        if self._bonus:
            # If the bonus cancels a reward, the roundings of that reward are no longer relative to the sum.
            error = problem.reward_error + problem.roundings * np.spacing(2 * abs(self._bonus))
            reward = frozen(problem.reward + self._bonus)
            problem = problem._replace(reward=reward, roundings=problem.roundings + 1, reward_error=float(error))
        return problem

    def _make(self, states: slice) -> Problem:
        mdp, policy = self.mdp, self._policy
        if policy is not None and policy.ndim == 1:
            actions = np.asarray(policy[states], np.int64)
            return problem_from_rows(mdp, mdp.rows(states.start, states.stop, actions), 1)
        problem = problem_from_rows(mdp, mdp.rows(states.start, states.stop), mdp.n_actions)
        return problem if policy is None else problem.random_chain(np.ravel(policy[states]), self._slots)

    @cached_property
    def _slots(self) -> Ints:
        return np.full(self.n_states, NO_SLOT)


class _KeptBlocks:
    """Blocks by their first state. A pass comes back to each only after all others, so none is ever replaced."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._problems: dict[int, Problem] = {}
        self._used = 0

    def get(self, first: int) -> Problem | None:
        return self._problems.get(first)

    def offer(self, first: int, problem: Problem) -> Problem:
        """Keeps the block if there is room, and returns it."""
        if self._used + _size(problem) > self.budget:
            return problem
        self._used += _size(problem)
        # A block's entries may be the beginning of longer arrays, made for outcomes before they were merged.
        successor, probability = frozen(problem.successor.copy()), frozen(problem.probability.copy())
        self._problems[first] = problem._replace(successor=successor, probability=probability)
        return self._problems[first]

    def clear(self) -> None:
        self._problems.clear()
        self._used = 0


def _size(problem: Problem) -> int:
    """In bytes."""
    return sum(field.nbytes for field in problem if isinstance(field, np.ndarray))
