"""Average reward by multichain policy iteration, continued to the best bias (Puterman 1994, sections 9.2 and 10.3).

The method only proposes the first policy, and `single_gain.py` settles most models from there. The rest need the fixed
point here. The error bound is the distance from the last policy's gain to an upper bound on any policy's, which
`_prove` takes from the bias, and `gain_bound.py` tightens if need be (docs/bounds.md).
"""

from functools import partial
from typing import NamedTuple, assert_never

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.planning.arithmetic.fixed_point import FixedPoint
from tabular_rl.planning.chains.long_run import Gain, LongRun
from tabular_rl.planning.chains.verified_iteration import ACCURACY
from tabular_rl.planning.core.answer import COLD, Start
from tabular_rl.planning.core.bellman import greedy_backup
from tabular_rl.planning.core.end_components import end_components
from tabular_rl.planning.core.errors import StateError
from tabular_rl.planning.core.graph import UNREACHED
from tabular_rl.planning.core.methods import (
    DEFAULT_METHOD,
    LinearProgram,
    Method,
    ModifiedPolicyIteration,
    PolicyIteration,
    ValueIteration,
)
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.precise_bellman import precise_advantages, relative_rounding
from tabular_rl.planning.core.problem import EPS, Problem
from tabular_rl.planning.discounted.blackwell import nearly_blackwell
from tabular_rl.planning.linear_program.policies import average_rows
from tabular_rl.planning.undiscounted.gain_bound import UNDERFLOW_MARGIN, best_gains
from tabular_rl.planning.undiscounted.relative_value_iteration import relative_value_iteration
from tabular_rl.planning.undiscounted.routing import Routing
from tabular_rl.planning.undiscounted.single_gain import solve_single_gain
from tabular_rl.planning.undiscounted.ties import TIE, possibly_best, widths_of_ties

# Iteration stops after this many policies in a row that raise neither the gain nor the bias.
_PATIENCE = 10
# Most solves take fewer iterations than this. A shortcut is tried then, and whenever their number has doubled.
_FIRST_SHORTCUT = 8


class AverageSolution(NamedTuple):
    """(S,) arrays. `errors` bounds both the error in each gain and what the policy `rows` loses there."""

    gain: Floats
    rows: Ints
    errors: Floats
    bias: Floats


class _Evaluated(NamedTuple):
    """A policy with its gain and bias. `precise_bias` is `None` if the bias overflows."""

    rows: Ints
    long_run: LongRun
    gain: Gain
    precise_bias: FixedPoint | None
    bias: Floats


class _Proof(NamedTuple):
    """What a policy's bias proves.

    Attributes:
        errors: (S,) bounds on the errors of its gains.
        highest_gain: An upper bound on the gain of any policy from any state.
        rates: Upper bounds on `reward + P bias - bias` of every row, or the rewards if the bias overflows.
    """

    errors: Floats
    highest_gain: float
    rates: Floats


def solve_average(
    problem: Problem, monitor: Monitor, tol: float | None = None, start: Start = COLD, method: Method = DEFAULT_METHOD
) -> AverageSolution:
    """Without a `tol`, each gain is accurate relative to the long-run average of the sizes of its rewards."""
    rows, values = _first_guess(problem, monitor, start, method)
    if not (isinstance(method, PolicyIteration) and method.textbook):
        with np.errstate(all="ignore"):  # An attempt that diverges fails its checks.
            rows, single = solve_single_gain(problem, rows, values, monitor, tol)
        if single is not None:
            return AverageSolution(np.full(len(rows), single.gain), rows, np.full(len(rows), single.error), single.bias)
    return _solve_multichain(problem, rows, monitor, tol)


def _solve_multichain(problem: Problem, first_rows: Ints, monitor: Monitor, tol: float | None) -> AverageSolution:
    if problem.is_chain:
        only = _evaluate(problem, first_rows, monitor)
        return AverageSolution(only.gain.values, only.rows, _prove(problem, only).errors, only.bias)

    best = _iterate(problem, first_rows, monitor)
    errors, highest_gain, rates = _prove(problem, best)
    upper_bound = np.full(problem.n_states, highest_gain)
    acceptable = ACCURACY * np.abs(best.gain.values) + best.gain.errors + UNDERFLOW_MARGIN + problem.reward_error
    enough = best.gain.values + (acceptable if tol is None else tol / 2)  # The other half is for `errors`.
    if not (upper_bound <= enough).all():
        # One bound for all states is too weak where their gains differ. The search may also find a better policy.
        share_of_tol = None if tol is None else tol / 4  # Both the bound and the policy found may be this far out.
        by_state, rows = best_gains(problem, best.rows, rates, enough, monitor.aside(), share_of_tol)
        upper_bound = np.minimum(upper_bound, by_state)
        is_proved = (upper_bound <= enough).all()
        if not is_proved and _falls_short(best.gain, LongRun(problem.chain(rows)).gain(problem.reward[rows])):
            best = _iterate(problem, rows, monitor)
            errors = _prove(problem, best).errors
    shortfall = np.maximum(upper_bound - best.gain.values, 0.0)
    return AverageSolution(best.gain.values, best.rows, shortfall + errors, best.bias)


def _first_guess(problem: Problem, monitor: Monitor, start: Start, method: Method) -> tuple[Ints, Floats]:
    """A policy, and a guess at its bias."""
    values = np.zeros(problem.n_states) if start.values is None else start.values
    if problem.is_chain:
        return np.arange(problem.n_states), values
    match method:
        case LinearProgram():
            return average_rows(problem), values
        case ValueIteration() | ModifiedPolicyIteration():
            return relative_value_iteration(problem, method.sweeps, monitor, start), values
        case PolicyIteration():
            if start.rows is not None:
                return start.rows.astype(np.int64), values
            if start.values is not None or method.textbook:
                return greedy_backup(problem, values, 1.0)[1], values
            estimate = nearly_blackwell(problem, monitor)
            return estimate.rows, estimate.values
        case _:
            assert_never(method)


def _iterate(problem: Problem, first_rows: Ints, monitor: Monitor) -> _Evaluated:
    """Improves the policy until nothing is left to improve.

    An action wrongly seen as tied can make it cycle, or lower the gain. Then it returns the last policy that rose.
    """
    routing = Routing(problem)
    current = last_risen = _untrapped(problem, _evaluate(problem, first_rows, monitor), routing, monitor)
    seen = {hash(first_rows.tobytes())}
    since_rise, next_shortcut = 0, _FIRST_SHORTCUT
    while since_rise < _PATIENCE:
        rows = _improved(problem, current)
        if np.array_equal(rows, current.rows):
            return current
        routed = routing.to_best_gain(current.rows, current.gain.values, _gain_ties(current.gain))
        if not np.array_equal(routed, current.rows):
            rows = routed
        if hash(rows.tobytes()) in seen:
            break
        seen.add(hash(rows.tobytes()))

        current = _evaluate(problem, rows, monitor, direct=current.long_run.matrix.is_direct)
        current = _untrapped(problem, current, routing, monitor)
        if len(seen) == next_shortcut:
            next_shortcut *= 2
            current = _after_shortcut(problem, current, routing, monitor)
        has_higher_gain = _falls_short(last_risen.gain, current.gain)
        newly_overflows = current.precise_bias is None and last_risen.precise_bias is not None
        if _falls_short(current.gain, last_risen.gain) or (newly_overflows and not has_higher_gain):
            break
        if has_higher_gain or _has_higher_bias(current, last_risen):
            last_risen = current
            since_rise = 0
        else:
            since_rise += 1
    return last_risen


def _evaluate(problem: Problem, rows: Ints, monitor: Monitor, *, direct: bool = False) -> _Evaluated:
    chain = problem.chain(rows)
    long_run = LongRun(chain, direct=direct)
    gain = long_run.gain(chain.reward)
    monitor.record(gain.values, rows)
    monitor.step()
    excess = gain.excess(chain.reward)
    try:
        bias = long_run.bias(excess)
    except StateError:
        return _Evaluated(rows, long_run, gain, None, long_run.overflowing_bias(excess))
    return _Evaluated(rows, long_run, gain, bias, bias.rounded())


def _untrapped(problem: Problem, policy: _Evaluated, routing: Routing, monitor: Monitor) -> _Evaluated:
    """A bias that overflows can guide no improvement, so such a policy gives way to one that gains no less."""
    if policy.precise_bias is not None:
        return policy
    rows = routing.to_best_trap(policy.rows)
    if np.array_equal(rows, policy.rows):
        return policy
    other = _evaluate(problem, rows, monitor.aside(), direct=True)
    is_better = other.precise_bias is not None or _falls_short(policy.gain, other.gain)
    return other if is_better and not _falls_short(other.gain, policy.gain) else policy


def _after_shortcut(problem: Problem, policy: _Evaluated, routing: Routing, monitor: Monitor) -> _Evaluated:
    """A policy that improvement would creep towards by one state at a time, or else `policy`."""
    if policy.precise_bias is None:
        return policy
    evaluate = partial(_evaluate, problem, monitor=monitor.aside(), direct=policy.long_run.matrix.is_direct)
    other = evaluate(routing.to_highest_bias(policy.rows, policy.bias))
    if not _falls_short(policy.gain, other.gain):
        # Each state takes its action from the trial with the highest bias there, which is no worse than any of them.
        rows, bias = policy.rows, policy.bias
        for trial in map(evaluate, routing.to_changes(policy.rows, _improved(problem, policy), policy.bias)):
            if trial.precise_bias is None or _falls_short(trial.gain, policy.gain):
                break
            is_higher = trial.bias - bias > TIE * np.abs(bias)
            if not is_higher.any():
                break
            rows, bias = np.where(is_higher, trial.rows, rows), np.maximum(bias, trial.bias)
        other = evaluate(rows)
    other = _untrapped(problem, other, routing, monitor)
    has_more_bias = other.precise_bias is not None and (other.bias - policy.bias).sum() > 0
    is_better = _falls_short(policy.gain, other.gain) or has_more_bias
    return other if is_better and not _falls_short(other.gain, policy.gain) else policy


def _gain_ties(gain: Gain) -> Floats:
    """For each state, the largest difference from its gain that counts as a tie."""
    return np.asarray(TIE * np.abs(gain.values) + 2 * gain.errors)


def _falls_short(gain: Gain, other: Gain) -> bool:
    """Whether `gain` is surely below `other` in some state."""
    return bool((gain.values + gain.errors < other.values - other.errors).any())


def _has_higher_bias(policy: _Evaluated, other: _Evaluated) -> bool:
    if policy.precise_bias is None or other.precise_bias is None:
        return policy.precise_bias is not None
    return bool((policy.bias - other.bias > TIE * np.abs(other.bias)).any())


def _improved(problem: Problem, current: _Evaluated) -> Ints:
    """The best actions for the gain, among those for the bias, and among those for the Laurent series' next term.

    A state keeps its action if that is among them.
    """
    rows, long_run, gain, bias, _ = current
    owners = problem.owners()
    unpaid = problem.unpaid()

    gains = FixedPoint.zeros(problem.n_states)
    gains.add(gain.values)
    is_best, choice = _best_among(problem.allowed, unpaid, gains, _gain_ties(gain))

    if bias is not None:
        excess = problem.paying(gain.excess(problem.reward, owners))
        is_best, choice = _best_among(is_best, excess, bias, tie_widths(excess, rows, bias), gain.errors)

        has_only_ties_left = is_best[rows].all() and is_best.sum() > len(rows)
        if has_only_ties_left:
            try:
                next_term = long_run.bias(-current.bias)
            except StateError:
                return rows
            less_bias = unpaid.paying(unpaid.reward - current.bias[owners])
            is_best, choice = _best_among(is_best, less_bias, next_term, tie_widths(less_bias, rows, next_term))
    return np.where(is_best[rows], rows, choice)


def _best_among(
    candidates: Bools, problem: Problem, values: FixedPoint, ties: Floats, noise: Floats | float = 0.0
) -> tuple[Bools, Ints]:
    """The candidate rows whose advantage may be their state's highest, and the one whose advantage is surest."""
    gains, errors = precise_advantages(problem, values, ties)
    gains[~candidates] = -np.inf
    return possibly_best(problem, gains, errors, noise)


def tie_widths(problem: Problem, rows: Ints, values: FixedPoint) -> Floats:
    """For each state, the largest difference from its value that counts as a tie."""
    chain = problem.chain(rows)
    _, errors = precise_advantages(chain, values)
    return widths_of_ties(values.rounded(), errors / relative_rounding(chain))


def _prove(problem: Problem, policy: _Evaluated) -> _Proof:
    """A gain is an average of rewards over the rows that recur, and so of `reward + P bias - bias` for any bias.

    So it lies between the least and the greatest of either, over those rows. An ended episode gains 0.
    """
    rows, long_run, gain, bias, _ = policy
    can_recur = end_components(problem, problem.allowed)[1] if problem.can_end else problem.allowed
    highest = float(problem.reward.max(where=can_recur, initial=-np.inf))
    errors, upper_rates = gain.errors, problem.reward
    if bias is not None:
        balanced_bias = long_run.balanced(bias, gain.excess(problem.reward[rows]))
        rates, rounding = precise_advantages(problem, balanced_bias)
        upper_rates = rates + rounding
        highest = min(highest, float(upper_rates.max(where=can_recur, initial=-np.inf)))

        recurrent = rows[long_run.component != UNREACHED]
        own_highest = upper_rates[recurrent].max(initial=0.0 if problem.can_end else -np.inf)
        own_lowest = (rates - rounding)[recurrent].min(initial=0.0 if problem.can_end else np.inf)
        errors = np.minimum(errors, np.maximum(own_highest - gain.values, gain.values - own_lowest))
    if problem.can_end:
        highest = max(highest, 0.0)
    return _Proof(
        errors + EPS * np.abs(gain.values) + problem.reward_error, highest + problem.reward_error, upper_rates
    )
