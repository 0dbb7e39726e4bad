"""Figures, repr and HTML."""

import io

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import smoothaccessor as sa
from tests.support import EVERY_SMOOTHER, over, partitioned, readings, sites, wave

mpl.use("agg")
HOSTILE = r"<script>$\frac{a$ & _b"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.random(300), "b": rng.random(300), "kind": rng.choice(["u", HOSTILE], 300)}
    )
    return frame.assign(y=3 * np.maximum(frame["a"] - 0.5, 0) + (frame["kind"] == "u"))


@over(EVERY_SMOOTHER)
def test_a_panel_shows_the_points_the_curve_and_a_band(smoother):
    frame = sites()
    model = frame.smooth.fit(smoother, "y", x="x", by="site")
    panels = model.plot().axes
    assert [panel.get_title() for panel in panels] == ["site = s00", "site = s01", "site = s02"]
    points, curve = panels[1].get_lines()
    assert_allclose(points.get_xydata(), frame.query("site == 's01'").dropna().sort_values("x")[["x", "y"]])
    assert_allclose(curve.get_ydata(), model.predict(curve.get_xdata())["s01"], atol=1e-9)
    assert len(panels[1].collections) == 1
    assert type(smoother).__name__ in repr(model)


def test_many_series_are_capped_and_the_figure_says_so():
    cube = xr.DataArray(np.random.default_rng(0).normal(size=(20, 50)), dims=("t", "pixel"))
    for data in cube, cube.chunk(pixel=7):
        figure = data.smooth.fit(sa.Spline(), "t").plot()
        assert (len(figure.axes), figure.axes[-1].get_title()) == (12, "pixel = 11")
        assert "50 series" in figure.get_suptitle()


def test_curves_can_share_axes():
    _, ax = plt.subplots()
    partitioned(readings()).smooth.fit(sa.Spline(), "load", x="time", by="meter").plot(ax=ax, derivative=1)
    assert (len(ax.get_legend().get_texts()), ax.get_ylabel()) == (7, "slope of load")


def test_a_surface():
    frame = table().eval("y = a + b")
    panel, bar = frame.smooth.fit(sa.Loess(), "y", x=["a", "b"]).plot().axes
    assert panel.collections[0].get_array().max() == pytest.approx(frame["a"].max() + frame["b"].max())
    assert bar.get_ylabel() == "y"


def test_partial_dependence_of_the_predictors_in_use():
    model = table().smooth.fit(sa.Mars(), "y", x=["a", "b", "kind"])
    figure = model.plot()
    figure.savefig(io.BytesIO())
    assert [panel.get_xlabel() for panel in figure.axes] == ["a", "kind"]
    assert np.ptp(figure.axes[1].get_lines()[0].get_ydata()) == pytest.approx(1, abs=0.01)
    assert "y =\n" in repr(model)
    assert "h(a-0." in repr(model)


def test_users_text_stays_text():
    frame = wave().rename(HOSTILE).rename_axis(HOSTILE + "x").reset_index().assign(key=HOSTILE)
    model = frame.smooth.fit(sa.Polynomial(), HOSTILE, x=HOSTILE + "x", by="key")
    assert "<script>" not in model._repr_html_()
    assert "&lt;script&gt;" in model._repr_html_()
    figure = model.plot()
    figure.savefig(io.BytesIO())  # Read as a formula, the text would raise here.
    assert figure.axes[0].get_ylabel() == HOSTILE
