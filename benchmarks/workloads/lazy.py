"""The cost of going through dask's threads. The peer is our own eager call."""

import numpy as np
import pandas as pd
import xarray as xr

import smoothaccessor as sa

from ..harness import Contest, in_python, largest_gap, workload


@workload("dask, spline on a 256 x 256 x 365 cube", target=1 / 1.5)
def cube() -> Contest:
    array = xr.DataArray(
        np.random.default_rng(0).normal(size=(365, 256, 256)), dims=("time", "row", "column")
    )
    chunked = array.chunk(row=32).persist()
    peers = {"eager": in_python(lambda: array.smooth.spline("time", lam=1e4))}
    return Contest(lambda: chunked.smooth.spline("time", lam=1e4).compute(), peers, largest_gap, 1e-12)


@workload("dask, 2e7 queries in 100 groups", target=1 / 1.5)
def queries() -> Contest:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"group": np.arange(10**5) % 100, "x": rng.random(10**5), "y": rng.normal(size=10**5)}
    )
    model, grid = frame.smooth.fit(sa.Spline(df=9), "y", x="x", by="group"), sa.grid(200_000)
    peers = {"eager": in_python(lambda: model.predict(grid))}
    return Contest(lambda: model.predict(grid, chunks=10**6).compute()["y_fit"], peers, largest_gap, 1e-12)
