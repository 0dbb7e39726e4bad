"""Kernel regression on the Earth, taken as a sphere.

The kernel is a function of the great-circle distance. The local polynomial is in each row's position east and
north of the query on the azimuthal equidistant projection, which keeps its distance and bearing. So a pole or
the date line is a place like any other.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...batch import Flags, Floats, Ints, Points
from ...compiled import compiled, formula, subroutine
from ...records import cached_property
from ..shapes import GAUSSIAN, decay
from .cloud import Y
from .direct import BLOCK, Windows, add_up
from .kernels import edged_weight
from .monomials import Monomials
from .regression import Regression
from .space import unit_vectors
from .strips import SEARCH_MARGIN, Strips, copy_runs, first_not_below

RADIAN = math.pi / 180
# The series of a squared arc in its squared chord, exact to rounding up to a chord of 1. Its odd and even
# powers are kept apart, from the highest down, since the compiler unrolls only short loops.
_ODD_TERMS, _EVEN_TERMS = (
    tuple(2 / (k * k * math.comb(2 * k, k)) for k in range(last, 0, -2)) for last in (19, 20)
)


@dataclass(frozen=True, eq=False)
class GreatCircleRegression(Regression):
    """`scale` is the bandwidth in degrees of arc, the same for both predictors."""

    def _try_lattice(
        self, series: int, points: Points, noise: int, window_rows: float, results: Floats
    ) -> Flags:
        return np.ones(points.sizes[series], bool)

    def _windows(self, x: Floats, series: Ints, skipped: Ints) -> Windows:
        """Here `centre - x` is where the polynomial is centred on the query's projection, in bandwidths."""
        reach = self._reach(series)
        if self.code == GAUSSIAN and not self.degree:  # A mean has no high moments for the tail to show in.
            reach = np.sqrt(reach**2 - 26)
        return Windows(x, series, skipped, self.scale[series], reach, np.zeros(len(x)), x, np.ones_like(x))

    def _sums(self, windows: Windows, noise: int) -> Floats:
        capacity = self.cloud.batch.sizes.max()
        sums = _great_circle_sums(
            self.cloud.strips(), self._table, windows, self.code, self.monomials, noise, capacity
        )
        return np.ascontiguousarray(sums.T)

    @cached_property
    def _table(self) -> Floats:
        """The table of the strips, with three Cartesian coordinates in place of the two angles."""
        table = self.cloud.strips().table
        return np.concatenate([unit_vectors(table[:2].T), table[2:]])


@compiled
def _great_circle_sums(
    strips: Strips,
    table: Floats,
    windows: Windows,
    code: int,
    monomials: Monomials,
    noise: int,
    capacity: int,
) -> Floats:
    n_queries, n_monomials, n_terms = len(windows.x), len(monomials.parent), len(monomials.product)
    sums = np.zeros((n_queries, n_monomials + n_terms + (n_monomials if noise else 0)))
    found, products = np.empty((4 + max(noise, Y), capacity)), np.empty((n_monomials, BLOCK))
    squares, weights = np.empty(capacity), np.empty(capacity)
    for query in range(n_queries):
        count = weigh_window(strips, table, windows, query, code, n_terms > 1, found, squares, weights)
        add_up(found[1:], weights, count, 2, noise, monomials, products, sums[query])
    return sums


@subroutine
def weigh_window(
    strips: Strips,
    table: Floats,
    windows: Windows,
    query: int,
    code: int,
    projects: bool,
    found: Floats,
    squares: Floats,
    weights: Floats,
) -> int:
    """Copy a query's rows into `found`, with their kernel weights and any projection. Return how many."""
    point, series, skipped = windows.x[query], windows.series[query], windows.skipped[query]
    bandwidth, nearest = windows.scale[query, 0] * RADIAN, 0.0
    if code == GAUSSIAN:
        arc = _nearest_arc(strips, table, series, point, bandwidth, skipped, found[:3], squares)
        nearest = arc / bandwidth
    radius = math.hypot(windows.reach[query], nearest) * bandwidth
    count = _gather_cap(strips, table, series, point, radius, skipped, found)
    _square_arcs(found, count, point, squares)
    _weigh(squares, count, code, bandwidth, nearest, weights)
    if projects:
        _project(found, count, point, windows.centre[query], bandwidth, squares)
    return count


@subroutine
def _nearest_arc(
    strips: Strips,
    table: Floats,
    series: int,
    point: Floats,
    radius: float,
    skipped: int,
    found: Floats,
    squares: Floats,
) -> float:
    """Return the angle to the nearest row, looking first within a radius."""
    while True:
        count, nearest = _gather_cap(strips, table, series, point, radius, skipped, found), math.inf
        _square_arcs(found, count, point, squares)
        for row in range(count):
            nearest = min(nearest, squares[row])
        nearest = math.sqrt(nearest)
        if nearest <= radius or radius > math.pi:
            return nearest
        radius = min(nearest, 1.5 * radius)


@subroutine
def _gather_cap(
    strips: Strips, table: Floats, series: int, point: Floats, radius: float, skipped: int, found: Floats
) -> int:
    """Copy into `found` the rows within an angle of a point, and a few more. Return how many."""
    radius = radius * SEARCH_MARGIN + 1e-14
    latitude, count = point[0] * RADIAN, 0
    cosine, haversine = math.cos(latitude), math.sin(radius / 2) ** 2
    # The latitude at which the cap spans the most longitude.
    widest = math.asin(max(min(math.sin(latitude) / math.cos(radius), 1.0), -1.0))
    strip, stop = strips.first_strip[series], strips.first_strip[series + 1]
    strip = first_not_below(strips.high, strip, stop, point[0] - radius / RADIAN)
    while strip < stop and strips.low[strip] <= point[0] + radius / RADIAN:
        other = min(max(widest, strips.low[strip] * RADIAN), strips.high[strip] * RADIAN)
        share = (haversine - math.sin((other - latitude) / 2) ** 2) / (cosine * math.cos(other))
        is_part = radius < math.pi / 2 and share < 1 and abs(point[0]) < 90 and abs(other) < math.pi / 2
        half_width = 2 * math.asin(math.sqrt(max(share, 0.0))) / RADIAN if is_part else 180.0
        count = copy_runs(strips, strip, point[1], half_width, table, skipped, found, count)
        strip += 1
    return count


@formula
def _squared_chord(found: Floats, row: int, x: float, y: float, z: float) -> float:
    return (found[0, row] - x) ** 2 + (found[1, row] - y) ** 2 + (found[2, row] - z) ** 2


@subroutine
def _square_arcs(found: Floats, count: int, point: Floats, squares: Floats) -> None:
    """Find each row's squared angle from a point: up to 60 degrees, by a series that runs in SIMD."""
    latitude, longitude = point[0] * RADIAN, point[1] * RADIAN
    x, y = math.cos(latitude) * math.cos(longitude), math.cos(latitude) * math.sin(longitude)
    z = math.sin(latitude)
    n_far = 0
    for row in range(count):
        square, odd, even = _squared_chord(found, row, x, y, z), 0.0, 0.0
        for coefficient in _ODD_TERMS:
            odd = odd * (square * square) + coefficient
        for coefficient in _EVEN_TERMS:
            even = even * (square * square) + coefficient
        squares[row] = square * (odd + square * even)
        n_far += square > 1
    for row in range(count if n_far else 0):
        square = _squared_chord(found, row, x, y, z)
        if square > 1:
            squares[row] = (2 * math.asin(min(math.sqrt(square) / 2, 1.0))) ** 2


@subroutine
def _weigh(squares: Floats, count: int, code: int, bandwidth: float, nearest: float, weights: Floats) -> None:
    """The Gaussian is scaled to 1 at the `nearest` row, so that it never underflows."""
    if code == GAUSSIAN:
        for row in range(count):
            weights[row] = decay(0.5 * max(squares[row] * (1 / bandwidth**2) - nearest * nearest, 0.0))
    else:
        for row in range(count):
            weights[row] = edged_weight(code, math.sqrt(squares[row]) * (1 / bandwidth))


@subroutine
def _project(
    found: Floats, count: int, point: Floats, centre: Floats, bandwidth: float, squares: Floats
) -> None:
    """Replace the second and third Cartesian coordinate by the position north and east of the centre."""
    sin_lat, cos_lat = math.sin(point[0] * RADIAN), math.cos(point[0] * RADIAN)
    sin_lon, cos_lon = math.sin(point[1] * RADIAN), math.cos(point[1] * RADIAN)
    centre_north, centre_east = centre[0] - point[0], centre[1] - point[1]
    for row in range(count):
        x, y, z = found[0, row], found[1, row], found[2, row]
        north, east = cos_lat * z - sin_lat * (cos_lon * x + sin_lon * y), cos_lon * y - sin_lon * x
        squared_sine = north * north + east * east
        # The query itself and its antipode have no bearing.
        stretch = math.sqrt(squares[row] / squared_sine) * (1 / bandwidth) if squared_sine > 1e-28 else 0.0
        found[1, row], found[2, row] = north * stretch - centre_north, east * stretch - centre_east
