"""Solves `x = b + discount * P x` for the chain of a policy, by the cheapest method that is seen to work."""

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.planning.chains.fundamental_matrix import FundamentalMatrix
from tabular_rl.planning.chains.krylov import Krylov
from tabular_rl.planning.core.problem import Problem


class ChainSolver:
    """Tries a Krylov method, and from its first failure onwards the slower, sure methods of `FundamentalMatrix`.

    Args:
        problem: The problem whose policies it will `load`.
        discount: The discount.
        order: The states, best with each after those that it leads to.
    """

    def __init__(self, problem: Problem, discount: float, order: Ints) -> None:
        self._problem, self._discount = problem, discount
        self._krylov: Krylov | None = Krylov(problem, discount, order)
        self._rows: Ints = np.empty(0, dtype=np.int64)
        self._matrix: FundamentalMatrix | None = None
        self._is_direct = False

    def load(self, rows: Ints) -> None:
        """Chooses the policy, as a row for each state."""
        if np.array_equal(rows, self._rows):
            return
        self._rows = rows.astype(np.int64)
        self._matrix = None
        if self._krylov is not None:
            self._krylov.load(self._rows)

    def solve_quickly(self, right: Floats, reduction: float, most_iterations: float) -> Floats | None:
        """As `solve`, but `None` if that takes more Krylov iterations than this."""
        if not right.any():
            return np.zeros(len(right))
        return None if self._krylov is None else self._krylov.solve(right, reduction, most_iterations)

    def solve(self, right: Floats, reduction: float) -> Floats:
        """An `x` whose residual is roughly `reduction` times `right`, or less."""
        solution = self.solve_quickly(right, reduction, np.inf)
        if solution is not None:
            return solution
        self._krylov = None
        if self._matrix is None:
            chain = self._problem.chain(self._rows).discounted(self._discount)
            self._matrix = FundamentalMatrix(chain, direct=self._is_direct)
        totals = self._matrix.totals(right)
        self._is_direct = self._matrix.is_direct  # If this chain needed elimination, so will the next policy's.
        return totals.values
