"""Shares many short steps among threads, where each step needs the whole of the one before.

Going back to Python after each step would cost more than a second thread gains. So the threads stay in one kernel:

    turn = take_turn(turns)
    while turn.step != NO_STEP:
        ...  # Work on the indices `turn.first` to `turn.stop`.
        turn = next_turn(turns)

Any thread may take any turn. One that has waited too long leaves the rest to others, so a busy machine loses little.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from tabular_rl.arrays import Ints
from tabular_rl.jit.atomics import compare_and_swap, load
from tabular_rl.jit.compiling import IS_INTERPRETED, inline
from tabular_rl.jit.threads import in_threads, is_worth_threads, thread_count

NO_STEP = -1
_TAKEN, _ENDED = range(2)
# Passing a turn and its results between cores costs about a quarter as much as this many multiply-adds.
_WORK_PER_TURN = 6000
# A thread asks this often for a turn, for some tens of microseconds, and once more for each multiply-add of a turn.
_LEAST_PATIENCE = 20_000
_ALWAYS_WORTH_THREADS = 1e18


class Turns(NamedTuple):
    """Each of the `steps` is cut into `parts`, which cover `range(size)`. It serves for one `run`.

    Attributes:
        counts: How many turns have been taken, and how many have ended.
        patience: How often a thread asks for a turn before it leaves.
    """

    steps: int
    parts: int
    size: int
    patience: int
    counts: Ints

    @classmethod
    def of(cls, steps: int, size: int, work: int) -> Self:
        """`work` estimates the multiply-adds of one step."""
        is_shared = is_worth_threads(steps * work) and not IS_INTERPRETED
        parts = max(1, min(thread_count(), size, work // _WORK_PER_TURN)) if is_shared else 1
        return cls(steps, parts, size, _LEAST_PATIENCE + work // parts, np.zeros(2, dtype=np.int64))

    def run(self, kernel: Callable[..., None], *arguments: object) -> None:
        """Calls `kernel(self, *arguments)` on a thread for each part, and returns when every step is done."""
        in_threads(lambda first, stop: kernel(self, *arguments), self.parts, _ALWAYS_WORTH_THREADS)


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
        taken = load(turns.counts, _TAKEN)
        step, part = taken // turns.parts, taken % turns.parts
        if step == turns.steps:
            break
        is_ready = load(turns.counts, _ENDED) >= taken - part
        if is_ready and compare_and_swap(turns.counts, _TAKEN, taken, taken + 1):
            return Turn(step, part, turns.size * part // turns.parts, turns.size * (part + 1) // turns.parts)
    return Turn(NO_STEP, 0, 0, 0)


@inline()
def next_turn(turns: Turns) -> Turn:
    """Ends the thread's turn, and takes another."""
    ended = load(turns.counts, _ENDED)
    while not compare_and_swap(turns.counts, _ENDED, ended, ended + 1):
        ended = load(turns.counts, _ENDED)
    return take_turn(turns)
