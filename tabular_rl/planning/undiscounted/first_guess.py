"""An unproved guess at a shortest-path problem's solution, from which policy iteration needs few steps or none.

Gauss-Seidel sweeps settle one strongly connected component after another, from downstream to upstream (topological
value iteration; Dai, Mausam, Weld and Goldsmith 2011). So a problem without cycles takes one backup of each state.
Within a component the sweeps run outwards from the end, and the first is like a search for shortest paths: it values a
row as if it were repeated until it led to a state that has a value already.
"""

from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.jit import inline, kernel
from tabular_rl.planning.core.components import strong_components
from tabular_rl.planning.core.graph import exits, has_costs, nearest_first, states_with
from tabular_rl.planning.core.interrupts import interruptibly
from tabular_rl.planning.core.problem import EPS, Problem
from tabular_rl.planning.discounted.gauss_seidel import prefetch_states

# With a few actions, this many sweeps cost about as much as the steps of policy iteration that they can save.
_MOST_SWEEPS = 32
# With many actions a sweep costs more and such a step hardly does, so each state gets only this many backups of a row.
_MOST_BACKUPS_PER_STATE = 256
# A sweep that moves the values by no more than this many roundings has nothing left to do.
_SETTLED_ROUNDINGS = 4


class Guess(NamedTuple):
    """(S,) values, a policy that need not be proper, and whether the sweeps came to rest in every component."""

    values: Floats
    rows: Ints
    is_settled: bool


def first_guess(problem: Problem, small_change: float) -> Guess:
    """A component is at rest when a sweep changes no value by more than `small_change`, or rounding."""
    allowed = problem.allowed
    if has_costs(problem):
        values, origins = np.full(problem.n_states, np.nan), exits(problem, allowed)
    else:  # Then 0 is a lower bound, and values spread from the rewards.
        values, origins = np.zeros(problem.n_states), states_with(problem, problem.reward > 0)
    number, order, n_components = strong_components(problem)
    if n_components < problem.n_states:
        order = nearest_first(problem, allowed, origins)
        order = order[np.argsort(number[order], kind="stable")]

    rows = np.empty(problem.n_states, dtype=np.int64)
    sizes = np.bincount(number)
    sweeps = 1 + min(_MOST_SWEEPS, _MOST_BACKUPS_PER_STATE * problem.n_states // int(np.count_nonzero(allowed)))
    is_settled = interruptibly(lambda: _settle(problem, order, sizes, sweeps, small_change, values, rows), len(rows))
    return Guess(values, rows, is_settled)


@kernel()
def _settle(
    problem: Problem, order: Ints, sizes: Ints, sweeps: int, small_change: float, values: Floats, rows: Ints
) -> bool:
    """`order` holds the components one after another. A value of NaN is not known yet."""
    first, all_at_rest = 0, True
    for size in sizes:
        is_at_rest = False
        for sweep in range(sweeps):
            change = largest = 0.0
            for place in range(first, first + size):
                prefetch_states(problem, problem.ending, order, place)
                state = np.uint32(order[place])
                before = values[state]
                values[state] = np.nan  # Staying put is repeating the row, too.
                values[state], rows[state] = _best_by_known_values(problem, state, values)
                change = max(change, abs(values[state] - before))
                largest = max(largest, abs(values[state]))
            is_at_rest = size == 1 or (sweep > 0 and change <= small_change + _SETTLED_ROUNDINGS * EPS * largest)
            if is_at_rest:
                break
        all_at_rest &= is_at_rest
        first += size
    return all_at_rest


@inline()
def _best_by_known_values(problem: Problem, state: np.uint32, values: Floats) -> tuple[float, int]:
    """The best value and row, if a row is repeated until it ends the episode or leads to a known value."""
    best, best_row = -np.inf, np.int64(problem.first_row[state])
    for row in range(np.uint32(problem.first_row[state]), np.uint32(problem.first_row[state + 1])):
        total, chance = problem.reward[row], problem.ending[row]
        for entry in range(np.uint32(problem.start[row]), np.uint32(problem.start[row + 1])):
            later = values[np.uint32(problem.successor[entry])]
            if not np.isnan(later):
                total += problem.probability[entry] * later
                chance += problem.probability[entry]
        value = total / chance if chance > 0 else -np.inf
        best_row = np.int64(row) if value > best else best_row
        best = max(best, value)
    return best, int(best_row)
