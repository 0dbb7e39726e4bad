"""On a real cluster of two worker processes, which start without the package and with a cold numba cache."""

import os
import pickle
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import smoothaccessor as sa
import smoothaccessor.dask
from tests.support import readings

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]
OPTIONS = {"x": "time", "cutoff": "20h"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cold = {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, env=cold
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def stored(frame, folder, seed):
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(frame), 6))
    for number, rows in enumerate(np.split(np.arange(len(frame)), cuts)):
        frame.iloc[rows].to_parquet(folder / f"{number}.parquet", index=False)
    return dd.read_parquet(folder)


def test_workers_import_and_compile_by_themselves(client, tmp_path):
    assert not any(client.run(lambda: "smoothaccessor" in sys.modules).values())
    frame = readings()
    got = stored(frame, tmp_path, 0).smooth.spline("load", by="meter", **OPTIONS).compute().sort_values("id")
    assert_allclose(got["load_fit"], frame.smooth.spline("load", by="meter", **OPTIONS))
    assert all(client.run(lambda: bool(os.listdir(os.environ["NUMBA_CACHE_DIR"]))).values())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("by", ["meter", None])
def test_parquet_to_parquet_for_random_partitionings(client, tmp_path, seed, by):
    frame = readings(seed).sort_values("time")
    stored(frame, tmp_path, seed).smooth.spline("load", by=by, **OPTIONS).to_parquet(tmp_path / "out")
    got = dd.read_parquet(tmp_path / "out").compute().set_index("id")["load_fit"]
    assert_allclose(got.loc[frame["id"]], frame.smooth.spline("load", by=by, **OPTIONS), atol=1e-9)


@pytest.mark.parametrize("by", ["meter", None])
def test_persisted_data_and_models(client, tmp_path, by):
    frame = readings().sort_values("time", ignore_index=True)
    data, eager = stored(frame, tmp_path, 1).persist(), frame.smooth.fit("spline", "load", by=by, **OPTIONS)
    model = data.smooth.fit("spline", "load", by=by, **OPTIONS)
    for lazy in (
        model.predict(),
        model.persist().predict(data),
        eager.predict(data),
    ):
        assert_allclose(
            lazy.compute().set_index("id")["load_fit"].loc[frame["id"]], eager.predict(), atol=1e-9
        )
    own = model.persist().predict().compute()
    assert "id" not in own
    assert_allclose(own["load_fit"], eager.predict(own), atol=1e-9)
    assert_allclose(model.persist().summary().compute()["df"], eager.summary()["df"])


@pytest.mark.parametrize("order", ["time", "meter"])
def test_any_dtype_survives_the_shuffle(client, tmp_path, order):
    frame = readings().sort_values(order).astype({"meter": str}).astype({"meter": "category"})
    frame["time"] = frame["time"].dt.tz_localize("Asia/Tokyo")
    got = stored(frame, tmp_path, 3).smooth.spline("load", by="meter", **OPTIONS).compute().set_index("id")
    assert got["meter"].dtype == "category"
    assert_allclose(got["load_fit"].loc[frame["id"]], frame.smooth.spline("load", by="meter", **OPTIONS))


def test_zarr_to_zarr(client, tmp_path):
    cube = xr.DataArray(np.random.default_rng(0).normal(size=(40, 6, 5)), dims=("t", "y", "x"), name="v")
    cube.chunk(t=3).to_zarr(tmp_path / "in", consolidated=False)
    model = xr.open_zarr(tmp_path / "in", consolidated=False)["v"].smooth.fit(sa.Spline(lam=9), "t").persist()
    model.predict(da.linspace(0, 39, 100, chunks=25)).to_zarr(tmp_path / "out", consolidated=False)
    assert_allclose(
        xr.open_zarr(tmp_path / "out", consolidated=False)["v"],
        cube.smooth.spline("t", lam=9, at=sa.grid(100)),
    )


def test_the_result_is_right_although_a_worker_is_ended(client, tmp_path):
    frame, marker = readings(n=5000), str(tmp_path / "ended")

    def end_the_first_worker_to_get_here(rows):
        try:
            os.mkdir(marker)
        except FileExistsError:
            return rows
        os._exit(1)

    smoothed = stored(frame, tmp_path, 2).smooth.spline("load", by="meter", **OPTIONS)
    got = smoothed.map_partitions(end_the_first_worker_to_get_here, meta=smoothed).compute()
    assert os.path.exists(marker)
    assert_allclose(got.sort_values("id")["load_fit"], frame.smooth.spline("load", by="meter", **OPTIONS))


def test_workers_save_and_load_and_a_persisted_model_is_not_pickled(client, tmp_path):
    frame, cube = readings(), xr.DataArray(np.random.default_rng(0).normal(size=(6, 30)), dims=["p", "t"])
    of_frame = stored(frame, tmp_path, 2).smooth.fit("spline", "load", by="meter", **OPTIONS)
    for model in of_frame, cube.chunk(p=4).smooth.fit("spline", "t", cutoff=9):
        persisted, want = model.persist(), model.compute().summary()["df"]
        with pytest.raises(TypeError, match=r"model\.save"):
            pickle.dumps(persisted)
        persisted.save(tmp_path / "model")
        for other in sa.load(tmp_path / "model", chunks=3), pickle.loads(pickle.dumps(model)):
            assert_allclose(other.summary().compute()["df"], want)
    assert_allclose(persisted.sel(p=[5, 0]).summary()["df"], want[[5, 0]])
