"""Undiscounted problems in which the end can always be reached, and never ending loses without limit.

These are stochastic shortest-path problems (Bertsekas and Tsitsiklis 1991). A policy that ends for certain is *proper*.
The method runs first in double precision (`double_precision.py`). If that does not prove enough, policy iteration
finishes in fixed point, or failing that, with `aggregation.py`. Then the optimum lies between the policy's own values
and an upper bound. See docs/bounds.md.
"""

import contextlib
import functools

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.planning.arithmetic.fixed_point import FixedPoint
from tabular_rl.planning.chains.verified_iteration import NEGLIGIBLE
from tabular_rl.planning.core.answer import COLD, Start
from tabular_rl.planning.core.bellman import myopic_rows
from tabular_rl.planning.core.errors import ConvergenceError, StateError
from tabular_rl.planning.core.graph import states_with
from tabular_rl.planning.core.methods import (
    DEFAULT_METHOD,
    Method,
)
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import EPS, Problem
from tabular_rl.planning.discounted.blackwell import nearly_blackwell_rows
from tabular_rl.planning.undiscounted.aggregation import (
    MERGING_DISTANCE,
    Aggregation,
    is_tight,
    iterate_with_aggregation,
)
from tabular_rl.planning.undiscounted.double_precision import Solved, in_double_precision
from tabular_rl.planning.undiscounted.precise_iteration import Optimum, iterate_precisely, sensitivity
from tabular_rl.planning.undiscounted.proper_policies import chain_totals, heading_for, made_proper

# A bound above this share of the values leaves even their first digits in doubt.
_USELESS_BOUND = 0.01

_CANCELS = (
    "can circle for so long, among rewards that cancel, that their rounding decides the total; "
    "use a discount or a horizon"
)
_TOO_LONG = "takes too long to leave for its value to be resolved; use a discount or a horizon"


def solve_shortest_path(
    problem: Problem, monitor: Monitor, start: Start = COLD, method: Method = DEFAULT_METHOD, tol: float | None = None
) -> Solved:
    """Values within `tol`, or without one, each accurate relative to the expected sum of the sizes of its rewards."""
    if not method.textbook and (free := _worth_nothing(problem)) is not None:
        monitor.record(free.values, free.rows)
        monitor.step()
        return free
    is_evaluation = np.count_nonzero(problem.allowed) == problem.n_states and not method.textbook
    if is_evaluation:
        start, method = COLD, DEFAULT_METHOD
    solved = None
    if tol is not None or not is_evaluation:
        try:
            with np.errstate(all="ignore"):  # A poor policy's values can overflow, which raises or fails the test.
                solved, is_proved = in_double_precision(problem, monitor, start, method, tol)
            if is_proved:
                return solved
        except (ConvergenceError, ValueError):
            monitor.check_limit()  # Running out of iterations is final.

    if is_evaluation:
        monitor.step()
        rows = myopic_rows(problem)
        values, errors = chain_totals(problem if problem.is_chain else problem.chain(rows))
        return Solved(values, rows, errors)
    rows = nearly_blackwell_rows(problem, monitor) if solved is None else solved.rows
    try:
        return _in_fixed_point(problem, monitor, rows, solved)
    except StateError:
        with contextlib.suppress(StateError), np.errstate(all="ignore"):
            solve_merged = functools.partial(_solve_merged, monitor=monitor)
            found = iterate_with_aggregation(problem, monitor, rows, solve_merged)
            if solved is None or (found is not None and not solved.errors.max() < found.errors.max()):
                solved = found
        if solved is None or not np.isfinite(solved.errors).all() or _is_useless(problem, solved):
            raise
        return solved


def _worth_nothing(problem: Problem) -> Solved | None:
    """The exact answer if no row pays and every state has a free one. No loop is free, so that policy is proper."""
    if problem.reward_error > 0 or problem.reward.max() != 0 or not states_with(problem, problem.reward == 0).all():
        return None
    return Solved(np.zeros(problem.n_states), myopic_rows(problem), np.zeros(problem.n_states))


def _is_useless(problem: Problem, solved: Solved) -> bool:
    # Rewards that cancel leave errors in a value of 0. Those that did so earlier were about `reward_error / EPS`.
    size = max(np.abs(solved.values).max(), problem.reward.max(), problem.reward_error / EPS)
    return bool(solved.errors.max() > _USELESS_BOUND * size + NEGLIGIBLE)


def _in_fixed_point(
    problem: Problem, monitor: Monitor, rows: Ints, earlier: Solved | None = None, *, may_merge: bool = True
) -> Solved:
    """Finishes from the policy `rows`. The bound of an `earlier` answer may still be the better one."""
    precise_values = FixedPoint.zeros(problem.n_states)
    try:
        optimum = iterate_precisely(problem, made_proper(problem, rows), precise_values, monitor)
    except StateError:  # The first policy's values overflow. One that makes for the end has the best chance not to.
        precise_values = FixedPoint.zeros(problem.n_states)
        no_targets = np.zeros(problem.n_states, dtype=bool)
        optimum = iterate_precisely(problem, heading_for(problem, no_targets), precise_values, monitor)
    values, errors = chain_totals(problem.chain(optimum.rows))

    upper_bound = np.full(problem.n_states, np.inf) if earlier is None else earlier.values + earlier.errors
    try:
        upper_bound = np.fmin(upper_bound, _upper_bound(problem, optimum, precise_values, monitor, may_merge))
    except StateError:
        if may_merge and not is_tight(problem, optimum.rows, values, upper_bound):
            raise
    solved = Solved(values, optimum.rows, np.maximum(upper_bound - values, 0.0) + errors)
    if may_merge and _is_useless(problem, solved):
        raise StateError(int(np.argmax(solved.errors)), _CANCELS if problem.reward_error > 0 else _TOO_LONG)
    return solved


def _upper_bound(problem: Problem, optimum: Optimum, values: FixedPoint, monitor: Monitor, may_merge: bool) -> Floats:
    """An upper bound on the optimal values. It may change `values`."""
    share = sensitivity(problem)
    unproved = optimum.unproved
    reward = np.where(problem.allowed, problem.reward, 0.0)
    has_both_signs = (reward > 0).any() and (reward < 0).any()
    if problem.reward_error > 0 or has_both_signs:
        # Gains and losses may cancel, so rounding is not small beside the values. Raising every reward covers it.
        raised = problem.paying(problem.reward + 2 * share * np.abs(reward) + 2 * problem.reward_error)
        unproved = iterate_precisely(raised, optimum.last_rows, values, monitor.aside()).unproved

    rounded = values.rounded()
    if not unproved.any():
        return np.asarray(rounded + share * np.abs(rounded))
    if may_merge:
        with contextlib.suppress(StateError):
            upper_bound = _upper_bound_by_aggregation(problem, values, monitor)
            if is_tight(problem, optimum.rows, rounded, upper_bound):
                return upper_bound
    raise StateError(
        int(np.argmax(unproved)),
        "can go round a loop whose reward, or whose chance of leaving, is too close to 0 to tell whether that pays; "
        "round such rewards to 0, or use a discount or a horizon",
    )


def _upper_bound_by_aggregation(problem: Problem, values: FixedPoint, monitor: Monitor) -> Floats:
    """For values whose differences underflow."""
    differences = values.differences(problem.owners()[problem.entry_rows()], problem.successor)
    aggregation = Aggregation(problem, np.abs(differences) <= MERGING_DISTANCE)
    return aggregation.upper_bound(_solve_merged(aggregation.merged, monitor))


def _solve_merged(merged: Problem, monitor: Monitor) -> Solved:
    """Its errors are inf if no bound can be proved. The policy may still be worth trying."""
    return _in_fixed_point(merged, monitor.aside(), nearly_blackwell_rows(merged, monitor), may_merge=False)
