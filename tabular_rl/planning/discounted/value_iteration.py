"""The evaluation step of value iteration and modified policy iteration (Puterman 1994, sections 6.3 and 6.5)."""

from tabular_rl.arrays import Floats, Ints
from tabular_rl.planning.core.bellman import look_ahead
from tabular_rl.planning.core.problem import Problem, RowSource
from tabular_rl.planning.discounted.approximation import Approximation, Residuals
from tabular_rl.planning.discounted.stopping import NEAR_FLOOR, PATIENCE, Stagnation, StoppingRule, effective_horizon


class PartialEvaluation:
    """One greedy backup, then `sweeps` sweeps under the greedy policy. With none, this is value iteration."""

    solves_for_policy = False
    is_exact = False

    def __init__(self, estimate: Approximation, sweeps: int) -> None:
        self._estimate = estimate
        self._sweeps = sweeps
        self._stagnation = Stagnation(factor=1.0)

    def evaluate(self, residuals: Residuals, rule: StoppingRule) -> None:
        estimate = self._estimate
        change = estimate.residual  # That is what the greedy backup adds.
        if self._sweeps > 0:
            change = sum_of_terms(estimate.unpaid_chain(), change, estimate.discount, self._sweeps)
        estimate.add(change)

    def has_stalled(self, residuals: Residuals, rule: StoppingRule) -> bool:
        """Whether the span has stopped falling, at a size that the rounding of many sweeps can add up to."""
        self._stagnation.update(residuals.span)
        discount = self._estimate.discount
        noise = rule.floor * (effective_horizon(discount) if discount < 1 else NEAR_FLOOR)
        return self._stagnation.iterations > PATIENCE and residuals.span <= noise


def change_by_sweeps(
    problem: Problem, rows: Ints, residual: Floats, discount: float, sweeps: int, damping: float = 0.0
) -> Floats:
    """What a backup and `sweeps` further ones under the policy `rows` add to values with this (S,) `residual`.

    With `damping`, each backup goes only `1 - damping` of the way.
    """
    if sweeps == 0:
        return (1 - damping) * residual
    return sum_of_terms(problem.chain(rows).unpaid(), residual, discount, sweeps, damping)


def sum_of_terms(chain: RowSource, residual: Floats, discount: float, sweeps: int, damping: float = 0.0) -> Floats:
    """`change_by_sweeps`, on the policy's unpaid chain.

    The first backup adds the residual, and each later one the discounted expectation of what the last one added.
    """
    term = (1 - damping) * residual
    change = term.copy()
    for _ in range(sweeps):
        expected = look_ahead(chain, term, (1 - damping) * discount)
        term = expected + damping * term if damping else expected
        change += term
    return change
