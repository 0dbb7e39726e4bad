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
    panels = model.plot(components=False).axes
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


def test_each_term_has_a_panel_and_a_band():
    model = (
        table()
        .assign(y=lambda rows: rows["y"] + np.cos(np.arange(300)) / 9)
        .smooth.fit(sa.Additive(interactions=[("a", "kind"), ("a", "b")]), "y", x=["a", "b", "kind"])
    )
    figure = model.plot()
    figure.savefig(io.BytesIO(), format="png")
    assert [panel.get_xlabel() for panel in figure.axes[:5]] == ["a", "b", "kind", "a", "a"]
    x, effect = figure.axes[0].get_lines()[0].get_data()
    assert_allclose(effect, model.components(pd.DataFrame({"a": x, "b": 0.5, "kind": "u"}))["a"], atol=1e-12)
    assert len(figure.axes[0].collections) == 1 and len(figure.axes[3].collections) == 2
    assert "a:kind" in repr(model)


def test_a_seasonal_model_has_a_column_of_components_for_each_series():
    days = pd.date_range("2024", periods=70)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(70, 2)), days, ["u", "v"])
    model = frame.add(3.0 * (days.day_of_week > 4), axis=0).smooth.fit(sa.Seasonal())
    panels = model.plot().axes
    assert [panel.get_ylabel() for panel in panels] == [
        "u and trend",
        "season",
        "residual",
        "v and trend",
        "season",
        "residual",
    ]
    assert_allclose(panels[5].get_lines()[0].get_ydata(), model.components()["v_residual"], atol=1e-12)


def test_groups_on_shared_axes_have_their_own_colours():
    frame = pd.DataFrame({"g": np.arange(12).repeat(3), "y": np.arange(36.0)})
    ax = plt.figure().add_subplot()
    frame.smooth.fit(sa.Polynomial(), "y", by="g").plot(ax=ax)
    colours = [mpl.colors.to_hex(line.get_color()) for line in ax.get_lines()]
    assert colours[::2] == colours[1::2] and len(set(colours)) == 12


def test_long_titles_do_not_overlap():
    keys = np.repeat(
        [f"a station with a very long name indeed, by the river, number {n}" for n in range(6)], 3
    )
    figure = (
        pd.DataFrame({"station": keys, "y": np.arange(18.0)}).smooth.fit(sa.Polynomial(), by="station").plot()
    )
    figure.canvas.draw()
    boxes = [panel.title.get_window_extent() for panel in figure.axes]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


COUNTS = pd.DataFrame({"a": np.arange(60) % 10, "b": np.arange(60) // 10}).eval("n = (1 + a) * (1 + b)")


@pytest.mark.parametrize(("x", "label"), [("a", "log n"), (["a", "b"], "mean fitted log n")])
def test_a_plot_on_the_scale_of_the_link_is_drawn_and_labelled_so(x, label):
    model = COUNTS.smooth.fit(sa.Additive(family="poisson"), "n", x=x)
    panel = model.plot(scale="link", components=False).axes[0]
    assert panel.get_ylabel() == label
    assert np.max(panel.lines[0].get_ydata()) < np.log(COUNTS["n"].max())


@pytest.mark.parametrize("options", [{"derivative": 1}, {"interval_kind": "prediction"}])
def test_a_plot_of_several_predictors_refuses_what_it_cannot_show(options):
    with pytest.raises(ValueError, match="predictor"):
        COUNTS.smooth.fit(sa.Additive(), "n", x=["a", "b"]).plot(**options)


def test_a_prediction_band_is_drawn_around_the_whole_seasonal_fit():
    model = COUNTS["n"].smooth.fit(sa.Seasonal(seasons=[10]))
    assert len(model.plot(interval_kind="prediction").axes) == 1
