"""Decide in which partition each group of a dask frame is fitted.

A group that lies in one partition stays there. The others go where the hash of their key says. Which is which
is found from the rows when the graph runs, and never taken on trust.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..containers.groups import group
from ..containers.values import holds_numbers, uncoded
from ..smoothers.batch import Flags, Ints

Hashes = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Placement:
    n_partitions: int
    homes: pd.Series | None = None
    """The partition of each group that stays, by its hash. None if all groups move."""
    n_staying: Ints | None = None
    n_moving: Ints | None = None
    """The numbers of groups, in each partition."""

    @classmethod
    def of(cls, hashes: Sequence[Hashes]) -> Self:
        """Place the groups, given those of each partition."""
        sizes = np.array([len(each) for each in hashes])
        sources = pd.Series(np.arange(len(hashes)).repeat(sizes), np.concatenate(hashes))
        homes = sources[~sources.index.duplicated(keep=False)].sort_index()
        n_staying = np.bincount(homes, minlength=len(hashes))
        return cls(len(hashes), homes, n_staying, sizes - n_staying)

    def keeps_any(self, number: int) -> bool:
        return self.n_staying is not None and self.n_staying[number] > 0

    def moves_any(self, number: int) -> bool:
        return self.n_moving is None or self.n_moving[number] > 0

    def destinations(self, hashes: Hashes) -> tuple[Ints, Flags]:
        """Return the partition of each group, and whether the group has been there all along."""
        by_hash = (hashes % np.uint64(self.n_partitions)).astype(np.int64)
        if self.homes is None or not len(self.homes):
            return by_hash, np.zeros(len(hashes), bool)
        known = self.homes.index.to_numpy()
        places = known.searchsorted(hashes).clip(max=len(known) - 1)
        stays = known[places] == hashes
        return np.where(stays, self.homes.to_numpy()[places], by_hash), stays

    def staying(self, number: int, hashes: Hashes) -> Flags:
        """Flag the groups of a partition that stay, and make sure that it has the groups that it had."""
        destinations, stays = self.destinations(hashes)
        if self.n_staying is None or self.n_moving is None:
            return stays
        counts = stays.sum(), (~stays).sum()
        if counts != (self.n_staying[number], self.n_moving[number]) or (destinations[stays] != number).any():
            raise RuntimeError(
                f"Partition {number} had other groups when it was read again. If the data are random or "
                "still being written, persist them first."
            )
        return stays


def hashed_groups(rows: pd.DataFrame, by: list[Any]) -> tuple[Ints, Hashes]:
    """Return each row's group, and each group's hash. Rows without a key are a group too."""
    groups = group(rows, by, drops_missing=False)
    return groups.codes, hashes_of(groups.keys)


def hashes_of(keys: pd.Index) -> Hashes:
    """Hash keys by value, so that 1 and 1.0, or a category and its text, go to the same place."""
    hashes = np.zeros(len(keys), np.uint64)
    for values in map(keys.get_level_values, range(keys.nlevels)):
        known = values.notna()
        hashes[known] ^= _hashes(uncoded(values[known]).infer_objects())
        hashes = pd.util.hash_array(hashes)
    return hashes


def _hashes(values: pd.Index) -> Hashes:
    held = pd.api.types.infer_dtype(values)
    if isinstance(values, pd.IntervalIndex):
        return hashes_of(pd.MultiIndex.from_arrays([values.left, values.right]))
    if holds_numbers(values):
        return pd.util.hash_array(values.to_numpy(np.float64) + 0.0)
    if values.dtype.kind == "M" or held in ("date", "datetime"):
        return pd.util.hash_array(pd.to_datetime(values.astype(object), utc=True).as_unit("us").asi8)
    if values.dtype.kind == "m":
        return pd.util.hash_array(pd.to_timedelta(values.astype(object)).as_unit("us").asi8)
    if held.startswith("mixed") and len(values) > 1:  # Another partition may hold only one of the kinds.
        return np.concatenate([_hashes(values[[row]].infer_objects()) for row in range(len(values))])
    return pd.util.hash_array(values.astype(str).to_numpy(object))
