"""The one owner of threads.

A call sets the `budget`. The outermost `parallel_map` that has several items spends it, and
those nested inside run serially. So many series are spread over the cores, and so is one long series.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from itertools import pairwise
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

budget: ContextVar[int | None] = ContextVar("budget", default=1)
"""How many threads the current call may use; None for every core."""
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply a function to each item, on threads if the budget allows. Ctrl-C takes effect between items."""
    items = list(items)
    threads = 1 if len(items) < 2 else min(budget.get() or available_cores(), len(items))
    if threads <= 1:
        return [_unless_abandoned(function, item) for item in items]

    abandoned = Event()
    # A pool per call, because a lasting one hangs after a fork.
    pool = ThreadPoolExecutor(threads, initializer=_start_worker, initargs=(abandoned,))
    try:
        return list(pool.map(function, items))
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def spans(size: int, maximum: int) -> list[slice]:
    """Cut `range(size)` into near-equal slices of at most `maximum`, whatever the number of threads."""
    count = -(-size // maximum)
    if count <= 1:
        return [slice(0, size)] * count
    return [slice(*ends) for ends in pairwise(size * cut // count for cut in range(count + 1))]


def available_cores() -> int:
    """Count the cores that this process may use, within a container's quota."""
    from dask.system import CPU_COUNT

    return CPU_COUNT


def _start_worker(abandoned: Event) -> None:
    budget.set(1)
    _abandoned.set(abandoned)


def _unless_abandoned(function: Callable[[Item], Result], item: Item) -> Result:
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError
    return function(item)
