"""Gauss-Seidel sweeps between the steps of policy iteration, for when it converges slowly.

If the number of changed actions stops falling, each improvement reaches only the neighbours of the last one, as in a
maze. A sweep in a good order carries it much further. Most models are numbered so that neighbours lie together, and
then sweeps up and down the numbers serve, and read memory in order. If many of those do not end the slow spell, the
sweeps run outwards from the most valuable states instead.
"""

import math

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.planning.core.graph import nearest_first
from tabular_rl.planning.core.problem import Problem
from tabular_rl.planning.discounted.gauss_seidel import GaussSeidel

# Policy iteration converges slowly while each improvement changes over this share as many actions as the last.
_SLOW_DECLINE = 0.7
# After `n` slow iterations, the sweeps may take `n**2` times this many backups for each state, which is what an
# evaluation costs. So they begin at once where actions are few, and only after a dozen where there are a thousand.
_BACKUPS_PER_STATE = 16
# Beyond this many pairs of sweeps, evaluating the new policy gains more than another pair.
_MOST_PAIRS = 2
# A search for a better order costs about as much as this many pairs.
_PAIRS_BEFORE_SEARCH = 6


class Propagation:
    """The sweeps grow while policy iteration is slow, and then die away."""

    def __init__(self, problem: Problem, discount: float) -> None:
        self._problem = problem
        self._discount = discount
        self._last_changed = math.inf
        self._mixes_slowly = False
        self._slow_iterations = self._pairs_due = self._pairs_done = 0
        self._gauss_seidel: GaussSeidel | None = None
        self._orders: tuple[Ints, ...] = ()

    def is_due(self, changed: int, mixes_slowly: bool) -> bool:
        """Whether to sweep after an improvement that changed this many actions. It is asked once after each.

        A chain that is first seen to mix slowly has long paths, so that iteration counts as slow too.
        """
        is_slow = changed > _SLOW_DECLINE * self._last_changed or (mixes_slowly and not self._mixes_slowly)
        self._mixes_slowly = mixes_slowly
        self._last_changed = changed
        if changed == 0:
            return False
        self._slow_iterations = self._slow_iterations + 1 if is_slow else self._slow_iterations // 2
        backups = self._slow_iterations**2 * _BACKUPS_PER_STATE * self._problem.n_states
        self._pairs_due = min(backups // (2 * self._problem.n_rows), _MOST_PAIRS)
        return self._pairs_due > 0

    def swept(self, values: Floats, rows: Ints, leftover: float) -> Floats:
        """Sweeps the policy's `values` in place. The constant `leftover` in each of their residuals stays there."""
        if self._gauss_seidel is None:
            self._gauss_seidel = GaussSeidel(self._problem, self._discount)
            upwards = np.arange(len(values), dtype=np.int32)
            self._orders = (upwards[::-1].copy(), upwards)
        for _ in range(self._pairs_due):
            if self._pairs_done == _PAIRS_BEFORE_SEARCH:
                self._orders = (_outwards(self._problem, values, rows),) * 2
            for order in self._orders:
                self._gauss_seidel.sweep(values, order, leftover)
            self._pairs_done += 1
        return values


def _outwards(problem: Problem, values: Floats, rows: Ints) -> Ints:
    """The states by their distance from the most valuable ones that are not terminal, as a pit would be."""
    going_on = np.where(problem.start[rows + 1] > problem.start[rows], values, -np.inf)
    return nearest_first(problem, problem.allowed, going_on == going_on.max())
