"""Polynomials, given bases, regression splines and P-splines."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import make_lsq_spline

import smoothaccessor as sa

from ..harness import Contest, in_python, in_r, largest_gap, rms_gap, workload


def noisy_wave(n: int) -> tuple[Any, Any, Any]:
    """Return uneven x, a noisy y, and an accessor on them."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(n))
    y = np.sin(12 * x) + rng.normal(0, 0.3, n)
    return x, y, sa.smooth(pd.Series(y, x))


@workload("regression_spline, 20 knots, 1e6", target=3)
def regression_spline() -> Contest:
    x, y, smooth = noisy_wave(10**6)
    knots = np.linspace(0, 1, 22)[1:-1]
    sequence = np.r_[[x[0]] * 4, knots, [x[-1]] * 4]
    peer = in_python(lambda: make_lsq_spline(x, y, sequence, method="norm-eq")(x))
    return Contest(
        lambda: smooth.regression_spline(knots=knots), {"SciPy make_lsq_spline": peer}, largest_gap, 1e-9
    )


@workload("polynomial, degree 3, 1e6")
def polynomial() -> Contest:
    x, y, smooth = noisy_wave(10**6)
    peers = {
        "NumPy Polynomial.fit": in_python(lambda: np.polynomial.Polynomial.fit(x, y, 3)(x)),
        "NumPy polyfit": in_python(lambda: np.polyval(np.polyfit(x, y, 3), x)),
    }
    return Contest(lambda: smooth.polynomial(degree=3), peers, largest_gap, 1e-9)


@workload("polynomial, degree 3, 365 x 128 x 128 cube")
def polynomial_cube() -> Contest:
    values = np.random.default_rng(0).normal(size=(365, 128, 128))
    cube = xr.DataArray(values, {"day": np.arange(365.0)}, ("day", "row", "column"))
    peer = in_python(lambda: xr.polyval(cube.day, cube.polyfit("day", 3).polyfit_coefficients))
    return Contest(
        lambda: sa.smooth(cube).polynomial("day", degree=3), {"xarray polyfit": peer}, largest_gap, 1e-9
    )


@workload("basis, 6 functions, 1e6")
def basis() -> Contest:
    x, y, smooth = noisy_wave(10**6)
    functions = [np.sqrt, np.square, np.exp, np.log1p, lambda x: np.sin(12 * x), lambda x: np.cos(12 * x)]

    def with_scikit_learn() -> Any:
        from sklearn.linear_model import LinearRegression

        columns = np.column_stack([function(x) for function in functions])
        return LinearRegression().fit(columns, y).predict(columns)

    peers = {"scikit-learn LinearRegression": in_python(with_scikit_learn)}
    return Contest(lambda: smooth.basis(functions=functions), peers, largest_gap, 1e-8)


@workload("pspline, lam chosen, 40 segments, 1e5", target=10)
def pspline() -> Contest:
    x, y, smooth = noisy_wave(10**5)
    peers = {
        "mgcv bam": in_r(
            'fitted(bam(y ~ s(x, bs = "ps", k = 43), discrete = TRUE))', "library(mgcv)", x=x, y=y
        )
    }
    # The peer rounds x to 1,000 values, which moves its curve by about 0.002.
    return Contest(lambda: smooth.pspline(segments=40), peers, rms_gap, 0.01)


@workload("pspline, lam by GCV, 40 segments, 1e4", target=10)
def pspline_gcv() -> Contest:
    x, y, smooth = noisy_wave(10**4)

    def with_pygam() -> Any:
        from pygam import LinearGAM, s

        return LinearGAM(s(0, n_splines=43)).gridsearch(x[:, None], y, progress=False).predict(x)

    # The peer tries only 11 values of lam. The noise in either curve is about 0.015.
    peers = {"pyGAM gridsearch": in_python(with_pygam)}
    return Contest(lambda: smooth.pspline(segments=40, lam="gcv"), peers, rms_gap, 0.01)
