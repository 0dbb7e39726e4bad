"""Labels, dtypes and queries on pandas objects. Most fit a line, so that the answers are known."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import smoothaccessor as sa
from tests.support import readings, sites, wave

DAYS = pd.date_range("2021-03-20", periods=30)


def line_on(x):
    """Two units a step."""
    return pd.Series(2.0 * np.arange(len(x)), x, name="y")


TIMES = {
    **{unit: DAYS.as_unit(unit) for unit in ("s", "ms", "us", "ns")},
    "zoned": DAYS.tz_localize("UTC").tz_convert("Europe/Paris"),
    "arrow": pd.Index(DAYS.as_unit("ms"), dtype="timestamp[ms][pyarrow]"),
    "arrow zoned": pd.Index(DAYS.tz_localize("UTC"), dtype="timestamp[us, tz=Asia/Tokyo][pyarrow]"),
    "arrow dates": pd.Index(DAYS.date, dtype="date32[pyarrow]"),
    "dates": pd.Index(DAYS.date),
    "periods": DAYS.to_period("D"),
    "timedeltas": DAYS - DAYS[0],
    "arrow durations": pd.Index(DAYS - DAYS[0], dtype="duration[s][pyarrow]"),
}


@pytest.mark.parametrize("x", TIMES.values(), ids=TIMES)
def test_every_kind_of_time(x):
    series = line_on(x)
    assert_allclose(series.smooth.polynomial(derivative=1), 2)
    assert_allclose(series.smooth.polynomial(derivative=1, time_unit="12h"), 1)
    assert_allclose(wave(30).smooth.spline(x=x, cutoff="9D"), wave(30).smooth.spline(cutoff=9))
    for at in x[[9, 3]], list(x[[9, 3]]):
        assert_series_equal(series.smooth.polynomial(at=at), series.iloc[[9, 3]], check_freq=False)
    assert_series_equal(series.smooth.polynomial(at=sa.grid(step="2D")), series[::2], check_freq=False)
    assert_series_equal(series.smooth.polynomial(at=sa.grid(30)), series, check_freq=False)
    assert series.smooth.polynomial(at="1D").index.dtype == x.dtype
    assert_series_equal(
        series.smooth.polynomial(at=sa.grid(30), chunks=7).compute().set_index("x")["y_fit"],
        series,
        check_freq=False,
        check_names=False,
    )


@pytest.mark.parametrize(
    "x", [DAYS.astype(object), pd.CategoricalIndex(DAYS), DAYS.tz_localize("UTC").astype(object)]
)
def test_times_held_as_objects_or_categories(x):
    assert_allclose(line_on(x).smooth.polynomial(derivative=1, at="7D"), 2)


def test_times_beyond_the_reach_of_nanoseconds():
    series = line_on(pd.DatetimeIndex(np.datetime64("1200-01-01", "s") + np.arange(30) * 86400))
    assert_series_equal(series.smooth.polynomial(at=sa.grid(step="2D")), series[::2])


def test_nanoseconds_keep_their_precision_and_their_centuries():
    for step in np.timedelta64(1, "ns"), np.timedelta64(3650, "D"):
        x = pd.DatetimeIndex(np.datetime64("2000-01-01", "ns") + np.arange(-20, 20) * step)
        assert_allclose(wave(40).smooth.spline(x=x, cutoff=9 * step), wave(40).smooth.spline(cutoff=9))


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64"])
def test_integers_too_large_for_floats(dtype):
    x = pd.Index(1_700_000_000_000_000_000 + np.arange(60), dtype=dtype)
    assert_allclose(wave().smooth.spline(x=x, lam=5, at=x[::7]), wave().smooth.spline(lam=5)[::7])


@pytest.mark.parametrize(
    "dtype",
    [
        "int8",
        "uint16",
        "float16",
        "Int32",
        "Float64",
        "int64[pyarrow]",
        "double[pyarrow]",
        "category",
        object,
    ],
)
def test_every_kind_of_number(dtype):
    frame = pd.DataFrame({"x": [0, 1, 2, 4], "y": [1, 4, 2, 9], "w": [1, 2, 1, 3]})
    expected = frame.astype(float).smooth.polynomial("y", x="x", weights="w")
    assert_series_equal(frame.astype(dtype).smooth.polynomial("y", x="x", weights="w"), expected)


def test_nullable_boolean_and_decimal_values():
    assert_allclose(
        pd.Series([True, None, False], dtype="boolean").smooth.polynomial(), [1, 0.5, 0], atol=1e-12
    )
    assert_allclose(pd.Series([decimal.Decimal(1), None, decimal.Decimal(3)]).smooth.polynomial(), [1, 2, 3])
    for dtype in "Float32", "float[pyarrow]":
        assert pd.Series([1, None, 3], dtype=dtype).smooth.polynomial().dtype == np.float32


def test_calendar_lengths_are_mean_months_and_years():
    series = line_on(DAYS)
    assert_allclose(series.smooth.polynomial(derivative=1, time_unit="10Y"), 2 * 3652.425)
    assert_allclose(series.smooth.polynomial(derivative=1, time_unit="3M"), 2 * 365.2425 / 4)
    for length in pd.Timedelta(days=9), datetime.timedelta(days=9), np.timedelta64(9, "D"), "216h":
        assert series.smooth.fit(sa.Kernel(bandwidth=length)).summary()["bandwidth"].iloc[0] == pd.Timedelta(
            "9D"
        )


@pytest.mark.parametrize("rule", ["7h", "90min", "1D", "3D", "W", "MS", "2MS", "ME", "B"])
@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_a_frequency_gives_the_labels_of_resample(rule, zone):
    time = pd.date_range("2021-01-03 05:30", periods=900, freq="4h", tz=zone, name="time")
    frame = pd.DataFrame({"g": np.repeat(["b", "a"], 450), "y": np.arange(900.0)}, index=time)
    labels = frame["y"].resample(rule).size().index
    got = frame.smooth.polynomial("y", by="g", at=rule)
    assert got.index.names == ["g", "time"]
    for name, rows in frame.groupby("g"):
        inside = labels[(labels >= rows.index[0]) & (labels <= rows.index[-1])]
        assert got[name].index.equals(inside)
        assert got[name].index.dtype == inside.dtype
        assert_allclose(got[name], (inside - time[0]) / pd.Timedelta("4h"), atol=1e-9)


def test_a_grid_may_be_finer_than_the_unit_of_x():
    got = line_on(pd.date_range("2020", periods=3, freq="s", unit="s")).smooth.polynomial(at="500ms")
    assert_allclose(got, np.arange(5), atol=1e-9)


def test_grids_cover_each_groups_range():
    frame = pd.DataFrame({"g": list("aabbc"), "x": [0, 0.3, 1, 2, np.nan], "y": [0, 0.3, 1, 2, 5]})
    for at, expected in [
        (sa.grid(3), [0, 0.15, 0.3, 1, 1.5, 2]),
        (sa.grid(step=0.1, stop=0.3), [0, 0.1, 0.2, 0.3]),
        (sa.grid(step=1, start=-1, stop=0.5), [-1, 0, -1, 0]),
    ]:
        got = frame.smooth.polynomial("y", x="x", by="g", at=at, extrapolate=True)
        assert_allclose(got.index.get_level_values("x"), expected)
        assert_allclose(got, expected, atol=1e-12)


def test_text_in_at_is_read_in_the_zone_of_x():
    got = line_on(DAYS.tz_localize("Asia/Tokyo")).smooth.polynomial(at=["2021-03-22"])
    assert got.to_dict() == {pd.Timestamp("2021-03-22", tz="Asia/Tokyo"): pytest.approx(4)}


def test_a_query_frame_keeps_its_index_and_finds_its_groups():
    frame = pd.DataFrame({"g": pd.Categorical([1, 1, 2, 2]), "x": [0, 2, 0, 2], "y": [0, 2, 10, 30]})
    at = pd.DataFrame({"x": [1, 1, 1, np.nan, 1], "g": [2, 1, 3, 1, np.nan]}, index=list("vvwxy"))
    expected = pd.Series([20, 1, np.nan, np.nan, np.nan], at.index, name="y")
    assert_series_equal(frame.smooth.polynomial("y", x="x", by="g", at=at), expected)


def test_several_predictors_take_a_frame_an_array_or_a_grid():
    frame = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"]).eval("y = a + 2 * b")
    model = frame.smooth.fit(sa.Loess(degree=1), "y", x=["a", "b"])
    assert_allclose(model.predict([[0.5, 0.25], [2, 0]]), [1, 2])
    assert_allclose(model.predict({"a": [0.5, 2], "b": [0.25, 0]}, extrapolate=False), [1, np.nan])
    surface = model.predict(sa.grid(4)).reset_index()
    assert (len(surface), surface["b"].max()) == (16, frame["b"].max())
    assert_allclose(surface["y"], surface.eval("a + 2 * b"))


def test_y_may_be_a_list_or_every_unused_number():
    frame = sites().assign(z=lambda rows: (2 * rows["y"]).astype("float32"), note="text", flag=True)
    roles = {"x": "x", "by": "site", "weights": "w", "df": 5}
    expected = pd.concat([frame.smooth.spline(name, **roles) for name in "yz"], axis=1)
    assert_frame_equal(frame.smooth.spline(**roles), expected)
    assert_frame_equal(frame.smooth.spline(["z"], **roles), expected[["z"]])
    assert_frame_equal(frame.groupby("site")[["z"]].smooth.spline(x="x", weights="w", df=5), expected[["z"]])
    assert list(frame.smooth.spline(**roles, interval=0.9)) == [
        f"{y}_{part}" for y in "yz" for part in ("fit", "se", "lower", "upper")
    ]
    assert frame.smooth.fit("spline", **roles).summary().index.tolist()[2:4] == [("y", "s02"), ("z", "s00")]
    assert list(wave().rename(None).smooth.spline(interval=0.9)) == ["fit", "se", "lower", "upper"]


def keyed():
    rng = np.random.default_rng(3)
    return pd.DataFrame(
        {
            "text": rng.choice(np.array(["q", "b", "k", None]), 90),
            "category": pd.Categorical(rng.choice(np.array(["u", "z", None]), 90), ["z", "unused", "u"]),
            "time": pd.Timestamp("2020") + pd.to_timedelta(rng.choice([*range(20), *range(70, 99)], 90), "D"),
            "y": rng.normal(size=90),
        }
    )


@pytest.mark.parametrize(
    "by",
    [
        "text",
        "category",
        ["category", "text"],
        [pd.Grouper(key="time", freq="MS")],
        ["text", pd.Grouper(key="time", freq="MS")],
        lambda row: row % 3,
        np.arange(90) // 40,
        list(np.arange(90) // 40),
    ],
    ids=lambda by: str(by)[:20],
)
def test_by_takes_what_groupby_takes(by):
    frame = keyed()
    model, grouped = (
        frame.smooth.fit(sa.Polynomial(degree=0), "y", by=by),
        frame.groupby(by, observed=True)["y"],
    )
    assert_allclose(model.predict(), grouped.transform("mean"))
    assert_series_equal(
        model.summary()["n"], grouped.size()[lambda n: n > 0], check_names=False, check_freq=False
    )


@pytest.mark.parametrize("keys", ["text", "category", ["text", "category"]], ids=str)
@pytest.mark.parametrize("dropna", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"sort": False, "observed": False},
        {"as_index": False, "observed": False},
        {"sort": False, "observed": True},
    ],
    ids=str,
)
def test_a_groupby_keeps_its_groups_and_they_come_sorted(keys, dropna, options):
    frame = keyed()
    model = frame.groupby(keys, dropna=dropna, **options).smooth.fit(sa.Polynomial(degree=0), "y")
    usual = frame.groupby(keys, dropna=dropna, observed=True)["y"]
    assert_allclose(model.predict(), usual.transform("mean"))
    assert_allclose(model.predict(frame, extrapolate=True), usual.transform("mean"))
    assert_frame_equal(model.summary()["n"].reset_index(), usual.size().reset_index(name="n"))


def test_x_defaults_to_the_level_that_by_leaves():
    series = sites().set_index(["site", "x"])["y"]
    expected = sites().smooth.spline("y", x="x", by="site").to_numpy()
    assert_array_equal(series.smooth.spline(by="site"), expected)
    assert_array_equal(series.groupby(level=0).smooth.spline(), expected)


def test_series_given_as_options_are_aligned_by_index():
    frame = sites()
    got = frame["y"].smooth.spline(
        x=frame["x"].sort_values(), by=frame["site"].sort_index(), weights=frame["w"][::-1]
    )
    assert_series_equal(got, frame.smooth.spline("y", x="x", by="site", weights="w"))


def test_max_gap_blanks_the_inside_of_long_gaps():
    x = pd.Timestamp("2020") + pd.to_timedelta([0, 1, 2, 3, 4, 5, 6, 7, 8], "h")
    series = line_on(x).where([True, False, True, False, False, True, True, True, False])
    for max_gap, blank in (0, [1, 3, 4, 8]), ("2h", [3, 4, 8]), ("3h", [8]):
        assert np.flatnonzero(series.smooth.polynomial(max_gap=max_gap).isna()).tolist() == blank
    assert series.smooth.polynomial(max_gap=0, extrapolate=True).iloc[-1] == pytest.approx(16)


def test_a_held_value_has_no_slope():
    assert_allclose(
        line_on(np.arange(5)).smooth.polynomial(at=[-1, 2], derivative=1, extrapolate="nearest"), [0, 2]
    )


def test_coefficients_on_a_time_axis_show_their_origin():
    table = line_on(DAYS.rename("day")).smooth.fit(sa.Polynomial(), time_unit="W").coefficients()
    weeks = np.asarray((DAYS - table["origin"].iloc[0]) / pd.Timedelta(1, table["time_unit"].iloc[0]))
    assert_allclose(
        sum(
            coef * eval(term, {"day": weeks}) for term, coef in zip(table["term"], table["coef"], strict=True)
        ),
        line_on(DAYS),
        atol=1e-9,
    )


def test_many_tiles_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    groups = np.r_[rng.integers(0, 3000, 150_000), np.full(150_000, 1500)]
    frame = pd.DataFrame({"g": groups, "x": rng.random(len(groups))}).eval("y = g * x")
    serial, threaded = (frame.smooth.polynomial("y", x="x", by="g", threads=threads) for threads in (1, 3))
    assert_allclose(serial, frame["y"], atol=1e-8)
    assert_array_equal(threaded, serial)
    on_grid = frame.smooth.polynomial("y", x="x", by="g", at=sa.grid(300)).reset_index()
    assert_allclose(on_grid["y"], on_grid["g"] * on_grid["x"], atol=1e-8)


def test_progress_draws_a_bar(capsys):
    wave().smooth.spline(progress=True)
    assert "100%" in capsys.readouterr().err


def test_losing_most_rows_to_missing_predictors_warns():
    frame = wave().reset_index().assign(sparse=lambda rows: rows["x"].where(rows["x"] < 20))
    with pytest.warns(UserWarning, match="'sparse' is missing most often"):
        assert frame.smooth.fit(sa.Mars(), "y", x=["x", "sparse"]).summary()["n_dropped"].iloc[0] == 40


def test_computed_options_are_not_taken_for_the_columns_whose_names_they_bear():
    frame = readings()
    for options in (
        {"x": "time", "by": frame["time"].dt.day},
        {"x": frame["id"] ** 2},
    ):
        with pytest.raises(ValueError, match="Add it as a column"):
            frame.smooth.polynomial("load", at=frame, **options)
    own = frame.smooth.polynomial("load", x=frame["time"], by=frame["meter"])
    assert_series_equal(frame.smooth.polynomial("load", x=frame["time"], by=frame["meter"], at=frame), own)
    assert "load" in frame.smooth.polynomial(x="time", weights=frame["load"] > 0)
    lazy = frame.smooth.polynomial("load", x="time", by=frame["time"].dt.day, at="1D", chunks=9)
    assert list(lazy.columns) == ["time_by", "time", "load_fit"]


def test_a_groupby_with_a_frequency_keeps_the_order_of_the_rows():
    frame, months = keyed(), pd.Grouper(key="time", freq="MS")
    expected = frame.smooth.polynomial("y", x=np.arange(90) ** 2, by=months)
    assert_series_equal(frame.groupby(months).smooth.polynomial("y", x=np.arange(90) ** 2), expected)


def test_row_numbers_of_a_query_frame_are_not_taken_for_x():
    with pytest.raises(KeyError, match="at must have the x column"):
        wave().rename_axis(None).smooth.polynomial(at=pd.DataFrame({"position": [5.0, 6.0]}))


def test_float32_x_has_the_ends_that_were_meant():
    series = line_on(np.arange(1, 8, dtype="float32") / np.float32(10))
    assert_allclose(series.smooth.polynomial(at=[0.1, 0.7], max_gap=0), [0, 12], atol=1e-5)
    assert_allclose(series.smooth.polynomial(at=sa.grid(step=0.1)), series, atol=1e-5)


def test_options_from_the_other_library_are_aligned_by_label():
    series, weights = wave(), wave(seed=1).abs()
    expected = series.smooth.spline(weights=weights)
    assert_series_equal(series.smooth.spline(weights=weights[::-1].to_xarray()), expected)
    assert_allclose(series.to_xarray().smooth.spline(weights=weights[::-1]), expected)


def prices():
    columns = pd.MultiIndex.from_product([["close", "open"], ["A", "B"]], names=["field", "stock"])
    return pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), columns=columns)


def test_columns_of_several_levels_keep_them():
    frame = prices()
    band = frame.smooth.spline(interval=0.9)
    assert band.columns.names == ["field", "stock", None]
    assert_frame_equal(band.xs("fit", axis=1, level=-1), frame.smooth.spline())
    assert_frame_equal(band["open", "A"], frame["open", "A"].rename(None).smooth.spline(interval=0.9))
    assert_frame_equal(frame.smooth.spline(("open", "A"), interval=0.9)["open", "A"], band["open", "A"])
    assert_frame_equal(frame.smooth.spline("open"), frame["open"].smooth.spline())
    assert_frame_equal(frame.smooth.spline(["open"]), frame[["open"]].smooth.spline())
    assert_allclose(frame.smooth.spline(chunks=9).compute()["open_A_fit"], band["open", "A", "fit"])


def test_roles_among_columns_of_several_levels():
    frame = prices()
    frame["day", ""], frame["site", ""] = np.arange(40) ** 2, np.arange(40) % 2
    model = frame.smooth.fit(sa.Polynomial(), x="day", by="site")
    assert_frame_equal(model.predict(frame), prices().smooth.polynomial(x=frame["day"], by=frame["site"]))
    assert model.summary().index.names == ["field", "stock", "site"]


def test_text_of_digits_is_a_factor_if_it_looks_like_a_code():
    codes = np.arange(400) % 40
    frame = pd.DataFrame({"y": codes % 4 == 1, "few": codes % 4, "many": codes}).astype(
        {"few": str, "many": str}
    )
    frame["padded"] = frame["many"].str.zfill(3)
    for name in "few", "padded":
        as_category = frame.astype({name: "category"}).smooth.mars("y", x=name)
        assert_allclose(frame.smooth.mars("y", x=name), as_category)
    with pytest.raises(TypeError, match=r'pd.to_numeric.*astype\("category"\)'):
        frame.smooth.mars("y", x="many")


def test_text_may_mix_offsets_and_local_times():
    series = line_on(pd.date_range("2021-03-10", periods=240, freq="h", tz="America/New_York"))
    at = [series.index[200].isoformat(), "2021-03-10 03:00", "2021-03-10T06:00Z", "2021-03-11"]
    assert_series_equal(series.smooth.polynomial(at=at), series.iloc[[200, 3, 1, 24]])


@pytest.mark.parametrize("dtype", ["M8[ns]", "int64"])
def test_groups_far_apart_each_keep_their_precision(dtype):
    starts = {"a": 1_700_000_000_400_000_000, "b": 5, "c": -3 * 10**18}
    parts = {key: wave(size).reset_index() for key, size in zip(starts, (40, 300, 60), strict=True)}
    frame = pd.concat(parts, names=["g"]).reset_index("g").reset_index(drop=True)
    frame["t"] = (frame["g"].map(starts) + 100 * frame["x"].astype(int)).astype(dtype)
    model = frame.smooth.fit(sa.Spline(df=8), "y", x="t", by="g")
    expected = frame.smooth.spline("y", x="x", by="g", df=8)
    assert_allclose(model.predict(), expected, atol=1e-6)
    assert_allclose(model.predict(frame[::-3]), expected[::-3], atol=1e-6)

    line = frame.smooth.fit(sa.Polynomial(), "y", x="t", by="g", time_unit="1s")
    table = line.coefficients().query("g == 'a'")
    t = frame["t"][:40] - table["origin"].iloc[0]
    t = t.to_numpy() / np.timedelta64(1, "s") if dtype != "int64" else t.to_numpy(float)
    terms = (coef * eval(term, {"t": t}) for term, coef in zip(table["term"], table["coef"], strict=True))
    assert_allclose(sum(terms), line.predict()[:40], atol=1e-6)


def test_a_dataset_of_coordinates_means_their_grid():
    frame = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"]).eval("y = a + 2 * b")
    model, at = (
        frame.smooth.fit(sa.Loess(degree=1), "y", x=["a", "b"]),
        {"b": [0.2, 0.5, 0.6], "a": [0.3, 0.7]},
    )
    grid = xr.Dataset(coords=at)
    xr.testing.assert_allclose(model.predict(grid).to_xarray(), grid["a"] + 2 * grid["b"])
    assert_allclose(model.predict(grid, chunks=4).compute()["y_fit"], model.predict(grid))


def test_a_model_holds_only_the_columns_that_it_used():
    frame = readings().assign(secret="confidential", hidden=1234.5)
    roles = {"x": "time", "by": pd.Grouper(key="time", freq="W")}
    model = frame.smooth.fit(sa.Polynomial(), "load", weights=frame["hidden"] > 0, **roles)
    assert b"confidential" not in pickle.dumps(model)
    assert np.float64(1234.5).tobytes() not in pickle.dumps(model)
    assert list(model.predict(chunks=99).columns) == ["time", "load", "load_fit"]
    assert "secret" in frame.smooth.polynomial("load", chunks=99, **roles).columns
