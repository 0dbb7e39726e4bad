"""Fast, exact smoothing for pandas, xarray and dask. Importing it adds `.smooth` to their objects."""

import importlib as _importlib
import sys as _sys

from .accessors.methods import Smooth
from .accessors.registration import register_on_pandas_and_xarray, smooth
from .containers.grids import Grid, grid
from .model import Model, load
from .smoothers.additive.additive import Additive
from .smoothers.base import Smoother
from .smoothers.kernel.kernel import Kernel
from .smoothers.kernel.loess import Loess, Lowess
from .smoothers.least_squares.basis import Basis
from .smoothers.least_squares.polynomial import Polynomial
from .smoothers.least_squares.pspline import PSpline
from .smoothers.least_squares.regression_spline import RegressionSpline
from .smoothers.mars.mars import Mars
from .smoothers.ridge.ridge import KernelRidge
from .smoothers.spline.spline import Spline
from .smoothers.trend.trend import Seasonal, Trend
from .smoothers.whittaker.whittaker import Whittaker

__version__ = "0.2.0"
__all__ = [
    "Additive",
    "Basis",
    "Grid",
    "Kernel",
    "KernelRidge",
    "Loess",
    "Lowess",
    "Mars",
    "Model",
    "PSpline",
    "Polynomial",
    "RegressionSpline",
    "Seasonal",
    "Smooth",
    "Smoother",
    "Spline",
    "Trend",
    "Whittaker",
    "grid",
    "load",
    "smooth",
]

register_on_pandas_and_xarray()
if "dask.dataframe" in _sys.modules:  # Importing it ourselves would cost every user about a second.
    _importlib.import_module(".dask", __name__)
