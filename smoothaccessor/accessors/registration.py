"""Attach `.smooth` to the containers."""

from typing import Any

import pandas as pd
import xarray as xr

from ..containers.groups import GroupBy
from ..dispatch import is_lazy
from .methods import Smooth


def smooth(obj: Any) -> Smooth:
    """Return `obj.smooth`, in a form that type checkers and editors can follow.

    Examples
    --------
    >>> sa.smooth(pd.Series([1.0, 2.0, 6.0])).polynomial(degree=0).round(6).tolist()
    [3.0, 3.0, 3.0]
    """
    is_dask_frame = type(obj).__module__.startswith("dask.dataframe")
    if not (is_dask_frame or isinstance(obj, pd.Series | pd.DataFrame | GroupBy | xr.DataArray | xr.Dataset)):
        wrapper = "xr.DataArray" if is_lazy(obj) else "pd.Series or xr.DataArray"
        raise TypeError(f"A {type(obj).__name__} has no labels to smooth along. Wrap it in {wrapper}.")
    return Smooth(obj)


def register_on_pandas_and_xarray() -> None:
    pd.api.extensions.register_series_accessor("smooth")(Smooth)
    pd.api.extensions.register_dataframe_accessor("smooth")(Smooth)
    xr.register_dataarray_accessor("smooth")(Smooth)
    xr.register_dataset_accessor("smooth")(Smooth)
    # Groupbys have no hook for accessors.
    pd.api.typing.SeriesGroupBy.smooth = pd.api.typing.DataFrameGroupBy.smooth = property(Smooth)
