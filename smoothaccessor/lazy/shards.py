"""A dask frame's fits, as a dask Series. Each partition holds a shard: the eager fit of some whole series."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed

from ..containers.binding import Binding
from ..containers.frame import Frame
from ..containers.groups import as_list
from ..containers.smoothness import Keyed, stacked_smoothness
from ..containers.source import FittedSeries, Roles
from ..engine.query import Query
from . import whole_rows
from .graphs import runs_of, task
from .inputs import FrameSpec
from .mapping import BOX, Constant, boxed, from_tasks, mapped, unboxed
from .passes import initial, map_reduce, map_with
from .queries import as_query_blocks, as_query_frame


@dataclass(frozen=True, eq=False)
class Sharded(ABC):
    data: dd.DataFrame
    spec: FrameSpec
    fitted: dd.Series | None = None
    """The shards of a model, with their fits kept."""
    is_persisted: bool = False
    kept: dd.Series | None = None
    """The argument of `Frame.keeping`, boxed."""
    is_lazy = True
    n_series = None

    @abstractmethod
    def unfitted(self) -> dd.Series: ...

    @abstractmethod
    def at_own_rows(self, query: Query) -> dd.DataFrame: ...

    @abstractmethod
    def at_rows(self, queries: dd.DataFrame, query: Query) -> dd.DataFrame: ...

    @abstractmethod
    def at_mesh(self, at: Any, query: Query, meta: pd.DataFrame) -> dd.DataFrame: ...

    @abstractmethod
    def residuals(self) -> dd.DataFrame: ...

    def ends(self, at: Any) -> dd.Series | None:
        """Return the ends of the whole input, boxed, if a frequency needs them and a shard lacks them."""
        return None

    @property
    def sample(self) -> Frame:
        """The fit of no rows, which checks a request and gives the result's columns."""
        return self.spec.open(make_meta(self.data))

    @property
    def binding(self) -> Binding:
        return self.sample.binding

    @property
    def shards(self) -> dd.Series:
        return self.unfitted() if self.fitted is None else self.fitted

    def with_fits(self) -> Self:
        if self.fitted is not None:
            return self
        return replace(self, fitted=mapped(smooth_fit, self.unfitted(), meta=BOX))

    def persisted(self, **options: Any) -> Self:
        # A view would keep the other columns alive. And dask loses partitions when it persists a bare read of
        # a few Parquet columns.
        used = self.spec.used(self.data)
        data = mapped(smooth_copy, used, meta=make_meta(used), keeps_index=True)
        held = replace(self, data=data.persist(**options), fitted=None)
        return replace(held, fitted=held.with_fits().shards.persist(**options), is_persisted=True)

    def computed(self, **options: Any) -> Frame:
        rows, kept = dask.compute(self.spec.used(self.data), self.kept, **options)
        frame = self.spec.open(rows)
        return (frame.pooled() if kept is None else frame.keeping(unboxed(kept))).with_fits()

    @property
    def roles(self) -> Roles:
        """The roles by name. One that was given as a dask Series has none that other data would share."""
        named, given = self.sample.roles, self.spec.roles
        roles = ("x", "by", "weights")
        added = [
            role for role in roles if any(each in self.spec.added for each in as_list(getattr(given, role)))
        ]
        return replace(named, y=None if self.spec.is_unnamed else named.y, unnamed=(*named.unnamed, *added))

    def smoothness(self) -> dd.Series:
        return map_reduce("smooth-smoothness", _smoothness, _stacked, initial(None), self.shards)

    def keeping(self, smoothness: Keyed | dd.Series) -> Self:
        return replace(self, kept=smoothness if isinstance(smoothness, dd.Series) else initial(smoothness))

    def with_kept(self, shards: dd.Series) -> dd.Series:
        assert self.kept is not None
        return map_with("smooth-keep", _keeping, self.kept, shards, meta=BOX)

    def predict(self, at: Any, query: Query, chunks: int | None = None) -> dd.DataFrame:
        sample = self.sample
        if at is None:
            return self.at_own_rows(query)
        if (queries := as_query_frame(at, chunks)) is not None:
            return self.at_rows(queries, query)
        if (blocks := as_query_blocks(at, chunks)) is not None:
            shards = self.with_fits().shards.to_delayed()
            meta = whole_rows.at_points(sample, blocks[0], query)
            evaluate = task(_at_values, "smooth-queries")
            return from_tasks([evaluate(shard, part, query) for shard in shards for part in blocks[1]], meta)
        meta = whole_rows.at_stretch(sample, sample.mesh(at), slice(0, 0), query)
        if chunks is not None and self.is_persisted:
            return self._mesh_in_chunks(at, query, chunks, meta)
        return self.at_mesh(at, query, meta)

    def summary(self) -> dd.DataFrame:
        return self.per_series(Frame.summary)

    def table(self, name: str) -> dd.DataFrame:
        return self.per_series(partial(Frame.table, name=name), is_indexed=False)

    def fitted_series(self) -> Iterator[FittedSeries]:
        for shard in self.shards.to_delayed():
            yield from unboxed(shard.compute()).fitted_series()

    def per_series(self, read: Callable[[Frame], pd.DataFrame], is_indexed: bool = True) -> dd.DataFrame:
        """Join the tables that are read from the shards. The series' labels are their index, or lead them."""
        sample = self.sample
        meta = read(sample).iloc[:0]
        joined = mapped(smooth_table, self.shards, Constant(read), meta=meta).repartition(npartitions=1)
        return mapped(smooth_order, joined, Constant(sample), is_indexed, meta=meta)

    def only_shard(self) -> Delayed:
        (shard,) = self.with_fits().shards.to_delayed()
        return shard

    def _mesh_in_chunks(self, at: Any, query: Query, chunks: int, meta: pd.DataFrame) -> dd.DataFrame:
        """Cut each persisted shard's points into chunks, which takes a small computation to count them."""
        ends = self.ends(at)
        shards = self.shards.to_delayed()
        meshes = [
            task(_mesh, "smooth-mesh")(shard, at, None if ends is None else ends.to_delayed()[0])
            for shard in shards
        ]
        sizes = dask.compute(*(mesh.size for mesh in meshes))
        evaluate = task(_at_stretch, "smooth-grid")
        tasks = [
            evaluate(shard, mesh, run, query)
            for shard, mesh, size in zip(shards, meshes, sizes, strict=True)
            for run in runs_of(size, chunks)
        ]
        return from_tasks(tasks, meta)


def smooth_copy(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.copy()


def smooth_fit(shard: pd.Series) -> pd.Series:
    return boxed(unboxed(shard).with_fits(keeps_columns=True))


def smooth_grid(shard: pd.Series, at: Constant, ends: pd.Series | None, query: Query) -> pd.DataFrame:
    return whole_rows.at_points(unboxed(shard), at.value, query, None if ends is None else unboxed(ends))


def smooth_order(rows: pd.DataFrame, sample: Constant, is_indexed: bool) -> pd.DataFrame:
    """Sort by y, in the order given, and then by the keys, which index a summary and lead a table."""
    frame = sample.value
    if frame.groups is None:
        return rows
    n_variables = 0 if frame.targets.is_single else frame.targets.index.nlevels
    n_labels = n_variables + frame.groups.keys.nlevels
    table = rows.iloc[:, :0].reset_index(allow_duplicates=True) if is_indexed else rows
    labels = table.iloc[:, :n_labels].reset_index(drop=True).set_axis(range(n_labels), axis=1)
    if n_variables:
        variables = labels.set_index(list(range(n_variables))).index
        labels[0] = frame.targets.index.get_indexer(variables)
    ranks = [labels[level].factorize(sort=True, use_na_sentinel=False)[0] for level in labels]
    ordered = rows.iloc[np.lexsort(ranks[::-1])]
    return ordered if is_indexed else ordered.reset_index(drop=True)


def smooth_table(shard: pd.Series, read: Constant) -> pd.DataFrame:
    return read.value(unboxed(shard))


def _smoothness(_: None, shard: Frame) -> Keyed:
    return shard.smoothness()


def _stacked(_: None, shards: Sequence[Keyed]) -> Keyed:
    return stacked_smoothness(shards)


def _keeping(smoothness: Keyed, shard: Frame) -> pd.Series:
    return boxed(shard.keeping(smoothness))


def _mesh(shard: pd.Series, at: Any, ends: pd.Series | None) -> Any:
    return unboxed(shard).mesh(at, None if ends is None else unboxed(ends))


def _at_values(shard: pd.Series, at: Any, query: Query) -> pd.DataFrame:
    return whole_rows.at_points(unboxed(shard), at, query)


def _at_stretch(shard: pd.Series, mesh: Any, run: slice, query: Query) -> pd.DataFrame:
    return whole_rows.at_stretch(unboxed(shard), mesh, run, query)
