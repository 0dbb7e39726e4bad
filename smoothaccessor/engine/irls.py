"""Fit a `family` by iteratively reweighted least squares (Nelder and Wedderburn 1972).

At the curve eta, with the mean mu and its slope mu', each pass smooths the working response
`z = eta + (y - mu) / mu'` under the weights `W = w mu'² / variance(mu)`. At a given lam this minimises
`deviance + lam * penalty`. A smoothness that is chosen is chosen again in each pass until the curve settles
(Gu 1992), under the dispersion of the pass before.

A penalised fit has `P eta = W (z - eta)`, with P the penalty's matrix. So the penalty needs no help from the
smoother, and a step that raises the penalised deviance can be halved.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..smoothers.base import Selection, Smoother, Table, remark
from ..smoothers.batch import Batch, Flags, Floats, frozen
from .families import Family

MAX_PASSES = 60
MAX_CHOICES = 12
MAX_HALVINGS = 20
SETTLED = 1e-3
"""The smoothness is kept once a pass moves eta by less than this, in weighted root mean square."""
CONVERGED = 1e-7
MIN_MEAN = 1e-12
"""As a share of the series' largest working weight. Lighter rows would add only rounding."""
SEPARATED = 1e-7
"""A deviance below this, with every y on the edge of its range, can only shrink for ever."""


class Iterate(NamedTuple):
    eta: Floats
    mu: Floats
    gradient: Floats
    """`P eta`."""
    objective: Floats
    """Each series' penalised deviance, less a constant."""


def fit_family(method: Smoother, batch: Batch, family: Family) -> Selection:
    """Return the fit of the last working response, which is eta."""
    family.check(batch)
    count, mu = batch.n_series, family.start(batch)
    current = Iterate(family.link(mu), mu, np.zeros(len(mu)), np.full(count, np.inf))
    is_binary, is_counted = family.is_binary(batch), family.is_counted(batch)
    is_on_edge = batch.total((batch.w > 0) & np.isfinite(family.link(batch.y))) == 0
    selection = method.select(batch) if method.chooses_by_least_squares else None
    chooses, moves, is_separated = (
        np.full(count, selection is None),
        np.ones(count, bool),
        np.zeros(count, bool),
    )
    working, dispersion = linearised(batch, family, current.eta, mu), None
    for passes in range(MAX_PASSES):
        selection = _smooth(method, replace(working, dispersion=dispersion), selection, chooses)
        reached = _reach(batch, family, working, selection.fit.fitted())
        change = np.sqrt(batch.total(working.w * (reached.eta - current.eta) ** 2) / batch.total(working.w))
        may_halve = moves & (passes > 0) & (~chooses | (change > 1))
        current = _halved_until_lower(batch, family, current, reached, may_halve)
        if is_on_edge.any():
            is_separated |= is_on_edge & (current.objective < SEPARATED)
        moves &= (change > CONVERGED) & ~is_separated
        if not moves.any():
            break
        following = linearised(batch, family, current.eta, current.mu)
        working = following if moves.all() else _merged(working, following, moves)
        if chooses.any():
            estimate = pearson_dispersion(working, working.y - current.eta, selection.fit.df(), is_counted)
            estimate = np.where(is_binary, 1.0, estimate)
            dispersion = estimate if dispersion is None else np.where(chooses, estimate, dispersion)
            chooses &= moves & (change > SETTLED) & (passes < MAX_CHOICES)
    assert selection is not None
    is_separated |= moves & is_on_edge & (batch.total(batch.w * np.abs(batch.y - current.mu)) < 0.5)
    status = remark(selection.status, is_separated, "separated")
    return selection._replace(status=remark(status, moves & ~is_separated, "not converged"))


def linearised(batch: Batch, family: Family, eta: Floats, mu: Floats) -> Batch:
    """Return the working response and weights."""
    slope = family.slope(mu)
    information = slope / family.variance(mu) * slope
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
    fit = previous.fit.refit(batch) or method.select(batch.holding(previous.smoothness)).fit
    return previous._replace(fit=fit)


def _smooth(method: Smoother, working: Batch, previous: Selection | None, chooses: Flags) -> Selection:
    if previous is None or chooses.all():
        return method.select(working)
    if not chooses.any():
        return refit(method, working, previous)
    held: Table = {}
    for name, values in previous.smoothness.items():
        held[name] = values.astype(float)
        held[name][chooses] = working.settings[name][chooses] if name in working.settings else np.nan
    selection = method.select(working.holding(held))
    old, new = (
        np.full(len(chooses), "ok", object) if each.status is None else each.status
        for each in (previous, selection)
    )
    return selection._replace(status=np.where(chooses, new, old))


def _reach(batch: Batch, family: Family, working: Batch, fitted: Floats) -> Iterate:
    eta = np.where(np.isfinite(fitted) & (batch.given_w > 0), fitted, 0)
    return _iterate(batch, family, eta, working.w * (working.y - eta))


def _iterate(batch: Batch, family: Family, eta: Floats, gradient: Floats) -> Iterate:
    mu = family.inverse(eta)
    with np.errstate(over="ignore", invalid="ignore"):
        return Iterate(
            eta, mu, gradient, batch.total(batch.w * family.loss(batch.y, eta, mu) + eta * gradient)
        )


def _halved_until_lower(batch: Batch, family: Family, start: Iterate, end: Iterate, series: Flags) -> Iterate:
    for _ in range(MAX_HALVINGS):
        # The allowance is for rounding, and for smoothers that minimise the deviance only nearly.
        is_worse = series & ~(end.objective <= start.objective + 1e-3 * np.abs(start.objective) + 1)
        if not is_worse.any():
            break
        back = batch.per_row(0.5 * is_worse)
        eta, gradient = (
            end.eta + back * (start.eta - end.eta),
            end.gradient + back * (start.gradient - end.gradient),
        )
        end = _iterate(batch, family, eta, gradient)
    return end


def _merged(old: Batch, new: Batch, moves: Flags) -> Batch:
    """A series that has converged keeps its working rows, so that its fit does not depend on the others."""
    rows = old.per_row(moves)
    given_w = frozen(np.where(rows, new.given_w, old.given_w))
    w = given_w if old.w is old.given_w else np.where(rows, new.w, old.w)
    return replace(old, y=np.where(rows, new.y, old.y), w=w, given_w=given_w)
