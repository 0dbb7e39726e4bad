"""From rows as users hold them to sorted series, a tile at a time, and back.

Values are held as `(outer, row, inner)` arrays, which is a view of a cube with its rows along any axis. Each
`(outer, inner)` pair is a layer: a pixel, or a column of a frame. Rows fall into groups. A series is one
group of one layer, and series are numbered in the order `(outer, inner, group)`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..smoothers.batch import Floats, Ints, Points, frozen, offsets_of
from ..smoothers.compiled import compiled
from ..smoothers.records import PicklesFields, cached_property
from ..smoothers.threads import parallel_map, spans

Layers = NDArray[Any]
_POINTS_AT_ONCE = 1 << 18


class Tile(NamedTuple):
    """A block of series."""

    outer: slice
    inner: slice
    groups: slice

    @property
    def shape(self) -> tuple[int, int]:
        return self.outer.stop - self.outer.start, self.inner.stop - self.inner.start

    @property
    def n_layers(self) -> int:
        n_outer, n_inner = self.shape
        return n_outer * n_inner


class Cut(NamedTuple):
    """The sorted points of a tile, and where they sit among the rows."""

    tile: Tile
    points: Points
    rows: slice | Ints
    """The same for each layer, or with `per_layer` positions in the flattened `(layer, row)` block."""
    per_layer: bool = False

    @property
    def positions(self) -> Ints:
        """The place of each point's row, by which the points of a series can be put in the data's order."""
        rows = np.arange(self.rows.start, self.rows.stop) if isinstance(self.rows, slice) else self.rows
        return rows if self.per_layer else np.tile(rows, self.tile.n_layers)

    def take(self, layers: Layers) -> Floats:
        block = layers[self.tile.outer, :, self.tile.inner]
        if self.per_layer:
            values = block.transpose(0, 2, 1).ravel()[self.rows]
        elif self.tile.n_layers == 1:
            values = block[0, :, 0][self.rows]
        else:
            # Read whole cache lines first: transposing straight out of a big cube thrashes the cache.
            values = np.ascontiguousarray(block[:, self.rows]).transpose(0, 2, 1)
        return frozen(np.ascontiguousarray(values, np.float64).ravel())

    def put(self, layers: Layers, values: Floats) -> None:
        block = layers[self.tile.outer, :, self.tile.inner]
        if self.per_layer:
            by_series = block.transpose(0, 2, 1)
            by_series[np.unravel_index(self.rows, by_series.shape)] = values  # type: ignore[arg-type]
        elif self.tile.n_layers == 1:
            block[0, :, 0][self.rows] = values
        else:
            block[:, self.rows] = values.reshape(*self.tile.shape, -1).transpose(0, 2, 1)


@dataclass(eq=False)
class SharedRows(PicklesFields):
    """Rows whose x is the same in every layer."""

    points: Points
    """One layer's points: those that have an x and a group, sorted by group and then by x."""
    order: Ints | None
    """The row of each point; None if they are the rows as they stand."""
    members: Ints
    """The number of rows in each group, those without an x included."""
    size: int

    @property
    def is_complete(self) -> bool:
        return len(self.points.x) == self.size

    @property
    def positions(self) -> Ints:
        return np.arange(self.size) if self.order is None else self.order

    def extremes(self) -> Iterator[tuple[Ints, Ints]]:
        """For each predictor, yield the rows at which it is least and greatest in each group that has any."""
        points, positions = self.points, self.positions
        filled = points.sizes > 0
        for column in [points.x] if points.x.ndim == 1 else points.x.T:
            ranked = positions if points.x.ndim == 1 else positions[_ranked(Points(column, points.offsets))]
            yield ranked[points.offsets[:-1][filled]], ranked[points.offsets[1:][filled] - 1]

    def group_spans(self, maximum: int, overhead: int) -> list[slice]:
        return _group_spans(self.points.offsets, maximum, overhead)

    def count_points(self, first: Ints, stop: Ints) -> Ints:
        """Count the points of each run of groups."""
        return self.points.offsets[stop] - self.points.offsets[first]

    def cut(self, tile: Tile) -> Cut:
        offsets = self.points.offsets
        run = slice(offsets[tile.groups.start], offsets[tile.groups.stop])
        if tile.n_layers == 1:
            return self.part(tile, run)
        if (key := (tile.n_layers, tile.groups.start, tile.groups.stop)) not in self._repeated:
            self._repeated[key] = self.part(tile, run)
        return self._repeated[key]._replace(tile=tile)

    @cached_property
    def _repeated(self) -> dict[tuple[int, int, int], Cut]:
        """Tiles of one size share their copies of x."""
        return {}

    def runs(self, tile: Tile) -> Iterator[slice]:
        """Divide a tile's points into runs for `part`, so that a dense grid needs little working memory."""
        start, stop = self.points.offsets[[tile.groups.start, tile.groups.stop]].tolist()
        for span in spans(stop - start, max(_POINTS_AT_ONCE // tile.n_layers, 64)):
            yield slice(start + span.start, start + span.stop)

    def part(self, tile: Tile, run: slice) -> Cut:
        points, groups, start, stop = self.points, tile.groups, run.start, run.stop
        if stop - start < len(points.x) or groups.stop - groups.start < points.n_series:
            offsets = points.offsets[groups.start : groups.stop + 1].clip(start, stop) - start
            points = Points(points.x[start:stop], offsets)
        if (n_layers := tile.n_layers) > 1:
            x = np.broadcast_to(points.x, (n_layers, *points.x.shape)).reshape(-1, *points.x.shape[1:])
            points = Points(x, offsets_of(np.tile(points.sizes, n_layers)))
        return Cut(tile, points, run if self.order is None else self.order[run])


@dataclass(frozen=True, eq=False)
class VaryingRows:
    """Rows whose x differs from layer to layer. They are sorted tile by tile."""

    columns: tuple[Layers, ...]
    codes: Ints
    n_groups: int
    is_complete = False

    @property
    def size(self) -> int:
        return len(self.codes)

    @property
    def members(self) -> Ints:
        return _count(self.codes, self.n_groups)

    def group_spans(self, maximum: int, overhead: int) -> list[slice]:
        return [slice(0, self.n_groups)] if self.n_groups else []

    def count_points(self, first: Ints, stop: Ints) -> Ints:
        return np.full(len(first), self.size)

    def cut(self, tile: Tile) -> Cut:
        blocks = [column[tile.outer, :, tile.inner].transpose(0, 2, 1).ravel() for column in self.columns]
        n_groups = tile.groups.stop - tile.groups.start
        codes = self.codes - tile.groups.start
        series = np.arange(tile.n_layers)[:, None] * n_groups + codes
        series[:, (codes < 0) | (codes >= n_groups)] = -1
        rows = arrange(side_by_side(blocks), series.ravel(), tile.n_layers * n_groups)
        return Cut(tile, rows.points, rows.positions, per_layer=True)

    def runs(self, tile: Tile) -> Iterator[slice]:
        yield slice(None)

    def part(self, tile: Tile, run: slice) -> Cut:
        return self.cut(tile)


Rows = SharedRows | VaryingRows


def tiles_of(rows: Rows, n_outer: int, n_inner: int, maximum: int, overhead: int) -> tuple[Tile, ...]:
    """Cover all series with tiles of about `maximum` rows, in order. A series counts `overhead` more."""
    groups = rows.group_spans(maximum, overhead)
    layers_at_once = max(maximum // (rows.size + overhead), 1) if len(groups) == 1 else 1
    outers = spans(n_outer, max(layers_at_once // max(n_inner, 1), 1))
    return tuple(map(Tile._make, product(outers, spans(n_inner, layers_at_once), groups)))


def side_by_side(columns: list[Floats]) -> Floats:
    """Make the x of `Points` from its columns."""
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def arrange(x: Floats, codes: Ints | None = None, n_groups: int = 1) -> SharedRows:
    """Sort rows by their group's code and then by x. Leave out those with a negative code or no finite x."""
    x, size = frozen(x), len(x)
    offsets = np.array([0, size], np.int64) if codes is None else offsets_of(_count(codes, n_groups))
    members = offsets[1:] if codes is None else np.diff(offsets)
    if codes is None or (offsets[-1] == size and (codes[1:] >= codes[:-1]).all()):
        as_they_stand = Points(x, offsets)
        if _ascends(x, as_they_stand.offsets) if x.ndim == 1 else np.isfinite(x).all():
            return SharedRows(as_they_stand, None, members, size)

    codes = np.zeros(size, np.int64) if codes is None else codes
    if not (finite := np.isfinite(x)).all():
        codes = np.where(finite.reshape(size, -1).all(axis=1), codes, -1)
        offsets = offsets_of(_count(codes, n_groups))
    offsets = frozen(offsets)
    order = _order_by_group(frozen(codes), offsets)
    ordered_x = np.empty((len(order), *x.shape[1:]))

    def sort(groups: slice) -> None:
        run = slice(offsets[groups.start], offsets[groups.stop])
        x.take(order[run], axis=0, out=ordered_x[run], mode="clip")
        points = Points(ordered_x[run], offsets[groups.start : groups.stop + 1] - run.start)
        if x.ndim == 1 and not _ascends(points.x, points.offsets):
            ranked = _ranked(points)
            order[run], ordered_x[run] = order[run][ranked], points.x[ranked]

    maximum = _POINTS_AT_ONCE // 2
    parallel_map(sort, _group_spans(offsets, maximum, 4 if size > maximum else 0))
    return SharedRows(Points(ordered_x, offsets), order, members, size)


def _ranked(points: Points) -> Ints:
    """Sort all x together, in SIMD, and then deal them back to their series."""
    by_x = points.x.argsort()
    if points.n_series == 1:
        return by_x
    series = points.per_row(np.arange(points.n_series, dtype=np.int64))
    return by_x[_order_by_group(frozen(series[by_x]), points.offsets)]


def _group_spans(offsets: Ints, maximum: int, overhead: int) -> list[slice]:
    """Cut the groups into runs of about `maximum` rows. A longer group stands alone."""
    n_groups = len(offsets) - 1
    if n_groups == 1 or offsets[-1] + overhead * n_groups <= maximum:
        return [slice(0, n_groups)] if n_groups else []
    work = offsets + overhead * np.arange(n_groups + 1)
    long = np.flatnonzero(np.diff(work) > maximum)
    even = work.searchsorted([span.start for span in spans(int(work[-1]), maximum)])
    cuts = np.unique(np.concatenate([even, long, long + 1, [n_groups]]))
    return [slice(*ends) for ends in pairwise(cuts.tolist())]


@compiled
def _ascends(x: Floats, offsets: Ints) -> bool:
    """Say whether each series is sorted and finite."""
    for series in range(len(offsets) - 1):
        start, stop, in_order = offsets[series], offsets[series + 1], 1
        for row in range(np.uint64(start + 1), np.uint64(stop)):
            in_order += x[row - np.uint64(1)] <= x[row]
        if start < stop and not (in_order == stop - start and -np.inf < x[start] <= x[stop - 1] < np.inf):
            return False
    return True


def _count(codes: Ints, n_groups: int) -> Ints:
    sizes = np.zeros(n_groups, np.int64)
    _tally(frozen(codes), sizes)
    return sizes


@compiled
def _tally(codes: Ints, sizes: Ints) -> None:
    for code in codes:
        if code >= 0:
            sizes[code] += 1


@compiled
def _deal(codes: Ints, next_place: Ints, order: Ints) -> None:
    for row, code in enumerate(codes):
        if code >= 0:
            order[next_place[code]] = row
            next_place[code] += 1


def _order_by_group(codes: Ints, offsets: Ints) -> Ints:
    """A stable counting sort."""
    order = np.empty(offsets[-1], np.int64)
    _deal(codes, offsets.copy(), order)
    return order
