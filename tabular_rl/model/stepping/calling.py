"""Lets a kernel that is cached on disk call a function that was compiled for one model."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, overload

from tabular_rl.jit import track_source

Address = int | Callable[..., int]
"""Where a compiled function's code is. With `NUMBA_DISABLE_JIT=1`, the function itself."""

RAISED = -1
"""The result of a call that raised an exception."""


def call(address: Address, arguments: tuple[object, ...]) -> int:
    """Calls a function that takes integers and pointers, for which arrays are given, and returns an integer."""
    assert callable(address)
    try:
        return address(*arguments)
    except Exception:
        return RAISED


track_source(call, call)


@overload(call, jit_options={"forceinline": True, "_nrt": False})  # type: ignore[untyped-decorator]
def _compiled_call(address: object, arguments: object) -> Callable[[object, object], object]:
    def forward(address: object, arguments: object) -> object:
        return _call_instruction(address, arguments)

    return forward


@intrinsic  # type: ignore[untyped-decorator]
def _call_instruction(typing_context: Context, address: types.Type, arguments: types.Type) -> tuple[Signature, object]:
    """Uses numba's own calling convention, since unlike C's it says whether the function raised."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, given: Sequence[ir.Value]) -> ir.Value:
        kinds, values = [], []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, given[1]), strict=True):
            if isinstance(kind, types.Array):
                kinds.append(types.CPointer(kind.dtype))
                values.append(context.make_array(kind)(context, builder, value).data)
            else:
                kinds.append(types.int64)
                values.append(context.cast(builder, value, kind, types.int64))
        function = builder.inttoptr(given[0], context.call_conv.get_function_type(types.int64, kinds).as_pointer())
        status, result = context.call_conv.call_function(builder, function, types.int64, kinds, values)
        return builder.select(status.is_error, result.type(RAISED), result)

    return types.int64(address, arguments), generate
