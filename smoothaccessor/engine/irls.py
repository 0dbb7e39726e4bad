"""Fit a `family` by iteratively reweighted least squares (Nelder and Wedderburn 1972).

At the curve eta, with the mean mu and its slope mu', each pass smooths the working response
`z = eta + (y - mu) / mu'` under the weights `W = w mu'² / variance(mu)`. At a given lam this minimises
`deviance + lam * penalty`. A smoothness that is chosen is chosen again in each pass until the curve settles
(Gu 1992), under the dispersion of the pass before.

A step `t d` from eta towards that fit lowers the penalised deviance if the deviance then lies no more than
`2 t d'Wd` above its tangent, whatever the penalty. So a step is halved until it does, with no help from the
smoother, and even while the smoothness changes.

Series leave the passes as they converge, so that a slow one costs the others nothing. All are then fitted
together, once more, each on the working rows and at the smoothness that it left with.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..smoothers.base import Fit, Remarks, Selection, Smoother, Table, remark
from ..smoothers.batch import Batch, Flags, Floats, Ints, frozen
from .families import Family

MAX_PASSES = 60
MAX_CHOICES = 12
MAX_HALVINGS = 50
SAFE_STEP = 0.5
"""In eta. The weights change too little over such a step for it to need halving."""
SETTLED = 1e-2
"""The smoothness is kept once a pass moves eta by less than this, in weighted root mean square."""
CONVERGED = 1e-7
"""The error in eta that the last fit is expected to leave."""
MIN_ACTIVE = 0.85
"""The share of the rows still in play below which it pays to drop the others."""
MIN_MEAN = 1e-12
"""As a share of the series' largest working weight. Lighter rows would add only rounding."""
SEPARATED = 1e-7
"""A deviance below this, with every y on the edge of its range, can only shrink for ever."""


def fit_family(method: Smoother, batch: Batch, family: Family) -> Selection:
    """Return the fit of the last working response, which is eta."""
    family.check(batch)
    passes, outcome = _Passes.starting(method, batch, family), _Outcome(batch)
    for number in range(MAX_PASSES):
        passes.run(number, outcome)
        if not passes.is_active.any():
            break
        if passes.batch.sizes @ passes.is_active < MIN_ACTIVE * len(passes.eta):
            passes = passes.without_finished()
    working = outcome.working()
    earlier = passes.fit if len(passes.series) == batch.n_series else None
    return Selection(_held(method, working, earlier, outcome.smoothness), outcome.smoothness, outcome.status)


def linearised(batch: Batch, family: Family, eta: Floats, mu: Floats) -> Batch:
    """Return the working response and weights."""
    slope, information = family.slope(mu), family.information(mu)
    floor = batch.per_row(MIN_MEAN * np.maximum.reduceat(information * (batch.w > 0), batch.offsets[:-1]))
    # Raising a weight shortens its row's step in proportion, which leaves the solution as it is.
    raised = np.maximum(information, floor)
    z = np.where(batch.given_w > 0, eta + (batch.y - mu) / slope * (information / raised), 0)
    given_w = frozen(batch.given_w * raised)
    return replace(batch, y=z, w=given_w if batch.w is batch.given_w else batch.w * raised, given_w=given_w)


def pearson_dispersion(working: Batch, residuals: Floats, df: Floats, is_counted: Flags) -> Floats:
    """Return the mean square of Pearson's residuals; for counts, at least 1.

    A row that expects far less than one event says little about it, and so counts in proportion.
    """
    is_used = working.w > 0
    say = np.where(working.per_row(is_counted), np.minimum(working.w, 1), is_used)
    n = working.total(is_used)
    mean_square = working.total(say * working.w * residuals**2) / np.maximum(working.total(say), 1e-300)
    return np.maximum(mean_square * n / np.fmax(n - df, 1), np.where(is_counted, 1, 1e-20))


def refit(method: Smoother, batch: Batch, previous: Selection) -> Selection:
    """Fit the same rows, as smoothly as before, under a new y and w."""
    return previous._replace(fit=_held(method, batch, previous.fit, previous.smoothness))


def _held(method: Smoother, batch: Batch, earlier: Fit | None, smoothness: Table) -> Fit:
    return (earlier and earlier.refit(batch)) or method.select(batch.holding(smoothness)).fit


class _Outcome:
    """The working rows, dispersion, smoothness and status with which each series left the passes."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.columns = batch, np.empty((3, len(batch.y)))
        self.dispersion = np.full(batch.n_series, np.nan)
        self.smoothness: Table = {}
        self.status = np.full(batch.n_series, "ok", object)

    def record(self, passes: "_Passes", finished: Flags, working: Batch, status: Remarks) -> None:
        series, is_own = passes.series[finished], np.zeros(self.batch.n_series, bool)
        is_own[series] = True
        source, target = working.per_row(finished), self.batch.per_row(is_own)
        for column, values in zip(self.columns, (working.y, working.w, working.given_w), strict=True):
            column[target] = values[source]
        self.status[series] = status[finished]
        if passes.dispersion is not None:
            self.dispersion[series] = passes.dispersion[finished]
        for name, values in passes.smoothness.items():
            unknown = np.full((len(is_own), *values.shape[1:]), np.nan)
            self.smoothness.setdefault(name, unknown)[series] = values[finished]

    def working(self) -> Batch:
        y, w, given_w = map(frozen, self.columns)
        return replace(
            self.batch,
            y=y,
            w=given_w if self.batch.w is self.batch.given_w else w,
            given_w=given_w,
            dispersion=None if np.isnan(self.dispersion).all() else self.dispersion,
        )


@dataclass(eq=False)
class _Passes:
    """The state of the series that are still in play. Each field after `working` has a value for each."""

    method: Smoother
    family: Family
    batch: Batch
    fit: Fit | None
    eta: Floats
    mu: Floats
    step: Floats
    working: Batch
    series: Ints
    """Their numbers in the whole batch."""
    is_active: Flags
    chooses: Flags
    change: Floats
    damping: Floats
    max_loss: Floats
    status: Remarks
    """Of the latest choice."""
    is_reweighted: Flags
    is_binary: Flags
    is_counted: Flags
    n_inside: Floats
    """How many y do not lie on the edge of the family's range."""
    dispersion: Floats | None
    smoothness: Table

    @classmethod
    def starting(cls, method: Smoother, batch: Batch, family: Family) -> "_Passes":
        count, mu = batch.n_series, family.start(batch)
        eta, terms = family.link(mu), method.select(batch) if method.chooses_by_least_squares else None
        return cls(
            method,
            family,
            batch,
            terms.fit if terms else None,
            eta,
            mu,
            np.zeros(len(eta)),
            linearised(batch, family, eta, mu),
            series=np.arange(count),
            is_active=np.ones(count, bool),
            chooses=np.full(count, terms is None),
            change=np.zeros(count),
            damping=np.ones(count),
            max_loss=_max_loss(batch, family, eta, mu),
            status=np.full(count, "ok", object),
            is_reweighted=np.zeros(count, bool),
            is_binary=family.is_binary(batch),
            is_counted=family.is_counted(batch),
            n_inside=batch.total((batch.w > 0) & np.isfinite(family.link(batch.y))),
            dispersion=None,
            smoothness=terms.smoothness if terms else {},
        )

    def without_finished(self) -> "_Passes":
        if self.method.chooses_by_least_squares:  # Its terms live in the fit, which cannot be split.
            return self
        kept, rows = self.is_active, self.batch.per_row(self.is_active)
        of_series: dict[str, Any] = {
            name: values[kept]
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray) and name not in ("eta", "mu", "step")
        }
        return replace(
            self,
            batch=self.batch.of_series(kept),
            fit=None,
            eta=self.eta[rows],
            mu=self.mu[rows],
            step=self.step[rows],
            working=self.working.of_series(kept),
            smoothness={name: values[kept] for name, values in self.smoothness.items()},
            **of_series,
        )

    def run(self, number: int, outcome: _Outcome) -> None:
        """Make one pass, and hand the series that it finishes to the outcome."""
        family, working, earlier = self.family, self.working, self.change
        fit = self.fit = self._smooth()
        fitted = fit.fitted()
        step = np.where(np.isfinite(fitted) & (working.given_w > 0), fitted - self.eta, 0)
        self.change = np.sqrt(working.total(working.w * step**2) / working.total(working.w))
        step = self._damped(step, earlier) if number >= MAX_CHOICES else step
        self.eta, self.mu, is_halved = _advance(
            self.batch, family, working, self.eta, self.mu, step, self.max_loss
        )
        # The rows that called for either may have had no weight, and so no say in the change.
        self.change[is_halved | self._reweight_strays()] = np.inf
        self.working = linearised(self.batch, family, self.eta, self.mu)
        if self.chooses.any():
            estimate = pearson_dispersion(self.working, self.working.y - self.eta, fit.df(), self.is_counted)
            estimate = np.where(self.is_binary, 1.0, estimate)
            kept = estimate if self.dispersion is None else self.dispersion
            self.dispersion = np.where(self.chooses, estimate, kept)
            # A choice whose step was refused is a poor one to keep.
            self.chooses &= (self.change > SETTLED) & (number < MAX_CHOICES * (1 + np.isinf(self.change)))

        # The next fit is the last, so its error is two steps further down than this change.
        with np.errstate(all="ignore"):
            rate = np.where((earlier < np.inf) & (self.damping == 1), np.fmin(self.change / earlier, 1), 1)
        has_converged = (self.change * rate**2 <= CONVERGED) & ~self.chooses
        self._finish(outcome, has_converged, self.working, has_converged & self._parts_the_rows())
        if not self.n_inside.all():
            is_separated = (self.n_inside == 0) & (_loss(self.batch, family, self.eta, self.mu) < SEPARATED)
            self._finish(outcome, is_separated, working, is_separated)
        if number == MAX_PASSES - 1:
            # One count at an end, among zeros, also lets a line grow steeper for ever.
            errors = self.batch.total(self.batch.w * np.abs(self.batch.y - self.mu))
            is_separated = (self.n_inside <= 1) & (errors < 0.5)
            moves = self.change > SETTLED / 10
            is_wild = is_halved | (
                moves & (working.total(_excess(self.batch, family.inverse(fitted)) > 1) > 0)
            )
            self._finish(outcome, is_wild, _flat(self.batch, family), is_separated, True)
            self._finish(outcome, self.is_active, working, is_separated, moves)

    def _parts_the_rows(self) -> Flags | bool:
        """Flag the series of 0 and 1 with every row on its own side. Only a penalty keeps them finite."""
        if self.n_inside.all():
            return False
        is_missed = (self.batch.w > 0) & (np.abs(self.batch.y - self.mu) >= 0.5)
        return (self.n_inside == 0) & (self.batch.total(is_missed) == 0)

    def _smooth(self) -> Fit:
        """Fit the working rows, and choose anew for the series whose smoothness has not settled."""
        working, chooses = replace(self.working, dispersion=self.dispersion), self.chooses
        if not chooses.any():
            return _held(self.method, working, self.fit, self.smoothness)
        if not chooses.all():
            held = {name: values.astype(float) for name, values in self.smoothness.items()}
            for name, values in held.items():
                values[chooses] = working.settings[name][chooses] if name in working.settings else np.nan
            working = working.holding(held)
        fit, self.smoothness, status = self.method.select(working)
        self.status = np.where(chooses, "ok" if status is None else status, self.status)
        return fit

    def _damped(self, step: Floats, earlier: Floats) -> Floats:
        """Shorten the steps of a series that swings to and fro, as under gamma's expected information."""
        swings = (self.working.total(self.working.w * step * self.step) < 0) & (self.change > earlier / 2)
        self.step, self.damping = step, np.where(swings, np.maximum(self.damping / 2, 1 / 8), self.damping)
        return step * self.working.per_row(self.damping)

    def _reweight_strays(self) -> Flags:
        """Raise the weight of each light row whose mean lies far outside the range of y.

        Heavy rows can bend a chosen curve as if the light ones were a gap, where the link then magnifies its
        overshoot. No rule for gaps applies at an observation, so the row must hold the curve itself.
        """
        batch, strays = self.batch, np.zeros(len(self.series), bool)
        if not self.method.chooses_smoothness(batch.predictors) or batch.given_w.min() == batch.given_w.max():
            return strays
        excess, heaviest = _excess(batch, self.mu), np.maximum.reduceat(batch.given_w, batch.offsets[:-1])
        is_stray = (excess > 1) & (2 * batch.given_w < batch.per_row(heaviest))
        if not is_stray.any():
            return strays
        factors = np.ones(len(excess))
        factors[is_stray] = np.minimum(
            4 * excess[is_stray], batch.per_row(heaviest)[is_stray] / batch.given_w[is_stray]
        )
        given_w = frozen(batch.given_w * factors)
        self.batch = replace(
            batch, w=given_w if batch.w is batch.given_w else batch.w * factors, given_w=given_w
        )
        start, strays = self.family.start(self.batch), batch.total(is_stray) > 0
        self.max_loss = _max_loss(self.batch, self.family, self.family.link(start), start)
        self.is_reweighted |= strays
        return strays

    def _finish(
        self,
        outcome: _Outcome,
        series: Flags,
        working: Batch,
        is_separated: Flags | bool = False,
        moves: Flags | bool = False,
    ) -> None:
        if not (finished := series & self.is_active).any():
            return
        status = remark(self.status, self.is_reweighted, "reweighted to stay in range")
        status = remark(status, finished & is_separated, "separated")
        status = remark(status, finished & moves & ~(finished & is_separated), "not converged")
        assert status is not None
        outcome.record(self, finished, working, status)
        self.is_active, self.chooses = self.is_active & ~finished, self.chooses & ~finished


def _excess(batch: Batch, mu: Floats) -> Floats:
    """Return how far each observation's mean lies from the middle of its series' y, over their range."""
    y, starts = np.where(batch.w > 0, batch.y, np.nan), batch.offsets[:-1]
    low, high = np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)
    with np.errstate(over="ignore"):
        excess = np.abs(mu - batch.per_row((low + high) / 2)) / batch.per_row(
            np.where(high > low, high - low, np.inf)
        )
    return np.where(batch.w > 0, excess, 0)


def _flat(batch: Batch, family: Family) -> Batch:
    """Return working rows whose fit is a constant, to take the place of a last step that ran wild."""
    eta = batch.per_row(family.link(batch.total(batch.w * family.start(batch)) / batch.total(batch.w)))
    return replace(linearised(batch, family, eta, family.inverse(eta)), y=np.where(batch.given_w > 0, eta, 0))


def _advance(
    batch: Batch, family: Family, working: Batch, eta: Floats, mu: Floats, step: Floats, max_loss: Floats
) -> tuple[Floats, Floats, Flags]:
    """Return eta and mu after as much of the step as is safe, and where that is not all of it."""
    new_eta = eta + step
    new_mu = family.inverse(new_eta)
    is_long = np.maximum.reduceat(np.abs(step), batch.offsets[:-1]) > SAFE_STEP
    if not is_long.any():
        return new_eta, new_mu, is_long
    loss, share = _loss(batch, family, eta, mu), np.ones(batch.n_series)
    slope = 2 * batch.total(working.w * step * (new_eta - working.y))  # The tangent's, plus 2 d'Wd.
    # This lets a mean that is all but zero grow by any factor, while it stays small.
    allowance = 0.1 * batch.total(working.w) / batch.sizes
    for _ in range(MAX_HALVINGS):
        limit = np.minimum(loss + share * slope, np.maximum(max_loss, loss)) + allowance
        is_long &= ~(_loss(batch, family, new_eta, new_mu) <= limit)
        if not is_long.any():
            break
        share[is_long] /= 2
        new_eta = eta + batch.per_row(share) * step
        new_mu = family.inverse(new_eta)
    return new_eta, new_mu, share < 1


def _loss(batch: Batch, family: Family, eta: Floats, mu: Floats) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return batch.total(batch.w * family.loss(batch.y, eta, mu))


def _max_loss(batch: Batch, family: Family, eta: Floats, mu: Floats) -> Floats:
    """Given the start, which is close to y, return a loss that is far worse than a constant's."""
    weight = batch.total(batch.w)
    mean_y, mean = (batch.total(batch.w * each) / weight for each in (batch.y, mu))
    of_constant = weight * family.loss(mean_y, family.link(mean), mean)
    return of_constant + 2 * np.abs(of_constant - _loss(batch, family, eta, mu))
