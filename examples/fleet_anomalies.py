"""Fit a fleet of meters and save the model. Then, in a new process, flag the next day's anomalies.

The readings are simulated, and three faults are planted in the last day.
Usage: python examples/fleet_anomalies.py [output folder]
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import smoothaccessor as sa

TODAY = pd.Timestamp("2024-03-29")
FAULTS = {(3, "03:00"): 6.0, (11, "14:00"): -5.0, (17, "21:00"): 4.0}


def simulate(meters: int = 20) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    hours = pd.date_range(TODAY - pd.Timedelta(days=28), periods=29 * 24, freq="h")
    data = pd.MultiIndex.from_product([range(meters), hours], names=["meter", "time"]).to_frame(index=False)
    daily = 4 * np.cos(2 * np.pi * (data["time"].dt.hour - data["meter"]) / 24)
    data["load"] = 10 + data["meter"] + daily + rng.normal(0, 0.5, len(data))
    for (meter, clock), size in FAULTS.items():
        data.loc[(data["meter"] == meter) & (data["time"] == f"{TODAY:%F} {clock}"), "load"] += size
    return data


def flag(folder: Path) -> pd.DataFrame:
    """Know nothing of the past but the saved model."""
    today = pd.read_parquet(folder / "today.parquet")
    scores = sa.load(folder / "fleet.model").score(today)
    return today.join(scores).query("p < 1e-5")


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    data = simulate()
    model = data[data["time"] < TODAY].smooth.fit(sa.Seasonal(robust=True), "load", x="time", by="meter")
    model.save(folder / "fleet.model")
    data[data["time"] >= TODAY].to_parquet(folder / "today.parquet")

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as new_process:
        anomalies = new_process.submit(flag, folder).result()
    print(f"Planted: {FAULTS}\nFlagged:\n{anomalies.to_string(index=False)}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output"))
