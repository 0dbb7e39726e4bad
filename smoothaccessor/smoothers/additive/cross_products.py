"""All that a mixed model needs of its rows: sums, which add up over the parts of a series.

Independent noise has the precision W, the diagonal of the weights. AR(1) noise has

    Q(phi) = (1 - phi)^2 W + phi D' L D + phi (1 - phi) E

D takes the differences of neighbours in time, and L weighs each by the smaller of their weights, over their
distance in steps. E gives each row the share of its weight that it lacks in links. With equal weights and
steps this is exactly AR(1). Since the weights never scale what is carried from row to row, they cannot bias
the level.
"""

import math
from typing import NamedTuple

import numpy as np

from ..batch import Floats, Ints, frozen
from ..compiled import compiled, compiled_sum, formula, subroutine_sum
from ..lanes import LANES, add_four, load, spread, store
from ..records import aligned_zeros
from .basis import TILE, Basis, Tile, expand, new_tile
from .matrices import add_product, padded

ATANH_PHI_STEP = 0.18
PHI_GRID = np.tanh(ATANH_PHI_STEP * np.arange(16))
LONGEST_LINK = 8
"""In steps."""


class CrossProducts(NamedTuple):
    """The second axis of `gram`, `moments` and `squares` holds the sums under W, or under W, D'LD and E."""

    design_of: Ints
    """Series with the same x and weights share a design, and the arrays that do not depend on y."""
    n: Floats
    log_det: Floats
    """Of Q at each phi of `PHI_GRID`, less that of W."""
    gram: Floats
    moments: Floats
    squares: Floats

    def plus(self, other: "CrossProducts") -> "CrossProducts":
        return CrossProducts(self.design_of, *(a + b for a, b in zip(self[1:], other[1:], strict=True)))


@formula
def mixture(phi: float) -> tuple[float, float, float]:
    return (1 - phi) * (1 - phi), phi, phi * (1 - phi)


def link_neighbours(time: Floats, w: Floats, offsets: Ints, steps: Floats) -> tuple[Floats, Floats]:
    """Return the diagonals of W, L and E, and each series' `log_det`.

    A row that shares its time has no links.
    """
    weights, log_det = np.zeros((3, len(w))), np.zeros((len(steps), len(PHI_GRID)))
    _link(
        frozen(time),
        w,
        offsets,
        frozen(steps),
        weights,
        log_det,
        np.empty(len(PHI_GRID)),
        np.empty(len(PHI_GRID)),
    )
    return weights, log_det


@compiled
def _link(
    time: Floats, w: Floats, offsets: Ints, steps: Floats, weights: Floats, log_det: Floats, inverse: Floats,
    product: Floats,
) -> None:  # fmt: skip
    for series in range(len(steps)):
        start, stop = offsets[series], offsets[series + 1]
        for row in range(start, stop):
            weights[0, row], weights[2, row] = w[row], 2 * w[row]
            if row == start or not min(w[row], w[row - 1]) > 0:
                continue
            is_tied = (row > start + 1 and time[row - 2] == time[row - 1]) or (
                row + 1 < stop and time[row + 1] == time[row]
            )
            lag = (time[row] - time[row - 1]) / steps[series]
            if 0 < lag < LONGEST_LINK + 0.4 and not is_tied:
                share = 1 / max(math.floor(lag + 0.4), 1)
                weights[1, row] = share * min(w[row], w[row - 1])
                weights[2, row] -= share * w[row]
                weights[2, row - 1] -= share * w[row - 1]
        for index in range(len(PHI_GRID)):
            inverse[index], product[index] = 0.0, 1.0
        for row in range(start, stop):
            if w[row] > 0:
                before, after = (
                    weights[1, row] / w[row],
                    weights[1, row + 1] / w[row] if row + 1 < stop else 0.0,
                )
                coupling, edge = (
                    before * weights[1, row] / w[row - 1] if before else 0.0,
                    weights[2, row] / w[row],
                )
                for index in range(len(PHI_GRID)):
                    phi = PHI_GRID[index]
                    mix = mixture(phi)
                    pivot = (
                        mix[0]
                        + mix[1] * (before + after)
                        + mix[2] * edge
                        - phi * phi * coupling * inverse[index]
                    )
                    inverse[index] = 1 / pivot
                    product[index] *= pivot
            if (stop - 1 - row) % 64 == 0:
                for index in range(len(PHI_GRID)):
                    log_det[series, index] += math.log(product[index])
                    product[index] = 1.0


class Workspace(NamedTuple):
    tile: Tile
    picked: Tile
    """The rows that have weight, or their differences."""
    picked_w: Floats
    pull: Floats
    weighted: Floats
    """The dense columns of `picked`, times their weights."""
    among_dense: Floats

    @classmethod
    def of(cls, basis: Basis) -> "Workspace":
        width = padded(basis.dense)
        vectors = np.zeros(TILE + 1), np.zeros(TILE + 1)
        matrices = aligned_zeros((TILE + 1, width)), aligned_zeros((width, width))
        return cls(new_tile(basis), new_tile(basis, 2), *vectors, *matrices)


@compiled_sum
def accumulate(
    basis: Basis,
    leaders: Ints,
    inputs: Floats,
    weights: Floats,
    offsets: Ints,
    y: Floats,
    y_offsets: Ints,
    centres: Floats,
    part: tuple[int, int],
    workspace: Workspace,
    sums: CrossProducts,
) -> None:
    """Add up a part of each series' rows. `gram + gram.T` is then the matrix of cross-products.

    `inputs`, `weights` and `offsets` are those of the `leaders`, the first series of each design.
    """
    tile, picked, picked_w, pull, weighted, among_dense = workspace
    for design in range(len(leaders) - 1):
        size = min(offsets[design + 1] - offsets[design], part[1])
        for begin in range(part[0], size, TILE):
            # The tile opens with the row before its own, which a difference needs.
            first, stop = max(begin - 1, 0), min(begin + TILE, size)
            rows, count, own = offsets[design] + first, stop - first, begin - first
            expand(basis, design, inputs[rows : rows + count], 0, tile)
            for kind in range(len(weights)):
                w, gram = weights[kind, rows : rows + count], sums.gram[design, kind]
                runs = len(basis.run_lengths) * (1 + (kind == 1))
                if basis.dense or kind:
                    kept = _pick(basis, tile, w, own, kind == 1, picked, picked_w)
                    _add_sparse(basis, picked, runs, picked_w, 0, kept, gram)
                    _add_dense(basis, picked, runs, picked_w, kept, weighted, among_dense, gram)
                else:
                    for row in range(count):
                        picked_w[row] = w[row]
                    _add_sparse(basis, tile, runs, picked_w, own, count, gram)

                for series in range(leaders[design], leaders[design + 1]):
                    own_y = y[y_offsets[series] + first : y_offsets[series] + stop]
                    sums.squares[series, kind] += _add_moments(
                        basis, tile, own_y, centres[series], w, own, kind, pull, sums.moments[series]
                    )


@subroutine_sum
def _add_moments(
    basis: Basis,
    tile: Tile,
    y: Floats,
    centre: float,
    w: Floats,
    own: int,
    kind: int,
    pull: Floats,
    moments: Floats,
) -> float:
    """Add one kind of products of the columns with y, and return that of y with itself."""
    dense, total, pull[0] = tile.dense, 0.0, 0.0
    for row in range(own, len(y)):
        distance = y[row] - (y[max(row - 1, 0)] if kind == 1 else centre)
        pull[row] = w[row] * distance
        total += pull[row] * distance
        if kind == 1 and row:
            pull[row - 1] -= pull[row]
    for row in range(len(y)):
        if pull[row] != 0:
            for j in range(np.uint64(basis.dense)):
                moments[kind, j] += pull[row] * dense[row, j]
            for run in range(len(basis.run_lengths)):
                add_four(moments, kind, tile.starts[run, row], pull[row], tile.values[run], row)
    return total


@subroutine_sum
def _pick(
    basis: Basis, tile: Tile, w: Floats, own: int, differences: bool, picked: Tile, picked_w: Floats
) -> int:
    """Copy the rows that have weight, or their differences from the rows before, and count them."""
    kept, runs = 0, len(basis.run_lengths)
    for row in range(own, len(w)):
        if w[row] > 0:
            before, sign = (row - 1, -1.0) if differences else (row, 0.0)
            for block in range(tile.dense.shape[1] // LANES):
                store(
                    picked.dense,
                    kept,
                    block,
                    load(tile.dense, row, block) + sign * load(tile.dense, before, block),
                )
            for run in range(runs):
                picked.starts[run, kept], picked.starts[runs + run, kept] = (
                    tile.starts[run, row],
                    tile.starts[run, before],
                )
                merges = tile.starts[run, row] == tile.starts[run, before]
                for place in range(4):
                    earlier = sign * tile.values[run, before, place]
                    picked.values[run, kept, place] = tile.values[run, row, place] + (
                        earlier if merges else 0.0
                    )
                    picked.values[runs + run, kept, place] = 0.0 if merges else earlier
            picked_w[kept] = w[row]
            kept += 1
    return kept


@subroutine_sum
def _add_sparse(basis: Basis, tile: Tile, runs: int, w: Floats, start: int, stop: int, gram: Floats) -> None:
    for left in range(runs):
        length = np.uint64(basis.run_lengths[left % len(basis.run_lengths)])
        for right in range(left, runs):
            share = 0.5 if left == right else 1.0
            starts, values, columns, others = (
                tile.starts[left],
                tile.values[left],
                tile.starts[right],
                tile.values[right],
            )
            for row in range(np.uint64(start), np.uint64(stop)):
                weight, i, j = share * w[row], starts[row], columns[row]
                add_four(gram, i, j, weight * values[row, 0], others, row)
                if length > 1:
                    for place in range(np.uint64(1), np.uint64(4)):
                        add_four(gram, i + place, j, weight * values[row, place], others, row)


@subroutine_sum
def _add_dense(
    basis: Basis, tile: Tile, runs: int, w: Floats, count: int, weighted: Floats, among: Floats, gram: Floats
) -> None:
    """Add the products of the dense columns with all columns."""
    dense, blocks, width = tile.dense, len(among) // LANES, np.uint64(basis.dense)
    if count == 0 or blocks == 0:
        return
    for row in range(count):
        for j in range(width):
            weighted[row, j] = w[row] * dense[row, j]
        for run in range(runs):
            for place in range(np.uint64(4)):
                value, i = tile.values[run, row, place], tile.starts[run, row] + place
                if value != 0:
                    for j in range(width):
                        gram[i, j] += value * weighted[row, j]
    for block in range(blocks):
        for pair in range(0, min((block + 1) * LANES, basis.dense), 2):
            store(among, pair, block, spread(0.0))
            store(among, pair + 1, block, spread(0.0))
            add_product(among, dense, weighted, pair, block, 0, count, 1.0)
    for i in range(basis.dense):
        among[i, i] /= 2
        for j in range(np.uint64(i), width):
            gram[i, j] += among[i, j]
