"""The Whittaker smoother against its normal equations, solved densely or with many digits."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from statsmodels.tsa.filters.hp_filter import hpfilter

import smoothaccessor as sa
from smoothaccessor.smoothers.batch import Batch, Points

every_order = pytest.mark.parametrize("order", [1, 2, 3])
DENSE = 1e-9
"""Normal equations with a moderate lam keep at least this much."""


def wave(n, seed=0):
    return np.sin(np.arange(n) * 9 / n) + np.random.default_rng(seed).normal(0, 0.3, n)


def untidy(n_steps=50, n_rows=80, seed=1):
    """Rows with ties, absent steps and weights."""
    rng = np.random.default_rng(seed)
    x = np.sort(np.r_[0, n_steps - 1, rng.integers(0, n_steps, n_rows - 2)])
    return pd.DataFrame(
        {"x": x, "y": np.sin(x / 6) + rng.normal(0, 0.3, n_rows), "w": rng.uniform(1, 9, n_rows)}
    )


def fit(frame, **settings):
    return frame.smooth.fit(sa.Whittaker(**settings), "y", x="x", weights="w")


def posterior(frame, lam, order, margin=0):
    """Return the mean and covariance at each step, with `margin` more steps at both ends."""
    identity = np.eye(frame.x.max() + 1 + 2 * margin)
    design, differences = identity[frame.x + margin], np.diff(identity, order, axis=0)
    covariance = np.linalg.inv(design.T * frame.w.to_numpy() @ design + lam * differences.T @ differences)
    return covariance @ design.T @ (frame.w * frame.y).to_numpy(), covariance


def criterion(frame, rule, lam, order):
    mean, covariance = posterior(frame, lam, order)
    n, leverage = len(frame), frame.w * np.diag(covariance)[frame.x]
    squares = frame.w * (frame.y - mean[frame.x]) ** 2
    if rule == "reml":
        misfit = squares.sum() + lam * (np.diff(mean, order) ** 2).sum()
        return (
            (n - order) * np.log(misfit)
            - np.linalg.slogdet(covariance)[1]
            - (len(mean) - order) * np.log(lam)
        )
    return n * np.log((squares / (1 - (leverage if rule == "cv" else leverage.mean())) ** 2).sum())


def best_lam(score):
    grid = np.linspace(-3, 16, 39)
    start = grid[np.argmin([score(np.exp(each)) for each in grid])]
    return np.exp(minimize_scalar(lambda each: score(np.exp(each)), bounds=(start - 0.5, start + 0.5)).x)


def precise(y, w, lam, order):
    """Solve the banded normal equations with 100 digits."""
    with mpmath.workdps(100):
        n, stencil = len(y), [int(each) for each in np.diff(np.eye(order + 1), order, axis=0)[0]]
        band = [[mpmath.mpf(weight)] + [mpmath.mpf(0)] * order for weight in w]
        right = [mpmath.mpf(weight) * value for weight, value in zip(w, y, strict=True)]
        for start in range(n - order):
            for row, column in zip(*np.triu_indices(order + 1), strict=True):
                band[start + row][column - row] += mpmath.mpf(lam) * stencil[row] * stencil[column]
        for row in range(n):
            for below in range(1, min(order + 1, n - row)):
                ratio = band[row][below] / band[row][0]
                right[row + below] -= ratio * right[row]
                for column in range(below, order + 1):
                    band[row + below][column - below] -= ratio * band[row][column]
        for row in reversed(range(n)):
            known = sum(band[row][ahead] * right[row + ahead] for ahead in range(1, min(order + 1, n - row)))
            right[row] = (right[row] - known) / band[row][0]
        return np.array(right, float)


def test_it_is_the_hodrick_prescott_filter_over_several_segments():
    y = wave(5000).cumsum()
    assert_allclose(pd.Series(y).smooth.whittaker(lam=1600), hpfilter(y, 1600)[1], atol=DENSE * np.ptp(y))


@every_order
@pytest.mark.parametrize("lam", [1e-12, 1e-3, 1e6, 1e18, 1e30])
def test_any_lam_keeps_its_digits_across_long_holes_and_wild_weights(order, lam):
    y, w = wave(300), 10 ** np.random.default_rng(2).uniform(-5, 5, 300)
    w[:20] = w[100:170] = w[200:230:2] = w[-40:] = 0
    got = pd.Series(y).smooth.whittaker(lam=lam, order=order, weights=w, extrapolate=True)
    expected = precise(y, w, lam, order)
    assert_allclose(got, expected, atol=1e-11 * np.abs(expected).max())  # Rounding, carried through 70 holes.


@every_order
def test_no_penalty_interpolates_with_a_df_for_each_observation(order):
    y = pd.Series(wave(40)).mask(lambda values: values.index % 5 == 2)
    model = y.smooth.fit(sa.Whittaker(lam=0, order=order))
    assert_allclose(model.predict(), precise(y.fillna(0), y.notna() * 1.0, 1e-40, order), atol=DENSE)
    assert model.summary().df.item() == pytest.approx(
        32, abs=1e-6
    )  # Variances of 1e22 stand beside those of 1.


@every_order
def test_values_derivatives_and_variances_with_ties_and_absent_steps(order):
    frame, step, margin = untidy(), 0.25, 4
    mean, covariance = posterior(frame, 30, order, margin)
    w = frame.w.to_numpy()
    batch = Batch(frame.x.to_numpy() * step, np.array([0, len(frame)]), frame.y.to_numpy(), w, w)
    curve = sa.Whittaker(lam=30, order=order).fit(batch)
    everywhere = np.eye(len(mean))
    nodes, inner = everywhere[margin:-margin], np.arange(50.0)
    bends = np.diff(nodes, 2, axis=0) / step**2
    for places, derivative, stencils in [
        (np.arange(-margin, 50.0 + margin), 0, everywhere),
        (inner[:-1] + 0.3, 0, 0.7 * nodes[:-1] + 0.3 * nodes[1:]),
        (inner[:-1] + 0.3, 1, np.diff(nodes, axis=0) / step),
        (inner, 1, np.gradient(nodes, step, axis=0, edge_order=2)),
        (inner[1:-1] - 0.3, 2, bends),
    ]:
        points = Points(places * step, np.array([0, len(places)]))
        assert_allclose(curve.evaluate(points, derivative), stencils @ mean, atol=DENSE)
        assert_allclose(
            curve.variance(points, derivative), np.diag(stencils @ covariance @ stencils.T), rtol=DENSE
        )
    assert_allclose(curve.df(), w @ np.diag(covariance)[frame.x + margin], rtol=DENSE)


@every_order
@pytest.mark.parametrize("rule", ["reml", "gcv", "cv"])
def test_a_chosen_lam_minimises_its_criterion(order, rule):
    frame = untidy()
    expected = best_lam(lambda lam: criterion(frame, rule, lam, order))
    assert fit(frame, lam=rule, order=order).summary().lam.item() == pytest.approx(
        expected, rel=0.01
    )  # As promised.


def test_a_pooled_lam_minimises_the_summed_criterion():
    frames = [
        untidy(seed=seed).assign(y=lambda rows, unit=unit: rows.y * unit) for seed, unit in [(1, 1), (2, 1e4)]
    ]
    stacked = pd.concat(frames, keys=["a", "b"], names=["group", None]).reset_index()
    model = stacked.smooth.fit(sa.Whittaker(pooled=True), "y", x="x", by="group", weights="w")
    expected = best_lam(lambda lam: sum(criterion(frame, "reml", lam, 2) for frame in frames))
    assert_allclose(model.summary().lam, expected, rtol=0.01)


@every_order
@pytest.mark.parametrize("df", [3, 7.5, 900])
def test_the_asked_df_is_met_over_several_segments(order, df):
    summary = pd.Series(wave(4500)).smooth.fit(sa.Whittaker(df=df, order=order)).summary()
    assert summary.df.item() == pytest.approx(df, rel=1e-4)  # The precision of the search.


@every_order
@pytest.mark.parametrize("every", [1, 2])
def test_the_cutoff_is_the_wavelength_that_is_halved(order, every):
    days = np.arange(2001)
    swell = pd.Series(np.cos(days * 2 * np.pi / 100), pd.date_range("2020", periods=len(days)))
    model = swell.where(days % every == 0).smooth.fit(
        sa.Whittaker(cutoff="100D", order=order), weights=days * 0 + 7
    )
    assert model.predict().iloc[1000] == pytest.approx(0.5, abs=1e-3)  # Holes alias a little.
    assert abs(model.summary().cutoff.item() - pd.Timedelta("100D")) < pd.Timedelta("1s")


CALENDARS = {
    "months": pd.date_range("1990-01", periods=200, freq="MS"),
    "quarters": pd.date_range("1970-01", periods=200, freq="QE"),
    "years": pd.date_range("1800", periods=200, freq="YS"),
    "days across daylight saving": pd.date_range("2024-03-20", periods=250, tz="Europe/Paris"),
    "8-day composites": pd.DatetimeIndex(
        [day for year in range(2018, 2023) for day in pd.date_range(str(year), periods=46, freq="8D")]
    ),
    "tenths far from zero": pd.Index(1.7e9 + 0.1 * np.arange(200)),
}


@pytest.mark.parametrize("index", CALENDARS.values(), ids=CALENDARS)
@pytest.mark.parametrize("share_kept", [1, 0.7, 0.25])
def test_calendars_are_even_and_an_absent_row_is_a_missing_value(index, share_kept):
    y, kept = wave(len(index)), np.random.default_rng(3).random(len(index)) < share_kept
    kept[70:130] = share_kept == 1
    expected = pd.Series(np.where(kept, y, np.nan)).smooth.whittaker(lam=50)[kept]
    assert_allclose(pd.Series(y, index)[kept].smooth.whittaker(lam=50), expected, atol=DENSE)


def test_a_weekend_is_two_absent_days():
    prices = pd.Series(wave(60), pd.bdate_range("2024-01-03", periods=60))
    expected = prices.asfreq("D").smooth.whittaker(lam=20)[prices.index]
    assert_allclose(prices.smooth.whittaker(lam=20), expected, atol=DENSE)


def test_a_given_step_snaps_x():
    frame = untidy()
    jitter = np.r_[0, np.random.default_rng(4).uniform(0, 0.45, len(frame) - 1)]
    shaken = frame.assign(x=frame.x + jitter * np.where(frame.x > 0, (-1) ** frame.x, 1))
    centres = shaken.x.groupby(frame.x).mean()
    got = fit(shaken, lam=5, step=1).predict(centres.to_numpy())
    assert_allclose(got, posterior(frame, 5, 2)[0][centres.index], atol=DENSE)


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (np.random.default_rng(5).random(40), {}, "step=.*spline"),
        (1.3 ** np.arange(40), {}, "step=.*spline"),
        (np.r_[0:39, 1e12], {}, "memory.*step=.*spline"),
        (np.arange(40.0), {"step": 1e-30}, "memory"),
    ],
)
def test_x_without_a_usable_grid_is_refused(x, settings, message):
    with pytest.raises(ValueError, match=message):
        pd.Series(wave(40), x).smooth.whittaker(**settings)


@every_order
def test_tiny_odd_groups_are_snapped_and_stop_nobody(order):
    groups = {"far": [0, 1, 2, 1e12], "odd": [0, 1, 1 + 2**0.5, np.pi, 7.77, 8.3], "regular": list(range(30))}
    frame = pd.DataFrame([(name, x) for name, own in groups.items() for x in own], columns=["group", "x"])
    model = frame.assign(y=wave(len(frame))).smooth.fit(sa.Whittaker(order=order), "y", x="x", by="group")
    assert model.summary().status.tolist() == ["x snapped to a grid", "x snapped to a grid", "ok"]
    assert (model.residuals().abs() < 1).all()  # Three times the noise.


@pytest.mark.parametrize("lam", [40, "reml", "cv"])
def test_a_series_does_not_depend_on_those_in_the_other_lanes(lam):
    sizes = [2500, 3, 4, *range(10, 200, 9)]
    parts = [pd.Series(wave(size, size)).mask(lambda y: y.index % 7 == 5) for size in sizes]
    together = pd.concat(parts, keys=range(len(parts)), names=["group", "x"]).rename("y").reset_index()
    alone = np.concatenate([part.smooth.whittaker(lam=lam) for part in parts])
    assert_allclose(together.smooth.whittaker("y", x="x", by="group", lam=lam), alone, atol=DENSE)


def test_each_pixel_has_its_own_holes_and_weights():
    rng = np.random.default_rng(6)
    y, w = rng.normal(size=(30, 37)), rng.choice([0, 0.2, 1], (30, 37))
    cube, quality = (xr.DataArray(each, dims=("time", "pixel")) for each in (np.where(w > 0, y, np.nan), w))
    got = cube.smooth.whittaker("time", lam=8, weights=quality, extrapolate=True)
    pixels = (pd.DataFrame({"x": range(30), "y": y[:, pixel], "w": w[:, pixel]}) for pixel in range(37))
    assert_allclose(got.T, [posterior(pixel, 8, 2)[0] for pixel in pixels], atol=DENSE)


@pytest.mark.parametrize(("x_unit", "y_unit", "w_unit"), [(1e-150, 1e150, 1e150), (1e150, 1e-150, 1e-150)])
@pytest.mark.parametrize("lam", ["reml", "gcv"])
def test_units_do_not_matter(x_unit, y_unit, w_unit, lam):
    frame = untidy()
    got = fit(frame * [x_unit, y_unit, w_unit], lam=lam).predict() / y_unit
    assert_allclose(got, fit(frame, lam=lam).predict(), atol=DENSE)


@pytest.mark.parametrize("lam", ["reml", "gcv", "cv"])
@pytest.mark.parametrize(
    "y", [[5.0] * 20, 0.1 * np.arange(20), [1.0, 4.0, 2.0]], ids=["constant", "line", "three"]
)
def test_data_that_cannot_tell_lams_apart_get_the_smoothest(lam, y):
    summary = pd.Series(y).smooth.fit(sa.Whittaker(lam=lam)).summary()
    assert summary.df.item() == pytest.approx(2, abs=0.01)  # Where the search ends.


def test_a_robust_fit_ignores_outliers():
    clean = pd.Series(wave(300))
    spiky = clean + 40 * (clean.index % 25 == 7)
    gap = spiky.smooth.whittaker(robust=True) - clean.smooth.whittaker()
    assert gap.abs().max() < 0.15  # Half the noise; the spikes alone would add 1.6.


def test_a_quantile_has_its_share_of_the_points_below_it():
    y = pd.Series(wave(2000))
    share = (y < y.smooth.whittaker(quantile=0.9)).mean()
    assert share == pytest.approx(0.9, abs=0.01)  # About df points lie on the curve.


def test_working_out_a_band_leaves_the_pickle_alone():
    model = fit(untidy(), lam=3)
    before = pickle.dumps(model)
    band = model.predict(interval=0.9)
    assert pickle.dumps(model) == before
    assert_array_equal(pickle.loads(before).predict(interval=0.9), band)


@pytest.mark.parametrize(
    "settings", [{"order": 4}, {"lam": -1}, {"lam": "aic"}, {"df": 1.5}, {"step": 0}, {"lam": 1, "cutoff": 9}]
)
def test_wrong_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        sa.Whittaker(**settings)
