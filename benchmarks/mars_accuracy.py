"""Compare the test error of MARS with that of R's earth, and measure the memory of a large fit.

Run `python -m benchmarks.mars_accuracy`.
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
from sklearn import datasets as sklearn_data
from statsmodels import datasets as statsmodels_data

import smoothaccessor as sa

from .harness import in_r, rms_gap
from .workloads.mars import friedman_1

N_SPLITS = 10
TRAINING_SHARE = 0.7
DEGREES = (1, 2)
MAX_RATIO = 1.02
MAX_GB = 3


def tables() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the predictors and the response of each problem."""

    def real(name: str, response: str, *unused: str) -> tuple[np.ndarray, np.ndarray]:
        frame = getattr(statsmodels_data, name).load_pandas().data
        return frame.drop(columns=[response, *unused]).to_numpy(float), frame[response].to_numpy(float)

    wine, tumours = sklearn_data.load_wine().data, sklearn_data.load_breast_cancer().data
    return {
        "Friedman 1": sklearn_data.make_friedman1(500, noise=1, random_state=0),
        "Friedman 2": sklearn_data.make_friedman2(500, noise=125, random_state=0),
        "Friedman 3": sklearn_data.make_friedman3(500, noise=0.1, random_state=0),
        "diabetes": sklearn_data.load_diabetes(return_X_y=True),
        "wine (alcohol)": (wine[:, 1:], wine[:, 0]),
        "breast cancer (mean concavity)": (np.delete(tumours[:, :10], 6, axis=1), tumours[:, 6]),
        "anes96 (party)": real("anes96", "PID", "popul"),
        "engel (food)": real("engel", "foodexp"),
        "fair (affairs)": real("fair", "affairs"),
        "grunfeld (investment)": real("grunfeld", "invest", "firm"),
        "macrodata (unemployment)": real("macrodata", "unemp"),
    }


def splits(n_rows: int) -> np.ndarray:
    """Flag the training rows of each split."""
    rng = np.random.default_rng(0)
    return np.array([rng.permutation(n_rows) < TRAINING_SHARE * n_rows for _ in range(N_SPLITS)])


def our_errors(x: np.ndarray, y: np.ndarray, degree: int) -> np.ndarray:
    predictors = pd.DataFrame(x).add_prefix("x")
    frame, errors = predictors.assign(y=y), []
    for training in splits(len(y)):
        model = frame[training].smooth.fit(sa.Mars(degree=degree), "y", x=list(predictors))
        errors.append(rms_gap(model.predict(predictors[~training], extrapolate=True), y[~training]))
    return np.array(errors)


def earth_errors(x: np.ndarray, y: np.ndarray, degree: int) -> np.ndarray:
    expression = f"""apply(matrix(training == 1, length(y)), 2, function(rows) {{
        model <- earth(x[rows, , drop = FALSE], y[rows], degree = {degree})
        sqrt(mean((predict(model, x[!rows, , drop = FALSE]) - y[!rows])^2)) }})"""
    setup = "library(earth); x <- matrix(x, length(y), byrow = TRUE)"
    return in_r(expression, setup, x=x, y=y, training=splits(len(y)))()[1]


def geometric_mean(values: np.ndarray) -> np.ndarray:
    return np.exp(np.log(values).mean(axis=0))


def compare_errors() -> bool:
    def show(name: str, ratios: np.ndarray) -> None:
        print(f"| {name} | " + " | ".join(f"{ratio:.3f}" for ratio in ratios) + " |", flush=True)

    print("| test RMSE over earth's | degree 1 | degree 2 |\n|---|---|---|")
    rows = []
    for name, (x, y) in tables().items():
        rows.append(
            [geometric_mean(our_errors(x, y, degree) / earth_errors(x, y, degree)) for degree in DEGREES]
        )
        show(name, np.array(rows[-1]))
    overall = geometric_mean(np.array(rows))
    show("geometric mean", overall)
    return bool((overall <= MAX_RATIO).all())


def measure_memory() -> bool:
    frame, _ = friedman_1(1_000_000)
    start = time.perf_counter()
    frame.smooth.mars("y", x=list(frame.columns[:-1]), degree=2)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )
    print(f"\n1e6 x 10 at degree 2: {seconds:.1f} s, and {peak:.2f} GB at the peak of the whole process")
    return peak < MAX_GB


if __name__ == "__main__":
    sys.exit(0 if all([compare_errors(), measure_memory()]) else 1)
