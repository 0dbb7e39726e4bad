"""Sums of powers of x over a stretch of rows, and the few proxy rows that have the same sums.

Rows whose first m power sums agree give the same total for any polynomial of degree below m. So a stretch of
any length can be replaced by m proxies at its Chebyshev nodes, with masses of either sign (Fong and Darve
2009).
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..batch import Floats, Ints, frozen
from ..compiled import compiled, subroutine, subroutine_sum
from ..threads import parallel_map, spans
from .block import scratch
from .rows import Rows
from .shapes import decay

MOST_POWERS = 28
_CHUNK = 256
_ROWS_PER_PIECE = 1 << 18

SUMS = np.dtype(
    [
        ("mass", float, MOST_POWERS),
        ("load", float, MOST_POWERS),
        ("t", float, _CHUNK),
        ("term", float, _CHUNK),
    ],
    align=True,
)
Sums = Any
"""A record of type `SUMS`: the sums of mass t^n and of load t^n, and room to work in."""


@subroutine_sum
def add_powers(
    sums: Sums, n_powers: int, rows: Rows, start: int, stop: int, centre: float, scale: float, damping: float
) -> None:
    """Add some rows to the sums, with t = (x - centre) * scale and each row damped by exp(-damping t²)."""
    x, mass, load = rows.x, rows.mass, rows.load
    for first in range(start, stop, _CHUNK):
        size = min(_CHUNK, stop - first)
        padded = min((size + 7) & -8, len(x) - first)
        for index in range(padded):
            t = (x[np.uint64(first + index)] - centre) * scale
            sums.t[index] = t if index < size else 0.0
            sums.term[index] = (decay(damping * t * t) if damping else 1.0) if index < size else 0.0
        for power in range(0, n_powers, 4):
            mass0 = mass1 = mass2 = mass3 = load0 = load1 = load2 = load3 = 0.0
            for index in range(padded):
                own_mass, own_load = mass[np.uint64(first + index)], load[np.uint64(first + index)]
                t, term0 = sums.t[index], sums.term[index]
                term1 = term0 * t
                term2 = term1 * t
                term3 = term2 * t
                sums.term[index] = term3 * t
                mass0, load0 = mass0 + own_mass * term0, load0 + own_load * term0
                mass1, load1 = mass1 + own_mass * term1, load1 + own_load * term1
                mass2, load2 = mass2 + own_mass * term2, load2 + own_load * term2
                mass3, load3 = mass3 + own_mass * term3, load3 + own_load * term3
            for step in range(4):
                sums.mass[power + step] += (mass0, mass1, mass2, mass3)[step]
                sums.load[power + step] += (load0, load1, load2, load3)[step]


@subroutine
def clear(sums: Sums) -> None:
    for power in range(MOST_POWERS):
        sums.mass[power] = sums.load[power] = 0.0


def stretch_sums(rows: Rows, starts: Ints, stops: Ints, n_powers: int) -> Floats:
    """Return the sums of mass and of load, shaped (2, stretches, powers), with t from -1 to 1 on each."""
    totals = np.empty((len(starts), 2, n_powers))

    def add(piece: slice) -> None:
        _sum_stretches(rows, frozen(starts[piece]), frozen(stops[piece]), scratch(SUMS), totals[piece])

    pieces = 1 + int((stops - starts).sum()) // _ROWS_PER_PIECE
    parallel_map(add, spans(len(starts), 1 + len(starts) // pieces))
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
            totals[stretch, 0, power], totals[stretch, 1, power] = sums.mass[power], sums.load[power]


class Proxies(NamedTuple):
    """Rows that stand in for stretches, shaped (stretches, nodes)."""

    shift: Floats
    """The distance from the stretch's first x. A position of its own would be rounded if x is far from 0."""
    mass: Floats
    load: Floats


def proxies(rows: Rows, starts: Ints, stops: Ints, sums: Floats) -> Proxies:
    """Return as many proxies for each stretch as `stretch_sums` found powers."""
    nodes, to_chebyshev, to_nodes = _chebyshev(sums.shape[-1])
    first, last = rows.x[starts, None], rows.x[stops - 1, None]
    # Two products, not one: the first loses digits, but only in modes that a smooth kernel does not have.
    mass, load = sums @ to_chebyshev @ to_nodes
    return Proxies((first + last) / 2 - first + (last - first) / 2 * nodes, mass, load)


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
