"""The forward pass of MARS (Friedman 1991, algorithm 2). A batch's series take each step together."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..batch import Flags, Floats, Ints
from ..threads import parallel_map, spans
from .candidates import bin_predictors
from .growth import add_columns, add_terms, stop_finished
from .hinges import blank_cache, propose_hinges
from .levels import Levels
from .state import QR, Proposals, Supports, Terms
from .subsets import propose_subsets

TASK_CELLS = 1 << 16
"""Rows times predictors in one task: enough to outweigh handing it to a thread."""


@dataclass(frozen=True)
class Settings:
    """The settings, with every default worked out."""

    degree: int
    max_terms: int
    penalty: float
    threshold: float
    minspan: Ints
    endspan: Ints
    has_knots: Flags
    """Which predictors may have knots."""


def forward_pass(
    x: Floats, y: Floats, root_w: Floats, offsets: Ints, levels: Levels, settings: Settings
) -> tuple[Terms, QR, Ints]:
    """Return the terms, their QR, and which of `STOPS` ended each series. `x` is by predictor and row."""
    n_predictors, n_series = len(x), len(offsets) - 1
    numeric = np.delete(np.arange(n_predictors), levels.factors)
    groups = [numeric[part] for part in spans(len(numeric), max(TASK_CELLS // len(y), 1))]
    binned = bin_predictors(x, offsets, settings.minspan, settings.endspan, groups)
    cache = blank_cache(binned, settings.max_terms if settings.degree > 1 else 1)
    terms = _blank_terms(n_series, settings.max_terms, len(levels.keys))
    proposals = _blank_proposals(n_series, n_predictors, len(levels.keys))
    supports = _intercept_supports(root_w, offsets, settings, varies=binned.n_bins > 0)
    qr = _empty_qr(y * root_w, n_series, settings.max_terms)

    searches = [
        partial(propose_hinges, binned, cache, supports, qr, proposals, settings.has_knots, g) for g in groups
    ]
    level_offsets = np.zeros((n_predictors, n_series + 1), np.int64)
    for factor in levels.factors:
        level_offsets[factor] = levels.offsets(factor)
        supports.takes[:, 0, factor] = True
        searches.append(
            partial(propose_subsets, x[factor], level_offsets[factor], supports, qr, proposals, factor)
        )
    tasks = [searches[part] for part in spans(len(searches), len(searches) if x.size <= TASK_CELLS else 1)]

    stopped = np.zeros(n_series, np.int64)
    add_columns(terms, supports, qr, np.zeros(n_series, np.int64))
    while stop_finished(supports, qr, settings.penalty, settings.threshold, stopped):
        parallel_map(lambda task: [search() for search in task], tasks)
        n_before = supports.n_terms.copy()
        add_terms(
            x, terms, supports, qr, proposals, level_offsets, settings.degree, settings.threshold, stopped
        )
        add_columns(terms, supports, qr, n_before)
    return terms, qr, stopped


def _blank_terms(n_series: int, max_terms: int, n_levels: int) -> Terms:
    parent, predictor, shape, of_column = np.zeros((4, n_series, max_terms), np.int64)
    knot, slope = np.zeros((2, n_series, max_terms))
    return Terms(parent, predictor, shape, knot, slope, np.zeros((max_terms, n_levels), np.bool_), of_column)


def _blank_proposals(n_series: int, n_predictors: int, n_levels: int) -> Proposals:
    parent, shape = np.zeros((2, n_series, n_predictors), np.int64)
    gain, knot, slope = np.zeros((3, n_series, n_predictors))
    return Proposals(gain, parent, shape, knot, slope, np.zeros(n_levels, np.bool_))


def _intercept_supports(root_w: Floats, offsets: Ints, settings: Settings, varies: Flags) -> Supports:
    (n_series, n_predictors), max_terms = varies.shape, settings.max_terms
    n_places = max_terms if settings.degree > 1 else 3
    supports = Supports(
        offsets=offsets,
        sizes=np.zeros((n_series, max_terms), np.int64),
        rows=np.empty((n_places, len(root_w)), np.uint32),
        values=np.empty((n_places, len(root_w))),
        takes=np.zeros((n_series, max_terms, n_predictors), np.bool_),
        n_terms=np.ones(n_series, np.int64),
    )
    supports.sizes[:, 0], supports.takes[:, 0] = offsets[1:] - offsets[:-1], varies
    supports.rows[0], supports.values[0] = np.arange(len(root_w)), root_w
    return supports


def _empty_qr(y: Floats, n_series: int, max_terms: int) -> QR:
    return QR(
        columns=np.empty((max_terms, len(y))),
        triangle=np.zeros((n_series, max_terms, max_terms)),
        y=y,
        effects=np.zeros((n_series, max_terms)),
        residual=y.copy(),
        rss=np.zeros((n_series, max_terms)),
        n_columns=np.zeros(n_series, np.int64),
    )
