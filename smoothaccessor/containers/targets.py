"""The y columns of a pandas object: which they are, and how results are labelled after them."""

from collections.abc import Container, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..engine.layout import Layers
from ..engine.query import Query
from .columns import Labelled, among, is_name, named_column
from .names import output_names
from .values import as_numbers, result_dtype, unreadable


@dataclass(eq=False)
class Targets:
    names: pd.Index | list[Hashable]
    dtypes: list[type]
    is_single: bool
    """Whether results are a Series."""

    @property
    def dtype(self) -> type:
        """A dtype that serves all the columns."""
        return np.float64 if np.float64 in self.dtypes else np.float32

    @property
    def index(self) -> pd.Index:
        """The names, as they label the rows of a summary."""
        if isinstance(self.names, pd.MultiIndex):
            return self.names
        return pd.Index(self.names, name="variable", tupleize_cols=False)

    def read(self, rows: pd.DataFrame) -> Layers:
        """Find the same columns in other rows."""
        if self.is_single:
            return _one(named_column(rows, self.column_name, "The new rows must have the y column"))[1]
        if rows.columns.nlevels > self.index.nlevels:
            raise ValueError("The new rows' columns have more levels than the model's y. Select them first.")
        return read_targets(rows, list(self.names), rows, [])[1]

    @property
    def column_name(self) -> Hashable:
        """The name of the only y, as the column of a frame."""
        return "value" if self.names[0] is None else self.names[0]

    def label(self, results: Layers, index: pd.Index, query: Query) -> Labelled:
        if query.is_table:
            return self.frame(results, index, query)
        if self.is_single:
            return pd.Series(results[0, 0, :, 0], index=index, name=self.names[0], copy=False)
        frame = pd.DataFrame(results[0, :, :, 0].T, index=index, copy=False)
        if len(set(self.dtypes)) > 1:
            frame = frame.astype(dict(enumerate(self.dtypes)))
        frame.columns = self.names
        return frame

    def frame(self, results: Layers, index: pd.Index, query: Query) -> pd.DataFrame:
        """Give each y several outputs: as suffixes or, if its name has several levels, as a last level."""
        if not isinstance(self.names, pd.MultiIndex):
            return pd.DataFrame(self.columns(results, query), index=index, copy=False)
        labels = [(*name, output) for name in self.names for output in query.outputs]
        frame = pd.DataFrame(dict(enumerate(self._arrays(results))), index=index, copy=False)
        frame.columns = pd.MultiIndex.from_tuples(labels, names=[*self.names.names, None])
        return frame

    def columns(self, results: Layers, query: Query, taken: Container[Hashable] = ()) -> dict[str, Any]:
        is_only_y = len(self.names) == 1
        names = (each for name in self.names for each in output_names(name, query, is_only_y, taken))
        columns = dict(zip(names, self._arrays(results), strict=True))
        if len(columns) < len(self.names) * len(results):
            raise ValueError(
                f"The y columns {list(self.names)} repeat a name, so results would collide. Rename them."
            )
        return columns

    def _arrays(self, results: Layers) -> list[Any]:
        return [
            output[layer, :, 0].astype(dtype, copy=False)
            for layer, dtype in enumerate(self.dtypes)
            for output in results
        ]


def read_targets(obj: Labelled, y: Any, selected: Labelled, used: list[Hashable]) -> tuple[Targets, Layers]:
    """Read `y`, or else the numeric columns of `selected` that are not `used` otherwise."""
    if isinstance(obj, pd.Series):
        if y is not None:
            raise TypeError(
                f"A Series is its own y, so it takes no target; got {y!r}. Give the rest by keyword."
            )
        return _one(obj)
    if y is None:
        if isinstance(selected, pd.Series):
            return _one(obj[selected.name])
        return _several(obj.loc[:, _unused_numbers(obj, selected.columns, used)])
    if is_name(y):
        if obj.columns.nlevels > 1 and y in obj.columns and (chosen := obj[y]).ndim > 1:
            return _several(chosen)
        return _one(named_column(obj, y, "y names"))
    if isinstance(y, pd.Series) or not len(y):
        raise TypeError(
            f"y must be a column's name or a list of names; got {type(y).__name__} of length {len(y)}."
        )
    for name in y:
        if name not in obj.columns:
            named_column(obj.head(0).reset_index(drop=True), name, "y names")
    return _several(obj[list(y)])


def _one(values: pd.Series | pd.Index) -> tuple[Targets, Layers]:
    numbers = as_numbers(values, "y")
    name = values.name
    names = pd.MultiIndex.from_tuples([name]) if isinstance(name, tuple) else [name]
    return Targets(names, [result_dtype(numbers)], True), numbers[None, :, None]


def _several(frame: pd.DataFrame) -> tuple[Targets, Layers]:
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and dtypes <= {np.dtype(np.float32), np.dtype(np.float64)}:
        numbers = frame.to_numpy().T
        return Targets(frame.columns, [result_dtype(numbers)] * len(numbers), False), numbers[:, :, None]
    columns = [as_numbers(values, "y") for _, values in frame.items()]
    targets = Targets(frame.columns, list(map(result_dtype, columns)), False)
    return targets, np.array(columns, np.float64)[:, :, None]


def _unused_numbers(frame: pd.DataFrame, selected: pd.Index, used: list[Hashable]) -> Any:
    unused = frame.columns.isin(selected) & ~among(frame.columns, used)
    chosen = unused & np.array([dtype.kind in "fiu" for dtype in frame.dtypes], bool)
    if chosen.any():
        return chosen
    if unused.any():
        raise unreadable(frame.iloc[:, unused.argmax()], "y", "numbers")
    raise ValueError(f"No column is left to smooth among {list(frame.columns)}. Name one as y.")
