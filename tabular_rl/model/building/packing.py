"""Copies a user's tensor into fresh rows, and summarises each piece of the copy while it is still in the cache."""

from typing import NamedTuple, Protocol

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.jit import in_threads
from tabular_rl.model.building.row_summary import RowSummary, summarise_states
from tabular_rl.model.outcomes import Outcomes

# A piece of this many entries fits in the cache, and takes far longer than the calls that it needs.
_ENTRIES_IN_A_PIECE = 2**17
UNSORTED = -1


class Tensor(Protocol):
    """Numbers by state, action and next state, in the user's own arrays."""

    @property
    def n_states(self) -> int: ...

    @property
    def n_actions(self) -> int: ...

    def read(self, wanted: Bools, summary: RowSummary | None) -> Outcomes:
        """Fresh rows whose next states strictly increase. Those that are not among the (S, A) `wanted` are empty.

        It fills in their `summary`, if there is one.
        """

    def at(self, outcomes: Outcomes, wanted: Bools) -> Floats:
        """The number for each outcome. Only `wanted` rows have outcomes, and their next states strictly increase."""

    def sums(self, rows: Ints) -> Floats:
        """The sums of the rows `s * A + a`."""


class Room(Protocol):
    def __call__(self, state: int, /) -> int:
        """The most entries that the states before this one can have."""


class Copier(Protocol):
    def __call__(self, first: int, stop: int, entry: int, start: Ints, next_state: Ints, values: Floats, /) -> int:
        """Writes the rows of some states from `entry` on, and where each ends.

        Returns where the last one ends, or `UNSORTED` if it gives up on putting a row in order.
        """


class UnsortedError(Exception):
    """A `Copier` gave up."""


class _Block(NamedTuple):
    """One thread's rows, and the entries that they fill."""

    rows: slice
    begin: int
    end: int


def packed(n_states: int, n_actions: int, room: Room, copy: Copier, work: int, summary: RowSummary | None) -> Outcomes:
    """The rows that `copy` writes, of which it reads `work` entries in all.

    Nothing is counted first. Each thread leaves room for all that could come before it, which costs nothing for as long
    as it is not written to, and any gaps are closed at the end.
    """
    capacity = room(n_states)
    start = np.empty(n_states * n_actions + 1, dtype=np.int32)
    start[0] = 0
    outcomes = Outcomes(start, np.empty(capacity, dtype=np.int32), np.empty(capacity))
    states_in_a_piece = 1 + _ENTRIES_IN_A_PIECE * n_states // max(work, 1)

    def fill(first: int, stop: int) -> _Block:
        begin = end = room(first)
        for low in range(first, stop, states_in_a_piece):
            high = min(low + states_in_a_piece, stop)
            entry, end = end, int(copy(low, high, end, *outcomes[:3]))
            if end == UNSORTED:
                break
            if summary is not None:
                summarise_states(low, high, n_actions, entry, *outcomes[:3], *summary, True)
        return _Block(slice(first * n_actions, stop * n_actions), begin, end)

    blocks = in_threads(fill, n_states, work + len(start))
    if any(block.end == UNSORTED for block in blocks):
        raise UnsortedError  # Only now, so that no thread goes on writing to the summary.
    _close_gaps(outcomes, blocks)
    return outcomes


def _close_gaps(outcomes: Outcomes, blocks: list[_Block]) -> None:
    columns = (outcomes.next_state, outcomes.probability)
    count = 0
    for rows, begin, end in blocks:
        if begin > count:
            outcomes.start[1:][rows] -= begin - count
            for column in columns:
                column[count : count + end - begin] = column[begin:end]
        count += end - begin
    for column in columns:
        column.resize(count, refcheck=False)  # Gives back the rest. Nothing has a view of these arrays yet.
