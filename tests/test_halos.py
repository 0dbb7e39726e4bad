"""A kernel on a lazy cube reads nearby chunks, keeps them, and gives the eager result whatever they are."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.core import flatten
from distributed import Client
from numpy.testing import assert_allclose

import smoothaccessor as sa
from tests.support import computing_nothing


def days(holes):
    rng = np.random.default_rng(0)
    values = np.sin(np.arange(400)[:, None] / 30) + rng.normal(0, 0.2, (400, 4))
    if holes != "none":
        values[5:-5][rng.random((390, 4)) < 0.1] = np.nan
    if holes == "wide":
        values[:90, 0] = values[120:290, 1] = values[:, 2] = values[1:, 3] = np.nan
    return xr.DataArray(values, {"time": pd.date_range("2001", periods=400)}, ("time", "site"))


def field(holes):
    rng = np.random.default_rng(1)
    coords = {"lat": np.linspace(59, -59, 60), "step": [0, 1], "lon": np.arange(0, 360, 4.0)}
    values = rng.normal(size=(60, 2, 90))
    if holes != "none":
        values[rng.random(values.shape) < 0.1] = np.nan
    if holes == "wide":
        values[10:55, 0, :50] = np.nan
    return xr.DataArray(values, coords)


def counting_reads(array, **chunks):
    """Return a lazy copy, and the list of its chunks that have been read."""
    reads, lazy = [], array.chunk(chunks)

    def read(block, block_id):
        reads.append(block_id)
        return block

    return lazy.copy(data=lazy.data.map_blocks(read, meta=lazy.data._meta, name=f"read-{id(reads)}")), reads


def assert_as_eager(array, chunks, dim, **options):
    lazy = array.chunk(chunks)
    with computing_nothing():
        got = lazy.smooth.kernel(dim, **options)
    assert got.chunks == lazy.chunks
    assert_allclose(got, array.smooth.kernel(dim, **options), atol=1e-8)


@pytest.mark.parametrize("holes", ["none", "few", "wide"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 0, "max_gap": "20D"},
        {"degree": 2, "max_gap": 0},
        {"kernel": "epanechnikov"},
        {"kernel": "tricube", "max_gap": "9D"},
        {"causal": True},
        {"derivative": 1},
        {"weights": 1 + np.arange(400) % 3},
    ],
    ids=lambda options: "-".join(options),
)
def test_along_time(holes, options):
    assert_as_eager(days(holes), {"time": 23, "site": 3}, "time", bandwidth="3D", **options)


@pytest.mark.parametrize("holes", ["few", "wide"])
@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": [2, 4]},
        {"bandwidth": [2, 4], "degree": 0, "max_gap": 7, "period": {"lon": 360}},
        {"bandwidth": [7, 13], "kernel": "biweight", "period": {"lon": 360}},
        {"bandwidth": "200km", "max_gap": 0},
        {"bandwidth": "700km", "kernel": "tricube", "degree": 0},
    ],
    ids=str,
)
def test_over_space(holes, options):
    assert_as_eager(field(holes), {"lat": 20, "lon": 18}, ["lat", "lon"], **options)


def test_a_corner_reads_only_its_neighbours():
    lazy, reads = counting_reads(field("few"), lat=15, lon=15)
    lazy.smooth.kernel(["lat", "lon"], bandwidth=[2, 4], degree=0)[0, :, 0].compute()
    assert sorted(reads) == [(0, 0, 0), (0, 0, 1), (1, 0, 0), (1, 0, 1)]


def test_wide_gaps_cost_one_more_reading_however_many_chunks_they_touch():
    lazy, reads = counting_reads(days("wide"), time=10)
    lazy.smooth.kernel("time", bandwidth="1D").compute()
    assert len(reads) == 2 * 40


def test_a_field_larger_than_memory():
    source = da.ones((10**5, 10**5), chunks=(2000, 2000))
    fit = xr.DataArray(source, dims=("y", "x")).smooth.kernel(["y", "x"], bandwidth=1, degree=0)
    corner = fit[-1, -1].data
    assert sum(key[0] == source.name for key in corner.dask.cull(set(flatten(corner.__dask_keys__())))) == 4
    assert_allclose(corner, 1)


def test_many_series_with_long_gaps_are_rechunked_instead():
    with dask.config.set({"array.chunk-size": "8kB"}):
        lazy = days("wide").chunk(time=50)
        assert lazy.smooth.kernel("time", bandwidth="1D").chunksizes["time"] == (400,)
        assert lazy.smooth.kernel("time", bandwidth="1D", max_gap=0).chunks == lazy.chunks


def test_on_a_cluster_from_a_store_and_from_its_memory(tmp_path):
    eager = days("wide").rename("y")
    eager.chunk(time=100).to_zarr(tmp_path / "days.zarr", consolidated=False)
    expected = eager.smooth.kernel("time", bandwidth="2D")
    with Client(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
    ):
        stored = xr.open_zarr(tmp_path / "days.zarr", consolidated=False)["y"]
        for lazy in stored, stored.persist():
            assert_allclose(lazy.smooth.kernel("time", bandwidth="2D"), expected, atol=1e-8)


def test_a_pooled_choice_adds_no_layers_for_more_blocks():
    def count_layers(n_blocks):
        cube = xr.DataArray(da.zeros((n_blocks, 20), chunks=(1, 20)), dims=("site", "t"))
        return len(cube.smooth("t", method=sa.Spline(pooled=True)).data.dask.layers)

    assert count_layers(200) == count_layers(2)
