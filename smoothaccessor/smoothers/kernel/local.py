"""Local polynomial regression along one predictor: the core of `Kernel`, `Loess` and `Lowess`.

At a query x0 the fit minimises the sum of w K((x - x0) / radius) (y - p(x))² over polynomials p, and gives
p(x0) or a derivative there (Fan and Gijbels 1996). Every query is first tried by the fast methods of
`sums.py`. The few that those leave ill conditioned are solved again by `pivoted.py`.
"""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from ..base import Fit
from ..batch import Batch, Floats, Ints, Points, frozen
from .normal_equations import Answers, Task
from .pivoted import solve_pivoted
from .shapes import TRICUBE
from .sums import Summer
from .weighting import Rows, weigh, wrapped
from .windows import Fixed, Nearest, Windows, find_windows


@dataclass(frozen=True, eq=False)
class Design:
    """Everything about a local regression but its data."""

    kernel: int
    degree: int
    width: Fixed | Nearest
    flat_share: float = 0.0
    """A window whose weighted sd of x is at most this share of the series' range gets a constant."""

    def task(self, derivative: int = 0) -> Task:
        return Task(
            self.kernel, int(self.degree), int(derivative), False, 0.0 if derivative else self.flat_share
        )


@dataclass(frozen=True, eq=False)
class LocalFit(Fit):
    batch: Batch
    design: Design
    own_windows: Windows | None = None
    """The windows of the batch's own rows, where several passes will need them."""
    summer: Summer = field(init=False)
    given_w: Floats = field(init=False)
    own_rows: Ints | slice = field(init=False)
    """Where the batch lies among the summer's rows, which with a period go on beyond both its ends."""

    def __post_init__(self) -> None:
        width = self.design.width
        batch, own_rows = (
            wrapped(self.batch, width.period) if width.period < math.inf else (self.batch, slice(None))
        )
        summer = Summer.prepare(*weigh(batch, causal=width.causal), width, self.design.kernel)
        vars(self).update(summer=summer, given_w=batch.given_w, own_rows=own_rows)

    def __getstate__(self) -> dict[str, Any]:
        # What is quick to work out again would multiply the size of the pickle.
        return {each.name: getattr(self, each.name) for each in fields(self) if each.init} | {
            "own_windows": None
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def keeping_windows(self) -> Self:
        """Find the windows of the batch's rows once, for this fit and those that `replace` its weights."""
        design = self.design
        vars(self)["own_windows"] = find_windows(self.summer.rows, self.batch, design.width, design.kernel)
        return self

    def refit(self, batch: Batch) -> Fit:
        return replace(self, batch=batch)

    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        return self._solve(points, derivative).values

    def variance(self, points: Points, derivative: int = 0) -> Floats:
        return self._solve(points, derivative, noise=frozen(self.summer.rows.w**2 / self.given_w)).values

    def df(self) -> Floats:
        return self.batch.total(self.fitted_and_leverages()[1])

    def residual_df(self) -> Floats:
        """Return the trace of (I - S)'(I - S), with S the hat matrix."""
        w = self.summer.rows.w
        squared_weights, leverages, _ = self._solve(self.batch, with_leverages=True, noise=frozen(w**2))
        return self.batch.total(1 - 2 * leverages * w[self.own_rows] + squared_weights)

    def fitted_and_leverages(self) -> tuple[Floats, Floats]:
        values, leverages, _ = self._solve(self.batch, with_leverages=True)
        leverages *= self.summer.rows.w[self.own_rows]
        return values, leverages

    def left_out(self, chosen: Ints) -> Floats:
        """Return the fit at some of the batch's rows, each without that row; NaN if no other is in reach."""
        rows = chosen if isinstance(self.own_rows, slice) else self.own_rows[chosen]
        return self._solve_pivoted(self.summer.rows, self.batch.subset(chosen), self.design.task(), rows)[0]

    def _solve(
        self,
        points: Points,
        derivative: int = 0,
        *,
        with_leverages: bool = False,
        noise: Floats | None = None,
    ) -> Answers:
        task, rows = self.design.task(derivative), self.summer.rows
        windows = self.own_windows if points.x is self.batch.x else None
        answers = self.summer.answer(points, task, windows, with_leverages=with_leverages, noise=noise)
        doubtful = np.isnan(answers.values).nonzero()[0]
        if len(doubtful):
            if noise is not None:
                task, rows = task._replace(squared=True), rows._replace(wy=noise)
            answers.values[doubtful], leverages = self._solve_pivoted(rows, points.subset(doubtful), task)
            if with_leverages:
                answers.leverages[doubtful] = leverages
        return answers

    def _solve_pivoted(
        self, rows: Rows, points: Points, task: Task, left_out: Ints | None = None
    ) -> tuple[Floats, Floats]:
        width = self.design.width
        windows = find_windows(rows, points, width, task.kernel, gaussian_reach=math.inf)
        has_rows = isinstance(width, Nearest) | (windows.start < windows.stop)
        weighty, new_positions = rows.with_weight()
        if new_positions is not None:
            windows = windows.renumbered(new_positions)
            left_out = None if left_out is None else new_positions[left_out]
        values, leverages = solve_pivoted(weighty, windows, points, task, left_out)
        emptied = (has_rows & (windows.start == windows.stop)).nonzero()[0]
        if len(emptied) and left_out is None:
            values[emptied], leverages[emptied] = _bridge(
                weighty, points.subset(emptied), task, width.typical_sizes(rows)
            )
        if not (task.squared or task.derivative):
            values += points.per_row(self.summer.levels)
        return values, leverages


def _bridge(rows: Rows, points: Points, task: Task, counts: Ints) -> tuple[Floats, Floats]:
    """Fit windows whose rows all lack weight, by a line through the nearest rows that have some."""
    # The stretch gives weight to the farthest rows too, which is all of them if they are tied.
    width = Nearest(np.clip(counts, 1, np.diff(rows.offsets)), stretch=1.1)
    line = task._replace(kernel=TRICUBE, degree=min(task.degree, task.derivative or 1))
    return solve_pivoted(rows, find_windows(rows, points, width, TRICUBE), points, line)


def check_derivative(derivative: int, degree: int, n_predictors: int) -> None:
    if derivative and n_predictors > 1:
        raise ValueError(f"derivative={derivative} needs a single predictor, but x has {n_predictors}.")
    if derivative > degree:
        raise ValueError(
            f"derivative={derivative} needs a local polynomial of at least that degree; this one has "
            f"degree {degree}. Use kernel or loess with degree={derivative} or more."
        )
