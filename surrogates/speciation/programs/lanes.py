"""One float64 for each of several cells, and the few operations on it that the interpreter needs.

LLVM maps the vector to whatever SIMD registers the processor has. Each operation takes floats too, which
stand for the same number in every lane. All of them follow IEEE 754, but for fusing a product with a sum.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16

compiled: Any = functools.partial(numba.njit, _nrt=False, error_model="numpy")
"""For code on lanes, which allocates nothing and raises nothing."""

_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_FRACTION_BITS = 52
_intrinsic: Any = extending.intrinsic  # It drops the first parameter, which its type hints do not say.


class LanesType(types.Type):
    """Numba's name for the vector."""


_LANES = LanesType("Float64Lanes")
extending.register_model(LanesType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _FLOATS)
)


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _lanewise(emit: Callable[..., Any]) -> Any:
    """An operation on any number of vectors or floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(
            builder, *(_spread(builder, value) for value in cgutils.unpack_tuple(builder, arguments[0]))
        )

    return _intrinsic(lambda typing, *kinds: (_LANES(types.StarArgTuple.from_types(kinds)), generate))


def _of_llvm(name: str) -> Any:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64"), values
        )

    return _lanewise(emit)


def _choice(comparison: str) -> Any:
    return _lanewise(
        lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered(comparison, a, b), yes, no)
    )


def _on_bits(operation: Callable[..., Any], operand: int) -> Any:
    return _lanewise(
        lambda builder, x: builder.bitcast(
            operation(builder, builder.bitcast(x, _BITS), _BITS(operand)), _FLOATS
        )
    )


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.uintp)
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [row])


@_intrinsic
def load(typing: Any, work: Any, row: Any) -> Any:
    """A row of an array shaped (rows, LANES), unchecked."""
    return _LANES(work, row), lambda *call: call[1].load(_address(*call), align=8, typ=_FLOATS)


@_intrinsic
def store(typing: Any, work: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.none(work, row, _LANES), generate


spread = _lanewise(lambda builder, x: x)
add = _lanewise(ir.IRBuilder.fadd)
multiply = _lanewise(ir.IRBuilder.fmul)
divide = _lanewise(ir.IRBuilder.fdiv)
multiply_add = _of_llvm("fmuladd")
absolute = _of_llvm("fabs")
square_root = _of_llvm("sqrt")
round_down = _of_llvm("floor")
if_less = _choice("<")
"""if_less(a, b, yes, no)"""
if_equal = _choice("==")
low_bits_as_exponent = _on_bits(ir.IRBuilder.shl, _FRACTION_BITS)
exponent_as_low_bits = _lanewise(
    lambda builder, x: builder.bitcast(
        builder.or_(
            builder.lshr(builder.bitcast(x, _BITS), _BITS(_FRACTION_BITS)),
            builder.bitcast(_FLOATS(2.0**_FRACTION_BITS), _BITS),
        ),
        _FLOATS,
    )
)
"""2^52 plus the biased exponent of a positive number."""
