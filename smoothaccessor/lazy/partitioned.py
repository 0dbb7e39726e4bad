"""The graph that fits one series partition by partition; see `engine.partitions`."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from ..containers.binding import Binding
from ..containers.frame import Frame
from ..containers.grids import is_regular
from ..engine.execution import check_room
from ..engine.layout import Cut, SharedRows, Tile, arrange
from ..engine.partitions import Scan, may_stray, usual_plan
from ..engine.probes import Probes
from ..engine.query import Query
from ..engine.surveys import Survey, survey
from ..smoothers.base import Smoother
from ..smoothers.batch import Batch
from ..smoothers.partitions import Solved
from . import whole_rows
from .inputs import FrameSpec
from .passes import Partition, each, fold, partitions_of, scattered, start


def partitioned(
    data: dd.DataFrame, spec: FrameSpec, smoother: Smoother, at: Any, query: Query, meta: pd.DataFrame
) -> dd.DataFrame:
    """Have each partition evaluate its own rows, or its share of the points `at`."""
    partitions, _ = partitions_of(data)
    opener = fold("smooth-axis", _first_binding, _Opener.of, start(spec), partitions)
    passes = fold("smooth-survey", _Opener.survey, _Passes.of, opener, partitions)
    for _ in range(getattr(usual_plan(smoother), "trials", 0)):
        passes = fold("smooth-trial", _Passes.try_out, _Passes.revised, passes, partitions)
    exchanged = fold("smooth-reduce", _Passes.reduce, _Passes.combine, passes, partitions)
    messages = scattered(exchanged, partitions.npartitions)
    if may_stray(smoother, query):
        probe = partial(_Passes.probe, query=query, is_at_own_rows=at is None)
        passes = fold("smooth-probe", probe, _Passes.with_probes, passes, partitions, messages)
    evaluate = partial(_Passes.evaluate, at=at, query=query)
    return each("smooth-partition", evaluate, passes, partitions, messages, meta=meta)


def _first_binding(spec: FrameSpec, partition: Partition) -> Binding | None:
    """All partitions must count x from one origin, and the first one's is as good as any."""
    return spec.open(partition.read()).binding if partition.number == 0 else None


@dataclass(frozen=True, eq=False)
class _Opener:
    spec: FrameSpec
    binding: Binding

    @classmethod
    def of(cls, spec: FrameSpec, bindings: Sequence[Binding]) -> "_Opener":
        return cls(spec, bindings[0])

    def open(self, rows: pd.DataFrame) -> tuple[Frame, list[Batch]]:
        frame = self.spec.open(rows, self.binding)
        return frame, batches_of(frame)

    def survey(self, partition: Partition) -> tuple[pd.DataFrame, list[Survey], Partition | None]:
        """Return the rows with the first and last x, a survey of each y, and a way to read the rows again."""
        rows = partition.read()
        frame, batches = self.open(rows)
        assert isinstance(frame.panel.rows, SharedRows)
        outline = rows.iloc[np.concatenate(next(frame.panel.rows.extremes()))]
        surveys = [survey(self.binding.smoother, batch) for batch in batches]
        return outline, surveys, partition if partition.rows is None else None


@dataclass(frozen=True, eq=False)
class _Passes:
    opener: _Opener
    outline: pd.DataFrame
    """Rows that span the whole series, and so give the same grids."""
    scans: list[Scan]
    sources: Sequence[Partition]
    """If there are any, each partition reads its neighbours itself: no one task could hold all the halos."""

    @classmethod
    def of(cls, opener: _Opener, surveyed: Sequence[Any]) -> "_Passes":
        outlines, surveys, sources = zip(*surveyed, strict=True)
        scans = [Scan.of(opener.binding.smoother, of_column) for of_column in zip(*surveys, strict=True)]
        reads_halos = sources[0] is not None and all(scan.has_wide_halos for scan in scans)
        return cls(opener, pd.concat(outlines), scans, sources if reads_halos else ())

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
        _, batches = self.opener.open(partition.read())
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
        number, (_, batches) = partition.number, self.opener.open(partition.read())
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
        frame, batches = self.opener.open(rows)
        if at is None:
            rows, queries = self.opener.spec.tidy(rows), frame.panel.rows
        else:
            rows, queries = self._points_of(number, at)
        messages = self._messages(number, messages)
        results = np.full((1, len(batches), len(rows), 1), np.nan)
        bound = frame.binding.query(query)
        for scan, batch, message, cut in zip(
            self.scans, batches, messages, _cuts(frame, queries), strict=True
        ):
            if len(cut.points.x) and len(batch.x):
                cut.put(results[0], scan.evaluate(number, batch, message, cut.points, bound))
        return whole_rows.extended(rows, frame, results, query)

    def _messages(self, number: int, sent: Any) -> Any:
        if not self.sources:
            return sent
        return [scan.halo(number, partial(self._fetch, layer)) for layer, scan in enumerate(self.scans)]

    def _fetch(self, layer: int, number: int) -> Batch:
        return self.opener.open(self.sources[number].read())[1][layer]

    def _points_of(self, number: int, at: Any) -> tuple[pd.DataFrame, SharedRows]:
        """Make the query points that one partition answers for, indexed by their place among all."""
        binding, outline = self.opener.binding, self.opener.open(self.outline)[0]
        mesh, (low, high) = outline.mesh(at), self.scans[0].territory(number)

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
        rows = whole_rows.labelled(outline, *mesh.stretch(run)).set_axis(pd.RangeIndex(run.start, run.stop))
        return rows[own], arrange(x_of(run)[own])


def batches_of(frame: Frame) -> list[Batch]:
    """Return a batch for each y column."""
    return [frame.panel.batch(cut) for cut in _cuts(frame, frame.panel.rows)]


def _cuts(frame: Frame, rows: Any) -> list[Cut]:
    layers = range(len(frame.targets.names))
    return [rows.cut(Tile(slice(layer, layer + 1), slice(0, 1), slice(0, 1))) for layer in layers]
