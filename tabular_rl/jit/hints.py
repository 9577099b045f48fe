"""Hints to the processor and the compiler, which numba does not offer. They change no result."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload

from tabular_rl.jit.compiling import numba_options, track_source

# The arguments of llvm.prefetch, after the address.
_FOR_READING = 0
_KEEP_IN_ALL_CACHE_LEVELS = 3
_DATA_CACHE = 1

_OPTIONS = {"forceinline": True, **numba_options(allocates=False, reorder=False)}


def prefetch(array: object, index: int | np.integer) -> None:
    """In a kernel, starts loading `array[index]` into the cache. Any index is harmless. As Python, it does nothing."""


track_source(prefetch, prefetch)


@overload(prefetch, jit_options=_OPTIONS)  # type: ignore[untyped-decorator]
def _compiled_prefetch(array: object, index: object) -> Callable[[object, object], None]:
    def call(array: object, index: object) -> None:
        _prefetch_instruction(array, index)

    return call


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_instruction(typing_context: object, array: object, index: object) -> tuple[object, object]:
    """Takes numba's types of the arguments. Returns the signature, and a function that emits the instruction."""

    def generate(context: Any, builder: ir.IRBuilder, signature: object, arguments: Sequence[ir.Value]) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, numba.intp)
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        address = builder.bitcast(builder.gep(data, [offset]), pointer)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        builder.call(function, [address, word(_FOR_READING), word(_KEEP_IN_ALL_CACHE_LEVELS), word(_DATA_CACHE)])

    return numba.void(array, index), generate


def next_index(index: np.uint64) -> np.uint64:
    """`index + 1`, in a way that hides a loop's length from the compiler.

    It would otherwise unroll the loop, and then a loop over a few entries takes up to half as long again.
    """
    return index + np.uint64(1)


track_source(next_index, next_index)


@overload(next_index, jit_options=_OPTIONS)  # type: ignore[untyped-decorator]
def _compiled_next_index(index: object) -> Callable[[object], object]:
    def call(index: object) -> object:
        return _hidden_increment(index)

    return call


@intrinsic  # type: ignore[untyped-decorator]
def _hidden_increment(typing_context: object, index: object) -> tuple[object, object]:
    def generate(context: object, builder: ir.IRBuilder, signature: object, arguments: Sequence[ir.Value]) -> ir.Value:
        word = ir.IntType(64)
        # Assembly with no instruction, whose output is the register of its input.
        return builder.asm(ir.FunctionType(word, [word]), "", "=r,0", [builder.add(arguments[0], word(1))], False)

    return numba.uint64(numba.uint64), generate
