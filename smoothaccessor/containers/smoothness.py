"""Carry each series' smoothness from a model to a fit of other rows."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..engine.panel import Panel
from ..smoothers.base import Table
from ..smoothers.batch import Ints

Keyed = tuple[pd.Index, Table]


def smoothness_of(panel: Panel) -> Table:
    """Return a row of settings for each series, which is NaN if it chose none."""
    count = panel.n_layers * panel.n_groups
    return _scattered(panel.smoothness(), count)


def with_smoothness(panel: Panel, smoothness: Table, positions: Ints) -> Panel:
    """Give each series a row of a table, by `(outer, inner, group)`. At -1, it has none and chooses its own.

    A pooled smoothness serves new series too, and a given `df` is met anew.
    """
    smoother = panel.smoother
    if smoother.df is not None or not any(np.isfinite(column).any() for column in smoothness.values()):
        return panel.pooled()
    settings = {}
    for name, column in smoothness.items():
        lacking = np.nanmedian(column, axis=0) if smoother.pooled else np.full(column.shape[1:], np.nan)
        settings[name] = np.concatenate([column, [lacking]])[positions]
    own = replace(smoother, pooled=False) if smoother.pooled else smoother
    return replace(panel, smoother=own, settings={**settings, **panel.settings})


def joined_smoothness(
    blocks: Sequence[Table], corners: Sequence[tuple[int, ...]], shape: tuple[int, ...]
) -> Table:
    """Join the tables of a cube's blocks, whose first series lie at the corners, and flatten them."""
    numbers, parts = np.arange(math.prod(shape)).reshape(shape), []
    for table, corner in zip(blocks, corners, strict=True):
        for name, column in table.items():
            box = (slice(start, start + size) for start, size in zip(corner, column.shape, strict=False))
            own = numbers[tuple(box)]
            parts.append((own.ravel(), {name: column.reshape(own.size, *column.shape[len(shape) :])}))
    return _scattered(parts, numbers.size)


def stacked_smoothness(shards: Sequence[Keyed]) -> Keyed:
    """Join the tables of a frame's shards."""
    indexes = [index for index, _ in shards]
    starts = np.cumsum([0, *map(len, indexes)])
    parts = [
        (start + np.arange(len(index)), table) for start, (index, table) in zip(starts, shards, strict=False)
    ]
    filled = [index for index in indexes if len(index)] or indexes
    return filled[0].append(filled[1:]), _scattered(parts, starts[-1])


def _scattered(parts: Sequence[tuple[Ints, Table]], count: int) -> Table:
    joined: Table = {}
    for series, table in parts:
        for name, column in table.items():
            if name not in joined:
                joined[name] = np.full((count, *column.shape[1:]), np.nan)
            joined[name][series] = column
    return joined
