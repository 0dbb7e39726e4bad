"""The graph that fits one series partition by partition; see `engine.partitions`."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import dask.dataframe as dd
import numpy as np
import pandas as pd

from ..containers.grids import is_regular
from ..engine.execution import check_room
from ..engine.layout import SharedRows, arrange
from ..engine.partitions import Scan, usual_plan
from ..engine.probes import Probes
from ..engine.query import Query, may_stray
from ..engine.surveys import Survey, survey
from ..smoothers.base import Smoother
from ..smoothers.batch import Batch
from ..smoothers.partitions import Solved
from . import whole_rows
from .inputs import FrameSpec
from .overview import Overview, spanning_rows
from .passes import Partition, initial, map_reduce, map_with, partitions_of, scattered


def partitioned(
    data: dd.DataFrame, spec: FrameSpec, smoother: Smoother, at: Any, query: Query, meta: pd.DataFrame
) -> dd.DataFrame:
    """Have each partition evaluate its own rows, or its share of the points `at`."""
    partitions, _ = partitions_of(data, keeps_index=at is None)
    passes = map_reduce("smooth-survey", _survey, _Passes.of, initial(spec), partitions)
    for _ in range(getattr(usual_plan(smoother), "trials", 0)):
        passes = map_reduce("smooth-trial", _Passes.try_out, _Passes.revised, passes, partitions)
    combined = map_reduce("smooth-reduce", _Passes.reduce, _Passes.combine, passes, partitions)
    messages = scattered(combined, partitions.npartitions)
    if may_stray(smoother, query.is_bare):
        probe = partial(_Passes.probe, query=query, is_at_own_rows=at is None)
        passes = map_reduce("smooth-probe", probe, _Passes.with_probes, passes, partitions, messages)
    evaluate = partial(_Passes.evaluate, at=at, query=query)
    return map_with("smooth-partition", evaluate, passes, partitions, messages, meta=meta)


class _Surveyed(NamedTuple):
    n_rows: int
    spanning: pd.DataFrame
    surveys: list[Survey]
    """One for each y. They count x from the partition's own origin, since the shared one is not known yet."""
    source: Partition | None
    """The partition, if it can be read again."""


def _survey(spec: FrameSpec, partition: Partition) -> _Surveyed:
    frame = spec.open(rows := partition.read())
    surveys = [survey(frame.binding.smoother, batch) for batch in frame.batches()]
    return _Surveyed(
        len(rows), spanning_rows(spec, rows), surveys, partition if partition.rows is None else None
    )


@dataclass(frozen=True, eq=False)
class _Passes:
    overview: Overview
    scans: list[Scan]
    """One for each y."""
    sources: Sequence[Partition]
    """If there are any, each partition reads its neighbours itself: no one task could hold all the halos."""

    @classmethod
    def of(cls, spec: FrameSpec, surveyed: Sequence[_Surveyed]) -> "_Passes":
        overview = Overview.of(spec, [(each.n_rows, each.spanning) for each in surveyed])
        surveys = [
            map(Survey.with_ends_of, each.surveys, overview.open(each.spanning).batches())
            for each in surveyed
        ]
        scans = [Scan.of(overview.binding.smoother, of_column) for of_column in zip(*surveys, strict=True)]
        sources = [each.source for each in surveyed if each.source is not None]
        return cls(overview, scans, sources if all(scan.has_wide_halos for scan in scans) else ())

    def try_out(self, partition: Partition) -> list[Any]:
        return self.reduce(partition) if any(scan.is_on_trial for scan in self.scans) else []

    def revised(self, reduced: Sequence[list[Any]]) -> "_Passes":
        scans = [
            scan.revised([each[layer] for each in reduced]) if scan.is_on_trial else scan
            for layer, scan in enumerate(self.scans)
        ]
        return replace(self, scans=scans)

    def reduce(self, partition: Partition) -> list[Any]:
        if self.sources or all(isinstance(scan.plan, Solved) for scan in self.scans):
            return [None] * len(self.scans)
        batches = self.overview.batches(partition)
        return [scan.reduce(batch) for scan, batch in zip(self.scans, batches, strict=True)]

    def combine(self, reduced: Sequence[list[Any]]) -> list[Any]:
        if self.sources:
            return [None] * len(reduced)
        by_column = zip(self.scans, zip(*reduced, strict=True), strict=True)
        return list(zip(*(scan.combine(of_column) for scan, of_column in by_column), strict=True))

    def probe(
        self, partition: Partition, messages: Any, query: Query, is_at_own_rows: bool
    ) -> dict[int, Probes]:
        layers = [layer for layer, scan in enumerate(self.scans) if scan.needs_probes(query, is_at_own_rows)]
        if not layers:
            return {}
        number, batches = partition.number, self.overview.batches(partition)
        messages = self._messages(number, messages)
        return {layer: self.scans[layer].probe(number, batches[layer], messages[layer]) for layer in layers}

    def with_probes(self, probes: Sequence[dict[int, Probes]]) -> "_Passes":
        scans = [
            scan.with_probes([each[layer] for each in probes]) if layer in probes[0] else scan
            for layer, scan in enumerate(self.scans)
        ]
        return replace(self, scans=scans)

    def evaluate(self, partition: Partition, messages: Any, at: Any, query: Query) -> pd.DataFrame:
        number, rows = partition.number, partition.read()
        frame = self.overview.open(rows)
        if at is None:
            rows, queries = self.overview.spec.tidy(rows), frame.panel.rows
        else:
            rows, queries = self._points_of(number, at)
        batches, messages = frame.batches(), self._messages(number, messages)
        results = np.full((1, len(batches), len(rows), 1), np.nan)
        bound = frame.binding.query(query)
        for scan, batch, message, cut in zip(self.scans, batches, messages, frame.cuts(queries), strict=True):
            if len(cut.points.x) and len(batch.x):
                cut.put(results[0], scan.evaluate(number, batch, message, cut.points, bound))
        return whole_rows.extended(rows, frame, results, query)

    def _messages(self, number: int, sent: Any) -> Any:
        if not self.sources:
            return sent
        return [scan.halo(number, partial(self._fetch, layer)) for layer, scan in enumerate(self.scans)]

    def _fetch(self, layer: int, number: int) -> Batch:
        return self.overview.batches(self.sources[number])[layer]

    def _points_of(self, number: int, at: Any) -> tuple[pd.DataFrame, SharedRows]:
        """Make the query points that one partition answers for, indexed by their place among all."""
        binding, spanning = self.overview.binding, self.overview.open(self.overview.rows)
        mesh, (low, high) = spanning.mesh(at), self.scans[0].territory(number)

        def x_of(run: slice) -> Any:
            return binding.encode(mesh.stretch(run)[1], "at")

        if is_regular(at, binding.axes[0]):
            start, stop = (
                bisect_right(range(mesh.size), end, key=lambda point: x_of(slice(point, point + 1))[0])
                for end in (low, high)
            )
            check_room(stop - start, 48)
            run, own = slice(start, stop), slice(None)
        else:
            x = np.nan_to_num(x_of(run := slice(0, mesh.size)))
            own = (low < x) & (x <= high)
        rows = whole_rows.labelled(spanning, mesh, *mesh.stretch(run))
        return rows.set_axis(pd.RangeIndex(run.start, run.stop))[own], arrange(x_of(run)[own])
