"""The three passes of the filter over rows, each in lanes.

- `likelihood` runs forward only, with a lam in each lane.
- `smooth` runs both ways and joins the states, with a run in each lane.
- `reduce_runs` reduces each run to what it says about the states at its two ends, with a run in each lane.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..batch import Floats, Ints, frozen
from ..compiled import compiled
from ..givens import DIFFUSE
from ..lanes import LANES, Lanes, formula, load, split_exponent, spread, store
from ..threads import parallel_map, spans
from .kalman import CERTAIN, Information, Transition, combine, step_backward, step_forward, update
from .state_space import StateSpace

TASK_ROWS = 1 << 18
"""About how many rows one task of a thread filters."""
OPEN_ENDS = np.empty((0, 2, 5))
"""The `ends` of runs that have nothing beyond them."""
LOG_2 = math.log(2)


class Output(IntEnum):
    """What `smooth` returns for each row. The number is that of the results."""

    VALUE = 1
    VALUE_AND_VARIANCE = 2
    VALUE_SLOPE_CURVATURE = 3
    INFORMATION = 6
    """The weight, lag and slope weight of the forward state, then those of the backward one."""


class Row(NamedTuple):
    x: Lanes
    y: Lanes
    w: Lanes
    carry: Lanes


class Setting(NamedTuple):
    """What a lane needs to know of its run."""

    per_x: Lanes
    per_w: Lanes
    per_y: Lanes
    centre: Lanes
    process_variance: Lanes


def likelihood(system: StateSpace, log_lam: Floats) -> tuple[Floats, Floats]:
    """Return the least penalised cost and the log determinant of REML, for a row of lams for each run."""
    cost, log_det = np.empty(log_lam.shape), np.empty(log_lam.shape)
    log_lam, groups_per_run = frozen(log_lam), -(-log_lam.shape[1] // LANES)
    _share_out(
        lambda first, stop: _likelihood(system, log_lam, first, stop, cost, log_det),
        len(log_lam) * groups_per_run,
        int(system.offsets[-1]) * groups_per_run,
    )
    return cost, log_det


def smooth(system: StateSpace, log_lam: Floats, ends: Floats, output: Output) -> Floats:
    """Return results of shape (output, rows). Values are in y's own units, all else in the system's.

    `ends` holds the forward and the backward state that enter each run.
    """
    log_lam, results = frozen(log_lam), np.empty((output, system.offsets[-1]))
    _share_out_runs(lambda runs: _smooth(system, log_lam, ends, runs, results), system)
    return results


def reduce_runs(system: StateSpace, log_lam: Floats) -> Floats:
    """Filter each run from an unknown state (f, g), and return an array of shape (runs, 5, 5).

    Its rows are: the information about that state; the information at the run's end if that state is zero;
    the same for y = 0 and f = 1; the same for g = 1; and the least cost with the log determinant.
    """
    log_lam, results = frozen(log_lam), np.empty((len(log_lam), 5, 5))
    _share_out_runs(lambda runs: _reduce_runs(system, log_lam, runs, results), system)
    return results


def _share_out(work: Callable[[int, int], None], count: int, rows: int) -> None:
    """Do `work(first, stop)` for all of `range(count)`, in tasks if that means many rows."""
    if rows <= TASK_ROWS:
        work(0, count)
    else:
        parallel_map(
            lambda span: work(span.start, span.stop), spans(count, max(count * TASK_ROWS // rows, 1))
        )


def _share_out_runs(work: Callable[[Ints], None], system: StateSpace) -> None:
    """Deal out the runs in order of length, so that those in neighbouring lanes finish together."""
    runs = system.sizes.argsort(kind="stable") if len(system.start) > 1 else np.zeros(1, np.int64)
    groups = -(-len(runs) // LANES)
    _share_out(lambda first, stop: work(runs[first * LANES : stop * LANES]), groups, int(system.offsets[-1]))


@formula
def _uniform(weight: float, level: float, slope: float) -> Information:
    return Information(spread(weight), spread(0.0), spread(level), spread(weight), spread(weight * slope))


@formula
def _transition(previous: Row, row: Row, setting: Setting, correlated: bool) -> Transition:
    target = row.y - setting.centre
    if correlated:
        target = target - row.carry * (previous.y - setting.centre)
    return Transition(
        (row.x - previous.x) * setting.per_x, row.w * setting.per_w, row.carry, target * setting.per_y
    )


@formula
def _load_row(rows: Floats, step: int) -> Row:
    return Row(load(rows, step, 0), load(rows, step, 1), load(rows, step, 2), load(rows, step, 3))


@formula
def _load_five(array: Floats, row: int) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    return (
        load(array, row, 0),
        load(array, row, 1),
        load(array, row, 2),
        load(array, row, 3),
        load(array, row, 4),
    )


@formula
def _store_information(array: Floats, row: int, state: Information) -> None:
    store(array, row, 0, state.weight)
    store(array, row, 1, state.lag)
    store(array, row, 2, state.level)
    store(array, row, 3, state.slope_weight)
    store(array, row, 4, state.slope_moment)


@compiled
def _likelihood(
    system: StateSpace, log_lam: Floats, first: int, stop: int, cost: Floats, log_det: Floats
) -> None:
    x, y, w, carry, units = system.x, system.y, system.w, system.carry, system.units
    correlated, count = len(carry) > 0, log_lam.shape[1]
    groups_per_run = (count + LANES - 1) // LANES
    scratch = np.empty((1, 3, LANES))
    for group in range(first, stop):
        run, column = group // groups_per_run, group % groups_per_run * LANES
        for lane in range(LANES):
            scratch[0, 0, lane] = math.exp(-log_lam[run, min(column + lane, count - 1)])
        per_x, per_w, per_y = spread(1 / units.x[run]), spread(1 / units.w[run]), spread(1 / units.y[run])
        setting = Setting(per_x, per_w, per_y, spread(units.centre[run]), load(scratch, 0, 0))

        start = system.start[run]
        size = system.offsets[run + 1] - system.offsets[run]
        state = _uniform(DIFFUSE, 0.0, 0.0)
        total, mantissa, exponent = spread(0.0), spread(1.0), spread(0.0)
        previous = Row(spread(x[start]), spread(0.0), spread(0.0), spread(0.0))
        for index in range(np.uint64(start), np.uint64(start + size)):
            if w[index] > 0:
                carried = carry[index] if correlated else 0.0
                row = Row(spread(x[index]), spread(y[index]), spread(w[index]), spread(carried))
                transition = _transition(previous, row, setting, correlated)
                state, growth, innovation = step_forward(
                    state, transition, setting.process_variance, correlated
                )
                total = total + innovation.weight * innovation.size * innovation.size
                mantissa, power = split_exponent(mantissa * growth)
                exponent, previous = exponent + power, row

        store(scratch, 0, 0, total)
        store(scratch, 0, 1, mantissa * state.weight * state.slope_weight)
        store(scratch, 0, 2, exponent)
        for lane in range(min(LANES, count - column)):
            cost[run, column + lane] = scratch[0, 0, lane]
            log_det[run, column + lane] = math.log(scratch[0, 1, lane]) + LOG_2 * scratch[0, 2, lane]


@compiled
def _fill_lanes(system: StateSpace, log_lam: Floats, runs: Ints, rows: Floats, settings: Floats) -> int:
    """Lay runs of ascending length side by side, each after the row before it. Return the greatest length.

    A shorter run repeats its last row without weight, which changes nothing.
    """
    x, y, w, carry, units = system.x, system.y, system.w, system.carry, system.units
    starts, lasts = np.empty(LANES, np.uint64), np.empty(LANES, np.uint64)
    size = 0
    for lane in range(LANES):
        run = runs[min(lane, len(runs) - 1)]
        size = system.offsets[run + 1] - system.offsets[run]
        starts[lane], lasts[lane] = system.start[run], system.start[run] + size - 1
        before = max(system.start[run] - 1, system.origin[run])
        rows[0, 0, lane], rows[0, 1, lane] = x[before], y[before]
        settings[0, 0, lane], settings[0, 1, lane] = 1 / units.x[run], 1 / units.w[run]
        settings[0, 2, lane], settings[0, 3, lane] = 1 / units.y[run], units.centre[run]
        settings[0, 4, lane] = math.exp(-log_lam[run])
    for step in range(size):
        for lane in range(LANES):
            wanted = starts[lane] + np.uint64(step)
            index = min(wanted, lasts[lane])
            rows[step + 1, 0, lane], rows[step + 1, 1, lane] = x[index], y[index]
            rows[step + 1, 2, lane] = w[index] if index == wanted else 0.0
            if len(carry):
                rows[step + 1, 3, lane] = carry[index]
            if len(system.q):
                rows[step + 1, 4, lane] = system.q[index]
    return size


@compiled
def _smooth(system: StateSpace, log_lam: Floats, ends: Floats, runs: Ints, results: Floats) -> None:
    offsets, correlated, output = system.offsets, len(system.carry) > 0, len(results)
    longest = offsets[runs[-1] + 1] - offsets[runs[-1]]
    varies = len(system.q) > 0
    rows, settings = np.empty((longest + 1, 4 + varies, LANES)), np.empty((1, 5, LANES))
    # Each step's forward state is later overwritten by its results.
    steps, entering = np.empty((longest, 6, LANES)), np.empty((2, 5, LANES))
    for first in range(0, len(runs), LANES):
        group = runs[first : first + LANES]
        size = _fill_lanes(system, log_lam, group, rows, settings)
        setting = Setting(*_load_five(settings, 0))
        forward = backward = _uniform(DIFFUSE, 0.0, 0.0)
        if len(ends):
            for lane in range(LANES):
                for field in range(5):
                    entering[0, field, lane] = ends[group[min(lane, len(group) - 1)], 0, field]
                    entering[1, field, lane] = ends[group[min(lane, len(group) - 1)], 1, field]
            forward, backward = Information(*_load_five(entering, 0)), Information(*_load_five(entering, 1))

        for step in range(size):
            transition = _transition(_load_row(rows, step), _load_row(rows, step + 1), setting, correlated)
            q = setting.process_variance * load(rows, step + 1, 4) if varies else setting.process_variance
            forward = step_forward(forward, transition, q, correlated)[0]
            _store_information(steps, step, forward)
        y_unit = 1.0 / setting.per_y
        for step in range(size - 1, -1, -1):
            _store_results(steps, step, backward, setting, y_unit, output)
            transition = _transition(_load_row(rows, step), _load_row(rows, step + 1), setting, correlated)
            q = setting.process_variance * load(rows, step + 1, 4) if varies else setting.process_variance
            backward = step_backward(backward, transition, q, correlated)

        for field in range(output):
            for lane in range(len(group)):
                written = results[field, offsets[group[lane]] : offsets[group[lane] + 1]]
                for step in range(len(written)):
                    written[step] = steps[step, field, lane]


@formula
def _store_results(
    steps: Floats, step: int, backward: Information, setting: Setting, y_unit: Lanes, output: int
) -> None:
    forward = Information(*_load_five(steps, step))
    if output == Output.INFORMATION:
        store(steps, step, 2, forward.slope_weight)
        store(steps, step, 3, backward.weight)
        store(steps, step, 4, backward.lag)
        store(steps, step, 5, backward.slope_weight)
        return
    value, slope, curvature, variance = combine(forward, backward, setting.process_variance)
    store(steps, step, 0, setting.centre + y_unit * value)
    if output == Output.VALUE_AND_VARIANCE:
        store(steps, step, 1, variance)
    elif output == Output.VALUE_SLOPE_CURVATURE:
        store(steps, step, 1, slope)
        store(steps, step, 2, curvature)


@compiled
def _reduce_runs(system: StateSpace, log_lam: Floats, runs: Ints, results: Floats) -> None:
    correlated = len(system.carry) > 0
    longest = system.offsets[runs[-1] + 1] - system.offsets[runs[-1]]
    rows, settings = np.empty((longest + 1, 4, LANES)), np.empty((1, 5, LANES))
    found = np.empty((5, 5, LANES))
    for first in range(0, len(runs), LANES):
        group = runs[first : first + LANES]
        size = _fill_lanes(system, log_lam, group, rows, settings)
        setting = Setting(*_load_five(settings, 0))

        # The filter is linear in the state that it starts from, so three pinned starts stand for all.
        at_zero, by_level = _uniform(CERTAIN, 0.0, 0.0), _uniform(CERTAIN, 1.0, 0.0)
        by_slope, about_start = _uniform(CERTAIN, 0.0, 1.0), _uniform(DIFFUSE, 0.0, 0.0)
        total, mantissa, exponent = spread(0.0), spread(CERTAIN**-2), spread(0.0)
        for step in range(size):
            transition = _transition(_load_row(rows, step), _load_row(rows, step + 1), setting, correlated)
            silent = Transition(transition.gap, transition.weight, transition.carry, spread(0.0))
            by_level, _, on_level = step_forward(
                _with_weights(by_level, at_zero), silent, setting.process_variance, correlated
            )
            by_slope, _, on_slope = step_forward(
                _with_weights(by_slope, at_zero), silent, setting.process_variance, correlated
            )
            at_zero, growth, innovation = step_forward(
                at_zero, transition, setting.process_variance, correlated
            )
            about_start, rest = update(
                about_start, innovation.weight, on_level.size, on_slope.size, 0.0 - innovation.size
            )
            total = total + rest.weight * rest.size * rest.size
            mantissa, power = split_exponent(mantissa * growth)
            exponent = exponent + power

        _store_information(found, 0, about_start)
        _store_information(found, 1, at_zero)
        _store_information(found, 2, by_level)
        _store_information(found, 3, by_slope)
        store(found, 4, 0, total)
        store(found, 4, 1, mantissa)
        store(found, 4, 2, exponent)
        for lane in range(len(group)):
            found[4, 1, lane] = math.log(found[4, 1, lane]) + LOG_2 * found[4, 2, lane]
            for row in range(5):
                for field in range(5):
                    results[group[lane], row, field] = found[row, field, lane]


@formula
def _with_weights(state: Information, twin: Information) -> Information:
    """Take the parts that do not depend on y from an equal twin, so that they are computed only once."""
    return Information(twin.weight, twin.lag, state.level, twin.slope_weight, state.slope_moment)
