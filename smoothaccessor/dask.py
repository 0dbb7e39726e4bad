"""Importing this module gives dask frames, and their groupbys, the `.smooth` accessor.

It is needless if `dask.dataframe` was imported before `smoothaccessor`.
"""

from dask.dataframe.api import GroupBy
from dask.dataframe.extensions import register_dataframe_accessor, register_series_accessor

from .accessors.methods import Smooth

register_dataframe_accessor("smooth")(Smooth)
register_series_accessor("smooth")(Smooth)
GroupBy.smooth = property(Smooth)  # type: ignore[attr-defined]
