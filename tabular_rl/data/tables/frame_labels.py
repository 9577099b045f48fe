"""Decides whether a DataFrame gives its states and actions by number or by name, and what their labels are."""

import json
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tabular_rl.archive import label_from_json
from tabular_rl.arrays import Array, Ints
from tabular_rl.data.tables.columns import COLUMNS_OF, NUMBERINGS, column_of, read_components
from tabular_rl.data.tables.numbering import Names, numbered
from tabular_rl.model import Labels, NamesAsMet, checked_labels, places_among, stand_in

# Far more numbers than labels are a mistake, and stand-ins for them could fill the memory.
_FREE_STAND_INS = 10**6
_STAND_INS_PER_LABEL = 100
# A model with a state for each number up to this would fill the memory, so larger integers are identifiers.
_LEAST_IDENTIFIER = 10**8


class FrameLabels(NamedTuple):
    """A frame's states, or its actions.

    Attributes:
        kind: "state" or "action".
        entries: Its columns, as `Names`, or as they are if they hold numbers.
        labels: Those that the user or the frame gives, if any.
        count_given: The size that the user or the frame gives, if any.
    """

    kind: str
    entries: Names | list[Array]
    labels: Labels | None
    count_given: object

    def comparable(self) -> list[Array]:
        """The columns as arrays that are equal where they mean the same."""
        return list(self.entries.codes.T) if isinstance(self.entries, Names) else self.entries

    def arguments(self, order: Ints | slice) -> dict[str, object]:
        """Those of `Rollouts` that concern this kind, with the rows in `order`."""
        if isinstance(self.entries, Names):
            columns, labels = self.entries.reordered(order).numbers(self.kind, self.labels)
        else:
            columns, labels = [column[order] for column in self.entries], self.labels
        by_name = dict(zip(COLUMNS_OF[self.kind], columns, strict=True))
        return {**by_name, f"{self.kind}_labels": labels, f"n_{self.kind}s": self.count_given}


def read_labels(
    kind: str, columns: Mapping[str, Array], attrs: Mapping[str, object], options: Mapping[str, object]
) -> FrameLabels:
    """The user's labels come first, then those in the frame's `attrs`, then those of a saved table's own columns."""
    entries = [column_of(name, columns[name]) for name in COLUMNS_OF[kind]]
    given, own = (_labels_in(kind, source) for source in (options, attrs))
    if own is None:
        own = read_components(kind, columns.get(f"{kind}_components", ()))
    names = None
    if any(column.dtype == object for column in entries):
        names = Names.of(entries)

    unused = _unused(kind, columns.get(f"unused_{kind}s", ()))
    numbering = next((each for each in NUMBERINGS if f"{kind}_{each}" in columns), None)
    if own is None and numbering is not None:
        names = names or Names.of(entries)
        own = _labels_by_number(kind, numbering, names, columns, unused)

    count = options.get(f"n_{kind}s")
    if own is None and given is None:
        if f"n_{kind}s" not in options:
            count = attrs.get(f"n_{kind}s", max(unused) + 1 if unused else None)
        if count is None and not unused and f"n_{kind}s" not in attrs:
            own = _numbers_as_names(entries)

    labels = own if given is None else given
    if names is None and (own is not None or (given is not None and _shows_any(entries, given))):
        names = Names.of(entries)
    return FrameLabels(kind, entries if names is None else names.spelt_alike(labels), labels, count)


def _labels_in(kind: str, source: Mapping[str, object]) -> Labels | None:
    labels = source.get(f"{kind}_labels")
    return None if labels is None else checked_labels(kind, labels)


def _shows_any(columns: list[Array], labels: Labels) -> bool:
    """Whether any of the numbers in these columns is one of the labels."""
    return any(max(places_among(np.unique(column).tolist(), labels), default=-1) >= 0 for column in columns)


def _numbers_as_names(columns: list[Array]) -> NamesAsMet | None:
    """Labels for columns with negative, huge or fractional numbers, which are no environment's own numbering."""
    import pandas as pd

    if any(column.dtype.kind not in "iuf" for column in columns):
        return None
    values = np.concatenate(columns)
    are_whole = values.dtype.kind in "iu" or (values == np.floor(values)).all()
    are_in_range = values.min(initial=0) >= 0 and values.max(initial=0) < _LEAST_IDENTIFIER
    if (are_whole and are_in_range) or not np.isfinite(values).all():
        return None
    distinct = pd.unique(values).tolist()
    return NamesAsMet(sorted(map(int, distinct)) if are_whole else distinct)


def _unused(kind: str, cells: Iterable[object]) -> dict[int, Hashable]:
    """The labels that no step shows, by number. `save` lists them as JSON."""
    try:
        pairs = [pair for cell in cells if isinstance(cell, str) and cell for pair in json.loads(cell)]
        return {int(number): label_from_json(label) for number, label in pairs}
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"the column unused_{kind}s is damaged ({error}); delete it") from None


def _labels_by_number(
    kind: str, numbering: str, names: Names, columns: Mapping[str, Array], unused: dict[int, Hashable]
) -> Labels:
    """The labels in the order that `state_number` and similar columns give, with stand-ins for any that are unknown."""
    number_columns = [column_of(name, columns[f"{name}_{numbering}"]) for name in COLUMNS_OF[kind]]
    numbers = np.column_stack(numbered(kind, number_columns, None, None)[0])
    pairs = _distinct_pairs(numbers, names)
    if len(dict(pairs)) < len(pairs):  # pandas may have read one column as numbers and the other as text.
        pairs = _distinct_pairs(numbers, names.spelt_alike(None))
    used = dict(pairs)

    by_number = unused | used
    count = max(by_number, default=0) + 1
    if len(used) < len(pairs) or count > _FREE_STAND_INS + _STAND_INS_PER_LABEL * len(by_number):
        raise ValueError(f"{kind}_{numbering} does not give each {kind} one number of its own")
    labels = [by_number[number] if number in by_number else stand_in(number) for number in range(count)]
    return checked_labels(kind, labels if numbering == "number" else NamesAsMet(labels))


def _distinct_pairs(numbers: Ints, names: Names) -> list[tuple[int, Hashable]]:
    """Each number with each name that stands beside it in some row."""
    n_names = max(len(names.distinct), 1)
    keys = np.unique(numbers.astype(np.int64) * n_names + names.codes)
    return [(key // n_names, names.distinct[key % n_names]) for key in keys.tolist()]
