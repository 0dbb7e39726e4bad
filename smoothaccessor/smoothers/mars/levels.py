"""Number the levels that each series has seen, so that memory follows rows, not series times levels."""

from dataclasses import dataclass, replace

import numpy as np

from ..batch import Batch, Flags, Floats, Ints, Points


@dataclass(frozen=True, eq=False)
class Levels:
    """A level's number is its place among the sorted keys of (factor, series, position)."""

    factors: Ints
    """Which predictors are factors."""
    n_series: int
    stride: int
    keys: Ints

    @classmethod
    def none_in(cls, batch: Batch) -> "Levels":
        counts = {at: len(each.levels) for at, each in enumerate(batch.predictors) if each.levels is not None}
        return cls(np.array([*counts], np.int64), batch.n_series, max(counts.values(), default=1), _NO_KEYS)

    @classmethod
    def seen_in(cls, batch: Batch) -> "Levels":
        blank = cls.none_in(batch)
        return replace(blank, keys=np.unique(blank._keys(batch))) if len(blank.factors) else blank

    def encode(self, points: Points) -> tuple[Floats, Flags | None]:
        """Return x as columns, with level numbers for factors, and flags on the rows with an unseen level."""
        x = points.x if points.x.ndim == 2 else points.x[:, None]
        if not len(self.factors):
            return x, None
        keys = self._keys(points)
        numbers = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        x = x.copy()
        x[:, self.factors] = numbers
        return x, (self.keys[numbers] != keys).any(axis=1)

    def offsets(self, factor: int) -> Ints:
        """Return where each series' level numbers start, for the predictor `factor`."""
        return self.keys.searchsorted(self._first_key(factor, np.arange(self.n_series + 1)))

    def positions(self, chosen: Flags, factor: int, series: int) -> Ints:
        """Return the positions of one series' levels whose numbers are flagged."""
        first = self._first_key(factor, series)
        own = slice(*self.keys.searchsorted([first, first + self.stride]))
        return self.keys[own][chosen[own]] - first

    def _first_key(self, factor: int | Ints, series: int | Ints) -> Ints:
        return (np.asarray(factor) * self.n_series + series) * self.stride

    def _keys(self, points: Points) -> Ints:
        positions = points.x[:, self.factors] if points.x.ndim == 2 else points.x[:, None]
        series = points.per_row(np.arange(self.n_series))
        return self._first_key(self.factors, series[:, None]) + positions.astype(np.int64)


_NO_KEYS = np.empty(0, np.int64)
