"""One series that spans the partitions of a dask frame.

Where the smoother allows, it is fitted partition by partition (see `partitioned`). Otherwise the columns that
the fit needs are gathered in one task. Either way it is evaluated partition by partition.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from ..containers.frame import Frame
from ..containers.grids import is_regular
from ..engine.partitions import can_be_partitioned
from ..engine.query import Query
from ..smoothers.batch import lie_on_a_line
from . import whole_rows
from .inputs import FrameSpec
from .mapping import BOX, Constant, boxed, from_tasks, mapped, unboxed
from .partitioned import partitioned
from .passes import Partition, initial, map_reduce, map_with, partitions_of, unfused
from .queries import broadcast_to_rows
from .shards import Sharded, smooth_grid
from .summed import can_be_summed, summed


@dataclass(frozen=True, eq=False)
class LongSeries(Sharded):
    def unfitted(self) -> dd.Series:
        if self._is_summed:
            return summed(self.data, self.spec)
        rows = self.spec.used(self.data).repartition(npartitions=1)
        shard = mapped(smooth_gather, rows, self.spec, self.kept is None, meta=BOX)
        return shard if self.kept is None else self.with_kept(shard)

    def at_own_rows(self, query: Query) -> dd.DataFrame:
        meta = self.spec.tidy(whole_rows.at_own_rows(self.sample, query))
        if self._can_be_partitioned(query):
            return partitioned(self.data, self.spec, self.binding.smoother, None, query, meta)
        partitions, _ = partitions_of(self.data, keeps_index=True)
        if self.is_persisted:
            shard = self.shards
        elif self.kept is not None or (self._is_summed and query.max_gap is None):
            shard = unfused(self.with_fits().shards)
        else:
            shard = map_reduce("smooth-gather", _used, _gather, initial(self.spec), partitions)
        return map_with("smooth-rows", partial(_with_fit, self.spec, query), shard, partitions, meta=meta)

    def residuals(self) -> dd.DataFrame:
        meta = self.spec.tidy(whole_rows.with_residuals(self.sample))
        shard = from_tasks([self.only_shard()], BOX)
        return mapped(smooth_subtract, self.data, shard, self.spec, meta=meta, keeps_index=True)

    def at_rows(self, queries: dd.DataFrame, query: Query) -> dd.DataFrame:
        meta = whole_rows.at_rows(self.sample, make_meta(queries), query)
        return broadcast_to_rows(self.only_shard(), queries, query, meta)

    def at_mesh(self, at: Any, query: Query, meta: pd.DataFrame) -> dd.DataFrame:
        if not self._can_be_partitioned(query):
            return mapped(smooth_grid, self.shards, Constant(at), None, query, meta=meta)
        rows, binding = self.spec.used(self.data), self.binding
        result = partitioned(rows, self.spec, binding.smoother, at, query, meta)
        if is_regular(at, binding.axes[0]):
            return result
        return mapped(smooth_sort, result.repartition(npartitions=1), meta=meta)

    @property
    def _is_summed(self) -> bool:
        return self.data.npartitions > 1 and self.kept is None and can_be_summed(self.spec.smoother)

    def _can_be_partitioned(self, query: Query) -> bool:
        if self.data.npartitions == 1 or self.is_persisted or self.kept is not None:
            return False
        binding = self.binding
        return lie_on_a_line(binding.predictors) and can_be_partitioned(binding.smoother, query)


def smooth_sort(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_index()


def smooth_gather(rows: pd.DataFrame, spec: FrameSpec, pools: bool) -> pd.Series:
    frame = spec.open(rows)
    return boxed(frame.pooled() if pools else frame)


def smooth_subtract(rows: pd.DataFrame, shard: pd.Series, spec: FrameSpec) -> pd.DataFrame:
    own, whole = spec.open(rows), unboxed(shard)
    residuals = own.panel.y - whole.evaluate(whole.locator.of_frame(rows), Query())
    residuals[~np.isfinite(residuals)] = np.nan
    return spec.tidy(whole_rows.extended(rows, own, residuals, Query(kind="residuals")))


def _used(spec: FrameSpec, partition: Partition) -> pd.DataFrame:
    return spec.used(partition.read())


def _gather(spec: FrameSpec, partitions: Sequence[pd.DataFrame]) -> Frame:
    return spec.open(pd.concat(partitions)).pooled().with_fits()


def _with_fit(spec: FrameSpec, query: Query, shard: Frame, partition: Partition) -> pd.DataFrame:
    return spec.tidy(whole_rows.at_rows(shard, partition.read(), query))
