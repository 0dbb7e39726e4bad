"""Cut x into periods, and label the peak of each series in each."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.diagnostics import Diagnostics
from ..engine.execution import tracked_map
from ..engine.panel import Panel
from ..engine.peaks import COLUMNS, peaks_of
from ..smoothers.base import Table
from ..smoothers.batch import Floats, lie_on_a_line
from ..smoothers.limits import check_size
from . import attributes
from .attributes import plain
from .axes import Axis
from .binding import Binding
from .blocks import Block
from .cube import Cube
from .frame import Frame
from .names import free_name, indexed_table
from .time_axes import TimeAxis
from .variables import labels_of

BYTES_TO_SEARCH, BYTES_TO_KEEP = 4000, 64
"""For one period of one series."""


def frame_peaks(frame: Frame, per: Any, level: float) -> pd.DataFrame:
    locator, (axis, *_) = frame.locator, frame.binding.axes
    periods, edges = _periods(frame.binding, locator.x[0], per)
    index = frame.series_index()
    # How far each group's own origin lies from that of the axis.
    shifts = np.zeros(locator.n_groups)
    if locator.origins is not None:
        shifts = (locator.origins - vars(axis)["origin"]) / getattr(axis, "unit", 1)
    shifts = np.tile(shifts, len(frame.targets.names))[:, None]
    found = _peaks(frame.panel, edges - shifts, level)
    table = pd.DataFrame(_shown(axis, found + shifts * (np.array(COLUMNS) != "value")[:, None, None]))
    if periods is None:
        return indexed_table(index, table)
    levels = [index.get_level_values(level).repeat(len(periods)) for level in range(index.nlevels)]
    labels = periods.take(np.tile(np.arange(len(periods)), len(index)))
    rows = pd.MultiIndex.from_arrays([*levels, labels.rename(free_name("period", index.names))])
    table = indexed_table(rows, table.iloc[: len(rows)])  # An x without values has no period.
    return table[np.isfinite(found[1].ravel()[: len(rows)])]


def cube_peaks(cube: Cube, per: Any, level: float) -> xr.Dataset:
    if per is not None and cube.x[0].chunks is not None:
        raise ValueError(f"x is lazy, so the periods of per={per!r} are unknown. Load x first, with .load().")
    periods, edges = _periods(cube.binding, labels_of(plain(cube.x[0])), per)
    added = xr.Dataset(coords={} if periods is None else {"period": periods.rename("period")})
    axis, shape = cube.binding.axes[0], tuple(added.sizes.values())
    blank = {
        name: np.empty((0, *shape), _plain(each).dtype)
        for name, each in _shown(axis, np.empty((4, 0))).items()
    }
    peaks = cube.per_series(partial(_block_peaks, edges=edges, level=level, shape=shape), blank, added)
    peaks[free_name("value", peaks.coords.keys() | peaks.dims)].attrs = attributes.of_new_values(
        cube.labels.attrs
    )
    return peaks


def _block_peaks(block: Block, edges: Floats, level: float, shape: tuple[int, ...]) -> Table:
    count = int(np.prod(block.series_shape))
    found = _peaks(block.panel, np.broadcast_to(edges, (count, len(edges))), level)
    return {
        name: _plain(each).reshape(count, *shape)
        for name, each in _shown(block.spec.binding.axes[0], found).items()
    }


def _peaks(panel: Panel, edges: Floats, level: float) -> Floats:
    _check_periods(len(edges) * (edges.shape[1] + 1), BYTES_TO_KEEP)

    def of_tile(numbered: tuple[int, Diagnostics]) -> Floats:
        first, fit = numbered
        own = edges[first : first + fit.curves.batch.n_series]
        _check_periods(own.size, BYTES_TO_SEARCH)
        return peaks_of(fit, own, level)

    parts = tracked_map(of_tile, list(panel.numbered_fits()), "peaks")
    return np.concatenate([np.empty((len(COLUMNS), 0, edges.shape[1] + 1)), *parts], axis=1)


def _check_periods(count: float, bytes_each: int) -> None:
    check_size(f"Finding {count:.3g} peaks", "Give a longer per=.", gigabytes=count / 1e9 * bytes_each)


def _shown(axis: Axis, found: Floats) -> dict[str, Any]:
    return {
        name: column.ravel() if name == "value" else axis.show_positions(column.ravel())
        for name, column in zip(COLUMNS, found, strict=True)
    }


def _plain(values: Any) -> Any:
    """An array of several dimensions has no time zone, so zoned times are given in UTC."""
    return values.values if isinstance(values, pd.Index) else values


def _periods(binding: Binding, x: pd.Index, per: Any) -> tuple[pd.Index | None, Floats]:
    """Return the labels of the periods that cover x, and the edges between them."""
    if not lie_on_a_line(binding.predictors):
        names = [predictor.name for predictor in binding.predictors]
        raise ValueError(f"peaks needs a single numeric or time predictor, but x is {names}.")
    (axis,) = binding.axes
    if per is None:
        return None, np.empty(0)
    ends = axis.ends(x)
    if not isinstance(axis, TimeAxis):
        length = axis.length("per", per)
        first, last = np.floor(axis.decode(axis.encode(ends)) / length) if len(ends) else (0, -1)
        _check_periods(last - first, BYTES_TO_SEARCH)
        starts = pd.Index(np.arange(first, last + 1) * length)
        return starts, axis.encode(starts[1:])
    found = axis.frequency(per, ends, "per")
    if isinstance(found, tuple):
        anchor, step = found
        first, last = (axis.marks(ends, "x") - anchor) // step if len(ends) else (0, -1)
        _check_periods(last - first, BYTES_TO_SEARCH)
        found = axis.labels(anchor + np.arange(first, last + 1) * step)
    edges = axis.encode(found, "per")
    # Periods such as "YE" are labelled by their last day.
    if not isinstance(found, pd.PeriodIndex) and pd.Grouper(freq=per).closed == "right":
        return found, edges[:-1] + axis.length("per", "1D")
    return found, edges[1:]
