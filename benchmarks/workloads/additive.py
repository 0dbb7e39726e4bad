"""Additive models."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

import smoothaccessor  # noqa: F401

from ..harness import Contest, Peer, best_time, in_r, rms_gap, workload

FORMULA = "y ~ s(a, k = 20) + s(b, k = 20) + s(c, k = 20) + s(d, k = 20)"
FRAME = "suppressMessages(library(mgcv)); rows <- data.frame(a, b, c, d, y)"


def four_terms(n: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return four predictors, of which the last is idle, and the sum of their terms."""
    frame = pd.DataFrame(np.random.default_rng(0).random((n, 4)), columns=list("abcd"))
    bump = np.exp(-0.5 * ((frame["c"] - 0.25) / 0.08) ** 2)
    return frame, (2 * np.sin(np.pi * frame["a"]) + np.exp(2 * frame["b"]) + 6 * bump).to_numpy()


def contest(
    frame: pd.DataFrame, truth: np.ndarray, peers: Mapping[str, Peer], tolerance: float, **options: str
) -> Contest:
    return Contest(
        lambda: frame.smooth.additive("y", x=list("abcd"), **options),
        peers,
        lambda ours, _: rms_gap(ours, truth),
        tolerance,
    )


def bam(frame: pd.DataFrame, family: str) -> dict[str, Peer]:
    call = f"fitted(bam({FORMULA}, {family}, rows, discrete = TRUE))"
    return {"mgcv bam(discrete=TRUE)": in_r(call, FRAME, **frame.to_dict("series"))}


@workload("additive, 4 smooth terms, 1e6 rows", target=15)
def one_model() -> Contest:
    frame, truth = four_terms(1_000_000)
    frame["y"] = truth + np.random.default_rng(1).normal(size=len(truth))
    return contest(frame, truth, bam(frame, "gaussian"), 0.01)


@workload("additive, Poisson, 4 smooth terms, 1e6 rows", target=10)
def counts() -> Contest:
    frame, truth = four_terms(1_000_000)
    frame["y"] = np.random.default_rng(1).poisson(np.exp(truth / 5))
    return contest(frame, np.exp(truth / 5), bam(frame, "poisson"), 0.03, family="poisson")


@workload("additive, 4 smooth terms, 1,000 groups x 500", target=15)
def many_models() -> Contest:
    frame, truth = four_terms(500_000)
    frame["y"] = truth + np.random.default_rng(1).normal(size=len(truth))
    loop = f"sapply(groups, function(rows) fitted(bam({FORMULA}, data = rows)))"
    some = in_r(
        loop, f"{FRAME}; groups <- split(rows, rep(1:25, each = 500))", **frame[:12_500].to_dict("series")
    )

    def all_groups() -> tuple[float, None]:
        return 40 * some()[0], None

    def in_rust() -> tuple[float, None]:
        from mgcv_rust import Gam

        groups = [(rows[list("abcd")], rows["y"]) for _, rows in frame[:12_500].groupby("group")]
        return 40 * best_time(lambda: [Gam(k_default=20).fit(x, y).predict(x) for x, y in groups])[0], None

    frame["group"] = np.arange(1000).repeat(500)
    peers = {
        "mgcv bam in a loop (from 25 groups)": all_groups,
        "mgcv-rust in a loop (from 25 groups)": in_rust,
    }
    return contest(frame, truth, peers, 0.25, by="group")
