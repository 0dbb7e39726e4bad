"""Local regression from its formula, one query at a time."""

import math

import mpmath
import numpy as np

KERNELS = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "epanechnikov": lambda u: np.maximum(1 - u**2, 0),
    "tricube": lambda u: np.maximum(1 - np.abs(u) ** 3, 0) ** 3,
    "biweight": lambda u: np.maximum(1 - u**2, 0) ** 2,
    "triangular": lambda u: np.maximum(1 - np.abs(u), 0),
    "uniform": lambda u: 1.0 * (np.abs(u) <= 1),
}


def hat_row(distance, weight, degree, derivative=0):
    """Return the weights that the local polynomial gives to the rows, dropping in degree if it must."""
    seen = weight > 0
    degree = min(degree, len(np.unique(distance[seen])) - 1)
    if degree < derivative:
        return np.full(len(distance), np.nan)
    unit, root, row = np.abs(distance[seen]).max() or 1, np.sqrt(weight[seen]), np.zeros(len(distance))
    design = np.vander(distance[seen] / unit, degree + 1, increasing=True) * root[:, None]
    row[seen] = (
        np.linalg.pinv(design, 1e-300)[derivative] * root * math.factorial(derivative) / unit**derivative
    )
    return row


def kernel_hat(x, w, at, bandwidth, degree=1, kernel="gaussian", derivative=0, causal=False, period=None):
    rows = []
    for point in at:
        distance = x - point if period is None else (x - point + period / 2) % period - period / 2
        weight = w * KERNELS[kernel](distance / bandwidth) * ((distance <= 0) | (not causal))
        rows.append(hat_row(distance, weight, degree, derivative))
    return np.array(rows)


def loess_hat(x, w, at, span, degree, derivative=0):
    rows, count = [], min(int(span * len(x) + 1e-5), len(x))
    for point in at:
        radius = np.sort(np.abs(x - point))[count - 1] * math.sqrt(max(span, 1))
        rows.append(hat_row(x - point, w * KERNELS["tricube"]((x - point) / radius), degree, derivative))
    return np.array(rows)


def criterion(rule, hat, y, w):
    n, residuals, df = len(y), y - hat @ y, np.trace(hat)
    if rule == "cv":
        return math.log(np.mean(w * (residuals / (1 - np.diag(hat))) ** 2))
    return math.log(np.mean(w * residuals**2)) + (n + df) / (n - df - 2) if df + 2 < n else math.inf


def precise_gaussian(x, y, point, bandwidth, degree):
    """Solve the normal equations with enough digits for weights that underflow a float."""
    with mpmath.workdps(3000):
        u = [(mpmath.mpf(each) - point) / bandwidth for each in x]
        weights = [mpmath.exp(-(each**2) / 2) for each in u]
        moments = [mpmath.fdot(weights, [each**power for each in u]) for power in range(2 * degree + 1)]
        loads = [
            mpmath.fdot(weights, [a**power * b for a, b in zip(u, y, strict=True)])
            for power in range(degree + 1)
        ]
        hankel = mpmath.matrix([moments[row : row + degree + 1] for row in range(degree + 1)])
        return float(mpmath.lu_solve(hankel, loads)[0])
