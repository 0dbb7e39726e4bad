"""Local polynomial regression along one predictor: the core of `Kernel`, `Loess` and `Lowess`.

At a query x0 the fit minimises the sum of w K((x - x0) / radius) (y - p(x))² over polynomials p, and gives p(x0)
or a derivative there (Fan and Gijbels 1996). Every query is first tried by fast sums (`gaussian.py`,
`running.py`). The few that those cannot vouch for are solved again by `careful.py`.
"""

import math
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from ..base import Fit
from ..batch import Batch, Floats, Ints, Points, frozen
from ..threads import parallel_map, spans
from .block import Answers, Task
from .careful import solve_carefully
from .gaussian import Sources, condense, transform
from .rows import Rows, weigh, wrapped
from .running import sweep
from .shapes import GAUSSIAN, GAUSSIAN_REACH, TRICUBE
from .windows import Fixed, Nearest, Windows, find_windows

_QUERIES_PER_PIECE = (1 << 15, 1 << 21)
_UNWANTED = np.empty(0), np.empty((0, 4))


@dataclass(frozen=True, eq=False)
class Design:
    """Everything about a local regression but its data."""

    kernel: int
    degree: int
    width: Fixed | Nearest
    flat_share: float = 0.0
    """A window whose weighted sd of x is at most this share of the series' range gets a constant."""

    @property
    def is_gauss_transform(self) -> bool:
        return self.kernel == GAUSSIAN and not self.width.causal and self.width.period == math.inf

    def task(self, derivative: int, squared: bool = False) -> Task:
        return Task(
            self.kernel, int(self.degree), int(derivative), squared, 0.0 if derivative else self.flat_share
        )


@dataclass(frozen=True, eq=False)
class LocalFit(Fit):
    batch: Batch
    design: Design
    own_windows: Windows | None = None
    """The windows of the batch's own rows, where several passes will need them."""
    rows: Rows = field(init=False)
    levels: Floats = field(init=False)
    given_w: Floats = field(init=False)
    own_rows: Ints | slice = field(init=False)
    """Where the batch lies among `rows`, which with a period go on beyond both its ends."""
    sources: Sources | None = field(init=False)

    def __post_init__(self) -> None:
        batch, width = self.batch, self.design.width
        own_rows: Ints | slice = slice(None)
        if isinstance(width, Fixed) and width.period < math.inf:
            reach = width.bandwidths * (GAUSSIAN_REACH if self.design.kernel == GAUSSIAN else 1)
            # Across a gap a Gaussian reaches further, to whichever rows are nearest.
            batch, own_rows = wrapped(
                batch, width.period, reach + (width.period if self.design.kernel == GAUSSIAN else 0)
            )
        rows, levels = weigh(batch, causal=width.causal)
        vars(self).update(
            rows=rows, levels=levels, given_w=batch.given_w, own_rows=own_rows, sources=self._condensed(rows)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init} | {
            "own_windows": None
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def keeping_windows(self) -> Self:
        """Find the windows of the batch's own rows once, for this fit and those that `replace` its weights."""
        vars(self)["own_windows"] = find_windows(self.rows, self.batch, self.design.width, self.design.kernel)
        return self

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        return self._solve(points, self.design.task(derivative)).values

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        noise = frozen(self.rows.mass**2 / self.given_w)
        return self._solve(points, self.design.task(derivative), noise=noise).values

    def residual_df(self) -> Floats:
        """Return the trace of (I - S)'(I - S), with S the hat matrix."""
        squared_weights = self._solve(self.batch, self.design.task(0), noise=frozen(self.rows.mass**2)).values
        return self.batch.sizes - 2 * self.df() + self.batch.total(squared_weights)

    def df(self) -> Floats:
        return self.batch.total(self.fitted_and_leverages()[1])

    def fitted_and_leverages(self) -> tuple[Floats, Floats]:
        values, leverages, _ = self._solve(self.batch, self.design.task(0), with_leverages=True)
        leverages *= self.rows.mass[self.own_rows]
        return values, leverages

    def left_out(self, chosen: Ints) -> Floats:
        """Return the fit at some of the batch's rows, each made without that row; NaN if no other is in reach."""
        values = self._solve_carefully(
            self.rows,
            _some(self.batch, chosen),
            self.design.task(0),
            np.arange(len(self.rows.x))[self.own_rows][chosen],
        )[0]
        return values

    def _condensed(self, rows: Rows) -> Sources | None:
        width = self.design.width
        return (
            condense(rows, width.bandwidths)
            if isinstance(width, Fixed) and self.design.is_gauss_transform
            else None
        )

    def _solve(
        self, points: Points, task: Task, with_leverages: bool = False, noise: Floats | None = None
    ) -> Answers:
        size = len(points.x)
        answers = Answers(np.empty(size), np.empty(size) if with_leverages else _UNWANTED[0], _UNWANTED[1])
        passes = [(self.rows, self.sources, task)]
        if noise is not None:
            noise_rows = self.rows._replace(mass=noise, load=noise)
            passes.append((noise_rows, self._condensed(noise_rows), task._replace(squared=True)))

        def solve(piece: slice) -> Ints:
            own = points if piece.stop - piece.start == size else _slice(points, piece)
            polynomials = _UNWANTED[1] if noise is None else np.empty((len(own.x), 4))
            own_answers = Answers(answers.values[piece], answers.leverages[piece], polynomials)
            windows = None
            for rows, sources, own_task in passes:
                if sources is not None and isinstance(self.design.width, Fixed):
                    transform(sources, self.design.width.bandwidths, self.levels, own, own_task, own_answers)
                    continue
                if windows is None:
                    windows = self._windows(points, piece, own)
                sweep(rows, windows, self.levels, own, own_task, own_answers)
            return piece.start + np.isnan(own_answers.values).nonzero()[0]

        doubtful = parallel_map(solve, spans(size, self._piece_size(size)))
        if any(map(len, doubtful)):
            chosen = np.concatenate(doubtful)
            rows = self.rows if noise is None else self.rows._replace(load=noise)
            answers.values[chosen], leverages = self._solve_carefully(
                rows, _some(points, chosen), passes[-1][2]
            )
            if with_leverages:
                answers.leverages[chosen] = leverages
        return answers

    def _windows(self, points: Points, piece: slice, own: Points) -> Windows:
        if self.own_windows is not None and points.x is self.batch.x:
            return self.own_windows.take(piece)
        return find_windows(self.rows, own, self.design.width, self.design.kernel)

    def _piece_size(self, size: int) -> int:
        """Each piece begins by summing a whole window, so it should hold a fair share of one."""
        least, most = _QUERIES_PER_PIECE
        if size <= least or self.sources is not None:
            return 4 * least if self.sources is not None else least
        return min(max(least, int(self.design.width.typical_sizes(self.rows).max()) // 3), most)

    def _solve_carefully(
        self, rows: Rows, points: Points, task: Task, left_out: Ints | None = None
    ) -> tuple[Floats, Floats]:
        width = self.design.width
        windows = find_windows(rows, points, width, task.kernel, gaussian_reach=math.inf)
        is_owed = isinstance(width, Nearest) | (windows.start < windows.stop)
        weighty, before = rows.with_mass()
        if before is not None:
            windows = Windows(*(frozen(before[ends]) for ends in windows[:3]), windows.radius)  # type: ignore[call-arg,index]
            left_out = None if left_out is None else before[left_out]
        values, leverages = solve_carefully(weighty, windows, points, task, left_out)

        # A window that has rows, but none with any weight, takes the nearest rows that have some.
        sizes = np.diff(weighty.offsets)
        emptied = np.flatnonzero(is_owed & (windows.start == windows.stop) & points.per_row(sizes > 0))
        if len(emptied) and left_out is None:
            wider = Nearest(np.minimum(np.maximum(width.typical_sizes(rows), 1), sizes), stretch=1.1)
            own, line = (
                _some(points, emptied),
                task._replace(kernel=TRICUBE, degree=min(task.degree, task.derivative or 1)),
            )
            values[emptied], leverages[emptied] = solve_carefully(
                weighty, find_windows(weighty, own, wider, TRICUBE), own, line
            )
        if not (task.squared or task.derivative):
            values += points.per_row(self.levels)
        return values, leverages


def _slice(points: Points, piece: slice) -> Points:
    return Points(
        points.x[piece], np.minimum(np.maximum(points.offsets, piece.start), piece.stop) - piece.start
    )


def _some(points: Points, chosen: Ints) -> Points:
    return Points(points.x[chosen], chosen.searchsorted(points.offsets))


def check_derivative(derivative: int, degree: int, n_predictors: int) -> None:
    if derivative and n_predictors > 1:
        raise ValueError(f"derivative={derivative} needs a single predictor, but x has {n_predictors}.")
    if derivative > degree:
        raise ValueError(
            f"derivative={derivative} needs a local polynomial of at least that degree, and this one has degree "
            f"{degree}. Use kernel or loess with degree={derivative} or more."
        )
