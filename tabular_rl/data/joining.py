"""Finds common labels and types for logs that are joined."""

from collections.abc import Hashable, Sequence

import numpy as np

from tabular_rl.arrays import Array, Ints
from tabular_rl.data.tables.columns import LARGEST_EXACT_FLOAT, objects
from tabular_rl.model import Components, Labels, NamesAsMet, is_unnamed, places_among


def joint_labels(kind: str, each_logs: Sequence[Labels]) -> tuple[Labels, list[Ints]]:
    """The labels of all the logs, and for each log, the place of each of its own among them."""
    if all(map(is_unnamed, each_logs)):
        return max(each_logs, key=len), [np.arange(len(labels)) for labels in each_logs]
    if isinstance(each_logs[0], Components) and all(labels == each_logs[0] for labels in each_logs):
        return each_logs[0], [np.arange(len(each_logs[0]))] * len(each_logs)
    if any(map(is_unnamed, each_logs)):
        raise ValueError(
            f"some of the logs name their {kind}s and others only number them, so they cannot be matched; "
            f"load them all with the same {kind}_labels"
        )

    joint: list[Hashable] = []
    new_numbers = []
    for labels in each_logs:
        numbers = np.array(places_among(labels, joint))
        new = np.flatnonzero(numbers < 0)
        numbers[new] = len(joint) + np.arange(len(new))
        joint += [labels[place] for place in new.tolist()]
        new_numbers.append(numbers)
    # Logs that list their labels in different orders do not agree on a numbering that a model could share.
    is_one_numbering = all(labels == each_logs[0] and not isinstance(labels, NamesAsMet) for labels in each_logs)
    return each_logs[0] if is_one_numbering else NamesAsMet(joint), new_numbers


def joint_episode_labels(each_logs: Sequence[Labels]) -> list[Hashable]:
    """The logs' own labels if those are distinct, and otherwise `(number of the log, label)`."""
    labels = [label for own in each_logs for label in own]
    if len(set(labels)) == len(labels):
        return labels
    return [(log, label) for log, own in enumerate(each_logs) for label in own]


def joint_column(parts: Sequence[Array]) -> Array:
    """One extra column of all the logs. It holds objects if no other type holds every value exactly."""
    times = next((part.dtype for part in parts if part.dtype.kind in "Mm"), None)
    if times is not None:
        parts = [np.full(len(part), "NaT", dtype=times) if _is_all_missing(part) else part for part in parts]
    kinds = {part.dtype.kind for part in parts}
    if len(kinds) == 1 or kinds <= set("biufc"):
        common = np.result_type(*parts)
        if all(_fits(part, common) for part in parts):
            return np.concatenate(parts)
    # As Python objects, dates and durations in nanoseconds would become integers.
    return np.concatenate([objects(list(part)) if part.dtype.kind in "Mm" else part.astype(object) for part in parts])


def _is_all_missing(part: Array) -> bool:
    if part.dtype == object:
        return all(entry is None or (isinstance(entry, float) and np.isnan(entry)) for entry in part)
    return bool(np.isnan(part).all())


def _fits(part: Array, common: np.dtype[np.generic]) -> bool:
    """Whether the type that NumPy would join the parts in keeps this one's values."""
    if part.dtype.kind in "iu" and common.kind in "fc":
        return int(part.min(initial=0)) >= -LARGEST_EXACT_FLOAT and int(part.max(initial=0)) <= LARGEST_EXACT_FLOAT
    if part.dtype.kind in "Mm":  # A finer unit spans fewer years.
        return np.array_equal(part.astype(common).astype(part.dtype), part, equal_nan=True)
    return True
