"""Lazy blocks that are made of fits and not of data: those of a file, or some series of other blocks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from ..containers.blocks import Block, Chunks
from ..engine.panel import check_rows
from ..engine.query import Query
from ..smoothers.batch import Ints
from ..storage.cubes import BlockMaker, Regrouping, joined_block, regrouped, regroupings
from ..storage.netcdf import SavedFile, write_block
from ..storage.panels import saved_contents
from .blocks import LazyBlocks, gathered


@dataclass(frozen=True, eq=False)
class FittedBlocks(LazyBlocks):
    has_rows: bool = True

    def computed(self, **options: Any) -> Block:
        assert self.fitted is not None
        maker = BlockMaker(self.spec, self.spec.split(self.fitted.shape)[1])
        return joined_block(maker, chunks_of(self), gathered(Block.with_fits, self.fitted).compute(**options))

    def predict(self, query: Query, *x: Any) -> da.Array:
        check_rows(self.has_rows, query, is_at_own_rows=not x)
        return super().predict(query, *x)

    def residuals(self) -> da.Array:
        check_rows(self.has_rows, Query(kind="residuals"), is_at_own_rows=True)
        return super().residuals()


def chunks_of(blocks: LazyBlocks) -> Chunks:
    assert blocks.fitted is not None
    before, _, after = blocks.spec.split(blocks.fitted.chunks)
    return before + after


def write_blocks(blocks: LazyBlocks, folder: Path, with_x: bool) -> list[str]:
    """Have each block's task write it to a file of its own, and return their paths."""
    assert blocks.fitted is not None
    return gathered(partial(_write, folder=folder, with_x=with_x), blocks.fitted).compute()


def read_blocks(
    file: SavedFile, described: dict[str, Any], maker: BlockMaker, wanted: Sequence[Any]
) -> FittedBlocks:
    """Read a file's blocks on demand. `wanted` has the chunks along each dim, or None for the file's own."""
    stored, token = described["chunks"], tokenize(file.path, file.trailer, described["blocks"])
    name, shared = f"smooth-load-{token}", f"smooth-model-{token}"
    layer: dict[Any, Any] = {shared: maker}
    for place, group in zip(np.ndindex(*map(len, stored)), described["blocks"], strict=True):
        sizes = tuple(along[at] for along, at in zip(stored, place, strict=True))
        layer[name, *_with_middle(maker, place, 0)] = partial(_read, file, group, sizes), shared
    dtype, has_rows = described["result_dtype"].type, described["has_rows"]
    blocks = FittedBlocks(maker.spec, dtype, (), _array(name, layer, maker, stored, []), has_rows=has_rows)
    shape = tuple(map(sum, stored))
    asked = tuple(
        own if each is None or each == "auto" else each for each, own in zip(wanted, stored, strict=True)
    )
    if not math.prod(shape) or not shape or (chunks := da.core.normalize_chunks(asked, shape)) == stored:
        return blocks
    bare = BlockMaker(maker.spec, maker.middle)
    return _regrouped(
        blocks, blocks.fitted, bare, [*map(np.arange, shape)], chunks, [True] * len(shape), None, slice(None)
    )


def take_blocks(
    blocks: LazyBlocks,
    maker: BlockMaker,
    positions: Sequence[Ints],
    stays: Sequence[bool],
    groups: Ints | None,
    rows: Any,
) -> FittedBlocks:
    """Keep the series at some positions along each dim, which `stays` or is dropped."""
    longest = tuple(max(*sizes, 1) for sizes in chunks_of(blocks))
    chunks = [
        da.core.normalize_chunks(size, own.shape)[0] for size, own in zip(longest, positions, strict=True)
    ]
    # Unless the fits are held already, only the series that are kept need one.
    is_held = not blocks.inputs or len(blocks.fitted.dask.layers) == 1  # type: ignore[union-attr]
    source = blocks.fitted if is_held else blocks.unfitted()
    return _regrouped(blocks, source, maker, positions, tuple(chunks), stays, groups, rows)


def _regrouped(
    blocks: LazyBlocks,
    source: Any,
    maker: BlockMaker,
    positions: Sequence[Ints],
    chunks: Chunks,
    stays: Sequence[bool],
    groups: Ints | None,
    rows: Any,
) -> FittedBlocks:
    token = tokenize(source, positions, chunks, stays, groups, maker.spec.n_groups, maker.spec.codes is None)
    name, shared = f"smooth-select-{token}", f"smooth-model-{token}"
    layer: dict[Any, Any] = {shared: partial(regrouped, maker, groups=groups, rows=rows)}
    old = BlockMaker(blocks.spec, blocks.spec.split(source.shape)[1])

    def kept(along_dims: Any) -> Any:
        return tuple(each for each, is_kept in zip(along_dims, stays, strict=True) if is_kept)

    for plan in regroupings(chunks_of(blocks), positions, chunks):
        sources = [(source.name, *_with_middle(old, share.source, 0)) for share in plan.shares]
        layer[name, *_with_middle(maker, kept(plan.place), 0)] = (
            partial(_regroup, plan, kept(plan.sizes)),
            shared,
            sources,
        )
    fitted = _array(name, layer, maker, kept(chunks), [source])
    return FittedBlocks(maker.spec, blocks.dtype, (), fitted, has_rows=getattr(blocks, "has_rows", True))


def _with_middle(maker: BlockMaker, along_others: Any, fill: Any) -> tuple[Any, ...]:
    count = maker.spec.n_before
    return *along_others[:count], *[fill] * len(maker.middle), *along_others[count:]


def _array(
    name: str, layer: dict[Any, Any], maker: BlockMaker, chunks: Chunks, sources: list[Any]
) -> da.Array:
    count = maker.spec.n_before
    whole = (*chunks[:count], *((size,) for size in maker.middle), *chunks[count:])
    graph = HighLevelGraph.from_collections(name, layer, sources)
    return da.Array(graph, name, whole, meta=np.empty((0,) * len(whole), object))


def _read(file: SavedFile, group: str, sizes: tuple[int, ...], maker: BlockMaker) -> Block:
    return maker.block(file.read(group), sizes)


def _regroup(
    plan: Regrouping, sizes: tuple[int, ...], regroup: Callable[..., Block], blocks: list[Block]
) -> Block:
    return regroup(plan, blocks, sizes=sizes)


def _write(block: Block, folder: Path, with_x: bool) -> str:
    return write_block(saved_contents(block.panel, None, None, slice(None), with_x), folder)
