"""Print the test error of `additive` beside mgcv's `gam` on public data, as a Markdown table.

The error is the root of the mean deviance of held-out rows, in five-fold cross-validation. mgcv has its
default smooths and REML. The data come with R and its MASS package. Coverage is that of 95% prediction bands.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import kl_div, rel_entr

import smoothaccessor as sa

DATA = {
    "mcycle": ("mcycle", "accel", "times", "gaussian"),
    "Boston": ("Boston", "medv", "crim nox rm age dis tax ptratio lstat", "gaussian"),
    "airquality": ("na.omit(airquality)", "Ozone", "Solar.R Wind Temp", "gamma"),
    "cpus": ("cpus", "perf", "syct mmin mmax cach chmax", "gamma"),
    "quakes, stations": ("quakes", "stations", "lat long depth mag", "poisson"),
    "quakes, depth": ("quakes", "depth", "lat long mag", "gaussian"),
    "epil": ("epil", "y", "base age trt", "poisson"),
    "Pima": (
        "transform(rbind(Pima.tr, Pima.te), y = 1 * (type == 'Yes'))",
        "y",
        "npreg glu bp bmi ped age",
        "binomial",
    ),
    "birthwt": ("transform(birthwt, race = letters[race])", "low", "age lwt race", "binomial"),
    "ChickWeight": ("transform(ChickWeight, Diet = letters[Diet])", "weight", "Time Diet", "gamma"),
}
FAMILIES = {"gaussian": "gaussian", "gamma": "Gamma(log)", "poisson": "quasipoisson", "binomial": "binomial"}
SCRIPT = """suppressMessages({{library(mgcv); library(MASS)}}); set.seed(1)
rows <- as.data.frame({data}); x <- strsplit("{x}", " ")[[1]]; rows$fold <- sample(rep_len(1:5, nrow(rows)))
terms <- sapply(x, function(name) if (is.numeric(rows[[name]])) sprintf("s(%s)", name) else name)
for (fold in 1:5) rows$mgcv[rows$fold == fold] <- predict(
    gam(reformulate(terms, "{y}"), {family}, rows[rows$fold != fold, ], method = "REML"),
    rows[rows$fold == fold, ], type = "response")
write.csv(rows, "rows.csv")"""


def error(y: pd.Series, mean: pd.Series, family: str) -> float:
    if family == "gaussian":
        return float(np.sqrt(np.mean((y - mean) ** 2)))
    if family == "binomial":
        return float(np.sqrt(2 * np.mean(rel_entr(y, mean) + rel_entr(1 - y, 1 - mean))))
    return float(np.sqrt(2 * np.mean(kl_div(y, mean) if family == "poisson" else kl_div(1, y / mean))))


def main() -> None:
    print("| data | family | rows | ours | mgcv | ratio | coverage |\n|---|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name, (data, y, x, family) in DATA.items():
        with tempfile.TemporaryDirectory() as folder:
            script = SCRIPT.format(data=data, x=x, y=y, family=FAMILIES[family])
            subprocess.run(["Rscript", "-e", script], cwd=folder, check=True, capture_output=True)
            rows = pd.read_csv(Path(folder, "rows.csv"))
        smoother = sa.Additive(family=family)  # type: ignore[arg-type]
        band = pd.concat(
            rows.drop(test.index)
            .smooth.fit(smoother, y, x=x.split())
            .predict(test[x.split()], interval=0.95, interval_kind="prediction", extrapolate=True)
            .set_axis(test.index)
            for _, test in rows.groupby("fold")
        ).sort_index()
        ours, theirs = error(rows[y], band[f"{y}_fit"], family), error(rows[y], rows["mgcv"], family)
        covered = rows[y].between(band[f"{y}_lower"], band[f"{y}_upper"]).mean()
        shown = "" if family == "binomial" else f"{covered:.0%}"
        ratios.append(ours / theirs)
        print(
            f"| {name} | {family} | {len(rows)} | {ours:.3g} | {theirs:.3g} | {ratios[-1]:.3f} | {shown} |",
            flush=True,
        )
    print(f"\nGeometric mean of the ratios: {np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    main()
