"""The model of a cube as plain data, and blocks that are made of some of the series of other blocks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..containers.attributes import plain
from ..containers.axes import Axis
from ..containers.blocks import Block, BlockSpec, Chunks, Shape
from ..containers.cube import Cube
from ..containers.values import result_dtype
from ..containers.variables import Dims, encoded, laid_along, without_dims
from ..engine.layout import Rows, VaryingRows, arrange
from ..smoothers.batch import Floats, Ints
from ..smoothers.threads import spans
from .panels import BLOCK_VALUES, Contents, Description, as_layers, contents_of, panel_of


def describe_cube(cube: Cube, has_rows: bool, chunks: Chunks) -> Description:
    """Describe all that the blocks share."""
    labels, spec = cube.labels, cube.blocks.spec
    coords, is_whole = labels.coords.to_dataset(), has_rows and shares_x(cube)
    coords = coords if has_rows else without_dims(coords, cube.dims)
    x: list[Any] = []
    for axis, values in zip(cube.binding.axes, cube.x, strict=True):
        # A query may leave out a predictor that is the only one along its dim, and then gets its labels.
        is_default = (
            values.ndim == 1 < len(cube.x) and sum(values.dims[0] in each.dims for each in cube.x) == 1
        )
        if values.name in coords.coords and coords[values.name].variable.identical(values.variable):
            x.append({"name": values.name})
        else:
            kept = values.variable if is_whole or is_default else _ends_only(values, axis, cube.dims)
            x.append({"name": values.name, "values": kept})
    return {
        "name": labels.name,
        "dims": labels.dims,
        "shape": labels.shape,
        "attrs": dict(labels.attrs),
        "encoding": dict(labels.encoding),
        "unit": cube.quantity,
        "coords": coords,
        "layout": (cube.before, cube.dims, cube.after),
        "x": x,
        "keys": cube.keys,
        "codes": spec.codes if has_rows or spec.codes is None else spec.codes[:0],
        "binding": cube.binding,
        "roles": cube.roles,
        "is_only_y": cube.is_only_y,
        "has_rows": has_rows,
        "result_dtype": np.dtype(cube.blocks.dtype if cube.is_lazy else result_dtype(cube.blocks.panel.y)),
        "chunks": chunks,
    }


def shares_x(cube: Cube) -> bool:
    """Say whether the labels hold the x of every series. If not, each block holds its own."""
    sizes = cube.labels.sizes
    return all(dim in cube.dims and size == sizes[dim] for x in cube.x for dim, size in x.sizes.items())


@dataclass(frozen=True, eq=False)
class BlockMaker:
    """What turns the contents of a block into the block."""

    spec: BlockSpec
    middle: Shape
    x: Floats | None = None
    """As in `Contents`, for the blocks whose x is among the labels and not their contents."""

    def block(self, contents: Contents, sizes: Shape) -> Block:
        """Make the block that has these sizes along the dims that are not smoothed."""
        spec, x = self.spec, self.x if contents.x is None else contents.x
        before, after = sizes[: spec.n_before], sizes[spec.n_before :]
        layers = math.prod(before), math.prod(after)
        if x is None:
            x = np.empty((1, 0, len(spec.binding.axes)))
        rows: Rows
        if len(x) == 1:
            rows = arrange(x[0] if x.shape[2] > 1 else x[0, :, 0], spec.codes, spec.n_groups)
        else:
            codes = np.zeros(x.shape[1], np.int64) if spec.codes is None else spec.codes
            columns = tuple(as_layers(column, layers) for column in np.moveaxis(x, 2, 0))
            rows = VaryingRows(columns, codes, spec.n_groups)
        return Block(spec, panel_of(contents, spec.binding, rows, layers), before + self.middle + after)


def cube_of(described: Description) -> tuple[Cube, BlockMaker]:
    """Return a cube that has no blocks yet, and the maker of those."""
    binding, keys, (before, dims, after) = described["binding"], described["keys"], described["layout"]
    data = np.broadcast_to(False, described["shape"])
    labels = xr.DataArray(data, described["coords"].coords, described["dims"], attrs=described["attrs"])
    labels.name, labels.encoding = described["name"], described["encoding"]
    x = [
        xr.DataArray(each["values"], name=each["name"]) if "values" in each else labels.coords[each["name"]]
        for each in described["x"]
    ]
    cube = Cube(
        binding,
        None,
        labels,
        before,
        dims,
        after,
        x,
        keys,
        described["roles"],
        described["unit"],
        described["is_only_y"],
    )
    spec = BlockSpec(binding, len(before), len(after), described["codes"], 1 if keys is None else len(keys))
    middle, floats = tuple(labels.sizes[dim] for dim in dims), None
    if described["has_rows"] and shares_x(cube):
        columns = [
            np.broadcast_to(laid_along(encoded(axis, plain(values), "x"), dims), middle)
            for axis, values in zip(binding.axes, x, strict=True)
        ]
        floats = np.stack(columns, axis=-1).reshape(1, -1, len(x))
    return cube, BlockMaker(spec, middle, floats)


def file_chunks(cube: Cube) -> Chunks:
    """Cut the series of a cube in memory into blocks of a moderate size."""
    room, chunks = BLOCK_VALUES // max(math.prod(cube.labels.sizes[dim] for dim in cube.dims), 1), []
    for dim in reversed(cube.before + cube.after):
        size = cube.labels.sizes[dim]
        chunks.append(tuple(span.stop - span.start for span in spans(size, max(room, 1))) or (0,))
        room //= max(size, 1)
    return tuple(reversed(chunks))


def sizes_of(block: Block) -> Shape:
    return block.series_shape[:-1]


class Share(NamedTuple):
    """The series that a new block takes from an old one. Each array is along one dim."""

    source: Shape
    """The old block's place in its grid."""
    taken: tuple[Ints, ...]
    placed: tuple[Ints, ...]


class Regrouping(NamedTuple):
    """How one new block is made."""

    place: Shape
    sizes: Shape
    shares: list[Share]


def regroupings(old: Chunks, positions: Sequence[Ints], new: Chunks) -> Iterator[Regrouping]:
    """Plan new blocks, which hold the series at some positions along each dim of the old ones."""
    along_dims = []
    for old_sizes, wanted, new_sizes in zip(old, positions, new, strict=True):
        starts, along = np.cumsum([0, *old_sizes]), []
        for number, own in enumerate(np.split(wanted, np.cumsum(new_sizes)[:-1])):
            sources = starts.searchsorted(own, "right") - 1
            shares = [
                (source, own[sources == source] - starts[source], np.flatnonzero(sources == source))
                for source in np.unique(sources).tolist()
            ]
            along.append((number, len(own), shares or [(0, own, own)]))
        along_dims.append(along)
    for chunk in product(*along_dims):
        place, sizes, shares = _unzipped(chunk)
        yield Regrouping(place, sizes, [Share(*_unzipped(each)) for each in product(*shares)])


def regrouped(
    maker: BlockMaker,
    plan: Regrouping,
    blocks: Sequence[Block],
    groups: Ints | None = None,
    rows: Any = slice(None),
    sizes: Shape | None = None,
) -> Block:
    """Make a block from one block for each share, with some groups and rows. `sizes` may drop dims of 1."""
    parts = [
        contents_of(
            block.panel, layers_at(share.taken, sizes_of(block)), groups, rows, with_x=block.panel.has_rows
        )
        for share, block in zip(plan.shares, blocks, strict=True)
    ]
    order = np.concatenate([layers_at(share.placed, plan.sizes) for share in plan.shares]).argsort()
    return maker.block(Contents.stacked(parts, order), plan.sizes if sizes is None else sizes)


def joined_block(maker: BlockMaker, chunks: Chunks, blocks: Sequence[Block]) -> Block:
    """Join all the blocks of a grid, which are given in its order."""
    if len(blocks) == 1:
        return blocks[0]
    sizes = [sum(each) for each in chunks]
    (plan,) = regroupings(chunks, [*map(np.arange, sizes)], tuple((size,) for size in sizes))
    grid = dict(zip(np.ndindex(*map(len, chunks)), blocks, strict=True))
    return regrouped(maker, plan, [grid[share.source] for share in plan.shares])


def layers_at(positions: Sequence[Ints], sizes: Shape) -> Ints:
    """Number the layers of a block at every combination of some positions along its dims."""
    layers = np.zeros(1, np.int64)
    for along, size in zip(positions, sizes, strict=True):
        layers = (layers[:, None] * size + along).ravel()
    return layers


def _unzipped(triples: Sequence[tuple[Any, Any, Any]]) -> tuple[Any, Any, Any]:
    first, second, third = (tuple(triple[place] for triple in triples) for place in range(3))
    return first, second, third


def _ends_only(x: xr.DataArray, axis: Axis, dims: Dims) -> xr.Variable:
    """Keep each series' least and greatest x, from which grids are laid out."""
    own = [dim for dim in x.dims if dim in dims]
    if math.prod(x.sizes[dim] for dim in own) <= 2:
        return x.variable
    if x.chunks is not None:
        values = plain(x).variable
        ends = xr.Variable.concat([values.min(own), values.max(own)], own[0]).compute()
    else:
        floats = xr.DataArray(encoded(axis, plain(x), "x"))
        low: Any = floats.fillna(np.inf).argmin(own)
        high: Any = floats.fillna(-np.inf).argmax(own)
        at = {dim: xr.Variable.concat([low[dim].variable, high[dim].variable], "_end") for dim in own}
        ends = x.variable.to_base_variable().isel(at).copy(deep=False)
        ends.dims = tuple(own[0] if dim == "_end" else dim for dim in ends.dims)
    ends.attrs = x.attrs
    return ends.set_dims([*ends.dims, *own[1:]]) if len(own) > 1 else ends
