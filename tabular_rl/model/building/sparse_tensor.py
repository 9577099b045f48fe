"""Transitions or rewards that are given as sparse matrices."""

import itertools

import numpy as np
from scipy import sparse

from tabular_rl.arrays import Array, Bools, Floats, Ints, read_only
from tabular_rl.checks import numeric_array
from tabular_rl.jit import in_threads, inline, kernel
from tabular_rl.model.building.packing import UNSORTED, UnsortedError, packed
from tabular_rl.model.building.row_summary import RowSummary
from tabular_rl.model.outcomes import Outcomes

_UNSIGNED = {np.dtype(np.int32): np.uint32, np.dtype(np.int64): np.uint64}
# Sorting here takes quadratic time, so longer rows are left to SciPy.
_LONGEST_SORTED = 16
_ONE = np.uint64(1)


class SparseTensor:
    """A `Tensor` of one CSR matrix with row `s * A + a`, or of one for each action. Repeated entries add up."""

    def __init__(self, name: str, blocks: list[sparse.csr_array]) -> None:
        blocks = [_checked(name, block) for block in blocks]
        self.n_states: int = blocks[0].shape[1]
        self.n_actions: int = len(blocks) * blocks[0].shape[0] // self.n_states
        # With the blocks one below the other, a pair's row is `state * state_step + action * action_step`.
        self._state_step: int = self.n_actions if len(blocks) == 1 else 1
        self._action_step: int = 1 if len(blocks) == 1 else self.n_states
        self._start, self._columns, self._values = _stacked(blocks)

    def read(self, wanted: Bools, summary: RowSummary | None) -> Outcomes:
        state_step, action_step = self._state_step, self._action_step
        given = (read_only(self._start), read_only(self._columns), read_only(self._values))

        def copy(first: int, stop: int, entry: int, start: Ints, next_state: Ints, values: Floats) -> int:
            return _copy_rows(first, stop, wanted, state_step, action_step, *given, entry, start, next_state, values)

        try:
            return packed(self.n_states, self.n_actions, self._room, copy, len(self._values), summary)
        except UnsortedError:
            pass
        matrix = self._sorted()
        self._start, self._columns, self._values = matrix.indptr, matrix.indices, matrix.data
        return self.read(wanted, summary)

    def at(self, outcomes: Outcomes, wanted: Bools) -> Floats:
        own = self.read(wanted, None)
        if np.array_equal(own.start, outcomes.start) and np.array_equal(own.next_state, outcomes.next_state):
            return own.probability
        found = np.empty(len(outcomes.next_state))
        in_threads(_look_up, wanted.size, len(found), *own[:3], outcomes.start, outcomes.next_state, found)
        return found

    def sums(self, rows: Ints) -> Floats:
        state, action = np.divmod(rows, self.n_actions)
        return np.asarray(self._sorted()[state * self._state_step + action * self._action_step].sum(axis=1))

    def _room(self, state: int) -> int:
        if self._action_step == 1:
            return int(self._start[state * self.n_actions])
        return int((self._start[state :: self.n_states][: self.n_actions] - self._start[: -1 : self.n_states]).sum())

    def _sorted(self) -> sparse.csr_array:
        """A copy of the rows, in order and without repeats."""
        arrays = (self._values.astype(np.float64), self._columns.astype(np.int32), self._start.astype(np.int32))
        matrix = sparse.csr_array(arrays, shape=(self.n_states * self.n_actions, self.n_states))
        matrix.sum_duplicates()
        return matrix


def _checked(name: str, block: sparse.csr_array) -> sparse.csr_array:
    numeric_array(name, block.data)
    if _is_safe_to_index(block):
        return block
    block = sparse.csr_array(block)
    try:
        block.check_format(full_check=True)  # SciPy mends what is harmless, and has words for the rest.
        if not _is_safe_to_index(block):
            raise ValueError(
                "indptr must be a non-decreasing sequence"
            )  # It overlooks this where there are no entries.
    except ValueError as error:
        raise ValueError(f"{name} are not a valid sparse matrix: {error}") from None
    return block


def _is_safe_to_index(block: sparse.csr_array) -> bool:
    start, columns = block.indptr, block.indices
    n_rows, n_columns = block.shape
    return bool(
        start.dtype in _UNSIGNED
        and columns.dtype in _UNSIGNED
        and start.shape == (n_rows + 1,)
        and start[0] == 0
        and columns.shape == block.data.shape == (start[-1],)
        and not (start[1:] < start[:-1]).any()
        and columns.view(_UNSIGNED[columns.dtype]).max(initial=0) < n_columns  # A negative index looks huge.
    )


def _stacked(blocks: list[sparse.csr_array]) -> tuple[Ints, Ints, Array]:
    """The three arrays of the blocks, one below the other. A lone block of floats is not copied."""
    if len(blocks) == 1:
        values = blocks[0].data
        return blocks[0].indptr, blocks[0].indices, values if values.dtype == np.float32 else np.asarray(values, float)
    n_rows = blocks[0].shape[0]
    edges = [0, *itertools.accumulate(block.nnz for block in blocks)]
    start = np.empty(len(blocks) * n_rows + 1, dtype=np.int32)
    start[0] = 0
    columns, values = np.empty(edges[-1], dtype=np.int32), np.empty(edges[-1])

    def copy(first: int, stop: int) -> None:
        for index in range(first, stop):
            block, entries = blocks[index], slice(edges[index], edges[index + 1])
            np.add(block.indptr[1:], entries.start, out=start[1 + index * n_rows :][:n_rows])
            columns[entries], values[entries] = block.indices, block.data

    in_threads(copy, len(blocks), len(values))
    return start, columns, values


@inline()
def _sort_and_merge(
    columns: Ints,
    given_values: Floats,
    first: np.uint64,
    next_state: Ints,
    values: Floats,
    begin: np.uint64,
    end: np.uint64,
) -> np.uint64:
    """Copies a row from `first` again, in order and with repeats added up. Returns where it then ends."""
    stop = first + end - begin
    for entry in range(first, stop):
        # Counting what comes before an entry needs no branch that is hard to guess.
        place = begin
        for other in range(first, stop):
            place += np.uint64(columns[other] < columns[entry] + (other < entry))
        next_state[place], values[place] = columns[entry], given_values[entry]
    last = begin
    for entry in range(begin + _ONE, end):
        if next_state[entry] == next_state[last]:
            values[last] += values[entry]
        else:
            last += _ONE
            next_state[last], values[last] = next_state[entry], values[entry]
    return last + _ONE


@kernel()
def _copy_rows(
    first: int,
    stop: int,
    wanted: Bools,
    state_step: int,
    action_step: int,
    given_start: Ints,
    given_columns: Ints,
    given_values: Floats,
    first_entry: int,
    start: Ints,
    next_state: Ints,
    values: Floats,
) -> int:
    """A `Copier`, which gives up at a row that is too long to sort."""
    n_actions = wanted.shape[1]
    end = np.uint64(first_entry)
    for state in range(first, stop):
        for action in range(n_actions):
            if wanted[np.uint64(state), np.uint64(action)]:
                row = np.uint64(state * state_step + action * action_step)
                begin, latest, is_ordered = end, -1, True
                given = np.uint64(given_start[row])
                for entry in range(given, np.uint64(given_start[row + _ONE])):
                    target = given_columns[entry]
                    next_state[end], values[end] = target, given_values[entry]
                    is_ordered &= target > latest
                    latest = target
                    end += _ONE
                if not is_ordered:
                    if end - begin > _LONGEST_SORTED:
                        return UNSORTED
                    end = _sort_and_merge(given_columns, given_values, given, next_state, values, begin, end)
            start[np.uint64(state * n_actions + action + 1)] = end
    return np.int64(end)  # type: ignore[return-value]


@kernel()
def _look_up(
    first: int, stop: int, own_start: Ints, columns: Ints, values: Floats, start: Ints, next_state: Ints, found: Floats
) -> None:
    """Walks along two ordered rows at once."""
    for row in range(first, stop):
        place, end = np.uint64(own_start[row]), np.uint64(own_start[row + 1])
        for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
            while place < end and columns[place] < next_state[entry]:
                place += _ONE
            found[entry] = values[place] if place < end and columns[place] == next_state[entry] else 0.0
