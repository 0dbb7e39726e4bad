"""A fitted Whittaker smoother: its values at the nodes, and the curve between and beyond them.

Every quantity at a point is a *stencil*: a weighted sum of (f, Df, D^2 f) at one nearby node, its anchor.
The weights come from Newton's backward formula, f(anchor + j) = f + j Df + j (j + 1) / 2 D^2 f.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..base import Fit, Table
from ..batch import Batch, Floats, Ints, Points, frozen
from ..compiled import compiled, formula
from ..density import cutoff_of, log_density
from ..records import cached_property
from ..ties import merge_rows
from .grid import Grid
from .nodes import Nodes, gather
from .passes import relative_lam, smooth

ON_NODE = 1e-6
"""A point within this many steps of a node has the node's slope."""


@dataclass(frozen=True, eq=False)
class WhittakerFit(Fit):
    batch: Batch
    grid: Grid
    order: int
    lam: Floats
    values: Floats
    """At the nodes."""

    @classmethod
    def solve(cls, batch: Batch, grid: Grid, nodes: Nodes, order: int, log_lam: Floats) -> "WhittakerFit":
        lam = np.exp(np.minimum(log_lam, 700))
        return cls(batch, grid, order, lam, smooth(nodes, order, lam)[0])

    def refit(self, batch: Batch) -> Fit:
        return replace(self, batch=batch, values=smooth(gather(batch, self.grid), self.order, self.lam)[0])

    def fitted(self) -> Floats:
        return self.values if self.grid.node_of_row is None else self.evaluate(self.batch)

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        nodes, values = self.grid.nodes, frozen(self.values)
        places = _locate(nodes.x, nodes.offsets, frozen(self.grid.step), points.x, points.offsets)
        per_step = _apply_stencils(values, nodes.offsets, places, points.offsets, self.order, derivative)
        return per_step / points.per_row(self.grid.step**derivative) if derivative else per_step

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        """Return the Bayesian variance, from the covariance (W + lam D'D)^-1, as for the smoothing spline."""
        nodes, (covariances, process_variance) = self.grid.nodes, self._covariances
        places = _locate(nodes.x, nodes.offsets, frozen(self.grid.step), points.x, points.offsets)
        per_step = _stencil_variances(
            covariances, process_variance, nodes.offsets, places, points.offsets, self.order, derivative
        )
        unit = points.per_row(self.grid.step**derivative)
        return per_step / unit / unit

    def df(self) -> Floats:
        nodes = gather(self.batch, self.grid)
        _, variances = smooth(nodes, self.order, self.lam, 1)
        return self.grid.nodes.total(nodes.w * variances[0])

    def report(self) -> Table:
        def steps_at(log_density: Floats) -> Floats:
            width = (self.lam / np.exp(log_density)) ** (0.5 / self.order)
            return np.where(width > 0.5, np.pi / np.arcsin(0.5 / np.maximum(width, 0.5)), 4 * width)

        grid = self.grid
        cutoff = grid.step * cutoff_of(steps_at, *_numbered_nodes(self.batch, grid))
        status = np.where(grid.forced, "x snapped to a grid", "ok").astype(object)
        return {"cutoff": cutoff, "step": grid.step, "status": status}

    @cached_property
    def _covariances(self) -> tuple[Floats, Floats]:
        """Those of (f, Df, D^2 f) at each node, and each series' process variance."""
        nodes = gather(self.batch, self.grid)
        _, covariances = smooth(nodes, self.order, self.lam, 6)
        if self.order == 1:
            _add_second_differences(covariances)
        return covariances, 1 / relative_lam(self.lam, nodes) / nodes.units.w


def log_density_per_step(batch: Batch, grid: Grid, cutoff_in_steps: Floats) -> Floats:
    return log_density(*_numbered_nodes(batch, grid), cutoff_in_steps)


def _numbered_nodes(batch: Batch, grid: Grid) -> tuple[Floats, Floats, Ints]:
    """Return each node's number, its given weight, and the offsets."""
    w = batch.given_w
    if grid.node_of_row is not None:
        w = merge_rows(w, w, grid.node_of_row, len(grid.nodes.x))[1]
    return np.arange(len(w), dtype=float), w, grid.nodes.offsets


def _add_second_differences(covariances: Floats) -> None:
    """Complete the covariances of order 1, where an earlier difference matters only through its node's f."""
    level, cross, slope = covariances[:3]
    regression = cross[:-1] / level[:-1]
    with_level, with_slope = regression * (level - cross)[1:], regression * (cross - slope)[1:]
    covariances[3:, 1:] = (
        cross[1:] - with_level,
        slope[1:] - with_slope,
        slope[1:] + slope[:-1] - 2 * with_slope,
    )


@compiled
def _locate(all_nodes: Floats, node_offsets: Ints, steps: Floats, x: Floats, offsets: Ints) -> Floats:
    """Return each point's distance from its series' first node, in steps."""
    places = np.empty(len(x))
    for series in range(len(steps)):
        nodes = all_nodes[node_offsets[series] : node_offsets[series + 1]]
        last, left = len(nodes) - 1, 0
        for point in range(offsets[series], offsets[series + 1]):
            position = x[point]
            if position <= nodes[0]:
                places[point] = (position - nodes[0]) / steps[series]
            elif position >= nodes[last]:
                places[point] = last + (position - nodes[last]) / steps[series]
            else:
                if nodes[left + 1] <= position:
                    left = _search_from(nodes, left + 1, position)
                places[point] = left + (position - nodes[left]) / (nodes[left + 1] - nodes[left])
    return places


@formula
def _search_from(nodes: Floats, left: int, position: float) -> int:
    """Return the last node at or before a position, galloping on from one that is known to be."""
    stride = 1
    while left + stride < len(nodes) and nodes[left + stride] <= position:
        left, stride = left + stride, 2 * stride
    while stride > 1:
        stride //= 2
        if left + stride < len(nodes) and nodes[left + stride] <= position:
            left += stride
    return left


@formula
def _stencil(place: float, last: int, order: int, derivative: int) -> tuple[int, float, float, float]:
    """Return the anchor, and the weights of f, Df and D^2 f there.

    Between nodes the curve is a line. At a node the slope, and everywhere the curvature, are those of the
    parabola through the three nearest nodes. Beyond the ends it is a polynomial of degree `order - 1`.
    """
    if place < -ON_NODE or place > last + ON_NODE:
        degree = min(order - 1, last)
        anchor = degree if place < 0 else last
    else:
        nearest = int(place + 0.5 + ON_NODE)
        degree = min(
            2 if derivative == 2 or (derivative == 1 and abs(place - nearest) <= ON_NODE) else 1, last
        )
        anchor = min(max(nearest + 1 if degree == 2 else math.ceil(place), degree), last)
    ahead = place - anchor
    if derivative == 0:
        first, second = ahead, ahead * (ahead + 1) / 2
    elif derivative == 1:
        first, second = 1.0, ahead + 0.5
    else:
        first, second = 0.0, 1.0
    return anchor, 0.0 if derivative else 1.0, first if degree > 0 else 0.0, second if degree > 1 else 0.0


@compiled
def _apply_stencils(
    all_values: Floats, node_offsets: Ints, places: Floats, offsets: Ints, order: int, derivative: int
) -> Floats:
    results = np.empty(len(places))
    for series in range(len(offsets) - 1):
        values = all_values[node_offsets[series] : node_offsets[series + 1]]
        for point in range(offsets[series], offsets[series + 1]):
            anchor, level, first, second = _stencil(places[point], len(values) - 1, order, derivative)
            previous = values[max(anchor - 1, 0)]
            rise, previous_rise = values[anchor] - previous, previous - values[max(anchor - 2, 0)]
            results[point] = level * values[anchor] + first * rise + second * (rise - previous_rise)
    return results


@compiled
def _stencil_variances(
    covariances: Floats,
    process_variance: Floats,
    node_offsets: Ints,
    places: Floats,
    offsets: Ints,
    order: int,
    derivative: int,
) -> Floats:
    variances = np.empty(len(places))
    for series in range(len(offsets) - 1):
        last = node_offsets[series + 1] - node_offsets[series] - 1
        for point in range(offsets[series], offsets[series + 1]):
            anchor, level, first, second = _stencil(places[point], last, order, derivative)
            node = node_offsets[series] + anchor
            variance = (
                level * (level * covariances[0, node] + 2 * first * covariances[1, node])
                + first * (first * covariances[2, node] + 2 * second * covariances[4, node])
                + second * (second * covariances[5, node] + 2 * level * covariances[3, node])
            )
            beyond = max(-places[point], places[point] - last)
            if beyond > ON_NODE:
                variance += process_variance[series] * _drift(beyond, order - 1 - derivative)
            variances[point] = max(variance, 0.0)
    return variances


@formula
def _drift(steps: float, summations: int) -> float:
    """Return the variance that process noise of variance 1 builds up over some steps, in a sum of it.

    It is the sum of C(i + summations, summations)^2 for i below `steps`. With -1 the quantity is one step's
    noise, and with -2 the difference of two.
    """
    if summations == 2:
        return steps * (steps + 1) * (steps + 2) * (3 * steps**2 + 6 * steps + 1) / 60
    if summations == 1:
        return steps * (steps + 1) * (2 * steps + 1) / 6
    return steps if summations == 0 else -summations
