"""The evaluation step of policy iteration, which adapts to what it observes of the policy's chain.

All of it is about speed. The error bound comes from the residuals afterwards, and trusts nothing here. Choices depend
on counts and never on the clock, so answers repeat. The constants were tuned on `benchmarks/kinds/tuned.py`.
"""

import math
from collections.abc import Callable

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.planning.chains.linear import ChainSolver
from tabular_rl.planning.chains.sweeps import BEST_REDUCTION, Sweeps
from tabular_rl.planning.core.bellman import advantages
from tabular_rl.planning.core.components import acyclic_order
from tabular_rl.planning.core.graph import flow_order
from tabular_rl.planning.core.problem import Problem
from tabular_rl.planning.discounted.approximation import Residuals
from tabular_rl.planning.discounted.estimate import Estimate
from tabular_rl.planning.discounted.gauss_seidel import GaussSeidel
from tabular_rl.planning.discounted.stopping import NEAR_FLOOR, PATIENCE, Stagnation, StoppingRule

Repair = Callable[[Ints], Ints]
"""Turns a policy into one that ends for certain. If it does so already, the same array comes back."""

# An evaluation shrinks the policy's residuals by a factor, its reduction. One this small counts as exact.
_EXACT_REDUCTION = 1e-10
# An evaluation that gains less than a digit is not worth the improvement that follows it.
_LOOSEST_REDUCTION = 0.1
# While this share of states change their action, the policy is too short-lived to be evaluated closely.
_MANY_CHANGES = 0.1
# The last evaluation aims at this share of the target span, so that it seldom falls just short.
_SHARE_OF_TARGET = 0.25
# After this many iterations without progress, rough evaluations may be the cause, and each is twice as close.
# At discounts near 1, a slippery grid needs several times as many iterations without this.
_ITERATIONS_BEFORE_TIGHTENING = 3
# The median of this many residuals is near enough to that of all.
_SAMPLE_SIZE = 100
_ITERATIONS_PER_DIGIT = 10
_NATURAL_SWEEPS = 12
_FLOW=1

# An iteration makes progress if it brings the span below this share of its lowest so far.
_PROGRESS = 0.9
# Without progress, this many evaluations of one policy, or this many iterations in all, are taken for a stall.
_PATIENCE_WITH_ONE_POLICY = 24
_PATIENCE_ABOVE_FLOOR = 100

# Policy iteration converges slowly while each improvement changes over this share as many actions as the last.
_SLOW_DECLINE = 0.7
# The Gauss-Seidel sweeps in one iteration start at about this many backups of each state's rows in all.
_FIRST_BACKUPS_PER_STATE = 16
# Beyond this many sweeps, evaluating the new policy gains more than another sweep.
_MOST_SWEEPS = 10
# Enough doublings to reach `_MOST_SWEEPS` with 400 actions, and few enough to undo quickly.
_MOST_DOUBLINGS = 8


class PolicyEvaluation:
    """Moves an estimate's values to those of its policy, by solving `step = residual + discount * P step`.

    Unless it is `exact`, it solves no more accurately than the next improvement needs (inexact policy iteration), and
    adds Gauss-Seidel sweeps when the policy converges slowly. A problem without cycles needs just one such sweep,
    from downstream to upstream, to reach the optimal values.
    """

    solves_for_policy = True

    def __init__(self, estimate: Estimate, repair: Repair | None, *, exact: bool) -> None:
        self.is_exact = exact
        self._estimate = estimate
        self._repair = repair
        # Without an end, a constant added to all values changes neither the greedy policy nor the span. Leaving it
        # out removes the slowest mode of every linear solver, and keeps values small, so that they round less.
        self._ignores_constants = not (exact or estimate.problem.can_end)
        self._sweeps = None if exact else Sweeps(estimate.problem, estimate.discount)
        self._solver: ChainSolver | None = None
        self._unordered_solver = None
        self._trusts_numbering = True
        self._sweeps_done = 0
        self._schedule = _GaussSeidelSchedule(estimate.problem)
        self._gauss_seidel: GaussSeidel | None = None
        self._stagnation = Stagnation(_PROGRESS)
        self._repeats_of_policy = 0
        self._acyclic_order = None if exact else acyclic_order(estimate.problem)

    def evaluate(self, residuals: Residuals, rule: StoppingRule) -> None:
        estimate = self._estimate
        if self._acyclic_order is not None:
            values = np.zeros(len(estimate.values))
            GaussSeidel(estimate.problem, estimate.discount, self._acyclic_order).sweep(values, 0.0)
            estimate.add(values - estimate.values)
            self._acyclic_order = None  # Should rounding leave anything to do, the usual steps do it.
            return
        if self._repair is not None and residuals.changed:
            rows = self._repair(estimate.rows)
            if rows is not estimate.rows:
                estimate.follow(rows)
                residuals = estimate.policy_residuals()
        if residuals.span == 0:
            return

        step, leftover = self._solve(residuals, self._reduction(residuals, rule.target))
        # At discount 1 a greedy sweep could pick a policy that never ends.
        if not self.is_exact and estimate.discount < 1:
            count = self._schedule.sweeps_due(residuals.changed)
            if count > 0:
                step = self._after_gauss_seidel(estimate.values + step, leftover, count) - estimate.values
        first_value = estimate.values[0] + step[0]
        estimate.add(step, first_value if self._ignores_constants else 0.0)

    def has_stalled(self, residuals: Residuals, rule: StoppingRule) -> bool:
        self._stagnation.update(residuals.span)
        stagnant = self._stagnation.iterations
        self._repeats_of_policy = self._repeats_of_policy + 1 if stagnant and not residuals.changed else 0
        if self._repeats_of_policy > _PATIENCE_WITH_ONE_POLICY:
            return True
        if residuals.span <= rule.floor:
            return stagnant > PATIENCE
        if self.is_exact or residuals.span > NEAR_FLOOR * rule.floor:
            # The span can stand still while an improvement passes along a path, by one state in each iteration.
            return stagnant > _PATIENCE_ABOVE_FLOOR + self._estimate.problem.n_states
        return stagnant > _PATIENCE_ABOVE_FLOOR

    def _reduction(self, residuals: Residuals, target: float) -> float:
        """The factor by which this evaluation should shrink the policy's residuals."""
        if self.is_exact:
            return _EXACT_REDUCTION
        problem = self._estimate.problem
        # The more actions there are, the more an improvement costs, and the closer an evaluation is worth being.
        actions = problem.n_rows / problem.n_states
        loosest = min(_LOOSEST_REDUCTION, 2 / actions**2)
        # The fewer actions change, the likelier this policy is to be the last.
        changed_share = residuals.changed / problem.n_states
        useful = loosest * min(1, changed_share / _MANY_CHANGES)
        sufficient = _SHARE_OF_TARGET * target / residuals.span
        reduction = max(useful, sufficient, BEST_REDUCTION)
        halvings = max(0, self._stagnation.iterations - _ITERATIONS_BEFORE_TIGHTENING)
        return max(reduction * 0.5**halvings, _EXACT_REDUCTION)

    def _solve(self, residuals: Residuals, reduction: float) -> tuple[Floats, float | None]:
        """The step, and the constant that it leaves in every residual, if that is known.

        Sweeps serve for as long as they converge quickly, and from then on a linear solver.
        """
        estimate = self._estimate
        step = estimate.residual
        if self._sweeps is not None:
            self._sweeps.load(estimate.rows)
            step, has_converged = self._sweeps.solve(estimate.residual, residuals.low, residuals.high, reduction)
            if has_converged:
                return step, None if self._ignores_constants else 0.0
            self._sweeps = None
        leftover = _rough_median(estimate.residual) if self._ignores_constants else 0.0
        right = estimate.residual - leftover
        if self._unordered_solver is None and self._trusts_numbering:
            self._unordered_solver = ChainSolver(estimate.problem, estimate.discount, np.arange(len(right)))
        if self._unordered_solver is not None:
            self._unordered_solver.load(estimate.rows)
            most = _ITERATIONS_PER_DIGIT * (1 - math.log10(reduction))
            solution = self._unordered_solver.solve_quickly(right, reduction, most)
            if solution is not None:
                return solution, leftover
            self._unordered_solver, self._trusts_numbering = None, False
        if self._solver is None:
            self._solver = ChainSolver(estimate.problem, estimate.discount, self._solver_order(step))
        self._solver.load(estimate.rows)
        return self._solver.solve(right, reduction), leftover

    def _solver_order(self, rough_step: Floats) -> Ints:
        """The states, with those first that the others lead to. That makes the solver's preconditioner nearly exact."""
        estimate = self._estimate
        if self._gauss_seidel is None:
            return flow_order(estimate.problem, estimate.values + rough_step, estimate.rows)
        # After Gauss-Seidel sweeps the values are good enough to tell: a good policy leads to higher ones.
        return np.argsort(-estimate.values).astype(np.int32)

    def _after_gauss_seidel(self, values: Floats, leftover: float | None, count: int) -> Floats:
        """Applies `count` sweeps to `values`, in place, on rewards less the constant left in their residuals."""
        estimate = self._estimate
        problem = estimate.problem
        if self._gauss_seidel is None:
            self._gauss_seidel = GaussSeidel(problem, estimate.discount, np.arange(problem.n_states, dtype=np.int32))
        if leftover is None:
            residual, _ = advantages(problem.chain(estimate.rows), values, estimate.discount)
            leftover = float(residual.min())
        for _ in range(count):
            g = self._gauss_seidel
            if self._sweeps_done < _NATURAL_SWEEPS:
                g._order = g._order[::-1].copy()
            elif self._sweeps_done == _NATURAL_SWEEPS:
                if _FLOW == 0:
                    g._order = flow_order(problem, values)
                else:
                    from tabular_rl.planning.core.graph import _search_backwards
                    w = np.where(problem.start[estimate.rows+1]>problem.start[estimate.rows], values, -np.inf)
                    g._order = _search_backwards(problem, problem.allowed, w == w.max(), np.argsort(-values))[1]
            self._sweeps_done += 1
            g.sweep(values, leftover)
        self._solver = None  # The policy is about to change too much for the solver's order.
        return values


class _GaussSeidelSchedule:
    """Decides how many Gauss-Seidel sweeps follow each evaluation.

    If the number of changed actions stops falling, each improvement reaches only the neighbours of the last one, as in
    a maze. A sweep in the right order carries it much further. The sweeps double while that lasts, and then halve.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._last_changed = math.inf
        self._doublings = 0

    def sweeps_due(self, changed: int) -> int:
        is_slow = changed > _SLOW_DECLINE * self._last_changed
        self._last_changed = changed
        if changed == 0:
            return 0
        if is_slow:
            self._doublings = min(self._doublings + 1, _MOST_DOUBLINGS)
        else:
            self._doublings = max(self._doublings - 1, 0)
        backups = ((1 << self._doublings) - 1) * _FIRST_BACKUPS_PER_STATE * self._problem.n_states
        return min(backups // self._problem.n_rows // 2 * 2, _MOST_SWEEPS)


def _rough_median(values: Floats) -> float:
    sample = np.sort(values[:: 1 + len(values) // _SAMPLE_SIZE])
    return float(sample[len(sample) // 2])
