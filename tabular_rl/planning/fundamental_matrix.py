"""Expected totals and visits of a chain that ends for certain, each entry with a proven bound on its error."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tabular_rl.checks import Array
from tabular_rl.planning.elimination import Elimination
from tabular_rl.planning.graph import flow_order
from tabular_rl.planning.krylov import Krylov
from tabular_rl.planning.long_values import LongValues
from tabular_rl.planning.ordering import FEW_STATES
from tabular_rl.planning.problem import EPS, Problem, chain_from_matrix

# The relative error that an answer in double precision must be proved to have in every state. Bounds run about a
# hundred times above the errors, and a stricter one could not be proved for a million states.
ACCURACY = 1e-7
# Each round of refinement shrinks the residuals by this much, and so reaches entries that are this much smaller.
_REDUCTION = 1e-8
# Enough for entries down to 1e-40 of the largest. For a wider range, elimination is cheaper.
MOST_ROUNDS = 8


class Bounded(NamedTuple):
    """Values, and a bound on the error of each."""

    values: Array
    errors: Array


class _Iterative:
    """Solves `x = b + M x` by iterative refinement, for a matrix `M` and a `b` that are not negative."""

    def __init__(self, system: Problem, order: Array, rounding: Array) -> None:
        """`rounding` bounds the relative error of each row's sum, that of the stored probabilities included."""
        self._matrix, self._rounding = system.matrix(), rounding
        self._krylov = Krylov(system, 1.0, order)
        self._krylov.load(np.arange(system.n_states))

    def step(self, right: Array, reduction: float = _REDUCTION) -> Array | None:
        """An approximate solution, for a right side of any sign."""
        step = self._krylov.solve(right, reduction)
        return step if step is not None and np.isfinite(step).all() else None

    def _refined(self, right: Array, allowance: Array | float, reduction: float) -> Bounded | None:
        """A solution whose residuals are within `allowance` or rounding, and bounds on those residuals."""
        solution, residual = np.zeros(len(right)), right
        for _ in range(MOST_ROUNDS):
            if (step := self.step(residual, reduction)) is None:
                return None
            solution = np.maximum(solution + step, 0.0)
            reached = right + self._matrix @ solution
            residual, rounding = reached - solution, self._rounding * (reached + solution)
            if (np.abs(residual) <= rounding + allowance).all():
                return Bounded(solution, np.abs(residual) + rounding)
            # The rounding noise of large entries would drown the residuals of small ones.
            residual[np.abs(residual) <= (rounding + allowance) / 2] = 0.0
            reduction = _REDUCTION
        return None

    def ceiling(self, right: Array) -> Array | None:
        """At least the solution, and at most three times as much, for a `right` that is 0 only where that is."""
        rough = self._refined(right, right / 4, 1e-4)
        return 2 * rough.values if rough is not None and (rough.errors <= right / 2).all() else None

    def solve(self, right: Array, negligible: float) -> Bounded | None:
        """A solution that is proved to be within `ACCURACY`, or `negligible`, in every entry."""
        allowance = _REDUCTION * negligible  # Residuals add up over as many steps as an iterative answer can bear.
        if (found := self._refined(right, allowance, _REDUCTION)) is None:
            return None
        errors = self.ceiling(found.errors + allowance)
        if errors is None or not (errors <= ACCURACY * found.values + negligible).all():
            return None
        return Bounded(found.values, errors)


class FundamentalMatrix:
    """`(I - P)^-1`, applied iteratively where the residuals prove the result, and otherwise by elimination.

    Attributes:
        is_direct: Whether it has turned to elimination, which it does at the first failure.
    """

    def __init__(self, chain: Problem, *, direct: bool = False) -> None:
        self._chain = chain
        self.is_direct = direct or chain.n_states <= FEW_STATES

    @cached_property
    def _elimination(self) -> Elimination:
        return Elimination(self._chain)

    @cached_property
    def _order(self) -> Array:
        return flow_order(self._chain, self._chain.reward)

    def _iterative(self, system: Problem, order: Array) -> _Iterative:
        normalising = np.diff(self._chain.start).max()  # Stored rows sum to 1 only within their own rounding.
        return _Iterative(system, order, (np.diff(system.start) + normalising + self._chain.roundings) * EPS / 2)

    @cached_property
    def _backwards(self) -> _Iterative:
        return self._iterative(self._chain, self._order)

    @cached_property
    def _forwards(self) -> _Iterative:
        transposed = chain_from_matrix(self._chain.matrix().T, np.zeros(self._chain.n_states))
        return self._iterative(transposed, self._order[::-1].copy())

    def _solve(self, right: Array, *, transposed: bool, negligible: float = 0.0) -> Bounded:
        if not right.any():
            return Bounded(np.zeros(len(right)), np.zeros(len(right)))
        if not self.is_direct:
            with np.errstate(all="ignore"):  # An attempt that diverges fails its check.
                found = (self._forwards if transposed else self._backwards).solve(right, negligible)
            if found is not None:
                return found
            self.is_direct = True
        values = self._elimination.visits(right) if transposed else self._elimination.totals(right)
        return Bounded(values, self._elimination.relative_error * values)

    def visits(self, initial: Array, negligible: float = 0.0) -> Bounded:
        """The expected visits to each state from (S,) start weights. An error below `negligible` is good enough."""
        return self._solve(initial, transposed=True, negligible=negligible)

    def totals(self, reward: Array) -> Bounded:
        """The expected sum of (S,) rewards from each state, accurate relative to the sum of their sizes.

        Totals that overflow are infinite, and so are their errors.
        """
        won = self._solve(np.maximum(reward, 0.0), transposed=False)
        lost = self._solve(np.maximum(-reward, 0.0), transposed=False)
        if (np.isinf(won.values) & np.isinf(lost.values)).any():
            return Bounded(self._elimination.totals(reward), won.errors + lost.errors)
        return Bounded(won.values - lost.values, won.errors + lost.errors)

    def add_totals(self, values: LongValues, reward: Array) -> None:
        """Adds approximate totals to `values`, as one round of a refinement whose caller checks the result."""
        if not self.is_direct:
            with np.errstate(all="ignore"):
                step = self._backwards.step(reward)
            # Episodes longer than this amplify the rounding of one round by more than the next can remove.
            if step is not None and np.abs(step).max() * _REDUCTION <= np.abs(reward).max():
                values.add(step)
                return
            self.is_direct = True
        values.add_long(self._elimination.long_totals(reward))
