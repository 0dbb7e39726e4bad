"""Tell whether a fit has taken some of the signal for noise.

The measure is the residuals' mean square over the variance of the noise, which `ties.noise_variance` finds
from neighbouring rows with no fit. It is about 1 after a good fit. Noise that neighbours share raises it
too, but a chosen curve follows such noise before the ratio reaches 3. Below that, the residuals hold a signal
only if their periodogram has a peak (Fisher 1929) that AR(1) noise would not give.
"""

from dataclasses import replace

import numpy as np

from .base import Fit
from .batch import Batch, Flags, Floats, Ints, frozen
from .compiled import compiled
from .ties import merge_ties, noise_variance, without_repeats

SUSPECT, ROOM_TO_GROW, UNDERFIT = 1.05, 1.5, 3.0
"""The ratios at which to look closer, at which a default basis grows, and at which a fit has failed."""
MAX_NOISE = 0.02
"""As a share of y's variance. With more, a curve rough enough for the missed part chases noise elsewhere."""
MIN_PEAK = 8.0
"""Less `log n`, in mean ordinates. Noise exceeds it in about one series of a thousand."""
MIN_SHARE = 0.05
"""Of the residuals' variance. In a long series a peak can be certain and yet too slight to count."""
MIN_PERIOD = 8
"""In rows. A curve that follows a quicker cycle all but interpolates."""
MAX_ROWS = 1 << 14
CLIP = 2.0
"""In mean absolute residuals. A few outliers would otherwise drown a peak."""


def has_room_to_grow(mean_square: Floats, noise: Floats | float, n: Ints | int) -> Flags:
    return mean_square > (ROOM_TO_GROW + 3 / np.sqrt(n)) * noise


def misses_structure(fit: Fit) -> Flags:
    """Flag the series whose residuals are far larger than their noise."""
    # The plain mean square, since a method's quicker one may include its penalty.
    batch, ratio = fit.batch, Fit.mean_square(fit) / noise_variance(without_repeats(fit.batch))
    if not (is_large := ratio > ROOM_TO_GROW).any():
        return is_large
    n = batch.total(batch.w > 0)
    return is_large & (ratio * n / np.fmax(n - fit.df(), 1) > UNDERFIT + 10 / n)


def misses_signal(fit: Fit) -> Flags:
    """Flag the series that a rougher curve would serve better. Most are cleared at little cost.

    Where there is hardly any noise, that is so if the fit misses structure; elsewhere, if it misses a cycle.
    """
    batch = fit.batch
    with np.errstate(all="ignore"):
        noise = noise_variance(batch)
        ratio = fit.mean_square() / noise
        if not np.count_nonzero(suspects := ratio > SUSPECT + 10 / batch.sizes):
            return suspects
        rows, is_quiet = batch.of_series(suspects), suspects.copy()
        # In a short series, the bends of the signal itself raise the estimate of the noise.
        is_quiet[suspects] = noise[suspects] < (MAX_NOISE + 1.5 / rows.sizes) * _variance(rows)
        if (flags := is_quiet & (ratio > ROOM_TO_GROW)).any():
            flags &= misses_structure(fit)
        if (is_noisy := suspects & ~is_quiet).any():
            rows = batch.of_series(is_noisy)
            residuals = np.where(rows.w > 0, rows.y - fit.fitted()[batch.per_row(is_noisy)], 0)
            flags[is_noisy] = _hold_cycles(merge_ties(replace(rows, y=residuals))[0])
    return flags


def neighbour_correlation(batch: Batch, residuals: Floats) -> tuple[Floats, Ints]:
    """Return each series' lag-one autocorrelation, and the number of distinct x that it rests on.

    Ties are averaged first, so that the order of the rows does not matter.
    """
    phi, count = np.empty(batch.n_series), np.zeros(batch.n_series, np.int64)
    _correlate(batch.x, frozen(residuals), batch.given_w, batch.offsets, phi, count)
    return phi, count


def _variance(batch: Batch) -> Floats:
    means = batch.total(batch.w * batch.y) / batch.total(batch.w)
    return batch.total(batch.w * (batch.y - batch.per_row(means)) ** 2) / batch.total(batch.w > 0)


def _hold_cycles(residuals: Batch) -> Flags:
    """Test the first `MAX_ROWS` rows of each series, as if they were evenly spaced."""
    flags, sizes = np.zeros(residuals.n_series, bool), np.minimum(residuals.sizes, MAX_ROWS)
    scaled, lengths = residuals.y * np.sqrt(residuals.w), 2 ** np.frexp(1.4 * sizes)[1]
    for length in np.unique(lengths):
        series = np.flatnonzero(lengths == length)
        places = np.arange(sizes[series].max())
        is_inside = places < sizes[series, None]
        table = scaled[residuals.offsets[series, None] + places * is_inside] * is_inside
        flags[series] = _have_peaks(table, length)
    return flags


def _have_peaks(table: Floats, length: int) -> Flags:
    """Each row holds a series' residuals, and zeros where it has none. `length` is that of the transform."""
    is_observed = table != 0
    n = is_observed.sum(axis=1, keepdims=True)
    table = np.clip(table * n / np.abs(table).sum(axis=1, keepdims=True), -CLIP, CLIP)
    table -= is_observed * table.sum(axis=1, keepdims=True) / n
    squares = np.square(table).sum(axis=1, keepdims=True)
    phi = (table[:, 1:] * table[:, :-1]).sum(axis=1, keepdims=True) / squares
    power = np.abs(np.fft.rfft(table, length)) ** 2 / squares
    peak, frequency = power.max(axis=1, keepdims=True), power.argmax(axis=1, keepdims=True) / length
    of_noise = (1 - phi**2) / (1 + phi**2 - 2 * phi * np.cos(2 * np.pi * frequency))
    is_clear = (peak > (MIN_PEAK + np.log(n)) * of_noise) & (2 * peak > MIN_SHARE * n)
    return (is_clear & (frequency * MIN_PERIOD <= 1))[:, 0]


@compiled
def _correlate(x: Floats, residuals: Floats, w: Floats, offsets: Ints, phi: Floats, count: Ints) -> None:
    for series in range(len(phi)):
        stop = offsets[series + 1]
        products = squares = previous = tie_sum = tie_weight = 0.0
        for row in range(offsets[series], stop):
            tie_sum += w[row] * residuals[row]
            tie_weight += w[row]
            if tie_weight > 0 and (row + 1 == stop or x[row + 1] > x[row]):
                current = tie_sum / np.sqrt(tie_weight)
                products += current * previous
                squares += current * current
                previous, tie_sum, tie_weight = current, 0.0, 0.0
                count[series] += 1
        phi[series] = products / squares
