"""Kernel regression and loess in several predictors, and on maps."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import smoothaccessor  # noqa: F401

from ..harness import Contest, in_python, in_r, largest_gap, rms_gap, workload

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


def choice_contest(n_predictors: int) -> Contest:
    """The peer is given good bandwidths, since its own search would take minutes. Ours must fit as well."""
    rng = np.random.default_rng(1)
    frame = scattered(3000).assign(up=rng.random(3000))
    names = [*PREDICTORS, "up"][:n_predictors]
    truth = np.sin(5 * frame["east"]) * np.cos(3 * frame["north"])

    def one_fit() -> Any:
        from statsmodels.nonparametric.kernel_regression import KernelReg

        bandwidth = [0.05, 0.1, 10][:n_predictors]
        return KernelReg(frame["y"], frame[names], "c" * n_predictors, reg_type="ll", bw=bandwidth).fit()[0]

    return Contest(
        lambda: frame.smooth.kernel("y", x=names),
        {"statsmodels KernelReg, one fit": in_python(one_fit)},
        lambda ours, theirs: rms_gap(ours, truth) / rms_gap(theirs, truth),
        1.1,
    )


@workload("surface: kernel, two bandwidths chosen, 3,000")
def two_chosen() -> Contest:
    return choice_contest(2)


@workload("surface: kernel, three bandwidths chosen, 3,000", target=1)
def three_chosen() -> Contest:
    return choice_contest(3)


def filter_contest(seen: Any, bandwidth: float, truncate: int) -> Contest:
    """At its default `truncate` of 4, SciPy is right to a few digits. At 8 it is as exact as we are."""
    values = np.random.default_rng(0).normal(size=seen.shape)
    array = xr.DataArray(np.where(seen, values, np.nan))

    def two_filters() -> Any:
        from scipy.ndimage import gaussian_filter

        total, w = (
            gaussian_filter(each, bandwidth, mode="constant", truncate=truncate)
            for each in (values * seen, 1.0 * seen)
        )
        return total / np.where(w > (1e-4 if truncate > 4 else 0.1), w, np.nan)

    return Contest(
        lambda: array.smooth.kernel(array.dims, bandwidth=bandwidth, degree=0),
        {f"SciPy gaussian_filter(truncate={truncate}), twice": in_python(two_filters)},
        lambda ours, theirs: largest_gap(ours.values, np.where(np.isnan(theirs), ours, theirs)),
        1e-9 if truncate > 4 else 1e-3,
    )


def ocean(lat: Any, lon: Any) -> Any:
    """Three continents, which cover about 30% of the cells."""
    return np.sin(3 * np.radians(lon)) + 0.4 * np.cos(5 * np.radians(lat))[:, None] < 0.65


def image(truncate: int) -> Contest:
    return filter_contest(np.random.default_rng(1).random((500, 500)) > 0.2, 5, truncate)


def cube(truncate: int) -> Contest:
    mask = ocean(np.linspace(-25, 25, 18), np.linspace(0, 358, 216))
    return filter_contest(np.tile(mask, (54, 1, 1)), 2, truncate)


for reach in 4, 8:
    workload("surface: kernel, degree 0, 500 x 500 image, 20% masked")(partial(image, reach))
    workload("surface: kernel, degree 0, 54 x 18 x 216 cube with a land mask", target=1)(partial(cube, reach))


@workload("surface: kernel, 150 km, degree 0, masked 1-degree globe", target=5)
def globe() -> Contest:
    coords = {"lat": np.arange(-89.5, 90), "lon": np.arange(360.0)}
    seen = ocean(*coords.values())
    field = xr.DataArray(np.random.default_rng(0).normal(size=seen.shape), coords).where(seen)

    def sparse_product() -> Any:
        from scipy.spatial import cKDTree

        lat, lon = (np.radians(each).ravel() for each in np.meshgrid(*coords.values(), indexing="ij"))
        cells = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
        reach = 5 * 150 / 6371
        pairs = cKDTree(cells).sparse_distance_matrix(
            cKDTree(cells[seen.ravel()]), reach, output_type="coo_matrix"
        )
        pairs.data = np.exp(-0.5 * (2 * 6371 * np.arcsin(pairs.data / 2) / 150) ** 2)
        return (pairs @ field.values[seen])[seen.ravel()] / (pairs @ np.ones(seen.sum()))[seen.ravel()]

    return Contest(
        lambda: field.smooth.kernel(["lat", "lon"], bandwidth="150km", degree=0),
        {"SciPy cKDTree pairs, sparse product": in_python(sparse_product)},
        lambda ours, theirs: largest_gap(ours.values[seen], theirs),
        1e-4,
    )
