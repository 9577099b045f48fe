"""Which states lead to which, on rows that are made on demand.

A graph search would need the rows in any order. Here passes go up and down the states until nothing changes, so their
number is about that of the turns in a path.
"""

import itertools
from collections.abc import Callable

import numpy as np

from tabular_rl.arrays import Array, Bools, Floats
from tabular_rl.jit import kernel
from tabular_rl.model import MDP, Policy
from tabular_rl.planning.core.problem import Problem
from tabular_rl.planning.on_demand.rows import MadeRows
from tabular_rl.planning.on_demand.sources import chain_source_of


def distances_from(source: MadeRows, origins: Bools) -> Floats:
    """(S,) the fewest steps from any of the `origins`, and inf where no path leads."""
    distances = np.where(origins, 0.0, np.inf)
    if not origins.all():
        _sweep_until_settled(source, _push_distances, distances)
    return distances


def leads_to_end(source: MadeRows) -> Bools:
    """(S,) booleans: the states from which some path ends the episode."""
    marked = np.zeros(source.n_states, dtype=bool)
    if source.can_end:
        _sweep_until_settled(source, _pull_marks, marked, True)
    return marked


def may_never_end(mdp: MDP, policy: Policy) -> Bools:
    """(S,) booleans: the states from which a stationary policy may go on for ever, in a model that is not stored."""
    chain = chain_source_of(mdp, policy)
    assert isinstance(chain, MadeRows)
    marked = ~leads_to_end(chain)
    if marked.any() and not marked.all():
        _sweep_until_settled(chain, _pull_marks, marked, False)
    return marked


def _sweep_until_settled(source: MadeRows, sweep: Callable[..., bool], table: Array, *settings: bool) -> None:
    for backwards in itertools.cycle((False, True)):
        blocks = source.blocks(backwards=backwards)
        changes = [sweep(problem, states.start, backwards, table, *settings) for problem, states, _ in blocks]
        if not any(changes):
            return


@kernel()
def _push_distances(problem: Problem, first_state: int, backwards: bool, distances: Floats) -> bool:
    """Shortens the distances of a block's successors. Returns whether any changed."""
    size = len(problem.first_row) - 1
    has_changed = False
    for index in range(size):
        place = size - 1 - index if backwards else index
        further = distances[first_state + place] + 1
        for entry in range(problem.start[problem.first_row[place]], problem.start[problem.first_row[place + 1]]):
            if further < distances[problem.successor[entry]]:
                distances[problem.successor[entry]] = further
                has_changed = True
    return has_changed


@kernel()
def _pull_marks(problem: Problem, first_state: int, backwards: bool, marked: Bools, end_is_marked: bool) -> bool:
    """Marks the states of a block that can step to a marked one. Returns whether there were any new ones."""
    size = len(problem.first_row) - 1
    has_changed = False
    for index in range(size):
        place = size - 1 - index if backwards else index
        if marked[first_state + place]:
            continue
        for row in range(problem.first_row[place], problem.first_row[place + 1]):
            leads_there = end_is_marked and problem.ending[row] > 0
            for entry in range(problem.start[row], problem.start[row + 1]):
                leads_there |= marked[problem.successor[entry]]
            if leads_there:
                marked[first_state + place] = has_changed = True
    return has_changed
