"""Number the groups of a pandas object in the order of their sorted keys."""

import copy
from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from ..smoothers.batch import Ints
from .columns import Labelled, missing_column, names_in

GroupBy: TypeAlias = DataFrameGroupBy | SeriesGroupBy


class Groups:
    """`codes` holds each row's group, or -1 if its key is missing."""

    def __init__(self, grouped: GroupBy) -> None:
        self._grouped: GroupBy | None = grouped
        self._keys: pd.Index | None = None
        self.recipe = [key if _can_be_reapplied(key) else None for key in as_list(grouped.keys)]
        self.drops_missing = bool(grouped.dropna)
        numbers = grouped.ngroup().to_numpy()
        self.codes: Ints = (
            numbers if numbers.dtype == np.int64 else np.nan_to_num(numbers, nan=-1).astype(np.int64)
        )
        self.count = int(self.codes.max(initial=-1)) + 1
        if not grouped.sort:
            order = pd.Series(np.arange(self.count), self.keys).sort_index()
            self._keys = order.index
            self.codes = np.append(order.to_numpy().argsort(), -1)[self.codes]

    @property
    def keys(self) -> pd.Index:
        """The groups' labels. Many calls never need them."""
        if self._keys is None:
            grouped: Any = copy.copy(self._grouped)
            grouped.as_index = grouped.observed = True
            sizes = grouped.size()
            # Codes skip unobserved categories, but count empty bins of time.
            filled = sizes.to_numpy() > 0
            keys = sizes.index[: self.count] if filled.sum() < self.count else sizes.index[filled]
            if keys.nlevels > 1:  # Rebuilt, since get_indexer misses a NaN that groupby put in a level.
                keys = pd.MultiIndex.from_arrays([*map(keys.get_level_values, range(keys.nlevels))])
            self._keys, self._grouped = keys, None
        return self._keys

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_keys": self.keys, "_grouped": None}

    def find(self, frame: pd.DataFrame) -> Ints:
        """Return the group of each row of a frame of queries, or -1 if it is unknown."""
        theirs = Groups(group(frame, self.keys_for(frame), self.drops_missing))
        return np.append(self.keys.get_indexer(theirs.keys), -1)[theirs.codes]

    def keys_for(self, frame: pd.DataFrame) -> list[Any]:
        names = self.keys.names
        recipe = self.recipe if len(self.recipe) == len(names) else [None] * len(names)
        keys = [name if key is None else key for key, name in zip(recipe, names, strict=True)]
        for key in keys:
            if key is None:
                raise ValueError("at= a frame finds its groups by name, but a key in by has none. Name it.")
            if not _can_be_reapplied(key) and key not in names_in(frame):
                raise missing_column("at must have the by column", key, frame)
        return keys


def group(obj: Labelled, by: Any, drops_missing: bool = True) -> GroupBy:
    keys = as_list(by)
    if len(keys) == len(obj) > 0 and all(np.isscalar(key) and key not in names_in(obj) for key in keys[:2]):
        keys = [np.asarray(keys)]
    for key in keys:
        if pd.api.types.is_scalar(key) and key not in names_in(obj):
            raise missing_column("by names", key, obj)
    # Always a list: on its own, a Grouper with a frequency would reorder the rows.
    return obj.groupby(
        [_column_first(obj, key) for key in keys], sort=True, observed=True, dropna=drops_missing
    )


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _column_first(obj: Labelled, key: Any) -> Any:
    """pandas refuses a name that is both a column and the index; here, as for x, the column wins."""
    is_both = isinstance(obj, pd.DataFrame) and isinstance(key, str) and key in obj.index.names and key in obj
    return obj[key] if is_both else key


def _can_be_reapplied(key: Hashable) -> bool:
    return isinstance(key, pd.Grouper | dict) or callable(key)
