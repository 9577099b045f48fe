"""One compiled pass over a model's outcomes, which finds what validation needs to know about their probabilities."""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.jit import in_threads, inline, kernel
from tabular_rl.model.outcomes import Outcomes

EPS = float(np.finfo(np.float64).eps)
_ONE = np.uint64(1)

# What may be true of a row, as bits.
NEGATIVE = 1  # A probability is negative or NaN.
IMPOSSIBLE = 2  # A probability is not positive.
MOVES = 4  # A possible outcome leads to another state.
UNORDERED = 8  # The next states do not strictly increase.
INEXACT = (
    16  # The sum misses 1 by more than adding up can. Other rows are not rescaled, so saving and loading is exact.
)


class RowSummary(NamedTuple):
    """Arrays with an entry for each row of outcomes.

    Attributes:
        total: The sum of the probabilities.
        flags: The bits above.
    """

    total: Floats
    flags: Ints

    @classmethod
    def empty(cls, n_rows: int) -> Self:
        return cls(np.empty(n_rows), np.empty(n_rows, dtype=np.uint8))


def union(flags: Iterable[int]) -> int:
    """The bits that any of the flags has."""
    return int(functools.reduce(operator.or_, flags))


def summarise(outcomes: Outcomes, n_actions: int) -> RowSummary:
    summary = RowSummary.empty(len(outcomes.start) - 1)

    def block(first: int, stop: int) -> None:
        entry = int(outcomes.start[first * n_actions])
        summarise_states(first, stop, n_actions, entry, *outcomes[:3], *summary, False)

    in_threads(block, len(summary.total) // n_actions, len(outcomes.probability))
    return summary


@inline()
def _has_negative(probability: Floats, begin: np.uint64, end: np.uint64) -> bool:
    while begin < end and probability[begin] >= 0:
        begin += _ONE
    return bool(begin < end)


@inline()
def _moves(state: int, next_state: Ints, probability: Floats, begin: np.uint64, end: np.uint64) -> bool:
    while begin < end and (next_state[begin] == state or probability[begin] == 0):
        begin += _ONE
    return bool(begin < end)


@kernel(reorder=True)
def summarise_states(
    first: int,
    stop: int,
    n_actions: int,
    first_entry: int,
    start: Ints,
    next_state: Ints,
    probability: Floats,
    total: Floats,
    flags: Ints,
    is_ordered: bool,
) -> None:
    """Summarises the rows of some states, whose outcomes begin at `first_entry`. `is_ordered` spares a check."""
    # Unsigned indices and counts in place of early exits let these loops vectorise.
    end = np.uint64(first_entry)
    for state in range(first, stop):
        for row in range(np.uint64(state * n_actions), np.uint64((state + 1) * n_actions)):
            begin, end = end, np.uint64(start[row + _ONE])
            if begin == end:  # A short cut for models that forbid most actions.
                total[row], flags[row] = 0.0, INEXACT
                continue
            mass = 0.0
            impossible = inversions = 0
            for entry in range(begin, end):
                mass += probability[entry]
                impossible += not probability[entry] > 0
            found = INEXACT * (not abs(mass - 1) <= np.int64(end - begin) * EPS)
            if impossible:
                found |= IMPOSSIBLE | NEGATIVE * _has_negative(probability, begin, end)
            if not is_ordered:
                for entry in range(begin + _ONE, end):
                    inversions += next_state[entry] <= next_state[entry - _ONE]
            total[row] = mass
            flags[row] = (
                found | UNORDERED * (inversions > 0) | MOVES * _moves(state, next_state, probability, begin, end)
            )
