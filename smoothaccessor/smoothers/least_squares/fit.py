"""The fit that polynomials, given bases, regression splines and P-splines all return."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Self

import numpy as np

from ..base import Fit, Table
from ..batch import Batch, Flags, Floats, Ints, Points, frozen
from ..compiled import compiled
from ..limits import check_size
from ..records import Record, cached_property
from ..repeats import repeats
from .banded import Equations, Factor
from .design import MAX_RUN, Block, Design, map_blocks, positions_within, run_length
from .reduction import Reduced, Scaling, reduce_rows
from .uncertainty import LOOSE_VALUE, Covariance, NullSpace

DIFFERENCE_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class LeastSquaresFit(Record, Fit):
    """Minimises the weighted squared residuals of a design, plus those of a penalty's equations."""

    batch: Batch
    design: Design
    scaling: Scaling
    column_weight: Floats
    penalty: Equations | None
    factor: Factor
    coefficients: Floats
    """In the units of `scaling`."""

    @classmethod
    def solve(
        cls,
        batch: Batch,
        data: Reduced,
        penalty: Equations | None = None,
        same_design: Flags | None = None,
        **fields: object,
    ) -> Self:
        """Solve for the coefficients. `same_design` marks series that repeat a design and its penalty."""
        factor = data.factor if penalty is None else data.factor.joined(penalty, same_design)
        return cls(
            batch,
            data.design,
            data.scaling,
            data.column_weight,
            penalty,
            factor,
            factor.solve(),
            **fields,
        )

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        return self._values(points, derivative, self._null_space)

    def fitted(self) -> Floats:
        # A value at an observation that has weight is always determined.
        all_weigh = self.batch.w is self.batch.given_w or self.batch.w.all()
        return self._values(self.batch, 0, None if all_weigh else self._null_space)

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        same_design, variance = self._same_design_at(points), np.zeros(len(points.x))
        with np.errstate(over="ignore", invalid="ignore"):
            for multiple, covariance in self._covariances:
                variance += multiple * covariance.at(self.design, points, same_design, derivative)
            variance = np.maximum(variance, 0) / points.per_row(self.scaling.total_weight)
        if self._null_space.is_deficient.any():
            variance[np.isnan(self.evaluate(points, derivative))] = np.nan
        return variance

    def mean_square(self) -> Floats:
        """Count the penalty in with the residuals, which spares a pass over the rows."""
        scaling = self.scaling
        return self.factor.rss * scaling.magnitude**2 * scaling.total_weight / self.batch.sizes

    def df(self) -> Floats:
        """Count the coefficients that the data determine, if each equation of the penalty fixes one."""
        df = self.design.sizes.astype(float)
        if self.penalty is not None:
            df -= np.diff(np.sort(self.penalty.first).searchsorted(self.design.columns))
        if self._null_space.is_deficient.any():
            df = np.where(self._null_space.is_deficient, self.batch.total(self.leverages()).round(), df)
        return df

    def leverages(self, factor: Factor | None = None) -> Floats:
        """Return the diagonal of the hat matrix, or that which another factor of this design would give."""
        covariance = Covariance.of(factor or self.factor, self.design)
        shares = self.batch.w / self.batch.per_row(self.scaling.total_weight)
        return shares * covariance.at(self.design, self.batch, self.design.same_design)

    def combinations(self, contrasts: Floats) -> Floats:
        """Return linear combinations of the coefficients, one to a column and equally many to a series."""
        n_series, size, design = self.batch.n_series, contrasts.shape[1], self.design
        offsets = frozen(np.arange(0, size + 1, size // n_series))
        block = Block(
            rows=slice(0, size),
            series=slice(0, n_series),
            offsets=offsets,
            columns=design.columns,
            same_design=frozen(np.zeros(n_series, bool)),
            value_offsets=offsets[:-1],
            values=contrasts,
            first=np.zeros(size, np.int64),
        )
        result = np.empty(size)
        self._fill(block, frozen(np.zeros(n_series)), self._null_space, result)
        return result

    @cached_property
    def _null_space(self) -> NullSpace:
        return NullSpace.of(self.factor, self.column_weight)

    def with_variance(self, combine: Callable[[Self], Floats], series: Ints) -> Table:
        """Return some linear combinations of the coefficients, each of one series, and their variance."""
        place, scaling = positions_within(self.design.sizes), self.scaling
        unit = replace(scaling, level=np.zeros(len(scaling.level)), magnitude=scaling.total_weight**-0.5)
        # Each coefficient's share of the variance takes a pass over all of them.
        request, cure = f"Finding the errors of {place.max() + 1} coefficients", "Give a smaller df."
        check_size(request, cure, errors=place.max() + 1)
        coef = combine(self)
        variance = np.zeros(len(coef))
        for (multiple, factor), source in product(self.factors, range(place.max() + 1)):
            root = factor.solve((place == source) / np.sqrt(factor.pivot))
            with np.errstate(over="ignore", invalid="ignore"):
                variance += multiple * combine(replace(self, coefficients=root, scaling=unit)) ** 2
        return {"series": series, "coef": coef, "variance": np.maximum(variance, 0)}

    @cached_property
    def _covariances(self) -> list[tuple[float, Covariance]]:
        return [(multiple, Covariance.of(factor, self.design)) for multiple, factor in self.factors]

    @cached_property
    def factors(self) -> list[tuple[float, Factor]]:
        """Return the multiples of factors whose inverses add up to the covariance of the coefficients.

        Under changed weights it is the sandwich inv(A) M inv(A), where A is made of `w` and M of
        `w**2 / given_w`, each with the penalty. That is the derivative of -inv(A + t M) at t = 0.
        """
        batch = self.batch
        if np.array_equal(batch.w, batch.given_w):
            return [(1.0, self.factor)]
        change = batch.w / batch.given_w
        step = DIFFERENCE_STEP / max(change.max(), 1)
        return [(-0.5 / t, self._perturbed_factor(t, change)) for t in (-step, step)]

    def _perturbed_factor(self, step: float, change: Floats) -> Factor:
        perturbed = self.batch.reweighted(self.batch.w * (1 + step * change))
        same_design = repeats(perturbed.offsets, perturbed.w, among=self.design.same_design)
        factor = reduce_rows(perturbed, self.design.sharing(same_design), self.scaling).factor
        return factor if self.penalty is None else factor.joined(self.penalty.reweighted(1 + step))

    def _same_design_at(self, points: Points) -> Flags:
        if points is self.batch:
            return self.design.same_design
        return repeats(points.offsets, points.x, among=self.design.same_design)

    def _values(self, points: Points, derivative: int, null_space: NullSpace | None) -> Floats:
        result = np.empty(len(points.x))
        level = frozen(np.zeros(points.n_series)) if derivative else self.scaling.level
        fill = partial(self._fill, level=level, null_space=null_space, result=result)
        map_blocks(fill, self.design, points, self._same_design_at(points), derivative)
        return result

    def _fill(self, block: Block, level: Floats, null_space: NullSpace | None, result: Floats) -> None:
        out, series = result[block.rows], block.series
        _combine(block, self.coefficients, self.scaling.magnitude[series], level[series], out)
        if null_space is not None and null_space.is_deficient[series].any():
            out[_is_undetermined(block, null_space)] = np.nan


def _is_undetermined(block: Block, null_space: NullSpace) -> Flags:
    one, zero = frozen(np.ones(len(block.value_offsets))), frozen(np.zeros(len(block.value_offsets)))
    size, moved = np.empty(block.offsets[-1]), np.empty((len(null_space.moves), block.offsets[-1]))
    _combine(block._replace(values=abs(block.values)), null_space.unit, one, zero, size)
    for move, out in zip(null_space.moves, moved, strict=True):
        _combine(block, move, one, zero, out)
    return abs(moved).max(axis=0) > LOOSE_VALUE * size


def _combine(block: Block, coefficients: Floats, scale: Floats, level: Floats, out: Floats) -> None:
    _combine_runs(
        block.values,
        block.first,
        block.value_offsets,
        block.offsets,
        block.columns,
        coefficients,
        scale,
        level,
        out,
    )


@compiled
def _combine_runs(
    values: Floats,
    first: Ints,
    value_offsets: Ints,
    offsets: Ints,
    columns: Ints,
    coefficients: Floats,
    scale: Floats,
    level: Floats,
    out: Floats,
) -> None:
    """Write `level + scale * (values . coefficients)` at each point."""
    for series in range(len(value_offsets)):
        row, end, n_functions = offsets[series], offsets[series + 1], columns[series + 1] - columns[series]
        own_scale, own_level = scale[series], level[series]
        while row < end:
            start = value_offsets[series] + row - offsets[series]
            size = run_length(first, start, min(end - row, MAX_RUN), n_functions <= len(values))
            source, destination, run = np.uint64(start), np.uint64(row), range(np.uint64(size))
            for index in run:
                out[destination + index] = 0.0
            for place in range(min(len(values), n_functions)):
                coefficient = coefficients[columns[series] + first[start] + place]
                for index in run:
                    out[destination + index] += coefficient * values[place, source + index]
            for index in run:
                out[destination + index] = own_level + own_scale * out[destination + index]
            row += size
