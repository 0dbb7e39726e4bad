"""The coefficients of a cube, as maps."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..engine.execution import check_room, tracked_map
from ..smoothers.base import Table
from ..smoothers.least_squares import power_basis
from ..smoothers.least_squares.polynomial import Polynomial
from .attributes import plain
from .blocks import Block
from .cube import Cube
from .variables import labels_of

COLUMNS = ("coef", "se", "p")


def cube_coefficients(cube: Cube) -> xr.Dataset:
    binding, origin = cube.binding, None
    smoother, name = binding.smoother, binding.predictors[0].name
    binding.table_kinds("coefficients")
    terms = smoother.coefficient_terms(binding.predictors)
    if isinstance(smoother, Polynomial):  # One origin, so that a term means the same at every pixel.
        x = binding.axes[0].encode(labels_of(plain(cube.x[0])))
        x = x[np.isfinite(x)]
        origin = (
            power_basis.origins(x.min(keepdims=True), x.max(keepdims=True), smoother.degree)[0]
            if len(x)
            else 0.0
        )
        terms = tuple(power_basis.power_term(name, origin, power) for power in range(smoother.degree + 1))
    # Otherwise the terms are those that any series has, and a series that lacks one does without it.
    absent = np.nan if terms is not None else 0.0
    index = pd.Index(
        cube.blocks.table("coefficients")["term"] if terms is None else terms, dtype=object
    ).unique()
    if terms is None:
        check_room(cube.n_series * float(len(index)), 8 * len(COLUMNS))
    blank = dict.fromkeys(COLUMNS, np.empty((0, len(index))))
    read = partial(_by_term, terms=index, origin=origin, absent=absent)
    return cube.per_series(read, blank, term=index.to_numpy(str)).assign_coords(binding.origins())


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
