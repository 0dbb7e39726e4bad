"""Fill a cloudy cube of a vegetation index, resample it to 10 days, and write it to Zarr.

The cube is simulated. Clouds hide whole patches, and haze lowers the index where the quality flag is
marginal, so every pixel has its own holes and weights.

    python examples/vegetation_cube.py [output folder]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

import smoothaccessor  # noqa: F401

SIDE = 96
GOOD, MARGINAL, CLOUDY = range(3)


def simulated_cube() -> xr.Dataset:
    rng = np.random.default_rng(0)
    time = pd.date_range("2023-01-01", "2024-12-31", freq="2D")

    def patches(*sizes: int) -> np.ndarray:
        field = gaussian_filter(rng.normal(size=(*sizes, SIDE, SIDE)), 7, axes=(-2, -1), mode="wrap")
        return field / field.std()

    season = np.cos(2 * np.pi * (time.day_of_year.to_numpy()[:, None, None] - 190 - 15 * patches()) / 365)
    truth = 0.2 + (0.5 + 0.06 * patches()) * np.exp(2.5 * (season - 1))
    flag = np.digitize(patches(len(time)) - 0.4 * season, [-0.2, 0.3])
    haze = (flag == MARGINAL) * rng.exponential(0.2, truth.shape).clip(max=1)
    ndvi = np.where(flag == CLOUDY, np.nan, truth * (1 - haze) + rng.normal(0, 0.025, truth.shape))
    dims = ("time", "y", "x")
    return xr.Dataset(
        {
            "ndvi": (dims, ndvi.astype("float32"), {"long_name": "simulated vegetation index"}),
            "flag": (dims, flag.astype("int8")),
            "truth": (dims, truth),
        },
        coords={"time": time},
    )


def draw(cube: xr.Dataset, filled: xr.DataArray) -> Figure:
    figure = Figure(figsize=(11, 7), layout="constrained")
    panels = figure.subplot_mosaic([["observed", "filled", "true"], ["pixel"] * 3])
    day = filled["time"].to_index()[15]
    for name, field in {"observed": cube["ndvi"], "filled": filled, "true": cube["truth"]}.items():
        image = panels[name].imshow(field.sel(time=day), vmin=0.2, vmax=0.8, cmap="YlGn")
        panels[name].set(title=f"{name}, {day:%d %B %Y}", xticks=[], yticks=[], facecolor="0.75")
    figure.colorbar(image, ax=panels["true"])

    pixel, panel = cube.isel(y=40, x=40), panels["pixel"]
    for flag, label, colour in (GOOD, "good", "0.2"), (MARGINAL, "marginal", "tab:orange"):
        panel.plot(pixel["time"], pixel["ndvi"].where(pixel["flag"] == flag), ".", color=colour, label=label)
    panel.plot(pixel["time"], pixel["truth"], ":", color="0.4", label="true")
    panel.plot(filled["time"], filled.isel(y=40, x=40), color="tab:green", label="filled, every 10 days")
    panel.set(title="One pixel", ylabel="vegetation index (simulated)")
    panel.legend()
    return figure


def main(folder: Path) -> None:
    cube = simulated_cube()
    lazy = cube.chunk(y=32)
    quality = xr.where(lazy["flag"] == GOOD, 1.0, 0.1)
    filled = lazy["ndvi"].smooth.whittaker(
        "time", cutoff="80D", weights=quality, at="10D", extrapolate="nearest"
    )

    folder.mkdir(parents=True, exist_ok=True)
    store = folder / "vegetation_cube.zarr"
    filled.to_zarr(store, mode="w", consolidated=False)  # Only now is anything computed.
    filled = xr.open_zarr(store, consolidated=False)["ndvi"].load()

    for name, values in {"observed": cube["ndvi"], "filled": filled}.items():
        error = ((values - cube["truth"]) ** 2).mean().item() ** 0.5
        print(f"{name}: {values.isnull().mean().item():.0%} missing, RMS error {error:.3f}")
    draw(cube, filled).savefig(folder / "vegetation_cube.png", dpi=110)
    print(f"Saved {store} and {folder / 'vegetation_cube.png'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "output"))
