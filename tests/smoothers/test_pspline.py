"""P-splines, against dense formulas, high-precision arithmetic and a general solver."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from scipy.optimize import lsq_linear, minimize_scalar

import smoothaccessor as sa

from .test_least_squares import fit, sample

DENSE = 1e-9
"""The oracle inverts normal equations whose condition number is up to 1e6."""


class Dense:
    """The textbook P-spline."""

    def __init__(self, data, segments, degree=3, order=2, period=None):
        self.x, self.y, self.w = (data[name].to_numpy() for name in "xyw")
        self.low, self.high = self.x.min(), self.x.min() + period if period else self.x.max()
        self.knots = self.low + (self.high - self.low) * np.arange(-degree, segments + degree + 1) / segments
        identity = np.eye(segments if period else segments + degree)
        around = identity[np.arange(segments + max(degree, order)) % len(identity)]
        self.basis = BSpline(self.knots, around[: segments + degree], degree, "periodic" if period else True)
        self.differences = np.diff(around[: segments + order] if period else identity, order, axis=0)
        self.n_free = 1 if period else order
        self.design = self.basis(self.x)

    def normal(self, lam):
        return self.design.T * self.w @ self.design + lam * self.differences.T @ self.differences

    def coefficients(self, lam):
        return np.linalg.solve(self.normal(lam), self.design.T @ (self.w * self.y))

    def variance(self, lam, rows):
        return np.sum(rows * np.linalg.solve(self.normal(lam), rows.T).T, axis=1)

    def score(self, rule, log_lam):
        lam, n = np.exp(log_lam), len(self.x)
        coefficients, leverage = self.coefficients(lam), self.w * self.variance(lam, self.design)
        squares = self.w * (self.y - self.design @ coefficients) ** 2
        if rule == "reml":
            penalised = squares.sum() + lam * np.sum((self.differences @ coefficients) ** 2)
            log_det = np.linalg.slogdet(self.normal(lam))[1] - (len(coefficients) - self.n_free) * log_lam
            return (n - self.n_free) * np.log(penalised) + log_det
        return n * np.log(np.sum(squares / (1 - (leverage if rule == "cv" else leverage.mean())) ** 2))


def best_lam(score):
    grid = np.arange(-8, 14, 0.5)
    near = grid[np.argmin([score(each) for each in grid])]
    return np.exp(minimize_scalar(score, bounds=(near - 0.5, near + 0.5)).x)


@pytest.mark.parametrize(
    "settings",
    [
        {"segments": 20},
        {"segments": 400},
        {"segments": 1},
        {"segments": 9, "degree": 2, "order": 1},
        {"segments": 30, "degree": 1, "order": 3},
        {"segments": 20, "period": 6.5},
        {"segments": 7, "period": 6.5, "degree": 1, "order": 3},
        {"segments": 3, "period": 6.5},
    ],
    ids=str,
)
@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_values_and_errors_are_those_of_the_dense_formula(settings, derivative):
    data, at = sample(), np.linspace(0.11, 9.87, 41)
    dense, model = Dense(data, **settings), fit(sa.PSpline(lam=0.7, **settings), data)
    got, summary = model.predict(at, derivative=derivative, interval=0.9, noise="white"), model.summary()
    rows = dense.basis(at, derivative)
    assert_allclose(got["y_fit"], rows @ dense.coefficients(0.7), atol=DENSE, rtol=DENSE)
    assert_allclose(got["y_se"], summary.sigma.item() * np.sqrt(dense.variance(0.7, rows)), rtol=DENSE)
    assert_allclose(summary.df, dense.w @ dense.variance(0.7, dense.design), rtol=DENSE)


def test_the_curve_is_straight_beyond_the_data():
    data = sample()
    model, end = fit(sa.PSpline(), data), data.x.max()
    value, slope = (model.predict([end], derivative=order).item() for order in (0, 1))
    beyond = [model.predict([end + 3], derivative=order, extrapolate=True).item() for order in (0, 1, 2)]
    assert_allclose(beyond, [value + 3 * slope, slope, 0], atol=1e-12)


@pytest.mark.parametrize("rule", ["reml", "gcv", "cv"])
@pytest.mark.parametrize(
    "settings", [{"segments": 25}, {"segments": 90}, {"segments": 16, "period": 6.3}], ids=str
)
def test_lam_minimises_its_criterion(rule, settings):
    data = sample(70)
    dense = Dense(data, **settings)
    got = fit(sa.PSpline(lam=rule, **settings), data).summary().lam
    assert_allclose(got, best_lam(lambda log_lam: dense.score(rule, log_lam)), rtol=0.01)  # The search's aim.


@pytest.mark.parametrize("rule", ["reml", "gcv", "cv"])
def test_pooled_lam_minimises_the_summed_criterion(rule):
    groups = [sample(40 + 30 * g, g).assign(g=g).eval(f"y = y * {10**g}") for g in range(3)]
    each = [Dense(group, 15) for group in groups]
    got = fit(sa.PSpline(segments=15, lam=rule, pooled=True), pd.concat(groups), by="g").summary().lam
    assert_allclose(got, best_lam(lambda log_lam: sum(one.score(rule, log_lam) for one in each)), rtol=0.01)


@pytest.mark.parametrize("df", [2, 2.5, 9, 120])
def test_df_is_met(df):
    assert_allclose(fit(sa.PSpline(df=df), sample()).summary().df, df, rtol=1e-4)  # The search's aim.


@pytest.mark.parametrize("lam", [1e-10, 1e-3, 1e8, 1e13, 1e18, 1e40])
@pytest.mark.parametrize("settings", [{"order": 2}, {"order": 3}, {"period": 10.5}], ids=str)
def test_any_lam_is_accurate_across_a_gap(lam, settings):
    data, at = sample(80).query("x < 3 or x > 7"), np.linspace(0.5, 9.5, 19)
    dense = Dense(data, 20, **settings)
    with mpmath.workdps(90):
        design, differences = mpmath.matrix(dense.design), mpmath.matrix(dense.differences)
        weighted = design.T * mpmath.diag(dense.w)
        normal = weighted * design + lam * differences.T * differences
        exact = [float(each) for each in mpmath.lu_solve(normal, weighted * mpmath.matrix(dense.y))]
    got = fit(sa.PSpline(segments=20, lam=lam, **settings), data).predict(at, extrapolate=True)
    assert_allclose(got, dense.basis(at) @ exact, atol=1e-9, rtol=1e-7)  # In the gap, 1e-10 leaves 7 digits.


def test_without_a_penalty_a_gap_is_undetermined():
    got = fit(sa.PSpline(segments=20, lam=0), sample().query("x < 3 or x > 7")).predict([1, 5, 9])
    assert got.isna().tolist() == [False, True, False]


def constrained_oracle(dense, lam, derivative, lower, upper):
    """Solve for the clamped control points of a derivative, on which the constraints are simple bounds."""
    degree, size = 3 - derivative, dense.design.shape[1]
    knots = dense.knots[derivative : len(dense.knots) - derivative].clip(dense.low, dense.high)
    grid = np.linspace(dense.low, dense.high, 500)
    clamped = BSpline(knots, np.eye(size - derivative), degree)(grid)
    to_points = np.linalg.lstsq(clamped, dense.basis(grid, derivative), rcond=None)[0]
    from_points = np.linalg.inv(np.vstack([np.eye(size)[:derivative], to_points]))
    root = np.sqrt(dense.w)
    matrix = np.vstack([dense.design * root[:, None], np.sqrt(lam) * dense.differences]) @ from_points
    limits = np.array([(-np.inf, np.inf)] * derivative + [(lower, upper)] * (size - derivative)).T
    target = np.r_[root * dense.y, np.zeros(len(dense.differences))]
    return dense.design @ from_points @ lsq_linear(matrix, target, limits, "bvls", 1e-14).x


@pytest.mark.parametrize("lam", [1e-3, 1, 1e4])
@pytest.mark.parametrize(
    ("settings", "limits"),
    [
        ({"shape": "increasing"}, (1, 0, np.inf)),
        ({"shape": "decreasing"}, (1, -np.inf, 0)),
        ({"shape": "convex"}, (2, 0, np.inf)),
        ({"shape": "concave"}, (2, -np.inf, 0)),
        ({"bounds": (-0.5, 0.7)}, (0, -0.5, 0.7)),
        ({"bounds": (0.4, None)}, (0, 0.4, np.inf)),
    ],
    ids=str,
)
def test_constraints_give_the_constrained_minimum(settings, limits, lam):
    data = sample()
    got = fit(sa.PSpline(segments=18, lam=lam, **settings), data).predict()
    assert_allclose(got, constrained_oracle(Dense(data, 18), lam, *limits), atol=1e-8)  # Both are iterative.


def test_shape_and_bounds_hold_together_at_every_x():
    data = pd.concat([sample(30 * g + 2, g).eval("y = y + x / 3").assign(g=g) for g in range(6)])
    model = fit(sa.PSpline(shape="increasing", bounds=(0.8, 2)), data, by="g")
    at = np.linspace(-5, 15, 2001)
    assert model.predict(at, extrapolate=True).between(0.8, 2).all()
    assert model.predict(at, extrapolate=True, derivative=1).min() > -1e-11  # Rounding.


def test_constraints_that_the_curve_meets_change_nothing():
    line = pd.Series(np.linspace(0, 1, 30))
    assert_allclose(line.smooth.pspline(shape="convex", bounds=(0, 1)), line, atol=1e-10)


def test_binding_constraints_cost_df():
    falling = sample().eval("y = y / 10 - x")
    model = fit(sa.PSpline(shape="increasing"), falling)
    assert_allclose(model.predict(), np.average(falling.y, weights=falling.w), atol=1e-8)
    assert_allclose(model.summary().df, 1, atol=1e-6)


@pytest.mark.parametrize("quantile", [0.1, 0.75])
def test_a_quantile_keeps_lam_and_has_its_share_below(quantile):
    data = sample(2000).drop(columns="w")
    model = fit(sa.PSpline(quantile=quantile), data)
    assert_allclose((model.residuals() < 0).mean(), quantile, atol=0.01)  # The curve touches about df points.
    assert model.summary().lam.item() == fit(sa.PSpline(robust=2), data).summary().lam.item()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lam": "gvc"}, "gcv"),
        ({"lam": 1, "df": 4}, "only one"),
        ({"df": 30, "segments": 10}, "Raise segments"),
        ({"df": 1.5}, "at least 2"),
        ({"shape": "increase"}, "Did you mean 'increasing'"),
        ({"shape": "convex", "period": 1}, "only one"),
        ({"bounds": (1, 0)}, "lower below the upper"),
        ({"bounds": 0}, "pair"),
    ],
    ids=str,
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sa.PSpline(**settings)


@pytest.mark.parametrize("rule", ["reml", "gcv", "cv"])
def test_three_points_cannot_choose_and_get_the_line(rule):
    s = pd.Series([0.0, 5, 1], [0.0, 1, 3])
    # The search stops at a lam that leaves 1e-5 of the slowest bend.
    assert_allclose(s.smooth.pspline(lam=rule), s.smooth.polynomial(), atol=1e-4)


def test_df_counts_only_what_too_few_x_determine():
    s = pd.Series([0.0, 5, 1, 2, 4, 3], [0.0, 0, 1, 1, 2, 2])
    model = s.smooth.fit(sa.PSpline(segments=8, degree=1, order=4, lam=1, bounds=(-1e3, 1e3)))
    assert_allclose(model.summary().df, 3, atol=1e-5)  # Rounding leaks a little from the free direction.


def test_columns_whose_bases_grow_apart_are_fitted_as_if_alone():
    rng, x = np.random.default_rng(0), np.arange(200)[:, None]
    frame = pd.DataFrame(np.sin(x / [20, 0.9, 20, 0.9, 0.9, 20]) + rng.normal(0, 0.02, (200, 6)))
    model = frame.smooth.fit(sa.PSpline())
    assert model.summary()["segments"].nunique() > 1
    assert_allclose(model.predict(), frame.apply(lambda column: column.smooth.pspline()), atol=1e-8)
