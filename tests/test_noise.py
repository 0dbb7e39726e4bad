"""The local scale of the noise, and the robust passes, quantiles and bands that rest on it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.signal import lfilter
from scipy.stats import norm

import smoothaccessor as sa
from smoothaccessor.smoothers.batch import Batch
from smoothaccessor.smoothers.order_statistics import running_median
from tests.support import over, wave

ROBUST = [sa.Spline(robust=True), sa.Whittaker(robust=True), sa.PSpline(robust=True)]


def bump(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def draws(truth, noise, count=8):
    return pd.DataFrame(truth[:, None] + noise * np.random.default_rng(0).normal(size=(len(truth), count)))


@pytest.mark.parametrize("window", [5, 21])
def test_running_medians_are_those_of_pandas(window):
    rng, offsets = np.random.default_rng(0), np.array([0, 300, 304, 304, 325, 900])
    y, ones = rng.integers(0, 30, 900).astype(float), np.ones(900)
    expected = [
        own.rolling(window, center=True).median().bfill().ffill().fillna(own.median())
        for own in map(pd.Series, np.split(y, offsets[1:-1]))
    ]
    assert_allclose(
        running_median(Batch(np.arange(900.0), offsets, y, ones, ones), y, window), np.concatenate(expected)
    )


@over(ROBUST)
@pytest.mark.parametrize("width", [2.5, 6])
def test_robust_passes_keep_a_peak_and_drop_spikes(smoother, width):
    x = np.arange(600)
    truth = 100 * bump(x, 200, width) + 30 * bump(x, 400, 12)
    model = draws(truth + 300 * np.isin(x, [0, 90, 300, 301, 302]), 1).smooth.fit(smoother)
    assert np.abs(model.predict().to_numpy() - truth[:, None]).max() < 6
    assert model.summary()["n_outliers"].between(5, 15).all()


@over(ROBUST)
def test_robust_passes_keep_an_outbreak_and_the_latest_surge(smoother):
    rng, x = np.random.default_rng(0), np.arange(300)
    cases = pd.DataFrame(rng.poisson(0.02 + 60 * bump(x, 120, 9), (8, 300)).T)
    assert cases.smooth(method=smoother).max().min() > 50
    surge = np.exp(np.arange(80) / 8)
    assert_allclose(
        (draws(np.ones(80), 0.02).mul(surge, axis=0)).smooth(method=smoother).iloc[-1], surge[-1], rtol=0.1
    )


@over(ROBUST)
def test_robust_passes_under_heavy_contamination(smoother):
    truth = np.sin(np.arange(1000) / 60)
    spoilt = draws(truth, 0.2, 20) + 20 * (np.random.default_rng(1).random((1000, 20)) < 0.15)
    assert spoilt.smooth(method=smoother).sub(truth, axis=0).std().max() < 0.06


def test_a_rigid_fit_ignores_a_stretch_at_the_wrong_level():
    x = np.arange(100.0)
    series = pd.Series(x + wave(100).to_numpy() / 20 + 30 * ((x > 60) & (x < 76)) + 3 * (x == 9))
    assert_allclose(series.smooth.polynomial(robust=True), x, atol=0.05)


def test_robust_passes_settle_on_the_bisquare_estimate():
    series = wave(15)
    got = series.smooth.polynomial(degree=1, robust=60)
    weights = np.clip(1 - ((series - got) / (6 * (series - got).abs().median())) ** 2, 0, None) ** 2
    assert_allclose(
        got, np.polyval(np.polyfit(series.index, series, 1, w=np.sqrt(weights)), series.index), atol=1e-8
    )


def test_lowess_of_a_yes_or_no_is_its_rate():
    series = pd.Series(np.random.default_rng(0).random(500) < 0.15)
    assert_allclose(series.smooth.lowess(), series.smooth.lowess(iterations=0))


@pytest.mark.parametrize("quantile", [0.2, 0.9])
def test_a_quantile_at_a_given_lam_minimises_the_check_loss_and_penalty(quantile):
    y, second = wave(40).to_numpy(), np.diff(np.eye(40), 2, axis=0)
    noise = np.median(np.abs(y - pd.Series(y).smooth.whittaker(lam=30))) / norm.ppf(0.75)
    gain = noise / norm.pdf(norm.ppf(quantile))

    def objective(curve, above):
        return gain * (above - (1 - quantile) * (y - curve)).sum() + 15 * ((second @ curve) ** 2).sum()

    exact = minimize(
        lambda z: objective(z[:40], z[40:]),
        np.r_[y, np.zeros(40)],
        method="SLSQP",
        bounds=[(None, None)] * 40 + [(0, None)] * 40,
        constraints={"type": "ineq", "fun": lambda z: z[40:] - y + z[:40]},
        options={"ftol": 1e-12, "maxiter": 500},
    ).x[:40]
    assert_allclose(pd.Series(y).smooth.whittaker(lam=30, quantile=quantile), exact, atol=0.01 * noise)


@over([sa.Spline(quantile=0.97), sa.Whittaker(quantile=0.97), sa.PSpline(quantile=0.97)])
def test_a_high_quantile_keeps_the_signal_and_follows_the_noise(smoother):
    x = np.arange(600)
    truth, noise = np.sin(x / 10), 0.2 - x / 4000
    got = draws(truth, noise[:, None]).smooth(method=smoother)
    assert np.sqrt((got.sub(truth + norm.ppf(0.97) * noise, axis=0) ** 2).mean(axis=None)) < 0.06


@pytest.mark.parametrize("settings", [{}, {"lam": 300}])
@pytest.mark.parametrize("wild", [-9999, 1e20])
def test_a_median_ignores_a_fill_value(settings, wild):
    series = wave(200)
    spoilt, mild = (series.mask(series.index == 80, value) for value in (wild, 3 * np.sign(wild)))
    assert_allclose(*(each.smooth.spline(quantile=0.5, **settings) for each in (spoilt, mild)), atol=0.1)


@over([sa.Spline(df=5), sa.Loess(), sa.Polynomial(), sa.Spline(df=5, robust=True)])
def test_bands_follow_the_size_of_the_noise(smoother):
    noise = 4 / (1 + np.arange(1000) / 100)
    data = draws(np.zeros(1000), noise[:, None], 30).rename(columns=str)
    band = data.smooth(method=smoother, interval=0.9, interval_kind="prediction")
    covered = (band.filter(like="lower").to_numpy() < data) & (data < band.filter(like="upper").to_numpy())
    assert_allclose(covered.groupby(covered.index // 200).mean().mean(axis=1), 0.9, atol=0.025)


@pytest.mark.parametrize("phi", [0, 0.8])
def test_even_noise_gets_one_scale(phi):
    data = pd.DataFrame(lfilter([1], [1, -phi], draws(np.zeros(500), 1, 100), axis=0)).rename(columns=str)
    auto, white = (
        data.smooth.polynomial(interval=0.9, noise=each).filter(like="se") for each in ("auto", "white")
    )
    assert ((auto / white).std() < 1e-9).mean() > 0.95


def test_the_allowance_for_correlation_has_no_jump():
    shocks = np.random.default_rng(0).normal(size=200)
    data = pd.DataFrame({str(phi): lfilter([1], [1, -phi], shocks) for phi in np.arange(-0.2, 0.4, 0.005)})
    widths = data.smooth.polynomial(degree=0, interval=0.9).filter(like="se").iloc[0].to_numpy()
    assert widths[-1] > 1.3 * widths[0]
    assert np.abs(np.diff(np.log(widths))).max() < 0.01


def test_the_band_of_lowess_follows_the_size_of_the_noise():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, 3000))
    y = pd.Series(4 / (1 + x) * rng.normal(size=3000), x)
    band = y.smooth.lowess(interval=0.95, interval_kind="prediction")
    covered = y.between(band["lower"], band["upper"])
    assert covered[x < 1].mean() > 0.88
    assert 0.9 < covered[x > 7].mean() < 0.99
