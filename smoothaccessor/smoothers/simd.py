"""The LLVM code behind the arithmetic and the instructions of `lanes`.

Each public function defines an instruction: given the types of its arguments, it returns a signature and a
generator of code. Callers leave out its first argument.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .lanes import LANES

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_FOUR = ir.VectorType(ir.DoubleType(), 4)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _broadcast(builder: Any, number: Any, vector: Any) -> Any:
    in_first_lane = builder.insert_element(vector(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(
        in_first_lane, vector(None), ir.VectorType(ir.IntType(32), vector.count)(None)
    )


def _as_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _lanes:
        return value
    return _broadcast(builder, context.cast(builder, value, numba_type, types.float64), _FLOATS)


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


def _address(context: Any, builder: Any, vector: Any, array_type: Any, array: Any, *index: Any) -> Any:
    """Point to the vector that begins at an index. Those of the last axes may be left out, and are 0."""
    view = context.make_array(array_type)(context, builder, array)
    whole = [*index, *[index[0].type(0)] * (array_type.ndim - len(index))]
    first = cgutils.get_item_pointer(
        context, builder, array_type, view, whole, False, context.enable_boundscheck
    )
    return builder.bitcast(first, vector.as_pointer())


def _lanes_address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, field: Any) -> Any:
    column = builder.mul(field, field.type(LANES)) if array_type.ndim == 2 else field
    return _address(context, builder, _FLOATS, array_type, array, row, column)


def spread(typing: Any, number: Any) -> Any:
    """Put one number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], number)

    return _lanes(number), generate


def load(typing: Any, array: Any, row: Any, field: Any) -> Any:
    """Read `array[row, field, :]`; of a matrix, that block of `LANES` columns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_lanes_address(context, builder, array, *values), align=8)

    return _lanes(array, types.intp, types.intp), generate


def store(typing: Any, array: Any, row: Any, field: Any, lanes: Any) -> Any:
    """Write what `load` reads."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _lanes_address(context, builder, array, *values[:3]), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, _lanes), generate


def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Take `then` in the lanes where `left < right`, and `otherwise` in the others."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return _lanes(_lanes, _lanes, _lanes, _lanes), generate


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


def add_four(
    typing: Any, target: Any, row: Any, column: Any, scale: Any, source: Any, source_row: Any
) -> Any:
    """Add `scale * source[source_row, :4]` to `target[row, column:column + 4]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        to = _address(context, builder, _FOUR, target, *values[:3])
        added = builder.load(_address(context, builder, _FOUR, source, *values[4:]), align=8)
        product = builder.fmul(_broadcast(builder, values[3], _FOUR), added, flags=("contract",))
        builder.store(builder.fadd(builder.load(to, align=8), product, flags=("contract",)), to, align=8)
        return context.get_dummy_value()

    return types.none(target, types.intp, types.intp, types.float64, source, types.intp), generate
