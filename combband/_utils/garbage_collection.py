"""The one policy for Python's cyclic garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic collector inside the block. Reference counting still frees objects.

    Proofs and searches allocate millions of small objects and retain most of them. Collections
    would free little, take a third of the time, and overrun deadlines.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
