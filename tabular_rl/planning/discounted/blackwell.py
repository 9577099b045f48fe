"""A first policy for the undiscounted objectives, under which a poor one can take astronomically long to end."""

import numpy as np

from tabular_rl.arrays import Ints
from tabular_rl.planning.core.answer import COLD
from tabular_rl.planning.core.errors import ConvergenceError
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import Problem
from tabular_rl.planning.discounted.approximation import Residuals
from tabular_rl.planning.discounted.estimate import Estimate
from tabular_rl.planning.discounted.iteration import repeat
from tabular_rl.planning.discounted.long_chains import Damping, rerouted
from tabular_rl.planning.discounted.policy_iteration import PolicyEvaluation
from tabular_rl.planning.discounted.stopping import StoppingRule

# A horizon that is long enough for nearly every small model, while doubles still resolve ten digits of each reward.
_LEAST_HORIZON = 1e6
# A drift along a chain takes a few steps for each state. With a horizon this much longer, the guess is seldom wrong.
_HORIZON_PER_STATE = 1000
# Most solves have fewer slow iterations than this. Rerouting is tried then, and whenever their number has doubled.
_SLOW_BEFORE_REROUTING = 4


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
    try:
        repeat(
            _SteeredEvaluation(estimate),
            estimate,
            estimate.policy_residuals(),
            StoppingRule(estimate, None),
            monitor.aside(),
        )
    except ConvergenceError:
        return Estimate(problem, discount, COLD)
    return estimate


class _SteeredEvaluation(PolicyEvaluation):
    """Applies the remedies of `long_chains.py` to each new policy before it is evaluated."""

    def __init__(self, estimate: Estimate) -> None:
        super().__init__(estimate, None, exact=False)
        self._damping = Damping(estimate.rows)
        self._slow_iterations = 0
        self._next_rerouting = _SLOW_BEFORE_REROUTING

    def evaluate(self, residuals: Residuals, rule: StoppingRule) -> None:
        estimate = self._estimate
        rows = self._damping.damped(estimate.rows, estimate.residual)
        self._slow_iterations += self._damping.is_creeping
        if self._slow_iterations == self._next_rerouting:
            self._next_rerouting *= 2
            rows = rerouted(estimate.problem, estimate.discount, rows)
        if not np.array_equal(rows, estimate.rows):
            estimate.follow(rows)
            # As for a last policy: a close evaluation, and no Gauss-Seidel sweeps, which would undo the remedy.
            residuals = estimate.policy_residuals()._replace(changed=0)
        super().evaluate(residuals, rule)
