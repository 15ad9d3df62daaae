"""Pass arrays and a generator to compiled code as non-owning views.

Reference counting and unboxing would cost more than a round. The caller must keep the originals
alive.
"""

from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from combband._jit.decorators import jit_cached
from combband._utils.typing import IndexArray

_GENERATOR_TYPE = numba.typeof(np.random.default_rng(0))
_WORD_COUNT = 16


def _clear_meminfo(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    if isinstance(numba_type, numba.types.Array) or numba_type == _GENERATOR_TYPE:
        fields = cgutils.create_struct_proxy(numba_type)(context, builder, value=value)
        fields.meminfo = cgutils.get_null_value(fields.meminfo.type)
        return fields._getvalue()
    for i, field in enumerate(numba_type if isinstance(numba_type, numba.types.BaseTuple) else ()):
        element = _clear_meminfo(context, builder, field, builder.extract_value(value, i))
        value = builder.insert_value(value, element, i)
    return value


def _get_generator_pointer(context: Any, builder: Any, numba_type: Any, words: Any) -> Any:
    layout = context.get_value_type(_GENERATOR_TYPE)
    if context.get_abi_sizeof(layout) > 8 * _WORD_COUNT:
        raise TypeError(
            f"Numba {numba.__version__} stores a generator in more than {_WORD_COUNT} words."
        )
    data = context.make_array(numba_type)(context, builder, words).data
    return builder.bitcast(data, layout.as_pointer())


def _define_strip_refcounts(typing_context: Any, numba_type: Any) -> Any:
    """Return the same value with no reference counts, which are atomic and therefore slow."""
    return numba_type(numba_type), lambda context, builder, _, args: _clear_meminfo(
        context, builder, numba_type, args[0]
    )


def _define_store_generator(typing_context: Any, rng: Any, words: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> None:
        value = _clear_meminfo(context, builder, rng, args[0])
        builder.store(value, _get_generator_pointer(context, builder, words, args[1]))

    return numba.void(rng, words), generate_code


def _define_unpack_generator(typing_context: Any, words: Any) -> Any:
    """Return the generator that `pack_generator` received."""

    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_get_generator_pointer(context, builder, words, args[0]))

    return _GENERATOR_TYPE(words), generate_code


strip_refcounts, _store_generator, unpack_generator = map(
    intrinsic, (_define_strip_refcounts, _define_store_generator, _define_unpack_generator)
)


@jit_cached
def pack_generator(rng: np.random.Generator) -> IndexArray:
    """Return the native representation of `rng`, which takes microseconds to unbox."""
    words = np.empty(_WORD_COUNT, np.int64)
    _store_generator(rng, words)
    return words
