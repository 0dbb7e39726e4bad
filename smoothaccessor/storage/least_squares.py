"""The stored form of a polynomial, a given basis, a regression spline or a P-spline.

The curve is `level + magnitude * sum(coefficients * basis(x))`. The coefficients' precision is a banded
`U' D U`, with a unit diagonal in U. After robust or quantile passes their covariance is a sandwich, which is
held as the difference of the inverses of two such matrices.
"""

from typing import Any

import numpy as np

from ..smoothers.base import Fit
from ..smoothers.batch import Batch, Flags, Points, frozen, offsets_of
from ..smoothers.least_squares.banded import Factor
from ..smoothers.least_squares.basis import Basis, BasisFit, GivenFunctions
from ..smoothers.least_squares.bsplines import BSplines, PeriodicBSplines
from ..smoothers.least_squares.design import Design
from ..smoothers.least_squares.fit import LeastSquaresFit
from ..smoothers.least_squares.knots import KnottedSplines
from ..smoothers.least_squares.newton import NewtonBasis
from ..smoothers.least_squares.polynomial import Polynomial, PolynomialFit
from ..smoothers.least_squares.pspline import PSpline, PSplineFit
from ..smoothers.least_squares.reduction import Scaling
from ..smoothers.least_squares.regression_spline import RegressionSpline, RegressionSplineFit
from ..smoothers.repeats import repeats
from .columns import Ragged

Method = Polynomial | Basis | RegressionSpline | PSpline
_SANDWICH = ("sandwich_plus", "sandwich_minus")


def store(fit: LeastSquaresFit) -> dict[str, Any]:
    by_coefficient = {
        "coefficients": fit.coefficients,
        "data_weights": fit.column_weight,
        "precision_band": fit.factor.upper[:, 1:],
        "precision_diagonal": fit.factor.pivot,
    }
    if len(fit.factors) > 1:
        for name, (multiple, factor) in zip(_SANDWICH, fit.factors, strict=True):
            by_coefficient[f"{name}_band"] = factor.upper[:, 1:]
            by_coefficient[f"{name}_diagonal"] = factor.pivot / abs(multiple)
    sizes, scaling = fit.design.sizes, fit.scaling
    return {
        "level": scaling.level,
        "magnitude": scaling.magnitude,
        "total_weight": scaling.total_weight,
        **{name: Ragged(sizes, values) for name, values in by_coefficient.items()},
        **_store_basis(fit.design),
    }


def restore(method: Method, named: dict[str, Any], batch: Batch) -> Fit:
    coefficients, precision = named["coefficients"], _factor(named, "precision")
    design = _restore_basis(method, named, batch, precision.upper.shape[1])
    scaling = Scaling(named["total_weight"], named["level"], named["magnitude"])
    common = batch, design, scaling, named["data_weights"].values, None, precision, coefficients.values
    fit: LeastSquaresFit
    if isinstance(method, Polynomial):
        fit = PolynomialFit(*common, degree=method.degree)
    elif isinstance(method, Basis):
        fit = BasisFit(*common)
    elif isinstance(method, RegressionSpline):
        assert isinstance(design, KnottedSplines)
        fit = RegressionSplineFit(batch, design, *common[2:], multiplicity=method.multiplicity)
    else:
        fit = PSplineFit(*common, segments=named["knots"].sizes - 2 * method.degree - 1, bounds=method.bounds)
    if "sandwich_plus_band" in named:
        plus, minus = _SANDWICH
        vars(fit)["factors"] = [(1.0, _factor(named, plus)), (-1.0, _factor(named, minus, np.inf))]
    else:
        vars(fit)["factors"] = [(1.0, precision)]
    return fit


def _factor(named: dict[str, Any], name: str, multiple: float = 1.0) -> Factor:
    """A series that lacks this factor gets a multiple of the plain precision."""
    band, diagonal = named["precision_band"], named["precision_diagonal"]
    above = named[f"{name}_band"].otherwise(band)
    pivot = named[f"{name}_diagonal"].otherwise(Ragged(diagonal.sizes, multiple * diagonal.values))
    upper = np.column_stack([np.ones(len(above)), above])
    return Factor(band.offsets, upper, pivot, np.zeros(len(pivot)), np.full(len(band.sizes), np.nan))


def _store_basis(design: Design) -> dict[str, Any]:
    if isinstance(design, NewtonBasis):
        return {"nodes": design.nodes, "node_scales": design.scales}
    if isinstance(design, GivenFunctions):
        return {"function_centres": design.centres.T, "function_scales": design.scales.T}
    assert isinstance(design, BSplines)
    named = {
        "knots": Ragged(design.knots.sizes, design.knots.x),
        "knot_origin": design.origin,
        "domain": np.column_stack([design.low, design.high]),
    }
    if isinstance(design, KnottedSplines):
        named["breaks"] = Ragged(design.breaks.sizes, design.breaks.x)
        named["determined"] = np.tile([-np.inf, np.inf], (len(design.low), 1))
        if design.known_from is not None and design.known_until is not None:
            named["determined"] = np.column_stack([design.known_from, design.known_until])
    return named


def _restore_basis(method: Method, named: dict[str, Any], batch: Batch, width: int) -> Design:
    columns = named["coefficients"].offsets
    if isinstance(method, Polynomial):
        same = _same_design(batch, named, "nodes", "node_scales")
        return NewtonBasis(columns, width, same, named["nodes"], named["node_scales"])
    if isinstance(method, Basis):
        same = _same_design(batch, named, "function_centres", "function_scales")
        centres, scales = named["function_centres"].T, named["function_scales"].T
        return GivenFunctions(columns, width, same, method.functions, centres, scales)
    is_periodic, (low, high) = method.period is not None, named["domain"].T
    splines: dict[str, Any] = {
        "columns": columns,
        "width": method.degree * (1 + is_periodic) + 1,
        "same_design": _same_design(batch, named, *named.keys() & {"knots", "domain", "determined"}),
        "degree": method.degree,
        "knots": Points(named["knots"].values, named["knots"].offsets),
        "origin": named["knot_origin"],
        "low": low,
        "high": high,
    }
    if isinstance(method, PSpline):
        return (PeriodicBSplines if is_periodic else BSplines)(**splines, is_straight_outside=True)
    breaks, (start, stop) = Points(named["breaks"].values, named["breaks"].offsets), named["determined"].T
    return KnottedSplines(
        **splines, is_straight_outside=method.natural, breaks=breaks, known_from=start, known_until=stop
    )


def _same_design(batch: Batch, named: dict[str, Any], *names: str) -> Flags:
    """Mark the series that have the rows and the basis of the one before, and so share its values."""
    same = repeats(batch.offsets, batch.x, among=np.diff(named["coefficients"].sizes, prepend=-1) == 0)
    for column in map(named.__getitem__, names):
        if isinstance(column, Ragged):
            same = repeats(column.offsets, column.values, among=same)
        else:
            same = repeats(offsets_of(np.full(len(column), column.shape[1])), column.ravel(), among=same)
    return frozen(same)
