"""The options that are written once for all smoothers: robust, quantile, period, causal and pooled."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose

import smoothaccessor as sa
from smoothaccessor.engine.layout import arrange
from smoothaccessor.engine.observations import observe
from smoothaccessor.smoothers.order_statistics import quantile_of
from tests.support import CHOSEN, over, wave

ROBUST = [replace(each, robust=True) for each in [*CHOSEN, sa.Polynomial(degree=9)] if "robust" in vars(each)]
PERIODIC = [sa.Spline(), sa.PSpline(), sa.Kernel()]
CAUSAL = [
    sa.Spline(lam=3),
    sa.Spline(cutoff=12),
    sa.Kernel(bandwidth=3),
    sa.Kernel(bandwidth=5, degree=0, kernel="uniform"),
]


@over(ROBUST)
def test_robust_fits_ignore_outliers(smoother):
    series = wave(120)
    series.iloc[[15, 50, 51, 90]] += [30, -20, -25, 1000]
    assert np.abs(series.smooth(method=smoother) - np.sin(series.index / 7)).mean() < 0.15


@over(ROBUST)
def test_robust_fits_of_exact_data_are_exact(smoother):
    for values in np.full(30, 2.5), 3 - 0.1 * np.arange(30):
        assert_allclose(pd.Series(values).smooth(method=smoother), values, atol=1e-8)


@pytest.mark.parametrize("share", [0, 0.3, 0.5, 1])
def test_quantiles_of_each_series(share):
    rng = np.random.default_rng(0)
    codes = np.sort(rng.integers(0, 60, 400))
    values = pd.Series(rng.integers(0, 9, 400).astype(float))
    batch = observe(arrange(np.zeros(400), codes, 60).points, np.zeros(400), None, ())
    assert_allclose(
        quantile_of(batch, values.to_numpy(), share), values.groupby(codes).quantile(share).reindex(range(60))
    )


@over([sa.Spline(), sa.Spline(df=12), sa.PSpline(), sa.Whittaker()])
@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.95])
def test_a_quantile_leaves_its_share_of_points_below(smoother, quantile):
    x = np.arange(2000)
    series = pd.Series(np.sin(x / 200) + np.random.default_rng(0).exponential(0.2 + x / 2000))
    # About df of the 2,000 points lie on the curve, and may fall either way.
    assert (series < series.smooth(method=replace(smoother, quantile=quantile))).mean() == pytest.approx(
        quantile, abs=0.005
    )


def test_a_stiff_quantile_spline_is_linear_quantile_regression():
    series = wave(200)
    line = sm.QuantReg(series, sm.add_constant(series.index)).fit(0.8).fittedvalues
    ours, theirs = (
        np.maximum(0.8 * (series - fit), -0.2 * (series - fit)).sum()
        for fit in (series.smooth.spline(lam=1e16, quantile=0.8), line)
    )
    assert ours == pytest.approx(theirs, rel=1e-3)


@over(PERIODIC)
def test_a_climatology_has_no_jump_at_new_year(smoother):
    time = pd.date_range("2015-03-01", "2020-10-01")
    season = np.sin(2 * np.pi * np.arange(len(time)) / 365.2425)
    series = pd.Series(season + np.random.default_rng(0).normal(0, 0.5, len(time)), time)
    model = series.smooth.fit(replace(smoother, period="1Y"))
    assert np.abs(model.predict() - season).max() < 0.15
    assert model.predict().diff().abs().max() < 0.03
    assert_allclose(model.predict(time + pd.DateOffset(years=12)), model.predict(), atol=1e-8)


@over(PERIODIC)
def test_the_period_is_the_users_and_not_the_range(smoother):
    hours = pd.date_range("2020", periods=24 * 9, freq="h")
    series = pd.Series(
        np.cos(hours.hour / 24 * 2 * np.pi) + np.random.default_rng(0).normal(0, 0.2, len(hours)), hours
    )
    got = series[hours.hour < 20].smooth(method=replace(smoother, period="1D"), at=hours)
    by_number = series[hours.hour < 20].smooth(
        method=replace(smoother, period=24), x=hours.hour[hours.hour < 20], at=hours.hour
    )
    assert_allclose(got, by_number, atol=1e-6)
    assert np.abs(got - np.cos(hours.hour / 24 * 2 * np.pi)).mean() < 0.1


@over(CAUSAL)
@pytest.mark.parametrize(
    "options",
    [{}, {"max_gap": 1.5}, {"extrapolate": False}, {"extrapolate": True}, {"extrapolate": "nearest"}],
    ids=str,
)
def test_appending_rows_never_changes_earlier_values(smoother, options):
    rng = np.random.default_rng(1)
    x = np.cumsum(rng.exponential(1, 50) * np.linspace(2, 0.3, 50))
    series = wave(50).set_axis(x).mask(rng.random(50) < 0.3)
    options |= {"method": replace(smoother, causal=True)}
    whole = series.smooth(**options)
    assert whole.count() >= series.count()
    for length in 1, 2, 3, 4, 5, 6, 17, 30, 49:
        assert_allclose(series.iloc[:length].smooth(**options), whole.iloc[:length], atol=1e-10)
        between = np.linspace(x[0], x[length], 9)[:-1]
        assert_allclose(
            series.iloc[:length].smooth(at=between, **options),
            series.smooth(at=between, **options),
            atol=1e-9,
        )


@over([each for each in CHOSEN if "pooled" in vars(each)])
def test_pooling_gives_all_series_one_smoothness(smoother):
    cube = xr.DataArray([wave(seed=seed) * (1 + seed) for seed in range(6)], dims=("site", "x"))
    alone, pooled = (
        cube.smooth.fit(each, "x").summary() for each in (smoother, replace(smoother, pooled=True))
    )
    assert float(alone["df"].min()) <= float(pooled["df"][0]) <= float(alone["df"].max())
    assert_allclose(pooled["df"], float(pooled["df"][0]), rtol=1e-6)
    lazy = cube.chunk(site=4).smooth("x", method=replace(smoother, pooled=True))
    assert_allclose(lazy, cube.smooth("x", method=replace(smoother, pooled=True)), atol=1e-6)


@over([sa.Spline(), sa.Whittaker(lam="gcv"), sa.PSpline(segments=20), sa.Kernel(bandwidth="cv")])
def test_pooling_one_series_is_choosing_for_it(smoother):
    assert_allclose(
        wave().smooth(method=replace(smoother, pooled=True)), wave().smooth(method=smoother), atol=2e-3
    )


@over([sa.PSpline(segments=5, lam=0.1), *PERIODIC])
def test_a_periodic_curve_does_not_depend_on_the_origin(smoother):
    periodic = replace(smoother, period=44)
    assert_allclose(
        wave().smooth(method=periodic, x=np.arange(60) + 3.25), wave().smooth(method=periodic), atol=1e-6
    )


@over([each for each in ROBUST if not isinstance(each, sa.Polynomial)])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_an_outlier_in_the_first_row_is_not_handed_back(smoother, noise):
    x = np.arange(50)
    truth = np.sin(x / 8) if noise else 0.1 * x
    series = pd.Series(truth + np.random.default_rng(0).normal(0, noise, 50) + 10 * (x == 0))
    assert abs(series.smooth(method=smoother)[0]) <= 3 * noise + 1e-6


@over([sa.Spline(), sa.PSpline(), sa.Whittaker()])
def test_a_quantile_of_a_smooth_series_does_not_interpolate(smoother):
    series = wave(400).rolling(9, min_periods=1).mean()
    assert (series < series.smooth(method=replace(smoother, quantile=0.9))).mean() == pytest.approx(
        0.9, abs=0.025
    )


@over([sa.Kernel(), sa.Kernel(degree=2, pooled=True), sa.KernelRidge(), sa.RegressionSpline(), sa.Trend()])
def test_a_chosen_smoothness_does_not_run_away_in_a_gap(smoother):
    for seed in range(5):
        walk = pd.Series(np.random.default_rng(seed).normal(size=365).cumsum())
        filled = walk.mask(walk.index.isin(range(150, 190))).smooth(method=smoother)
        assert filled[150:190].between(walk.min() - walk.std(), walk.max() + walk.std()).all()
