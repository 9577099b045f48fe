"""Transitions or rewards that are given as a dense array."""

import numpy as np

from tabular_rl.arrays import Array, Bools, Floats, Ints, read_only
from tabular_rl.jit import in_threads, kernel
from tabular_rl.model.building.packing import packed
from tabular_rl.model.building.row_summary import RowSummary
from tabular_rl.model.outcomes import Outcomes, check_size

# Room for more entries than this, which is 3 GB, might be refused even though most of it is never used.
_MOST_UNCOUNTED = 2**28
# Rows are read in stretches of this many entries, since vector instructions soon count the zeros in one.
_STRETCH = np.uint64(64)
_ONE = np.uint64(1)


class DenseTensor:
    """A `Tensor` of an (S, A, S) view, with any strides and any type of number."""

    def __init__(self, array: Array) -> None:
        self.n_states: int = array.shape[0]
        self.n_actions: int = array.shape[1]
        check_size(self.n_states, self.n_actions, 0)
        self._array = array

    def read(self, wanted: Bools, summary: RowSummary | None) -> Outcomes:
        def copy(first: int, stop: int, entry: int, start: Ints, next_state: Ints, values: Floats) -> int:
            return _copy_non_zeros(first, stop, wanted, *self._flat(first, stop), entry, start, next_state, values)

        def most(state: int) -> int:
            return int(np.count_nonzero(wanted[:state])) * self.n_states

        def exactly(state: int) -> int:
            return int(counts[:state].sum())

        work = most(self.n_states)
        if work <= _MOST_UNCOUNTED:
            return packed(self.n_states, self.n_actions, most, copy, work, summary)
        counts = np.array([np.count_nonzero((rows != 0)[kept]) for rows, kept in zip(self._array, wanted, strict=True)])
        check_size(self.n_states, self.n_actions, exactly(self.n_states))
        return packed(self.n_states, self.n_actions, exactly, copy, work, summary)

    def at(self, outcomes: Outcomes, wanted: Bools) -> Floats:
        found = np.empty(len(outcomes.next_state))
        array = np.asarray(self._array, dtype=np.float64)
        in_threads(_look_up, self.n_states, len(found), array, outcomes.start, outcomes.next_state, found)
        return found

    def sums(self, rows: Ints) -> Floats:
        return np.asarray(self._array[np.divmod(rows, self.n_actions)].sum(axis=1))

    def _flat(self, first: int, stop: int) -> tuple[Floats, int, int]:
        """Doubles that begin with state `first`, and how far apart states and actions are in them.

        An array of another type or order is converted piece by piece, so one compiled kernel serves them all.
        """
        by_action = self._array.swapaxes(0, 1)
        if by_action.flags.c_contiguous and by_action.dtype == np.float64:
            return read_only(by_action.reshape(-1)[first * self.n_states :]), self.n_states, self.n_states**2
        piece = np.ascontiguousarray(self._array[first:stop], dtype=np.float64)
        return read_only(piece.reshape(-1)), self.n_actions * self.n_states, self.n_states


@kernel()
def _copy_non_zeros(
    first: int,
    stop: int,
    wanted: Bools,
    given: Floats,
    state_step: int,
    action_step: int,
    first_entry: int,
    start: Ints,
    next_state: Ints,
    values: Floats,
) -> int:
    """A `Copier`."""
    n_states, n_actions = np.uint64(wanted.shape[0]), wanted.shape[1]
    entry = np.uint64(first_entry)
    for state in range(first, stop):
        for action in range(n_actions):
            row = np.uint64((state - first) * state_step + action * action_step)
            target = np.uint64(0)
            while wanted[state, action] and target < n_states:
                width = min(_STRETCH, n_states - target)
                count = np.uint64(0)
                for place in range(width):
                    count += np.uint64(given[row + target + place] != 0)
                if count == width:
                    for place in range(width):
                        next_state[entry + place] = target + place
                        values[entry + place] = given[row + target + place]
                    entry += count
                else:
                    # A zero is written too, and then overwritten, which is faster than a branch that is hard to guess.
                    column, end = target, entry + count
                    while entry < end:
                        value = given[row + column]
                        next_state[entry], values[entry] = column, value
                        entry += np.uint64(value != 0)
                        column += _ONE
                target += width
            start[state * n_actions + action + 1] = entry
    return np.int64(entry)  # type: ignore[return-value]


@kernel()
def _look_up(first: int, stop: int, array: Floats, start: Ints, next_state: Ints, found: Floats) -> None:
    for state in range(first, stop):
        for action in range(array.shape[1]):
            row = state * array.shape[1] + action
            for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
                found[entry] = array[state, action, np.uint32(next_state[entry])]
