"""SmoothRegressor among scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import smoothaccessor as sa
from smoothaccessor.sklearn import SmoothRegressor
from tests.support import wave


@parametrize_with_checks([SmoothRegressor(), SmoothRegressor(sa.KernelRidge(gamma=0.1, alpha=0.5))])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_search_sets_the_smoothers_settings_inside_a_pipeline():
    frame = wave(200).reset_index()
    pipeline = make_pipeline(StandardScaler(), SmoothRegressor(sa.Kernel(degree=2)))
    candidates = {"smoothregressor__smoother__bandwidth": [0.005, 0.08, 5]}
    search = GridSearchCV(pipeline, candidates, cv=KFold(4, shuffle=True, random_state=0)).fit(
        frame[["x"]], frame["y"]
    )
    assert search.best_estimator_[-1].smoother == sa.Kernel(bandwidth=0.08, degree=2)
    expected = wave(200).smooth.kernel(bandwidth=0.08 * frame["x"].std(ddof=0), degree=2)
    assert_allclose(search.predict(frame[["x"]]), expected, atol=1e-9)


def test_weights_reach_the_smoother():
    regressor = SmoothRegressor(sa.Polynomial(degree=0)).fit(
        [[0], [1]], [0, 4], weights=pd.Series([1, 3], [8, 9])
    )
    assert_allclose(regressor.predict([[7]]), 3)


def test_frames_keep_their_times_and_factors():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=60), "kind": list("ab") * 30}, index=[7] * 60)
    y = np.arange(60) + 5.0 * (X["kind"] == "b")
    assert_allclose(clone(SmoothRegressor()).fit(X[:50], y[:50]).predict(X), y, atol=1e-8)


@pytest.mark.parametrize("smoother", [sa.Spline(), sa.Additive(), sa.Seasonal()], ids=repr)
def test_by_gives_each_group_its_own_fit(smoother):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": np.tile([1, 2], 60), "y": np.arange(120.0)})
    target = np.where(X["site"] == 1, 1, -1) * X["y"] / 10 + rng.normal(size=120)
    want = X.assign(target=target).smooth("target", x="y", by="site", method=smoother)
    assert_allclose(SmoothRegressor(smoother, by="site").fit(X, target).predict(X), want, atol=1e-9)
    by_position = SmoothRegressor(smoother).set_params(by=0).fit(X.to_numpy(), target)
    assert_allclose(by_position.predict(X.to_numpy()), want, atol=1e-9)
