"""The smoothers and the data that several test modules share."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import smoothaccessor as sa
import smoothaccessor.dask

CHOSEN = [
    sa.Trend(),
    sa.Seasonal(),
    sa.Additive(),
    sa.Spline(),
    sa.Whittaker(),
    sa.PSpline(),
    sa.RegressionSpline(),
    sa.Kernel(),
    sa.Loess(span="aicc"),
    sa.KernelRidge(),
    sa.Mars(),
]
GIVEN = [
    sa.Spline(df=6, robust=True),
    sa.Whittaker(lam=50, order=3),
    sa.PSpline(segments=12, lam=2),
    sa.RegressionSpline(df=6, natural=True),
    sa.Polynomial(degree=3),
    sa.Loess(span=0.5),
    sa.Lowess(span=0.4),
]
WITH_UNITS = [
    sa.Spline(cutoff=25),
    sa.Kernel(bandwidth=9, kernel="tricube", degree=2),
    sa.Basis(functions=[np.sin, np.sqrt]),
]
UNIT_FREE = CHOSEN + GIVEN
EVERY_SMOOTHER = UNIT_FREE + WITH_UNITS


def over(smoothers):
    return pytest.mark.parametrize("smoother", smoothers, ids=lambda each: repr(each).split("=(")[0])


def wave(n=60, seed=0):
    x = np.arange(float(n))
    return pd.Series(
        np.sin(x / 7) + np.random.default_rng(seed).normal(0, 0.25, n), pd.Index(x, name="x"), name="y"
    )


def sites(sizes=(60, 45, 80), seed=0):
    """Groups of unequal length, with holes and weights, in no order."""
    rng = np.random.default_rng(seed)
    waves = {f"s{number:02}": wave(size, seed + number) + number for number, size in enumerate(sizes)}
    frame = pd.concat(waves, names=["site"]).reset_index()
    frame.loc[rng.random(len(frame)) < 0.1, "y"] = np.nan
    return frame.assign(w=rng.uniform(0.5, 2, len(frame))).sample(frac=1, random_state=seed)


def computing_nothing():
    def refuse(*_, **__):
        raise AssertionError("Building a graph computed something.")

    return dask.config.set(scheduler=refuse)


def readings(seed=0, n=700):
    """Meters read at random hours, so with ties and gaps."""
    rng = np.random.default_rng(seed)
    meter = rng.integers(0, 7, n)
    hours = rng.integers(0, 200, n) + 9 * meter
    load = np.where(rng.random(n) < 0.05, np.nan, np.sin(hours / 15) + rng.normal(0, 0.2, n))
    time = pd.Timestamp("2021-01-01") + pd.to_timedelta(hours, "h")
    return pd.DataFrame({"id": np.arange(n), "meter": meter, "time": time, "load": load})


def partitioned(frame, seed=0, cuts=4):
    """Cut at random, with an empty partition, unknown divisions and an index that starts anew in each."""
    ends = np.sort(np.random.default_rng(seed).integers(0, len(frame), cuts)).tolist()
    parts = [
        frame.iloc[start:stop].reset_index(drop=True)
        for start, stop in pairwise([0, ends[0], *ends, len(frame)])
    ]
    return dd.from_map(pd.DataFrame.copy, parts, meta=frame.iloc[:0].reset_index(drop=True))
