"""Kernel regression of a lazy cube chunk by chunk, each chunk with a halo of its neighbours' cells.

A chunk and its halo are a *window*. The window is enough for its observed cells, but not always for holes:
whether a hole lies in a gap or beyond the data, which observations are nearest to it, and whether its value
is an invented extreme may all depend on cells any distance away. So a task checks that its window is enough.
If it is not, the task takes its result from `WholeSeries`, which reads the series in full, once for all their
chunks. The graph shows only the windows.
"""

import math
import sys
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from threading import Lock
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from ..containers.blocks import Block, BlockSpec, Chunks
from ..containers.values import result_dtype
from ..engine.execution import check_room
from ..engine.gaps import MARGIN, WIDE_IN_STEPS
from ..engine.query import Query
from ..smoothers.batch import Flags, Floats
from ..smoothers.kernel.kernel import Kernel
from .chunking import chunk_bytes, chunked_like

Box = tuple[slice, ...]


class Halo(NamedTuple):
    """The cells that a window adds at each end of a chunk, along one axis."""

    depth: int = 0
    wraps: bool = False

    def around(self, cells: slice, size: int) -> NDArray[np.int64]:
        """Return the cells of a window, counted on beyond the ends of an axis that wraps round."""
        start, stop = cells.start - self.depth, cells.stop + self.depth
        return np.arange(start, stop) if self.wraps else np.arange(max(start, 0), min(stop, size))


@dataclass(frozen=True, eq=False)
class Request:
    """What is asked of every window."""

    spec: BlockSpec
    kernel: Kernel
    query: Query
    x: tuple[Floats, ...]

    @property
    def margin(self) -> float:
        """How far from the data a hole may lie; along one predictor, the longest gap."""
        given: Any = self.query.max_gap
        if given is not None:
            return given
        return min(self.kernel.bandwidths) * (4 if self._is_gaussian else 2 if self._is_line else 0)

    @property
    def is_always_local(self) -> bool:
        """Whether a window is enough for any data."""
        if self.query.derivative or self.kernel.causal:
            return False
        is_unbounded = self.kernel.stays_in_range or self.query.extrapolate is True
        return self.query.max_gap == 0 or (is_unbounded and self._blanks_are_final)

    def is_exact(self, block: Block, observed: Flags, y: NDArray[Any], fit: NDArray[Any], core: Box) -> bool:
        """Say whether a window's fit is, in its chunk, that of the whole series."""
        query, kernel = self.query, self.kernel
        if query.derivative or kernel.causal or (self._is_line and kernel.degree > 1):
            return bool(observed.all())
        if observed[core].all():
            return True
        max_gap = query.max_gap if self._blanks_are_final else self.margin
        if self._is_line:
            # A longer gap may be wide for the series and not for the window, which would not probe it.
            max_gap = min(self.margin, WIDE_IN_STEPS * np.abs(np.diff(self.x[0].ravel())).min())
        formula = block.predict(replace(query, extrapolate=True, max_gap=max_gap))[0]
        # The window's values have no wider a range than the series', so what stays within it is no extreme.
        along = self.spec.split(tuple(range(y.ndim)))[1]
        values = np.where(observed, y, np.nan)
        low, high = (each.reduce(values, along, keepdims=True) for each in (np.fmin, np.fmax))
        is_sober = np.abs(fit - (low + high) / 2) <= (0.5 + MARGIN) * (high - low) + 1e-12 * np.abs(high)
        is_formula = np.abs(fit - formula) <= 1e-9 * (high - low) + 1e-12 * np.abs(high)
        is_right = is_formula & (is_sober | (query.extrapolate is True))
        return bool((observed | is_right | (np.isnan(fit) & self._blanks_are_final))[core].all())

    @property
    def _blanks_are_final(self) -> bool:
        return self.query.max_gap is not None or not (self._is_line or self._is_gaussian)

    @property
    def _is_line(self) -> bool:
        return len(self.x) == 1

    @property
    def _is_gaussian(self) -> bool:
        return self.kernel.kernel == "gaussian"


class WholeSeries:
    """The fit of some series in full, made when it is first asked for, and then kept by that process."""

    def __init__(self, inputs: "Inputs", series: Box) -> None:
        self.inputs, self.series = inputs, series
        self._lock = Lock()
        self._fit: NDArray[Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return WholeSeries, (self.inputs, self.series)

    def fit(self, request: Request) -> NDArray[Any]:
        with self._lock:
            if self._fit is None:
                y, w = self.inputs.read(self.series)
                self._fit = request.spec.block(y, w, *request.x).predict(request.query)
            return self._fit


class Inputs:
    """Lazy y and weights, held so that dask does not see their graphs."""

    def __init__(self, arrays: list[da.Array]) -> None:
        self.arrays = arrays

    def read(self, series: Box) -> tuple[Any, Any]:
        parts = [array[series] for array in self.arrays]
        try:
            check_room(parts[0].size, 64)
        except ValueError:
            raise ValueError(
                "Some missing cells cannot be filled from nearby chunks, and the whole field does not fit in "
                "memory. Pass max_gap=0 to leave them missing, or any max_gap with degree=0."
            ) from None
        y, w, *_ = (*map(np.asarray, dask.compute(*parts, scheduler=dask.get)), None)
        return y, w


def predict_with_halos(spec: BlockSpec, inputs: tuple[Any, ...], query: Query) -> da.Array | None:
    """Evaluate at the cube's own cells, in its own chunks; or return None if it must be rechunked."""
    y, w, *x = inputs
    kernel = spec.binding.smoother
    if not (isinstance(y, da.Array) and y.size and isinstance(kernel, Kernel)):
        return None
    if any(isinstance(column, da.Array) for column in x) or not _is_local(kernel, spec, query):
        return None
    request = Request(spec, kernel, query, tuple(x))
    if (halos := _halos(request, y.shape)) is None:
        return None
    along = spec.split(range(y.ndim))[1]
    chunks = [_merged(sizes, halo) for sizes, halo in zip(y.chunks, halos, strict=True)]
    if all(len(chunks[axis]) == 1 for axis in along):
        return None
    arrays = [y] if w is None else [y, da.broadcast_to(chunked_like(w, y.chunks), y.shape, y.chunks)]
    if not request.is_always_local:
        max_bytes = chunk_bytes()
        series_bytes = 8 * math.prod(y.shape[axis] for axis in along)
        n_series = math.prod(size for axis, size in enumerate(y.chunksize) if axis not in along)
        are_readable = all(map(_can_be_read_in_a_task, arrays))
        if series_bytes <= max_bytes < series_bytes * n_series or not are_readable:
            return None
        if series_bytes > max_bytes:
            chunks = [sizes if axis in along else (1,) * sum(sizes) for axis, sizes in enumerate(chunks)]
    halos = [halo if len(sizes) > 1 else Halo() for halo, sizes in zip(halos, chunks, strict=True)]
    return _map_windows(request, arrays, tuple(chunks), halos).rechunk(((1,), *y.chunks), method="tasks")


def _is_local(kernel: Kernel, spec: BlockSpec, query: Query) -> bool:
    """Say whether the settings need nothing of a whole series, such as its noise or its ends."""
    is_line = len(spec.binding.axes) == 1
    return (
        not (kernel.rule or spec.settings or kernel.robust or kernel.lag or (is_line and kernel.period))
        and spec.codes is None
        and query.interval is None
        and query.extrapolate in (None, not is_line)
    )


def _halos(request: Request, shape: tuple[int, ...]) -> list[Halo] | None:
    """Return the halo along each axis, if each smoothed dim has its own predictor, in order."""
    axes = [tuple(np.flatnonzero(np.array(column.shape) > 1)) for column in request.x]
    along = request.spec.split(range(len(shape)))[1]
    if sorted(axes) != [(axis,) for axis in along]:
        return None
    nodes = [
        column.ravel() if column.flat[0] < column.flat[-1] else column.ravel()[::-1] for column in request.x
    ]
    longest_step = request.kernel.bandwidths[0] if request.query.derivative else math.inf
    if not all(((np.diff(each) > 0) & (np.diff(each) < longest_step)).all() for each in nodes):
        return None
    halos, kernel = [Halo()] * len(shape), request.kernel
    widths = kernel.halo_widths(nodes, request.margin)
    cycles = kernel.space(request.spec.binding.predictors).cycles
    for (axis,), own, width, cycle in zip(axes, nodes, widths, cycles, strict=True):
        seam = math.inf if cycle is None else own[0] + cycle.length - own[-1]
        if cycle is None or (seam > width and not cycle.clock):
            halos[axis] = Halo(_depth(own, width))
        elif seam < 0 or cycle.clock:
            halos[axis] = Halo(len(own))
        else:
            halos[axis] = Halo(_depth(np.append(own, own + cycle.length), width), wraps=True)
    return halos


def _depth(ascending: Floats, width: float) -> int:
    """Count the most cells that lie within a width of another, on one side; at least enough for a cubic."""
    beyond = ascending.searchsorted(ascending + width, "right")
    return max(int((beyond - np.arange(len(ascending))).max()) - 1, 3)


def _merged(sizes: tuple[int, ...], halo: Halo) -> tuple[int, ...]:
    """Join chunks that are thinner than the halo, so that it is never most of the work."""
    merged = [0]
    for size in sizes:
        if merged[-1] < max(halo.depth, 1):
            merged[-1] += size
        else:
            merged.append(size)
    if merged[-1] < max(halo.depth, 1):
        merged[-2:] = [sum(merged[-2:])]
    # A window that wrapped onto itself would count some cells twice.
    return (sum(sizes),) if halo.wraps and max(merged) + 2 * halo.depth > sum(sizes) else tuple(merged)


def _can_be_read_in_a_task(array: da.Array) -> bool:
    """Say whether each chunk is made by a few steps of its own, none of which needs a cluster."""
    graph = array.dask
    if "distributed" in sys.modules and sys.modules["distributed"].futures_of(array):
        return False
    first = graph.cull({next(flatten(array.__dask_keys__()))})
    return len(first) <= 4 * len(graph.layers) and not any("p2p" in str(name) for name in graph.layers)


def _map_windows(request: Request, arrays: list[da.Array], chunks: Chunks, halos: list[Halo]) -> da.Array:
    depth = {axis: halo.depth for axis, halo in enumerate(halos)}
    boundary = {axis: "periodic" if halo.wraps else "none" for axis, halo in enumerate(halos)}
    windows = [da.overlap.overlap(array.rechunk(chunks, method="tasks"), depth, boundary) for array in arrays]
    token = tokenize(request, halos, *windows)
    name, shared = f"smooth-window-{token}", f"smooth-model-{token}"
    layer: dict[Any, Any] = {shared: request}
    if not request.is_always_local:
        layer[inputs := f"smooth-inputs-{token}"] = Inputs(arrays)
    cells = [
        [slice(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes), strict=True)]
        for sizes in chunks
    ]
    split, shape, whole = request.spec.split, arrays[0].shape, None
    for index in np.ndindex(*map(len, chunks)):
        box = tuple(own[at] for own, at in zip(cells, index, strict=True))
        if not request.is_always_local:
            (before, middle, after), (first, _, last) = split(box), split(index)
            whole = (f"smooth-series-{token}", 0, *first, *last)
            layer[whole] = (
                partial(WholeSeries, series=(*before, *[slice(None)] * len(middle), *after)),
                inputs,
            )
        step = partial(_predict_window, box, halos, shape)
        layer[name, 0, *index] = step, shared, whole, *((window.name, *index) for window in windows)
    meta = np.empty((0,) * (len(shape) + 1), result_dtype(arrays[0]))
    return da.Array(HighLevelGraph.from_collections(name, layer, windows), name, ((1,), *chunks), meta=meta)


def _predict_window(
    box: Box,
    halos: list[Halo],
    shape: tuple[int, ...],
    request: Request,
    whole: WholeSeries | None,
    y: Any,
    w: Any = None,
) -> NDArray[Any]:
    y, x, core = np.asarray(y), request.x, []
    for axis, (halo, own, size) in enumerate(zip(halos, box, shape, strict=True)):
        cells = halo.around(own, size)
        x = tuple(column.take(cells, axis, mode="wrap") if column.shape[axis] > 1 else column for column in x)
        core.append(slice(own.start - cells[0], own.stop - cells[0]))
    block = request.spec.block(y, w, *x)
    fit = block.predict(request.query)
    observed = np.isfinite(y) & (True if w is None else w > 0)
    if whole is None or request.is_exact(block, observed, y, fit[0], tuple(core)):
        return fit[:, *core].copy()
    before, middle, _ = request.spec.split(box)
    return whole.fit(request)[:, *[slice(None)] * len(before), *middle].copy()
