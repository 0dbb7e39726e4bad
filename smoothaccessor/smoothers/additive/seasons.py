"""Which seasons a series can show, and their terms.

A season is a sum of harmonics k of its period. Their variance is a mixture of `k^-4`, for a smooth shape, and
`k^-1`, for a sharp one. To let it drift, the slowest harmonics also appear times the first few cosines d of
the series' span, with that mixture times `d^-2`, as in a random walk. REML sizes the four variances, and any
may vanish.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..batch import Batch, Flags, Floats, Ints, Predictor, offsets_of
from ..cycles import Cycle
from ..order_statistics import quantile_of
from ..settings import Length, check_length
from .outline import Outline

Seasons = Literal["auto"] | Length | Sequence[Length] | None

MAX_HARMONICS = 26
DRIFTING_HARMONICS = 6
MAX_COSINES = 4
TURNS_PER_COSINE = 3
PHASE_BINS = 96
OUTLYING = 6.0
"""In median distances from the median of the rows at the same phase."""
VARIANCES = 4
"""Of each season."""


@dataclass(frozen=True, eq=False)
class Season:
    name: str
    cycle: Cycle
    predictor: int
    harmonics: Ints
    drifting: int
    cosines: int
    parameters: Floats
    first_variance: int

    @property
    def size(self) -> int:
        return 2 * (len(self.harmonics) + self.drifting * self.cosines)

    @property
    def priors(self) -> list[Floats]:
        steady = self.harmonics.repeat(2).astype(float)
        k = np.append(steady, np.tile(steady[: 2 * self.drifting], self.cosines))
        d = np.append(0 * steady, np.arange(1, self.cosines + 1).repeat(2 * self.drifting))
        return [
            (k**power * share)[None]
            for share in (d == 0, (d > 0) / np.maximum(d, 1) ** 2)
            for power in (-4, -1)
        ]


def as_seasons(seasons: Any) -> Any:
    """Check the setting, and return "auto", None or a tuple of periods."""
    if seasons is None or (isinstance(seasons, str) and seasons == "auto"):
        return seasons
    listed = tuple(seasons) if isinstance(seasons, Iterable) and not isinstance(seasons, str) else (seasons,)
    for each in listed:
        check_length("seasons", each)
    if len({each.length if isinstance(each, Cycle) else each for each in listed}) < len(listed):
        shown = [each.label if isinstance(each, Cycle) else each for each in listed]
        raise ValueError(f"seasons={shown} lists a period twice. Give each once.")
    return listed or None


def cycles_of(seasons: Any, time: Predictor) -> tuple[Cycle, ...]:
    """Return the cycles that the setting considers. Listed periods are none until their axis is known."""
    return (
        time.calendar
        if seasons == "auto"
        else tuple(each for each in seasons or () if isinstance(each, Cycle))
    )


def season_name(cycle: Cycle) -> str:
    return f"season_{cycle.label}"


def season_sizes(
    cycles: Sequence[Cycle],
    times: Outline,
    is_listed: bool,
    leaves_slow: bool = False,
    is_held: Flags | bool = False,
) -> Ints:
    """Return, by (series, cycle), the highest harmonic and the count of cosines.

    Both are 0 for a season not taken.

    With `leaves_slow`, a season of few turns that is sampled finely enough to be followed is left to the
    trend. A season that `is_held` from an earlier fit is judged by the span alone, whatever its gaps.
    """
    lengths, steps = np.array([cycle.length for cycle in cycles]), times.steps[:, None]
    samples, turns = lengths / steps, ((times.last - times.first)[:, None] + steps) / lengths
    # The margins allow for months and years of unequal length.
    is_sampled = samples > 1.9
    needed = np.where(leaves_slow & (samples >= 12.5), 5.02, 1.98)
    taken = turns >= 1.5 if is_listed else is_sampled & (turns > needed)
    if not is_listed and taken.any():
        taken &= is_held | (turns - _empty_turns(lengths, times) > needed)
    # Rows at irregular times can show a season that is shorter than their step.
    harmonics = np.where(is_sampled, np.clip(samples / 2 + 0.15, 1, MAX_HARMONICS), DRIFTING_HARMONICS)
    cosines = np.clip(turns / TURNS_PER_COSINE + 0.01, 1, MAX_COSINES)
    return np.where(taken[:, :, None], np.stack([harmonics, cosines], axis=2), 0).astype(np.int64)


def _empty_turns(lengths: Floats, times: Outline) -> Floats:
    """Count, by (series, cycle), the whole turns that fall in gaps, and all of the way to a stray end row."""
    gaps, empty = np.diff(times.x), np.zeros((times.n_series, len(lengths)))
    if len(before := np.flatnonzero(gaps > lengths.min())):
        series = times.offsets.searchsorted(before, "right") - 1
        first, last = times.offsets[series], times.offsets[series + 1] - 1
        turns = np.where(before < last, gaps[before], 0)[:, None] / lengths
        is_stray = ((before == first) | (before == last - 1))[:, None] & (turns > 1)
        np.add.at(empty, series, np.where(is_stray, turns, np.floor(turns)))
    return empty


def season_widths(sizes: Ints) -> Ints:
    """Bound each series' number of coefficients."""
    return 2 * (sizes[..., 0] + np.minimum(sizes[..., 0], DRIFTING_HARMONICS) * sizes[..., 1]).sum(axis=1)


def season_labels(cycles: Sequence[Cycle], taken: Flags) -> Any:
    """Name each series' seasons, for the summary."""
    labels = np.full(len(taken), "", object)
    for cycle, has in zip(cycles, taken.T, strict=True):
        labels[has] += np.where(labels[has] == "", "", ", ").astype(object) + cycle.label
    return labels


def build_seasons(
    cycles: Sequence[Cycle],
    sizes: Ints,
    predictor: int,
    times: Outline,
    first_variance: int,
    w: Floats | None = None,
) -> tuple[Season, ...]:
    """Make the terms for one row of `season_sizes`.

    A frequency that two seasons share belongs to the shorter.
    """
    seasons, frequencies = [], np.empty(0)
    for index in np.argsort([cycle.length for cycle in cycles]):
        cycle, (highest, cosines) = cycles[index], sizes[index]
        harmonics = np.arange(1, highest + 1)
        harmonics = harmonics[~(np.abs(harmonics[:, None] - frequencies * cycle.length) < 1e-6).any(axis=1)]
        if len(harmonics):
            frequencies = np.append(frequencies, harmonics / cycle.length)
            frame = [times.first, times.last - times.first, np.full(times.n_series, cycle.length)]
            parameters = np.column_stack([*frame, _offsets(cycle, harmonics, times, w)])
            drifting, variance = (
                min(len(harmonics), DRIFTING_HARMONICS),
                first_variance + VARIANCES * int(index),
            )
            seasons.append(
                Season(
                    season_name(cycle),
                    cycle,
                    predictor,
                    harmonics,
                    drifting,
                    int(cosines),
                    parameters,
                    variance,
                )
            )
    return tuple(seasons)


def phase_of(cycle: Cycle, x: Floats) -> Floats:
    """Return the share of its turn that each point has reached."""
    turns = cycle.uniform(x) / cycle.length
    return turns - np.floor(turns)


def keep_what_recurs(batch: Batch, cycles: Sequence[Cycle], predictor: int) -> Batch:
    """Give back the weight that a robust pass took from most rows at one phase, since they are the season."""
    if batch.w is batch.given_w or not cycles:
        return batch
    time, starts = batch.x.reshape(len(batch.x), -1)[:, predictor], batch.offsets[:-1]
    span = batch.per_row(np.maximum.reduceat(time, starts) - np.minimum.reduceat(time, starts))
    series, w = batch.per_row(np.arange(batch.n_series)), batch.w.copy()
    for cycle in cycles:
        bins = series * PHASE_BINS + _phase_bins(phase_of(cycle, time))
        rows, kept = (np.bincount(bins, each) for each in (batch.given_w > 0, batch.w > 0.2 * batch.given_w))
        recurs = ((rows >= 3) & (kept < rows / 2))[bins] & (span > 2.5 * cycle.length)
        if len(doubted := np.flatnonzero(recurs & (batch.given_w > 0))):
            doubted = doubted[bins[doubted].argsort(kind="stable")]
            phases = batch.take(doubted, offsets_of(np.unique(bins[doubted], return_counts=True)[1]))
            sizes = np.abs(phases.y - phases.per_row(quantile_of(phases, phases.y, 0.5)))
            usual = doubted[sizes <= phases.per_row(OUTLYING * quantile_of(phases, sizes, 0.5))]
            w[usual] = batch.given_w[usual]
    return batch.reweighted(w)


def _phase_bins(phases: Floats) -> Ints:
    """Round, since whole hours would lie on the edges if the bins began at 0."""
    return np.rint(phases * PHASE_BINS).astype(np.int64) % PHASE_BINS


def _offsets(cycle: Cycle, harmonics: Ints, times: Outline, w: Floats | None) -> Floats:
    """Return what to subtract from each cosine and sine, so that a season has no level of its own.

    That is 0, unless part of the turn is never sampled, as weekends or nights may be, or the times have
    weights `w` that favour part of it. The trend then stays at the level of the data that count.
    """
    phases, designs = phase_of(cycle, times.x), np.arange(times.n_series)
    is_seen = np.zeros((times.n_series, PHASE_BINS), bool)
    is_seen[times.per_row(designs), _phase_bins(phases)] = True
    bins = np.arange(2 * PHASE_BINS)
    longest = (bins - np.maximum.accumulate(np.tile(is_seen, 2) * bins, axis=1)).max(axis=1) / PHASE_BINS
    is_partial = longest > np.clip(1.5 * times.steps / cycle.length, 1 / 8, 3 / 4)
    offsets = np.zeros((times.n_series, 2 * len(harmonics)))
    is_weighted = w is not None and (w != times.per_row(w[times.offsets[:-1]])).any()
    if is_partial.any() or is_weighted:
        shares = times.per_row(1 / times.sizes)
        weighted = w / times.per_row(times.total(w)) if w is not None and is_weighted else shares
        turn, wave = np.exp(2j * np.pi * phases), weighted - shares * times.per_row(~is_partial)
        for index, rise in enumerate(np.diff(harmonics, prepend=0)):
            wave = wave * turn**rise
            offsets.view(complex)[:, index] = np.add.reduceat(wave, times.offsets[:-1])
    return offsets
