"""The cross-products of seasons in a long series that has few distinct phases, as hours in a week are.

A season's column is a function of the phase times one of a few cosines of time. So the rows at one phase need
only the sums of products of those cosines, and the many harmonics enter once for each phase.
"""

from typing import NamedTuple

import numpy as np

from ..batch import Floats, Ints, frozen
from ..blas import serial_blas
from ..compiled import compiled_sum
from ..lanes import add_four
from .basis import TILE, Basis, Tile, expand, new_tile

MIN_ROWS = 10_000
"""A shorter series takes too little time for this to be worth compiling."""
MIN_ROWS_PER_PHASE = 30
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
    harmonics, sums = (
        np.empty((2 * count, basis.dense)),
        np.zeros((kinds, count, 2 * n_cosines, 2 * width + basis.width - basis.dense)),
    )
    _sum_by_phase(
        basis,
        design,
        frozen(at_origin),
        inputs,
        weights,
        phases.group,
        frozen(features),
        new_tile(basis),
        harmonics,
        sums,
    )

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
    basis: Basis, design: int, at_origin: Floats, inputs: Floats, weights: Floats, group: Ints,
    features: Floats, tile: Tile, harmonics: Floats, sums: Floats,
) -> None:  # fmt: skip
    """Fill in the dense columns at the origin, and add up the products of the cosines by (kind, group).

    The cosines are those of a row and then of the row before. They are multiplied by the features of those
    two rows, and by the sparse columns.
    """
    dense, width, n_cosines = tile.dense, features.shape[1], sums.shape[2] // 2
    for begin in range(0, len(at_origin), TILE):
        expand(basis, design, at_origin[begin : begin + TILE], 0, tile)
        for row in range(min(TILE, len(at_origin) - begin)):
            for j in range(basis.dense):
                harmonics[begin + row, j] = dense[row, j]

    target, fours, values = (
        sums.reshape(-1, sums.shape[3]),
        features.reshape(-1, 4),
        tile.values.reshape(-1, 4),
    )
    sparse = Basis(
        basis.margins, basis.first_column, basis.run_lengths, basis.seasons[:0], basis.harmonics,
        basis.parameters, basis.dense, basis.width,
    )  # fmt: skip
    for begin in range(0, len(inputs), TILE):
        first, stop = max(begin - 1, 0), min(begin + TILE, len(inputs))
        expand(sparse, design, inputs[first:stop], 0, tile)
        for kind in range(len(weights)):
            lags = 1 + (kind == 1)
            for row in range(begin, stop):
                if weights[kind, row] == 0:
                    continue
                for lag in range(lags):
                    for order in range(n_cosines):
                        i = ((kind * sums.shape[1] + group[row]) * 2 + lag) * n_cosines + order
                        scale = weights[kind, row] * features[np.uint64(row - lag), np.uint64(order)]
                        for other in range(lags):
                            place, signed = np.uint64(row - other - first), (1 - 2 * other) * scale
                            for j in range(0, width, 4):
                                add_four(
                                    target,
                                    i,
                                    other * width + j,
                                    scale,
                                    fours,
                                    ((row - other) * width + j) >> 2,
                                )
                            for run in range(len(basis.run_lengths)):
                                column = np.int64(tile.starts[run, place]) + 2 * width - basis.dense
                                add_four(
                                    target, i, column, signed, values, run * (TILE + 1) + np.int64(place)
                                )
