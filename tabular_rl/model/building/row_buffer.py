"""Collects rows of outcomes from Python, at about 21 bytes an outcome."""

import numpy as np

from tabular_rl.arrays import Ints
from tabular_rl.model.building.merging import merged
from tabular_rl.model.outcomes import Outcomes, check_size

# Python's numbers take five times the room, so they are moved into arrays once there are this many.
_OUTCOMES_IN_A_PIECE = 2**15
# Merging a smaller model would save less time than it takes to compile.
_MOST_UNMERGED = 2**20


class RowBuffer:
    """Rows in any order. To add one, append its outcomes to the three lists, and call `end_row`.

    Attributes:
        next_states: The number `n` of each next state, or `~n` if the outcome ends the episode.
    """

    def __init__(self) -> None:
        self.next_states: list[int] = []
        self.probabilities: list[float] = []
        self.rewards: list[float] = []
        self._rows: list[int] = []  # The state, the action and the end of each row, in turn.
        self._pairs: list[Ints] = []
        self._pieces: list[Outcomes] = []
        self._n_outcomes = self._n_merged_pieces = 0

    def end_row(self, state: int, action: int) -> None:
        count = len(self.next_states)
        self._rows += (state, action, count)
        if count >= _OUTCOMES_IN_A_PIECE:
            self._store_piece()

    def take_outcomes(self, new_state: Ints, new_action: Ints) -> Outcomes:
        """Empties the buffer into a model's rows, in which states and actions have these new numbers."""
        self._store_piece()
        lengths = np.concatenate([np.diff(piece.start) for piece in self._pieces])
        count, n_actions = int(lengths.sum()), max(len(new_action), 1)
        check_size(len(new_state), n_actions, count)
        state, action = np.concatenate(self._pairs).T
        self._pairs.clear()
        rows = new_state[state] * n_actions + new_action[action]
        start = np.zeros(len(new_state) * n_actions + 1, dtype=np.int32)
        np.add.at(start[1:], rows, lengths)
        np.cumsum(start, out=start)

        order = np.argsort(rows, kind="stable")
        begins = np.empty_like(order)
        begins[order] = np.cumsum(lengths[order]) - lengths[order]
        outcomes = Outcomes(start, np.empty(count, np.int32), np.empty(count), np.empty(count), np.empty(count, bool))
        while self._pieces:  # Each piece is freed once it is placed.
            piece = self._pieces.pop()
            begins, own = np.split(begins, [len(begins) - len(piece.start) + 1])
            places = np.repeat(own - piece.start[:-1], np.diff(piece.start)) + np.arange(len(piece.next_state))
            outcomes.next_state[places] = new_state[piece.next_state]
            for column, part in zip(outcomes[2:], piece[2:], strict=True):
                column[places] = part
        return outcomes

    def _store_piece(self) -> None:
        rows = np.array(self._rows, dtype=np.int32).reshape(-1, 3)
        next_state = np.fromiter(self.next_states, np.int32)
        ends = next_state < 0
        self._pairs.append(rows[:, :2])
        self._pieces.append(
            Outcomes(
                start=np.insert(rows[:, 2], 0, 0),
                next_state=np.where(ends, ~next_state, next_state),
                probability=np.fromiter(self.probabilities, np.float64),
                reward=np.fromiter(self.rewards, np.float64),
                ends=ends,
            )
        )
        for numbers in (self._rows, self.next_states, self.probabilities, self.rewards):
            numbers.clear()

        self._n_outcomes += len(ends)
        if self._n_outcomes > _MOST_UNMERGED:
            self._pieces[self._n_merged_pieces :] = map(merged, self._pieces[self._n_merged_pieces :])
            self._n_merged_pieces = len(self._pieces)
