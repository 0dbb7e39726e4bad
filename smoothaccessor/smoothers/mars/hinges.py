"""Find the best pair of hinges on each numeric predictor (Friedman 1991).

The model spans the parent b, so the pair b h(x - t), b h(t - x) adds the same as the line l = b (x - pivot)
and either hinge c. With ' for the part outside the model, the residual sum of squares falls by

    (y.l')² / l'.l'  +  (y.c' - y.l' c'.l' / l'.l')² / (c'.c' - (c'.l')² / l'.l').

Each new orthonormal column q takes (q.u)(q.v) from every product u'.v', so the products are kept from step
to step, and a step costs one pass over the parent's rows for each new column. The hinge c points away from
the pivot, the edge just below the mean of x: the other one is so like l that the differences would cancel.

In each array over the edges, place 0 stands for l and place k for the hinge at edge k.
"""

import math
from typing import NamedTuple

import numpy as np

from ..batch import Flags, Floats, Ints
from ..compiled import compiled, subroutine
from .candidates import Bins
from .state import HINGE, LINEAR, QR, RIDGE, TIE, Indices, Proposals, Supports

MAX_CACHED_BYTES = 1 << 30
"""The products of parents that do not fit in this are worked out afresh at each step."""
INTERACTION_MARGIN = 3
"""Interactions keep this many endspans from the ends, since their corners hold few rows."""
MIN_KNOT_GAIN = 6
"""A knot must gain this many residual variances over the line. The best of many gains a few by chance."""

WITH_SELF, WITH_LINE, WITH_Y = range(3)
BY_Y, BY_PARENT, COUNT, ON_EDGE = 0, 2, 5, 6
"""Where a bin keeps its sums of y b and b b, times rising powers of the excess, and its counts of rows."""


class ProductCache(NamedTuple):
    """The products of each parent's candidates. Parents from the last slot on take turns in it."""

    products: Floats
    """By slot, predictor, kind of product and edge."""
    pivot: Ints
    """By series, slot and predictor, as is `n_columns`."""
    n_columns: Ints
    """How many of the model's columns the products allow for."""


def blank_cache(binned: Bins, n_parents: int) -> ProductCache:
    n_series, n_predictors = binned.n_bins.shape
    n_slots = min(n_parents, MAX_CACHED_BYTES // (3 * binned.edges.nbytes)) + 1
    return ProductCache(
        np.empty((n_slots, n_predictors, 3, binned.edges.shape[1])),
        np.empty((n_series, n_slots, n_predictors), np.int64),
        np.zeros((n_series, n_slots, n_predictors), np.int64),
    )


def propose_hinges(
    binned: Bins,
    cache: ProductCache,
    supports: Supports,
    qr: QR,
    proposals: Proposals,
    has_knots: Flags,
    group: Ints,
) -> None:
    """Fill in the proposals of a group of predictors. Only those flagged in `has_knots` may have a knot."""
    shared_slot = len(cache.products) - 1
    pairs = _pairs(supports.takes, group)
    turns = [pairs]
    if pairs[:, 1].max(initial=0) >= shared_slot:
        slots = np.maximum(pairs[:, 1], shared_slot - 1)
        turns = [pairs[slots == slot] for slot in np.unique(slots)]
    for turn in turns:
        _start_products(binned, cache, supports, qr.y, has_knots, turn)
        _update_products(binned, cache, supports, qr, turn)
        _choose(binned, cache, supports, qr, proposals, turn)
        cache.n_columns[:, shared_slot, group] = 0


def _pairs(takes: Flags, group: Ints) -> Ints:
    """List the (series, parent, predictor) to try."""
    series, parents, places = takes[:, :, group].nonzero()
    return np.column_stack((series, parents, group[places]))


@compiled
def _start_products(
    binned: Bins, cache: ProductCache, supports: Supports, y: Floats, has_knots: Flags, pairs: Ints
) -> None:
    """Work out the products of new parents' candidates, as if the model were empty."""
    for pair in range(len(pairs)):
        series, parent, predictor = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
        slot = min(parent, len(cache.products) - 1)
        if cache.n_columns[series, slot, predictor]:
            continue
        first, n_bins = binned.starts[series], binned.n_bins[series, predictor]
        rows, values = _support(supports, series, parent)
        widths = binned.widths[predictor, first : first + n_bins]
        own = cache.products[slot, predictor]
        sums = np.zeros((n_bins, 7))
        _sum_moments(rows, values, y, binned.bins[predictor], binned.excess[predictor], sums)
        pivot = cache.pivot[series, slot, predictor] = _pivot(sums, widths)
        _hinge_products(sums, BY_Y, widths, pivot, own[WITH_Y, first:])
        _start_lengths(sums, widths, pivot, own[WITH_SELF, first:], own[WITH_LINE, first:])

        endspan = binned.endspan[series] * (INTERACTION_MARGIN if parent else 1)
        spacing, size = binned.minspan[series], len(rows)
        _bar_knots(sums, size, spacing, endspan if has_knots[predictor] else size, own[WITH_SELF, first:])


@compiled
def _support(supports: Supports, series: int, term: int) -> tuple[Indices, Floats]:
    """Return the rows at which a term is not zero, and its weighted values there."""
    start = supports.offsets[series]
    stop = start + supports.sizes[series, term]
    return supports.rows[term, start:stop], supports.values[term, start:stop]


@subroutine
def _bar_knots(sums: Floats, n_rows: int, minspan: int, endspan: int, with_self: Floats) -> None:
    """Rule out the knots that have too few of the parent's rows before or after them."""
    below, due = 0.0, float(endspan)
    for edge in range(1, len(sums)):
        below += sums[edge - 1, COUNT]
        up_to = below + sums[edge, ON_EDGE]
        if endspan <= below and due < up_to <= n_rows - endspan:
            due = max(due, min(below, up_to - 1)) + minspan
        else:
            with_self[edge] = math.inf


@subroutine
def _sum_moments(
    rows: Indices, values: Floats, y: Floats, bins: Indices, excess: Floats, sums: Floats
) -> None:
    for index in range(len(rows)):
        row, value = rows[index], values[index]
        at, distance, with_y = bins[row], excess[row], value * y[row]
        sums[at, BY_Y] += with_y
        sums[at, BY_Y + 1] += with_y * distance
        sums[at, BY_PARENT] += value * value
        sums[at, BY_PARENT + 1] += value * value * distance
        sums[at, BY_PARENT + 2] += value * value * distance * distance
        sums[at, COUNT] += 1
        sums[at, ON_EDGE] += distance == 0


@subroutine
def _pivot(sums: Floats, widths: Floats) -> int:
    """Find the last edge that is not above the mean of x, where rows weigh as the parent squared."""
    total = moment = position = 0.0
    for edge in range(len(widths)):
        total += sums[edge, BY_PARENT]
        moment += sums[edge, BY_PARENT] * position + sums[edge, BY_PARENT + 1]
        position += widths[edge]
    pivot, position = 0, widths[0]
    moment *= 1 + 1e-6  # Even x put an edge on the mean.
    while pivot + 1 < len(widths) and position * total <= moment:
        pivot += 1
        position += widths[pivot]
    return pivot


@compiled
def _start_lengths(sums: Floats, widths: Floats, pivot: int, with_self: Floats, with_line: Floats) -> None:
    """Work out c.c and c.l, through c.c = |c.l| - |t - pivot| c.b. This uses up the sums by the parent."""
    _hinge_products(sums, BY_PARENT, widths, pivot, with_self)
    from_pivot = np.zeros(len(widths))
    for edge in range(pivot + 1, len(widths)):
        from_pivot[edge] = from_pivot[edge - 1] + widths[edge - 1]
    for edge in range(pivot - 1, -1, -1):
        from_pivot[edge] = from_pivot[edge + 1] - widths[edge]
    for edge in range(len(widths)):
        for power in range(BY_PARENT, BY_PARENT + 2):
            sums[edge, power] = sums[edge, power] * from_pivot[edge] + sums[edge, power + 1]
    _hinge_products(sums, BY_PARENT, widths, pivot, with_line)
    for edge in range(1, len(widths)):
        with_self[edge] = abs(with_line[edge]) * (1 + RIDGE) - abs(from_pivot[edge]) * with_self[edge]
    with_self[0] = with_line[0] * (1 + RIDGE)


@subroutine
def _hinge_products(sums: Floats, source: int, widths: Floats, pivot: int, products: Floats) -> None:
    """Multiply a vector v by each candidate. From `source` on, a bin has its sums of v b and v b excess."""
    right = total = 0.0
    for edge in range(len(widths) - 1, pivot - 1, -1):
        right += widths[edge] * total + sums[edge, source + 1]
        total += sums[edge, source]
        products[edge] = right
    left = total = 0.0
    for edge in range(pivot):
        products[edge] = left
        total += sums[edge, source]
        left += widths[edge] * total - sums[edge, source + 1]
    products[0] = right - left


@compiled
def _update_products(binned: Bins, cache: ProductCache, supports: Supports, qr: QR, pairs: Ints) -> None:
    """Take the model's new columns out of the products."""
    sums, dots = np.empty((binned.edges.shape[1], 2)), np.empty(binned.edges.shape[1])
    for pair in range(len(pairs)):
        series, parent, predictor = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
        slot = min(parent, len(cache.products) - 1)
        first, n_bins = binned.starts[series], binned.n_bins[series, predictor]
        rows, values = _support(supports, series, parent)
        bins, excess = binned.bins[predictor], binned.excess[predictor]
        widths, pivot = binned.widths[predictor, first : first + n_bins], cache.pivot[series, slot, predictor]
        own = cache.products[slot, predictor]
        with_self, with_line, with_y = own[WITH_SELF, first:], own[WITH_LINE, first:], own[WITH_Y, first:]
        for column in range(cache.n_columns[series, slot, predictor], qr.n_columns[series]):
            for edge in range(n_bins):
                sums[edge, 0] = sums[edge, 1] = 0.0
            direction = qr.columns[column]
            for index in range(len(rows)):
                row = rows[index]
                at, product, distance = bins[row], values[index] * direction[row], excess[row]
                sums[at, 0] += product
                sums[at, 1] += product * distance
            _hinge_products(sums, 0, widths, pivot, dots)
            line_dot, effect = dots[0], qr.effects[series, column]
            for edge in range(n_bins):
                dot = dots[edge]
                with_self[edge] -= dot * dot
                with_line[edge] -= dot * line_dot
                with_y[edge] -= dot * effect
        cache.n_columns[series, slot, predictor] = qr.n_columns[series]


@compiled
def _choose(
    binned: Bins, cache: ProductCache, supports: Supports, qr: QR, proposals: Proposals, pairs: Ints
) -> None:
    """Let each parent's best knot, or its line if no knot helps, replace a worse proposal."""
    gains = np.empty(binned.edges.shape[1])
    # Positive floats sort as their bits do, and only the maximum of integers runs in SIMD.
    gain_bits = gains.view(np.int64)
    for pair in range(len(pairs)):
        series, parent, predictor = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
        slot = min(parent, len(cache.products) - 1)
        first, own = binned.starts[series], cache.products[slot, predictor]
        with_self, with_line, with_y = own[WITH_SELF, first:], own[WITH_LINE, first:], own[WITH_Y, first:]
        if with_self[0] <= 0:
            continue
        inverse, line_slope = 1 / with_self[0], with_y[0] / with_self[0]
        n_bins = binned.n_bins[series, predictor]
        for edge in range(n_bins):
            length = with_self[edge] - with_line[edge] ** 2 * inverse
            gain = (with_y[edge] - with_line[edge] * line_slope) ** 2 / length
            gains[edge] = gain if length > 0 else 0.0
        gains[0], highest = 0.0, 0
        for edge in range(n_bins):
            highest = max(highest, gain_bits[edge])
        gain_bits[n_bins] = highest

        line_gain, knot_gain, n_columns = with_y[0] * line_slope, gains[n_bins], qr.n_columns[series]
        n_rows = supports.offsets[series + 1] - supports.offsets[series]
        noise = (qr.rss[series, n_columns - 1] - line_gain - knot_gain) / max(n_rows - n_columns - 2, 1)
        has_room = supports.n_terms[series] + 2 <= supports.takes.shape[1]
        if not has_room or knot_gain <= max(MIN_KNOT_GAIN * noise, 100 * RIDGE * line_gain):
            knot_gain = 0.0
        if line_gain + knot_gain > proposals.gain[series, predictor] * TIE:
            at, scale, edge = (series, predictor), binned.scale[series, predictor], 0
            while gains[edge] * TIE < knot_gain:
                edge += 1
            proposals.gain[at], proposals.parent[at] = line_gain + knot_gain, parent
            proposals.shape[at] = HINGE if edge else LINEAR
            proposals.knot[at] = binned.edges[predictor, first + edge]
            proposals.slope[at] = -scale if 0 < edge < cache.pivot[series, slot, predictor] else scale
