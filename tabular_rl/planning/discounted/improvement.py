"""The kernels that make a policy greedy. They differ in how they allow for rounding.

Both work on the states `first` to `stop` of a block. `values` cover all states, and `own_values` those of the block.
They update the policy `rows` and its `residual`, and return the fields of `Residuals`.
"""

import functools
from collections.abc import Callable

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.jit import kernel
from tabular_rl.planning.core.backup import RowValue, Settings, action_value, advantage, back_up, maximum, prefetch_row
from tabular_rl.planning.core.problem import Problem

_ONE = np.uint64(1)
NO_BOUNDS = np.empty(0)
"""In place of the upper bounds, where no action is eliminated."""

Improvement = Callable[..., tuple[float, float, float, int]]


@functools.cache
def plain_improvement(row_value: RowValue) -> Improvement:
    """Plain backups, with one bound on the rounding `error` of them all. On short rows that is twice as fast."""

    @kernel()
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
        least_gain: float,
        error: float,
    ) -> tuple[float, float, float, int]:
        low, high, changed = np.inf, -np.inf, 0
        for state in range(np.uint64(first), np.uint64(stop)):
            value, row = back_up(row_value, maximum, problem, state, values, discount, settings)
            high = max(high, value - own_values[state])
            kept_row = np.uint64(rows[state])
            if row != kept_row:
                kept_value = action_value(row_value, problem, kept_row, values, discount, settings)
                # Only a gain beyond rounding changes the action, so ties cannot make the policy cycle.
                is_better = value - kept_value > least_gain + 2 * error
                changed += is_better
                rows[state] = row if is_better else kept_row
                value = value if is_better else kept_value
            residual[state] = value - own_values[state]
            low = min(low, residual[state])
        return low - error, high + error, error, changed

    return improve


@functools.cache
def careful_improvement(row_value: RowValue) -> Improvement:
    """Advantages, each with its own rounding error.

    It skips each row whose action value, which is at most `upper_bounds[row] + total_rise`, cannot be the best, and
    tightens the bounds of the others.
    """

    @kernel()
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
        least_gain: float,
        upper_bounds: Floats,
        total_rise: float,
    ) -> tuple[float, float, float, int]:
        low, high, rounding, changed = np.inf, -np.inf, 0.0, 0
        eliminates = len(upper_bounds) > 0
        for state in range(np.uint64(first), np.uint64(stop)):
            if eliminates:
                prefetch_row(problem, rows, state)
            here = own_values[state]
            to_bound = here - total_rise  # Added to an advantage, this gives what `upper_bounds` holds.
            kept_row = best_row = np.uint64(rows[state])
            best, best_error = advantage(row_value, problem, kept_row, here, values, discount, settings)
            high, rounding = max(high, best + best_error), max(rounding, best_error)
            if eliminates:
                upper_bounds[kept_row] = to_bound + best + best_error

            for row in range(np.uint64(problem.first_row[state]), np.uint64(problem.first_row[state + _ONE])):
                is_out = upper_bounds[row] < to_bound + best if eliminates else problem.reward[row] == -np.inf
                if is_out or row == kept_row:
                    continue
                gain, error = advantage(row_value, problem, row, here, values, discount, settings)
                if eliminates:
                    upper_bounds[row] = to_bound + gain + error
                high = max(high, gain + error)
                rounding = max(rounding, error if gain + error > best else 0.0)
                if gain - error > best + best_error + least_gain:
                    best_row, best, best_error = np.uint64(row), gain, error

            changed += best_row != kept_row
            rows[state], residual[state] = best_row, best
            low = min(low, best - best_error)
        return low, high, rounding, changed

    return improve
