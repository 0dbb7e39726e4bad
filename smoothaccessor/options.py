"""The keyword options that every method shares."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, TypedDict

import numpy as np
import xarray as xr

from . import dispatch
from .containers.source import Source
from .containers.values import as_index
from .engine.query import Extrapolation, Query
from .smoothers.compiled import Function
from .smoothers.cures import cure_for_option
from .smoothers.settings import Length, as_length, check_integer


class DataOptions(TypedDict, total=False):
    y: Any
    dim: Any
    x: Any
    by: Any
    weights: Any
    time_unit: Length
    threads: int | None
    progress: bool


class QueryOptions(TypedDict, total=False):
    chunks: int | None
    derivative: int
    interval: float | None
    interval_kind: Literal["confidence", "prediction"]
    noise: Literal["auto", "white"]
    extrapolate: Extrapolation | None
    max_gap: Length | None
    scale: Literal["response", "link"]


class Options(DataOptions, QueryOptions, total=False):
    at: Any


_DEFAULT_QUERY = Query()
_QUERY_FIELDS = QueryOptions.__annotations__.keys() - {"chunks"}
_QUERY_DEFAULTS = {name: getattr(_DEFAULT_QUERY, name, None) for name in QueryOptions.__annotations__}
DEFAULTS = {
    "x": None,
    "by": None,
    "weights": None,
    "time_unit": "D",
    "threads": None,
    "progress": False,
    "at": None,
    **_QUERY_DEFAULTS,
}

DATA_HELP = """\
target
    On a frame, `y`: a column, a list of them, or by default every numeric column not used otherwise. On
    xarray, `dim`: the dimension to smooth along, or a list of them for a surface. A Series takes none.
x
    The predictor: a name, aligned values, or a list of names. By default the index, or `dim`'s coordinate.
by
    Keys, as for `groupby`. Each group is fitted on its own.
weights
    A name or aligned values, which multiply the squared residuals. Zero or missing leaves a row out.
time_unit
    On a time axis, the unit of x in derivatives, coefficients and penalties.
threads
    By default every core, or one in a worker thread or process. The result does not depend on it.
progress
    Show a progress bar during eager work.
"""

QUERY_HELP = """\
at
    Where to evaluate: the input's rows (the default), values of x, a frequency such as "1D", a `grid`, or a
    frame of x and `by` columns. dask frames and arrays are evaluated lazily.
chunks
    Evaluate lazily, about this many points at a time.
derivative
    1 or 2 gives that derivative, per unit of x.
interval
    A level such as 0.95. The result then has a `fit`, `se`, `lower` and `upper` for each y.
interval_kind
    "confidence" bounds the curve, and "prediction" a new observation of average weight.
noise
    "auto" lets the band follow the size of the noise along x, and allow for its correlation; "white" gives
    the textbook band.
extrapolate
    Outside a series' observed range, False gives NaN, True continues the curve and "nearest" holds its last
    value. By default False, but several predictors or a period have no such edge. True also gives the bare
    formula in a gap, where otherwise a curve is kept near the range of the data.
max_gap
    Points inside a longer gap between observations are NaN; with several predictors, those farther than this
    from any observation.
scale
    With a `family`, "link" gives the log or logit of the mean. Its derivative is a growth rate.
"""


def with_options(
    method: Function, defaults: Mapping[str, Any], doc: str, settings: Iterable[inspect.Parameter] = ()
) -> Function:
    """Give a method that takes `**options` a docstring, and a signature that lists them and `settings`."""
    signature = inspect.signature(method)
    *own, rest = signature.parameters.values()
    listed = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value)
        for name, value in defaults.items()
    ]
    method.__doc__ = doc
    method.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[*own, *settings, *listed, rest.replace(annotation=rest.empty)]
    )
    return method


def with_query_options(method: Function) -> Function:
    summary, heading, rest = inspect.cleandoc(method.__doc__ or "").partition("Returns\n-------\n")
    return with_options(
        method, _QUERY_DEFAULTS, f"{summary}Parameters\n----------\n{QUERY_HELP}\n{heading}{rest}"
    )


def check_names(given: Mapping[str, Any], known: Collection[str], context: str, of_fit: bool = False) -> None:
    """Refuse unknown options. The methods of a model that take `at` point out those that are `of_fit`."""
    for name in (name for name in given if name not in known):
        if of_fit and name in DataOptions.__annotations__:
            points = " New values of x go in at=." * (name == "x")
            cure = f" Pass it to .smooth.fit, which makes the model.{points}"
        else:
            cure = cure_for_option(name, ["at", *known] if of_fit else list(known))
        raise TypeError(f"{context} has no option {name!r}.{cure}")


def read_at(at: Any, source: Source) -> Any:
    """On a frame, a dict of equally long columns is a table of points, and any other dict means its grid."""
    if not isinstance(at, dict) or dispatch.is_gridded(source) or dispatch.is_lazy(at):
        return at
    if len({len(values) for values in at.values() if np.ndim(values)}) < 2:
        return at
    names = [axis.name for axis in source.binding.axes]
    if at.keys() != set(names):
        raise ValueError(
            f"at has entries of different lengths, which means their grid, but they are {list(at)} and x is "
            f"{names}. Give an entry for each predictor, or a DataFrame with a row for each point."
        )
    return xr.Dataset(
        coords={
            name: (name, as_index(values if np.ndim(values) else [values])) for name, values in at.items()
        }
    )


def read_query(options: Mapping[str, Any]) -> tuple[Query, int | None]:
    """Return what is asked at each point, and `chunks`."""
    if (chunks := options.get("chunks")) is not None:
        if isinstance(chunks, float) and chunks.is_integer():  # Such as 1e6.
            chunks = int(chunks)
        check_integer("chunks", chunks, 1)
    given = {name: as_length(options[name]) for name in options.keys() & _QUERY_FIELDS}
    return Query(**given) if given else _DEFAULT_QUERY, chunks
