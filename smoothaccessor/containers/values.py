"""Read a column as numbers, whatever its dtype, or say how to make it readable."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_NUMERIC_OBJECTS = {"integer", "integer-na", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


def as_index(values: Any) -> pd.Index:
    """Hold one-dimensional values as an Index, without copying them."""
    if isinstance(values, pd.Index):
        return values
    if getattr(values, "dtype", None) == np.float16:
        values = values.astype(np.float64)
    return pd.Index(values, copy=False, tupleize_cols=False)


def uncoded(values: pd.Index) -> pd.Index:
    """Replace a categorical by the values that it stands for."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return values
    plain = values.categories.array.take(values.codes, allow_fill=True)
    return pd.Index(plain, name=values.name).infer_objects()


def holds_numbers(values: pd.Index | pd.Series) -> bool:
    if values.dtype.kind in "fiub":
        return True
    return (
        values.dtype.kind == "O"
        and pd.api.types.infer_dtype(values) in _NUMERIC_OBJECTS
        and not is_text(values)
    )


def is_text(values: pd.Index | pd.Series) -> bool:
    return pd.api.types.infer_dtype(values) in ("string", "bytes")


def may_be_factor(values: pd.Index) -> bool:
    return pd.api.types.infer_dtype(values) in ("categorical", "boolean", "string", "bytes")


def as_numbers(values: pd.Index | pd.Series, role: str) -> NDArray[Any]:
    """Return a NumPy array with NaN for what is missing. It is float32 if the values are."""
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return values.values
    if isinstance(dtype, pd.CategoricalDtype):
        return as_numbers(uncoded(as_index(values)), role)
    if not holds_numbers(values):
        raise unreadable(values, role, "numbers")
    is_single = dtype.kind == "f" and dtype.itemsize == 4
    return values.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan)


def result_dtype(values: Any) -> type[np.floating[Any]]:
    return np.float32 if values.dtype.type is np.float32 else np.float64  # In either byte order.


def unreadable(values: pd.Index | pd.Series, role: str, wanted: str) -> TypeError:
    example = "".join(f", such as {value!r}" for value in values.dropna().array[:1])
    held = "text" if is_text(values) else f"values of dtype {values.dtype}"
    cure = "Convert numbers with pd.to_numeric (for decimal commas, use pd.read_csv(..., decimal=','))"
    if "times" in wanted:
        cure += ", dates with pd.to_datetime (with utc=True if their offsets differ)"
    if "categories" in wanted:
        cure += ', codes with .astype("category")'
    return TypeError(f"{described(role, values.name)} must hold {wanted}, but holds {held}{example}. {cure}.")


def described(role: str, name: Hashable) -> str:
    return role if name is None else f"{role}={name!r}"
