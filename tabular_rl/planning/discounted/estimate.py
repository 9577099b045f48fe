"""The greedy step that improves a policy, and the `Approximation` of a stored problem."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.jit import in_threads, inline, kernel
from tabular_rl.planning.core.answer import Start
from tabular_rl.planning.core.backup import BELLMAN, Backup, RowValue, Settings, advantage, prefetch_row
from tabular_rl.planning.core.bellman import advantages, best_rows
from tabular_rl.planning.core.problem import EPS, Block, Problem
from tabular_rl.planning.discounted.approximation import Approximation, Residuals

_ONE = np.uint64(1)
# A batch of this many rows, with its advantages and errors, stays in the fastest cache.
_ROWS_PER_BATCH = 512
# Storing a row's upper bound and comparing it with an action value round fewer times than this.
_ROUNDINGS_PER_BOUND = 8


class Estimate(Approximation):
    """Values and a policy for a stored problem.

    `improve` skips the rows that cannot be the best (action elimination; Hastings and van Nunen 1976). An action value
    rises by at most the discount times the largest rise of any value. So a row's last action value, plus all such
    rises since, is an upper bound on its present one. That needs a backup whose reduction is the maximum.
    """

    def __init__(self, problem: Problem, discount: float, start: Start, backup: Backup = BELLMAN) -> None:
        super().__init__(problem.n_states, discount, problem.can_end)
        self.problem = problem
        self.backup = backup
        self._most_rows = int((problem.first_row[1:] - problem.first_row[:-1]).max())
        # A row's action value is at most `_upper_bounds[row] + _total_rise`. At values of 0 it is the reward.
        self._upper_bounds = problem.reward.copy()
        self._total_rise = 0.0

        self.rows = best_rows(problem, self._upper_bounds)
        self.largest_residual = float(np.abs(problem.reward[self.rows]).max())
        if start.rows is not None:
            self.rows[:] = start.rows
        self.residual = problem.reward[self.rows]
        if start.values is not None:
            self.add(start.values)

    def add(self, step: Floats, offset: float = 0.0) -> float:
        largest_before = self.largest_value
        rise = super().add(step, offset)
        self._total_rise += self.discount * rise
        size = abs(self._total_rise) + largest_before + self.largest_value + self.largest_residual
        self._total_rise += _ROUNDINGS_PER_BOUND * EPS * size
        return rise

    def improve(self, least_gain: float = 0.0) -> Residuals:
        problem = self.problem
        by_thread = in_threads(
            _improvement_kernel(self.backup.row_value),
            problem.n_states,
            problem.work,
            problem,
            self.values,
            self.discount,
            self.backup.settings,
            self.values,
            self.rows,
            self.residual,
            self._upper_bounds,
            self._total_rise,
            self._most_rows,
            least_gain,
        )
        return self._combined(by_thread)

    def unpaid_chain(self) -> Problem:
        return self.problem.chain(self.rows).unpaid()

    def follow(self, rows: Ints) -> None:
        """Switches to another policy."""
        self.rows[:] = rows
        self.residual, _ = advantages(self.problem.chain(rows), self.values, self.discount, self.backup)


def improve_block(
    block: Block, values: Floats, discount: float, rows: Ints, residual: Floats, least_gain: float
) -> list[tuple[float, float, float, int]]:
    """The improvement step on one block, with no action eliminated. It returns `Residuals` for each part of it.

    `values`, `rows` and `residual` cover all states. The last two are updated.
    """
    problem, states, block_rows = block
    own_rows = rows[states] - block_rows.start
    upper_bounds = np.where(problem.allowed, np.inf, -np.inf)
    most_rows = int(np.diff(problem.first_row).max())
    shared = (problem, values, discount, BELLMAN.settings, values[states], own_rows, residual[states], upper_bounds)
    improve = _improvement_kernel(BELLMAN.row_value)
    parts = in_threads(improve, problem.n_states, problem.work, *shared, 0.0, most_rows, least_gain)
    rows[states] = own_rows + block_rows.start
    return parts


class _Batch(NamedTuple):
    """A list of rows, with the state, the advantage and its rounding error for each."""

    rows: Ints
    states: Ints
    gains: Floats
    errors: Floats


@kernel(allocates=True)
def _new_batch(size: int) -> _Batch:
    return _Batch(np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size), np.empty(size))


@inline()
def _compute_advantages(
    row_value: RowValue,
    problem: Problem,
    values: Floats,
    discount: float,
    settings: Settings,
    own_values: Floats,
    batch: _Batch,
    count: int,
) -> None:
    rows = batch.rows[:count]
    for index in range(len(rows)):
        prefetch_row(problem, rows, index)
        here = own_values[batch.states[index]]
        gain, error = advantage(row_value, problem, rows[index], here, values, discount, settings)
        batch.gains[index] = gain
        batch.errors[index] = error


@inline()
def _list_rivals(
    problem: Problem,
    own_values: Floats,
    upper_bounds: Floats,
    total_rise: float,
    chosen: _Batch,
    count: int,
    rivals: _Batch,
) -> int:
    """Lists the rows that the upper bounds cannot rule out against the `chosen` ones, and returns how many."""
    listed = np.uint64(0)
    for index in range(count):
        state, chosen_row = np.uint64(chosen.states[index]), chosen.rows[index]
        # The chosen row's action value, less `total_rise`, because that is how the upper bounds are stored.
        to_beat = own_values[state] + chosen.gains[index] - total_rise
        for row in range(np.uint32(problem.first_row[state]), np.uint32(problem.first_row[state + _ONE])):
            # Every row is written and only a rival is counted, because a branch here would often be mispredicted.
            rivals.rows[listed] = row
            rivals.states[listed] = state
            listed += np.uint64((upper_bounds[row] >= to_beat) & (row != chosen_row))
        upper_bounds[chosen_row] = to_beat + chosen.errors[index]
    return int(listed)


@functools.cache
def _improvement_kernel(row_value: RowValue) -> Callable[..., tuple[float, float, float, int]]:
    @kernel(allocates=True)
    def improve(
        first: int,
        stop: int,
        problem: Problem,
        values: Floats,
        discount: float,
        settings: Settings,
        own_values: Floats,
        rows: Ints,
        residual: Floats,
        upper_bounds: Floats,
        total_rise: float,
        most_rows: int,
        least_gain: float,
    ) -> tuple[float, float, float, int]:
        """Returns the fields of `Residuals`, for the states `first` to `stop` of a block.

        `values` cover all states, and `own_values` those of the block. Rows are listed, a batch at a time, before they
        are summed, so that they can be prefetched.
        """
        states_per_batch = max(1, _ROWS_PER_BATCH // most_rows)
        chosen = _new_batch(states_per_batch)
        rivals = _new_batch(states_per_batch * most_rows)
        low, high = np.inf, -np.inf
        rounding, changed = 0.0, 0
        for begin in range(first, stop, states_per_batch):
            count = min(states_per_batch, stop - begin)

            # The policy's own rows.
            for index in range(count):
                chosen.states[index] = begin + index
                chosen.rows[index] = rows[np.uint64(begin + index)]
            _compute_advantages(row_value, problem, values, discount, settings, own_values, chosen, count)
            for index in range(count):
                high = max(high, chosen.gains[index] + chosen.errors[index])
                rounding = max(rounding, chosen.errors[index])

            # The other rows that could be better.
            listed = _list_rivals(problem, own_values, upper_bounds, total_rise, chosen, count, rivals)
            _compute_advantages(row_value, problem, values, discount, settings, own_values, rivals, listed)
            for index in range(listed):
                row, state = rivals.rows[index], rivals.states[index]
                gain, error = rivals.gains[index], rivals.errors[index]
                place = np.uint64(state - begin)
                upper_bounds[row] = own_values[state] + gain + error - total_rise
                high = max(high, gain + error)
                rounding = max(rounding, error if gain + error > chosen.gains[place] else 0.0)
                # Only a gain beyond rounding changes the action, so ties cannot make the policy cycle.
                if gain - error > chosen.gains[place] + chosen.errors[place] + least_gain:
                    chosen.rows[place] = row
                    chosen.gains[place] = gain
                    chosen.errors[place] = error

            # The improved policy.
            for index in range(count):
                state = chosen.states[index]
                changed += rows[state] != chosen.rows[index]
                rows[state] = chosen.rows[index]
                residual[state] = chosen.gains[index]
                low = min(low, chosen.gains[index] - chosen.errors[index])
        return low, high, rounding, changed

    return improve
