"""A lazy cube, as a dask array whose chunks are `Block`s: each holds some whole series, ready to fit."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import getitem
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed

from ..containers.blocks import Block, BlockSpec, Chunks, Shape
from ..containers.smoothness import joined_smoothness
from ..containers.values import result_dtype
from ..engine.diagnostics import Diagnostics
from ..engine.pooling import ROUNDS, Pooling
from ..engine.query import Query
from ..smoothers.base import Table
from ..smoothers.selection import Tunable
from .chunking import chunk_bytes, chunked_like
from .graphs import shared, task
from .halos import predict_with_halos

_MAX_QUERIES_TO_PLAN_FOR = 1 << 14
"""Beyond this many points a series, the queries are cut into chunks, and not the series into ever fewer."""


@dataclass(frozen=True, eq=False)
class LazyBlocks:
    spec: BlockSpec
    dtype: Any
    inputs: tuple[Any, ...]
    """y, the weights or None, and each x."""
    fitted: da.Array | None = None
    kept: tuple[Delayed, Any] | None = None
    """The arguments of `Block.keeping`."""
    is_lazy = True

    @classmethod
    def of(cls, blocks: "Block | LazyBlocks") -> "LazyBlocks":
        """Put an in-memory block, with its fits, into a graph."""
        if isinstance(blocks, LazyBlocks):
            return blocks
        fitted = da.from_delayed(
            shared(blocks.with_fits()), blocks.shape, meta=np.empty((0,) * len(blocks.shape), object)
        )
        return cls(blocks.spec, result_dtype(blocks.panel.y), (), fitted)

    def with_fits(self) -> Self:
        return self if self.fitted is not None else replace(self, fitted=_each(_fit, self._blocks()))

    def unfitted(self) -> da.Array:
        return replace(self, fitted=None)._blocks()

    def persisted(self, **options: Any) -> Self:
        inputs, fitted = dask.persist(self.inputs, self.with_fits().fitted, **options)
        return replace(self, inputs=inputs, fitted=fitted)

    def computed(self, **options: Any) -> Block:
        inputs, kept = dask.compute(self.inputs, self.kept, **options)
        block = self.spec.block(*inputs)
        return (block.pooled() if kept is None else block.keeping(*kept)).with_fits()

    def keeping(self, smoothness: Table | Delayed, positions: Any) -> Self:
        return replace(
            self, kept=(smoothness if isinstance(smoothness, Delayed) else shared(smoothness), positions)
        )

    def predict(self, query: Query, *x: Any) -> da.Array:
        return self._at_points(query, x) if x else self._at_own_cells(query)

    def _at_own_cells(self, query: Query) -> da.Array:
        if (
            self.inputs
            and not self.kept
            and (local := predict_with_halos(self.spec, self.inputs, query)) is not None
        ):
            return local
        blocks = self._blocks()
        axes, new_axes = _axes_of(blocks), {"output": len(query.outputs)}
        return _blockwise(
            self.dtype, _predict, ("output", *axes), blocks, axes, query, None, new_axes=new_axes
        )

    def _at_points(self, query: Query, x: tuple[Any, ...]) -> da.Array:
        spec = self.spec
        points = np.broadcast_shapes(*(spec.split(column.shape)[1] for column in x))
        asked = _query_chunks(spec, x, points)
        blocks = self._blocks(spec.n_groups * min(math.prod(map(max, asked)), _MAX_QUERIES_TO_PLAN_FOR))
        before, _, after = spec.split(blocks.chunks)
        bytes_per_point = math.prod(map(max, before + after)) * spec.n_groups * np.dtype(self.dtype).itemsize
        if math.prod(map(max, asked)) * bytes_per_point > chunk_bytes():
            maximum = max(chunk_bytes() // bytes_per_point, 1)
            asked = da.core.normalize_chunks("auto", points, maximum, np.uint8, previous_chunks=asked)
        if self.fitted is None and math.prod(map(len, asked)) > 1:
            blocks = _each(_fit, blocks)

        first, own, last = spec.split(_axes_of(blocks))
        new = tuple(f"point{axis}" for axis in range(len(points)))
        columns = _arguments(x, before + asked + after, first + new + last)
        return _blockwise(
            self.dtype,
            _predict,
            ("output", *first, "group", *new, *last),
            *(blocks, first + own + last, query, None, *columns),
            new_axes={"output": len(query.outputs), "group": spec.n_groups},
            adjust_chunks=dict(zip(new, asked, strict=True)),
        )

    def residuals(self) -> da.Array:
        return _each(_residuals, self._blocks(), dtype=self.dtype)

    def compare(self, query: Query, codes: Any, y: Any, w: Any, *x: Any) -> da.Array:
        blocks, spec = self._blocks(), self.spec
        before, _, after = spec.split(blocks.chunks)
        first, own, last = spec.split(_axes_of(blocks))
        chunks = before + spec.split(da.asarray(y).chunks)[1] + after
        axes = first + tuple(f"point{axis}" for axis in range(len(own))) + last
        if self.fitted is None and math.prod(map(len, spec.split(chunks)[1])) > 1:
            blocks = _each(_fit, blocks)
        arguments = _arguments((codes, y, w, *x), chunks, axes)
        return _blockwise(
            self.dtype,
            _compare,
            ("output", *axes),
            *(blocks, first + own + last, query, None, *arguments),
            new_axes={"output": len(query.outputs)},
            adjust_chunks=dict(zip(axes, chunks, strict=True)),
        )

    def per_series(self, read: Callable[[Block], Table], blank: Table) -> dict[str, da.Array]:
        blocks, spec = self._blocks(), self.spec
        axes = _axes_of(blocks)
        first, _, last = spec.split(axes)
        added = next(iter(blank.values())).shape[1:]
        sizes = dict(zip(("group", "added"), (spec.n_groups, *added), strict=False))
        series = (*first, *last, *sizes)
        tables = _blockwise(object, _per_series, series, blocks, axes, read, None, new_axes=sizes)
        return {
            name: da.map_blocks(getitem, tables, name, meta=np.empty((0,) * len(series), column.dtype))
            for name, column in blank.items()
        }

    def smoothness(self) -> Delayed:
        blocks = self._blocks()
        shape = (*(size for part in self.spec.split(blocks.shape)[::2] for size in part), self.spec.n_groups)
        parts = gathered(Block.smoothness, blocks)
        return task(joined_smoothness, "smooth-smoothness")(parts, shared(list(self._corners(blocks))), shape)

    def table(self, name: str) -> Table:
        """Compute a table, whose length is not known beforehand."""
        self.spec.binding.table_kinds(name)
        blocks = self._blocks()
        placed = zip(gathered(Block.table, blocks, name).compute(), self._corners(blocks), strict=True)
        tables = [table | {"series": table["series"] + corner} for table, corner in placed]
        joined = {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}
        order = np.lexsort(joined["series"].T[::-1])
        return {key: column[order] for key, column in joined.items()}

    def each_series(self) -> Iterator[tuple[Shape, Diagnostics, int]]:
        blocks = self._blocks()
        for corner, block in zip(self._corners(blocks), blocks.to_delayed().ravel(), strict=True):
            for position, fit, series in task(_unwrapped, "smooth-block")(block).compute().each_series():
                yield tuple(np.add(position, corner)), fit, series

    def _corners(self, blocks: da.Array) -> Iterator[Shape]:
        """Yield the position of each block's first series."""
        for starts in product(*(np.cumsum((0, *sizes[:-1])) for sizes in blocks.chunks)):
            before, _, after = self.spec.split(starts)
            yield *before, *after, 0

    def _blocks(self, n_results: int = 0) -> da.Array:
        """Return blocks that are of a good size for giving so many results for each layer."""
        if self.fitted is not None:
            return self.fitted
        y, *others = self.inputs
        y = _in_whole_series(da.asarray(y), self.spec, n_results)
        axes = _axes_of(y)
        blocks = _blockwise(
            object, _open, axes, self.spec, None, y, axes, *_arguments(others, y.chunks, axes)
        )
        if self.kept is not None:
            smoothness, positions = self.kept
            before, middle, after = self.spec.split(y.chunks)
            whole = tuple((size,) for size in self.spec.split(positions.shape)[1])
            return _blockwise(
                object,
                _keep,
                axes,
                *(blocks, axes, da.from_array(positions, before + whole + after), axes, smoothness, None),
                adjust_chunks=dict(zip(self.spec.split(axes)[1], middle, strict=True)),
            )
        smoother = self.spec.binding.smoother
        if not smoother.pooled:
            return blocks
        assert isinstance(smoother, Tunable)
        pooling = shared(Pooling(smoother))
        for _ in range(ROUNDS):
            pooling = task(Pooling.advance, "smooth-pool")(pooling, gathered(_measure, blocks, pooling))
        return _each(_at_choice, blocks, pooling)


def _axes_of(array: da.Array) -> tuple[str, ...]:
    return tuple(f"axis{number}" for number in range(array.ndim))


def _arguments(arrays: Sequence[Any], chunks: Chunks, axes: tuple[str, ...]) -> list[Any]:
    """Follow each array, in these chunks, by its axes, as `blockwise` takes them. An array may be None."""
    pairs = ((None, None) if array is None else (chunked_like(array, chunks), axes) for array in arrays)
    return [each for pair in pairs for each in pair]


def _in_whole_series(y: da.Array, spec: BlockSpec, n_results: int) -> da.Array:
    """Rechunk, if a series spans chunks or the results would make oversized ones."""
    before, middle, after = spec.split(y.chunks)
    length = max(math.prod(map(sum, middle)), 1)
    growth = max(n_results / length, 1) * np.dtype(result_dtype(y)).itemsize / y.itemsize
    is_oversized = growth > 1 and math.prod(y.chunksize) * y.itemsize * growth > chunk_bytes()
    if not is_oversized and all(len(sizes) == 1 for sizes in middle):
        return y
    wanted = ("auto",) * len(before) + (-1,) * len(middle) + ("auto",) * len(after)
    return y.rechunk(wanted, block_size_limit=max(int(chunk_bytes() / max(growth, 1)), 1))


def _query_chunks(spec: BlockSpec, x: tuple[Any, ...], points: Shape) -> Chunks:
    lazy = [spec.split(column.chunks)[1] for column in x if isinstance(column, da.Array)]
    if any(math.isnan(size) for size in points):
        raise ValueError("at has chunks of unknown size. Call its compute_chunk_sizes() first.")
    return tuple(
        next((chunks[axis] for chunks in lazy if sum(chunks[axis]) == size), (size,))
        for axis, size in enumerate(points)
    )


def _blockwise(
    dtype: Any, step: Callable[..., Any], axes: tuple[str, ...], *arguments: Any, **options: Any
) -> da.Array:
    meta, name = np.empty((0,) * len(axes), dtype), f"smooth{step.__name__.replace('_', '-')}"
    return da.blockwise(
        step, axes, *arguments, meta=meta, dtype=dtype, token=name, align_arrays=False, **options
    )


def _each(step: Callable[..., Any], blocks: da.Array, *constants: Any, dtype: Any = object) -> da.Array:
    axes = _axes_of(blocks)
    return _blockwise(
        dtype, step, axes, blocks, axes, *(each for value in constants for each in (value, None))
    )


def gathered(step: Callable[..., Any], blocks: da.Array, *constants: Any) -> Delayed:
    """List the result of a step for each block, in one layer of the graph however many blocks there are."""
    results = _each(_boxed, blocks, step, *constants)
    return _blockwise(object, _listed, (), results, _axes_of(results)).to_delayed(optimize_graph=False).item()


def _boxed(block: Block, step: Callable[..., Any], *constants: Any) -> tuple[Any]:
    """Wrap a result in a tuple, since a list would be taken for one of dask's own in `_listed`."""
    return (step(block, *constants),)


def _listed(boxes: list[Any]) -> list[Any]:
    return [result for (result,) in flatten(boxes)]


def _unwrapped(block: Any) -> Block:
    """Take a block out of the nested lists in which dask hands over the chunks of contracted axes."""
    while isinstance(block, list):
        (block,) = block
    return block


def _open(spec: BlockSpec, *arrays: Any) -> Block:
    return spec.block(*(None if array is None else np.asarray(array) for array in arrays))  # type: ignore[arg-type]


def _predict(block: Any, query: Query, *x: Any) -> Any:
    return _unwrapped(block).predict(query, *x)


def _fit(block: Block) -> Block:
    return block.with_fits()


def _residuals(block: Block) -> Any:
    return block.residuals()


def _compare(block: Any, query: Query, *arrays: Any) -> Any:
    return _unwrapped(block).compare(query, *arrays)


def _per_series(block: Any, read: Callable[[Block], Table]) -> Table:
    return _unwrapped(block).per_series(read)


def _keep(block: Block, positions: Any, smoothness: Table) -> Block:
    return block.keeping(smoothness, positions)


def _measure(block: Block, pooling: Pooling) -> Any:
    return block.panel.measure(pooling)


def _at_choice(block: Block, pooling: Pooling) -> Block:
    return block.with_panel(block.panel.at_choice(pooling))
