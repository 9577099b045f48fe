"""Calls a compiled step function by its address, so that one cached kernel serves every model.

A sampler is the C function `double sample(int64 state, int64 action, double draw, int64 *out)`. It returns the reward,
and writes the next state and whether the episode terminates to `out`.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence

import numba
from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.cgutils import alloca_once
from numba.extending import intrinsic, overload

from tabular_rl.jit.compiling import numba_options, track_source

Drawn = tuple[int, float, bool]

_Out = ctypes.c_int64 * 2
_Sampler = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.c_int64, ctypes.c_double, ctypes.c_void_p)
_sampler_at = functools.lru_cache(_Sampler)
_OPTIONS = {"forceinline": True, **numba_options(allocates=False, reorder=False)}


def call_sampler(address: int, state: int, action: int, draw: float) -> Drawn:
    """The next state, the reward and whether the episode terminates, in a kernel or as Python. Nothing is checked."""
    out = _Out()
    reward = _sampler_at(address)(state, action, draw, out)
    return out[0], reward, out[1] != 0


track_source(call_sampler, call_sampler)


@overload(call_sampler, jit_options=_OPTIONS)  # type: ignore[untyped-decorator]
def _compiled_call(address: int, state: int, action: int, draw: float) -> Callable[[int, int, int, float], Drawn]:
    def call(address: int, state: int, action: int, draw: float) -> Drawn:
        next_state, reward, terminated = _call_instruction(address, state, action, draw)
        return next_state, reward, terminated != 0

    return call


@intrinsic  # type: ignore[untyped-decorator]
def _call_instruction(
    typing_context: object, address: object, state: object, action: object, draw: object
) -> tuple[object, object]:
    """Returns the signature, to which numba converts the arguments, and a function that emits the call."""
    result = numba.types.Tuple((numba.int64, numba.float64, numba.int64))

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: object, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        integer, double = ir.IntType(64), ir.DoubleType()
        function_type = ir.FunctionType(double, [integer, integer, double, integer.as_pointer()])
        function = builder.inttoptr(arguments[0], ir.PointerType(function_type))
        out = alloca_once(builder, integer, size=2)
        reward = builder.call(function, [*arguments[1:], out])
        next_state, terminated = (builder.load(builder.gep(out, [integer(place)])) for place in range(2))
        return context.make_tuple(builder, result, [next_state, reward, terminated])

    return result(numba.int64, numba.int64, numba.int64, numba.float64), generate
