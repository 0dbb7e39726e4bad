"""Nadaraya-Watson against a local line on twelve points, with kernel ridge beside them.

Near the ends a local mean has neighbours on one side only, so it flattens out. A local line keeps its slope.

    python examples/boundary_bias.py [output folder]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import smoothaccessor as sa

X = pd.Index(range(10, 121, 10), name="x")
TABLE = pd.Series([2337, 2750, 2301, 2500, 1700, 2100, 1100, 1750, 1000, 1642, 2000, 1932], X)
STRAIGHT = pd.Series(2700 - 10 * X, X)
SMOOTHERS = {
    "Nadaraya-Watson": sa.Kernel(bandwidth=10, degree=0),
    "local linear": sa.Kernel(bandwidth=10, degree=1),
    "kernel ridge": sa.KernelRidge(gamma=1 / (2 * 30**2), alpha=0.1),
}


def curves(series: pd.Series) -> pd.DataFrame:
    at = np.arange(0, 121)
    return pd.DataFrame(
        {
            name: series.smooth(method=smoother, at=at, extrapolate=True)
            for name, smoother in SMOOTHERS.items()
        }
    )


def main(folder: Path) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    titles = "Twelve points", "An exact line: only the local line has no bias at the ends"
    for panel, series, title in zip(
        figure.subplots(1, 2, sharey=True), (TABLE, STRAIGHT), titles, strict=True
    ):
        panel.plot(series, "o", color="black", markersize=4, zorder=3)
        panel.plot(curves(series), label=list(SMOOTHERS))
        panel.set(title=title, xlabel="x")
    panel.legend()

    print(curves(TABLE).loc[[0, 10, 50, 120]].round(4))
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "boundary_bias.png", dpi=110)
    print(f"Saved {folder / 'boundary_bias.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output"))
