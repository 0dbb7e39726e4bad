"""What is stored of a trend beside its rows and its smoothness: all else that a rule decided."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..smoothers.base import Fit
from ..smoothers.batch import Batch
from ..smoothers.spline.candidates import SplineCandidates
from ..smoothers.trend.fit import TrendFit
from ..smoothers.trend.posterior import Choice
from ..smoothers.trend.trend import TimeSeriesSmoother
from ..smoothers.trend.warp import Warp


def store(fit: TrendFit) -> dict[str, Any]:
    choice, warp = fit.automatic_choice, fit.warp
    named = {
        "log_lam": fit.spline.log_lam,
        "equivalent_noise": choice.noise,
        "automatic_cutoff": choice.cutoff,
        "reaches_max_df": choice.is_at_limit,
    }
    if warp is not None:
        named["warp"] = np.column_stack([warp.centre, warp.bend, warp.first, warp.last])
    return named if fit.limits is None else named | {"limits": np.column_stack(fit.limits)}


def restore(method: TimeSeriesSmoother, named: dict[str, Any], batch: Batch) -> Fit:
    decomposition, warp, limits = method.decomposition(batch), None, None
    remainder = decomposition.remainder()
    if "warp" in named and (parameters := np.nan_to_num(named["warp"].T))[1].any():
        warp = Warp(*parameters)
        remainder = replace(remainder, x=warp.at(batch)[0].x)
    if "limits" in named and np.isfinite(named["limits"]).any():
        limits = np.fmax(named["limits"][:, 0], -np.inf), np.fmin(named["limits"][:, 1], np.inf)
    return TrendFit(
        batch,
        decomposition,
        warp,
        SplineCandidates(remainder).fit(named["log_lam"]),
        batch.settings["cutoff"],
        Choice(named["automatic_cutoff"], named["equivalent_noise"], named["reaches_max_df"]),
        float(method.max_df),
        decomposition.season_names * method.includes_seasons,
        limits=limits,
    )
