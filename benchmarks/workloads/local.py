"""Kernel regression, loess and lowess along one predictor."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import smoothaccessor  # noqa: F401

from ..harness import Contest, in_python, in_r, largest_gap, rms_gap, workload


def noisy_wave(n: int) -> pd.Series:
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(n))
    return pd.Series(np.sin(12 * x) + rng.normal(0, 0.3, n), index=x)


def kernelsmooth_line(series: pd.Series, bandwidth: Any) -> Any:
    from kernelsmooth import LocalLinearRegression

    x = series.index.to_numpy()[:, None]
    model = LocalLinearRegression(bandwidth=bandwidth)
    model.fit(x, series.to_numpy())
    return model.predict(x)


def fastlowess_fit(x: Any, y: Any, **settings: Any) -> Any:
    from fastlowess import Lowess

    # "mar", the median absolute residual, is Cleveland's scale.
    return Lowess(0.1, boundary_policy="noboundary", scaling_method="mar", **settings).fit(x, y).y


@workload("kernel: Gaussian local linear, 1e4", target=1000)
def kernel() -> Contest:
    series = noisy_wave(10_000)
    in_sds = 0.02 / series.index.to_series().std()  # The peer measures x in standard deviations.
    peers = {"kernelsmooth": in_python(lambda: kernelsmooth_line(series, in_sds))}
    return Contest(lambda: series.smooth.kernel(bandwidth=0.02), peers, largest_gap, 1e-8)


@workload("kernel: Gaussian local linear, 1e6, exact against binned", target=1)
def long_kernel() -> Contest:
    series = noisy_wave(1_000_000)
    binned = "f <- locpoly(x, y, degree = 1, bandwidth = 0.02); approx(f$x, f$y, x, rule = 2)$y"
    peers = {"R locpoly and approx": in_r(binned, "library(KernSmooth)", x=series.index, y=series)}
    return Contest(lambda: series.smooth.kernel(bandwidth=0.02), peers, rms_gap, 1e-3)


@workload("kernel: bandwidth by CV, 2,000", target=100)
def kernel_by_cv() -> Contest:
    series = noisy_wave(2000)
    peers = {"kernelsmooth": in_python(lambda: kernelsmooth_line(series, "lscv"))}
    return Contest(lambda: series.smooth.kernel(bandwidth="cv"), peers, rms_gap, 1e-2)


@workload("kernel: Gaussian mean, 128 x 128 x 365 cube, 20% missing")
def kernel_cube() -> Contest:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(128, 128, 365))
    values[rng.random(values.shape) < 0.2] = np.nan
    cube = xr.DataArray(values, dims=("y", "x", "time"))

    def normalised_filter() -> Any:
        from scipy.ndimage import gaussian_filter1d

        seen = np.isfinite(values)
        total, mass = (
            gaussian_filter1d(each, 5, mode="constant", truncate=8)
            for each in (np.where(seen, values, 0), 1.0 * seen)
        )
        return total / mass

    return Contest(
        lambda: cube.smooth.kernel("time", bandwidth=5, degree=0, extrapolate=True),
        {"SciPy gaussian_filter1d": in_python(normalised_filter)},
        largest_gap,
        1e-9,
    )


@workload("lowess: span 0.1, 3 passes, 1e4, exact", target=80)
def lowess() -> Contest:
    series = noisy_wave(10_000)
    x, y = series.index.to_numpy(), series.to_numpy()
    peers = {
        "R lowess(delta=0)": in_r("lowess(x, y, f = 0.1, delta = 0)$y", x=x, y=y),
        "fastlowess(delta=0)": in_python(lambda: fastlowess_fit(x, y, delta=0)),
    }
    return Contest(lambda: series.smooth.lowess(span=0.1), peers, largest_gap, 1e-6)


@workload("lowess: span 0.1, 3 passes, 1e6, exact against interpolated", target=0.5)
def long_lowess() -> Contest:
    series = noisy_wave(1_000_000)
    x, y = series.index.to_numpy(), series.to_numpy()
    peers = {
        "R lowess": in_r("lowess(x, y, f = 0.1)$y", x=x, y=y),
        "fastlowess": in_python(lambda: fastlowess_fit(x, y)),
    }
    # The tolerance is the error of the peers' interpolation.
    return Contest(lambda: series.smooth.lowess(span=0.1), peers, rms_gap, 1e-2)


@workload("lowess: span 0.1, 10,000 groups x 365", target=5)
def grouped_lowess() -> Contest:
    rng = np.random.default_rng(0)
    day = np.arange(365.0)
    frame = pd.DataFrame({"day": day.repeat(10_000), "site": np.tile(np.arange(10_000), 365)})
    frame["y"] = np.sin(frame["day"] / 30) + rng.normal(0, 0.3, len(frame))

    def transform() -> Any:
        return frame.groupby("site")["y"].transform(
            lambda y: fastlowess_fit(day, y.to_numpy(), parallel=False)
        )

    # The peer interpolates between every third day.
    peers = {"groupby().transform with fastlowess": in_python(transform)}
    return Contest(lambda: frame.smooth.lowess("y", x="day", by="site", span=0.1), peers, rms_gap, 3e-3)


@workload("loess: span 0.3, 1e5, exact against interpolated")
def loess() -> Contest:
    series = noisy_wave(100_000)
    x, y = series.index.to_numpy(), series.to_numpy()

    def fastloess_fit() -> Any:
        from fastloess import Loess

        return Loess(0.3, iterations=0, degree="quadratic", boundary_policy="noboundary").fit(x, y).y

    peers = {
        "R loess": in_r('fitted(loess(y ~ x, span = 0.3, statistics = "none"))', x=x, y=y),
        "fastloess": in_python(fastloess_fit),
    }

    def gap_from_formula(ours: pd.Series, _: Any) -> float:
        """The peers interpolate, and are off by up to 0.1, so check some rows against the definition."""
        rows, expected = np.arange(0, len(x), 9999), []
        for row in rows:
            u = np.abs(x - x[row]) / np.sort(np.abs(x - x[row]))[30_000 - 1]
            expected.append(np.polyfit(x - x[row], y, 2, w=np.maximum(1 - u**3, 0) ** 1.5)[-1])
        return largest_gap(ours.iloc[rows], expected)

    return Contest(lambda: series.smooth.loess(span=0.3), peers, gap_from_formula, 1e-9)
