"""Which terms the settings of an additive model stand for, and how large each is in each series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod

import numpy as np

from ..batch import Floats, Ints, Predictor
from ..cycles import Cycle
from ..limits import LIMITS, check_seasons, check_size
from . import margins
from .design import INTERCEPT, Design, Term
from .outline import Outline
from .seasons import VARIANCES, build_seasons, season_name, season_sizes, season_widths

MAX_COEFFICIENTS = LIMITS["coefficients"][0]
MAX_SEGMENTS = 200
MAX_SURFACE_SEGMENTS = 20
"""The most that a default grows to: in a curve, and along each side of a surface."""
MAX_WAVE_SEGMENTS = 640
"""The most in a curve that would otherwise miss a wave."""


@dataclass(frozen=True, eq=False)
class Formula:
    predictors: tuple[Predictor, ...]
    terms: tuple[tuple[int, ...], ...]
    """The one or two predictors of each."""
    linear: frozenset[int]
    periods: Mapping[int, Cycle]
    segments: Mapping[int, int]
    """Those that were given."""
    time: int | None
    """The predictor of the seasons and of AR(1) noise."""
    cycles: tuple[Cycle, ...]
    lists_cycles: bool

    @property
    def names(self) -> tuple[str, ...]:
        own = (":".join(self.predictors[index].name for index in term) for term in self.terms)
        return *own, *map(season_name, self.cycles)

    @property
    def first_variances(self) -> list[int]:
        """Where the variances of each term begin, and then those of the seasons."""
        counts = (
            prod(2 if self.is_smooth(index) and index not in self.periods else 1 for index in term)
            * (len(term) > 1 or self.is_smooth(term[0]))
            for term in self.terms
        )
        return list(accumulate(counts, initial=0))

    @property
    def n_variances(self) -> int:
        return self.first_variances[-1] + VARIANCES * len(self.cycles)

    def first_segments(self, n: Floats | Ints) -> Ints:
        """Return the segments to begin with, by (series, term), for series of n rows."""
        curve = np.array([10, 20, 40])[np.searchsorted([60, 5_000], n)]
        surface = np.where(n > 2_000, 8, 5)
        columns = []
        for term in self.terms:
            smooth = [index for index in term if self.is_smooth(index)]
            if len(smooth) == 1 and smooth[0] in self.segments:
                columns.append(np.full(len(n), self.segments[smooth[0]]))
            else:
                columns.append([0 * curve, curve if len(term) == 1 else 2 * surface, surface][len(smooth)])
        return np.column_stack(columns).astype(np.int64)

    def most_segments(self, of_curve: int = MAX_SEGMENTS) -> Ints:
        """Return the segments to which each term may grow."""
        smooth = [[index for index in term if self.is_smooth(index)] for term in self.terms]
        return np.array(
            [
                MAX_SURFACE_SEGMENTS if len(own) == 2 else self.segments.get(own[0], of_curve) if own else 0
                for own in smooth
            ]
        )

    def season_sizes(self, outlines: Sequence[Outline]) -> Ints:
        return season_sizes(self.cycles, outlines[self.time or 0], self.lists_cycles)

    def term_widths(self, segments: Ints) -> Ints:
        """Return about the number of coefficients, by (series, term)."""
        widths = np.ones(segments.shape, np.int64)
        for number, term in enumerate(self.terms):
            for index in term:
                levels = self.predictors[index].levels
                widths[:, number] *= segments[:, number] + 2 if self.is_smooth(index) else len(levels or " ")
        return widths

    def widths(self, segments: Ints, seasons: Ints) -> Ints:
        return 1 + self.term_widths(segments).sum(axis=1) + season_widths(seasons)

    def check_size(self, segments: Ints) -> None:
        widths = self.term_widths(segments).max(axis=0)
        check_size(
            "This additive model",
            f"Of those, {widths.max():,} are for {self.names[widths.argmax()]!r}. Give a category with many "
            "levels as by=, merge its rare levels, or use fewer segments, predictors or interactions.",
            coefficients=widths.sum(),
        )

    def design(self, outlines: Sequence[Outline], segments: Ints, seasons: Ints) -> Design:
        """Build the terms for series that all have these segments and sizes of seasons."""
        check_seasons(self.cycles)
        terms, firsts = [INTERCEPT], self.first_variances
        for name, term, count, first in zip(self.names, self.terms, segments, firsts, strict=False):
            own = [self._margin(index, outlines[index], int(count)) for index in term]
            if len(own) == 1:
                terms.append(Term(name, own[0], first_variance=first))
            else:
                outer, inner = sorted((each.as_random() for each in own), key=lambda each: each.shape)
                terms.append(Term(name, inner, outer, first))
        if self.time is None:
            return Design(tuple(terms), (), outlines[0].n_series)
        times = outlines[self.time]
        built = build_seasons(self.cycles, seasons, self.time, times, firsts[-1])
        return Design(tuple(terms), built, times.n_series, self.time, times.steps)

    def is_smooth(self, index: int) -> bool:
        return self.predictors[index].levels is None and index not in self.linear

    def _margin(self, index: int, outline: Outline, segments: int) -> margins.Margin:
        if (levels := self.predictors[index].levels) is not None:
            return margins.levels(index, outline, len(levels))
        if index in self.linear:
            return margins.line(index, outline)
        if index in self.periods:
            return margins.cyclic_spline(index, self.periods[index], max(segments, 3))
        return margins.spline(index, outline, segments)
