"""One pass over a dask frame that finds the axis of each predictor, for all partitions to share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import dask.dataframe as dd
import numpy as np
import pandas as pd

from ..containers.binding import Binding, bind
from ..containers.columns import named_column, predictor_columns
from ..containers.frame import Frame
from ..containers.targets import read_targets
from ..containers.values import as_numbers, may_be_factor, uncoded
from ..smoothers.batch import Batch, Flags, Ints
from .inputs import FrameSpec
from .mapping import joined
from .passes import Partition, initial, map_reduce


@dataclass(frozen=True, eq=False)
class Overview:
    spec: FrameSpec
    n_rows: int
    rows: pd.DataFrame
    """A few that hold each predictor's ends or levels: of all rows, and of the observations of each y."""
    binding: Binding

    @classmethod
    def of(cls, spec: FrameSpec, partitions: Sequence[tuple[int, pd.DataFrame]]) -> Self:
        """Join the number of rows and the `spanning_rows` of each partition."""
        sizes, rows = zip(*partitions, strict=True)
        spanning = spanning_rows(spec, joined([each for each in rows if len(each)], rows[0]))
        binding = bind(spec.smoother, predictor_columns(spanning, spec.roles.x, []), spec.roles.time_unit)
        return cls(spec, sum(sizes), spanning, binding)

    def open(self, rows: pd.DataFrame) -> Frame:
        return self.spec.open(rows, self.binding)

    def batches(self, partition: Partition) -> list[Batch]:
        return self.open(partition.read()).batches()


def overview_of(partitions: dd.Series, spec: FrameSpec) -> dd.Series:
    """Return the state that holds the `Overview`."""
    return map_reduce("smooth-axis", _in_brief, Overview.of, initial(spec), partitions)


def _in_brief(spec: FrameSpec, partition: Partition) -> tuple[int, pd.DataFrame]:
    rows = partition.read()
    return len(rows), spanning_rows(spec, rows)


def spanning_rows(spec: FrameSpec, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `Overview.rows` of some rows."""
    roles, rows = spec.roles, spec.used(rows)
    x = predictor_columns(rows, roles.x, [])
    are_known = [np.isfinite(as_numbers(each, "x")) if each.dtype.kind == "f" else each.notna() for each in x]
    is_usable = np.logical_and.reduce(are_known)
    if roles.weights is not None:
        is_usable &= as_numbers(named_column(rows, roles.weights, "weights names"), "weights") > 0
    are_observed = is_usable & np.isfinite(read_targets(rows, roles.y, rows, [])[1][:, :, 0])
    chosen = [
        _spanning(values, among, spec.smoother.takes_factors)
        for values, is_known in zip(x, are_known, strict=True)
        for among in (is_known, *(each for each in are_observed if not np.array_equal(each, is_known)))
    ]
    return rows.iloc[np.unique(np.concatenate(chosen))]


def _spanning(values: pd.Index, among: Flags, takes_factors: bool) -> Ints:
    """Return the first of some rows with each level, or else those with the least and the greatest value."""
    rows = np.flatnonzero(among)
    values = values if len(rows) == len(values) else values[rows]
    if not len(rows) or (takes_factors and may_be_factor(values)):
        return rows[~values.duplicated()]
    array = values.values if values.dtype.kind in "fiumM" else uncoded(values)  # An Index is slower.
    return rows[[array.argmin(), array.argmax()]]
