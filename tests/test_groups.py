"""Every way of giving keys makes pandas' groups: eagerly, lazily and in `predict`."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import smoothaccessor as sa
from smoothaccessor.lazy.passes import Partition, partitions_of
from smoothaccessor.lazy.shuffle import brought_together
from tests.support import computing_nothing, partitioned, readings

MEAN = {"method": sa.Polynomial(degree=0), "extrapolate": True}


def keyed():
    frame = readings(n=300).dropna(ignore_index=True)
    some = frame["id"] % 17 > 0
    return frame.assign(
        time=frame["time"] + pd.Timedelta(hours=5),
        zoned=(frame["time"] + pd.Timedelta(days=80)).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
        elapsed=frame["time"] - pd.Timestamp("2020-12-31 19:00"),
        gappy=frame["time"].where(some),
        name=frame["meter"].map("m{}".format).where(some),
        layer=pd.cut(frame["id"].where(frame["id"] != 3) % 40, [-1, 10, 20, 30, 40]),
        mixed=[1.0 if number < 150 or number % 2 else "one" for number in frame["id"]],
    )


KEYS = {
    "intervals": "layer",
    "intervals and text": ["layer", "name"],
    "objects": "mixed",
    "sorted": pd.Grouper(key="meter", sort=True),
    "with missing": pd.Grouper(key="name", dropna=False),
    "days": pd.Grouper(key="gappy", freq="D"),
    "weeks": pd.Grouper(key="time", freq="W"),
    "6 hours": pd.Grouper(key="time", freq="6h", closed="right", label="right"),
    "from the epoch": pd.Grouper(key="time", freq="7h", origin="epoch"),
    "local days": ["meter", pd.Grouper(key="zoned", freq="D")],
}
FROM_THE_DATA = {
    "3 days": pd.Grouper(key="time", freq="3D"),
    "7 hours": pd.Grouper(key="zoned", freq="7h"),
    "from the start": pd.Grouper(key="time", freq="24h", origin="start"),
    "from the end": pd.Grouper(key="time", freq="24h", origin="end"),
    "timedeltas": pd.Grouper(key="elapsed", freq="D"),
}


def means(frame, by):
    expected = pd.Series(np.nan, frame.index)
    for _, rows in frame.groupby(by, observed=True, sort=False):
        expected[rows.index] = rows["load"].mean()
    return expected


@pytest.mark.parametrize("by", (KEYS | FROM_THE_DATA).values(), ids=KEYS | FROM_THE_DATA)
def test_eagerly_and_in_predict(by):
    frame = keyed()
    expected = means(frame, by)
    later = frame[frame["time"].between("2021-01-03 03:00", "2021-01-08 11:00")]
    for got in (
        frame.smooth("load", x="id", by=by, **MEAN),
        frame.groupby(by, observed=True).smooth("load", x="id", **MEAN),
    ):
        assert_allclose(got, expected)
    assert_allclose(frame.smooth("load", x="id", by=by, at=later, **MEAN), expected[later.index])


@pytest.mark.parametrize("by", KEYS.values(), ids=KEYS)
def test_lazily(by):
    frame = keyed()
    with dask.config.set({"dataframe.convert-string": False}):
        data = partitioned(frame, seed=4, cuts=2)
    model = data.smooth.fit(MEAN["method"], "load", x="id", by=by)
    assert_allclose(
        model.predict(frame, extrapolate=True).compute().sort_values("id")["load_fit"], means(frame, by)
    )
    eager = frame.smooth.fit(MEAN["method"], "load", x="id", by=by)
    assert sorted(model.summary().compute()["n"]) == sorted(eager.summary()["n"])


@pytest.mark.parametrize("by", FROM_THE_DATA.values(), ids=FROM_THE_DATA)
def test_bins_that_start_with_the_data_are_refused_on_partitions(by):
    with pytest.raises(ValueError, match="anew in each partition"):
        partitioned(keyed()).smooth("load", x="id", by=by)


def test_queries_that_would_move_the_bins_are_refused():
    frame = keyed()
    earlier = frame.assign(time=frame["time"] - pd.Timedelta(days=1))
    with pytest.raises(ValueError, match="Add the bins as a column"):
        frame.smooth("load", x="id", by=FROM_THE_DATA["3 days"], at=earlier, **MEAN)


@pytest.mark.parametrize("names", [["meter", "id"], [None, None]], ids=str)
@pytest.mark.parametrize("keys", [{"level": 0}, {"level": [-2]}, {"by": pd.Grouper(level=0)}], ids=str)
def test_levels_by_position(names, keys):
    frame = keyed()
    series = frame.set_index(["meter", "id"])["load"].rename_axis(names)
    expected = frame.smooth.polynomial("load", x="id", by="meter")
    model = series.groupby(**keys).smooth.fit(sa.Polynomial())
    assert_allclose(model.predict(), expected)
    assert_allclose(model.predict(series.to_frame()[::3]), expected[::3])


@pytest.mark.parametrize("by", ["name", ["name", "meter"], KEYS["weeks"], KEYS["sorted"]], ids=str)
def test_a_selected_column_keeps_its_groups_and_its_order(by):
    """This reads the attributes of a groupby that pandas does not document."""
    frame = keyed()
    model = frame.groupby(by)["load"].smooth.fit(MEAN["method"], x=frame["id"])
    assert_allclose(model.predict(), means(frame, by))
    assert_allclose(model.predict(frame), means(frame, by))


@pytest.mark.parametrize("selection", ["load", ["load"]], ids=str)
def test_a_selection_from_a_dask_groupby_can_reach_x(selection):
    """This reads the attributes of a groupby that dask does not document."""
    frame = keyed()
    lazy = dd.from_pandas(frame, 2).groupby("meter")[selection].smooth.polynomial(x="time")
    assert list(lazy.columns) == ["meter", "time", "load", "load_fit"]
    assert_allclose(
        lazy.compute()["load_fit"].sort_index(), frame.smooth.polynomial("load", x="time", by="meter")
    )


def stored(frame, folder, cuts):
    for number, rows in enumerate(np.split(np.arange(len(frame)), cuts)):
        frame.iloc[rows].to_parquet(folder / f"{number}.parquet")
    return dd.read_parquet(folder, calculate_divisions=True)


@pytest.mark.parametrize("cuts", [[15, 25], [12, 15, 18], [10, 20, 35]], ids=str)
def test_sorted_files_that_share_a_key(tmp_path, cuts):
    frame = pd.DataFrame(
        {"load": np.arange(40.0) ** 2, "x": np.arange(40)}, pd.Index(np.arange(40) // 10, name="g")
    )
    lazy = stored(frame, tmp_path, cuts).smooth("load", x="x", by="g", **MEAN)
    assert_allclose(lazy.compute().sort_values("x")["load_fit"], frame.groupby("g")["load"].transform("mean"))
    assert len(lazy.loc[1].compute()) == 10


def test_false_divisions_are_found_out():
    frame = keyed().set_index("meter")
    data = dd.from_map(pd.DataFrame.copy, [frame[:99], frame[99:]], meta=frame[:0], divisions=(0, 3, 6))
    with pytest.raises(ValueError, match="clear_divisions"):
        data.smooth("load", x="id", by="meter").compute()


def test_groups_that_lie_in_one_partition_stay_there(tmp_path):
    frame = pd.DataFrame({"g": np.arange(100) // 10, "id": np.arange(100)})
    frame.loc[99, "g"] = 0
    with computing_nothing():
        together = brought_together(stored(frame, tmp_path, [20, 40, 55, 80]), ["g"])
    parts = [part.compute() for part in together.to_delayed()]
    assert_frame_equal(pd.concat(parts).sort_index(), frame)
    homes = [(key, number) for number, part in enumerate(parts) for key in part["g"].unique()]
    assert len(homes) == 10
    assert set(homes) >= {(1, 0), (2, 1), (3, 1), (4, 2), (6, 3), (7, 3), (8, 4), (9, 4)}


@pytest.mark.parametrize(("order", "n_reads"), [("meter", 2 + 2 * 7), ("time", 2 + 7)])
def test_files_are_read_no_more_often_than_needed(tmp_path, monkeypatch, order, n_reads):
    """This also shows that dask's graph still lets a partition be read again."""
    frame, reads, read = readings().sort_values(order), [], Partition.read
    monkeypatch.setattr(Partition, "read", lambda self: reads.append(self.rows is None) or read(self))
    data = stored(
        frame.reset_index(drop=True), tmp_path, frame["meter"].value_counts().sort_index().cumsum()[:-1]
    )
    got = data.smooth("load", x="id", by="meter", **MEAN).compute().set_index("id")["load_fit"]
    assert_allclose(got[frame["id"]], frame.groupby("meter")["load"].transform("mean"))
    assert reads == [True] * n_reads


def test_a_partition_that_changes_between_passes_is_found_out():
    keys = iter(range(99))

    def read(_):
        return pd.DataFrame({"g": [next(keys)], "load": 1.0})

    data = dd.from_map(read, range(3), meta=pd.DataFrame({"g": [0], "load": 1.0})[:0])
    assert partitions_of(data)[1]
    with pytest.raises(RuntimeError, match="persist them first"):
        data.smooth("load", by="g", **MEAN).compute()


def test_queries_follow_groups_that_stayed(tmp_path):
    frame = readings().sort_values("meter", ignore_index=True)
    model = stored(frame, tmp_path, [150, 400]).smooth.fit(MEAN["method"], "load", x="id", by="meter")
    for lazy in model, model.persist():
        got = lazy.predict(frame, extrapolate=True).compute().sort_index()
        assert_allclose(got["load_fit"], frame.groupby("meter")["load"].transform("mean"))
