"""`decompose` and `components`, on every container."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import smoothaccessor as sa
import smoothaccessor.dask

PARTS = ["y_trend", "y_season", "y_residual", "y_adjusted"]


@pytest.fixture(scope="module")
def frame():
    rng, days = np.random.default_rng(0), pd.date_range("2024", periods=140)
    rows = pd.DataFrame(
        {"shop": np.repeat(["a", "b"], 140), "day": np.tile(days, 2), "price": rng.random(280)}
    )
    mean = np.exp(3 + 0.5 * (rows["day"].dt.day_of_week > 4) - rows["price"] / 5)
    return rows.assign(y=rng.poisson(mean).astype(float)).mask(
        (rows.index.to_series() % 17 == 5).to_numpy()[:, None] & np.array([0, 0, 0, 1], bool)
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_the_parts_make_up_y_and_the_fit(frame, family):
    rows = (
        frame.assign(y=frame["y"] / 100, n=100)
        if family == "binomial"
        else frame.assign(n=(frame.index + 1) % 9)
    )
    roles = {"x": "day", "by": "shop", "weights": "n", "family": family}
    parts, join = rows.smooth.decompose("y", **roles), np.multiply if family == "poisson" else np.add
    assert list(parts) == PARTS
    assert_allclose(join(parts["y_trend"], parts["y_season"]), rows.smooth.seasonal("y", **roles))
    assert_allclose(join(parts["y_adjusted"], parts["y_season"]), rows["y"], atol=1e-12)
    assert_allclose(join(parts["y_trend"], parts["y_residual"]), parts["y_adjusted"])


def test_every_container_decomposes_alike(frame):
    want = frame.smooth.decompose("y", x="day", by="shop", interval=0.9)
    assert (want["y_season_lower"].dropna() < want["y_season"].dropna()).all()
    lazy = dd.from_pandas(frame, npartitions=3).smooth.decompose("y", x="day", by="shop", interval=0.9)
    assert list(lazy.columns) == [*frame, *want]
    assert_allclose(lazy.compute().sort_index()[want.columns], want, atol=1e-9)
    one = dd.from_pandas(frame.iloc[:140], npartitions=3).smooth.decompose("y", x="day").compute()
    assert_allclose(one[PARTS], want[PARTS].iloc[:140], atol=1e-9)
    chunked = frame.smooth.decompose("y", x="day", by="shop", chunks=100).compute()
    assert_allclose(chunked[PARTS], want[PARTS], atol=1e-9)
    cube = frame.set_index(["shop", "day"])["y"].to_xarray().assign_attrs(units="kg", standard_name="mass")
    for data in cube, cube.chunk(shop=1), cube.to_dataset():
        got = data.smooth.decompose("day", interval=0.9)
        assert_allclose(got.to_dataframe()[want.columns], want, atol=1e-9)
        assert got["y_trend"].attrs == cube.attrs and got["y_season"].attrs == {"units": "kg"}


def test_other_points_get_only_the_curves(frame):
    series = frame.iloc[:140].set_index("day")["y"].rename(None)
    assert list(series.smooth.decompose(at="12h", seasons=["7D", "30D"])) == [
        "trend",
        "season",
        "season_7D",
        "season_30D",
    ]


def test_terms_add_up_on_every_container(frame):
    smoother, roles = sa.Additive(family="poisson", linear=["price"]), {"x": ["day", "price"], "by": "shop"}
    model = frame.smooth.fit(smoother, "y", **roles)
    want = model.components()
    assert list(want) == ["intercept", "day", "price"]
    assert_allclose(want.sum(axis=1), model.predict(scale="link"))
    lazy = dd.from_pandas(frame, npartitions=3).smooth.fit(smoother, "y", **roles).components().compute()
    assert_allclose(lazy.sort_index()[["intercept", "y_day", "y_price"]], want, atol=1e-6)
    maps = frame.set_index(["shop", "day"]).to_xarray().smooth.fit(smoother, "day", y="y", x=roles["x"])
    assert_allclose(maps.components().to_dataframe()[["intercept", "y_day", "price"]], want, atol=1e-6)
    assert_allclose(maps.coefficients()["coef"].squeeze(), model.coefficients()["coef"], atol=1e-6)
    assert isinstance(maps.components(), xr.Dataset)


def test_other_models_have_no_components(frame):
    with pytest.raises(TypeError, match="Seasonal"):
        frame.smooth.fit(sa.Polynomial(), "y", x="day").components()
