"""The cross-products of seasons in a long series that has few distinct phases, as hours in a week are.

A season's column is a function of the phase times one of a few cosines of time. So the rows at one phase need
only the sums of products of those cosines, and the many harmonics enter once for each phase.
"""

from typing import NamedTuple

import numpy as np

from ..batch import Floats, Ints, frozen
from ..blas import serial_blas
from ..compiled import compiled_sum, formula
from ..lanes import add_four
from ..threads import parallel_map, spans
from .basis import TILE, Basis, Tile, expand, new_tile

MIN_ROWS = 10_000
"""A shorter series takes too little time for this to be worth compiling."""
MIN_ROWS_PER_PHASE = 30
TASK_ROWS = 15_000
"""For one task of a thread. A long series has larger tasks, so that there are at most eight sets of sums."""
RESOLUTION = 2.0**32
"""Phases that agree to this many parts of a turn differ by the rounding of their times."""


class Phases(NamedTuple):
    """Groups of rows that have the same phases, and whose rows before do too."""

    group: Ints
    """Of each row."""
    first: Ints
    """The first row of each group."""

    @classmethod
    def of(cls, phases: Floats) -> "Phases | None":
        """Return None if there are too many for it to pay. `phases` has a column for each season."""
        most = len(phases) // MIN_ROWS_PER_PHASE
        if any(len(np.unique(column)) > most for column in _ticks(phases[: 2 * most]).T):
            return None
        codes = np.zeros(len(phases), np.int64)
        for column in _ticks(phases).T:
            codes = _renumbered(codes * int(RESOLUTION) + column)
        group = _renumbered(codes * len(codes) + np.append(codes[0], codes[:-1]))
        first = np.empty(group.max() + 1, np.int64)
        first[group[::-1]] = np.arange(len(group))[::-1]
        return cls(group, first) if len(first) <= most else None


def _ticks(phases: Floats) -> Ints:
    return np.rint(phases * RESOLUTION).astype(np.int64) % int(RESOLUTION)


def _renumbered(codes: Ints) -> Ints:
    return np.unique(codes).searchsorted(codes)


@serial_blas()
def season_products(
    basis: Basis, design: int, phases: Phases, inputs: Floats, weights: Floats, y: Floats
) -> tuple[Floats, Floats]:
    """Return the products of the dense columns with all columns, and with each row of y, for each kind.

    They are by (kind, dense column, column), and by (series, kind, dense column).
    """
    seasons, kinds, count = basis.seasons, len(weights), len(phases.first)
    time, (origin, span) = seasons[0, 1], basis.parameters[design, seasons[0, 2] :][:2]
    n_cosines = seasons[:, 6].max() + 1
    slowest = np.cos(np.pi * np.clip((inputs[:, time] - origin) / span, 0, 1))
    cosines = np.polynomial.chebyshev.chebvander(slowest, n_cosines - 1)
    features = np.column_stack([cosines, y.T, np.zeros((len(inputs), -(n_cosines + len(y)) % 4))])
    width = features.shape[1]

    # At the origin every cosine is 1, which leaves the functions of the phase.
    at_origin = inputs[np.column_stack([phases.first, np.maximum(phases.first - 1, 0)]).ravel()]
    at_origin[:, time] = origin
    tile, harmonics = new_tile(basis), np.empty((2 * count, basis.dense))
    for begin in range(0, 2 * count, TILE):
        expand(basis, design, frozen(at_origin[begin : begin + TILE]), 0, tile)
        harmonics[begin : begin + TILE] = tile.dense[: min(TILE, 2 * count - begin), : basis.dense]

    sparse_basis, features = basis._replace(seasons=seasons[:0]), frozen(features)
    columns = inputs, weights, phases.group, features, features.reshape(-1, 4)

    def add_up(rows: slice) -> Floats:
        sums = np.zeros((kinds, count, 2 * n_cosines, 2 * width + basis.width - basis.dense))
        part, flat = (rows.start, rows.stop), sums.reshape(kinds, -1, sums.shape[3])
        _sum_by_phase(sparse_basis, design, *columns, part, n_cosines, new_tile(sparse_basis), flat)
        return sums

    sums = np.sum(parallel_map(add_up, spans(len(inputs), max(TASK_ROWS, len(inputs) // 8 + 1))), axis=0)
    orders = np.concatenate(
        [
            np.arange(cosines + 1).repeat([2 * steady] + [2 * drifting] * cosines)
            for *_, steady, drifting, cosines in seasons
        ]
    )
    signed = harmonics.reshape(count, 2, -1) * [[1], [-1]]
    with_columns, with_y = np.empty((kinds, basis.dense, basis.width)), np.empty((len(y), kinds, basis.dense))
    for kind in range(kinds):
        lags, used = 1 + (kind == 1), sums[kind, :, 0, 0] > 0
        functions = signed[used]
        for order in range(n_cosines):
            own, is_own = sums[kind, used, order::n_cosines][:, :lags], orders == order
            now, before, sparse = own[..., :width], own[..., width : 2 * width], own[..., 2 * width :]
            dense = now.take(orders, axis=2) * functions[:, :1]
            if lags > 1:
                dense += before.take(orders, axis=2) * functions[:, 1:]
            right = np.concatenate(
                [dense, sparse, (now - before)[..., n_cosines : n_cosines + len(y)]], axis=2
            )
            products = np.tensordot(functions[:, :lags, is_own], right, ((0, 1), (0, 1)))
            with_columns[kind, is_own] = products[:, : basis.width]
            with_y[:, kind, is_own] = products[:, basis.width :].T
    return with_columns, with_y


@compiled_sum
def _sum_by_phase(
    basis: Basis, design: int, inputs: Floats, weights: Floats, group: Ints, features: Floats, fours: Floats,
    part: tuple[int, int], n_cosines: int, tile: Tile, sums: Floats,
) -> None:  # fmt: skip
    """Add up the products of the cosines in some rows, by kind and then by (group, cosine).

    The cosines are those of a row and then of the row before. They are multiplied by the features of those
    two rows, which `fours` holds too, and by the sparse columns.
    """
    width = features.shape[1]
    for begin in range(part[0], part[1], TILE):
        first, stop = max(begin - 1, 0), min(begin + TILE, part[1])
        expand(basis, design, inputs[first:stop], 0, tile)
        for kind in range(len(weights)):
            lags, target = 1 + (kind == 1), sums[kind]
            for row in range(begin, stop):
                for lag in range(lags if weights[kind, row] else 0):
                    cosines, top = features[row - lag], (2 * group[row] + lag) * n_cosines
                    for other in range(lags):
                        weight, place = weights[kind, row], row - other - first
                        for j in range(0, width, 4):
                            source = ((row - other) * width + j) >> 2
                            _add_outer(
                                target, top, other * width + j, weight, cosines, n_cosines, fours, source
                            )
                        for run in range(len(basis.run_lengths)):
                            column = np.int64(tile.starts[run, place]) + 2 * width - basis.dense
                            _add_outer(
                                target,
                                top,
                                column,
                                -weight if other else weight,
                                cosines,
                                n_cosines,
                                tile.values[run],
                                place,
                            )


@formula
def _add_outer(
    target: Floats,
    top: int,
    column: int,
    weight: float,
    cosines: Floats,
    count: int,
    source: Floats,
    row: int,
) -> None:
    for order in range(count):
        add_four(target, top + order, column, weight * cosines[order], source, row)
