"""Symmetric Gauss-Seidel on rows that are made on demand: one pass up the states, and one down."""

import numpy as np

from tabular_rl.arrays import Floats
from tabular_rl.jit import kernel
from tabular_rl.planning.core.backup import action_value, entries, expectation
from tabular_rl.planning.core.problem import Problem
from tabular_rl.planning.on_demand.rows import MadeRows


def sweep_both_ways(
    source: MadeRows, values: Floats, discount: float, offset: float = 0.0, most_repeats: float = np.inf
) -> None:
    """Backs up (S,) `values` in place, on rewards less `offset`.

    The states of a step function are numbered along its components, so this carries values a long way along each. As
    in `GaussSeidel`, an action that may stay put is valued as if it were repeated until the state is left. At discount
    1 that may be never, so it counts at most `most_repeats` times.
    """
    least_leaving = 1 - discount if discount < 1 else 1 / most_repeats
    for backwards in (False, True):
        for problem, states, _ in source.blocks(backwards=backwards):
            _sweep_block(problem, values, discount, offset, least_leaving, states.start, backwards)


@kernel()
def _sweep_block(
    problem: Problem,
    values: Floats,
    discount: float,
    offset: float,
    least_leaving: float,
    first_state: int,
    backwards: bool,
) -> None:
    size = len(problem.first_row) - 1
    for index in range(size):
        place = size - 1 - index if backwards else index
        state = first_state + place
        here = values[state]
        change = -np.inf
        for row in range(np.uint32(problem.first_row[place]), np.uint32(problem.first_row[place + 1])):
            begin, end = entries(problem, row)
            stay = 0.0
            for entry in range(begin, end):
                stay += problem.probability[entry] * (problem.successor[entry] == state)
            gain = action_value(expectation, problem, row, values, discount, ()) - (here + offset)
            change = max(change, gain / max(1 - discount * stay, least_leaving))
        values[state] = here + change
