"""An experiment's progress, including that of the runs that workers are still computing."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event, Lock, Thread

REPORT_INTERVAL_SECONDS = 0.5

# Receives the name of a run, and the fraction of its rounds that are complete.
type FractionReporter = Callable[[str, float], object]
# Receives the number of completed runs, which may be fractional, and the total.
type ProgressCallback = Callable[[float, int], object]


class ProgressTracker:
    """Sums the progress of the runs, and calls `callback` from one thread at a time."""

    def __init__(self, callback: ProgressCallback, stored_count: int, total: int) -> None:
        self._callback, self._stored_count, self._total = callback, stored_count, total
        self._fractions: dict[str, float] = {}
        self._completed_names: set[str] = set()
        self._lock = Lock()
        self._error: Exception | None = None
        callback(stored_count, total)

    def record_fraction(self, name: str, fraction: float) -> None:
        """Record a run's progress. It is ignored if out of date, as on a rescheduled run."""
        with self._lock:
            if name not in self._completed_names and self._fractions.get(name, 0) < fraction < 1:
                self._fractions[name] = fraction
                self._call_back()

    def record_fraction_in_background(self, name: str, fraction: float) -> None:
        """Like `record_fraction`, but leave any exception for `record_completion` to raise."""
        try:
            self.record_fraction(name, fraction)
        except Exception as error:
            self._error = error

    def record_completion(self, name: str) -> None:
        """Record that a run has been stored."""
        if self._error is not None:
            raise self._error
        with self._lock:
            self._completed_names.add(name)
            self._fractions.pop(name, None)
            self._call_back()

    def _call_back(self) -> None:
        stored_count = self._stored_count + len(self._completed_names)
        self._callback(stored_count + sum(self._fractions.values()), self._total)


def make_round_callback(report: FractionReporter, name: str, horizon: int) -> Callable[[int], None]:
    """Return the `progress` of `simulate_run`, which reports at most once in each interval."""
    due_time = math.nan  # set after the first round, so that compilation does not count

    def report_rounds(round_count: int) -> None:
        nonlocal due_time
        if not (now := time.monotonic()) < due_time:
            if not math.isnan(due_time):
                report(name, round_count / horizon)
            due_time = now + REPORT_INTERVAL_SECONDS

    return report_rounds


@contextmanager
def open_progress_file(path: Path, tracker: ProgressTracker) -> Iterator[FractionReporter]:
    """Yield a reporter for local workers, which appends to a file that a thread reads."""
    is_stopped = Event()

    def read_reports() -> None:
        unread = ""
        while not is_stopped.wait(REPORT_INTERVAL_SECONDS / 2):
            *lines, unread = (unread + file.read()).split("\n")
            for name, fraction in map(str.split, lines):
                tracker.record_fraction_in_background(name, float(fraction))

    with path.open("w+", encoding="ascii") as file:
        thread = Thread(target=read_reports, daemon=True)
        thread.start()
        try:
            yield partial(_append_report, path.absolute())
        finally:
            is_stopped.set()
            thread.join()
            file.close()
            path.unlink()


def _append_report(path: Path, name: str, fraction: float) -> None:
    with path.open("a", encoding="ascii") as file:
        file.write(f"{name} {fraction}\n")
