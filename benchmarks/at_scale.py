"""Jobs larger than memory, on worker processes limited to 1.5 GB each: their time and peak memory.

The data are made in a temporary folder and deleted afterwards. At full size that takes up to 20 GB of disk.
"""

import argparse
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import xarray as xr
from distributed import Client

import smoothaccessor as sa

PARTITION, READINGS, NOISE = 1_000_000, 2000, 0.3
Job = tuple[Callable[[], Any], Callable[[Any], float]]
"""The work to time, and a measure of its result's distance from the truth."""


def signal(step: Any) -> Any:
    return np.sin(step / 200)


def readings(number: int, n_groups: int) -> pd.DataFrame:
    """One partition of a table in order of time, so that every group is spread over all partitions."""
    step, group = np.divmod(np.arange(number * PARTITION, (number + 1) * PARTITION), n_groups)
    y = signal(step) + np.random.default_rng(number).normal(0, NOISE, PARTITION)
    return pd.DataFrame({"group": group, "time": step.astype("M8[s]"), "y": y})


def stored_frame(folder: Path, n_rows: float, n_groups: int) -> dd.DataFrame:
    dd.from_map(readings, range(int(n_rows) // PARTITION), n_groups=n_groups).to_parquet(
        folder / "in", write_index=False
    )
    return dd.read_parquet(folder / "in")


def frame_error(rows: Any) -> float:
    seconds = (rows["time"] - pd.Timestamp(0)).dt.total_seconds()
    return float(((rows["y_fit"] - signal(seconds)) ** 2).mean().compute()) ** 0.5


def to_parquet(folder: Path, result: Callable[[], dd.DataFrame]) -> Job:
    return lambda: result().to_parquet(folder / "out", write_index=False), lambda _: frame_error(
        dd.read_parquet(folder / "out")
    )


def many_groups(folder: Path, scale: float) -> Job:
    data = stored_frame(folder, 2e8 * scale, int(2e8 * scale) // READINGS)
    return to_parquet(folder, lambda: data.smooth.spline("y", x="time", by="group"))


def few_groups(folder: Path, scale: float) -> Job:
    return many_groups(folder, scale / 25)


def few_groups_by_apply(folder: Path, scale: float) -> Job:
    data = stored_frame(folder, 8e6 * scale, int(8e6 * scale) // READINGS)

    def smooth_group(rows: pd.DataFrame) -> pd.DataFrame:
        from scatter_smooth import SplineSmoother

        x = rows["time"].to_numpy().astype("M8[s]").astype(float)
        smoother = SplineSmoother(x)
        smoother.solve_gcv(rows["y"].to_numpy(copy=True))
        return rows.assign(y_fit=smoother.predict(x))

    meta = {"time": data["time"].dtype, "y": float, "y_fit": float}
    return to_parquet(folder, lambda: data.groupby("group")[["time", "y"]].apply(smooth_group, meta=meta))


def one_series(folder: Path, scale: float) -> Job:
    data = stored_frame(folder, 2e8 * scale, 1)
    return to_parquet(folder, lambda: data.smooth.spline("y", x="time", cutoff="400s"))


def four_terms(rows: pd.DataFrame) -> pd.Series:
    return np.sin(6 * rows["a"]) + np.exp(rows["b"]) + (rows["c"] - 0.5) ** 2 + rows["d"]


def predictors(number: int) -> pd.DataFrame:
    rng = np.random.default_rng(number)
    rows = pd.DataFrame(rng.random((PARTITION, 4)), columns=list("abcd"))
    return rows.assign(y=four_terms(rows) + rng.normal(0, NOISE, PARTITION))


def additive(folder: Path, scale: float) -> Job:
    dd.from_map(predictors, range(int(1e8 * scale) // PARTITION)).to_parquet(folder / "in", write_index=False)
    model, rows = (
        dd.read_parquet(folder / "in").smooth.fit(sa.Additive(), "y", x=list("abcd")),
        predictors(999),
    )
    return (
        lambda: model.save(folder / "model"),
        lambda _: float((sa.load(folder / "model").predict(rows) - four_terms(rows)).std()),
    )


def cube(folder: Path, scale: float) -> Job:
    truth = xr.DataArray(signal(np.arange(1000)), dims="time")
    noise = da.random.default_rng(0).normal(0, NOISE, (1000, int(1000 * scale), 1000), chunks=(250, 50, 100))
    (truth + xr.DataArray(noise, dims=("time", "row", "column"))).rename("y").to_zarr(
        folder / "in", consolidated=False
    )

    def work() -> None:
        with dask.config.set({"array.chunk-size": "48MiB"}):
            smoothed = xr.open_zarr(folder / "in", consolidated=False).smooth.spline("time", cutoff=400)
        smoothed.to_zarr(folder / "out", consolidated=False)

    return (
        work,
        lambda _: float(((xr.open_zarr(folder / "out", consolidated=False)["y"] - truth) ** 2).mean()) ** 0.5,
    )


def queries(folder: Path, scale: float) -> Job:
    model = readings(0, 100).smooth.fit(sa.Spline(), "y", x="time", by="group")
    grid = sa.grid(step=pd.Timedelta(milliseconds=1 / scale))
    return lambda: frame_error(model.predict(grid, chunks=2_000_000)), float


JOBS = {
    "groups": ("2e8 rows in 1e5 groups, lam chosen, Parquet to Parquet", many_groups),
    "series": ("one series of 2e8 rows, Parquet to Parquet", one_series),
    "additive": ("one additive model of 1e8 rows and 4 terms, from Parquet, saved", additive),
    "cube": ("an 8 GB cube, chunked along time too, Zarr to Zarr", cube),
    "queries": ("1e9 query points in 100 groups", queries),
    "few": ("8e6 rows in 4,000 groups, lam chosen", few_groups),
    "apply": ("the same by `groupby().apply` around scatter-smooth", few_groups_by_apply),
}


@contextmanager
def watching_memory(client: Client) -> Iterator[list[int]]:
    workers = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            peak[0] = max(peak[0], *(worker.memory_info().rss for worker in workers))

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()
    assert all(worker.is_running() for worker in workers), "A worker ran out of memory."


def warm_up() -> None:
    readings(0, 500).smooth.spline("y", x="time", by="group", threads=1)
    predictors(0).iloc[:1000].smooth.additive("y", x=list("abcd"), threads=1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.at_scale", description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"some of {list(JOBS)}")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1, help="a share of the full size")
    arguments = parser.parse_args()
    cluster = {
        "threads_per_worker": 1,
        "memory_limit": "1.5GB",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    print("| job | workers | time | peak memory of a worker | rms error |\n|---|---|---|---|---|")
    for title, prepare in map(JOBS.__getitem__, arguments.jobs):
        with (
            tempfile.TemporaryDirectory() as folder,
            Client(n_workers=arguments.workers, local_directory=folder, **cluster) as client,
        ):
            work, error_of = prepare(Path(folder), arguments.scale)
            client.run(warm_up)
            with watching_memory(client) as peak:
                start = time.perf_counter()
                result = work()
                seconds = time.perf_counter() - start
            error = error_of(result)
        verdict = "" if error < NOISE / 3 else " **WRONG**"
        figures = f"{seconds:.1f} s | {peak[0] / 1e9:.2f} GB | {error:.3f}{verdict}"
        print(f"| {title} | {arguments.workers} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
