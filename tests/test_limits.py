"""An absurd request is refused at once, with its size, the limit and the cure."""

import numpy as np
import pandas as pd
import pytest

import smoothaccessor as sa
from smoothaccessor.smoothers.limits import LIMITS

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"x": np.arange(2000.0), "y": RNG.random(2000), "time": pd.date_range("2000", periods=2000)}
)
GROUPS = FRAME.index % 50
WIDE = pd.DataFrame(RNG.random((50, 41))).add_prefix("c")


def line(x):
    return FRAME.smooth.fit(sa.Polynomial(), "y", x=x)


REQUESTS = [
    (lambda: FRAME["y"].smooth.seasonal(seasons=list(range(2, 500))), "498 seasons; the limit is 20"),
    (lambda: FRAME["y"].smooth.additive(seasons=list(range(2, 50))), "48 seasons; the limit is 20"),
    (lambda: FRAME["y"].smooth.trend(breaks=list(range(1, 1999))), "1,998 breaks; the limit is 500"),
    (lambda: sa.Additive(segments=10**30), "segments must be a whole number from 1 to 1000000"),
    (lambda: sa.grid(10**30), r"1e\+30 points; .* smaller n"),
    (lambda: FRAME.smooth.spline("y", x="x", at=sa.grid(step=1e-30)), "points; .* longer step"),
    (lambda: line("time").peaks(per="1ns"), r"1.73e\+17 peaks .* longer per="),
    (lambda: line("time").peaks(per="10s"), r"1.73e\+07 peaks .* longer per="),
    (lambda: line("x").peaks(per=1e-9), r"2e\+12 peaks .* longer per="),
    (lambda: FRAME["y"].smooth.fit(sa.Spline(period=np.pi * 1e-9)).peaks(), "for peaks .* longer period"),
    (lambda: sa.Spline(lam=10**400), "lam must be a finite number"),
    (
        lambda: pd.Series(np.arange(2e4)).smooth.fit(sa.RegressionSpline(df=5000)).coefficients(),
        "standard errors .* smaller df",
    ),
    (lambda: FRAME.smooth.whittaker("y", x="x", step=1e-9), "more coefficients .* longer step="),
    (lambda: FRAME.smooth.basis("y", x="x", functions=[np.sin] * 13_000), "GB .* fewer functions"),
    (lambda: pd.concat([FRAME] * 100).smooth.loess("y", x=["x", "time"], robust=100), "hours .* span="),
    (
        lambda: FRAME.smooth.pspline("y", x="x", by=GROUPS, segments=10**6),
        "each of 50 series .* fewer segments",
    ),
    (
        lambda: FRAME.smooth.regression_spline("y", x="x", by=GROUPS, df=10**6),
        "each of 50 series .* lower df",
    ),
    (lambda: FRAME.smooth.whittaker("y", x="x", by=GROUPS, step=1e-3), "^whittaker's grid"),
    (lambda: WIDE.smooth.loess("c40", x=list(WIDE)[:40]), "135,751 monomials .* Lower degree="),
    (lambda: pd.Series(np.arange(1e5)).smooth.mars(max_terms=10**5), "GB .* Lower max_terms"),
]


@pytest.mark.parametrize(("ask", "message"), REQUESTS, ids=[message for _, message in REQUESTS])
def test_an_absurd_request_is_refused(ask, message):
    with pytest.raises(ValueError, match=message):
        ask()


@pytest.mark.parametrize(
    "smoother", [sa.Seasonal(seasons=[7, 30], breaks=[900]), sa.Additive(seasons=[7, 30])], ids=repr
)
def test_a_saved_model_opens_whatever_the_limits_have_become(smoother, tmp_path, monkeypatch):
    model = FRAME["y"].smooth.fit(smoother)
    model.save(tmp_path / "model")
    monkeypatch.setitem(LIMITS, "seasons", (1, "seasons"))
    monkeypatch.setitem(LIMITS, "breaks", (0, "breaks"))
    with pytest.raises(ValueError, match="the limit is"):
        FRAME["y"].smooth.fit(smoother)
    np.testing.assert_allclose(sa.load(tmp_path / "model").predict(at=[5, 950]), model.predict(at=[5, 950]))
