"""Takes a snapshot of a user's function, so that a later change to a global cannot change a model."""

import inspect
import random
from collections.abc import Collection
from numbers import Real
from types import CodeType, FunctionType
from typing import cast

import numpy as np
from numba.core.dispatcher import Dispatcher

from tabular_rl.arrays import frozen
from tabular_rl.jit import FunctionCopier
from tabular_rl.model.stepping.compiling import DRAWS_ITS_OWN, Declared, Function, users_function

_GENERATORS = np.random.Generator | np.random.RandomState | random.Random


def snapshot(argument: str, function: object, parameters: tuple[str, ...], names: Collection[str] = ()) -> Function:
    """A plain Python copy of a function and of all that it reads and calls.

    Args:
        argument: Names the function in errors.
        function: A Python function, or one that numba has compiled.
        parameters: The names of the arguments that it must take.
        names: Names of actions that it must not use, since it gets their numbers and no comparison would hold.
    """
    copier = _Snapshot(argument, names)
    if copier.source(function) is None:
        raise TypeError(
            f"{argument} must be a function that is written with def or lambda, not {function!r}; "
            "it can read its settings from an enclosing function"
        )
    copy = cast(Function, copier.copy(function))
    try:
        inspect.signature(copy).bind(*parameters)
    except TypeError:
        hint = "; a third argument needs events=" if argument == "step" and len(parameters) == 2 else ""
        raise TypeError(
            f"{argument} must take ({', '.join(parameters)}), but takes {inspect.signature(copy)}{hint}"
        ) from None
    return copy


def _numbers_in(value: object) -> list[object] | None:
    """All the entries of nested lists, if they are all numbers."""
    if not isinstance(value, list):
        return [value] if isinstance(value, Real) else None
    numbers: list[object] = []
    for item in value:
        if (part := _numbers_in(item)) is None:
            return None
        numbers += part
    return numbers


def _as_arrays(nested: object, dtype: np.dtype[np.generic]) -> object:
    """Nested lists of numbers as tuples of arrays of one type, since compiled code can only index such a tuple."""
    if not isinstance(nested, list):
        return nested
    if any(isinstance(item, list) for item in nested):
        return tuple(_as_arrays(item, dtype) for item in nested)
    return frozen(np.array(nested, dtype))


class _Snapshot(FunctionCopier):
    def __init__(self, argument: str, names: Collection[str]) -> None:
        super().__init__()
        self._argument = argument
        self._names = names

    def source(self, value: object) -> FunctionType | None:
        return cast(FunctionType, value.py_func) if isinstance(value, Dispatcher) else users_function(value)

    def wrapped(self, original: object, function: FunctionType) -> object:
        self._refuse_names(function.__code__)
        if isinstance(original, Dispatcher):
            signatures = () if getattr(original, "_can_compile", True) else tuple(original.nopython_signatures)
            if original.locals or signatures:
                return Declared(function, dict(original.locals), signatures)
        return function

    def constant(self, value: object) -> object:
        self._refuse_names(value)
        if isinstance(value, _GENERATORS) or isinstance(getattr(value, "__self__", None), _GENERATORS):
            raise ValueError(DRAWS_ITS_OWN.format(self._argument))
        if type(value) in (np.ndarray, np.memmap):
            return frozen(np.array(value, order="C"))
        if isinstance(value, list):  # Numba cannot read a global list.
            numbers = _numbers_in(value)
            return self.constant(tuple(value)) if numbers is None else _as_arrays(value, np.array(numbers).dtype)
        if isinstance(value, tuple) and (type(value) is tuple or hasattr(value, "_make")):
            return tuple.__new__(type(value), map(self.copy, value))
        return value

    def _refuse_names(self, value: object) -> None:
        if isinstance(value, CodeType | tuple | frozenset):
            for part in value.co_consts if isinstance(value, CodeType) else value:
                self._refuse_names(part)
        elif isinstance(value, str) and value in self._names:
            raise ValueError(
                f"{self._argument} uses the name {value!r}, but gets each action as its number; compare that with "
                "numbers, or if you do, pass a count as actions= and the names as action_labels="
            )
