"""Makes the planner's rows in pieces, on all threads, and joins the pieces."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Bools, Ints, frozen
from tabular_rl.jit import in_threads, thread_count
from tabular_rl.model.stepping.events import EventRows
from tabular_rl.model.stepping.faults import refuse_distribution, refuse_outcomes
from tabular_rl.model.stepping.merging import Findings, MergedRows, Source, Workspace, merge_rows
from tabular_rl.model.stepping.program import ALL_ACTIONS, NO_FAULT, Program

# A piece has about this many outcomes: few enough for the cache, and enough to hide the cost of calling a kernel.
_PIECE = 2**18
# Each thread makes this many pieces between two meetings, at which Ctrl-C is heard and progress is shown.
_PIECES_PER_THREAD = 4
# Starting a row costs about as much as this many outcomes, and an outcome as much as this many multiply-adds.
_ROW_COST = 4
_OUTCOME_COST = 3


class Piece(NamedTuple):
    """The rows of some consecutive states."""

    states: range
    rows: MergedRows
    findings: Findings


class RowMaker:
    """Steps the states of a model.

    Args:
        program: The model's functions.
        action_mask: (S, A). Actions that are found to pay -inf are forbidden in it.
        terminal: (S,). States that are inferred to be terminal are marked in it.
    """

    def __init__(self, program: Program, action_mask: Bools, terminal: Bools) -> None:
        self.program = program
        self.action_mask = action_mask
        self.terminal = terminal
        # Pages that have been written before are much cheaper than fresh ones.
        self._spare_rooms: list[list[MergedRows]] = []

    @property
    def source(self) -> Source:
        return Source(self.program.step_code.address, self.action_mask, self.terminal)

    def split(self, states: range, width: int) -> list[range]:
        """Pieces of states with `width` rows each. They do not depend on the number of threads."""
        length = max(1, _PIECE // (width * (self.program.rules.n_events + _ROW_COST)))
        return [states[first : first + length] for first in range(0, len(states), length)]

    def events(self, states: range, actions: Ints = ALL_ACTIONS, *, validates: bool = False) -> EventRows:
        part = slice(states.start, states.stop)
        return self.program.events(
            states.start, actions, self.action_mask[part], self.terminal[part], validates=validates
        )

    def rounds(
        self, states: range, actions: Ints = ALL_ACTIONS, *, validates: bool = False, infers_terminal: bool = False
    ) -> Iterator[list[Piece]]:
        """The rows of `states`, for all actions or for one in each, a few pieces at a time.

        The arrays of one round are used again for the next.
        """
        self.program.compile()
        n_events = self.program.rules.n_events
        width = 1 if len(actions) else self.action_mask.shape[1]
        pieces = self.split(states, width)
        per_round = thread_count() * _PIECES_PER_THREAD
        rooms = self._rooms(min(per_round, len(pieces)))

        def make(first: int, stop: int, parts: list[range]) -> list[Piece]:
            made = []
            for part, room in zip(parts[first:stop], rooms[first:stop], strict=True):
                chosen = actions[part.start - states.start : part.stop - states.start]
                made.append(self._piece(part, chosen, room, validates, infers_terminal))
            return made

        for first in range(0, len(pieces), per_round):
            parts = pieces[first : first + per_round]
            work = sum(map(len, parts)) * width * (n_events + _ROW_COST) * _OUTCOME_COST
            yield [piece for made in in_threads(make, len(parts), work, parts) for piece in made]
        # After an exception the rooms are dropped, since another thread may still be writing to them.
        self._spare_rooms.append(rooms)

    def _rooms(self, count: int) -> list[MergedRows]:
        """At least `count` sets of arrays, each large enough for any piece, that nobody else is using."""
        try:
            rooms = self._spare_rooms.pop()
        except IndexError:
            rooms = []
        n_events = self.program.rules.n_events
        n_rows = min(max(_PIECE // (n_events + _ROW_COST), self.action_mask.shape[1]), self.action_mask.size)
        return rooms + [MergedRows.reserved(n_rows, n_rows * n_events) for _ in range(count - len(rooms))]

    def _piece(self, states: range, actions: Ints, room: MergedRows, validates: bool, infers_terminal: bool) -> Piece:
        rules = self.program.rules
        width = 1 if len(actions) else self.action_mask.shape[1]
        events = self.events(states, actions, validates=validates)
        work = Workspace.of(rules.n_events)
        found = merge_rows(states.start, states.stop, actions, self.source, events, work, room, infers_terminal)
        findings = Findings(*found)
        if findings.faulty_row != NO_FAULT:
            place, action = divmod(findings.faulty_row, width)
            refuse = refuse_distribution if findings.is_events_fault else refuse_outcomes
            refuse(rules, states[place], int(actions[place]) if len(actions) else action)
        return Piece(states, sliced(room, 0, len(states) * width), findings)


def sliced(rows: MergedRows, first: int, stop: int) -> MergedRows:
    """The rows `first` to `stop`, which share their entries with `rows`."""
    start = rows.start[first : stop + 1]
    entries = slice(start[0], start[-1])
    start = start - start[0] if start[0] else start
    return MergedRows(
        start, rows.successor[entries], rows.probability[entries], rows.ending[first:stop], rows.reward[first:stop]
    )


class RowStore:
    """Joins pieces into arrays that are reserved once, so that each page is written only once."""

    def __init__(self, n_rows: int, most_entries: int) -> None:
        self._rows = MergedRows.reserved(n_rows, most_entries)
        self._n_rows = self._n_entries = 0

    def extend(self, pieces: Sequence[Piece]) -> None:
        """Copies in the pieces, for which there must be room."""
        places = []
        entries_before = self._n_entries
        for piece in pieces:
            places.append((piece.rows, self._n_rows, self._n_entries))
            self._n_rows += len(piece.rows.reward)
            self._n_entries += len(piece.rows.successor)
        in_threads(self._copy, len(places), (self._n_entries - entries_before) * _OUTCOME_COST, places)

    def _copy(self, first: int, stop: int, places: list[tuple[MergedRows, int, int]]) -> None:
        whole = self._rows
        for part, row, entry in places[first:stop]:
            rows, entries = slice(row, row + len(part.reward)), slice(entry, entry + len(part.successor))
            np.add(part.start[1:], entry, out=whole.start[1:][rows])
            whole.successor[entries] = part.successor
            whole.probability[entries] = part.probability
            whole.reward[rows] = part.reward
            if part.ending.any():  # Zeros that are never written take no memory.
                whole.ending[rows] = part.ending

    def finished(self) -> MergedRows:
        """The joined rows, read-only."""
        return MergedRows._make(map(frozen, sliced(self._rows, 0, self._n_rows)))
