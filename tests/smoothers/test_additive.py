"""Additive models against dense REML, statsmodels and simulations."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline
from scipy.optimize import minimize

import smoothaccessor as sa
from smoothaccessor.smoothers.additive.cross_products import PHI_GRID, link_neighbours, mixture
from smoothaccessor.smoothers.additive.fit import outlines_of, solve_additive
from smoothaccessor.smoothers.additive.outline import Outline
from smoothaccessor.smoothers.additive.regression import Curve
from smoothaccessor.smoothers.batch import Batch, Points, Predictor, frozen

from .test_trend import ar_noise, error


def sample(n=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.random((n, 3)), columns=list("abc")).assign(w=rng.uniform(0.5, 2, n))
    frame["truth"] = np.sin(6 * frame.a) + np.exp(2 * frame.b)
    return frame.assign(y=frame.truth + rng.normal(0, 0.5, n), kind=rng.choice(list("uvw"), n))


def batch_of(frame, names, size=None):
    predictors = tuple(Predictor(name, tuple("uvw") if name == "kind" else None) for name in names)
    x = frame.assign(kind=frame.kind.map({"u": 0, "v": 1, "w": 2}))[names].to_numpy(float)
    w = frozen(frame.w.to_numpy())
    return Batch(x, np.arange(0, len(x) + 1, size or len(x)), frame.y.to_numpy(), w, w, predictors)


def dense_term(x, segments):
    """Return the covariances of the line and of the bends, from SciPy's B-splines."""
    breaks = np.quantile(x, np.linspace(0, 1, segments + 1))
    knots = np.pad(breaks, 3, "edge")
    splines = BSpline(knots, np.eye(segments + 3), 3)
    widths = np.diff(breaks)
    growth = np.polyfit(np.arange(segments - 2), np.log(widths[1:-1]), 1)[0]
    trend = np.exp(growth * (np.arange(segments + 1) - segments / 2))
    local = np.convolve(np.pad(widths, 1, "edge"), [0.5, 0.5], "valid") / np.median(widths)
    mass = np.convolve(widths, [0.5, 0.5]) * np.maximum(trend, local.clip(max=1)) ** 3
    root = np.sqrt(np.convolve(np.ones(segments), np.ones(4)))
    bends = splines(breaks, 2) / root
    columns = splines(x) / root
    return np.outer(x, x), columns @ np.linalg.pinv(
        bends.T @ (mass[:, None] * bends), rcond=1e-11
    ) @ columns.T


def test_curve_and_band_are_those_of_dense_reml():
    frame = sample(120).assign(y=lambda each: each.y + 2 * each.a)
    y, n = frame.y.to_numpy(), len(frame)
    parts = np.array(
        [part / np.trace(part) for name in "ab" for part in dense_term(frame[name].to_numpy(), 6)]
    )

    def precision(log_theta):
        inverse = np.linalg.inv(np.tensordot(np.exp(log_theta), parts, 1) + np.diag(1 / frame.w))
        pull = inverse.sum(axis=0)
        return inverse - np.outer(pull, pull) / pull.sum(), np.log(pull.sum()) - np.linalg.slogdet(inverse)[1]

    def score(log_theta):
        projection, log_det = precision(log_theta)
        return (n - 1) * np.log(y @ projection @ y) + log_det

    best = minimize(score, np.full(4, 5.0), method="L-BFGS-B", bounds=[(-10, 12)] * 4).x
    hat = np.eye(n) - precision(best)[0] / frame.w.to_numpy()[:, None]
    model = frame.smooth.fit(sa.Additive(segments=6), "y", x=["a", "b"], weights="w")
    got, row = model.predict(interval=0.95), model.summary().iloc[0]
    # The search stops when no coefficient's df would move by 0.002.
    assert_allclose(got.y_fit, hat @ y, atol=2e-3)
    assert_allclose(row.df, np.trace(hat), atol=0.02)
    assert_allclose((got.y_se / row.sigma) ** 2, np.diag(hat) / frame.w, rtol=5e-3)


def test_lines_and_levels_are_least_squares_with_its_tests():
    frame = sample()
    want = sm.WLS.from_formula("y ~ c + kind", frame, weights=frame.w).fit()
    fit = sa.Additive(linear=["c"]).fit(batch_of(frame, ["c", "kind"]))
    table, order = fit.table("coefficients"), ["c", "kind[T.v]", "kind[T.w]"]
    assert table["term"].tolist() == ["c", "kind[v]", "kind[w]"]
    assert_allclose(fit.fitted(), want.fittedvalues, atol=1e-8)
    assert_allclose(
        [table[key] for key in ("coef", "se", "p")],
        [want.params[order], want.bse[order], want.pvalues[order]],
        rtol=1e-6,
    )
    assert_allclose(
        fit.table("terms")["p"], sm.stats.anova_lm(want, typ=2)["PR(>F)"][["c", "kind"]], rtol=1e-6
    )


def test_lines_and_levels_under_a_family_are_the_glm():
    frame = sample().assign(y=lambda each: np.random.default_rng(0).poisson(np.exp(1 + each.a)))
    want = sm.GLM.from_formula("y ~ a + kind", frame, family=sm.families.Poisson()).fit(tol=1e-12)
    assert_allclose(
        frame.smooth.additive("y", x=["a", "kind"], linear="a", family="poisson"), want.mu, rtol=1e-6
    )


def test_components_are_centred_and_add_up():
    frame = sample()
    smoother, batch = sa.Additive(interactions=[("a", "kind")]), batch_of(frame, ["a", "b", "kind"])
    fit = smoother.fit(batch)
    parts = np.array([fit.component(name).evaluate(batch) for name in smoother.components(batch.predictors)])
    assert_allclose(parts.sum(axis=0), fit.fitted(), atol=1e-10)
    assert_allclose(parts[1:] @ frame.w, 0, atol=1e-8)
    assert (parts[1] - np.sin(6 * frame.a)).std() < 0.1


def test_idle_terms_are_significant_as_seldom_as_stated_and_bands_cover():
    frame = sample(300 * 200).assign(w=1.0)
    fit = sa.Additive().fit(batch := batch_of(frame, list("abc"), 300))
    terms = pd.DataFrame(fit.table("terms"))
    assert 0.02 < (terms.p[terms.term == "c"] < 0.05).mean() < 0.09
    assert (terms.p[terms.term != "c"] < 1e-6).all()
    assert 0.93 < np.mean(abs(fit.fitted() - frame.truth) < 1.96 * 0.5 * np.sqrt(fit.variance(batch))) < 0.985


def test_the_held_smoothness_repeats_the_fit():
    smoother, batch = sa.Additive(), batch_of(sample(600), list("abc"), 200)
    fit = smoother.fit(batch)
    assert_allclose(smoother.fit(batch.holding(fit.smoothness())).fitted(), fit.fitted(), atol=1e-10)


def test_cross_products_add_up_over_partitions():
    frame, names = sample(900), ["a", "b", "kind"]
    whole, parts = batch_of(frame, names), [batch_of(frame[start::3], names) for start in range(3)]
    formula = sa.Additive(segments=8).formula(whole.predictors)
    outlines = [Outline.merged(each) for each in zip(*map(outlines_of, parts), strict=True)]
    design = formula.design(
        outlines, formula.first_segments(np.array([900]))[0], formula.season_sizes(outlines)[0]
    )
    first, second, third = (design.cross_products(part, np.ones(1, bool), np.zeros(1)) for part in parts)
    regression = solve_additive(formula, design, first.plus(second).plus(third), np.zeros(1), parts[0])
    assert_allclose(
        Curve(regression).values(whole, 0), sa.Additive(segments=8).fit(whole).fitted(), atol=1e-7
    )


def test_merged_outlines_of_many_values_keep_their_quantiles():
    values, shares = np.random.default_rng(0).lognormal(size=(4, 30_000)), np.linspace(0, 1, 21)
    parts = [Outline.merged([Outline.of(Points(each, np.array([0, len(each)])))]) for each in values]
    assert_allclose(Outline.merged(parts).quantiles(shares)[0], np.quantile(values, shares), rtol=2e-3)


def test_the_precision_of_even_rows_is_that_of_ar1_and_its_determinant_is_exact():
    def precision(time, w, phi):
        weights, log_det = link_neighbours(
            frozen(time), frozen(w), frozen(np.array([0, len(w)])), frozen(np.ones(1))
        )
        differences, mix = np.diff(np.eye(len(w)), axis=0), mixture(phi)
        links = differences.T @ (weights[1, 1:, None] * differences)
        return np.diag(mix[0] * weights[0] + mix[2] * weights[2]) + mix[1] * links, log_det[0]

    time, phi, rng = np.arange(100.0), PHI_GRID[5], np.random.default_rng(0)
    covariance = phi ** abs(time[:, None] - time) / (1 - phi**2)
    assert_allclose(precision(time, np.ones(100), phi)[0] @ covariance, np.eye(100), atol=1e-12)
    w = rng.uniform(0.1, 2, 100)
    matrix, log_det = precision(rng.choice([0, 1, 1, 2, 30.0], 100).cumsum(), w, phi)
    assert_allclose(log_det[5], np.linalg.slogdet(matrix)[1] - np.log(w).sum())


def test_lines_along_time_are_generalised_least_squares():
    frame = sample(400).assign(time=pd.date_range("2020", periods=400))
    frame["y"] = frame.a + ar_noise(0.7, 400)
    model = frame.sample(frac=1, random_state=0).smooth.fit(
        sa.Additive(linear=["a", "time"]), "y", x=["a", "time"]
    )
    phi, days = model.summary().phi.item(), np.arange(400)
    want = sm.GLS(frame.y, np.column_stack([days**0, days, frame.a]), phi ** abs(days[:, None] - days)).fit()
    got = model.predict(interval=0.95).sort_index()
    assert abs(phi - 0.7) < 0.08
    assert_allclose(got.y_fit, want.fittedvalues, atol=1e-7)
    assert_allclose(
        got.y_se,
        np.sqrt(((want.model.exog @ want.cov_params().values) * want.model.exog).sum(axis=1)),
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    "settings", [{}, {"period": {"x": 30}}, {"seasons": [7]}, {"linear": ["x"]}], ids=str
)
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_are_differences(settings, order):
    x = np.arange(150.0)
    s = pd.Series(
        np.sin(x / 5) + x / 50 * np.sin(x * 2 * np.pi / 7) + 0.1 * ar_noise(0, 150), pd.Index(x, name="x")
    )
    model, at = s.smooth.fit(sa.Additive(**settings)), np.array([-9.3, 3.3, 71.2, 160.1])
    below, above = (
        model.predict(at + shift, derivative=order - 1, extrapolate=True).to_numpy()
        for shift in (-1e-4, 1e-4)
    )
    assert_allclose(model.predict(at, derivative=order, extrapolate=True), (above - below) / 2e-4, atol=1e-6)


def test_surfaces_and_curves_by_level():
    frame = sample(3000)
    truth = np.sin(4 * frame.a * frame.b) + (frame.kind == "v") * np.cos(5 * frame.c)
    frame["y"] = truth + 0.3 * ar_noise(0, 3000)
    fit = frame.smooth.additive("y", x=[*"abc", "kind"], interactions=[("a", "b"), ("c", "kind")])
    assert error(fit, truth) < 0.05


@pytest.mark.parametrize("kind", ["log-spaced", "outlying", "twice", "constant", "binary"])
def test_awkward_predictors_give_sound_fits(kind):
    frame = sample(500)
    changes = {
        "log-spaced": {"a": 10 ** (6 * frame.a)},
        "outlying": {"a": frame.a.mask(frame.index == 0, 1e6)},
        "twice": {"c": frame.a + 1e-9 * frame.c},
        "constant": {"c": 5.0},
        "binary": {"c": frame.c.round()},
    }
    model = frame.assign(**changes[kind]).smooth.fit(sa.Additive(), "y", x=list("abc"))
    assert error(model.predict(), frame.truth) < 0.11
    assert model.summary().status.item() == "ok"


def test_a_default_basis_grows_and_a_given_one_says_that_it_limits():
    frame = sample(3000).assign(y=lambda each: np.sin(90 * each.a) + 0.2 * ar_noise(0, 3000))
    grown, given = (
        frame.smooth.fit(sa.Additive(segments=each), "y", x=["a", "b"]).summary().iloc[0]
        for each in (None, 40)
    )
    assert (grown.status, given.status) == ("ok", "segments limit the fit")
    assert grown.sigma < 0.21


def test_groups_are_fitted_on_their_own_and_lack_the_levels_that_they_never_had():
    groups = [sample(n, n) for n in (1, 2, 30, 200, 201)]
    groups[3] = groups[3][groups[3].kind != "u"]
    frame = pd.concat(groups, keys=range(5), names=["g", None]).reset_index("g")
    model = frame.smooth.fit(sa.Additive(), "y", x=["a", "kind"], by="g")
    assert_allclose(
        model.predict(), pd.concat([each.smooth.additive("y", x=["a", "kind"]) for each in groups]), atol=1e-6
    )
    at = pd.DataFrame({"g": 3, "a": [0.5, 0.5, np.nan], "kind": ["u", "v", "v"]})
    assert pickle.loads(pickle.dumps(model)).predict(at).isna().tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("settings", "fault", "words"),
    [
        ({"linear": ["aa"]}, KeyError, "Did you mean 'a'"),
        ({"linear": ["kind"]}, ValueError, "category"),
        ({"period": 24}, TypeError, "name each"),
        ({"interactions": ["a", "kind"]}, ValueError, "pairs"),
        ({"segments": 5000}, ValueError, "5,002 are for 'a'"),
        ({"linear": "a", "period": {"a": 1}}, ValueError, "both"),
    ],
    ids=str,
)
def test_refusals(settings, fault, words):
    with pytest.raises(fault, match=words):
        sample().smooth.additive("y", x=["a", "kind"], **settings)


def test_a_predictor_whose_slow_changes_act_otherwise_still_gets_a_fit_of_the_data():
    rng, n = np.random.default_rng(0), 4000
    slow, fast = pd.Series(rng.normal(size=n)).rolling(60, min_periods=1).mean() * 16, rng.normal(0, 0.5, n)
    rows = pd.DataFrame({"time": pd.date_range("2020", periods=n, freq="h"), "a": slow + fast})
    rows["y"] = slow - 0.2 * fast + rng.normal(0, 0.05, n)
    line = np.polyval(np.polyfit(rows["a"], rows["y"], 1), rows["a"])
    fit = rows.smooth.additive("y", x=["time", "a"])
    assert (rows["y"] - fit).std() < 1.05 * (rows["y"] - line).std()


def test_a_wave_too_quick_for_the_first_segments_is_found_or_reported():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((3000, 2)), columns=["a", "b"])
    truth = np.sin(2 * np.pi * 150 * frame.a) + frame.b
    frame["y"] = truth + rng.normal(0, 0.3, 3000)
    assert (frame.smooth.additive("y", x=["a", "b"]) - truth).std() < 0.15
    held = frame.smooth.fit(sa.Additive(segments=20), "y", x=["a", "b"])
    assert held.summary().status.item() == "segments limit the fit"


def test_repeated_rows_are_no_wave():
    frame = pd.DataFrame(np.random.default_rng(0).random((1000, 3)), columns=["a", "b", "y"])
    summary = pd.concat([frame] * 2).smooth.fit(sa.Additive(), "y", x=["a", "b"]).summary()
    assert summary.status.item() == "ok"
    assert summary.df.item() < 20


def test_weights_that_follow_y_are_no_wave():
    frame = pd.DataFrame(np.random.default_rng(0).random((20_000, 3)), columns=["a", "b", "y"])
    model = frame.assign(w=frame.y**3).smooth.fit(sa.Additive(), "y", x=["a", "b"], weights="w")
    assert model.summary().status.item() == "ok"


@pytest.mark.parametrize(("n", "rise", "fall"), [(43, 0.5, 3), (365, 6, 6), (1000, 10, 10)])
def test_an_outbreak_is_not_taken_for_correlated_noise(n, rise, fall):
    days = np.arange(n) - n // 3
    mean = 2 + 100 * np.exp(-0.5 * (days / np.where(days < 0, rise, fall)) ** 2)
    rng = np.random.default_rng(0)
    for y in rng.poisson(mean), mean + rng.normal(0, 3, n):
        assert (
            error(pd.Series(y, pd.date_range("2020", periods=n)).smooth.additive(), mean) < 0.6 * mean.std()
        )
