"""Polynomial regression: least squares in the basis of `newton.py`, restated in powers of x on request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import scipy

from ..base import FamilyName, Fit, Smoother, Table
from ..batch import Batch, Floats, Points
from ..partitions import Extent, Partitionable, PartitionPlan
from ..settings import check_integer
from . import power_basis
from .banded import Equations, factorise
from .design import Design, ends_of
from .fit import LeastSquaresFit
from .newton import NewtonBasis
from .partitions import SummedFactors, unit_batch
from .reduction import Reduced, reduce_rows


@dataclass(frozen=True, kw_only=True, repr=False)
class Polynomial(Smoother, Partitionable):
    """Fit a polynomial by weighted least squares.

    Minimises ``sum(w * (y - f(x))**2)`` over the polynomials `f` of a given degree, as R's
    ``lm(y ~ poly(x, degree))`` does. The basis adapts to the data, so high degrees stay accurate on
    timestamps and on clustered x.

    Parameters
    ----------
    degree : int, default 1
        The highest power, from 0 (the weighted mean) to 100. A series with too few distinct x gets the
        highest degree that they support, and its `status` says so.
    robust : bool or int, default False
        Passes of bisquare reweighting, which discount outliers. True is three.
    family : {"gaussian", "poisson", "binomial", "gamma"}, default "gaussian"
        Fit counts or positive amounts on a log scale, or proportions on a logit scale.

    See Also
    --------
    RegressionSpline : Polynomial pieces, which bend more safely.

    Notes
    -----
    Every observation moves the whole curve, and high degrees swing at the ends. Beyond a cubic, a spline
    usually serves better.

    Examples
    --------
    >>> import pandas as pd
    >>> import smoothaccessor
    >>> squares = pd.Series([1.0, 4.0, None, 16.0, 25.0], index=[1, 2, 3, 4, 5])
    >>> squares.smooth.polynomial(degree=2).round(6).tolist()
    [1.0, 4.0, 9.0, 16.0, 25.0]
    """

    degree: int = 1
    robust: bool | int = False
    family: FamilyName = "gaussian"

    is_sum_of_terms = True
    tables: ClassVar = power_basis.TABLES

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("degree", self.degree, 0, 100)

    def fit(self, batch: Batch) -> Fit:
        return self._solve(batch, reduce_rows(batch, NewtonBasis.of(batch, self.degree)))

    def partition_plan(self, extent: Extent) -> PartitionPlan:
        return _OwnNodes(partial(NewtonBasis.of, degree=self.degree), self._solve, extent)

    def _solve(self, batch: Batch, data: Reduced) -> Fit:
        return PolynomialFit.solve(batch, data, degree=self.degree)


@dataclass(frozen=True, eq=False)
class PolynomialFit(LeastSquaresFit):
    degree: int
    """The degree that was asked for."""

    def report(self) -> Table:
        is_lowered = self.design.sizes <= self.degree
        return {"status": np.where(is_lowered, "too few distinct x", "ok").astype(object)}

    def table(self, name: str) -> Table:
        return self.powers_about(power_basis.origins(*ends_of(self.batch), self.design.sizes - 1))

    def powers_about(self, origin: Floats) -> Table:
        """Return the table of coefficients, with each series' x counted from a given origin."""
        points, degree = Points(origin, np.arange(len(origin) + 1)), self.design.width - 1
        series, powers = np.nonzero(np.arange(degree + 1) < self.design.sizes[:, None])
        name = self.batch.predictors[0].name
        spelt = power_basis.spelt(power_basis.power_term, name, origin[series], powers)
        return {"term": spelt} | self.with_variance(
            lambda fit: power_basis.taylor(fit, points, degree)[series, powers], series
        )


class _OwnNodes(SummedFactors):
    """Each partition takes nodes from its own rows. The whole series takes its nodes from among those."""

    def _design(self, observed: Batch) -> Design:
        return self.design_of(observed)

    def _add_up(self, parts: Sequence[Reduced]) -> Reduced:
        design = self.design_of(unit_batch(np.sort(np.concatenate([_nodes(part).x for part in parts]))))
        equations = Equations.stack([_restated(part, design) for part in parts])
        factor = factorise(equations, design.columns, np.sum([part.factor.rss for part in parts], axis=0))
        column_weight = (equations.weight @ equations.entries**2)[: design.columns[-1]]
        return Reduced(design, parts[0].scaling, factor, column_weight)


def _nodes(part: Reduced) -> Points:
    assert isinstance(part.design, NewtonBasis)
    return Points(part.design.nodes[0, : part.design.columns[-1]], part.design.columns)


def _restated(part: Reduced, design: Design) -> Equations:
    """Write a partition's equations in another basis, by way of the values of both at its nodes."""
    nodes, size = _nodes(part), part.design.columns[-1]
    own, other = (basis.at(nodes, np.zeros(1, np.int64), 0)[0].T for basis in (part.design, design))
    conversion = scipy.linalg.solve_triangular(own[:, :size], other, lower=True)
    triangle = sum(np.diag(part.factor.upper[: size - place, place], place) for place in range(size))
    return replace(part.factor.equations(), entries=triangle @ conversion, first=np.zeros(size, np.int64))
