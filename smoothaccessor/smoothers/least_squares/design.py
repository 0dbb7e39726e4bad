"""A basis for each series, and its values over a cache-sized block of points at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from ..batch import Flags, Floats, Ints, Points, frozen, offsets_of
from ..compiled import formula
from ..limits import check_size
from ..records import Record
from ..threads import parallel_map, spans

Result = TypeVar("Result")

ROUNDING = 4.5e-16
"""Two x are the same if they differ by this share of the largest in their series: dates are rounded days."""
BLOCK_ENTRIES = 1 << 18
MAX_RUN = 512
"""Compiled loops take this many rows at a time, so that they stay in the first cache."""
BYTES_PER_ENTRY = 110
"""The working memory of a fit, for each entry of its triangular factor."""


@dataclass(frozen=True, eq=False)
class Design(Record, ABC):
    """Basis functions whose span holds the constants. At most `width` consecutive ones touch any point."""

    columns: Ints
    """Series `s` has the coefficients `columns[s]:columns[s + 1]`."""
    width: int
    same_design: Flags
    """Whether a series has the x, weights and basis of the one before, and so shares its factorisation."""

    sums_to_one: ClassVar[bool] = False
    """Whether the functions are on one scale, so that one which is tiny at all the data counts as zero."""

    @abstractmethod
    def at(self, points: Points, series: Ints, derivative: int) -> tuple[Floats, Ints]:
        """Return a new array of values, (width, points), and each point's first function within its series.

        `series` says which of the design's series each of `points` is.
        """

    @property
    def sizes(self) -> Ints:
        return self.columns[1:] - self.columns[:-1]

    def sharing(self, same_design: Flags) -> "Design":
        return replace(self, same_design=same_design)


class Block(NamedTuple):
    """The basis at some consecutive rows. Series with the same design share their values."""

    rows: slice
    series: slice
    offsets: Ints
    """Where each of these series starts within `rows`."""
    columns: Ints
    """Their part of `Design.columns`."""
    same_design: Flags
    """Whether each of these series shares the values of the one before."""
    value_offsets: Ints
    """Where each of these series starts within `values` and `first`."""
    values: Floats
    first: Ints


def map_blocks(
    work: Callable[[Block], Result], design: Design, points: Points, same_design: Flags, derivative: int = 0
) -> list[Result]:
    """Do some work on each block of points, on threads."""
    # Series that repeat a design add no values, so a block can take more of them.
    stretch = min(len(same_design) // (len(same_design) - int(np.count_nonzero(same_design))), 8)
    cuts = spans(len(points.x), stretch * BLOCK_ENTRIES // max(design.width, 4))
    return parallel_map(lambda rows: work(_block(design, points, same_design, rows, derivative)), cuts)


def _block(design: Design, points: Points, same_design: Flags, rows: slice, derivative: int) -> Block:
    series = slice(0, points.n_series)
    if rows.stop - rows.start < len(points.x):
        start, stop = points.offsets.searchsorted([rows.start, rows.stop - 1], "right")
        series = slice(start - 1, stop)
        offsets = points.offsets[start - 1 : stop + 1].clip(rows.start, rows.stop) - rows.start
        points, same_design = Points(points.x[rows], offsets), same_design[series].copy()
        same_design[:2] = same_design[-1] = False  # The block may cut through its outer series.
    offsets, numbers = points.offsets, np.arange(series.start, series.stop)
    value_offsets = offsets[:-1]
    if np.count_nonzero(same_design):
        is_leader = ~same_design
        sizes = points.sizes[is_leader]
        packed = offsets_of(sizes)
        points = Points(points.x[value_offsets[is_leader].repeat(sizes) + positions_within(sizes)], packed)
        numbers, value_offsets = numbers[is_leader], frozen(packed[is_leader.cumsum() - 1])
    columns = design.columns[series.start : series.stop + 1]
    values, first = design.at(points, numbers, derivative)
    return Block(rows, series, offsets, columns, frozen(same_design), value_offsets, values, first)


def ends_of(batch: Points) -> tuple[Floats, Floats]:
    """Return each series' first and last x."""
    return batch.x[batch.offsets[:-1]], batch.x[batch.offsets[1:] - 1]


def positions_within(sizes: Ints) -> Ints:
    """Count from 0 within each of some series that lie end to end."""
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1]) - offsets[:-1].repeat(sizes)


def columns_of(sizes: Ints, width: int, cure: str) -> Ints:
    """Number the coefficients of series that have so many each, unless they are too many."""
    columns = offsets_of(sizes)
    check_size("This basis", cure, gigabytes=BYTES_PER_ENTRY * 1e-9 * int(columns[-1]) * width)
    return columns


@formula
def run_length(first: Ints, start: int, maximum: int, is_one_run: bool) -> int:
    """Count the consecutive points that touch the same functions as the one at `start`."""
    size, function = maximum if is_one_run else 1, first[start]
    while size < maximum and first[np.uint64(start + size)] == function:
        size += 1
    return size
