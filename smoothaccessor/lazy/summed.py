"""The graph that fits one additive model to all partitions; see `engine.summed`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import dask.dataframe as dd
import numpy as np
import pandas as pd

from ..containers.frame import Frame
from ..engine.curves import fit_curves
from ..engine.diagnostics import Diagnostics
from ..engine.layout import SharedRows
from ..engine.summed import MAX_PASSES, Summing, outline
from ..smoothers.additive.additive import Additive
from ..smoothers.base import Smoother
from .inputs import FrameSpec
from .mapping import BOX, boxed, joined
from .overview import Overview, overview_of
from .passes import Partition, initial, map_reduce, map_with, partitions_of

SAMPLE_ROWS = 1 << 20
"""A frame of no more rows is its own sample, and so is fitted as in memory."""
_RUN = 1 << 10
"""A sample is made of runs of rows, which keep the correlation of their noise."""


def can_be_summed(smoother: Smoother) -> bool:
    return isinstance(smoother, Additive) and not smoother.robust


def summed(data: dd.DataFrame, spec: FrameSpec) -> dd.Series:
    """Return the boxed fit of a frame."""
    partitions, _ = partitions_of(spec.used(data))
    begun = map_reduce("smooth-sample", _draw, _begin, overview_of(partitions, spec), partitions)
    passes = map_with("smooth-begin", _without_sample, initial(None), begun, meta=BOX)
    for _ in range(MAX_PASSES):
        passes = map_reduce("smooth-sum", _Plan.reduce, _Plan.revised, passes, partitions)
    measured = map_reduce("smooth-measure", _Plan.measure, _with_measures, passes, partitions)
    return map_with("smooth-model", _finish, measured, begun, meta=BOX)


def _draw(overview: Overview, partition: Partition) -> tuple[pd.DataFrame, list[Any]]:
    """Return a partition's share of the sample, and the outlines of each y's observations."""
    rows = partition.read()
    if overview.n_rows <= SAMPLE_ROWS:
        return rows, []
    stride = _RUN * overview.n_rows // SAMPLE_ROWS
    is_drawn = (np.arange(len(rows)) + partition.number * _RUN) % stride < _RUN
    return rows[is_drawn], [outline(batch) for batch in overview.open(rows).batches()]


def _begin(overview: Overview, drawn: Sequence[tuple[pd.DataFrame, list[Any]]]) -> tuple["_Plan", Frame]:
    pieces, outlines = zip(*drawn, strict=True)
    if overview.n_rows <= SAMPLE_ROWS:
        return _Plan(overview, []), overview.open(joined([*pieces], pieces[0])).with_fits()
    sample = overview.open(joined([*pieces, overview.rows], pieces[0]))
    smoother = cast(Additive, overview.binding.smoother)
    by_layer = zip(sample.batches(), zip(*outlines, strict=True), strict=True)
    return _Plan(overview, [Summing.of(smoother, *each) for each in by_layer]), sample


@dataclass(frozen=True, eq=False)
class _Plan:
    overview: Overview
    layers: Sequence[Summing | None]
    """The state of each y that has data. There are none if the sample is the whole frame."""

    def reduce(self, partition: Partition) -> dict[int, Any]:
        moving = {layer: each for layer, each in enumerate(self.layers) if each and not each.has_converged}
        batches = self.overview.batches(partition) if moving else []
        return {layer: each.reduce(batches[layer]) for layer, each in moving.items()}

    def revised(self, reduced: Sequence[dict[int, Any]]) -> Self:
        layers = [
            each.revised([sums[layer] for sums in reduced]) if each and layer in reduced[0] else each
            for layer, each in enumerate(self.layers)
        ]
        return replace(self, layers=layers)

    def measure(self, partition: Partition) -> list[Any]:
        batches = self.overview.batches(partition) if self.layers else []
        return [each and each.measure(batch) for each, batch in zip(self.layers, batches, strict=True)]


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
        for layer, (each, batch) in enumerate(zip(plan.layers, sample.batches(), strict=True))
    )
    rows = replace(cast(SharedRows, sample.panel.rows), members=np.array([plan.overview.n_rows]))
    return boxed(sample.with_panel(replace(sample.panel, rows=rows, fits=fits, has_rows=False)))
