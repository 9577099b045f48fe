"""Lists a model's outcomes with their own rewards and episode ends, for files, variances and the fingerprint."""

import hashlib
from collections.abc import Iterator

import numpy as np

from tabular_rl.arrays import frozen
from tabular_rl.model.outcomes import MAX_ENTRIES, NO_ENDS, Outcomes
from tabular_rl.model.stepping.merging import MergedRows, Workspace, list_outcomes
from tabular_rl.model.stepping.rows import RowMaker

# An outcome has a next state, a probability, a reward and an end.
OUTCOME_BYTES = 4 + 8 + 8 + 1


def _pieces(maker: RowMaker) -> Iterator[Outcomes]:
    """The outcomes of a few states at a time. Only those that are equal in every way are merged."""
    n_states, n_actions = maker.action_mask.shape
    n_events = maker.program.rules.n_events
    for states in maker.split(range(n_states), n_actions):
        n_rows = len(states) * n_actions
        rows, reward = MergedRows.reserved(n_rows, n_rows * n_events), np.empty(n_rows * n_events)
        events, work = maker.events(states), Workspace.of(n_events)
        list_outcomes(states.start, states.stop, maker.source, events, work, rows, reward.view(np.uint64))
        used = slice(rows.start[-1])
        target = rows.successor[used]
        yield Outcomes(rows.start, np.maximum(target, ~target), rows.probability[used], reward[used], target < 0)


def outcomes_of(maker: RowMaker, at_least: int, max_memory: int) -> Outcomes:
    """All outcomes, of which there are known to be `at_least` so many, if they fit in `max_memory` bytes."""
    n_rows = maker.action_mask.size
    room = min(max_memory // OUTCOME_BYTES, MAX_ENTRIES, n_rows * maker.program.rules.n_events)
    too_many = ValueError(
        f"this needs a list of all the model's outcomes, which does not fit in max_memory={max_memory:,} bytes; "
        "raise max_memory, or work with a smaller model"
    )
    if at_least > room:
        raise too_many
    start = np.zeros(n_rows + 1, dtype=np.int32)
    whole = Outcomes(start, np.empty(room, np.int32), np.empty(room), np.empty(room), np.empty(room, bool))
    row = count = 0
    for piece in _pieces(maker):
        if count + len(piece.probability) > room:
            raise too_many
        start[row : row + len(piece.start)] = count + piece.start
        for column, part in zip(whole[1:], piece[1:], strict=True):
            column[count : count + len(part)] = part
        row += len(piece.start) - 1
        count += len(piece.probability)
    columns = (start, *(column[:count] for column in whole[1:]))
    outcomes = Outcomes._make(map(frozen, columns))
    return outcomes if outcomes.ends.any() else outcomes._replace(ends=NO_ENDS)


def digest_of(maker: RowMaker) -> bytes:
    """A SHA-256 of the outcomes and masks. Each column has its own, so that the pieces' lengths do not matter."""
    digests = [hashlib.sha256() for _ in Outcomes._fields]
    for piece in _pieces(maker):
        for digest, column in zip(digests, (np.diff(piece.start), *piece[1:]), strict=True):
            digest.update(column.data)
    digests += [hashlib.sha256(mask.data) for mask in (maker.action_mask, maker.terminal)]
    return hashlib.sha256(b"".join(digest.digest() for digest in digests)).digest()
