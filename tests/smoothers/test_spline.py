"""The smoothing spline against dense matrices, SciPy and many-digit arithmetic."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import minimize_scalar

import smoothaccessor as sa
from smoothaccessor.smoothers.batch import Batch, Points
from smoothaccessor.smoothers.partitions import Extent
from smoothaccessor.smoothers.spline import candidates, scan

from .dense_spline import DenseSpline

DENSE = 1e-9
"""The rounding of the dense inverse, whose condition number is about 1e6 here."""
LAM = 5e-3
"""What the parabola through the last grid resolves."""
PERIOD = 10.5
open_and_periodic = pytest.mark.parametrize("period", [None, PERIOD])


def sample(n=70, seed=0):
    """Uneven x with ties, weights, and holes that include the first row."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.integers(0, 60, n)) / 6 + 0.1
    y = np.where((rng.random(n) < 0.2) | (x == x[0]), np.nan, np.sin(x) + rng.normal(0, 0.3, n))
    return pd.DataFrame({"x": x, "y": y, "w": rng.uniform(0.5, 2, n)})


def fit(frame, **settings):
    return frame.smooth.fit(sa.Spline(**settings), "y", x="x", weights="w")


def dense(frame, period=None):
    observed = frame.dropna()
    return DenseSpline(observed.x, observed.y, observed.w, period)


def best_lam(score):
    grid = np.linspace(-7, 7, 29)
    start = grid[np.argmin([score(np.exp(each)) for each in grid])]
    return np.exp(minimize_scalar(lambda each: score(np.exp(each)), bounds=(start - 0.5, start + 0.5)).x)


def as_batch(x, y, w):
    return Batch(x, np.array([0, len(x)]), np.where(w > 0, y, 0), w, w)


@pytest.fixture(params=["whole", "in segments"])
def either_way(request, monkeypatch):
    if request.param == "in segments":
        monkeypatch.setattr(scan, "LONGEST_WHOLE", 10)
        monkeypatch.setattr(scan, "SEGMENT_ROWS", 7)
        monkeypatch.setattr(candidates, "LONGEST_PASS", 10)


@open_and_periodic
@pytest.mark.parametrize("derivative", [0, 1, 2])
@pytest.mark.parametrize("at", [None, np.linspace(-2, 12, 41)], ids=["rows", "anywhere"])
def test_curve_and_standard_error_equal_the_dense_ones(either_way, period, derivative, at):
    frame = sample()
    model, oracle, points = (
        fit(frame, lam=0.3, period=period),
        dense(frame, period),
        frame.x if at is None else at,
    )
    got = model.predict(at, derivative=derivative, interval=0.95, noise="white", extrapolate=True)
    summary = model.summary().iloc[0]
    assert_allclose(got.y_fit, oracle.curve(0.3, points, derivative), atol=DENSE)
    assert_allclose((got.y_se / summary.sigma) ** 2, oracle.variance(0.3, points, derivative), atol=DENSE)
    assert_allclose(summary.df, np.trace(oracle.hat(0.3)), atol=DENSE)


@open_and_periodic
@pytest.mark.parametrize("rule", ["reml", "gcv", "cv"])
def test_the_chosen_lam_minimises_the_dense_criterion(either_way, period, rule):
    frame = sample()
    oracle = dense(frame, period)
    got = fit(frame, lam=rule, period=period).summary().lam.item()
    assert_allclose(got, best_lam(lambda lam: oracle.score(rule, lam)), rtol=LAM)


@pytest.mark.parametrize("rule", ["reml", "gcv"])
def test_pooled_lam_minimises_the_sum_of_the_criteria(rule):
    frames = [sample(60, 1), sample(90, 2).eval("y = 1000 * y").eval("w = 3 * w")]
    both, oracles = pd.concat(frames, keys=["a", "b"], names=["g", "row"]), list(map(dense, frames))
    got = both.smooth.fit(sa.Spline(lam=rule, pooled=True), "y", x="x", by="g", weights="w").summary().lam
    assert_allclose(got, best_lam(lambda lam: sum(each.score(rule, lam) for each in oracles)), rtol=LAM)


@open_and_periodic
@pytest.mark.parametrize("df", [2, 2.01, 7, 30])
def test_df_is_met(period, df):
    # The last bracket is interpolated linearly.
    assert_allclose(fit(sample(), df=df, period=period).summary().df, df, rtol=2e-5)


@open_and_periodic
@pytest.mark.parametrize("settings", [{"lam": 0}, {"df": 1000}])
def test_no_penalty_interpolates_the_means_of_ties(period, settings):
    frame, at = sample(), np.linspace(1, 9, 33)
    assert_allclose(
        fit(frame, period=period, **settings).predict(at), dense(frame, period).curve(0, at), atol=1e-7
    )


@pytest.mark.parametrize("lam", [1e18, 1e300])
def test_a_huge_penalty_leaves_a_line_or_a_constant(either_way, lam):
    frame = sample().dropna()
    line = np.polynomial.Polynomial.fit(frame.x, frame.y, 1, w=np.sqrt(frame.w))
    assert_allclose(fit(frame, lam=lam).predict(), line(frame.x), atol=1e-12)
    assert_allclose(
        fit(frame, lam=lam, period=PERIOD).predict(), np.average(frame.y, weights=frame.w), atol=1e-12
    )


def test_the_cutoff_is_the_wave_that_is_halved():
    x = np.arange(2000) / 4
    wave = pd.Series(np.sin(2 * np.pi * x / 20), index=x)
    # Away from the ends, 80 rows a wave are as good as a continuum.
    assert_allclose(wave.smooth.spline(cutoff=20).iloc[600:-600], wave.iloc[600:-600] / 2, atol=1e-6)
    assert_allclose(wave.smooth.spline(cutoff=20, period=100), wave / 2, atol=1e-6)
    lam = wave.smooth.fit(sa.Spline(cutoff=20)).summary().lam.item()
    assert_allclose(wave.smooth.fit(sa.Spline(lam=lam)).summary().cutoff, 20)


def test_series_of_very_different_lengths_equal_scipy():
    rng = np.random.default_rng(0)
    sizes = [*rng.integers(5, 40, 40), 5000]
    frame = pd.DataFrame(
        {"g": np.repeat(range(len(sizes)), sizes), "x": np.concatenate(list(map(np.arange, sizes)))}
    )
    frame["y"] = rng.normal(size=len(frame))
    expected = [make_smoothing_spline(own.x, own.y, lam=5)(own.x) for _, own in frame.groupby("g")]
    assert_allclose(frame.smooth.spline("y", x="x", by="g", lam=5), np.concatenate(expected), atol=1e-11)


@pytest.mark.parametrize("lam", [1e-12, 1, 1e20])
def test_near_ties_huge_gaps_and_wild_weights_lose_no_digits(either_way, lam):
    rng = np.random.default_rng(0)
    x = np.cumsum([0, 1e9, 1, 1e-6, 2, 1, 3e-6, 1, 1e6, 1, 1, 2, 1e-5, 1])
    y, w = rng.normal(size=14), 10.0 ** rng.uniform(-8, 8, 14)
    with mpmath.workdps(120):  # Reinsch's equations for the second derivatives.
        gaps = np.diff([mpmath.mpf(each) for each in x])
        differences, overlaps = mpmath.zeros(14, 12), mpmath.zeros(12)
        for i in range(12):
            differences[i, i], differences[i + 2, i] = 1 / gaps[i], 1 / gaps[i + 1]
            differences[i + 1, i], overlaps[i, i] = (
                -1 / gaps[i] - 1 / gaps[i + 1],
                (gaps[i] + gaps[i + 1]) / 3,
            )
            if i:
                overlaps[i, i - 1] = overlaps[i - 1, i] = gaps[i] / 6
        give = lam * mpmath.diag([1 / mpmath.mpf(each) for each in w]) * differences
        bends = mpmath.lu_solve(overlaps + differences.T * give, differences.T * mpmath.matrix(y))
        values, bends = (
            np.array(list(mpmath.matrix(y) - give * bends), float),
            np.array([0, *bends, 0], float),
        )
    model = fit(pd.DataFrame({"x": x, "y": y, "w": w}), lam=lam)
    # Weights that are 1e16 apart may cost half the digits of a difference.
    assert_allclose(model.predict(), values, atol=1e-9 * abs(values).max())
    assert_allclose(model.predict(derivative=2), bends, atol=1e-7 * abs(bends).max())


def test_pinning_one_row_with_a_huge_weight_does_not_flatten_the_rest():
    frame = sample().dropna()
    pinned = frame.assign(w=np.where(frame.index == frame.index[20], 1e12, frame.w))
    assert abs(fit(pinned).summary().df.item() - fit(frame).summary().df.item()) < 3


@pytest.mark.parametrize("rule", ["reml", "gcv", "cv"])
@pytest.mark.parametrize("y", [[1.0, 5, 2], [4.0] * 9, list(0.1 * np.arange(9) + 7)])
def test_data_that_cannot_tell_get_the_line(rule, y):
    assert pd.Series(y).smooth.fit(sa.Spline(lam=rule)).summary().df.item() < 2.01


@pytest.mark.parametrize("settings", [{}, {"lam": "cv"}, {"df": 6}])
@pytest.mark.parametrize(("x_unit", "y_unit", "w_unit"), [(1e150, 1e-150, 1e150), (1e-150, 1e150, 1e-150)])
def test_extreme_units_change_nothing(settings, x_unit, y_unit, w_unit):
    frame = sample()
    scaled = fit(frame * [x_unit, y_unit, w_unit], **settings).predict()
    assert_allclose(
        scaled / y_unit, fit(frame, **settings).predict(), atol=1e-7
    )  # df is a difference quotient.


@pytest.mark.parametrize("derivative", [0, 1])
def test_causal_is_the_spline_of_the_rows_so_far(derivative):
    frame = sample()
    at, spline = (
        np.array([3.05, *frame.x[frame.x.duplicated()].iloc[-3:], 12]),
        sa.Spline(lam=0.3, causal=True),
    )
    past = [(dense(frame[frame.x <= point]), [point]) for point in at]
    curve = fit(frame, lam=0.3, causal=True).predict(at, derivative=derivative, extrapolate=True)
    assert_allclose(curve, [own.curve(0.3, point, derivative)[0] for own, point in past], atol=DENSE)
    variance = spline.fit(as_batch(*frame.dropna().to_numpy().T)).variance(
        Points(at, np.array([0, 5])), derivative
    )
    assert_allclose(variance, [own.variance(0.3, point, derivative)[0] for own, point in past], atol=DENSE)


@pytest.mark.parametrize("settings", [{"lam": 0.3}, {"lam": 0}, {"cutoff": 3}])
def test_appending_rows_never_changes_a_causal_value(settings):
    frame = sample()
    whole = fit(frame, causal=True, **settings).predict()
    for end in frame.x.unique()[::4]:
        past = frame[frame.x <= end]
        assert_array_equal(fit(past, causal=True, **settings).predict(), whole[past.index])


def test_a_causal_cutoff_on_even_rows_is_that_of_the_ordinary_spline():
    s = pd.Series(np.random.default_rng(0).normal(size=50), index=np.arange(50) * 7.0)
    assert_allclose(s.smooth.spline(cutoff=90, causal=True).iloc[-1], s.smooth.spline(cutoff=90).iloc[-1])


def test_a_quantile_keeps_the_lam_of_its_centre_and_splits_the_rows():
    frame = sample(1000)
    model = fit(frame, quantile=0.9)
    assert_allclose(model.summary().lam, fit(frame, robust=2).summary().lam)
    # The curve passes through about df of the 800 rows.
    assert abs(np.average(model.residuals().dropna() < 0, weights=frame.dropna().w) - 0.9) < 0.02


def test_robust_ignores_outliers():
    frame = sample(300)
    spoilt = frame.assign(y=frame.y + 50 * (frame.index % 20 == 7))
    assert (fit(spoilt, robust=True).predict() - fit(frame).predict()).abs().max() < 0.3  # The noise.


@pytest.mark.parametrize("settings", [{"lam": 0}, {"lam": 1e-3}, {"lam": 1e30}, {"cutoff": 0.1}])
def test_partitions_give_the_curve_of_the_whole_series(settings):
    rng = np.random.default_rng(0)
    x, w = np.sort(rng.random(6000)), rng.random(6000)
    x[2000:2300], w[:300], w[1000:1500], w[-200:] = x[2000], 0, 0, 0
    y, observed, spline = np.sin(9 * x) + rng.normal(0, 0.3, 6000), w > 0, sa.Spline(**settings)
    whole = spline.fit(as_batch(x, y, w))
    plan = spline.partition_plan(
        Extent(*x[observed][[0, -1]], observed.sum(), w.sum(), np.average(y, weights=w))
    )
    cuts = [1, 200, 1100, 1400, 1401, 2100, 2200, 5900]
    pieces = [as_batch(*each) for each in zip(*(np.split(column, cuts) for column in (x, y, w)), strict=True)]
    messages = plan.combine([plan.reduce(piece) for piece in pieces])
    for piece, message, start in zip(pieces, messages, [-1, *x[np.array(cuts) - 1]], strict=True):
        points = Points(np.linspace(start, piece.x[-1], 9), np.array([0, 9]))
        for derivative in range(3):
            scale = abs(whole.evaluate(whole.batch, derivative)).max()
            got = plan.fit(piece, message).evaluate(points, derivative)
            assert_allclose(got, whole.evaluate(points, derivative), atol=1e-11 * scale)


@pytest.mark.parametrize("settings", [{}, {"period": PERIOD}, {"lam": 1, "causal": True}])
def test_using_a_fit_does_not_change_its_pickle(settings):
    frame = sample().dropna()
    fitted = sa.Spline(**settings).fit(as_batch(*frame.to_numpy().T))
    before = pickle.dumps(fitted)
    fitted.fitted(), fitted.variance(fitted.batch, 1), fitted.df()
    assert pickle.dumps(fitted) == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lam": 1, "df": 4}, "cannot be combined"),
        ({"lam": "gvc"}, "gcv"),
        ({"df": 1}, "at least 2"),
        ({"causal": True}, "looks ahead"),
        ({"causal": True, "df": 4}, "looks ahead"),
        ({"pooled": True, "cutoff": 4}, "pooled and cutoff cannot"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        sa.Spline(**settings)


def test_causal_refuses_a_second_derivative():
    with pytest.raises(ValueError, match="kernel"):
        fit(sample(), lam=1, causal=True).predict(derivative=2)
