"""A dim, key or coordinate that is named as an output is loses nothing, and nor does the output."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import smoothaccessor as sa
from tests.support import partitioned, readings

QUADRATIC = sa.Polynomial(degree=2)
NAMES = ["n", "status", "term", "p", "origin", "period", "value", "variable", "units"]


def cube(dim="site"):
    values = np.random.default_rng(0).normal(size=(2, 40))
    coords = {dim: [10, 20], "time": pd.date_range("2020", periods=40)}
    return xr.DataArray(values, coords, name="y", attrs={"units": "K"})


def tables(model):
    return [model.summary(), model.coefficients(), model.peaks("MS")]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_dim_keeps_its_name_and_labels(name, is_lazy):
    def of(array):
        data = xr.Dataset({"a": array, "b": -array})
        return tables((data.chunk() if is_lazy else data).smooth.fit(QUADRATIC, "time"))

    for got, plain in zip(of(cube(name)), of(cube()), strict=True):
        renamed = {name: f"fit_{name}"} if name in plain.variables else {}
        xr.testing.assert_identical(got, plain.rename(renamed).rename(site=name))


def test_another_coordinate_gives_way():
    summary = cube().assign_coords(sigma=0.995, n=("site", [1, 2])).smooth.fit(QUADRATIC, "time").summary()
    assert summary["n"].values.tolist() == [40, 40]
    assert summary["data_n"].values.tolist() == [1, 2]
    assert summary["data_sigma"] == 0.995


@pytest.mark.parametrize("name", NAMES[:-1])
def test_a_key_keeps_its_name(name):
    def of(frame, key):
        return tables(frame.smooth.fit(QUADRATIC, ["load", "id"], x="time", by=key))

    frame = readings().rename(columns={"meter": name})
    for got, plain in zip(of(frame, name), of(readings(), "meter"), strict=True):
        expected = plain.reset_index().rename(columns={name: f"fit_{name}", "meter": name})
        assert_frame_equal(got.reset_index(), expected)


def test_a_key_named_variable_in_a_lazy_model_and_in_sel():
    frame = readings().rename(columns={"meter": "variable"})
    eager, lazy = (
        data.smooth.fit(QUADRATIC, ["load", "id"], x="time", by="variable")
        for data in (frame, partitioned(frame))
    )
    assert_frame_equal(lazy.summary().compute(), eager.summary(), check_index_type=False)
    assert eager.sel(variable=3, fit_variable="id").summary().index.tolist() == [("id", 3)]


def test_a_summary_is_passed_back_where_a_dim_is_named_variable():
    data = xr.Dataset({"a": cube("variable"), "b": cube("variable").cumsum("time")})
    model = data.smooth.fit(sa.Spline(), "time")
    xr.testing.assert_allclose(data.smooth.spline("time", lam=model.summary()["lam"]), model.predict())
    assert list(model.sel(variable=10, fit_variable="b").predict()) == ["b"]


def test_several_keys_beside_a_dim_named_group():
    array = cube("group").assign_coords(u=("time", np.arange(40) % 2), v=("time", np.arange(40) // 20))
    summary = array.smooth.fit(QUADRATIC, "time", by=["u", "v"]).summary()
    assert summary["n"].dims == ("group", "fit_group")
    assert_array_equal(summary["n"], 10)


def test_coefficients_have_the_units_of_their_terms():
    array = cube()
    data = xr.Dataset({"a": array, "b": array.assign_attrs(units="m"), "c": array.copy(data=array.values)})
    data["c"].attrs = {}
    maps = data.smooth.fit(QUADRATIC, "time", time_unit="h").coefficients()
    assert maps["units"].values.tolist() == [["K", "K / h", "K / h^2"], ["m", "m / h", "m / h^2"], [""] * 3]
    hinged = array.smooth.fit(sa.RegressionSpline(knots=["2020-01-20"], degree=1), "time").coefficients()
    assert hinged["units"].values.tolist() == ["K", "K / D", "K / D"]
    assert "units" not in data["c"].smooth.fit(QUADRATIC, "time").coefficients().coords
