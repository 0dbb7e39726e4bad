"""A regression spline restated as one polynomial, plus at each knot the change from one piece to the next.

That polynomial is the first piece, unless some pieces are far narrower than the widest: continued across the
others, those would cancel one another's digits. It is then the widest, and hinges to its left face left.
"""

from functools import partial

import numpy as np

from ..base import Table
from ..batch import Floats, Points, offsets_of
from . import power_basis
from .fit import LeastSquaresFit
from .knots import KnottedSplines


def truncated_powers(fit: LeastSquaresFit, design: KnottedSplines, multiplicity: int) -> Table:
    """Return the table of coefficients."""
    variable, degree = fit.batch.predictors[0].name, design.degree
    breaks, n_series = design.breaks, fit.batch.n_series
    starts = Points(np.insert(breaks.x, breaks.offsets[:-1], design.low), offsets_of(breaks.sizes + 1))
    first, last, owner = starts.offsets[:-1], starts.offsets[1:] - 1, starts.per_row(np.arange(n_series))
    stops = np.insert(breaks.x, breaks.offsets[1:], design.high)
    widths = stops - starts.x
    narrowest = np.minimum.reduceat(np.where(widths > 0, widths, np.inf), first)
    is_uneven = ((design.high - design.low) / narrowest) ** degree > 1e3 * power_basis.MAX_CANCELLATION
    anchor = np.where(is_uneven, np.lexsort((-widths, owner))[first], first)
    # A natural spline starts as a line, and its ends switch the cubic on and off.
    starts_straight = design.is_straight_outside & ~is_uneven
    n_powers = np.where(starts_straight, 2, degree + 1)
    origin = power_basis.origins(starts.x[anchor], stops[anchor], n_powers - 1)
    later = np.delete(np.arange(len(owner)), first)
    ends = np.flatnonzero(np.full(n_series, design.is_straight_outside))

    series = np.concatenate([np.arange(n_series), ends, owner[later], ends])
    positions = np.concatenate([origin, design.low[ends], breaks.x, design.high[ends]])
    faces = np.concatenate(
        [
            np.zeros(n_series),
            np.where(is_uneven, -1, 1)[ends],
            np.where(later > anchor[owner[later]], 1, -1),
            np.ones(len(ends)),
        ]
    ).astype(np.int64)
    powers = np.arange(degree + 1)
    listed = np.where(faces[:, None], powers > degree - multiplicity, powers < n_powers[series, None])
    rows, powers = np.nonzero(listed)
    order = series[rows].argsort(kind="stable")
    rows, powers = rows[order], powers[order]

    def combine(fit: LeastSquaresFit) -> Floats:
        pieces = power_basis.taylor(fit, starts, degree)
        changes = pieces[later] - power_basis.shifted(pieces[later - 1], widths[later - 1])
        leading = pieces[anchor] * (np.arange(degree + 1) < n_powers[:, None])
        leading = power_basis.shifted(leading, origin - starts.x[anchor])
        values = np.concatenate([leading, pieces[first[ends]], changes, -pieces[last[ends]]])
        return np.where(faces[rows] < 0, -((-1.0) ** powers), 1) * values[rows, powers]

    spelt = np.empty(len(rows), object)
    for face in -1, 0, 1:
        spell = partial(power_basis.truncated_term, sign=face) if face else power_basis.power_term
        own = faces[rows] == face
        spelt[own] = power_basis.spelt(spell, variable, positions[rows[own]], powers[own])
    return {"term": spelt} | fit.with_variance(combine, series[rows])
