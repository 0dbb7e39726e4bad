"""Compare the error of `spline(adaptive=True)` with that of the plain spline, and of mgcv's adaptive smooth.

Each figure is the root mean square error from the true curve, over the standard deviation of the noise,
averaged over the draws. Run `python -m benchmarks.adaptive_accuracy`; without R, mgcv's column is empty.
"""

import numpy as np
import pandas as pd

import smoothaccessor  # noqa: F401

from .harness import in_r

N_ROWS, N_DRAWS = 1000, 3
# mgcv's default of 40 basis functions is far too few for these curves.
MGCV = 'apply(matrix(y, length(x)), 2, \\(y) fitted(bam(y ~ s(x, bs = "ad", k = 100))))'


def problems() -> dict[str, tuple[np.ndarray, np.ndarray, float]]:
    """Return each problem's x, its true curve, and the standard deviation of its noise."""
    x, log_spaced = np.linspace(0, 1, N_ROWS), np.geomspace(1e-4, 1, N_ROWS)
    steps = np.array([0.0, 2, -1, 1, 0.5])[np.digitize(x, [0.2, 0.45, 0.6, 0.85])]
    peaks = sum(
        np.exp(-0.5 * ((x - at) / width) ** 2) for at, width in [(0.2, 0.005), (0.5, 0.01), (0.8, 0.04)]
    )
    return {
        "Doppler": (x, np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05)), 0.04),
        "steps": (x, steps, 0.03),
        "noisy steps": (x, steps, 0.3),
        "peaks": (x, peaks, 0.05),
        "log-spaced": (log_spaced, np.sin(2 * np.log(log_spaced)), 0.1),
        "sine": (x, np.sin(6 * np.pi * x), 0.3),
        "line": (x, 2 * x, 0.3),
    }


def errors(x: np.ndarray, truth: np.ndarray, sd: float) -> dict[str, float]:
    noise = np.random.default_rng(0).normal(0, sd, (N_ROWS, N_DRAWS))
    draws = pd.DataFrame(truth[:, None] + noise, index=x)
    fits = {"adaptive": draws.smooth.spline(adaptive=True).T, "plain": draws.smooth.spline().T}
    try:
        _, values = in_r(MGCV, "library(mgcv)", x=x, y=draws.T)()
        fits["mgcv"] = values.reshape(N_DRAWS, N_ROWS)
    except ImportError:
        fits["mgcv"] = np.full((N_DRAWS, N_ROWS), np.nan)
    return {name: np.sqrt(((fit - truth) ** 2).mean(axis=1)).mean() / sd for name, fit in fits.items()}


if __name__ == "__main__":
    table = pd.DataFrame({name: errors(*problem) for name, problem in problems().items()}).T
    print(table.round(3).to_string(na_rep=""))
