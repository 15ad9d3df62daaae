"""A disk cache for compiled code that is safe across processes and after edits.

It avoids three hazards of numba's own cache, none of which raises an error:

- All signatures and closures of a function share one index file, which is written without a lock.
- Symbols are numbered from 1 in each process, so code from two processes can share a symbol.
- Only the function's own source file is checked for edits, and not those of its callees.
"""

import itertools
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import types
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.sigutils import normalize_signature

from combband._utils.source_digest import compute_source_digest

# Compiled code depends only on its own layer and the earlier ones: `_jit`, then the import order.
# Code from any other module is never cached, because its dependencies are unknown.
CACHED_LAYERS = (
    "combband._jit",
    "combband.bounds",
    "combband.potentials",
    "combband.solvers",
    "combband.certification",
    "combband.sets",
    "combband.projection",
    "combband.learners",
    "combband.simulation",
    "combband.experiments",
)
# Types that refer to no Python code, and are identified by their names.
_PLAIN_TYPES = (
    types.Number,
    types.Boolean,
    types.NoneType,
    types.Omitted,
    types.Array,
    types.NumPyRandomGeneratorType,
)


def _compute_layer_digests() -> list[str]:
    return [compute_source_digest([layer]) for layer in CACHED_LAYERS]


_DIGESTS_AT_IMPORT = _compute_layer_digests()


def _randomise_symbol_ids() -> None:
    FunctionIdentity._unique_ids = itertools.count(secrets.randbits(62))


_randomise_symbol_ids()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_randomise_symbol_ids)


def enable_disk_cache(compiled: Any, function: Callable[..., Any]) -> None:
    """Cache `compiled`, a numba dispatcher or C callback of `function`, if that is possible."""
    with suppress(RuntimeError):  # `function` has no source file, or no directory is writable
        compiled._cache = _PerKeyCache(function)


def compute_cache_key(function: Any, argument_types: Iterable[Any]) -> str | None:
    """Identify the code that `function` compiles to, or return None if it must not be cached.

    That is so if the function, an argument type or a closure value comes from a user's code.
    """
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    if not all(isinstance(value, int | float) for value in closure):
        return None
    definitions, type_names = [function], []
    for numba_type in _walk_types(argument_types):
        if isinstance(numba_type, types.BaseNamedTuple):
            definitions.append(numba_type.instance_class)
        elif not isinstance(numba_type, (types.BaseTuple, *_PLAIN_TYPES)):
            return None
        type_names.append(str(numba_type))
    layer_indices = [_find_layer_index(definition.__module__) for definition in definitions]
    if -1 in layer_indices:
        return None
    names = [(definition.__module__, definition.__qualname__) for definition in definitions]
    return repr((_DIGESTS_AT_IMPORT[: max(layer_indices) + 1], names, type_names, closure))


def _walk_types(numba_types: Iterable[Any]) -> Iterator[Any]:
    for numba_type in numba_types:
        yield numba_type
        if isinstance(numba_type, types.BaseTuple):
            yield from _walk_types(numba_type)


def _find_layer_index(module: str) -> int:
    """Return the index in CACHED_LAYERS of the layer that contains `module`, or -1."""
    matches = (i for i, layer in enumerate(CACHED_LAYERS) if f"{module}.".startswith(f"{layer}."))
    return next(matches, -1)


class _PerKeyCache(FunctionCache):  # type: ignore[misc]
    """Each key has its own index and data files, so concurrent writers store equivalent code."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the cached code for `signature`, or None."""
        if not self._select_files(signature, target_context.codegen()):
            return None
        return super().load_overload(signature, target_context)

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store `result`, unless it has no key or the source has changed since import."""
        # After an edit during this process, the imported modules may be of either version.
        if (
            self._select_files(signature, result.codegen)
            and _compute_layer_digests() == _DIGESTS_AT_IMPORT
        ):
            super().save_overload(signature, result)

    def _select_files(self, signature: Any, codegen: Any) -> bool:
        """Switch to the files of `signature`, if it has any. numba holds its compiler lock."""
        argument_types, return_type = normalize_signature(signature)
        key = compute_cache_key(self._py_func, argument_types)
        if key is None:
            return False
        versions = numba.__version__, llvmlite.__version__, np.__version__
        digest = sha256(repr((key, return_type, codegen.magic_tuple(), versions)).encode())
        self._cache_file = IndexDataCacheFile(
            self._cache_path,
            f"{self._impl.filename_base}.{digest.hexdigest()[:24]}",
            self._impl.locator.get_source_stamp(),
        )
        return True
