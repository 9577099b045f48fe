"""Takes a snapshot of a user's function, and compiles it with every check that plain Python would make."""

import inspect
import random
import re
from collections.abc import Callable, Sequence
from numbers import Real
from types import FunctionType
from typing import cast

import numba
import numpy as np
from numba.core import types
from numba.core.dispatcher import Dispatcher

from tabular_rl.arrays import frozen
from tabular_rl.jit import IS_INTERPRETED, FunctionCopier, is_from_library
from tabular_rl.model.stepping.calling import Address
from tabular_rl.model.stepping.lowering import compiled_as_floats, compiled_decoder, compiled_encoder
from tabular_rl.model.stepping.spaces import Decoder, Encoder

Function = Callable[..., object]

# Only compiled code calls these functions, so the wrappers for Python and C would be compiled for nothing.
_OPTIONS = {"boundscheck": True, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_DRAWS = re.compile(r"numba_get_\w+_random_state")
_GENERATORS = np.random.Generator | np.random.RandomState | random.Random
_DRAWS_ITS_OWN = (
    "{} draws its own random numbers, so it describes no one model; let the event stand for the draw, and give its "
    "probabilities as events="
)
# Numba's messages begin with the cause, and go on for pages.
_LINES_OF_CAUSE = 3


def as_floats(numbers: Sequence[float]) -> Sequence[float]:
    """Lets compiled code index a tuple that mixes integers and floats."""
    return numbers


def snapshot(argument: str, function: object, parameters: tuple[str, ...]) -> Function:
    """A plain Python copy of a function and all that it reads, which later changes to its globals do not reach.

    Args:
        argument: Names the function in errors.
        function: A Python function, or one that numba has compiled.
        parameters: The names of the arguments that it must take.
    """
    copier = _Snapshot(argument)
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


def _users_function(value: object) -> FunctionType | None:
    is_users = isinstance(value, FunctionType) and not is_from_library(value.__module__ or "")
    return cast(FunctionType, value) if is_users else None


class _Snapshot(FunctionCopier):
    def __init__(self, argument: str) -> None:
        super().__init__()
        self._argument = argument

    def source(self, value: object) -> FunctionType | None:
        return cast(FunctionType, value.py_func) if isinstance(value, Dispatcher) else _users_function(value)

    def wrapped(self, original: object, function: FunctionType) -> object:
        if isinstance(original, Dispatcher):  # The types that it declares can change its results.
            signatures = [] if vars(original).get("_can_compile", True) else original.nopython_signatures
            vars(function).update(declared_locals=dict(original.locals), declared_signatures=signatures)
        return function

    def constant(self, value: object) -> object:
        if isinstance(value, _GENERATORS) or isinstance(getattr(value, "__self__", None), _GENERATORS):
            raise ValueError(_DRAWS_ITS_OWN.format(self._argument))
        if type(value) is np.ndarray:
            return frozen(value.copy())
        if isinstance(value, list):  # Numba cannot read a global list.
            is_numbers = all(isinstance(item, Real) for item in value)
            return frozen(np.array(value)) if is_numbers else self.constant(tuple(value))
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self.copy, value)) if _is_plain(value) else value
        return value


def _is_plain(value: tuple[object, ...]) -> bool:
    """Whether it is a tuple or a named tuple, and not some other subclass."""
    return type(value) is tuple or hasattr(value, "_make")


class Compiler(FunctionCopier):
    """Compiles functions that call snapshots, each only once. The machine code lives as long as this does."""

    def __init__(self) -> None:
        super().__init__()
        self._with_signatures: list[tuple[Dispatcher, list[object]]] = []
        self._callbacks: list[object] = []

    def source(self, value: object) -> FunctionType | None:
        return None if value is as_floats else _users_function(value)

    def wrapped(self, original: object, function: FunctionType) -> object:
        dispatcher = numba.njit(locals=vars(original).get("declared_locals", {}), **_OPTIONS)(function)
        if signatures := vars(original).get("declared_signatures"):
            self._with_signatures.append((dispatcher, signatures))
        return dispatcher

    def constant(self, value: object) -> object:
        if isinstance(value, Decoder):
            return compiled_decoder(value)
        if isinstance(value, Encoder):
            return compiled_encoder(value)
        return compiled_as_floats if value is as_floats else value

    def address(self, argument: str, function: Callable[..., int], *parameters: types.Type) -> Address:
        """Compiles a function for `call`. `argument` names the user's part of it in errors."""
        if IS_INTERPRETED:
            return function
        dispatcher = cast(Dispatcher, self.copy(function))
        try:
            self._compile_declared()
            dispatcher.compile(types.int64(*parameters))
        except Exception as error:  # Numba raises many kinds, which have no common base.
            raise TypeError(
                f"numba cannot compile {argument}: {_cause(error)}\n"
                "Keep to numbers, tuples and NumPy arrays, or use from_function, which runs any Python"
            ) from None
        compiled = dispatcher.overloads[parameters]
        if _DRAWS.search(compiled.library.get_llvm_str()):
            raise ValueError(_DRAWS_ITS_OWN.format(argument))
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    def c_address(self, function: Function, signature: object) -> int:
        """Compiles a function that cannot raise, for C's calling convention."""
        callback = numba.cfunc(signature)(cast(Dispatcher, self.copy(function)).py_func)
        self._callbacks.append(callback)
        return int(callback.address)

    def _compile_declared(self) -> None:
        while self._with_signatures:  # Callees were found last, and must be compiled first.
            dispatcher, signatures = self._with_signatures.pop()
            for signature in signatures:
                dispatcher.compile(signature)
            dispatcher.disable_compile()


def _cause(error: Exception) -> str:
    """The first lines of numba's message, and the first place in the source that it shows."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    account = re.split(r'\n\s*(?:File "|During:|There are \d+ candidate)', text)[0]
    lines = [line.strip() for line in account.splitlines() if line.strip() and not line.startswith("Failed in ")]
    place = re.search(r'File "[^"]*", line \d+', text)
    return " ".join(lines[:_LINES_OF_CAUSE]) + (f" ({place.group()})" if place else "")
