"""Keep Ctrl-C a KeyboardInterrupt when an array passes from compiled code to Python.

Numba looks up the array's type by calling the Python function `_numba_unpickle`. A pending signal's
handler runs there, and numba does not check for its exception. The result is a SystemError or, in a
callback, a TypeError about missing arguments.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from numba.core import serialize

# The function is already memoised. A hit in this cache runs no bytecode, and so no signal handler.
serialize._numba_unpickle = cache(serialize._numba_unpickle)


@contextmanager
def restore_keyboard_interrupt() -> Iterator[None]:
    """Raise the KeyboardInterrupt that caused a SystemError.

    The cache above does not prevent one on a miss, or if numba ran before this module was imported.
    """
    try:
        yield
    except SystemError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise
