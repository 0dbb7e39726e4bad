"""Explain a building's electric load by the temperature, the time of day and the weekend.

The temperatures are real, and the load is simulated from them, so the terms can be held against the truth.
Usage: python examples/additive_load.py [output folder]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import smoothaccessor as sa


def simulate() -> pd.DataFrame:
    weather = pd.read_csv(Path(__file__).parent / "data" / "nyc_weather.csv.gz", parse_dates=["time"])
    data = weather[weather["station"] == "EWR"].dropna(subset=["temp", "pressure"])
    clock = data["time"].dt.tz_convert("America/New_York").dt
    data = data.assign(hour=clock.hour, weekend=clock.day_of_week > 4)
    heating_and_cooling = 0.4 * (55 - data["temp"]).clip(0) + 1.2 * (data["temp"] - 68).clip(0)
    office_hours = 20 * np.exp(-(((data["hour"] - 13) / 4) ** 2))
    noise = np.random.default_rng(0).normal(0, 4, len(data))
    return data.assign(load=50 + heating_and_cooling + office_hours - 10 * data["weekend"] + noise)


def main(folder: Path) -> None:
    data = simulate()
    unseen = data["time"].dt.day > 24
    model = data[~unseen].smooth.fit(
        sa.Additive(period={"hour": 24}), "load", x=["temp", "hour", "weekend", "pressure"]
    )
    print("Pressure plays no part in the load:", model.terms(), sep="\n", end="\n\n")
    print("A weekend lowers it by 10:", model.coefficients(), sep="\n", end="\n\n")
    print(f"The error on unseen days is {model.residuals(data[unseen]).std():.2f}; the noise is 4.")

    folder.mkdir(parents=True, exist_ok=True)
    model.plot().savefig(folder / "additive_load.png", dpi=110)
    print(f"Saved {folder / 'additive_load.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output"))
