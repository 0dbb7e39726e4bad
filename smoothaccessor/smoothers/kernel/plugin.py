"""The direct plug-in bandwidth of Ruppert, Sheather and Wand (1995) for a Gaussian local line.

The best bandwidth is (sigma² range / (2 sqrt(pi) n theta22))^(1/5), where theta22 is the mean squared second
derivative of the curve. Quartics fitted to a few blocks of rows give rough values of sigma² and theta24, the
mean product of the second and fourth derivatives. Those set the bandwidths of two pilot fits, which give
theta22 and sigma². As in R's `dpill`, 1% of the rows at each end are ignored. Nothing is binned.
"""

import math
from dataclasses import replace

import numpy as np

from ..batch import Batch, Floats, Ints, frozen, offsets_of
from ..ties import starts_of_ties
from ..units import measure, standardised
from .local import Design, LocalFit
from .power_sums import stretch_sums
from .shapes import GAUSSIAN
from .weighting import Rows
from .windows import Fixed, extents

_ROOT_PI = math.sqrt(math.pi)
_NOISE_PILOT = (4 * (0.5 + 2 * math.sqrt(2) - 4 / 3 * math.sqrt(3)) / math.sqrt(2 * math.pi)) ** (1 / 9)
_MAX_BLOCKS = 5


def plugin_bandwidths(batch: Batch, lower: Floats, upper: Floats) -> Floats:
    """Return each series' bandwidth within its limits: the upper one if the data show no curvature."""
    batch = _trimmed(standardised(batch, measure(batch, batch.w)))
    extent, n = extents(batch), batch.sizes
    extent[extent == 0] = 1
    w = batch.w * batch.per_row(n / batch.total(batch.w))
    x = (batch.x - batch.per_row(batch.x[batch.offsets[:-1]])) / batch.per_row(extent)
    batch = replace(batch, x=x, w=w, given_w=w)

    def limited(bandwidths: Floats) -> Floats:
        return np.clip(np.nan_to_num(bandwidths, nan=np.inf), lower / extent, upper / extent)

    def pilot(degree: int, bandwidths: Floats) -> LocalFit:
        return LocalFit(batch, Design(GAUSSIAN, degree, Fixed(limited(bandwidths))))

    # There may be too few rows, no noise or no curvature. `limited` takes care of all three.
    with np.errstate(all="ignore"):
        rough_noise, theta24 = _blocked_quartics(batch)
        constant = np.where(theta24 < 0, 3 / 8, 15 / 16) / _ROOT_PI
        curvature = pilot(3, (constant * rough_noise / np.abs(theta24) / n) ** (1 / 7)).evaluate(batch, 2)
        theta22 = batch.total(np.where(np.abs(x - 0.5) <= 0.45 + 1e-12, np.nan_to_num(curvature) ** 2, 0)) / n
        line = pilot(1, _NOISE_PILOT * (rough_noise / theta22 / n) ** (2 / 9))
        noise = batch.total(w * (batch.y - line.fitted()) ** 2) / line.residual_df()
        bandwidths = (noise / (2 * _ROOT_PI * theta22 * n)) ** (1 / 5)
        return extent * limited(np.where(theta22 > 1e-16, bandwidths, np.inf))


def _trimmed(batch: Batch) -> Batch:
    """Drop 1% at each end. Ties are sorted by y, so that the blocks do not depend on the order of rows."""
    batch = batch.where(batch.w > 0)
    if not (is_new := starts_of_ties(batch)).all():
        batch = batch.take(np.lexsort((batch.w, batch.y, is_new.cumsum())), batch.offsets)
    rank, cut = np.arange(len(batch.x)) - batch.per_row(batch.offsets[:-1]), batch.sizes // 100
    return batch.where((rank >= batch.per_row(cut)) & (rank < batch.per_row(batch.sizes - cut)))


def _blocked_quartics(batch: Batch) -> tuple[Floats, Floats]:
    """Return sigma² and theta24, from the number of blocks that has the lowest Mallows' Cp."""
    n, series = batch.sizes, np.arange(batch.n_series)
    maximum = np.clip(n // 20, 1, _MAX_BLOCKS)
    blocks = np.minimum(np.arange(1, _MAX_BLOCKS + 1)[:, None], maximum)
    rss, theta24 = np.swapaxes([_quartics(batch, counts) for counts in blocks], 0, 1)
    best = np.nan_to_num(rss / rss[-1] * (n - 5 * maximum) + 10 * blocks, nan=np.inf).argmin(axis=0)
    return rss[best, series] / (n - 5 * blocks[best, series]), theta24[best, series]


def _quartics(batch: Batch, counts: Ints) -> tuple[Floats, Floats]:
    """Return the rss and theta24 of quartics on so many blocks of each series."""
    first_blocks = offsets_of(counts)
    index = np.arange(first_blocks[-1]) - first_blocks[:-1].repeat(counts)
    starts = batch.offsets[:-1].repeat(counts) + index * (batch.sizes // counts).repeat(counts)
    stops = np.append(starts[1:], len(batch.x))
    moments, wy_moments = stretch_sums(
        Rows(batch.x, batch.w, frozen(batch.w * batch.y), batch.offsets), starts, stops, 9
    )
    inverse = np.linalg.pinv(moments[:, np.add.outer(range(5), range(5))], 1e-12, hermitian=True)
    coefficients = np.einsum("bij,bj->bi", inverse, wy_moments[:, :5])
    explained = np.einsum("bi,bi->b", coefficients, wy_moments[:, :5])
    second = np.einsum("bi,bi->b", coefficients[:, 2:] * (2, 6, 12), moments[:, :3])
    product = 24 * coefficients[:, 4] * second * (2 / (batch.x[stops - 1] - batch.x[starts])) ** 6
    rss = batch.total(batch.w * batch.y**2) - np.add.reduceat(explained, first_blocks[:-1])
    return np.maximum(rss, 0), np.add.reduceat(np.nan_to_num(product), first_blocks[:-1]) / batch.sizes
