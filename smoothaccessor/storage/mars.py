"""The stored form of MARS: every term of the forward pass, and the nested models of the backward pass."""

from typing import Any

import numpy as np

from ..smoothers.base import Fit
from ..smoothers.batch import Batch
from ..smoothers.mars.backward import Pruned
from ..smoothers.mars.levels import Levels
from ..smoothers.mars.mars import Mars, MarsFit
from ..smoothers.mars.state import Terms
from .columns import Ragged

_OF_TERMS = ("parent", "predictor", "shape", "knot", "slope")


def store(fit: MarsFit) -> dict[str, Any]:
    levels, pruned, kept = fit.levels, fit.pruned, slice(fit.pruned.size.max())
    factor, series, level = np.unravel_index(levels.keys, _key_shape(fit.batch, levels.stride))
    by_series, counts = series.argsort(kind="stable"), np.bincount(series, minlength=levels.n_series)
    return {
        **{f"term_{name}": getattr(fit.terms, name) for name in _OF_TERMS},
        "levels": Ragged(counts, np.column_stack([factor, level])[by_series]),
        "level_in_term": Ragged(counts, fit.terms.members.T[by_series]),
        "n_observations": fit.n_rows,
        "n_added": fit.n_columns,
        "added": fit.terms.of_column,
        "rss_after_adding": fit.forward_rss,
        "ranked": fit.ranked,
        "rss_of_ranked": pruned.rss,
        "rss_unit": fit.rss_unit,
        "knot_cost": np.full(levels.n_series, fit.penalty),
        "n_kept": pruned.size,
        "coefficients": pruned.coef[:, kept],
        "covariance_root": pruned.root[:, kept],
        "level": fit.y_origin,
        "magnitude": fit.y_unit,
        "mean_weight": fit.w_unit,
    }


def restore(method: Mars, named: dict[str, Any], batch: Batch) -> Fit:
    seen, blank = named["levels"], Levels.none_in(batch)
    factor, level = seen.values.T
    series = np.arange(batch.n_series).repeat(seen.sizes)
    keys = np.ravel_multi_index((factor, series, level), _key_shape(batch, blank.stride))
    order, unused = keys.argsort(), np.zeros(batch.n_series, np.int64)
    members = np.ascontiguousarray(named["level_in_term"].values[order].T)
    return MarsFit(
        batch=batch,
        n_rows=named["n_observations"],
        levels=Levels(blank.factors, blank.n_series, blank.stride, keys[order]),
        terms=Terms._make([*(named[f"term_{name}"] for name in _OF_TERMS), members, named["added"]]),
        n_columns=named["n_added"],
        forward_rss=named["rss_after_adding"],
        stopped=unused,
        pruned=Pruned(
            unused, named["rss_of_ranked"], named["n_kept"], named["coefficients"], named["covariance_root"]
        ),
        ranked=named["ranked"],
        penalty=float(named["knot_cost"][0]),
        y_origin=named["level"],
        y_unit=named["magnitude"],
        w_unit=named["mean_weight"],
        rss_unit=named["rss_unit"],
    )


def _key_shape(batch: Batch, stride: int) -> tuple[int, int, int]:
    return len(batch.predictors), batch.n_series, stride
