"""Many series in flat arrays: the form in which every back end receives its data.

Series `s` owns the rows `offsets[s]:offsets[s + 1]`. All arrays are contiguous and read-only, so that numba
compiles each loop once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cycles import Cycle
from .records import Array, Record, frozen

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def offsets_of(sizes: NDArray[Any]) -> Ints:
    """Lay series of these sizes end to end."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class Predictor:
    """What a back end may know about one column of x."""

    name: str = "x"
    levels: tuple[Any, ...] | None = None
    """A factor's levels; its column holds their positions."""
    rounding: float = 2.0**-50
    """How far, as a share of itself, a value may lie from the one that was meant."""
    calendar: tuple[Cycle, ...] = ()
    """On a time axis, the day, the week and the year."""


def lie_on_a_line(predictors: Sequence[Predictor]) -> bool:
    """Say whether x is one ordered quantity, so that rows have neighbours and gaps."""
    return len(predictors) == 1 and predictors[0].levels is None


@dataclass(frozen=True, eq=False)
class Points(Record):
    """Finite positions, series by series.

    With one predictor `x` is a vector and ascends within each series, ties allowed. With several it has
    a column for each, and no order. A series may have no points.
    """

    x: Floats
    offsets: Ints

    @property
    def n_series(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def per_row(self, per_series: Array) -> Array:
        """Repeat each series' value along its rows."""
        return per_series.repeat(self.sizes, axis=0)  # type: ignore[return-value]

    def total(self, per_row: NDArray[Any]) -> Floats:
        """Add up each series' rows."""
        totals = np.zeros(self.n_series)
        filled = self.sizes > 0
        totals[filled] = np.add.reduceat(per_row, self.offsets[:-1][filled], dtype=np.float64)
        return totals

    def subset(self, rows: Ints) -> "Points":
        """Keep the points at some ascending positions."""
        return Points(self.x[rows], rows.searchsorted(self.offsets))

    def of_series(self, chosen: Flags) -> "Points":
        """Keep some of the series."""
        return Points(self.x[self.per_row(chosen)], offsets_of(self.sizes[chosen]))


@dataclass(frozen=True, eq=False)
class Batch(Points):
    """Observations: a finite `y` and a weight `w >= 0` at each point."""

    y: Floats
    w: Floats
    given_w: Floats
    """The user's weights. It is `w` itself until a robust or quantile pass changes that."""
    predictors: tuple[Predictor, ...] = (Predictor(),)
    settings: Mapping[str, Floats] = field(default_factory=dict)
    """Each series' own value of some settings, such as `lam`. NaN leaves that series to the smoother."""
    dispersion: Floats | None = None
    """The variance of the noise at weight 1, where a family has settled it."""

    @property
    def lies_on_a_line(self) -> bool:
        return lie_on_a_line(self.predictors)

    @property
    def observed(self) -> Points:
        """The points without the holes."""
        return self if (kept := self.given_w > 0).all() else Points.subset(self, np.flatnonzero(kept))

    def reweighted(self, w: Floats) -> "Batch":
        return replace(self, w=w)

    def take(self, rows: Flags | Ints | slice, offsets: Ints) -> "Batch":
        """Keep or reorder rows, which then form series at `offsets`."""
        w = frozen(self.w[rows])
        given_w = w if self.given_w is self.w else self.given_w[rows]
        return Batch(
            self.x[rows], offsets, self.y[rows], w, given_w, self.predictors, self.settings, self.dispersion
        )

    def of_series(self, chosen: Flags) -> "Batch":
        if chosen.all():
            return self
        return self.take(self.per_row(chosen), offsets_of(self.sizes[chosen]))._for_series(chosen)

    def holding(self, settings: Mapping[str, Floats]) -> "Batch":
        """Give the series their own values of further settings."""
        return replace(self, settings={**self.settings, **settings})

    def _for_series(self, series: Flags | Ints) -> "Batch":
        if not self.settings and self.dispersion is None:
            return self
        settings = {name: values[series] for name, values in self.settings.items()}
        dispersion = None if self.dispersion is None else self.dispersion[series]
        return replace(self, settings=settings, dispersion=dispersion)

    def repeated(self, times: int) -> "Batch":
        """Lay copies end to end, so that a small batch can try several settings in one pass."""
        if times == 1:
            return self
        copies = self.take(np.tile(np.arange(len(self.x)), times), offsets_of(np.tile(self.sizes, times)))
        return copies._for_series(np.tile(np.arange(self.n_series), times))

    def where(self, kept: Flags) -> "Batch":
        """Keep some of the rows of each series."""
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        return self.take(rows, rows.searchsorted(self.offsets))
