"""Number the groups of a pandas object in the order of their sorted keys."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from ..smoothers.batch import Ints
from .bins import Bins
from .columns import Labelled, Level, column, is_derived, is_name, level_name, named_column, names_in
from .values import as_index

GroupBy: TypeAlias = DataFrameGroupBy | SeriesGroupBy
_FEW_ROWS = 1000
"""Below this many queries, it is quicker to look up each row's key than to group the rows first."""


@dataclass(frozen=True, eq=False)
class Groups:
    codes: Ints
    """Each row's position among the keys, or -1 if its key is missing."""
    keys: pd.Index
    drops_missing: bool
    rules: list[Any]
    """For each level of the keys, how to find it in another frame: a name, `Bins`, a function or None."""

    @property
    def count(self) -> int:
        return len(self.keys)

    @property
    def names(self) -> list[Hashable]:
        """The columns and index levels that the keys come from."""
        names = [rule.name if isinstance(rule, Bins) else rule for rule in self.rules]
        return [name for name in names if name is not None and isinstance(name, Hashable)]

    def find(self, frame: pd.DataFrame) -> Ints:
        """Return the group of each row of a frame of queries, or -1 if it is unknown."""
        rule, *others = rules = self.rules_for(frame)
        if isinstance(rule, str) and not others and self.drops_missing and len(frame) < _FEW_ROWS:
            return self.keys.get_indexer(as_index(named_column(frame, rule, "by names")))
        theirs = group(frame, rules, self.drops_missing)
        return np.append(self.keys.get_indexer(theirs.keys), -1)[theirs.codes]

    def rules_for(self, frame: pd.DataFrame) -> list[Any]:
        for rule, name in zip(self.rules, self.keys.names, strict=True):
            if rule is None:
                raise ValueError(
                    f"at= a frame finds its groups by column, but the key {name!r} in by was computed. Add "
                    "it as a column to both frames, and give by that column's name."
                )
            if not _is_function(rule):
                named_column(
                    frame, rule.name if isinstance(rule, Bins) else rule, "at must have the by column"
                )
        return self.rules


def group(obj: Labelled, by: Any, drops_missing: bool = True) -> Groups:
    keys = as_list(by)
    if len(keys) == len(obj) > 0 and all(np.isscalar(key) and key not in names_in(obj) for key in keys[:2]):
        keys = [np.asarray(keys)]
    if not keys:
        raise ValueError("by is an empty list. Name a key, or leave it out.")
    if isinstance(by, pd.Grouper) and by.freq is None:
        drops_missing = by.dropna  # As in pandas, where a Grouper in a list has no say in this.
    values, rules = zip(*(_read_key(obj, key) for key in keys), strict=True)
    if len(keys) == 1:  # At a tenth of what groupby takes on categories.
        codes, labels = values[0].factorize(sort=True, use_na_sentinel=drops_missing)
        return Groups(
            codes.astype(np.int64, copy=False), labels.rename(values[0].name), drops_missing, [*rules]
        )
    grouped = pd.Series(np.zeros(len(obj), bool)).groupby([*values], observed=True, dropna=drops_missing)
    return Groups(*_numbered(grouped), drops_missing, [*rules])


def ungroup(grouped: GroupBy) -> tuple[Labelled, Groups]:
    obj, keys = grouped.obj, grouped.keys
    if keys is None:
        keys = [level_name(obj, level) for level in np.array(grouped.level, object, ndmin=1)]
    order = _original_order(grouped)
    if (grouped.keys is None or grouped.level is None) and all(_is_within(obj, key) for key in as_list(keys)):
        obj = obj if order is None else obj.take(order)
        return obj, group(obj, keys, bool(grouped.dropna))
    # The keys may be columns that a selection has put out of reach.
    codes, labels = _numbered(grouped)
    given = (
        as_list(keys)
        if grouped.level is None and len(as_list(keys)) == labels.nlevels
        else [None] * labels.nlevels
    )
    rules = [_rule_of(obj, key, labels.get_level_values(level)) for level, key in enumerate(given)]
    groups = Groups(codes if order is None else codes[order], labels, bool(grouped.dropna), rules)
    return obj if order is None else obj.take(order), groups


def is_groupby(obj: Any) -> bool:
    """Say whether it is a groupby of pandas' or of dask's, without importing dask."""
    return type(obj).__name__ in ("DataFrameGroupBy", "SeriesGroupBy", "GroupBy")


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _read_key(obj: Labelled, key: Any) -> tuple[pd.Index, Any]:
    """Return a key's value in each row, and the rule that finds it in other rows.

    pandas is not asked to, since it refuses a column that is named as the index is, and gives a sorted
    Grouper in a list the wrong rows.
    """
    if isinstance(key, pd.Grouper):
        key = _grouper_rule(obj, key)
    if isinstance(key, Bins):
        return key.labels(as_index(named_column(obj, key.name, "by names")))
    if _is_function(key):
        return as_index(obj.index.map(key.get if isinstance(key, dict) else key).to_flat_index()), key
    if is_name(key):
        values = as_index(named_column(obj, key, "by names"))
        return values if isinstance(key, Level) else values.rename(key), key
    if isinstance(key, pd.Series) and not key.index.equals(obj.index):
        key = key.reindex(obj.index)
    values = as_index(column(obj, key, "by"))
    return values, None if is_derived(obj, values) else values.name


def _grouper_rule(obj: Labelled, grouper: pd.Grouper) -> Any:
    name = level_name(obj, grouper.level or 0) if grouper.key is None else grouper.key
    return name if grouper.freq is None else Bins.of(grouper, name)


def _is_within(obj: Labelled, key: Any) -> bool:
    """Say whether a groupby's key can be read from the object that it holds."""
    if isinstance(key, pd.Grouper):
        return key.key is None or key.key in getattr(obj, "columns", ())
    if isinstance(key, str):
        return key in names_in(obj)
    return isinstance(key, Level | pd.Series | pd.Index | np.ndarray) or _is_function(key)


def _rule_of(obj: Labelled, key: Any, labels: pd.Index) -> Any:
    """Return the rule of a key that only pandas could read."""
    if isinstance(key, pd.Grouper):
        rule = _grouper_rule(obj, key)
        return None if isinstance(rule, Bins) and rule.depend_on_the_data(labels.dtype) else rule
    if is_name(key) or _is_function(key):
        return key
    return None if is_derived(obj, key) else labels.name


def _original_order(grouped: GroupBy) -> Ints | None:
    """Return the order that undoes a lone Grouper's sort of the rows. Only private attributes have it."""
    grouper = grouped.keys
    if not isinstance(grouper, pd.Grouper) or (grouper.freq is None and not grouper.sort):
        return None
    order = grouper._indexer_deprecated if grouper.freq is None else grouped._grouper.indexer
    # A Grouper keeps the order of an earlier frame if this one needed no sorting.
    return None if order is None or len(order) != len(grouped.obj) else order.argsort()


def _numbered(grouped: GroupBy) -> tuple[Ints, pd.Index]:
    codes = grouped.ngroup().fillna(-1).to_numpy(np.int64)
    grouped = copy.copy(grouped)
    grouped.as_index = grouped.observed = True
    sizes = grouped.size()
    keys = sizes.index[sizes.to_numpy() > 0]
    count = len(keys)
    if codes.max(initial=-1) >= count:  # Codes skip unobserved categories, but count empty bins of time.
        codes = np.append((sizes.to_numpy() > 0).cumsum() - 1, -1)[codes]
    if keys.nlevels > 1:  # Rebuilt, since get_indexer misses a NaN that groupby put in a level.
        keys = pd.MultiIndex.from_arrays([*map(keys.get_level_values, range(keys.nlevels))])
    if not grouped.sort:
        order = pd.Series(np.arange(count), keys).sort_index()
        keys, codes = order.index, np.append(order.to_numpy().argsort(), -1)[codes]
    return codes, keys


def _is_function(key: Any) -> bool:
    return isinstance(key, dict) or callable(key)
