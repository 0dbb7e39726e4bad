"""A dask frame of many groups: each group is brought into one partition, and smoothed there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.dataframe.utils import make_meta

from ..containers.columns import predictor_columns
from ..containers.frame import Frame
from ..containers.grids import Grid, is_regular
from ..containers.groups import as_list
from ..engine.pooling import ROUNDS, Pooling
from ..engine.query import Query
from ..smoothers.selection import Tunable
from . import whole_rows
from .inputs import FrameSpec
from .mapping import BOX, Constant, boxed, mapped, unboxed
from .passes import initial, map_reduce, map_with
from .placement import Hashes, Placement, hashes_of
from .queries import broadcast_to_rows, smooth_rows
from .shards import Sharded, smooth_grid
from .shuffle import Router, brought_together, placed, sent_to


@dataclass(frozen=True, eq=False)
class GroupedFrame(Sharded):
    @property
    def by(self) -> list[Any]:
        return as_list(self.spec.roles.by)

    def unfitted(self) -> dd.Series:
        return self._opened(brought_together(self.data, self.by))

    def at_own_rows(self, query: Query) -> dd.DataFrame:
        meta = smooth_groups(boxed(self.sample), self.spec, query)
        return mapped(smooth_groups, self.shards, self.spec, query, meta=meta, keeps_index=True)

    def residuals(self) -> dd.DataFrame:
        meta = smooth_residuals(boxed(self.sample), self.spec)
        return mapped(smooth_residuals, self.shards, self.spec, meta=meta, keeps_index=True)

    def at_rows(self, queries: dd.DataFrame, query: Query) -> dd.DataFrame:
        sample = self.sample
        assert sample.groups is not None
        meta = whole_rows.at_rows(sample, make_meta(queries), query)
        if self.data.npartitions == 1:
            return broadcast_to_rows(self.only_shard(), queries, query, meta)
        if self.is_persisted:
            shards = self.shards
            router = map_reduce("smooth-keys", _hashes, _router, initial(None), shards)
        else:
            rows, router = placed(self.spec.used(self.data), self.by)
            shards = self._opened(rows)
        queries = sent_to(router, shards.npartitions, queries, sample.groups.rules_for(make_meta(queries)))
        return mapped(smooth_rows, queries, shards, query, meta=meta)

    def at_mesh(self, at: Any, query: Query, meta: pd.DataFrame) -> dd.DataFrame:
        return mapped(smooth_grid, self._narrowed().shards, Constant(at), self.ends(at), query, meta=meta)

    def ends(self, at: Any) -> dd.Series | None:
        axis = self.binding.axes[0]
        if isinstance(at, Grid) or not is_regular(at, axis) or axis.is_anchored(at):
            return None
        return mapped(smooth_join_ends, self.ends_by_partition().repartition(npartitions=1), meta=BOX)

    def ends_by_partition(self) -> dd.Series:
        return mapped(smooth_ends, self.spec.used(self.data), self.spec, meta=BOX)

    def _narrowed(self) -> "GroupedFrame":
        """Shuffle only the columns that the fit needs, unless the shards are in memory already."""
        return self if self.is_persisted else replace(self, data=self.spec.used(self.data), fitted=None)

    def _opened(self, rows: dd.DataFrame) -> dd.Series:
        shards = mapped(smooth_open, rows, self.spec, meta=BOX, keeps_index=True)
        if self.kept is not None:
            return self.with_kept(shards)
        if not self.spec.smoother.pooled:
            return shards
        smoother = self.binding.smoother
        assert isinstance(smoother, Tunable)
        pooling = initial(Pooling(smoother))
        for _ in range(ROUNDS):
            pooling = map_reduce("smooth-measure", _measure, Pooling.advance, pooling, shards)
        return map_with("smooth-choice", _at_choice, pooling, shards, meta=BOX)


def smooth_open(rows: pd.DataFrame, spec: FrameSpec) -> pd.Series:
    return boxed(spec.open(rows))


def smooth_groups(shard: pd.Series, spec: FrameSpec, query: Query) -> pd.DataFrame:
    return spec.tidy(whole_rows.at_own_rows(unboxed(shard), query))


def smooth_residuals(shard: pd.Series, spec: FrameSpec) -> pd.DataFrame:
    return spec.tidy(whole_rows.with_residuals(unboxed(shard)))


def smooth_ends(rows: pd.DataFrame, spec: FrameSpec) -> pd.Series:
    return boxed(ends_of(predictor_columns(rows, spec.roles.x, [])[0]))


def smooth_join_ends(extremes: pd.Series) -> pd.Series:
    return boxed(ends_of(extremes.iloc[0].append(list(extremes.iloc[1:]))))


def ends_of(values: pd.Index) -> pd.Index:
    known = values.dropna()
    return known[[known.argmin(), known.argmax()] if len(known) else []]


def _measure(pooling: Pooling, shard: Frame) -> Any:
    return shard.panel.measure(pooling)


def _at_choice(pooling: Pooling, shard: Frame) -> pd.Series:
    return boxed(shard.with_panel(shard.panel.at_choice(pooling)))


def _hashes(_: None, shard: Frame) -> Hashes:
    assert shard.groups is not None
    return hashes_of(shard.groups.keys)


def _router(_: None, hashes: Sequence[Hashes]) -> Router:
    return Router([], pd.DataFrame(), Placement.of(hashes))
