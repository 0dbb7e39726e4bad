"""From observations to a triangular factor, in one pass over the rows.

Consecutive rows that touch the same basis functions form a run. Modified Gram-Schmidt, which runs in SIMD and
is backward stable for least squares (Björck 1967), reduces a run to `width` equations.

Every coefficient is also pulled towards zero, with `RIDGE` times the weight of the data on it. That moves
a determined value less than rounding does, and lets `uncertainty.py` find the undetermined ones.
"""

from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Flags, Floats, Ints, frozen
from ..compiled import compiled, subroutine_sum
from ..partitions import Extent
from ..records import Record
from ..units import Units, measure
from .banded import Equations, Factor, factorise
from .design import MAX_RUN, Block, Design, map_blocks, run_length

RIDGE = 1e-20
NO_WEIGHT = 1e-6
"""Stands in where no observation touches a coefficient. With less, rounding would leak from its variance."""
MIN_SAVING = 12
"""A run must be this much longer than the width for Gram-Schmidt to beat rotating its rows one by one."""


@dataclass(frozen=True, eq=False)
class Scaling(Record):
    """Per series, what is fitted is `(y - level) / magnitude`, with weights that sum to 1."""

    total_weight: Floats
    level: Floats
    magnitude: Floats

    @classmethod
    def of(cls, batch: Batch) -> "Scaling":
        units = measure(batch, batch.w)
        return cls(units.w * np.maximum(units.n, 1), np.nan_to_num(units.centre), units.y)

    def units(self, n: Floats) -> Units:
        """Return the same for series of `n` observations, as the criteria take it."""
        return Units(n, self.total_weight / n, self.magnitude, self.level, n)

    @classmethod
    def of_extent(cls, extent: Extent) -> "Scaling":
        return cls(*np.array([[extent.total_weight], [extent.mean], [abs(extent.mean) or 1.0]]))


@dataclass(frozen=True, eq=False)
class Reduced(Record):
    """All that a fit needs to know of its observations."""

    design: Design
    scaling: Scaling
    factor: Factor
    column_weight: Floats
    """The weight of the data on each coefficient."""


def reduce_rows(batch: Batch, design: Design, scaling: Scaling | None = None) -> Reduced:
    """Reduce each series to as many equations as it has coefficients."""
    units = scaling or Scaling.of(batch)
    rss, same_design = np.zeros(batch.n_series), np.zeros(batch.n_series, bool)

    def reduce_block(block: Block) -> tuple[Equations, slice, Floats]:
        size, series = block.offsets[-1], block.series
        entries, first = np.empty((size, design.width)), np.empty(size, np.int64)
        weight, target, block_rss = np.empty(size), np.empty(size), np.zeros(len(block.value_offsets))
        count = _reduce_runs(
            block.values, block.first, block.value_offsets, block.same_design, block.offsets, block.columns,
            batch.y[block.rows], batch.w[block.rows],
            units.total_weight[series], units.level[series], units.magnitude[series],
            entries, first, weight, target, block_rss,
        )  # fmt: skip
        same_design[series] = block.same_design
        equations = Equations(*[part[:count].copy() for part in (entries, first, weight, target)])
        return equations, series, block_rss

    blocks = map_blocks(reduce_block, design, batch, design.same_design)
    for _, series, block_rss in blocks:
        rss[series] += block_rss
    equations = Equations.stack([block[0] for block in blocks])
    column_weight = np.zeros(design.columns[-1])
    _add_column_weights(
        equations.entries, equations.first, equations.weight, design.sums_to_one, column_weight
    )
    column_weight[column_weight < 1e-250] = NO_WEIGHT
    factor = factorise(equations, design.columns, rss, frozen(same_design), RIDGE * column_weight)
    return Reduced(design, units, factor, column_weight)


@compiled
def _reduce_runs(
    values: Floats,
    first_function: Ints,
    value_offsets: Ints,
    same_design: Flags,
    offsets: Ints,
    columns: Ints,
    y: Floats,
    w: Floats,
    total_weight: Floats,
    level: Floats,
    magnitude: Floats,
    entries: Floats,
    first: Ints,
    weight: Floats,
    target: Floats,
    rss: Floats,
) -> int:
    """Write the equations of a block and return their number. This leaves `values` orthogonalised."""
    width = len(values)
    count = count_before = 0
    shares, residuals, scratch = np.empty(MAX_RUN), np.empty(MAX_RUN), np.empty(MAX_RUN)
    for series in range(len(value_offsets)):
        lag, count_before = count - count_before, count
        row, end = offsets[series], offsets[series + 1]
        per_weight, per_magnitude, centre = 1 / total_weight[series], 1 / magnitude[series], level[series]
        is_one_run = columns[series + 1] - columns[series] <= width
        while row < end:
            start = value_offsets[series] + row - offsets[series]
            size = run_length(first_function, start, min(end - row, MAX_RUN), is_one_run)
            for index in range(size):
                shares[index] = w[np.uint64(row + index)] * per_weight
                residuals[index] = (y[np.uint64(row + index)] - centre) * per_magnitude
            if size < width + MIN_SAVING:
                written = size
                for index in range(size):
                    weight[count + index], target[count + index] = shares[index], residuals[index]
                    for place in range(width):
                        entries[count + index, place] = values[place, start + index]
            else:
                written = width
                if same_design[series]:
                    for equation in range(count, count + width):
                        weight[equation] = weight[equation - lag]
                        for place in range(width):
                            entries[equation, place] = entries[equation - lag, place]
                else:
                    _orthogonalise(values, start, size, shares, scratch, entries, weight, count)
                rss[series] += _project(values, start, size, shares, residuals, weight, target, count)
            for index in range(written):
                first[count + index] = columns[series] + first_function[start]
            row, count = row + size, count + written
    return count


@subroutine_sum
def _orthogonalise(
    values: Floats,
    start: int,
    size: int,
    shares: Floats,
    function: Floats,
    entries: Floats,
    weight: Floats,
    equation: int,
) -> None:
    """Make the functions orthogonal over a run, and write what was taken from them as `width` equations."""
    origin, run = np.uint64(start), range(np.uint64(size))
    for place in range(len(values)):
        norm = 0.0
        for index in run:
            function[index] = values[place, origin + index]  # Two rows of one array would stop SIMD below.
            norm += shares[index] * function[index] ** 2
        weight[equation + place] = norm = 0.0 if norm < 1e-250 else norm
        for other in range(len(values)):
            entries[equation + place, other] = other == place
            if other > place and norm > 0:
                projection = 0.0
                for index in run:
                    projection += shares[index] * function[index] * values[other, origin + index]
                entries[equation + place, other] = projection = projection / norm
                for index in run:
                    values[other, origin + index] -= projection * function[index]


@subroutine_sum
def _project(
    values: Floats,
    start: int,
    size: int,
    shares: Floats,
    residuals: Floats,
    weight: Floats,
    target: Floats,
    equation: int,
) -> float:
    """Write the targets of a run's equations, and return the sum of squares that no coefficients can meet."""
    origin, run = np.uint64(start), range(np.uint64(size))
    for place in range(len(values)):
        projection, norm = 0.0, weight[equation + place]
        for index in run:
            projection += shares[index] * values[place, origin + index] * residuals[index]
        target[equation + place] = projection = projection / norm if norm > 0 else 0.0
        for index in run:
            residuals[index] -= projection * values[place, origin + index]
    rss = 0.0
    for index in run:
        rss += shares[index] * residuals[index] ** 2
    return rss


@compiled
def _add_column_weights(
    entries: Floats, first: Ints, weight: Floats, is_one_scale: bool, column_weight: Floats
) -> None:
    """Add up each function's weighted squares or, if they are on one scale, those of all that overlap it."""
    for equation in range(len(first)):
        together = 0.0
        for place in range(entries.shape[1]):
            together += entries[equation, place] ** 2
        for place in range(min(entries.shape[1], len(column_weight) - first[equation])):
            square = entries[equation, place] ** 2
            if square != 0:
                added = together if is_one_scale else square
                column_weight[first[equation] + place] += weight[equation] * added
