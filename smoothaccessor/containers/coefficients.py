"""The coefficients of a cube, as maps."""

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.execution import check_room, tracked_map
from ..smoothers.additive.additive import Additive
from ..smoothers.base import Table
from ..smoothers.least_squares import power_basis
from ..smoothers.least_squares.basis import Basis
from ..smoothers.least_squares.polynomial import Polynomial
from .attributes import plain, units_per
from .blocks import Block
from .cube import Cube
from .variables import labels_of

COLUMNS = ("coef", "se", "p")
_POWER, _STEP = re.compile(r"\*\*(\d+)$"), re.compile(r"(>=|<)[-+.e\d]+\)$")


def cube_coefficients(cube: Cube) -> xr.Dataset:
    binding, origin = cube.binding, None
    smoother, name = binding.smoother, binding.predictors[0].name
    binding.table_kinds("coefficients")
    terms = smoother.coefficient_terms(binding.predictors)
    if isinstance(smoother, Polynomial):
        origin = _shared_origin(cube, smoother.degree)
        terms = tuple(power_basis.power_term(name, origin, power) for power in range(smoother.degree + 1))
    # Otherwise the terms are those that any series has, and a series that lacks one does without it.
    absent = np.nan if terms is not None else 0.0
    listed = cube.blocks.table("coefficients")["term"] if terms is None else terms
    index = pd.Index(listed, dtype=object).unique()
    if terms is None:
        check_room(cube.n_series * float(len(index)), 8 * len(COLUMNS))
    blank = dict.fromkeys(COLUMNS, np.empty((0, len(index))))
    read = partial(_by_term, terms=index, origin=origin, absent=absent)
    added = {"term": index.to_numpy(str), **binding.origins()}
    units = [_units_of(cube, term) for term in index]
    if any(units) or not cube.is_only_y:
        added["units"] = "term", np.array(units, str)
    return cube.per_series(read, blank, xr.Dataset(coords=added))


def _shared_origin(cube: Cube, degree: int) -> float:
    """Find one origin for the powers of x, so that a term means the same at every pixel."""
    (axis,) = cube.binding.axes
    ends = axis.encode(axis.ends(labels_of(plain(cube.x[0]))))
    return power_basis.origins(ends[:1], ends[1:], degree)[0] if len(ends) else 0.0


def _units_of(cube: Cube, term: str) -> str:
    """Spell the units of a coefficient. They are unknown under a family, and for a function of the user's."""
    binding, one = cube.binding, cube.quantity
    smoother, names = binding.smoother, [predictor.name for predictor in binding.predictors]
    if smoother.family != "gaussian" or (isinstance(smoother, Basis) and term != "1"):
        return ""
    if isinstance(smoother, Additive):
        number, power = (names.index(term), 1) if term in names else (0, 0)
    elif term == "1" or _STEP.search(term):
        number, power = 0, 0
    else:
        number, power = 0, int(raised[1]) if (raised := _POWER.search(term)) else 1
    units = cube.labels.attrs.get("units", "") if one is None else str(one.units)
    return units_per(units, power, binding.axes[number], cube.x[number])


def _by_term(block: Block, terms: pd.Index, origin: float | None, absent: float) -> Table:
    columns: dict[str, Any] = {
        name: np.full((np.prod(block.series_shape), len(terms)), np.nan) for name in COLUMNS
    }
    fits = list(block.panel.numbered_fits())
    of_each = tracked_map(lambda each: each[1].tables("coefficients", origin), fits, "coefficients")
    for (first, _), tables in zip(fits, of_each, strict=True):
        for table in tables:
            series, places = first + table["series"], terms.get_indexer(table["term"])
            # A series that was too short for the smoother has the terms of a polynomial.
            is_kept = ~np.isin(series, series[places < 0])
            columns["coef"][series[is_kept]] = absent
            for name, column in columns.items():
                column[series[is_kept], places[is_kept]] = table[name][is_kept]
    return columns
