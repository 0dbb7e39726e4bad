"""Take the labels of pandas and xarray apart into numbers and simpler values, and make them again."""

import datetime as dt
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from pandas.tseries.frequencies import to_offset
from xarray.core.indexes import PandasIndex, PandasMultiIndex

from ..containers.clocks import CF_EPOCH

Parts = dict[str, Any]


def is_named_zone(value: Any) -> bool:
    return isinstance(value, dt.tzinfo) and any(each is not None for each in zone_parts(value).values())


def zone_parts(value: Any) -> Parts:
    """A zone is its name in the IANA database, or else its fixed offset from UTC."""
    name = getattr(value, "key", None) or getattr(value, "zone", None)
    if "zoneinfo/" in (text := repr(value)) and text.startswith("tzfile("):
        name = "dateutil/" + text.rpartition("zoneinfo/")[2].rstrip("')")
    return {"name": name} if name else {"offset": value.utcoffset(None)}


def zone(name: str | None = None, offset: dt.timedelta = dt.timedelta(0)) -> dt.tzinfo:
    return pd.DatetimeTZDtype("s", name).tz if name else dt.timezone(offset)


def is_named_frequency(value: Any) -> bool:
    """Say whether its name alone gives an offset back. That of one with a calendar of holidays does not."""
    try:
        return isinstance(value, pd.offsets.BaseOffset) and to_offset(value.freqstr) == value
    except ValueError:
        return False


def timestamp(utc: np.datetime64, zone: dt.tzinfo | None) -> pd.Timestamp:
    return pd.Timestamp(utc) if zone is None else pd.Timestamp(utc, tz="UTC").tz_convert(zone)


def datetime(tzinfo: dt.tzinfo | None, fold: int, **clock: Any) -> dt.datetime:
    naive = dt.datetime(**clock, fold=fold)
    if tzinfo is None:
        return naive
    return pd.Timestamp(naive).tz_localize(tzinfo, ambiguous=not fold).to_pydatetime()


def is_calendar_date(value: Any) -> bool:
    return type(value).__module__.startswith("cftime")


def calendar_date(calendar: str, **clock: Any) -> Any:
    import cftime

    return type(cftime.num2date(0, CF_EPOCH, calendar))(**clock)


def dtype_parts(value: Any) -> Parts:
    if isinstance(value, pd.StringDtype):
        return {"name": "string" if value.na_value is pd.NA else "str", "storage": value.storage}
    if isinstance(value, pd.ArrowDtype):
        parts = {"name": str(value.pyarrow_dtype), "storage": "arrow"}
    else:
        parts = {"name": str(value)}
    try:
        dtype(**parts)
    except (TypeError, ValueError, NotImplementedError):
        raise TypeError(
            f"A saved model cannot hold labels of the dtype {value}. Convert them, and fit again."
        ) from None
    return parts


def dtype(name: str, storage: str | None = None) -> Any:
    if storage == "arrow":
        import pyarrow

        # To pandas, "string[pyarrow]" is another dtype.
        if name == "string":
            return pd.ArrowDtype(pyarrow.string())
        return pd.api.types.pandas_dtype(f"{name}[pyarrow]")
    if name == "str":
        has_str = int(pd.__version__.split(".")[0]) >= 3
        return pd.StringDtype(storage, na_value=np.nan) if has_str else np.dtype(object)
    return pd.StringDtype(storage) if name == "string" else pd.api.types.pandas_dtype(name)


def object_parts(array: NDArray[Any]) -> Parts:
    """List each distinct object once. Dates of a CF calendar are microseconds since 1970."""
    values = array.astype(object).ravel()
    kinds = {(type(each), getattr(each, "has_year_zero", None)) for each in values}
    parts: Parts = {} if array.dtype == object else {"dtype": array.dtype}
    if len(kinds) == 1 and is_calendar_date(first := values[0]):
        import cftime

        ticks = cftime.date2num(values, CF_EPOCH, first.calendar).astype(np.int64).reshape(array.shape)
        return {"codes": ticks, "calendar": first.calendar, "has_year_zero": first.has_year_zero}
    # To a dict, 1 is True and a time is the same in every zone.
    keys = (
        values if kinds == {(str, None)} else np.array([f"{type(each)}{each!r}" for each in values], object)
    )
    codes = pd.factorize(keys)[0]
    return parts | {
        "codes": codes.reshape(array.shape),
        "distinct": values[np.unique(codes, return_index=True)[1]].tolist(),
    }


def objects(
    codes: NDArray[Any], distinct: list[Any] | None = None, dtype: Any = object, **calendar: Any
) -> NDArray[Any]:
    if distinct is None:
        import cftime

        return np.asarray(cftime.num2date(codes, CF_EPOCH, **calendar), object)
    return np.fromiter(distinct, object, len(distinct))[codes.ravel()].astype(dtype).reshape(codes.shape)


def as_plain_index(values: Any) -> pd.Index:
    """Return values as an index of their own dtype."""
    return pd.Index(values, dtype=values.dtype, tupleize_cols=False)


def index_parts(values: pd.Index) -> Parts:
    kind, parts = values.dtype, {"name": values.name, "dtype": values.dtype}
    if isinstance(values, pd.CategoricalIndex):
        return parts | {"values": np.asarray(values.codes)}
    if isinstance(values, pd.IntervalIndex):
        return parts | {"values": [values.left, values.right]}
    if isinstance(values, pd.PeriodIndex):
        return parts | {"values": values.asi8}
    if isinstance(values, pd.DatetimeIndex | pd.TimedeltaIndex):
        return parts | {
            "values": values.asi8.view(f"{kind.kind}8[{values.unit}]"),
            "freq": values.freq if is_named_frequency(values.freq) else None,
        }
    if isinstance(kind, np.dtype):
        return parts | {"values": np.asarray(values)}
    if isinstance(kind, pd.ArrowDtype) and kind.kind in "mM" and hasattr(kind.pyarrow_dtype, "unit"):
        return parts | {"values": pd.Index(values.array.__arrow_array__().to_pandas())}
    known, is_number = values.dropna(), kind.kind in "biuf"
    missing = {"missing": np.asarray(values.isna())} if values.hasnans else {}
    return parts | missing | {"values": known.to_numpy(kind.numpy_dtype if is_number else object)}


def index(values: Any, dtype: Any, name: Any, freq: Any = None, missing: Any = None) -> pd.Index:
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.CategoricalIndex(pd.Categorical.from_codes(values, dtype=dtype), name=name)
    if isinstance(dtype, pd.IntervalDtype):
        return pd.IntervalIndex.from_arrays(*values, dtype.closed, name)
    if isinstance(dtype, pd.PeriodDtype):
        return pd.PeriodIndex(pd.arrays.PeriodArray(values, dtype=dtype), name=name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pd.DatetimeIndex(pd.DatetimeIndex(values, tz="UTC").tz_convert(dtype.tz), freq=freq, name=name)
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        return (pd.DatetimeIndex if dtype.kind == "M" else pd.TimedeltaIndex)(values, freq=freq, name=name)
    if values.dtype == object and len(values) and all(map(is_calendar_date, values)):
        return xr.CFTimeIndex(values, name=name)
    array = pd.Series(values, dtype=dtype).array
    if missing is not None:
        array = array.take(np.where(missing, -1, (~missing).cumsum() - 1), allow_fill=True)
    return pd.Index(array, dtype=dtype, name=name, tupleize_cols=False)


def variable_parts(value: xr.Variable) -> Parts:
    data = value.compute().data
    if not isinstance(value.dtype, np.dtype):
        data = as_plain_index(data)
    encoding = {
        key: value.encoding[key]
        for key in ("units", "calendar", "grid_mapping", "bounds")
        if key in value.encoding
    }
    return {"dims": value.dims, "values": data, "attrs": dict(value.attrs), "encoding": encoding}


def variable(dims: Any, values: Any, attrs: Parts, encoding: Parts) -> xr.Variable:
    return xr.Variable(dims, values, attrs, encoding)


def dataset_parts(value: xr.Dataset) -> Parts:
    """Of the indexes that are not pandas', only the coordinates are kept."""
    stacked = {
        index.dim: index.index for index in value.xindexes.get_unique() if isinstance(index, PandasMultiIndex)
    }
    within = {name for dim, levels in stacked.items() for name in (dim, *levels.names)}
    return {
        "data_vars": {name: value.variables[name] for name in value.data_vars},
        "coords": {name: value.variables[name] for name in value.coords if name not in within},
        "stacked": stacked,
        "level_attrs": {name: dict(value.variables[name].attrs) for name in value.coords if name in within},
        "indexed": [
            name
            for name, index in value.xindexes.items()
            if type(index) is PandasIndex and name not in value.dims
        ],
        "attrs": dict(value.attrs),
    }


def dataset(
    data_vars: Parts, coords: Parts, stacked: Parts, level_attrs: Parts, indexed: list[Any], attrs: Parts
) -> xr.Dataset:
    made = xr.Dataset(data_vars, coords, attrs)
    for dim, levels in stacked.items():
        made = made.assign_coords(xr.Coordinates.from_pandas_multiindex(levels, dim))
    for name, own in level_attrs.items():
        made.variables[name].attrs = own
    for name in indexed:
        made = made.set_xindex([name])
    return made
