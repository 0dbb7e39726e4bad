"""Seasonal decomposition."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

import smoothaccessor  # noqa: F401

from ..harness import Contest, best_time, in_r, rms_gap, workload

NOISE = 0.3


def contest(
    times: pd.DatetimeIndex, groups: int, seasons: dict[str, float], peer: str, call: str, tolerance: float
) -> Contest:
    """`seasons` gives the rows in each period. Peers are timed on a sample of the groups."""
    rng, rows, sample = np.random.default_rng(0), np.arange(len(times)), min(groups, 100)
    waves: Sequence[np.ndarray] = [
        np.sin(2 * np.pi * (rows / period + rng.random((groups, 1))))
        for period in (*seasons.values(), 2 * len(rows))
    ]
    truth = np.sum(waves, axis=0)
    y = truth + rng.normal(0, NOISE, truth.shape)
    frame = pd.DataFrame(
        {"group": np.arange(groups).repeat(len(rows)), "time": np.tile(times, groups), "y": y.ravel()}
    )
    in_loop = in_r(
        f"apply(matrix(y, {len(rows)}), 2, function(y) {call})",
        "suppressMessages(library(forecast))",
        y=y[:sample],
    )

    def stl_rs() -> tuple[float, None]:
        from stl_rs import mstl_decompose

        periods = [round(period) for period in seasons.values()]
        return best_time(lambda: [mstl_decompose(each, periods) for each in y[:sample]])[
            0
        ] * groups / sample, None

    return Contest(
        lambda: frame.smooth.decompose("y", x="time", by="group", seasons=list(seasons)),
        {peer: lambda: (in_loop()[0] * groups / sample, None), "stl-rs mstl_decompose": stl_rs},
        lambda ours, _: rms_gap(ours["y_trend"] + ours["y_season"], truth),
        tolerance,
    )


@workload("decompose, 10,000 groups x 240 months", target=2)
def months() -> Contest:
    call = "stl(ts(y, frequency = 12), 11)$time.series"
    return contest(
        pd.date_range("2000", periods=240, freq="MS"), 10_000, {"1Y": 12}, "R stl in a loop", call, 0.08
    )


@workload("decompose, 1,000 groups x 1,461 days, week and year", target=5)
def days() -> Contest:
    call = "mstl(msts(y, c(7, 365)))"
    return contest(
        pd.date_range("2020", periods=1461), 1000, {"7D": 7, "1Y": 365.25}, "R mstl in a loop", call, 0.04
    )


@workload("decompose, 3 years of hours, day and week", target=3)
def hours() -> Contest:
    times = pd.date_range("2021", periods=3 * 8760, freq="h")
    return contest(times, 1, {"1D": 24, "7D": 168}, "R mstl", "mstl(msts(y, c(24, 168)))", 0.02)
