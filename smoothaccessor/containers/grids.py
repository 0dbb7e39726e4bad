"""Query points that are described, and only made when a stretch of them is needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..smoothers.batch import Ints, offsets_of
from ..smoothers.cures import rest_by_keyword
from ..smoothers.limits import check_size
from ..smoothers.settings import Length, as_length, check_integer, check_length
from .axes import Axis, RuledAxis
from .time_axes import TimeAxis, TimedeltaAxis
from .values import as_index, described


@dataclass(frozen=True)
class Grid:
    """Evenly spaced query points; made by `grid`.

    See Also
    --------
    grid : Its arguments.
    """

    n: int | None = None
    step: Length | None = None
    start: Any = None
    stop: Any = None

    def __post_init__(self) -> None:
        if (self.n is None) == (self.step is None):
            raise ValueError("A grid needs either a number of points or a step: grid(200) or grid(step=0.5).")
        if self.n is not None:
            check_integer("n", self.n, 1)
            check_size("The grid", "Give a smaller n.", points=self.n)
        else:
            check_length("step", self.step)


@rest_by_keyword(" The number of points comes first, and the rest by keyword: grid(50, start=0, stop=10).")
def grid(n: int | None = None, *, step: Length | None = None, start: Any = None, stop: Any = None) -> Grid:
    """Describe evenly spaced query points, for `at=`.

    Parameters
    ----------
    n
        The number of points, both ends included. With several predictors, the number along each.
    step
        The distance between points, in place of `n`.
    start, stop
        Values of x. By default, the first and last x of each group.

    Returns
    -------
    Grid

    See Also
    --------
    Model.predict : Its `at` also takes a frequency, or values of x.

    Examples
    --------
    >>> line = pd.Series([0.0, 2.0, 4.0], index=[0.0, 1.0, 2.0])
    >>> line.smooth.spline(at=sa.grid(step=0.5, stop=1)).round(6).to_dict()
    {0.0: 0.0, 0.5: 1.0, 1.0: 2.0}
    """
    return Grid(n, as_length(step), start, stop)


@dataclass(frozen=True, eq=False)
class Lattice:
    """Points along one axis: for each group, `count` of them from `start` to at most `stop`."""

    axis: Any
    counts: Ints
    start: NDArray[Any]
    stop: NDArray[Any]
    step: Any = None
    """None spreads the points evenly."""
    table: pd.Index | None = None
    """The labels, if `start` and `stop` are positions among them."""

    def labels(self, groups: Ints, steps: Ints) -> pd.Index:
        """Return the label that lies so many steps into each group's points."""
        own = groups[:1] if len(self.counts) == 1 else groups
        start, stop = self.start[own], self.stop[own]
        if self.step is not None:
            marks = np.minimum(start + steps * self.step, stop)
        else:
            gaps = (self.counts[own] - 1).clip(1)
            # Times, and integers that are too large for a float, stay exact.
            is_exact = start.dtype.kind in "mM" or (start.dtype.kind == "i" and self.axis.origin)
            whole = (stop - start) // gaps if is_exact else 0
            rest = (stop - start - whole * gaps) * steps.astype(float) / gaps
            rest = rest.astype((stop - start).dtype) if is_exact else rest
            marks = np.where(steps == gaps, stop, start + whole * steps + rest)
        labels = self.axis.labels(marks) if self.table is None else self.table.take(marks)
        return labels.rename(self.axis.name)

    def factorize(self, labels: pd.Index) -> tuple[Ints, pd.Index]:
        """Number all groups' labels by their sorted, distinct values."""
        is_shared = self.step is not None and self.counts.max(initial=0) < 10**5
        if is_shared or self.table is not None or not len(labels):
            return labels.factorize(sort=True)
        # Millions of distinct values outgrow a hash table's cache, while their sorted runs merge quickly.
        marks = self.axis.marks(labels, "at")
        order = marks.argsort(kind="stable")
        ranked, codes = marks[order], np.empty_like(order)
        is_new = np.concatenate([[True], ranked[1:] != ranked[:-1]])
        codes[order] = is_new.cumsum() - 1
        return codes, labels.take(order[is_new])


@dataclass(frozen=True, eq=False)
class Mesh:
    """The query points of all groups, numbered one after another."""

    lattices: Sequence[Lattice]
    is_product: bool
    """Whether the points are all combinations of the lattices' points, and not those points side by side."""

    @property
    def counts(self) -> Ints:
        return np.prod([each.counts for each in self.lattices[: None if self.is_product else 1]], axis=0)

    @property
    def size(self) -> int:
        counts = [each.counts for each in self.lattices[: None if self.is_product else 1]]
        return int(np.prod(counts, axis=0, dtype=float).sum())

    def stretch(self, run: slice) -> tuple[Ints, list[pd.Index]]:
        """Make some of the points: the group of each, and its label along each axis."""
        offsets = offsets_of(self.counts)
        sizes = np.diff(offsets.clip(run.start, run.stop))
        groups = np.arange(len(sizes), dtype=np.int64).repeat(sizes)
        within = np.arange(run.start, run.start + len(groups)) - offsets[:-1].repeat(sizes)
        labels = []
        for lattice in reversed(self.lattices[1:]):
            within, steps = np.divmod(within, lattice.counts[groups]) if self.is_product else (within, within)
            labels.append(lattice.labels(groups, steps))
        return groups, [self.lattices[0].labels(groups, within), *reversed(labels)]


def is_regular(at: Any, axis: Axis) -> bool:
    """Say whether `at` describes a grid, and is not itself the points."""
    is_duration = isinstance(at, timedelta | np.timedelta64) and not isinstance(axis, TimedeltaAxis)
    return is_duration or isinstance(at, Grid | str | pd.offsets.BaseOffset)


def is_rows(at: Any) -> bool:
    """Say whether `at` is a table with a row for each point. A Dataset is a mapping too, but means a grid."""
    return isinstance(at, pd.DataFrame | Mapping) and not isinstance(at, xr.Dataset)


def listed(axis: Axis, values: Any, n_groups: int) -> Lattice:
    """Give every group the same points."""
    table = axis.conform(as_index(values if pd.api.types.is_list_like(values) else [values]))
    counts = np.full(n_groups, len(table), np.int64)
    return Lattice(axis, counts, np.zeros(n_groups, np.int64), counts, 1, table)


def laid_out(at: Any, axis: Axis, first: pd.Index, last: pd.Index, ends: pd.Index | None = None) -> Lattice:
    """Lay a grid or a frequency over groups with these first and last x, of an input with these `ends`."""
    if not isinstance(axis, RuledAxis):
        raise TypeError(
            f"at={at!r} cannot be laid over the factor {axis.name!r}. Pass a DataFrame of points."
        )
    start, stop = axis.marks(first, "x"), axis.marks(last, "x")
    if isinstance(at, Grid):
        return _from_grid(at, axis, start, stop)
    if not isinstance(axis, TimeAxis):
        raise TypeError(
            f"at={at!r} is a frequency, but {described('x', axis.name)} is not a time. Use "
            "at=sa.grid(step=...), or convert x with pd.to_datetime."
        )
    if ends is None:
        ends = first[[start.argmin()]].append(last[[stop.argmax()]]) if len(first) else first
    found = axis.frequency(at, ends)
    if isinstance(found, pd.Index):
        marks = axis.marks(found, "at")
        low, high = marks.searchsorted(start), marks.searchsorted(stop, "right")
        return Lattice(axis, high - low, low, high, 1, found)
    anchor, step = found
    _check_count(at, (stop - start).astype("m8[s]").astype(float) / (step / np.timedelta64(1, "s")))
    start = anchor - (anchor - start) // step * step
    return Lattice(axis, ((stop - start) // step + 1).clip(0), start, stop, step)


def spread_over(lattice: Lattice, has_rows: NDArray[np.bool_]) -> Lattice:
    """Number a lattice's groups among others that have no x, and so no points."""
    source = (has_rows.cumsum() - 1).clip(0)
    if not has_rows.any():
        return replace(lattice, counts=np.zeros(len(has_rows), np.int64))
    counts = np.where(has_rows, lattice.counts[source], 0)
    return replace(lattice, counts=counts, start=lattice.start[source], stop=lattice.stop[source])


def _from_grid(at: Grid, axis: RuledAxis, start: NDArray[Any], stop: NDArray[Any]) -> Lattice:
    if at.start is not None:
        start = axis.marks(axis.conform(as_index([at.start])), "start").repeat(len(start))
    if at.stop is not None:
        stop = axis.marks(axis.conform(as_index([at.stop])), "stop").repeat(len(stop))
    if at.start is not None and at.stop is not None and not (start <= stop).all():
        raise ValueError(f"A grid's start={at.start!r} must not lie after its stop={at.stop!r}. Swap them.")
    if at.n is not None:
        return Lattice(axis, np.where(start <= stop, at.n, 0), start, stop)
    step = axis.step(at.step)
    _check_count(at, steps := (stop - start) / step)
    if step.dtype.kind == "f":
        # A stop that is a whole number of steps away is included, whatever the rounding of 0.1.
        whole = np.floor(steps + 1e-9 + axis.predictor("x").rounding * (np.abs(start) + np.abs(stop)) / step)
    else:
        whole = (stop - start) // step
    return Lattice(axis, (whole.astype(np.int64) + 1).clip(0), start, stop, step)


def _check_count(at: Any, counts: NDArray[Any]) -> None:
    check_size(f"at={at!r}", "Use a longer step.", points=counts.sum())
