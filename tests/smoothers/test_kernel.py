"""Kernel regression along one predictor, against its formula."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import smoothaccessor as sa
from smoothaccessor.smoothers.batch import Batch, Points

from .dense_local import KERNELS, criterion, kernel_hat, precise_gaussian

# The fast sums cancel up to 100 times over, and are trusted down to pivots of 1e-6.
CLOSE = 1e-8


def sample(layout, n=1500):
    rng = np.random.default_rng(0)
    x = {
        "random": rng.random(n),
        "even": rng.integers(0, n, n) / n,  # With holes and ties.
        "clusters": rng.integers(0, 3, n) / 2 + rng.normal(0, 1e-3, n),
    }[layout]
    x.sort()
    return x, np.sin(9 * x) + rng.normal(0, 0.3, n), rng.uniform(0.1, 2, n)


def one_series(x, y, w):
    return Batch(x, np.array([0, len(x)]), y, w, w)


def assert_matches(fit, hat, chosen, derivative=0):
    """Check values and variances, asking for every row so that neighbouring queries share their sums."""
    batch = fit.batch
    variance = hat**2 @ (1 / batch.w)
    errors = (fit.evaluate(batch, derivative)[chosen] - hat @ batch.y) / np.sqrt(np.fmax(variance, 1))
    assert np.array_equal(np.isnan(errors), np.isnan(variance))
    assert np.nanmax(np.abs(errors)) < CLOSE
    # The squared kernel is a polynomial of twice the degree, whose terms cancel a hundred times more.
    assert_allclose(fit.variance(batch, derivative)[chosen], variance, rtol=100 * CLOSE)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("degree", "derivative"), [(0, 0), (1, 0), (2, 1), (3, 0), (3, 2)])
@pytest.mark.parametrize(("layout", "bandwidth"), [("random", 0.01), ("random", 0.2), ("even", 0.0071)])
def test_values_derivatives_and_variances(kernel, degree, derivative, layout, bandwidth):
    x, y, w = sample(layout)
    chosen = np.r_[0:1500:71, 1499]
    fit = sa.Kernel(bandwidth=bandwidth, degree=degree, kernel=kernel).fit(one_series(x, y, w))
    assert_matches(
        fit, kernel_hat(x, w, x[chosen], bandwidth, degree, kernel, derivative), chosen, derivative
    )


@pytest.mark.parametrize("kernel", ["gaussian", "triangular", "uniform"])
@pytest.mark.parametrize("setting", [{"causal": True}, {"period": 1.0}], ids=["causal", "period"])
@pytest.mark.parametrize(("layout", "bandwidth"), [("random", 0.01), ("random", 0.3), ("even", 0.0071)])
def test_windows_cut_short(kernel, setting, layout, bandwidth):
    x, y, w = sample(layout)
    chosen = np.r_[0:4, 10:1500:71, 1499]
    fit = sa.Kernel(bandwidth=bandwidth, kernel=kernel, **setting).fit(one_series(x, y, w))
    assert_matches(fit, kernel_hat(x, w, x[chosen], bandwidth, 1, kernel, **setting), chosen)


@pytest.mark.parametrize(("kernel", "bandwidth"), [("gaussian", 0.06), ("tricube", 0.5), ("biweight", 0.3)])
def test_tight_clusters_and_the_gaps_between(kernel, bandwidth):
    x, y, w = sample("clusters", 3000)
    at = np.linspace(0.02, 0.98, 400)
    fit = sa.Kernel(bandwidth=bandwidth, kernel=kernel).fit(one_series(x, y, w))
    hat, points = kernel_hat(x, w, at[::19], bandwidth, 1, kernel), Points(at, np.array([0, 400]))
    assert_allclose(fit.evaluate(points)[::19], hat @ y, atol=CLOSE)
    assert_allclose(fit.variance(points)[::19], hat**2 @ (1 / w), rtol=100 * CLOSE)


@pytest.mark.parametrize("degree", range(4))
def test_far_from_the_data_a_gaussian_keeps_its_limit(degree):
    x, y = np.array([0, 0.5, 1.25, 1.25, 2, 3, 20, 20.5, 22]), np.array([3.0, 1, 4, 1, 5, 9, 2, 6, 5])
    at = [-25, -4, 3, 9, 11.5, 21, 45]
    got = pd.Series(y, x).smooth.kernel(bandwidth=0.5, degree=degree, at=at, extrapolate=True)
    assert_allclose(got, [precise_gaussian(x, y, point, 0.5, degree) for point in at], rtol=CLOSE)


def test_singular_windows_drop_in_degree_and_empty_ones_give_nan():
    series = pd.Series([1.0, 3, 10, 12, 7], [0.3, 0.1 + 0.2, 5, 6, 20])
    settings = {"bandwidth": 2, "kernel": "epanechnikov", "degree": 2, "at": [1, 5.25, 12, 19]}
    settings["extrapolate"] = True
    assert_allclose(series.smooth.kernel(**settings), [2, 10.5, np.nan, 7])
    assert_allclose(series.smooth.kernel(**settings, derivative=1), [np.nan, 2, np.nan, np.nan])


@pytest.mark.parametrize("steps", [3, 200])
def test_a_window_includes_its_edges_despite_rounding(steps):
    y = np.random.default_rng(0).normal(size=900)
    got = pd.Series(y, 7 + 0.1 * np.arange(900)).smooth.kernel(
        bandwidth=0.1 * steps, kernel="uniform", degree=0
    )
    assert_allclose(got, pd.Series(y).rolling(2 * steps + 1, center=True, min_periods=1).mean(), atol=CLOSE)


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
@pytest.mark.parametrize(("x_scale", "y_scale", "w_scale"), [(1e-150, 1e150, 1e150), (1e150, 1e-150, 1e-150)])
@pytest.mark.parametrize("bandwidth", [0.1, "aicc"])
def test_scales_do_not_matter(kernel, x_scale, y_scale, w_scale, bandwidth):
    x, y, w = sample("random")
    expected = pd.Series(y, x).smooth.kernel(bandwidth=bandwidth, kernel=kernel, weights=w)
    bandwidth = bandwidth if isinstance(bandwidth, str) else bandwidth * x_scale
    got = pd.Series(y * y_scale, x * x_scale).smooth.kernel(
        bandwidth=bandwidth, kernel=kernel, weights=w * w_scale
    )
    assert_allclose(got / y_scale, expected, atol=CLOSE)


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
def test_offsets_cost_no_digits(kernel):
    x, y, w = sample("random")
    x, y = np.round(x * 1e4), np.round(y * 100)
    smoother = sa.Kernel(bandwidth=900, kernel=kernel, degree=2)
    shifted = smoother.fit(one_series(x + 1.7e9, y + 1e12, w))
    assert_allclose(
        shifted.evaluate(shifted.batch, 1),
        smoother.fit(one_series(x, y, w)).evaluate(one_series(x, y, w), 1),
        atol=1e-11,
    )


@pytest.mark.parametrize("rule", ["aicc", "cv"])
@pytest.mark.parametrize(("kernel", "degree"), [("gaussian", 0), ("gaussian", 2), ("biweight", 1)])
def test_the_chosen_bandwidth_beats_a_fine_grid(rule, kernel, degree):
    x, y, w = sample("random", 60)
    model = pd.Series(y, x).smooth.fit(sa.Kernel(bandwidth=rule, kernel=kernel, degree=degree), weights=w)
    summary = model.summary().iloc[0]

    def score(bandwidth):
        return criterion(rule, kernel_hat(x, w, x, bandwidth, degree, kernel), y, w)

    grid = np.geomspace(0.02 if kernel == "gaussian" else 0.1, 3, 50)
    # The search ends within a per cent of the optimum, where the criterion is flat to second order.
    assert score(summary["bandwidth"]) < min(map(score, grid)) + 1e-4
    assert_allclose(
        summary["df"], np.trace(kernel_hat(x, w, x, summary["bandwidth"], degree, kernel)), rtol=CLOSE
    )


def test_one_stray_x_does_not_dictate_the_cross_validated_bandwidth():
    x, y, _ = sample("random", 200)
    smoother = sa.Kernel(bandwidth="cv", kernel="epanechnikov")
    widths = [
        series.smooth.fit(smoother).summary()["bandwidth"].iloc[0]
        for series in (pd.Series(y, x), pd.Series(np.r_[y, 0], np.r_[x, 50]))
    ]
    assert_allclose(
        widths[1], widths[0], rtol=0.1
    )  # The two searches lay different grids over a jagged criterion.


@pytest.mark.parametrize(
    ("kernel", "roughness", "variance"), [("gaussian", 0.5 / np.pi**0.5, 1), ("epanechnikov", 0.6, 0.2)]
)
def test_the_plugin_rule_finds_the_asymptotic_optimum(kernel, roughness, variance):
    x, y, _ = sample("random", 20_000)
    theta22 = np.mean((81 * np.sin(9 * x)) ** 2)
    optimum = (roughness * 0.3**2 / (variance**2 * theta22 * len(x))) ** 0.2
    chosen = pd.Series(y, x).smooth.fit(sa.Kernel(bandwidth="plugin", kernel=kernel)).summary()["bandwidth"]
    assert_allclose(chosen, optimum, rtol=0.08)  # Its relative error shrinks only as n^(-2/7).


def test_a_pooled_bandwidth_minimises_the_summed_criterion():
    x, y, _ = sample("random", 90)
    frame = pd.DataFrame({"x": x, "g": np.arange(90) % 3 == 0})
    frame["y"] = y * np.where(frame["g"], 1000, 1)
    chosen = frame.smooth.fit(sa.Kernel(pooled=True), "y", x="x", by="g").summary()["bandwidth"]

    def score(bandwidth):
        parts = [
            (x[own], y[own], np.ones(own.sum())) for own in (frame["g"].to_numpy(), ~frame["g"].to_numpy())
        ]
        return sum(len(x) * criterion("aicc", kernel_hat(x, w, x, bandwidth), y, w) for x, y, w in parts)

    assert chosen.nunique() == 1
    assert score(chosen.iloc[0]) < min(map(score, np.geomspace(0.02, 1, 30))) + 1e-2


def test_one_short_series_cannot_overrule_a_pooled_bandwidth():
    x, y, _ = sample("random")
    frame = pd.DataFrame({"x": np.r_[x, np.arange(8.0)], "y": np.r_[y, y[:8]], "g": np.arange(1508) >= 1500})
    pooled = frame.smooth.fit(sa.Kernel(pooled=True), "y", x="x", by="g").summary()["bandwidth"]
    assert_allclose(pooled, pd.Series(y, x).smooth.fit(sa.Kernel()).summary()["bandwidth"].item(), rtol=0.02)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_absurd_bandwidths_give_the_two_limits(kernel):
    x, y, _ = sample("random", 300)
    series = pd.Series(y, x)
    assert_allclose(series.smooth.kernel(bandwidth=1e-30, kernel=kernel), y, atol=CLOSE)
    assert_allclose(
        series.smooth.kernel(bandwidth=1e30, kernel=kernel), np.polyval(np.polyfit(x, y, 1), x), atol=CLOSE
    )


@pytest.mark.parametrize("rule", ["aicc", "cv", "plugin"])
def test_short_and_degenerate_series_get_sound_values(rule):
    sizes = np.arange(1, 9)
    frame = pd.DataFrame({"g": sizes.repeat(sizes), "x": np.arange(36.0) // 2})
    frame["line"], frame["constant"] = 2 * frame["x"] + 1, 5.0
    got = frame.smooth.kernel(["line", "constant"], x="x", by="g", bandwidth=rule)
    assert_allclose(got, frame[["line", "constant"]], atol=CLOSE)


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
@pytest.mark.parametrize(("layout", "bandwidth"), [("random", 0.003), ("random", 0.2), ("even", 0.0071)])
def test_appending_rows_leaves_causal_values_alone(kernel, layout, bandwidth):
    x, y, _ = sample(layout)
    known = x < 0.6
    settings = {"bandwidth": bandwidth, "kernel": kernel, "causal": True}
    later = pd.Series(np.where(known, y, 1e15), x).smooth.kernel(**settings)
    assert_allclose(later[known], pd.Series(y, x)[known].smooth.kernel(**settings), atol=1e-10)


def test_a_distant_later_row_does_not_turn_earlier_ones_into_ties():
    series = pd.Series([1.0, 5, 2, 8], [0, 1e-10, 2e-10, 1])
    assert_allclose(series.smooth.kernel(bandwidth=1, causal=True).iloc[:3], [1, 5, 19 / 6])


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_robust_fit_bridges_a_run_of_outliers(kernel):
    x = np.arange(60.0)
    y = 0.1 * np.cos(2.3 * x) + 50 * (np.abs(x - 30) < 2) * (-1) ** x
    assert pd.Series(y, x).smooth.kernel(bandwidth=2.5, kernel=kernel, robust=True).abs().max() < 0.5


@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
def test_a_long_series_is_the_same_in_pieces_and_after_pickling(kernel):
    x, y, w = sample("random", 300_000)
    fit = sa.Kernel(bandwidth=0.05, kernel=kernel).fit(one_series(x, y, w))
    chosen = np.arange(0, 300_000, 59_999)
    expected = kernel_hat(x, w, x[chosen], 0.05, 1, kernel) @ y
    assert_allclose(fit.fitted()[chosen], expected, atol=CLOSE)
    assert_allclose(
        pickle.loads(pickle.dumps(fit)).evaluate(Points(x[chosen], np.array([0, 6]))), expected, atol=CLOSE
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bandwidth": 0}, "above 0"),
        ({"bandwidth": "aic"}, "Did you mean 'aicc'"),
        ({"bandwidth": [1, 2]}, "one for each predictor"),
        ({"bandwidth": ["cv"]}, "not a list"),
        ({"kernel": "gauss"}, "Did you mean 'gaussian'"),
        ({"degree": 4}, "from 0 to 3"),
        ({"causal": True}, "looks ahead"),
        ({"bandwidth": 1, "pooled": True}, "'aicc' or 'cv'"),
        ({"bandwidth": "plugin", "degree": 2}, "degree 0 or 1"),
        ({"derivative": 2}, "degree=2"),
    ],
)
def test_wrong_settings_name_the_way_out(settings, message):
    with pytest.raises(ValueError, match=message):
        pd.Series(np.arange(9.0)).smooth.kernel(**settings)
