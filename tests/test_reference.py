"""Stored results of R, statsmodels, SciPy and scikit-learn; see reference/README.md."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import smoothaccessor  # noqa: F401

FOLDER = Path(__file__).parent / "reference"
CASES = json.loads((FOLDER / "cases.json").read_text())
VARIANTS = {
    "step": ("regression_spline", {"degree": 0}),
    "piecewise": ("regression_spline", {"continuity": -1}),
    "natural_spline": ("regression_spline", {"natural": True}),
    "kernel_ridge": ("kernel_ridge", {"center": False}),
}


def table(case):
    return pd.read_csv(FOLDER / "data" / f"{case['data']}.csv", dtype=str).astype(float)


def model_of(case, data):
    method, extra = VARIANTS.get(case["method"], (case["method"], {}))
    settings = case["params"] | extra
    if method == "regression_spline" and "df" in settings:
        settings["df"] += 1  # R leaves out the intercept.
    if method == "mars":
        spans = {name: settings[name] or None for name in ("minspan", "endspan")}
        settings = {
            "degree": settings["degree"],
            "penalty": settings["penalty"],
            "max_terms": settings["nk"],
            **spans,
        }
    return data.smooth.fit(method, case["y"], x=case["x"], weights=case["weights"], **settings)


def tolerance(case, quantity):
    # dpill bins its data, and R approximates the traces behind loess's residual scale.
    if case["params"].get("bandwidth") == "plugin" or (
        case["method"] == "loess" and quantity in ("se", "sigma")
    ):
        return 0.03
    return case["rtol_each"].get(quantity, case["rtol"])


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["method"] != "mars"], ids=lambda case: case["id"]
)
def test_stored_values(case):
    data = table(case)
    model, y = model_of(case, data), data[case["y"]]
    at = (
        None
        if case["at"] is None
        else pd.DataFrame(np.reshape(case["at"], (-1, len(case["x"]))), columns=case["x"])
    )
    ours = {
        name: lambda name=name: model.summary()[name]
        for name in ("df", "lam", "bandwidth", "sigma", "rss", "gcv")
    }
    ours["fit"] = lambda: model.predict(at, extrapolate=True)
    ours["deriv1"] = lambda: model.predict(at, extrapolate=True, derivative=1)
    ours["se"] = lambda: model.predict(at, extrapolate=True, interval=0.9, noise="white")[f"{y.name}_se"]
    for quantity in ours.keys() & case["expect"].keys():
        expected = np.array(case["expect"][quantity], float)
        scale = y.max() - y.min() if quantity == "fit" else np.nanmax(np.abs(expected))
        np.testing.assert_allclose(
            ours[quantity](), expected, rtol=0, atol=tolerance(case, quantity) * scale, err_msg=quantity
        )


def test_mars_errs_no_more_than_earth_on_unseen_rows():
    ratios = []
    for case in (case for case in CASES if "test_rmse" in case["expect"]):
        data = table(case).dropna(subset=[*case["x"], case["y"]])
        unseen = data[data["train"] == 0]
        errors = (
            model_of(case, data[data["train"] == 1]).predict(unseen, extrapolate=True) - unseen[case["y"]]
        )
        ratios.append(np.sqrt(np.mean(errors.to_numpy() ** 2)) / case["expect"]["test_rmse"])
    # Two sound searches pick different knots, so only the average must be close.
    assert np.exp(np.log(ratios).mean()) < 1.03
    assert max(ratios) < 1.25


def test_mars_fits_its_own_rows_about_as_earth_does():
    gcv_ratios = []
    for case in (case for case in CASES if case["method"] == "mars"):
        data, expected = table(case).dropna(subset=[*case["x"], case["y"]]), case["expect"]
        model = model_of(case, data)
        summary, at = model.summary().iloc[0], case["at"]
        distance = np.sqrt(np.mean((model.predict(at, extrapolate=True) - expected["fit"]) ** 2))
        # Two sound searches pick different knots, which moves the curve by less than the noise.
        assert distance < np.sqrt(expected["rss"] / len(data)), case["id"]
        assert summary["r2"] > expected["rsq"] - 0.03, case["id"]
        assert abs(summary["terms"] - len(expected["terms"])) <= 5, case["id"]
        gcv_ratios.append(summary["gcv"] / expected["gcv"])
    assert np.exp(np.log(gcv_ratios).mean()) < 1.02


def test_a_search_goes_on_below_its_usual_range():
    co2 = table({"data": "co2"}).set_index("time")["co2"]
    x, y, second = co2.index.to_numpy(), co2.to_numpy(), np.diff(np.eye(len(co2)), 2, axis=0)
    step = np.diff(x).mean()
    overlap = step * (4 * np.eye(len(x) - 2) + np.eye(len(x) - 2, k=1) + np.eye(len(x) - 2, k=-1)) / 6
    roughness, axes = np.linalg.eigh(second.T @ np.linalg.solve(overlap, second) / step**2)
    lams = np.geomspace(1e-8, 1e-3, 2000)
    damped = 1 - 1 / (1 + lams[:, None] * roughness[2:])
    reml = (len(x) - 2) * np.log(damped @ (axes.T @ y)[2:] ** 2) - np.log(damped).sum(axis=1)
    assert co2.smooth.fit("spline").summary()["lam"].iloc[0] == pytest.approx(lams[reml.argmin()], rel=0.01)
