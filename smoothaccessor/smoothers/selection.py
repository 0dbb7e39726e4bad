"""The one owner of smoothness: it reads what was given, meets a df, applies a rule, and reports limits.

Smoothness is data of each series. A value in `Batch.settings` comes first, then the smoother's own setting,
and a rule chooses the rest. So a value for each series, a pooled choice and a saved model all take this same
path.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from .base import Fit, Remarks, Selection, Smoother, Table, remark
from .batch import Batch, Flags, Floats
from .criteria import Candidates
from .descent import minimise_in_box
from .residuals import has_room_to_grow, misses_signal
from .search import minimise, minimise_jagged, solve_decreasing
from .settings import is_number
from .ties import noise_variance, without_repeats

FURTHER = 10.0
"""How far a search goes on when it ends at its lower limit."""
DF_TOLERANCE = 0.01


class Tunable(Smoother):
    """A smoother with a smoothness, which is given as `parameter`, `df` or `cutoff`, or chosen by a rule."""

    parameter: ClassVar[str]
    """The setting that holds the smoothness, or the name of its rule."""

    @abstractmethod
    def candidates(self, batch: Batch) -> Candidates:
        """Prepare to fit a batch at any smoothness."""

    @property
    def rule(self) -> str | None:
        given = getattr(self, self.parameter)
        return given if isinstance(given, str) and self.df is None and self.cutoff is None else None

    def level_of(self, values: Floats) -> Floats:
        """Return the level of each value of `parameter`."""
        with np.errstate(divide="ignore"):
            return np.log(values)

    def given_levels(self, batch: Batch) -> Floats | None:
        """Return the levels that need no search, with NaN for the others; None if there are none."""
        values = self.given(batch, self.parameter)
        return None if values is None else self.level_of(values)

    def settings_at(self, levels: Floats) -> Table:
        """Return the settings that stand for each series' level."""
        return {self.parameter: np.exp(np.minimum(levels, 709))}

    @property
    def has_default_basis(self) -> bool:
        """Whether the size of the basis is left to the smoother, and may grow."""
        return False

    def larger_basis(self, batch: Batch) -> Table:
        """Return the settings of each series' next larger basis; NaN where it cannot grow."""
        raise NotImplementedError

    def fit(self, batch: Batch) -> Fit:
        return self.select(batch).fit

    def select(self, batch: Batch) -> Selection:
        selection = self.select_among(self.candidates(batch))
        if not self.has_default_basis:
            return selection
        held = batch.settings.get(self.parameter)
        grows = np.ones(batch.n_series, bool) if held is None else _is_missing(held)
        while (grows := grows & _needs_larger_basis(selection.fit)).any():
            larger, kept = self.larger_basis(batch), selection.smoothness
            if not (grows := grows & np.isfinite([*larger.values()]).all(axis=0)).any():
                break
            batch = batch.holding({name: _replaced(kept[name], grows, np.nan) for name in kept})
            batch = batch.holding(
                {name: np.where(grows, larger[name], kept.get(name, np.nan)) for name in larger}
            )
            selection = self.select_among(self.candidates(batch))
        return selection

    def given(self, batch: Batch, name: str) -> Floats | None:
        """Return each series' value of a setting, with NaN where it has none; None if no series has."""
        own: Any = getattr(self, name, None)
        held = batch.settings.get(name)
        if own is None or not is_number(own):
            return held
        return np.full(batch.n_series, own, float) if held is None else np.where(np.isnan(held), own, held)

    def select_among(self, candidates: Candidates) -> Selection:
        """Settle each series' level, and fit it there."""
        batch, status = candidates.batch, None
        values = self.given(batch, self.parameter)
        levels = self.given_levels(batch)
        is_open = None if levels is None else _is_missing(levels)
        if is_open is None or np.count_nonzero(is_open):
            chosen, status = self._choose(candidates, is_open)
            levels = (
                chosen if levels is None or is_open is None else _replaced(levels, is_open, chosen[is_open])
            )
        assert levels is not None
        fit = candidates.fit(levels)
        if self.rule == "reml" and "cutoff" not in batch.settings and (is_open is None or is_open.any()):
            # REML trusts its prior, under which a weak season or one sharp bend is less likely than noise.
            missed = misses_signal(fit) if is_open is None else misses_signal(fit) & is_open
            if np.count_nonzero(missed):
                own = self.candidates(without_repeats(batch.of_series(missed)))
                levels = _replaced(levels, missed, np.minimum(own.best("gcv", self._search), levels[missed]))
                fit = candidates.fit(levels)
        smoothness = self.settings_at(levels) | fit.smoothness()
        if values is not None:  # Exactly as given, and not by way of a logarithm.
            smoothness[self.parameter] = np.where(np.isnan(values), smoothness[self.parameter], values)
        return Selection(fit, smoothness, status)

    def _choose(self, candidates: Candidates, is_open: Flags | None) -> tuple[Floats, Remarks | None]:
        """Find the levels of the series that have no value of `parameter`. The others get any."""
        batch = candidates.batch
        if is_open is not None and not is_open.all():
            chosen, status = self._choose(self.candidates(batch.of_series(is_open)), None)
            places = is_open.cumsum() - 1
            return chosen[places], None if status is None else np.where(is_open, status[places], "ok")
        if (cutoff := self.given(batch, "cutoff")) is not None:
            levels, status = candidates.level_at_cutoff(cutoff), None
            if (lacks := np.isnan(cutoff)).any():
                others = {name: values for name, values in batch.settings.items() if name != "cutoff"}
                chosen, status = self._choose(self.candidates(replace(batch, settings=others)), lacks)
                levels = np.where(lacks, chosen, levels)
            return levels, status
        if self.parameter != "df" and (df := self.given(batch, "df")) is not None:
            return _meet_df(candidates, df)
        distinct = without_repeats(batch)
        candidates = candidates if distinct is batch else self.candidates(distinct)
        return candidates.best(str(self.rule), self._search), None

    def _search(self, candidates: Candidates, rule: str) -> Floats:
        lower, upper = candidates.limits()
        score = partial(candidates.score, rule)
        if lower.ndim > 1:
            return minimise_in_box(lambda levels: score(levels[:, None])[:, 0], lower, upper)
        if not candidates.is_continuous:
            return minimise_jagged(score, lower, upper)
        best = minimise(score, lower, upper)
        # Few series have their optimum still closer to interpolation, so only they pay for looking.
        if candidates.margins[0] >= FURTHER and np.count_nonzero(is_rough := best <= lower):
            rough, limit = self.candidates(candidates.batch.of_series(is_rough)), lower[is_rough]
            best[is_rough] = minimise(partial(rough.score, rule), limit - FURTHER, limit + 0.1)
        return best


def _meet_df(candidates: Candidates, df: Floats) -> tuple[Floats, Remarks | None]:
    """A df may ask for more than a rule would: to resolve the closest x, or for the very line."""
    (lower, upper), (below, above) = candidates.limits(), candidates.margins
    levels, reached = solve_decreasing(
        lambda levels: candidates.rss_and_df(levels)[1], df, lower - below, upper + above
    )
    return levels, remark(None, ~(np.abs(reached - df) <= DF_TOLERANCE), "df not reached")


def _needs_larger_basis(fit: Fit) -> Flags:
    batch = fit.batch
    if batch.x.ndim > 1:
        return np.zeros(batch.n_series, bool)
    with np.errstate(all="ignore"):
        return has_room_to_grow(fit.mean_square(), noise_variance(batch), batch.sizes)


def _is_missing(values: Floats) -> Flags:
    return np.isnan(values if values.ndim == 1 else values.max(axis=1))


def _replaced(values: Floats, series: Flags, new: Floats | float) -> Floats:
    values = values.astype(float)
    values[series] = new
    return values
