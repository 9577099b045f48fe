"""`Decoder` and `Encoder` for compiled code, written in LLVM's instructions.

As Python they would loop over tuples of mixed types, which numba refuses, and would add to each model's compiling.
"""

import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_cast, models, register_model

from tabular_rl.model.components import Components
from tabular_rl.model.stepping.spaces import NO_STATE, Decoder, Encoder

_INTEGER, _FLOAT = ir.IntType(64), ir.DoubleType()
_OUTCOME = types.Tuple([types.int64, types.float64, types.boolean])
_Typed = tuple[types.Type, ir.Value]


class _StateType(types.NamedUniTuple):  # type: ignore[misc]
    """A named tuple that mixes with plain ones, so that one branch can return its `state` and another `(x, y)`."""

    def unify(self, context: Context, other: types.Type) -> types.Type | None:
        return context.unify_pairs(types.UniTuple(self.dtype, self.count), other)


register_model(_StateType)(models.UniTupleModel)


@lower_cast(_StateType, types.BaseAnonymousTuple)  # type: ignore[untyped-decorator]
def _drop_names(
    context: BaseContext, builder: ir.IRBuilder, old: _StateType, new: types.Type, value: ir.Value
) -> object:
    return context.cast(builder, value, types.UniTuple(old.dtype, old.count), new)


def compiled_decoder(decoder: Decoder) -> object:
    """What compiled code calls in place of `decoder`."""
    values = decoder.values
    if isinstance(values, Components):
        kind = _StateType(types.int64, len(values.shape), values.named_tuple)
    else:
        kind = types.float64 if decoder.is_float else types.int64

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> ir.Value:
        (number,) = arguments
        if isinstance(values, range):
            return number
        if isinstance(values, tuple):
            table = context.make_constant_array(builder, kind[::1], np.array(values))
            return builder.load(builder.gep(context.make_array(kind[::1])(context, builder, table).data, [number]))
        components = []
        for size in reversed(values.shape):
            components.append(builder.urem(number, _INTEGER(size)))
            number = builder.udiv(number, _INTEGER(size))
        return context.make_tuple(builder, kind, components[::-1])

    def decode(typing_context: Context, number: types.Type) -> tuple[Signature, object]:
        return kind(types.int64), generate

    return intrinsic(decode)


def compiled_encoder(encoder: Encoder) -> object:
    """What compiled code calls in place of `encoder`."""

    def generate(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: Sequence[ir.Value]) -> object:
        outcome = _Reader(context, builder).outcome(encoder, (call.args[0], arguments[0]))
        return context.make_tuple(builder, _OUTCOME, outcome)

    def encode(typing_context: Context, result: types.Type) -> tuple[Signature, object]:
        return _OUTCOME(result), generate

    return intrinsic(encode)


@intrinsic  # type: ignore[untyped-decorator]
def compiled_as_floats(typing_context: Context, numbers: types.Type) -> tuple[Signature, object]:
    """A tuple such as `(0, 0.5, 0.5)` as one of floats, which a loop can index. Any other value stays as it is."""
    kind = types.UniTuple(types.float64, len(numbers)) if isinstance(numbers, types.BaseAnonymousTuple) else numbers

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, arguments: Sequence[ir.Value]) -> ir.Value:
        context.nrt.incref(builder, kind, arguments[0])
        return arguments[0]

    return kind(kind), generate


class _Reader:
    """Emits the instructions that read a step function's result. A value of the wrong type reads as a faulty one."""

    def __init__(self, context: BaseContext, builder: ir.IRBuilder) -> None:
        self._context = context
        self._builder = builder

    def outcome(self, encoder: Encoder, result: _Typed) -> list[ir.Value]:
        builder = self._builder
        parts = self._items(self._plain(result))
        if len(parts) not in (2, 3):
            return [_INTEGER(NO_STATE), _FLOAT(math.nan), cgutils.false_bit]
        reward = self._as_float(parts[1])
        terminated = cgutils.false_bit
        if len(parts) == 3:
            flag, is_flag = self._as_index(parts[2], 2, allows_floats=False)
            terminated = builder.trunc(flag, cgutils.bool_t)
            reward = builder.select(is_flag, reward, _FLOAT(math.nan))
        return [self._state_number(encoder, parts[0]), reward, terminated]

    def _state_number(self, encoder: Encoder, state: _Typed) -> ir.Value:
        builder = self._builder
        kind, count = state[0], len(encoder.shape)
        if isinstance(kind, types.List) or (isinstance(kind, types.Array) and kind.ndim == 1):
            components = self._first_items(state, count)
        else:
            components = self._items(state) or [state]
        if len(components) != count:
            return _INTEGER(NO_STATE)

        number, is_state = _INTEGER(0), cgutils.true_bit
        for place, size in zip(encoder.order(getattr(kind, "fields", ())), encoder.shape, strict=True):
            index, is_index = self._as_index(components[place], size, allows_floats=True)
            number = builder.add(builder.mul(number, _INTEGER(size)), index)
            is_state = builder.and_(is_state, is_index)
        return builder.select(is_state, number, _INTEGER(NO_STATE))

    def _plain(self, typed: _Typed) -> _Typed:
        """The value inside an optional one, which raises if it is None, or inside an array of no dimensions."""
        kind, value = typed
        if isinstance(kind, types.Optional):
            return self._plain((kind.type, self._context.cast(self._builder, value, kind, kind.type)))
        if isinstance(kind, types.Array) and kind.ndim == 0:
            data = self._context.make_array(kind)(self._context, self._builder, value).data
            return kind.dtype, self._context.unpack_value(self._builder, kind.dtype, data)
        return typed

    def _items(self, typed: _Typed) -> list[_Typed]:
        """The items of a tuple. Anything else has none."""
        kind, value = typed
        if not isinstance(kind, types.BaseTuple):
            return []
        return [self._plain(item) for item in zip(kind, cgutils.unpack_tuple(self._builder, value), strict=True)]

    def _first_items(self, sequence: _Typed, count: int) -> list[_Typed]:
        """The items of an array or a list, or NaNs unless there are `count` of them."""
        kind, value = sequence
        if not isinstance(kind.dtype, types.Integer | types.Float | types.Boolean):
            return []

        def item(items: Sequence[float], place: int, count: int) -> float:
            return float(items[place]) if len(items) == count else math.nan

        call = types.float64(kind, types.int64, types.int64)
        read = [[value, _INTEGER(place), _INTEGER(count)] for place in range(count)]
        return [(types.float64, self._context.compile_internal(self._builder, item, call, each)) for each in read]

    def _as_float(self, typed: _Typed) -> ir.Value:
        kind, value = typed
        if isinstance(kind, types.Integer | types.Float | types.Boolean):
            return self._context.cast(self._builder, value, kind, types.float64)
        return _FLOAT(math.nan)

    def _as_index(self, typed: _Typed, size: int, *, allows_floats: bool) -> tuple[ir.Value, ir.Value]:
        """A value as an integer, and whether it is a whole number from 0 to `size - 1`."""
        builder = self._builder
        kind, value = typed
        if isinstance(kind, types.Integer | types.Boolean | types.IntEnumMember):
            index = self._context.cast(builder, value, kind, types.int64)
            return index, builder.icmp_unsigned("<", index, _INTEGER(size))
        number = self._as_float(typed) if allows_floats else _FLOAT(math.nan)
        is_inside = builder.and_(
            builder.fcmp_ordered(">=", number, _FLOAT(0)), builder.fcmp_ordered("<", number, _FLOAT(size))
        )
        # Converting NaN or a huge number is undefined, so only one that is inside is converted.
        index = builder.fptosi(builder.select(is_inside, number, _FLOAT(0)), _INTEGER)
        return index, builder.fcmp_ordered("==", builder.sitofp(index, _FLOAT), number)
