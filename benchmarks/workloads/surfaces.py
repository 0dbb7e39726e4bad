"""Kernel regression and loess in two predictors."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import smoothaccessor  # noqa: F401

from ..harness import Contest, in_python, in_r, largest_gap, workload

PREDICTORS = ["east", "north"]


def scattered(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    east, north = rng.random((2, n))
    y = np.sin(5 * east) * np.cos(3 * north) + rng.normal(0, 0.3, n)
    return pd.DataFrame({"east": east, "north": north, "y": y})


def kernel_contest(n: int, bandwidth: Any, peer_bandwidth: Any, tolerance: float) -> Contest:
    frame = scattered(n)

    def statsmodels() -> Any:
        from statsmodels.nonparametric.kernel_regression import KernelReg

        return KernelReg(frame["y"], frame[PREDICTORS], "cc", reg_type="ll", bw=peer_bandwidth).fit()[0]

    return Contest(
        lambda: frame.smooth.kernel("y", x=PREDICTORS, bandwidth=bandwidth),
        {"statsmodels KernelReg": in_python(statsmodels)},
        largest_gap,
        tolerance,
    )


@workload("surface: kernel, two predictors, 5,000", target=10)
def kernel() -> Contest:
    return kernel_contest(5000, [0.05, 0.08], [0.05, 0.08], 1e-9)


@workload("surface: kernel, two predictors, bandwidths by CV, 300", target=10)
def kernel_by_cv() -> Contest:
    return kernel_contest(300, "cv", "cv_ls", 5e-3)


@workload("surface: loess, two predictors, 5,000", target=10)
def loess() -> Contest:
    frame = scattered(5000)
    peer = in_r('fitted(loess(y ~ east + north, surface = "direct", statistics = "none"))', **frame)
    return Contest(
        lambda: frame.smooth.loess("y", x=PREDICTORS), {"R loess, direct": peer}, largest_gap, 1e-9
    )


@workload("surface: kernel, degree 0, 500 x 500 image, 20% masked")
def image() -> Contest:
    rng = np.random.default_rng(0)
    values, seen = rng.normal(size=(500, 500)), rng.random((500, 500)) > 0.2
    array = xr.DataArray(np.where(seen, values, np.nan), dims=PREDICTORS)

    def two_filters() -> Any:
        from scipy.ndimage import gaussian_filter

        total, mass = (
            gaussian_filter(each, 5, mode="constant", truncate=8) for each in (values * seen, 1.0 * seen)
        )
        return total / mass

    return Contest(
        lambda: array.smooth.kernel(PREDICTORS, bandwidth=[5, 5], degree=0),
        {"SciPy gaussian_filter, twice": in_python(two_filters)},
        lambda ours, theirs: largest_gap(ours.values, theirs),
        1e-9,
    )
