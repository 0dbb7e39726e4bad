"""One series that spans the partitions of a dask frame.

Where the smoother allows, it is fitted partition by partition (see `partitioned`). Otherwise the columns that
the fit needs are gathered in one task. Either way it is evaluated partition by partition.
"""

from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed

from ..containers.grids import is_regular
from ..engine.partitions import can_be_partitioned
from ..engine.query import Query, lie_on_a_line
from . import whole_rows
from .graphs import Partitions, task
from .inputs import FrameSpec
from .mapping import BOX, Constant, boxed, from_tasks, mapped, unboxed
from .partitioned import partitioned
from .queries import broadcast_to_rows, smooth_rows
from .shards import Sharded, smooth_grid


@dataclass(frozen=True, eq=False)
class LongSeries(Sharded):
    def unfitted(self) -> dd.Series:
        return mapped(
            smooth_gather, self.spec.used(self.data).repartition(npartitions=1), self.spec, meta=BOX
        )

    def ends(self, at: Any) -> None:
        return None

    def at_own_rows(self, query: Query) -> dd.DataFrame:
        meta = self.spec.tidy(whole_rows.at_own_rows(self.sample, query))
        data = self.data.optimize()
        tasks = (
            partitioned(data, self.spec, None, query)
            if self._can_be_partitioned(query)
            else self._gathered(data, query)
        )
        return from_tasks(tasks, meta, data.divisions if data.known_divisions else None)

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
        result = from_tasks(partitioned(self.spec.used(self.data), self.spec, Constant(at), query), meta)
        if is_regular(at, self.sample.binding.axes[0]):
            return result
        return mapped(smooth_sort, result.repartition(npartitions=1), meta=meta)

    def _can_be_partitioned(self, query: Query) -> bool:
        binding = self.sample.binding
        is_worthwhile = self.data.npartitions > 1 and not self.is_persisted
        return (
            is_worthwhile
            and lie_on_a_line(binding.predictors)
            and can_be_partitioned(binding.smoother, query)
        )

    def _gathered(self, data: dd.DataFrame, query: Query) -> list[Delayed]:
        partitions, spec = Partitions(data.to_delayed()), Constant(self.spec)
        if self.is_persisted:
            shard = self.only_shard()
        else:
            used = [task(_used, "smooth-select")(spec, rows) for rows in partitions.first_pass]
            shard = task(_gather, "smooth-fit")(spec, *used)
        evaluate = task(_with_fit, "smooth-rows")
        return [
            evaluate(spec, partitions.after(shard, number), shard, query) for number in range(len(partitions))
        ]


def smooth_sort(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_index()


def smooth_gather(rows: pd.DataFrame, spec: FrameSpec) -> pd.Series:
    return boxed(spec.open(rows).pooled())


def smooth_subtract(rows: pd.DataFrame, shard: pd.Series, spec: FrameSpec) -> pd.DataFrame:
    own, whole = spec.open(rows), unboxed(shard)
    residuals = own.panel.y - whole.evaluate(whole.locator.of_frame(rows), Query())
    residuals[~np.isfinite(residuals)] = np.nan
    return spec.tidy(whole_rows.extended(rows, own, residuals, ("residual",)))


def _used(spec: Constant, rows: pd.DataFrame) -> pd.DataFrame:
    return spec.value.used(rows)


def _gather(spec: Constant, *partitions: pd.DataFrame) -> pd.Series:
    return boxed(unboxed(smooth_gather(pd.concat(partitions), spec.value)).with_fits())


def _with_fit(spec: Constant, rows: pd.DataFrame, shard: pd.Series, query: Query) -> pd.DataFrame:
    return spec.value.tidy(smooth_rows(rows, shard, query))
