"""Fit one series that is held in partitions, in passes that each see one partition at a time.

Survey each partition; reduce it under a plan made from the surveys; fit it with its message from the others.
Whether the partitions follow one another along x is known only after the surveys. If they do not, or the
series is too short for its method, the plan is to gather it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..smoothers.base import Smoother
from ..smoothers.batch import Batch, Floats, Points
from ..smoothers.partitions import Extent, Partitionable, PartitionPlan
from ..smoothers.settings import InBatch
from .curves import fit_curves
from .diagnostics import Diagnostics
from .extrapolation import cover
from .gaps import joined_extremes, min_wide_gap, restrain_forecasts
from .halos import Halos, stacked
from .pooling import is_reweighted
from .probes import ProbedGaps, Probes, probe
from .query import Query, may_stray
from .surveys import Survey


def can_be_partitioned(smoother: Smoother, query: Query) -> bool:
    if any(getattr(smoother, name) is InBatch.VALUES for name in smoother.per_series):
        return False
    if is_reweighted(smoother) or smoother.period or smoother.pooled or smoother.lag:
        return False
    if query.kind != "fit" or query.interval or query.extrapolate == "nearest":
        return False
    return usual_plan(smoother) is not None


def usual_plan(smoother: Smoother) -> PartitionPlan | None:
    """Return the kind of plan that a smoother has, before any data are seen."""
    return _plan_for(smoother, Extent(0.0, 1.0, 1000, 1000.0, 0.0))


@dataclass(frozen=True, eq=False)
class Scan:
    """The passes after the survey. Partitions without rows take no part in a plan."""

    smoother: Smoother
    surveys: Sequence[Survey]
    plan: PartitionPlan | None
    gaps: ProbedGaps | None = None

    @classmethod
    def of(cls, smoother: Smoother, surveys: Sequence[Survey]) -> "Scan":
        rows = np.concatenate([each.rows for each in surveys])
        observed = [each.observed for each in surveys if each.n]
        cuts = np.array([after[0] - before[1] for before, after in pairwise(observed)])
        distinct = sum(each.distinct for each in surveys) - int(np.count_nonzero(cuts == 0))
        if (np.diff(rows) < 0).any() or distinct < smoother.min_distinct_x:
            return cls(smoother, surveys, None)
        n, weight = sum(each.n for each in surveys), sum(each.weight for each in surveys)
        mean = sum(each.weighted_sum for each in surveys) / weight
        long_gaps = np.hstack(
            [*(each.long_gaps for each in surveys), [cuts, cuts > (smoother.cutoff or np.inf)]]
        )
        noise = np.nansum([each.n / n * each.noise_variance for each in surveys])
        extent = Extent(observed[0][0], observed[-1][1], n, weight, mean, distinct, long_gaps, noise)
        return cls(smoother, surveys, _plan_for(smoother, extent))

    @property
    def is_on_trial(self) -> bool:
        """Whether the next pass serves only to revise the plan, as when a basis may have to grow."""
        return self.plan is not None and self.plan.trials > 0

    def revised(self, reduced: Sequence[Any]) -> "Scan":
        assert self.plan is not None
        filled = [each for each, survey in zip(reduced, self.surveys, strict=True) if len(survey.rows)]
        return replace(self, plan=self.plan.revised(filled))

    def reduce(self, partition: Batch) -> Any:
        return self.plan.reduce(partition) if self.plan is not None and len(partition.x) else partition

    def combine(self, reduced: Sequence[Any]) -> list[Any]:
        if self.plan is None:
            return [Diagnostics(fit_curves(self.smoother, stacked(reduced)))] * len(reduced)
        filled = [len(each.rows) > 0 for each in self.surveys]
        messages = iter(self.plan.combine([each for each, used in zip(reduced, filled, strict=True) if used]))
        return [next(messages) if used else None for used in filled]

    @property
    def has_wide_halos(self) -> bool:
        """Whether the halos, all together, would be much of the series."""
        spans = [each.rows[1] - each.rows[0] for each in self.surveys if len(each.rows)]
        return isinstance(self.plan, Halos) and self.plan.halo_width > sum(spans) / len(spans) / 20

    def halo(self, number: int, fetch: Callable[[int], Batch]) -> Any:
        """Work out one partition's halo from its neighbours alone, in place of `reduce` and `combine`."""
        assert isinstance(self.plan, Halos)
        before = self.plan.within_halo(self.surveys, range(number - 1, -1, -1))[::-1]
        after = self.plan.within_halo(self.surveys, range(number + 1, len(self.surveys)))
        edges = [self.plan.reduce(fetch(each)) for each in (*before, number, *after)]
        return self.plan.combine(edges)[len(before)]

    def territory(self, number: int) -> tuple[float, float]:
        """Return the `low < x <= high` that a partition answers for. Together they cover each x once."""
        edges = np.maximum.accumulate([-np.inf] + [each.rows.max(initial=-np.inf) for each in self.surveys])
        edges[edges == edges[-1]] = np.inf
        return edges[number], edges[number + 1]

    def needs_probes(self, query: Query, is_at_own_rows: bool) -> bool:
        """Say whether the rule for gaps could change any value that is asked for."""
        if self.plan is None or not may_stray(self.smoother, query.is_bare):
            return False
        return not is_at_own_rows or any(each.has_holes for each in self.surveys)

    def probe(self, number: int, partition: Batch, message: Any) -> Probes:
        assert self.plan is not None
        fit = self.plan.fit(partition, message) if len(partition.x) else None
        filled = [each for each in self.surveys if each.n]
        before, after = self._ends_around(number)
        x = np.concatenate([before[-1:], partition.x[partition.w > 0], after[:1]])
        min_gap = min_wide_gap(filled[-1].observed[1] - filled[0].observed[0], sum(each.n for each in filled))
        min_gap = np.inf if self.smoother.causal else min_gap
        of_y = joined_extremes(*(each.of_y for each in filled))
        return probe(fit, partition, x, min_gap, self.territory(number), of_y)

    def with_probes(self, probes: Sequence[Probes]) -> "Scan":
        observed = np.concatenate([each.observed for each in self.surveys])
        return replace(self, gaps=ProbedGaps(probes, observed[None, [0, -1]]))

    def evaluate(self, number: int, partition: Batch, message: Any, points: Points, query: Query) -> Floats:
        if self.plan is None:
            return message.predict(points, query)[0]
        fit, derivative = self.plan.fit(partition, message), query.derivative
        values = fit.evaluate(points, derivative)
        if self.gaps is not None:
            curve = fit.evaluate(points) if derivative else values
            if self.smoother.causal:
                earlier, fitted = self.gaps.before(number), fit.evaluate(partition)
                values = restrain_forecasts(partition, fitted, earlier, points, curve, values, derivative)
            else:
                values = self.gaps.restrain(points, curve, values, derivative)
        coverage = cover(self.smoother, self._among_neighbours(number, partition), points, query)
        return coverage.apply(values, derivative)

    def _ends_around(self, number: int) -> tuple[Floats, Floats]:
        """Return the first and last observed x of each partition before one, and of each after it."""
        ends = [each.observed for each in self.surveys]
        return np.concatenate([[], *ends[:number]]), np.concatenate([[], *ends[number + 1 :]])

    def _among_neighbours(self, number: int, partition: Batch) -> Batch:
        """Add the other partitions' first and last observations, which settle the range and the gaps."""
        before, after = self._ends_around(number)
        x = np.concatenate([before, partition.x[partition.w > 0], after])
        ones = np.ones(len(x))
        return Batch(x, np.array([0, len(x)]), ones, ones, ones, partition.predictors)


def _plan_for(smoother: Smoother, extent: Extent) -> PartitionPlan | None:
    halo_width = smoother.halo_width
    if halo_width is not None:
        return Halos(smoother, halo_width * (1 + 1e-6))
    return smoother.partition_plan(extent) if isinstance(smoother, Partitionable) else None
