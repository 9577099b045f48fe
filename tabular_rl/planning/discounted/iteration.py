"""How a discounted solve runs, when it stops, and why its bound holds.

Every iterative method repeats three steps:

1. Evaluate: move the values `v` towards those of the current policy. Only this step differs between methods.
2. Improve: make the policy greedy for `v`. This also gives two numbers, with rounding errors allowed for, such that in
   every state `low <= T_policy v - v <= T v - v <= high`. Here `T` is the Bellman operator. It skips
   actions that provably cannot be the best (action elimination; see `estimate.py`).
3. Stop if the span `high - low` is small enough (`stopping.py`).

The bound is MacQueen's (1966; Puterman 1994, section 6.6; derived in docs/bounds.md). `T` is monotone, and adding a
constant `c` to `v` adds `discount * c` to `T v`. So from `T v <= v + high` it follows that the next backup adds at most
`discount * high`, the one after `discount**2 * high`, and so on, while the backups converge to the optimal values.
The same holds from below for the policy. Summing both geometric series gives, in every state,

    v + low / (1 - discount)  <=  the policy's values  <=  the optimal values  <=  v + high / (1 - discount).

So values in that interval are within `(high - low) / (1 - discount)` of the optimum, and the policy loses no more.
Nothing here depends on how `v` was found, so step 1 is free to use single precision and heuristics.

Where episodes can end, the end counts as one more state with a value and a residual of 0, so `low <= 0 <= high`.

One bound covers all states. Without a `tol`, the caller passes the answer to `refinement.py`, which makes much smaller
values accurate too.
"""

from typing import Protocol, assert_never

import numpy as np

from tabular_rl.planning.core.answer import COLD, Answer, Start
from tabular_rl.planning.core.errors import ConvergenceError
from tabular_rl.planning.core.methods import (
    DEFAULT_METHOD,
    IterativeMethod,
    ModifiedPolicyIteration,
    PolicyIteration,
    ValueIteration,
)
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import EPS, Problem
from tabular_rl.planning.discounted.approximation import Approximation, Residuals
from tabular_rl.planning.discounted.estimate import Estimate
from tabular_rl.planning.discounted.policy_iteration import PolicyEvaluation, Repair
from tabular_rl.planning.discounted.stopping import StoppingRule, effective_horizon, midpoint_shift
from tabular_rl.planning.discounted.value_iteration import PartialEvaluation


class EvaluationStep(Protocol):
    """Step 1, for one `Approximation`.

    Attributes:
        solves_for_policy: Whether it aims at the policy's own values, so that repeating it only adds digits.
        is_exact: Whether it reaches them, so that nothing is left to try if it stalls.
    """

    solves_for_policy: bool
    is_exact: bool

    def evaluate(self, residuals: Residuals, rule: StoppingRule) -> None:
        """Moves the values, given the last improvement's residuals."""

    def has_stalled(self, residuals: Residuals, rule: StoppingRule) -> bool:
        """Whether more iterations are of no use. It is called after each one that does not meet the rule."""


def solve_discounted(
    problem: Problem,
    discount: float,
    monitor: Monitor,
    tol: float | None = None,
    start: Start = COLD,
    method: IterativeMethod = DEFAULT_METHOD,
) -> Answer:
    """The `proven_answer` of a stored problem."""
    return proven_answer(*iterate(problem, discount, monitor, tol, start, method))


def proven_answer(estimate: Approximation, residuals: Residuals) -> Answer:
    """Values within MacQueen's interval, the greedy policy, and the interval's width as the bound."""
    values = estimate.values + midpoint_shift(estimate, residuals)
    rounding = 2 * EPS * float(np.abs(values).max())  # Of that sum.
    return Answer(values, estimate.rows, residuals.span / (1 - estimate.discount) + rounding)


def iterate(
    problem: Problem,
    discount: float,
    monitor: Monitor,
    tol: float | None = None,
    start: Start = COLD,
    method: IterativeMethod = DEFAULT_METHOD,
    repair: Repair | None = None,
) -> tuple[Estimate, Residuals]:
    """Iterates until the residuals' span proves `tol`, or by default until only rounding is left.

    Shortest-path problems use it with a discount of 1, and prove their own bound. Then `tol` bounds the span itself,
    and `repair` must turn any policy into one that ends.

    Raises:
        ConvergenceError: If rounding keeps the span too wide.
    """
    estimate = Estimate(problem, discount, start, target=(tol or 0.0) / effective_horizon(discount))
    rule = StoppingRule(estimate, tol)
    residuals = estimate.policy_residuals() if start.values is None else estimate.improve()

    step = _evaluation_step(method, estimate, repair)
    residuals = repeat(step, estimate, residuals, rule, monitor)
    if not rule.is_met and not step.is_exact:
        # Rounding can keep sweeps cycling, and rough evaluations keep policies changing, just short of the target.
        exact_step = PolicyEvaluation(estimate, repair, exact=True)
        residuals = repeat(exact_step, estimate, residuals._replace(changed=1), rule, monitor)
    if not rule.is_met:
        raise ConvergenceError(rule.explain_failure())
    return estimate, residuals


def _evaluation_step(method: IterativeMethod, estimate: Estimate, repair: Repair | None) -> EvaluationStep:
    match method:
        case PolicyIteration():
            return PolicyEvaluation(estimate, repair, exact=method.textbook)
        case ValueIteration() | ModifiedPolicyIteration():
            return PartialEvaluation(estimate, method.sweeps)
        case _:
            assert_never(method)


def repeat(
    step: EvaluationStep, estimate: Approximation, residuals: Residuals, rule: StoppingRule, monitor: Monitor
) -> Residuals:
    """The three steps, until the rule is met or the evaluation step stalls. Returns the last residuals."""
    residuals = residuals._replace(changed=max(1, residuals.changed))  # To this step, the first policy is a new one.
    while True:
        step.evaluate(residuals, rule)
        monitor.record(estimate.values, estimate.rows, refines=step.solves_for_policy and not residuals.changed)
        residuals = estimate.improve(rule.least_gain)
        monitor.step(residuals.span)
        rule.update(residuals)
        if rule.is_met or step.has_stalled(residuals, rule):
            return residuals
