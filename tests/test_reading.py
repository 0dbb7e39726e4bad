"""Coefficients with their errors, and peaks."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose

import smoothaccessor as sa
import smoothaccessor.dask


def design_of(terms, x):
    names = {"x": x, "h": lambda v: np.maximum(v, 0), "sin": np.sin, "sqrt": np.sqrt}
    return np.column_stack([eval(term, names) * np.ones(len(x)) for term in terms])


@pytest.mark.parametrize(
    "smoother",
    [
        sa.Polynomial(degree=3),
        sa.Basis(functions=[np.sin, np.sqrt]),
        sa.RegressionSpline(knots=[3, 6]),
        sa.RegressionSpline(knots=[3, 6], degree=1),
        sa.RegressionSpline(knots=[1.001, 1.003, 1.006, 4, 9], degree=3),
        sa.Mars(),
    ],
    ids=repr,
)
def test_errors_are_those_of_least_squares(smoother):
    rng = np.random.default_rng(0)
    x = np.concatenate([1 + np.arange(30) / 3000, np.linspace(1.1, 10, 90)])
    w = rng.uniform(1, 2, 120)
    y = pd.Series(np.abs(x - 5) + np.tile([2, -2], 60) + rng.normal(0, 0.1, 120), pd.Index(x, name="x"))
    got = y.smooth.fit(smoother, weights=w).coefficients()
    design = design_of(got["term"], x)
    norms = np.linalg.norm(design, axis=0)
    want = sm.WLS(y.to_numpy(), design / norms, w).fit(method="qr")
    assert_allclose(got[["coef", "se"]].T, [want.params / norms, want.bse / norms], rtol=1e-5)
    assert_allclose(got["p"], want.pvalues, rtol=1e-3)


@pytest.mark.parametrize("settings", [{}, {"natural": True}, {"degree": 2}])
@pytest.mark.parametrize("sign", [1, -1])
def test_terms_give_the_fit_on_log_spaced_x(settings, sign):
    x = sign * np.logspace(-3, 3, 120)
    model = pd.Series(np.sin(np.arange(120) / 10), pd.Index(x, name="x")).smooth.fit(
        sa.RegressionSpline(df=20, **settings)
    )
    table = model.coefficients()
    assert_allclose(design_of(table["term"], x) @ table["coef"], model.predict(), atol=1e-6)


@pytest.mark.parametrize("smoother", [sa.Polynomial(degree=3), sa.RegressionSpline(df=6)], ids=repr)
def test_maps_of_coefficients_give_each_fit(smoother):
    x = np.arange(1980.0, 2021)
    cube = xr.DataArray(np.random.default_rng(1).normal(size=(2, 41, 2)), {"x": x}, ("a", "x", "b"))
    cube[0, :15, 0] = cube[1, :, 1] = np.nan
    model = cube.smooth.fit(smoother, "x")
    maps = model.coefficients()
    assert maps["se"].dims == ("a", "b", "term")
    design = xr.DataArray(design_of(maps["term"].values, x), dims=("x", "term"))
    total = (maps["coef"] * design).sum("term", skipna=False).transpose(*cube.dims)
    assert_allclose(total.where(cube.notnull()), model.predict(), atol=1e-6)
    lazy = cube.chunk(a=1).smooth.fit(smoother, "x").coefficients()
    assert lazy["p"].chunks
    xr.testing.assert_allclose(lazy, maps)


def test_a_map_of_slopes_computes_nothing():
    cube = xr.DataArray(np.ones((4, 9)), {"t": pd.date_range("2020", periods=9)}, ("p", "t")).chunk(p=2)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        maps = cube.smooth.fit(sa.Polynomial(), "t", time_unit="10Y").coefficients()
    assert maps["term"].values.tolist() == ["1", "t"] and maps["time_unit"] == "10Y"


def test_peaks_are_those_of_the_curve():
    x = np.arange(0, 20, 0.25)
    y = pd.Series(np.sin(2 * np.pi * (x - 2) / 10) + x / 20, x)
    model = y.smooth.fit(sa.Spline(df=14))

    def curve(at):
        return model.predict([at]).iloc[0]

    def extreme(sign, *bounds):
        found = scipy.optimize.minimize_scalar(
            lambda at: -sign * curve(at), bounds=bounds, options={"xatol": 1e-9}
        )
        return found.x, curve(found.x)

    peaks = model.peaks(per=10, level=0.3)
    assert peaks.index.get_level_values("period").tolist() == [0, 10]
    position, value = extreme(1, 10, 19)
    want = [position, value]
    for side in (10, position), (position, 19.75):
        bottom, lowest = extreme(-1, *side)
        threshold = lowest + 0.3 * (value - lowest)
        want.append(scipy.optimize.brentq(lambda at, level=threshold: curve(at) - level, bottom, position))
    assert_allclose(peaks.iloc[1], want, atol=1e-5)
    rising = pd.Series(x, x).smooth.fit(sa.Polynomial()).peaks()
    assert_allclose(rising, [[19.75, 19.75, 19.75 / 2, np.nan]])


@pytest.mark.parametrize(("per", "zone"), [("YS", None), ("YE", "Asia/Tokyo")])
def test_every_container_has_the_same_peaks(per, zone):
    days = pd.date_range("2019", "2021-12-31", freq="5D", name="day", tz=zone)
    green = np.exp(-(((days.day_of_year.to_numpy() - np.array([[150], [200]])) / 50) ** 2))
    rows = pd.DataFrame(
        {"site": np.repeat(["a", "b"], len(days)), "day": days.append(days), "y": green.ravel()}
    )
    rows = rows[(rows["site"] == "a") | (rows["day"].dt.year > 2019)]
    want = rows.smooth.fit(sa.Spline(), "y", x="day", by="site").peaks(per)
    assert want.index.get_level_values("period").year.tolist() == [2019, 2020, 2021, 2020, 2021]
    assert_allclose(want["position"].dt.day_of_year, [150] * 3 + [200] * 2, atol=1)
    assert_allclose((want["end"] - want["start"]).dt.days, 100 * np.sqrt(np.log(2)), atol=1)
    lazy = dd.from_pandas(rows, npartitions=3).smooth.fit(sa.Spline(), "y", x="day", by="site").peaks(per)
    assert_allclose(lazy.compute()["value"], want["value"])
    if zone is None:
        cube = rows.set_index(["site", "day"])["y"].to_xarray()
        for data in cube, cube.chunk(site=1):
            got = data.smooth.fit(sa.Spline(), "day").peaks(per).to_dataframe(["site", "period"]).dropna()
            assert (got["start"].to_numpy() == want["start"].to_numpy()).all()


def test_peaks_on_a_model_calendar():
    days = xr.date_range("2001", periods=72, freq="10D", calendar="360_day", use_cftime=True)
    y = xr.DataArray(-np.cos(2 * np.pi * np.arange(72) / 36), {"time": days})
    peaks = y.smooth.fit(sa.Spline()).peaks("YS")
    assert [(date.year, round(date.dayofyr / 10)) for date in peaks["position"].values] == [
        (2001, 18),
        (2002, 18),
    ]
