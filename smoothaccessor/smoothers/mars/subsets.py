"""Find the best subset of each factor's levels (Friedman 1991b).

The candidate is c = b [level in subset], for a parent b. With r the residual and Q the model's orthonormal
columns it gains (r.c)² / (c.c - |Q'c|²), and each of these is a sum over the levels. Trying every subset
would take 2^levels steps, so levels are moved in and out one at a time for as long as the gain grows.
"""

import numpy as np

from ..batch import Flags, Floats, Ints
from ..compiled import compiled, subroutine
from .state import QR, RIDGE, SUBSET, TIE, Proposals, Supports

WITH_RESIDUAL, WITH_SELF, WITH_COLUMNS = range(3)
MAX_SWEEPS = 50
"""A climb takes a few sweeps over the levels, unless its gains are all rounding."""


@compiled
def propose_subsets(
    numbers: Floats, level_offsets: Ints, supports: Supports, qr: QR, proposals: Proposals, factor: int
) -> None:
    """Fill in one factor's proposals, given each row's level number."""
    for series in range(len(level_offsets) - 1):
        first, n_levels = level_offsets[series], level_offsets[series + 1] - level_offsets[series]
        n_columns, n_rows = qr.n_columns[series], supports.offsets[series + 1] - supports.offsets[series]
        noise = qr.rss[series, n_columns - 1] / max(n_rows - n_columns, 1)
        for parent in range(supports.n_terms[series]):
            if not supports.takes[series, parent, factor]:
                continue
            sums = np.zeros((n_levels, WITH_COLUMNS + n_columns))
            start = supports.offsets[series]
            for index in range(start, start + supports.sizes[series, parent]):
                row, value = supports.rows[parent, index], supports.values[parent, index]
                level = int(numbers[row]) - first
                sums[level, WITH_RESIDUAL] += value * qr.residual[row]
                sums[level, WITH_SELF] += value * value
                for column in range(n_columns):
                    sums[level, WITH_COLUMNS + column] += value * qr.columns[column, row]

            subset = np.zeros(n_levels, np.bool_)
            gain = _search(sums, subset)
            n_present = _prefer_shorter(sums, subset)
            # Some split of many levels always fits the noise, so take off what they would gain by chance.
            gain -= max(n_present - 2, 0) * noise
            if gain > proposals.gain[series, factor] * TIE:
                at = series, factor
                proposals.gain[at], proposals.parent[at], proposals.shape[at] = gain, parent, SUBSET
                for level in range(n_levels):
                    proposals.members[first + level] = subset[level]


@subroutine
def _prefer_shorter(sums: Floats, subset: Flags) -> int:
    """Swap a subset for the parent's other levels if they are fewer, and return the parent's count of levels.

    Of equal halves keep the one with the last level, so that a boolean reads `==True`.
    """
    n_present, n_members, has_last = 0, 0, False
    for level in range(len(sums)):
        if sums[level, WITH_SELF] > 0:
            n_present, n_members, has_last = n_present + 1, n_members + subset[level], subset[level]
    swaps = 2 * n_members - has_last >= n_present
    for level in range(len(sums)):
        subset[level] = sums[level, WITH_SELF] > 0 and subset[level] != swaps
    return n_present


@compiled
def _search(sums: Floats, subset: Flags) -> float:
    """Put the best subset found in `subset`, and return its gain.

    Climb once from the best single level, and once from the levels whose residuals are clearly positive.
    """
    best = 0.0
    for from_signs in range(2):
        members, total = np.zeros(len(sums), np.bool_), np.zeros(sums.shape[1])
        single, gain = 0, 0.0
        for level in range(len(sums)):
            alone = _gain_after(total, sums, level, False)
            if alone > gain * TIE:
                single, gain = level, alone
        floor = RIDGE * abs(sums[single, WITH_RESIDUAL])
        for level in range(len(sums)):
            if sums[level, WITH_RESIDUAL] > floor if from_signs else level == single:
                gain = _gain_after(total, sums, level, False)
                _move(total, sums, level, members)

        for _ in range(MAX_SWEEPS):
            before = gain
            for level in range(len(sums)):
                moved = _gain_after(total, sums, level, members[level])
                if moved > gain * TIE:
                    gain = moved
                    _move(total, sums, level, members)
            if gain == before:
                break
        if gain > best * TIE:
            best = gain
            for level in range(len(sums)):
                subset[level] = members[level]
    return best


@subroutine
def _gain_after(total: Floats, sums: Floats, level: int, leaves: bool) -> float:
    """Return a subset's gain once a level has joined or left it."""
    sign = -1.0 if leaves else 1.0
    ridge = RIDGE * (total[WITH_SELF] + sums[level, WITH_SELF])
    length = total[WITH_SELF] + sign * sums[level, WITH_SELF] + ridge
    for column in range(WITH_COLUMNS, len(total)):
        length -= (total[column] + sign * sums[level, column]) ** 2
    return (total[WITH_RESIDUAL] + sign * sums[level, WITH_RESIDUAL]) ** 2 / length if length > 0 else 0.0


@subroutine
def _move(total: Floats, sums: Floats, level: int, members: Flags) -> None:
    for column in range(len(total)):
        total[column] += -sums[level, column] if members[level] else sums[level, column]
    members[level] = not members[level]
