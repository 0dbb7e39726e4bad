"""The graph that fits one additive model to all partitions; see `engine.summed`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import dask.dataframe as dd
import numpy as np
import pandas as pd

from ..containers.binding import Binding
from ..containers.frame import Frame
from ..engine.curves import fit_curves
from ..engine.diagnostics import Diagnostics
from ..engine.layout import SharedRows
from ..engine.summed import MAX_PASSES, Summing, outline
from ..smoothers.additive.additive import Additive
from ..smoothers.base import Smoother
from ..smoothers.batch import Batch
from .inputs import FrameSpec
from .mapping import BOX, boxed, joined
from .partitioned import batches_of
from .passes import Partition, each, fold, partitions_of, start

SAMPLE_ROWS = 1 << 20
"""A frame of no more rows is its own sample, and so is fitted as in memory."""
_RUN = 1 << 10
"""A sample is made of runs of rows, which keep the correlation of their noise."""


def can_be_summed(smoother: Smoother) -> bool:
    return isinstance(smoother, Additive) and not smoother.robust


def summed(data: dd.DataFrame, spec: FrameSpec) -> dd.Series:
    """Return the boxed fit of a frame."""
    partitions, _ = partitions_of(spec.used(data))
    plan = fold("smooth-survey", _survey, _Plan.of, start(spec), partitions)
    begun = fold("smooth-sample", _Plan.draw, _Plan.begin, plan, partitions)
    passes = each("smooth-begin", _without_sample, start(None), begun, meta=BOX)
    for _ in range(MAX_PASSES):
        passes = fold("smooth-sum", _Plan.reduce, _Plan.revised, passes, partitions)
    measured = fold("smooth-measure", _Plan.measure, _with_measures, passes, partitions)
    return each("smooth-model", _finish, measured, begun, meta=BOX)


def _survey(spec: FrameSpec, partition: Partition) -> tuple[int, pd.DataFrame]:
    """Count the rows, and return those that have each level and each predictor's ends."""
    rows = partition.read()
    frame = spec.open(rows)
    arranged = cast(SharedRows, frame.panel.rows)
    positions, x, chosen = arranged.positions, arranged.points.x, [np.empty(0, np.int64)]
    is_observed = np.isfinite(frame.panel.y[:, positions, 0]).all(axis=0)
    for among in (np.flatnonzero(flags) for flags in (is_observed, ~is_observed) if flags.any()):
        for predictor, column in zip(frame.binding.predictors, x.reshape(len(x), -1).T, strict=True):
            values = column[among]
            firsts = (
                pd.Series(values).drop_duplicates().index
                if predictor.levels
                else [values.argmin(), values.argmax()]
            )
            chosen.append(positions[among[firsts]])
    return len(rows), rows.iloc[np.unique(np.concatenate(chosen))]


@dataclass(frozen=True, eq=False)
class _Plan:
    spec: FrameSpec
    size: int
    extremes: pd.DataFrame
    binding: Binding
    layers: Sequence[Summing | None] = ()
    """The state of each y column."""

    @classmethod
    def of(cls, spec: FrameSpec, surveys: Sequence[tuple[int, pd.DataFrame]]) -> Self:
        extremes = joined([rows for _, rows in surveys], surveys[0][1])
        return cls(spec, sum(size for size, _ in surveys), extremes, spec.open(extremes).binding)

    def draw(self, partition: Partition) -> tuple[pd.DataFrame, list[Any]]:
        rows = partition.read()
        if self.size <= SAMPLE_ROWS:
            return rows, []
        stride = _RUN * self.size // SAMPLE_ROWS
        is_drawn = (np.arange(len(rows)) + partition.number * _RUN) % stride < _RUN
        return rows[is_drawn], [outline(batch) for batch in self._batches(rows)]

    def begin(self, drawn: Sequence[tuple[pd.DataFrame, list[Any]]]) -> tuple[Self, Frame]:
        pieces = [rows for rows, _ in drawn]
        if self.size <= SAMPLE_ROWS:
            return self, self.spec.open(joined(pieces, pieces[0])).with_fits()
        sample = self.spec.open(joined([*pieces, self.extremes], pieces[0]), self.binding)
        smoother = cast(Additive, self.binding.smoother)
        layers = [
            Summing.of(smoother, batch, [outlines[layer] for _, outlines in drawn])
            for layer, batch in enumerate(batches_of(sample))
        ]
        return replace(self, layers=layers, extremes=self.extremes.iloc[:0]), sample

    def reduce(self, partition: Partition) -> dict[int, Any]:
        moving = {layer: each for layer, each in enumerate(self.layers) if each and not each.is_settled}
        batches = self._batches(partition.read()) if moving else []
        return {layer: each.reduce(batches[layer]) for layer, each in moving.items()}

    def revised(self, reduced: Sequence[dict[int, Any]]) -> Self:
        layers = [
            each.revised([sums[layer] for sums in reduced]) if each and layer in reduced[0] else each
            for layer, each in enumerate(self.layers)
        ]
        return replace(self, layers=layers)

    def measure(self, partition: Partition) -> list[Any]:
        batches = self._batches(partition.read()) if self.layers else []
        return [each and each.measure(batch) for each, batch in zip(self.layers, batches, strict=True)]

    def _batches(self, rows: pd.DataFrame) -> list[Batch]:
        return batches_of(self.spec.open(rows, self.binding))


def _without_sample(_: None, begun: tuple[_Plan, Frame]) -> pd.Series:
    return boxed(begun[0])


def _with_measures(plan: _Plan, measured: Sequence[list[Any]]) -> tuple[_Plan, Sequence[list[Any]]]:
    return plan, measured


def _finish(state: tuple[_Plan, Sequence[list[Any]]], begun: tuple[_Plan, Frame]) -> pd.Series:
    (plan, measured), (_, sample) = state, begun
    if not plan.layers:
        return boxed(sample)
    fits = tuple(
        each.diagnostics(batch, [sums[layer] for sums in measured])
        if each
        else Diagnostics(fit_curves(sample.binding.smoother, batch))
        for layer, (each, batch) in enumerate(zip(plan.layers, batches_of(sample), strict=True))
    )
    rows = replace(cast(SharedRows, sample.panel.rows), members=np.array([plan.size]))
    return boxed(sample.with_panel(replace(sample.panel, rows=rows, fits=fits, has_rows=False)))
