"""All that a user said about a model's dynamics, as plain Python that nothing can change."""

from collections.abc import Callable
from typing import NamedTuple

from tabular_rl.arrays import Floats
from tabular_rl.model.labels import Labels, describe
from tabular_rl.model.stepping.events import EventFunction
from tabular_rl.model.stepping.spaces import Decoder, Encoder


class Rules(NamedTuple):
    """A step function and its events.

    Attributes:
        step: A snapshot of `step(state, action, event)`.
        events: An array of shape (S or 1, A or 1, E), or a snapshot of `events(state, action)`.
        n_events: E.
        rescale: Whether the probabilities of the events may have any positive sum.
        state_of: Gives the state that has a number, as the functions take it.
        action_of: The same for actions.
        outcome_of: Reads the result of `step`.
        state_labels: The names of the states in errors.
        action_labels: The same for actions.
    """

    step: Callable[[object, object, int], object]
    events: Floats | EventFunction
    n_events: int
    rescale: bool
    state_of: Decoder
    action_of: Decoder
    outcome_of: Encoder
    state_labels: Labels
    action_labels: Labels

    def place(self, state: int, action: int | None = None, event: int | None = None) -> str:
        """How an error begins."""
        parts = [describe("state", self.state_labels, state)]
        if action is not None:
            parts.append(describe("action", self.action_labels, action))
        if event is not None:
            parts.append(f"event {event}")
        return ", ".join(parts)
