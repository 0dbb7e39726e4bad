"""Add terms to the models, keeping their columns orthonormal by modified Gram-Schmidt."""

import math

from ..batch import Floats, Ints
from ..compiled import compiled, compiled_sum, subroutine, subroutine_sum
from .state import EXACT, HINGE, LINEAR, QR, SUBSET, TIE, Proposals, Supports, Terms

STOPS = (
    "",
    "the fit is within threshold of exact",
    "reached max_terms",
    "too few rows for more terms",
    "no new term helps",
    "the next term gains less than threshold",
)
GROWING, FITS, FULL, FEW_ROWS, NO_HELP, SMALL_GAIN = range(len(STOPS))

NEGLIGIBLE = 1e-15
"""Gains below this share of the total sum of squares are not told from rounding."""
DEPENDENT = 1e-13
"""A term with less of its squared length outside the model gets no column."""
SHRUNK = 1e-4
"""With less than this share left, rounding has tilted a new column, so it is orthogonalised again."""


@compiled
def add_terms(
    x: Floats, terms: Terms, supports: Supports, qr: QR, proposals: Proposals, level_offsets: Ints,
    degree: int, threshold: float, stopped: Ints,
) -> None:  # fmt: skip
    """Write down each growing series' best proposal and its mirror image, or the reason to stop."""
    for series in range(len(stopped)):
        if stopped[series] != GROWING:
            continue
        predictor, gain = 0, 0.0
        for rival in range(len(x)):
            if proposals.gain[series, rival] > gain * TIE:
                predictor, gain = rival, proposals.gain[series, rival]
            proposals.gain[series, rival] = 0.0
        if gain <= max(threshold, NEGLIGIBLE) * qr.rss[series, 0]:
            stopped[series] = SMALL_GAIN if gain > NEGLIGIBLE * qr.rss[series, 0] else NO_HELP
            continue

        parent, shape = proposals.parent[series, predictor], proposals.shape[series, predictor]
        n_factors, ancestor = 1, parent
        while ancestor:
            n_factors, ancestor = n_factors + 1, terms.parent[series, ancestor]
        first = supports.n_terms[series]
        supports.n_terms[series] = min(first + (1 if shape == LINEAR else 2), supports.takes.shape[1])
        for term in range(first, supports.n_terms[series]):
            at, mirrored = (series, term), term > first
            terms.parent[at], terms.predictor[at], terms.shape[at] = parent, predictor, shape
            terms.knot[at] = proposals.knot[series, predictor]
            terms.slope[at] = proposals.slope[series, predictor] * (-1 if mirrored else 1)
            for level in range(level_offsets[predictor, series], level_offsets[predictor, series + 1]):
                terms.members[term, level] = proposals.members[level] != mirrored
            for other in range(len(x)):
                is_free = other != predictor and supports.takes[series, parent, other]
                supports.takes[series, term, other] = is_free and n_factors < degree
            _find_support(x[predictor], terms, supports, series, term)


@subroutine
def _place(supports: Supports, term: int) -> int:
    """Return where a term's support is kept. Terms that cannot be parents take turns in two places."""
    return term if term < len(supports.rows) else 2 - term % 2


@subroutine
def _has_line(terms: Terms, series: int, term: int, n_terms: int) -> bool:
    """Say whether the first terms span the line of a hinge. Its mirror image then adds nothing."""
    parent, predictor = terms.parent[series], terms.predictor[series]
    for earlier in range(1, n_terms if terms.shape[series, term] == HINGE else 0):
        if parent[earlier] == parent[term] and predictor[earlier] == predictor[term]:
            return True
    return False


@subroutine
def _find_support(x: Floats, terms: Terms, supports: Supports, series: int, term: int) -> None:
    parent, start, size = terms.parent[series, term], supports.offsets[series], 0
    is_subset = terms.shape[series, term] == SUBSET
    knot, slope = terms.knot[series, term], terms.slope[series, term]
    parent_rows, parent_values = supports.rows[parent, start:], supports.values[parent, start:]
    place = _place(supports, term)
    rows, values = supports.rows[place, start:], supports.values[place, start:]
    for index in range(supports.sizes[series, parent]):
        row = parent_rows[index]
        multiplier = 1.0 * terms.members[term, int(x[row])] if is_subset else (x[row] - knot) * slope
        rows[size], values[size] = row, parent_values[index] * multiplier
        size += multiplier > 0
    supports.sizes[series, term] = size


@compiled_sum
def add_columns(terms: Terms, supports: Supports, qr: QR, n_taken: Ints) -> None:
    """Give a column to each term from `n_taken` on, unless the model spans it already."""
    for series in range(len(n_taken)):
        start, stop = supports.offsets[series], supports.offsets[series + 1]
        residual = qr.residual[start:stop]
        for term in range(n_taken[series], supports.n_terms[series]):
            if term > n_taken[series] and _has_line(terms, series, term, n_taken[series]):
                continue
            column, place = qr.n_columns[series], _place(supports, term)
            new, shares = qr.columns[column, start:stop], qr.triangle[series, column]
            for row in range(len(new)):
                new[row] = 0.0
            for index in range(start, start + supports.sizes[series, term]):
                qr.columns[column, supports.rows[place, index]] = supports.values[place, index]
            for earlier in range(column):
                shares[earlier] = 0.0

            whole = length = _dot(new, new)
            for _ in range(2):
                for earlier in range(column):
                    direction = qr.columns[earlier, start:stop]
                    share = _dot(direction, new)
                    shares[earlier] += share
                    for row in range(len(new)):
                        new[row] -= share * direction[row]
                length = _dot(new, new)
                if not DEPENDENT * whole < length < SHRUNK * whole:
                    break
            if length <= DEPENDENT * whole:
                continue

            shares[column] = math.sqrt(length)
            inverse = 1 / shares[column]
            effect = _dot(new, residual) * inverse
            for row in range(len(new)):
                new[row] *= inverse
                residual[row] -= effect * new[row]
            qr.effects[series, column], qr.rss[series, column] = effect, _dot(residual, residual)
            terms.of_column[series, column], qr.n_columns[series] = term, column + 1


@subroutine_sum
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for row in range(len(first)):
        total += first[row] * second[row]
    return total


@compiled
def stop_finished(supports: Supports, qr: QR, penalty: float, threshold: float, stopped: Ints) -> bool:
    """Stop the series that cannot or need not grow, and say whether any are left."""
    any_left = False
    for series in range(len(stopped)):
        n_columns, n_rows = qr.n_columns[series], supports.offsets[series + 1] - supports.offsets[series]
        if stopped[series] == GROWING:
            if qr.rss[series, n_columns - 1] <= max(threshold, EXACT) * qr.rss[series, 0]:
                stopped[series] = FITS
            elif supports.n_terms[series] == supports.takes.shape[1]:
                stopped[series] = FULL
            elif n_columns + penalty * (n_columns - 1) / 2 >= n_rows:
                stopped[series] = FEW_ROWS
            else:
                any_left = True
                continue
        for term in range(supports.n_terms[series]):
            for predictor in range(supports.takes.shape[2]):
                supports.takes[series, term, predictor] = False
    return any_left
