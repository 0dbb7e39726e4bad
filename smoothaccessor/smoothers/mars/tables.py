"""Fitted MARS models written out: their terms, each predictor's worth, and the steps that led to them."""

from collections.abc import Callable, Iterator

import numpy as np

from ..base import Table
from ..batch import Floats, Ints
from ..terms import difference, hinge, variable
from .backward import gcv
from .fit import HingeSum
from .state import HINGE, LINEAR

FAR = 1e4
"""A line this many ranges from zero shows its origin, since the intercept would lose digits to it."""


def coefficients(fit: HingeSum) -> Table:
    """List the kept terms, in the order in which they were found."""
    series, places = _places_below(fit.pruned.size)
    places = places[np.lexsort((fit.ranked[series, places], series))]
    terms, root = fit.ranked[series, places], fit.pruned.root / np.sqrt(fit.w_unit)[:, None, None]
    # The columns of the covariance's root are restated just as the coefficients are.
    values = np.column_stack([fit.coef()[series, places], root[series, places]])
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        for links, ancestors in _ancestors(fit, series, terms):
            slopes = np.abs(fit.terms.slope[series[links], ancestors])
            values[links] *= np.where(slopes > 0, slopes, 1)[:, None]  # A subset has no slope.
        origins = np.where(_is_plain_line(fit, series, terms), fit.terms.knot[series, terms], 0)
        values[terms == 0] -= np.add.reduceat(values * origins[:, None], np.flatnonzero(terms == 0))
        variance = (values[:, 1:] ** 2).sum(axis=1)
    return {
        "series": series,
        "term": _spell_all(fit, series, terms),
        "coef": values[:, 0],
        "variance": variance,
    }


def importance(fit: HingeSum) -> Table:
    """Rank the predictors by the nested models, up to the kept one, that use them.

    `subsets` counts those models. `rss` and `gcv` add up how much each improves on the next smaller one; they
    are given as square roots, with the highest at 100.
    """
    sizes, names = fit.pruned.size, [predictor.name for predictor in fit.batch.predictors]
    series, places = _places_below(sizes)
    first_use = sizes[:, None].repeat(len(names), axis=1)
    for links, ancestors in _ancestors(fit, series, fit.ranked[series, places]):
        np.minimum.at(
            first_use, (series[links], fit.terms.predictor[series[links], ancestors]), places[links]
        )

    def worth(scores: Floats) -> Floats:
        without, kept = (np.take_along_axis(scores, size - 1, axis=1) for size in (first_use, sizes[:, None]))
        roots = np.sqrt(np.subtract(without, kept, out=np.zeros(without.shape), where=without > kept))
        highest = roots.max(axis=1, keepdims=True)
        return 100 * (roots / np.where(highest > 0, highest, 1))

    rss = fit.pruned.rss
    scores = gcv(rss, np.arange(1, rss.shape[1] + 1), fit.n_rows[:, None], fit.penalty)
    order = first_use.argsort(axis=1, kind="stable")
    columns = {"subsets": sizes[:, None] - first_use, "gcv": worth(scores), "rss": worth(rss)}
    return {
        "series": np.arange(len(sizes)).repeat(len(names)),
        "predictor": np.array(names, object)[order.ravel()],
        **{name: np.take_along_axis(values, order, axis=1).ravel() for name, values in columns.items()},
    }


def path(fit: HingeSum) -> Table:
    """List each term as it was added and removed, with the size and scores of the model after that."""
    series, steps = _places_below(2 * fit.n_columns - 1)
    n_columns = fit.n_columns[series]
    is_forward = steps < n_columns
    sizes = np.where(is_forward, steps + 1, 2 * n_columns - 1 - steps)
    removed = fit.ranked[series, np.where(is_forward, 0, sizes)]
    terms = np.where(is_forward, fit.terms.of_column[series, sizes - 1], removed)
    after_adding, after_removing = (
        fit.in_units(rss)[series, sizes - 1] for rss in (fit.forward_rss, fit.pruned.rss)
    )
    rss = np.where(is_forward, after_adding, after_removing)
    return {
        "series": series,
        "pass": np.where(is_forward, "forward", "backward").astype(object),
        "term": _spell_all(fit, series, terms),
        "terms": sizes,
        "rss": rss,
        "gcv": gcv(rss, sizes, fit.n_rows[series], fit.penalty),
    }


TABLES: dict[str, Callable[[HingeSum], Table]] = {
    "coefficients": coefficients,
    "importance": importance,
    "path": path,
}


def _places_below(counts: Ints) -> tuple[Ints, ...]:
    """List each series with each number below its count."""
    return (np.arange(counts.max()) < counts[:, None]).nonzero()


def _ancestors(fit: HingeSum, series: Ints, terms: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Walk from terms to the intercept, giving the positions still on the way and the terms reached."""
    links = np.arange(len(terms))
    while terms.any():
        links, terms = links[terms > 0], terms[terms > 0]
        yield links, terms
        terms = fit.terms.parent[series[links], terms]


def _is_plain_line(fit: HingeSum, series: Ints, terms: Ints) -> Ints:
    """Flag the terms that are spelt as a bare predictor, with their origin moved into the intercept."""
    at = series, terms
    is_near = np.abs(fit.terms.knot[at] * fit.terms.slope[at]) < FAR
    return (fit.terms.shape[at] == LINEAR) & (fit.terms.parent[at] == 0) & is_near


def _spell_all(fit: HingeSum, series: Ints, terms: Ints) -> np.ndarray:
    cases = zip(series.tolist(), terms.tolist(), _is_plain_line(fit, series, terms).tolist(), strict=True)
    return np.array([_spell(fit, *case) for case in cases], object)


def _spell(fit: HingeSum, series: int, term: int, is_plain_line: bool) -> str:
    if is_plain_line:
        return variable(fit.batch.predictors[fit.terms.predictor[series, term]].name)
    parts = []
    while term:
        parts.append(_spell_last_part(fit, series, term))
        term = fit.terms.parent[series, term]
    return "*".join(reversed(parts)) or "1"


def _spell_last_part(fit: HingeSum, series: int, term: int) -> str:
    position, shape, knot = (
        column[series, term] for column in (fit.terms.predictor, fit.terms.shape, fit.terms.knot)
    )
    predictor = fit.batch.predictors[position]
    name = variable(predictor.name)
    if predictor.levels is not None:
        members = fit.levels.positions(fit.terms.members[term], position, series)
        levels = tuple(_literal(predictor.levels[member]) for member in members)
        return f"({name}=={levels[0]!r})" if len(levels) == 1 else f"({name} in {levels!r})"
    if shape == HINGE:
        return hinge(predictor.name, knot, 1 if fit.terms.slope[series, term] > 0 else -1)
    return f"({difference(predictor.name, knot)})" if knot else name


def _literal(level: object) -> object:
    """Give a level whose repr is plain Python; dates and intervals become text."""
    level = level.item() if isinstance(level, np.number | np.bool_ | np.str_) else level
    return level if isinstance(level, str | int | float | tuple) else str(level)
