"""The trend against dense generalised least squares, real series and simulations."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.signal import lfilter
from statsmodels.datasets import co2

import smoothaccessor as sa
from smoothaccessor.smoothers.spline import scan
from smoothaccessor.smoothers.spline.selection import REWARD_FOR_BENDING

from .dense_spline import DenseSpline


def ar_noise(phi, shape, seed=0):
    shocks = np.random.default_rng(seed).normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - phi**2)
    return lfilter([1], [1, -phi], shocks)


def sample(seed=0):
    """Uneven x, with gaps below half the median, and weights."""
    rng = np.random.default_rng(seed)
    x, w = np.cumsum(rng.choice([0.3, 1, 1, 1, 2], 150)), rng.uniform(0.5, 2, 150)
    return pd.DataFrame({"x": x, "y": np.sin(x / 20) + 0.3 * ar_noise(0.6, 150, seed) / np.sqrt(w), "w": w})


def dense(frame, phi):
    gaps = np.diff(frame.x)
    clock = np.append(0, np.cumsum(np.maximum(gaps / np.median(gaps), 0.5)))
    covariance = phi ** abs(clock[:, None] - clock) / np.sqrt(np.outer(frame.w, frame.w))
    return DenseSpline(frame.x, frame.y, precision=np.linalg.inv(covariance))


def fit(frame, **settings):
    return frame.smooth.fit(sa.Trend(**settings), "y", x="x", weights="w")


def summary(series, **settings):
    return series.smooth.fit(sa.Trend(**settings)).summary().iloc[0]


def simulation(phi, n):
    t = np.linspace(0, 1, n)
    signals = [np.sin(2 * np.pi * t), np.tanh(12 * (t - 0.5)), 2 * t**2, np.sin(6 * np.pi * t)]
    truth = np.repeat(signals, 30, axis=0)
    return truth, xr.DataArray(truth + 0.4 * ar_noise(phi, truth.shape), dims=("series", "t"))


def error(fitted, truth):
    return np.sqrt(np.mean((fitted.values - truth) ** 2))


@pytest.fixture(scope="module")
def weather():
    return pd.read_csv(Path(__file__).parents[2] / "examples/data/nyc_weather.csv.gz", parse_dates=["time"])


@pytest.mark.parametrize("longest_whole", [1000, 10])
@pytest.mark.parametrize("derivative", [0, 1, 2])
@pytest.mark.parametrize("at", [None, np.linspace(-10, 180, 41)], ids=["rows", "anywhere"])
def test_curve_and_band_equal_dense_generalised_least_squares(monkeypatch, longest_whole, derivative, at):
    monkeypatch.setattr(scan, "LONGEST_WHOLE", longest_whole)
    monkeypatch.setattr(scan, "SEGMENT_ROWS", 7)
    frame = sample()
    model, points = fit(frame, pooled=True), frame.x if at is None else at
    chosen = model.summary().iloc[0]
    oracle = dense(frame, chosen.phi)
    got = model.predict(at, derivative=derivative, interval=0.95, extrapolate=True)
    noise = oracle.cost(chosen.lam) / (len(frame) - 2)
    assert chosen.phi > 0.3
    # The dense inverse has a condition number near 1e8.
    assert_allclose(got.y_fit, oracle.curve(chosen.lam, points, derivative), atol=1e-7)
    assert_allclose(
        got.y_se**2, noise * oracle.variance(chosen.lam, points, derivative), rtol=1e-6, atol=1e-15
    )
    assert_allclose([chosen.df, chosen.sigma**2], [np.trace(oracle.hat(chosen.lam)), noise], rtol=1e-6)


def test_the_band_widens_by_the_error_averaged_over_phi():
    frame = sample()
    model = fit(frame)
    chosen = model.summary().iloc[0]
    curve = model.predict().to_numpy()

    def judge(oracle, lam):
        variance = oracle.cost(lam) / (len(frame) - 2) * oracle.variance(lam, frame.x)
        score = oracle.score("reml", lam) - REWARD_FOR_BENDING * np.log(np.trace(oracle.hat(lam)) - 2)
        return score, variance + (oracle.curve(lam) - curve) ** 2

    plain = judge(dense(frame, chosen.phi), chosen.lam)[1]
    oracles, lams = (
        [dense(frame, np.tanh(each)) for each in np.arange(0.3, 1.4, 0.15)],
        np.geomspace(5, 5e4, 10),
    )
    best = [min((judge(oracle, lam) for lam in lams), key=lambda each: each[0]) for oracle in oracles]
    scores, errors = map(np.array, zip(*best, strict=True))
    expected = np.average(errors, axis=0, weights=np.exp((scores.min() - scores) / 2)) / plain
    # Both averages are over coarse grids.
    assert_allclose(model.predict(interval=0.95).y_se ** 2 / plain - 1, expected.mean() - 1, rtol=0.3)


@pytest.mark.parametrize("pooled", [False, True])
def test_lam_and_phi_minimise_the_dense_criterion(pooled):
    frame = sample()

    def score(point):
        oracle, lam = dense(frame, np.tanh(point[1])), np.exp(point[0])
        reward = 0 if pooled else REWARD_FOR_BENDING * np.log(np.trace(oracle.hat(lam)) - 2)
        return oracle.score("reml", lam) - reward

    chosen = fit(frame, pooled=pooled).summary().iloc[0]
    start = [np.log(chosen.lam), np.arctanh(chosen.phi)]
    best = minimize(score, start, method="Nelder-Mead", options={"xatol": 0.05, "fatol": 0.01})
    assert score(start) < best.fun + 0.2  # The last grid of atanh(phi) is 0.06 wide; one standard error is 1.


def test_the_cutoff_is_the_wave_that_is_halved():
    x = np.arange(400.0)
    frame = pd.DataFrame({"x": x, "y": np.sin(x / 15) + 0.3 * ar_noise(0.7, 400), "w": 1.0})
    chosen = fit(frame).summary().iloc[0]
    gain = dense(frame, chosen.phi).hat(chosen.lam)[200] @ np.cos(2 * np.pi * (x - 200) / chosen.cutoff)
    assert chosen.phi > 0.5
    assert_allclose(gain, 0.5, atol=2e-3)  # The ends are three waves away.


def test_the_textbook_band_is_that_of_the_spline_with_the_same_cutoff():
    frame = sample()
    trend = fit(frame)
    spline = frame.smooth.fit(sa.Spline(cutoff=trend.summary().cutoff.item()), "y", x="x", weights="w")
    ours, theirs = (
        each.predict(interval=0.95, noise="white").y_se / each.summary().sigma.item()
        for each in (trend, spline)
    )
    assert_allclose(ours, theirs)


def test_every_station_gets_a_season_from_hours_and_from_days(weather):
    daily = weather.groupby(["station", weather.time.dt.floor("D")]).temp.mean().reset_index()
    for frame in weather, daily:
        chosen = frame.smooth.fit(sa.Trend(), "temp", x="time", by="station").summary()
        assert chosen.df.between(6, 10).all()
        assert (chosen.status == "ok").all()


def test_stations_stacked_as_ties_still_get_a_season(weather):
    assert summary(weather.set_index("time").temp).df < 15


def test_noise_that_is_smoother_than_ar1_is_not_trend(weather):
    assert summary(weather[weather.station == "JFK"].set_index("time").pressure).df < 15
    assert summary(co2.load_pandas().data.co2).df < 15


def test_replicates_at_a_few_x_count_as_in_the_spline():
    x = np.repeat(np.arange(6.0), 30)
    s = pd.Series(np.sin(x) + ar_noise(0, x.size), index=x)
    assert_allclose(s.smooth.trend(), s.smooth.spline(), atol=1e-3)  # Their searches differ by 0.3% in lam.


@pytest.mark.parametrize("n", [60, 365])
def test_independent_noise_costs_under_a_tenth_more_than_the_spline(n):
    truth, y = simulation(0, n)
    assert error(y.smooth.trend("t"), truth) < 1.1 * error(y.smooth.spline("t"), truth)


def test_many_cycles_in_independent_noise_are_followed():
    truth = np.tile(np.sin(np.arange(365) / 5), (40, 1))
    y = xr.DataArray(truth + 0.5 * ar_noise(0, truth.shape), dims=("series", "t"))
    assert error(y.smooth.trend("t"), truth) < 1.1 * error(y.smooth.spline("t"), truth)


def test_correlated_noise_halves_the_error_of_the_spline():
    truth, y = simulation(0.9, 2000)
    assert error(y.smooth.trend("t"), truth) < 0.5 * error(y.smooth.spline("t"), truth)


@pytest.mark.parametrize(("phi", "n"), [(0, 365), (0.5, 365), (0.9, 365), (0.9, 1000)])
def test_bands_cover_the_signal(phi, n):
    truth, y = simulation(phi, n)
    band = y.smooth.trend("t", interval=0.95)
    assert 0.9 < np.mean((band["lower"].values < truth) & (truth < band["upper"].values)) < 0.99


@pytest.mark.parametrize("pooled", [False, True])
def test_max_df_binds_and_says_so(pooled):
    s = pd.Series(np.sin(np.arange(400) / 20) + 0.02 * ar_noise(0, 400))
    free, bound = summary(s, pooled=pooled), summary(s, max_df=20, pooled=pooled)
    assert (free.status, bound.status) == ("ok", "max_df reached")
    assert 19.5 < bound.df < 20.001 < free.df


def test_robust_gives_the_trend_of_the_clean_series(weather):
    clean = weather[weather.station == "JFK"].set_index("time").temp
    spoilt = clean + 300 * (np.arange(len(clean)) % 50 == 9)
    assert (
        spoilt.smooth.trend(robust=True) - clean.smooth.trend()
    ).abs().max() < 1  # The noise is 7 degrees.


def test_a_series_is_chosen_for_on_its_own():
    series = [
        pd.Series(np.sin(np.arange(n) / 40) + ar_noise(phi, n))
        for n, phi in [(20, 0), (300, 0.8), (3000, 0.5)]
    ]
    together = pd.concat(series, keys=range(3), names=["g", "x"]).smooth.trend(x="x", by="g")
    assert_allclose(together, pd.concat([each.smooth.trend() for each in series]), atol=1e-9)


@pytest.mark.parametrize("y", [np.full(100, 4.0), 0.1 * np.arange(100) + 7])
def test_an_exact_line_is_kept(y):
    assert_allclose(pd.Series(y).smooth.trend(), y)
    assert summary(pd.Series(y)).df < 2.01
