"""The variance of the return, as the expected sum of squared temporal-difference errors (Sobel 1982)."""

import numpy as np

from tabular_rl.checks import Array
from tabular_rl.model import MDP, FiniteHorizon, Policy
from tabular_rl.planning.precise_iteration import long_totals
from tabular_rl.planning.problem import EPS, chain_of
from tabular_rl.planning.run import Run
from tabular_rl.planning.total import solve_total

# A temporal-difference error below this share of its terms is rounding, so a certain return has a variance of 0.
_ROUNDING = 64 * EPS


def _squared_sum(*terms: Array) -> Array:
    total, size = sum(terms), sum(np.abs(term) for term in terms)
    with np.errstate(over="ignore"):
        return np.where(np.abs(total) > _ROUNDING * size, total, 0.0) ** 2


def variance_over_horizon(mdp: MDP, policy: Policy, objective: FiniteHorizon, values_by_step: Array) -> Array:
    """(S,) variances, given the policy's (H + 1, S) values."""
    table = mdp.outcome_table()
    variance: Array = np.zeros(mdp.n_states)
    going = objective.discount * ~table.terminated
    for step in reversed(range(objective.steps)):
        now, later = values_by_step[step], values_by_step[step + 1]
        squares = _squared_sum(table.reward, going * later[table.next_state], -now[table.state])
        chances = policy.at(step).probabilities[table.state, table.action] * table.probability
        variance = np.bincount(table.state, chances * (squares + going**2 * variance[table.next_state]), mdp.n_states)
    return variance


def variance_without_horizon(mdp: MDP, policy: Policy, discount: float) -> Array:
    """(S,) variances. They are NaN where the values are not finite."""
    size, chain = mdp.n_states, chain_of(mdp, policy).discounted(discount)
    finite = np.isfinite(solve_total(chain, Run()).values) if discount == 1 else np.ones(size, dtype=bool)
    long_values = long_totals(chain, finite)  # Doubles lose the differences between values when episodes are long.

    table = mdp.outcome_table()
    chances = policy.probabilities[table.state, table.action] * table.probability
    taken = (chances > 0) & finite[table.state]
    state, later = table.state[taken], np.where(table.terminated, size, table.next_state)[taken]
    change = discount * long_values.differences(later, state)
    squares = _squared_sum(table.reward[taken], change, (discount - 1) * long_values.rounded()[state])
    by_state = np.bincount(state, chances[taken] * squares, size)
    # Each step's square is discounted twice.
    variance = solve_total(chain.discounted(discount).paying(by_state), Run()).values
    return np.where(finite, variance, np.nan)
