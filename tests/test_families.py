"""Counts, proportions and positive amounts, against statsmodels' GLM and dense penalised likelihoods."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import smoothaccessor as sa
from tests.support import over

FAMILIES = {
    "poisson": sm.families.Poisson(),
    "binomial": sm.families.Binomial(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
each_family = pytest.mark.parametrize("family", FAMILIES)


def sample(family, n=150, groups=1):
    rng, x = np.random.default_rng(0), np.tile(np.arange(float(n)), groups)
    mean, w = FAMILIES[family].link.inverse(1.5 * np.sin(7 * x / n)), rng.integers(2, 9, len(x))
    y = {
        "poisson": lambda: rng.poisson(mean * w) / w,
        "binomial": lambda: rng.binomial(w, mean) / w,
        "gamma": lambda: rng.gamma(w, mean / w),
    }[family]()
    return pd.DataFrame({"g": np.arange(groups).repeat(n), "x": x, "y": y, "w": w, "mean": mean})


def fit(frame, smoother):
    return frame.smooth.fit(smoother, "y", x="x", weights="w")


@each_family
def test_a_polynomial_is_the_glm(family):
    frame = sample(family)
    design = np.vander(frame["x"] / 150, 4)
    glm = sm.GLM(frame["y"], design, FAMILIES[family], var_weights=frame["w"]).fit(tol=1e-13, scale="X2")
    model = fit(frame, sa.Polynomial(degree=3, family=family))
    link = model.predict(scale="link", interval=0.9, noise="white")
    assert_allclose(model.predict(), glm.fittedvalues, rtol=1e-6)
    assert_allclose(
        link["y_se"], np.sqrt(((design @ glm.cov_params().to_numpy()) * design).sum(axis=1)), rtol=1e-5
    )
    assert_allclose(model.summary()[["deviance", "dispersion"]].iloc[0], [glm.deviance, glm.scale], rtol=1e-6)


@each_family
def test_mars_refits_the_terms_of_least_squares(family):
    frame = sample(family)
    model = fit(frame, sa.Mars(family=family))
    terms = fit(frame, sa.Mars()).coefficients()["term"]
    names = {"x": frame["x"], "h": lambda v: np.maximum(v, 0)}
    design = np.column_stack([eval(term, names) + 0 * frame["x"] for term in terms])
    glm = sm.GLM(frame["y"], design, FAMILIES[family], var_weights=frame["w"]).fit(tol=1e-13)
    assert_allclose(model.predict(), glm.fittedvalues, rtol=1e-5)
    assert_allclose(model.coefficients()["coef"], glm.params, rtol=1e-4)


@each_family
def test_a_given_lam_minimises_the_penalised_deviance(family):
    frame, second = sample(family), np.diff(np.eye(150), 2, axis=0)
    eta = fit(frame, sa.Whittaker(lam=90, family=family)).predict(scale="link")
    mean = FAMILIES[family].link.inverse(eta)
    score = frame["w"] * (frame["y"] - mean) / (mean if family == "gamma" else 1)
    assert_allclose(score, 90 * second.T @ second @ eta, atol=1e-5)


@each_family
@over([sa.Spline(), sa.PSpline(), sa.RegressionSpline(), sa.Whittaker(robust=True)])
def test_curves_and_bands(family, smoother):
    frame = sample(family, 200, 30)
    roles = {"x": "x", "by": "g", "weights": "w", "method": replace(smoother, family=family)}
    band = frame.smooth("y", **roles, interval=0.95)
    assert (band["y_fit"] - frame["mean"]).std() < 0.3 * (frame["y"] - frame["mean"]).std()
    assert frame["mean"].between(band["y_lower"], band["y_upper"]).mean() > 0.87
    new = frame.smooth("y", **roles, interval=0.9, interval_kind="prediction")
    assert 0.86 < frame["y"].between(new["y_lower"], new["y_upper"]).mean() < 0.98
    assert new["y_lower"].min() >= 0
    alone = frame["g"] == 7
    assert_allclose(frame[alone].smooth("y", **roles), band["y_fit"][alone], rtol=1e-6)


@each_family
@pytest.mark.parametrize("derivative", [1, 2])
def test_derivatives_are_those_of_the_mean(family, derivative):
    model, at = fit(sample(family), sa.Spline(family=family)), np.array([20.3, 70.6, 120.5])
    before, after = (
        model.predict(at + shift, derivative=derivative - 1).to_numpy() for shift in (-1e-3, 1e-3)
    )
    assert_allclose(model.predict(at, derivative=derivative), (after - before) / 2e-3, rtol=1e-5)


def test_overdispersed_counts_among_many_zeros_are_not_chased():
    rng, x = np.random.default_rng(0), np.arange(600)
    mean = 300 * np.exp(-(((x - 300) / 30) ** 2))
    model = pd.Series(rng.poisson(rng.gamma(6, mean / 6))).smooth.fit(sa.Spline(family="poisson"))
    assert np.abs(model.predict() - mean).max() < 50
    assert model.summary()["status"].item() == "ok"


def test_yes_or_no_has_a_dispersion_of_one():
    series = pd.Series(np.random.default_rng(0).random(300) < np.linspace(0.1, 0.9, 300))
    assert series.smooth.fit(sa.Spline(family="binomial")).summary()["dispersion"].item() == 1


@over([sa.Spline(), sa.PSpline(), sa.Polynomial(), sa.Mars()])
@pytest.mark.parametrize(
    ("family", "ones"), [("poisson", 0), ("binomial", 0), ("binomial", 15), ("binomial", 40)]
)
def test_separation_gives_a_finite_fit_and_a_status(smoother, family, ones):
    series = pd.Series(np.arange(40) < ones, dtype=float)
    model = series.smooth.fit(replace(smoother, family=family))
    assert_allclose(model.predict(), series, atol=0.05)
    assert np.isfinite(model.predict(scale="link")).all()
    assert "separated" in model.summary()["status"].item()


def test_robust_counts_drop_a_spike_and_keep_rare_events():
    counts = pd.Series(np.random.default_rng(0).poisson(0.2, 400))
    got = counts.mask(counts.index == 99, 80).smooth.spline(family="poisson", robust=True)
    assert got.between(0.1, 0.3).all()


@pytest.mark.parametrize(("family", "value"), [("poisson", -1), ("binomial", 1.5), ("gamma", 0)])
def test_a_y_out_of_range_is_refused(family, value):
    with pytest.raises(ValueError, match=f"{family}.*got {value}"):
        pd.Series([0.5, value, 0.2, 0.4]).smooth.spline(family=family)


def tiny_counts(heavy):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"g": np.arange(40).repeat(40), "x": np.tile(pd.date_range("2022", periods=40), 40)})
    frame = frame.assign(y=rng.poisson(0.5, 1600), w=rng.choice([1, heavy], 1600))
    return frame[(rng.random(1600) < 0.35) | (frame["x"] == "2022")]


@over([sa.Spline(), sa.Seasonal(), sa.Trend(), sa.Additive(), sa.RegressionSpline()])
@pytest.mark.parametrize("heavy", [1, 1000])
def test_tiny_sparse_counts_stay_in_range_whatever_their_neighbours(smoother, heavy):
    frame, smoother = tiny_counts(heavy), replace(smoother, family="poisson")
    model = frame.smooth.fit(smoother, "y", x="x", by="g", weights="w")
    means, status = model.predict(), model.summary()["status"]
    overshoots = means.groupby(frame["g"]).max() / frame.groupby("g")["y"].max()
    assert overshoots.max() < 3
    assert overshoots[status == "ok"].max() < 1.6
    assert status.str.contains("reweighted to stay in range").any() == (heavy > 1)
    assert heavy > 1 or status.str.contains("not converged").sum() <= 1
    for group in range(4):
        own = frame["g"] == group
        assert_allclose(fit(frame[own], smoother).predict(), means[own], atol=1e-6)


def test_a_formula_is_not_reweighted():
    frame = pd.DataFrame({"x": np.arange(6.0), "y": [1, 3, 9, 27, 0, 0], "w": [1e3] * 4 + [1e-3] * 2})
    for smoother in sa.Polynomial(family="poisson"), sa.Additive(linear=["x"], family="poisson"):
        assert_allclose(fit(frame, smoother).predict(), 3 ** frame["x"], rtol=1e-3)


def test_separation_is_reported_though_the_penalty_keeps_the_fit_finite():
    y = pd.Series(np.arange(40) // 20)
    both = pd.DataFrame({"parted": y, "mixed": y.mask(y.index == 25, 0)})
    assert both.smooth.fit(sa.Additive(family="binomial")).summary()["status"].tolist() == ["separated", "ok"]
