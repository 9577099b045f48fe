"""Merges neighbours of equal value, for free walks that take so long to leave that they are all but end components.

A merged state may take any member's row, so the optimum can only rise, while the long walks are gone. That gives an
upper bound that needs no episode's length, and a policy to try. See "Aggregation" in docs/bounds.md.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.planning.chains.verified_iteration import ACCURACY
from tabular_rl.planning.core.bellman import advantages, best_rows
from tabular_rl.planning.core.end_components import end_components
from tabular_rl.planning.core.graph import can_end_under, can_reach, marked, states_with
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import ENDED, Problem
from tabular_rl.planning.undiscounted.double_precision import Solved
from tabular_rl.planning.undiscounted.proper_policies import chain_totals, heading_for, made_proper
from tabular_rl.planning.undiscounted.quotient import Quotient, collapse, lifted_rows

# Neighbours whose values are closer than this are merged. It is far enough above underflow to resolve what is left.
MERGING_DISTANCE = 1e-250
# Values in doubles count as equal within this share: above the noise of an evaluation, and well below `ACCURACY`.
_MERGING_SHARE = 1e-9
# The rounding error of a reward of this size is still well above the last digit of a fixed-point value.
_LEAST_REWARD = 1e-270


class Aggregation:
    """The problem in which the states that some entries link have become one.

    Args:
        problem: A shortest-path problem.
        links: Marks the entries whose state and successor are merged.

    Attributes:
        merged: The smaller problem.
    """

    def __init__(self, problem: Problem, links: Bools) -> None:
        from scipy.sparse.csgraph import connected_components

        entry_rows = problem.entry_rows()
        source, target = problem.owners()[entry_rows], problem.successor
        graph = sparse.coo_array((links[links], (source[links], target[links])), shape=(problem.n_states,) * 2)
        _, group = connected_components(graph, directed=False)
        leaves_group = np.bincount(entry_rows, group[source] != group[target], problem.n_rows) > 0
        stays = ~leaves_group & (problem.ending == 0)

        self._problem = problem
        self._free_rows = stays & (problem.reward == 0)
        self._groups = _merged(problem, group, problem.allowed & (~stays | (problem.reward > 0)))
        # Merging can close new free loops, which become single states in turn.
        loop, self._loop_rows = end_components(self._groups.problem, self._groups.problem.reward == 0)
        self._loops = _merged(self._groups.problem, loop, ~self._loop_rows)
        # A tiny reward at every step raises the optimum too, and keeps all that is left clear of underflow.
        self.merged = self._loops.problem._replace(reward_error=problem.reward_error + _LEAST_REWARD)

    def upper_bound(self, solved: Solved) -> Floats:
        """On the original's optimal values, from an answer to the merged problem."""
        return np.asarray((solved.values + solved.errors)[self._loops.name[self._groups.name]])

    def lifted(self, solved: Solved, rows: Ints) -> Ints:
        """A policy in which members head for their group's chosen row. Those that cannot for free keep their `rows`."""
        problem, groups = self._problem, self._groups.problem
        no_rows = np.full(groups.n_states, ENDED)
        by_group = lifted_rows(groups, self._loops.source[solved.rows], self._loop_rows, no_rows, no_rows)
        chosen = self._groups.source[by_group]
        is_decided = states_with(problem, marked(problem, chosen))
        # A row that stays in the group is best, but even a small cost on the way could be paid astronomically often.
        for usable in ((problem.reward == 0) & (problem.ending == 0), self._free_rows):
            heading_rows = usable & can_reach(problem, usable, is_decided)[problem.owners()]
            rows = lifted_rows(problem, chosen, heading_rows, np.full(problem.n_states, ENDED), rows)
        return rows


def is_tight(problem: Problem, rows: Ints, values: Floats, upper_bound: Floats) -> bool:
    """Whether the bound is within `ACCURACY` of each of the policy's `values`, beside the sizes of its rewards."""
    chain = problem.chain(rows)
    sizes = chain_totals(chain.paying(np.abs(chain.reward))).values
    return bool((upper_bound <= values + ACCURACY * sizes + problem.n_states * MERGING_DISTANCE).all())


def iterate_with_aggregation(
    problem: Problem, monitor: Monitor, rows: Ints, solve_merged: Callable[[Problem], Solved]
) -> Solved | None:
    """Policy iteration that asks the merged problem for a better policy whenever no single action is seen to gain.

    It stops when the bound is tight or the policy gains no more. It returns `None` if the values overflow.
    """
    entry_rows = problem.entry_rows()
    source, target = problem.owners()[entry_rows], problem.successor
    rows = _better_of(problem, rows, heading_for(problem, np.zeros(problem.n_states, dtype=bool)))
    last_values = np.full(problem.n_states, -np.inf)
    while (solved := _while_actions_gain(problem, monitor, rows)) is not None:
        values, rows, errors = solved
        is_level = np.abs(values[source] - values[target]) <= _MERGING_SHARE * np.abs(values[source]) + MERGING_DISTANCE
        aggregation = Aggregation(problem, is_level & (problem.reward[entry_rows] == 0))
        best = solve_merged(aggregation.merged)
        upper_bound = aggregation.upper_bound(best)
        if is_tight(problem, rows, values, upper_bound) or not (values - errors > last_values).any():
            return Solved(values, rows, np.maximum(upper_bound - values, 0.0) + errors)
        last_values = np.maximum(last_values, values + errors)
        rows = _better_of(problem, aggregation.lifted(best, rows), rows)
    return None


def _better_of(problem: Problem, rows: Ints, other_rows: Ints) -> Ints:
    """In each state, the row of the policy that is worth more there. The first wins if they are too close to tell."""
    rows = made_proper(problem, rows)
    own, other = chain_totals(problem.chain(rows)), chain_totals(problem.chain(other_rows))
    is_kept = np.isfinite(own.errors) & (own.values + own.errors >= other.values - other.errors)
    return made_proper(problem, np.where(is_kept, rows, other_rows))


def _while_actions_gain(problem: Problem, monitor: Monitor, rows: Ints) -> Solved | None:
    """Policy iteration in doubles, or `None` on overflow. The errors are only those of the last policy's values.

    Each policy is evaluated afresh, because correcting the last one's values would add up their rounding for too long.
    """
    matrix, owners = problem.matrix(), problem.owners()
    while True:
        values, errors = chain_totals(problem.chain(rows))
        if not np.isfinite(errors).all():
            return None
        monitor.record(values, rows)
        monitor.step()
        gains, rounding = advantages(problem, values, 1.0)
        sure_gains = np.where(problem.allowed, gains - rounding - matrix @ errors - errors[owners], -np.inf)
        best = best_rows(problem, sure_gains)
        better = np.where(sure_gains[best] > MERGING_DISTANCE, best, rows)
        better = np.where(can_end_under(problem, better), better, rows)
        if (better == rows).all():
            return Solved(values, rows, errors)
        rows = better


def _merged(problem: Problem, group: Ints, kept_rows: Bools) -> Quotient:
    """The problem in which each group is one state that must be left."""
    all_states = np.ones(problem.n_states, dtype=bool)
    no_staying = np.full(group.max() + 1, -np.inf)
    return collapse(problem, all_states, kept_rows, group, no_staying)
