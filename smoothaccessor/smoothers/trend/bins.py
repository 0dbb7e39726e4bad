"""Merge the rows of a series: those that repeat one another, or all that fall into bins of equal width."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..batch import Batch, Floats, Ints
from ..compiled import compiled
from ..order_statistics import gap_quantile
from ..ties import distinct

NEAR = 0.02
LONG = 5.0
"""In usual gaps.

Rows nearer than the first count as one, and a longer gap than the second counts as that long.
"""


class Bins(NamedTuple):
    means: Batch
    length: Floats
    """Of each series, with its long gaps closed."""
    rss: Floats
    """The weighted squares of the rows about the means of their bins."""
    residual_df: Floats


def merge(batch: Batch, most: float = np.inf, min_weight: Floats | float = 0.0) -> Bins:
    """Return at most about so many bins for each series, widened to hold a weight. Holes are left out."""
    times = distinct(batch.observed)
    # The usual gap is a high quantile, since most of them may lie between repeats.
    usual = np.nan_to_num(gap_quantile(times, lambda count: 9 * (count - 1) // 10))
    length, per_width, rss, residual_df = np.zeros((4, batch.n_series))
    _add_up_gaps(times.x, times.offsets, LONG * usual, length)
    np.divide(most - 1, length, out=per_width, where=times.sizes > most)
    merged, offsets = np.empty((4, len(batch.x))), np.zeros(batch.n_series + 1, np.int64)
    rows = batch.x, batch.y, batch.w, batch.given_w, batch.offsets
    _merge(*rows, usual, per_width, np.full(batch.n_series, min_weight), merged, offsets, rss, residual_df)
    x, y, w, given_w = merged[:, : offsets[-1]]
    return Bins(replace(batch, x=x, offsets=offsets, y=y, w=w, given_w=given_w), length, rss, residual_df)


@compiled
def _add_up_gaps(x: Floats, offsets: Ints, longest: Floats, lengths: Floats) -> None:
    for series in range(len(lengths)):
        length = 0.0
        for row in range(np.uint64(offsets[series] + 1), np.uint64(offsets[series + 1])):
            length += min(x[row] - x[row - np.uint64(1)], longest[series])
        lengths[series] = length


@compiled
def _merge(
    x: Floats, y: Floats, w: Floats, given_w: Floats, offsets: Ints, usual_gaps: Floats, per_widths: Floats,
    min_weights: Floats, merged: Floats, new_offsets: Ints, rss: Floats, residual_df: Floats,
) -> None:  # fmt: skip
    for series in range(len(rss)):
        usual, per_width = usual_gaps[series], per_widths[series]
        at, position, number, latest = new_offsets[series] - 1, 0.0, -1, -np.inf
        for row in range(np.uint64(offsets[series]), np.uint64(offsets[series + 1])):
            if given_w[row] == 0:
                continue
            gap, latest = x[row] - latest, x[row]
            position += min(gap, LONG * usual) if number >= 0 else 0.0
            # The odd offset keeps evenly spaced rows off the edges, where rounding would decide.
            own = int(position * per_width + 0.4999137) if per_width else number + 1
            if own > number and gap > NEAR * usual and (number < 0 or merged[2, at] >= min_weights[series]):
                at, number = at + 1, own
                merged[0, at], merged[1, at] = x[row], y[row]
                merged[2, at], merged[3, at] = w[row], given_w[row]
                continue
            merged[3, at] += given_w[row]
            if w[row] > 0:
                residual, share = y[row] - merged[1, at], w[row] / (merged[2, at] + w[row])
                rss[series] += share * merged[2, at] * residual * residual
                residual_df[series] += 1
                merged[0, at] += share * (x[row] - merged[0, at])
                merged[1, at] += share * residual
                merged[2, at] += w[row]
        new_offsets[series + 1] = at + 1
