"""Choose bandwidths or a span by AICc or leave-one-out cross-validation."""

import numpy as np

from ...batch import Batch, Floats
from ...search import minimise
from .. import criteria
from ..shapes import KERNELS
from .cloud import Cloud
from .descent import count_scores, minimise_in_box
from .direct import LOESS, W
from .monomials import list_monomials
from .regression import Regression
from .scales import bandwidth_limits, trimmed_deviations

SPAN_ROUNDS = (32, 16)


class Choice:
    """The rows of a batch, ready to score regressions."""

    def __init__(self, batch: Batch, degree: int, rule: str) -> None:
        self.cloud, self.degree, self.rule = Cloud(criteria.standardised(batch)), degree, rule
        self.n = batch.total(batch.w > 0)

    def _score(self, regression: Regression) -> Floats:
        batch, w = self.cloud.batch, self.cloud.quantities[W]
        value, influence, _ = regression.estimate(batch)
        residuals, leverage = np.where(w > 0, batch.y - value, 0), w * influence
        if self.rule == "cv":
            # A row that all but decides its own value leaves the usual shortcut with 0 / 0.
            alone = np.flatnonzero(leverage > 1 - 1e-5)
            residuals /= np.maximum(1 - leverage, 1e-5)
            if len(alone):
                # With no other row in reach it gets the mean, 0, so one stray cannot dictate the width.
                residuals[alone] = batch.y[alone] - np.nan_to_num(regression.without_own_row(alone))
        return criteria.score(self.rule, batch.total(w * residuals**2), batch.total(leverage), self.n)


class BandwidthChoice(Choice):
    def __init__(self, batch: Batch, kernel: str, degree: int, rule: str) -> None:
        super().__init__(batch.where(batch.w > 0), degree, rule)
        self.code = KERNELS.index(kernel)

    def best(self) -> Floats:
        return np.exp(minimise_in_box(self.score, *bandwidth_limits(self.cloud.batch)))

    def score(self, log_bandwidth: Floats) -> Floats:
        repeats = count_scores(log_bandwidth.shape[1])
        return self._score(
            Regression(self.cloud, self.code, self.degree, np.exp(log_bandwidth), repeats=repeats)
        )


class SpanChoice(Choice):
    def __init__(self, batch: Batch, degree: int, rule: str) -> None:
        super().__init__(batch, degree, rule)
        self.scale = trimmed_deviations(batch)

    def best(self) -> Floats:
        fewest = list_monomials(self.scale.shape[1], self.degree).n_terms + 2
        lower = np.log(np.minimum(fewest / self.cloud.batch.sizes, 1))
        tried = []

        def score(log_spans: Floats) -> Floats:
            tried.append((log_spans, np.nan_to_num(self.scores(np.exp(log_spans)), nan=np.inf)))
            return tried[-1][1]

        minimise(score, lower, np.zeros_like(lower), SPAN_ROUNDS)
        # The criterion jumps as rows enter the windows, so take a span that was scored, not a vertex.
        log_spans, scores = np.concatenate(tried, axis=2)
        return np.exp(np.where(scores == scores.min(axis=1, keepdims=True), log_spans, -np.inf).max(axis=1))

    def scores(self, spans: Floats) -> Floats:
        """Score a row of spans for each series, widest first so that hours of work are refused at once."""
        regressions = (
            Regression(self.cloud, LOESS, self.degree, self.scale, span, repeats=SPAN_ROUNDS[1])
            for span in spans.T[::-1]
        )
        return np.stack([self._score(each) for each in regressions][::-1], axis=1)
