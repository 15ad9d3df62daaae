"""Parallel execution, on local worker processes or on a Dask cluster."""

import os
import pickle
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import Any

from joblib import Parallel, delayed

from combband._utils import log, signals

# The arguments of one call: data that many calls share, which may be large, and an index.
type Call = tuple[Any, int]

CONNECT_TIMEOUT_SECONDS = 30


def run_locally[Result](
    function: Callable[[Any, int], Result], calls: Sequence[Call], jobs: int
) -> Generator[Result]:
    """Yield the result of each call in completion order, on `jobs` processes (-1: all cores).

    The workers are reused by later calls, which saves their imports and compiled code.
    """
    pool = Parallel(
        min(jobs, len(calls)),
        backend="loky",
        return_as="generator_unordered",
        max_nbytes=None,  # else large arrays become read-only memory maps, which numba recompiles
        **_get_worker_options(),
    )
    with _report_killed_worker():
        with signals.block_worker_interrupts():
            results = pool(delayed(function)(*call) for call in calls)
        yield from results


@contextmanager
def open_process_pool(worker_count: int) -> Iterator[Executor]:
    """Start new workers for tasks that run while this process computes, and kill them on exit.

    Unfinished tasks are discarded on exit.
    """
    # loky's executor raises in its manager thread if it is killed with tasks in its queue.
    pool = ProcessPoolExecutor(worker_count, get_context("spawn"), **_get_worker_options())
    try:
        with _report_killed_worker():
            with signals.block_worker_interrupts():
                for _ in range(worker_count):
                    pool.submit(os.getpid)  # workers start on demand
            yield pool
    finally:
        pool.kill_workers()


def _get_worker_options() -> dict[str, Any]:
    arguments = os.getpid(), log.get_level()
    return {"initializer": _initialize_worker, "initargs": arguments}


def _initialize_worker(parent_pid: int, log_level: int) -> None:
    signals.watch_parent(parent_pid)
    log.enable_logging(log_level)


@contextmanager
def _report_killed_worker() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise ChildProcessError(
            "A worker process terminated unexpectedly, possibly for lack of memory. Repeat the "
            "command; any stored results are reused."
        ) from error


def run_on_cluster[Result](
    function: Callable[[Any, int], Result],
    calls: Sequence[Call],
    address: str,
    subscriptions: Mapping[str, Callable[..., object]] | None = None,
) -> Generator[Result]:
    """Yield the result of each call in completion order. Dask retries a failed worker's calls.

    Each handler in `subscriptions` receives its topic's events, on another thread.
    """
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise ValueError('A cluster needs Dask: pip install "dask[distributed]".') from None

    with Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False) as client:
        for topic, handler in (subscriptions or {}).items():
            client.subscribe_topic(topic, lambda event, handler=handler: handler(*event[1]))
        # Sent once, as a task: scattered data would be lost with the worker that held it.
        shared_futures = {
            key: client.submit(bytes, pickle.dumps(shared), pure=False)
            for key, shared in {id(shared): shared for shared, _ in calls}.items()
        }
        futures = (
            client.submit(
                _call_with_pickled_data, function, shared_futures[id(shared)], index, pure=False
            )
            for shared, index in calls
        )
        try:
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
        except (KilledWorker, CancelledError) as error:
            raise ConnectionError(
                f"The cluster at {address} failed: {error} Repeat the command to resume."
            ) from None


def publish_cluster_event(topic: str, *values: str | float) -> None:
    """Send `values` from a call on a Dask worker to the subscriber of `topic`."""
    from distributed import get_worker

    get_worker().log_event(topic, values)


def _call_with_pickled_data[Result](
    function: Callable[[Any, int], Result], shared: bytes, index: int
) -> Result:
    """Unpickle `shared` for each call, since the threads of a worker must not share it."""
    return function(pickle.loads(shared), index)
