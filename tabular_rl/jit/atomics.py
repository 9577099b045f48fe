"""Atomic operations on an entry of an int64 array, which numba offers only on GPUs.

A thread that reads what another has written here also sees all that the other wrote before.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, overload

from tabular_rl.arrays import Ints
from tabular_rl.jit.compiling import numba_options, track_source

_OPTIONS = {"forceinline": True, **numba_options(allocates=False, reorder=False)}
_ORDERING = "seq_cst"


def load(array: Ints, index: int) -> int:
    """Like `compare_and_swap`, it is atomic only in a kernel."""
    return int(array[index])


def compare_and_swap(array: Ints, index: int, old: int, new: int) -> bool:
    """Writes `new` if the entry is `old`, and returns whether it was."""
    if array[index] != old:
        return False
    array[index] = new
    return True


track_source(load, load)
track_source(compare_and_swap, compare_and_swap)


@overload(load, jit_options=_OPTIONS)  # type: ignore[untyped-decorator]
def _compiled_load(array: object, index: object) -> Callable[..., object]:
    def call(array: object, index: object) -> object:
        return _load_instruction(array, index)

    return call


@overload(compare_and_swap, jit_options=_OPTIONS)  # type: ignore[untyped-decorator]
def _compiled_swap(array: object, index: object, old: object, new: object) -> Callable[..., object]:
    def call(array: object, index: object, old: object, new: object) -> object:
        return _swap_instruction(array, index, old, new)

    return call


@intrinsic  # type: ignore[untyped-decorator]
def _load_instruction(typing_context: object, array: object, index: object) -> tuple[object, object]:
    def generate(context: Any, builder: ir.IRBuilder, signature: object, arguments: Sequence[ir.Value]) -> ir.Value:
        return builder.load_atomic(_address(context, builder, array, arguments), _ORDERING, align=8)

    return numba.int64(array, numba.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def _swap_instruction(
    typing_context: object, array: object, index: object, old: object, new: object
) -> tuple[object, object]:
    def generate(context: Any, builder: ir.IRBuilder, signature: object, arguments: Sequence[ir.Value]) -> ir.Value:
        found_and_swapped = builder.cmpxchg(_address(context, builder, array, arguments), *arguments[2:], _ORDERING)
        return builder.extract_value(found_and_swapped, 1)

    return numba.boolean(array, numba.intp, numba.int64, numba.int64), generate


def _address(context: Any, builder: ir.IRBuilder, array: object, arguments: Sequence[ir.Value]) -> ir.Value:
    """Of the entry that the first two arguments name. `array` is numba's type of the first."""
    return builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
