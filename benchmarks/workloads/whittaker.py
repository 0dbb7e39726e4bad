"""The Whittaker smoother."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import smoothaccessor  # noqa: F401

from ..harness import Contest, in_python, largest_gap, rms_gap, workload

DAYS, NOISE, LAM = 365, 0.3, 100.0


def noisy_wave(n: int) -> tuple[pd.Series, np.ndarray]:
    truth = np.sin(12 * np.arange(n) / n)
    return pd.Series(truth + np.random.default_rng(0).normal(0, NOISE, n)), truth


def cube_contest(weighted: bool) -> Contest:
    rng, days = np.random.default_rng(0), np.arange(float(DAYS))
    values = rng.normal(np.sin(days / 58), NOISE, (256, 256, DAYS))
    values[rng.random(values.shape, np.float32) < 0.2] = np.nan
    cube = xr.DataArray(values, dims=("row", "column", "time"))
    quality = cube.copy(data=rng.uniform(0.2, 1, values.shape)) if weighted else None

    def whitsmooth() -> Any:
        from whitsmooth_rust import whittaker_solve_f64

        weights = None if quality is None else quality.values.reshape(-1, DAYS)
        # Its divided differences are half as large as plain ones.
        return whittaker_solve_f64(days, values.reshape(-1, DAYS), weights, lam=4 * LAM, d=2)

    return Contest(
        lambda: cube.smooth.whittaker("time", lam=LAM, weights=quality, extrapolate=True),
        {"whitsmooth-rust": in_python(whitsmooth)},
        lambda ours, theirs: largest_gap(ours.values, theirs),
        1e-7,  # The peer adds a ridge of 1e-10.
    )


@workload("whittaker, given lam, 256 x 256 x 365 cube, 20% missing", target=3)
def cube() -> Contest:
    return cube_contest(weighted=False)


@workload("whittaker, given lam, the same cube with weights")
def weighted_cube() -> Contest:
    return cube_contest(weighted=True)


@workload("whittaker, given lam, one series of 1e6")
def long_series() -> Contest:
    series, _ = noisy_wave(1_000_000)
    values = series.tolist()

    def hodrick_prescott() -> Any:
        from statsmodels.tsa.filters.hp_filter import hpfilter

        return hpfilter(series, 1600)[1]

    def eilers() -> Any:
        from whittaker_eilers import WhittakerSmoother

        return WhittakerSmoother(lmbda=1600, order=2, data_length=len(values)).smooth(values)

    peers = {"statsmodels hpfilter": in_python(hodrick_prescott), "whittaker-eilers": in_python(eilers)}
    return Contest(lambda: series.smooth.whittaker(lam=1600), peers, largest_gap, 1e-9)


@workload("whittaker, lam by cross-validation, 1e4")
def chosen_lam() -> Contest:
    series, truth = noisy_wave(10_000)
    values = series.tolist()

    def eilers() -> Any:
        from whittaker_eilers import WhittakerSmoother

        smoother = WhittakerSmoother(lmbda=1, order=2, data_length=len(values))
        return smoother.smooth_optimal(values, break_serial_correlation=False).get_optimal().get_smoothed()

    # The peer tries other values of lam, so our curve is checked against the truth.
    peers = {"whittaker-eilers": in_python(eilers)}
    return Contest(
        lambda: series.smooth.whittaker(lam="cv"), peers, lambda ours, _: rms_gap(ours, truth), 0.02
    )


@workload("whittaker, quantile 0.9, given lam, 2,000 x 422", target=1 / 15)
def upper_envelope() -> Contest:
    values = np.random.default_rng(0).normal(np.sin(np.arange(422) / 20), NOISE, (2000, 422))
    array = xr.DataArray(values, dims=("pixel", "time"))
    # A tenth of the rows should lie above the curve. Those that lie on it count half.
    return Contest(
        lambda: array.smooth.whittaker("time", lam=LAM, quantile=0.9),
        {"our plain fit": in_python(lambda: array.smooth.whittaker("time", lam=LAM))},
        lambda ours, _: abs(np.mean(np.clip(0.5 + (values - ours.values) / 0.02, 0, 1)) - 0.1),
        0.02,
    )
