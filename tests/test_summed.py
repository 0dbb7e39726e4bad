"""One additive model of a dask frame, from summed cross-products."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import smoothaccessor as sa
import smoothaccessor.dask
from smoothaccessor.lazy import summed
from smoothaccessor.smoothers.additive.outline import Outline
from smoothaccessor.smoothers.batch import Points

X = ["a", "b", "kind"]


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr(summed, "SAMPLE_ROWS", 2000)
    monkeypatch.setattr(summed, "_RUN", 100)
    monkeypatch.setattr(sa.Additive, "tile_rows", 2000)  # As at full size, a sample fills a tile.


def table(family, n=12_000):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "a": rng.random(n),
            "b": rng.random(n),
            "kind": rng.choice(["u", "v"], n),
            "w": rng.integers(1, 4, n),
        }
    )
    rows.loc[n - 60 :, "kind"] = "rare"
    eta = np.sin(6 * rows["a"]) + rows["b"] + (rows["kind"] == "v") / 2
    y = {
        "gaussian": eta + rng.normal(0, 0.3, n),
        "poisson": rng.poisson(np.exp(eta) * rows["w"]) / rows["w"],
        "binomial": rng.binomial(rows["w"], 1 / (1 + np.exp(-eta))) / rows["w"],
    }[family]
    return rows.assign(y=y.mask(rows.index % 50 == 7))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_the_sums_give_the_fit_in_memory(family, tmp_path):
    rows, smoother = table(family), sa.Additive(family=family)
    want = rows.smooth.fit(smoother, "y", x=X, weights="w")
    lazy = dd.from_pandas(rows, npartitions=5).smooth.fit(smoother, "y", x=X, weights="w").persist()
    band, got = want.predict(interval=0.9), lazy.predict(interval=0.9).compute()
    assert (abs(got["y_fit"] - band["y_fit"]) < 0.02 * band["y_se"]).all()
    assert_allclose(got["y_se"], band["y_se"], rtol=0.02)
    columns = ["n", "n_dropped", "sigma", "rss", "r2", "deviance", "dispersion"]
    summary = lazy.summary().compute()
    assert_allclose(summary[columns], want.summary()[columns], rtol=1e-4)
    assert summary["status"].item() == "ok"
    assert_allclose(lazy.terms().compute()["df"], want.terms()["df"], atol=0.1)
    lazy.save(tmp_path / "model")
    assert_allclose(sa.load(tmp_path / "model").predict(rows), got["y_fit"], rtol=1e-9)


def test_no_task_holds_all_the_rows(tmp_path, monkeypatch):
    rows, sizes, open_frame = table("gaussian"), [], summed.FrameSpec.open
    dd.from_pandas(rows, npartitions=6).to_parquet(tmp_path)
    monkeypatch.setattr(
        summed.FrameSpec, "open", lambda *given: sizes.append(len(given[1])) or open_frame(*given)
    )
    got = dd.read_parquet(tmp_path).smooth.additive("y", x=X).compute()
    assert max(sizes) < 2500
    assert_allclose(got["y_fit"], rows.smooth.additive("y", x=X), atol=1e-3)


def test_partitions_that_overlap_in_time_are_reported():
    rows = table("gaussian").assign(time=pd.date_range("2020", periods=12_000, freq="h"))
    statuses = [
        dd.from_pandas(each.reset_index(drop=True), npartitions=4)
        .smooth.fit(sa.Additive(), "y", x=["time", "a"])
        .summary()
        .compute()["status"]
        .item()
        for each in (rows, rows.sample(frac=1, random_state=0))
    ]
    assert statuses == ["ok", "partitions overlap in time"]


def test_the_outlines_of_many_partitions_give_the_quantiles_of_all():
    values = np.random.default_rng(0).lognormal(size=(40, 3000))
    merged = Outline.merged([Outline.of(Points(each, np.array([0, 3000]))) for each in values])
    shares = np.linspace(0, 1, 11)
    assert_allclose(merged.quantiles(shares)[0], np.quantile(values, shares), rtol=2e-3)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_quick_wave_is_found_as_in_memory(is_sorted, monkeypatch):
    monkeypatch.setattr(summed, "SAMPLE_ROWS", 200)
    monkeypatch.setattr(summed, "_RUN", 2)
    rows = table("gaussian").eval("y = y + sin(400 * a)")
    rows = rows.sort_values("a", ignore_index=True) if is_sorted else rows
    want = rows.smooth.fit(sa.Additive(), "y", x=X)
    got = dd.from_pandas(rows, npartitions=4).smooth.fit(sa.Additive(), "y", x=X).persist()
    assert want.summary()["sigma"].item() < 0.32
    assert got.summary().compute()["status"].item() == want.summary()["status"].item()
    assert_allclose(got.predict().compute()["y_fit"], want.predict(), atol=0.01)


def test_each_y_is_answered_over_the_range_of_its_own_observations():
    rows = table("gaussian").eval("z = y + 1")
    rows = rows.assign(z=rows["z"].where(rows["a"] < 0.5), w=rows["w"].where(rows["b"] > 0.2, 0))
    options = {"x": X, "weights": "w"}
    got = dd.from_pandas(rows, npartitions=4).smooth.additive(["y", "z"], **options).compute()
    assert_allclose(got[["y_fit", "z_fit"]], rows.smooth.additive(["y", "z"], **options), atol=0.01)
