"""Kernel surfaces on masked grids, round periods and on the Earth, against least squares at each query."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import smoothaccessor as sa
from smoothaccessor.smoothers.kernel.surface.regression import Regression

from .dense_surface import EXACT, SHAPES, hat_row

DIMS = ["lat", "lon"]
BARE = {"extrapolate": True}


def globe(step=10.0, seed=0):
    rng = np.random.default_rng(seed)
    coords = {"lat": np.arange(90, -91, -step), "lon": np.arange(-180, 180, step)}
    values = rng.normal(size=[len(each) for each in coords.values()])
    return xr.DataArray(np.where(rng.random(values.shape) < 0.3, np.nan, values), coords, name="y")


def stations(n=400):
    rng = np.random.default_rng(1)
    lat, lon = np.degrees(np.arcsin(rng.uniform(-1, 1, n))), rng.uniform(-180, 540, n)
    return pd.DataFrame({"lat": lat, "lon": lon, "y": rng.normal(size=n), "w": rng.uniform(1, 4, n)})


def as_rows(field):
    return field.to_dataframe("y").reset_index()


def shorter_offsets(x, query, period):
    return np.where(period, (x - query + 180) % 360 - 180, x - query)


def kilometres_and_bearings(x, query):
    (lat, lon), (own_lat, own_lon) = np.radians(x.T), np.radians(query)
    haversine = (
        np.sin((lat - own_lat) / 2) ** 2 + np.cos(lat) * np.cos(own_lat) * np.sin((lon - own_lon) / 2) ** 2
    )
    north = np.cos(own_lat) * np.sin(lat) - np.sin(own_lat) * np.cos(lat) * np.cos(lon - own_lon)
    return 2 * 6371 * np.arcsin(np.sqrt(haversine.clip(0, 1))), np.arctan2(
        np.sin(lon - own_lon) * np.cos(lat), north
    )


def great_circle_hat(x, w, queries, kernel, degree, bandwidth):
    rows = []
    for distance, bearing in (kilometres_and_bearings(x, query) for query in queries):
        u = distance / bandwidth
        rows.append(
            hat_row(u[:, None] * np.c_[np.sin(bearing), np.cos(bearing)], w * SHAPES[kernel](u), degree)
        )
    return np.array(rows)


def product_hat(x, w, queries, kernel, degree, bandwidth, period=False):
    offsets = (shorter_offsets(x, query, period) / bandwidth for query in queries)
    return np.array([hat_row(u, w * SHAPES[kernel](u).prod(axis=1), degree) for u in offsets])


def assert_fits(fit, summary, hat, y, w):
    assert_allclose(np.ravel(fit["y_fit"]), hat @ y, atol=EXACT)
    assert_allclose(np.ravel(fit["y_se"]), summary["sigma"].item() * np.sqrt(hat**2 @ (1 / w)), rtol=1e-7)


@pytest.mark.parametrize(
    ("kernel", "degree"), [("gaussian", 0), ("gaussian", 2), ("tricube", 0), ("uniform", 1)]
)
@pytest.mark.parametrize("period", [None, {"lon": 360}], ids=["flat", "wrapped"])
def test_a_masked_grid_with_weights(kernel, degree, period):
    field, bandwidth = globe(20).T, {"lon": 70, "lat": 45}
    weights = field.copy(data=np.random.default_rng(2).uniform(1, 4, field.shape))
    seen = as_rows(field).assign(w=weights.to_numpy().ravel()).dropna()
    smoother = sa.Kernel(bandwidth=bandwidth, kernel=kernel, degree=degree, period=period)
    model = field.smooth.fit(smoother, DIMS, weights=weights)
    for at in None, {"lat": [-80.0, 3, 51], "lon": [175.0, -171, 8, 160, 33]}:
        fit = model.predict(at, interval=0.9, noise="white", **BARE)
        queries = as_rows(fit["y_fit"])[DIMS].to_numpy()
        hat = product_hat(
            seen[DIMS].to_numpy(), seen["w"].to_numpy(), queries, kernel, degree, [45, 70], [0, bool(period)]
        )
        assert_fits(fit, model.summary(), hat, seen["y"].to_numpy(), seen["w"].to_numpy())
        if at is None:
            assert_allclose(model.summary()["df"], hat[seen.index].trace())


@pytest.mark.parametrize("columns", [["lat", "lon"], ["lon", "lat"], ["lat", "w", "lon"]], ids="-".join)
@pytest.mark.parametrize(
    ("n", "kernel", "width"), [(300, "gaussian", 90), (300, "tricube", 80), (9000, "gaussian", 18)]
)
def test_scattered_rows_round_a_period(columns, n, kernel, width):
    frame, bandwidth = stations(n), {"lat": 60, "lon": width, "w": 5}
    bandwidth = {name: bandwidth[name] for name in columns}
    fit = frame.smooth.kernel("y", x=columns, bandwidth=bandwidth, kernel=kernel, period={"lon": 360}, **BARE)
    x = frame[columns].to_numpy()
    hat = product_hat(x, 1, x[:40], kernel, 1, list(bandwidth.values()), [name == "lon" for name in columns])
    assert_allclose(fit[:40], hat @ frame["y"].to_numpy(), atol=EXACT)


def test_chosen_bandwidths_do_not_depend_on_where_a_period_is_cut():
    frame = stations(150).eval("y = 0.3 * y + sin(lon / 57.29578) * cos(lat / 30)")
    fit, turned = (
        each.smooth.kernel("y", x=DIMS, period={"lon": 360})
        for each in (frame, frame.assign(lon=frame["lon"] + 100))
    )
    assert_allclose(fit, turned, atol=0.01)  # Two searches, each good to 1%.


@pytest.mark.parametrize(
    ("kernel", "degree", "width"), [("gaussian", 0, 300), ("gaussian", 1, 1500), ("biweight", 2, 12000)]
)
def test_great_circles_at_the_poles_and_the_date_line(kernel, degree, width):
    frame = stations()
    queries = np.array([[90, 0], [-90, 77], [89, 180], [0, -180], [10, 359.9], [-45, 20]])
    model = frame.smooth.fit(
        sa.Kernel(bandwidth=f"{width}km", kernel=kernel, degree=degree), "y", x=DIMS, weights="w"
    )
    fit = model.predict(pd.DataFrame(queries, columns=DIMS), interval=0.9, noise="white", **BARE)
    x, y, w = frame[DIMS].to_numpy(), frame["y"].to_numpy(), frame["w"].to_numpy()
    assert_fits(fit, model.summary(), great_circle_hat(x, w, queries, kernel, degree, width), y, w)
    assert model.summary()["bandwidth_km"].item() == pytest.approx(width)


def test_great_circles_on_regular_and_curvilinear_grids_at_every_step():
    field = xr.concat([globe(15), np.nan * globe(15), globe(15, seed=1)], "step")
    cells = as_rows(field[2])
    seen = cells.dropna()
    expected = (
        great_circle_hat(seen[DIMS].to_numpy(), 1, cells[DIMS].to_numpy(), "gaussian", 0, 900)
        @ seen["y"].to_numpy()
    )
    coords = {name: (("j", "i"), cells[name].to_numpy().reshape(field.shape[1:])) for name in DIMS}
    curvilinear = xr.DataArray(field.to_numpy(), coords, ("step", "j", "i"))
    options = {"bandwidth": "900km", "degree": 0}
    for fit in field.smooth.kernel(DIMS, **options), curvilinear.smooth.kernel(["j", "i"], x=DIMS, **options):
        assert_allclose(fit[2].to_numpy().ravel(), expected, atol=EXACT)
        assert fit[1].isnull().all()


@pytest.mark.parametrize("is_mask_fixed", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"degree": 0}, {"max_gap": 0}, {"degree": 2, "at": sa.grid(7)}, {"kernel": "tricube", "robust": True}],
    ids=lambda options: "-".join(options),
)
def test_steps_that_share_their_windows_give_what_each_would_alone(options, is_mask_fixed):
    field = xr.concat([globe(15, seed) * 10.0**seed for seed in range(5)], "step")
    field[1, 2:11, :14] = np.nan
    field = field.fillna(1).where(field[1].notnull()) if is_mask_fixed else field
    options = options | {"bandwidth": "3000km" if "kernel" in options else "1200km", **BARE}
    for step, fit in enumerate(field.smooth.kernel(DIMS, **options)):
        assert_allclose(fit, field[step].smooth.kernel(DIMS, **options), rtol=1e-7, atol=EXACT * 10**step)


@pytest.mark.parametrize("bandwidth", [2.0, 0.5, 0.3])
def test_a_mean_deep_in_a_mask(bandwidth):
    image = xr.DataArray(np.random.default_rng(0).normal(size=(2, 30, 50)), dims=("step", "row", "column"))
    image[1, 4:, 5:-5] = np.nan
    cells = np.indices((30, 50)).reshape(2, -1).T
    is_seen = image[1].notnull().to_numpy().ravel()
    squares = cdist(cells, cells[is_seen], "sqeuclidean") / bandwidth**2
    weights = np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)
    fit = image.smooth.kernel(["row", "column"], bandwidth=bandwidth, degree=0)
    assert_allclose(
        fit[1].to_numpy().ravel(),
        weights @ image[1].to_numpy().ravel()[is_seen] / weights.sum(axis=1),
        atol=EXACT,
    )


def test_cells_that_max_gap_blanks_are_not_solved(monkeypatch):
    image = xr.DataArray(np.random.default_rng(0).normal(size=(40, 50)), dims=DIMS)
    image[:, 20:] = np.nan
    expected = image.smooth.kernel(DIMS, bandwidth=2).where(image.notnull())
    monkeypatch.delattr(Regression, "estimate")
    assert_allclose(image.smooth.kernel(DIMS, bandwidth=2, max_gap=0), expected, atol=EXACT)


@pytest.mark.parametrize(
    ("options", "max_gap", "limit"),
    [
        ({"bandwidth": 15}, 0, 0),
        ({"bandwidth": 15, "period": {"lon": 360}}, 20, 20),
        ({"bandwidth": "900km"}, "1500km", 1500),
    ],
)
def test_max_gap_is_a_distance_to_the_nearest_observation(options, max_gap, limit):
    field = globe()
    field[3:14, :9] = np.nan
    cells = as_rows(field)
    seen = cells.dropna()[DIMS].to_numpy()

    def distances(query):
        if isinstance(max_gap, str):
            return kilometres_and_bearings(seen, query)[0]
        return np.hypot(*shorter_offsets(seen, query, [0, "period" in options]).T)

    is_near = [distances(query).min() <= limit for query in cells[DIMS].to_numpy()]
    expected = np.where(is_near, field.smooth.kernel(DIMS, **options).to_numpy().ravel(), np.nan)
    for at in None, field.coords:
        assert_allclose(
            field.smooth.kernel(DIMS, max_gap=max_gap, at=at, **options).to_numpy().ravel(),
            expected,
            atol=EXACT,
        )


@pytest.mark.parametrize(
    "options", [{"degree": 0, "robust": True}, {"kernel": "tricube", "robust": True}, {}], ids=str
)
def test_a_cube_gives_what_its_shuffled_rows_do(options):
    cube = xr.concat([globe(15, seed) for seed in range(5)], "step")
    cube[2, 3:6, 3:6] = 40
    rows, dims = as_rows(cube).sample(frac=1, random_state=0), ["step", *DIMS]
    options = options | {"bandwidth": [1.2, 20, 25], **BARE}
    assert_allclose(
        cube.smooth.kernel(dims, **options).to_numpy().ravel(),
        rows.smooth.kernel("y", x=dims, **options).sort_index(),
        atol=1e-7,
    )


def test_one_predictor_may_be_named_too():
    ring = globe()[5]
    assert_array_equal(
        ring.smooth.kernel(bandwidth={"lon": 30}, period={"lon": 360}),
        ring.smooth.kernel(bandwidth=30, period=360),
    )


@pytest.mark.parametrize(
    ("dims", "options", "message"),
    [
        (["lon", "lat"], {"bandwidth": "300km"}, "a latitude and then a longitude"),
        ("lat", {"bandwidth": "300km"}, "two predictors"),
        (DIMS, {"bandwidth": ["300km", 5]}, "same in all directions"),
        (DIMS, {"bandwidth": "300km", "max_gap": 5}, "needs a unit"),
        (DIMS, {"bandwidth": 5, "max_gap": "300km"}, "is a distance too"),
        (DIMS, {"bandwidth": {"lat": 5, "lng": 5}}, "for each of"),
        (DIMS, {"period": 360}, r"period=\{'lon': 360\}"),
    ],
)
def test_slips_are_named(dims, options, message):
    with pytest.raises((ValueError, KeyError), match=message):
        globe().smooth.kernel(dims, **options)


def test_a_projected_grid_is_not_taken_for_degrees():
    with pytest.raises(ValueError, match="reaches 1000"):
        xr.DataArray(np.ones((2, 2)), {"y": [0, 1000], "x": [0, 1000]}).smooth.kernel(
            ["y", "x"], bandwidth="3km"
        )
