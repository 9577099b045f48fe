"""Vectors of single-precision numbers that kernels keep in registers, with one Gibbs chain in each lane.

Numba would keep a running sum for each chain in memory, which halves the sampler's speed on dense graphs. These few
operations compile to whatever vector instructions the processor has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from tabular_rl.jit import IS_INTERPRETED, track_source


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes({width})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.FloatType(), lanes.width))


def _store_as_python(numbers: Any, array: Any, index: Any) -> None:
    array[index:][: len(numbers)] = numbers


# What each operation means, on float32 arrays. These run when NUMBA_DISABLE_JIT=1.
_AS_PYTHON: dict[str, Callable[..., Any]] = {
    "splat": lambda number, width: np.full(width, number, np.float32),
    "add": np.add,
    "add_scaled": lambda total, scale, array, index: total + np.float32(scale) * array[index:][: len(total)],
    "add_looked_up": lambda total, offsets, table, index: total + table[index:][offsets.astype(np.intp)],
    "is_positive": lambda numbers: (numbers > 0).astype(np.float32),
    "store": _store_as_python,
}


def _operation(definition: Callable[..., Any]) -> Any:
    if IS_INTERPRETED:
        return _AS_PYTHON[definition.__name__]
    return track_source(intrinsic(prefer_literal=True)(definition), definition)


def _splat(builder: Any, number: Any, width: int) -> Any:
    vector = builder.insert_element(ir.VectorType(number.type, width)(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), width)([0] * width))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, place: int) -> Any:
    """Of `array[index]`, where those two are the arguments at `place`."""
    data = context.make_array(signature.args[place])(context, builder, arguments[place]).data
    return builder.gep(data, [context.cast(builder, arguments[place + 1], signature.args[place + 1], types.intp)])


def _load(builder: Any, address: Any, vector_type: Any) -> Any:
    return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=4)


@_operation
def splat(typing: Any, number: Any, width: Any) -> Any:
    """`splat(number, WIDTH)`: the number in every lane."""
    if not isinstance(width, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _splat(builder, arguments[0], width.literal_value)

    return Lanes(width.literal_value)(types.float32, width), generate


@_operation
def add(typing: Any, left: Any, right: Any) -> Any:
    return left(left, right), lambda context, builder, signature, arguments: builder.fadd(*arguments)


@_operation
def add_scaled(typing: Any, total: Any, scale: Any, array: Any, index: Any) -> Any:
    """`total + scale * array[index:index + width]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loaded = _load(builder, _address(context, builder, signature, arguments, 2), arguments[0].type)
        product = builder.fmul(_splat(builder, arguments[1], total.width), loaded, flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return total(total, types.float32, array, index), generate


@_operation
def add_looked_up(typing: Any, total: Any, offsets: Any, table: Any, index: Any) -> Any:
    """`total + table[index + offsets]`, for offsets that are whole numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, word = _address(context, builder, signature, arguments, 2), ir.IntType(32)
        places, found = builder.fptosi(arguments[1], ir.VectorType(word, total.width)), arguments[0].type(ir.Undefined)
        for lane in map(word, range(total.width)):
            entry = builder.load(builder.gep(first, [builder.extract_element(places, lane)]))
            found = builder.insert_element(found, entry, lane)
        return builder.fadd(arguments[0], found)

    return total(total, offsets, table, index), generate


@_operation
def is_positive(typing: Any, numbers: Any) -> Any:
    """1 in each lane that is above 0, and 0 in the others."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero, one = (arguments[0].type([value] * numbers.width) for value in (0.0, 1.0))
        return builder.select(builder.fcmp_ordered(">", arguments[0], zero), one, zero)

    return numbers(numbers), generate


@_operation
def store(typing: Any, numbers: Any, array: Any, index: Any) -> Any:
    """`array[index:index + width] = numbers`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, 1)
        builder.store(arguments[0], builder.bitcast(address, arguments[0].type.as_pointer()), align=4)

    return types.void(numbers, array, index), generate
