"""Shares many short steps among threads, where each step needs the whole of the one before.

Going back to Python after each step would cost more than a second thread gains. So the threads stay in one kernel:

    turn = take_turn(turns)
    while turn.step != NO_STEP:
        ...  # Work on the indices `turn.first` to `turn.stop`.
        turn = next_turn(turns)

A thread takes its own part of each step, which is in its cache, and then any part whose thread has not come for it. One
that has waited too long leaves the rest to the others, so a busy machine loses little.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from tabular_rl.arrays import Ints
from tabular_rl.jit.atomics import compare_and_swap, load
from tabular_rl.jit.compiling import IS_INTERPRETED, inline
from tabular_rl.jit.threads import in_threads, is_worth_threads, thread_count

NO_STEP = -1
_ENDED = 0
# Passing a turn and its results between cores costs about a quarter as much as this many multiply-adds.
_WORK_PER_TURN = 6000
# A thread asks this often for a turn, which takes some tens of microseconds, and then for as long as a turn may take.
_LEAST_PATIENCE = 10_000
_WORK_PER_ASKING = 4
# Makes `in_threads` use a thread for each part.
_AMPLE_WORK = 1e18


class Turns(NamedTuple):
    """Each of the `steps` is cut into `parts`, which cover `range(size)`. It serves for one `run`.

    Attributes:
        counts: How many turns have ended, and then for each part how many have been taken.
        patience: How often a thread asks for a turn before it leaves.
        own_part: That of the thread which holds this copy.
    """

    steps: int
    parts: int
    size: int
    patience: int
    counts: Ints
    own_part: int = 0

    @classmethod
    def of(cls, steps: int, size: int, work: int) -> Self:
        """`work` estimates the multiply-adds of one step."""
        is_shared = is_worth_threads(steps * work) and not IS_INTERPRETED
        parts = max(1, min(thread_count(), size, work // _WORK_PER_TURN)) if is_shared else 1
        return cls(
            steps, parts, size, _LEAST_PATIENCE + work // parts // _WORK_PER_ASKING, np.zeros(1 + parts, dtype=np.int64)
        )

    def run(self, kernel: Callable[..., None], *arguments: object) -> None:
        """Calls `kernel(self, *arguments)` on a thread for each part, and returns when every step is done."""
        if self.parts == 1:
            kernel(self, *arguments)
        else:
            in_threads(lambda part, _: kernel(self._replace(own_part=part), *arguments), self.parts, _AMPLE_WORK)


class Turn(NamedTuple):
    """One part of one step, and the indices that it covers."""

    step: int
    part: int
    first: int
    stop: int


@inline()
def take_turn(turns: Turns) -> Turn:
    """Waits for the step before to end. The turn has `NO_STEP` if none is left, or the wait is too long."""
    for _ in range(turns.patience):
        step = load(turns.counts, _ENDED) // turns.parts
        if step == turns.steps:
            break
        for offset in range(turns.parts):
            part = (turns.own_part + offset) % turns.parts
            if load(turns.counts, 1 + part) == step and compare_and_swap(turns.counts, 1 + part, step, step + 1):
                return Turn(step, part, turns.size * part // turns.parts, turns.size * (part + 1) // turns.parts)
    return Turn(NO_STEP, 0, 0, 0)


@inline()
def next_turn(turns: Turns) -> Turn:
    """Ends the thread's turn, and takes another."""
    ended = load(turns.counts, _ENDED)
    while not compare_and_swap(turns.counts, _ENDED, ended, ended + 1):
        ended = load(turns.counts, _ENDED)
    return take_turn(turns)
