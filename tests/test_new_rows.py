"""Scores, residuals and refits of data that a model has not seen."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose

import smoothaccessor as sa
import smoothaccessor.dask

DAYS = pd.date_range("2024", periods=130, name="day")


@pytest.fixture(scope="module")
def cube():
    rng = np.random.default_rng(0)
    y = np.sin(np.arange(130) / np.array([[6], [12], [24]])) + rng.normal(0, 0.2, (3, 130))
    return xr.DataArray(y, {"shop": list("abc"), "day": DAYS}, name="y", attrs={"units": "kg"})


@pytest.fixture(scope="module")
def frame(cube):
    return cube.to_dataframe().reset_index().sample(frac=1, random_state=0)


def split(frame):
    is_past = frame["day"] < DAYS[120]
    return frame[is_past], frame[~is_past]


def fit(frame, smoother=None, **roles):
    return frame.smooth.fit(smoother or sa.Spline(), "y", x="day", by="shop", **roles)


def test_a_weighted_line_scores_as_least_squares_does():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": np.arange(40.0), "w": rng.uniform(0.5, 4, 40)})
    rows["y"] = rows["x"] / 5 + rng.normal(size=40) / np.sqrt(rows["w"])
    past, new = rows.iloc[:30], rows.iloc[30:]
    line = sm.WLS(past["y"], sm.add_constant(past["x"]), past["w"]).fit()
    want = line.get_prediction(sm.add_constant(new["x"]), weights=new["w"].to_numpy())
    z = (new["y"] - want.predicted_mean) / want.se_obs
    model = past.smooth.fit(sa.Polynomial(), "y", x="x", weights="w")
    got = model.score(new, noise="white")
    assert list(got) == ["y_fit", "y_residual", "z", "p"]
    assert_allclose(got[["z", "p"]].T, [z, 2 * scipy.stats.t.sf(abs(z), 28)])
    given = model.score(new.drop(columns="w"), weights=new["w"], noise="white")
    pd.testing.assert_frame_equal(given, got)


def test_counts_are_scored_by_a_count_distribution():
    counts = pd.Series(np.random.default_rng(2).poisson(0.5, 5003))
    model = counts.iloc[:5000].smooth.fit(sa.Polynomial(degree=0, family="poisson"))
    new = pd.Series([0, 2, 5], index=[5000, 5001, 5002])
    law = scipy.stats.poisson(counts.iloc[:5000].mean())
    want = 2 * np.minimum(law.cdf(new) - law.pmf(new) / 2, law.sf(new) + law.pmf(new) / 2)
    assert_allclose(np.log(model.score(new)["p"]), np.log(want), rtol=0.05)


def test_a_rate_needs_its_exposure():
    rows = pd.DataFrame({"rate": [0.1, 0.2, 0.15, 0.3], "n": [10, 20, 20, 10]})
    model = rows.smooth.fit(sa.Polynomial(family="binomial"), "rate", weights="n")
    with pytest.raises(KeyError, match="weights column 'n'"):
        model.score(rows[["rate"]])


def test_every_container_scores_alike(frame, cube):
    past, new = split(frame)
    want = fit(past).score(new)
    assert want.index.equals(new.index) and want.notna().all().all()
    lazy_past, lazy_new = (dd.from_pandas(rows, npartitions=3, sort=False) for rows in (past, new))
    for model, rows in (fit(past), lazy_new), (fit(lazy_past), lazy_new), (fit(lazy_past), new):
        assert_allclose(model.score(rows).compute().loc[new.index, want.columns], want)
    want = pd.concat([new, want], axis=1).set_index(["shop", "day"]).to_xarray()
    before, after = cube[:, :120], cube[:, 120:]
    for data, later in (before, after.T), (before.chunk(shop=2), after), (before, after.chunk(day=4, shop=1)):
        got = data.smooth.fit(sa.Spline(), "day").score(later)
        assert got["z"].dims == later.dims and bool(got.chunks) == bool(data.chunks or later.chunks)
        assert got["y_residual"].attrs == {"units": "kg"} and not got["z"].attrs
        for name in got:
            assert_allclose(got[name].transpose("shop", "day"), want[name])


def test_unknown_series_and_missing_values_give_nan(frame, cube):
    past, new = split(frame)
    new = new.assign(y=new["y"].mask(new["day"] == DAYS[-1]))
    got = fit(past.query("shop != 'b'")).residuals(new)
    assert got.isna().equals((new["shop"] == "b") | new["y"].isna())
    model = cube[:2, :120].smooth.fit(sa.Spline(), "day")
    today = model.residuals(cube.isel(day=-1, shop=[2, 0]))
    assert today.dims == ("shop",) and today["shop"].values.tolist() == ["c", "a"]
    assert_allclose(today, [np.nan, cube[0, -1] - model.predict(DAYS[-1:], extrapolate=True)[0, 0]])


def test_groups_and_variables_of_a_dataset(cube):
    data = xr.Dataset({"u": cube, "v": -cube, "note": ("day", ["x"] * 130)})
    model = data.isel(day=slice(120)).smooth.fit(sa.Polynomial(degree=0), "day", by="day.dayofweek")
    later = data.isel(day=slice(120, None))
    means = cube[:, :120].groupby("day.dayofweek").mean()
    assert_allclose(model.residuals(later)["u"], later["u"].groupby("day.dayofweek") - means)
    scores = model.score(later)
    assert_allclose(scores["u_z"], -scores["v_z"])
    assert scores["note"].equals(later["note"])


@pytest.mark.parametrize(
    ("smoother", "kept"),
    [
        (sa.Spline(), "cutoff"),
        (sa.Whittaker(), "cutoff"),
        (sa.PSpline(), "lam"),
        (sa.Kernel(), "bandwidth"),
    ],
    ids=repr,
)
def test_refit_keeps_each_smoothness_and_a_new_series_chooses(frame, smoother, kept):
    model = fit(frame[(frame["day"] < DAYS[80]) & (frame["shop"] != "b")], smoother)
    before, after, anew = (
        each.summary()[kept].pipe(pd.to_numeric) for each in (model, model.refit(frame), fit(frame, smoother))
    )
    assert_allclose(after[["a", "c"]], before, rtol=1e-6)
    assert_allclose(after["b"], anew["b"], rtol=1e-6)
    assert not np.allclose(after, anew, rtol=1e-3)


def test_every_container_refits_alike(frame, cube):
    past = frame[(frame["day"] < DAYS[80]) & (frame["shop"] != "b")]
    want = fit(past).refit(frame).summary()["df"]
    lazy_past, lazy = (dd.from_pandas(rows, npartitions=3, sort=False) for rows in (past, frame))
    assert_allclose(fit(lazy_past).refit(frame).summary()["df"], want)
    assert_allclose(fit(past).refit(frame.groupby("shop")).summary()["df"], want)
    for model in fit(past), fit(lazy_past):
        assert_allclose(model.refit(lazy).summary()["df"].compute(), want)
        assert_allclose(model.refit(lazy).compute().summary()["df"], want)
    before = cube[[2, 0], :80]
    for data in before, before.chunk(shop=1), before.to_dataset():
        for later in cube.T, cube.chunk(shop=2):
            model = data.smooth.fit(sa.Spline(), "day").refit(later)
            assert_allclose(model.summary()["df"], want)
            assert_allclose(model.compute().summary()["df"], want)
    one = dd.from_pandas(cube[0].to_series(), npartitions=3)
    assert_allclose(
        cube[0, :80].to_series().smooth.fit(sa.Spline()).refit(one).predict().compute()["y_fit"],
        fit(past).refit(frame).predict().sort_index().iloc[:130],
    )


def test_a_pooled_smoothness_serves_new_series(frame):
    model = fit(frame.query("shop != 'b'"), sa.Spline(pooled=True))
    assert_allclose(model.refit(frame).summary()["lam"], model.summary()["lam"].iloc[0], rtol=1e-6)


def test_roles_that_have_no_name_are_asked_for(frame):
    model = fit(frame, weights=np.arange(1, len(frame) + 1))
    with pytest.raises(ValueError, match="Pass weights= to refit"):
        model.refit(frame)
    again = model.refit(frame, weights=np.arange(1, len(frame) + 1))
    assert_allclose(again.predict(), model.predict(), atol=1e-6)
    with pytest.raises(TypeError, match="Series or frame"):
        model.score(frame.to_xarray())
