"""Take the seasons and the steps at known breaks out of a series, so that its trend is left.

They are fitted as one mixed model, beside a coarse spline and AR(1) noise that stand in for the trend
meanwhile.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ..additive import margins
from ..additive.design import INTERCEPT, Design, Term
from ..additive.outline import Outline
from ..additive.regression import (
    Curve,
    Groups,
    Regression,
    at_points,
    chosen_variances,
    groups_of,
    held_setting,
)
from ..additive.reml import Search
from ..additive.seasons import VARIANCES, build_seasons, season_name, season_sizes, season_widths
from ..base import Table
from ..batch import Batch, Flags, Floats, Points
from ..cycles import Cycle
from ..records import PicklesFields, cached_property
from .bins import merge

SEARCH = Search(tolerance=0.03, gamma=1.3)
TREND_VARIANCES = 2


@dataclass(frozen=True, eq=False)
class Decomposition(PicklesFields):
    batch: Batch
    cycles: tuple[Cycle, ...]
    lists_cycles: bool
    is_for_trend: bool
    """Whether the curve is to be the trend alone, which keeps the slow seasons."""
    centres_by_weight: bool
    """Not so under a family, whose working weights follow the seasons if those are part of the curve."""
    breaks: tuple[float, ...]

    @property
    def season_names(self) -> tuple[str, ...]:
        return tuple(map(season_name, self.cycles))

    @property
    def step_names(self) -> tuple[str, ...]:
        return tuple(f"step_{number}" for number in range(len(self.breaks)))

    def taken(self) -> Flags:
        """Say which seasons each series has."""
        taken = np.zeros((self.batch.n_series, len(self.cycles)), bool)
        for chosen, regression in self._groups:
            names = {season.name for season in regression.design.seasons}
            taken[chosen] = [name in names for name in self.season_names]
        return taken

    def converged(self) -> Flags:
        converged = np.ones(self.batch.n_series, bool)
        for chosen, regression in self._groups:
            converged[chosen] = regression.solution.converged
        return converged

    def values(self, names: Collection[str], points: Points, derivative: int = 0) -> Floats | float:
        """Add up some seasons and steps."""
        if not names or not self._groups:
            return 0.0
        if points.x is self.batch.x and not derivative:
            return sum((self._at_rows[name] for name in names if name in self._at_rows), 0.0)
        return self._values(names, points, derivative)

    @cached_property
    def _at_rows(self) -> dict[str, Floats]:
        names = {block.name for _, each in self._groups for block in each.design.blocks} - {
            "intercept",
            "trend",
        }
        return {name: self._values([name], self.batch, 0) for name in names}

    def _values(self, names: Collection[str], points: Points, derivative: int) -> Floats:
        curves = [(chosen, Curve(regression, names)) for chosen, regression in self._groups]
        return at_points(curves, points, lambda curve, own: curve.values(own, derivative))

    def variances(self, names: Collection[str], points: Points, derivative: int, is_white: bool) -> Floats:
        curves = (
            [(chosen, Curve(regression, names)) for chosen, regression in self._groups_with_roots]
            if names
            else []
        )
        return at_points(curves, points, lambda curve, own: curve.variances(own, derivative, is_white))

    def df(self, names: Collection[str]) -> Floats:
        df = np.zeros(self.batch.n_series)
        for chosen, regression in self._groups:
            df[chosen] = Curve(regression, names).df()
        return df

    def smoothness(self) -> Table:
        if not self.cycles and not self.breaks:
            return {}
        phi = np.zeros(self.batch.n_series)
        for chosen, regression in self._groups:
            phi[chosen] = regression.solution.phi
        return {
            "variances": chosen_variances(self._groups, self._held_variances(self.batch)),
            "season_phi": phi,
        }

    @cached_property
    def _groups(self) -> Groups:
        return self._solve(self.batch, keeps_root=False) if self.cycles or self.breaks else []

    @cached_property
    def _groups_with_roots(self) -> Groups:
        """The covariances are larger than the data, and so are found again only if a band needs them."""
        return self._solve(self.batch.holding(self.smoothness()), keeps_root=True) if self._groups else []

    def _held_variances(self, batch: Batch) -> Floats:
        return held_setting(batch, "variances", TREND_VARIANCES + VARIANCES * len(self.cycles))

    def _solve(self, batch: Batch, keeps_root: bool) -> Groups:
        rows = merge(batch).means
        times = Outline.of(rows)
        is_held = ~np.isnan(self._held_variances(batch)[:, TREND_VARIANCES::VARIANCES])
        seasons = season_sizes(self.cycles, times, self.lists_cycles, self.is_for_trend, is_held)
        longest = (np.array([cycle.length for cycle in self.cycles]) * (seasons[:, :, 0] > 0)).max(
            axis=1, initial=0
        )
        # The spline is too coarse to imitate a season.
        span = times.last - times.first
        segments = np.where(span < 6.5 * longest, 4, np.where(span < 14.5 * longest, 8, 16))
        widths = (segments + 3 + len(self.breaks) + season_widths(seasons)) * (
            (longest > 0) | bool(self.breaks)
        )
        groups = []
        for chosen, leaders in groups_of(
            rows, np.column_stack([segments, seasons.reshape(len(span), -1)]), widths
        ):
            first, own, outline = chosen.argmax(), rows.of_series(chosen), times.of_series(leaders)
            steps = (
                Term(name, margins.step(at, outline))
                for name, at in zip(self.step_names, self.breaks, strict=True)
            )
            w = rows.given_w[rows.per_row(leaders)] if self.centres_by_weight or self.is_for_trend else None
            design = Design(
                (INTERCEPT, *steps, Term("trend", margins.spline(0, outline, int(segments[first])))),
                build_seasons(self.cycles, seasons[first], 0, outline, TREND_VARIANCES, w),
                outline.n_series,
                0,
                outline.steps,
            )
            centres = own.total(own.given_w * own.y) / own.total(own.given_w)
            regression = Regression.solving(
                design,
                design.cross_products(own, leaders[chosen], centres),
                centres,
                variances=self._held_variances(own),
                phi=held_setting(own, "season_phi"),
                dispersion=own.dispersion,
                search=SEARCH,
                keeps_root=keeps_root,
            )
            groups.append((chosen, regression))
        return groups

    def remainder(self) -> Batch:
        """Return the batch without its seasons and steps."""
        batch = self.batch
        if not self._groups:
            return batch
        y = np.where(batch.given_w > 0, batch.y - self.values(self.season_names + self.step_names, batch), 0)
        known = batch.dispersion
        if known is not None and self.is_for_trend:
            # Measured about the trend alone, it includes the seasons. Counts still have at least 1.
            known = np.where(self.taken().any(axis=1), known >= 1, known)
        return replace(batch, y=y, dispersion=known)
