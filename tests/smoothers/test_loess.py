"""Loess and lowess along one predictor, against their formulas and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.nonparametric.smoothers_lowess import lowess

import smoothaccessor as sa

from .dense_local import criterion, loess_hat
from .test_kernel import CLOSE, assert_matches, one_series, sample


@pytest.mark.parametrize(("degree", "derivative"), [(0, 0), (1, 0), (1, 1), (2, 0), (2, 2)])
@pytest.mark.parametrize("span", [0.01, 0.3, 1, 2.5])
@pytest.mark.parametrize("layout", ["random", "even", "clusters"])
def test_values_derivatives_and_variances(degree, derivative, span, layout):
    x, y, w = sample(layout)
    chosen = np.r_[0:1500:71, 1499]
    fit = sa.Loess(span=span, degree=degree).fit(one_series(x, y, w))
    assert_matches(fit, loess_hat(x, w, x[chosen], span, degree, derivative), chosen, derivative)


def test_a_long_tail_of_x():
    x, y, w = sample("random", 5000)
    x = np.exp(25 * x**3)
    chosen = np.arange(3000, 5000, 97)
    fit = sa.Loess(span=0.5).fit(one_series(x, y, w))
    assert_matches(fit, loess_hat(x, w, x[chosen], 0.5, 2), chosen)


def test_sigma_and_the_band_use_the_exact_residual_df():
    x, y, w = sample("random", 80)
    hat, at = loess_hat(x, w, x, 0.4, 2), np.array([-0.1, 0.5, 1.2])
    sigma = np.sqrt(w @ (y - hat @ y) ** 2 / np.sum((np.eye(80) - hat) ** 2))
    model = pd.Series(y, x).smooth.fit(sa.Loess(span=0.4), weights=w)
    assert_allclose(
        model.summary().iloc[0][["sigma", "df", "span"]].astype(float), [sigma, np.trace(hat), 0.4]
    )
    band = model.predict(at, extrapolate=True, interval=0.95, noise="white")
    assert_allclose(band["se"], sigma * np.sqrt(loess_hat(x, w, at, 0.4, 2) ** 2 @ (1 / w)))


def test_robust_sigma_ignores_outliers():
    x, y, _ = sample("random", 4000)
    y[::50] += 100
    sigma = pd.Series(y, x).smooth.fit(sa.Loess(span=0.2, robust=True)).summary()["sigma"]
    assert_allclose(sigma, 0.3, rtol=0.07)  # Sampling error, and the bisquare's loss of efficiency.


@pytest.mark.parametrize("rule", ["aicc", "cv"])
def test_the_chosen_span_is_the_best_of_all(rule):
    x, y, w = sample("random", 50)
    chosen = pd.Series(y, x).smooth.fit(sa.Loess(span=rule, degree=1), weights=w).summary()["span"].iloc[0]
    scores = {count: criterion(rule, loess_hat(x, w, x, count / 50, 1), y, w) for count in range(5, 51)}
    assert int(chosen * 50 + 1e-5) == min(scores, key=scores.get)


def test_a_pooled_span_of_copies_is_as_good_as_their_own():
    x, y, _ = sample("random", 50)
    frame = pd.DataFrame({"a": y, "b": 5 - 100 * y}, x).melt(ignore_index=False)
    pooled = frame.smooth.loess("value", by="variable", span="aicc", pooled=True)
    assert_allclose(pooled, frame.smooth.loess("value", by="variable", span="aicc"), atol=CLOSE)


@pytest.mark.parametrize(("span", "iterations"), [(0.05, 0), (0.05, 3), (2 / 3, 3)])
def test_lowess_equals_statsmodels(span, iterations):
    x, y, _ = sample("random", 600)
    y[::37] += 5
    expected = lowess(y, x, frac=span, it=iterations, delta=0, return_sorted=False)
    assert_allclose(pd.Series(y, x).smooth.lowess(span=span, iterations=iterations), expected, atol=CLOSE)


@pytest.mark.parametrize("n", [30, 1500])
def test_lowess_fits_a_constant_in_a_very_narrow_window(n):
    x, y, w = sample("random", n)
    x[-1] = 1e4
    series, at = pd.Series(y, x), x[: n - 1 : n // 10]
    settings = {"span": 0.3, "iterations": 0, "weights": w, "at": at}
    assert_allclose(series.smooth.lowess(**settings), loess_hat(x, w, at, 0.3, 0) @ y, atol=CLOSE)
    assert_allclose(
        series.smooth.lowess(**settings, derivative=1), loess_hat(x, w, at, 0.3, 1, 1) @ y, atol=CLOSE
    )


@pytest.mark.parametrize("method", ["loess", "lowess"])
@pytest.mark.parametrize("ties", [6, 2000])
def test_ties_that_fill_a_window_give_their_mean(method, ties):
    x = np.repeat([0.0, 1, 2], ties)
    series = pd.Series(10 * x + np.resize([-1, 1], 3 * ties), x)
    assert_allclose(
        getattr(series.smooth, method)(span=0.3, at=[0, 0.2, 0.5, 1, 2]), [0, 0, 5, 10, 20], atol=CLOSE
    )


@pytest.mark.parametrize(
    "smoother", [sa.Lowess(span=0.18), sa.Loess(span=0.18, degree=1, robust=True)], ids=repr
)
def test_an_emptied_window_gives_neither_the_outlier_nor_a_hole(smoother):
    x = np.arange(40.0)
    model = pd.Series(x + 0.1 * np.cos(2.3 * x) + 50 * (x == 20), x).smooth.fit(smoother)
    band = model.predict(interval=0.9)
    assert_allclose(band["fit"], x, atol=0.5)
    assert band["se"].notna().all()


def test_series_in_one_batch_do_not_affect_one_another():
    rng, sizes = np.random.default_rng(1), [1, 2, 3, 7, 900, 40, 1300]
    frame = pd.DataFrame({"g": np.repeat(range(7), sizes), "x": rng.random(sum(sizes))})
    frame["y"] = rng.normal(size=len(frame)) * 100.0 ** frame["g"]
    alone = pd.concat([part.smooth.lowess("y", x="x", span=0.4) for _, part in frame.groupby("g")])
    assert_allclose(frame.smooth.lowess("y", x="x", by="g", span=0.4), alone, rtol=CLOSE)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("loess", {"span": 0}, "above 0"),
        ("loess", {"degree": 3}, "from 0 to 2"),
        ("loess", {"pooled": True}, "'aicc' or 'cv'"),
        ("lowess", {"span": "cv"}, "use loess"),
        ("lowess", {"iterations": -1}, "from 0 to 100"),
        ("lowess", {"derivative": 2}, "degree=2"),
    ],
)
def test_wrong_settings_name_the_way_out(method, settings, message):
    with pytest.raises(ValueError, match=message):
        getattr(pd.Series(np.arange(9.0)).smooth, method)(**settings)


def test_lowess_takes_a_span_for_each_series():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.arange(90) % 3, "x": rng.random(90), "y": rng.normal(size=90)})
    spans = {0: 0.3, 1: np.nan, 2: 0.8}
    model = frame.smooth.fit(sa.Lowess(span=spans), "y", x="x", by="g")
    assert_allclose(model.summary()["span"], list(spans.values()))
    assert model.predict()[frame["g"] == 1].isna().all()
    for group in 0, 2:
        alone = frame[frame["g"] == group].smooth.lowess("y", x="x", span=spans[group])
        assert_allclose(model.predict()[alone.index], alone, atol=CLOSE)
