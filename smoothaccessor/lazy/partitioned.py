"""The graph that fits one series partition by partition; see `engine.partitions`."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import getitem
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from ..containers.binding import Binding
from ..containers.frame import Frame
from ..containers.grids import is_regular
from ..engine.execution import check_room
from ..engine.layout import Cut, SharedRows, Tile, arrange
from ..engine.partitions import Scan, Survey, survey
from ..engine.query import Query
from ..smoothers.batch import Batch
from . import whole_rows
from .graphs import Partitions, Read, shared, task
from .inputs import FrameSpec
from .mapping import Constant


def partitioned(data: dd.DataFrame, spec: FrameSpec, at: Constant | None, query: Query) -> list[Delayed]:
    """Return a task for each partition, which evaluates its own rows or its share of the points `at`."""
    partitions = Partitions(data.to_delayed())
    numbers = range(len(partitions))

    def each_after(done: Delayed, step: Callable[..., Any], name: str) -> list[Delayed]:
        return [task(step, name)(done, partitions.after(done, number)) for number in numbers]

    # All batches must count x from one origin, and the first partition's is as good as any.
    opener = task(_Opener.of, "smooth-axis")(Constant(spec), partitions.first_pass[0])
    surveys = each_after(opener, _Opener.survey, "smooth-survey")
    passes = task(_Passes.of, "smooth-plan")(opener, shared(Constant(partitions.reads)), *surveys)
    exchanged = task(_Passes.combine, "smooth-exchange")(
        passes, *each_after(passes, _Passes.reduce, "smooth-reduce")
    )
    messages = [task(getitem, "smooth-message")(exchanged, number) for number in numbers]
    evaluate = task(_Passes.evaluate, "smooth-partition")
    return [
        evaluate(passes, number, partitions.after(message, number), message, at, query)
        for number, message in enumerate(messages)
    ]


@dataclass(frozen=True, eq=False)
class _Opener:
    spec: FrameSpec
    binding: Binding

    @classmethod
    def of(cls, spec: Constant, rows: pd.DataFrame) -> "_Opener":
        return cls(spec.value, spec.value.open(rows).binding)

    def open(self, rows: pd.DataFrame) -> tuple[Frame, list[Batch]]:
        """Read a partition as a partition of each y column."""
        frame = self.spec.open(rows, self.binding)
        cuts = _cuts(frame, frame.panel.rows)
        return frame, [frame.panel.batch(cut) for cut in cuts]

    def survey(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Survey]]:
        """Return the rows with the first and last x, and a survey of each partition."""
        frame, batches = self.open(rows)
        assert isinstance(frame.panel.rows, SharedRows)
        outline = rows.iloc[np.concatenate(next(frame.panel.rows.extremes()))]
        return outline, [survey(self.binding.smoother, partition) for partition in batches]


@dataclass(frozen=True, eq=False)
class _Passes:
    opener: _Opener
    outline: pd.DataFrame
    """Rows that span the whole series, and so give the same grids."""
    scans: list[Scan]
    reads: list[Read]
    """If there are any, each partition reads its neighbours itself: no one task could hold all the halos."""

    @classmethod
    def of(cls, opener: _Opener, reads: Constant, *surveyed: tuple[pd.DataFrame, list[Survey]]) -> "_Passes":
        outlines, surveys = zip(*surveyed, strict=True)
        scans = [Scan.of(opener.binding.smoother, of_column) for of_column in zip(*surveys, strict=True)]
        return cls(
            opener,
            pd.concat(outlines),
            scans,
            reads.value if all(scan.has_wide_halos for scan in scans) else [],
        )

    def reduce(self, rows: pd.DataFrame) -> list[Any]:
        if self.reads:
            return []
        return [
            scan.reduce(partition)
            for scan, partition in zip(self.scans, self.opener.open(rows)[1], strict=True)
        ]

    def combine(self, *reduced: list[Any]) -> list[Any]:
        if self.reads:
            return [None] * len(reduced)
        by_column = zip(self.scans, zip(*reduced, strict=True), strict=True)
        return list(zip(*(scan.combine(of_column) for scan, of_column in by_column), strict=True))

    def evaluate(
        self, number: int, rows: pd.DataFrame, messages: Any, at: Constant | None, query: Query
    ) -> pd.DataFrame:
        frame, batches = self.opener.open(rows)
        if at is None:
            rows, queries = self.opener.spec.tidy(rows), frame.panel.rows
        else:
            rows, queries = self._points_of(number, at.value)
        if self.reads:
            messages = [
                scan.halo(number, partial(self._fetch, layer)) for layer, scan in enumerate(self.scans)
            ]
        results = np.full((1, len(batches), len(rows), 1), np.nan)
        bound = frame.binding.query(query)
        for scan, partition, message, cut in zip(
            self.scans, batches, messages, _cuts(frame, queries), strict=True
        ):
            if len(cut.points.x) and len(partition.x):
                cut.put(results[0], scan.evaluate(number, partition, message, cut.points, bound))
        return whole_rows.extended(rows, frame, results, query.outputs)

    def _fetch(self, layer: int, number: int) -> Batch:
        return self.opener.open(self.reads[number]())[1][layer]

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


def _cuts(frame: Frame, rows: Any) -> list[Cut]:
    layers = range(len(frame.targets.names))
    return [rows.cut(Tile(slice(layer, layer + 1), slice(0, 1), slice(0, 1))) for layer in layers]
