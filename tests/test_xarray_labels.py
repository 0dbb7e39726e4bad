"""CF attributes, pint units, grids as queries, and xarray's other objects."""

import dask.array as da
import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import smoothaccessor as sa
from tests.support import computing_nothing

LINE = sa.Polynomial(degree=1)
needs_trees = pytest.mark.skipif(not hasattr(xr, "DataTree"), reason="This xarray has no DataTree.")


def ramp(**attrs):
    time = pd.date_range("2000", periods=40, unit="ns")
    return xr.DataArray(100.0 + np.arange(40), {"time": time}, name="t", attrs=attrs)


def noise():
    return ramp().copy(data=np.random.default_rng(0).normal(size=40))


def stations():
    lat, lon = np.random.default_rng(0).uniform(0, 10, (2, 60))
    return xr.DataArray(lat + 2 * lon, {"lat": ("station", lat), "lon": ("station", lon)}, "station")


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize(
    ("dtype", "attrs", "result"),
    [("i2", {"_FillValue": -99}, "f8"), ("f4", {"missing_value": [-99, 1e20]}, "f4")],
)
def test_declared_fill_values_are_missing(dtype, attrs, result, is_lazy):
    stored = ramp(**attrs).astype(dtype)
    stored[3::7] = np.ravel(*attrs.values())[-1]
    with computing_nothing():
        fit = (stored.chunk() if is_lazy else stored).smooth(method=LINE)
    assert (fit.dtype, fit.attrs) == (result, {})
    assert_allclose(fit, ramp(), rtol=1e-6)


def test_fill_values_of_x_and_weights_are_missing():
    def spoilt(values, row):
        return "time", np.where(np.arange(40) == row, -9, values), {"_FillValue": -9}

    data = ramp().assign_coords(depth=spoilt(np.arange(40), 5), w=spoilt(1, 9))
    assert_allclose(data.smooth(method=LINE, x="depth", weights="w", at=sa.grid(2)), [100, 139])


def test_attributes_stay_true():
    kept = {"units": "K", "long_name": "Heat"}
    model = ramp(**kept, standard_name="air_temperature", valid_max=139, actual_range=[100, 139]).smooth.fit(
        LINE
    )
    band = model.predict(interval=0.9)
    assert band["t_fit"].attrs == band["t_upper"].attrs == kept | {"standard_name": "air_temperature"}
    assert band["t_se"].attrs == model.residuals().attrs == kept
    assert model.predict(derivative=1).attrs == kept | {"units": "K / D"}


@pytest.mark.parametrize(
    ("options", "units"),
    [
        ({"time_unit": "10Y"}, "K / (10Y)"),
        ({"time_unit": pd.Timedelta("6h"), "derivative": 2}, "K / (6h)^2"),
        ({"x": "depth"}, "K / m"),
        ({"x": "age"}, "K / days"),
        ({"x": "step"}, None),
    ],
)
def test_the_units_of_a_derivative(options, units):
    steps = "time", np.arange(40)
    data = ramp(units="K").assign_coords(
        step=steps, depth=(*steps, {"units": "m"}), age=(*steps, {"units": "days since 2000-01-01"})
    )
    assert data.smooth(method=LINE, **{"derivative": 1} | options).attrs.get("units") == units


def test_flags_pass_through_unless_they_are_named():
    data = xr.Dataset({"y": noise(), "qc": (noise() > 0).astype("i1").assign_attrs(flag_masks=[1])})
    xr.testing.assert_identical(data.smooth(method=LINE)["qc"], data["qc"])
    named = data.smooth(method=LINE, y="qc")["qc"]
    assert (named.dtype, named.attrs) == (float, {})


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_quantity_keeps_its_unit(is_lazy):
    quantity = pint.Quantity
    values = ramp().to_numpy()
    data = ramp().copy(data=quantity(da.from_array(values) if is_lazy else values, "degC"))
    data = data.assign_coords(height=("time", quantity(2.0 * np.arange(40), "m")))
    band = data.smooth(method=LINE, interval=0.9).compute()
    assert_allclose(band["t_fit"].data.m_as("degC"), values)
    assert band["t_se"].data.units == "delta_degree_Celsius"
    for time_unit in "D", "h", "10Y":
        slope = data.smooth(method=LINE, derivative=1, time_unit=time_unit).compute()
        assert_allclose(slope.data.m_as("K / day"), 1)
    at = xr.DataArray(quantity([0.01], "km"), dims="height")
    assert_allclose(data.smooth(method=LINE, x="height", at=at).compute().data.m_as("degC"), 105)
    assert_allclose(data.smooth(method=LINE, x="height", derivative=1).compute().data.m_as("K / m"), 0.5)


def test_indexes_that_are_not_pandas():
    class Raster(xr.Index):
        @classmethod
        def from_variables(cls, variables, *, options):
            return cls()

        def equals(self, other, **_):
            return True

    image = xr.DataArray(
        np.arange(12.0).reshape(3, 4), {"y": [5, 6, 7], "x": np.arange(4), "crs": 0}, ("y", "x")
    )
    image = image.drop_indexes(["y", "x"]).set_xindex(["y", "x"], Raster).set_xindex("crs", Raster)
    model = image.smooth.fit(LINE, "x", weights=image + 1)
    assert all(isinstance(model.predict().xindexes[name], Raster) for name in ("x", "y", "crs"))
    assert isinstance(model.predict([0.5]).xindexes["crs"], Raster)
    assert_allclose(model.predict([0.5]).sel(y=6), 4.5)
    assert model.summary()["y"].to_numpy().tolist() == [5, 6, 7]
    assert "y = 7" in repr(model)


GRID = {"lat": [2.0, 4, 6], "lon": [3.0, 5, 7]}


@pytest.mark.parametrize("chunks", [None, 4])
@pytest.mark.parametrize(
    "at",
    [GRID, xr.Dataset(coords=GRID | {"time": 7}), xr.DataArray(np.zeros((3, 3)), GRID), sa.grid(3)],
    ids=["dict", "Dataset", "DataArray", "grid"],
)
def test_scattered_data_onto_a_grid(at, chunks):
    scattered = stations().expand_dims(time=[0, 1])
    curvilinear = scattered.coarsen(station=6).construct(station=("j", "i"))
    for data, dims in (scattered, "station"), (curvilinear, ["j", "i"]):
        fit = data.smooth.kernel(dims, x=["lat", "lon"], bandwidth=3, at=at, chunks=chunks, extrapolate=True)
        assert list(fit.sizes.items()) == [("time", 2), ("lat", 3), ("lon", 3)]
        assert_allclose(fit[1], fit.indexes["lat"].to_numpy()[:, None] + 2 * fit.indexes["lon"].to_numpy())


def test_points_along_one_dim_are_no_grid():
    at = xr.Dataset({name: ("site", values) for name, values in GRID.items()})
    assert_allclose(stations().smooth.kernel(x=["lat", "lon"], bandwidth=3, at=at), [8, 14, 20])


@pytest.mark.parametrize("x_name", [None, "depth", "pressure"])
@pytest.mark.parametrize("dim", ["depth", "z"])
def test_named_points_come_back_as_an_index(x_name, dim):
    depth = xr.DataArray(
        np.random.default_rng(0).uniform(0, 99, (3, 30)), dims=("cast", "level"), name=x_name
    )
    at = xr.DataArray([40.0, 60.0], dims=dim, name="depth")
    fit = (2 * depth).rename("heat").smooth("level", method=LINE, x=depth, at=at)
    (name,) = fit.indexes
    assert name == ("pressure" if (x_name, dim) == ("pressure", "z") else "depth")
    assert_allclose(fit.sel({name: 60}), [120] * 3)


@pytest.mark.parametrize("is_dataset", [False, True])
def test_groupbys_give_what_by_does(is_dataset):
    data = noise().assign_coords(step=("time", np.arange(40))).expand_dims(site=[1, 2])
    data = data.to_dataset() if is_dataset else data
    expected = data.smooth("time", method=LINE, by="time.month")
    for grouped in (
        data.groupby("time.month"),
        data.resample(time="MS"),
        data.groupby_bins("step", [-1, 30, 39]),
    ):
        xr.testing.assert_allclose(sa.smooth(grouped)(method=LINE), expected)
    unbinned = data.groupby_bins("step", [-1, 30]).smooth(method=LINE)
    xr.testing.assert_allclose(unbinned, expected.where(data["step"] <= 30))
    assert data.groupby("time.month").smooth.fit(LINE).summary()["month"].to_numpy().tolist() == [1, 2]
    xr.testing.assert_allclose(
        data.groupby("site").smooth("time", method=LINE), data.smooth("time", method=LINE)
    )


@needs_trees
@pytest.mark.parametrize("is_lazy", [False, True])
def test_each_node_of_a_tree_is_smoothed(is_lazy):
    nodes = {
        "/": xr.Dataset(coords=noise().coords, attrs={"title": "runs"}),
        "/a": noise().to_dataset(),
        "/a/b": (2 * noise()).rename("u").to_dataset(),
        "/notes": xr.Dataset({"area": ("cell", [1, 2])}),
    }
    tree = xr.DataTree.from_dict({path: each.chunk() if is_lazy else each for path, each in nodes.items()})
    model = tree.smooth.fit(LINE, "time")
    for at in None, "7D":
        fit = model.predict(at)
        xr.testing.assert_allclose(fit["a/b"]["u"], 2 * noise().smooth(method=LINE, at=at))
        assert (fit.attrs, list(fit["notes"].data_vars)) == ({"title": "runs"}, [])
        assert tree.smooth("time", method=LINE, at=at)["notes"]["area"].to_numpy().tolist() == [1, 2]
    assert model.compute().summary()["a/b"]["n"].item() == 40
    assert_allclose(tree.smooth("time", y="u", method=LINE)["a"]["t"], noise())
