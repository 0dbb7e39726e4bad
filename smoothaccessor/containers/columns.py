"""Find what an argument such as `x=` or `weights=` refers to in a pandas object."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ..smoothers.batch import Flags
from ..smoothers.settings import suggestion
from .values import as_index

Labelled: TypeAlias = pd.DataFrame | pd.Series


@dataclass(frozen=True)
class Level:
    """Stands for the name of an index level that has none, or whose name a column has too."""

    position: int
    n_levels: int


def level_name(obj: Labelled, level: Hashable) -> Hashable:
    """Return what `named_column` finds a level by, given its name or position as pandas takes them."""
    names = list(obj.index.names)
    if level not in names and not (isinstance(level, int) and -len(names) <= level < len(names)):
        raise KeyError(f"by names the level {level!r}, but the index has the levels {names}.")
    position = names.index(level) if level in names else range(len(names))[level]  # type: ignore[call-overload]
    name = names[position]
    return Level(position, len(names)) if name is None or name in getattr(obj, "columns", ()) else name


def among(columns: pd.Index, names: Any) -> Flags:
    """Flag the columns that the names select. With several levels, "time" selects ("time", "")."""
    if columns.nlevels == 1:
        return np.array([name in names for name in columns], bool)
    return np.array([name in names or name[0] in names for name in columns], bool)


def names_in(obj: Labelled) -> list[Hashable]:
    levels = [name for name in obj.index.names if name is not None]
    if isinstance(obj, pd.Series):
        return levels
    return [*obj.columns, *(obj.columns.unique(0) if obj.columns.nlevels > 1 else ()), *levels]


def is_name(value: Any) -> bool:
    return isinstance(value, tuple) or not pd.api.types.is_list_like(value)


def column(obj: Labelled, value: Any, role: str) -> pd.Series | pd.Index:
    """Return a column or an index level by its name, or values lined up with the rows."""
    if is_name(value):
        return named_column(obj, value, f"{role} names")
    if isinstance(value, xr.DataArray) and value.ndim == 1 and value.indexes:
        value = value.to_series()
    if isinstance(value, pd.Series) and not value.index.equals(obj.index):
        rows = value.index.get_indexer(obj.index) if value.index.is_unique else np.array([-1])
        if (rows < 0).any():
            raise ValueError(
                f"{role} is a Series whose index does not give one value for each row of the data. Reindex "
                "it, or pass its .to_numpy() to match by position."
            )
        return value.iloc[rows]
    if np.shape(value) != (len(obj),):
        raise ValueError(
            f"{role} has the shape {np.shape(value)}; give one value for each of the {len(obj)} rows."
        )
    return value if isinstance(value, pd.Series) else as_index(value)


def named_column(obj: Labelled, name: Hashable, context: str) -> pd.Series | pd.Index:
    if isinstance(obj, pd.DataFrame) and name in obj.columns:
        found = obj[name]
        if found.ndim > 1:
            raise ValueError(f"{context} {name!r}, which labels several columns. Rename them, or pick one.")
        return found
    if name is not None and name in obj.index.names:
        return obj.index.get_level_values(name)
    if isinstance(name, Level):
        if name.n_levels != obj.index.nlevels:
            raise KeyError(f"{context} level {name.position} of an index with {name.n_levels} levels.")
        return obj.index.get_level_values(name.position)
    raise missing_column(context, name, obj)


def is_derived(obj: Labelled, values: Any) -> bool:
    """Say whether values bear the name of a column without being it, as `df.time.dt.year` does."""
    if not isinstance(values, pd.Series | pd.Index) or values.name not in names_in(obj):
        return False
    return not as_index(named_column(obj, values.name, "A key names")).equals(as_index(values))


def predictor_columns(obj: Labelled, x: Any, by_names: list[Hashable]) -> list[pd.Index]:
    if x is None:
        return [obj.index if obj.index.nlevels == 1 else _remaining_level(obj, by_names)]
    if (
        isinstance(x, pd.Index)
        and isinstance(obj, pd.DataFrame)
        and len(x) <= obj.shape[1]
        and x.isin(obj.columns).all()
    ):
        x = list(x)
    if isinstance(x, pd.DataFrame):
        x = [values for _, values in x.items()]
    is_several = isinstance(x, list) and (
        len(x) != len(obj) or all(not is_name(each) or each in names_in(obj) for each in x[:50])
    )
    return [as_index(column(obj, each, "x")) for each in (x if is_several else [x])]


def missing_column(context: str, name: Hashable, obj: Labelled) -> KeyError:
    names = names_in(obj)
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    if isinstance(obj, pd.Series):
        cure = " A Series has no columns: pass the values themselves, or call .smooth on the DataFrame."
    else:
        cure = f" There are: {listed}."
    return KeyError(
        f"{context} {name!r}, but there is no such column or index level.{suggestion(name, names) or cure}"
    )


def _remaining_level(obj: Labelled, by_names: list[Hashable]) -> pd.Index:
    names = obj.index.names
    others = [
        n for n, name in enumerate(names) if name not in by_names and Level(n, len(names)) not in by_names
    ]
    if len(others) != 1:
        raise ValueError(
            f"The index has the levels {list(obj.index.names)}. Say which is x with x=, and name those "
            "that separate the series in by=."
        )
    return obj.index.get_level_values(others[0])
