"""Giving, choosing and reporting a smoothness, and the options in pairs."""

from dataclasses import replace
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import smoothaccessor as sa
from tests.support import over, sites, wave

ROLES = {"x": "x", "by": "site"}
SETTINGS = [
    *((sa.Spline(), name) for name in ("lam", "cutoff", "df")),
    *((sa.Whittaker(), name) for name in ("lam", "cutoff")),
    (sa.PSpline(), "lam"),
    (sa.RegressionSpline(), "df"),
    (sa.Kernel(), "bandwidth"),
    (sa.Loess(span="aicc"), "span"),
]


@pytest.mark.parametrize(("smoother", "name"), SETTINGS, ids=repr)
def test_a_column_of_the_summary_repeats_the_fit(smoother, name):
    frame = sites((200, 150, 180))
    frame.loc[frame["x"].between(50, 110), "y"] = np.nan
    model = frame.smooth.fit(smoother, "y", **ROLES)
    column, expected = model.summary()[name], model.predict()
    for given in column[::-1], column.to_dict():
        assert_allclose(
            frame.smooth("y", **ROLES, method=replace(smoother, **{name: given})), expected, atol=1e-4
        )
    again = replace(smoother, **{name: column})
    lazy = dd.from_pandas(frame, 3).smooth("y", **ROLES, method=again).compute()
    assert_allclose(lazy["y_fit"].loc[frame.index], expected, atol=1e-4)


@pytest.mark.parametrize("chunks", [None, {"site": 2}])
def test_each_pixel_and_group_of_a_cube_takes_its_own_value(chunks):
    times = pd.date_range("2020-12-02", periods=60)
    cube = xr.DataArray([wave(seed=seed) for seed in range(3)], {"site": list("abc"), "time": times})
    days = xr.DataArray([[9, 30, np.nan], [20, 5, 12]], {"year": [2021, 2020], "site": list("cab")})
    lazy = cube if chunks is None else cube.chunk(chunks)
    got = lazy.smooth.spline("time", by="time.year", cutoff=days * np.timedelta64(86400, "s"))
    for site, year in ("a", 2020), ("a", 2021), ("c", 2020):
        own = {"site": site, "time": str(year)}
        assert_allclose(
            got.sel(own), cube.sel(own).smooth.spline(cutoff=f"{days.sel(site=site, year=year).item()}D")
        )
    assert got.sel(site="b", time="2021").isnull().all()


def test_values_for_several_columns_and_their_faults():
    frame = sites().assign(z=lambda rows: rows["y"] ** 2)
    model = frame.smooth.fit(sa.Spline(), ["y", "z"], **ROLES)
    assert_allclose(frame.smooth.spline(["y", "z"], **ROLES, lam=model.summary()["lam"]), model.predict())
    with pytest.raises(KeyError, match="s02"):
        frame.smooth.spline("y", **ROLES, lam={"s00": 1, "s01": 2})
    with pytest.raises(ValueError, match="lam must be"):
        frame.smooth.spline("y", **ROLES, lam={"s00": 1, "s01": 2, "s02": -1})
    summary = frame.smooth.fit(sa.Spline(lam={"s00": 1, "s01": 2, "s02": None}), "y", **ROLES).summary()
    assert summary["status"].tolist() == ["ok", "ok", "no lam given"]


OPTIONS = {
    "robust": True,
    "quantile": 0.8,
    "pooled": True,
    "period": 44,
    "family": "gamma",
    "adaptive": True,
    "weights": "w",
}


@over([sa.Spline(), sa.Whittaker(), sa.PSpline(), sa.RegressionSpline(), sa.Kernel()])
@pytest.mark.parametrize("pair", list(combinations(OPTIONS, 2)), ids="+".join)
def test_each_of_two_options_takes_effect_or_they_are_refused(smoother, pair):
    if not {*pair} <= {*vars(smoother), "weights"}:
        with pytest.raises(TypeError, match="|".join(pair)):
            sites().smooth("y", **ROLES, method=smoother, **{name: OPTIONS[name] for name in pair})
        return
    frame = sites((120, 90, 100)).assign(y=lambda rows: rows["y"] + 4)

    def smooth(*names):
        given = {name: OPTIONS[name] for name in names}
        weights = given.pop("weights", None)
        return frame.smooth("y", **ROLES, weights=weights, method=replace(smoother, **given))

    try:
        both = smooth(*pair)
    except ValueError as error:
        assert all(name in str(error) for name in pair)
        return
    truth = np.sin(frame["x"] / 7) + 4 + frame["site"].str[1:].astype(int) + 0.21 * ("quantile" in pair)
    assert np.sqrt(((both - truth) ** 2).mean()) < 0.16
    for name in pair:
        assert np.abs(both - smooth(name)).max() > 1e-4


@over([sa.Spline(), sa.Whittaker(), sa.PSpline(), sa.Kernel()])
def test_a_pooled_choice_is_robust(smoother):
    frame = sites((200, 200, 200))
    spoilt = frame.assign(y=frame["y"] + 50 * (np.random.default_rng(0).random(len(frame)) < 0.03))
    got = spoilt.smooth("y", **ROLES, method=replace(smoother, pooled=True, robust=True))
    assert (got - frame.smooth("y", **ROLES, method=replace(smoother, pooled=True))).std() < 0.05


@over([sa.Spline(), sa.Whittaker(), sa.PSpline(), sa.Kernel(), sa.KernelRidge(), sa.Loess(span="cv")])
@pytest.mark.parametrize("seconds", [0, 30])
def test_repeated_rows_are_smoothed_as_single_ones_are(smoother, seconds):
    once = wave(90).set_axis(pd.date_range("2020", periods=90, freq="5D"))
    twice = pd.concat([once, once.shift(freq=f"{seconds}s") + 1e-5 * seconds])
    assert_allclose(twice.smooth(method=smoother)[:90], once.smooth(method=smoother), atol=0.05)


@over([sa.PSpline(), sa.RegressionSpline(), sa.KernelRidge()])
def test_a_default_basis_grows_until_it_holds_the_signal(smoother):
    x = np.arange(1500.0)
    truth = np.sin(x * 2 * np.pi / 12)
    model = pd.Series(truth + np.random.default_rng(0).normal(0, 0.2, 1500), x).smooth.fit(smoother)
    assert (model.predict() - truth).std() < 0.16
    assert model.summary()["status"].item() == "ok"


def test_limits_show_in_the_status():
    def status(series, smoother):
        return series.smooth.fit(smoother).summary()["status"].item()

    cycles = pd.Series(np.sin(np.arange(600) / 2))
    assert status(cycles, sa.PSpline(segments=20)) == status(cycles, sa.Mars()) == "misses structure"
    assert status(wave(9), sa.Spline(df=12)) == status(wave(9), sa.Whittaker(df=12)) == "df not reached"
    assert status(wave(60).set_axis(np.arange(60) // 10), sa.RegressionSpline(df=9)) == "df not reached"
    assert status(wave(9), sa.Spline(df=9)) == status(wave(9), sa.Spline(df=2)) == "ok"


@pytest.mark.parametrize(
    "settings", [{"method": "spline"}, {"method": "whittaker"}, {"method": "spline", "causal": True}]
)
def test_long_gaps_do_not_change_what_a_cutoff_means(settings):
    x = np.concatenate([np.arange(300.0) + start for start in (0, 5000, 9000)])
    series = pd.Series(np.sin(2 * np.pi * x / 30), x)
    whole, alone = (each.smooth(cutoff=30, **settings).loc[9100:9200] for each in (series, series.loc[9000:]))
    assert_allclose(whole, alone, atol=1e-4)


def test_a_cutoff_in_partitions_leaves_out_the_same_gaps():
    x = np.concatenate([np.arange(100.0) + start for start in (0, 500, 2000)])
    frame = pd.DataFrame({"x": x, "y": wave(300).to_numpy()})
    lazy = (
        dd.from_pandas(frame, chunksize=100).repartition(npartitions=2).smooth.spline("y", x="x", cutoff=20)
    )
    assert_allclose(lazy.compute()["y_fit"], frame.smooth.spline("y", x="x", cutoff=20), atol=1e-9)


def test_whittaker_finds_the_grid_of_a_sparse_group_and_names_one_without():
    x = [*range(50), 7, 55, 192, 209, 222, 257, 315, 324]
    frame = pd.DataFrame({"site": ["dense"] * 50 + ["sparse"] * 8, "x": x, "y": np.sin(x)})
    assert frame.smooth.fit(sa.Whittaker(), "y", **ROLES).summary()["step"].tolist() == [1, 1]
    scattered = pd.DataFrame({"site": "odd", "x": np.random.default_rng(0).random(99), "y": 0.0})
    with pytest.raises(ValueError, match=r"group 'odd'.*grid"):
        pd.concat([frame, scattered]).smooth.whittaker("y", **ROLES)


@over([sa.Loess(), sa.Kernel(bandwidth=[6, 0.3], degree=2), sa.KernelRidge()])
def test_a_yes_or_no_predictor_costs_the_others_nothing(smoother):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.uniform(20, 70, 400), "flag": rng.integers(0, 2, 400)})
    truth = (frame["age"] - 40) ** 2 / 300 + frame["flag"]
    got = frame.assign(y=truth + rng.normal(0, 0.05, 400)).smooth("y", x=["age", "flag"], method=smoother)
    assert np.abs(got - truth).max() < 0.08


def test_the_plug_in_rule_ignores_the_order_of_ties():
    series = wave(200).set_axis(np.arange(200) // 4)
    shuffled = (series.sample(frac=1, random_state=seed) for seed in range(4))
    widths = [
        each.smooth.fit(sa.Kernel(bandwidth="plugin")).summary()["bandwidth"].item() for each in shuffled
    ]
    assert_allclose(widths, widths[0])


@pytest.mark.parametrize("method", ["spline", "whittaker", "pspline"])
def test_a_noisy_season_is_not_taken_for_noise(method):
    rng, season = np.random.default_rng(0), np.sin(2 * np.pi * np.arange(460) / 23)
    fits = pd.DataFrame(season[:, None] + rng.normal(0, 1, (460, 20))).smooth(method=method)
    assert fits.sub(season, axis=0).std().max() < 0.6
    noise = pd.DataFrame(rng.normal(size=(460, 20))).ewm(alpha=0.8, adjust=False).mean()
    assert noise.smooth.fit(method).summary()["df"].max() < 25


def test_a_weak_season_among_outliers_is_found():
    rng, season = np.random.default_rng(0), 0.8 * np.sin(2 * np.pi * np.arange(420) / 23)
    noise = rng.normal(size=(420, 20)) - 6 * (rng.random((420, 20)) < 0.02)
    model = pd.DataFrame(season[:, None] + noise).smooth.fit(sa.Spline())
    assert (model.summary()["df"] > 35).mean() > 0.7  # Its 18 turns need as many; REML gives 2 to 5.


@pytest.mark.parametrize("phi", [0.2, 0.4])
def test_correlated_noise_is_not_taken_for_a_season(phi):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 100))).ewm(alpha=1 - phi).mean()
    assert noise.iloc[20:].smooth.fit(sa.Spline()).summary()["df"].max() < 30  # GCV gives up to 300.


def test_one_sharp_bend_on_uneven_x_is_not_taken_for_noise():
    depth = np.append(np.arange(5.0, 230, 10), np.geomspace(240, 4500, 17))
    profile = pd.Series(275 + 13 * np.exp(-depth / 600) + 5.5 * np.tanh((28 - depth) / 10), depth)
    assert (profile.smooth.spline() - profile).abs().max() < 0.2  # REML alone misses by 5.
