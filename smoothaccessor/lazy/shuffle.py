"""Bring the rows of each group into one partition, in the same order on every run.

Each partition is cut into a piece for each destination. dask shuffles the pickled pieces and not the rows,
which is quicker, and keeps labels and dtypes whichever of its shuffles runs. A piece's index is its
destination and then its source, so it both moves and orders the pieces.
"""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from ..smoothers.batch import Ints, offsets_of
from .divisions import has_divisions_by_key, with_ties_joined
from .mapping import BOX, Constant, boxed, joined, mapped, unboxed
from .passes import Partition, initial, map_reduce, map_with, partitions_of
from .placement import Hashes, Placement, hashed_groups

_PIECES = pd.DataFrame({"place": np.empty(0, np.int64), "rows": pd.Series(dtype=object)})


def brought_together(data: dd.DataFrame, by: list[Any]) -> dd.DataFrame:
    """Return the same rows, with no group in two partitions."""
    if data.npartitions == 1:
        return data
    if has_divisions_by_key(data, by):
        return with_ties_joined(data)
    return placed(data, by)[0]


def placed(data: dd.DataFrame, by: list[Any]) -> tuple[dd.DataFrame, dd.Series]:
    """Move the groups that span partitions. Return the rows, and the state that `sent_to` follows."""
    partitions, can_be_reread = partitions_of(data)
    count, meta = partitions.npartitions, make_meta(data)
    router = initial(Router(by, meta, Placement(count)))
    if not can_be_reread:
        return _shuffled(partitions, router, count, meta), router
    middle = partitions.partitions[max(count // 2 - 1, 0) : count // 2 + 1]
    router = map_reduce("smooth-sample-keys", Router.survey, Router.with_sample, router, middle)
    router = map_reduce("smooth-keys", Router.survey, Router.with_survey, router, partitions)
    pieces = _exchanged(map_with("smooth-route", Router.leaving, router, partitions, meta=_PIECES), count)
    return mapped(smooth_join, pieces, partitions, router, meta=meta), router


def sent_to(router: dd.Series, n_partitions: int, queries: dd.DataFrame, by: list[Any]) -> dd.DataFrame:
    """Send each row of queries to the partition of its group."""
    meta = make_meta(queries)
    router = mapped(smooth_redirect, router, Constant((by, meta)), meta=BOX)
    return _shuffled(partitions_of(queries)[0], router, n_partitions, meta)


@dataclass(frozen=True, eq=False)
class Router:
    """The steps that find a `Placement` and carry it out."""

    by: list[Any]
    meta: pd.DataFrame
    placement: Placement
    is_interleaved: bool = False

    def with_sample(self, hashes: Sequence[Hashes]) -> Self:
        """Where two neighbours have mostly the same keys, it is no use to read those of the rest."""
        sample = Placement.of(hashes)
        assert sample.n_moving is not None and sample.n_staying is not None
        # A group that is merely cut by the end of a file is no sign of it.
        return replace(self, is_interleaved=sample.n_moving.sum() > 2 + sample.n_staying.sum())

    def survey(self, partition: Partition) -> Any:
        return None if self.is_interleaved else hashed_groups(partition.read(), self.by)[1]

    def with_survey(self, hashes: Sequence[Hashes]) -> Self:
        return self if self.is_interleaved else replace(self, placement=Placement.of(hashes))

    def leaving(self, partition: Partition) -> pd.DataFrame:
        """Cut the groups that move into pieces."""
        if not self.placement.moves_any(partition.number):
            return _PIECES
        rows = partition.read()
        codes, hashes = hashed_groups(rows, self.by)
        stays = self.placement.staying(partition.number, hashes)
        destinations = np.where(stays, self.placement.n_partitions, self.placement.destinations(hashes)[0])
        return self._pieces(rows, codes, destinations, partition.number)

    def everything(self, partition: Partition) -> pd.DataFrame:
        """Cut all rows into pieces."""
        rows = partition.read()
        codes, hashes = hashed_groups(rows, self.by)
        return self._pieces(rows, codes, self.placement.destinations(hashes)[0], partition.number)

    def staying(self, partition: Partition) -> list[pd.DataFrame]:
        if not self.placement.keeps_any(partition.number):
            return []
        rows = partition.read()
        codes, hashes = hashed_groups(rows, self.by)
        stays = self.placement.staying(partition.number, hashes)
        return [rows if stays.all() else rows[stays[codes]]]

    def _pieces(self, rows: pd.DataFrame, codes: Ints, destinations: Ints, source: int) -> pd.DataFrame:
        count = self.placement.n_partitions
        targets = destinations.astype(np.min_scalar_type(count))[codes]  # Short integers sort by radix.
        sizes = np.bincount(targets, minlength=count)[:count]
        offsets, filled = offsets_of(sizes), np.flatnonzero(sizes)
        ordered = rows.take(targets.argsort(kind="stable")[: offsets[-1]])
        pieces = [pickle.dumps(ordered.iloc[offsets[to] : offsets[to + 1]], protocol=5) for to in filled]
        return pd.DataFrame({"place": (filled << 32) + source, "rows": pd.Series(pieces, dtype=object)})


def smooth_redirect(router: pd.Series, queries: Constant) -> pd.Series:
    by, meta = queries.value
    return boxed(Router(by, meta, unboxed(router).placement))


def smooth_join(pieces: pd.DataFrame, partition: pd.Series, router: pd.Series) -> pd.DataFrame:
    own = unboxed(router)
    return joined([*own.staying(unboxed(partition)), *map(pickle.loads, pieces["rows"])], own.meta)


def smooth_unpack(pieces: pd.DataFrame, meta: Constant) -> pd.DataFrame:
    return joined([*map(pickle.loads, pieces["rows"])], meta.value)


def _shuffled(partitions: dd.Series, router: dd.Series, count: int, meta: pd.DataFrame) -> dd.DataFrame:
    pieces = map_with("smooth-route", Router.everything, router, partitions, meta=_PIECES)
    return mapped(smooth_unpack, _exchanged(pieces, count), Constant(meta), meta=meta)


def _exchanged(pieces: dd.DataFrame, count: int) -> dd.DataFrame:
    return pieces.set_index("place", divisions=[number << 32 for number in range(count + 1)])
