"""The terms of a model, for series whose terms have equal sizes; and the cross-products of its rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate as running_totals
from itertools import pairwise

import numpy as np

from ..batch import Batch, Flags, Floats, Ints, Points, frozen
from ..records import PicklesFields, cached_property
from ..repeats import repeats
from ..threads import Result, parallel_map, spans
from .basis import Basis, Shape
from .cross_products import PHI_GRID, CrossProducts, Workspace, accumulate, link_neighbours
from .margins import CONSTANT, Margin
from .matrices import padded
from .phases import MIN_ROWS, Phases, season_products
from .reml import Prior
from .seasons import Season, phase_of

TASK_WORK = 1 << 19
"""About how many rows times their nonzero columns one task of a thread takes from a long series."""


@dataclass(frozen=True, eq=False)
class Term:
    """A margin, or the tensor product of two.

    A product has a variance for each pair of theirs (Wood et al. 2013).
    """

    name: str
    inner: Margin
    outer: Margin = CONSTANT
    first_variance: int = 0
    """Where its variances stand among all that a smoother may have."""

    @property
    def size(self) -> int:
        return self.outer.transform.shape[2] * self.inner.transform.shape[2]

    @property
    def width(self) -> int:
        """Its number of columns in `basis`."""
        return self.outer.transform.shape[1] * self.inner.transform.shape[1]

    @property
    def transform(self) -> Floats:
        if self.outer.shape is Shape.CONSTANT:
            return self.inner.transform
        product = self.outer.transform[:, :, None, :, None] * self.inner.transform[:, None, :, None, :]
        return product.reshape(len(product), self.width, self.size)

    @property
    def priors(self) -> list[Floats]:
        if self.outer.shape is Shape.CONSTANT:
            return list(self.inner.priors)
        products = (a[:, :, None] * b[:, None, :] for a in self.outer.priors for b in self.inner.priors)
        return [product.reshape(len(product), self.size) for product in products]


INTERCEPT = Term("intercept", CONSTANT)


@dataclass(frozen=True, eq=False)
class Design(PicklesFields):
    """One or more designs of the same sizes. Coefficients follow `blocks`, and the first is the intercept."""

    terms: tuple[Term, ...]
    seasons: tuple[Season, ...]
    count: int
    time: int | None = None
    """The predictor along which the noise is AR(1), if it is."""
    steps: Floats | None = None
    """Of time, in each design."""

    @property
    def blocks(self) -> tuple[Term | Season, ...]:
        return self.terms + self.seasons

    @cached_property
    def slices(self) -> list[slice]:
        """The coefficients of each of `blocks`."""
        return [
            slice(*ends) for ends in pairwise(running_totals((each.size for each in self.blocks), initial=0))
        ]

    @property
    def size(self) -> int:
        return self.slices[-1].stop

    @cached_property
    def variance_slots(self) -> list[int]:
        return [block.first_variance + index for block in self.blocks for index in range(len(block.priors))]

    def prior(self) -> Prior:
        count = len(self.variance_slots)
        shapes, partners = np.zeros((self.count, count, self.size)), np.arange(self.size, dtype=np.int64)
        pairs = partners[self.size - self.basis.dense :].reshape(-1, 2)
        pairs[:] = pairs[:, ::-1]
        prior = Prior(shapes, np.empty((count, 2), np.int64), np.ones(self.size, bool), partners)
        owned = (
            (own, shape)
            for block, own in zip(self.blocks, self.slices, strict=True)
            for shape in block.priors
        )
        for index, (own, shape) in enumerate(owned):
            prior.shapes[:, index, own], prior.spans[index], prior.is_fixed[own] = (
                shape,
                (own.start, own.stop),
                False,
            )
        return prior

    @cached_property
    def basis(self) -> Basis:
        parameters: list[Floats] = []

        def add(values: Floats) -> int:
            parameters.append(np.broadcast_to(values, (self.count, values.shape[1])))
            return sum(each.shape[1] for each in parameters[:-1])

        # The inputs after the predictors are counted from the end, in the order of `inputs`.
        extra = iter(range(-len(self._cyclic_margins) - len(self.seasons), 0))
        margins = [
            (
                each.shape,
                next(extra) if each.cycle else each.predictor,
                add(each.parameters),
                each.transform.shape[1],
            )
            for term in self.terms
            for each in (term.outer, term.inner)
        ]
        firsts = running_totals((len(each.harmonics) for each in self.seasons), initial=0)
        seasons = [
            (
                next(extra),
                each.predictor,
                add(each.parameters),
                first,
                len(each.harmonics),
                each.drifting,
                each.cosines,
            )
            for each, first in zip(self.seasons, firsts, strict=False)
        ]
        dense = sum(each.size for each in self.seasons)
        columns = list(running_totals((term.width for term in self.terms), initial=dense))
        runs = [_run_length(term.inner) for term in self.terms for _ in range(_run_length(term.outer))]
        return Basis(
            np.array(margins, np.int64).reshape(-1, 2, 4),
            np.array(columns, np.int64),
            np.array(runs, np.int64),
            np.array(seasons, np.int64).reshape(-1, 7),
            np.concatenate([np.empty(0, np.int64), *(each.harmonics for each in self.seasons)]),
            np.ascontiguousarray(np.concatenate(parameters, axis=1)),
            dense,
            # Runs are read as four columns, however short, and the dense columns in whole blocks.
            max(columns[-1] + 3, padded(dense)),
        )

    def inputs(self, x: Floats) -> Floats:
        """Return the predictors, followed by the phases of the cyclic margins and of the seasons."""
        columns = x if x.ndim > 1 else x[:, None]
        phases = [
            each.cycle.length * phase_of(each.cycle, columns[:, each.predictor])
            for each in self._cyclic_margins
            if each.cycle
        ]
        phases += [phase_of(each.cycle, columns[:, each.predictor]) for each in self.seasons]
        return frozen(np.column_stack([columns, *phases]) if phases else columns)

    def to_columns(self, coefficients: Floats, design_of: Ints) -> Floats:
        """Map the last axis of an array by (series, any, coefficient) to the columns of `basis`."""
        result = np.zeros((*coefficients.shape[:2], self.basis.width))
        result[..., : self.basis.dense] = coefficients[..., self.size - self.basis.dense :]
        for own, columns, transform in self._transforms():
            each = transform if len(transform) == 1 else transform[design_of]
            result[..., columns] = coefficients[..., own] @ each.swapaxes(1, 2)
        return result

    def _from_columns(self, sums: Floats, design_of: Ints | slice) -> Floats:
        """Apply the transpose of `to_columns`."""
        result = np.empty((*sums.shape[:2], self.size))
        result[..., self.size - self.basis.dense :] = sums[..., : self.basis.dense]
        for own, columns, transform in self._transforms():
            each = transform if len(transform) == 1 else transform[design_of]
            result[..., own] = sums[..., columns] @ each
        return result

    def _gram_from_columns(self, half: Floats) -> Floats:
        """Map both sides of `half + half.T`. The products among dense columns need no mapping."""
        (count, kinds), dense = half.shape[:2], self.basis.dense
        gram, sparse, among_dense = (
            np.empty((count, kinds, self.size, self.size)),
            self.size - dense,
            half[..., :dense, :dense],
        )
        np.add(among_dense, among_dense.swapaxes(2, 3), out=gram[..., sparse:, sparse:])
        rows = half[..., dense:, :] + half[..., dense:].swapaxes(2, 3)
        rows = self._from_columns(rows.reshape(count, -1, self.basis.width), slice(None))
        rows = rows.reshape(count, kinds, -1, self.size)
        for own, columns, transform in self._transforms():
            gram[..., own, :] = (
                transform.swapaxes(1, 2)[:, None] @ rows[..., columns.start - dense : columns.stop - dense, :]
            )
        gram[..., sparse:, :sparse] = gram[..., :sparse, sparse:].swapaxes(2, 3)
        return gram

    def cross_products(self, batch: Batch, is_leader: Flags, centres: Floats) -> CrossProducts:
        """Sum over the rows, with each series' centre taken from its y. Each leader begins another design."""
        if self.time is not None and batch.x.ndim > 1:
            batch = _in_time_order(batch, self.time)
        leading, basis = batch.of_series(is_leader), self.basis
        inputs, leaders = self.inputs(leading.x), np.append(np.flatnonzero(is_leader), batch.n_series)
        weights, log_det = leading.w[None], np.zeros((self.count, len(PHI_GRID)))
        if self.steps is not None:
            weights, log_det = link_neighbours(inputs[:, self.time], leading.w, leading.offsets, self.steps)
        design_of, kinds, width = is_leader.cumsum() - 1, len(weights), basis.width

        phases = self._phases(inputs, leading)
        by_row = basis._replace(seasons=basis.seasons[:0], dense=0) if phases else basis

        def add_up(part: tuple[int, int]) -> CrossProducts:
            shapes = (
                (self.count, kinds, width, width),
                (batch.n_series, kinds, width),
                (batch.n_series, kinds),
            )
            sums = CrossProducts(design_of, np.zeros(0), np.zeros((0, 0)), *map(np.zeros, shapes))
            rows = inputs, frozen(weights), leading.offsets, batch.y, batch.offsets, frozen(centres)
            accumulate(by_row, leaders, *rows, part, Workspace.of(by_row), sums)
            return sums

        sums = reduce(CrossProducts.plus, self.map_parts(add_up, batch, 1 if phases else 8))
        for design, own in enumerate(phases):
            rows = slice(*leading.offsets[design : design + 2])
            series, dense = slice(*leaders[design : design + 2]), slice(basis.dense)
            y = batch.y[slice(*batch.offsets[leaders[design : design + 2]])].reshape(-1, len(own.group))
            sums.gram[design, :, dense], sums.moments[series, :, dense] = season_products(
                basis, design, own, inputs[rows], frozen(weights[:, rows]), y - centres[series, None]
            )
            sums.gram[design, :, dense, dense] /= 2
        gram, moments = self._gram_from_columns(sums.gram), self._from_columns(sums.moments, design_of)
        return CrossProducts(design_of, leading.total(leading.w > 0), log_det, gram, moments, sums.squares)

    def _phases(self, inputs: Floats, leading: Points) -> list[Phases]:
        """Return those of each design, if all are long and have few."""
        if not self.seasons or leading.sizes.min() < MIN_ROWS:
            return []
        phases = []
        for start, stop in pairwise(leading.offsets):
            if (own := Phases.of(inputs[start:stop, -len(self.seasons) :])) is None:
                return []
            phases.append(own)
        return phases

    def map_parts(self, work: Callable[[tuple[int, int]], Result], points: Points, most: int) -> list[Result]:
        """Call `work` for up to `most` ranges of positions within each series, on threads."""
        longest = max(int(points.sizes.max()), 1)
        rows = TASK_WORK // (self.basis.dense + 4 * len(self.basis.run_lengths))
        return parallel_map(
            work, [(part.start, part.stop) for part in spans(longest, max(rows, -(-longest // most)))]
        )

    @property
    def _cyclic_margins(self) -> list[Margin]:
        return [each for term in self.terms for each in (term.outer, term.inner) if each.cycle]

    def _transforms(self) -> Iterator[tuple[slice, slice, Floats]]:
        for term, own, ends in zip(self.terms, self.slices, pairwise(self.basis.first_column), strict=False):
            yield own, slice(*ends), term.transform


def leaders_of(points: Points, *columns: Floats, among: Flags | None = None) -> Flags:
    """Mark the series that differ from the one before in x, or in one of the further columns."""
    width = 1 if points.x.ndim == 1 else points.x.shape[1]
    same = repeats(points.offsets * width, points.x.ravel(), among=among)
    return ~repeats(points.offsets, *columns, among=same)


def _run_length(margin: Margin) -> int:
    return 4 if margin.shape is Shape.SPLINE else 1


def _in_time_order(batch: Batch, time: int) -> Batch:
    """Sort each series by time.

    Where times repeat, as those of stacked sites do, sort by the factors first.
    """
    series, times = batch.per_row(np.arange(batch.n_series)), batch.x[:, time]
    is_same_series = series[1:] == series[:-1]
    if ((times[1:] > times[:-1]) | ~is_same_series).all():
        return batch
    order = np.lexsort((times, series))
    is_tied = np.append(False, (np.diff(times[order]) == 0) & is_same_series)
    is_stacked = batch.per_row(batch.total(is_tied) > batch.sizes / 4)
    factors = [batch.x[:, index] * is_stacked for index, each in enumerate(batch.predictors) if each.levels]
    if factors and is_stacked.any():
        order = np.lexsort((times, *factors, series))
    return batch.take(order, batch.offsets)
