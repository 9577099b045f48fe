"""Long steps for multichain policy iteration, which send a whole end component to its best part at once.

Within an end component, every state can reach every other for certain, so a graph search finds the way. No bound
relies on these steps: the policies that they propose are evaluated like any other.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints, frozen
from tabular_rl.planning.chains.fundamental_matrix import FundamentalMatrix
from tabular_rl.planning.core.end_components import end_components, per_state, top_members
from tabular_rl.planning.core.graph import distances, rows_towards
from tabular_rl.planning.core.problem import Problem

# A region that takes more steps than this to leave is a trap. Totals over so many steps are still far from overflow.
_TRAPPED_STEPS = 1e100
# Another action in states that have less than this share of the steps changes a gain by far less than rounding does.
_NEGLIGIBLE_SHARE = 1e-30


class Routing:
    """Changes the problem's policies, only to rows that stay within their end component."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def to_best_gain(self, rows: Ints, gains: Floats, ties: Floats) -> Ints:
        """The policy in which each state heads for the best of the (S,) `gains` in its component, unless it is tied.

        That lowers no gain. Improving by one step at a time would pass a gain on by one state in each iteration.
        """
        if (gains + ties >= gains.max()).all():
            return rows
        return self._heading_for(gains + ties >= self._greatest(gains - ties), rows)

    def to_highest_bias(self, rows: Ints, bias: Floats) -> Ints:
        """The policy in which the states in the lower half of their component's range of bias head for the upper half.

        A region that pays better than the gain, but is hardly ever reached, has a far higher bias than the rest.
        """
        return self._heading_for(bias >= self._greatest(bias) / 2 - self._greatest(-bias) / 2, rows)

    def to_changes(self, rows: Ints, improved: Ints, bias: Floats) -> Iterator[Ints]:
        """The `improved` policy, with the states around its changes heading for them, from twice as far each time.

        Only states with a lower bias than some changed state do so. The others have somewhere better to go.
        """
        _, inside = self._components
        is_changed = improved != rows
        distance = distances(self._problem, inside, is_changed)
        heading = rows_towards(self._problem, inside, distance)
        is_behind = (distance > 0) & (bias <= self._greatest(np.where(is_changed, bias, -np.inf)))
        for doublings in range(int(distance.max(where=is_behind, initial=0)).bit_length()):
            yield np.where(is_behind & (distance <= 2 << doublings), heading, improved)

    def to_best_trap(self, rows: Ints) -> Ints:
        """For a policy whose bias overflows, one that stays only in the trap that pays best in each component.

        A trap is a recurrent class in all but name, and the bias adds up its difference in gain for as long as it
        holds. Ending the chain after about `_TRAPPED_STEPS` steps shows what each trap pays by itself.
        """
        component, _ = self._components
        chain = self._problem.chain(rows)
        leaking = chain._replace(ending=frozen(chain.ending + 1 / _TRAPPED_STEPS), can_end=True)
        matrix = FundamentalMatrix(leaking, direct=True)

        def visits_from_top(scores: Floats) -> Floats:
            start = np.zeros(len(rows))
            start[top_members(component, scores)] = 1.0
            return matrix.visits(start).values

        trap_gains = matrix.totals(chain.reward / _TRAPPED_STEPS).values
        # A state on the rim of the best trap ties with it, but may fall into another. The most visited state does not.
        visits = visits_from_top(visits_from_top(trap_gains))
        return self._heading_for(visits >= _NEGLIGIBLE_SHARE * _TRAPPED_STEPS, rows)

    @cached_property
    def _components(self) -> tuple[Ints, Bools]:
        return end_components(self._problem, self._problem.allowed)

    def _greatest(self, numbers: Floats) -> Floats:
        """For each state, the greatest of the (S,) numbers in its component, or 0 if it is in none."""
        component, _ = self._components
        return per_state(component, numbers[top_members(component, numbers)])

    def _heading_for(self, targets: Bools, rows: Ints) -> Ints:
        """The targets keep their rows, and so do the states whose component has no target."""
        if targets.all():
            return rows
        _, inside = self._components
        distance = distances(self._problem, inside, targets)
        return np.where(distance > 0, rows_towards(self._problem, inside, distance), rows)
