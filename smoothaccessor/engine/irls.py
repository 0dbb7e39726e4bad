"""Fit a `family` by iteratively reweighted least squares (Nelder and Wedderburn 1972).

At the curve eta, with the mean mu and its slope mu', each pass smooths the working response
`z = eta + (y - mu) / mu'` under the weights `W = w mu'² / variance(mu)`. At a given lam this minimises
`deviance + lam * penalty`. A smoothness that is chosen is chosen again in each pass until the curve settles
(Gu 1992), under the dispersion of the pass before.

A step `t d` from eta towards that fit lowers the penalised deviance if the deviance then lies no more than
`2 t d'Wd` above its tangent, whatever the penalty. So a step is halved until it does, with no help from the
smoother, and even while the smoothness changes.
"""

from dataclasses import replace

import numpy as np

from ..smoothers.base import Selection, Smoother, Table, remark
from ..smoothers.batch import Batch, Flags, Floats, frozen
from .families import Family

MAX_PASSES = 60
MAX_CHOICES = 12
MAX_HALVINGS = 50
SAFE_STEP = 0.5
"""In eta. The weights change too little over such a step for it to need halving."""
SETTLED = 1e-3
"""The smoothness is kept once a pass moves eta by less than this, in weighted root mean square."""
CONVERGED = 1e-7
MIN_MEAN = 1e-12
"""As a share of the series' largest working weight. Lighter rows would add only rounding."""
SEPARATED = 1e-7
"""A deviance below this, with every y on the edge of its range, can only shrink for ever."""


def fit_family(method: Smoother, batch: Batch, family: Family) -> Selection:
    """Return the fit of the last working response, which is eta."""
    family.check(batch)
    count, mu = batch.n_series, family.start(batch)
    eta = family.link(mu)
    max_loss = _max_loss(batch, family, eta, mu)
    is_binary, is_counted = family.is_binary(batch), family.is_counted(batch)
    n_inside = batch.total((batch.w > 0) & np.isfinite(family.link(batch.y)))
    is_on_edge = n_inside == 0
    selection = method.select(batch) if method.chooses_by_least_squares else None
    chooses, moves, is_separated = (
        np.full(count, selection is None),
        np.ones(count, bool),
        np.zeros(count, bool),
    )
    working, dispersion = linearised(batch, family, eta, mu), None
    for passes in range(MAX_PASSES):
        selection = _smooth(method, replace(working, dispersion=dispersion), selection, chooses)
        fitted = selection.fit.fitted()
        step = np.where(np.isfinite(fitted) & (batch.given_w > 0), fitted - eta, 0)
        change = np.sqrt(batch.total(working.w * step**2) / batch.total(working.w))
        eta, mu, is_halved = _advance(batch, family, working, eta, mu, step, max_loss)
        if is_on_edge.any():
            is_separated |= is_on_edge & (_loss(batch, family, eta, mu) < SEPARATED)
        change[is_halved] = np.inf  # The rows that called for it may have had no weight.
        moves &= (change > CONVERGED) & ~is_separated
        if not moves.any():
            break
        following = linearised(batch, family, eta, mu)
        working = following if moves.all() else _merged(working, following, moves)
        if chooses.any():
            estimate = pearson_dispersion(working, working.y - eta, selection.fit.df(), is_counted)
            estimate = np.where(is_binary, 1.0, estimate)
            dispersion = estimate if dispersion is None else np.where(chooses, estimate, dispersion)
            # A choice whose step was refused is a poor one to keep.
            chooses &= moves & (change > SETTLED) & (passes < MAX_CHOICES * (1 + is_halved))
    assert selection is not None
    if (is_wild := moves & is_halved).any():
        # The last fit is a step that was refused, so a constant takes its place.
        level = family.link(batch.total(batch.w * family.start(batch)) / batch.total(batch.w))
        flat = linearised(batch, family, batch.per_row(level), batch.per_row(family.inverse(level)))
        flat = replace(flat, y=np.where(batch.given_w > 0, batch.per_row(level), 0))
        selection = refit(method, replace(_merged(working, flat, is_wild), dispersion=dispersion), selection)
    # One count at an end, among zeros, also lets a line grow steeper for ever.
    is_separated |= moves & (n_inside <= 1) & (batch.total(batch.w * np.abs(batch.y - mu)) < 0.5)
    status = remark(selection.status, is_separated, "separated")
    return selection._replace(
        status=remark(status, moves & ~is_separated & (change > SETTLED), "not converged")
    )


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


def _merged(old: Batch, new: Batch, moves: Flags) -> Batch:
    """A series that has converged keeps its working rows, so that its fit does not depend on the others."""
    rows = old.per_row(moves)
    given_w = frozen(np.where(rows, new.given_w, old.given_w))
    w = given_w if old.w is old.given_w else np.where(rows, new.w, old.w)
    return replace(old, y=np.where(rows, new.y, old.y), w=w, given_w=given_w)
