"""Turn a dask frame and its options into a frame of plain columns, and a way to read each partition."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.base import tokenize
from dask.dataframe.api import GroupBy
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.utils import make_meta

from ..containers.binding import Binding
from ..containers.columns import is_name
from ..containers.frame import Frame, open_frame
from ..containers.groups import as_list, starts_with_the_data
from ..containers.source import Roles
from ..smoothers.base import Smoother


@dataclass(frozen=True, eq=False)
class FrameSpec:
    smoother: Smoother
    roles: Roles
    added: tuple[Hashable, ...] = ()
    """Columns made of the dask Series that were given as options. Results leave them out."""
    is_unnamed: bool = False

    def open(self, partition: pd.DataFrame, binding: Binding | None = None) -> Frame:
        frame = open_frame(partition, self.smoother, self.roles, binding)
        return replace(frame, targets=replace(frame.targets, names=[None])) if self.is_unnamed else frame

    def used(self, data: Any) -> Any:
        """Select the columns that a fit needs, from a pandas or a dask frame."""
        roles = self.roles
        given = [each for role in (roles.y, roles.x, roles.by, roles.weights) for each in as_list(role)]
        names = [each.key if isinstance(each, pd.Grouper) else each for each in given]
        return data[[name for name in data.columns if name in names]]

    def tidy(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop(columns=list(self.added)) if self.added else rows


def read(obj: Any, smoother: Smoother, roles: Roles) -> tuple[dd.DataFrame, FrameSpec]:
    if isinstance(obj, GroupBy):
        if roles.by is not None:
            raise TypeError("by= cannot be given to a groupby, which has its keys already. Leave it out.")
        keys = [new_collection(key) if hasattr(key, "npartitions") else key for key in obj.by]
        obj, roles = obj.obj, replace(roles, by=keys, drops_missing_keys=obj.dropna is not False)
    is_unnamed = isinstance(obj, dd.Series) and obj.name is None
    if isinstance(obj, dd.Series):
        if roles.y is not None:
            raise TypeError(f"A Series is its own y, so it takes no target; got {roles.y!r}.")
        obj = obj.to_frame("value" if is_unnamed else obj.name)
        roles = replace(roles, y=obj.columns[0])

    added: dict[str, Any] = {}

    def as_name(role: str, value: Any) -> Any:
        if isinstance(value, list):
            return [as_name(role, each) for each in value]
        if isinstance(value, dd.Series):
            name = value.name if isinstance(value.name, str) else role
            if name in obj.columns and tokenize(obj[name]) == tokenize(value):
                return name
            while name in obj.columns or name in added or name == obj.index.name:
                name += f"_{role}"
            added[name] = value
            return name
        _check_is_partitionable(role, value)
        return value

    roles = replace(roles, **{role: as_name(role, getattr(roles, role)) for role in ("x", "by", "weights")})
    data = obj
    for name, values in added.items():
        data = data.assign(**{name: values})
        if "Align" in type(data.expr).__name__ and not (obj.known_divisions and values.known_divisions):
            raise ValueError(
                f"The dask Series {values.name!r} is not partitioned as the data are, and dask cannot line "
                "it up safely. Make it a column of the same frame, and give its name."
            )
    spec = FrameSpec(smoother, roles, tuple(added), is_unnamed)
    targets = spec.open(make_meta(data)).targets  # A wrong call fails here, and not in a task.
    if not targets.is_single:
        spec = replace(spec, roles=replace(roles, y=list(targets.names)))
    return data, spec


def _check_is_partitionable(role: str, value: Any) -> None:
    if not (is_name(value) or isinstance(value, dict)):
        raise TypeError(
            f"On a dask frame, {role} must be a column's name or a dask Series; got {type(value).__name__}."
        )
    if starts_with_the_data(value):
        raise ValueError(
            f"by={value!r} would start its bins anew in each partition. Group by a column of bins instead, "
            "such as one made by .dt.floor."
        )
