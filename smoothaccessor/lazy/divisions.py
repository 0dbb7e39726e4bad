"""Groups that the divisions of a dask frame keep together, or nearly: no shuffle is needed."""

from itertools import pairwise
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from .mapping import BOX, Constant, boxes, from_values, joined, mapped, unboxed


def has_divisions_by_key(data: dd.DataFrame, by: list[Any]) -> bool:
    """Say whether each group lies in one partition, or in two neighbours that end and start with it."""
    index, starts = data.index.name, data.divisions[:-1]
    by_index = index is not None and index not in data.columns and any(index == key for key in by)
    return by_index and data.known_divisions and len(set(starts)) == len(starts)


def with_ties_joined(data: dd.DataFrame) -> dd.DataFrame:
    """Hand on the rows at a partition's upper division: dask accepts sorted files that share a value."""
    data = data.optimize(fuse=False)
    divisions = data.divisions
    bounds = from_values(
        [(low, high, False) for low, high in pairwise(divisions[:-1])] + [(*divisions[-2:], True)], divisions
    )
    halves = mapped(smooth_halve, data, bounds, meta=BOX, keeps_index=True)
    meta = make_meta(data)
    return mapped(smooth_rejoin, halves.shift(1), Constant(meta), meta=meta, keeps_index=True)


def smooth_halve(rows: pd.DataFrame, bounds: pd.Series) -> pd.Series:
    low, high, is_last = unboxed(bounds)
    if (rows.index < low).any() or (rows.index > high).any():
        raise ValueError(
            f"The divisions say that a partition's index runs from {low!r} to {high!r}, but it has other "
            "values. Call .clear_divisions() first."
        )
    is_tied = np.asarray(rows.index == high, bool) & (not is_last)
    return boxes([rows[~is_tied], rows[is_tied]] if is_tied.any() else [rows, None])


def smooth_rejoin(halves: pd.Series, meta: Constant) -> pd.DataFrame:
    return joined([each for each in halves if isinstance(each, pd.DataFrame)], meta.value)
