"""The probabilities of the events in each state and action: a table, or a function that is called as rows are made."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.checks import numeric_array
from tabular_rl.jit import inline, kernel
from tabular_rl.model.building.rounding import remove_negative_noise, sum_complaint, unexplained_rows
from tabular_rl.model.matching.alignment import axis_names

_EPS = float(np.finfo(np.float64).eps)

EventFunction = Callable[[object, object], Sequence[float]]


class EventRows(NamedTuple):
    """The possible events of some states and actions, in compressed rows that many pairs may share.

    Attributes:
        start: Row `r` has the entries `start[r]` to `start[r + 1]`.
        event: The number of each entry's event.
        probability: Its probability, which is positive. Those of a row sum to 1.
        is_valid: Whether each row was given as a distribution. That matters only if the action is allowed.
        first_state: The state of row 0.
        state_stride: How many rows further on the next state is; 0 if all states share their rows.
        action_stride: The same for actions.
    """

    start: Ints
    event: Ints
    probability: Floats
    is_valid: Bools
    first_state: int
    state_stride: int
    action_stride: int


@inline()
def event_row(events: EventRows, state: int, action: int) -> int:
    return (state - events.first_state) * events.state_stride + action * events.action_stride


def read_table(events: object, n_states: int, n_actions: int) -> Floats:
    """A fresh array of shape (S or 1, A or 1, E)."""
    for axis in range(2):
        names = axis_names(events, axis)
        if names is not None and not isinstance(names, range):
            raise ValueError(
                f"events go by position, but these are named {list(names[:5])}; pass their .to_numpy(), and let step "
                "look up what the number of each event stands for"
            )
    table = numeric_array("events", events).astype(np.float64, order="C")
    shape = table.shape
    if table.ndim == 2 and len(table) == n_states == n_actions > 1:
        raise ValueError(
            f"events of shape {shape} could have a row for each state or for each action; "
            "pass events[:, None, :] for states, or events[None, :, :] for actions"
        )
    if table.ndim == 2:
        table = table[:, None] if len(table) == n_states else table[None]
    elif table.ndim == 1:
        table = table[None, None]
    if table.ndim != 3 or table.shape[0] not in (1, n_states) or table.shape[1] not in (1, n_actions) or not table.size:
        raise ValueError(
            f"events must be E probabilities, an array that broadcasts to ({n_states}, {n_actions}, E) or a function "
            f"of the state and action, not of shape {shape}"
        )
    return cast(Floats, table)


def event_rows(table: Floats, first_state: int, *, must_sum_to_one: bool) -> EventRows:
    """Compresses and normalises a table of shape (states or 1, actions or 1, E), and clears its noise in place."""
    n_states, n_actions, n_events = table.shape
    rows = table.reshape(-1, n_events)
    is_valid = np.ones(len(rows), dtype=bool)
    if not rows.min() >= 0:
        is_valid = np.asarray((remove_negative_noise(rows) >= 0).all(axis=1))

    start, total = np.zeros(len(rows) + 1, dtype=np.int64), np.empty(len(rows))
    event, probability = np.empty(rows.size, dtype=np.int64), np.empty(rows.size)
    _compress(rows, start, event, probability, total)
    is_valid &= (total > 0) & (total < np.inf)
    if must_sum_to_one:
        is_valid &= ~unexplained_rows(rows, np.where(is_valid, total, 1.0))
    used = slice(start[-1])
    strides = (n_actions if n_states > 1 else 0, int(n_actions > 1))
    return EventRows(start, event[used], probability[used], is_valid, first_state, *strides)


def distribution_complaint(probabilities: Floats) -> str:
    """What is wrong with a row that is not valid."""
    if not (remove_negative_noise(probabilities) >= 0).all():
        event = np.argmin(probabilities >= 0)
        return f"the probability of event {event} is {probabilities[event]}"
    total = probabilities.sum()
    if total == 0:
        return "the probabilities of the events are all 0; if the action is not available, forbid it with action_mask"
    if total == np.inf:
        return "the probabilities of the events sum to inf, not 1"
    return f"the probabilities of the events {sum_complaint(total)}"


@kernel()
def _compress(rows: Floats, start: Ints, event: Ints, probability: Floats, total: Floats) -> None:
    count = 0
    for row in range(len(rows)):
        mass = 0.0
        for column in range(rows.shape[1]):
            if rows[row, column] > 0:
                event[count] = column
                probability[count] = rows[row, column]
                mass += rows[row, column]
                count += 1
        if abs(mass - 1) > (count - start[row]) * _EPS:  # As in any model, a row within rounding of 1 stays as it is.
            for entry in range(start[row], count):
                probability[entry] /= mass
        total[row] = mass
        start[row + 1] = count
