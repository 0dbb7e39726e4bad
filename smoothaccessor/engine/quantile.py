"""Quantile curves from any linear smoother.

At a given smoothness the curve minimises the penalty plus the check loss (Koenker and Bassett 1978), which
costs q per unit above the curve and 1 - q below it. The loss is divided by the noise's density at the
quantile. It then has the mean curvature of squares, so that lam smooths as it does for the mean.

It is minimised by a primal-dual interior-point method (Portnoy and Koenker 1997). Each residual is `above -
below`, both positive, and pulls on the curve with a force between `-(1 - q) gain` and `q gain`. Newton's step
for all of them is one weighted smooth of a working response.

About df rows lie on such a curve, so a wiggly one cannot leave just a few rows beyond it. Where the
smoothness is chosen, the curve is therefore a robust centre, which follows the signal, plus the quantile
curve of its residuals, which need only follow their size.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from ..smoothers.base import Fit, Selection, Smoother, Table, remark
from ..smoothers.batch import Batch, Flags, Floats, Ints, Points, frozen
from ..smoothers.compiled import compiled, compiled_sum, formula, subroutine
from ..smoothers.order_statistics import quantile_of
from .irls import refit
from .robust import rejection_limits

MAX_PASSES = 60
CONVERGED = 1e-4
"""The duality gap, as a share of the loss."""
FIRST_BARRIER = 0.2
WILD = 30.0
"""In spans of the central 80% of y."""
FAR = 1e6
"""In noise scales.

Moving a row that lies beyond this changes no quantile, but saves the other rows' digits.
"""


@dataclass(frozen=True, eq=False)
class SumFit(Fit):
    """A centre, and a quantile's distance from it."""

    batch: Batch
    centre: Fit
    offset: Fit
    offset_smoothness: Table

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        return self.centre.evaluate(points, derivative) + self.offset.evaluate(points, derivative)

    def fitted(self) -> Floats:
        return self.centre.fitted() + self.offset.fitted()

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        return self.centre.variance(points, derivative)

    def df(self) -> Floats:
        return self.centre.df()

    def report(self) -> Table:
        return self.centre.report()


def fit_quantile_about(method: Smoother, batch: Batch, centre: Selection, quantile: float) -> Selection:
    """Add the quantile curve of the residuals to a robust fit."""
    is_observed = batch.given_w > 0
    residuals = replace(batch, y=np.where(is_observed, batch.y - centre.fit.fitted(), 0), settings={})
    rows, sizes = residuals.where(is_observed), np.zeros(len(is_observed))
    limits = rejection_limits(rows, batch.y[is_observed], is_local=True) / np.sqrt(rows.w)
    sizes[is_observed] = np.minimum(np.abs(rows.y), limits)
    method = replace(method, pooled=False) if method.pooled else method
    offset = fit_quantile(
        method, residuals, method.select(replace(residuals, y=sizes)), quantile, np.zeros(len(sizes))
    )
    status = (
        centre.status
        if offset.status is None
        else remark(centre.status, offset.status != "ok", offset.status)
    )
    return Selection(SumFit(batch, centre.fit, offset.fit, offset.smoothness), centre.smoothness, status)


def fit_quantile(
    method: Smoother, batch: Batch, mean: Selection, quantile: float, start: Floats | None
) -> Selection:
    """Fit a quantile as smoothly as another fit of the same rows.

    It starts from a robust curve, or that fit.
    """
    normal = NormalDist()
    if start is None:
        start = mean.fit.fitted()
        if (tamed := _tamed(batch, start)) is not batch:
            start = refit(method, tamed, mean).fit.fitted()
    residuals = np.where(batch.given_w > 0, batch.y - start, 0)
    sizes = np.abs(residuals)
    typical = quantile_of(batch, sizes, 0.5)
    mean_size = batch.total(sizes * batch.w) / batch.total(batch.w)
    noise = np.where(typical > 0, typical, np.where(mean_size > 0, mean_size, 1e-100)) / normal.inv_cdf(0.75)
    gain = noise / normal.pdf(normal.inv_cdf(quantile))
    rows = np.empty((4, len(start)))
    _start(frozen(residuals), batch.offsets, noise, quantile, rows)
    y = start + (rows[0] - rows[1])
    moves, barrier, z, w = (
        np.ones(batch.n_series, bool),
        np.zeros(batch.n_series),
        np.zeros(len(y)),
        np.zeros(len(y)),
    )
    fitted, selection = frozen(start), mean
    for passes in range(MAX_PASSES):
        _step(
            frozen(y),
            batch.given_w,
            batch.offsets,
            frozen(fitted),
            gain,
            quantile,
            passes > 0,
            rows,
            barrier,
            moves,
            z,
            w,
        )
        if not moves.any():
            break
        selection = refit(method, replace(batch, y=z.view(), w=w.view()), mean)
        fitted = selection.fit.fitted()
    return selection._replace(status=remark(mean.status, moves, "not converged"))


def _tamed(batch: Batch, mean: Floats) -> Batch:
    """Pull in any wild y, such as a fill value, that would drag the mean far from all the rest."""
    is_observed, starts = batch.given_w > 0, batch.offsets[:-1]
    if not (
        np.maximum.reduceat(sizes := np.abs(batch.y - mean) * is_observed, starts) * batch.sizes
        > 10 * batch.total(sizes)
    ).any():
        return batch
    low, high = (batch.per_row(quantile_of(batch, batch.y, share)) for share in (0.1, 0.9))
    margin = np.where(high > low, WILD * (high - low), np.inf)
    return replace(batch, y=np.where(is_observed, np.clip(batch.y, low - margin, high + margin), 0))


@compiled
def _start(residuals: Floats, offsets: Ints, noise: Floats, quantile: float, rows: Floats) -> None:
    """Fill `rows` with the parts above and below the curve, and the force over the gain."""
    for series in range(len(noise)):
        for row in range(np.uint64(offsets[series]), np.uint64(offsets[series + 1])):
            residual = min(max(residuals[row], -FAR * noise[series]), FAR * noise[series])
            # On the central path, where each part times the room left to its force is the barrier.
            barrier = FIRST_BARRIER * noise[series]
            larger = barrier + (abs(residual) + math.sqrt(residual**2 + 4 * barrier**2)) / 2
            rows[0, row] = larger + min(residual, 0.0)
            rows[1, row] = larger - max(residual, 0.0)
            rows[2, row] = quantile - barrier / rows[0, row]


@compiled_sum
def _step(
    y: Floats, given_w: Floats, offsets: Ints, fitted: Floats, gains: Floats, quantile: float, has_fit: bool,
    rows: Floats, barriers: Floats, moves: Flags, z: Floats, w: Floats,
) -> None:  # fmt: skip
    """Move as far towards the latest smooth as keeps every part positive, and write the next working rows."""
    above, below, force, change = rows[0], rows[1], rows[2], rows[3]
    for series in range(len(gains)):
        if not moves[series]:
            continue
        own = range(np.uint64(offsets[series]), np.uint64(offsets[series + 1]))
        barrier, length, gap, loss, total = barriers[series], 0.0, 0.0, 0.0, 0.0
        if has_fit:
            for row in own:
                up, down = quantile - force[row], 1 - quantile + force[row]
                miss = (y[row] - fitted[row]) * up * down - barrier * (down - up)
                change[row] = miss / (above[row] * down + below[row] * up) if given_w[row] > 0 else 0.0
            length = _step_length(rows, offsets[series], offsets[series + 1], barrier, quantile)
            for row in own:
                per_up, per_down = _inverse_room(force[row], quantile)
                above[row] += length * ((barrier + above[row] * change[row]) * per_up - above[row])
                below[row] += length * ((barrier - below[row] * change[row]) * per_down - below[row])
                force[row] += length * change[row]
        for row in own:
            gap += given_w[row] * (
                above[row] * (quantile - force[row]) + below[row] * (1 - quantile + force[row])
            )
            total += given_w[row]
        loss = gains[series] * quantile * (1 - quantile)
        if has_fit and gap < CONVERGED * loss * total:
            moves[series] = False
            continue
        barriers[series] = barrier = gap / (2 * total) * min(max((1 - length) ** 2, 0.05), 0.3)
        for row in own:
            per_up, per_down = _inverse_room(force[row], quantile)
            spread = above[row] * per_up + below[row] * per_down
            z[row] = y[row] - barrier * (per_up - per_down) + force[row] * spread if given_w[row] > 0 else 0.0
            w[row] = given_w[row] * gains[series] / spread


@formula
def _inverse_room(force: float, quantile: float) -> tuple[float, float]:
    """Return one over the room that a force has left to rise, and to fall. Divisions set the pace here."""
    up, down = quantile - force, 1 - quantile + force
    inverse = 1 / (up * down)
    return down * inverse, up * inverse


@subroutine
def _step_length(rows: Floats, start: int, stop: int, barrier: float, quantile: float) -> float:
    """The steepest fall of any part, as a share of itself, sets the length."""
    above, below, force, change, steepest = rows[0], rows[1], rows[2], rows[3], 0
    for row in range(np.uint64(start), np.uint64(stop)):
        per_up, per_down = _inverse_room(force[row], quantile)
        of_force = max(change[row] * per_up, -change[row] * per_down)
        of_above = 1 - (barrier / above[row] + change[row]) * per_up
        of_below = 1 - (barrier / below[row] - change[row]) * per_down
        # Positive floats order as their bits do, and a maximum of integers runs in SIMD.
        steepest = max(steepest, int(np.float64(max(of_force, of_above, of_below, 0.0)).view(np.int64)))
    return min(1.0, 0.99 / np.int64(steepest).view(np.float64))
