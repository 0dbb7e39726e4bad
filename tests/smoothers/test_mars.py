"""MARS against brute-force least squares on the terms that it writes out."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import smoothaccessor as sa
from smoothaccessor.smoothers.mars import hinges

ROUNDING = 1e-8
"""What least squares on hinges, with condition numbers up to 1e6, is good for."""
NUMERIC = ["a", "b", "c"]


def table(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 2, (n_rows, 3)), columns=NUMERIC)
    frame["site"] = rng.choice(list("pqrst"), n_rows)
    frame["w"] = rng.uniform(0.2, 3, n_rows)
    slope = frame["site"].isin(["p", "s"]) * frame["c"]
    frame["y"] = np.abs(frame["a"]) * np.sin(2 * frame["b"]) + frame["a"] + slope + rng.normal(0, 0.1, n_rows)
    return frame


def fit(frame, names, **settings):
    return frame.smooth.fit(sa.Mars(**settings), "y", x=names, weights="w" if "w" in frame else None)


def design(terms, frame):
    """Evaluate terms as the Python expressions that they are."""
    rows = [{**row, "h": lambda u: max(u, 0)} for row in frame.to_dict("records")]
    codes = [compile(term, "term", "eval") for term in terms]
    return np.array([[eval(code, row) for code in codes] for row in rows], float)


def min_rss(columns, frame):
    root = np.sqrt(frame["w"].to_numpy())
    columns, y = columns * root[:, None], frame["y"].to_numpy() * root
    return np.sum((y - columns @ np.linalg.lstsq(columns, y, rcond=1e-10)[0]) ** 2)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_written_terms_give_the_fit_its_errors_and_its_gcv(degree):
    frame, at, names = table(), table(50, seed=1), [*NUMERIC, "site"]
    at[NUMERIC] *= 2
    model = fit(frame, names, degree=degree, max_terms=31)
    terms, summary = model.coefficients(), model.summary().iloc[0]
    columns, new = design(terms["term"], frame), design(terms["term"], at)
    band = model.predict(at, interval=0.9)
    assert_allclose(band["y_fit"], new @ terms["coef"], atol=ROUNDING)
    assert_allclose(summary["rss"], min_rss(columns, frame), rtol=ROUNDING)
    covariance = summary["sigma"] ** 2 * np.linalg.inv(columns.T * frame["w"].to_numpy() @ columns)
    assert_allclose(band["y_se"], np.sqrt((new @ covariance * new).sum(axis=1)), rtol=ROUNDING)
    size, n_rows = len(terms), len(frame)
    cost = size + (2 if degree == 1 else 3) * (size - 1) / 2
    assert_allclose(summary["gcv"], summary["rss"] / n_rows / (1 - cost / n_rows) ** 2, rtol=ROUNDING)
    assert summary["terms"] == summary["df"] == size
    assert min(degree, 2) <= terms["term"].str.count(r"\*").max() + 1 <= degree


def test_each_forward_step_is_the_best_pair_of_all():
    frame = table(70).round(2)
    frame["y"] = np.abs(frame["a"] - 0.4) * (1 + 3 * np.abs(frame["b"] - 0.6)) + np.abs(frame["c"])
    path = fit(frame, NUMERIC, degree=2, max_terms=9, minspan=1, endspan=2, threshold=0).path()
    added = path[path["pass"] == "forward"]
    assert len(added) == 9 and added["term"].str.contains("*", regex=False).any()
    for size in 1, 3, 5, 7:
        terms = added["term"].iloc[:size]
        columns, options = design(terms, frame), []
        for (term, parent), name in itertools.product(zip(terms, columns.T, strict=True), NUMERIC):
            if name in term or "*" in term:
                continue
            x, margin = frame[name].to_numpy(), 2 if term == "1" else 4
            inside = np.sort(x[parent > 0])
            for knot in inside[(inside > inside[margin - 1]) & (inside < inside[-margin])]:
                pair = parent * np.maximum([x - knot, knot - x], 0)
                options.append(min_rss(np.c_[columns, pair.T], frame))
        assert_allclose(added["rss"].iloc[size + 1], min(options), rtol=ROUNDING)


def test_each_backward_step_removes_the_cheapest_term_and_gcv_decides():
    frame = table(150)
    model = fit(frame, NUMERIC, degree=2, threshold=0)
    path = model.path()
    terms = path.loc[path["pass"] == "forward", "term"].tolist()
    columns = dict(zip(terms, design(terms, frame).T, strict=True))
    assert len(fit(frame, NUMERIC, degree=2, threshold=0, prune=False).coefficients()) == len(terms)
    for step in path[path["pass"] == "backward"].itertuples():
        without = {
            t: min_rss(pd.DataFrame(columns).drop(columns=t).to_numpy(), frame) for t in list(columns)[1:]
        }
        assert_allclose([step.rss, without[step.term]], min(without.values()), rtol=ROUNDING)
        del columns[step.term]
    assert_allclose(model.summary()["gcv"], path["gcv"].iloc[len(terms) - 1 :].min())


def test_the_first_subset_of_levels_is_the_best_of_all():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"site": rng.integers(0, 7, 200), "w": rng.uniform(0.5, 2, 200)})
    frame["y"] = rng.normal(size=7)[frame["site"]] + rng.normal(0, 0.1, 200)
    subsets = itertools.chain.from_iterable(itertools.combinations(range(7), size) for size in (1, 2, 3))
    best = min(min_rss(np.c_[np.ones(200), frame["site"].isin(subset)], frame) for subset in subsets)
    model = fit(frame.astype({"site": "category"}), "site", threshold=0, penalty=0)
    assert_allclose(model.path()["rss"].iloc[1], best, rtol=ROUNDING)


def test_a_factor_of_many_idle_levels_stays_out():
    frame = table().assign(label=[f"row {number % 150}" for number in range(300)])
    assert not fit(frame, ["a", "b", "label"]).coefficients()["term"].str.contains("label").any()


def test_a_level_that_only_another_group_saw_gives_nan():
    frame = pd.DataFrame(
        {"group": np.repeat([0, 1], 20), "site": [*"pq" * 10, *"qr" * 10], "y": [1.0, 2] * 20}
    )
    model = frame.smooth.fit(sa.Mars(), "y", x="site", by="group")
    at = pd.DataFrame({"group": [0, 0, 0, 1, 1, 1], "site": [*"pqrpqr"]})
    assert_allclose(model.predict(at), [1, 2, np.nan, np.nan, 1, 2], atol=ROUNDING)


def test_lines_need_no_knots_and_linear_forbids_them():
    frame = table()
    terms = fit(frame.assign(y=1 + 2 * frame["a"] - 3 * frame["c"]), NUMERIC).coefficients()
    assert_allclose(terms.set_index("term")["coef"][["1", "a", "c"]], [1, 2, -3], atol=ROUNDING)
    assert len(terms) == 3
    terms = fit(frame, NUMERIC, degree=2, linear="b").coefficients()["term"]
    assert terms.str.contains("b").any() and not terms.str.contains(r"h\([^)]*b").any()


def test_importance_ranks_the_predictors_that_matter():
    frame = table()
    frame["y"] = 5 * np.abs(frame["b"]) + np.abs(frame["c"]) + frame["w"] / 50
    ranking = fit(frame, NUMERIC).importance()
    assert ranking["predictor"].tolist() == ["b", "c", "a"]
    assert ranking[["gcv", "rss"]].iloc[0].tolist() == [100, 100]
    assert ranking[["subsets", "gcv", "rss"]].iloc[-1].tolist() == [0, 0, 0]


def test_derivatives_are_the_slopes_of_the_pieces():
    x = np.arange(41.0)
    model = pd.Series(np.where(x < 15, 15 - x, 3 * (x - 15)), x).smooth.fit(sa.Mars(minspan=1))
    assert_allclose(model.predict([3, 15, 30], derivative=1), [-1, 3, 3], atol=ROUNDING)
    assert_array_equal(model.predict([3, 15, 30], derivative=2), 0)


@pytest.mark.parametrize("seed", range(4))
def test_row_order_units_and_idle_columns_do_not_change_the_fit(seed):
    frame = table(120, seed).round(1).assign(copy=lambda f: f["a"], flat=7.0, sum=lambda f: f["a"] + f["b"])
    frame["flag"] = 1.0 * (frame["c"] > 1)
    names = [*NUMERIC, "site", "copy", "flat", "sum", "flag"]
    plain = fit(frame, names, degree=3, max_terms=41, threshold=0).predict()
    moved = frame.sample(frac=1, random_state=seed)
    moved = moved.assign(
        a=moved["a"] * 1e150, b=moved["b"] * 1e-150, c=moved["c"] + 1e4, w=moved["w"] * 1e-150
    )
    model = fit(moved.assign(y=moved["y"] * 1e150), names, degree=3, max_terms=41, threshold=0)
    assert_allclose(model.predict().sort_index() / 1e150, plain, atol=ROUNDING)


@pytest.mark.parametrize("outlier", [-1e7, 1e7])
def test_one_wild_x_does_not_hide_the_knots(outlier):
    x = np.r_[np.linspace(0, 1, 201), outlier]
    y = np.r_[np.abs(x[:-1] - 0.5), 0]
    fitted = pd.Series(y, x).smooth.mars(minspan=1)
    assert np.abs(fitted - y).iloc[:-1].max() < 0.05  # The best line is 0.25 away.


def test_more_columns_than_rows():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(15, 60))).add_prefix("x")
    names = list(frame)
    model = fit(frame.assign(y=3 * frame["x7"] + frame["x8"] / 100), names, degree=2)
    assert model.coefficients()["term"].tolist() == ["1", "x7"]


def test_groups_equal_separate_fits():
    parts = [table(size, seed=size).assign(group=size) for size in (1, 2, 3, 9, 40, 200)]
    together = pd.concat(parts).smooth.mars("y", x=[*NUMERIC, "site"], by="group", degree=2)
    apart = pd.concat(part.smooth.mars("y", x=[*NUMERIC, "site"], degree=2) for part in parts)
    assert_allclose(together, apart, atol=ROUNDING)
    assert_allclose(together.iloc[:3], pd.concat(parts[:2])["y"], atol=ROUNDING)


def test_threads_pickling_and_a_full_memory_change_nothing(monkeypatch):
    frame = table(40_000)
    one, two = (frame.smooth.mars("y", x=[*NUMERIC, "site"], degree=2, threads=count) for count in (1, 2))
    assert_array_equal(one, two)
    model = fit(table(), NUMERIC, degree=3)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(), model.predict())
    for n_bytes in 0, 15_000:
        monkeypatch.setattr(hinges, "MAX_CACHED_BYTES", n_bytes)
        assert_array_equal(fit(table(), NUMERIC, degree=3).predict(), model.predict())


@pytest.mark.parametrize(
    ("frame", "settings", "reason"),
    [
        (table().assign(y=3.3), {}, "exact"),
        (table(), {"max_terms": 4}, "max_terms"),
        (table(), {"threshold": 0.1}, "less than threshold"),
        (table(), {"linear": NUMERIC, "threshold": 0}, "no new term"),
        (table(5), {"threshold": 0}, "too few rows"),
    ],
)
def test_the_summary_says_why_the_forward_pass_stopped(frame, settings, reason):
    summary = fit(frame, NUMERIC, **settings).summary().iloc[0]
    assert reason in summary["stopped"] and summary["terms"] <= settings.get("max_terms", 21)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"linear": "aa"}, "Did you mean 'a'"),
        ({"linear": ["site"]}, "is a factor"),
        ({"max_terms": 10**6}, "Lower max_terms"),
    ],
)
def test_wrong_requests_name_the_way_out(options, message):
    with pytest.raises(ValueError, match=message):
        table(50_000).smooth.mars("y", x=["a", "site"], **options)
