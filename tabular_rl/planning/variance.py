"""The variance of the return, as the expected sum of squared temporal-difference errors (Sobel 1982).

Unlike `E[G^2] - E[G]^2`, that sum subtracts no large numbers. No error bound is reported for it; docs/bounds.md covers
the totals that it is made from.
"""

from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.model import MDP, FiniteHorizon, OutcomeTable, Policy
from tabular_rl.planning.chains.precise_values import precise_totals
from tabular_rl.planning.core.end_components import top_members
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import EPS
from tabular_rl.planning.on_demand.sources import chain_of
from tabular_rl.planning.undiscounted.total import solve_total

# A difference below this share of its terms is rounding, so a certain return has a variance of 0.
_ROUNDING = 64 * EPS


class _Outcomes(NamedTuple):
    """The outcomes that a policy can meet, sorted by state.

    Attributes:
        state: Where each starts.
        chance: Its probability there, under the policy.
        reward: What it pays.
        later: The next state, or S where the episode ends.
        likeliest: The index of the likeliest outcome of the same state.
    """

    state: Ints
    chance: Floats
    reward: Floats
    later: Ints
    likeliest: Ints

    @classmethod
    def of(cls, mdp: MDP, table: OutcomeTable, policy: Policy) -> "_Outcomes":
        chance = policy.probabilities[table.state, table.action] * table.probability
        later = np.where(table.terminated, mdp.n_states, table.next_state)
        possible = chance > 0
        state, chance = table.state[possible], chance[possible]
        likeliest = top_members(state, chance)[state]
        return cls(state, chance, table.reward[possible], later[possible], likeliest)

    def at_next_state(self, by_state: Floats) -> Floats:
        """For each outcome, the entry of its next state, or 0 where the episode ends."""
        return np.append(by_state, 0.0)[self.later]

    def expectation(self, by_outcome: Floats) -> Floats:
        """(S,) means."""
        return np.asarray(np.bincount(self.state, self.chance * by_outcome), dtype=np.float64)

    def one_step_variance(self, *value_terms: Floats) -> Floats:
        """(S,) variance of the reward plus the discounted next value.

        Each outcome is measured from the likeliest, so that what all of them share costs no digits. `value_terms`
        add up to that difference in the discounted next value.
        """
        terms = (self.reward - self.reward[self.likeliest], *value_terms)
        total = sum(terms)
        size = sum(np.abs(term) for term in terms)
        offset = np.where(np.abs(total) > _ROUNDING * size, total, 0.0)
        deviation = offset - self.expectation(offset)[self.state]
        with np.errstate(over="ignore"):
            return self.expectation(deviation**2)


def variance_over_horizon(mdp: MDP, policy: Policy, objective: FiniteHorizon, values_by_step: Floats) -> Floats:
    """(S,) variances, given the policy's (H + 1, S) values."""
    table, discount = mdp.outcome_table(), objective.discount
    variance: Floats = np.zeros(mdp.n_states)
    outcomes = None
    for step in reversed(range(objective.steps)):
        if outcomes is None or policy.horizon is not None:
            outcomes = _Outcomes.of(mdp, table, policy.at(step))
        later_values = discount * outcomes.at_next_state(values_by_step[step + 1])
        of_this_step = outcomes.one_step_variance(later_values, -later_values[outcomes.likeliest])
        of_later_steps = outcomes.expectation(outcomes.at_next_state(variance))
        variance = of_this_step + discount**2 * of_later_steps
    return variance


def variance_without_horizon(mdp: MDP, policy: Policy, discount: float) -> Floats:
    """(S,) variances. They are NaN where the values are not finite."""
    chain = chain_of(mdp, policy).discounted(discount)
    finite = np.ones(mdp.n_states, dtype=bool)
    if discount == 1:
        finite = np.isfinite(solve_total(chain, Monitor()).values)
    values = precise_totals(chain, finite)  # Doubles lose the differences between values when episodes are long.
    outcomes = _Outcomes.of(mdp, mdp.outcome_table(), policy)
    above_likeliest = discount * values.differences(outcomes.later, outcomes.later[outcomes.likeliest])
    one_step = np.where(finite, outcomes.one_step_variance(above_likeliest), 0.0)
    squares = chain.discounted(discount).paying(one_step)  # A square is discounted twice at each step.
    return np.where(finite, solve_total(squares, Monitor()).values, np.nan)
