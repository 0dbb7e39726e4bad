"""Print the error and the band coverage of automatic splines under AR(1) noise, as a Markdown table.

Each row covers every signal at every noise level, `REPEATS` times. The error is the geometric mean of the
RMSE over the noise's standard deviation, so a curve that follows the noise scores 1. Coverage is the share of
points at which the 95% band holds the true signal. SciPy gives no band; R's is the usual one from its
leverages.
"""

import argparse
from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy.interpolate import make_smoothing_spline
from scipy.signal import lfilter

import smoothaccessor  # noqa: F401

from .harness import in_r

SIGNALS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "line": lambda t: t,
    "growth": lambda t: np.exp(4 * t),
    "season": lambda t: np.sin(2 * np.pi * t),
    "three cycles": lambda t: np.sin(6 * np.pi * t),
    "transition": lambda t: np.tanh(12 * (t - 0.5)),
    "bump": lambda t: np.exp(-(((t - 0.4) / 0.06) ** 2)) + t / 2,
    "step": lambda t: 1.0 * (t > 0.45),
    "chirp": lambda t: np.sin(20 * t**2),
}
NOISE_LEVELS = 0.2, 0.5, 1.0
"""In standard deviations of the signal."""
REPEATS = 5
R_SPLINES = """apply(matrix(y, n), 2, function(column) {
    fit <- smooth.spline(1:n, column)
    c(fit$y, qt(0.975, n - fit$df) * sqrt(sum((column - fit$y)^2) / (n - fit$df) * fit$lev))
})"""


def simulate(n: int, phi: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the signals and the noisy series, a row each, in units of the noise."""
    shapes = [signal(np.linspace(0, 1, n)) for signal in SIGNALS.values()]
    truth = np.repeat(
        [shape / shape.std() / level for shape in shapes for level in NOISE_LEVELS], REPEATS, axis=0
    )
    shocks = np.random.default_rng([n, round(100 * phi)]).normal(size=truth.shape)
    shocks[:, 1:] *= np.sqrt(1 - phi**2)
    return truth, truth + lfilter([1], [1, -phi], shocks)


def ours(method: str, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the curves and the half widths of their bands."""
    result = xr.DataArray(y, dims=("series", "t")).smooth("t", method=method, interval=0.95)
    return result["fit"].values, (result["upper"] - result["fit"]).values


def scipy_gcv(y: np.ndarray) -> tuple[np.ndarray, None]:
    x = np.arange(float(y.shape[1]))
    return np.array([make_smoothing_spline(x, row)(x) for row in y]), None


def r_gcv(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    curves, margins = in_r(R_SPLINES, y=y, n=y.shape[1])()[1].reshape(len(y), 2, -1).transpose(1, 0, 2)
    return curves, margins


METHODS: dict[str, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]]] = {
    "`trend`": lambda y: ours("trend", y),
    "`spline`": lambda y: ours("spline", y),
    "SciPy `make_smoothing_spline`": scipy_gcv,
    "R `smooth.spline`": r_gcv,
}


def cell(method: str, truth: np.ndarray, y: np.ndarray) -> str:
    try:
        curves, margins = METHODS[method](y)
    except ImportError:
        return "not installed"
    error = np.exp(np.log(np.mean((curves - truth) ** 2, axis=1)).mean() / 2)
    return (
        f"{error:.3f}" if margins is None else f"{error:.3f}, {np.mean(abs(curves - truth) <= margins):.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trend_simulation", description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=[100, 365, 2000])
    parser.add_argument("--phis", type=float, nargs="+", default=[0, 0.5, 0.9])
    arguments = parser.parse_args()
    print("| n | phi |", " | ".join(METHODS), "|\n|" + "---|" * (2 + len(METHODS)))
    for n in arguments.lengths:
        for phi in arguments.phis:
            truth, y = simulate(n, phi)
            print(
                f"| {n} | {phi:g} |",
                " | ".join(cell(method, truth, y) for method in METHODS),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
