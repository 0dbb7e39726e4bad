"""The stored form of an additive model: each term's functions, the coefficients, and their covariance.

Series differ in the sizes of their terms. So each one's matrices are flattened and laid end to end, and its
`margins` and `seasons` say how to cut them apart.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..smoothers.additive.additive import Additive
from ..smoothers.additive.basis import Shape
from ..smoothers.additive.design import Design, Term
from ..smoothers.additive.fit import AdditiveFit
from ..smoothers.additive.formula import Formula
from ..smoothers.additive.margins import Margin
from ..smoothers.additive.regression import Regression
from ..smoothers.additive.reml import Solution
from ..smoothers.additive.seasons import Season, season_name
from ..smoothers.base import Fit
from ..smoothers.batch import Batch, Floats
from .columns import Columns, Ragged


def store(fit: AdditiveFit) -> dict[str, Any]:
    tables = [_store_regression(fit.formula, regression) for _, regression in fit.groups]
    series = np.concatenate([np.flatnonzero(chosen) for chosen, _ in fit.groups])
    return Columns.joined(tables).take(series.argsort()).named


def restore(method: Additive, named: dict[str, Any], batch: Batch) -> Fit:
    formula, count = method.formula(batch.predictors), batch.n_series
    sizes = np.hstack([named[name].reshape(count, -1) for name in ("margins", "seasons", "harmonics")])
    kinds, columns = np.unique(sizes, axis=0, return_inverse=True)[1].ravel(), Columns(count, named)
    groups = [
        (kinds == kind, _restore_regression(formula, columns.take(kinds == kind)))
        for kind in np.unique(kinds)
    ]
    # The counts of distinct values serve only the status, which is stored.
    return AdditiveFit(
        batch, formula, groups, named["smoothness.segments"], np.zeros((count, len(batch.predictors)))
    )


def _store_regression(formula: Formula, regression: Regression) -> Columns:
    design, solution, count = regression.design, regression.solution, len(regression.n)

    def flat(arrays: Iterable[Floats]) -> Ragged:
        joined = np.hstack([np.empty((count, 0)), *(each.reshape(count, -1) for each in arrays)])
        return Ragged(np.full(count, joined.shape[1]), joined.ravel())

    def by_series(of_designs: Floats) -> Floats:
        return of_designs[regression.design_of if len(of_designs) > 1 else np.zeros(count, np.int64)]

    def for_all(rows: Any, *shape: int) -> Any:
        return np.broadcast_to(np.array(rows, np.int64).reshape(shape), (count, *shape))

    margins = [margin for term in design.terms for margin in (term.outer, term.inner)]
    layout = [
        (each.shape, each.predictor, each.parameters.shape[1], *each.transform.shape[1:], len(each.priors))
        for each in margins
    ]
    seasons = np.zeros((len(formula.cycles), 4))
    harmonics = [k for each in design.seasons for k in each.harmonics]
    for place, each in enumerate(design.seasons):
        seasons[place] = formula.cycles.index(each.cycle), len(each.harmonics), each.drifting, each.cosines
    named = {
        "margins": for_all(layout, len(design.terms), 2, 6),
        "margin_parameters": flat(by_series(each.parameters) for each in margins),
        "margin_transforms": flat(by_series(each.transform) for each in margins),
        "seasons": for_all(seasons, *seasons.shape),
        "harmonics": for_all(harmonics, len(harmonics)),
        "season_parameters": flat(by_series(each.parameters) for each in design.seasons),
        "level": regression.centres,
        "coefficients": flat([solution.coefficients]),
        "function_means": flat([by_series(regression.means)]),
        "effective_df": flat([solution.edf]),
        "prior_variances": flat([solution.prior_variance]),
        "covariance_root": flat([solution.root]),
        "innovation_variance": solution.noise,
        "n_observations": regression.n,
    }
    if regression.white_root is not solution.root:
        named["white_covariance_root"] = flat([regression.white_root])
    return Columns(count, named)


def _restore_regression(formula: Formula, columns: Columns) -> Regression:
    """Restore series whose terms have equal sizes."""
    named, count = columns.named, columns.n_series

    def reader(name: str) -> Callable[..., Floats]:
        rest = named[name].values.reshape(count, -1)

        def read(*shape: int) -> Floats:
            nonlocal rest
            own, rest = np.split(rest, [np.prod(shape)], axis=1)
            return np.ascontiguousarray(own).reshape(count, *shape)

        return read

    parameters, transforms = reader("margin_parameters"), reader("margin_transforms")

    def margin(
        shape: int, predictor: int, n_parameters: int, width: int, size: int, n_variances: int
    ) -> Margin:
        cycle = formula.periods.get(predictor) if shape == Shape.SPLINE else None
        # Once a model is fitted, only the number of its priors matters.
        priors = (np.ones((1, size)),) * n_variances
        return Margin(
            Shape(shape), predictor, parameters(n_parameters), transforms(width, size), priors, cycle
        )

    terms = []
    for name, pair in zip(("intercept", *formula.names), named["margins"][0].tolist(), strict=False):
        outer, inner = (margin(*each) for each in pair)
        terms.append(Term(name, inner, outer))
    seasons, harmonics, of_seasons = [], named["harmonics"][0], reader("season_parameters")
    for number, n_harmonics, drifting, cosines in named["seasons"][0].tolist():
        if n_harmonics:
            cycle, (own, harmonics) = formula.cycles[number], np.split(harmonics, [n_harmonics])
            shape = own, drifting, cosines, of_seasons(3 + 2 * n_harmonics)
            seasons.append(Season(season_name(cycle), cycle, formula.time or 0, *shape, 0))
    design = Design(tuple(terms), tuple(seasons), count)

    coefficients, means, edf, prior_variance = (
        reader(name)(design.size)
        for name in ("coefficients", "function_means", "effective_df", "prior_variances")
    )
    root = white_root = reader("covariance_root")(design.size, design.size)
    if "white_covariance_root" in named:
        white_root = named["white_covariance_root"].otherwise(named["covariance_root"]).reshape(root.shape)
    noise, unused = named["innovation_variance"], np.empty((count, 0))
    solution = Solution(
        unused, named["smoothness.phi"], coefficients, edf, prior_variance, noise, np.ones(count, bool), root
    )
    return Regression(
        design, np.arange(count), solution, named["level"], means, named["n_observations"], white_root
    )
