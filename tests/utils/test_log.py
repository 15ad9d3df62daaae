import logging
import subprocess
import sys
from types import SimpleNamespace

import pytest

from combband._utils import log

COMPILATION_SCRIPT = """
import logging, time
from types import SimpleNamespace
from numba.core import event
from combband._jit import decorators
{configuration}
data = dict(dispatcher=SimpleNamespace(py_func=decorators.jit_cached))
for _ in range(2):
    with event.trigger_event("numba:compile", data=data):
        time.sleep(1.5)
"""


class ManualTimer:
    """A timer that expires only when the test calls `expire`."""

    def __init__(self, interval, function, arguments):
        self.interval, self.is_cancelled = interval, False
        self.expire = lambda: function(*arguments)
        self.start = self.join = lambda: None

    def cancel(self):
        self.is_cancelled = True


@pytest.fixture
def timers(monkeypatch):
    created = []

    def create_timer(*arguments):
        created.append(ManualTimer(*arguments))
        return created[-1]

    monkeypatch.setattr(log, "Timer", create_timer)
    return created


def test_nested_and_consecutive_waits_share_one_delay(timers, caplog, monkeypatch):
    caplog.set_level(logging.WARNING, "combband")
    times = iter([10, 11.5, 50, 51])
    monkeypatch.setattr(log, "time", SimpleNamespace(monotonic=lambda: next(times)))
    notice = log.WaitNotice("slow", delay=2)
    for action in (notice.start, notice.start, notice.stop, notice.stop, notice.start):
        action()
    assert [(t.interval, t.is_cancelled) for t in timers] == [(2, True), (0.5, False)]
    assert not caplog.records
    timers[-1].expire()
    notice.stop()
    notice.start()
    assert len(timers) == 2
    assert caplog.record_tuples == [("combband", logging.WARNING, "slow")]


def test_level_info_logs_immediately_and_once(timers, caplog):
    caplog.set_level(logging.INFO, "combband")
    notice = log.WaitNotice("slow", delay=2)
    for action in (notice.start, notice.stop) * 2:
        action()
    assert (timers, caplog.record_tuples) == ([], [("combband", logging.INFO, "slow")])


@pytest.mark.parametrize(
    ("configuration", "expected_count"),
    [("", 1), ("logging.getLogger('combband').setLevel(logging.ERROR)", 0)],
)
def test_long_compilation_is_announced_unless_silenced(configuration, expected_count):
    command = [sys.executable, "-c", COMPILATION_SCRIPT.format(configuration=configuration)]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (process.stdout, process.stderr.count("Compiling")) == ("", expected_count)
