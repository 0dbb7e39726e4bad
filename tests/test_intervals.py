"""Bands against the textbook, and their coverage in a seeded simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import smoothaccessor as sa
from tests.support import over, wave

X = np.arange(600.0)
TRUTH = np.sin(X / 150)
FLEXIBLE_ENOUGH = [
    sa.Spline(df=8),
    sa.Spline(df=8, robust=True),
    sa.Whittaker(df=8),
    sa.PSpline(df=8),
    sa.RegressionSpline(df=7),
    sa.Kernel(bandwidth=60, degree=2),
    sa.Loess(span=0.5),
    sa.Lowess(span=0.2),
    sa.KernelRidge(gamma=2e-5, alpha=0.01),
    sa.Trend(),
]


def replicates(phi, count=120):
    shocks = np.random.default_rng(0).normal(size=(count, len(X) + 100))
    noise = lfilter([np.sqrt(1 - phi**2)], [1, -phi], shocks)[:, 100:]
    return xr.DataArray(TRUTH + 0.5 * noise, {"x": X}, ("run", "x"))


def share_covered(band, values):
    return float(((band["lower"] < values) & (values < band["upper"])).mean())


def test_the_band_of_a_line_is_that_of_least_squares():
    series, weights = wave(15), np.linspace(1, 3, 15)
    textbook = sm.WLS(series.to_numpy(), sm.add_constant(series.index), weights).fit()
    expected = textbook.get_prediction(sm.add_constant(series.index), weights=weights.mean()).summary_frame(
        0.1
    )
    for kind, prefix in ("confidence", "mean"), ("prediction", "obs"):
        got = series.smooth.polynomial(weights=weights, interval=0.9, interval_kind=kind, noise="white")
        assert_allclose(got[["y_lower", "y_upper"]], expected[[f"{prefix}_ci_lower", f"{prefix}_ci_upper"]])
    summary = series.smooth.fit(sa.Polynomial(), weights=weights).summary().iloc[0]
    assert_allclose(
        summary[["rss", "sigma", "r2"]].astype(float), [textbook.ssr, textbook.scale**0.5, textbook.rsquared]
    )


def test_correlation_widens_the_band_and_leaves_the_curve():
    model = replicates(0.7, count=1)[0].to_series().smooth.fit(sa.Spline(df=8))
    (phi,) = model.summary()["phi"]
    assert 0 < phi - sm.tsa.acf(model.residuals())[1] < 0.04  # The fit absorbs a little of the noise.
    auto, white = model.predict(interval=0.9), model.predict(interval=0.9, noise="white")
    assert_allclose(auto["se"] / white["se"], np.sqrt((1 + phi) / (1 - phi)))
    pd.testing.assert_series_equal(auto["fit"], white["fit"])


@over(FLEXIBLE_ENOUGH)
@pytest.mark.parametrize("phi", [0, 0.7])
def test_coverage(smoother, phi):
    # The simulation's own error is about 0.01. Bayesian bands cover more where the curve is very smooth.
    assert 0.91 < share_covered(replicates(phi).smooth("x", method=smoother, interval=0.95), TRUTH) < 0.995


@over([sa.Spline(df=8), sa.Kernel(bandwidth=60, degree=3), sa.Loess(span=0.3), sa.Polynomial(degree=6)])
def test_coverage_of_slopes(smoother):
    band = replicates(0).smooth("x", method=smoother, interval=0.95, derivative=1)
    assert share_covered(band, np.cos(X / 150) / 150) > 0.92


def test_coverage_of_a_short_cycle_under_slow_noise():
    cycle = np.sin(X * 2 * np.pi / 24)
    band = (replicates(0.95) - TRUTH + cycle).smooth.spline("x", period=24, df=8, interval=0.95)
    assert 0.9 < share_covered(band, cycle) < 0.99


def test_the_textbook_band_fails_on_correlated_noise():
    assert share_covered(replicates(0.7).smooth.spline("x", df=8, interval=0.95, noise="white"), TRUTH) < 0.7


def test_coverage_of_new_values_and_of_a_quantile():
    seen, unseen = replicates(0, count=40)[:20], replicates(0, count=40)[20:]
    band = seen.smooth.spline("x", df=8, interval=0.9, interval_kind="prediction")
    assert share_covered(band, unseen) == pytest.approx(0.9, abs=0.01)
    assert (
        0.9
        < share_covered(seen.smooth.spline("x", df=8, quantile=0.8, interval=0.95), TRUTH + 0.5 * 0.8416)
        < 0.995
    )
