"""Turns columns of states or actions, given by number or by name, into numbers."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import numpy as np

from tabular_rl.arrays import Array, Ints
from tabular_rl.checks import whole_number
from tabular_rl.model import (
    Labels,
    NamesAsMet,
    checked_labels,
    first_bad_number,
    listed,
    numbers_for_texts,
    places_among,
)


class Names(NamedTuple):
    """Columns that share names, such as `state` and `next_state`. Hashing names is slow, so it is done only once.

    Attributes:
        codes: (rows, columns) each entry's place in `distinct`.
        distinct: The names, in the order in which the rows show them.
        missing: The code of the entries that pandas counts as missing, or `None` if there are none.
    """

    codes: Ints
    distinct: list[Hashable]
    missing: int | None

    @classmethod
    def of(cls, columns: Sequence[Array]) -> Self:
        import pandas as pd

        entries = np.column_stack([column.astype(object, copy=False) for column in columns])
        codes, distinct = pd.factorize(entries.ravel())
        codes, distinct = codes.reshape(entries.shape), distinct.tolist()
        is_missing = codes < 0
        if not is_missing.any():
            return cls(codes, distinct, None)
        codes[is_missing] = len(distinct)
        return cls(codes, [*distinct, entries[is_missing][0]], len(distinct))

    def spelt_alike(self, labels: Labels | None) -> "Names":
        """With 4 and "4" as one name, unless `labels` has both.

        pandas reads a column of numbers as text if one cell holds a name, so two columns can differ in that way.
        """
        twins = numbers_for_texts(self.distinct)
        if twins and labels is not None:
            for text in numbers_for_texts(labels):
                twins.pop(text, None)
        if not twins:
            return self
        code_of = {name: code for code, name in enumerate(self.distinct)}
        merged = np.array([code_of[twins.get(name, name)] for name in self.distinct])
        return self._with_codes(merged[self.codes])

    def reordered(self, rows: Ints | slice) -> "Names":
        return self if isinstance(rows, slice) else self._with_codes(self.codes[rows])

    def _with_codes(self, codes: Ints) -> "Names":
        """Puts `distinct` back in the order of the rows, with what is missing last."""
        import pandas as pd

        kept = pd.unique(codes.ravel())
        if self.missing is not None:
            kept = np.append(kept[kept != self.missing], self.missing)
        new_code = np.zeros(len(self.distinct), dtype=np.int64)
        new_code[kept] = np.arange(len(kept))
        distinct = [self.distinct[code] for code in kept.tolist()]
        return Names(new_code[codes], distinct, None if self.missing is None else len(kept) - 1)

    def require_all(self, kind: str) -> None:
        """Refuses missing entries."""
        if self.missing is not None:
            raise ValueError(f"row {np.argmax((self.codes == self.missing).any(axis=1))} has no {kind}")

    def numbers(self, kind: str, labels: Labels | None) -> tuple[list[Array], Labels | None]:
        """The columns as places among the labels, and those. Without labels, integers are their own numbers."""
        names = self.distinct
        if self.missing is not None and labels is not None and not isinstance(labels, range) and None in labels:
            names = [*names[:-1], None]
        else:
            self.require_all(kind)

        if labels is not None:
            by_code = np.array(places_among(names, labels), dtype=np.int64)
            if (by_code < 0).any():
                unknown = names[int(np.argmin(by_code))]
                raise ValueError(f"the {kind} {unknown!r} is not among {kind}_labels, which are {listed(labels)}")
        elif all(isinstance(name, int | np.integer) for name in names):
            by_code = np.array(names, dtype=np.int64)
        else:
            by_code, labels = np.arange(len(names)), NamesAsMet(names)
        return list(by_code[self.codes].T), labels


def codes_of(name: str, column: Array) -> Ints:
    """Each entry's place among the distinct ones, in the order that they appear. None may be missing."""
    import pandas as pd

    codes: Ints = pd.factorize(column)[0]
    if (codes < 0).any():
        raise ValueError(f"row {np.argmin(codes)} has no {name}")
    return codes


def numbered(kind: str, columns: list[Array], count: int | None, labels: object) -> tuple[list[Ints], Labels]:
    """Columns of states or actions as fresh numbers, and the labels of those numbers.

    Args:
        kind: "state" or "action".
        columns: Arrays of numbers, which are taken as they are, or of objects, which are matched by name.
        count: How many there are, if the user said so.
        labels: Their names, if the user gave any.
    """
    count = None if count is None else whole_number(f"n_{kind}s", count)
    known = None if labels is None else checked_labels(kind, labels, count)
    if any(column.dtype == object for column in columns):
        columns, known = Names.of(columns).spelt_alike(known).numbers(kind, known)
    if count is None and known is not None:
        count = len(known)
    for column in columns:
        row = first_bad_number(column, count)
        if row is not None and count is None and column[row] > 0 and float(column[row]).is_integer():
            raise ValueError(
                f"row {row} has {kind} {column[row]}, which is too large to be a {kind}'s number; "
                "if it is a name, give the column as text"
            )
        if row is not None:
            limit = "" if count is None else f" to {count - 1}"
            raise ValueError(f"row {row} has {kind} {column[row]}, not a whole number from 0{limit}")
    count = count or int(max(column.max(initial=0) for column in columns)) + 1
    return [column.astype(np.int32) for column in columns], checked_labels(kind, known, count)
