"""Tests of an additive model's terms and coefficients.

A term's statistic is `b' C^-1 b`, for its coefficients b and their posterior covariance C. If the term is
truly zero, that is a sum of chi-squared variables, weighted by the eigenvalues of its matrix of effective df.
The sum is matched to an F distribution by two moments (Satterthwaite 1946), which is the exact F test for a
line or a factor. A term with several variances had as many chances to fit the noise, so its p is corrected
for that many tests (Sidak 1967).
"""

import numpy as np
import scipy

from ..base import Table
from ..batch import Floats, Predictor
from .basis import Shape
from .regression import Regression


def noise_of(regression: Regression) -> tuple[Floats, Floats]:
    """Return each series' estimate of `sigma^2`, and the residual df."""
    residual_df = regression.n - regression.solution.edf.sum(axis=1)
    return regression.solution.noise, np.where(residual_df > 1e-3, residual_df, np.nan)


def term_tests(regression: Regression, own: slice, n_variances: int) -> Floats:
    """Return each series' p for the term with these coefficients."""
    solution, (noise, residual_df) = regression.solution, noise_of(regression)
    identity = np.eye(own.stop - own.start)
    sd = np.sqrt(solution.prior_variance[:, own])
    per_sd = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
    root, scaled = solution.root[:, :, own] * per_sd[:, None], solution.coefficients[:, own] * per_sd
    covariance = root.swapaxes(1, 2) @ root + identity * (sd == 0)[:, None]
    statistic = (scaled * np.linalg.solve(covariance, scaled[:, :, None])[:, :, 0]).sum(axis=1) / noise
    edf = solution.edf[:, own].sum(axis=1)
    with np.errstate(all="ignore"):
        df = edf**2 / ((identity - covariance) ** 2).sum(axis=(1, 2))
        p = scipy.special.fdtrc(df, residual_df, statistic / edf)
        return np.where(edf > 1e-12, -np.expm1(max(n_variances, 1) * np.log1p(-p)), 1.0)


def coefficient_table(regression: Regression, predictors: tuple[Predictor, ...]) -> Table:
    """List the slope of each line, and the distance of each level from the first that its series has."""
    solution, design, (noise, residual_df) = regression.solution, regression.design, noise_of(regression)
    names, columns, scales = [], [], []
    for term, own in zip(design.terms, design.slices, strict=False):
        margin = term.inner
        if margin.shape is Shape.LINE and not term.priors:
            names.append(term.name)
            scales.append(1 / margin.parameters[regression.design_of, 1])
            columns.append(own.start)
        elif margin.shape is Shape.LEVELS and not term.priors:
            names += [f"{term.name}[{level}]" for level in predictors[margin.predictor].levels or ()][1:]
            scales += list(margin.parameters[regression.design_of, 1:].T)
            columns += range(own.start + 1, own.stop)
    count = len(noise)
    scale = np.reshape(scales, (len(names), count)).T
    coefficients = solution.coefficients[:, columns] * scale
    se = np.sqrt((solution.root[:, :, columns] ** 2).sum(axis=1) * noise[:, None]) * scale
    se[~(se > 0)] = np.nan
    return {
        "series": np.arange(count).repeat(len(names)),
        "term": np.tile(np.array(names, object), count),
        "coef": coefficients.ravel(),
        "se": se.ravel(),
        "p": 2 * scipy.special.stdtr(residual_df[:, None], -np.abs(coefficients / se)).ravel(),
    }
