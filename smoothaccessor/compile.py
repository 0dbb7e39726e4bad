"""Compile the package's loops ahead of their first use: `python -m smoothaccessor.compile`.

Each method is run on small data, with each of its settings in turn. numba keeps what that compiles.
"""

import argparse
import multiprocessing
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import MISSING, fields
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
from tqdm import tqdm

from .accessors.methods import Smooth
from .containers.grids import grid
from .smoothers.base import Smoother
from .smoothers.threads import available_cores

_VALUES: dict[str, list[Any]] = {
    "bandwidth": [2.0, 40.0, "cv", "plugin"],
    "breaks": [[50.5]],
    "cutoff": [30.0],
    "degree": [0, 1, 2, 3],
    "df": [6],
    "family": ["poisson"],
    "functions": [[np.sin]],
    "kernel": ["epanechnikov", "tricube"],
    "lam": [5.0, "gcv", "cv"],
    "order": [1, 3],
    "period": [24.0, "1Y"],
    "quantile": [0.8],
    "robust": [True],
    "seasons": [[12.0]],
    "span": [0.1, "aicc"],
}
"""Values to try for the settings of these names. Flags and `Literal` choices are found from the smoother."""
_QUERIES: list[dict[str, Any]] = [
    {},
    {"interval": 0.9},
    {"at": grid(7), "derivative": 1, "extrapolate": True},
    {"at": grid(7), "interval": 0.9},
    {"at": grid(7), "max_gap": 3.0},
]


def compile_method(name: str) -> None:
    kind = Smooth.methods[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for number, settings in enumerate(_settings(kind)):
            for rows, roles in _samples(kind, is_thorough=number == 0):
                with suppress(ValueError, TypeError):  # Not every setting goes with every sample or query.
                    model = Smooth(rows).fit(kind(**settings), "y", **roles)
                    model.summary()
                    for query in _QUERIES:
                        with suppress(ValueError, TypeError):
                            model.predict(**query)


def _settings(kind: type[Smoother]) -> Iterator[dict[str, Any]]:
    required = {each.name: _VALUES[each.name][0] for each in fields(kind) if each.default is MISSING}
    yield required
    hints = get_type_hints(kind)
    for field in fields(kind):
        values = _VALUES.get(field.name, [not field.default] if hints[field.name] is bool else [])
        choices = get_args(hints[field.name]) if get_origin(hints[field.name]) is Literal else ()
        for value in [*values, *(choice for choice in choices if choice not in values)]:
            yield required | {field.name: value}
    given = [name for name in ("cutoff", "bandwidth") if name in hints]
    if given and "causal" in {field.name for field in fields(kind)}:
        yield required | {"causal": True, given[0]: _VALUES[given[0]][0]}


def _samples(kind: type[Smoother], is_thorough: bool) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Yield data of each shape that has loops of its own."""
    yield _rows(120, 1), {"x": "even"}
    yield _rows(800, 1), {"x": "time"}
    yield _rows(60, 20), {"x": "even", "by": "group"}
    yield (
        _rows(80, 3).assign(y=lambda rows: rows["y"].mask(rows.index % 9 == 4)),
        {"x": "uneven", "by": "group", "weights": "w"},
    )
    if kind.takes_several_predictors:
        yield _rows(144, 1), {"x": ["uneven", "w"]}
        yield _rows(144, 1), {"x": ["row", "column"]}
    if is_thorough:
        yield pd.concat([_rows(120, 1)] * 2).astype({"uneven": np.float32}), {"x": "uneven"}
        if kind.takes_several_predictors:
            yield _rows(5000, 1), {"x": ["uneven", "w"]}
        yield _rows(200_000, 1), {"x": "uneven"}
        if kind.takes_factors:
            yield _rows(80, 3).astype({"group": "category"}), {"x": ["uneven", "group"]}


def _rows(size: int, n_groups: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    step, group = np.divmod(np.arange(size * n_groups), n_groups)
    uneven = np.round(step + rng.uniform(0, 3, len(step)), 1)
    columns = {"even": step * 1.0, "uneven": uneven, "time": step.astype("M8[D]").astype("M8[s]")}
    columns |= {"group": group, "row": step // 12, "column": step % 12, "w": rng.uniform(1, 2, len(step))}
    return pd.DataFrame(columns).assign(y=rng.poisson(20 + 10 * np.sin(12 * step / size)) * 1.0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m smoothaccessor.compile", description=__doc__)
    parser.add_argument("methods", nargs="*", help=f"some of {', '.join(Smooth.methods)}; by default all")
    parser.add_argument("--processes", type=int, default=available_cores(), help="by default one a core")
    arguments = parser.parse_args()
    names = arguments.methods or list(Smooth.methods)
    if unknown := [name for name in names if name not in Smooth.methods]:
        parser.error(f"there is no method {unknown[0]!r}")
    # numba does not lock its cache, so processes side by side can lose each other's entries. A last pass in
    # one new process compiles those again.
    passes = {"compile": min(arguments.processes, len(names))}
    for activity, processes in (passes | {"check": 1} if passes["compile"] > 1 else passes).items():
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
            list(tqdm(pool.map(compile_method, names), activity, len(names), unit="method"))


if __name__ == "__main__":
    main()
