"""Bring the rows of each group into one partition, in the same order on every run.

Each row is given one integer: its destination, then its present partition, then its place there. Indexing by
that both moves and orders the rows, whichever shuffle dask uses, and sends the queries of a group to the
partition that holds its data.
"""

from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from ..containers.groups import group
from ..containers.values import uncoded
from .mapping import Constant, mapped

_PLACE, _INDEX = "__smooth_place__", "__smooth_index__"
_ROW_BITS = 31


def are_together(data: dd.DataFrame, by: list[Any]) -> bool:
    """Say whether no group can lie in two partitions."""
    index = data.index.name
    by_index = index is not None and index not in data.columns and index in by
    return data.npartitions == 1 or (by_index and data.known_divisions)


def brought_together(data: dd.DataFrame, by: list[Any], n_partitions: int) -> dd.DataFrame:
    data = data.optimize(fuse=False)  # Until then dask may be wrong about the number of partitions.
    meta, n_sources = make_meta(data), data.npartitions
    tagged = mapped(smooth_route, data, by, n_partitions, n_sources, meta=smooth_route(meta, by, 1, 1))
    divisions = [number * n_sources << _ROW_BITS for number in range(n_partitions + 1)]
    return mapped(smooth_unpack, tagged.set_index(_PLACE, divisions=divisions), Constant(meta), meta=meta)


def smooth_route(
    rows: pd.DataFrame, by: list[Any], n_partitions: int, n_sources: int, partition_info: Any = None
) -> pd.DataFrame:
    source = 0 if partition_info is None else partition_info["number"]
    groups = group(rows, by, drops_missing=False)
    destinations = np.append(_hashes(groups.keys) % np.uint64(n_partitions), 0).astype(np.int64)[groups.codes]
    places = ((destinations * n_sources + source) << _ROW_BITS) + np.arange(len(rows))
    # A cluster's shuffle goes through Arrow, which wants text for labels.
    numbered = rows.set_axis([str(number) for number in range(rows.shape[1])], axis=1)
    return numbered.assign(**{_PLACE: places, _INDEX: rows.index}).reset_index(drop=True)


def smooth_unpack(rows: pd.DataFrame, meta: Constant) -> pd.DataFrame:
    # The shuffle on disk drops the categories where its pieces have different ones.
    dtypes = [*meta.value.dtypes, meta.value.index.dtype]
    lost = [name for name, dtype in zip(rows, dtypes, strict=True) if dtype == "category" != rows[name].dtype]
    restored = rows.astype(dict.fromkeys(lost, "category")) if lost else rows
    return restored.set_index(_INDEX).rename_axis(meta.value.index.name).set_axis(meta.value.columns, axis=1)


def _hashes(keys: pd.Index) -> Any:
    """Hash keys by value, so that 1 and 1.0, or a category and its text, go to the same place."""
    columns = {}
    for level in range(keys.nlevels):
        values = uncoded(keys.get_level_values(level))
        known = values.dropna().infer_objects()
        if known.dtype.kind in "fiub":
            plain = known.to_numpy(np.float64) + 0.0
        elif known.dtype.kind == "M" or pd.api.types.infer_dtype(known) in ("date", "datetime"):
            plain = pd.DatetimeIndex(pd.to_datetime(known.astype(object), utc=True)).as_unit("us").asi8
        elif known.dtype.kind == "m":
            plain = pd.to_timedelta(known.astype(object)).as_unit("us").asi8
        else:
            plain = known.astype(str).to_numpy(object)
        columns[level] = np.zeros(len(keys), np.uint64)
        columns[level][values.notna()] = pd.util.hash_array(plain)
    return pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy()
