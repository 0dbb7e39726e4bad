"""Write a small saved model of each kind, and its answers, for the current version of the format.

Run `python -m tests.saved.make`. Files that exist are never written again: they stand for users' files, which
every later release must open.
"""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr

import smoothaccessor as sa
import smoothaccessor.dask
from smoothaccessor.storage.netcdf import VERSION

OF_TIME = {
    "trend": sa.Trend(breaks=["2021-04-01"], robust=True),
    "seasonal": sa.Seasonal(family="poisson"),
    "spline": sa.Spline(period="7D", pooled=True),
    "spline_adaptive": sa.Spline(adaptive=True),
    "spline_causal": sa.Spline(cutoff="9D", causal=True, lag="1D"),
    "whittaker": sa.Whittaker(quantile=0.8),
    "pspline": sa.PSpline(segments=8, quantile=0.7),
    "pspline_periodic": sa.PSpline(segments=6, period="7D", bounds=(0, None)),
    "regression_spline": sa.RegressionSpline(df=5, natural=True, family="gamma"),
    "polynomial": sa.Polynomial(degree=2, robust=True),
    "basis": sa.Basis(functions=[np.sin, np.cos]),
    "kernel": sa.Kernel(robust=True),
    "loess": sa.Loess(span="aicc"),
    "lowess": sa.Lowess(span=0.4),
    "kernel_ridge": sa.KernelRidge(),
    "kernel_ridge_landmarks": sa.KernelRidge(rank=12),
}


def models():
    rng, days = np.random.default_rng(0), np.delete(np.arange(70), slice(40, 48))
    time = pd.date_range("2021-03-01", periods=70, tz="Europe/Paris")[np.r_[days, days, 0]]
    site = pd.Categorical.from_codes(np.arange(len(time)) // len(days), ["north", "south", "short"])
    frame = pd.DataFrame(
        {"site": site, "time": time, "a": rng.random(len(time)), "w": rng.uniform(1, 2, len(time))}
    )
    frame["kind"] = rng.choice([*"pqr"], len(frame))
    mean = (
        30
        + 9 * np.sin(time.day_of_year / 8)
        + 6 * (time.day_of_week > 4)
        + 9 * frame["a"] * (frame["kind"] == "q")
    )
    frame["y"] = rng.poisson(mean) + 60 * (frame.index == 20)
    for name, smoother in OF_TIME.items():
        yield name, frame.smooth.fit(smoother, "y", x="time", by="site", weights="w")
    additive = sa.Additive(seasons=["7D"], linear=["a"], interactions=[("a", "kind")], segments=5)
    for name, smoother in ("additive", additive), ("mars", sa.Mars(degree=2)):
        yield name, frame.smooth.fit(smoother, "y", x=["time", "a", "kind"])
    for name, smoother in ("kernel_ridge", sa.KernelRidge()), ("kernel", sa.Kernel()), ("loess", sa.Loess()):
        yield f"{name}_surface", frame.smooth.fit(smoother, "y", x=["a", "w"])
    yield "dask_frame", dd.from_pandas(frame, 2).smooth.fit(sa.Spline(), "y", x="time", by="site")
    doses = pd.Index(np.logspace(-2, 3, 40), name="dose")
    yield (
        "trend_warped",
        pd.Series(np.maximum(np.arange(40) - 9 + rng.normal(size=40), 0), doses).smooth.fit(),
    )

    months = xr.date_range("1850", periods=24, freq="MS", calendar="noleap", use_cftime=True)
    coords = {"lat": [-30.0, 0, 30], "lon": [0.0, 90, 180, 270], "time": months}
    cube = xr.DataArray(np.sin(np.arange(24) / 2) + rng.normal(0, 0.3, (3, 4, 24)), coords, name="t")
    yield "dask_cube", cube.chunk(lat=2).smooth.fit(sa.Polynomial(), "time")
    yield "dataset", cube.astype("float32").to_dataset().smooth.fit(sa.Spline(period="1Y"), "time")
    yield "map", cube.isel(time=[0]).smooth.fit(sa.Kernel(bandwidth="5000km", degree=0), ["lat", "lon"])


def answers(model):
    """Return some results as columns of numbers or text."""
    smoother, at = model.smoother, sa.grid(9)
    if isinstance(smoother, sa.Additive | sa.Mars):
        time = pd.date_range("2021-03-02", periods=9, freq="8D", tz="UTC")
        at = pd.DataFrame({"time": time, "a": np.linspace(0, 1, 9), "kind": [*"pqr"] * 3})
    results = {
        "summary": model.summary(),
        "fit": model.predict(at, interval=None if smoother.causal else 0.9),
    }
    results |= {table: getattr(model, table)() for table in smoother.tables}
    columns = {}
    for question, result in results.items():
        table = result.to_dataframe() if isinstance(result, xr.Dataset) else pd.DataFrame(result)
        for name, values in table.reset_index().items():
            values = values / pd.Timedelta("1D") if values.dtype.kind == "m" else values
            is_number = values.dtype.kind in "fiu"
            columns[f"{question}.{name}"] = [
                float(f"{each:.11g}") if is_number else str(each) for each in values
            ]
    return columns


if __name__ == "__main__":
    folder = Path(__file__).parent / f"v{VERSION}"
    for name, model in models():
        if not (path := folder / f"{name}.model").exists():
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(model.compute())) + "\n")
