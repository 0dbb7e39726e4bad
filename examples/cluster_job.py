"""Smooth each meter's load on a dask cluster, from Parquet to Parquet.

Without --source it first simulates a small data set. Without --scheduler it starts a local cluster.
"""

import argparse
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, progress

import smoothaccessor  # noqa: F401


def simulate(folder: Path, meters: int = 200, weeks: int = 8) -> None:
    """Write a file for each week, so that every meter is spread over all of them."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for week in range(weeks):
        hours = np.arange(168 * week, 168 * (week + 1)).repeat(meters)
        meter = np.tile(np.arange(meters), 168)
        load = 5 + np.sin(hours / 200 + meter) + rng.normal(0, 0.5, len(hours))
        time = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
        pd.DataFrame({"meter": meter, "time": time, "load": load}).to_parquet(folder / f"week-{week}.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output", nargs="?", default="output", type=Path, help="a folder that all workers see"
    )
    parser.add_argument("--source", help="Parquet files with the columns meter, time and load")
    parser.add_argument("--scheduler", help="the address of a running dask scheduler")
    arguments = parser.parse_args()
    source, target = arguments.source, arguments.output.resolve() / "smoothed-load"
    if source is None:
        simulate(source := arguments.output.resolve() / "simulated-load")

    local = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(arguments.scheduler) if arguments.scheduler else Client(**local) as client:
        smoothed = dd.read_parquet(source).smooth.spline("load", x="time", by="meter", cutoff="7D")
        job = client.compute(smoothed.to_parquet(target, write_index=False, compute=False))
        progress(job)
        job.result()
        print(f"\nSaved {target}\n{dd.read_parquet(target).head()}")


if __name__ == "__main__":
    main()
