"""Local worker processes: initialisation, shutdown and failure."""

import os
import time
from multiprocessing import active_children
from multiprocessing.connection import wait

import pytest

from combband._utils import parallel


def test_pool_runs_tasks_in_a_child_process():
    with parallel.open_process_pool(1) as pool:
        assert pool.submit(os.getppid).result() == os.getpid()


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_pool_kills_busy_worker_and_discards_queued_tasks():
    with parallel.open_process_pool(1) as pool:
        worker_pid = pool.submit(os.getpid).result()
        (worker,) = (child for child in active_children() if child.pid == worker_pid)
        for _ in range(300):
            pool.submit(time.sleep, 3600)
    assert wait([worker.sentinel], timeout=60)


def test_terminated_worker_raises_child_process_error():
    with pytest.raises(ChildProcessError), parallel.open_process_pool(1) as pool:
        pool.submit(os._exit, 1).result()
    with pytest.raises(ChildProcessError):
        list(parallel.run_locally(lambda _, status: os._exit(status), [(None, 1), (None, 1)], 2))
