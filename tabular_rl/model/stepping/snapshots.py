"""Takes a snapshot of a user's function, so that a later change to a global cannot change a model."""

import inspect
import random
from collections.abc import Callable, Collection
from numbers import Real
from types import CodeType, FunctionType
from typing import cast

import numpy as np
from numba.core.dispatcher import Dispatcher

from tabular_rl.arrays import frozen
from tabular_rl.jit import FunctionCopier, is_from_library

Function = Callable[..., object]

DRAWS_ITS_OWN = (
    "{} draws its own random numbers, so it describes no one model; let the event stand for the draw, and give its "
    "probabilities as events="
)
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


def users_function(value: object) -> FunctionType | None:
    """The value, if it is a Python function that numba does not know by itself."""
    is_users = isinstance(value, FunctionType) and not is_from_library(value.__module__ or "")
    return cast(FunctionType, value) if is_users else None


class _Snapshot(FunctionCopier):
    def __init__(self, argument: str, names: Collection[str]) -> None:
        super().__init__()
        self._argument = argument
        self._names = names

    def source(self, value: object) -> FunctionType | None:
        return cast(FunctionType, value.py_func) if isinstance(value, Dispatcher) else users_function(value)

    def wrapped(self, original: object, function: FunctionType) -> object:
        self._refuse_names(function.__code__)
        if isinstance(original, Dispatcher):  # The types that it declares can change its results.
            signatures = () if getattr(original, "_can_compile", True) else tuple(original.nopython_signatures)
            vars(function)["declared_types"] = tuple(original.locals.items()), signatures
        return function

    def constant(self, value: object) -> object:
        self._refuse_names(value)
        if isinstance(value, _GENERATORS) or isinstance(getattr(value, "__self__", None), _GENERATORS):
            raise ValueError(DRAWS_ITS_OWN.format(self._argument))
        if type(value) in (np.ndarray, np.memmap):
            return frozen(np.array(value, order="C"))
        if isinstance(value, list):  # Numba cannot read a global list.
            is_numbers = all(isinstance(item, Real) for item in value)
            return frozen(np.array(value)) if is_numbers else self.constant(tuple(value))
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
