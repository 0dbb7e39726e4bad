"""Sums of powers of x over a stretch of rows, and the few proxy rows that have the same sums.

Rows whose first m power sums agree give the same total for any polynomial of degree below m. So a stretch of
any length can be replaced by m proxies at its Chebyshev nodes, with weights of either sign (Fong and Darve
2009).
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..batch import Floats, Ints, frozen
from ..compiled import compiled, subroutine, subroutine_sum
from ..records import aligned_zeros
from ..threads import parallel_map, spans
from .shapes import decay
from .weighting import Rows

MAX_POWERS = 28
_CHUNK = 256
_ROWS_PER_TASK = 1 << 18

SUMS = np.dtype(
    [
        ("w", float, MAX_POWERS),
        ("wy", float, MAX_POWERS),
        ("t", float, _CHUNK),
        ("term", float, _CHUNK),
    ],
    align=True,
)
Sums = Any
"""A record of type `SUMS`: the sums of w t^n and of wy t^n, and room to work in."""


@subroutine_sum
def add_powers(
    sums: Sums, n_powers: int, rows: Rows, start: int, stop: int, centre: float, scale: float, damping: float
) -> None:
    """Add some rows to the sums, with t = (x - centre) * scale and each row damped by exp(-damping t²)."""
    x, w, wy = rows.x, rows.w, rows.wy
    for first in range(start, stop, _CHUNK):
        size = min(_CHUNK, stop - first)
        padded = min((size + 7) & -8, len(x) - first)
        for index in range(padded):
            t = (x[np.uint64(first + index)] - centre) * scale
            sums.t[index] = t if index < size else 0.0
            sums.term[index] = (decay(damping * t * t) if damping else 1.0) if index < size else 0.0
        for power in range(0, n_powers, 4):
            w0 = w1 = w2 = w3 = wy0 = wy1 = wy2 = wy3 = 0.0
            for index in range(padded):
                own_w, own_wy = w[np.uint64(first + index)], wy[np.uint64(first + index)]
                t, term0 = sums.t[index], sums.term[index]
                term1 = term0 * t
                term2 = term1 * t
                term3 = term2 * t
                sums.term[index] = term3 * t
                w0, wy0 = w0 + own_w * term0, wy0 + own_wy * term0
                w1, wy1 = w1 + own_w * term1, wy1 + own_wy * term1
                w2, wy2 = w2 + own_w * term2, wy2 + own_wy * term2
                w3, wy3 = w3 + own_w * term3, wy3 + own_wy * term3
            for step in range(4):
                sums.w[power + step] += (w0, w1, w2, w3)[step]
                sums.wy[power + step] += (wy0, wy1, wy2, wy3)[step]


@subroutine
def clear(sums: Sums) -> None:
    for power in range(MAX_POWERS):
        sums.w[power] = sums.wy[power] = 0.0


def stretch_sums(rows: Rows, starts: Ints, stops: Ints, n_powers: int) -> Floats:
    """Return the sums of w and of wy, shaped (2, stretches, powers), with t from -1 to 1 on each."""
    totals = np.empty((len(starts), 2, n_powers))

    def add(part: slice) -> None:
        _sum_stretches(
            rows, frozen(starts[part]), frozen(stops[part]), aligned_zeros((1,), SUMS), totals[part]
        )

    parts = 1 + int((stops - starts).sum()) // _ROWS_PER_TASK
    parallel_map(add, spans(len(starts), 1 + len(starts) // parts))
    return totals.swapaxes(0, 1)


@compiled
def _sum_stretches(rows: Rows, starts: Ints, stops: Ints, all_sums: Any, totals: Floats) -> None:
    sums, n_powers = all_sums[0], totals.shape[2]
    for stretch in range(len(starts)):
        first, last = rows.x[starts[stretch]], rows.x[stops[stretch] - 1]
        clear(sums)
        scale = 2 / (last - first) if last > first else 0.0
        add_powers(sums, n_powers, rows, starts[stretch], stops[stretch], (first + last) / 2, scale, 0.0)
        for power in range(n_powers):
            totals[stretch, 0, power], totals[stretch, 1, power] = sums.w[power], sums.wy[power]


class Proxies(NamedTuple):
    """Rows that stand in for stretches, shaped (stretches, nodes)."""

    shift: Floats
    """The distance from the stretch's first x. A position of its own would be rounded if x is far from 0."""
    w: Floats
    wy: Floats


def proxies(rows: Rows, starts: Ints, stops: Ints, sums: Floats) -> Proxies:
    """Return as many proxies for each stretch as `stretch_sums` found powers."""
    nodes, to_chebyshev, to_nodes = _chebyshev(sums.shape[-1])
    first, last = rows.x[starts, None], rows.x[stops - 1, None]
    # Two products, not one: the first loses digits, but only in modes that a smooth kernel does not have.
    w, wy = sums @ to_chebyshev @ to_nodes
    return Proxies((first + last) / 2 - first + (last - first) / 2 * nodes, w, wy)


@cache
def _chebyshev(count: int) -> tuple[Floats, Floats, Floats]:
    """Return the ascending nodes, and the maps from power sums to Chebyshev sums and from those to nodes."""
    nodes = np.polynomial.chebyshev.chebpts1(count)
    to_chebyshev = np.zeros((count, count))
    to_chebyshev[0, 0] = to_chebyshev[1, 1] = 1
    for order in range(2, count):
        to_chebyshev[:, order] = 2 * np.roll(to_chebyshev[:, order - 1], 1) - to_chebyshev[:, order - 2]
    to_nodes: Any = np.polynomial.chebyshev.chebvander(nodes, count - 1).T * (2 / count)
    to_nodes[0] /= 2
    return nodes, to_chebyshev, to_nodes
