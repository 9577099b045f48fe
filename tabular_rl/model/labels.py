"""Names of states and actions, and the arguments that refer to states by number or by name."""

from collections import Counter
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from tabular_rl.checks import Array, frozen, numeric_array

Labels = Sequence[Hashable]
# Wide enough for rows that were normalised in float32.
SUM_TOLERANCE = 1e-5
# What subtracting a few dozen probabilities from 1 can leave behind in double precision.
ROUNDING_NOISE = 1e-14


class NamesAsMet(tuple[Hashable, ...]):
    """Labels in the order in which a log first showed them, which says nothing about an environment's numbering."""


def stand_in(number: int) -> str:
    """The label of a state or an action that a log knows by number but never names."""
    return f"unseen {number}"


def checked_labels(kind: str, labels: Any, count: int) -> Labels:
    """`count` distinct labels; without any, things go by their numbers."""
    if labels is None:
        return range(count)
    if not isinstance(labels, range | NamesAsMet):
        labels = tuple(labels.tolist() if isinstance(labels, np.ndarray) else labels)
    if len(labels) != count:
        raise ValueError(f"{kind}_labels has {len(labels)} entries for {count} {kind}s")
    try:
        if not isinstance(labels, range) and len(set(labels)) < count:
            raise ValueError(f"{kind}_labels holds {Counter(labels).most_common(1)[0][0]!r} more than once")
    except TypeError as error:
        raise ValueError(f"{kind}_labels must be hashable, such as strings, numbers or tuples ({error})") from None
    return labels  # type: ignore[no-any-return]


def places(kind: str, own: Labels | None, other: Labels) -> Array | None:
    """For each of the `other` labels, its place among `own`, or -1. It is `None` if the two go by position.

    They go by position if they are the same, or if one side only has numbers and the other's labels are not among them.

    Raises:
        ValueError: If names from a log meet a side that has only numbers.
    """
    if own is None or own is other or own == other:
        return None
    for numbers, names in ((own, other), (other, own)):
        if _are_numbers(numbers) and not all(isinstance(name, Integral) and 0 <= name < len(numbers) for name in names):
            if isinstance(names, NamesAsMet):
                raise ValueError(
                    f"the {kind}s {listed(names)} are names from a log, but the other side only has numbers, so they "
                    f"cannot be matched; load the log with {kind}_labels= in the order of those numbers"
                )
            return None
    place_of = {label: place for place, label in enumerate(own)}
    found = np.array([place_of.get(label, -1) for label in other], dtype=np.int64)
    unmatched = set(range(len(own))) - set(found.tolist())
    for place in np.flatnonzero(found < 0).tolist():
        if place in unmatched and stand_in(place) in (own[place], other[place]):
            found[place] = place
    return None if np.array_equal(found, np.arange(len(own))) else found


def _are_numbers(labels: Labels) -> bool:
    return isinstance(labels, range) and labels == range(len(labels))


def listed(labels: Sequence[Hashable]) -> str:
    """The first few labels, for a message."""
    return ", ".join(map(repr, labels[:5])) + (f" and {len(labels) - 5:,} more" if len(labels) > 5 else "")


def describe(kind: str, labels: Labels, index: Any) -> str:
    """How messages name a state or an action: `state 3`, or `state 3 ('worn')`."""
    label = labels[int(index)]
    return f"{kind} {index}" if label == int(index) else f"{kind} {index} ({label!r})"


def state_number(argument: str, state: Any, labels: Labels) -> int:
    """The number of a state that is given by number or by label."""
    if isinstance(state, np.ndarray) and state.ndim == 0:
        state = state.item()
    if isinstance(state, Integral) and 0 <= int(state) < len(labels):
        if labels[int(state)] != state and isinstance(labels[int(state)], Integral) and state in labels:
            raise ValueError(
                f"{argument} names {state}, which is one state's number and another's label; "
                "use an array with an entry for each state instead"
            )
        return int(state)
    if isinstance(state, Integral) and state not in labels:
        raise ValueError(f"{argument} names state {state}, but states are numbered 0 to {len(labels) - 1}")
    if not isinstance(state, Hashable) or state not in labels:
        raise ValueError(f"{argument} names {state!r}, which is neither a state's number nor its label")
    return labels.index(state)


def _is_one_state(value: Any, labels: Labels) -> bool:
    if isinstance(value, tuple):
        return not isinstance(labels, range) and value in labels
    return isinstance(value, str) or not np.iterable(value)


def state_set(argument: str, states: Any, labels: Labels) -> Array:
    """(S,) booleans from a state, a collection of states or a boolean mask."""
    chosen = np.zeros(len(labels), dtype=bool)
    if _is_one_state(states, labels):
        states = [states]
    if not isinstance(states, np.ndarray):
        states = list(states)
    if len(states) and isinstance(states[0], bool | np.bool_):
        if np.shape(states) != chosen.shape:
            raise ValueError(f"{argument} as a mask must have shape {chosen.shape}, not {np.shape(states)}")
        return np.array(states, dtype=bool)
    numbers = [state_number(argument, state, labels) for state in states]
    if len(numbers) == len(labels) > 2 and max(numbers) <= 1:
        raise ValueError(f"{argument} looks like a mask of 0s and 1s; give booleans, or a list of states")
    chosen[numbers] = True
    return chosen


def without_rounding_noise(probabilities: Array) -> Array:
    """Sets to 0, in place, the entries that are negative only by rounding, as `1 - 0.8 - 0.2` is."""
    probabilities[(probabilities < 0) & (probabilities >= -ROUNDING_NOISE)] = 0.0
    return probabilities


def start_distribution(initial: Any, labels: Labels, terminal: Array) -> Array:
    """(S,) probabilities from a state, a distribution, or `None` for uniform over the states that are not terminal."""
    if initial is None:
        weights = np.ones(len(labels)) if terminal.all() else 1.0 - terminal
        return frozen(weights / weights.sum())
    if _is_one_state(initial, labels):
        return frozen(state_set("initial", [initial], labels).astype(np.float64))
    weights = without_rounding_noise(numeric_array("initial", initial).astype(np.float64))
    if weights.shape != terminal.shape:
        raise ValueError(f"initial must be one state or {len(labels)} probabilities, not shape {weights.shape}")
    if not (weights >= 0).all():
        state = np.argmin(weights >= 0)
        raise ValueError(f"initial gives {describe('state', labels, state)} probability {weights[state]}")
    total = weights.sum()
    if abs(total - 1) > SUM_TOLERANCE:
        raise ValueError(f"initial sums to {total:.10g}, not 1")
    # Leaving a normalised vector alone keeps saving and loading exact.
    return frozen(weights if abs(total - 1) < 1e-14 else weights / total)
