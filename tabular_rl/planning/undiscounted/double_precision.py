"""Solves a shortest-path problem in double precision, with no more work than it takes to prove the answer.

`path_iteration.py` finds the values, and `path_bound.py` bounds their error.
"""

from typing import NamedTuple, assert_never

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.planning.chains.verified_iteration import ACCURACY
from tabular_rl.planning.core.answer import Start
from tabular_rl.planning.core.bellman import advantages, myopic_rows
from tabular_rl.planning.core.methods import (
    DEFAULT_METHOD,
    LinearProgram,
    Method,
    ModifiedPolicyIteration,
    PolicyIteration,
    ValueIteration,
)
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import EPS, Problem
from tabular_rl.planning.discounted.refinement import could_earn, meets_no_reward
from tabular_rl.planning.linear_program.policies import discounted_rows
from tabular_rl.planning.undiscounted.path_bound import path_bounds
from tabular_rl.planning.undiscounted.path_iteration import from_first_guess, iterated
from tabular_rl.planning.undiscounted.proper_policies import chain_totals, made_proper

# The bound is the residuals times the length of an episode, which is not known yet. Few are longer than this.
_LONG_EPISODE = 1e4
# A correction is so small that its residuals can allow for episodes this long.
_VERY_LONG_EPISODE = 1e9
# Without a `tol`, a bound that takes no further solve is kept only if it is far within `ACCURACY`.
_SHARE_FOR_COSTS = 1e-3
# A bound within this multiple of `tol` is surer to be brought down by a correction than by a sharper proof.
_CORRECTABLE = 1e3


class Solved(NamedTuple):
    """An `Answer` with a bound for each state."""

    values: Floats
    rows: Ints
    errors: Floats


def in_double_precision(
    problem: Problem, monitor: Monitor, start: Start, method: Method, tol: float | None
) -> tuple[Solved, bool]:
    """An answer, and whether its bounds are within `tol`, or without one, small beside every value.

    Raises:
        ConvergenceError: If the method stalls.
        ValueError: If the values overflow.
    """
    if method == DEFAULT_METHOD and start.values is None and start.rows is None:
        values, rows = from_first_guess(problem, monitor, 0.0 if tol is None else tol / _LONG_EPISODE)
    else:
        values, rows = _by_method(problem, monitor, start, method)
    if tol is None:
        return _to_relative_accuracy(problem, monitor, values, rows)

    solved = Solved(values, rows, np.add(*path_bounds(problem, values, rows, monitor, _CORRECTABLE * tol)))
    if tol < solved.errors.max() < np.inf:
        solved = _corrected(problem, monitor, solved, tol)
    return solved, bool(solved.errors.max() <= tol)


def _by_method(problem: Problem, monitor: Monitor, start: Start, method: Method) -> tuple[Floats, Ints]:
    """The values and the policy at which the method stops, when only rounding is left."""
    rows = myopic_rows(problem) if start.rows is None else start.rows
    match method:
        case PolicyIteration() | ValueIteration():
            return iterated(problem, monitor, Start(rows=rows) if start.values is None else start, method)
        case ModifiedPolicyIteration():
            # It is sure to converge only from values that some policy attains.
            attained = chain_totals(problem.chain(made_proper(problem, rows))).values
            return iterated(problem, monitor, Start(values=attained), method)
        case LinearProgram():
            return iterated(problem, monitor, Start(rows=discounted_rows(problem, 1.0)), method.finish)
        case _:
            assert_never(method)


def _corrected(problem: Problem, monitor: Monitor, solved: Solved, tol: float) -> Solved:
    """One round of iterative refinement: the error in the values is the value of the problem that pays the residuals.

    Even the nearest doubles leave residuals of a rounding of the values, which a long episode adds up. The values and
    their correction together leave only a rounding of the differences between values.
    """
    residuals, _ = advantages(problem, solved.values, 1.0)
    correction, rows = from_first_guess(problem.paying(residuals), monitor.aside(), tol / _VERY_LONG_EPISODE)
    values = solved.values + correction
    rounding = EPS * np.abs(values)  # Of that sum.
    above, below = path_bounds(problem, solved.values, rows, monitor, tol - rounding, correction)
    return Solved(values, rows, above + below + rounding)


def _to_relative_accuracy(problem: Problem, monitor: Monitor, values: Floats, rows: Ints) -> tuple[Solved, bool]:
    """The answer with its bounds, and whether each is within `ACCURACY` of its state's scale."""
    enough = ACCURACY * (np.abs(problem.reward[rows]) + (problem.matrix() @ np.abs(values))[rows])
    errors = np.add(*path_bounds(problem, values, rows, monitor, _SHARE_FOR_COSTS * enough))
    is_accurate = errors <= enough
    if not is_accurate.all():
        is_exactly_zero = meets_no_reward(problem, rows) & ~could_earn(problem)
        values = np.where(is_exactly_zero, 0.0, values)
        is_accurate |= is_exactly_zero
    return Solved(values, rows, errors), bool(errors.max() < np.inf and is_accurate.all())
