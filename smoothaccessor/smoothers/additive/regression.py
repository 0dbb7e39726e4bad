"""A solved mixed model, and the curves of its terms. Nothing here keeps a row."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Flags, Floats, Ints, Points, frozen
from ..records import PicklesFields, cached_property
from .basis import Basis, new_tile, values_at, variances_at
from .cross_products import CrossProducts
from .design import Design, leaders_of
from .reml import Search, Solution, solve

GROUP_ENTRIES = 1 << 19
"""About how many entries the Gram matrices of one group of designs may have, so that they stay in cache."""


@dataclass(frozen=True, eq=False)
class Regression(PicklesFields):
    """The fits of series whose terms have equal sizes."""

    design: Design
    design_of: Ints
    solution: Solution
    centres: Floats
    """What was taken from each series' y."""
    means: Floats
    """The weighted mean of the function of each coefficient, in each design."""
    n: Floats
    white_root: Floats
    """`solution.root`, had the noise been independent."""

    @classmethod
    def solving(
        cls,
        design: Design,
        sums: CrossProducts,
        centres: Floats,
        *,
        variances: Floats,
        phi: Floats,
        dispersion: Floats | None,
        search: Search,
        keeps_root: bool,
        phi_cost: Floats | float = 0.0,
    ) -> "Regression":
        """Choose the `variances` and `phi` that are NaN."""
        prior, unknown = design.prior(), np.full(len(phi), np.nan)
        theta, known = variances[:, design.variance_slots], unknown if dispersion is None else dispersion
        solution = white = solve(sums, prior, theta, phi, known, search, keeps_root, phi_cost)
        if keeps_root and solution.phi.any():
            theta = solution.theta * (1 - solution.phi[:, None] ** 2)
            white = solve(sums, prior, theta, np.zeros(len(phi)), known, search, keeps_root)
        totals = sums.gram[:, 0, 0]
        means = totals / np.where(totals[:, :1] > 0, totals[:, :1], 1)
        return cls(design, sums.design_of, solution, centres, means, sums.n[sums.design_of], white.root)

    def of_series(self, chosen: Flags) -> "Regression":
        if chosen.all():
            return self
        solution = Solution._make(each[chosen] for each in self.solution)
        white_root = solution.root if self.white_root is self.solution.root else self.white_root[chosen]
        own = self.design_of[chosen], solution, self.centres[chosen], self.means, self.n[chosen], white_root
        return Regression(self.design, *own)

    def mask(self, names: Collection[str] | None) -> Flags:
        """Mark the coefficients of the named terms, or of all."""
        blocks = self.design.blocks
        return np.repeat(
            [names is None or each.name in names for each in blocks], [each.size for each in blocks]
        )


@dataclass(frozen=True, eq=False)
class Curve(PicklesFields):
    """The sum of some terms of a regression."""

    regression: Regression
    names: Collection[str] | None = None
    is_centred: bool = False
    """Whether each term has handed its mean to the intercept."""

    def values(self, points: Points, derivative: int) -> Floats:
        design, design_of = self.regression.design, frozen(self.regression.design_of)
        is_leader = leaders_of(points, among=np.diff(design_of, prepend=-1) == 0)
        leaders, results = np.append(np.flatnonzero(is_leader), points.n_series), np.empty(len(points.x))
        rows, (basis, coefficients) = (design.inputs(points.x), points.offsets), self._basis_and_coefficients
        design.map_parts(
            lambda part: values_at(
                basis, design_of, leaders, *rows, part, derivative, coefficients, new_tile(basis), results
            ),
            points,
            len(results) + 1,
        )
        return results

    def variances(self, points: Points, derivative: int, is_white: bool) -> Floats:
        """Return them under the fitted noise or, if `is_white`, under independent noise of variance 1."""
        design, design_of = self.regression.design, frozen(self.regression.design_of)
        covariance = self._white_covariance if is_white else self._covariance
        rows, results = (design.inputs(points.x), points.offsets), np.empty(len(points.x))
        design.map_parts(
            lambda part: variances_at(
                design.basis, design_of, *rows, part, derivative, covariance, new_tile(design.basis), results
            ),
            points,
            len(results) + 1,
        )
        return np.maximum(results, 0)

    def df(self) -> Floats:
        return self.regression.solution.edf[:, self.regression.mask(self.names)].sum(axis=1)

    @cached_property
    def _basis_and_coefficients(self) -> tuple[Basis, Floats]:
        """The basis leaves out what has no coefficients, since rows are costly to expand."""
        coefficients, design = self.regression.solution.coefficients.copy(), self.regression.design
        coefficients[:, 0] += self.regression.centres
        basis, columns = design.basis, np.ascontiguousarray(self._in_columns(coefficients[:, None])[:, 0])
        if self.names is None:
            return basis, columns
        if not self.is_centred and not any(term.name in self.names for term in design.terms):
            basis = basis._replace(margins=basis.margins[:0], run_lengths=basis.run_lengths[:0])
        is_named = np.array([each.name in self.names for each in design.seasons], bool)
        kept = np.flatnonzero(is_named.repeat([each.size for each in design.seasons]))
        columns[:, : len(kept)] = columns[:, kept]
        return basis._replace(seasons=basis.seasons[is_named], dense=len(kept)), columns

    @cached_property
    def _white_covariance(self) -> Floats:
        root = self._in_columns(self.regression.white_root)
        return root.swapaxes(1, 2) @ root

    @cached_property
    def _covariance(self) -> Floats:
        solution = self.regression.solution
        root = self._in_columns(solution.root) * np.sqrt(solution.noise)[:, None, None]
        return root.swapaxes(1, 2) @ root

    def _in_columns(self, coefficients: Floats) -> Floats:
        regression = self.regression
        mask = regression.mask(self.names)
        own = coefficients * mask
        if self.is_centred:
            shares = regression.means[regression.design_of] * (float(mask[0]) - mask)
            own[:, :, 0] += (coefficients * shares[:, None]).sum(axis=2)
        return regression.design.to_columns(own, regression.design_of)


def groups_of(batch: Batch, sizes: Ints, widths: Ints) -> Iterator[tuple[Flags, Flags]]:
    """Yield groups of series that have the same row of `sizes`, each with the first series of its designs.

    `widths` is about each series' number of coefficients. A series with 0 has no terms, and is left out.
    """
    changes = np.append(True, (sizes[1:] != sizes[:-1]).any(axis=1))
    is_leader = leaders_of(batch, batch.w, batch.given_w, among=~changes)
    kinds = np.zeros(batch.n_series, np.int64)
    if changes[1:].any():
        kinds = np.unique(sizes[changes], axis=0, return_inverse=True)[1].ravel()[changes.cumsum() - 1]
    for kind in range(kinds.max() + 1):
        is_kind = kinds == kind
        if width := int(widths[is_kind.argmax()]):
            group = ((is_leader & is_kind).cumsum() - 1) // max(GROUP_ENTRIES // width**2, 1)
            for number in range(group[-1] + 1):
                chosen = is_kind & (group == number)
                yield chosen, chosen & is_leader


Groups = Sequence[tuple[Flags, Regression]]
"""Each regression, with the series of a batch that it holds."""


def at_points(
    curves: Sequence[tuple[Flags, Curve]], points: Points, function: Callable[[Curve, Points], Floats]
) -> Floats:
    """Assemble a quantity from each curve's share of the points. It is 0 in a series that has no curve."""
    if len(curves) == 1 and curves[0][0].all():
        return function(curves[0][1], points)
    values = np.zeros(len(points.x))
    for chosen, curve in curves:
        values[points.per_row(chosen)] = function(curve, Points.of_series(points, chosen))
    return values


def chosen_variances(groups: Groups, held: Floats) -> Floats:
    """Fill in a table of all the variances that a smoother may have, by series."""
    variances = held.copy()
    for chosen, regression in groups:
        variances[np.flatnonzero(chosen)[:, None], regression.design.variance_slots] = (
            regression.solution.theta
        )
    return variances


def held_setting(batch: Batch, name: str, *shape: int) -> Floats:
    """Return each series' values of a setting, with NaN for those that are to be chosen."""
    held = batch.settings.get(name)
    return np.full((batch.n_series, *shape), np.nan) if held is None else held.reshape(batch.n_series, *shape)
