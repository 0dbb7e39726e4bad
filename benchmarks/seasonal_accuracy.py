"""Print the error of `decompose` over that of statsmodels' MSTL, as Markdown tables.

The first is by simulation, where the parts are known. In the second, 15% of real values are hidden, and
filled in by each method's season plus its seasonally adjusted series, interpolated. MSTL takes no holes, so
they are interpolated for it first. Each figure is a geometric mean.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from statsmodels.datasets import co2, elec_equip, elnino
from statsmodels.tsa.seasonal import MSTL

import smoothaccessor  # noqa: F401

from .harness import rms_gap


def mstl(s: pd.Series, periods: list[int]) -> tuple[np.ndarray, np.ndarray]:
    parts = MSTL(s.interpolate(limit_direction="both").to_numpy(), periods=periods).fit()
    return parts.trend, parts.seasonal.reshape(len(s), -1).sum(axis=1)


def with_holes(y: np.ndarray, share: float, rng: np.random.Generator) -> pd.Series:
    return pd.Series(y).mask((rng.random(len(y)) < share) & (np.arange(len(y)) % (len(y) - 1) > 0))


def simulated(n: int, periods: list[int], drift: float, phi: float, holes: float, seed: int) -> list[float]:
    rng, x = np.random.default_rng(seed), np.arange(n)
    trend, season = 3 * x / n + np.sin(5 * x / n + rng.uniform(0, 6)), np.zeros(n)
    for period in periods:
        angles = 2 * np.pi * np.arange(period) / period
        turn = rng.normal(size=period) if period < 13 else np.sin(angles) + 0.5 * np.sin(2 * angles)
        season += (turn - turn.mean())[x % period] * (1 + drift * (x / n - 0.5))
    noise = lfilter([0.5 * np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=n))
    s = with_holes(trend + season + noise, holes, rng)
    ours, theirs = s.smooth.decompose(seasons=periods), mstl(s, periods)
    return [
        rms_gap(ours["trend"], trend) / rms_gap(theirs[0], trend),
        rms_gap(ours["season"], season) / rms_gap(theirs[1], season),
    ]


def hidden(y: np.ndarray, period: int, seed: int) -> float:
    s = with_holes(y, 0.15, np.random.default_rng(seed))
    seasons = s.smooth.decompose(seasons=[period])["season"], mstl(s, [period])[1]
    ours, theirs = (rms_gap(((s - each).interpolate() + each)[s.isna()], y[s.isna()]) for each in seasons)
    return ours / theirs


def main() -> None:
    print("| rows | periods | drift | trend | season |\n|--:|---|---|--:|--:|")
    for (n, periods), drift in product([(180, [12]), (1461, [7, 365])], [0, 1]):
        cases = enumerate(product([0, 0.5], [0, 0.2], range(10 if n < 1000 else 1)))
        ratios = np.exp(
            np.log([simulated(n, periods, drift, phi, holes, seed) for seed, (phi, holes, _) in cases]).mean(
                axis=0
            )
        )
        print(
            f"| {n} | {periods} | {'yes' if drift else 'no'} | {ratios[0]:.2f} | {ratios[1]:.2f} |",
            flush=True,
        )
    real = {
        "Mauna Loa CO2": co2.load_pandas().data["co2"].resample("MS").mean().loc["1965":],
        "El Nino sea temperature": elnino.load_pandas().data.set_index("YEAR").stack(),
        "Electrical equipment orders": elec_equip.load_pandas().data.iloc[:, 0],
    }
    print("\n| monthly series | error at hidden values |\n|---|--:|")
    for name, s in real.items():
        ratio = np.exp(np.log([hidden(s.to_numpy(), 12, seed) for seed in range(10)]).mean())
        print(f"| {name} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
