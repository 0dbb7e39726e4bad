"""Labels, settings and arrays as JSON and numeric variables, and back.

JSON holds None, booleans, finite numbers, text, lists, and dicts keyed by text. Anything else is an object
whose `type` names an entry of `kinds.py`. Reading calls only those entries, so a file can never run code.
"""

import math
from collections.abc import Mapping
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .columns import Columns, Ragged
from .kinds import MAKERS, taken_apart
from .panels import Contents

_TIME_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_NARROW_INTEGERS = [np.iinfo(each) for each in (np.int8, np.int16, np.int32)]


class Encoder:
    """Gathers the variables of one group of a file."""

    def __init__(self) -> None:
        self.variables: dict[str, xr.Variable] = {}
        self._counts: list[tuple[NDArray[Any], Any]] = []

    def encode(self, value: Any, name: str = "") -> Any:
        """Return JSON. Arrays become variables, which are named after the keys that lead to them."""
        if type(value) in (NoneType, bool, int, str) or (type(value) is float and math.isfinite(value)):
            return value
        if type(value) is list:
            return [self.encode(each, f"{name}.{number}") for number, each in enumerate(value)]
        if type(value) is dict and all(
            type(key) is str and key.isidentifier() and key.isascii() and key != "type" for key in value
        ):
            return {key: self.encode(each, f"{name}.{key}") for key, each in value.items()}
        if isinstance(value, Contents):
            return self._contents(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufmM":
            return self._array(value, name)
        kind, parts = taken_apart(value)
        return {"type": kind} | {
            key: self.encode(each, name if key in ("values", "items") else f"{name}.{key}")
            for key, each in parts.items()
        }

    def _array(self, array: NDArray[Any], name: str, *dims: str) -> dict[str, Any]:
        head = {"type": "array", "dtype": array.dtype.newbyteorder("=").name}
        values, attrs = array.astype(head["dtype"], copy=False), {}
        if array.dtype.kind in "mM":
            if unit := _TIME_UNITS.get(np.datetime_data(array.dtype)[0]):
                attrs["units"] = unit + " since 1970-01-01" * (array.dtype.kind == "M")
            values = values.view(np.int64)
        if not (array.ndim and array.size):
            return head | {"shape": list(array.shape), "values": self.encode(values.ravel().tolist())}
        if array.dtype.kind in "biu":
            low, high = int(values.min()), int(values.max())
            narrow = (each.dtype for each in _NARROW_INTEGERS if each.min < low <= high < each.max)
            values = values.astype(next(narrow, values.dtype), copy=False)
        elif array.dtype.kind == "f" and array.itemsize not in (4, 8):
            values = values.astype(float)
        name = name.strip(".")[-200:]
        while name in self.variables:
            name += "_"
        own = (*dims, *(f"{name}_{axis}" for axis in range(len(dims), array.ndim)))
        self.variables[name] = xr.Variable(own, values, attrs)
        return head | {"variable": name}

    def _contents(self, contents: Contents) -> dict[str, Any]:
        by_row = {"y": contents.y, "weights": contents.weights, "x": contents.x}
        return {
            "type": "contents",
            "n_series": contents.series.n_series,
            "series": {name: self._column(each, name) for name, each in contents.series.named.items()},
            **{
                name: self._array(
                    each, name, "layer" if len(each) == len(contents.y) else "all_layers", "row"
                )
                for name, each in by_row.items()
                if each is not None
            },
        }

    def _column(self, column: Any, name: str) -> dict[str, Any]:
        """Ragged arrays are laid out as in the CF conventions, and share their counts where they can."""
        if isinstance(column, Ragged):
            sizes = next(
                (stored for each, stored in self._counts if np.array_equal(each, column.sizes)), None
            )
            if sizes is None:
                sizes = self._array(column.sizes, f"{name}_count", "series")
                self._counts.append((column.sizes, sizes))
            dim = f"{sizes.get('variable', name).removesuffix('_count')}_entry"
            if len(column.values):
                self.variables[sizes["variable"]].attrs["sample_dimension"] = dim
            return {"type": "ragged", "sizes": sizes, "values": self._array(column.values, name, dim)}
        if column.dtype.kind not in "OU":
            return self._array(column, name, "series")
        codes, texts = pd.factorize(column.astype(object))
        stored = {
            "type": "objects",
            "codes": self._array(codes, name, "series"),
            "distinct": list(map(str, texts)),
        }
        if name in self.variables:
            self.variables[name].attrs["texts"] = " | ".join(texts)
        return stored


def decode(value: Any, variables: Mapping[str, NDArray[Any]]) -> Any:
    if isinstance(value, list):
        return [decode(each, variables) for each in value]
    if not isinstance(value, dict):
        return value
    parts = {key: decode(each, variables) for key, each in value.items() if key != "type"}
    if "type" not in value:
        return parts
    if value["type"] == "array":
        dtype = np.dtype(parts["dtype"])
        if "variable" in parts:
            return variables[parts["variable"]].astype(dtype, copy=False)
        values = np.array(parts["values"], np.int64 if dtype.kind in "mM" else dtype)
        return values.astype(dtype).reshape(parts["shape"])
    if value["type"] == "ragged":
        return Ragged(**parts)
    if value["type"] == "contents":
        return Contents(Columns(parts.pop("n_series"), parts.pop("series")), **parts)
    return MAKERS[value["type"]](**parts)
