"""The passes of the information filter over rows, with a run in each lane.

- `smooth` runs both ways and joins the states.
- `reduce_runs` reduces each run to what it says about the states at its two ends.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..batch import Floats, Ints, frozen
from ..compiled import compiled, formula, subroutine
from ..givens import DIFFUSE
from ..lanes import LANES, Lanes, load, split_exponent, spread, store
from ..threads import parallel_map, spans
from .kalman import CERTAIN, Information, combine, predict, update
from .state_space import StateSpace

TASK_ROWS = 1 << 18
"""About how many rows one task of a thread filters."""
OPEN_ENDS = np.empty((0, 2, 5))
"""The `ends` of runs that have nothing beyond them."""
STEPS_IN_CACHE = 48
LOG_2 = math.log(2)
X, Y, W, Q = range(4)
"""The fields of a row in lanes."""


class Output(IntEnum):
    """What `smooth` returns for each row. The number is that of the results."""

    VALUE = 1
    VALUE_AND_VARIANCE = 2
    VALUE_SLOPE_CURVATURE = 3
    INFORMATION = 6
    """The weight, lag and slope weight of the forward state, then those of the backward one."""


class Setting(NamedTuple):
    """What a lane needs to know of its run."""

    per_x: Lanes
    per_w: Lanes
    per_y: Lanes
    centre: Lanes
    process_variance: Lanes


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


def share_out(work: Callable[[int, int], None], count: int, rows: int) -> None:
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
    share_out(lambda first, stop: work(runs[first * LANES : stop * LANES]), groups, int(system.offsets[-1]))


@formula
def _uniform(weight: float, level: float, slope: float) -> Information:
    return Information(spread(weight), spread(0.0), spread(level), spread(weight), spread(weight * slope))


@formula
def _observation(rows: Floats, step: int, setting: Setting) -> tuple[Lanes, Lanes, Lanes]:
    """Return the gap before a row, its weight and its y."""
    return (
        (load(rows, step + 1, X) - load(rows, step, X)) * setting.per_x,
        load(rows, step + 1, W) * setting.per_w,
        (load(rows, step + 1, Y) - setting.centre) * setting.per_y,
    )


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


@subroutine
def _fill_lanes(system: StateSpace, log_lam: Floats, runs: Ints, rows: Floats, settings: Floats) -> int:
    """Lay runs of ascending length side by side, each after the row before it. Return the greatest length.

    A shorter run repeats its last row without weight, which changes nothing.
    """
    x, y, w, units = system.x, system.y, system.w, system.units
    for lane in range(LANES):
        run = runs[min(lane, len(runs) - 1)]
        rows[0, X, lane] = x[max(system.start[run] - 1, system.origin[run])]
        settings[0, 0, lane], settings[0, 1, lane] = 1 / units.x[run], 1 / units.w[run]
        settings[0, 2, lane], settings[0, 3, lane] = 1 / units.y[run], units.centre[run]
        settings[0, 4, lane] = math.exp(-log_lam[run])
    size = system.offsets[runs[-1] + 1] - system.offsets[runs[-1]]
    for first in range(0, size, STEPS_IN_CACHE):
        for lane in range(LANES):
            run = runs[min(lane, len(runs) - 1)]
            start, length = system.start[run], system.offsets[run + 1] - system.offsets[run]
            for step in range(first, min(first + STEPS_IN_CACHE, size)):
                index, place = np.uint64(start + min(step, length - 1)), np.uint64(step + 1)
                rows[place, X, lane], rows[place, Y, lane] = x[index], y[index]
                rows[place, W, lane] = w[index] if step < length else 0.0
                if len(system.q):
                    rows[place, Q, lane] = system.q[index]
    return size


@compiled
def _smooth(system: StateSpace, log_lam: Floats, ends: Floats, runs: Ints, results: Floats) -> None:
    offsets, output = system.offsets, len(results)
    longest = offsets[runs[-1] + 1] - offsets[runs[-1]]
    varies = len(system.q) > 0
    rows, settings = np.empty((longest + 1, 3 + varies, LANES)), np.empty((1, 5, LANES))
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
            gap, weight, target = _observation(rows, step, setting)
            q = setting.process_variance * load(rows, step + 1, Q) if varies else setting.process_variance
            forward = update(predict(forward, gap, q)[0], weight, 1.0, 0.0, target)[0]
            _store_information(steps, step, forward)
        y_unit = 1.0 / setting.per_y
        for step in range(size - 1, -1, -1):
            _store_results(steps, step, backward, setting, y_unit, output)
            gap, weight, target = _observation(rows, step, setting)
            q = setting.process_variance * load(rows, step + 1, Q) if varies else setting.process_variance
            backward = predict(update(backward, weight, 1.0, 0.0, target)[0], gap, q)[0]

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
    longest = system.offsets[runs[-1] + 1] - system.offsets[runs[-1]]
    rows, settings = np.empty((longest + 1, 3, LANES)), np.empty((1, 5, LANES))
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
            (gap, weight, target), q = _observation(rows, step, setting), setting.process_variance
            by_level, on_level = update(
                predict(_with_weights(by_level, at_zero), gap, q)[0], weight, 1.0, 0.0, spread(0.0)
            )
            by_slope, on_slope = update(
                predict(_with_weights(by_slope, at_zero), gap, q)[0], weight, 1.0, 0.0, spread(0.0)
            )
            at_zero, growth = predict(at_zero, gap, q)
            at_zero, innovation = update(at_zero, weight, 1.0, 0.0, target)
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
