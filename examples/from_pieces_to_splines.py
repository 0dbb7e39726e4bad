"""One data set fitted five ways, from unconnected cubics to a smoothing spline.

Each step adds a constraint and gives up degrees of freedom. Watch the bands at the knots and past the ends.

    python examples/from_pieces_to_splines.py [output folder]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import smoothaccessor as sa

KNOTS = [35, 50, 65]
SMOOTHERS = {
    "Piecewise cubic": sa.RegressionSpline(knots=KNOTS, continuity=-1),
    "Continuous piecewise cubic": sa.RegressionSpline(knots=KNOTS, continuity=0),
    "Cubic spline": sa.RegressionSpline(knots=KNOTS),
    "Natural spline": sa.RegressionSpline(knots=KNOTS, natural=True),
    "Smoothing spline": sa.Spline(),
}


def simulated_earnings() -> pd.DataFrame:
    rng = np.random.default_rng(3)
    age = rng.uniform(20, 80, 120)
    earnings = 30 + 25 * np.tanh((age - 25) / 10) - 0.015 * np.maximum(age - 50, 0) ** 2
    return pd.DataFrame({"age": age, "earnings": earnings + rng.normal(0, 6, len(age))})


def main(folder: Path) -> None:
    data, ages = simulated_earnings(), np.linspace(14, 86, 721)
    figure = Figure(figsize=(16, 3.8), layout="constrained")
    panels = figure.subplots(1, len(SMOOTHERS), sharey=True)
    for panel, (title, smoother) in zip(panels, SMOOTHERS.items(), strict=True):
        model = data.smooth.fit(smoother, "earnings", x="age")
        curve = model.predict(ages, interval=0.95, extrapolate=True)
        panel.scatter(data["age"], data["earnings"], s=8, color="0.6")
        panel.fill_between(ages, curve["earnings_lower"], curve["earnings_upper"], alpha=0.3, linewidth=0)
        panel.plot(ages, curve["earnings_fit"])
        for knot in getattr(smoother, "knots", ()):
            panel.axvline(knot, color="0.4", linestyle=":", linewidth=1)
        panel.set(title=f"{title}, df {model.summary()['df'].item():.3g}", xlabel="age", ylim=(-10, 80))
    panels[0].set_ylabel("earnings (simulated)")

    print("The cubic spline, in the truncated power basis:")
    print(data.smooth.fit(SMOOTHERS["Cubic spline"], "earnings", x="age").coefficients())
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / "from_pieces_to_splines.png", dpi=110)
    print(f"Saved {folder / 'from_pieces_to_splines.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output"))
