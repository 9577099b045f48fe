"""Compiles a user's functions with every check that plain Python would make, and equal functions only once."""

import re
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType
from typing import NamedTuple, cast

import numba
import numpy as np
from numba.core import types
from numba.core.dispatcher import Dispatcher

from tabular_rl.jit import IS_INTERPRETED, FunctionCopier
from tabular_rl.model.stepping.calling import Address
from tabular_rl.model.stepping.lowering import compiled_as_floats, compiled_decoder, compiled_encoder
from tabular_rl.model.stepping.snapshots import DRAWS_ITS_OWN, Function, users_function
from tabular_rl.model.stepping.spaces import Decoder, Encoder

# Only compiled code calls these functions, so the wrappers for Python and C would be compiled for nothing.
_OPTIONS = {"boundscheck": True, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_DRAWS = re.compile(r"numba_get_\w+_random_state")
_NOT_USERS = re.compile(r"\b(numba|model.stepping)[/\\]")
# Numba's messages begin with the cause, and go on for pages.
_LINES_OF_CAUSE = 3
# Enough for the functions of several models. Those that read a larger array are not kept, so that it can be freed.
_MOST_KEPT = 128
_LARGEST_KEPT_BYTES = 2**20

_kept: OrderedDict[Hashable, Dispatcher] = OrderedDict()


class Code(NamedTuple):
    """Machine code, which is at `address` for as long as its `owner` lives."""

    address: Address
    owner: object


def as_floats(numbers: Sequence[float]) -> Sequence[float]:
    """Lets compiled code index a tuple that mixes integers and floats."""
    return numbers


def compiled(argument: str, function: Callable[..., int], *parameters: types.Type) -> Code:
    """Compiles a function that calls snapshots, for `call`. `argument` names the user's part of it in errors."""
    if IS_INTERPRETED:
        return Code(function, function)
    try:
        dispatcher = cast(Dispatcher, _Compiler().copy(function))
        dispatcher.compile(types.int64(*parameters))
    except Exception as error:  # Numba raises many kinds, which have no common base.
        raise TypeError(
            f"numba cannot compile {argument}: {_cause(error)}\n"
            "Keep to numbers, tuples and NumPy arrays, or use from_function, which runs any Python"
        ) from None
    result = dispatcher.overloads[parameters]
    if _DRAWS.search(result.library.get_llvm_str()):
        raise ValueError(DRAWS_ITS_OWN.format(argument))
    return Code(int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name)), dispatcher)


def compiled_for_c(function: Function, signature: object) -> tuple[int, object]:
    """The address and the owner of a function that cannot raise, with C's calling convention."""
    dispatcher = cast(Dispatcher, _Compiler().copy(function))
    if "c_function" not in vars(dispatcher):
        vars(dispatcher)["c_function"] = numba.cfunc(signature)(dispatcher.py_func)
    return int(vars(dispatcher)["c_function"].address), dispatcher


def _declared_types(function: object) -> tuple[tuple[tuple[str, object], ...], tuple[object, ...]]:
    """The types of local variables, and the signatures, with which the user had compiled a function."""
    return vars(function).get("declared_types", ((), ()))  # type: ignore[no-any-return]


class _Compiler(FunctionCopier):
    def __init__(self) -> None:
        super().__init__()
        self._reads_large_array = False

    def source(self, value: object) -> FunctionType | None:
        return None if value is as_floats else users_function(value)

    def identity(self, value: object) -> Hashable:
        return cast(FunctionType, value).__code__, _declared_types(value)

    def wrapped(self, original: object, function: FunctionType) -> object:
        return numba.njit(locals=dict(_declared_types(original)[0]), **_OPTIONS)(function)

    def constant(self, value: object) -> object:
        if isinstance(value, Decoder):
            return compiled_decoder(value)
        if isinstance(value, Encoder):
            return compiled_encoder(value)
        self._reads_large_array |= _size(value) > _LARGEST_KEPT_BYTES
        return compiled_as_floats if value is as_floats else value

    def copy(self, value: object, attributes: tuple[str, ...] = ()) -> object:
        if self.source(value) is None or value in self._made:
            return super().copy(value, attributes)
        key = self.contents(value)
        if (known := _kept.get(key)) is not None:
            return known
        dispatcher = cast(Dispatcher, super().copy(value, attributes))
        if signatures := _declared_types(value)[1]:
            for signature in signatures:
                dispatcher.compile(signature)
            dispatcher.disable_compile()
        if not self._reads_large_array:
            _kept[key] = dispatcher
            if len(_kept) > _MOST_KEPT:
                _kept.popitem(last=False)
        return dispatcher


def _size(value: object) -> int:
    """The bytes of the arrays in a value."""
    if isinstance(value, tuple):
        return sum(map(_size, value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


def _cause(error: Exception) -> str:
    """The first lines of numba's message, and the first place in the user's source that it shows."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    account = re.split(r'\n\s*(?:File "|During:|Return of:|There are \d+ candidate)', text)[0]
    lines = [line.strip() for line in account.splitlines() if line.strip() and not line.startswith("Failed in ")]
    cause = " ".join(lines[:_LINES_OF_CAUSE])
    if "unify return type" in cause:
        cause += "; every return must have the same form, so if one gives terminated, all must"
    places = [each for each in re.findall(r'File "[^"]*", line \d+', text) if not _NOT_USERS.search(each)]
    return f"{cause} ({places[0]})" if places else cause
