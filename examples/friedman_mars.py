"""Recover the structure of Friedman's first function with MARS.

The data are simulated: y = 10 sin(π x1 x2) + 20 (x3 - 0.5)² + 10 x4 + 5 x5 + noise. x6 to x10 play no part.
Usage: python examples/friedman_mars.py [output folder]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import smoothaccessor as sa

PREDICTORS = [f"x{number}" for number in range(1, 11)]


def simulate(n_rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((n_rows, 10)).round(2), columns=PREDICTORS)
    x1, x2, x3, x4, x5 = (frame[name] for name in PREDICTORS[:5])
    frame["truth"] = 10 * np.sin(np.pi * x1 * x2) + 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5
    frame["y"] = frame["truth"] + rng.normal(size=n_rows)
    return frame


def draw(model: sa.Model, unseen: pd.DataFrame) -> plt.Figure:
    figure, (steps, ranking, check) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    for name, path in model.path().groupby("pass", sort=False):
        steps.semilogy(path["terms"], path["gcv"], "o-", markersize=4, label=f"{name} pass")
    steps.axvline(model.summary()["terms"].item(), color="grey", linestyle=":", label="kept")
    steps.set(title="The search", xlabel="terms", ylabel="GCV")
    steps.xaxis.get_major_locator().set_params(integer=True)
    steps.legend()

    importance = model.importance()[::-1]
    ranking.barh(importance["predictor"], importance["gcv"])
    ranking.set(title="Only x1 to x5 matter", xlabel="importance by GCV")

    check.plot(unseen["truth"], model.predict(unseen), ".", markersize=3)
    check.axline((15, 15), slope=1, color="grey", linewidth=1)
    check.set(title="Unseen rows", xlabel="true function", ylabel="MARS")
    return figure


def main(folder: Path) -> None:
    model = simulate(1000, seed=0).smooth.fit(sa.Mars(degree=2), "y", x=PREDICTORS)
    print(model.coefficients().to_string(index=False), end="\n\n")
    print(model.importance().round(1).to_string(index=False), end="\n\n")
    print(model.path().round(2).to_string(index=False), end="\n\n")
    print("The forward pass stopped:", model.summary()["stopped"].item())

    folder.mkdir(parents=True, exist_ok=True)
    draw(model, simulate(1000, seed=1)).savefig(folder / "friedman_mars.png", dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output"))
