"""A call that follows the habits of another library is told what to write."""

import copy
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import smoothaccessor as sa
from tests.support import computing_nothing

FRAME = pd.DataFrame({"x": np.arange(9.0), "y": np.arange(9.0) ** 2}, pd.date_range("2020", periods=9))
SERIES = FRAME["y"]
CUBE = xr.DataArray(np.ones((9, 2)), dims=("time", "lat"), name="v")


def line():
    return FRAME.smooth.fit(sa.Polynomial(), "y", x="x")


SLIPS = [
    (lambda: sa.Spline().fit(SERIES), r"data\.smooth\.fit\(sa\.Spline\(\)\)"),
    (lambda: sa.Mars().fit([[0]], [1]), "SmoothRegressor"),
    (lambda: SERIES.smooth.spline("30D"), "cutoff='30D' for the smoothness, or at='30D'"),
    (lambda: FRAME.smooth.kernel("3h", x="x"), "bandwidth='3h'"),
    (lambda: SERIES.smooth.loess(pd.Timedelta(days=1)), "keyword: at=Timedelta"),
    (lambda: SERIES.smooth.polynomial(2), "degree=2"),
    (lambda: FRAME.smooth.lowess(0.3), "span=0.3"),
    (lambda: CUBE.smooth.kernel(7), "bandwidth=7"),
    (lambda: CUBE.smooth.kernel(time=7), r"\('time', bandwidth=\.\.\.\)"),
    (lambda: CUBE.smooth.spline({"time": 7}), r"\('time', cutoff=\.\.\.\)"),
    (lambda: FRAME.smooth("spline"), "method='spline'"),
    (lambda: SERIES.smooth(sa.Spline()), r"method=Spline\(\)"),
    (lambda: FRAME.smooth.spline("x", "y"), "Give the rest by keyword"),
    (lambda: FRAME.smooth(sa.Spline(), "y"), "Only the first argument goes by position"),
    (lambda: FRAME.smooth.additive("y ~ s(x)"), "no formulas"),
    (lambda: FRAME.smooth.fit("y"), r"fit\(sa\.Trend\(\), 'y'\)"),
    (lambda: FRAME.smooth.fit(["x", "y"]), r"fit\(sa\.Trend\(\), \['x', 'y'\]\)"),
    (lambda: SERIES.smooth.spline(method="REML"), "lam='gcv'"),
    (lambda: SERIES.smooth(window=7), "Did you mean 'cutoff'"),
    (lambda: SERIES.smooth.kernel(window=7), "Did you mean 'bandwidth'"),
    (lambda: SERIES.smooth.lowess(frac=0.3), "Did you mean 'span'"),
    (lambda: SERIES.smooth.decompose(period=7), r"Did you mean 'seasons'\? The methods that have it"),
    (lambda: SERIES.smooth.additive(offset=1), "exposure as weights"),
    (lambda: line().predict(time_unit="h"), r"Pass it to \.smooth\.fit"),
    (lambda: line().predict(x=[1]), "go in at="),
    (lambda: line().predict(newdata=FRAME), "Did you mean 'at'"),
    (lambda: line().plot(ax=[None, None]), "one matplotlib Axes"),
    (lambda: sa.Spline(FRAME["x"], SERIES), r"by keyword: lam, .*data\.smooth\.fit\(sa\.Spline\(\)\)"),
    (lambda: sa.Spline(x="x"), "no setting 'x'. A smoother holds only settings"),
    (lambda: sa.Lowess(frac=0.3), "no setting 'frac'. Did you mean 'span'"),
    (lambda: sa.Additive(linear=True), "a predictor's name or a list of names"),
    (lambda: sa.grid(0, 10, 50), r"grid\(50, start=0, stop=10\)"),
    (lambda: FRAME.smooth.fit(sa.Spline(), "x", "y"), "the rest by keyword"),
    (lambda: line().score(FRAME[["x"]], SERIES), "one table of new rows"),
]


@pytest.mark.parametrize(("slip", "cure"), SLIPS, ids=[cure for _, cure in SLIPS])
def test_a_likely_slip_is_told_its_cure(slip, cure):
    with pytest.raises(TypeError, match=cure):
        slip()


@pytest.mark.parametrize(
    ("name", "cure"),
    [("savgol", r"\.smooth\.kernel\("), ("splines", "'spline'"), ("plot", r"Spline\(\)\)\.plot\(\)")],
)
def test_an_unknown_method_is_told_its_cure(name, cure):
    with pytest.raises(AttributeError, match=cure):
        getattr(SERIES.smooth, name)


@pytest.mark.parametrize(
    ("slip", "fault", "cure"),
    [
        (lambda: sa.Spline(df=3).predict, AttributeError, r"data\.smooth\.fit\(sa\.Spline\(df=3\)\)"),
        (lambda: line().params, AttributeError, r"model\.coefficients\(\)"),
        (lambda: line().forecast, AttributeError, "extrapolate=True"),
        (lambda: line().sumary, AttributeError, "Did you mean 'summary'"),
        (lambda: sa.Additive(interactions=True), ValueError, r"\[\('a', 'b'\)\]"),
        (lambda: sa.Kernel(bandwidth="cv_ls"), ValueError, "'aicc' or 'cv' or 'plugin'"),
        (lambda: line().predict({"x": [1, 2], "z": [1, 2, 3]}), ValueError, "an entry for each predictor"),
    ],
)
def test_a_wrong_name_or_value_is_told_its_cure(slip, fault, cure):
    with pytest.raises(fault, match=cure):
        slip()


def test_an_offset_is_a_length():
    def smoothed(length):
        return SERIES.drop(SERIES.index[3:6]).smooth.kernel(
            bandwidth=length, max_gap=length, at=sa.grid(step=length)
        )

    pd.testing.assert_series_equal(smoothed(pd.offsets.Day(2)), smoothed("2D"))
    assert sa.Spline(period=pd.offsets.Hour(6)) == sa.Spline(period="6h")


def test_a_slip_on_a_dask_frame_computes_nothing():
    frame = dd.from_pandas(FRAME, npartitions=2)
    for data in frame, frame.groupby("x"), frame["y"]:
        with computing_nothing(), pytest.raises(TypeError, match="cutoff='30D'"):
            data.smooth.spline("30D")


@pytest.mark.parametrize("name", ["30D", "spline", "a ~ b", 7])
def test_a_column_is_never_taken_for_a_slip(name):
    frame = FRAME.rename(columns={"y": name})
    assert frame.smooth.polynomial(name).name == name
    with pytest.raises(KeyError, match="x names 'absent'"):
        frame.smooth.polynomial(name, x="absent")


def test_a_missing_column_among_numbered_ones_stays_a_key_error():
    with pytest.raises(KeyError, match="y names 7"):
        pd.DataFrame(np.ones((5, 2))).smooth.polynomial(7)


def test_the_accessor_can_be_copied_and_pickled():
    for accessor in copy.copy(SERIES.smooth), pickle.loads(pickle.dumps(SERIES.smooth)):
        assert accessor.polynomial().equals(SERIES.smooth.polynomial())


def test_a_figure_of_countless_panels_is_refused():
    model = pd.DataFrame(np.ones((3, 1001))).smooth.fit(sa.Polynomial())
    with pytest.raises(ValueError, match="with sel"):
        model.plot(max_panels=10**30)
