"""Draw the pictures of the README and of the guide "Choosing a smoother".

Usage: python examples/choosing.py [output folder]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import smoothaccessor as sa

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "output")
folder.mkdir(parents=True, exist_ok=True)
weather = pd.read_csv(Path(__file__).parent / "data" / "nyc_weather.csv.gz", parse_dates=["time"])
newark = weather[weather["station"] == "EWR"].set_index("time")
plt.rcParams.update({"date.converter": "concise", "axes.titlesize": "medium", "legend.frameon": False})


def panels(*titles: str, **options: bool) -> list[Axes]:
    figure, axes = plt.subplots(
        1, len(titles), figsize=(10, 3), layout="constrained", squeeze=False, **options
    )
    for ax, title in zip(figure.axes, titles, strict=True):
        ax.set_title(title)
    return list(axes[0])


def points(ax: Axes, series: pd.Series) -> None:
    ax.plot(series, ".", color="0.65", markersize=3)


def save(name: str) -> None:
    plt.savefig(folder / f"{name}.png", dpi=90)
    plt.close()


weather.smooth.fit(sa.Trend(), "temp", x="time", by="station").plot(ax=panels("")[0])
save("stations")

spring = newark["temp"]["2013-04-01":"2013-04-10"]
left, right = panels("trend(): the course of the year", "spline(): ten days of it, denoised")
newark["temp"].smooth.fit(sa.Trend()).plot(ax=left)
spring.smooth.fit(sa.Spline()).plot(ax=right)
save("trend-or-denoise")

days = np.arange(0, 2000, 0.25)
wavelengths = np.geomspace(5, 200, 50)
waves = pd.DataFrame(np.cos(2 * np.pi * (days[:, None] - 1000) / wavelengths), days)
left, right = panels("How much of a wave is kept", "The weight of one observation, at day 0")
spike = pd.Series(4.0 * (days == 1000), days - 1000)
for smoother in sa.Spline(cutoff=30), sa.Kernel(bandwidth=5.6):
    left.semilogx(wavelengths, waves.smooth(method=smoother, at=[1000]).iloc[0], label=repr(smoother))
    right.plot(spike.smooth(method=smoother).loc[-30:30])
left.plot(30, 0.5, "ko")
left.set(xlabel="wavelength (days)")
left.legend()
right.set(xlabel="days")
save("cutoff-and-bandwidth")

wind = newark["wind_speed"]["2013-02-08":"2013-02-17"]
(ax,) = panels("A wind speed of 1,048 mph lies above the picture")
points(ax, wind)
for name, options in {
    "plain": {},
    "robust=True": {"robust": True},
    "quantile=0.9": {"quantile": 0.9},
}.items():
    ax.plot(wind.smooth.spline(cutoff="36h", **options), label=name)
ax.set(ylim=(-10, 70), ylabel="mph")
ax.legend(loc="upper right")
save("outliers")

daily = newark["temp"].resample("1D").mean()
gappy = daily.mask((daily.index >= "2013-06-10") & (daily.index < "2013-08-10"))
model = gappy.smooth.fit(sa.Spline(cutoff="60D"))
left, right = panels("By default a gap is bridged", 'max_gap="14D"', sharey=True)
model.plot(ax=left)
model.plot(ax=right, max_gap="14D")
save("gaps")

rng = np.random.default_rng(0)
months = pd.date_range("1950", "2024-12", freq="MS", name="year")
warming = pd.Series(
    0.9 * np.linspace(0, 1, len(months)) ** 3 + rng.normal(0, 0.15, len(months)), months, name="°C"
)
model = warming.smooth.fit(sa.Spline(cutoff="50Y"), time_unit="10Y")
left, right = panels("Simulated warming", 'derivative=1, time_unit="10Y"')
model.plot(ax=left)
model.plot(ax=right, derivative=1)
right.set_ylabel("°C per decade")
save("rates")

model = newark["temp"].smooth.fit(sa.Spline(df=8))
bands = {
    'noise="white"': {"noise": "white"},
    "the default": {},
    '"prediction"': {"interval_kind": "prediction"},
}
for ax, options in zip(panels(*bands, sharey=True), bands.values(), strict=True):
    model.plot(ax=ax, **options)
save("bands")
print(f"Saved the pictures in {folder}")
