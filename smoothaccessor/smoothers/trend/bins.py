"""Merge the rows of a series: those that repeat one another, or all that fall into bins of equal width."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..batch import Batch, Floats, Ints
from ..compiled import compiled
from ..order_statistics import select

NEAR = 0.02
LONG = 5.0
"""In usual gaps.

Rows nearer than the first count as one, and a longer gap than the second counts as that long.
"""
GAP_SAMPLE = 1024


class Bins(NamedTuple):
    means: Batch
    length: Floats
    """Of each series, with its long gaps closed."""
    rss: Floats
    """The weighted squares of the rows about the means of their bins."""
    residual_df: Floats


def merge(batch: Batch, most: float = np.inf, min_weight: Floats | float = 0.0) -> Bins:
    """Return at most about so many bins for each series, widened to hold a weight. Holes are left out."""
    (x, y, w, given_w), offsets, (length, rss, residual_df) = _merge(
        batch.x,
        batch.y,
        batch.w,
        batch.given_w,
        batch.offsets,
        float(most),
        np.full(batch.n_series, min_weight),
    )
    rows = slice(offsets[-1])
    means = replace(batch, x=x[rows], offsets=offsets, y=y[rows], w=w[rows], given_w=given_w[rows])
    return Bins(means, length, rss, residual_df)


@compiled
def _merge(
    x: Floats, y: Floats, w: Floats, given_w: Floats, offsets: Ints, most: float, min_weight: Floats
) -> tuple[Floats, Ints, Floats]:
    merged, new_offsets = np.empty((4, len(x))), np.zeros(len(offsets), np.int64)
    measures, gaps, sample = np.zeros((3, len(offsets) - 1)), np.empty(len(x)), np.empty(GAP_SAMPLE)
    for series in range(len(offsets) - 1):
        rows = range(np.uint64(offsets[series]), np.uint64(offsets[series + 1]))
        count, latest = 0, np.inf
        for row in rows:
            if given_w[row] > 0:
                gaps[count] = x[row] - latest
                count, latest = count + (x[row] > latest), x[row]
        sampled = min(count, GAP_SAMPLE)
        for index in range(sampled):
            sample[index] = gaps[index * 2147483647 % count if count > sampled else index]
        # The usual gap is a high quantile, since most of them may lie between repeats.
        usual, length = select(sample, sampled, 9 * (sampled - 1) // 10)[0] if count else 0.0, 0.0
        for index in range(count):
            length += min(gaps[index], LONG * usual)

        per_width = (most - 1) / length if count >= most else 0.0
        at, position, number, latest, rss, n_merged = new_offsets[series] - 1, 0.0, -1, -np.inf, 0.0, 0
        for row in rows:
            if given_w[row] > 0:
                gap, latest = x[row] - latest, x[row]
                position += min(gap, LONG * usual) if number >= 0 else 0.0
                # The odd offset keeps evenly spaced rows off the edges, where rounding would decide.
                own = int(position * per_width + 0.4999137) if per_width else number + 1
                if (
                    own > number
                    and gap > NEAR * usual
                    and (number < 0 or merged[2, at] >= min_weight[series])
                ):
                    at, number = at + 1, own
                    merged[0, at], merged[1, at], merged[2, at], merged[3, at] = (
                        x[row],
                        y[row],
                        w[row],
                        given_w[row],
                    )
                    continue
                merged[3, at] += given_w[row]
                if w[row] > 0:
                    residual, share = y[row] - merged[1, at], w[row] / (merged[2, at] + w[row])
                    rss, n_merged = rss + share * merged[2, at] * residual * residual, n_merged + 1
                    merged[0, at] += share * (x[row] - merged[0, at])
                    merged[1, at] += share * residual
                    merged[2, at] += w[row]
        new_offsets[series + 1] = at + 1
        measures[0, series], measures[1, series], measures[2, series] = length, rss, n_merged
    return merged, new_offsets, measures
