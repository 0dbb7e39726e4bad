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
from ..containers.bins import Bins
from ..containers.columns import among, is_name, named_column
from ..containers.frame import Frame, open_frame
from ..containers.groups import Groups, as_list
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
        return data[list(data.columns[among(data.columns, names)])]

    def tidy(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.drop(columns=list(self.added)) if self.added else rows


def read(obj: Any, smoother: Smoother, roles: Roles) -> tuple[dd.DataFrame, FrameSpec]:
    if isinstance(obj, GroupBy):
        if roles.by is not None:
            raise TypeError("by= cannot be given to a groupby, which has its keys already. Leave it out.")
        obj, roles = _ungrouped(obj, roles)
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
    sample = spec.open(make_meta(data))  # A wrong call fails here, and not in a task.
    if sample.groups is not None:
        _check_bins(sample.groups, make_meta(data))
    targets = sample.targets
    if not targets.is_single:
        spec = replace(spec, roles=replace(roles, y=list(targets.names)))
    return data, spec


def _ungrouped(grouped: GroupBy, roles: Roles) -> tuple[Any, Roles]:
    """dask has no public way to read a groupby's keys, or the frame from which columns were selected."""
    keys = [new_collection(key) if hasattr(key, "npartitions") else key for key in grouped.by]
    data, selection = grouped.obj, grouped._slice
    roles = replace(roles, by=keys, drops_missing_keys=grouped.dropna is not False)
    if selection is None:
        return data, roles
    whole = new_collection(data.expr.frame)
    given = [each for role in (roles.x, roles.weights, keys) for each in as_list(role) if is_name(each)]
    if roles.y is None and is_name(selection):
        roles = replace(roles, y=selection)
    return whole[[name for name in whole.columns if name in data.columns or name in given]], roles


def _check_bins(groups: Groups, meta: pd.DataFrame) -> None:
    for rule in groups.rules:
        if not isinstance(rule, Bins):
            continue
        if rule.depend_on_the_data(named_column(meta, rule.name, "by names").dtype):
            raise ValueError(
                f"by= bins of {rule.freq.freqstr!r} would start anew in each partition. Group by a column of "
                "bins instead, such as one made by .dt.floor."
            )


def _check_is_partitionable(role: str, value: Any) -> None:
    if not (is_name(value) or isinstance(value, dict)):
        raise TypeError(
            f"On a dask frame, {role} must be a column's name or a dask Series; got {type(value).__name__}."
        )
