"""Labels for states that are made of named whole numbers, which are worked out on demand and never listed."""

import itertools
import keyword
import math
from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from numbers import Real
from typing import overload

import numpy as np

from tabular_rl.arrays import Ints
from tabular_rl.checks import whole_number

State = tuple[int, ...]
"""One value for each component."""


class Components(Sequence[State]):
    """Every combination of some named components, as named tuples in C order: the last component changes fastest.

    Like a `range`, it takes no room, and `index` and `in` take constant time. A plain tuple equals its named one.
    Stored files name this class by its module, so it must not move.

    Args:
        sizes: For each component's name, the number of its values, which run from 0.

    Attributes:
        names: The names of the components.
        shape: Their sizes, so that `values.reshape(shape)` has an axis for each.
    """

    def __init__(self, sizes: Mapping[str, int]) -> None:
        if not isinstance(sizes, Mapping) or not sizes:
            raise TypeError(f"components must be a dict of names and sizes, such as {{'stock': 11}}, not {sizes!r}")
        for name in sizes:
            if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name[0] == "_":
                raise ValueError(f"a component needs a name that could be a public attribute's, not {name!r}")
        self.names = tuple(map(str, sizes))
        self.shape = tuple(whole_number(f"the size of {name!r}", size) for name, size in sizes.items())
        self._count = math.prod(self.shape)
        if self._count > np.iinfo(np.int64).max:
            raise ValueError(f"the components {self.sizes} have {self._count:,} combinations, too many to number")

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each component, by name."""
        return dict(zip(self.names, self.shape, strict=True))

    @property
    def named_tuple(self) -> type[State]:
        """The class of the labels, which is the same for all components with these names."""
        return _named_tuple(self.names)

    def columns(self, states: Ints | None = None) -> dict[str, Ints]:
        """Each component's value in each of the numbered `states`, which by default are all of them."""
        numbers = np.arange(len(self)) if states is None else states
        return dict(zip(self.names, np.unravel_index(numbers, self.shape), strict=True))

    def text(self, state: int) -> str:
        """A numbered state as people read it: `fresh=0, old=3`."""
        return ", ".join(f"{name}={value}" for name, value in zip(self.names, self[state], strict=True))

    def place(self, label: object) -> int:
        """The number of a label, or -1 if it is not one of these."""
        if not isinstance(label, tuple) or len(label) != len(self.shape):
            return -1
        if set(getattr(label, "_fields", ())) == set(self.names):  # Its names may come in another order.
            label = tuple(getattr(label, name) for name in self.names)
        place = 0
        for value, size in zip(label, self.shape, strict=True):
            if not isinstance(value, Real) or not 0 <= float(value) < size or float(value) % 1:
                return -1
            place = place * size + math.trunc(float(value))
        return place

    def index(self, value: object, start: int = 0, stop: int | None = None) -> int:
        place = self.place(value)
        if place not in range(len(self))[start:stop]:
            raise ValueError(f"{value!r} is not among {self!r}")
        return place

    def count(self, value: object) -> int:
        return int(value in self)

    def __contains__(self, value: object) -> bool:
        return self.place(value) >= 0

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> State: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[State, ...]: ...

    def __getitem__(self, index: int | slice) -> State | tuple[State, ...]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return tuple(self[number] for number in chosen)
        values = []
        for size in reversed(self.shape):
            chosen, value = divmod(chosen, size)
            values.append(value)
        return tuple.__new__(self.named_tuple, reversed(values))

    def __iter__(self) -> Iterator[State]:
        named_tuple = self.named_tuple
        return (tuple.__new__(named_tuple, values) for values in itertools.product(*map(range, self.shape)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Components) and (self.names, self.shape) == (other.names, other.shape)

    def __hash__(self) -> int:
        return hash((self.names, self.shape))

    def __reduce__(self) -> tuple[object, ...]:
        return Components, (self.sizes,)

    def __repr__(self) -> str:
        return f"Components({self.sizes})"


@cache
def _named_tuple(names: tuple[str, ...]) -> type[State]:
    made = namedtuple("State", names)  # type: ignore[misc]
    # Pickle cannot look up a class that was made at run time, so a label is stored as its names and values.
    made.__reduce__ = lambda self: (_label, (names, tuple(self)))  # type: ignore[method-assign, assignment, misc]
    return made


def _label(names: tuple[str, ...], values: State) -> State:
    return tuple.__new__(_named_tuple(names), values)
