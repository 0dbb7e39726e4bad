"""Series of like length as stacks of equal arrays, so that LAPACK works through many of them in one call."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Floats, Ints, offsets_of
from ..quasirandom import quasirandom
from ..threads import spans

SAMPLE_ROWS = 8192
"""A longer series has its landmarks and its gamma chosen on this many rows."""
STACK_ROWS = 1 << 16
STACK_ENTRIES = 1 << 21


@dataclass(frozen=True, eq=False)
class Stack:
    """Designs, each with its x, weights and gamma, and the series that share each of them.

    Short designs are filled up with rows of zero weight. Weights are in `w_unit`, and `y` is the distance
    from `mean` in `y_unit`.
    """

    series: Ints
    """By design and member, as are `mean` and `y_unit`."""
    rows: Ints
    """The rows of the batch, by design, member and row, as is `y`."""
    x: Floats
    """By design, row and predictor."""
    root_w: Floats
    w_unit: Floats
    y: Floats
    mean: Floats
    y_unit: Floats
    is_centred: bool

    @classmethod
    def of(cls, batch: Batch, series: Ints, center: bool, order: Ints | None = None) -> "Stack":
        sizes = batch.sizes[series][:, :, None]
        places = np.arange(sizes.max())
        rows = batch.offsets[series][:, :, None] + np.minimum(places, sizes - 1)
        rows = rows if order is None else order[rows]
        w, y = batch.w[rows[:, 0]] * (places < sizes[:, 0]), batch.y[rows]
        w_unit = w.max(axis=1)
        w /= w_unit[:, None]
        mean = np.zeros(series.shape)
        if center:  # Starting from one of the values keeps a constant exact.
            mean = y[:, :, 0] + ((y - y[:, :, :1]) @ w[:, :, None])[:, :, 0] / w.sum(axis=1)[:, None]
        y -= mean[:, :, None]
        y_unit = np.abs(y).max(axis=2)
        y /= np.where(y_unit > 0, y_unit, 1)[:, :, None]
        x = as_columns(batch.x)[rows[:, 0]]
        return cls(series, rows, x, np.sqrt(w), w_unit, y, mean, y_unit, center)

    @property
    def n_rows(self) -> int:
        return self.x.shape[1]

    @property
    def designs(self) -> Ints:
        return np.arange(len(self.x))

    def weighted_y(self) -> Floats:
        return self.y * self.root_w[:, None]


def as_columns(x: Floats) -> Floats:
    return x if x.ndim == 2 else x[:, None]


def stacked_series(batch: Batch, inverse_width: Floats, max_exact_rows: int) -> Iterator[Ints]:
    """Sort the series into stacks, each by design and member. A NaN inverse width leaves one out."""
    chosen = np.flatnonzero(~np.isnan(inverse_width))
    sizes, x, starts = batch.sizes[chosen], as_columns(batch.x)[:, 0], batch.offsets[:-1]
    extents = np.maximum.reduceat(x, starts) - np.minimum.reduceat(x, starts)
    # Lengths within 19% go together, but never from both sides of a size at which the method changes.
    classes = np.where(
        sizes > SAMPLE_ROWS, -sizes, 2 * np.ceil(4 * np.log2(sizes)) + (sizes > max_exact_rows)
    )
    for size_class in np.unique(classes):
        similar = chosen[classes == size_class]
        longest = int(batch.sizes[similar].max())
        max_members = max(STACK_ROWS // longest, 1)
        if _share_a_design(batch, similar):
            for shared in np.unique(inverse_width[similar]):
                members = similar[inverse_width[similar] == shared]
                yield from (members[None, part] for part in spans(len(members), max_members))
        else:
            # A stack pays for its highest rank, which about doubles as the kernel's width halves.
            max_designs = max(min(STACK_ENTRIES // longest**2, max_members), 1)
            octaves = np.floor(np.log2(inverse_width[similar] * extents[similar] + 4))
            for octave in np.unique(octaves):
                designs = similar[octaves == octave]
                yield from (designs[part, None] for part in spans(len(designs), max_designs))


def _share_a_design(batch: Batch, series: Ints) -> bool:
    sizes = batch.sizes[series]
    if len(series) == 1 or (sizes != sizes[0]).any():
        return False
    rows = batch.offsets[series, None] + np.arange(sizes[0])
    return all((values[rows] == values[rows[0]]).all() for values in (batch.x, batch.w))


def standard_order(batch: Batch) -> Ints:
    """Order each series' rows by value, so that landmarks and samples do not depend on the given order."""
    series, x = batch.per_row(np.arange(batch.n_series)), as_columns(batch.x)
    order = np.arange(len(x)) if batch.x.ndim == 1 else np.lexsort((x[:, 0], series))
    first = x[order, 0]
    has_ties = ((first[1:] == first[:-1]) & (series[1:] == series[:-1])).any()
    return np.lexsort((batch.w, batch.y, *x.T[::-1], series)) if has_ties else order


def spread_places(size: int | Ints, count: int | Ints, index: Ints) -> Ints:
    """Pick a place in each of `count` equal parts of a range, unevenly, lest they keep step with a cycle."""
    start, stop = index * size // count, (index + 1) * size // count
    return start + (quasirandom(index) * (stop - start)).astype(np.int64)


def thinned(batch: Batch, order: Ints) -> Batch:
    """Put the rows in order, and keep at most `SAMPLE_ROWS` of each series."""
    counts = np.minimum(batch.sizes, SAMPLE_ROWS)
    offsets, series = offsets_of(counts), np.arange(batch.n_series).repeat(counts)
    places = spread_places(batch.sizes[series], counts[series], np.arange(offsets[-1]) - offsets[series])
    return batch.take(order[batch.offsets[series] + places], offsets)
