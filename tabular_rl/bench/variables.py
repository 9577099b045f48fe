"""The places in which a user's code keeps data between calls: globals, closures, defaults and attributes."""

import contextlib
import enum
import functools
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

from tabular_rl.grading import AnswerKey
from tabular_rl.model import MDP


class Variable(NamedTuple):
    """Reads and rebinds one such place."""

    get: Callable[[], Any]
    set: Callable[[Any], None]


@dataclass
class Reach:
    """What an agent can get at.

    Attributes:
        variables: Those of the user's code, by the id of their owner and their name.
        shared: By id, the objects that a copy of the data must keep as they are.
    """

    variables: dict[tuple[int, str], Variable] = field(default_factory=dict)
    shared: dict[int, object] = field(default_factory=dict)

    def add_global(self, namespace: dict[str, Any], name: str) -> None:
        if name in namespace:
            rebind = functools.partial(namespace.__setitem__, name)
            self.variables[id(namespace), name] = Variable(functools.partial(namespace.get, name), rebind)

    def add_class(self, kind: type) -> None:
        if issubclass(kind, enum.Enum):
            return
        for name, value in vars(kind).items():
            is_method = hasattr(type(value), "__get__") and not isinstance(value, functools.partial)
            if not (name.startswith("__") or name == "_abc_impl" or is_method):
                self._add_attribute(kind, name, type.__setattr__)

    def add_function(self, function: types.FunctionType) -> None:
        for name in ("__defaults__", "__kwdefaults__", *(name for name in vars(function) if name[:2] != "__")):
            self._add_attribute(function, name)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has not been set.
                self._add_attribute(cell, "cell_contents")

    def _add_attribute(self, owner: object, name: str, setter: Callable[..., None] = setattr) -> None:
        if getattr(owner, name) is not None or not name.startswith("__"):
            read, rebind = functools.partial(getattr, owner, name), functools.partial(setter, owner, name)
            self.variables[id(owner), name] = Variable(read, rebind)

    def add_object(self, value: object, *, is_of_a_library: bool) -> None:
        """Notes an object as shared if it cannot change, or if a copy could not stand for it."""
        is_fixed = isinstance(value, MDP | AnswerKey) or (isinstance(value, np.ndarray) and not value.flags.writeable)
        is_unique = isinstance(value, types.ModuleType | np.memmap) or type(value) is object or is_jitted(value)
        # Such as NumPy's global generator, or `dataclasses.MISSING`.
        library = vars(sys.modules[type(value).__module__]).values() if is_of_a_library else ()
        if is_fixed or is_unique or id(value) in map(id, library):
            self.shared[id(value)] = value
