"""Local regression in several predictors (Cleveland and Devlin 1988; Ruppert and Wand 1994).

Each query needs the sums of its window and one small solve. The sums are added up directly or, for a large
series if that is quicker, on a lattice. Windows that it leaves ill conditioned are added up directly too.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...batch import Flags, Floats, Ints, Points, frozen
from ...limits import check_size
from ...quasirandom import quasirandom
from ...threads import parallel_map
from ..shapes import GAUSSIAN
from ..windows import neighbour_count
from .cloud import NO_NOISE, VARIANCE, Cloud
from .direct import Windows, direct_sums
from .kernels import LOESS
from .lattice import to_columns
from .monomials import Monomials, list_monomials, solve
from .separable import Separable
from .strips import SEARCH_MARGIN, neighbour_distances, strip_order

LARGE_SERIES = 700
"""From this many rows on, a series is worth a plan of its own."""
TASK_NANOSECONDS = 2e7
NEIGHBOUR_NANOSECONDS = 8
"""What loess pays for each row of a window, to find its radius."""


class Estimate(NamedTuple):
    value: Floats
    influence: Floats
    """The weight in `value` of a row at the query itself, per unit of its w."""
    variance: Floats


@dataclass(frozen=True, eq=False)
class Regression:
    cloud: Cloud
    code: int
    degree: int
    scale: Floats
    """For each series and predictor, the bandwidth, or the length that loess counts as 1."""
    span: Floats | None = None
    """Loess's, for each series."""
    repeats: int = 1
    """How many such regressions the caller will run, which counts against the limit on time."""
    _separables: dict[int, Separable] = field(default_factory=dict, init=False)

    @property
    def monomials(self) -> Monomials:
        return list_monomials(self.scale.shape[1], self.degree)

    def estimate(self, points: Points, noise: int = NO_NOISE) -> Estimate:
        results, pending = np.empty((3, len(points.x))), np.ones(len(points.x), bool)
        window_rows = self.cloud.batch.sizes.astype(float)
        for series in np.flatnonzero((window_rows >= LARGE_SERIES) & (points.sizes > 0)).tolist():
            own = slice(*points.offsets[series : series + 2])
            window_rows[series] *= self._share_in_window(series, points.x[own])
            if self.code != LOESS:
                pending[own] = self._try_lattice(series, points, noise, window_rows[series], results[:, own])
        all_series, queries = points.per_row(np.arange(points.n_series)), np.flatnonzero(pending)
        if len(queries):
            skipped = np.full(len(queries), -1)
            results[:, queries] = self._directly(
                points.x[queries], all_series[queries], skipped, noise, window_rows
            )
        results[0] += self.cloud.centre[all_series]
        results[1] /= self.cloud.heaviest[all_series]
        if noise == VARIANCE:
            results[2] /= self.cloud.heaviest[all_series]
        return Estimate(*results)

    def without_own_row(self, rows: Ints) -> Floats:
        """Return the values at some of the batch's rows, each left out of its own window."""
        batch = self.cloud.batch
        series, skipped = batch.offsets.searchsorted(rows, "right") - 1, self.cloud.strips().place[rows]
        window_rows = np.minimum(batch.sizes, 1000.0)  # Only rows with few neighbours need this.
        values = self._directly(batch.x[rows], series, skipped, NO_NOISE, window_rows)[0]
        return values + self.cloud.centre[series]

    def check_time_at_rows(self) -> None:
        """Refuse hours of direct sums at the batch's own rows, before the first of them."""
        batch = self.cloud.batch
        for series in np.flatnonzero(batch.sizes >= LARGE_SERIES).tolist():
            x = batch.x[self.cloud.rows(series)]
            window_rows = len(x) * self._share_in_window(series, x)
            self._check_time(len(x) * float(self._nanoseconds_per_query(window_rows, NO_NOISE)))

    def separable(self, series: int) -> Separable:
        if series not in self._separables:
            window = self.scale[series], float(self._reach(series))
            self._separables[series] = Separable(self.cloud, series, self.code, self.monomials, *window)
        return self._separables[series]

    def widened(self) -> "Regression":
        if self.span is None:
            return replace(self, scale=2 * self.scale)
        return replace(self, span=2 * np.maximum(self.span, 1 / self.cloud.batch.sizes))

    def _reach(self, series: int | Ints) -> Floats:
        """Return how many bandwidths off the heaviest row falls to 3e-20 of the lightest one nearby."""
        lightest = self.cloud.lightest[series]
        return (
            np.sqrt(90 - 2 * np.log(lightest))
            if self.code == GAUSSIAN
            else np.full_like(lightest, SEARCH_MARGIN)
        )

    def _share_in_window(self, series: int, x: Floats) -> float:
        """Guess the share of a series' rows that the strips offer to a query."""
        if self.span is not None:
            return min(1.0, self.span[series] ** (2 / x.shape[1]))
        rows, draws = self.cloud.batch.x[self.cloud.rows(series)], quasirandom(np.arange(1, 289))
        rows, x = rows[(draws[32:] * len(rows)).astype(int)], x[(draws[:32] * len(x)).astype(int)]
        half_width = self._reach(series) * self.scale[series]
        near = [np.abs(rows[:, axis] - x[:, axis, None]) <= half_width[axis] for axis in range(2)]
        return float((near[0] & near[1]).mean())

    def _nanoseconds_per_query(self, window_rows: Floats | float, noise: int) -> Floats | float:
        n_sums = sum(self.monomials.counts(bool(noise)))
        per_row = 1.5 + 0.07 * n_sums + NEIGHBOUR_NANOSECONDS * (self.code == LOESS)
        return 500 + self.monomials.n_terms**3 / 2 + window_rows * per_row + 20 * n_sums

    def _try_lattice(
        self, series: int, points: Points, noise: int, window_rows: float, results: Floats
    ) -> Flags:
        """Use the lattice if it is the quicker way. Return which queries are still to do."""
        x = points.x[slice(*points.offsets[series : series + 2])]
        columns = self.cloud.columns(series) if points.x is self.cloud.batch.x else to_columns(x)
        separable = self.separable(series)
        targets = separable.lay_axes(columns)
        cost = separable.nanoseconds(targets, len(x), noise)
        if cost > len(x) * self._nanoseconds_per_query(window_rows, noise):
            return np.ones(len(x), bool)
        self._check_time(cost)
        return separable.estimate(columns, targets, noise, results)

    def _check_time(self, nanoseconds: float) -> None:
        setting = "bandwidth" if self.span is None else "span"
        check_size(
            f"An exact local regression of {self.cloud.batch.sizes.max():,} rows in several predictors",
            f"Give a small {setting}= or a coarse at=, fit a sample of the rows, or use additive.",
            hours=nanoseconds * self.repeats / 3600e9,
        )

    def _directly(self, x: Floats, series: Ints, skipped: Ints, noise: int, window_rows: Floats) -> Floats:
        spent = np.asarray(self._nanoseconds_per_query(window_rows, noise))[series].cumsum()
        self._check_time(spent[-1])
        self.cloud.strips()  # Once, before the threads need it.
        order, results = strip_order(x, series)[0], np.empty((3, len(x)))

        def estimate_part(limits: tuple[int, int]) -> None:
            own = order[slice(*limits)]
            results[:, own] = self._solve_windows(self._windows(x[own], series[own], skipped[own]), noise)

        cuts = np.unique(spent.searchsorted(np.arange(0, spent[-1], TASK_NANOSECONDS)))
        parallel_map(estimate_part, pairwise([*cuts, len(x)]))
        return results

    def _windows(self, x: Floats, series: Ints, skipped: Ints) -> Windows:
        cloud, sizes = self.cloud, self.cloud.batch.sizes
        scale, reach, nearest = self.scale[series], self._reach(series), np.zeros(len(x))
        if self.code in (GAUSSIAN, LOESS):
            ranks = np.ones_like(sizes) if self.span is None else neighbour_count(self.span, sizes)
            # A row that is left out still counts among loess's neighbours.
            unseen = skipped if self.span is None else np.full_like(skipped, -1)
            squares = neighbour_distances(
                cloud.strips(), x, series, frozen(self.scale), ranks, unseen, sizes.max()
            )
            if self.span is None:
                reach, nearest = np.sqrt(reach**2 + squares), squares
            else:  # Where ties fill the window, it shrinks to hold just them.
                radius = np.sqrt(squares * np.maximum(self.span[series], 1))
                scale = scale * np.maximum(radius, 1e-100)[:, None]
        centre = np.where(
            cloud.period < np.inf, x, x.clip(cloud.origin[series], (cloud.origin + cloud.extent)[series])
        )
        return Windows(x, series, skipped, scale, reach, nearest, centre, cloud.unit(scale, series))

    def _solve_windows(self, windows: Windows, noise: int) -> Floats:
        sums = self._sums(windows, noise)
        solution = solve(self.monomials, sums, windows.offsets())
        results = np.array(solution[:3])
        ill_conditioned = solution.is_ill_conditioned() & (sums[0] > 0)
        if self.degree and ill_conditioned.any():
            # Seen from a query off to one side of its rows, the terms look alike. Centre them on the rows.
            again = Windows(*(each[ill_conditioned] for each in windows))
            shift = (sums[1 : 1 + again.x.shape[1], ill_conditioned] / sums[0, ill_conditioned]).T
            again = again._replace(centre=np.ascontiguousarray(again.centre + shift * again.unit))
            results[:, ill_conditioned] = solve(self.monomials, self._sums(again, noise), again.offsets())[:3]
        return results

    def _sums(self, windows: Windows, noise: int) -> Floats:
        capacity = self.cloud.batch.sizes.max()
        return np.ascontiguousarray(
            direct_sums(self.cloud.strips(), windows, self.code, self.monomials, noise, capacity).T
        )
