"""Labels, queries and laziness on xarray objects, checked against the pandas path."""

import warnings

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import smoothaccessor as sa
from tests.support import computing_nothing

SPLINE = sa.Spline(df=5)


def make_cube():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((3, 40, 4)) < 0.1, np.nan, rng.normal(size=(3, 40, 4)))
    time = pd.date_range("2020-01-01", periods=40, unit="ns")
    coords = {
        "lat": [10, 20, 30],
        "time": time,
        "lon": list("abcd"),
        "season": ("time", ["wet", "dry"] * 20),
        "crs": 0,
    }
    return xr.DataArray(values, coords, ("lat", "time", "lon"), "heat", {"units": "K", "long_name": "Heat"})


@pytest.fixture(params=["eager", "lazy"])
def cube(request):
    return make_cube() if request.param == "eager" else make_cube().chunk(lat=2, time=15, lon=3)


def through_pandas(array, by=("lat", "lon"), x="time", **options):
    return (
        array.compute()
        .to_dataframe()
        .reset_index()
        .smooth(array.name, x=x, by=list(by), method=SPLINE, **options)
    )


def test_labels_survive_in_any_order_of_dims(cube):
    cube.encoding = {"dtype": "int16", "scale_factor": 0.01, "grid_mapping": "crs"}
    for dims in ("time", "lat", "lon"), ("lat", "time", "lon"), ("lon", "lat", "time"):
        array = cube.transpose(*dims)
        with computing_nothing():
            got = array.smooth("time", method=SPLINE)
        xr.testing.assert_identical(got.copy(data=array.data), array)
        assert (got.encoding, got.chunks is None) == ({"grid_mapping": "crs"}, cube.chunks is None)
        assert_allclose(got.to_numpy().ravel(), through_pandas(array), atol=1e-12)


@pytest.mark.parametrize("at", ["3D", sa.grid(7), ["2020-01-20", "2020-01-05"]], ids=str)
@pytest.mark.parametrize("chunks", [None, 3])
def test_at_replaces_the_coordinate(cube, at, chunks):
    with computing_nothing():
        got = cube.smooth("time", method=SPLINE, at=at, interval=0.9, chunks=chunks)
    assert (got["heat_se"].dims, "season" in got.coords) == (cube.dims, False)
    assert chunks is None or max(got.chunks["time"]) <= chunks
    expected = through_pandas(cube, at=at, interval=0.9)
    assert_allclose(got.to_dataframe(["lat", "lon", "time"])[list(expected)], expected, atol=1e-12)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_the_dims_of_a_query_array_replace_dim(cube, is_lazy):
    at = xr.DataArray(cube["time"].to_numpy()[:6].reshape(2, 3), {"run": [7, 8]}, ("run", "lead"))
    with computing_nothing():
        got = cube.smooth("time", method=SPLINE, at=at.chunk(lead=2) if is_lazy else at)
    assert got.dims == ("lat", "run", "lead", "lon")
    xr.testing.assert_allclose(got, cube.smooth("time", method=SPLINE).drop_vars("season").sel(time=at))


def test_each_series_may_have_its_own_queries(cube):
    at = xr.DataArray(cube["time"].to_numpy()[[5, 9, 20]], {"lat": [30, 10, 20]}, "lat")
    expected = cube.smooth("time", method=SPLINE).sel(time=at.sortby("lat"))
    assert_allclose(cube.smooth("time", method=SPLINE, at=at), expected)


def test_a_dask_array_of_queries(cube):
    got = cube.smooth("time", method=SPLINE, at=da.from_array(cube["time"].to_numpy(), 16))
    assert got.chunksizes["time"] == (16, 16, 8)
    assert_allclose(got, cube.smooth("time", method=SPLINE))


def test_x_may_differ_from_series_to_series(cube):
    depth = np.random.default_rng(1).random((40, 3))
    depth[3, 1] = np.nan
    array = cube.assign_coords(depth=(("time", "lat"), depth))
    array = array if cube.chunks is None else array.chunk(lat=1)
    assert_allclose(
        array.smooth("time", x="depth", method=SPLINE).to_numpy().ravel(), through_pandas(array, x="depth")
    )
    level = array.smooth("time", x="depth", method=SPLINE, at=[0.5, 0.25])
    assert_allclose(level["depth"], [0.5, 0.25])
    assert_allclose(
        level.transpose("lat", "lon", "time").to_numpy().ravel(),
        through_pandas(array, x="depth", at=[0.5, 0.25]),
    )


@pytest.mark.parametrize(("by", "name"), [("season", "season"), ("time.month", "month")])
def test_by_becomes_a_dimension(cube, by, name):
    cube = cube.assign_coords(season=make_cube()["season"])
    model, keyed, keys = (
        cube.smooth.fit(SPLINE, "time", by=by),
        cube.assign_coords({name: cube[by]}),
        ["lat", name, "lon"],
    )
    assert_allclose(model.predict().to_numpy().ravel(), through_pandas(keyed, keys))
    at = ["2020-01-09", "2020-02-05"]
    assert model.predict(at).dims == ("lat", name, "time", "lon")
    assert_allclose(
        model.predict(at).transpose(*keys, "time").to_numpy().ravel(), through_pandas(keyed, keys, at=at)
    )
    assert_allclose(model.summary()["n"], keyed.compute().groupby(name).count().transpose("lat", "lon", name))


def test_weights_are_aligned_and_broadcast(cube):
    weights = xr.DataArray(np.arange(1.0, 41), {"time": cube["time"].to_numpy()})
    expected = through_pandas(cube.assign_coords(w=weights), weights="w")
    for given in weights[::-1], weights.chunk(time=7), weights.to_numpy():
        assert_allclose(cube.smooth("time", method=SPLINE, weights=given).to_numpy().ravel(), expected)


def test_a_surface_over_two_dims():
    coords = {"y": np.arange(8.0), "band": [1, 2], "x": np.arange(9.0)}
    zeros = xr.DataArray(np.zeros((8, 2, 9)), coords, list(coords))
    plane = zeros + zeros["y"] + zeros["band"] * zeros["x"]
    for image in (masked := plane.where((plane["x"] != 4) | (plane["y"] < 3))), masked.chunk(y=3, band=1):
        model = image.smooth.fit(sa.Kernel(bandwidth=2), ["x", "y"])
        xr.testing.assert_allclose(model.predict(), plane, atol=1e-9)
        xr.testing.assert_allclose(model.predict({"x": [0.5, 7.5]}), plane.interp(x=[0.5, 7.5]), atol=1e-9)
        assert model.predict(sa.grid(5)).shape == (5, 2, 5)
        assert_allclose(
            model.predict(pd.DataFrame({"x": [1, 2], "y": [3, 3]})).transpose("band", "point"),
            [[4, 5], [5, 7]],
        )
        assert_allclose(model.summary()["bandwidth_x"], 2)


def test_a_dataset_passes_through_what_cannot_be_smoothed(cube):
    data = xr.Dataset(
        {
            "area": cube["lat"] * 2,
            "heat": cube,
            "note": cube["season"].astype(object),
            "flat": cube.isel(lon=0, drop=True),
            "edges": (("time", "side"), np.ones((40, 2))),
        },
        attrs={"title": "t"},
    )
    data["time"].attrs["bounds"] = "edges"
    got = data.smooth("time", method=SPLINE)
    xr.testing.assert_identical(
        got,
        data.assign(
            heat=data["heat"].smooth("time", method=SPLINE), flat=data["flat"].smooth("time", method=SPLINE)
        ),
    )
    assert list(data.smooth("time", method=SPLINE, at="5D")) == ["area", "heat", "flat"]
    assert list(data.smooth("time", y="flat", method=SPLINE, at="5D", interval=0.9)) == [
        "area",
        "flat_fit",
        "flat_se",
        "flat_lower",
        "flat_upper",
    ]
    assert_allclose(data.smooth.fit(SPLINE, "time").summary()["df"].sel(variable="flat"), 5, rtol=1e-4)


def test_mars_for_each_pixel_on_other_variables(cube):
    rng = np.random.default_rng(2)
    data = xr.Dataset({name: (cube.dims, rng.random(cube.shape)) for name in "uv"}, cube.coords)
    data["y"] = data["lat"] * data["u"] + 0 * cube
    model = data.smooth.fit(sa.Mars(), "time", x=["u", "v"])
    assert_allclose(model.predict()["y"], data["lat"] * data["u"], atol=1e-8)
    slopes = model.coefficients().query("term == 'u'")
    assert slopes[["lat", "lon"]].to_numpy().tolist() == [
        [lat, lon] for lat in (10, 20, 30) for lon in "abcd"
    ]
    assert_allclose(slopes["coef"], slopes["lat"])


@pytest.mark.parametrize(("calendar", "days"), [("360_day", 360), ("noleap", 365), ("standard", 365.2425)])
def test_cftime(calendar, days):
    time = xr.date_range("0900-01-01", periods=100, freq="D", calendar=calendar, use_cftime=True)
    line = xr.DataArray(np.arange(100.0), {"time": time})
    assert_allclose(line.smooth.polynomial(derivative=1, time_unit="1Y"), days)
    xr.testing.assert_allclose(line.smooth.polynomial(at="MS"), line.resample(time="MS").first(), atol=1e-9)
    assert_allclose(line.smooth.polynomial(at="12h"), np.arange(199) / 2, atol=1e-9)
    assert_allclose(line.smooth.polynomial(at=["0900-01-11", "0900-01-03"]), [10, 2])


def test_positions_stand_in_for_a_missing_coordinate():
    assert_allclose(xr.DataArray([0, 2, 4], dims="t").smooth.polynomial(at=[0.5]), [1])


def test_a_lazy_model_stays_lazy_until_asked():
    with computing_nothing():
        model = make_cube().chunk(lat=1, time=9).smooth.fit(sa.Spline(pooled=True), "time")
        lazy = model.summary(), model.residuals(), model.predict("2D")
        assert repr(model).startswith("Lazy Spline(pooled=True) model of 12 series")
    eager = make_cube().smooth.fit(sa.Spline(pooled=True), "time")
    for results in (
        lazy,
        *(
            (each.summary(), each.residuals(), each.predict("2D"))
            for each in (model.persist(), model.compute())
        ),
    ):
        for got, expected in zip(
            results, (eager.summary(), eager.residuals(), eager.predict("2D")), strict=True
        ):
            xr.testing.assert_allclose(got, expected)
    assert model.compute().predict().chunks is None


@pytest.mark.parametrize("at", [None, sa.grid(3000), sa.grid(10**6)], ids=str)
def test_no_chunk_is_oversized(at):
    big = xr.DataArray(da.zeros((730, 1000, 1000), "int16", chunks=(1, 1000, 1000)), dims=("t", "y", "x"))[
        :, :200
    ]
    got = big.smooth.spline("t", lam=1, at=at)
    assert np.prod(got.data.chunksize) * 8 <= 1.3 * dask.utils.parse_bytes(
        dask.config.get("array.chunk-size")
    )


def test_a_grid_too_long_for_memory_is_made_in_its_tasks():
    line = xr.DataArray([0.0, 1, 2], {"t": [0.0, 1, 2]})
    got = line.smooth.polynomial(at=sa.grid(step=2.0**-33), chunks=10**7)[-3:].compute()
    assert_allclose(got["t"], 2 - 2.0**-33 * np.array([2, 1, 0]), rtol=1e-15)
    assert_allclose(got, got["t"], rtol=1e-12)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("store", ["cube.zarr", "cube.nc"])
def test_packed_integers_come_back_unpacked(tmp_path, store):
    def save(data, path, **options):
        (data.to_zarr if store.endswith("zarr") else data.to_netcdf)(path, **options)

    ramp = xr.Dataset({"heat": (("t", "site"), np.arange(300.0, 324).reshape(12, 2))}, {"t": np.arange(12)})
    save(
        ramp.chunk(t=1),
        tmp_path / store,
        encoding={"heat": {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -1}},
    )
    with xr.open_dataset(
        tmp_path / store, chunks={}, engine="zarr" if store.endswith("zarr") else None
    ) as stored:
        save(stored.smooth.spline("t", at=[15], extrapolate=True), tmp_path / f"new-{store}")
    assert_allclose(
        xr.load_dataset(tmp_path / f"new-{store}", engine="zarr" if store.endswith("zarr") else None)["heat"],
        [[330, 331]],
    )


def test_many_tiles_with_rows_along_any_axis():
    rng = np.random.default_rng(0)
    slopes = xr.DataArray(rng.random((70, 90)), dims=("a", "b"))
    x = xr.DataArray(shuffled := rng.permutation(50), {"x": shuffled})
    for dims in ("x", "a", "b"), ("a", "x", "b"), ("a", "b", "x"):
        lines = (slopes * x).transpose(*dims).copy()
        xr.testing.assert_allclose(lines.smooth.polynomial("x"), lines, atol=1e-9)
        xr.testing.assert_allclose(
            lines.smooth.polynomial("x", at=sa.grid(300)),
            lines.sortby("x").interp(x=np.linspace(0, 49, 300)),
            atol=1e-9,
        )


def test_queries_must_name_a_predictor():
    with pytest.raises(KeyError, match=r"lacks \['time'\]"):
        make_cube().smooth("time", at=xr.Dataset(coords={"date": [1]}))


def test_keys_may_be_computed_or_listed():
    cube = make_cube()
    late = cube["time"] > cube["time"][19]
    assert cube.smooth("time", by=late, at="5D").dims == ("lat", "time_by", "time", "lon")
    xr.testing.assert_identical(cube.smooth("time", by=[0] * 20 + [1] * 20), cube.smooth("time", by=late))


def test_a_lazy_cube_warns_if_every_query_is_outside():
    cube = xr.DataArray(np.ones((2, 9)), {"t": pd.date_range("2020", periods=9)}, ("p", "t")).chunk(p=1)
    with pytest.warns(UserWarning, match="extrapolate") as caught:
        assert cube.smooth.polynomial("t", at=["2019", "2021"]).compute().isnull().all()
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        cube.smooth.polynomial("t", at=["2020-01-03", "2021"])
        cube.smooth.polynomial("t", at=["2021"], extrapolate=True)
