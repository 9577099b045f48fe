"""Poisson's equation `gain + h = reward + P h`, for a chain that has the same gain in every state.

This is the cheap way to a gain and a bias. It gives up on any chain that needs `LongRun`, and the residuals decide.
"""

import numpy as np

from tabular_rl.arrays import Floats
from tabular_rl.planning.chains.double_double import DoubleDouble
from tabular_rl.planning.chains.linear import ChainSolver
from tabular_rl.planning.chains.sweeps import Sweeps
from tabular_rl.planning.chains.verified_iteration import rough_visits
from tabular_rl.planning.core.components import strong_components
from tabular_rl.planning.core.end_components import end_components, top_members
from tabular_rl.planning.core.graph import UNREACHED
from tabular_rl.planning.core.problem import ENDED, Problem

# A round gains five to eight digits. More rounds than this would be spent on values of very different sizes.
_MOST_ROUNDS = 8
# Half the digits of a double, so that two rounds will do.
_BEST_REDUCTION = 1e-8
# A round aims at this share of the residuals that are good enough, so that it seldom falls just short.
_SHARE_OF_TARGET = 0.1


class Poisson:
    """Solves by iterative refinement: with sweeps while they converge quickly, and from then on by cycles."""

    def __init__(self, chain: Problem) -> None:
        self._chain = chain
        self._sweeps: Sweeps | None = Sweeps(chain, 1.0)
        self._sweeps.load(np.arange(chain.n_states))
        self._cycles: _Cycles | None = None

    @property
    def reference(self) -> int | None:
        """A much visited state, if it has had to find one."""
        return None if self._cycles is None else self._cycles.reference

    def refine(self, reward: Floats, values: DoubleDouble, allowance: float = 0.0) -> float | None:
        """Corrects `values` until each residual is within `allowance` and its own rounding error of one gain.

        Returns:
            That gain, which is 0 if episodes can end, or `None` if the residuals do not settle.
        """
        chain = self._chain.paying(reward)
        previous_largest = np.inf
        for _ in range(_MOST_ROUNDS):
            rates, errors = values.advantages(chain)
            at_least, at_most = float((rates - errors).max()), float((rates + errors).min())
            gain = 0.0 if chain.can_end else (at_least + at_most) / 2
            largest = max(at_least - gain, gain - at_most)
            if largest <= allowance:
                return gain
            if not largest < previous_largest:
                return None
            previous_largest = largest

            quietest = np.argmin(errors)  # Its rate is the best guess at the gain.
            residuals = rates if chain.can_end else rates - rates[quietest]
            residuals[np.abs(residuals) <= errors / 2] = 0.0  # The noise of large values would drown small residuals.
            step = self._solve(residuals, _SHARE_OF_TARGET * (allowance + float(errors[quietest])))
            if step is None:
                return None
            values.add(step)
        return None

    def _solve(self, residuals: Floats, target: float) -> Floats | None:
        """A step that leaves the residuals within about `target` of a constant, or as near as one round can."""
        low, high = min(float(residuals.min()), 0.0), max(float(residuals.max()), 0.0)
        reduction = max(target / (high - low), _BEST_REDUCTION)
        if self._sweeps is not None:
            correction = self._sweeps.solve(residuals, low, high, reduction)
            if correction is not None:
                return correction.step
            self._sweeps = None
            self._cycles = _Cycles.of(self._chain)
        return None if self._cycles is None else self._cycles.solve(residuals, reduction)


class _Cycles:
    """Stops the chain at a much visited `reference` state, as `LongRun` does, or with `None` only where it ends."""

    def __init__(self, chain: Problem, reference: int | None) -> None:
        self.reference = reference
        states = np.arange(chain.n_states)
        stopped = chain.chain(np.where(states == reference, ENDED, states))
        self._solver = ChainSolver(stopped, 1.0, strong_components(stopped).order)
        self._solver.load(states)
        if reference is not None:
            self._departure = chain.matrix()[[reference]]
            self._steps, self._cycle_length = self._totals(np.ones(chain.n_states), _BEST_REDUCTION)

    @classmethod
    def of(cls, chain: Problem) -> "_Cycles | None":
        """`None` if the chain can settle in more than one way."""
        component, _ = end_components(chain, chain.allowed)
        n_classes = component.max() + 1
        if n_classes + chain.can_end > 1:
            return None
        if chain.can_end:
            return cls(chain, None)
        visits = rough_visits(chain, (component != UNREACHED).astype(np.float64), np.inf)
        return cls(chain, int(top_members(component, visits)[0]))

    def solve(self, reward: Floats, reduction: float) -> Floats:
        """The totals of the rewards less their gain."""
        if self.reference is None:
            return self._solver.solve(reward, reduction)
        until_reference, in_cycle = self._totals(reward, reduction)
        return until_reference - in_cycle / self._cycle_length * self._steps

    def _totals(self, reward: Floats, reduction: float) -> tuple[Floats, float]:
        """The expected reward from each state until the reference state, and that of a cycle."""
        on_the_way = reward.copy()
        on_the_way[self.reference] = 0.0
        totals = self._solver.solve(on_the_way, reduction)
        return totals, float(reward[self.reference] + (self._departure @ totals)[0])
