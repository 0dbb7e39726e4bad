"""Seasons against a dense mixed model, STL and simulations."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.seasonal import STL

import smoothaccessor as sa
from smoothaccessor.smoothers.additive import design
from smoothaccessor.smoothers.batch import Batch, frozen
from smoothaccessor.smoothers.cycles import Cycle

from .test_trend import ar_noise, error

WEEK = np.array([0, 0.3, 0.1, 0, 1, 3, -4.4])


def batch_of(y):
    w = frozen(np.ones(len(y)))
    return Batch(np.arange(float(len(y))), np.array([0, len(y)]), y, w, w)


def summary(series, smoother):
    return series.smooth.fit(smoother).summary().iloc[0]


def test_a_season_at_given_variances_is_the_dense_posterior_mean():
    n, phi, theta = 90, 0.4, [0.5, 0.2, 0.3, 0.05]
    x = np.arange(n)
    y = WEEK[x % 7] * (1 + x / n) + ar_noise(phi, n)
    waves = [np.cos(2 * np.pi * k * (x[:, None] - x) / 7) for k in (1, 2, 3)]
    smooth, sharp = (sum(k**power * wave for k, wave in enumerate(waves, 1)) for power in (-4.0, -1.0))
    drift = sum(np.outer(*[np.cos(np.pi * d * x / (n - 1)) / d] * 2) for d in (1, 2, 3, 4))
    season = theta[0] * smooth + theta[1] * sharp + drift * (theta[2] * smooth + theta[3] * sharp)
    inverse = np.linalg.inv(season + phi ** abs(x[:, None] - x) / (1 - phi**2))
    projection = inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()

    batch = batch_of(y).holding({"variances": np.array([[0, 0, *theta]]), "season_phi": np.array([phi])})
    found = sa.Seasonal(seasons=(Cycle(7, "7"),)).fit(batch).component("season")
    assert_allclose(found.evaluate(batch), season @ projection @ y, atol=1e-8)
    variance = y @ projection @ y / (n - 1) * np.diag(season - season @ projection @ season)
    assert_allclose(found.correlated_variance(batch), variance, rtol=1e-7)


@pytest.mark.parametrize("drift", [0, 1])
def test_closer_to_the_truth_than_stl(drift):
    x = np.arange(210)
    trend, season = np.sin(x / 40), WEEK[x % 7] * (1 + drift * (x / 210 - 0.5))
    batch = batch_of(trend + season + 0.5 * ar_noise(0.3, 210))
    fit, stl = sa.Seasonal(seasons=(Cycle(7, "7"),)).fit(batch), STL(batch.y, 7, 11).fit()
    assert error(fit.component("trend").evaluate(batch), trend) < 0.8 * error(stl.trend, trend)
    assert error(fit.component("season").evaluate(batch), season) < 0.9 * error(stl.seasonal, season)


def test_nested_seasons_are_told_apart_and_add_up():
    x = np.arange(24 * 7 * 8)
    day, week = np.sin(np.pi * x / 12), np.cos(np.pi * x / 84)
    smoother = sa.Seasonal(seasons=(Cycle(168, "week"), Cycle(24, "day")))
    fit = smoother.fit(batch := batch_of(day + week + 0.2 * ar_noise(0.5, len(x))))
    parts = {name: fit.component(name).evaluate(batch) for name in smoother.components(batch.predictors)}
    assert error(parts["season_day"], day) < 0.04
    assert error(parts["season_week"], week) < 0.05
    assert_allclose(parts["trend"] + parts["season_day"] + parts["season_week"], fit.fitted(), atol=1e-10)


@pytest.mark.parametrize(
    ("step", "n", "of_trend", "of_seasonal"),
    [
        ("MS", 23, "", ""),
        ("MS", 24, "1Y", "1Y"),
        ("QS", 40, "1Y", "1Y"),
        ("YS", 40, "", ""),
        ("W", 200, "", "1Y"),
        ("B", 1000, "7D", "7D, 1Y"),
        ("h", 24 * 21, "1D", "1D, 7D"),
    ],
)
def test_auto_goes_by_the_times_alone(step, n, of_trend, of_seasonal):
    s = pd.Series(ar_noise(0, n), pd.date_range("2001", periods=n, freq=step))
    assert (summary(s, sa.Trend()).seasons, summary(s, sa.Seasonal()).seasons) == (of_trend, of_seasonal)


def test_a_listed_season_that_does_not_fit_in_the_series_is_reported():
    row = summary(
        pd.Series(ar_noise(0, 200), pd.date_range("2001", periods=200)), sa.Seasonal(seasons=["7D", "1Y"])
    )
    assert (row.seasons, row.status) == ("7D", "too short for a season")


def test_holes_ties_and_disorder_are_filled_and_the_band_covers():
    rng, days = np.random.default_rng(0), pd.date_range("2023", periods=300)
    truth = pd.Series(np.sin(np.arange(300) / 60) + WEEK[days.day_of_week], days)
    rows = truth.sample(400, replace=True, random_state=0)
    frame = pd.DataFrame(rows.to_numpy()[:, None] + rng.normal(0, 0.3, (400, 30)), rows.index).rename(
        columns=str
    )
    band = frame.smooth.seasonal(at=days, interval=0.95, extrapolate=True)
    fit, se = (band.filter(like=name).to_numpy() for name in ("_fit", "_se"))
    assert error(fit, truth.to_numpy()[:, None]) < 0.08
    assert 0.92 < np.mean(abs(fit - truth.to_numpy()[:, None]) < 1.96 * se) < 0.99


def test_the_day_follows_the_local_clock():
    hours = pd.date_range("2024-03-10", periods=24 * 42, freq="h", tz="Europe/Paris")
    truth = 3.0 * (hours.hour == 8)
    assert error(pd.Series(truth + 0.1 * ar_noise(0, len(hours)), hours).smooth.seasonal(), truth) < 0.03


@pytest.mark.parametrize("method", ["seasonal", "additive"])
def test_robust_passes_drop_outliers_and_keep_a_sharp_season(method):
    days = pd.date_range("2023", periods=350)
    truth = 10 - 8.0 * (days.day_of_week == 6)
    s = pd.Series(truth + 0.2 * ar_noise(0, 350) + 30 * (np.arange(350) % 31 == 5), days)
    assert error(s.smooth(method=method, seasons="7D", robust=True), truth) < 0.06


def test_counts_have_seasonal_factors():
    days = pd.date_range("2023", periods=365)
    truth = np.geomspace(5, 200, 365) * np.where(days.day_of_week == 6, 0.3, 1.1)
    counts = pd.Series(np.random.default_rng(0).poisson(truth), days)
    assert error(counts.smooth.seasonal(family="poisson") / truth, 1) < 0.05


def test_a_period_listed_twice_is_refused():
    with pytest.raises(ValueError, match="twice"):
        pd.Series(1.0, pd.date_range("2023", periods=30)).smooth.seasonal(seasons=["7D", "168h"])


def test_long_runs_of_zero_counts_do_not_hide_the_noise_from_the_trend():
    days = pd.date_range("2023", periods=365)
    rate = 50 * np.exp(-(((np.arange(365) - 100) / 20) ** 2)) * (days.day_of_week < 6)
    counts = pd.DataFrame(np.random.default_rng(0).poisson(rate, (10, 365)).T, days)
    assert (counts.smooth.fit(sa.Trend(family="poisson")).summary().df < 25).all()


def test_an_outbreak_among_zeros_with_a_closed_weekday():
    days = pd.date_range("2022", periods=730)
    truth = 200 * np.exp(-(((np.arange(730) - 300) / 25) ** 2)) * (days.day_of_week != 6)
    counts = pd.Series(np.random.default_rng(0).poisson(truth), days)
    model = counts.smooth.fit(sa.Seasonal(family="poisson"))
    assert model.summary().status.item() == "ok"
    assert error(model.predict(), truth) < 0.6 * error(counts, truth)


def test_sums_by_phase_agree_with_sums_by_row(monkeypatch):
    rng = np.random.default_rng(0)
    hours = pd.date_range("2023", periods=11_000, freq="h", tz="Europe/Paris")
    hours = hours[rng.random(len(hours)) > 0.002]
    swing = np.linspace(1, 2, len(hours)) * np.sin(hours.hour.to_numpy() / 4) + (hours.day_of_week > 4)
    frame = pd.DataFrame(
        {"a": swing + ar_noise(0.6, len(hours)), "b": ar_noise(0, len(hours)) - swing}, hours
    )
    options = {"weights": pd.Series(rng.uniform(0.5, 2, len(hours)), hours), "breaks": ["2023-09-01"]}
    with mock.patch.object(design, "season_products", wraps=design.season_products) as spy:
        by_phase = frame.smooth.seasonal(**options)
    assert spy.called
    monkeypatch.setattr(design, "MIN_ROWS", np.inf)
    np.testing.assert_allclose(by_phase, frame.smooth.seasonal(**options), atol=1e-7)


@pytest.mark.parametrize("smoother", [sa.Trend(), sa.Seasonal(), sa.Additive(seasons="auto")], ids=repr)
def test_an_earlier_group_moves_the_origin_of_time_and_nothing_else(smoother):
    rng, rows = np.random.default_rng(1), np.arange(900)
    y = np.sin(rows / 90) + 0.4 * np.sin(rows * 2 * np.pi / 7) + rng.normal(0, 0.2, 900)
    alone = pd.DataFrame({"t": pd.date_range("2020-03-05", periods=900), "y": y, "g": 0})
    alone = alone.sample(frac=0.9, random_state=0)
    both = pd.concat([alone, alone.assign(g=1, t=alone["t"] - pd.Timedelta(hours=2437))], ignore_index=True)
    fits = [frame.smooth("y", x="t", by="g", method=smoother).to_numpy()[:810] for frame in (alone, both)]
    assert_allclose(*fits, rtol=0, atol=1e-10)


@pytest.mark.parametrize("smoother", [sa.Trend(), sa.Seasonal(), sa.Additive(seasons="auto")], ids=repr)
@pytest.mark.parametrize("stray", ["1970", "2099"])
def test_a_stray_date_adds_no_season(smoother, stray, tmp_path):
    truth = np.sin(np.linspace(0, 12, 500))
    times = pd.date_range("2024", periods=500, freq="4h").append(pd.DatetimeIndex([stray]))
    s = pd.Series(np.append(truth + np.random.default_rng(0).normal(0, 0.2, 500), 0), times)
    model = s.smooth.fit(smoother)
    assert model.summary()["seasons"].iloc[0] == "1D, 7D"
    assert (model.predict().iloc[:-1] - truth).std() < 0.08
    model.save(tmp_path / "model")
    np.testing.assert_allclose(sa.load(tmp_path / "model").predict(times), model.predict(), atol=1e-8)


def test_empty_years_are_not_turns_of_the_season():
    times = pd.date_range("2010-03", periods=200).append(pd.date_range("2020-03", periods=200))
    truth = np.tile(np.sin(np.arange(200) / 35), 2)
    s = pd.Series(truth + np.random.default_rng(0).normal(0, 0.2, 400), times)
    assert (s.smooth() - truth).std() < 0.08
