"""What a log's own column `step` shows about where its episodes begin."""

from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Array, Bools, Ints

# Steps whose numbers all lie above this are years or timestamps, and not a count from the start of an episode.
_LEAST_DATE = 1000


class StepNumbers(NamedTuple):
    """How a log numbers its steps.

    Attributes:
        first: (episodes,) the number in each one's first row.
        origin: The number at which an episode begins. It is infinite if the numbers are a clock that all share.
    """

    first: Array
    origin: float

    @classmethod
    def of(cls, step: Array | None, starts: Ints) -> "StepNumbers | None":
        """From the column, if there is one and it holds numbers, and the rows at which episodes start."""
        if step is None or len(step) == 0 or step.dtype.kind not in "iuf":
            return None
        first, lowest = step[starts[:-1]], float(step.min())
        at_lowest = int((first == lowest).sum())
        if lowest >= _LEAST_DATE:
            return cls(first, lowest if at_lowest > len(first) / 2 else np.inf)
        most_begin_alike = np.unique(first, return_counts=True)[1].max() > len(first) / 2
        if not most_begin_alike and not (at_lowest > 1 and lowest in (0, 1)):
            return cls(first, np.inf)

        # A count starts at 0 or 1, and one that goes 5, 15, 25 has no room for an earlier step either.
        rises = np.delete(np.diff(step), starts[1:-1] - 1)
        stride = float(np.median(rises)) if len(rises) else 1.0
        return cls(first, lowest if lowest <= max(stride, 1) else 0.0)

    @property
    def are_dates(self) -> bool:
        return bool(self.first.min() >= _LEAST_DATE)

    @property
    def has_start(self) -> Bools:
        """For each episode, whether its first step is in the log, as far as the numbers show."""
        return np.asarray(~(self.first > self.origin))
