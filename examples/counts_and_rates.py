"""Smooth daily cases, their growth rate, and the share of tests that are positive.

The epidemic is simulated: two waves, fewer reports at weekends, and more scatter than Poisson's.
Usage: python examples/counts_and_rates.py [output folder]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import smoothaccessor as sa


def simulate() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=280, name="day")
    t = np.arange(len(days))
    level = 1 + 200 * np.exp(-(((t - 80) / 25) ** 2)) + 80 * np.exp(-(((t - 200) / 30) ** 2))
    reported = np.where(days.day_of_week > 4, 0.5, 1.2)
    cases = rng.poisson(level * reported * rng.gamma(50, 1 / 50, len(days)))
    tests = cases + rng.poisson(600 * reported)
    return pd.DataFrame({"cases": cases, "tests": tests, "share": cases / tests, "level": level}, days)


def main(folder: Path) -> None:
    data = simulate()
    cases = data.smooth.fit(sa.Trend(family="poisson"), "cases")
    share = data.smooth.fit(sa.Spline(family="binomial"), "share", weights="tests")
    print(cases.summary()[["df", "seasons", "status"]], end="\n\n")
    print(cases.peaks().T)

    plt.rcParams["date.converter"] = "concise"
    figure, (top, middle, bottom) = plt.subplots(3, sharex=True, figsize=(9, 8), layout="constrained")
    cases.plot(ax=top)
    top.plot(data["level"], "k:")
    top.set(title="Cases, with the week set aside; the truth is dotted", xlabel="")
    cases.plot(ax=middle, derivative=1, scale="link")
    middle.plot(data.index, np.gradient(np.log(data["level"])), "k:")
    middle.set(title="Growth rate", xlabel="", ylabel="per day")
    share.plot(ax=bottom)
    bottom.set(title="Share of tests that are positive")

    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "counts_and_rates.png", dpi=110)
    print(f"Saved {folder / 'counts_and_rates.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output"))
