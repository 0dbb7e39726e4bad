"""Keep BLAS to one thread while many small matrices are worked on side by side.

Its own threads would compete with those that share out the series, and more than double the time.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from .batch import Points

_lock = Lock()
_holders: list["_ProcessLimit"] = []


@contextmanager
def serial_blas(batch: Points | None = None) -> Iterator[None]:
    """Most builds have one limit for the process: the first thread to come sets it, and the last lifts it."""
    if batch is not None and batch.n_series == 1:
        yield
        return
    with _lock:
        _holders.append(_holders[0] if _holders else _ProcessLimit())
    try:
        with _limit():  # For the builds that have a limit for each thread.
            yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.lift()


class _ProcessLimit:
    """threadpoolctl lets only the thread that set a limit lift it, so a thread of its own does both."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.limit = self.thread.submit(_limit).result()

    def lift(self) -> None:
        with self.thread:
            self.thread.submit(self.limit.restore_original_limits).result()


def _limit() -> Any:
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  # A controller finds only what is loaded, and SciPy has its own BLAS.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
