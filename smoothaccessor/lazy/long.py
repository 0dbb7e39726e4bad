"""One series that spans the partitions of a dask frame.

Where the smoother allows, it is fitted piece by piece (see `engine.pieces`). Otherwise the columns that the
fit needs are gathered in one task. Either way it is evaluated partition by partition.
"""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed

from ..containers.binding import Binding
from ..containers.frame import Frame
from ..containers.grids import is_regular
from ..engine.execution import check_room
from ..engine.pieces import Scan, Survey, can_be_pieced, survey
from ..engine.query import Query, lie_on_a_line
from ..engine.rows import Cut, SharedRows, Tile, arrange
from ..smoothers.batch import Batch
from .graphs import rereader, task
from .partitions import BOX, Constant, boxed, from_tasks, mapped, unboxed
from .queries import broadcast_to_rows, smooth_rows
from .reading import Reading
from .shards import Sharded, smooth_grid


@dataclass(frozen=True, eq=False)
class LongSeries(Sharded):
    def unfitted(self) -> dd.Series:
        return mapped(
            smooth_gather, self.reading.used(self.data).repartition(npartitions=1), self.reading, meta=BOX
        )

    def ends(self, at: Any) -> None:
        return None

    def at_own_rows(self, query: Query) -> dd.DataFrame:
        meta = self.reading.tidy(self.sample.with_fit(None, query))
        data = self.data.optimize()
        tasks = self._pieced(data, None, query) if self._can_be_pieced(query) else self._gathered(data, query)
        return from_tasks(tasks, meta, data.divisions if data.known_divisions else None)

    def residuals(self) -> dd.DataFrame:
        meta = self.reading.tidy(self.sample.with_residuals())
        shard = from_tasks([self.only_shard()], BOX)
        return mapped(smooth_subtract, self.data, shard, self.reading, meta=meta, keeps_index=True)

    def at_rows(self, queries: dd.DataFrame, query: Query) -> dd.DataFrame:
        meta = self.sample.with_fit(make_meta(queries), query)
        return broadcast_to_rows(self.only_shard(), queries, query, meta)

    def at_mesh(self, at: Any, query: Query, meta: pd.DataFrame) -> dd.DataFrame:
        if not self._can_be_pieced(query):
            return mapped(smooth_grid, self.shards, Constant(at), None, query, meta=meta)
        result = from_tasks(self._pieced(self.reading.used(self.data).optimize(), Constant(at), query), meta)
        if is_regular(at, self.sample.binding.axes[0]):
            return result
        return mapped(smooth_sort, result.repartition(npartitions=1), meta=meta)

    def _can_be_pieced(self, query: Query) -> bool:
        binding = self.sample.binding
        is_worthwhile = self.data.npartitions > 1 and not self.is_persisted
        return is_worthwhile and lie_on_a_line(binding.predictors) and can_be_pieced(binding.smoother, query)

    def _gathered(self, data: dd.DataFrame, query: Query) -> list[Delayed]:
        partitions, reading = data.to_delayed(), Constant(self.reading)
        if self.is_persisted:
            shard = self.only_shard()
        else:
            shard = task(_gather, "smooth-fit")(
                reading, *(task(_used, "smooth-select")(reading, rows) for rows in partitions)
            )
        reread, evaluate = rereader(partitions), task(_with_fit, "smooth-rows")
        return [evaluate(reading, reread(number, shard), shard, query) for number in range(len(partitions))]

    def _pieced(self, data: dd.DataFrame, at: Constant | None, query: Query) -> list[Delayed]:
        partitions, reading = data.to_delayed(), Constant(self.reading)
        numbers, reread = range(len(partitions)), rereader(partitions)
        # All pieces must count x from one origin, and the first partition's is as good as any.
        opener = task(_Opener.of, "smooth-axis")(reading, partitions[0])
        surveys = [
            task(_Opener.survey, "smooth-survey")(opener, reread(number, opener)) for number in numbers
        ]
        passes = task(_Passes.of, "smooth-plan")(opener, *surveys)
        condensed = [
            task(_Passes.condense, "smooth-condense")(passes, reread(number, passes)) for number in numbers
        ]
        messages = task(_Passes.exchange, "smooth-exchange")(passes, *condensed)
        tasks = []
        for number in numbers:
            message = task(list.__getitem__, "smooth-message")(messages, number)
            tasks.append(
                task(_Passes.evaluate, "smooth-piece")(
                    passes, number, reread(number, message), message, at, query
                )
            )
        return tasks


@dataclass(frozen=True, eq=False)
class _Opener:
    reading: Reading
    binding: Binding

    @classmethod
    def of(cls, reading: Constant, rows: pd.DataFrame) -> "_Opener":
        return cls(reading.value, reading.value.open(rows).binding)

    def open(self, rows: pd.DataFrame) -> tuple[Frame, list[Batch]]:
        """Read a partition as a piece of each y column."""
        frame = self.reading.open(rows, self.binding)
        cuts = _cuts(frame, frame.panel.rows)
        return frame, [frame.panel.batch(cut) for cut in cuts]

    def survey(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Survey]]:
        """Return the rows with the first and last x, and a survey of each piece."""
        frame, pieces = self.open(rows)
        assert isinstance(frame.panel.rows, SharedRows)
        outline = rows.iloc[np.concatenate(next(frame.panel.rows.extremes()))]
        return outline, [survey(self.binding.smoother, piece) for piece in pieces]


@dataclass(frozen=True, eq=False)
class _Passes:
    opener: _Opener
    outline: pd.DataFrame
    """Rows that span the whole series, and so give the same grids."""
    scans: list[Scan]

    @classmethod
    def of(cls, opener: _Opener, *surveyed: tuple[pd.DataFrame, list[Survey]]) -> "_Passes":
        outlines, surveys = zip(*surveyed, strict=True)
        scans = [Scan.of(opener.binding.smoother, of_column) for of_column in zip(*surveys, strict=True)]
        return cls(opener, pd.concat(outlines), scans)

    def condense(self, rows: pd.DataFrame) -> list[Any]:
        return [
            scan.condense(piece) for scan, piece in zip(self.scans, self.opener.open(rows)[1], strict=True)
        ]

    def exchange(self, *condensed: list[Any]) -> list[Any]:
        by_column = zip(self.scans, zip(*condensed, strict=True), strict=True)
        return list(zip(*(scan.exchange(of_column) for scan, of_column in by_column), strict=True))

    def evaluate(
        self, number: int, rows: pd.DataFrame, messages: Any, at: Constant | None, query: Query
    ) -> pd.DataFrame:
        frame, pieces = self.opener.open(rows)
        if at is None:
            rows, queries = self.opener.reading.tidy(rows), frame.panel.rows
        else:
            rows, queries = self._points_of(number, at.value)
        results = np.full((1, len(pieces), len(rows), 1), np.nan)
        bound = frame.binding.query(query)
        for scan, piece, message, cut in zip(
            self.scans, pieces, messages, _cuts(frame, queries), strict=True
        ):
            if len(cut.points.x) and len(piece.x):
                cut.put(results[0], scan.evaluate(number, piece, message, cut.points, bound))
        return frame.add_outputs(rows, results, query.outputs)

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
        rows = outline.stretch_frame(*mesh.stretch(run)).set_axis(pd.RangeIndex(run.start, run.stop))
        return rows[own], arrange(x_of(run)[own])


def _cuts(frame: Frame, rows: Any) -> list[Cut]:
    layers = range(len(frame.targets.names))
    return [rows.cut(Tile(slice(layer, layer + 1), slice(0, 1), slice(0, 1))) for layer in layers]


def smooth_sort(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_index()


def smooth_gather(rows: pd.DataFrame, reading: Reading) -> pd.Series:
    return boxed(reading.open(rows).pooled())


def smooth_subtract(rows: pd.DataFrame, shard: pd.Series, reading: Reading) -> pd.DataFrame:
    own = reading.open(rows)
    residuals = own.panel.y - unboxed(shard).at_rows(rows, Query())
    return reading.tidy(
        own.add_outputs(rows, np.where(np.isfinite(residuals), residuals, np.nan), ("residual",))
    )


def _used(reading: Constant, rows: pd.DataFrame) -> pd.DataFrame:
    return reading.value.used(rows)


def _gather(reading: Constant, *partitions: pd.DataFrame) -> pd.Series:
    return boxed(unboxed(smooth_gather(pd.concat(partitions), reading.value)).kept())


def _with_fit(reading: Constant, rows: pd.DataFrame, shard: pd.Series, query: Query) -> pd.DataFrame:
    return reading.value.tidy(smooth_rows(rows, shard, query))
