"""Merges the outcomes of a row that have the same next state, reward and end, where no later check can tell."""

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.jit import inline, kernel
from tabular_rl.model.building.rounding import DOUBLE_PRECISION_ERROR
from tabular_rl.model.building.row_summary import EPS
from tabular_rl.model.outcomes import Outcomes

# A row whose rewards cancel to this share may be a fair bet, which is judged by its number of terms.
_NEARLY_FAIR = 1e-9
# An outcome is compared with no more than this many that share its next state, so that the time stays linear.
_MOST_COMPARISONS = 32


def merged(outcomes: Outcomes) -> Outcomes:
    """Fresh rows, with each outcome where it first occurred. `outcomes` has all its columns, and is used up."""
    latest = np.full(outcomes.next_state.max(initial=0) + 1, -1, dtype=np.int32)
    count = _merge_rows(*outcomes, latest, np.empty_like(outcomes.next_state))
    return Outcomes._make([outcomes.start, *(column[:count].copy() for column in outcomes[1:])])


@inline()
def _can_be_merged(probability: Floats, reward: Floats, begin: int, end: int) -> bool:
    """Whether the row is plainly valid, and plainly no fair bet."""
    total = mean = size = 0.0
    for entry in range(begin, end):
        if not probability[entry] > 0:
            return False
        total += probability[entry]
        mean += probability[entry] * reward[entry]
        size += abs(probability[entry] * reward[entry])
    # The sum must pass in any order of adding, or it would be judged by digits that merging changes.
    largest_miss = abs(total - 1) + (end - begin) * EPS
    return bool(largest_miss < DOUBLE_PRECISION_ERROR and abs(mean) >= _NEARLY_FAIR * size)


@kernel()
def _merge_rows(
    start: Ints, next_state: Ints, probability: Floats, reward: Floats, ends: Bools, latest: Ints, earlier: Ints
) -> int:
    """Moves the merged outcomes to the front of their arrays, and returns their number.

    `latest[s]` is the last merged outcome that leads to state `s`, and `earlier` gives the one before each.
    """
    count = end = 0
    for row in range(len(start) - 1):
        begin, end = end, start[row + 1]
        comparisons = _MOST_COMPARISONS if _can_be_merged(probability, reward, begin, end) else 0
        for entry in range(begin, end):
            target = next_state[entry]
            other, left = latest[target], comparisons
            while left and other >= start[row] and (reward[other] != reward[entry] or ends[other] != ends[entry]):
                other, left = earlier[other], left - 1
            if left and other >= start[row]:
                probability[other] += probability[entry]
            else:
                next_state[count], probability[count] = target, probability[entry]
                reward[count], ends[count] = reward[entry], ends[entry]
                earlier[count], latest[target] = latest[target], count
                count += 1
        start[row + 1] = count
    return count
