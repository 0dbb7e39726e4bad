"""Time one workload beside its peers, and check the results."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Peer = Callable[[], tuple[float, Any]]
"""Gives its seconds and its result, or raises ImportError if it is not installed."""


@dataclass(frozen=True)
class Contest:
    ours: Callable[[], Any]
    peers: Mapping[str, Peer]
    error: Callable[[Any, Any], float]
    """Measures our result against a peer's, or against the truth where the two do different things."""
    tolerance: float


@dataclass(frozen=True)
class Workload:
    name: str
    target: float
    prepare: Callable[[], Contest]


WORKLOADS: list[Workload] = []


def workload(name: str, target: float = 2) -> Callable[[Callable[[], Contest]], Callable[[], Contest]]:
    """Register a function that makes the data of a contest. The target is the peer's time over ours."""

    def register(prepare: Callable[[], Contest]) -> Callable[[], Contest]:
        WORKLOADS.append(Workload(name, target, prepare))
        return prepare

    return register


def best_time(call: Callable[[], Any], budget: float = 1.0) -> tuple[float, Any]:
    """Return the shortest of the runs that fit in the budget, and the result.

    A slow call runs twice. Others run at least six times, since memory is slow when it is first touched.
    """
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget or (len(times) < 6 and min(times) < budget):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def in_python(call: Callable[[], Any]) -> Peer:
    """Make a peer of a function, which should import its library itself."""
    return lambda: best_time(call)


def in_r(expression: str, setup: str = "", **vectors: Any) -> Peer:
    """Make a peer of an R expression with a numeric value. Starting R and passing data are not timed."""

    def run() -> tuple[float, Any]:
        if not shutil.which("Rscript"):
            raise ImportError("R is not installed")
        with tempfile.TemporaryDirectory() as folder:
            lines = []
            for name, values in vectors.items():
                np.asarray(values, float).tofile(Path(folder, name))
                lines.append(f'{name} <- readBin("{name}", "double", {np.size(values)})')
            lines += [
                f"tryCatch({{{setup}}}, packageNotFoundError = function(e) quit(status = 3))",
                ".times <- c()",
                "while (sum(.times) < 1) { .start <- Sys.time()",
                f".value <- {{{expression}}}",
                '.times <- c(.times, as.numeric(Sys.time() - .start, units = "secs")) }',
                'writeBin(c(min(.times), as.numeric(.value)), "answer")',
            ]
            Path(folder, "peer.R").write_text("\n".join(lines))
            finished = subprocess.run(["Rscript", "peer.R"], cwd=folder, capture_output=True, text=True)
            if finished.returncode:
                raise (ImportError if finished.returncode == 3 else RuntimeError)(finished.stderr)
            answer = np.fromfile(Path(folder, "answer"))
        return answer[0], answer[1:]

    return run


def largest_gap(ours: Any, theirs: Any) -> float:
    return float(np.max(np.abs(np.ravel(ours) - np.ravel(theirs))))


def rms_gap(ours: Any, theirs: Any) -> float:
    return float(np.sqrt(np.mean((np.ravel(ours) - np.ravel(theirs)) ** 2)))
