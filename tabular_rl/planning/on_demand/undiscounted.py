"""`Average` and `Total` on rows that are made on demand. "Models that are not stored" in docs/bounds.md has the proofs.

The solvers of stored models search the graph for classes and loops. Here there are only residuals, so less can be
proved, and the rest is refused.
"""

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.planning.core.answer import COLD, Answer, Start
from tabular_rl.planning.core.methods import DEFAULT_METHOD, Method
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import EPS
from tabular_rl.planning.on_demand.iteration import iterate_on_demand, require_met, unproved
from tabular_rl.planning.on_demand.linear import budget_for_rows
from tabular_rl.planning.on_demand.rows import MadeRows

# Half of the bonus is left for the residuals, which can be brought safely within twice the floor of rounding.
_BONUS_IN_FLOORS = 4
# Where all rewards are 0 there is no rounding, but the proof still needs a bonus.
_LEAST_BONUS = 1e-200
# Without a `tol`, a gain is returned only if its bound is within this share of the rewards.
_LOOSEST_GAIN = 1e-6
# No bound is claimed for the bias. Its constant is found to this share of its range.
_BIAS_ACCURACY = 1e-8


def solve_average_on_demand(
    source: MadeRows, method: Method, monitor: Monitor, tol: float | None, start: Start
) -> Answer:
    """Odoni's bounds: the greedy policy's gains and the optimal ones lie within the range of the residuals."""
    estimate, residuals, rule = iterate_on_demand(source, 1.0, method, monitor, tol, start)
    ends = ", as it does if some episodes end and others go on" if source.can_end else ""
    require_met(source, residuals, rule, f"the gain seems to differ between states{ends}")
    if tol is None and residuals.span > _LOOSEST_GAIN * _largest_reward(source, estimate.rows):
        raise unproved(source, "the bias is so large that its rounding hides the gain, which may differ between states")
    # Any residual will do. The middle one is the least disturbed by the rounding of a few large values.
    gain = 0.0 if source.can_end else float(np.median(estimate.residual))
    relative_values, rows = estimate.values, estimate.rows
    del estimate, rule
    bias = relative_values - _long_run_mean(source, rows, relative_values, monitor)
    return Answer(np.full(source.n_states, gain), rows, residuals.span + 2 * EPS * abs(gain), bias)


def _largest_reward(source: MadeRows, rows: Ints) -> float:
    """In absolute value, among the policy's."""
    return max(float(np.abs(block.problem.reward).max()) for block in source.chain(rows, budget=0).blocks())


def _long_run_mean(source: MadeRows, rows: Ints, values: Floats, monitor: Monitor) -> Floats:
    """(S,) long-run means of `values` under the policy. Relative values differ from the bias by this much.

    They are the policy's gains if it is paid `values`, so its residuals tend to them.
    """
    tol = _BIAS_ACCURACY * float(np.abs(values).max()) or None
    chain = source.chain(rows, budget_for_rows(source.mdp)).paying(values)
    estimate, _, rule = iterate_on_demand(chain, 1.0, DEFAULT_METHOD, monitor.aside(), tol, COLD)
    if rule.is_met:
        return estimate.residual
    # The chain has classes with different means. Discounted means tend to them as the discount nears 1.
    del estimate, rule
    estimate, _, _ = iterate_on_demand(chain, 1 - _BIAS_ACCURACY, DEFAULT_METHOD, monitor.aside(), None, COLD)
    return (1 - estimate.discount) * estimate.values + float(np.median(estimate.residual))


def solve_total_on_demand(source: MadeRows, method: Method, monitor: Monitor, start: Start) -> Answer:
    """Values between an upper bound on the optimal ones and a lower bound on the policy's.

    The upper bound solves the model in which each step pays a tiny bonus, and the lower one the policy's chain in which
    each step costs as much.
    """
    if not source.can_end:
        raise unproved(
            source, "no episode can end, and a total is proved only if every endless one loses without limit"
        )
    estimate, residuals, rule = iterate_on_demand(source, 1.0, method, monitor, None, start)
    require_met(source, residuals, rule, "some total seems to be infinite, or episodes are astronomically long")
    values, rows = estimate.values, estimate.rows
    bonus = max(_BONUS_IN_FLOORS * rule.floor, _LEAST_BONUS)
    del estimate, rule

    upper = _values_with_bonus(source, bonus, monitor, Start(values, rows))
    lower = _values_with_bonus(source.chain(rows, budget_for_rows(source.mdp)), -bonus, monitor, Start(values))
    np.clip(values, lower, upper, out=values)
    return Answer(values, rows, float((upper - lower).max()) * (1 + EPS))


def _values_with_bonus(source: MadeRows, bonus: float, monitor: Monitor, start: Start) -> Floats:
    """Values whose residuals without the bonus are all strictly of the sign opposite to its own."""
    shifted = source.with_bonus(bonus)
    estimate, _, _ = iterate_on_demand(shifted, 1.0, DEFAULT_METHOD, monitor.aside(), abs(bonus) / 2, start)
    if not estimate.largest_residual < abs(bonus):
        raise unproved(source, "it seems possible to go on for ever, or for astronomically long, at no cost")
    return estimate.values
