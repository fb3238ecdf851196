"""A vector of float32 values that compiled code keeps in registers.

The compiler vectorises a loop over pixels only when the loops inside it have a fixed
length, and ours run over any number of channels. These few operations map to LLVM's
portable vector type instead, which becomes AVX-512, AVX2 or NEON as the processor
allows. Arithmetic operators take vectors or scalars on either side.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from .numba_hooks import emit_bounds_check

SIMD_WIDTH = 32

_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), SIMD_WIDTH)


class _SimdType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{SIMD_WIDTH}")


_SIMD_TYPE = _SimdType()


@register_model(_SimdType)
class _SimdModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _as_vector(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _SIMD_TYPE:
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    first = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _make_elementwise_codegen(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Make a code generator that passes `emit` each argument as a vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

    return generate


def _emit_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, *index_types = signature.args[:3]
    array = context.make_array(array_type)(context, builder, args[0])
    row, start = (
        context.cast(builder, value, value_type, types.intp)
        for value, value_type in zip(args[1:3], index_types, strict=True)
    )
    height, width = (builder.extract_value(array.shape, axis) for axis in (0, 1))
    if context.enable_boundscheck:
        last = builder.add(start, start.type(SIMD_WIDTH - 1))
        for index, size in ((row, height), (start, width), (last, width)):
            emit_bounds_check(context, builder, index, size)
    pointer = builder.gep(array.data, [builder.add(builder.mul(row, width), start)])
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _is_planes(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.ndim == 2 and array.layout == "C")


@intrinsic
def load(_: Any, planes: Any, row: Any, start: Any) -> Any:
    """Read ``planes[row, start:start + WIDTH]``. Only NUMBA_BOUNDSCHECK checks bounds."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _emit_address(context, builder, signature, args)
        return builder.load(address, align=4)

    return (_SIMD_TYPE(planes, row, start), generate) if _is_planes(planes) else None


@intrinsic
def store(_: Any, planes: Any, row: Any, start: Any, vector: Any) -> Any:
    """Write ``planes[row, start:start + WIDTH]``. Only NUMBA_BOUNDSCHECK checks bounds."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], _emit_address(context, builder, signature, args), align=4)

    signature = types.void(planes, row, start, _SIMD_TYPE)
    return (signature, generate) if _is_planes(planes) else None


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """Broadcast a scalar to every lane."""
    return _SIMD_TYPE(value), _make_elementwise_codegen(lambda builder, vector: vector)


def _emit_select(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Choose `then` in the lanes where ``left < right``, and `otherwise` elsewhere."""
    return _SIMD_TYPE(left, right, then, otherwise), _make_elementwise_codegen(_emit_select)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Take the lesser value in each lane, or `right` where either is NaN."""
    return _SIMD_TYPE(left, right), _make_elementwise_codegen(
        lambda b, x, y: _emit_select(b, x, y, x, y)
    )


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Take the greater value in each lane, or `right` where either is NaN."""
    return _SIMD_TYPE(left, right), _make_elementwise_codegen(
        lambda b, x, y: _emit_select(b, y, x, x, y)
    )


@intrinsic
def floor(_: Any, values: Any) -> Any:
    """Round each lane down."""

    def emit(builder: Any, vector: Any) -> Any:
        signature, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.floor.v{SIMD_WIDTH}f32"
        function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
        return builder.call(function, [vector])

    return _SIMD_TYPE(values), _make_elementwise_codegen(emit)


@intrinsic
def estimate_log2(_: Any, values: Any) -> Any:
    """Return the base-2 logarithm of positive values, linear between the powers of 2."""

    def emit(builder: Any, vector: Any) -> Any:
        bits = builder.sub(builder.bitcast(vector, _INDICES), _INDICES([127 << 23] * SIMD_WIDTH))
        return builder.fmul(builder.sitofp(bits, _VECTOR), _VECTOR([2.0**-23] * SIMD_WIDTH))

    return _SIMD_TYPE(values), _make_elementwise_codegen(emit)


def _define_operator(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(builder: Any, x: Any, y: Any) -> Any:
            return getattr(builder, instruction)(x, y, flags=("contract",))

        return _SIMD_TYPE(left, right), _make_elementwise_codegen(emit)

    def select_overload(left, right):  # type: ignore[no-untyped-def]  # Must match the lambda.
        return (lambda left, right: apply(left, right)) if _SIMD_TYPE in (left, right) else None

    for python_operator in operators:
        overload(python_operator)(select_overload)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)
