"""The Whittaker smoother as a square-root information filter, run in SIMD lanes.

Minimising sum w (y - f)^2 + lam sum (D^d f)^2 (Whittaker 1923; Eilers 2003) gives the posterior mean of a
series whose d-th differences, the *innovations*, are independent with precision lam. Solving the banded
normal equations loses digits in proportion to lam. This filter does not.

The *state* at a node is s = (f, Df, ..., D^(d-1) f), in backward differences. What the nodes so far say about
it is d rows `weight * (U . s - target)^2`, with U unit upper triangular. Going forward, Givens rotations
without square roots (Gentleman 1973) eliminate each innovation and take in each observation. They leave the
innovation's regression on the previous differences, its *gains*, from which a backward pass recovers means
and covariances (Rauch, Tung and Striebel 1965).

Each node waits for the one before, so the speed comes from lanes. The order d comes as the length of the
tuple `state`, which is known when compiling, so that the small loops unroll.
"""

import numpy as np

from ..batch import Floats
from ..compiled import compiled, formula, subroutine
from ..givens import DIFFUSE, rotate
from ..lanes import LANES, Lanes, load, split_exponent, spread, store

State = tuple[int, ...]

# A checkpoint has d rows of (U, target, weight), then a row of running totals.
PENALISED_RSS, MANTISSA, EXPONENT = range(3)

# The tape has a record for each node. Going back, the fitted value overwrites Y, and the covariances of
# (f, Df, D^2 f) overwrite the rest, in the order 00, 01, 11, 02, 12, 22.
Y, W, PRECISION, INTERCEPT, GAINS = range(5)
COVARIANCES = W
FIELDS = 7


def new_checkpoints(order: int, count: int) -> Floats:
    """Make room for checkpoints, of which the first knows nothing."""
    checkpoints = np.zeros((count, order + 1, order + 2, LANES))
    for row in range(order):
        checkpoints[0, row, row], checkpoints[0, row, order + 1] = 1.0, DIFFUSE
    checkpoints[0, order, MANTISSA] = 1.0
    return checkpoints


@compiled
def filter_forward(state: State, tape: Floats, lams: Floats, before: Floats, after: Floats) -> None:
    """Carry the rows along the tape from one checkpoint to the next, and leave the gains on it."""
    order = len(state)
    rows = np.empty((order + 1, order + 2, LANES))
    _copy(before, rows, order, order + 2)
    lam = load(lams, 0, 0)
    per_lam, penalised_rss = 1 / lam, load(before, order, PENALISED_RSS)
    mantissa, exponent = load(before, order, MANTISSA), load(before, order, EXPONENT)
    for node in range(len(tape)):
        y, w = load(tape, node, Y), load(tape, node, W)
        precision = _eliminate_innovation(rows, order, lam)
        store(tape, node, PRECISION, precision)
        store(tape, node, INTERCEPT, load(rows, order, order))
        for column in range(order):
            store(tape, node, GAINS + column, load(rows, order, column))
        penalised_rss = penalised_rss + _observe(rows, order, y, w)
        mantissa, doublings = split_exponent(mantissa * (precision * per_lam))
        exponent = exponent + doublings
    _copy(rows, after, order, order + 2)
    store(after, order, PENALISED_RSS, penalised_rss)
    store(after, order, MANTISSA, mantissa)
    store(after, order, EXPONENT, exponent)


@formula
def _eliminate_innovation(rows: Floats, order: int, lam: Lanes) -> Lanes:
    """Move to the next node. Return the innovation's precision, and leave its gains in the spare last row."""
    scratch, weight, precision = order, order + 1, lam
    for column in range(order + 1):
        store(rows, scratch, column, spread(0.0))
    for countdown in range(order):
        row = order - 1 - countdown
        lever = load(rows, row, order - 1) if countdown else spread(1.0)
        total = precision + load(rows, row, weight) * lever * lever
        share = load(rows, row, weight) / total
        store(rows, row, weight, share * precision)
        precision, left = total, spread(0.0)
        for column in range(order + 1):
            if column >= row:
                gain = load(rows, scratch, column)
                entry = spread(1.0) if column == row else load(rows, row, column) - lever * gain
                store(rows, scratch, column, gain + share * lever * entry)
                # Each old difference is the new one less the next higher.
                store(rows, row, column, entry - left if column < order else entry)
                left = entry
    return precision


@formula
def _observe(rows: Floats, order: int, y: Lanes, w: Lanes) -> Lanes:
    """Rotate an observation into each row in turn, and return the weighted square that is left of it."""
    scratch, target, weight = order, order, order + 1
    for column in range(order):
        store(rows, scratch, column, spread(0.0 if column else 1.0))
    store(rows, scratch, target, y)
    for row in range(order):
        lever = load(rows, scratch, row)
        total, cosine, sine = rotate(load(rows, row, weight), w, lever)
        store(rows, row, weight, total)
        w = w * cosine
        for column in range(order + 1):
            if column > row:
                old, incoming = load(rows, row, column), load(rows, scratch, column)
                store(rows, row, column, cosine * old + sine * incoming)
                store(rows, scratch, column, incoming - lever * old)
    return w * load(rows, scratch, target) * load(rows, scratch, target)


@subroutine
def solve_last_state(rows: Floats, mean: Floats, factor: Floats) -> None:
    """Write the mean, and the covariance U^-1 diag(1 / weight) U^-T as U^-1 above that diagonal."""
    order = len(rows) - 1
    for row in range(order - 1, -1, -1):
        store(mean, row, 0, load(rows, row, order))
        for column in range(order):
            store(factor, row, column, spread(1.0 if column == row else 0.0))
        store(factor, order, row, 1 / load(rows, row, order + 1))
        for later in range(row + 1, order):
            entry = load(rows, row, later)
            store(mean, row, 0, load(mean, row, 0) - entry * load(mean, later, 0))
            for column in range(order):
                store(factor, row, column, load(factor, row, column) - entry * load(factor, later, column))


@compiled
def recover_means(state: State, tape: Floats, mean: Floats) -> None:
    """Carry the mean of the state back along the tape, and leave the fitted values on it."""
    order = len(state)
    for node in range(len(tape) - 1, -1, -1):
        store(tape, node, Y, load(mean, 0, 0))
        innovation = 0 - load(tape, node, INTERCEPT)
        for row in range(order):
            if row + 1 < order:
                store(mean, row, 0, load(mean, row, 0) - load(mean, row + 1, 0))
            innovation = innovation + load(tape, node, GAINS + row) * load(mean, row, 0)
        store(mean, order - 1, 0, load(mean, order - 1, 0) - innovation)


@compiled
def recover_covariances(state: State, tape: Floats, factor: Floats) -> None:
    """Carry the state's covariance back along the tape as a factor, which stays accurate at a tiny lam."""
    order = len(state)
    # Rows for the differences, the innovation and the diagonal. The innovation's noise is a further column.
    wide = np.empty((order + 2, order + 1, LANES))
    for node in range(len(tape) - 1, -1, -1):
        _widen(factor, order, tape, node, wide)
        for row in range(3):
            for other in range(3):
                if other <= row <= order:
                    field = COVARIANCES + row * (row + 1) // 2 + other
                    store(tape, node, field, _covariance(wide, order, row, other))
        for row in range(order):
            for column in range(order + 1):
                store(wide, row, column, load(wide, row, column) - load(wide, row + 1, column))
        _narrow(wide, order, factor)


@formula
def _widen(factor: Floats, order: int, tape: Floats, node: int, wide: Floats) -> None:
    store(wide, order, order, spread(1.0))
    store(wide, order + 1, order, 1 / load(tape, node, PRECISION))
    for column in range(order):
        innovation = spread(0.0)
        for row in range(order):
            entry = load(factor, row, column)
            store(wide, row, column, entry)
            previous = entry - load(factor, row + 1, column) if row + 1 < order else entry
            innovation = innovation + load(tape, node, GAINS + row) * previous
        store(wide, order, column, innovation)
        store(wide, order + 1, column, load(factor, order, column))
        store(wide, column, order, spread(0.0))


@formula
def _narrow(wide: Floats, order: int, factor: Floats) -> None:
    """Find a square factor of the state's covariance, by weighted Gram-Schmidt."""
    for row in range(order):
        variance = _covariance(wide, order, row, row)
        store(factor, order, row, variance)
        for other in range(order):
            slope = spread(1.0 if other == row else 0.0)
            if other > row:
                slope = _covariance(wide, order, row, other) / variance
                for column in range(order + 1):
                    store(wide, other, column, load(wide, other, column) - slope * load(wide, row, column))
            store(factor, other, row, slope)


@formula
def _covariance(wide: Floats, order: int, row: int, other: int) -> Lanes:
    total = spread(0.0)
    for column in range(order + 1):
        total = total + load(wide, row, column) * load(wide, order + 1, column) * load(wide, other, column)
    return total


@formula
def _copy(source: Floats, destination: Floats, n_rows: int, n_columns: int) -> None:
    for row in range(n_rows):
        for column in range(n_columns):
            store(destination, row, column, load(source, row, column))
