"""MARS beside R's earth."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import smoothaccessor  # noqa: F401

from ..harness import Contest, in_r, rms_gap, workload


def friedman_1(n_rows: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Simulate ten predictors and a noisy `y` that depends on five. Also return the noiseless values."""
    rng = np.random.default_rng(seed)
    x = rng.random((10, n_rows))
    truth = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    columns = {f"x{number}": column for number, column in enumerate(x, 1)}
    return pd.DataFrame({**columns, "y": truth + rng.normal(size=n_rows)}), truth


def excess_error(truth: np.ndarray) -> Callable[[Any, Any], float]:
    """Two sound searches pick different knots, so measure by what share ours is further from the truth."""
    return lambda ours, theirs: max(rms_gap(ours, truth) / rms_gap(theirs, truth) - 1, 0)


def one_table(degree: int) -> Contest:
    frame, truth = friedman_1(100_000)
    x = frame.drop(columns="y")
    earth = in_r(
        f"earth(x, y, degree = {degree})$fitted.values",
        "library(earth); x <- matrix(x, ncol = 10, byrow = TRUE)",
        x=x,
        y=frame["y"],
    )
    return Contest(
        lambda: frame.smooth.mars("y", x=list(x), degree=degree), {"R earth": earth}, excess_error(truth), 0.1
    )


@workload("mars, Friedman 1, 1e5 x 10, degree 1", target=10)
def additive() -> Contest:
    return one_table(1)


@workload("mars, Friedman 1, 1e5 x 10, degree 2", target=10)
def with_interactions() -> Contest:
    return one_table(2)


@workload("mars, 1,000 groups x 365")
def many_groups() -> Contest:
    rng = np.random.default_rng(0)
    group, day = np.divmod(np.arange(365_000), 365)
    truth = np.sin(day / 58 + group)
    frame = pd.DataFrame({"group": group, "day": day, "y": truth + rng.normal(0, 0.3, day.size)})
    earth = in_r(
        "apply(matrix(y, 365), 2, function(each) earth(0:364, each)$fitted.values)",
        "library(earth)",
        y=frame["y"],
    )
    return Contest(
        lambda: frame.smooth.mars("y", x="day", by="group"),
        {"R earth in a loop": earth},
        excess_error(truth),
        0.05,
    )
