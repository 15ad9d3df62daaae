"""Log records that explain why a call is slow."""

import logging
import sys
import time
from threading import Timer

_LOGGER = logging.getLogger("combband")


class WaitNotice:
    """Logs `message` once, when the time between `start` and `stop` calls totals `delay` seconds.

    The record has the level WARNING, which Python prints on standard error by default. If the
    level INFO is enabled, the record has that level and there is no delay. Calls may be nested;
    the caller must serialise them.
    """

    def __init__(self, message: str, delay: float) -> None:
        self._message, self._remaining_seconds = message, delay
        self._is_logged = False
        self._depth, self._start_time = 0, 0.0
        self._timer: Timer | None = None

    def start(self) -> None:
        """Begin a wait."""
        self._depth += 1
        if self._depth > 1 or self._is_logged:
            return
        if _LOGGER.isEnabledFor(logging.INFO):
            self._log_message(logging.INFO)
            return
        self._start_time = time.monotonic()
        self._timer = Timer(self._remaining_seconds, self._log_message, [logging.WARNING])
        self._timer.daemon = True
        self._timer.start()

    def stop(self) -> None:
        """End the wait that the matching `start` began."""
        self._depth -= 1
        if self._depth == 0 and self._timer:
            self._timer.cancel()
            self._timer.join()
            self._timer = None
            self._remaining_seconds -= time.monotonic() - self._start_time

    def _log_message(self, level: int) -> None:
        self._is_logged = True
        _LOGGER.log(level, self._message)


def get_level() -> int:
    """Return the lowest of INFO and WARNING that is logged, or else ERROR."""
    return next(filter(_LOGGER.isEnabledFor, (logging.INFO, logging.WARNING)), logging.ERROR)


def enable_logging(level: int = logging.INFO) -> None:
    """Send this process's log records of at least `level` to standard error."""
    erase_line = "\r\x1b[K" if sys.stderr.isatty() else ""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{erase_line}%(message)s"))
    _LOGGER.handlers = [handler]
    _LOGGER.setLevel(level)
