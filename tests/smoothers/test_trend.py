"""The trend against a dense posterior, real series and simulations."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.signal import lfilter
from statsmodels.datasets import co2, nile

import smoothaccessor as sa

from .dense_spline import DenseSpline


def ar_noise(phi, shape, seed=0):
    shocks = np.random.default_rng(seed).normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - phi**2)
    return lfilter([1], [1, -phi], shocks)


def summary(series, **settings):
    return series.smooth.fit(sa.Trend(**settings)).summary().iloc[0]


def simulation(phi, n):
    t = np.linspace(0, 1, n)
    signals = [np.sin(2 * np.pi * t), np.tanh(12 * (t - 0.5)), 2 * t**2, np.sin(6 * np.pi * t)]
    truth = np.repeat(signals, 30, axis=0)
    return truth, xr.DataArray(truth + 0.4 * ar_noise(phi, truth.shape), dims=("series", "t"))


def error(fitted, truth):
    return np.sqrt(np.mean((np.asarray(fitted) - np.asarray(truth)) ** 2))


@pytest.fixture(scope="module")
def weather():
    return pd.read_csv(Path(__file__).parents[2] / "examples/data/nyc_weather.csv.gz", parse_dates=["time"])


@pytest.mark.parametrize("phi", [0, 0.6])
def test_the_cutoff_is_the_posterior_mean_that_the_manual_defines(phi):
    n = 60
    x = np.arange(float(n))
    y = np.sin(x / 6) + 0.3 * ar_noise(phi, n)
    modes = (np.arange(1, 3000) + 0.5) * np.pi

    def frequency(log_bends):
        return brentq(lambda z: np.log(np.sum(1 / (1 + (modes / z) ** 4))) - log_bends, 1, 1e3) / (n - 1)

    log_bends, atanh_phis = np.arange(-1, 4.2, 0.2), np.arange(0.075, 2.7, 0.15)
    frequencies, scores = np.array([frequency(each) for each in log_bends]), []
    z = (log_bends + np.log(1 / 7 + 2 / n)) / 0.7
    for atanh_phi in atanh_phis:
        rho = np.tanh(atanh_phi)
        oracle = DenseSpline(x, y, precision=np.linalg.inv(rho ** abs(x[:, None] - x) / (1 - rho**2)))
        lams = ((1 - rho) ** 2 + rho * frequencies**2) / frequencies**4
        line = (n / (n + 200)) ** 2 * np.exp(-(((log_bends - np.log(0.25)) / 0.7) ** 2) / 2 - 4 * atanh_phi)
        prior = 13 * atanh_phi - 2 * np.log(np.where(z < 0, np.exp(-z * z / 2), (1 + z * z / 4) ** -2) + line)
        scores.append(prior + [oracle.score("reml", lam) for lam in lams])
    scores = np.array(scores)
    mean = np.average(log_bends, weights=np.exp((scores.min() - scores) / 2).sum(axis=0))
    # Both integrals are over grids.
    assert_allclose(summary(pd.Series(y, x)).cutoff, 2 * np.pi / frequency(mean), rtol=0.02)


@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_without_seasons_it_is_the_spline_of_its_cutoff(derivative):
    rng = np.random.default_rng(0)
    x, w = np.cumsum(rng.choice([0, 0.3, 1, 1, 2], 150)), rng.uniform(0.5, 2, 150)
    frame = pd.DataFrame({"x": x, "y": np.sin(x / 20) + 0.3 * ar_noise(0.6, 150), "w": w})
    trend = frame.smooth.fit(sa.Trend(), "y", x="x", weights="w")
    spline = frame.smooth.fit(sa.Spline(cutoff=trend.summary().cutoff.item()), "y", x="x", weights="w")
    query = {"derivative": derivative, "interval": 0.9, "noise": "white", "extrapolate": True}
    at = np.linspace(-10, 150, 41)
    assert_allclose(trend.predict(at, **query), spline.predict(at, **query), atol=1e-9)


def test_the_summary_repeats_the_fit_and_its_band(weather):
    roles = {"x": "time", "by": "station"}
    model = weather.iloc[::5].smooth.fit(sa.Trend(), "temp", **roles)
    again = weather.iloc[::5].smooth.trend("temp", **roles, cutoff=model.summary().cutoff, interval=0.9)
    assert_allclose(again, model.predict(interval=0.9), rtol=1e-8)


def test_hours_and_their_daily_means_have_one_trend(weather):
    hourly = weather[weather.station == "JFK"].set_index("time").temp
    daily = hourly.resample("D").mean()
    assert summary(hourly).seasons == "1D, 7D"
    assert 5 < summary(hourly).df < 11
    assert error(hourly.smooth().resample("D").mean(), daily.smooth()) < 0.03 * daily.std()


def test_stations_stacked_as_ties_still_get_a_slow_trend(weather):
    assert summary(weather.set_index("time").temp).df < 15


@pytest.mark.parametrize("years", [4, 10, 40])
def test_a_monthly_season_stays_out_of_the_trend(years):
    monthly = co2.load_pandas().data.co2.resample("MS").mean().iloc[-12 * years :]
    rises = monthly.smooth().diff().iloc[1:]
    assert rises.between(-0.01, 0.35).all()  # The rise stalled in 1993. The season moves by 2 a month.
    assert np.ptp(rises.groupby(rises.index.month).mean()) < 0.05


def test_one_more_row_moves_the_past_little():
    flow = nile.load_pandas().data.set_index("year").volume
    fits = [flow.iloc[:n].smooth().to_numpy()[:50] for n in range(70, 101)]
    assert abs(np.diff(fits, axis=0)).max() < 0.1 * flow.std()


def test_weights_that_follow_the_season_do_not_shift_the_level():
    days = pd.date_range("2000", periods=400, freq="16D")
    season = np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365)
    s, w = pd.Series(season + 0.2 * ar_noise(0.3, 400), days), pd.Series(np.where(season > 0, 1, 0.1), days)
    assert abs(np.average(s - s.smooth(weights=w), weights=w)) < 0.01


def test_a_season_seen_only_by_day_leaves_the_trend_among_the_data():
    hours = pd.date_range("2024", periods=24 * 30, freq="h")
    s = pd.Series(-np.cos(np.pi * hours.hour / 12) + 0.05 * ar_noise(0, len(hours)), hours).between_time(
        "9:00", "16:00"
    )
    assert abs(s.smooth() - s.mean()).max() < 0.05


@pytest.mark.parametrize("sign", [1, -1])
def test_neither_curve_nor_band_crosses_a_value_on_which_many_rows_sit(sign):
    rate = 4 * np.exp(-(((np.arange(365) - 100) / 20) ** 2))
    s = pd.Series(7 + sign * np.random.default_rng(0).poisson(rate))
    band, slope = s.smooth(interval=0.95).drop(columns="se"), s.smooth(derivative=1)
    assert (sign * (band - 7)).min().min() == 0
    assert (slope[band["fit"] == 7] == 0).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_log_spaced_x_is_followed_with_its_derivatives(sign):
    dose = np.logspace(-3, 3, 200)
    model = pd.Series(dose / (1 + dose) + 0.05 * ar_noise(0, 200), sign * dose).smooth.fit(sa.Trend())
    assert error(model.predict(), dose / (1 + dose)) < 0.02
    at = sign * np.array([0.01, 0.7, 30])
    for order in 1, 2:
        below, above = (
            model.predict(at * share, derivative=order - 1).to_numpy() for share in (0.9999, 1.0001)
        )
        assert_allclose(model.predict(at, derivative=order), (above - below) / (2e-4 * at), rtol=1e-3)


def test_a_stray_row_does_not_flatten_the_rest():
    x = np.append(-1e5, np.arange(500.0))
    assert (
        error(pd.Series(np.sin(x / 40) + 0.2 * ar_noise(0, 501), x).smooth().iloc[1:], np.sin(x[1:] / 40))
        < 0.06
    )


def test_a_break_is_a_jump_and_widens_the_band():
    days = pd.date_range("2024", periods=200)
    truth = np.sin(np.arange(200) / 50) - 3 * (days >= "2024-05-01")
    s = pd.Series(truth + 0.3 * ar_noise(0, 200), days)
    band = s.smooth.trend(breaks=["2024-05-01", "2030-01-01"], interval=0.95)
    assert abs(band["fit"] - truth).max() < 0.3
    assert band["se"]["2024-05-01"] > 1.2 * band["se"]["2024-03-01"]


def test_replicates_at_a_few_x_show_the_noise():
    x = np.repeat(np.arange(6.0), 30)
    assert error(pd.Series(np.sin(2 * x) + 0.3 * ar_noise(0, x.size), x).smooth(), np.sin(2 * x)) < 0.1


@pytest.mark.parametrize("shift", [0, 1e-4])
def test_repeated_rows_change_nothing(shift):
    s = pd.Series(np.sin(np.arange(80) / 10) + 0.3 * ar_noise(0, 80), np.arange(80.0))
    assert_allclose(pd.concat([s, s.set_axis(s.index + shift)]).smooth().iloc[:80], s.smooth(), atol=2e-3)


@pytest.mark.parametrize("n", [60, 365])
def test_independent_noise_costs_under_a_tenth_more_than_the_spline(n):
    truth, y = simulation(0, n)
    assert error(y.smooth.trend("t"), truth) < 1.1 * error(y.smooth.spline("t"), truth)


def test_many_cycles_in_independent_noise_are_followed():
    truth = np.tile(np.sin(np.arange(365) / 5), (40, 1))
    y = xr.DataArray(truth + 0.5 * ar_noise(0, truth.shape), dims=("series", "t"))
    assert error(y.smooth.trend("t"), truth) < 1.1 * error(y.smooth.spline("t"), truth)


def test_a_line_in_independent_noise_is_hardly_bent():
    y = xr.DataArray(np.arange(1000) / 500 + ar_noise(0, (40, 1000)), dims=("series", "t"))
    assert y.smooth.fit(sa.Trend(), "t").summary().df.median() < 2.7


def test_a_sharp_outbreak_is_not_taken_for_correlated_noise():
    mean = 1 + np.interp(np.arange(45), [12, 14, 18, 26], [0, 120, 35, 0])
    counts = pd.DataFrame(np.random.default_rng(0).poisson(mean, (20, 45)).T)
    assert counts.smooth.trend().max().median() > 0.7 * mean.max()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_scores_allow_for_the_seasons_that_were_set_aside(family):
    days = pd.date_range("2023", periods=372)
    frame = pd.DataFrame({"shop": np.arange(30).repeat(372), "day": np.tile(days, 30)})
    frame["y"] = np.random.default_rng(0).poisson(np.where(frame.day.dt.day_of_week > 4, 400, 200))
    past, new = frame[frame.day < days[365]], frame[frame.day >= days[365]].copy()
    new.loc[new.index[0], "y"] += 100
    scores = past.smooth.fit(sa.Trend(family=family), "y", x="day", by="shop").score(new)
    assert scores.z.iloc[0] > 4  # The weekend adds twice as much.
    assert 0.8 < scores.z.iloc[1:].std() < 1.2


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
    assert 19.5 < bound.df < 20.1 < free.df  # The df of a cutoff are those of many even rows.


def test_pooled_series_share_a_cutoff_among_their_own():
    y = simulation(0.5, 200)[1][:30]
    own, pooled = (y.smooth.fit(sa.Trend(pooled=each), "t").summary().cutoff for each in (False, True))
    assert own.quantile(0.1) < pooled.min() == pooled.max() < own.quantile(0.9)


def test_robust_gives_the_trend_of_the_clean_series(weather):
    clean = weather[weather.station == "JFK"].set_index("time").temp
    trend = (clean + 30 * (np.arange(len(clean)) % 50 == 9)).smooth.trend(robust=True)
    assert (trend - clean.smooth.trend(robust=True)).abs().max() < 0.2  # The outliers would lift it by 0.6.
    assert ((trend - clean.smooth.trend()) ** 2).mean() < 0.5**2  # The noise is 7.


def test_a_series_is_chosen_for_on_its_own():
    series = [
        pd.Series(np.sin(np.arange(n) / 40) + ar_noise(phi, n), pd.date_range("2020", periods=n))
        for n, phi in [(4, 0), (20, 0), (300, 0.8), (300, 0), (3000, 0.5)]
    ]
    together = pd.concat(series, keys=range(5), names=["g", "x"]).smooth.trend(x="x", by="g")
    assert_allclose(together, pd.concat([each.smooth.trend() for each in series]), atol=1e-8)


@pytest.mark.parametrize("y", [np.full(100, 4.0), 0.1 * np.arange(100) + 7])
def test_an_exact_line_is_kept(y):
    assert_allclose(pd.Series(y, pd.date_range("2020", periods=100)).smooth.trend(), y)
    assert summary(pd.Series(y)).df < 3


def test_a_missed_step_shows_in_the_status_but_weather_and_spikes_do_not(weather):
    rows = np.arange(240)
    stairs = pd.Series(2.0 * (rows // 80 % 2) + 0.1 * ar_noise(0, 240))
    assert stairs.smooth.fit(sa.Trend()).summary().status.item() == "misses structure"
    assert stairs.smooth.fit(sa.Trend(breaks=[80, 160])).summary().status.item() == "ok"
    spiked = pd.Series(ar_noise(0.9, 240) + 8 * (rows == 100))
    assert spiked.smooth.fit(sa.Trend()).summary().status.item() == "ok"
    for name in "temp", "dewp", "humid":
        assert (weather.smooth.fit(sa.Trend(), name, x="time", by="station").summary().status == "ok").all()


@pytest.mark.parametrize("sign", [1, -1])
def test_amounts_do_not_change_sign_but_a_line_does(sign):
    amounts = pd.Series(sign * (1 + 100 * np.exp(-(((np.arange(60) - 25) / 3) ** 2))))
    assert (sign * amounts.smooth.trend(interval=0.95).drop(columns="se") >= 0).all(axis=None)
    line = pd.Series(sign * np.arange(20.0, 0, -1))
    assert line.smooth.trend(at=[30], extrapolate=True).item() == pytest.approx(-10 * sign)


def test_robust_passes_see_outliers_that_are_smaller_than_the_season():
    rows = np.arange(700)
    y = 20 * np.sin(2 * np.pi * rows / 7) + 0.2 * ar_noise(0, 700) + 15 * (rows % 23 == 5)
    assert pd.Series(y, pd.date_range("2023", periods=700)).smooth.trend(robust=True).abs().max() < 0.1


def test_series_that_share_their_times_are_chosen_for_as_if_alone():
    rng = np.random.default_rng(0)
    x, w = np.sort(rng.random(200)), rng.uniform(0.2, 2, 200)
    y = (
        np.sin(9 * x)[:, None]
        + rng.normal(size=(200, 12)).cumsum(axis=0) / 9
        + rng.normal(size=(200, 12)) / 5
    )
    frame, weights = pd.DataFrame(y, x), pd.Series(w, x)
    alone = frame.apply(lambda column: column.smooth.trend(weights=weights))
    np.testing.assert_allclose(frame.smooth.trend(weights=weights), alone, atol=1e-8)
