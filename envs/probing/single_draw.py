"""Measures probabilities exactly where a step's only randomness is one uniform draw from `np_random`.

The outcome is then a step function of that draw, and its probabilities are the widths of the steps.
"""

import bisect
import itertools
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tabular_rl.envs.probing.sandbox import Sandbox
from tabular_rl.envs.probing.settings import GENERATORS

_RESOLUTION = 1e-9
# Bisection takes 30 evaluations for a boundary; a function that needs far more than its table lists is not this kind.
_EVALUATIONS_A_BOUNDARY = 80
# Randomness from elsewhere that changes 2% of the outcomes goes unseen in so many replays with probability 1e-9.
_REPLAYS = 1000


class _NotOneDrawError(Exception):
    """The step drew no random number from `np_random`, or several, or one of another kind."""


class _Scripted(np.random.Generator):
    """Gives a chosen number as each uniform draw. NumPy's `choice` with probabilities draws through `random` too."""

    draw, calls = 0.0, 0

    def random(self, size: Any = None, *_: Any, **__: Any) -> Any:
        self.calls += 1 if size is None else int(np.prod(size))
        return self.draw if size is None else np.full(size, self.draw)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        self.calls += np.size(high - low) - 1
        return low + (high - low) * self.random(size)


class SingleDraw:
    """Plays steps with a chosen draw."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._generator = sandbox, _Scripted(np.random.PCG64(0))
        self.evaluations = 0

    def _outcome(self, prepare: Callable[[], None], play: Callable[[], int], draw: float) -> int:
        prepare()
        attributes, scripted = self._sandbox.base.__dict__, self._generator
        own, attributes["_np_random"] = attributes.get("_np_random"), scripted
        scripted.draw, scripted.calls = draw, 0
        self.evaluations += 1
        try:
            place = play()
        finally:
            if attributes["_np_random"] is scripted:
                attributes["_np_random"] = own
        if scripted.calls != 1:
            raise _NotOneDrawError
        return place

    def _other_generators(self) -> str:
        """Changes whenever a generator that can be found, other than the scripted draw, is used."""
        attributes = (value for layer in self._sandbox.acting for value in vars(layer).values())
        own = [
            value
            for value in attributes
            if isinstance(value, GENERATORS) and value is not self._sandbox.base._np_random
        ]
        return repr([_state_of(generator) for generator in (random, np.random, *own)])

    def measure(
        self, prepare: Callable[[], None], play: Callable[[], int], hints: Sequence[float], grid: int
    ) -> list[tuple[float, int]] | None:
        """The draws at which the outcome changes, each with the outcome from there on; `None` if it is not that kind.

        Args:
            prepare: Puts the environment into its state.
            play: Takes the step, and returns a number for its outcome.
            hints: The draws at which the outcome is expected to change.
            grid: How many evenly spaced draws to try besides.
        """
        unused = self._generator.bit_generator.state
        beside = [hint + side * _RESOLUTION / 3 for hint in hints for side in (-1, 1)]
        draws = sorted(draw for draw in beside + [(each + 0.5) / grid for each in range(grid)] if 0 < draw < 1)
        last_evaluation = self.evaluations + len(draws) + _EVALUATIONS_A_BOUNDARY * len(hints)
        try:
            points = []
            for draw in draws:
                points.append((draw, self._outcome(prepare, play, draw)))
            pieces, unsettled = [(0.0, points[0][1])], list(itertools.pairwise(points))[::-1]
            while unsettled and self.evaluations < last_evaluation:
                low, high = unsettled.pop()
                if low[1] != high[1] and high[0] - low[0] <= _RESOLUTION:
                    pieces.append(high)
                elif low[1] != high[1]:
                    draw = (low[0] + high[0]) / 2
                    middle = (draw, self._outcome(prepare, play, draw))
                    unsettled += [(middle, high), (low, middle)]
        except _NotOneDrawError:
            return None
        return None if unsettled or self._generator.bit_generator.state != unused else pieces

    def confirms(self, prepare: Callable[[], None], play: Callable[[], int], pieces: list[tuple[float, int]]) -> bool:
        """Whether fresh draws give what `measure` found, with no other generator in use."""
        starts, others = [start for start, _ in pieces], self._other_generators()
        try:
            for draw in np.random.default_rng(0).random(_REPLAYS).tolist():
                if self._outcome(prepare, play, draw) != pieces[bisect.bisect(starts, draw) - 1][1]:
                    return False
        except _NotOneDrawError:
            return False
        return self._other_generators() == others


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def widths(pieces: list[tuple[float, int]], n_outcomes: int) -> list[float]:
    """The probability of each outcome, from what `SingleDraw.measure` returns."""
    probabilities = [0.0] * n_outcomes
    for (start, place), (stop, _) in itertools.pairwise([*pieces, (1.0, 0)]):
        probabilities[place] += stop - start
    return probabilities
