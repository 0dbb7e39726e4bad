"""A table with a row for each series, in which an entry may be an array of any length."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..smoothers.batch import Flags, Ints, offsets_of
from ..smoothers.least_squares.design import positions_within
from ..smoothers.records import PicklesFields, cached_property


@dataclass(frozen=True, eq=False)
class Ragged(PicklesFields):
    """Each series has `sizes` of the values, which lie end to end."""

    sizes: Ints
    values: NDArray[Any]

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.sizes)

    @property
    def nbytes(self) -> int:
        return self.sizes.nbytes + self.values.nbytes

    def __getitem__(self, series: Ints) -> "Ragged":
        sizes = self.sizes[series]
        return Ragged(sizes, self.values[self.offsets[series].repeat(sizes) + positions_within(sizes)])

    def otherwise(self, default: "Ragged") -> NDArray[Any]:
        """Return the values, with those of `default` for the series that have none."""
        values = default.values.copy()
        values[(self.sizes > 0).repeat(default.sizes)] = self.values
        return values


@dataclass(frozen=True, eq=False)
class Columns:
    """Names with a dot, such as `summary.df`, form sections."""

    n_series: int
    named: dict[str, Any] = field(default_factory=dict)
    """Each is `Ragged`, or an array whose first axis is the series."""

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        """Put tables one below the other. A column that one lacks is NaN, 0 or empty there."""
        if len(tables) == 1:
            return tables[0]
        examples = {name: column for table in tables for name, column in table.named.items()}
        named = {
            name: _joined([table.named.get(name, _blank(example, table.n_series)) for table in tables])
            for name, example in examples.items()
        }
        return cls(sum(table.n_series for table in tables), named)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.named.values())

    def take(self, series: Ints | Flags) -> "Columns":
        series = np.flatnonzero(series) if series.dtype == bool else series
        if np.array_equal(series, np.arange(self.n_series)):
            return self
        return Columns(len(series), {name: column[series] for name, column in self.named.items()})


def in_section(section: str, named: dict[str, Any]) -> dict[str, Any]:
    return {f"{section}.{name}": column for name, column in named.items()}


def section_of(section: str, named: dict[str, Any]) -> dict[str, Any]:
    start = f"{section}."
    return {name.removeprefix(start): column for name, column in named.items() if name.startswith(start)}


def _blank(example: Any, count: int) -> Any:
    if isinstance(example, Ragged):
        return Ragged(np.zeros(count, np.int64), example.values[:0])
    fill = {"f": np.nan, "O": ""}.get(example.dtype.kind, 0)
    return np.full((count, *example.shape[1:]), fill, example.dtype)


def _joined(columns: list[Any]) -> Any:
    """Entries that are smaller than the others are padded with zeros."""
    if isinstance(columns[0], Ragged):
        return Ragged(_joined([each.sizes for each in columns]), _joined([each.values for each in columns]))
    shapes = {each.shape[1:] for each in columns}
    if len(shapes) > 1:
        widest = np.max([*shapes], axis=0)
        columns = [np.pad(each, [(0, 0), *((0, n) for n in widest - each.shape[1:])]) for each in columns]
    return np.concatenate(columns)
