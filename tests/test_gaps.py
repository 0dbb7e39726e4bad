"""No invented extremes: the rule for gaps, and a sweep of every method's defaults over awkward shapes."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

import smoothaccessor as sa
from tests.support import over, partitioned, wave


def limits(*values):
    low, high = np.nanmin(np.concatenate(values)), np.nanmax(np.concatenate(values))
    return low - 0.1001 * (high - low), high + 0.1001 * (high - low)


def ramps():
    """A steep rise into a long gap and a steep fall out of it, then a short gap on the level."""
    x = np.arange(200.0)
    y = np.interp(x, [0, 40, 50, 120, 130, 199], [0, 0, 1, 1, 0, 0]) + wave(200).to_numpy() / 100
    return pd.Series(y, pd.Index(x, name="x"), name="y").mask((x > 50) & (x < 120) | (x > 160) & (x < 175))


def test_only_a_gap_that_needs_it_gets_a_straight_bridge():
    series = ramps()
    x, model = series.index, series.smooth.fit(sa.Spline(lam=5))
    formula = pd.Series(make_smoothing_spline(series.dropna().index, series.dropna(), lam=5)(x), x)
    bridged = formula.mask((x > 50) & (x < 120)).interpolate()
    assert formula.max() > 2
    assert_allclose(model.predict(), bridged, atol=1e-8)
    assert_allclose(model.predict(extrapolate=True), formula, atol=1e-8)
    assert_allclose(
        [model.predict([each]).item() for each in (51, 85, 165)], bridged[[51, 85, 165]], atol=1e-8
    )
    assert_allclose(model.predict([60], derivative=1), (formula[120] - formula[50]) / 70)
    assert_allclose(*(model.predict(interval=0.9, extrapolate=each)["y_se"] for each in (None, True)))


@over(
    [
        sa.Spline(lam=5),
        sa.PSpline(segments=50, lam=0.1),
        sa.Kernel(bandwidth=2),
        sa.Kernel(bandwidth=2, causal=True),
    ]
)
@pytest.mark.parametrize("at", [None, sa.grid(step=0.5)])
@pytest.mark.parametrize("seed", [0, 1])
def test_the_rule_does_not_depend_on_the_partitions(smoother, at, seed):
    frame = ramps().reset_index()
    eager = frame.smooth("y", x="x", method=smoother, at=at)
    assert eager.max() < 1.2 < frame.smooth("y", x="x", method=smoother, at=at, extrapolate=True).max()
    lazy = partitioned(frame, seed, cuts=9).smooth("y", x="x", method=smoother, at=at)
    assert isinstance(lazy, dd.DataFrame)
    assert_allclose(lazy.compute()["y_fit"], eager, atol=1e-7)


def test_a_forecast_stays_within_the_range_so_far():
    series = ramps()
    series[130:] += 5
    got = series.smooth.spline(cutoff=10, causal=True)
    assert_allclose(got[100], limits(series.loc[:50], got.loc[:50])[1], rtol=1e-4)
    assert got.loc[100] == series.loc[:100].smooth.spline(cutoff=10, causal=True).loc[100]


def test_the_gap_across_the_end_of_a_period_is_a_gap():
    x = np.arange(2000.0)
    series = pd.Series(np.abs(x % 100 - 10) / 10, x).mask(x % 100 > 20)
    assert (
        series.smooth.spline(period=100, lam=1).max()
        < 1.1
        < series.smooth.spline(period=100, lam=1, extrapolate=True).max()
    )


def test_a_surface_is_drawn_back_only_where_it_strays():
    points = pd.DataFrame(np.random.default_rng(0).random((80, 2)), columns=["u", "v"])
    model = points.assign(y=points["u"]).smooth.fit(sa.Kernel(bandwidth=0.3), "y", x=["u", "v"])
    at = pd.DataFrame({"u": [0.5, 1.05, 1.2, 9], "v": 0.5})
    assert_allclose(model.predict(at, extrapolate=True), at["u"], atol=1e-6)
    assert_allclose(model.predict(at)[:2], at["u"][:2])
    assert model.predict(at)[2:].between(0.8, 1.1).all()


def test_a_lag_shifts_a_causal_curve():
    series = wave(96).set_axis(pd.date_range("2024", periods=96, freq="h"))
    for settings in {"method": "spline", "cutoff": "9h"}, {"method": "kernel", "bandwidth": "2h"}:
        plain, lagged = (series.smooth(causal=True, lag=lag, **settings) for lag in (None, "5h"))
        assert_allclose(lagged, plain.shift(5))
    with pytest.raises(ValueError, match="causal=True"):
        sa.Spline(lag=1)


def awkward(shape, rng):
    """Return x, the truth and the noise's size."""
    x = np.arange(240.0)
    if shape == "gap":
        x = x[(x < 70) | (x > 150)]
    elif shape == "clusters":
        x = x[x % 60 < 15]
    elif shape == "skewed":
        x = np.unique(np.geomspace(1, 3000, 200).round())
        return x, np.sin(np.log(x)), 0.1
    elif shape == "stray":
        x[0] = -20_000
    elif shape == "small":
        x = np.sort(rng.choice(x, 6, replace=False))
    elif shape == "steps":
        return x, (x // 80 % 2) * 2.0, 0.1
    elif shape == "counts":
        return x, 0.05 + 3 * np.exp(-(((x - 100) / 12) ** 2)), None
    return x, np.sin(x / 9), 0.1


@pytest.mark.parametrize("name", [name for name in sa.Smooth.methods if name != "basis"])
@pytest.mark.parametrize("shape", ["gap", "clusters", "skewed", "stray", "small", "steps", "counts"])
def test_defaults_on_awkward_shapes(name, shape):
    rng = np.random.default_rng(0)
    for _ in range(12 if shape == "small" else 2):
        x, truth, noise = awkward(shape, rng)
        y = rng.poisson(truth) if noise is None else truth + rng.normal(0, noise, len(x))
        model = pd.Series(y, x).smooth.fit(name)
        fitted, curve, band = model.predict(), model.predict(sa.grid(500)), model.predict(interval=0.9)
        assert np.isfinite(fitted).all()
        if model.summary()["df"].item() < len(x) - 1e-6:
            assert np.isfinite(band).all(axis=None)
            assert (band["lower"] <= band["upper"]).all()
        if not model.smoother.is_sum_of_terms:
            assert curve.between(*limits(y, fitted)).all()
        # The other methods are as stiff as their settings say.
        if name not in ("polynomial", "loess", "lowess") and shape != "small":
            is_far_worse = (fitted - truth).std() > 2.5 * (y - truth).std()
            assert not (is_far_worse and model.summary()["status"].item() == "ok")


@over([sa.Lowess(), sa.Loess(robust=True), sa.Spline(robust=True), sa.RegressionSpline(df=7, robust=True)])
def test_robust_fits_of_small_groups_have_no_wild_or_missing_value(smoother):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"g": np.arange(200).repeat(8), "x": rng.integers(0, 365, 1600), "y": rng.normal(size=1600)}
    )
    assert frame.smooth("y", x="x", by="g", method=smoother).abs().max(skipna=False) < 6


def test_a_default_basis_grows_in_partitions_as_it_does_in_memory():
    x = np.arange(9000.0)
    frame = pd.DataFrame({"x": x, "y": np.sin(x / 5) + np.random.default_rng(0).normal(0, 0.2, len(x))})
    eager = frame.smooth.pspline("y", x="x")
    assert np.std(eager - np.sin(x / 5)) < 0.1
    assert_allclose(
        partitioned(frame, 0, cuts=4).smooth.pspline("y", x="x").compute()["y_fit"], eager, atol=1e-5
    )
