"""Kernel ridge regression against scikit-learn, dense hat matrices and exact arithmetic."""

import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge as TheirRidge
from sklearn.metrics.pairwise import pairwise_kernels

import smoothaccessor as sa

KERNELS = ["rbf", "laplacian", "polynomial", "linear"]
DENSE = 1e-8
"""What dense solves of these systems, with condition numbers up to 1e6, are good for."""


def table(n_rows, n_predictors=1, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 2, (n_rows, n_predictors))).add_prefix("x")
    names = list(frame)
    frame["y"] = 5 + np.sin(3 * frame["x0"]) + 0.3 * frame.sum(axis=1) + rng.normal(0, 0.2, n_rows)
    frame["w"] = rng.uniform(0.2, 3, n_rows)
    return frame, names


def fit(frame, names, by=None, **settings):
    return frame.smooth.fit(sa.KernelRidge(**settings), "y", x=names, weights="w", by=by)


def hat(frame, names, at, kernel, gamma, alpha, center=True):
    """Return the matrix that turns y into the fit at some points."""
    x, w = frame[names].to_numpy(), frame["w"].to_numpy()
    gram, across = (pairwise_kernels(z, x, kernel, filter_params=True, gamma=gamma) for z in (x, at))
    ridge = np.linalg.solve(gram + alpha * np.diag(1 / w), across.T).T
    return ridge + center * np.outer(1 - ridge.sum(axis=1), w / w.sum())


def refitted_error(frame, names, **settings):
    """Leave each row out in turn."""
    errors = []
    for row in frame.index:
        rest = frame.drop(row)
        guess = hat(rest, names, frame.loc[[row], names].to_numpy(), **settings) @ rest["y"]
        errors.append(frame.at[row, "y"] - guess[0])
    return np.average(np.square(errors), weights=frame["w"])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (30, 1), (500, 1), (200, 3), (60, 16)])
def test_given_settings_equal_scikit_learn(kernel, shape):
    frame, names = table(*shape)
    settings = {"kernel": kernel, "gamma": 1.5 / len(names), "alpha": 0.05}
    theirs = TheirRidge(**settings).fit(frame[names], frame["y"], sample_weight=frame["w"])
    ours, at = fit(frame, names, center=False, **settings), 2 * table(40, shape[1], seed=1)[0][names]
    assert_allclose(ours.predict(), theirs.predict(frame[names]), atol=DENSE)
    assert_allclose(ours.predict(at, extrapolate=True), theirs.predict(at), atol=DENSE, rtol=DENSE)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("shape", [(25, 1), (300, 1), (80, 2)])
def test_chosen_fit_df_and_errors_follow_the_hat_matrix(kernel, center, shape):
    frame, names = table(*shape)
    model, at = fit(frame, names, kernel=kernel, center=center), table(20, shape[1], seed=1)[0][names]
    summary = model.summary().iloc[0]
    gammas = summary[[f"gamma_{name}" for name in names] if len(names) > 1 else ["gamma"]].to_numpy(float)
    assert_allclose(summary["gamma"], np.prod(gammas) ** (1 / len(names)))
    chosen = kernel, gammas[0], summary["alpha"], center
    band = model.predict(at, interval=0.9, noise="white", extrapolate=True)
    if kernel in ("rbf", "laplacian"):
        scales = (gammas[0] / gammas) ** (0.5 if kernel == "rbf" else 1)
        frame[names], at = frame[names] / scales, at / scales
    rows = hat(frame, names, at.to_numpy(), *chosen)
    loose = 1e-5  # A chosen alpha can be 1e-10 of the trace, and the dense solve then keeps five digits.
    assert_allclose(band["y_fit"], rows @ frame["y"], rtol=loose)
    assert_allclose(band["y_se"], summary["sigma"] * np.sqrt(rows**2 @ (1 / frame["w"])), rtol=loose)
    assert_allclose(summary["df"], np.trace(hat(frame, names, frame[names].to_numpy(), *chosen)), rtol=loose)
    assert summary["rank"] == len(frame)


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_alpha_minimises_the_error_of_true_refits(kernel, center):
    frame, names = table(20)
    settings = {"kernel": kernel, "gamma": 2.0, "center": center}
    alpha = fit(frame, names, **settings).summary()["alpha"].item()
    best, *others = (
        refitted_error(frame, names, alpha=alpha * f, **settings) for f in (1, 0.9, 1.1, 0.01, 100)
    )
    assert best <= min(others) * (1 + 1e-7)  # The error is flat where alpha is at its lower limit.


def test_gamma_is_the_global_choice_in_any_unit():
    x = np.arange(240.0)
    truth = x / 40 + np.sin(x * 2 * np.pi / 12)
    y = truth + np.random.default_rng(0).normal(0, 0.2, x.size)
    plain = pd.Series(y, x).smooth.kernel_ridge().to_numpy()
    assert np.std(plain - truth) < 0.15  # The trend alone, a local minimum, is 0.7 away.
    for unit in 1e-120, 1e120:
        assert_allclose(pd.Series(y * unit, (x + 1e6) * unit).smooth.kernel_ridge() / unit, plain, atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "polynomial", "linear"])
@pytest.mark.parametrize("rank", [None, 3])
@pytest.mark.parametrize("derivative", [1, 2])
def test_derivatives_match_differences(kernel, rank, derivative):
    frame, names = table(50)
    model, at, step = (
        fit(frame, names, kernel=kernel, gamma=1.0, alpha=0.1, rank=rank),
        np.r_[-0.5:1.5:7j],
        1e-4,
    )
    above, below = (model.predict(at + move, derivative=derivative - 1).to_numpy() for move in (step, -step))
    assert_allclose(
        model.predict(at, derivative=derivative), (above - below) / (2 * step), atol=1e-6
    )  # step².


def test_error_of_a_derivative_follows_the_hat_matrix():
    frame, names = table(40)
    model, at, step = fit(frame, names, gamma=1.0, alpha=0.1), np.r_[-0.5:1.5:7j], 1e-4
    above, below = (hat(frame, names, at[:, None] + move, "rbf", 1.0, 0.1) for move in (step, -step))
    expected = model.summary()["sigma"].item() * np.sqrt(
        ((above - below) / (2 * step)) ** 2 @ (1 / frame["w"])
    )
    assert_allclose(model.predict(at, derivative=1, interval=0.9, noise="white")["y_se"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "settings", [{}, {"gamma": 1.0, "alpha": 0.1}, {"rank": 8}, {"kernel": "polynomial"}]
)
@pytest.mark.parametrize("share_x", [False, True])
def test_groups_equal_separate_fits(settings, share_x):
    parts = [table(size, seed=size)[0].assign(group=size) for size in (5, 8, 9, 40, 41, 43, 44)]
    if share_x:
        parts = [
            parts[3].assign(group=k, y=np.sin(k * parts[3]["x0"]) + parts[3]["w"] / 9) for k in (1, 2, 5)
        ]
    query = {"at": np.r_[-1:2:9j], "extrapolate": True, "interval": 0.9}
    together = fit(pd.concat(parts), "x0", by="group", **settings).predict(**query)
    apart = pd.concat(fit(part, "x0", **settings).predict(**query) for part in parts)
    # Rounding, magnified by extrapolation at an alpha down to 1e-10 of the trace.
    assert_allclose(together, apart, rtol=1e-3)


def test_pooled_settings_minimise_the_summed_criterion():
    parts = [table(15, seed=seed)[0].assign(group=seed) for seed in range(2)]
    summary = fit(pd.concat(parts), "x0", by="group", pooled=True).summary()
    gamma, alpha = summary["gamma"].unique().item(), summary["alpha"].unique().item()
    best, *others = (
        sum(
            np.log(refitted_error(part, ["x0"], kernel="rbf", gamma=gamma * g, alpha=alpha * a))
            for part in parts
        )
        for g, a in [(1, 1), (2, 1), (0.5, 1), (1, 2), (1, 0.5)]
    )
    assert best < min(others)


def test_landmarks_are_reported_close_to_exact_and_blind_to_row_order():
    frame, names = table(400, 2)
    frame["x0"] = frame["x0"].round(1)
    few = fit(frame, names, gamma=1.0, alpha=0.1, rank=60)
    assert few.summary()["rank"].item() == 60
    exact = fit(frame, names, gamma=1.0, alpha=0.1).predict()
    assert np.std(few.predict() - exact) < 0.02  # A tenth of the noise.
    shuffled = fit(frame.sample(frac=1, random_state=0), names, gamma=1.0, alpha=0.1, rank=60)
    assert_allclose(shuffled.predict().sort_index(), few.predict(), atol=DENSE)


def test_a_long_series_equals_the_exact_fit_of_its_ties_in_little_memory():
    frame, names = table(200)
    long = pd.concat([frame.assign(w=frame["w"] / 250)] * 250)
    tracemalloc.start()
    model = fit(long, names, gamma=2.0, alpha=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8 and model.summary()["rank"].item() < 100
    assert_allclose(model.predict(frame), fit(frame, names, gamma=2.0, alpha=0.1).predict(), atol=1e-7)


def test_polynomial_kernel_keeps_its_digits_far_from_zero():
    years, y = np.arange(2000.0, 2012), np.random.default_rng(0).normal(size=12)
    with mpmath.workdps(60):
        gram = mpmath.matrix([[(mpmath.mpf(a) * b + 1) ** 3 for a in years] for b in years])
        exact = [float(value) for value in gram * mpmath.lu_solve(gram + 1e-3 * mpmath.eye(12), y.tolist())]
    ours = pd.Series(y, years).smooth.kernel_ridge(kernel="polynomial", gamma=1, alpha=1e-3, center=False)
    assert_allclose(ours, exact, atol=1e-3)  # The kernel matrix itself has a condition number of 1e24.


@pytest.mark.parametrize("kernel", KERNELS)
def test_degenerate_data_give_their_mean(kernel):
    assert_allclose(pd.Series(288.1, np.arange(20.0)).smooth.kernel_ridge(kernel=kernel), 288.1, rtol=1e-15)
    for size in 1, 4:
        frame = pd.DataFrame({"a": 0.0, "b": 0.0, "y": np.arange(size)})
        assert_allclose(
            frame.smooth.kernel_ridge("y", x=["a", "b"], kernel=kernel), (size - 1) / 2, atol=DENSE
        )


def test_a_vanishing_alpha_interpolates_the_means_of_ties():
    # alpha stops at 1e-14 of the trace, which leaves rounding of 2e-16 / 1e-14.
    series = pd.Series([1.0, 3, 5, 7, 0], [0.0, 0, 1, 1, 2])
    assert_allclose(series.smooth.kernel_ridge(gamma=1, alpha=1e-300), [2, 2, 6, 6, 0], atol=0.02)


def test_impossible_requests_are_refused():
    series = pd.Series(np.arange(50_000.0))
    with pytest.raises(ValueError, match=r"rank=50000.*Lower rank"):
        series.smooth.kernel_ridge(rank=50_000)
    with pytest.raises(ValueError, match="kernel='rbf'"):
        series.smooth.kernel_ridge(kernel="laplacian", derivative=1)
    with pytest.raises(ValueError, match="Lower gamma"):
        series.smooth.kernel_ridge(kernel="polynomial", gamma=1e100)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_the_summary_repeats_a_fit_of_predictors_on_different_scales(kernel, tmp_path):
    frame, names = table(80, 2)
    frame[names[1]] *= 1000
    model = fit(frame, names, kernel=kernel)
    summary = model.summary().iloc[0]
    gamma = [summary[f"gamma_{name}"] for name in names]
    fit(frame, names, kernel=kernel, gamma=gamma, alpha=summary["alpha"]).save(tmp_path / "model")
    assert_allclose(sa.load(tmp_path / "model").predict(frame), model.predict(), atol=1e-6)
    with pytest.raises(ValueError, match="one for each predictor"):
        fit(frame, names[:1], gamma=gamma)
