"""A first policy for the undiscounted objectives, under which a poor one can take astronomically long to end."""

from tabular_rl.arrays import Ints
from tabular_rl.planning.core.answer import COLD
from tabular_rl.planning.core.errors import ConvergenceError
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import Problem
from tabular_rl.planning.discounted.estimate import Estimate
from tabular_rl.planning.discounted.iteration import repeat
from tabular_rl.planning.discounted.policy_iteration import PolicyEvaluation
from tabular_rl.planning.discounted.stopping import StoppingRule

# A horizon that is long enough for nearly every small model, while doubles still resolve ten digits of each reward.
_LEAST_HORIZON = 1e6
# A drift along a chain takes a few steps for each state. With a horizon this much longer, the guess is seldom wrong.
_HORIZON_PER_STATE = 1000


def nearly_blackwell_rows(problem: Problem, monitor: Monitor) -> Ints:
    """The best policy at a discount near 1, as a guess at the best without a discount.

    Some policy is optimal at all discounts near enough to 1, and it has the best gain and bias too (Blackwell
    optimality; Puterman 1994, section 10.1).
    """
    return nearly_blackwell(problem, monitor).rows


def nearly_blackwell(problem: Problem, monitor: Monitor) -> Estimate:
    """That policy, with its values, which are a guess at the bias up to a constant. Nothing is proved of either."""
    discount = 1 - 1 / max(_LEAST_HORIZON, _HORIZON_PER_STATE * problem.n_states)
    estimate = Estimate(problem, discount, COLD)
    step = PolicyEvaluation(estimate, None, exact=False, steers_after=0)
    try:
        repeat(step, estimate, estimate.policy_residuals(), StoppingRule(estimate, None), monitor.aside())
    except ConvergenceError:
        return Estimate(problem, discount, COLD)
    return estimate
