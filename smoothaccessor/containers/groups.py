"""Number the groups of a pandas object in the order of their sorted keys."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from ..smoothers.batch import Ints
from .columns import Labelled, column, is_derived, missing_column, named_column, names_in

GroupBy: TypeAlias = DataFrameGroupBy | SeriesGroupBy


@dataclass(frozen=True, eq=False)
class Groups:
    codes: Ints
    """Each row's position among the keys, or -1 if its key is missing."""
    keys: pd.Index
    drops_missing: bool
    rules: list[Any]
    """For each level of the keys, how to find it in another frame: a name, a Grouper, a function or None."""

    @property
    def count(self) -> int:
        return len(self.keys)

    @property
    def names(self) -> list[Hashable]:
        """The columns and index levels that the keys come from."""
        names = [(rule.key or rule.level) if isinstance(rule, pd.Grouper) else rule for rule in self.rules]
        return [name for name in names if name is not None and isinstance(name, Hashable)]

    def find(self, frame: pd.DataFrame) -> Ints:
        """Return the group of each row of a frame of queries, or -1 if it is unknown."""
        theirs = group(frame, self.rules_for(frame), self.drops_missing)
        return np.append(self.keys.get_indexer(theirs.keys), -1)[theirs.codes]

    def rules_for(self, frame: pd.DataFrame) -> list[Any]:
        for rule, name in zip(self.rules, self.keys.names, strict=True):
            if rule is None or starts_with_the_data(rule):
                raise ValueError(
                    f"at= a frame finds its groups by column, but the key {name!r} in by was computed. Add "
                    "it as a column to both frames, and give by that column's name."
                )
            if not _is_rule(rule) and rule not in names_in(frame):
                raise missing_column("at must have the by column", rule, frame)
        return self.rules


def group(obj: Labelled, by: Any, drops_missing: bool = True) -> Groups:
    keys = as_list(by)
    if len(keys) == len(obj) > 0 and all(np.isscalar(key) and key not in names_in(obj) for key in keys[:2]):
        keys = [np.asarray(keys)]
    if len(keys) == 1 and (isinstance(name := keys[0], tuple) or pd.api.types.is_scalar(name)):
        # The usual case, at a tenth of what groupby takes on categories.
        codes, labels = named_column(obj, name, "by names").factorize(
            sort=True, use_na_sentinel=drops_missing
        )
        return Groups(codes.astype(np.int64, copy=False), labels.rename(name), drops_missing, keys)
    # Names are looked up here because pandas refuses one that is the index's too. Always in a list, because a
    # Grouper with a frequency on its own would reorder the rows.
    found = [
        column(obj, key, "by") if np.isscalar(key) or isinstance(key, xr.DataArray) else key for key in keys
    ]
    return _numbered(obj.groupby(found, sort=True, observed=True, dropna=drops_missing))


def ungroup(grouped: GroupBy) -> tuple[Labelled, Groups]:
    obj, keys = grouped.obj, as_list(grouped.keys)
    if all(isinstance(key, str) and key in getattr(obj, "columns", ()) for key in keys):
        return obj, group(obj, keys, grouped.dropna)
    groups = _numbered(grouped)
    # A lone Grouper with a frequency has sorted the rows, and only this private attribute says how.
    if (
        isinstance(grouped.keys, pd.Grouper)
        and (order := getattr(grouped._grouper, "indexer", None)) is not None
    ):
        restored = order.argsort()
        return obj.take(restored), replace(groups, codes=groups.codes[restored])
    return obj, groups


def starts_with_the_data(key: Any) -> bool:
    """Say whether a key bins time in steps, such as "30D", that other rows would start elsewhere."""
    return isinstance(key, pd.Grouper) and key.freq is not None and key.freq.n != 1


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _numbered(grouped: GroupBy) -> Groups:
    codes = grouped.ngroup().fillna(-1).to_numpy(np.int64)
    grouped = copy.copy(grouped)
    grouped.as_index = grouped.observed = True
    sizes, count = grouped.size(), codes.max(initial=-1) + 1
    # Codes skip unobserved categories, but count empty bins of time.
    filled = sizes.to_numpy() > 0
    keys = sizes.index[:count] if filled.sum() < count else sizes.index[filled]
    if keys.nlevels > 1:  # Rebuilt, since get_indexer misses a NaN that groupby put in a level.
        keys = pd.MultiIndex.from_arrays([*map(keys.get_level_values, range(keys.nlevels))])
    if not grouped.sort:
        order = pd.Series(np.arange(count), keys).sort_index()
        keys, codes = order.index, np.append(order.to_numpy().argsort(), -1)[codes]
    given = as_list(grouped.keys) if grouped.level is None else keys.names
    rules = [
        key if _is_rule(key) else None if is_derived(grouped.obj, key) else name
        for key, name in zip(given, keys.names, strict=True)
    ]
    return Groups(codes, keys, bool(grouped.dropna), rules)


def _is_rule(key: Any) -> bool:
    return isinstance(key, pd.Grouper | dict) or callable(key)
