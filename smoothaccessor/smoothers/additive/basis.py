"""The rows of a design matrix, a tile at a time, and the values and variances that they give.

A row has a dense part, the harmonics of its seasons, and then a sparse part. That is a few runs of up to four
neighbouring columns: the cubic B-splines that cover a point (de Boor 1978), a level, or their products.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..batch import Floats, Ints
from ..compiled import compiled_sum, formula, subroutine_sum
from ..records import aligned_zeros
from .matrices import padded

TILE = 128
"""Rows that are expanded at once."""


class Shape(IntEnum):
    """What a margin makes of its input, and which parameters it reads."""

    CONSTANT = 0
    LINE = 1
    """The centre and the scale."""
    STEP = 2
    """The position."""
    LEVELS = 3
    """For each level 1, or NaN if the series lacks it."""
    SPLINE = 4
    """The knots, with three more at each end."""


class Basis(NamedTuple):
    """A design as compiled code reads it."""

    margins: Ints
    """For each term and each of its two margins: the shape, the input, the first parameter and the width."""
    first_column: Ints
    """Of each term."""
    run_lengths: Ints
    seasons: Ints
    """For each: the input of its phase, that of time, the first parameter, the first of its harmonics, their
    count, the count of those that drift, and the count of the cosines by which they do."""
    harmonics: Ints
    parameters: Floats
    """A row for each design."""
    dense: int
    width: int


class Tile(NamedTuple):
    starts: NDArray[np.uint64]
    """The first column of each run, by (run, row)."""
    values: Floats
    """By (run, row, 4)."""
    dense: Floats
    """By (row, column), padded as in `matrices`."""
    outer_starts: NDArray[np.uint64]
    outer: Floats
    """The `starts` and `values` of the outer margin of a product."""
    waves: Floats
    """One row's harmonics, and their two derivatives."""


def new_tile(basis: Basis, copies: int = 1) -> Tile:
    """Make room for so many copies of each run."""
    runs = copies * len(basis.run_lengths)
    return Tile(
        np.zeros((runs, TILE + 1), np.uint64),
        aligned_zeros((runs, TILE + 1, 4)),
        aligned_zeros((TILE + 1, padded(basis.dense))),
        np.zeros((1, TILE + 1), np.uint64),
        np.zeros((1, TILE + 1, 4)),
        np.zeros((3, basis.dense)),
    )


@compiled_sum
def expand(basis: Basis, design: int, inputs: Floats, derivative: int, tile: Tile) -> None:
    """Fill a tile with the rows for some inputs. A derivative is along the one predictor."""
    parameters, count, run = basis.parameters[design], len(inputs), 0
    outer_starts, outer = tile.outer_starts[0], tile.outer[0]
    for term in range(len(basis.margins)):
        first, second = basis.margins[term, 0], basis.margins[term, 1]
        starts, values, column = tile.starts[run], tile.values[run], np.uint64(basis.first_column[term])
        _margin(second, parameters, inputs, derivative, column, starts, values)
        copies = 4 if first[0] == Shape.SPLINE else 1
        if first[0] != Shape.CONSTANT:
            _margin(first, parameters, inputs, derivative, np.uint64(0), outer_starts, outer)
            for copy in range(copies - 1, -1, -1):
                for row in range(count):
                    offset = (outer_starts[row] + np.uint64(copy)) * np.uint64(second[3])
                    tile.starts[run + copy, row] = starts[row] + offset
                    for place in range(4):
                        tile.values[run + copy, row, place] = values[row, place] * outer[row, copy]
        run += copies
    filled = 0
    for season in basis.seasons:
        harmonics = basis.harmonics[season[3] : season[3] + season[4]]
        _season(
            season, harmonics, parameters[season[2] :], inputs, derivative, tile.waves, tile.dense, filled
        )
        filled += 2 * (season[4] + season[5] * season[6])


@subroutine_sum
def _margin(
    margin: Ints,
    parameters: Floats,
    inputs: Floats,
    derivative: int,
    column: np.uint64,
    starts: NDArray[np.uint64],
    values: Floats,
) -> None:
    shape, source, own = margin[0], np.uint64(margin[1] % inputs.shape[1]), parameters[margin[2] :]
    if shape == Shape.SPLINE:
        # All rows are bisected in step, so that none waits for another or for a branch.
        for row in range(len(inputs)):
            starts[row] = 0
        left = margin[3] - 3
        while left > 1:
            half = np.uint64(left >> 1)
            for row in range(len(inputs)):
                starts[row] += half * np.uint64(own[starts[row] + half + np.uint64(3)] <= inputs[row, source])
            left -= left >> 1
        for row in range(len(inputs)):
            segment = starts[row]
            starts[row] = column + segment
            found = _bsplines(own, segment, inputs[row, source], derivative)
            values[row, 0], values[row, 1], values[row, 2], values[row, 3] = found
        return
    for row in range(len(inputs)):
        x, start, value = inputs[row, source], np.uint64(0), 1.0
        if shape == Shape.LINE:
            value = (x - own[0]) / own[1] if derivative == 0 else (derivative == 1) / own[1]
        elif derivative:
            value = 0.0
        elif shape == Shape.STEP:
            value = 1.0 * (x >= own[0])
        elif shape == Shape.LEVELS:
            start = np.uint64(x)
            value = own[start]
        starts[row] = column + start
        values[row, 0], values[row, 1], values[row, 2], values[row, 3] = value, 0.0, 0.0, 0.0


@formula
def _bsplines(knots: Floats, segment: int, x: float, derivative: int) -> tuple[float, float, float, float]:
    """Return the four B-splines on a segment, or their derivatives. Beyond the ends they go straight on."""
    a, b, c = knots[segment + np.uint64(1)], knots[segment + np.uint64(2)], knots[segment + np.uint64(3)]
    d, e, f = knots[segment + np.uint64(4)], knots[segment + np.uint64(5)], knots[segment + np.uint64(6)]
    at = min(max(x, c), d)
    beyond, rising = x - at, (at - c) / (d - c)
    left, right = (1 - rising) / (d - b), rising / (e - c)
    if derivative == 2:
        scale = 6.0 * (beyond == 0)
        first, second, third = (
            -scale * left / (d - a),
            scale * (left - right) / (e - b),
            scale * right / (f - c),
        )
        return -first, first - second, second - third, third
    first = (d - at) * left / (d - a)
    second = ((at - b) * left + (e - at) * right) / (e - b)
    third = (at - c) * right / (f - c)
    if derivative == 1:
        return -3 * first, 3 * (first - second), 3 * (second - third), 3 * third
    at += 3 * beyond
    return (
        (d - at) * first,
        (at - a) * first + (e - at) * second,
        (at - b) * second + (f - at) * third,
        (at - c) * third,
    )


@subroutine_sum
def _season(
    season: Ints,
    harmonics: Ints,
    parameters: Floats,
    inputs: Floats,
    derivative: int,
    waves: Floats,
    dense: Floats,
    column: int,
) -> None:
    """Write the harmonics, and then the slowest of them times each cosine of time.

    The parameters are the first time, the span, the period, and the offset of each harmonic's cosine and
    sine.
    """
    origin, span, speed = parameters[0], parameters[1], math.tau / parameters[2]
    steady, drifting = np.uint64(2 * season[4]), np.uint64(2 * season[5])
    for row in range(len(inputs)):
        angle = math.tau * inputs[row, season[0]]
        turn, wave, order = complex(math.cos(angle), math.sin(angle)), 1 + 0j, 0
        for index in range(len(harmonics)):
            while order < harmonics[index]:
                wave, order = wave * turn, order + 1
            waves[0, 2 * index] = wave.real - parameters[3 + 2 * index]
            waves[0, 2 * index + 1] = wave.imag - parameters[4 + 2 * index]
            if derivative:
                rate = order * speed
                waves[1, 2 * index], waves[1, 2 * index + 1] = -rate * wave.imag, rate * wave.real
                waves[2, 2 * index], waves[2, 2 * index + 1] = (
                    -rate * rate * wave.real,
                    -rate * rate * wave.imag,
                )
        place = np.uint64(column)
        for j in range(steady):
            dense[row, place + j] = waves[derivative, j]
        place += steady

        share = (inputs[row, season[1]] - origin) / span
        angle, pace = math.pi * min(max(share, 0.0), 1.0), math.pi / span * (0 <= share <= 1)
        turn, slow = complex(math.cos(angle), math.sin(angle)), 1 + 0j
        for order in range(1, season[6] + 1):
            slow *= turn
            for j in range(drifting):
                dense[row, place + j] = waves[derivative, j] * slow.real
            if derivative:
                slope, bend = (
                    -order * pace * slow.imag,
                    -order * pace * order * pace * slow.real * (derivative == 2),
                )
                for j in range(drifting):
                    dense[row, place + j] += (
                        derivative * waves[derivative - 1, j] * slope + waves[0, j] * bend
                    )
            place += drifting


@compiled_sum
def values_at(
    basis: Basis,
    design_of: Ints,
    leaders: Ints,
    inputs: Floats,
    offsets: Ints,
    part: tuple[int, int],
    derivative: int,
    coefficients: Floats,
    tile: Tile,
    results: Floats,
) -> None:
    """Evaluate a part of each series' rows. The series from one of `leaders` to the next have equal rows."""
    dense = tile.dense
    for group in range(len(leaders) - 1):
        leader = leaders[group]
        rows = inputs[offsets[leader] : offsets[leader + 1]][part[0] : part[1]]
        for first in range(0, len(rows), TILE):
            count = min(TILE, len(rows) - first)
            expand(basis, design_of[leader], rows[first : first + count], derivative, tile)
            for series in range(leader, leaders[group + 1]):
                own, found = coefficients[series], results[offsets[series] + part[0] + first :]
                for row in range(count):
                    total = 0.0
                    for j in range(dense.shape[1]):
                        total += dense[row, j] * own[j]
                    found[row] = total
                for run in range(len(basis.run_lengths)):
                    for row in range(count):
                        total = found[row]
                        for place in range(np.uint64(4)):
                            total += tile.values[run, row, place] * own[tile.starts[run, row] + place]
                        found[row] = total


@compiled_sum
def variances_at(
    basis: Basis,
    design_of: Ints,
    inputs: Floats,
    offsets: Ints,
    part: tuple[int, int],
    derivative: int,
    covariance: Floats,
    tile: Tile,
    results: Floats,
) -> None:
    """Find the quadratic form of a part of each series' rows."""
    dense, runs, width = tile.dense, len(basis.run_lengths), np.uint64(basis.dense)
    for series in range(len(design_of)):
        rows, own = inputs[offsets[series] : offsets[series + 1]][part[0] : part[1]], covariance[series]
        for first in range(0, len(rows), TILE):
            count = min(TILE, len(rows) - first)
            expand(basis, design_of[series], rows[first : first + count], derivative, tile)
            for row in range(count):
                total = 0.0
                for i in range(width):
                    product = 0.0
                    for j in range(width):
                        product += own[i, j] * dense[row, j]
                    total += dense[row, i] * product
                for run in range(runs):
                    for place in range(np.uint64(basis.run_lengths[run])):
                        i, product = tile.starts[run, row] + place, 0.0
                        for j in range(width):
                            product += 2 * own[i, j] * dense[row, j]
                        for other in range(runs):
                            for j in range(np.uint64(4)):
                                product += own[i, tile.starts[other, row] + j] * tile.values[other, row, j]
                        total += tile.values[run, row, place] * product
                results[offsets[series] + part[0] + first + row] = total
