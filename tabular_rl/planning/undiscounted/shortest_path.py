"""Undiscounted problems in which the end can always be reached, and never ending loses without limit.

These are stochastic shortest-path problems (Bertsekas and Tsitsiklis 1991). A policy that ends for certain is *proper*.
The method runs first in double precision (`double_precision.py`). If that does not prove enough, policy iteration
finishes in fixed point. Then the optimum lies between the policy's own values and an upper bound. See docs/bounds.md.
"""

import contextlib

import numpy as np
from scipy import sparse

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.planning.arithmetic.fixed_point import FixedPoint
from tabular_rl.planning.chains.verified_iteration import ACCURACY
from tabular_rl.planning.core.answer import COLD, Start
from tabular_rl.planning.core.bellman import myopic_rows
from tabular_rl.planning.core.end_components import end_components
from tabular_rl.planning.core.errors import ConvergenceError, StateError
from tabular_rl.planning.core.methods import (
    DEFAULT_METHOD,
    Method,
)
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import EPS, Problem
from tabular_rl.planning.discounted.blackwell import nearly_blackwell_rows
from tabular_rl.planning.undiscounted.double_precision import Solved, in_double_precision
from tabular_rl.planning.undiscounted.precise_iteration import Optimum, iterate_precisely, sensitivity
from tabular_rl.planning.undiscounted.proper_policies import chain_totals, heading_for, made_proper
from tabular_rl.planning.undiscounted.quotient import collapse

# Neighbours whose values are closer than this are merged. It is far enough above underflow to resolve what is left.
_MERGING_DISTANCE = 1e-250
# The rounding error of a reward of this size is still well above the last digit of a fixed-point value.
_LEAST_REWARD = 1e-270
# A bound above this share of the values leaves even their first digits in doubt.
_USELESS_BOUND = 0.01


def solve_shortest_path(
    problem: Problem, monitor: Monitor, start: Start = COLD, method: Method = DEFAULT_METHOD, tol: float | None = None
) -> Solved:
    """Values within `tol`, or without one, each accurate relative to the expected sum of the sizes of its rewards."""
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
    return _in_fixed_point(problem, monitor, rows, solved)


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
        if not np.isfinite(upper_bound).all():
            raise
    errors = np.maximum(upper_bound - values, 0.0) + errors

    # The rewards that cancelled were about `reward_error / EPS` in size.
    size = max(np.abs(values).max(), problem.reward_error / EPS)
    if problem.reward_error > 0 and errors.max() > _USELESS_BOUND * size:
        raise StateError(
            int(np.argmax(errors)),
            "can circle for so long, among rewards that cancel, that their rounding decides the total; "
            "use a discount or a horizon",
        )
    return Solved(values, optimum.rows, errors)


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
            upper_bound = _upper_bound_by_aggregation(problem, values, monitor.aside())
            useful = rounded + ACCURACY * np.abs(rounded).max() + problem.n_states * _MERGING_DISTANCE
            if (upper_bound <= useful).all():
                return upper_bound
    raise StateError(
        int(np.argmax(unproved)),
        "can go round a loop whose reward, or whose chance of leaving, is too close to 0 to tell whether that pays; "
        "round such rewards to 0, or use a discount or a horizon",
    )


def _upper_bound_by_aggregation(problem: Problem, values: FixedPoint, monitor: Monitor) -> Floats:
    """For values whose differences underflow. Merging states lets each use the others' actions, so it loses nothing."""
    group = _groups_of_equal_value(problem, values)
    entry_rows = problem.entry_rows()
    crosses = group[problem.owners()[entry_rows]] != group[problem.successor]
    leaves_group = np.bincount(entry_rows, crosses, problem.n_rows) > 0
    is_useful = problem.allowed & (leaves_group | (problem.ending > 0) | (problem.reward > 0))
    merged, name = _merged(problem, group, is_useful)

    # Merging can close new free loops, which become single states in turn.
    loop, loop_rows = end_components(merged, merged.reward == 0)
    merged, second_name = _merged(merged, loop, ~loop_rows)
    # A tiny reward at every step raises the optimum too, and keeps all that is left clear of underflow.
    merged = merged._replace(reward_error=merged.reward_error + _LEAST_REWARD)
    solved = _in_fixed_point(merged, monitor, nearly_blackwell_rows(merged, monitor), may_merge=False)
    return np.asarray((solved.values + solved.errors)[second_name[name]])


def _groups_of_equal_value(problem: Problem, values: FixedPoint) -> Ints:
    """Numbers the sets of states that are linked by transitions which hardly change the value."""
    from scipy.sparse.csgraph import connected_components

    source, target = problem.owners()[problem.entry_rows()], problem.successor
    is_level = np.abs(values.differences(source, target)) <= _MERGING_DISTANCE
    links = (source[is_level], target[is_level])
    graph = sparse.coo_array((np.ones(is_level.sum(), dtype=bool), links), shape=(problem.n_states, problem.n_states))
    _, group = connected_components(graph, directed=False)
    return np.asarray(group)


def _merged(problem: Problem, group: Ints, kept_rows: Bools) -> tuple[Problem, Ints]:
    """The problem in which each group is one state that must be left, and the new number of each old state."""
    all_states = np.ones(problem.n_states, dtype=bool)
    no_staying = np.full(group.max() + 1, -np.inf)
    quotient = collapse(problem, all_states, kept_rows, group, no_staying)
    return quotient.problem, quotient.name
