"""Attach `.smooth` to the containers."""

from collections.abc import Mapping
from typing import Any, overload

import pandas as pd
import xarray as xr
from xarray.core.groupby import DataArrayGroupBy, DatasetGroupBy
from xarray.core.resample import DataArrayResample, DatasetResample

from ..containers.groups import GroupBy
from ..containers.source import Source
from ..containers.tree import is_tree
from ..containers.variables import smoothed_dims, ungroup
from ..dispatch import is_lazy
from ..smoothers.base import Smoother
from .core import check_given_once
from .methods import Smooth

_XARRAY_GROUPBYS = DataArrayGroupBy, DatasetGroupBy, DataArrayResample, DatasetResample


class SmoothTree(Smooth[Any, Any]):
    """The `.smooth` accessor of a DataTree. Each node is smoothed as a Dataset is."""

    def _open(self, smoother: Smoother, target: Any, options: Mapping[str, Any]) -> Source:
        check_given_once("dim", target, options)
        return super()._open(smoother, None, {"dim": target, **options})


class SmoothGroups(SmoothTree):
    """The `.smooth` accessor of xarray's groupbys. Their keys are `by`, and `dim` is by default theirs."""

    def __init__(self, grouped: Any) -> None:
        self._obj, self._keys = ungroup(grouped)

    def _open(self, smoother: Smoother, target: Any, options: Mapping[str, Any]) -> Source:
        if options.get("by") is not None:
            raise TypeError("The data are grouped already. Leave out by, or the groupby.")
        if target is None and "dim" not in options:
            target = smoothed_dims([dim for key in self._keys for dim in key.dims], None)
        dims = smoothed_dims(self._obj.dims, options.get("dim", target))
        # Along the other dims, every series is fitted on its own anyway.
        keys = [key for key in self._keys if set(key.dims) & set(dims)]
        return super()._open(smoother, target, {**options, "by": keys or None})


@overload
def smooth(obj: xr.DataArray) -> Smooth[xr.DataArray, xr.Dataset]: ...


@overload
def smooth(obj: xr.Dataset) -> Smooth[xr.Dataset, xr.Dataset]: ...


@overload
def smooth(obj: pd.Series) -> Smooth[pd.Series, pd.DataFrame]: ...


@overload
def smooth(obj: pd.DataFrame) -> Smooth[Any, pd.DataFrame]: ...  # type: ignore[overload-cannot-match]


@overload
def smooth(obj: Any) -> Smooth[Any, Any]: ...  # type: ignore[overload-cannot-match]


def smooth(obj: Any) -> Smooth[Any, Any]:
    """Return `obj.smooth`, in a form that type checkers and editors can follow.

    Parameters
    ----------
    obj
        Anything that has the accessor.

    Returns
    -------
    Smooth
        Its methods are typed by what they return. For pandas, mypy needs the package pandas-stubs.

    See Also
    --------
    Smooth : The methods.

    Examples
    --------
    >>> sa.smooth(pd.Series([1.0, 2.0, 6.0])).polynomial(degree=0).round(6).tolist()
    [3.0, 3.0, 3.0]
    """
    if is_tree(obj) or isinstance(obj, _XARRAY_GROUPBYS):
        return obj.smooth
    is_dask_frame = type(obj).__module__.startswith("dask.dataframe")
    if not (is_dask_frame or isinstance(obj, pd.Series | pd.DataFrame | GroupBy | xr.DataArray | xr.Dataset)):
        wrapper = "xr.DataArray" if is_lazy(obj) else "pd.Series or xr.DataArray"
        raise TypeError(f"This {type(obj).__name__} has no labels to smooth along. Wrap it in {wrapper}.")
    return Smooth(obj)


def register_on_pandas_and_xarray() -> None:
    pd.api.extensions.register_series_accessor("smooth")(Smooth)
    pd.api.extensions.register_dataframe_accessor("smooth")(Smooth)
    xr.register_dataarray_accessor("smooth")(Smooth)
    xr.register_dataset_accessor("smooth")(Smooth)
    if hasattr(xr, "DataTree"):
        xr.register_datatree_accessor("smooth")(SmoothTree)
    # Groupbys have no hook for accessors.
    for kind in _XARRAY_GROUPBYS:
        kind.smooth = property(SmoothGroups)  # type: ignore[union-attr]
    pd.api.typing.SeriesGroupBy.smooth = pd.api.typing.DataFrameGroupBy.smooth = property(Smooth)
