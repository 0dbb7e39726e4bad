"""Keep numba's cache true to the whole package, and tell an interactive user why a first call waits.

numba checks only the file that defines a loop, so it misses a change to a callee or a constant elsewhere, and
pip leaves the cache behind on an upgrade. It also unpickles an index before it checks it, which fails if a
module has since been renamed. So the name of each cached file holds a hash of all the package's source.
"""

import gc
import hashlib
import multiprocessing
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import event

PACKAGE = __name__.partition(".")[0]


def _source_hash() -> str:
    digest, root = hashlib.sha256(), Path(__file__).parents[1]
    for path in sorted(root.rglob("*.py")):
        digest.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:12]


SOURCE_HASH = _source_hash()


class _OnCompiling(event.Listener):
    """Called, under numba's lock, when a loop is compiled and not when it is loaded from the cache."""

    def on_start(self, event: Any) -> None:
        if _is_ours(dispatcher := event.data["dispatcher"]):
            _explain_the_wait()
            _remove_stale_files(dispatcher.stats.cache_path)
            # Compiling makes millions of objects, and collecting garbage among them takes a tenth as long.
            self.was_collecting = gc.isenabled()
            gc.disable()

    def on_end(self, event: Any) -> None:
        if _is_ours(event.data["dispatcher"]) and self.was_collecting:
            gc.enable()


def _is_ours(dispatcher: Any) -> bool:
    return dispatcher.py_func.__module__.startswith(f"{PACKAGE}.")


@cache
def _explain_the_wait() -> None:
    is_interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
    if is_interactive and not multiprocessing.parent_process():
        print(
            f"{PACKAGE} is compiling this method, which takes some seconds on first use. The result is kept. "
            f"To compile all methods ahead, run: python -m {PACKAGE}.compile",
            file=sys.stderr,
        )


@cache
def _remove_stale_files(folder: str | None) -> None:
    """numba gives each folder of source its own folder of cache, so these files are all ours."""
    for path in Path(folder).glob("*.nb[ic]") if folder else ():
        if SOURCE_HASH not in path.name:
            with suppress(OSError):  # Another process may be first.
                path.unlink()


event.register("numba:compile", _OnCompiling())  # type: ignore[no-untyped-call]
