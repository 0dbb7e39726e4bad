"""One partition of a lazy result: whole rows, with the outputs as further columns.

A bare column would invite `assign`, which silently misaligns it where index values repeat.
"""

from typing import Any

import pandas as pd

from ..containers.frame import Frame
from ..containers.grids import Mesh
from ..engine.layout import Layers
from ..engine.query import Query
from ..smoothers.batch import Ints


def at_own_rows(frame: Frame, query: Query, run: slice | None = None) -> pd.DataFrame:
    rows = frame.rows if run is None else frame.rows.iloc[run]
    rows = rows.to_frame("value" if rows.name is None else rows.name) if isinstance(rows, pd.Series) else rows
    return extended(rows, frame, frame.at_own_rows(query, run), query)


def at_rows(frame: Frame, queries: pd.DataFrame, query: Query) -> pd.DataFrame:
    return extended(queries, frame, frame.at_rows(queries, query), query)


def at_points(frame: Frame, at: Any, query: Query, ends: pd.Index | None = None) -> pd.DataFrame:
    mesh = frame.mesh(at, ends)
    return _at_labels(frame, mesh, *frame.all_of(mesh, query), query)


def at_stretch(frame: Frame, mesh: Mesh, run: slice, query: Query) -> pd.DataFrame:
    """Evaluate some of a mesh's points, indexed by their place among all."""
    return _at_labels(frame, mesh, *mesh.stretch(run), query).set_axis(pd.RangeIndex(run.start, run.stop))


def with_residuals(frame: Frame) -> pd.DataFrame:
    residuals = frame.panel.residuals(frame.targets.dtype)
    return extended(frame.rows, frame, residuals[None], Query(kind="residuals"))


def extended(rows: pd.DataFrame, frame: Frame, results: Layers, query: Query) -> pd.DataFrame:
    added = frame.targets.columns(results, query, rows.columns)
    if padding := ("",) * (rows.columns.nlevels - 1):
        added = {(name, *padding): values for name, values in added.items()}  # type: ignore[misc]
    for name in added.keys() & set(rows.columns):
        raise ValueError(
            f"The result's column {name!r} would overwrite one of the data. Rename or drop that."
        )
    result = rows.copy(deep=False)
    for name, values in added.items():
        result[name] = values
    return result


def labelled(frame: Frame, mesh: Mesh, groups: Ints, labels: list[pd.Index]) -> pd.DataFrame:
    """Make the columns of keys and x for some points of a mesh."""
    x = {}
    for predictor, lattice, values in zip(frame.binding.predictors, mesh.lattices, labels, strict=True):
        # dask needs the dtype beforehand, and of evenly spread integers only very large ones stay integers.
        is_float = lattice.step is None and values.dtype.kind in "iu"
        x[predictor.name if values.name is None else values.name] = (
            values.astype(float) if is_float else values
        )
    keys = {}
    if frame.groups is not None:
        for level, name in enumerate(frame.groups.keys.names):
            name = f"level_{level}" if name is None else name
            while name in x or name in keys:  # The year of `time` inherits its name.
                name = f"{name}_by"
            keys[name] = frame.groups.keys.get_level_values(level).take(groups)
    columns = {name: pd.Series(values, copy=False) for name, values in (keys | x).items()}
    return pd.DataFrame(columns, copy=False)


def _at_labels(frame: Frame, mesh: Mesh, groups: Ints, labels: list[pd.Index], query: Query) -> pd.DataFrame:
    results = frame.evaluate(frame.locator.of_labels(groups, labels), query)
    return extended(labelled(frame, mesh, groups, labels), frame, results, query)
