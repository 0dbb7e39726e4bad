"""Evaluate the fits of an in-memory frame lazily, a chunk of queries at a time."""

from dataclasses import replace
from typing import Any

import dask.array as da
import dask.dataframe as dd
import pandas as pd
import xarray as xr
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed

from ..containers.frame import Frame
from ..containers.grids import is_rows
from ..engine.panel import check_rows
from ..engine.query import Query
from . import whole_rows
from .graphs import runs_of, shared, task
from .mapping import BOX, boxed, flat_index, from_pandas, from_tasks, mapped, unboxed


def predict_lazily(frame: Frame, at: Any, query: Query, chunks: int | None) -> dd.DataFrame:
    frame.binding.query(query)
    check_rows(frame.panel.has_rows, query, is_at_own_rows=at is None)
    frame = frame.with_fits(keeps_columns=at is None)
    # Unless they are the queries, the rows that were fitted need not travel with their fits.
    model = shared(frame if at is None else replace(frame, rows=frame.rows.iloc[:0]))
    if (queries := as_query_frame(at, chunks)) is not None:
        meta = whole_rows.at_rows(frame, make_meta(queries), query)
        return broadcast_to_rows(task(boxed, "smooth-box")(model), queries, query, meta)
    if (blocks := as_query_blocks(at, chunks)) is not None:
        sample, parts = blocks
        meta = whole_rows.at_points(frame, sample, query)
        return from_tasks(
            [task(whole_rows.at_points, "smooth-queries")(model, part, query) for part in parts], meta
        )
    assert chunks is not None
    if at is None:
        runs, meta = runs_of(len(frame.rows), chunks), _own_rows(frame, slice(0, 1), query)
        return from_tasks([task(_own_rows, "smooth-rows")(model, run, query) for run in runs], meta)
    mesh = frame.mesh(at)
    lazy_mesh, runs = shared(mesh), runs_of(mesh.size, chunks)
    tasks = [task(whole_rows.at_stretch, "smooth-grid")(model, lazy_mesh, run, query) for run in runs]
    divisions = (*(run.start for run in runs), max(mesh.size - 1, 0))
    return from_tasks(
        tasks, whole_rows.at_stretch(frame, mesh, slice(0, min(mesh.size, 1)), query), divisions
    )


def as_query_frame(at: Any, chunks: int | None) -> dd.DataFrame | None:
    if is_rows(at):
        return from_pandas(pd.DataFrame(at), chunks)
    return at if isinstance(at, dd.DataFrame) else None


def as_query_blocks(at: Any, chunks: int | None) -> tuple[Any, list[Delayed]] | None:
    """Return an empty sample of lazy values of x, and their chunks."""
    at = at.data if isinstance(at, xr.DataArray) else at
    if isinstance(at, dd.Series):
        return make_meta(at), at.to_delayed()
    if not isinstance(at, da.Array):
        return None
    at = at.rechunk(
        {axis: -1 if axis else chunks or at.chunks[0] for axis in range(at.ndim) if axis or chunks}
    )
    return da.utils.meta_from_array(at).reshape(0, *at.shape[1:]), list(at.to_delayed().ravel())


def broadcast_to_rows(
    shard: Delayed, queries: dd.DataFrame, query: Query, meta: pd.DataFrame
) -> dd.DataFrame:
    """Evaluate one boxed fit on every partition. It is a Delayed so that dask cannot fuse it into each."""
    return mapped(smooth_rows, queries, from_tasks([shard], BOX), query, meta=meta, keeps_index=True)


def smooth_rows(queries: pd.DataFrame, shard: pd.Series, query: Query) -> pd.DataFrame:
    return whole_rows.at_rows(unboxed(shard), queries, query)


def _own_rows(frame: Frame, run: slice, query: Query) -> pd.DataFrame:
    return flat_index(whole_rows.at_own_rows(frame, query, run))
