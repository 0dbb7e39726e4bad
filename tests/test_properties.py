"""Small awkward tables, from a fixed seed: nothing crashes, and nothing depends on how they are held."""

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import smoothaccessor as sa
from tests.support import EVERY_SMOOTHER, over

quickly = settings(
    max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


@st.composite
def tables(draw):
    """Whole-numbered x with ties, gaps and holes, in groups that may be tiny."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, spread, missing = (
        draw(st.integers(0, 70)),
        draw(st.sampled_from([2, 12, 100])),
        draw(st.sampled_from([0, 0.2, 0.8])),
    )
    x = rng.integers(0, spread, n)
    y = draw(
        st.sampled_from(
            [rng.integers(-9, 9, n), rng.integers(0, 2, n), x % 7, np.where(rng.random(n) < 0.1, 120, 0)]
        )
    )
    frame = pd.DataFrame(
        {"g": rng.geometric(0.6, n), "x": x, "y": y, "w": rng.choice([0, 1, 1, 1, 2, 50], n)}
    )
    return frame.astype({"y": "Int64"}).assign(y=lambda rows: rows["y"].mask(rng.random(n) < missing))


def is_within_observed_range(frame):
    observed = frame["x"].where(frame["y"].notna() & (frame["w"] > 0)).groupby(frame["g"])
    return frame["x"].between(observed.transform("min"), observed.transform("max"))


@over(EVERY_SMOOTHER)
@quickly
@given(
    tables(),
    st.sampled_from(["Float64", "int8[pyarrow]", "float64"]),
    st.sampled_from(["uint8", "float32", "Int16"]),
)
def test_dtypes_and_row_order_change_nothing(smoother, frame, y_dtype, x_dtype):
    roles = {"x": "x", "by": "g", "weights": "w", "method": smoother}
    got = frame.smooth("y", **roles)
    held_otherwise = frame[::-1].astype({"y": y_dtype, "x": x_dtype, "g": "category"})
    assert_allclose(held_otherwise.smooth("y", **roles)[::-1], got, rtol=1e-5, atol=1e-4)
    assert got[~is_within_observed_range(frame)].isna().all()
    assert np.isfinite(got[frame["y"].notna() & (frame["w"] > 0)]).all()


@over(EVERY_SMOOTHER)
@quickly
@given(tables())
def test_a_constant_stays_constant(smoother, frame):
    got = frame.assign(y=frame["y"] * 0 + 288).smooth(
        "y", x="x", by="g", weights="w", method=smoother, at=sa.grid(9), extrapolate=False
    )
    assert_allclose(got.dropna(), 288, rtol=1e-8)
    at_rows = frame.assign(y=frame["y"] * 0 + 288).smooth("y", x="x", by="g", weights="w", method=smoother)
    assert_allclose(at_rows[frame["y"].notna() & (frame["w"] > 0)], 288, rtol=1e-8)


@over(EVERY_SMOOTHER)
@quickly
@given(tables())
def test_bands_and_summaries_are_sound(smoother, frame):
    model = frame.smooth.fit(smoother, "y", x="x", by="g", weights="w")
    band, summary = (
        model.predict(sa.grid(7, start=-5, stop=105), interval=0.9, extrapolate=True),
        model.summary(),
    )
    assert not np.isinf(band).any(axis=None)
    assert not (band["y_lower"] > band["y_upper"]).any()
    has_residuals = frame["g"].map(summary["n"] - summary["df"] > 0.5) & frame["y"].notna() & (frame["w"] > 0)
    at_rows = model.predict(interval=0.9)[has_residuals.to_numpy(bool)]
    assert (at_rows["y_lower"] <= at_rows["y_upper"]).all()
    assert (summary["df"] <= summary["n"] + 1e-6).eq(summary["n"] > 0).all()
