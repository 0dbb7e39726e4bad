"""Saved, pickled and selected models answer as the model that they came from."""

import datetime as dt
import os
import pickle
from dataclasses import dataclass
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pint
import pytest
import scipy.interpolate
import scipy.special
import xarray as xr
from numpy.testing import assert_allclose

import smoothaccessor as sa
from smoothaccessor.smoothers.selection import Tunable
from smoothaccessor.storage import cubes, frames, kinds, netcdf
from tests.support import computing_nothing, over, partitioned, readings, sites, wave

FIXED = (sa.Polynomial, sa.Basis, sa.RegressionSpline, sa.PSpline, sa.Mars, sa.Additive)
SMOOTHERS = [
    sa.Trend(),
    sa.Trend(robust=True, breaks=[30], seasons=[7]),
    sa.Seasonal(seasons=[7, 12], family="poisson"),
    sa.Additive(seasons=[7]),
    sa.Additive(family="gamma", robust=1),
    sa.Spline(robust=True, period=44),
    sa.Spline(quantile=0.8),
    sa.Spline(adaptive=True, robust=1),
    sa.Spline(cutoff=20, causal=True, lag=2),
    sa.Spline(pooled=True, family="poisson"),
    sa.Spline(lam={"s00": 3.0, "s01": np.nan, "s02": 50.0, "few": 1.0, "none": 1.0}),
    sa.Whittaker(robust=True, df=6),
    sa.Whittaker(quantile=0.3, lam=30),
    sa.PSpline(),
    sa.PSpline(quantile=0.8, segments=8),
    sa.PSpline(period=44, robust=True, order=4, degree=2),
    sa.PSpline(shape="increasing", bounds=(2, 4.5), segments=9),
    sa.RegressionSpline(robust=True),
    sa.RegressionSpline(knots=[10, 27, 29, 31, 70], degree=1),
    sa.RegressionSpline(natural=True, df=5, family="poisson"),
    sa.Polynomial(degree=3, robust=True),
    sa.Basis(functions=[np.sin, scipy.special.expit]),
    sa.Mars(family="gamma"),
    sa.Kernel(robust=True),
    sa.Loess(span="aicc"),
    sa.Lowess(span=0.4),
    sa.KernelRidge(),
]


def awkward_sites():
    """Positive y, with outliers, ties, a gap, a series that is too short and one without data."""
    frame = sites().query("not 22 < x < 38")
    frame = pd.concat([frame, frame.iloc[:12].assign(y=frame["y"].iloc[:12] + 0.3)], ignore_index=True)
    frame["y"] += 2 + 6 * (frame.index % 37 == 5)
    odd = pd.DataFrame({"site": ["few", "none", None], "x": [3.0, 4, 5], "y": [1, np.nan, 2], "w": 1.0})
    return pd.concat([frame, odd], ignore_index=True)


def cube(shape=(3, 40, 4)):
    values = np.sin(np.arange(shape[1]) / 5)[:, None] + np.random.default_rng(0).normal(0, 0.2, shape)
    values[0, 5:9], values[1, :, 2] = np.nan, np.nan
    coords = {
        "lat": ("lat", 10.0 * np.arange(shape[0]), {"units": "degrees_north"}),
        "time": pd.date_range("2020", periods=shape[1]),
        "station": [f"s{number}" for number in range(shape[2])],
        "half": ("time", np.where(np.arange(shape[1]) % 2, "odd", "even")),
        "height": 2.0,
    }
    return xr.DataArray(
        values, coords, ("lat", "time", "station"), "t", {"units": "K", "range": np.arange(2)}
    )


def chunked(data, **chunks):
    return data.chunk(chunks).assign_coords(half=data["half"].variable)


@pytest.fixture
def reloaded(tmp_path):
    def reload(model, **options):
        model.save(path := tmp_path / f"{len(os.listdir(tmp_path))}.model")
        return sa.load(path, **options)

    return reload


def unpickled(model):
    return pickle.loads(pickle.dumps(model))


def assert_same(got, want, rtol=1e-7):
    """The tolerance is for a sandwich's difference quotient, and for sums in another order."""
    got, want = (each.compute() if hasattr(each, "dask") else each for each in (got, want))
    if isinstance(want, pd.DataFrame | pd.Series):
        same = pd.testing.assert_frame_equal if want.ndim == 2 else pd.testing.assert_series_equal
        same(got, want, rtol=rtol, atol=1e-9)
    elif isinstance(want, xr.DataArray):
        assert_allclose(got, want, rtol=rtol, atol=1e-9)
        assert got.dtype == want.dtype
        xr.testing.assert_identical(got.copy(data=want.data), want)
    else:
        assert list(got.data_vars) == list(want.data_vars) and got.attrs == want.attrs
        for name, values in want.data_vars.items():
            if values.dtype.kind == "f":
                assert_same(got[name], values, rtol)
            elif values.dtype.kind == "m":
                assert_same(got[name] / np.timedelta64(1, "D"), values / np.timedelta64(1, "D"), rtol)
            else:
                xr.testing.assert_identical(got[name], values)
        for name, child in getattr(want, "children", {}).items():
            assert_same(got[name], child, rtol)


def in_days(table):
    return table.apply(lambda column: column / pd.Timedelta("1D") if column.dtype.kind == "m" else column)


@over(SMOOTHERS)
def test_every_smoother_survives(smoother, reloaded, monkeypatch):
    frame = awkward_sites()
    model = frame.smooth.fit(smoother, "y", x="x", by="site", weights="w")
    band, at = {} if smoother.causal else {"interval": 0.9}, np.linspace(-5, 90, 96)
    queries = [band, {"extrapolate": True, "noise": "white", **band}, {"extrapolate": "nearest"}]
    queries += [{"derivative": 1, **band}] * (not isinstance(smoother, sa.Basis))
    answers, summary = [model.predict(at, **query) for query in queries], model.summary()
    copy = unpickled(model)

    monkeypatch.setattr(Tunable, "_choose", None)
    loaded, chosen = reloaded(model), model.sel(site=["s02", "few"])
    assert repr(loaded.smoother) == repr(smoother) and repr(loaded) == repr(model)
    for other, rows in (loaded, slice(None)), (copy, slice(None)), (chosen, ["few", "s02"]):
        assert_same(other.summary(), summary.loc[rows])
        for query, answer in zip(queries, answers, strict=True):
            assert_same(other.predict(at, **query), answer.loc[rows])
    assert answers[0].notna().to_numpy().mean() > 0.15
    assert_same(loaded.predict(sa.grid(7)), model.predict(sa.grid(7)))
    assert_same(loaded.residuals(frame), model.residuals(frame))
    assert_same(loaded.peaks(), model.peaks(), 1e-5)
    if band and smoother.quantile is None:
        assert_same(loaded.score(frame), model.score(frame))
    for table in smoother.tables:
        assert_same(getattr(loaded, table)(), getattr(model, table)(), 1e-5)
    if isinstance(smoother, sa.Seasonal | sa.Additive):
        assert_same(loaded.components(at, **band), model.components(at, **band))
    if not isinstance(smoother, FIXED):
        assert_same(loaded.predict(max_gap=3), model.predict(max_gap=3))
    assert_same(chosen.residuals(), model.residuals()[frame["site"].isin(["few", "s02"])])


@over(
    [
        sa.Mars(degree=2),
        sa.Additive(interactions=[("a", "kind"), ("a", "b")], period={"b": 1}),
        sa.Additive(linear=["b"]),
        sa.Kernel(bandwidth=[0.3, 0.4], robust=1),
        sa.Loess(),
        sa.KernelRidge(gamma=2, rank=20),
    ]
)
def test_several_predictors(smoother, reloaded):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.random(260), "b": rng.random(260), "kind": rng.choice([*"pqrs"], 260)})
    frame["g"] = np.arange(260) > 49
    frame["y"] = np.sin(4 * frame["a"]) * (1 + (frame["kind"] == "q")) + frame["b"] + rng.normal(0, 0.1, 260)
    x = ["a", "b", "kind"][: 2 + smoother.takes_factors]
    model = frame.query("g or kind != 'p'").smooth.fit(smoother, "y", x=x, by="g")
    loaded = reloaded(model)
    for options in {"interval": 0.9}, {"extrapolate": False}:
        assert_same(loaded.predict(frame, **options), model.predict(frame, **options))
    assert_same(loaded.summary(), model.summary())
    assert_same(loaded.sel(g=True).predict(frame)[50:], model.predict(frame)[50:])
    for table in smoother.tables:
        assert_same(getattr(loaded, table)(), getattr(model, table)())


DAYS = pd.date_range("2021-03-01", periods=48, freq="D")
AXES = {
    "zoned": DAYS.tz_localize("Europe/Paris").as_unit("s"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=-3))),
    "periods": pd.period_range("2001", periods=48, freq="M"),
    "dates": pd.Index(DAYS.date),
    "timedeltas": DAYS - DAYS[0],
    "arrow": pd.Index(pd.Series(DAYS).astype("timestamp[ms][pyarrow]")),
    "cftime": xr.date_range("0001-01-01", periods=48, calendar="360_day", use_cftime=True),
    "large": pd.Index(2**60 + np.arange(48)),
    "nullable": pd.Index([None, *range(47)], dtype="Int32"),
    "range": pd.RangeIndex(48),
}


@pytest.mark.parametrize("name", AXES)
def test_every_axis_survives(name, reloaded):
    series = wave(48).astype("float32").set_axis(AXES[name].rename("x"))
    period = 7 if name in ("large", "nullable", "range") else "1Y" if name == "periods" else "7D"
    for smoother in sa.Spline(period=period), sa.Polynomial():
        model = series.smooth.fit(smoother)
        loaded = reloaded(model)
        for at in [sa.grid(5), series.index[3:6]] + [None] * (smoother.period is not None):
            assert_same(loaded.predict(at), model.predict(at))
    assert_same(loaded.coefficients(), model.coefficients())


KEYS = {
    "categories": pd.Categorical([*"bab"], categories=[*"cba"], ordered=True),
    "intervals": pd.cut([1, 5, 9], [0, 2, 6]),
    "tuples": pd.array([(1, b"\xff"), None, (Decimal("2.5"), b"a")], dtype=object),
    "text": pd.array(['é\0"', None, "<b>"], dtype="string"),
    "flags": pd.array([True, None, False], dtype="boolean"),
    "times": pd.DatetimeIndex(["2020", "NaT", "2021"], tz="Asia/Tokyo").array,
    "floats": pd.array([np.inf, np.nan, 0.1], dtype=float),
}


@pytest.mark.parametrize("name", KEYS)
def test_every_key_survives(name, reloaded):
    frame = wave(48).reset_index().assign(key=KEYS[name].take(np.arange(48) % 3))
    grouped = frame.groupby("key", dropna=name != "text", observed=True)
    model = grouped.smooth.fit(sa.Spline(df=3), "y", x="x")
    loaded = reloaded(model)
    assert_same(loaded.summary(), model.summary())
    assert_same(loaded.predict(frame), model.predict(frame))
    assert_same(loaded.predict(chunks=48), model.predict(chunks=48))
    key = model.summary().index[-1]
    assert_same(loaded.sel(key=key).summary(), model.summary().iloc[-1:])


def test_wide_frames_bins_and_levels(reloaded):
    rows = readings().set_index(["meter", "time"])
    wide = pd.concat({"a": rows[["load", "id"]], "b": rows[["load"]].astype("float32")}, axis=1)
    for by in (
        "meter",
        pd.Grouper(level="time", freq="5D"),
        [pd.Grouper(level=0), pd.Grouper(level=1, freq="W")],
    ):
        model = wide.smooth.fit(sa.Spline(df=4), x="time", by=by)
        loaded = reloaded(model)
        assert_same(loaded.predict(interval=0.9), model.predict(interval=0.9))
        assert_same(loaded.score(wide), model.score(wide))
        assert_same(in_days(loaded.refit(wide).summary()), in_days(model.summary()))


@over([sa.Spline(robust=1), sa.PSpline(segments=6)])
def test_a_large_model_is_written_in_blocks(smoother, reloaded, monkeypatch):
    for module in frames, cubes:
        monkeypatch.setattr(module, "BLOCK_VALUES", 100)
    frame = awkward_sites().assign(z=lambda rows: -rows["y"])
    for model in (
        frame.smooth.fit(smoother, ["y", "z"], x="x", by="site"),
        cube().smooth.fit(smoother, "time"),
    ):
        loaded = reloaded(model)
        assert_same(loaded.summary(), model.summary())
        for at in [sa.grid(5)] + [None] * isinstance(smoother, sa.Spline):
            assert_same(loaded.predict(at, interval=0.9), model.predict(at, interval=0.9))


def gridded(name):
    data = cube()
    depth = data["time"].dt.dayofyear + 0.3 * data["lat"]
    dataset = xr.Dataset(
        {"t": data, "u": data.isel(station=0, drop=True), "mask": data["lat"] > 5}, attrs={"a": 1}
    )
    return {
        "weights": (data.astype("float32"), {"weights": 1.0 + data["time"].dt.day % 3}),
        "by": (data.convert_calendar("noleap"), {"by": "half"}),
        "varying": (data.assign_coords(depth=depth), {"x": "depth"}),
        "dataset": (dataset, {}),
    }[name]


@pytest.mark.parametrize(
    ("name", "smoother"),
    [
        ("weights", sa.Spline(robust=1)),
        ("by", sa.Polynomial()),
        ("varying", sa.Spline()),
        ("varying", sa.PSpline(segments=5)),
        ("dataset", sa.Polynomial()),
    ],
    ids=str,
)
def test_cubes(name, smoother, reloaded):
    data, options = gridded(name)
    model, lazy = (each.smooth.fit(smoother, "time", **options) for each in (data, chunked(data, lat=2)))
    at = [4.0, 15.0, 36.0] if name == "varying" else "5D"
    rechunked, wanted = reloaded(lazy, chunks={"lat": 3, "station": 3}), model.predict(at)
    assert rechunked.predict(at).chunksizes["station"] == (3, 1)
    for other in reloaded(model), unpickled(model), rechunked.compute():
        assert_same(other.score(data), model.score(data))
        assert_same(other.summary(), model.summary())
        assert_same(other.predict(at), wanted)
        if isinstance(smoother, sa.Spline):
            assert_same(other.residuals(), model.residuals())
    for labels in {"lat": 10.0}, {"lat": [20.0, 0.0], "station": "s3"}, {"station": slice("s1", "s2")}:
        for other in model, lazy, rechunked:
            assert_same(other.sel(**labels).predict(at), wanted.sel(labels))


def test_stacked_pixels(reloaded):
    model = cube().stack(pixel=["lat", "station"]).smooth.fit(sa.Spline(), "time")
    loaded = reloaded(model, chunks={"pixel": 7})
    assert_same(loaded.predict(), model.predict())
    assert_allclose(loaded.sel(lat=10.0).summary()["df"], model.summary()["df"].sel(lat=10.0))


def test_groups_of_a_cube(reloaded):
    data = cube()
    model = data.smooth.fit(sa.Spline(), "time", by="half")
    for other in (
        model,
        reloaded(model, chunks={}),
        chunked(data, lat=2).smooth.fit(sa.Spline(), "time", by="half"),
    ):
        odd = other.sel(half="odd", lat=20)
        assert_same(odd.summary(), model.summary().sel(half="odd", lat=20))
        assert_allclose(reloaded(odd).predict(), model.predict().sel(lat=20)[1::2])
        assert other.sel(half=["odd"]).predict("5D")["half"].values.tolist() == ["odd"]
    assert model.sel(lat=12, method="nearest").summary()["lat"] == 10


def test_a_map_in_kilometres(reloaded):
    field = cube((9, 3, 8)).rename(station="lon").assign_coords(lon=45.0 * np.arange(8))
    for smoother in sa.Kernel(bandwidth="2000km", degree=0), sa.Mars():
        model = field.smooth.fit(smoother, ["lat", "lon"])
        for at in sa.grid(4), {"lon": [5.0, 50.0]}:
            assert_same(reloaded(model).predict(at), model.predict(at))


def test_a_tree_with_units(reloaded):
    if not hasattr(xr, "DataTree"):
        pytest.skip("This xarray has no DataTree.")
    data = cube()
    data = data.copy(data=pint.Quantity(data.values, "degC"))
    tree = xr.DataTree.from_dict({"a/b": data.to_dataset(), "notes": xr.Dataset({"n": data["lat"] * 2})})
    model = tree.smooth.fit(sa.Polynomial(), "time")
    got, want = (each.sel(lat=20).predict("9D", derivative=1) for each in (reloaded(model), model))
    assert got["a/b/t"].data.units == want["a/b/t"].data.units
    assert got["notes/lat"] == 20 and "n" not in got["notes"]
    assert_allclose(got["a/b/t"].data.magnitude, want["a/b/t"].data.magnitude)


@pytest.mark.parametrize(
    ("smoother", "by"), [(sa.Spline(period="1D"), "meter"), (sa.Polynomial(), None)], ids=str
)
def test_dask_frames(smoother, by, reloaded):
    frame = readings().sort_values("meter")
    eager, lazy = (
        each.smooth.fit(smoother, "load", x="time", by=by) for each in (frame, partitioned(frame, cuts=1))
    )
    loaded = reloaded(lazy, chunks=5)
    with computing_nothing():
        scores, grid = loaded.score(dd.from_pandas(frame, 2)), loaded.predict("7h")
    assert_allclose(scores.compute().sort_values("id")["z"], eager.score(frame)["z"].sort_index())
    assert_allclose(grid.compute()["load_fit"], eager.predict("7h"))
    assert_same(loaded.compute().predict("7h", interval=0.9), eager.predict("7h", interval=0.9))
    assert_same(in_days(reloaded(loaded.persist()).summary()), in_days(eager.summary()))
    if by:
        assert_allclose(np.sort(loaded.residuals().compute()["load_residual"]), np.sort(eager.residuals()))


def test_groups_of_a_dask_frame_keep_what_was_pooled(reloaded):
    frame, smoother = readings().sort_values("meter"), sa.Spline(pooled=True)
    eager, lazy = (
        each.smooth.fit(smoother, "load", x="time", by="meter") for each in (frame, dd.from_pandas(frame, 2))
    )
    for whole in lazy, reloaded(eager, chunks=4):
        with computing_nothing():
            some = whole.sel(meter=[5, 1])
        assert_allclose(some.summary().compute()["lam"], eager.summary()["lam"][[1, 5]])
        assert_same(some.compute().predict("7h"), eager.predict("7h").loc[[1, 5]])
    with pytest.raises(KeyError, match="meter=99"):
        whole.sel(meter=[1, 99]).summary().compute()


def test_partitions_with_different_levels(reloaded):
    frame = readings().sort_values("meter")
    frame["kind"] = (frame["meter"] + frame["id"] % 2).map("k{}".format)
    frame["load"] += frame["id"] % 2
    lazy = dd.from_pandas(frame.reset_index(drop=True), 3).smooth.fit(
        sa.Mars(), "load", x=["time", "kind"], by="meter"
    )
    assert_same(reloaded(lazy).predict(frame), frame.smooth.mars("load", x=["time", "kind"], by="meter"))


def test_groups_that_are_far_apart_keep_their_precision(reloaded):
    times = pd.date_range("1900", periods=30).append(pd.date_range("2020", periods=30, freq="us"))
    frame = pd.DataFrame({"g": np.arange(60) // 30, "t": times, "y": wave().to_numpy()})
    for data in frame, dd.from_pandas(frame, 2):
        loaded = reloaded(data.smooth.fit(sa.Spline(), "y", x="t", by="g"))
        assert_same(loaded.predict(frame), frame.smooth.spline("y", x="t", by="g"))


def test_models_without_series_or_data(reloaded):
    for model in (
        sites().smooth.fit(sa.Spline(), "y", x="x", by="site").sel(site=[]),
        (wave() * np.nan).smooth.fit(sa.Polynomial()),
        cube().smooth.fit(sa.Spline(), "time").sel(lat=slice(80, 90)),
    ):
        assert_same(reloaded(model).summary(), model.summary())


def test_unknown_labels():
    model = sites().smooth.fit(sa.Polynomial(), ["y", "w"], x="x", by="site")
    assert model.sel(variable="w", site=slice("s01", None)).summary().index.tolist() == [
        ("w", "s01"),
        ("w", "s02"),
    ]
    for labels, named in (
        ({"site": ["s00", "zz"]}, "zz"),
        ({"sight": 1}, "'site'"),
        ({"variable": "q"}, "'q'"),
    ):
        with pytest.raises(KeyError, match=named):
            model.sel(**labels)
    for labels, named in ({"station": ["s1", "zz"]}, "zz"), ({"time": "2020"}, "at="):
        with pytest.raises(KeyError, match=named):
            cube().smooth.fit(sa.Polynomial(), "time").sel(**labels)


def test_a_fixed_basis_keeps_no_rows(reloaded, tmp_path):
    for data in wave(50_000), xr.DataArray(wave(50_000)):
        model = data.smooth.fit(sa.PSpline(segments=10))
        for loaded in reloaded(model), reloaded(model, chunks=1), unpickled(reloaded(model)):
            for ask in loaded.predict, loaded.residuals, lambda: loaded.predict([1.0], max_gap=2):  # noqa: B023
                with pytest.raises(ValueError, match="needs the rows"):
                    ask()
    assert max(path.stat().st_size for path in tmp_path.iterdir()) < 80_000


def test_rows_are_stored_once_and_unused_columns_never(tmp_path):
    frame = sites([20_000, 20_000]).drop(columns="w").reset_index(drop=True).assign(note="secret")
    for data in frame, dd.from_pandas(frame, 1):
        data.smooth.fit(sa.Spline(lam=1), "y", x="x", by="site").save(tmp_path / "model")
        stored = (tmp_path / "model").read_bytes()
        assert b"secret" not in stored and len(stored) < 20 * len(frame) + 80_000


@over([sa.Trend(), sa.Spline(quantile=0.9), sa.Spline(robust=True), sa.PSpline(), sa.Additive()])
def test_a_pickle_is_small(smoother):
    data = cube((3, 300, 12))
    assert len(pickle.dumps(data.smooth.fit(smoother, "time"))) < 1.6 * data.nbytes


def test_xarray_reads_the_file(tmp_path):
    model = cube().smooth.fit(sa.Spline(), "time")
    model.save(tmp_path / "model")
    with (
        xr.open_dataset(tmp_path / "model") as root,
        xr.open_dataset(tmp_path / "model", group="block_0") as block,
    ):
        assert root.attrs == {"format": "smoothaccessor model", "version": 1}
        assert_allclose(block["summary.df"], model.summary()["df"].values.ravel())
        assert_allclose(block["y"], cube().transpose(..., "time").values.reshape(12, 40))


def test_a_spline_and_its_band_follow_from_the_file_as_documented(tmp_path):
    model, x = wave().smooth.fit(sa.PSpline(segments=7, robust=True)), np.linspace(0, 59, 9)
    model.save(tmp_path / "model")
    block = xr.load_dataset(tmp_path / "model", group="block_0")
    own = {name.removeprefix("fit."): values.to_numpy() for name, values in block.items()}
    basis = scipy.interpolate.BSpline.design_matrix(x - own["knot_origin"], own["knots"], 3).toarray()

    def inverse(name):
        upper = np.eye(10) + sum(np.diag(own[f"{name}_band"][:-k, k - 1], k) for k in (1, 2, 3))
        return np.linalg.inv(upper.T @ np.diag(own[f"{name}_diagonal"]) @ upper)

    variance = np.diag(basis @ (inverse("sandwich_plus") - inverse("sandwich_minus")) @ basis.T)
    want = model.predict(x, interval=0.9, noise="white")
    assert_allclose(own["level"] + own["magnitude"] * (basis @ own["coefficients"]), want["y_fit"])
    assert_allclose(variance / own["total_weight"] * own["summary.white_noise"], want["y_se"] ** 2)


@dataclass(frozen=True, kw_only=True, repr=False)
class Line(sa.Polynomial):
    pass


def test_code_is_refused(tmp_path):
    models = {
        "<lambda>": wave().smooth.fit(sa.Basis(functions=[np.sin, lambda x: x])),
        "custom smoother Line": wave().smooth.fit(Line()),
        "function 'round'": wave().smooth.fit(sa.Polynomial(), by=round),
    }
    for named, model in models.items():
        with pytest.raises(TypeError, match=named):
            model.save(tmp_path / "model")
    assert not os.listdir(tmp_path)
    assert_same(unpickled(models["custom smoother Line"]).predict(), wave().smooth.polynomial())


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    wave().smooth.fit(sa.Polynomial()).save(path := tmp_path / "model")
    earlier, add = path.read_bytes(), netcdf.Writer.add

    def interrupted(self, dataset, name=None):
        if name == "model":
            raise KeyboardInterrupt
        return add(self, dataset, name)

    with pytest.raises(ValueError, match="weights"):
        cube().chunk(lat=1).smooth.fit(sa.Spline(), "time", weights=15 - cube()["lat"]).save(path)
    monkeypatch.setattr(netcdf.Writer, "add", interrupted)
    with pytest.raises(KeyboardInterrupt):
        wave().smooth.fit(sa.Spline()).save(path)
    assert path.read_bytes() == earlier and os.listdir(tmp_path) == ["model"]


def test_bad_files_are_told_apart(tmp_path, monkeypatch):
    model, path = wave().smooth.fit(sa.Spline()), tmp_path / "file"
    model.save(path)
    whole, places = path.read_bytes(), np.linspace(0, path.stat().st_size - 1, 150).astype(int)
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in [*places, *range(-32, -1)]]
    for damaged in [*flipped, *(whole[:at] for at in [*places, 5, 60]), whole + b"\n"]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"model.* damaged"):
            sa.load(path)
    for write in wave().to_csv, wave().to_pickle, cube().to_netcdf:
        write(path)
        with pytest.raises(ValueError, match=r"not a model that Model\.save wrote\.$"):
            sa.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(netcdf, "VERSION", 2)
        model.save(path)
    with pytest.raises(ValueError, match=r"model.* newer format, version 2"):
        sa.load(path)
    model.save(path)
    monkeypatch.delitem(kinds.MAKERS, "spline")
    with pytest.raises(ValueError, match=r"model.*'spline'.* newer"):
        sa.load(path)


def test_a_lazy_model_notices_that_its_file_was_replaced(tmp_path):
    cube().smooth.fit(sa.Spline(), "time").save(path := tmp_path / "model")
    lazy = sa.load(path, chunks={"lat": 1})
    lazy.sel(lat=[10.0]).save(path)
    assert sa.load(path).summary().sizes == {"lat": 1, "station": 4}
    with pytest.raises(ValueError, match="changed since it was loaded"):
        lazy.summary().compute()
