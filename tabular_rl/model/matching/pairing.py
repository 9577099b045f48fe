"""Pairs two sets of labels, such as those of a policy and of the model that it meets."""

from collections.abc import Hashable

import numpy as np

from tabular_rl.arrays import Ints
from tabular_rl.model.components import Components
from tabular_rl.model.labels import Labels, NamesAsMet, is_unnamed, listed, stand_in
from tabular_rl.model.matching.components import places_by_components
from tabular_rl.model.matching.spelling import as_number, as_pandas_reads, spelt_as


def places(kind: str, own: Labels | None, other: Labels) -> Ints | None:
    """For each of the `other` labels, its place among `own`, or -1. It is `None` if the two go by position.

    Labels that a table cannot tell apart, such as 2, 2.0 and "2", match. The two go by position if they are the same,
    or if one side only has numbers and the other's labels are not among them.

    Raises:
        ValueError: If one side has only numbers, and the other has names from a log or has some of those numbers in
            other places.
    """
    if own is None or own is other or own == other:
        return None
    for numbers, names in ((own, other), (other, own)):
        if is_unnamed(numbers) and any(_number_below(len(numbers), name) is None for name in names):
            _require_position(kind, names, len(numbers))
            return None

    found = places_by_components(other, own)
    if found is None:
        place_of = {label: place for place, label in enumerate(spelt_as(own, other))}
        found = np.array([place_of.get(label, -1) for label in other], dtype=np.int64)
    if not (isinstance(own, Components) and isinstance(other, Components)):
        _pair_stand_ins(own, other, found)
    return None if np.array_equal(found, np.arange(len(own))) else found


def _pair_stand_ins(own: Labels, other: Labels, found: Ints) -> None:
    """A stand-in has no name of its own, so it pairs with whatever is left over in the same place."""
    is_unmatched = np.ones(len(own), dtype=bool)
    is_unmatched[found[found >= 0]] = False
    shared = min(len(own), len(other))
    for place in np.flatnonzero((found[:shared] < 0) & is_unmatched[:shared]).tolist():
        if stand_in(place) in (own[place], other[place]):
            found[place] = place


def _number_below(count: int, label: Hashable) -> int | None:
    """The whole number from 0 and below `count` that a label is or spells, if any."""
    number = as_number(label)
    if number is None or not 0 <= number < count or number % 1 != 0:
        return None
    return int(number)


def _require_position(kind: str, names: Labels, count: int) -> None:
    """Refuses names that cannot be paired in order with the numbers below `count`."""
    if isinstance(names, NamesAsMet):
        raise ValueError(
            f"the {kind}s {listed(names)} are names from a log, but the other side only has numbers, so they "
            f"cannot be matched; load the log with {kind}_labels= in the order of those numbers"
        )
    if len(names) != count:  # The caller refuses the size.
        return
    if isinstance(names, Components):  # None of them is a number.
        return
    for place, name in enumerate(names):
        if _number_below(count, as_pandas_reads(name)) not in (None, place):
            raise ValueError(
                f"one side has the {kind}s {listed(names)} and the other only numbers, so {name!r} could be its "
                f"{kind} {name} or, by position, its {kind} {place}; give both the same {kind}_labels"
            )
