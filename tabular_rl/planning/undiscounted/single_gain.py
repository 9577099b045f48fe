"""Average reward where all states have the same best gain and doubles can prove it, as in most models.

This is unichain policy iteration (Puterman 1994, section 8.6), continued to the best bias, with Odoni's bounds as its
proof. It assumes nothing of the model: wherever a check fails, it leaves the rest to `average.py`.
"""

from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.planning.chains.double_double import DoubleDouble
from tabular_rl.planning.chains.poisson import Poisson
from tabular_rl.planning.chains.verified_iteration import ACCURACY
from tabular_rl.planning.core.end_components import end_components
from tabular_rl.planning.core.graph import can_reach_end
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.precise_bellman import relative_rounding
from tabular_rl.planning.core.problem import EPS, Problem
from tabular_rl.planning.discounted.long_chains import Damping
from tabular_rl.planning.undiscounted.ties import possibly_best, widths_of_ties

# Where the bias changes by less than this share of the reward, as if the gain were 1 - 1e-20, too few digits are left.
_LEAST_CHANGE = 1e-6


class SingleGain(NamedTuple):
    """`error` bounds both the error in `gain` and what the policy loses. `bias` is (S,)."""

    gain: float
    error: float
    bias: Floats


def solve_single_gain(
    problem: Problem, rows: Ints, values: Floats, monitor: Monitor, tol: float | None
) -> tuple[Ints, SingleGain | None]:
    """From a policy and a guess at its bias, the last policy that it evaluated, and its answer if that is proved."""
    bias = DoubleDouble(values)
    damping = Damping(rows)
    evaluated = rows
    may_tie = np.ones(len(rows), dtype=bool)
    seen: set[int] = set()
    while True:
        if hash(rows.tobytes()) in seen:
            # An action that was taken for a tie has proved worse. In those states, only rounding now counts as one.
            is_cycling = may_tie & (rows != evaluated)
            if not is_cycling.any():
                break
            may_tie &= ~is_cycling
            seen.clear()
        seen.add(hash(rows.tobytes()))
        policy = _Policy(problem, rows, bias, may_tie)
        if not policy.evaluate():
            break
        evaluated = rows
        improved = policy.improved(tol)
        if improved is None:
            break
        is_last = np.array_equal(improved, rows)
        error = policy.error(tol) if is_last else 0.0
        if error is None:
            break
        monitor.record(np.full(len(rows), policy.gain), rows)
        monitor.step()
        if is_last:
            return rows, SingleGain(policy.gain, error, bias.rounded())
        rows = damping.damped(improved, policy.rates[improved])
    return evaluated, None


class _Policy:
    """One iteration, which moves `bias` in place. Only the states marked in `may_tie` have ties wider than rounding.

    Attributes:
        gain: After `evaluate`, the policy's gain.
        rates: After `evaluate`, `reward + P bias - bias` of every row.
    """

    def __init__(self, problem: Problem, rows: Ints, bias: DoubleDouble, may_tie: Bools) -> None:
        self._problem, self._rows, self._bias, self._may_tie = problem, rows, bias, may_tie
        self._chain = problem if problem.is_chain else problem.chain(rows)
        self._poisson = Poisson(self._chain)

    def evaluate(self) -> bool:
        """Finds the gain, and the bias up to a constant. Returns whether it could."""
        if self._problem.can_end != self._chain.can_end:
            return False  # The end has a gain of its own, so the bias cannot judge an action that may end.
        reward = self._chain.reward
        gain = self._poisson.refine(reward, self._bias)
        if gain is None:
            return False
        self.gain = gain
        self.rates, self._errors = self._bias.advantages(self._problem)
        return bool((self._step_sizes(self._errors) >= (1 + _LEAST_CHANGE) * np.abs(reward)).all())

    def improved(self, tol: float | None) -> Ints | None:
        """The best actions for the bias, and among those for the Laurent series' next term, or `None` if that fails.

        A state keeps its action if that is among them. If all do, the bias then averages 0, to within `tol`.
        """
        problem, rows, bias = self._problem, self._rows, self._bias
        if not self._chain.can_end:
            # Ties and the offset round least where the bias is small, which should be where the chain spends its time.
            reference = self._poisson.reference
            bias.measure_from(int(np.argmin(self._errors[rows])) if reference is None else reference)
        is_best, choice = self._best_among(self.rates, self._errors, bias)
        has_ties = np.count_nonzero(is_best) > len(rows)
        if is_best[rows].all() and (has_ties or not self._always_ends()):
            # One more Poisson equation gives both the long-run average of the bias and the next term.
            less_bias, next_term = -bias.rounded(), DoubleDouble(np.zeros(len(rows)))
            offset = self._poisson.refine(less_bias, next_term, 0.0 if has_ties or tol is None else tol)
            if offset is None:
                return None
            bias.shift(offset)
            if has_ties:
                tied = problem.paying(np.where(is_best, less_bias[problem.owners()], -np.inf))
                is_best, choice = self._best_among(*next_term.advantages(tied), next_term)
        return np.where(is_best[rows], rows, choice)

    def error(self, tol: float | None) -> float | None:
        """The width of Odoni's bounds, or `None` if it is too wide. Rows that cannot recur count only at first."""
        problem, chain = self._problem, self._chain
        acceptable = ACCURACY * abs(self.gain) + 2 * problem.reward_error if tol is None else tol
        error = self._width(chain.allowed, problem.allowed)
        if not error <= acceptable:
            error = self._width(end_components(chain, chain.allowed)[1], end_components(problem, problem.allowed)[1])
        return error if error <= acceptable else None

    def _always_ends(self) -> bool:
        return self._chain.can_end and bool(can_reach_end(self._chain, self._chain.allowed).all())

    def _width(self, recurrent: Bools, can_recur: Bools) -> float:
        """Given the states that may recur under this policy, and the rows that may under any."""
        problem, own = self._problem, self._rows[recurrent]
        low = max(terms.min(initial=np.inf) for terms in (self.rates[own] - self._errors[own], problem.reward[own]))
        high = min(terms.max(where=can_recur, initial=-np.inf) for terms in (self.rates + self._errors, problem.reward))
        high = max(high, 0.0) if problem.can_end else high
        width = max(high, self.gain) - min(low, self.gain)
        return float(width + EPS * abs(self.gain) + 2 * problem.reward_error)

    def _step_sizes(self, errors: Floats) -> Floats:
        """Each state's absolute reward plus its mean absolute change in value, from the rows' rounding errors."""
        return np.asarray(errors[self._rows] / relative_rounding(self._chain))

    def _best_among(self, advantages: Floats, errors: Floats, values: DoubleDouble) -> tuple[Bools, Ints]:
        ties = widths_of_ties(values.rounded(), self._step_sizes(errors))
        return possibly_best(self._problem, advantages, errors, ties * self._may_tie)
