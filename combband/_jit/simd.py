"""LLVM vector intrinsics for systematic sampling, whose running total prevents vectorisation."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from combband._utils.typing import BitArray, FloatArray, Index32Array

VECTOR_WIDTH = 8
FIXED_POINT_ONE = 2**52  # 1 in fixed point
_INT64_VECTOR, _INT32_VECTOR = (ir.VectorType(ir.IntType(bits), VECTOR_WIDTH) for bits in (64, 32))


def _get_vector_pointer(context: Any, builder: Any, value_type: Any, array: Any, first: Any) -> Any:
    """Return a vector pointer to array[first : first + VECTOR_WIDTH]."""
    start = builder.gep(context.make_array(value_type)(context, builder, array).data, [first])
    vector = ir.VectorType(context.get_data_type(value_type.dtype), VECTOR_WIDTH)
    return builder.bitcast(start, vector.as_pointer())


def _broadcast_scalar(builder: Any, value_type: Any, value: Any) -> Any:
    first = builder.insert_element(value_type(None), value, _INT32_VECTOR.element(0))
    return builder.shuffle_vector(first, first, _INT32_VECTOR(None))


def _define_find_crossings(typing_context: Any, x: Any, first: Any, total: Any) -> Any:
    """Add a vector of lengths to `total`. Return it, and a mask of those crossing an integer."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_get_vector_pointer(context, builder, x, *arguments[:2]), align=8)
        # The floats from 1 to 2 are evenly spaced, and so are their bit patterns.
        one, zero = values.type([1.0] * VECTOR_WIDTH), _INT64_VECTOR(None)
        shifted = builder.bitcast(builder.fadd(values, one), _INT64_VECTOR)
        ends = lengths = builder.sub(shifted, builder.bitcast(one, _INT64_VECTOR))
        for step in 1, 2, 4:
            shuffle_mask = _INT32_VECTOR(
                [k - step if k >= step else VECTOR_WIDTH for k in range(VECTOR_WIDTH)]
            )
            ends = builder.add(ends, builder.shuffle_vector(ends, zero, shuffle_mask))
        total = builder.add(
            arguments[2], builder.extract_element(ends, _INT32_VECTOR.element(VECTOR_WIDTH - 1))
        )
        ends = builder.add(ends, _broadcast_scalar(builder, _INT64_VECTOR, arguments[2]))
        # No length exceeds 1, so an integer is crossed exactly when the units bit changes.
        changed = builder.xor(ends, builder.sub(ends, lengths))
        crossed = builder.icmp_unsigned(
            "!=", builder.and_(changed, _INT64_VECTOR([FIXED_POINT_ONE] * VECTOR_WIDTH)), zero
        )
        bits = builder.bitcast(crossed, ir.IntType(VECTOR_WIDTH))
        return context.make_tuple(builder, signature.return_type, [total, bits])

    return numba.types.Tuple((numba.int64, numba.uint8))(x, numba.int64, numba.int64), generate_code


def _define_copy_vector(
    typing_context: Any, target: Any, target_index: Any, source: Any, source_index: Any, shift: Any
) -> Any:
    """Copy one vector from `source` to `target`, adding `shift` to each element."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = builder.load(_get_vector_pointer(context, builder, source, *arguments[2:4]), align=1)
        shifted = builder.add(
            builder.zext(row, _INT32_VECTOR),
            _broadcast_scalar(builder, _INT32_VECTOR, arguments[4]),
        )
        builder.store(
            shifted, _get_vector_pointer(context, builder, target, *arguments[:2]), align=4
        )

    return numba.void(target, numba.int64, source, numba.int64, numba.int32), generate_code


find_crossings: Callable[[FloatArray, int, int], tuple[int, int]] = intrinsic(
    _define_find_crossings
)
copy_vector: Callable[[Index32Array, int, BitArray, int, int], None] = intrinsic(
    _define_copy_vector
)
