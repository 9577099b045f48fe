"""Labels that a table cannot tell apart, such as 2, 2.0 and "2"."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from numbers import Real

# Not 007, which is a code.
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,99})(\.[0-9]+)?(e[+-][0-9]+)?")


def as_number(label: Hashable) -> Hashable | None:
    """The number that a label is or spells, if any."""
    if not isinstance(label, str):
        return label if isinstance(label, Real) else None
    if not _NUMBER.fullmatch(label):
        return None
    return int(label) if label.lstrip("+-").isdecimal() else float(label)


def as_pandas_reads(label: Hashable) -> Hashable | None:
    """As `as_number`, except that 007 is 7."""
    return as_number(re.sub(r"^0+(?=[0-9])", "", label) if isinstance(label, str) else label)


def _written(label: Hashable) -> Hashable:
    """What is left of a label once it is in a cell."""
    number = None if isinstance(label, bool) else as_number(label)
    return str(label) if number is None else number


def numbers_for_texts(labels: Iterable[Hashable]) -> dict[Hashable, Hashable]:
    """For each text among the labels that spells a number among them, that number."""
    labels = list(labels)
    numbers = {label: label for label in labels if isinstance(label, Real) and not isinstance(label, bool)}
    written = {label: as_pandas_reads(label) for label in labels if isinstance(label, str)} if numbers else {}
    return {text: numbers[number] for text, number in written.items() if number in numbers}


def spelt_as(labels: Iterable[Hashable], known: Iterable[Hashable]) -> list[Hashable]:
    """The labels, with each that is not known replaced by the known one that is written alike.

    Raises:
        ValueError: If there are two ways to pair them.
    """
    labels, known = list(labels), dict.fromkeys(known)
    unknown = dict.fromkeys(label for label in labels if label not in known)
    if not unknown:
        return labels
    taken, candidates = set(labels), defaultdict(list)
    for label in known:
        if label not in taken:
            candidates[_written(label)].append(label)
    replacement: dict[Hashable, Hashable] = {}
    claimed_by: dict[Hashable, Hashable] = {}
    for label in unknown:
        if not (alike := candidates.get(_written(label))):
            continue
        if len(alike) > 1:
            raise ValueError(f"the label {label!r} could be {alike[0]!r} or {alike[1]!r}; spell it as one of them")
        if (rival := claimed_by.setdefault(alike[0], label)) is not label:
            raise ValueError(f"the label {alike[0]!r} could be {rival!r} or {label!r}; spell it as one of them")
        replacement[label] = alike[0]
    return [replacement.get(label, label) for label in labels]
