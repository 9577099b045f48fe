"""Regret as the sum of the action gaps of the steps really taken. It has none of the noise of summed rewards."""

import math
import weakref

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.grading.key import AnswerKey
from tabular_rl.jit import kernel
from tabular_rl.model import StepMDP
from tabular_rl.planning import StepGaps, is_stored

# A gibibyte of optimal values, one for each step and state.
MAX_TABLE_ENTRIES = 2**27
# Making an (S, A) table of gaps takes about five tables of floats.
_BYTES_PER_GAP = 5 * 8


@kernel()
def _add_gaps(total: float, gaps: Floats, state: Ints, action: Ints) -> float:
    for index in range(len(state)):
        total += gaps[state[index], action[index]]
    return total


_tables: weakref.WeakKeyDictionary[AnswerKey, StepGaps | Floats | None] = weakref.WeakKeyDictionary()


def _gap_table(key: AnswerKey) -> StepGaps | Floats | None:
    """The gaps by step under a horizon, or `None` if there are too many. Otherwise an (S, A) array, if it fits."""
    horizon = key.objective.horizon
    if horizon is not None:
        fits = 0 < horizon * key.mdp.n_states <= MAX_TABLE_ENTRIES
        return StepGaps(key.solution) if fits else None
    best, mdp = key.solution, key.mdp
    if isinstance(mdp, StepMDP) and not is_stored(mdp):
        fits = _BYTES_PER_GAP * mdp.action_mask.size <= mdp.max_memory
        if not fits or best.bias is not None:  # A table of the gaps in bias needs the stored model.
            return StepGaps(best)
    if best.bias is None:
        return best.action_gaps()
    # An action that gives up some of the gain loses at every later step.
    return np.where(best.action_gaps() > 0, np.inf, best.bias_gaps)


class Regret:
    """A running total, under the graded objective.

    It is NaN where steps times states exceeds `MAX_TABLE_ENTRIES`.
    """

    def __init__(self, key: AnswerKey) -> None:
        if key not in _tables:
            _tables[key] = _gap_table(key)
        self._table = _tables[key]
        self.total = math.nan if self._table is None else 0.0

    def add(self, time: Ints, state: Ints, action: Ints) -> None:
        """Adds steps one by one, so that the total does not depend on how they are batched."""
        if isinstance(self._table, StepGaps):
            self.total = self._table.add_to(self.total, time, state, action)
        elif self._table is not None:
            self.total = _add_gaps(self.total, self._table, state, action)
