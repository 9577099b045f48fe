"""Policies that end for certain: how to get one, and what one is worth."""

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.planning.arithmetic.bounded import Bounded
from tabular_rl.planning.chains.fundamental_matrix import FundamentalMatrix
from tabular_rl.planning.core.bellman import advantages
from tabular_rl.planning.core.graph import can_end_under, distances, exits, rows_towards
from tabular_rl.planning.core.problem import Problem


def made_proper(problem: Problem, rows: Ints) -> Ints:
    """Keeps the policy wherever it can end the episode, and elsewhere heads for such a state or the end."""
    ends = can_end_under(problem, rows)
    return rows if ends.all() else np.where(ends, rows, heading_for(problem, ends))


def heading_for(problem: Problem, targets: Bools) -> Ints:
    """A policy that follows the fewest steps to a target state or the end."""
    allowed = problem.allowed
    return rows_towards(problem, allowed, distances(problem, allowed, targets | exits(problem, allowed)))


def chain_totals(chain: Problem) -> Bounded:
    """The values of a proper chain. Those that overflow are infinite."""
    matrix = FundamentalMatrix(chain)

    def most_total(by_state: Floats) -> Floats:
        total = matrix.totals(by_state)
        return total.values + total.errors

    values, errors = matrix.totals(chain.reward)
    if chain.reward_error > 0:
        errors = errors + most_total(np.full(chain.n_states, chain.reward_error))
    if matrix.is_direct and np.isfinite(errors).all():
        # The bound of elimination grows with the number of states, and that of the residuals with the episode's length.
        residuals, rounding = advantages(chain, values, 1.0)
        errors = np.fmin(errors, most_total(np.abs(residuals) + rounding))
    return Bounded(values, errors)
