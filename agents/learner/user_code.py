"""Compiles the functions of a user's agent apart from those of the built-in agents.

Numba fixes a function's options, and the values of the globals that it reads, when it first compiles it. So a user's
agent runs on copies of its functions and of all the compiled functions that those call. The copies can check bounds
while the built-in agents do not, and they stay out of numba's disk cache, which would import the user's classes.
"""

import inspect
from collections.abc import Callable, Collection, Hashable
from types import FunctionType
from typing import TypeVar, cast

import numba
from numba.core.dispatcher import Dispatcher
from numba.extending import register_jitable

from tabular_rl.jit import IS_INTERPRETED, FunctionCopier

F = TypeVar("F", bound=Callable[..., object])
_copies: dict[Hashable, object] = {}


def is_built_in(definition: object) -> bool:
    """Whether this package defines a class or a function."""
    return definition.__module__.startswith("tabular_rl.")


def overrides(kind: type, names: Collection[str]) -> bool:
    """Whether a user's class among `kind` and its bases defines any of these attributes."""
    users_classes = [owner for owner in kind.__mro__ if not is_built_in(owner) and owner is not object]
    return any(name in vars(owner) for owner in users_classes for name in names)


def holds_only_built_ins(memory: object) -> bool:
    """Whether every named tuple in a memory is of a class that this package defines."""
    if not isinstance(memory, tuple):
        return True
    is_known = type(memory) is tuple or is_built_in(type(memory))
    return is_known and all(map(holds_only_built_ins, memory))


def is_marked(function: object) -> bool:
    """Whether a function is marked `@compiled`."""
    return inspect.isfunction(function) and hasattr(function, "inline_options")


def is_private(function: object) -> bool:
    """Whether `private_copy` made a function."""
    return function in _copies.values()


def private_copy(function: F, *, check_bounds: bool) -> F:
    """A copy of a `@compiled` function; any other is returned as it is.

    The same copy is returned, and so compiled only once, for as long as nothing that it reads has changed.
    """
    if IS_INTERPRETED or not is_marked(function):
        return function
    copier = _Copier(check_bounds)
    key = (check_bounds, copier.contents(function))
    if key not in _copies:
        _copies[key] = copier.copy(function)
    return cast(F, _copies[key])


class _Copier(FunctionCopier):
    """Copies the functions that are marked `@compiled`, and those that numba has compiled."""

    def __init__(self, check_bounds: bool) -> None:
        super().__init__()
        self._check_bounds = check_bounds

    def source(self, value: object) -> FunctionType | None:
        """A function that was compiled for fixed signatures is left as it is."""
        if isinstance(value, FunctionType):
            return value if is_marked(value) else None
        if isinstance(value, Dispatcher) and value._can_compile:  # type: ignore[attr-defined, unused-ignore]
            return cast(FunctionType, value.py_func)
        return None

    def wrapped(self, original: object, function: FunctionType) -> object:
        """`function`, to be compiled with the options of `original`, except for the checking of bounds."""
        if isinstance(original, Dispatcher):
            options = original.targetoptions | {"boundscheck": self._check_bounds}
            return numba.jit(locals=original.locals, **options)(function)
        options = vars(function)["inline_options"] = vars(original)["inline_options"]
        register_jitable(boundscheck=self._check_bounds, **options)(function)
        return function
