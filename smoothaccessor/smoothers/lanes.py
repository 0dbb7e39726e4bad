"""Sixteen floats that compiled code treats as one number.

A step of the filter is a chain of dependent operations, so its speed comes from running many filters side by
side. A `Lanes` value is an LLVM vector, which stays in SIMD registers on any processor, and the formulas that
use it read as if they were scalar. Lanes rest in the last axis of a three-dimensional array.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from .compiled import Function

LANES = 16
Lanes = Any
"""`LANES` floats. Arithmetic mixes them with plain numbers."""

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)


def formula(function: Function) -> Function:
    """Compile a function of floats or of lanes into each of its callers. It may not allocate."""
    options = {"fastmath": {"contract", "nsz"}, "error_model": "numpy", "forceinline": True, "_nrt": False}
    return register_jitable(no_cfunc_wrapper=True, **options)(function)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _as_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _lanes:
        return value
    number = context.cast(builder, value, numba_type, types.float64)
    in_first_lane = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(in_first_lane, _FLOATS(None), ir.VectorType(ir.IntType(32), LANES)(None))


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Any:
        return lambda left, right: _lanes if _lanes in (left, right) else None

    @lower_builtin(operation, _LanesType, _LanesType)
    @lower_builtin(operation, _LanesType, types.Number)
    @lower_builtin(operation, types.Number, _LanesType)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = (_as_vector(context, builder, *each) for each in zip(values, signature.args, strict=True))
        return getattr(builder, instruction)(*operands, flags=("contract", "nsz"))


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, field: Any) -> Any:
    view = context.make_array(array_type)(context, builder, array)
    index = [row, field, row.type(0)]
    first = cgutils.get_item_pointer(
        context, builder, array_type, view, index, False, context.enable_boundscheck
    )
    return builder.bitcast(first, _FLOATS.as_pointer())


def _instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function by the code that it generates. Callers leave out its first argument."""
    return cast(Callable[..., Any], intrinsic(definition))


@_instruction
def spread(typing: Any, number: Any) -> Any:
    """Put one number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], number)

    return _lanes(number), generate


@_instruction
def load(typing: Any, array: Any, row: Any, field: Any) -> Any:
    """Read `array[row, field, :]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8)

    return _lanes(array, types.intp, types.intp), generate


@_instruction
def store(typing: Any, array: Any, row: Any, field: Any, lanes: Any) -> Any:
    """Write `array[row, field, :]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _address(context, builder, array, *values[:3]), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, _lanes), generate


@_instruction
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Take `then` in the lanes where `left < right`, and `otherwise` in the others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return _lanes(_lanes, _lanes, _lanes, _lanes), generate


@_instruction
def split_exponent(typing: Any, lanes: Any) -> Any:
    """Write positive lanes as `mantissa * 2**exponent`, with the mantissa in [1, 2)."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def each(bits: int) -> Any:
            return _BITS([bits] * LANES)

        bits = builder.bitcast(values[0], _BITS)
        mantissa = builder.or_(builder.and_(bits, each((1 << 52) - 1)), each(1023 << 52))
        # Read as the low bits of 2**52, the exponent becomes a float without an instruction that AVX2 lacks.
        shifted = builder.bitcast(builder.or_(builder.lshr(bits, each(52)), each((1023 + 52) << 52)), _FLOATS)
        exponent = builder.fsub(shifted, _FLOATS([2.0**52 + 1023] * LANES))
        return context.make_tuple(
            builder, signature.return_type, [builder.bitcast(mantissa, _FLOATS), exponent]
        )

    return types.UniTuple(_lanes, 2)(lanes), generate
