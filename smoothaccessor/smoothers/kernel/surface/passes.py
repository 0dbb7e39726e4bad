"""The sums of a product kernel's windows on a grid, by one pass along each predictor.

A pass multiplies by a banded matrix, whose rows are the target nodes and whose columns are the source nodes.
Its entries are the kernel times a power of the offset, so nodes may be uneven and in any order.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...batch import Floats, Ints, frozen
from ...compiled import compiled, formula
from ..shapes import GAUSSIAN, decay
from .kernels import edged_weight
from .monomials import Monomials
from .strips import shorter_way

# A step of a pass adds three sources to four targets, which fills the sixteen registers of AVX2.
TARGETS, TAPS, LANES = 4, 3, 128


class AxisKernel(NamedTuple):
    """A kernel along one predictor."""

    code: int
    bandwidth: float
    reach: float
    """How many bandwidths off a source still counts."""
    unit: float
    """The length in which offsets are raised to their powers."""
    period: float


class Band(NamedTuple):
    """For each block of four targets, its sources and their weights."""

    n_targets: int
    sizes: Ints
    sources: Ints
    weights: Floats
    """By power of the offset, block, source and target."""
    max_total: float
    """The greatest sum of the kernel over one target's sources."""


def find_windows(ascending: Floats, low: Floats, high: Floats, window: AxisKernel) -> tuple[Ints, Ints]:
    """Return the first and the number of the nodes that are within reach of each stretch.

    With a period, the nodes lie within one turn, and a window may go on from the last to the first.
    """
    count, half_width = len(ascending), window.reach * window.bandwidth
    if window.period < math.inf:
        half_width = min(half_width, 0.51 * window.period)
        ascending = np.add.outer(window.period * np.arange(-2, 3), ascending).ravel()
    first = ascending.searchsorted(low - half_width)
    return first % count, np.minimum(ascending.searchsorted(high + half_width, "right") - first, count)


def lay_band(
    sources: Floats, targets: Floats, window: AxisKernel, degree: int, is_squared: bool = False
) -> Band:
    """Tabulate the kernel, or its square, times each power of the offset up to `degree`."""
    if window.period < math.inf:
        sources, targets = sources % window.period, targets % window.period
    order, starts = sources.argsort(kind="stable"), np.arange(0, len(targets), TARGETS)
    # A block of targets may straddle the end of a turn.
    unwrapped = np.unwrap(targets, period=window.period) if window.period < math.inf else targets
    low, high = (
        each.reduceat(unwrapped, starts) + (targets - unwrapped)[starts] for each in (np.minimum, np.maximum)
    )
    first, sizes = find_windows(sources[order], low, high, window)
    taps = order.take(first[:, None] + np.arange(-(-sizes.max() // TAPS) * TAPS), mode="wrap")
    weights = np.zeros((degree + 1, *taps.shape, TARGETS))
    max_total = _tabulate(frozen(sources), frozen(targets), taps, sizes, window, is_squared, weights)
    return Band(len(targets), sizes, taps, weights, max_total)


def convolve(fields: Floats, bands: Sequence[Band], degree: int) -> Iterator[tuple[tuple[int, ...], Floats]]:
    """Yield the powers of each monomial up to a degree, and its sums at the target nodes.

    The first axis of `fields` holds separate series. A pass works along the second and moves it to the end.
    Monomials share the passes that they begin with.
    """
    if not bands:
        yield (), fields
        return
    band, flat = bands[0], frozen(fields.reshape(*fields.shape[:2], -1))
    for power in range(degree + 1):
        passed = np.empty((len(flat), flat.shape[2], band.n_targets))
        _pass(flat, band.sizes, band.sources, band.weights[power], passed)
        turned = passed.reshape(len(flat), *fields.shape[2:], -1)
        for powers, sums in convolve(turned, bands[1:], degree - power):
            yield (power, *powers), sums


def bands_of_fields(
    sources: Floats, targets: Floats, window: AxisKernel, monomials: Monomials, noise: int
) -> list[Band]:
    """Return the band of w, of w y and of any noise, along one predictor."""
    degree = int(monomials.degree[-1])
    plain = lay_band(sources, targets, window, degree)
    return [plain, plain, lay_band(sources, targets, window, degree, True)] if noise else [plain, plain]


def sums_at_nodes(
    fields: Sequence[Floats], bands: Sequence[Sequence[Band]], monomials: Monomials
) -> list[Floats]:
    """Return the sums that `solve` takes, from w, w y and any noise."""
    sums = []
    for kind, count in enumerate(monomials.counts(len(fields) > 2)):
        by_powers = dict(
            convolve(fields[kind], [along[kind] for along in bands], monomials.degree[count - 1])
        )
        sums += [by_powers[tuple(powers)] for powers in monomials.powers[:count].tolist()]
    return sums


@compiled
def _tabulate(
    sources: Floats,
    targets: Floats,
    taps: Ints,
    sizes: Ints,
    window: AxisKernel,
    is_squared: bool,
    weights: Floats,
) -> float:
    offsets, kernel, max_total = np.empty(taps.shape[1]), np.empty(taps.shape[1]), 0.0
    for target in range(len(targets)):
        block, place = divmod(target, TARGETS)
        for tap in range(sizes[block]):
            offsets[tap] = shorter_way(sources[taps[block, tap]] - targets[target], window.period)
        for tap in range(sizes[block]):
            u = offsets[tap] * (1 / window.bandwidth)
            weight = decay(0.5 * u * u) if window.code == GAUSSIAN else edged_weight(window.code, u)
            kernel[tap] = weight * weight if is_squared else weight
        total = 0.0
        for tap in range(sizes[block]):
            total += kernel[tap]
        max_total = max(max_total, total)
        for power in range(len(weights)):
            for tap in range(sizes[block]):
                weights[power, block, tap, place] = kernel[tap]
                kernel[tap] *= offsets[tap] * (1 / window.unit)
    return max_total


@compiled
def _pass(fields: Floats, sizes: Ints, sources: Ints, weights: Floats, passed: Floats) -> None:
    n_across, sums = passed.shape[1], np.empty(TARGETS * LANES)
    for series in range(len(fields)):
        for start in range(0, n_across, LANES):
            width = min(LANES, n_across - start)
            for block in range(len(sizes)):
                for lane in range(width):
                    sums[lane] = sums[lane + LANES] = sums[lane + 2 * LANES] = sums[lane + 3 * LANES] = 0.0
                for tap in range(0, sizes[block], TAPS):
                    a0, a1, a2, a3 = _four(weights, block, tap)
                    b0, b1, b2, b3 = _four(weights, block, tap + 1)
                    c0, c1, c2, c3 = _four(weights, block, tap + 2)
                    first, second = np.uint64(sources[block, tap]), np.uint64(sources[block, tap + 1])
                    third = np.uint64(sources[block, tap + 2])
                    for lane in range(width):
                        across = np.uint64(start + lane)
                        a, b = fields[series, first, across], fields[series, second, across]
                        c = fields[series, third, across]
                        sums[lane] = sums[lane] + a0 * a + b0 * b + c0 * c
                        sums[lane + LANES] = sums[lane + LANES] + a1 * a + b1 * b + c1 * c
                        sums[lane + 2 * LANES] = sums[lane + 2 * LANES] + a2 * a + b2 * b + c2 * c
                        sums[lane + 3 * LANES] = sums[lane + 3 * LANES] + a3 * a + b3 * b + c3 * c
                _store(sums, width, passed, series, start, TARGETS * block)


@formula
def _store(sums: Floats, width: int, passed: Floats, series: int, start: int, first: int) -> None:
    count = passed.shape[2] - first
    for lane in range(width if count >= TARGETS else 0):
        for place in range(TARGETS):
            passed[series, np.uint64(start + lane), np.uint64(first + place)] = sums[place * LANES + lane]
    for lane in range(width if count < TARGETS else 0):
        for place in range(count):
            passed[series, start + lane, first + place] = sums[place * LANES + lane]


@formula
def _four(weights: Floats, block: int, tap: int) -> tuple[float, float, float, float]:
    return weights[block, tap, 0], weights[block, tap, 1], weights[block, tap, 2], weights[block, tap, 3]
