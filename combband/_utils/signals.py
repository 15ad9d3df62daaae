"""SIGINT handling that leaves no orphaned worker and no partially written file."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_IS_POSIX = os.name == "posix"


@contextmanager
def _defer_interrupt() -> Iterator[None]:
    """Defer SIGINT until a short block has ended."""
    is_replaceable = (
        callable(handler := signal.getsignal(signal.SIGINT)) or handler == signal.SIG_DFL
    )
    if not is_replaceable or threading.current_thread() is not threading.main_thread():
        yield
        return
    pending_signals: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: pending_signals.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending_signals:
            signal.raise_signal(signal.SIGINT)


def write_uninterrupted(path: Path, content: bytes) -> None:
    """Write `content` to `path`, deferring SIGINT until the file is complete."""
    with _defer_interrupt():
        path.write_bytes(content)


@contextmanager
def block_worker_interrupts() -> Iterator[None]:
    """Block SIGINT in workers started in this context, until they call `watch_parent`.

    Otherwise a worker that is still importing would print a traceback.
    """
    if not _IS_POSIX:
        yield
        return
    from multiprocessing import resource_tracker

    with _defer_interrupt():
        resource_tracker.ensure_running()  # first, because starting it unblocks the signal
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def watch_parent(parent_pid: int) -> None:
    """Make this worker exit silently on SIGINT, or when the process `parent_pid` has exited."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not _IS_POSIX:
        return
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()
