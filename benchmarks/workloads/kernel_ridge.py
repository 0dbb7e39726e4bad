"""Kernel ridge regression beside scikit-learn."""

from typing import Any

import numpy as np
import pandas as pd

import smoothaccessor  # noqa: F401

from ..harness import Contest, best_time, in_python, largest_gap, rms_gap, workload
from .mars import excess_error, friedman_1

ALPHAS = np.logspace(-4, 2, 13)


def waves(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.random(n_rows)
    return pd.DataFrame({"x": x, "y": np.sin(12 * x) + rng.normal(0, 0.3, n_rows)}), np.sin(12 * x)


def theirs(frame: pd.DataFrame, **settings: Any) -> np.ndarray:
    """Fit and predict, by five-fold cross-validation if no alpha is given."""
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import GridSearchCV

    model, x = KernelRidge(kernel="rbf", **settings), frame.drop(columns="y").to_numpy()
    if "alpha" not in settings:
        model = GridSearchCV(model, {"alpha": ALPHAS}, scoring="neg_mean_squared_error")
    return model.fit(x, frame["y"].to_numpy()).predict(x)


def one_table(frame: pd.DataFrame, truth: np.ndarray, **settings: float) -> Contest:
    x, is_given = [name for name in frame if name != "y"], "alpha" in settings
    return Contest(
        lambda: frame.smooth.kernel_ridge("y", x=x, center=False, **settings),
        {
            f"scikit-learn {'KernelRidge' if is_given else 'GridSearchCV'}": in_python(
                lambda: theirs(frame, **settings)
            )
        },
        largest_gap if is_given else excess_error(truth),
        1e-8 if is_given else 0.1,
    )


@workload("kernel_ridge, settings given, 3,000 x 1")
def given_curve() -> Contest:
    return one_table(*waves(3000), gamma=20, alpha=0.1)


@workload("kernel_ridge, settings given, 3,000 x 10")
def given_surface() -> Contest:
    return one_table(*friedman_1(3000), gamma=0.2, alpha=0.05)


@workload("kernel_ridge, alpha chosen, 1,500 x 1", target=5)
def chosen_curve() -> Contest:
    return one_table(*waves(1500), gamma=20)


@workload("kernel_ridge, alpha chosen, 1,500 x 10", target=5)
def chosen_surface() -> Contest:
    return one_table(*friedman_1(1500), gamma=0.2)


@workload("kernel_ridge, settings given, 1,000 groups x 100")
def many_groups() -> Contest:
    frame, _ = waves(100_000)
    group, settings = np.arange(len(frame)) // 100, {"gamma": 20, "alpha": 0.1}
    return Contest(
        lambda: frame.smooth.kernel_ridge("y", x="x", by=group, center=False, **settings),
        {
            "scikit-learn in a loop": in_python(
                lambda: np.concatenate([theirs(part, **settings) for _, part in frame.groupby(group)])
            )
        },
        largest_gap,
        1e-8,
    )


@workload("kernel_ridge, gamma and alpha chosen, 1,000 groups x 200 with their own weights")
def weighted_groups() -> Contest:
    rng = np.random.default_rng(0)
    group, x = np.divmod(np.arange(200_000), 200)
    truth, w = np.sin(x / 22 + group), rng.uniform(0.5, 2, len(x))
    frame = pd.DataFrame({"group": group, "x": x, "y": truth + rng.normal(0, 0.3 / np.sqrt(w)), "w": w})
    sample = 5  # The peer would take many minutes, so it fits this many groups, and its time is scaled up.

    def search(rows: pd.DataFrame) -> np.ndarray:
        from sklearn.kernel_ridge import KernelRidge
        from sklearn.model_selection import GridSearchCV, KFold

        grid = {"alpha": ALPHAS[::3], "gamma": np.logspace(-5, -2, 4)}
        folds = KFold(shuffle=True, random_state=0)
        model = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=folds)
        x, y, w = (rows[name].to_numpy() for name in (["x"], "y", "w"))
        return model.fit(x, y, sample_weight=w).predict(x)

    def in_a_loop() -> tuple[float, Any]:
        seconds, fitted = best_time(
            lambda: [search(rows) for _, rows in frame[group < sample].groupby("group")]
        )
        return seconds * 1000 / sample, fitted

    return Contest(
        lambda: frame.smooth.kernel_ridge("y", x="x", by="group", weights="w"),
        {"scikit-learn GridSearchCV in a loop": in_a_loop},
        lambda ours, _: rms_gap(ours, truth),
        0.06,
    )
