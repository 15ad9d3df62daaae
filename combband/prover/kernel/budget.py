"""The kernel's exceptions and work budget. A short certificate can encode a huge computation."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from math import inf


class KernelError(ValueError):
    """The kernel rejected a term, an inference or a certificate.

    `replay` raises this subclass of ValueError for every certificate that it does not accept.
    """


class LimitExceededError(KernelError):
    """The input exceeds a size or work limit, which the message states.

    `check` and `replay` raise this subclass of `KernelError`, and so of ValueError.
    """


class _ThreadBudget(threading.local):
    remaining = inf
    refill: Callable[[], float]


_budget = _ThreadBudget()


def consume_budget(work: int) -> None:
    """Consume `work` units of the budget. A unit takes about 1 µs, and is machine-independent."""
    _budget.remaining -= work
    if _budget.remaining < 0:
        _budget.remaining += _budget.refill()


@contextmanager
def use_budget(work: float, refill: Callable[[], float]) -> Iterator[None]:
    """Set this thread's budget to `work`. When it is exhausted, `refill` returns more or raises."""
    saved_state = dict(vars(_budget))
    _budget.remaining, _budget.refill = work, refill
    try:
        yield
    finally:
        vars(_budget).update({"remaining": inf} | saved_state)


def use_fixed_budget(work: int) -> AbstractContextManager[None]:
    """Return a context that raises LimitExceededError after `work` units of work."""

    def raise_limit_error() -> float:
        raise LimitExceededError(
            f"The budget is exhausted: at most {work} units of work are allowed."
        )

    return use_budget(work, raise_limit_error)
