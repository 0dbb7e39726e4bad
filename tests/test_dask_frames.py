"""Lazy pandas-side results equal eager ones, however the rows are partitioned."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import smoothaccessor as sa
from smoothaccessor.engine import panel
from smoothaccessor.engine.partitions import Scan
from tests.support import computing_nothing, over, partitioned, readings

SPLINE = sa.Spline(cutoff="20h")
ROLES = {"x": "time", "by": "meter"}


def assert_same_rows(lazy, expected, keys):
    got = lazy.compute()
    assert got.dtypes.astype(str).to_dict() == lazy.dtypes.astype(str).to_dict()
    assert_frame_equal(
        *(each.sort_values(keys, ignore_index=True) for each in (got, expected)),
        check_dtype=False,
        check_categorical=False,
        atol=1e-8,
    )


@pytest.mark.parametrize("key", [str, "category", float])
@pytest.mark.parametrize("shuffle", ["disk", "tasks"])
def test_whole_rows_come_back_in_one_order(key, shuffle):
    frame = readings().astype({"meter": key})
    frame.loc[::50, "meter"] = None
    with computing_nothing():
        lazy = partitioned(frame, seed=1).smooth("load", method=SPLINE, interval=0.9, **ROLES)
    with dask.config.set({"dataframe.shuffle.method": shuffle}):
        assert_same_rows(lazy, frame.join(frame.smooth("load", method=SPLINE, interval=0.9, **ROLES)), "id")
        assert_frame_equal(lazy.compute(), lazy.compute())
        assert lazy.compute().sort_values("id").index.equals(partitioned(frame, seed=1).compute().index)


def test_no_shuffle_where_divisions_separate_the_keys():
    frame = readings().set_index("meter").sort_index()
    data = dd.from_pandas(frame, npartitions=4)
    lazy = data.smooth("load", method=SPLINE, **ROLES)
    assert lazy.divisions == data.divisions
    assert not any("shuffle" in str(key) for key in lazy.optimize().dask)
    assert_allclose(lazy.compute()["load_fit"], frame.smooth("load", method=SPLINE, **ROLES))
    queries = frame.reset_index()[["id", "meter", "time"]]
    expected = queries.assign(load_fit=frame.smooth("load", method=SPLINE, at=queries, **ROLES))
    assert_same_rows(data.smooth("load", method=SPLINE, at=queries, **ROLES), expected, "id")


AT = ["7h", "1D", sa.grid(11), pd.to_datetime(["2021-01-05", "2021-01-03", "2030-01-01"])]


@pytest.mark.parametrize("at", AT, ids=["7h", "1D", "grid", "values"])
def test_grids(at):
    frame = readings()
    expected = frame.smooth("load", method=SPLINE, at=at, **ROLES).rename("load_fit").reset_index()
    with computing_nothing():
        from_memory = frame.smooth("load", method=SPLINE, at=at, chunks=10, **ROLES)
        from_partitions = partitioned(frame).smooth("load", method=SPLINE, at=at, **ROLES)
    persisted = partitioned(frame).smooth.fit(SPLINE, "load", **ROLES).persist().predict(at, chunks=10)
    for lazy in from_memory, from_partitions, persisted:
        assert_same_rows(lazy, expected, ["meter", "time"])
    assert (
        from_memory.map_partitions(len).compute().max() <= 10 >= persisted.map_partitions(len).compute().max()
    )


@pytest.mark.parametrize("is_lazy", [False, True])
def test_lazy_queries(is_lazy):
    frame, queries = readings(), readings(seed=5).drop(columns="load").eval("meter = meter + 2.0")
    model = (partitioned(frame) if is_lazy else frame).smooth.fit(SPLINE, "load", **ROLES)
    eager, times = frame.smooth.fit(SPLINE, "load", **ROLES), AT[-1].to_numpy()
    with computing_nothing():
        at_rows, at_values = (
            model.predict(partitioned(queries, seed=2)),
            model.predict(da.from_array(times, 2)),
        )
    assert_same_rows(at_rows, queries.assign(load_fit=eager.predict(queries)), "id")
    assert_same_rows(at_values, eager.predict(times).rename("load_fit").reset_index(), ["meter", "time"])


def test_chunks_without_at_gives_the_rows_lazily():
    frame = readings()
    lazy = frame.smooth("load", method=SPLINE, chunks=100, **ROLES)
    assert_frame_equal(lazy.compute(), frame.assign(load_fit=frame.smooth("load", method=SPLINE, **ROLES)))


def test_the_model_is_in_the_graph_once_and_tasks_have_names():
    lazy = readings().smooth("load", method=SPLINE, at="1min", chunks=1000, **ROLES)
    names = [dask.utils.key_split(key) for key in lazy.dask]
    assert names.count("smooth-model") == 2  # The fits, and the description of the grid.
    assert names.count("smooth-grid") >= lazy.npartitions > 20


@pytest.mark.parametrize("by", ["meter", None])
@pytest.mark.parametrize("smoother", [sa.Spline(pooled=True), sa.Polynomial(degree=2)], ids=repr)
def test_a_lazy_model(by, smoother):
    frame = readings()
    eager = frame.smooth.fit(smoother, "load", x="time", by=by)
    with computing_nothing():
        model = partitioned(frame).smooth.fit(smoother, "load", x="time", by=by)
        model.summary(), model.predict(), model.residuals(), repr(model)
    for lazy in model, model.persist():
        assert_frame_equal(lazy.summary().compute(), eager.summary())
        rows = frame if lazy is model else frame[["meter"] * bool(by) + ["time", "load"]]
        assert_same_rows(lazy.predict(), rows.assign(load_fit=eager.predict()), list(rows))
        assert_same_rows(lazy.residuals(), rows.assign(load_residual=eager.residuals()), list(rows))
        assert_allclose(lazy.compute().predict(), eager.predict())


def test_series_groupbys_and_lazy_options():
    frame = readings()
    data = dd.from_pandas(frame, npartitions=3)
    expected = frame.smooth("load", method=SPLINE, **ROLES)
    for lazy in (
        data.groupby("meter").smooth("load", x="time", method=SPLINE),
        data.groupby(data["meter"] * 2)[["time", "load"]].smooth("load", x="time", method=SPLINE),
        data["load"].smooth(x=data["time"], by=data["meter"], weights=data["id"] * 0 + 1, method=SPLINE),
    ):
        assert_allclose(lazy.compute()["load_fit"].sort_index(), expected)
    assert list(lazy.columns) == ["load", "load_fit"]
    assert list(data["load"].rename(None).smooth.polynomial().columns) == ["value", "fit"]


PARTITIONED = [
    SPLINE,
    sa.Spline(lam=1e-4),
    sa.Kernel(bandwidth="2h"),
    sa.Kernel(bandwidth="4D", kernel="epanechnikov", degree=2),
    sa.Kernel(bandwidth="9h", causal=True),
    sa.Polynomial(degree=4),
    sa.RegressionSpline(knots=["2021-01-04", "2021-01-07"]),
    sa.PSpline(segments=15, lam=3),
]


@over([*PARTITIONED, sa.Spline(), sa.Lowess(span=0.2)])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_one_series_over_many_partitions(smoother, is_sorted):
    frame = readings().assign(other=lambda rows: rows["load"] ** 2, w=lambda rows: 1 + rows["id"] % 3)
    frame = frame.sort_values("time", ignore_index=True) if is_sorted else frame
    frame.loc[:40, "load"] = frame.loc[200:420, "load"] = np.nan
    data, options = partitioned(frame, seed=3, cuts=12), {"x": "time", "weights": "w", "method": smoother}
    with computing_nothing():
        at_rows = data.smooth(["load", "other"], max_gap="30h", **options)
        slopes = [data.smooth("load", at=at, derivative=1, extrapolate=True, **options) for at in AT[::3]]
    assert any("smooth-survey" in str(key) for key in at_rows.dask) == (smoother in PARTITIONED)
    expected = frame.smooth(["load", "other"], max_gap="30h", **options).add_suffix("_fit")
    assert_allclose(at_rows.compute()[list(expected)], expected, atol=1e-7)
    for at, lazy in zip(AT[::3], slopes, strict=True):
        expected = frame.smooth("load", at=at, derivative=1, extrapolate=True, **options)
        assert_frame_equal(
            lazy.compute(), expected.rename("load_fit").reset_index(), check_index_type=False, atol=1e-6
        )


@pytest.mark.parametrize("bandwidth", [0.5, 120])
@pytest.mark.parametrize("is_held", [False, True])
def test_halos_come_from_files_or_from_partitions_in_memory(tmp_path, bandwidth, is_held, monkeypatch):
    rng, borrowed, borrow = np.random.default_rng(0), [], Scan.halo
    monkeypatch.setattr(Scan, "halo", lambda *arguments: borrowed.append(1) or borrow(*arguments))
    frame = pd.DataFrame({"x": np.arange(1000.0), "y": rng.normal(size=1000)})
    dd.from_pandas(frame, 20).to_parquet(tmp_path)
    data = dd.read_parquet(tmp_path).persist() if is_held else dd.read_parquet(tmp_path)
    options = {"x": "x", "bandwidth": bandwidth, "kernel": "biweight"}
    assert_allclose(
        data.smooth.kernel("y", **options).compute()["y_fit"], frame.smooth.kernel("y", **options), atol=1e-9
    )
    assert bool(borrowed) == (bandwidth > 50 and not is_held)


def test_a_series_too_short_for_its_method_in_many_partitions():
    frame = pd.DataFrame({"x": [0.0, 0, 1, 2, 2], "y": [1, 3, np.nan, 5, 7]})
    assert_allclose(
        partitioned(frame, cuts=4).smooth.spline("y", x="x", lam=1).compute()["y_fit"], [2, 2, 4, 6, 6]
    )


@pytest.mark.parametrize("by", ["meter", None])
@pytest.mark.parametrize("n_partitions", [1, 3])
def test_each_series_is_fitted_once_for_all_chunks_of_queries(by, n_partitions, monkeypatch):
    rows_fitted, fit = [], panel.fit_curves
    monkeypatch.setattr(
        panel, "fit_curves", lambda *given: rows_fitted.append(len(given[1].x)) or fit(*given)
    )
    frame = readings()
    model = dd.from_pandas(frame, n_partitions).smooth.fit(sa.Spline(), "load", x="time", by=by)
    for lazy in model.predict(), model.predict(partitioned(frame)), model.residuals():
        rows_fitted.clear()
        lazy.compute()
        assert sum(rows_fitted) == len(frame)


def test_a_result_never_overwrites_a_column():
    with pytest.raises(ValueError, match="'load_fit' would overwrite"):
        partitioned(readings().assign(load_fit=0)).smooth("load", **ROLES)


def test_a_series_that_is_partitioned_otherwise_is_refused():
    data = partitioned(readings())
    with pytest.raises(ValueError, match="not partitioned as the data are"):
        data.smooth("load", weights=data["id"].repartition(npartitions=2), **ROLES)


@pytest.mark.parametrize("dtype", ["timestamp[us][pyarrow]", "datetime64[s]"])
def test_queries_find_their_groups_whatever_the_dtype_of_the_key(dtype):
    frame = readings().assign(day=lambda rows: rows["time"].dt.floor("D").astype("datetime64[ns]"))
    model = partitioned(frame.astype({"day": dtype})).smooth.fit(SPLINE, "load", x="time", by="day")
    expected = frame.assign(load_fit=frame.smooth("load", method=SPLINE, x="time", by="day"))
    assert_same_rows(model.predict(frame), expected, "id")


def test_unknown_categories_and_numbered_columns_survive_the_shuffle():
    frame = readings().sort_values("meter").astype({"meter": str}).rename(columns={"id": 0})
    lazy = partitioned(frame).astype({"meter": "category"}).smooth("load", method=SPLINE, **ROLES)
    assert_same_rows(lazy, frame.assign(load_fit=frame.smooth("load", method=SPLINE, **ROLES)), 0)


def test_queries_of_a_frame_that_is_indexed_by_its_keys_on_the_fly():
    frame = readings()
    lazy = dd.from_pandas(frame, 4).set_index("meter").smooth("load", method=SPLINE, at=frame, **ROLES)
    assert_same_rows(lazy, frame.assign(load_fit=frame.smooth("load", method=SPLINE, **ROLES)), "id")


@pytest.mark.parametrize("by", ["meter", None])
def test_persisting_a_few_columns_of_many_files(tmp_path, by):
    frame = readings().assign(**{f"spare{number}": 0.0 for number in range(12)})
    dd.from_pandas(frame, 8).to_parquet(tmp_path)
    data = dd.read_parquet(tmp_path, columns=["id", "meter", "time", "load"])
    got = data.smooth.fit(SPLINE, "load", x="time", by=by).persist().predict().compute().sort_index()
    assert_allclose(got["load_fit"], frame.smooth("load", method=SPLINE, x="time", by=by))


def test_tables_come_in_the_eager_order_and_results_can_be_stored(tmp_path):
    frame = readings().assign(meter=lambda rows: rows["meter"].astype(str).astype(object))
    lazy, eager = (
        data.smooth.fit(sa.Polynomial(), ["load", "id"], x="id", by="meter")
        for data in (partitioned(frame), frame)
    )
    assert_frame_equal(lazy.coefficients().compute(), eager.coefficients(), check_dtype=False)
    assert lazy.summary().compute().index.tolist() == eager.summary().index.tolist()
    for name, result in enumerate(
        [lazy.coefficients(), lazy.summary().reset_index(), eager.predict([9], chunks=3)]
    ):
        result.to_parquet(tmp_path / str(name))
        assert len(pd.read_parquet(tmp_path / str(name))) == len(result)


def test_a_gaussian_reaches_isolated_rows_in_other_partitions():
    frame = pd.DataFrame({"x": np.arange(0.0, 900, 100) ** 1.1, "y": np.arange(9.0) ** 2})
    options = {"x": "x", "bandwidth": 1, "degree": 3, "at": sa.grid(40)}
    lazy = dd.from_pandas(frame, 5).smooth.kernel("y", **options)
    assert_allclose(lazy.compute()["y_fit"], frame.smooth.kernel("y", **options))


def test_an_empty_first_partition_does_not_cost_x_its_precision():
    frame = pd.DataFrame({"x": 2**60 + np.arange(90), "y": np.sin(np.arange(90) / 5)})
    lazy = dd.from_pandas(frame, 3).query("index >= 30").smooth.spline("y", x="x", lam=1)
    assert_allclose(lazy.compute()["y_fit"], frame[30:].smooth.spline("y", x="x", lam=1), atol=1e-9)


@pytest.mark.parametrize("by", ["g", None])
def test_a_grid_over_integers_too_large_for_a_float_reaches_both_ends(by):
    steps = np.arange(60)
    frame = pd.DataFrame({"g": steps // 20, "x": 2**60 + 77 + 1003 * steps, "y": steps * 2.0})
    eager = frame.smooth.polynomial("y", x="x", by=by, at=sa.grid(7))
    assert_allclose(eager, (eager.index.get_level_values("x") - frame["x"][0]) / 1003 * 2, atol=1e-9)
    lazy = dd.from_pandas(frame, 4).smooth.polynomial("y", x="x", by=by, at=sa.grid(7))
    got = lazy.compute()
    assert got["x"].dtype == lazy["x"].dtype
    assert_allclose(got["y_fit"].sort_values(), eager, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "double[pyarrow]"])
def test_an_infinite_x_is_no_end_of_a_grid(dtype):
    frame = pd.DataFrame({"x": [*range(29), np.inf], "y": np.arange(30.0)}).astype({"x": dtype})
    lazy = dd.from_pandas(frame, 3).smooth.polynomial("y", x="x", at=sa.grid(3))
    assert_allclose(lazy.compute()["y_fit"], [0, 14, 28], atol=1e-9)
