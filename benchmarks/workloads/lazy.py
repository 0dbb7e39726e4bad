"""The cost of going through dask. The peer is our own eager call, or the same job without smoothing."""

import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr

import smoothaccessor as sa

from ..harness import Contest, in_python, largest_gap, workload


@workload("dask, spline on a 256 x 256 x 365 cube", target=1 / 1.5)
def cube() -> Contest:
    array = xr.DataArray(
        np.random.default_rng(0).normal(size=(365, 256, 256)), dims=("time", "row", "column")
    )
    chunked = array.chunk(row=32).persist()
    peers = {"eager": in_python(lambda: array.smooth.spline("time", lam=1e4))}
    return Contest(lambda: chunked.smooth.spline("time", lam=1e4).compute(), peers, largest_gap, 1e-12)


@workload("dask, 2e7 queries in 100 groups", target=1 / 1.5)
def queries() -> Contest:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"group": np.arange(10**5) % 100, "x": rng.random(10**5), "y": rng.normal(size=10**5)}
    )
    model, grid = frame.smooth.fit(sa.Spline(df=9), "y", x="x", by="group"), sa.grid(200_000)
    peers = {"eager": in_python(lambda: model.predict(grid))}
    return Contest(lambda: model.predict(grid, chunks=10**6).compute()["y_fit"], peers, largest_gap, 1e-12)


def parquet_to_parquet(
    is_interleaved: bool, peer_name: str, peer: Callable[[Any], Any], n_files: int = 20
) -> Contest:
    """Each file has 1e6 rows, and each group 2,000."""
    folder, n_groups = tempfile.TemporaryDirectory(), 500 * n_files

    def part(number: int) -> pd.DataFrame:
        rows = np.arange(number * 10**6, (number + 1) * 10**6)
        step, group = np.divmod(rows, n_groups) if is_interleaved else np.divmod(rows, 2000)[::-1]
        y = np.sin(step / 200) + np.random.default_rng(number).normal(0, 0.3, len(rows))
        return pd.DataFrame({"group": group, "time": step.astype("M8[s]"), "y": y})

    def through(job: Callable[[Any], Any], name: str) -> Path:
        job(dd.read_parquet(Path(folder.name, "in"))).to_parquet(
            out := Path(folder.name, name), write_index=False
        )
        return out

    def smooth(data: Any) -> Any:
        return sa.smooth(data).spline("y", x="time", by="group", cutoff="400s")

    def error(ours: Path, _: Path) -> float:
        some = {"filters": [("group", "in", [0, 777, n_groups - 1])]}
        got = pd.read_parquet(ours, **some).sort_values(["group", "time"])
        rows = pd.read_parquet(Path(folder.name, "in"), **some).sort_values(["group", "time"])
        return largest_gap(got["y_fit"], smooth(rows))

    dd.from_map(part, range(n_files)).to_parquet(Path(folder.name, "in"), write_index=False)
    peers = {peer_name: in_python(lambda: through(peer, "theirs"))}
    return Contest(lambda: through(smooth, "ours"), peers, error, 1e-9)


@workload("dask, 2e7 rows in 1e4 interleaved groups, Parquet to Parquet", target=1 / 1.3)
def interleaved_groups() -> Contest:
    return parquet_to_parquet(True, "dask's shuffle and write", lambda data: data.shuffle("group"))


@workload("dask, the same with no group in two files", target=1 / 2)
def separate_groups() -> Contest:
    return parquet_to_parquet(False, "a read and write", lambda data: data)


def graph_of(**options: Any) -> Contest:
    """Time a graph of 2,000 partitions against the allowance of a second, and check the same call on 20."""

    def part(number: int) -> pd.DataFrame:
        x = np.arange(50 * number, 50 * (number + 1))
        return pd.DataFrame({"group": x % 3, "x": x, "y": np.sin(x / 40) + np.cos(x**2.0) / 9})

    def smooth(data: Any) -> Any:
        return sa.smooth(data).spline("y", x="x", **options)

    def error(*_: Any) -> float:
        small = dd.from_map(part, range(20))
        return largest_gap(smooth(small).compute().sort_values("x")["y_fit"], smooth(small.compute()))

    def build() -> Any:
        data = dd.from_map(part, range(first := next(firsts), first + 2000))
        return dict(smooth(data).optimize().dask)

    firsts = count()  # dask remembers the expressions that it has seen.
    return Contest(build, {"one second": lambda: (1.0, None)}, error, 1e-6)


@workload("dask, the graph of one series in 2,000 partitions", target=1)
def long_graph() -> Contest:
    return graph_of(cutoff=100)


@workload("dask, the graph of pooled groups in 2,000 partitions", target=1)
def pooled_graph() -> Contest:
    return graph_of(by="group", pooled=True)
