"""Runs of the filter over a batch: with a series in each lane to fit, or a lam in each lane to score.

A long series goes in segments, each filtered again from a checkpoint on the way back, which bounds the
memory. Compiled code takes lam in units of a series' mean weight.
"""

import math

import numpy as np

from ..batch import Floats, Ints
from ..compiled import compiled, formula, subroutine
from ..lanes import LANES, load, spread, store
from ..records import aligned_zeros
from .filter import (
    COVARIANCES,
    EXPONENT,
    FIELDS,
    MANTISSA,
    PENALISED_RSS,
    State,
    W,
    Y,
    filter_forward,
    new_checkpoints,
    recover_covariances,
    recover_means,
    solve_last_state,
)
from .nodes import Nodes

SEGMENT = 2048
# To the filter's precision these are zero and infinity.
MIN_LAM, MAX_LAM = 1e-22, 1e80


def relative_lam(lam: Floats, nodes: Nodes) -> Floats:
    """Put lam in units of the mean weight, and within the filter's reach."""
    weight = nodes.units.w
    return np.maximum(np.minimum(lam, MAX_LAM * weight) / weight, MIN_LAM)


def smooth(nodes: Nodes, order: int, lam: Floats, n_covariances: int = 0) -> tuple[Floats, Floats]:
    """Return the value at each node, and a row for each of the first few covariances of `filter`."""
    values, covariances = np.empty(len(nodes.y)), np.zeros((n_covariances, len(nodes.y)))
    queue = (nodes.offsets[1:] - nodes.offsets[:-1]).argsort(kind="stable")
    queues, lam = {order: queue}, relative_lam(lam, nodes)
    if nodes.units.n.min() < order:
        # Too few nodes leave a choice of curves. Take the polynomial of the lowest degree through them.
        orders = nodes.units.n.clip(1, order)
        lam = np.where(nodes.units.n < order, MAX_LAM, lam)
        queues = {int(each): queue[orders[queue] == each] for each in np.unique(orders)}
    for own_order, members in queues.items():
        wanted = covariances[: 3 if own_order == 1 else None] if n_covariances else None
        _smooth_series(
            tuple(range(own_order)), nodes, lam, members, values, wanted, *workspace(own_order, nodes.offsets)
        )
    return values, covariances


@compiled
def _smooth_series(
    state: State, nodes: Nodes, lams: Floats, queue: Ints, values: Floats, covariances: Floats | None,
    whole_tape: Floats, checkpoints: Floats,
) -> None:  # fmt: skip
    """Write the values of the series in `queue`, shortest first, and a covariance for each row given."""
    offsets, order = nodes.offsets, len(state)
    mean, factor, lane_lams = (
        np.empty((order, 1, LANES)),
        np.empty((order + 1, order, LANES)),
        np.empty((1, 1, LANES)),
    )
    for start in range(0, len(queue), LANES):
        members = queue[start : start + LANES]
        for lane in range(LANES):
            lane_lams[0, 0, lane] = lams[members[lane]] if lane < len(members) else 1.0
        length = offsets[members[-1] + 1] - offsets[members[-1]]
        for visit in range(2 * _count_segments(length) - 1):
            segment, to_end, returning = _visit(visit, length)
            tape = whole_tape[:to_end]
            _load_series(nodes, members, to_end, tape)
            filter_forward(state, tape, lane_lams, checkpoints[segment], checkpoints[segment + 1])
            if not returning:
                continue
            if to_end == len(tape):
                solve_last_state(checkpoints[segment + 1], mean, factor)
            recover_means(state, tape, mean)
            _unload(nodes, members, to_end, tape, Y, values)
            if covariances is not None:
                recover_covariances(state, tape, factor)
                for entry in range(len(covariances)):
                    _unload(nodes, members, to_end, tape, COVARIANCES + entry, covariances[entry])


@compiled
def likelihood_terms(
    state: State, nodes: Nodes, lams: Floats, whole_tape: Floats, checkpoints: Floats
) -> Floats:
    """Return the penalised RSS and log(det(W + lam D'D) / lam^rank), for a lane of lams for each series."""
    offsets, order = nodes.offsets, len(state)
    terms = np.empty((2, len(lams), LANES))
    for series in range(len(lams)):
        length = offsets[series + 1] - offsets[series]
        for segment in range(_count_segments(length)):
            tape = whole_tape[: length - segment * SEGMENT]
            _load_copies(nodes, series, offsets[series] + segment * SEGMENT, tape)
            filter_forward(
                state, tape, lams[series : series + 1], checkpoints[segment], checkpoints[segment + 1]
            )
        rows = checkpoints[_count_segments(length)]
        for lane in range(LANES):
            determinant = rows[order, MANTISSA, lane]
            for row in range(order):
                determinant *= rows[row, order + 1, lane]
            terms[0, series, lane] = rows[order, PENALISED_RSS, lane]
            terms[1, series, lane] = math.log(determinant) + math.log(2) * rows[order, EXPONENT, lane]
    return terms


@compiled
def residual_terms(
    state: State, nodes: Nodes, lams: Floats, y: Floats, w: Floats, node_of_row: Ints, whole_tape: Floats,
    checkpoints: Floats,
) -> Floats:  # fmt: skip
    """Return the df, the RSS and the RSS of leaving out each row, for a lane of lams for each series."""
    offsets = nodes.offsets
    terms = np.zeros((3, len(lams), LANES))
    mean, factor = np.empty((len(state), 1, LANES)), np.empty((len(state) + 1, len(state), LANES))
    row = len(y) - 1
    for series in range(len(lams) - 1, -1, -1):
        length, centre = offsets[series + 1] - offsets[series], nodes.units.centre[series]
        per_spread, per_weight = 1 / nodes.units.y[series], 1 / nodes.units.w[series]
        for visit in range(2 * _count_segments(length) - 1):
            segment, to_end, returning = _visit(visit, length)
            tape, first_node = whole_tape[:to_end], offsets[series + 1] - to_end
            _load_copies(nodes, series, first_node, tape)
            filter_forward(
                state, tape, lams[series : series + 1], checkpoints[segment], checkpoints[segment + 1]
            )
            if not returning:
                continue
            if to_end == len(tape):
                solve_last_state(checkpoints[segment + 1], mean, factor)
            recover_means(state, tape, mean)
            recover_covariances(state, tape, factor)
            while row >= 0 and node_of_row[row] >= first_node:
                if w[row] > 0:
                    target, weight = (y[row] - centre) * per_spread, w[row] * per_weight
                    _add_residual(tape, node_of_row[row] - first_node, target, weight, terms, series)
                row -= 1
    return terms


@formula
def _add_residual(tape: Floats, node: int, target: float, weight: float, terms: Floats, series: int) -> None:
    leverage, residual = weight * load(tape, node, COVARIANCES), target - load(tape, node, Y)
    square = weight * residual * residual
    store(terms, 0, series, load(terms, 0, series) + leverage)
    store(terms, 1, series, load(terms, 1, series) + square)
    store(terms, 2, series, load(terms, 2, series) + square / ((1 - leverage) * (1 - leverage)))


def workspace(order: int, offsets: Ints) -> tuple[Floats, Floats]:
    """Return a tape, and checkpoints enough for the longest series."""
    longest = int((offsets[1:] - offsets[:-1]).max())
    tape = aligned_zeros((min(longest, SEGMENT), FIELDS, LANES))
    return tape, new_checkpoints(order, _count_segments(longest) + 1)


@formula
def _count_segments(length: int) -> int:
    return (length + SEGMENT - 1) // SEGMENT


@formula
def _visit(visit: int, length: int) -> tuple[int, int, bool]:
    """Go out through the segments and back. Return one, the nodes from its start on, and the direction."""
    last = _count_segments(length) - 1
    segment = last - abs(last - visit)
    return segment, length - segment * SEGMENT, visit >= last


@formula
def _padding(offsets: Ints, series: int, to_end: int) -> int:
    """Series in lanes end together. The shorter start with holes, which change nothing."""
    return max(to_end - (offsets[series + 1] - offsets[series]), 0)


@subroutine
def _load_series(nodes: Nodes, members: Ints, to_end: int, tape: Floats) -> None:
    padded = len(tape) if len(members) < LANES else _padding(nodes.offsets, members[0], to_end)
    for node in range(min(padded, len(tape))):
        store(tape, node, Y, spread(0.0))
        store(tape, node, W, spread(0.0))
    for lane, series in enumerate(members):
        padding = _padding(nodes.offsets, series, to_end)
        first = nodes.offsets[series + 1] - to_end + padding
        y, w, records, centre = (
            nodes.y[first:],
            nodes.w[first:],
            tape[padding:],
            nodes.units.centre[series],
        )
        per_spread, per_weight = 1 / nodes.units.y[series], 1 / nodes.units.w[series]
        for node in range(len(records)):
            records[node, Y, lane] = (y[node] - centre) * (per_spread if w[node] > 0 else 0.0)
            records[node, W, lane] = w[node] * per_weight


@subroutine
def _load_copies(nodes: Nodes, series: int, first: int, tape: Floats) -> None:
    y, w, centre = nodes.y[first:], nodes.w[first:], nodes.units.centre[series]
    per_spread, per_weight = 1 / nodes.units.y[series], 1 / nodes.units.w[series]
    for node in range(len(tape)):
        store(tape, node, Y, spread((y[node] - centre) * (per_spread if w[node] > 0 else 0.0)))
        store(tape, node, W, spread(w[node] * per_weight))


@subroutine
def _unload(nodes: Nodes, members: Ints, to_end: int, tape: Floats, field: int, per_node: Floats) -> None:
    """Copy the values or a covariance off the tape, in the series' own units."""
    for lane, series in enumerate(members):
        padding = _padding(nodes.offsets, series, to_end)
        records, destination = tape[padding:], per_node[nodes.offsets[series + 1] - to_end + padding :]
        shift = nodes.units.centre[series] if field == Y else 0.0
        scale = nodes.units.y[series] if field == Y else 1 / nodes.units.w[series]
        for node in range(len(records)):
            destination[node] = shift + scale * records[node, field, lane]
