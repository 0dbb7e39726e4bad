"""A wrong call fails at once, on lazy data too, and says how to put it right."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import smoothaccessor as sa
from tests.support import computing_nothing

FRAME = pd.DataFrame(
    {
        "time": pd.date_range("2020", periods=12, freq="MS"),
        "day": [f"2020-01-{day:02}" for day in range(1, 13)],
        "price": [f"{number},5" for number in range(12)],
        "site": list("ab") * 6,
        " air temp": np.arange(12.0),
        "temp": np.arange(12.0) ** 2,
    }
)
WRONG = [
    ({"y": "tempr"}, KeyError, "Did you mean 'temp'"),
    ({"y": "air temp"}, KeyError, "Did you mean ' air temp'"),
    ({"y": ["temp", "wind"]}, KeyError, "y names 'wind'"),
    ({"x": "Time"}, KeyError, "Did you mean 'time'"),
    ({"by": "sight"}, KeyError, "by names 'sight'"),
    ({"weights": "w"}, KeyError, "weights names 'w'"),
    ({"x": "day"}, TypeError, "x='day'.*pd.to_datetime"),
    ({"y": "price"}, TypeError, "y='price'.*pd.to_numeric.*decimal=','"),
    ({"weights": "site"}, TypeError, "weights='site' must hold numbers"),
    ({"y": "time"}, TypeError, "y='time' must hold numbers"),
    ({"x": ["time", "temp"]}, ValueError, "Spline takes one predictor"),
    ({"method": "splin"}, ValueError, "Did you mean 'spline'"),
    ({"method": sa.Spline}, TypeError, r"such as sa.Spline\(\)"),
    ({"method": sa.Spline(), "lam": 1}, TypeError, r"Spline\(lam=...\)"),
    ({"cutof": "3D"}, TypeError, "Did you mean 'cutoff'"),
    ({"bandwidth": "3D"}, TypeError, "methods that have it are: kernel"),
    ({"method": "trend", "causal": True}, TypeError, "methods that have it are: spline, .*kernel"),
    ({"zzz": 1}, TypeError, "It takes: lam, (?!.*(reports|lengths|tile_rows))"),
    ({"reports": 1}, TypeError, "no option 'reports'"),
    ({"cutoff": 3}, TypeError, "cutoff=3 is ambiguous.*'3D'"),
    ({"cutoff": "3"}, TypeError, "ambiguous"),
    ({"cutoff": "-3D"}, ValueError, "positive length of time"),
    ({"cutoff": "soon"}, ValueError, "positive length of time"),
    ({"max_gap": 2}, TypeError, "max_gap=2 is ambiguous"),
    ({"x": " air temp", "cutoff": "3D"}, TypeError, "must be a number"),
    ({"x": " air temp", "at": "1D"}, TypeError, r"sa.grid\(step="),
    ({"at": "often"}, ValueError, "not a frequency"),
    ({"at": 200}, TypeError, r"sa.grid\(n\)"),
    ({"at": [pd.Timestamp("2020-02-01", tz="UTC")]}, TypeError, "at has a time zone and x has none"),
    ({"at": FRAME[["site"]]}, KeyError, "at must have the x column 'time'"),
    ({"at": FRAME[["time"]], "by": "site"}, KeyError, "at must have the by column 'site'"),
    ({"interval": 95}, ValueError, "such as 0.95"),
    ({"derivative": 3}, ValueError, "from 0 to 2"),
    ({"extrapolate": "neerest"}, ValueError, "Did you mean 'nearest'"),
    ({"interval": 0.9, "interval_kind": "prediction", "derivative": 1}, ValueError, "confidence"),
    ({"interval": 0.9, "causal": True, "lam": 1}, ValueError, "look ahead"),
    ({"chunks": 0}, ValueError, "chunks must be"),
    ({"threads": 0}, ValueError, "threads must be"),
    ({"dim": "time"}, TypeError, "for xarray"),
    ({"robust": True, "quantile": 0.9}, ValueError, "cannot be combined"),
]


@pytest.mark.parametrize(("options", "fault", "message"), WRONG, ids=[message for *_, message in WRONG])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_wrong_calls_on_frames(options, fault, message, is_lazy):
    frame = dd.from_pandas(FRAME, npartitions=2) if is_lazy else FRAME
    with computing_nothing(), pytest.raises(fault, match=message):
        frame.smooth(**{"y": "temp", "x": "time", "method": "spline"} | options)


@pytest.mark.parametrize(
    ("options", "fault", "message"),
    [
        ({"dim": None}, ValueError, "along which of the dimensions"),
        ({"dim": "tiem"}, ValueError, "Did you mean 'time'"),
        ({"x": "site"}, ValueError, "does not vary along"),
        ({"by": "site"}, ValueError, "must run along"),
        ({"by": "time.moon"}, KeyError, "by names 'time.moon'"),
        ({"weights": xr.DataArray([1, 2], dims="band")}, ValueError, r"dimensions \['band'\]"),
        (
            {"weights": xr.DataArray([1, 2], {"site": [5, 6]})},
            ValueError,
            "does not match the data along 'site'",
        ),
        ({"weights": [1, 2, 3]}, ValueError, "has the shape"),
        ({"cutoff": 3}, TypeError, "ambiguous"),
        ({"at": "1ns"}, ValueError, "memory"),
    ],
    ids=str,
)
def test_wrong_calls_on_lazy_cubes(options, fault, message):
    cube = xr.DataArray(np.ones((12, 2)), {"time": FRAME["time"].to_numpy(), "site": [1, 2]}).chunk()
    with computing_nothing(), pytest.raises(fault, match=message):
        cube.smooth.spline(**{"dim": "time"} | options)


@pytest.mark.parametrize("at", ["1ns", sa.grid(10**13), sa.grid(step="1us")], ids=str)
@pytest.mark.parametrize("chunks", [None, 1000])
def test_oversized_grids_are_refused(at, chunks):
    with pytest.raises(ValueError, match=r"at asks for .* memory"):
        FRAME.smooth.spline("temp", x="time", at=at, chunks=chunks)


@pytest.mark.parametrize("weight", [-1, np.inf])
def test_weights_must_be_usable(weight):
    with pytest.raises(ValueError, match=f"not negative; got {weight}"):
        FRAME["temp"].smooth.spline(weights=[1] * 11 + [weight])


def test_a_series_that_does_not_cover_the_rows_is_not_taken_for_holes():
    with pytest.raises(ValueError, match="Reindex"):
        FRAME.set_index("time").smooth.spline("temp", weights=FRAME["temp"])


@pytest.mark.parametrize(("name", "cure"), [("price", "pd.to_numeric"), ("day", "pd.to_datetime")])
def test_mars_does_not_take_numbers_or_dates_in_text_for_levels(name, cure):
    with pytest.raises(TypeError, match=cure):
        FRAME.smooth.mars("temp", x=["site", name])


def test_fit_draws_the_trend_by_default_and_takes_the_smoother_first():
    assert FRAME.smooth.fit(y="temp", x="time").smoother == sa.Trend()
    with pytest.raises(TypeError, match=r"fit\(sa.Trend\(\), 'temp'\)"):
        FRAME.smooth.fit("temp")


def test_a_model_says_what_it_offers():
    with pytest.raises(TypeError, match=r"no importance\(\). It offers summary\(\) and coefficients\(\)"):
        FRAME["temp"].smooth.fit(sa.Polynomial()).importance()
    with pytest.raises(TypeError, match=r"model's predict\(\)"):
        FRAME["temp"].smooth.fit(sa.Polynomial(), at=[1])
