"""All that a user said about a model's dynamics, as plain Python that nothing can change."""

from collections.abc import Callable
from typing import NamedTuple

from tabular_rl.arrays import Floats
from tabular_rl.model.stepping.events import EventFunction
from tabular_rl.model.stepping.spaces import Spaces


class Rules(NamedTuple):
    """A step function and its events.

    Attributes:
        step: A snapshot of `step(state, action, event)`.
        events: An array of shape (S or 1, A or 1, E), or a snapshot of `events(state, action)`.
        n_events: E.
        rescale: Whether the probabilities of the events may have any positive sum.
        spaces: What the functions take and return.
    """

    step: Callable[[object, object, int], object]
    events: Floats | EventFunction
    n_events: int
    rescale: bool
    spaces: Spaces
