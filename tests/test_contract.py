"""What every smoother promises, in every container."""

import pickle
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.base import tokenize
from numpy.testing import assert_allclose, assert_array_equal

import smoothaccessor as sa
from tests.support import EVERY_SMOOTHER, UNIT_FREE, computing_nothing, over, sites, wave

# A chosen smoothness is the vertex of a parabola, which magnifies the rounding of the scores.
SAME = {"rtol": 0, "atol": 1e-6}
ROLES = {"x": "x", "by": "site", "weights": "w"}


WITH_OPTIONS = [
    sa.Spline(quantile=0.8),
    sa.Whittaker(lam=20, quantile=0.3),
    sa.Spline(adaptive=True),
    sa.Spline(period=44),
    sa.Kernel(bandwidth=4, period=44),
    sa.Spline(cutoff=20, causal=True),
    sa.Kernel(bandwidth=4, causal=True, lag=1),
]
POOLED = [sa.Spline(pooled=True), sa.PSpline(pooled=True, robust=True), sa.Kernel(pooled=True)]


@over(POOLED)
def test_every_container_pools_alike(smoother):
    expected = through_by(sites(), smoother)
    for route in through_groupby, through_model, through_data_array, through_lazy_dataset, through_dask_frame:
        assert_allclose(route(sites(), smoother), expected, **SAME)


def level(smoother):
    """A causal fit has no band."""
    return None if smoother.causal else 0.9


def as_cube(frame):
    return frame.set_index(["site", "x"]).to_xarray()


def from_cube(cube, frame):
    return cube.sel(
        site=xr.DataArray(frame["site"].to_numpy(object)), x=xr.DataArray(frame["x"].to_numpy())
    ).to_numpy()


def through_by(frame, smoother):
    return frame.smooth("y", method=smoother, **ROLES)


def through_groupby(frame, smoother):
    return frame.groupby("site").smooth("y", method=smoother, x="x", weights="w")


def through_series_groupby(frame, smoother):
    return frame.set_index("x").groupby("site")["y"].smooth(method=smoother, weights=frame["w"].to_numpy())


def through_model(frame, smoother):
    return pickle.loads(pickle.dumps(frame.smooth.fit(smoother, "y", **ROLES))).predict()


def through_query_frame(frame, smoother):
    return frame.smooth("y", method=smoother, at=frame[["site", "x"]], **ROLES)


def through_lazy_queries(frame, smoother):
    return frame.smooth("y", method=smoother, at=frame[["site", "x"]], chunks=37, **ROLES).compute()["y_fit"]


def through_data_array(frame, smoother):
    cube = as_cube(frame)
    return from_cube(cube["y"].T.smooth("x", method=smoother, weights=cube["w"]), frame)


def through_lazy_dataset(frame, smoother):
    cube = as_cube(frame).chunk(site=2, x=25)
    with computing_nothing():
        lazy = cube.smooth("x", method=smoother, weights="w")
    return from_cube(lazy["y"].compute(), frame)


def through_dask_frame(frame, smoother):
    data = dd.from_pandas(frame, npartitions=3, sort=False)
    with computing_nothing():
        lazy = data.smooth("y", method=smoother, **ROLES)
    return lazy.compute()["y_fit"].loc[frame.index]


@over(EVERY_SMOOTHER + WITH_OPTIONS)
@pytest.mark.parametrize(
    "route", [value for name, value in dict(globals()).items() if name.startswith("through_")]
)
def test_every_container_gives_the_curve_of_each_series_alone(smoother, route):
    frame = sites()
    alone = [
        rows["y"].smooth(method=smoother, x=rows["x"], weights=rows["w"])
        for _, rows in frame.sort_values("x").groupby("site")
    ]
    assert_allclose(route(frame, smoother), pd.concat(alone).loc[frame.index], **SAME)


@over(EVERY_SMOOTHER)
def test_a_hole_is_an_absent_row_that_gets_filled(smoother):
    series = wave()
    holed, weights = series.copy(), np.ones(len(series))
    holed.iloc[[5, 20, 21]] = np.nan, np.inf, -np.inf
    weights[[30, 41]] = 0, np.nan
    kept = series.drop(series.index[[5, 20, 21, 30, 41]])
    got = holed.smooth(method=smoother, weights=weights)
    assert np.isfinite(got).all()
    assert_allclose(got, kept.smooth(method=smoother, at=series.index), **SAME)


@over(UNIT_FREE)
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1, 1.7e9), (3.15e7, -1e9), (1e-150, 0), (1e148, 0)])
def test_the_unit_and_origin_of_x_do_not_matter(smoother, scale, shift):
    series = wave()
    assert_allclose(
        series.smooth(method=smoother, x=series.index * scale + shift), series.smooth(method=smoother), **SAME
    )


@over(EVERY_SMOOTHER + WITH_OPTIONS + POOLED)
@pytest.mark.parametrize(("scale", "shift"), [(-40, 1e5), (1e-150, 0), (1e150, 0)])
def test_the_unit_and_origin_of_y_do_not_matter(smoother, scale, shift):
    # Turning y upside down turns a quantile into its opposite.
    is_mirrored = scale < 0 and smoother.quantile is not None
    mirrored = replace(smoother, quantile=1 - smoother.quantile) if is_mirrored else smoother
    got = pd.DataFrame((wave() * scale + shift).smooth(method=mirrored, interval=level(smoother)))
    expected = pd.DataFrame(wave().smooth(method=smoother, interval=level(smoother)))
    assert_allclose((got.iloc[:, 0] - shift) / scale, expected.iloc[:, 0], **SAME)
    assert_allclose(got.iloc[:, 1:2] / abs(scale), expected.iloc[:, 1:2], **SAME)


@over(EVERY_SMOOTHER + WITH_OPTIONS + POOLED)
def test_the_order_of_tied_rows_does_not_matter(smoother):
    tied = pd.concat([wave(seed=seed) for seed in range(3)]).reset_index()
    first, second = (
        tied.sample(frac=1, random_state=seed)
        .smooth("y", x="x", method=smoother, interval=level(smoother))
        .sort_index()
        for seed in (1, 2)
    )
    assert_allclose(first, second, **SAME)


@over(EVERY_SMOOTHER)
def test_short_series_get_a_polynomial_and_stop_nothing(smoother):
    short = pd.DataFrame(
        {
            "site": ["one", "one", "void", None, "one"],
            "x": [3, 3, 1, 2, np.nan],
            "y": [4, 7, np.nan, 1, 9],
            "w": [2, 1, 1, 1, 1],
        }
    )
    frame = pd.concat([short, sites()], ignore_index=True)
    model = frame.smooth.fit(smoother, "y", **ROLES)
    mean = short[:2].smooth.polynomial("y", x="x", weights="w", robust=True)[0] if smoother.robust else 5
    assert_allclose(model.predict()[:5], [mean, mean, np.nan, np.nan, np.nan])
    assert_allclose(model.predict()[5:], through_by(sites(), smoother), **SAME)
    summary = model.summary()
    assert summary.loc[["one", "void"], ["n", "n_dropped"]].to_numpy().tolist() == [[2, 1], [0, 1]]
    assert summary.loc["void", "status"] == "no data"


@over(EVERY_SMOOTHER + WITH_OPTIONS + POOLED)
def test_nothing_in_gives_nothing_out(smoother):
    empty = sites().iloc[:0]
    assert through_by(empty, smoother).shape == (0,)
    assert empty.smooth("y", x="x", method=smoother, at=[1.0]).isna().all()
    assert empty.smooth("y", method=smoother, at=sa.grid(5), interval=level(smoother), **ROLES).shape == (
        (0,) if smoother.causal else (0, 4)
    )
    assert empty.smooth.fit(smoother, "y", **ROLES).summary().empty


@over(EVERY_SMOOTHER)
def test_beyond_the_data(smoother):
    model, at = wave().iloc[2:].smooth.fit(smoother), [1, 2, 59, 60]
    inside = model.predict([2, 59]).to_numpy()
    assert_allclose(model.predict(at), [np.nan, *inside, np.nan], **SAME)
    assert_allclose(model.predict(at, extrapolate="nearest"), inside.repeat(2), **SAME)
    assert np.isfinite(model.predict(at, extrapolate=True)).all()


@over(EVERY_SMOOTHER)
def test_the_summary_agrees_with_the_residuals(smoother):
    frame = sites()
    model = frame.smooth.fit(smoother, "y", **ROLES)
    assert_allclose(model.residuals(), frame["y"] - model.predict(), atol=1e-12)
    summary, by_site = model.summary(), frame.assign(rss=frame["w"] * model.residuals() ** 2).groupby("site")
    assert_allclose(summary["rss"], by_site["rss"].sum())
    assert_array_equal(summary["n"], by_site["y"].count())
    assert_array_equal(summary["n"] + summary["n_dropped"], by_site.size())
    assert summary["df"].between(1, summary["n"]).all()


@over(EVERY_SMOOTHER)
def test_bands_are_nested_around_the_curve(smoother):
    model = wave().smooth.fit(smoother)
    narrow, wide = model.predict(interval=0.5), model.predict(interval=0.99)
    new_values = model.predict(interval=0.99, interval_kind="prediction")
    edges = [
        new_values["y_lower"],
        wide["y_lower"],
        narrow["y_lower"],
        model.predict(),
        narrow["y_upper"],
        wide["y_upper"],
        new_values["y_upper"],
    ]
    assert (np.diff(edges, axis=0) > 0).all()


@over(EVERY_SMOOTHER + WITH_OPTIONS + POOLED)
def test_float32_stays_and_inputs_are_untouched(smoother):
    frame = sites().astype({"y": "float32"})
    before = frame.copy(deep=True)
    got = through_by(frame, smoother)
    pd.testing.assert_frame_equal(frame, before)
    assert_array_equal(got, through_by(frame.astype({"y": float}), smoother).astype("float32"), strict=True)


@over(EVERY_SMOOTHER + WITH_OPTIONS + POOLED)
def test_a_model_outlives_changes_to_its_data(smoother):
    x, y, w = np.arange(60.0), wave().to_numpy(copy=True), np.ones(60)
    model = xr.DataArray(y, dims="t").smooth.fit(smoother, x=xr.DataArray(x, dims="t"), weights=w)
    before = model.predict(interval=level(smoother)), model.residuals()
    x[:], y[:], w[:] = 0, 0, 0
    xr.testing.assert_identical(model.predict(interval=level(smoother)), before[0])
    xr.testing.assert_identical(model.residuals(), before[1])


@over(EVERY_SMOOTHER + WITH_OPTIONS + POOLED)
def test_graphs_have_the_same_keys_every_time(smoother):
    model, again = (sites().smooth.fit(smoother, "y", **ROLES) for _ in range(2))
    model.predict(interval=level(smoother)), model.summary()
    assert tokenize(model.predict(sa.grid(9), chunks=5)) == tokenize(again.predict(sa.grid(9), chunks=5))


@over(EVERY_SMOOTHER + WITH_OPTIONS + POOLED)
def test_settings_are_frozen_values(smoother):
    copy = pickle.loads(pickle.dumps(smoother))
    assert (copy, hash(copy)) == (smoother, hash(smoother))
    with pytest.raises(AttributeError):
        smoother.robust = True


@over(
    [
        sa.Trend(),
        sa.Spline(),
        sa.Whittaker(),
        sa.PSpline(),
        sa.Kernel(),
        sa.Loess(),
        sa.Lowess(),
        sa.KernelRidge(),
    ]
)
def test_two_points_give_their_line(smoother):
    assert_allclose(pd.Series([5, 8]).smooth(method=smoother, at=[0.25, 0.5]), [5.75, 6.5])
