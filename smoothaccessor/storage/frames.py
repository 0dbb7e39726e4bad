"""The model of a frame as plain data, and the models of some of its groups, or of several frames' groups."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from ..containers.columns import Labelled, among
from ..containers.frame import Frame
from ..containers.frame_queries import Locator
from ..containers.groups import Groups, group
from ..containers.targets import Targets
from ..engine.layout import SharedRows
from ..smoothers.batch import Ints
from .columns import Columns
from .labels import as_plain_index
from .panels import (
    BLOCK_VALUES,
    Contents,
    Description,
    contents_of,
    panel_of,
    pickled_contents,
    saved_contents,
)

_OF_GROUPS = ("keys", "codes", "drops_missing", "rules")


def take_series(frame: Frame, groups: Ints, layers: Ints | None = None, with_keyless: bool = False) -> Frame:
    """Keep some ascending groups with their rows, and perhaps only some y. Rows without a key may stay."""
    locator, rows = _locator_of(frame, groups, with_keyless)
    contents, targets, roles = contents_of(frame.panel, layers, groups, rows), frame.targets, frame.roles
    if layers is not None:
        names = targets.index.take(layers).set_names(getattr(targets.names, "names", [None]))
        targets = replace(targets, names=names, dtypes=[targets.dtypes[layer] for layer in layers])
        roles = replace(roles, y=names[0] if targets.is_single else list(names))
    table = frame.rows.iloc[rows] if frame.panel.has_rows else frame.rows
    return _with_contents(replace(frame, rows=table, targets=targets, roles=roles), locator, contents)


def join_frames(frames: Sequence[Frame], positions: Sequence[Ints] | None = None) -> Frame:
    """Join frames that have one binding and different groups. `positions` put their rows in order."""
    kept = [number for number, frame in enumerate(frames) if frame.n_series] or [0]
    if len(kept) == 1 and positions is None:
        return frames[kept[0]]
    frames = frames if positions is not None else [frames[number] for number in kept]
    first, all_groups = frames[0], [cast(Groups, frame.groups) for frame in frames]
    keys, ranks = _sorted_keys([groups.keys for groups in all_groups])
    starts = np.cumsum([0, *(groups.count for groups in all_groups)])
    numbers = [ranks[start:stop] for start, stop in pairwise(starts)]
    codes = np.concatenate(
        [np.append(own, -1)[each.codes] for own, each in zip(numbers, all_groups, strict=True)]
    )
    order: Any = slice(None) if positions is None else np.concatenate(positions).argsort()
    locator = replace(
        first.locator,
        x=[appended(each)[order] for each in zip(*(frame.locator.x for frame in frames), strict=True)],
        groups=replace(all_groups[0], codes=codes[order], keys=keys),
    )
    if any(frame.locator.origins is not None for frame in frames):
        locator.origins = np.concatenate([_origins(frame.locator) for frame in frames])[ranks.argsort()]

    parts, layers = [contents_of(frame.panel) for frame in frames], np.arange(len(first.targets.names))
    places = np.concatenate([(layers[:, None] * len(keys) + own).ravel() for own in numbers])
    contents = Contents(
        Columns.joined([part.series for part in parts]).take(places.argsort()),
        np.hstack([part.y for part in parts])[:, order],
        None if parts[0].weights is None else np.hstack([part.weights for part in parts])[:, order],  # type: ignore[misc]
    )
    rows = pd.concat([frame.rows for frame in frames]).iloc[order] if contents.has_rows else first.rows
    return _with_contents(replace(first, rows=rows), locator, contents)


def without_series(frame: Frame) -> Frame:
    """Keep the labels' types, and no row."""
    locator = _locator_of(frame, np.empty(0, np.int64), False)[0]
    locator = replace(locator, x=[values[:0] for values in locator.x])
    panel = replace(
        frame.panel,
        rows=locator.own(),
        y=frame.panel.y[:, :0].copy(),
        w=None,
        settings={},
        keys=None,
        fits=None,
    )
    return replace(frame, rows=frame.rows.iloc[:0].copy(), locator=locator, panel=panel)


def saved_blocks(frame: Frame, is_whole: bool = False) -> Iterator[Description]:
    """Describe a frame for a file: whole, or in runs of groups."""
    panel, runs = frame.panel, [np.arange(frame.locator.n_groups)]
    if frame.groups is not None and frame.n_series and not is_whole:
        filled = panel.rows.members.cumsum() * len(frame.targets.names) // BLOCK_VALUES
        runs = np.split(runs[0], np.flatnonzero(np.diff(filled)) + 1)
    for number, groups in enumerate(runs):
        locator, rows = (
            (frame.locator, slice(None)) if len(runs) == 1 else _locator_of(frame, groups, not number)
        )
        contents = saved_contents(panel, None, groups, rows, with_x=False)
        if not contents.has_rows:
            yield _described(frame, _ends_only(locator), frame.rows.iloc[:0], contents)
        else:
            positions = {"positions": rows} if len(runs) > 1 else {}
            yield _described(frame, locator, frame.rows.iloc[rows], contents) | positions


def pickled_block(frame: Frame) -> Description:
    return _described(frame, frame.locator, frame.rows, pickled_contents(frame.panel, with_x=False))


def frame_of(described: Description) -> Frame:
    contents, groups = described["contents"], described["groups"]
    locator = Locator(
        described["binding"],
        described["x"],
        groups and Groups(**groups),
        described["x_is_index"],
        described["x_is_derived"],
        described["origins"],
    )
    dtypes = [dtype.type for dtype in described["result_dtypes"]]
    targets = Targets(described["y_names"], dtypes, described["is_single"])
    rows = _table_of(described["table"], _reader(locator, contents))
    frame = Frame(rows, targets, locator, cast(Any, None), described["used"], described["roles"])
    return _with_contents(frame, locator, contents)


def _described(frame: Frame, locator: Locator, rows: Labelled, contents: Contents) -> Description:
    groups, targets = locator.groups, frame.targets
    if isinstance(rows, pd.DataFrame):
        rows = rows.loc[:, among(rows.columns, {*frame.used, *targets.names})]
    roles: dict[Any, tuple[str, int]] = {}
    if contents.has_rows:
        names = {
            "y": [rows.name] if isinstance(rows, pd.Series) else targets.names,
            "weights": [] if contents.weights is None else [frame.roles.weights],
            "key": [] if groups is None or (groups.codes < 0).any() else groups.keys.names,
            "x": [values.name for values in locator.x],
        }
        roles = {name: (role, number) for role, own in names.items() for number, name in enumerate(own)}
    return {
        "binding": locator.binding,
        "roles": frame.roles,
        "used": frame.used,
        "y_names": targets.names,
        "result_dtypes": [np.dtype(dtype) for dtype in targets.dtypes],
        "is_single": targets.is_single,
        "x": locator.x,
        "x_is_index": locator.x_is_index,
        "x_is_derived": locator.x_is_derived,
        "origins": locator.origins,
        "groups": groups and {name: getattr(groups, name) for name in _OF_GROUPS},
        "table": _described_table(rows, roles, _reader(locator, contents)),
        "contents": contents,
    }


def _with_contents(frame: Frame, locator: Locator, contents: Contents) -> Frame:
    keys = None if locator.groups is None else locator.groups.keys
    panel = panel_of(contents, locator.binding, locator.own(), (len(contents.y), 1), keys)
    return replace(frame, locator=locator, panel=panel)


def _locator_of(frame: Frame, groups: Ints, with_keyless: bool) -> tuple[Locator, Ints | slice]:
    """Return the locator of some ascending groups, and their rows."""
    locator, own = frame.locator, frame.groups
    if own is None:
        return locator, slice(None)
    is_kept = np.zeros(own.count + 1, bool)
    is_kept[groups], is_kept[-1] = True, with_keyless
    rows = np.flatnonzero(is_kept[own.codes])
    codes = np.where(own.codes[rows] < 0, -1, groups.searchsorted(own.codes[rows]))
    keys = own.keys.take(groups)
    kept = replace(own, codes=codes, keys=keys.remove_unused_levels() if keys.nlevels > 1 else keys)
    origins = None if locator.origins is None else locator.origins[groups]
    return replace(locator, x=[values.take(rows) for values in locator.x], groups=kept, origins=origins), rows


def _ends_only(locator: Locator) -> Locator:
    """Keep two rows for each group, with the least and the greatest of each predictor. Grids need those."""
    own: SharedRows = locator.own()
    ends = [np.column_stack(pair).ravel() for pair in own.extremes()]
    groups = locator.groups and replace(locator.groups, codes=locator.groups.codes[ends[0]])
    return replace(locator, x=[x.take(rows) for x, rows in zip(locator.x, ends, strict=True)], groups=groups)


def _origins(locator: Locator) -> Ints:
    shared = vars(locator.binding.axes[0])["origin"]
    return np.full(locator.n_groups, shared, np.int64) if locator.origins is None else locator.origins


def appended(indexes: Sequence[pd.Index]) -> pd.Index:
    first, *others = indexes
    if isinstance(first, pd.CategoricalIndex) and any(each.dtype != first.dtype for each in others):
        return pd.Index(union_categoricals(indexes, sort_categories=True, ignore_order=True), name=first.name)
    return first.append(others)


def _sorted_keys(parts: Sequence[pd.Index]) -> tuple[pd.Index, Ints]:
    """Return the keys of several frames in order, and the place of each among them."""
    levels = range(parts[0].nlevels)
    table = pd.DataFrame({n: appended([keys.get_level_values(n) for keys in parts]) for n in levels})
    groups = group(table, list(levels), drops_missing=False)
    return groups.keys.set_names(parts[0].names), groups.codes


Reader = Callable[[str, int, Any], Any]
"""Returns the values that play a role, by its name and their number, in a dtype."""


def _reader(locator: Locator, contents: Contents) -> Reader:
    def read(role: str, number: int, dtype: Any) -> Any:
        if role == "key":
            groups = cast(Groups, locator.groups)
            values = groups.keys.get_level_values(number).take(groups.codes)
        else:
            values = cast(Any, {"x": locator.x, "y": contents.y, "weights": contents.weights}[role])[number]
        return values if values.dtype == dtype else pd.Series(values).astype(dtype).array

    return read


def _described_table(rows: Labelled, roles: dict[Any, tuple[str, int]], read: Reader) -> Description:
    """Describe the fitted rows. A column or level that repeats y, x, a key or the weights just names that."""

    def column(name: Any, values: pd.Series | pd.Index) -> Any:
        if name in roles and not isinstance(values, pd.RangeIndex):
            try:
                same = read(*roles[name], values.dtype)
            except (TypeError, ValueError):
                same = []
            own = pd.Series(values).array
            if len(same) == len(own) and pd.Series(same, dtype=values.dtype).array.equals(own):
                return *roles[name], values.dtype
        return values if isinstance(values, pd.Index) else as_plain_index(values)

    index, is_series = rows.index, isinstance(rows, pd.Series)
    columns = [(rows.name, rows)] if is_series else rows.items()
    if len(set(index.names)) == index.nlevels > 1:
        stored = [column(name, index.get_level_values(n)) for n, name in enumerate(index.names)]
    else:
        stored = column(index.name, index)
    return {
        "index": stored,
        "index_names": list(index.names),
        "columns": [column(name, values) for name, values in columns],
        "names": rows.name if is_series else rows.columns,
        "is_series": is_series,
    }


def _table_of(described: Description, read: Reader) -> Labelled:
    def column(stored: Any) -> Any:
        return read(*stored) if isinstance(stored, tuple) else stored

    if isinstance(described["index"], list):
        index = pd.MultiIndex.from_arrays([*map(column, described["index"])])
    else:
        index = column(described["index"])
        index = index if isinstance(index, pd.Index) else pd.Index(index)
    columns = [
        pd.Series(values, dtype=values.dtype, copy=False) for values in map(column, described["columns"])
    ]
    index = index.set_names(described["index_names"])
    if described["is_series"]:
        return columns[0].set_axis(index).rename(described["names"])
    table = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(len(index)), copy=False)
    return table.set_axis(index).set_axis(described["names"], axis=1)
