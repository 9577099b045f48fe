"""Remedies for the two ways in which policy iteration is slow on a long chain at a discount near 1.

Either would take a number of iterations that grows with the chain. Neither remedy makes a policy worse.
"""

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.planning.chains.linear import ChainSolver
from tabular_rl.planning.core.components import strong_components
from tabular_rl.planning.core.end_components import top_members
from tabular_rl.planning.core.graph import distances, marked, rows_towards
from tabular_rl.planning.core.problem import Problem

# The number of changed actions is steady while it stays within this factor of the last.
_STEADY = 0.7
# In a grid, over half of the changes can be reversals although nothing overshoots.
_NEARLY_ALL = 0.9
# Changes in a greater share of the states than this will soon have reached all of them.
_FEW = 0.05
# Enough to tell which of two policies is clearly the better in a state.
_REDUCTION = 1e-8
# A long chain needs a few Krylov iterations. Where many more do not suffice, rerouting is not worth a surer method.
_MOST_ITERATIONS = 60
# Most solves have fewer slow iterations than this. Rerouting is tried then, and whenever their number has doubled.
_SLOW_BEFORE_REROUTING = 4
_NO_ROW = -1


class Steering:
    """Applies both remedies to each policy after the first, `rows`."""

    def __init__(self, problem: Problem, discount: float, rows: Ints) -> None:
        self._problem, self._discount = problem, discount
        self._damping = Damping(rows)
        self._slow_iterations = 0
        self._next_rerouting = _SLOW_BEFORE_REROUTING

    def steered(self, improved: Ints, gains: Floats) -> Ints:
        """The policy to evaluate next. The arguments are those of `Damping.damped`."""
        rows = self._damping.damped(improved, gains)
        self._slow_iterations += self._damping.is_creeping
        if self._slow_iterations < self._next_rerouting:
            return rows
        self._next_rerouting *= 2
        return rerouted(self._problem, self._discount, rows)


class Damping:
    """Against a threshold that overshoots its best place, back and forth, by nearly as much each time.

    Of the states that would return to the action they last left, only the half that gain most do so. That bisects the
    range of the threshold. Any part of an improvement is still an improvement.

    Attributes:
        is_creeping: Whether the last improvement changed few actions, and about as many as the one before.
    """

    def __init__(self, rows: Ints) -> None:
        self.is_creeping = False
        self._rows = rows.copy()
        self._left = np.full(len(rows), _NO_ROW)
        self._last_count = 0

    def damped(self, improved: Ints, gains: Floats) -> Ints:
        """The next policy, given the `improved` one and what each state gains by it, up to a constant."""
        changing = np.flatnonzero(improved != self._rows)
        is_steady = _STEADY * self._last_count < len(changing) < self._last_count / _STEADY
        self.is_creeping = is_steady and len(changing) < _FEW * len(improved)
        is_returning = improved[changing] == self._left[changing]
        if is_steady and is_returning.mean() > _NEARLY_ALL:
            changing = changing[~is_returning | (gains[changing] >= np.median(gains[changing[is_returning]]))]
        self._last_count = len(changing)
        self._left[changing] = self._rows[changing]
        self._rows[changing] = improved[changing]
        return self._rows.copy()


def rerouted(problem: Problem, discount: float, rows: Ints) -> Ints:
    """Against a better region whose pull reaches only a few more states in each iteration.

    In each strongly connected component, the states in the lower half of the range of values head for the upper half.
    Each state then takes its action from whichever of the two policies is worth more there, which is no worse than
    either.
    """
    values = _values(problem, discount, rows)
    if values is None:
        return rows
    component = strong_components(problem).number
    middle = (values[top_members(component, values)] + values[top_members(component, -values)])[component] / 2
    distance = distances(problem, problem.allowed, values > middle)
    heading_up = np.where(distance > 0, rows_towards(problem, problem.allowed, distance), rows)
    other_values = _values(problem, discount, heading_up)
    return rows if other_values is None else np.where(other_values > values, heading_up, rows)


def _values(problem: Problem, discount: float, rows: Ints) -> Floats | None:
    solver = ChainSolver(problem, discount, strong_components(problem, marked(problem, rows)).order)
    solver.load(rows)
    return solver.solve_quickly(problem.reward[rows], _REDUCTION, _MOST_ITERATIONS)
