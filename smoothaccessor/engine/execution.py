"""How an eager call runs: on how many threads, with or without a progress bar, and within what memory."""

import multiprocessing
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from ..smoothers.threads import Item, Result, budget, parallel_map

_shows_progress: ContextVar[bool] = ContextVar("shows_progress", default=False)
_CGROUP_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")

# Once glibc has seen a block this large freed, it keeps the working arrays of one tile for the next.
# Otherwise it gives them back each time, and faulting them in again can take as long as the smoothing.
np.empty(30 << 20, np.uint8)


class running:
    """The context of an eager call."""

    def __init__(self, threads: int | None, progress: bool = False) -> None:
        # In another thread or a worker process, something such as dask or joblib keeps the cores busy.
        is_main = (
            threading.current_thread() is threading.main_thread() and not multiprocessing.parent_process()
        )
        self.threads, self.progress = threads or (None if is_main else 1), progress

    def __enter__(self) -> None:
        self.tokens = budget.set(self.threads), _shows_progress.set(self.progress)

    def __exit__(self, *fault: object) -> None:
        budget.reset(self.tokens[0])
        _shows_progress.reset(self.tokens[1])


def tracked_map(function: Callable[[Item], Result], items: Sequence[Item], activity: str) -> list[Result]:
    """Like `parallel_map`, with a progress bar if one was asked for."""
    if not _shows_progress.get():
        return parallel_map(function, items)
    from tqdm.auto import tqdm

    with tqdm(total=len(items), desc=activity, unit="tile") as bar:

        def counted(item: Item) -> Result:
            result = function(item)
            with bar.get_lock():
                bar.update()
            return result

        return parallel_map(counted, items)


def memory_limit() -> int:
    """Return the bytes of the machine's memory, or of a container's share of it."""
    import psutil

    limits = [path.read_text().strip() for path in _CGROUP_LIMITS if path.exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit != "max")])


def check_room(n_values: float, bytes_each: int) -> None:
    """Refuse a result that cannot fit in memory, before any of it is made."""
    needed = n_values * bytes_each
    if needed < 1 << 27:
        return
    try:
        if needed < memory_limit():
            np.empty(int(needed), np.uint8)  # Touches no page, but meets a limit set on the process.
            return
    except MemoryError:
        pass
    raise ValueError(
        f"at asks for {n_values:.3g} points, which would take {needed / 1e9:.3g} GB: more than fits in "
        "memory. Ask for fewer, or pass chunks= to evaluate them lazily (on a dask frame, after "
        "persisting its model)."
    )
