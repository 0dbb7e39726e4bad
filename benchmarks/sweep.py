"""Nanoseconds a row for every method, across interfaces, options and shapes of data; growth; and start-up."""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr

import smoothaccessor as sa

from .harness import best_time

NEEDED: dict[str, dict[str, Any]] = {"basis": {"functions": [np.sin, np.cos]}, "seasonal": {"seasons": 12}}
SMOOTHERS = {name: kind(**NEEDED.get(name, {})) for name, kind in sa.Smooth.methods.items()}


@cache
def series(n: int, spacing: str = "even") -> pd.Series:
    rng = np.random.default_rng(0)
    x = {
        "even": lambda: np.arange(n),
        "clustered": lambda: np.cumsum(np.where(rng.random(n) < 10 / n, n // 5, 1)),
        "tied": lambda: np.arange(n) // 100,
        "shuffled": lambda: rng.permutation(n),
    }[spacing]().astype(float)
    return pd.Series(np.sin(9 * x / x.max()) + rng.normal(0, 0.3, n), x, name="y")


@cache
def frame(n_groups: int, length: int, lone: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x, group = np.divmod(np.arange(n_groups * length), n_groups)
    rows = pd.DataFrame({"group": group, "x": x, "y": np.sin(9 * x / length) + rng.normal(0, 0.3, len(x))})
    if lone:
        rows = pd.concat(
            [rows, series(lone).rename_axis("x").reset_index().assign(group=-1)], ignore_index=True
        )
    holed = rows["y"].mask(rng.random(len(rows)) < 0.2)
    return rows.assign(
        text=rows["group"].astype(str),
        holed=holed,
        w=rng.uniform(0.5, 2, len(rows)),
        counts=rng.poisson(np.exp(rows["y"])),
        events=rows["y"] > rng.logistic(size=len(rows)),
        walk=rows["y"].groupby(rows["group"]).cumsum(),
        spiky=rows["y"] + rng.standard_cauchy(len(rows)),
        uneven=rows["x"] + rng.random(len(rows)),
    )


@cache
def cube(first: str) -> xr.DataArray:
    array = frame(GROUPS, LENGTH).set_index(["x", "group"])["holed"].to_xarray().transpose(first, ...)
    return array.copy(data=np.ascontiguousarray(array))


GROUPS, LENGTH = 1000, 200
Call = Callable[[sa.Smoother], Any]


def alone(n: int, spacing: str = "even") -> tuple[int, Call]:
    return n, lambda smoother: series(n, spacing).smooth(method=smoother)


def grouped(y: str = "y", x: str = "x", by: str = "group", **options: Any) -> tuple[int, Call]:
    return GROUPS * LENGTH, lambda smoother: frame(GROUPS, LENGTH).smooth(
        y, x=x, by=by, method=smoother, **options
    )


class NotOffered(Exception):
    """The method lacks the option."""


def with_options(y: str = "y", **options: Any) -> tuple[int, Call]:
    def call(smoother: sa.Smoother) -> Any:
        if not options.keys() <= vars(smoother).keys() or (
            "pooled" in options and isinstance(smoother, sa.Loess)
        ):
            raise NotOffered
        return grouped(y)[1](replace(smoother, **options))

    return GROUPS * LENGTH, call


def with_a_length(length: Any, **options: Any) -> tuple[int, Call]:
    def call(smoother: sa.Smoother) -> Any:
        name = "bandwidth" if "bandwidth" in vars(smoother) else "cutoff"
        return with_options(**{name: length}, **options)[1](smoother)

    return GROUPS * LENGTH, call


CASES: dict[str, tuple[int, Call]] = {
    "100 rows": alone(100),
    "1e4 rows": alone(10**4),
    "1e5 rows": alone(10**5),
    "1e6 rows": alone(10**6),
    **{f"1e5 {spacing}": alone(10**5, spacing) for spacing in ("clustered", "tied", "shuffled")},
    "1,000 groups x 200": grouped(),
    "with text keys": grouped(by="text"),
    "with holes": grouped("holed"),
    "with weights": grouped(weights="w"),
    "with a band": grouped(interval=0.95),
    "with a grid": grouped(at=sa.grid(LENGTH)),
    "random walks": grouped("walk"),
    "heavy tails": grouped("spiky"),
    "each with its own x": grouped(x="uneven"),
    "robust": with_options(robust=True),
    "quantile": with_options(quantile=0.9),
    "Poisson": with_options("counts", family="poisson"),
    "binomial": with_options("events", family="binomial"),
    "adaptive": with_options(adaptive=True),
    "pooled": with_options(pooled=True),
    "causal with a lag": with_a_length(20, causal=True, lag=1),
    "a smoothness for each": with_a_length(pd.Series(np.linspace(10, 50, GROUPS))),
    "groupby": (
        GROUPS * LENGTH,
        lambda s: frame(GROUPS, LENGTH).groupby("group").smooth("y", x="x", method=s),
    ),
    "Model": (
        GROUPS * LENGTH,
        lambda s: frame(GROUPS, LENGTH).smooth.fit(s, "y", x="x", by="group").predict(),
    ),
    "dask frame": (
        GROUPS * LENGTH,
        lambda s: dd.from_pandas(frame(GROUPS, LENGTH), 2).smooth("y", x="x", by="group", method=s).compute(),
    ),
    "cube, time first": (GROUPS * LENGTH, lambda s: cube("x").smooth("x", method=s)),
    "cube, time last": (GROUPS * LENGTH, lambda s: cube("group").smooth("x", method=s)),
    "25,000 groups x 8": (200_000, lambda s: frame(25_000, 8).smooth("y", x="x", by="group", method=s)),
    "tiny groups and a huge one": (
        200_000,
        lambda s: frame(12_500, 8, 10**5).smooth("y", x="x", by="group", method=s),
    ),
}


def cost(case: str, name: str) -> str:
    n_rows, call = CASES[case]
    if name == "whittaker" and "own x" in case:  # It needs a grid.
        return ""
    try:
        return f"{best_time(partial(call, SMOOTHERS[name]), budget=0.15)[0] / n_rows * 1e9:,.0f}"
    except NotOffered:
        return ""


def peak_memory(call: Callable[[], Any]) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth(measure: Callable[[Callable[[], Any]], float], name: str) -> str:
    """A series shorter than these would share its unit weights with earlier calls, and so seem smaller."""
    small, large = (
        measure(partial(series(n).smooth, method=SMOOTHERS[name])) for n in (3 * 10**5, 3 * 10**6)
    )
    return f"{large / small:.1f}"


def working_memory(name: str) -> str:
    rows = frame(20_000, LENGTH)
    peak = peak_memory(lambda: rows.smooth("holed", x="x", by="group", method=SMOOTHERS[name]))
    return f"{(peak - 8 * len(rows)) / (24 * len(rows)):.1f}"


def first_calls(index: str, name: str) -> str:
    settings = {"basis": "functions=[np.sin]", "seasonal": "seasons=12" * (index == "None")}.get(name, "")
    setup = "import numpy as np, pandas as pd, smoothaccessor"
    setup += f"; s = pd.Series(np.sin(np.arange(300) ** 1.5), {index})"
    first_call = partial(seconds_in_new_process, setup, f"s.smooth.{name}({settings})")
    with tempfile.TemporaryDirectory() as cache_folder:
        return " / ".join(f"{first_call(NUMBA_CACHE_DIR=cache_folder):.1f}" for _ in range(2))


def seconds_in_new_process(setup: str, statement: str, **environment: str) -> float:
    code = (
        f"import time; {setup}; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    )
    return float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment))


ROWS: dict[str, Callable[[str], str]] = {case: partial(cost, case) for case in CASES} | {
    "growth of time, 3e5 to 3e6 rows": partial(growth, lambda call: best_time(call, 2.0)[0]),
    "growth of memory": partial(growth, peak_memory),
    "working memory over the columns' size": working_memory,
    "first call ever / in a later process (s)": partial(first_calls, "None"),
    "first call on dates": partial(first_calls, "pd.date_range('2020', periods=300)"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--methods", nargs="+", default=list(SMOOTHERS), choices=list(SMOOTHERS))
    parser.add_argument("--rows", nargs="+", default=[""], help="only the rows that contain one of these")
    arguments = parser.parse_args()
    print("| | " + " | ".join(arguments.methods) + " |\n|---" + "|--:" * len(arguments.methods) + "|")
    for title, measure in ROWS.items():
        if any(word in title for word in arguments.rows):
            print(f"| {title} | " + " | ".join(map(measure, arguments.methods)) + " |", flush=True)
    seconds = min(seconds_in_new_process("import pandas, xarray", "import smoothaccessor") for _ in range(3))
    print(f"\nImport, after pandas and xarray: {seconds:.2f} s")


if __name__ == "__main__":
    main()
