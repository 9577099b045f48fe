"""The validated dynamics of a `StepMDP`, which models that differ only in their settings share."""

import contextlib
import pickle
from functools import cached_property

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints, frozen
from tabular_rl.model.outcomes import MAX_ENTRIES, Outcomes, check_size
from tabular_rl.model.stepping.cross_check import cross_check
from tabular_rl.model.stepping.expansion import digest_of, outcomes_of
from tabular_rl.model.stepping.merging import MergedRows
from tabular_rl.model.stepping.program import ALL_ACTIONS, Program
from tabular_rl.model.stepping.progress import Progress
from tabular_rl.model.stepping.rows import RowMaker, RowStore, sliced
from tabular_rl.model.stepping.sampler import Sampler

# A row has a start, a probability of ending and a reward. An entry has a successor and a probability.
_ROW_BYTES = 4 + 8 + 8
_ENTRY_BYTES = 4 + 8
_MADE_ON_USE = ("stored_rows", "rewards", "outcomes", "sampler")


class StepDynamics:
    """Steps every state, action and possible event once, and keeps the rows if they fit.

    Args:
        program: The model's functions.
        action_mask: (S, A) booleans, which this takes over.
        terminal: (S,) booleans, which this takes over, or `None` to infer them.
        max_memory: The most bytes that the rows may take.
        progress: Whether to show a progress bar.

    Attributes:
        n_entries: The number of entries in all merged rows.
        most_merged: The most additions behind the probabilities of any row.
        can_end: Whether any row can end the episode.
    """

    def __init__(
        self, program: Program, action_mask: Bools, terminal: Bools | None, max_memory: int, progress: bool | None
    ) -> None:
        self.max_memory = max_memory
        n_actions = action_mask.shape[1]
        check_size(1, n_actions, n_actions * program.rules.n_events)  # The rows of one state are made together.
        if terminal is not None and terminal.any():
            action_mask[terminal & ~action_mask.any(axis=1)] = True  # A policy needs some action in every state.
        ends = np.zeros(len(action_mask), dtype=bool) if terminal is None else terminal
        self.maker = RowMaker(program, action_mask, ends)
        cross_check(self.maker)

        has_endings = self._survey(progress, infers_terminal=terminal is None)
        if terminal is None and has_endings and ends.any():
            # An outcome that enters a terminal state is an entry, and not an ending. Only now are those states known.
            self._survey(progress, infers_terminal=False)
        if not action_mask.all() and not (has_action := action_mask.any(axis=1)).all():
            state = program.rules.spaces.place(int(np.argmin(has_action)))
            raise ValueError(f"{state} has no allowed action; allow one, or declare the state terminal")
        self.can_end = has_endings or bool(ends.any())

    @property
    def _most_entries(self) -> int:
        """How many entries can be stored. It is negative if not even empty rows can."""
        return min((self.max_memory - _ROW_BYTES * self.maker.action_mask.size) // _ENTRY_BYTES, MAX_ENTRIES)

    def _survey(self, progress: bool | None, *, infers_terminal: bool) -> bool:
        """Validates and counts all rows. Returns whether any has an ending."""
        vars(self).pop("stored_rows", None)
        n_states, n_rows = len(self.maker.terminal), self.maker.action_mask.size
        room = min(self._most_entries, n_rows * self.maker.program.rules.n_events)
        store = None
        if room >= 0:
            with contextlib.suppress(MemoryError):  # The budget is more than there is, but the rows may still fit.
                store = RowStore(n_rows, room)

        self.n_entries = self.most_merged = 0
        has_endings = False
        with Progress(n_states, progress) as bar:
            for pieces in self.maker.rounds(range(n_states), validates=True, infers_terminal=infers_terminal):
                self.n_entries += sum(len(piece.rows.successor) for piece in pieces)
                self.most_merged = max(self.most_merged, *(piece.findings.most_merged for piece in pieces))
                has_endings |= any(piece.findings.has_endings for piece in pieces)
                done = pieces[-1].states.stop
                # Filling the budget only to drop it would waste the memory. If the forecast is wrong, rows are remade.
                if self.n_entries * n_states > room * done:
                    store = None
                if store is not None:
                    store.extend(pieces)
                bar.reach(done)
        if store is not None:
            vars(self)["stored_rows"] = store.finished()
        return has_endings

    @cached_property
    def stored_rows(self) -> MergedRows | None:
        if self.n_entries > self._most_entries:
            return None
        return self._made_rows(range(len(self.maker.terminal)), ALL_ACTIONS)

    def rows(self, states: range, actions: Ints) -> MergedRows:
        """The rows of `states`, for `ALL_ACTIONS` or for a valid one in each."""
        if len(actions) or self.stored_rows is None:
            return self._made_rows(states, actions)
        n_actions = self.maker.action_mask.shape[1]
        rows = sliced(self.stored_rows, states.start * n_actions, states.stop * n_actions)
        return MergedRows._make(map(frozen, rows))

    def _made_rows(self, states: range, actions: Ints) -> MergedRows:
        n_rows = len(actions) or len(states) * self.maker.action_mask.shape[1]
        room = min(n_rows * self.maker.program.rules.n_events, self.n_entries)
        if room > MAX_ENTRIES:
            raise ValueError(f"the rows of {len(states):,} states may have over {MAX_ENTRIES:,} entries; ask for fewer")
        store = RowStore(n_rows, room)
        for pieces in self.maker.rounds(states, actions):
            store.extend(pieces)
        return store.finished()

    @cached_property
    def rewards(self) -> Floats:
        mask = self.maker.action_mask
        if self.stored_rows is not None:
            rewards = self.stored_rows.reward.reshape(mask.shape)
            return rewards if mask.all() else frozen(np.where(mask, rewards, 0.0))
        rewards = np.empty(mask.shape)
        for pieces in self.maker.rounds(range(len(mask))):
            for piece in pieces:
                rewards[piece.states.start : piece.states.stop] = piece.rows.reward.reshape(len(piece.states), -1)
        rewards[~mask] = 0.0
        return frozen(rewards)

    @cached_property
    def outcomes(self) -> Outcomes:
        return outcomes_of(self.maker, self.n_entries, self.max_memory)

    @cached_property
    def digest(self) -> bytes:
        return digest_of(self.maker)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.maker)

    def __getstate__(self) -> dict[str, object]:
        """Only the rules and what validation found. The rest is made again when it is needed."""
        import cloudpickle  # Slow to import.

        kept = {name: value for name, value in vars(self).items() if name not in _MADE_ON_USE}
        masks = (self.maker.action_mask, self.maker.terminal)
        return kept | {"maker": cloudpickle.dumps((self.maker.program.rules, *masks))}

    def __setstate__(self, state: dict[str, bytes]) -> None:
        rules, action_mask, terminal = pickle.loads(state["maker"])
        vars(self).update(state, maker=RowMaker(Program(rules), action_mask.copy(), terminal.copy()))
