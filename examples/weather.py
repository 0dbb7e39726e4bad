"""A year of hourly weather at New York's airports: curves for each station, a MARS model and a lazy query.

Usage: python examples/weather.py [output folder]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.dates import ConciseDateFormatter

import smoothaccessor as sa

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "output")
folder.mkdir(parents=True, exist_ok=True)
weather = pd.read_csv(Path(__file__).parent / "data" / "nyc_weather.csv.gz", parse_dates=["time"])

print("The first run compiles each method, which takes about a minute in all.\n")
weather["kernel"] = weather.smooth.kernel("temp", x="time", by="station", bandwidth="2D")
spline = weather.smooth.fit(sa.Spline(cutoff="45D"), "temp", x="time", by="station")
trend = weather.smooth("temp", x="time", by="station", at="1D", interval=0.95)
print(spline, end="\n\n")

mars = weather.smooth.fit(sa.Mars(degree=2), "humid", x=["temp", "dewp", "pressure", "station"])
print(mars, end="\n\n")

every_second = spline.predict("1s", chunks=2_000_000)
print(f"The warmest of the splines' one-second steps, in {every_second.npartitions} chunks:")
print(every_second.nlargest(1, "temp_fit").compute().to_string(index=False), end="\n\n")

weather["spline"] = spline.predict()
figure, panels = plt.subplots(3, sharex=True, sharey=True, figsize=(9, 7), layout="constrained")
for panel, (station, rows) in zip(panels, weather.groupby("station"), strict=True):
    band = trend.loc[station]
    panel.plot(rows["time"], rows["temp"], ".", color="0.7", markersize=1)
    panel.plot(rows["time"], rows["kernel"], linewidth=1, label='kernel(bandwidth="2D")')
    panel.plot(rows["time"], rows["spline"], linewidth=1.5, label='spline(cutoff="45D")')
    panel.plot(band["temp_fit"], color="black", linewidth=1.5, label="trend, with its 95% band")
    panel.fill_between(
        band.index, band["temp_lower"], band["temp_upper"], color="black", alpha=0.15, linewidth=0
    )
    panel.set(title=station, ylabel="temperature (°F)")
panels[0].legend(loc="lower center", fontsize="small", frameon=False)
panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(panels[-1].xaxis.get_major_locator()))
figure.savefig(folder / "weather.png", dpi=110)
print(f"Saved {folder / 'weather.png'}")
