"""An a-posteriori error bound for a shortest-path problem: the residuals, times how long an episode can usefully last.

This takes the place of `residual / (1 - discount)`. It looks for some `steps`, one number for each state, and a `rate`
such that `rate * steps` falls along every row by at least that row's residual. The proof is under "The shortest-path
bound" in docs/bounds.md.
"""

from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.planning.core.bellman import advantages
from tabular_rl.planning.core.end_components import end_components
from tabular_rl.planning.core.errors import ConvergenceError
from tabular_rl.planning.core.graph import can_reach, has_costs, marked, states_with
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import Problem
from tabular_rl.planning.undiscounted.path_iteration import from_first_guess

# With residuals this small, the expected steps fall by at least 0.9 along each row, which costs the bound only 11%.
_STEPS_TOLERANCE = 0.1
# A row that loses less than this multiple of the largest residual is likely a tie, which would join the close rows.
_CLOSE_IN_RESIDUALS = 10
# A longer search for the longest episodes is given up, because the caller has a surer method to turn to.
_MOST_ITERATIONS = 200
# So is one that meets episodes this long, over which rounding alone would add up to a useless bound.
_MOST_STEPS = 1e12


class _Search(Monitor):
    """Watches a search for the longest episodes. No residual in it is larger than their length."""

    def step(self, residual: float | None = None, count: int = 1) -> None:
        if residual is not None and residual > _MOST_STEPS:
            raise ConvergenceError("the episodes are too long to bound the error")
        super().step(residual, count)


class _Residuals(NamedTuple):
    """Upper bounds on every row's advantage, and on minus the advantage of each of the policy's `rows`."""

    gains: Floats
    losses: Floats
    rows: Ints


def path_bounds(
    problem: Problem,
    values: Floats,
    rows: Ints,
    monitor: Monitor,
    enough: Floats | float = 0.0,
    correction: Floats | None = None,
) -> tuple[Floats, Floats]:
    """(S,) how far the optimum can lie above `values`, and how far the policy `rows` can lie below them.

    Both are inf if they cannot be proved. It looks no further than for bounds whose sum is within `enough`. With a
    `correction`, they are about its exact sum with `values`.
    """
    residuals, errors = advantages(problem, values, 1.0)
    with np.errstate(invalid="ignore"):  # Forbidden rows get NaN, which fails no test.
        rise_of_costs = problem.reward - residuals + errors
    if correction is not None:
        residuals, further_errors = advantages(problem.paying(residuals), correction, 1.0)
        errors = errors + further_errors
    known = _Residuals(residuals + errors, errors[rows] - residuals[rows], rows)

    unproved = np.full(problem.n_states, np.inf)
    if not (known.gains.max() < np.inf and known.losses.max() < np.inf):
        return unproved, unproved
    # Where every step costs, the costs still to come serve as `steps`.
    by_costs = _proved(known, -values, rise_of_costs)
    if by_costs is not None and (by_costs[0] + by_costs[1] <= enough).all():
        return by_costs
    return _by_longest_episodes(problem, known, monitor) or by_costs or (unproved, unproved)


def _proved(known: _Residuals, steps: Floats, rise: Floats) -> tuple[Floats, Floats] | None:
    """The two bounds, if `steps` proves them. `rise` is an upper bound on its expected change along each row."""
    bounds = []
    for residuals, own_rise in ((known.gains, rise), (known.losses, rise[known.rows])):
        rate = _least_rate(residuals, own_rise)
        if not rate < np.inf or _violated(residuals, own_rise, rate).any():
            return None
        bounds.append(rate * np.maximum(steps, 0.0))
    return bounds[0], bounds[1]


def _least_rate(residuals: Floats, rise: Floats) -> float:
    """The least that makes up for every positive residual, or inf if none does."""
    positive = np.flatnonzero(residuals > 0)
    fall = -rise[positive]
    return float((residuals[positive] / fall).max(initial=0.0)) if (fall > 0).all() else np.inf


def _violated(residuals: Floats, rise: Floats, rate: float) -> Bools:
    """The other rows, if their residuals are not negative enough to make up for their rise."""
    return (residuals <= 0) & (rate * rise > -residuals)


def _by_longest_episodes(problem: Problem, known: _Residuals, monitor: Monitor) -> tuple[Floats, Floats] | None:
    """Takes for `steps` the longest expected episode that keeps to the rows that are `close` to the best.

    A row outside them may raise `steps`, and joins them unless its residual is negative enough to make up for that.
    """
    owners = problem.owners()
    close = (known.gains > -_CLOSE_IN_RESIDUALS * known.gains.max(initial=0.0)) | marked(problem, known.rows)
    # Steps do not count once no residual lies ahead, as where the goal is out of reach and values are exactly 0.
    has_residual = states_with(problem, known.gains > 0) | (known.losses > 0)
    counts = can_reach(problem, problem.allowed & ~has_residual[owners], has_residual)[owners]
    unpaid = problem.paying(np.zeros(problem.n_rows))
    while (steps := _longest_episodes(problem, close, counts, monitor)) is not None:
        change, rounding = advantages(unpaid, steps, 1.0)
        rise = change + rounding
        rate = _least_rate(known.gains, rise)
        if not rate < np.inf:
            return None
        joining = ~close & _violated(known.gains, rise, rate)
        if not joining.any():
            return _proved(known, steps, rise)
        close |= joining
    return None


def _longest_episodes(problem: Problem, usable: Bools, counts: Bools, monitor: Monitor) -> Floats | None:
    """Roughly the most expected steps that count, by usable rows, or `None` if they are endless or hard to find."""
    if has_costs(problem) and end_components(problem, usable)[1].any():  # Every loop that is left has a cost.
        return None
    counting = problem.paying(np.where(usable, counts, -np.inf))
    search = _Search(max_iterations=_MOST_ITERATIONS, parent=monitor)
    try:
        steps, _ = from_first_guess(counting, search, _STEPS_TOLERANCE)
    except ConvergenceError:
        return None
    return steps
