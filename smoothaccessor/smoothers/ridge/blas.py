"""Keep BLAS to one thread while many small matrices are worked on side by side.

Its own threads would compete with those that share out the series, and more than double the time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

from ..batch import Points

_lock = Lock()
_holders: list[Any] = []


@contextmanager
def serial_blas(batch: Points) -> Iterator[None]:
    """The limit is the whole process's, so the first thread to come sets it and the last to go lifts it."""
    if batch.n_series == 1:
        yield
        return
    with _lock:
        _holders.append(_holders[0] if _holders else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
