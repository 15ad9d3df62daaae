"""Exclusive access to python-flint's precision, which all threads of a process share."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

from flint import ctx

_PRECISION_LOCK = RLock()


@contextmanager
def use_precision(bits: int) -> Iterator[None]:
    """Lock the process-wide precision, set it to `bits`, and restore it on exit."""
    with _PRECISION_LOCK, ctx.workprec(bits):
        yield
