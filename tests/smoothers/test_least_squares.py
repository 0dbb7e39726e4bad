"""Polynomials, given bases and regression splines, against dense formulas and high-precision arithmetic."""

import pickle
from itertools import pairwise

import mpmath
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline, CubicSpline, make_lsq_spline

import smoothaccessor as sa
from smoothaccessor.smoothers.batch import Batch, Points
from smoothaccessor.smoothers.partitions import Extent

DENSE = 1e-8
"""The oracles use raw and truncated powers, which lose up to six digits on these data."""
KNOTS = [2.0, 4.5, 7.0]
GRID = np.linspace(-1, 11, 49) + 0.01


def sample(n=300, seed=0):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, n)).round(2)
    return pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.3, n), "w": rng.uniform(0.2, 3, n)})


def fit(smoother, data, **options):
    return data.smooth.fit(smoother, "y", x="x", weights="w" if "w" in data else None, **options)


def powers(x, degree, derivative=0, knot=None, lowest=0):
    """The derivative of x**p, or of the truncated power at a knot, for each p."""
    base, on = (x, 1.0) if knot is None else (x - knot, x >= knot)
    monomials = [np.polynomial.Polynomial.basis(p).deriv(derivative) for p in range(lowest, degree + 1)]
    return np.column_stack([on * monomial(base) for monomial in monomials])


def truncated_powers(knots, degree, continuity):
    def design(x, derivative=0):
        hinges = [powers(x, degree, derivative, knot, continuity + 1) for knot in knots]
        return np.hstack([powers(x, degree, derivative), *hinges])

    return design


def natural_cardinals(knots):
    cardinals = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")

    def design(x, derivative=0):
        edge = x.clip(knots[0], knots[-1])
        return cardinals(edge, derivative) + (derivative == 0) * (x - edge)[:, None] * cardinals(edge, 1)

    return design


def hat_rows(design, data, at, derivative=0):
    root = np.sqrt(data.w.to_numpy())
    return design(at, derivative) @ np.linalg.pinv(design(data.x.to_numpy()) * root[:, None]) * root


def value_of(table, x, **names):
    names |= {"x": x, "h": lambda distance: np.maximum(distance, 0)}
    return sum(coef * eval(term, names) for term, coef in zip(table["term"], table["coef"], strict=True))


ENDS = sample().x.iloc[[0, -1]].tolist()
CASES = {
    sa.Polynomial(degree=0): truncated_powers([], 0, 0),
    sa.Polynomial(degree=4): truncated_powers([], 4, 0),
    sa.RegressionSpline(knots=KNOTS): truncated_powers(KNOTS, 3, 2),
    sa.RegressionSpline(knots=KNOTS, degree=0): truncated_powers(KNOTS, 0, -1),
    sa.RegressionSpline(knots=KNOTS, degree=1): truncated_powers(KNOTS, 1, 0),
    sa.RegressionSpline(knots=KNOTS, continuity=-1): truncated_powers(KNOTS, 3, -1),
    sa.RegressionSpline(knots=KNOTS, degree=4, continuity=1): truncated_powers(KNOTS, 4, 1),
    sa.RegressionSpline(df=7): truncated_powers(sample().x.quantile([0.25, 0.5, 0.75]), 3, 2),
    sa.RegressionSpline(knots=KNOTS, natural=True): natural_cardinals([ENDS[0], *KNOTS, ENDS[1]]),
    sa.RegressionSpline(df=2, natural=True): truncated_powers([], 1, 0),
}
WAVES = sa.Basis(functions=[np.sin, np.cos, np.square])
PSPLINE = sa.PSpline(segments=12, lam=2.0)
ONE_OF_EACH = [sa.Polynomial(degree=3), WAVES, sa.RegressionSpline(knots=KNOTS, natural=True), PSPLINE]


@pytest.mark.parametrize("derivative", [0, 1, 2])
@pytest.mark.parametrize("smoother", CASES, ids=repr)
def test_values_and_errors_are_those_of_dense_least_squares(smoother, derivative):
    data, design = sample(), CASES[smoother]
    model = fit(smoother, data)
    got = model.predict(GRID, derivative=derivative, extrapolate=True, interval=0.9, noise="white")
    rows, summary = hat_rows(design, data, GRID, derivative), model.summary().iloc[0]
    assert_allclose(got["y_fit"], rows @ data.y, atol=DENSE, rtol=DENSE)
    assert_allclose(got["y_se"], summary.sigma * np.sqrt(rows**2 @ (1 / data.w)), atol=DENSE, rtol=DENSE)
    assert summary.df == design(GRID).shape[1]


@pytest.mark.parametrize("shift", [0, 1978, -3e7])
@pytest.mark.parametrize("smoother", CASES, ids=repr)
def test_coefficients_as_written_give_the_fit(smoother, shift):
    if getattr(smoother, "knots", None):
        smoother = type(smoother)(**vars(smoother) | {"knots": np.add(KNOTS, shift)})
    model, at = fit(smoother, sample().eval(f"x = x + {shift}")), GRID + shift
    assert_allclose(value_of(model.coefficients(), at), model.predict(at, extrapolate=True), atol=DENSE)


def test_terms_are_spelt_plainly():
    model = fit(sa.RegressionSpline(knots=[4.5], degree=2, continuity=-1), sample())
    assert list(model.coefficients()["term"]) == ["1", "x", "x**2", "(x>=4.5)", "h(x-4.5)", "h(x-4.5)**2"]


def test_basis_is_least_squares_on_its_functions():
    data = sample()
    model = fit(WAVES, data)
    rows = hat_rows(lambda x, _=0: np.column_stack([x**0, np.sin(x), np.cos(x), x**2]), data, GRID)
    assert_allclose(model.predict(GRID, extrapolate=True), rows @ data.y, atol=DENSE)
    table = model.coefficients()
    assert_allclose(
        value_of(table, GRID, sin=np.sin, cos=np.cos, square=np.square), rows @ data.y, atol=DENSE
    )


def test_basis_leaves_open_what_repeated_or_idle_functions_leave_open():
    data = sample()
    model = fit(sa.Basis(functions=[np.sin, lambda x: x, lambda x: 0.3 * x, lambda x: x > 10.5]), data)
    plain = fit(sa.Basis(functions=[np.sin, lambda x: x]), data).predict(GRID, extrapolate=True)
    assert_allclose(model.predict(GRID, extrapolate=True), plain.where(GRID < 10.5), atol=DENSE)
    assert model.coefficients()["coef"].isna().tolist() == [False, False, True, True, True]
    assert model.summary().df.item() == 3


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else 0, "np.where"),
        (lambda x: 1.0, "one number for each x"),
        (lambda x: x.astype(str), "real numbers"),
        (lambda x: x - x.mean(), "each x on its own"),
        (lambda x: 1 / (x - 3), "not finite at the observation x = 3"),
    ],
)
@pytest.mark.parametrize("n", [8, 100])
def test_basis_checks_what_its_functions_return(function, message, n):
    with pytest.raises((TypeError, ValueError), match=message):
        pd.Series(np.arange(float(n))).smooth.basis(functions=[function])


def test_basis_refuses_derivatives():
    with pytest.raises(ValueError, match="derivatives"):
        fit(WAVES, sample()).predict(derivative=1)


@pytest.mark.parametrize(
    "x",
    [1.7e9 + np.arange(40.0), np.r_[np.linspace(0, 1, 38), 1e4, 1e8], np.geomspace(1e-6, 1e6, 40)],
    ids=["timestamps", "outlying", "geometric"],
)
def test_degree_ten_is_accurate_on_any_x(x):
    y = np.random.default_rng(0).normal(size=len(x))
    with mpmath.workdps(400):
        design = mpmath.matrix([[mpmath.mpf(each) ** power for power in range(11)] for each in x])
        exact = design * mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(y))
    # A thousand roundings of values near 1.
    assert_allclose(pd.Series(y, x).smooth.polynomial(degree=10), [float(each) for each in exact], atol=1e-12)


def test_polynomial_lowers_its_degree_to_the_distinct_x():
    data = pd.DataFrame({"g": [*"aaaabbccccc"], "x": [0, 0, 2, 2, 1, 1, 0, 1, 2, 3, 4]})
    model = fit(sa.Polynomial(degree=3), data.assign(y=[0, 2, 4, 6, 3, 5, 0, 1, 8, 27, 64]), by="g")
    assert_allclose(model.predict([1.5], extrapolate=True), [4, 4, 1.5**3])
    assert model.summary().df.tolist() == [2, 1, 4]
    assert (model.summary().status == "ok").tolist() == [False, False, True]


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_undetermined_values_are_nan(degree, seed):
    rng = np.random.default_rng(seed)
    x = np.r_[0, rng.choice(np.arange(0.25, 12, 0.25), 14 + 2 * seed), 12]
    data = pd.DataFrame({"x": x, "y": rng.normal(size=len(x)), "w": 1.0})
    knots, at = np.arange(1.0, 12), np.arange(0, 12.1, 0.25)
    model = fit(sa.RegressionSpline(knots=knots, degree=degree), data)

    sequence = np.r_[[0] * (degree + 1), knots, [12] * (degree + 1)]
    basis = BSpline(sequence, np.eye(len(knots) + degree + 1), degree)
    inverse = np.linalg.pinv(basis(x), 1e-12)
    is_determined = abs(basis(at) - basis(at) @ inverse @ basis(x)).max(axis=1) < 1e-9
    expected = np.where(is_determined, basis(at) @ inverse @ data.y, np.nan)
    assert_allclose(model.predict(at), expected, atol=1e-6, rtol=1e-6)  # Condition numbers reach 1e6.
    assert model.summary().df.item() == np.linalg.matrix_rank(basis(x), 1e-12)


def test_far_more_knots_than_points_interpolate_and_say_no_more():
    data = sample(20).drop_duplicates("x")
    model = fit(sa.RegressionSpline(knots=np.linspace(0, 10, 2000)), data)
    assert_allclose(model.predict(), data.y, atol=1e-12)
    assert model.predict((data.x.to_numpy()[1:] + data.x.to_numpy()[:-1]) / 2).isna().all()


def test_a_step_takes_its_knot_and_an_empty_one_is_nan():
    s = pd.Series([1.0, 3, 5, 9], index=[0.0, 1, 2, 3])
    got = s.smooth.regression_spline(
        knots=[-1, 2, 3, 5], degree=0, at=[-2, -1, 1.9, 2, 3, 4, 5], extrapolate=True
    )
    assert_allclose(got, [np.nan, 2, 2, 5, 9, 9, np.nan])


def test_knots_may_be_dates():
    y = sample(100).y.to_numpy()
    dated = pd.Series(y, pd.date_range("2024-01-01", periods=100, freq="h"))
    got = dated.smooth.regression_spline(
        knots=["2024-01-02 07:00", pd.Timestamp("2024-01-04")], continuity=-1
    )
    assert_allclose(got, pd.Series(y).smooth.regression_spline(knots=[31, 72], continuity=-1), atol=DENSE)


@pytest.mark.parametrize("natural", [False, True])
def test_gcv_takes_the_best_number_of_knots(natural):
    data = sample(48)
    summaries = [fit(sa.RegressionSpline(df=df, natural=natural), data).summary() for df in range(4, 23)]
    best = pd.concat(summaries).sort_values("gcv").iloc[0]
    assert fit(sa.RegressionSpline(natural=natural), data).summary().df.item() == best.df


def test_pooled_gcv_takes_the_best_number_for_all():
    data = pd.concat([sample(60 + 10 * seed, seed).assign(g=seed) for seed in range(4)])
    summaries = {df: fit(sa.RegressionSpline(df=df), data, by="g").summary() for df in range(4, 20)}
    best = min(summaries, key=lambda df: summaries[df].n @ np.log(summaries[df].gcv))
    assert (fit(sa.RegressionSpline(pooled=True), data, by="g").summary().df == best).all()


def test_a_series_of_many_blocks_equals_scipy():
    data = sample(200_000).assign(x=np.linspace(0, 10, 200_000))
    sequence = np.r_[[data.x.min()] * 4, KNOTS, [data.x.max()] * 4]
    expected = make_lsq_spline(data.x, data.y, sequence, w=np.sqrt(data.w))(data.x)
    assert_allclose(fit(sa.RegressionSpline(knots=KNOTS), data).predict(), expected, atol=DENSE)


@pytest.mark.parametrize("smoother", [*ONE_OF_EACH, sa.RegressionSpline(), sa.PSpline()], ids=repr)
def test_sharing_a_factorisation_changes_nothing(smoother):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 10, 20_011)
    y = np.sin(x) * rng.normal(size=(8, 1)) + rng.normal(size=(8, len(x)))
    y[5, 100] = np.nan
    ones, offsets = np.ones(y.size - 1), np.r_[0, np.isfinite(y).sum(axis=1).cumsum()]
    together = smoother.fit(
        Batch(np.tile(x, 8)[np.isfinite(y).ravel()], offsets, y[np.isfinite(y)], ones, ones)
    )
    assert together.design.same_design.any()
    cube = xr.DataArray(y, {"x": x}, ("pixel", "x"))
    alone = np.array([pixel.smooth("x", method=smoother) for pixel in cube])
    # A chosen lam magnifies rounding.
    assert_allclose(together.fitted(), alone[np.isfinite(y)], atol=1e-7)


@pytest.mark.parametrize("smoother", [*ONE_OF_EACH, sa.RegressionSpline(), sa.PSpline()], ids=repr)
@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_any_scale_of_y_and_of_weights(smoother, scale):
    data = sample()
    rescaled = sa.PSpline(segments=12, lam=2.0 / scale) if smoother is PSPLINE else smoother
    got = fit(rescaled, data.assign(y=data.y * scale, w=data.w / scale)).predict() / scale
    assert_allclose(got, fit(smoother, data).predict(), atol=1e-7)  # A chosen lam magnifies rounding.


def test_variance_under_changed_weights_is_the_sandwich():
    data = sample()
    changed = data.w * np.random.default_rng(1).choice([0, 0.3, 1], len(data))
    x, y, given = data.to_numpy().T
    batch = Batch(x, np.array([0, len(x)]), y, changed.to_numpy(), given)
    got = sa.RegressionSpline(knots=KNOTS).fit(batch).variance(Points(GRID, np.array([0, len(GRID)])))
    rows = hat_rows(truncated_powers(KNOTS, 3, 2), data.assign(w=changed), GRID)
    assert_allclose(got, rows**2 @ (1 / given), rtol=1e-7)  # A central difference with a step of 1e-4.


@pytest.mark.parametrize(
    "smoother",
    [*ONE_OF_EACH, sa.Polynomial(degree=10), sa.PSpline(), sa.PSpline(df=6), sa.PSpline(bounds=(-0.5, 0.5))],
    ids=repr,
)
def test_pieces_add_up_to_the_whole(smoother):
    x, y, w = sample().to_numpy().T.copy()
    w[100:120] = 0
    observed, cuts = w > 0, [0, 1, 3, 100, 120, 250, 300]
    extent = Extent(x[0], x[-1], observed.sum(), w.sum(), np.average(y, weights=w))
    pieces = [Batch(x[a:b], np.array([0, b - a]), y[a:b], w[a:b], w[a:b]) for a, b in pairwise(cuts)]
    plan = smoother.partition_plan(extent)
    messages = plan.combine([pickle.loads(pickle.dumps(plan.reduce(piece))) for piece in pieces])
    got = [plan.fit(piece, message).evaluate(piece) for piece, message in zip(pieces, messages, strict=True)]
    expected = fit(smoother, pd.DataFrame({"x": x, "y": y, "w": w})).predict()
    assert_allclose(np.concatenate(got), expected, atol=1e-7)  # A chosen lam magnifies rounding.


def test_using_a_fit_does_not_change_its_pickle():
    model = fit(PSPLINE, sample())
    before = pickle.dumps(model)
    expected = model.predict(GRID, interval=0.9)
    assert pickle.dumps(model) == before
    assert_array_equal(pickle.loads(before).predict(GRID, interval=0.9), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sa.Polynomial(degree=-1), "degree"),
        (lambda: sa.Basis(functions=np.sin), "list of callables"),
        (lambda: sa.RegressionSpline(knots=5), "use df"),
        (lambda: sa.RegressionSpline(knots=[1, np.nan]), "finite"),
        (lambda: sa.RegressionSpline(knots=[1], df=5), "only one"),
        (lambda: sa.RegressionSpline(df=3), "from 4"),
        (lambda: sa.RegressionSpline(df=9, continuity=-1), "df=8 or df=12"),
        (lambda: sa.RegressionSpline(continuity=3), "continuity"),
        (lambda: sa.RegressionSpline(natural=True, degree=2), "cubic"),
    ],
)
def test_wrong_settings_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
