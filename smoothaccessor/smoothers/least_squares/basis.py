"""Linear least squares on an intercept and given functions of x, solved as in `reduction.py`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .. import terms
from ..base import FamilyName, Fit, Smoother, Table
from ..batch import Batch, Floats, Ints, Points, Predictor, frozen
from ..partitions import Extent, Partitionable, PartitionPlan
from ..repeats import repeats
from . import power_basis
from .design import Design, columns_of, ends_of
from .fit import LeastSquaresFit
from .partitions import SummedFactors
from .reduction import Reduced, reduce_rows

Function = Callable[[Floats], Any]


@dataclass(frozen=True, kw_only=True, repr=False)
class Basis(Smoother, Partitionable):
    """Fit an intercept and given functions of x by weighted least squares.

    Minimises ``sum(w * (y - c0 - c1 * f1(x) - c2 * f2(x) - ...)**2)``.

    Parameters
    ----------
    functions : list of callables
        Each maps an array of floats to as many numbers, element by element, and must be finite at the
        observations. It gets x as given; on a time axis, in `time_unit` since 1970. Only named, importable
        functions survive the standard `pickle`; dask takes lambdas too.
    robust : bool or int, default False
        Passes of bisquare reweighting, which discount outliers. True is three.
    family : {"gaussian", "poisson", "binomial", "gamma"}, default "gaussian"
        Fit counts or positive amounts on a log scale, or proportions on a logit scale.

    See Also
    --------
    Polynomial : Powers of x, with derivatives.

    Notes
    -----
    Functions that repeat one another do no harm: a value or a coefficient that the data leave open is NaN.
    `coefficients()` calls each function by its name, or `f1`, `f2`... by its position if it has no name of
    its own. There are no derivatives, since those of the functions are unknown.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> import smoothaccessor
    >>> x = np.arange(10.0)
    >>> wave = pd.Series(5 + 2 * np.sin(x), index=x)
    >>> wave.smooth.basis(functions=[np.sin, np.cos], at=[np.pi / 2]).round(6).tolist()
    [7.0]
    """

    functions: Sequence[Function]
    robust: bool | int = False
    family: FamilyName = "gaussian"

    is_sum_of_terms = True
    tables: ClassVar = power_basis.TABLES

    def __post_init__(self) -> None:
        super().__post_init__()
        functions = tuple(self.functions) if isinstance(self.functions, Iterable) else None
        if functions is None or not all(map(callable, functions)):
            raise TypeError(
                f"functions must be a list of callables, such as [np.sin, np.cos]; got {self.functions!r}."
            )
        object.__setattr__(self, "functions", functions)

    @property
    def takes_x_as_given(self) -> bool:
        return True

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:
        if derivative:
            raise ValueError(
                f"basis cannot give derivative={derivative}, because it does not know the derivatives of its "
                "functions. Differentiate the terms of coefficients(), or use polynomial or a spline."
            )

    def coefficient_terms(self, predictors: Sequence[Predictor]) -> tuple[str, ...]:
        return _terms(self.functions, predictors)

    def fit(self, batch: Batch) -> Fit:
        return self._solve(batch, reduce_rows(batch, GivenFunctions.of(batch, self.functions)))

    def partition_plan(self, extent: Extent) -> PartitionPlan:
        return SummedFactors(partial(GivenFunctions.of, functions=self.functions), self._solve, extent)

    def _solve(self, batch: Batch, data: Reduced) -> Fit:
        assert isinstance(data.design, GivenFunctions)
        if not np.isfinite(data.column_weight).all():
            data.design.refuse_non_finite(batch)
        return BasisFit.solve(batch, data)


@dataclass(frozen=True, eq=False)
class GivenFunctions(Design):
    """The intercept, and each function as `(f(x) - centre) / scale`, to keep its digits in range."""

    functions: Sequence[Function]
    centres: Floats
    """A row for each function and a column for each series."""
    scales: Floats

    @classmethod
    def of(cls, batch: Batch, functions: Sequence[Function]) -> "GivenFunctions":
        ends = frozen(np.concatenate(ends_of(batch)))
        centres, scales = np.empty((2, len(functions), batch.n_series))
        for position, function in enumerate(functions):
            values = _call(function, position, ends)
            _check_elementwise(function, position, ends, values)
            first, last = np.nan_to_num(values, posinf=0, neginf=0).reshape(2, -1)
            centres[position] = np.where(abs(last - first) < abs(first) / 2, first, 0)
            largest = np.maximum(abs(first), abs(last))
            scales[position] = np.where(largest > 0, np.maximum(largest, 1e-100), 1)
        width = len(functions) + 1
        columns = columns_of(np.full(batch.n_series, width), width, "Give fewer functions.")
        return cls(columns, width, repeats(batch.offsets, batch.x, batch.w), functions, centres, scales)

    def at(self, points: Points, series: Ints, derivative: int) -> tuple[Floats, Ints]:
        values = np.empty((self.width, len(points.x)))
        values[0] = 1
        spread = points.per_row if len(series) > 1 else np.asarray
        for position, function in enumerate(self.functions):
            row = values[position + 1]
            np.subtract(_call(function, position, points.x), spread(self.centres[position, series]), out=row)
            row *= spread(1 / self.scales[position, series])
            row[np.isinf(row)] = np.nan
        return values, np.zeros(len(points.x), np.int64)

    def refuse_non_finite(self, batch: Batch) -> None:
        """Say which function spoilt the fit, and where if the batch shows it."""
        for position, function in enumerate(self.functions):
            for x in batch.x[~np.isfinite(_call(function, position, batch.x))][:1]:
                raise ValueError(
                    f"{_label(function, position)} is not finite at the observation x = {x:g}. "
                    "Leave such rows out, or change the function."
                )
        raise ValueError("One of functions is not finite, or too large to square, at some observation.")


class BasisFit(LeastSquaresFit):
    design: GivenFunctions

    def table(self, name: str) -> Table:
        design, n_series = self.design, self.batch.n_series
        # Each reported coefficient is a combination of the fitted ones, as a value of the curve is.
        contrasts = np.zeros((design.width, n_series, design.width))
        contrasts[0, :, 0] = 1
        contrasts[1:, :, 0] = -design.centres / design.scales
        for position, scales in enumerate(design.scales, 1):
            contrasts[position, :, position] = 1 / scales
        series = np.arange(n_series).repeat(design.width)

        def combine(fit: Self) -> Floats:
            coefficients = fit.combinations(contrasts.reshape(design.width, -1))
            coefficients[:: design.width] += fit.scaling.level
            return coefficients

        spelt = np.array(_terms(design.functions, self.batch.predictors), object)
        return {"term": np.tile(spelt, n_series)} | self.with_variance(combine, series)


def _terms(functions: Sequence[Function], predictors: Sequence[Predictor]) -> tuple[str, ...]:
    return "1", *(f"{name}({terms.variable(predictors[0].name)})" for name in _names(functions))


def _call(function: Function, position: int, x: Floats) -> Floats:
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(function(x.copy()))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{_label(function, position)} failed on an array of floats: {error}. It gets many x at "
            "once, so use np.sin rather than math.sin, and np.where rather than if."
        ) from error
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{_label(function, position)} must return real numbers; it gave {values.dtype}.")
    if values.shape != x.shape:
        raise ValueError(
            f"{_label(function, position)} must return one number for each x; for {len(x)} it gave the shape "
            f"{values.shape}. List each column as a function of its own. The intercept is added for you."
        )
    return values.astype(float, copy=False)


def _check_elementwise(function: Function, position: int, x: Floats, values: Floats) -> None:
    """Catch the likes of `x - x.mean()`, which would change from one block of rows to the next."""
    for row in 0, len(x) - 1:
        together, alone = float(values[row]), float(_call(function, position, x[row : row + 1])[0])
        size = np.abs(values[np.isfinite(values)]).max(initial=0)
        if np.isnan(alone) != np.isnan(together) or abs(alone - together) > 1e-6 * size:
            raise ValueError(
                f"{_label(function, position)} must treat each x on its own, but its value at {x[row]:g} "
                "depends on the others. Work out a mean or a range beforehand, and use that number."
            )


def _label(function: Function, position: int) -> str:
    return f"functions[{position}] ({getattr(function, '__name__', type(function).__name__)})"


def _names(functions: Sequence[Function]) -> list[str]:
    own = [getattr(function, "__name__", "") for function in functions]
    positional = [f"f{position}" for position in range(1, len(own) + 1)]
    return [
        name if name.isidentifier() and (own + positional).count(name) == 1 else fallback
        for name, fallback in zip(own, positional, strict=True)
    ]
