"""Solves a model, or a policy's chain, whose rows are made on demand.

The loop, the improvement kernel and the stopping rule are those of `discounted/iteration.py`. Only the evaluation step
of policy iteration differs. Under a discount the bound is MacQueen's, as it is there. `undiscounted.py` runs the same
loop at discount 1, and proves its own bounds.
"""

from tabular_rl.planning.core.answer import Answer, Start
from tabular_rl.planning.core.errors import ConvergenceError
from tabular_rl.planning.core.methods import (
    LinearProgram,
    Method,
    ModifiedPolicyIteration,
    PolicyIteration,
    ValueIteration,
)
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.discounted.approximation import Residuals
from tabular_rl.planning.discounted.iteration import proven_answer, repeat
from tabular_rl.planning.discounted.stopping import NEAR_FLOOR, StoppingRule
from tabular_rl.planning.discounted.value_iteration import PartialEvaluation
from tabular_rl.planning.on_demand.estimate import OnDemandEstimate
from tabular_rl.planning.on_demand.policy_iteration import OnDemandEvaluation
from tabular_rl.planning.on_demand.rows import MadeRows


def method_on_demand(method: Method, discount: float) -> Method:
    """The method itself if it can run on such rows, and otherwise policy iteration.

    A linear program needs all rows at once. Without a discount, sweeps alone give no sign of when to give up.
    """
    if discount < 1 and not isinstance(method, LinearProgram):
        return method
    return PolicyIteration(textbook=method.textbook)


def solve_discounted_on_demand(
    source: MadeRows, discount: float, method: Method, monitor: Monitor, tol: float | None, start: Start
) -> Answer:
    """As `solve_discounted`."""
    estimate, residuals, rule = iterate_on_demand(source, discount, method, monitor, tol, start)
    require_met(source, residuals, rule, "the iteration has stalled")
    return proven_answer(estimate, residuals)


def iterate_on_demand(
    source: MadeRows, discount: float, method: Method, monitor: Monitor, tol: float | None, start: Start
) -> tuple[OnDemandEstimate, Residuals, StoppingRule]:
    """Iterates until the rule is met or the iteration stalls. The caller must check which."""
    estimate = OnDemandEstimate(source, discount, start)
    has_only_policy = start.values is None and start.rows is not None
    residuals = estimate.follow() if has_only_policy else estimate.improve()
    rule = StoppingRule(estimate, tol)
    if not has_only_policy:
        rule.update(residuals)
    if start.values is None:  # The first policy is a guess in every state.
        residuals = residuals._replace(changed=source.n_states)

    if not rule.is_met and isinstance(method, ValueIteration | ModifiedPolicyIteration):
        residuals = repeat(PartialEvaluation(estimate, method.sweeps), estimate, residuals, rule, monitor)
    if not rule.is_met:
        step = OnDemandEvaluation(estimate, monitor, textbook=method.textbook)
        residuals = repeat(step, estimate, residuals, rule, monitor)
    return estimate, residuals, rule


def require_met(source: MadeRows, residuals: Residuals, rule: StoppingRule, cause: str) -> None:
    """Raises `ConvergenceError` if the rule is not met, for the given `cause` unless rounding explains it."""
    if rule.is_met:
        return
    if rule.target < rule.floor and residuals.span <= NEAR_FLOOR * rule.floor:
        raise ConvergenceError(rule.explain_failure())
    raise unproved(source, cause)


def unproved(source: MadeRows, cause: str) -> ConvergenceError:
    """The error for what only the solvers of stored models can do."""
    return ConvergenceError(
        f"no bound can be proved without storing the model: {cause}. It does not fit in "
        f"max_memory={source.mdp.max_memory:,} bytes; give from_step more, or use another objective"
    )
