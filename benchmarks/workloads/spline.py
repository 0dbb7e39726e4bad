"""The smoothing spline and the trend."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import smoothaccessor  # noqa: F401

from ..harness import Contest, Peer, in_python, in_r, largest_gap, rms_gap, workload

GROUPS, DAYS, NOISE = 10_000, 365, 0.3


def daily_frame(phi: float = 0.0) -> tuple[pd.DataFrame, np.ndarray]:
    """Make a year of a noisy season for each group, day by day, and the season itself."""
    rng = np.random.default_rng(0)
    truth = np.sin(2 * np.pi * (np.arange(DAYS)[:, None] / DAYS + rng.random(GROUPS))).ravel()
    noise = rng.normal(0, NOISE, (DAYS, GROUPS))
    for day in range(1, DAYS):
        noise[day] = phi * noise[day - 1] + np.sqrt(1 - phi**2) * noise[day]
    time = pd.date_range("2023-01-01", periods=DAYS).repeat(GROUPS)
    return pd.DataFrame(
        {"group": np.tile(np.arange(GROUPS), DAYS), "time": time, "y": truth + noise.ravel()}
    ), truth


def uneven_series(n: int) -> tuple[pd.Series, np.ndarray]:
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(n))
    return pd.Series(np.sin(12 * x) + rng.normal(0, NOISE, n), index=x), np.sin(12 * x)


def r_loop(frame: pd.DataFrame) -> Peer:
    expression = f"t(apply(matrix(y, {GROUPS}), 1, function(row) smooth.spline(1:{DAYS}, row)$y))"
    return in_r(expression, y=frame["y"])


def against_truth(ours: Any, peers: dict[str, Peer], truth: np.ndarray, tolerance: float) -> Contest:
    """Each peer chooses its smoothness in its own way, so our curve is checked against the true one."""
    return Contest(ours, peers, lambda fitted, _: rms_gap(fitted, truth), tolerance)


@workload("spline, lam chosen, 10,000 groups x 365, against R", target=25)
def groups_against_r() -> Contest:
    frame, truth = daily_frame()
    peers = {"R smooth.spline in a loop": r_loop(frame)}
    return against_truth(lambda: frame.smooth.spline("y", x="time", by="group"), peers, truth, 0.05)


@workload("spline, lam chosen, 10,000 groups x 365, against a rolling mean", target=1.5)
def groups_against_rolling() -> Contest:
    frame, truth = daily_frame()
    peers = {"pandas rolling(15).mean": in_python(lambda: frame.groupby("group")["y"].rolling(15).mean())}
    return against_truth(lambda: frame.smooth.spline("y", x="time", by="group"), peers, truth, 0.05)


def trend_of_groups(phi: float, tolerance: float) -> Contest:
    frame, truth = daily_frame(phi)
    peers = {"R smooth.spline in a loop": r_loop(frame)}
    return against_truth(lambda: frame.smooth.trend("y", x="time", by="group"), peers, truth, tolerance)


@workload("trend, 10,000 groups x 365, independent noise", target=8)
def trend_independent() -> Contest:
    return trend_of_groups(0.0, 0.05)


@workload("trend, 10,000 groups x 365, AR(1) noise", target=8)
def trend_correlated() -> Contest:
    return trend_of_groups(0.7, 0.12)


@workload("spline, lam chosen, 1e6 uneven x", target=15)
def long_series() -> Contest:
    series, truth = uneven_series(1_000_000)
    x, y = series.index.to_numpy(copy=True), series.to_numpy(copy=True)

    def scatter_smooth() -> Any:
        from scatter_smooth import SplineSmoother

        smoother = SplineSmoother(x)
        smoother.solve_gcv(y)
        return smoother.predict(x)

    return against_truth(series.smooth.spline, {"scatter-smooth": in_python(scatter_smooth)}, truth, 0.003)


@workload("spline, lam chosen, 100 points", target=0.25)
def short_series() -> Contest:
    series, truth = uneven_series(100)
    peers = {"pandas rolling(9).mean": in_python(lambda: series.rolling(9).mean())}
    return against_truth(lambda: series.smooth.spline(), peers, truth, 0.15)


@workload("spline, Poisson, lam chosen, 10,000 groups x 365", target=100)
def counts() -> Contest:
    frame, season = daily_frame()
    frame["y"] = np.random.default_rng(0).poisson(np.exp(1 + season))
    sample = 100  # The peer would take minutes, so it fits this many groups, and its time is scaled up.
    gam = in_r(
        'apply(y, 1, function(row) fitted(gam(row ~ s(day, k = 20), family = poisson, method = "REML")))',
        f"library(mgcv); y <- matrix(y, {sample}); day <- 1:{DAYS}",
        y=frame["y"][frame["group"] < sample],
    )

    def in_a_loop() -> tuple[float, Any]:
        seconds, fitted = gam()
        return seconds * GROUPS / sample, fitted

    return Contest(
        lambda: frame.smooth.spline("y", x="time", by="group", family="poisson"),
        {"mgcv gam in a loop": in_a_loop},
        lambda ours, theirs: rms_gap(np.log(ours.to_numpy().reshape(DAYS, -1).T[:sample]), np.log(theirs)),
        0.02,
    )


@workload("spline, adaptive, 2,000 rows", target=100)
def adaptive() -> Contest:
    x = np.linspace(0, 1, 2000)
    doppler = np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05))
    series = pd.Series(doppler + np.random.default_rng(0).normal(0, 0.1, len(x)), index=x)
    gam = in_r('fitted(gam(y ~ s(x, bs = "ad", k = 80), method = "REML"))', "library(mgcv)", x=x, y=series)
    return against_truth(lambda: series.smooth.spline(adaptive=True), {'mgcv bs="ad"': gam}, doppler, 0.035)


@workload("spline, given lam, 1e5 even x")
def given_lam() -> Contest:
    x = np.arange(1e5)
    series = pd.Series(np.sin(x / 500) + np.random.default_rng(0).normal(0, NOISE, x.size), index=x)

    def scipy_spline() -> Any:
        from scipy.interpolate import make_smoothing_spline

        return make_smoothing_spline(x, series.to_numpy(), lam=1e4)(x)

    peers = {"SciPy make_smoothing_spline": in_python(scipy_spline)}
    return Contest(lambda: series.smooth.spline(lam=1e4), peers, largest_gap, 1e-8)


@workload("spline, given lam, 256 x 256 x 365 cube, 20% missing", target=3)
def cube() -> Contest:
    rng, days, lam = np.random.default_rng(0), np.arange(float(DAYS)), 1e4
    values = rng.normal(np.sin(days / 58), NOISE, (256, 256, DAYS))
    values[rng.random(values.shape, np.float32) < 0.2] = np.nan
    array = xr.DataArray(values, dims=("row", "column", "time"))

    def whitsmooth() -> Any:
        from whitsmooth_rust import whittaker_solve_f64

        return whittaker_solve_f64(days, values.reshape(-1, DAYS), None, lam=4 * lam, d=2)

    # Second differences approximate the spline's penalty. The peer's divided differences are half as large.
    return Contest(
        lambda: array.smooth.spline("time", lam=lam, extrapolate=True),
        {"whitsmooth-rust": in_python(whitsmooth)},
        lambda ours, theirs: rms_gap(ours.values, theirs),
        1e-3,
    )
