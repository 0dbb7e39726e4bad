"""Lazy shards that are made of fits and not of data: those of a file, or some groups of other shards.

Each partition of a dask frame finds its own origin of x, and its own levels. Shards are *aligned* if they
share one binding instead, so that they can be joined and saved.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import tokenize
from dask.dataframe.utils import make_meta

from ..containers.frame import Frame
from ..containers.source import Roles
from ..engine.query import Query
from ..storage.frames import frame_of, join_frames, saved_blocks, take_series, without_series
from ..storage.netcdf import SavedFile, write_block
from ..storage.subsets import check_found, select_from_frame
from . import whole_rows
from .graphs import runs_of, task
from .grouped import GroupedFrame, ends_of
from .inputs import FrameSpec
from .mapping import BOX, Constant, boxed, flat_index, from_tasks, mapped, unboxed
from .overview import Overview, overview_of
from .passes import initial, map_reduce, map_with, partitions_of
from .queries import broadcast_to_rows
from .shards import Sharded


@dataclass(frozen=True, eq=False)
class FittedShards(GroupedFrame):
    """Its `data` are only the rows that the shards hold."""

    aligned: dd.Series = field(kw_only=True)
    empty: Frame = field(kw_only=True)
    given_roles: Roles = field(kw_only=True)

    @classmethod
    def of(cls, fitted: dd.Series, aligned: dd.Series, empty: Frame, spec: FrameSpec, roles: Roles) -> Self:
        data = mapped(smooth_rows_of, fitted, meta=empty.rows)
        return cls(data, spec, fitted, True, aligned=aligned, empty=empty, given_roles=roles)

    @property
    def sample(self) -> Frame:
        return self.empty

    @property
    def roles(self) -> Roles:
        return self.given_roles

    def persisted(self, **options: Any) -> Self:
        fitted = self.shards.persist(**options)
        aligned = fitted if self.aligned is self.fitted else self.aligned
        return self.of(fitted, aligned, self.empty, self.spec, self.given_roles)

    def computed(self, **options: Any) -> Frame:
        return join_frames(self.aligned.compute(**options).tolist())

    def at_rows(self, queries: dd.DataFrame, query: Query) -> dd.DataFrame:
        if self.shards.npartitions > 1:
            return super().at_rows(queries, query)
        meta = whole_rows.at_rows(self.sample, make_meta(queries), query)
        return broadcast_to_rows(self.only_shard(), queries, query, meta)

    def ends_by_partition(self) -> dd.Series:
        return mapped(smooth_ends_of, self.shards, meta=BOX)


def aligned_shards(source: Sharded) -> dd.Series:
    """Return the shards under the binding that the whole frame would have in memory. They may be unfitted."""
    if isinstance(source, FittedShards):
        return source.aligned
    if source.spec.roles.by is None:
        return source.shards
    overview = overview_of(partitions_of(source.spec.used(source.data))[0], source.spec)
    return map_with("smooth-align", _aligned, overview, source.unfitted(), meta=BOX)


def write_shards(source: Sharded, folder: Path) -> list[tuple[str, int]]:
    """Have each shard's task write it to a file of its own. Return their paths and numbers of groups."""
    write = Constant(partial(_write, folder, source.roles))
    return mapped(smooth_apply, aligned_shards(source), write, meta=BOX).compute().tolist()


def read_shards(file: SavedFile, described: dict[str, Any], smoother: Any, chunks: int) -> FittedShards:
    """Read a file's blocks on demand, into partitions of so many groups."""
    names, starts = described["blocks"], np.cumsum([0, *described["n_groups"]])
    empty = without_series(_read(file, names[0]))
    blocks = [task(partial(_read, file, name), "smooth-load")() for name in names]
    shards = []
    for run in runs_of(int(starts[-1]), chunks):
        first = min(starts.searchsorted(run.start, "right"), len(names)) - 1
        numbers = range(first, max(starts.searchsorted(run.stop), first + 1))
        bounds = [(int(run.start - starts[number]), int(run.stop - starts[number])) for number in numbers]
        shards.append(task(_cut, "smooth-shard")(bounds, [blocks[number] for number in numbers]))
    fitted: Any = from_tasks(shards, BOX)
    return FittedShards.of(fitted, fitted, empty, FrameSpec(smoother, empty.roles), empty.roles)


def select_shards(source: Sharded, labels: Mapping[Any, Any]) -> FittedShards:
    """Keep the groups that have these labels. One that no shard has is an error once they are computed."""
    sample = source.sample
    empty = select_from_frame(sample, labels)
    request = Constant(labels, tokenize(labels))

    def select(shards: dd.Series) -> dd.Series:
        selected = mapped(smooth_select, shards, request, meta=BOX)
        checked = map_reduce("smooth-labels", _found, _checked, initial(labels), selected)
        return map_with("smooth-selected", _boxed, checked, selected, meta=BOX)

    # Unless the fits are held already, only the groups that are kept need one.
    shards, aligned = source.shards if source.is_persisted else source.unfitted(), aligned_shards(source)
    fitted = select(shards)
    return FittedShards.of(
        fitted,
        fitted if aligned is shards else select(aligned),
        empty,
        source.spec,
        replace(source.roles, y=source.roles.y and empty.roles.y),
    )


def smooth_apply(shard: pd.Series, step: Constant) -> pd.Series:
    return boxed(step.value(unboxed(shard)))


def smooth_rows_of(shard: pd.Series) -> pd.DataFrame:
    return unboxed(shard).rows


def smooth_ends_of(shard: pd.Series) -> pd.Series:
    return boxed(ends_of(unboxed(shard).locator.x[0]))


def smooth_select(shard: pd.Series, labels: Constant) -> pd.Series:
    return boxed(select_from_frame(unboxed(shard), labels.value))


def _boxed(_: None, shard: Frame) -> pd.Series:
    return boxed(shard)


def _found(labels: Mapping[Any, Any], shard: Frame) -> Any:
    return shard.keys


def _checked(labels: Mapping[Any, Any], keys: Sequence[Any]) -> None:
    if keys[0] is not None:
        check_found(keys[0].append(list(keys[1:])), labels)


def _aligned(overview: Overview, shard: Frame) -> pd.Series:
    """Open a shard's rows under the shared binding. A pooled or kept smoothness holds under any origin."""
    binding, frame = overview.binding, overview.open(overview.spec.used(shard.rows))
    smoother = replace(binding.smoother, pooled=False) if binding.smoother.pooled else binding.smoother
    return boxed(frame.with_panel(replace(frame.panel, smoother=smoother, settings=shard.panel.settings)))


def _write(folder: Path, roles: Roles, shard: Frame) -> tuple[str, int]:
    (described,) = saved_blocks(replace(shard.with_fits(), roles=roles), is_whole=True)
    return write_block(described, folder), shard.locator.n_groups


def _read(file: SavedFile, name: str) -> Frame:
    """Read a block, with its rows as a dask frame holds them: a DataFrame with one level of index."""
    frame = frame_of(file.read(name))
    rows = frame.rows.to_frame(frame.targets.column_name) if frame.rows.ndim == 1 else frame.rows
    return replace(frame, rows=flat_index(rows))


def _cut(bounds: list[tuple[int, int]], blocks: list[Frame]) -> pd.Series:
    pieces = [
        take_series(
            block, np.arange(max(first, 0), min(stop, block.locator.n_groups)), with_keyless=first <= 0
        )
        for (first, stop), block in zip(bounds, blocks, strict=True)
    ]
    return boxed(join_frames(pieces))
