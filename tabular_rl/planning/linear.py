"""Solves `x = b + discount * P x` for the chain of a policy, by the cheapest method that is seen to work."""

import numpy as np

from tabular_rl.checks import Array
from tabular_rl.planning.elimination import Elimination
from tabular_rl.planning.krylov import Krylov
from tabular_rl.planning.problem import Problem


class ChainSolver:
    """Tries a Krylov method, and from its first failure onwards eliminates states. The caller checks the answers."""

    def __init__(self, problem: Problem, discount: float, order: Array) -> None:
        self._problem, self._discount = problem, discount
        self._krylov: Krylov | None = Krylov(problem, discount, order)
        self._rows = np.empty(0, dtype=np.int64)
        self._elimination: Elimination | None = None

    def load(self, rows: Array) -> None:
        """Chooses the policy, as a row for each state."""
        if not np.array_equal(rows, self._rows):
            self._rows, self._elimination = rows.astype(np.int64), None
            if self._krylov is not None:
                self._krylov.load(self._rows)

    def go_direct(self) -> None:
        self._krylov = None

    def solve(self, right: Array, reduction: float) -> Array:
        """An `x` whose residual is roughly `reduction` times `right`, or less."""
        if not right.any():
            return np.zeros(len(right))
        if self._krylov is not None and (solution := self._krylov.solve(right, reduction)) is not None:
            return solution
        self.go_direct()
        if self._elimination is None:
            self._elimination = Elimination(self._problem.chain(self._rows).discounted(self._discount))
        return self._elimination.totals(right)
