"""Kernel regression and loess in several predictors, against a least-squares fit at each query."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import smoothaccessor as sa
from smoothaccessor.smoothers.batch import Batch, Points, Predictor
from smoothaccessor.smoothers.kernel.surface.separable import Separable

from .dense_surface import EXACT, SHAPES, hat_row


def sample(n, n_predictors=2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((n, n_predictors))
    return x, np.sin(5 * x[:, 0]) * np.cos(4 * x[:, 1]) + rng.normal(0, 0.2, n), rng.uniform(1, 4, n)


def as_batch(x, y, w, given_w=None):
    predictors = tuple(map(Predictor, "abc"[: x.shape[1]]))
    return Batch(x, np.array([0, len(x)]), y, w, w if given_w is None else given_w, predictors)


def as_points(x):
    return Points(np.array(x, float), np.array([0, len(x)]))


def as_frame(x, y, w):
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y, "w": w})


def kernel_hat(x, w, queries, kernel, degree, bandwidth):
    offsets = ((x - query) / bandwidth for query in queries)
    return np.array([hat_row(u, w * SHAPES[kernel](u).prod(axis=1), degree) for u in offsets])


def loess_hat(x, w, queries, degree, span):
    trimmed = int(np.ceil(len(x) / 10))
    scale, rows = np.sort(x, axis=0)[trimmed:-trimmed].std(axis=0, ddof=1), []
    for query in queries:
        distances = np.linalg.norm((x - query) / scale, axis=1)
        radius = np.sort(distances)[min(int(span * len(x) + 1e-5), len(x)) - 1] * np.sqrt(max(span, 1))
        rows.append(hat_row((x - query) / scale, w * SHAPES["tricube"](distances / radius), degree))
    return np.array(rows)


def criterion(hat, y, w, rule):
    n, squares = len(y), w * (y - hat @ y) ** 2
    if rule == "cv":
        return np.log(np.mean(squares / (1 - np.diag(hat)) ** 2))
    return np.log(squares.mean()) + (n + np.trace(hat)) / (n - np.trace(hat) - 2)


def assert_is_linear_smoother(fit, queries, hat, picked=slice(None)):
    points = as_points(queries)
    assert_allclose(fit.evaluate(points)[picked], hat @ fit.batch.y, atol=EXACT)
    assert_allclose(fit.variance(points)[picked], hat**2 @ (1 / fit.batch.given_w), rtol=10 * EXACT)


@pytest.fixture
def lattice_use(monkeypatch):
    """Record the share of queries that each run on a lattice settles."""
    shares, estimate = [], Separable.estimate

    def spy(*arguments):
        untrusted = estimate(*arguments)
        shares.append(1 - untrusted.mean())
        return untrusted

    monkeypatch.setattr(Separable, "estimate", spy)
    return shares


@pytest.mark.parametrize("kernel", SHAPES)
@pytest.mark.parametrize(("n_predictors", "degree"), [(2, 0), (2, 1), (2, 3), (3, 2)])
def test_a_kernel_on_scattered_rows(kernel, n_predictors, degree):
    x, y, w = sample(300, n_predictors)
    bandwidth = tuple(np.array([0.45, 0.6, 0.7][:n_predictors]) * (0.4 if kernel == "gaussian" else 1))
    fit = sa.Kernel(kernel=kernel, degree=degree, bandwidth=bandwidth).fit(as_batch(x, y, w))
    queries = np.r_[x[:5], sample(15, n_predictors, seed=1)[0]]
    assert_is_linear_smoother(fit, queries, kernel_hat(x, w, queries, kernel, degree, bandwidth))


@pytest.mark.parametrize(
    ("kernel", "degree"), [("gaussian", 1), ("gaussian", 2), ("tricube", 1), ("uniform", 2)]
)
@pytest.mark.parametrize("shape", [(70, 60), (12, 14, 16)])
def test_a_kernel_on_an_uneven_masked_grid(kernel, degree, shape, lattice_use):
    rng = np.random.default_rng(2)
    cells = np.array(list(product(*(0.1 * rng.integers(1, 3, size).cumsum() for size in shape))))
    x = cells[(rng.random(len(cells)) < 0.8) & (np.linalg.norm(cells - cells[0], axis=1) > 1.1)]
    _, y, w = sample(len(x))
    bandwidth = (0.5, 0.7, 0.6)[: len(shape)]
    fit = sa.Kernel(kernel=kernel, degree=degree, bandwidth=bandwidth).fit(as_batch(x, y, w))
    picked = np.r_[0:8, rng.choice(len(cells), 25)]
    assert_is_linear_smoother(fit, cells, kernel_hat(x, w, cells[picked], kernel, degree, bandwidth), picked)
    assert min(lattice_use) > 0.8


@pytest.mark.parametrize("bandwidth", [(0.4, 0.7), (30.0, 0.5)])
@pytest.mark.parametrize("degree", [0, 2])
def test_a_gaussian_on_many_scattered_rows_far_from_zero(bandwidth, degree, lattice_use):
    _, y, w = sample(6000)
    x = np.random.default_rng(3).normal(size=(6000, 2)) + np.array([1.7e9, 0])
    fit = sa.Kernel(kernel="gaussian", degree=degree, bandwidth=bandwidth).fit(as_batch(x, y, w))
    picked = np.r_[x.argmin(axis=0), x.argmax(axis=0), 0:20]
    assert_is_linear_smoother(fit, x, kernel_hat(x, w, x[picked], "gaussian", degree, bandwidth), picked)
    assert min(lattice_use) > 0.8


@pytest.mark.parametrize(
    ("n_predictors", "degree", "span"), [(2, 2, 0.75), (2, 1, 0.1), (3, 1, 0.4), (2, 0, 2.5)]
)
def test_loess_with_its_residual_scale(n_predictors, degree, span):
    x, y, w = sample(200, n_predictors)
    x *= [1, 1000, 0.01][:n_predictors]
    fit, hat = (
        sa.Loess(degree=degree, span=span).fit(as_batch(x, y, w)),
        loess_hat(x, w, x, degree, span),
    )
    assert_is_linear_smoother(fit, x, hat)
    residual_df = ((np.eye(200) - hat) ** 2).sum()
    assert_allclose(fit.df(), np.trace(hat), rtol=EXACT)
    assert_allclose(fit.report()["sigma"], np.sqrt(w @ (y - hat @ y) ** 2 / residual_df), rtol=EXACT)


def test_rows_of_no_weight_count_as_neighbours_but_not_as_data():
    x, y, given_w = sample(200)
    w = given_w * np.random.default_rng(4).choice([0, 0.3, 1], 200)
    batch = as_batch(x, y, w, given_w)
    assert_is_linear_smoother(sa.Loess(degree=1, span=0.3).fit(batch), x, loess_hat(x, w, x, 1, 0.3))
    fit = sa.Kernel(kernel="gaussian", degree=1, bandwidth=(0.1, 0.2)).fit(batch)
    hat = kernel_hat(x, w, x, "gaussian", 1, (0.1, 0.2))
    assert_is_linear_smoother(fit, x, hat)
    assert_allclose(fit.df(), np.trace(hat), rtol=EXACT)


def test_an_emptied_window_is_widened_and_an_empty_one_is_nan():
    x, _, given_w = sample(400)
    spoilt = np.linalg.norm(x - 0.5, axis=1) < 0.3
    batch = as_batch(x, x @ [1, 2] + 100 * spoilt, given_w * ~spoilt, given_w)
    queries = as_points([[0.5, 0.5], [3, 3]])
    kernel = sa.Kernel(kernel="tricube", degree=1, bandwidth=(0.15, 0.15)).fit(batch)
    assert_allclose(kernel.evaluate(queries), [1.5, np.nan], atol=EXACT)
    assert_allclose(sa.Loess(degree=1, span=0.05).fit(batch).evaluate(queries), [1.5, 9], atol=EXACT)


def test_rows_on_a_line_drop_to_a_constant():
    x, y, w = sample(60)
    x[:, 1] = 3 * x[:, 0] + 0.1
    fit = sa.Kernel(kernel="gaussian", degree=2, bandwidth=(0.2, 0.5)).fit(as_batch(x, y, w))
    assert_is_linear_smoother(fit, x, kernel_hat(x, w, x, "gaussian", 0, (0.2, 0.5)))


def test_ties_that_fill_a_loess_window_give_their_mean():
    x, (_, y, w) = np.repeat(list(product([0.0, 1, 2], repeat=2)), 8, axis=0), sample(72)
    means = np.average(y.reshape(9, 8), weights=w.reshape(9, 8), axis=1)
    assert_allclose(sa.Loess(degree=2, span=0.1).fit(as_batch(x, y, w)).fitted(), means.repeat(8), atol=EXACT)


def test_far_from_the_data():
    x, y, w = sample(80)
    far = np.array([[400.0, -300]])
    gaussian = sa.Kernel(kernel="gaussian", degree=0, bandwidth=(0.01, 0.01)).fit(as_batch(x, y, w))
    assert_allclose(
        gaussian.evaluate(as_points(far)), y[np.linalg.norm(x - far, axis=1).argmin()], atol=EXACT
    )
    saddle = sa.Loess(degree=2, span=0.9).fit(as_batch(x, x.prod(axis=1), w))
    assert_allclose(saddle.evaluate(as_points(far)), far.prod(), rtol=EXACT)


@pytest.mark.parametrize(("rule", "degree"), [("aicc", 1), ("cv", 0)])
def test_chosen_bandwidths_minimise_the_criterion_in_any_units(rule, degree):
    x, y, w = sample(60)

    def score(log_bandwidth):
        return criterion(kernel_hat(x, w, x, "gaussian", degree, np.exp(log_bandwidth)), y, w, rule)

    start = min(product(np.linspace(-2.5, 2, 5), repeat=2), key=score)
    expected = np.exp(minimize(score, start, method="Nelder-Mead", options={"xatol": 1e-3}).x)
    units = np.array([1e-120, 3e7])
    fit = sa.Kernel(kernel="gaussian", degree=degree, bandwidth=rule).fit(
        as_batch(x * units, y * 1e150, w * 1e-150)
    )
    assert_allclose(fit.bandwidth[0] / units, expected, rtol=0.01)  # As promised.


@pytest.mark.parametrize(("rule", "n_predictors"), [("aicc", 2), ("cv", 3)])
def test_a_search_that_starts_on_a_sample_ends_at_the_minimum_of_all_rows(rule, n_predictors):
    x, y, w = sample(1100, n_predictors)
    y += 3 * np.exp(-((x[:, 2:] - 0.5) ** 2).sum(axis=1) / 0.02)
    frame = pd.DataFrame(x, columns=(names := list("abc"[:n_predictors]))).assign(y=y, w=w)
    summary = frame.smooth.fit(sa.Kernel(bandwidth=rule), "y", x=names, weights="w").summary()
    chosen = summary.filter(like="bandwidth").to_numpy()[0]

    def score(bandwidth):
        u = np.concatenate([np.ones((1100, 1100, 1)), (x - x[:, None]) / bandwidth], axis=2)
        weighted = u * (w * np.exp(-0.5 * (u**2).sum(axis=2)))[..., None]
        inverses = np.linalg.inv(weighted.transpose(0, 2, 1) @ u)
        return criterion((weighted @ inverses[..., :1])[..., 0], y, w, rule)

    steps = 0.03 * np.r_[np.eye(n_predictors), -np.eye(n_predictors)]
    assert score(chosen) < min(score(chosen * np.exp(step)) for step in steps)


@pytest.mark.parametrize("rule", ["aicc", "cv"])
def test_a_chosen_span_minimises_the_criterion(rule):
    x, y, w = sample(50)
    chosen = sa.Loess(degree=1, span=rule).select(as_batch(x, y, w)).smoothness["span"].item()
    scores = [criterion(loess_hat(x, w, x, 1, span), y, w, rule) for span in [chosen, *np.arange(9, 51) / 50]]
    assert scores[0] == pytest.approx(min(scores), abs=EXACT)


@pytest.mark.parametrize("smoother", [sa.Kernel(), sa.Loess(span=0.5, robust=True)], ids=repr)
def test_groups_of_any_size_are_fitted_on_their_own(smoother):
    frames = [as_frame(*sample(n, seed=n)) for n in (1, 2, 3, 40, 90)]
    together = pd.concat(frames, keys=range(5), names=["group", None]).reset_index()
    alone = np.concatenate([frame.smooth("y", x=["a", "b"], method=smoother) for frame in frames])
    assert np.isfinite(alone).all()
    assert_allclose(together.smooth("y", x=["a", "b"], by="group", method=smoother), alone, atol=EXACT)


@pytest.mark.parametrize("smoother", [sa.Kernel, sa.Loess])
def test_pooling_copies_of_a_series_chooses_what_it_would_alone(smoother):
    name, frame = "bandwidth" if smoother is sa.Kernel else "span", as_frame(*sample(80))
    copies = pd.concat(
        [frame, frame.assign(y=frame.y * 50)], keys=[1, 50], names=["group", None]
    ).reset_index()
    pooled = copies.smooth("y", x=["a", "b"], by="group", method=smoother(**{name: "aicc"}, pooled=True))
    alone = frame.smooth("y", x=["a", "b"], method=smoother(**{name: "aicc"}))
    assert_allclose(pooled / copies.group, np.tile(alone, 2), atol=0.01)  # Two searches, each good to 1%.


def test_an_image_is_filled_where_it_is_masked():
    row, column = np.indices((60, 50))
    plane = xr.DataArray(2.0 * row - column, dims=("row", "column"))
    masked = plane.where(np.hypot(row - 30, column - 20) > 12)
    assert_allclose(masked.smooth.kernel(["row", "column"], bandwidth=[2, 3]), plane, atol=100 * EXACT)


def test_hours_of_work_are_refused():
    with pytest.raises(ValueError, match=r"hours.*span="):
        sa.Loess(degree=2, span=0.75).fit(as_batch(*sample(1_000_000))).fitted()


def test_evaluating_leaves_the_pickle_alone():
    fit = sa.Loess(degree=1, span=0.5).fit(as_batch(*sample(50)))
    before = pickle.dumps(fit)
    fitted = fit.fitted()
    assert pickle.dumps(fit) == before
    assert_array_equal(pickle.loads(before).fitted(), fitted)


@pytest.mark.parametrize("chunks", [None, 4])
def test_a_dict_of_unequal_lengths_means_its_grid(chunks):
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["a", "b"]).eval("y = a + 2 * b")
    at = {"a": [0.1, 0.5, 0.9], "b": [0.2, 0.4]}
    plane = frame.smooth.kernel("y", x=["a", "b"], bandwidth=0.3, at=at, chunks=chunks)
    points = plane.reset_index() if chunks is None else plane.compute()
    assert points[["a", "b"]].to_numpy().tolist() == [[a, b] for a in at["a"] for b in at["b"]]
    assert_allclose(points.iloc[:, -1], points["a"] + 2 * points["b"])
