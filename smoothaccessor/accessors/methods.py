"""One method for each smoother. Settings are documented, defaulted and checked on the smoother itself."""

from typing import Any, Unpack

from .. import dispatch
from ..smoothers.additive.additive import Additive
from ..smoothers.kernel.kernel import Kernel
from ..smoothers.kernel.loess import Loess, Lowess
from ..smoothers.least_squares.basis import Basis
from ..smoothers.least_squares.polynomial import Polynomial
from ..smoothers.least_squares.pspline import PSpline
from ..smoothers.least_squares.regression_spline import RegressionSpline
from ..smoothers.mars.mars import Mars
from ..smoothers.ridge.ridge import KernelRidge
from ..smoothers.spline.spline import Spline
from ..smoothers.trend.trend import Seasonal, Trend
from ..smoothers.whittaker.whittaker import Whittaker
from .core import Accessor, Result, Table
from .keywords import (
    AdditiveOptions,
    BasisOptions,
    KernelOptions,
    KernelRidgeOptions,
    LoessOptions,
    LowessOptions,
    MarsOptions,
    PolynomialOptions,
    PSplineOptions,
    RegressionSplineOptions,
    SplineOptions,
    TimeSeriesOptions,
    WhittakerOptions,
)
from .signatures import method_for, table_method_for


class Smooth(Accessor[Result, Table]):
    """The `.smooth` accessor. Call it for the trend, call one of its methods, or `fit` a model.

    Parameters
    ----------
    obj
        A Series, DataFrame, DataArray, Dataset or dask frame, or a groupby of a frame.

    See Also
    --------
    smooth : The accessor of any object, in a form that type checkers can follow.

    Examples
    --------
    >>> pd.Series([1.0, None, 5.0]).smooth.polynomial(degree=1).round(6).tolist()
    [1.0, 3.0, 5.0]
    """

    @method_for(Trend)
    def trend(self, target: Any = None, /, **options: Unpack[TimeSeriesOptions]) -> Any:
        return self._answer(dispatch.predict, target, "trend", options)

    @method_for(Seasonal)
    def seasonal(self, target: Any = None, /, **options: Unpack[TimeSeriesOptions]) -> Any:
        return self._answer(dispatch.predict, target, "seasonal", options)

    @table_method_for(Seasonal)
    def decompose(self, target: Any = None, /, **options: Unpack[TimeSeriesOptions]) -> Table:
        """Split each series into a trend, seasons and a residual.

        Parameters
        ----------
        **options
            `seasons`, `breaks`, `cutoff`, `max_df`, `family`, `robust` and `pooled`, as for `Seasonal`.

        Returns
        -------
        DataFrame, Dataset or dask frame
            `<y>_trend`, `<y>_season` and `<y>_residual`, which add up to y, and `<y>_adjusted`, which is y
            without its season. If several seasons are listed, each has a column too, such as `<y>_season_7D`.
            With a log link, the seasons and the residual are factors. With `at`, there are only the curves.

        See Also
        --------
        Seasonal : The model, which `fit` keeps.

        Examples
        --------
        >>> days = pd.date_range("2024-01-01", periods=70)
        >>> sales = pd.Series(np.where(days.day_of_week > 4, 12.0, 5.0), days)
        >>> sales.smooth.decompose().round(1).loc["2024-01-06", ["trend", "season"]].tolist()
        [7.0, 5.0]
        """
        return self._answer(dispatch.components, target, "seasonal", options)

    @method_for(Additive)
    def additive(self, target: Any = None, /, **options: Unpack[AdditiveOptions]) -> Any:
        return self._answer(dispatch.predict, target, "additive", options)

    @method_for(Spline)
    def spline(self, target: Any = None, /, **options: Unpack[SplineOptions]) -> Any:
        return self._answer(dispatch.predict, target, "spline", options)

    @method_for(Whittaker)
    def whittaker(self, target: Any = None, /, **options: Unpack[WhittakerOptions]) -> Any:
        return self._answer(dispatch.predict, target, "whittaker", options)

    @method_for(PSpline)
    def pspline(self, target: Any = None, /, **options: Unpack[PSplineOptions]) -> Any:
        return self._answer(dispatch.predict, target, "pspline", options)

    @method_for(RegressionSpline)
    def regression_spline(self, target: Any = None, /, **options: Unpack[RegressionSplineOptions]) -> Any:
        return self._answer(dispatch.predict, target, "regression_spline", options)

    @method_for(Polynomial)
    def polynomial(self, target: Any = None, /, **options: Unpack[PolynomialOptions]) -> Any:
        return self._answer(dispatch.predict, target, "polynomial", options)

    @method_for(Basis)
    def basis(self, target: Any = None, /, **options: Unpack[BasisOptions]) -> Any:
        return self._answer(dispatch.predict, target, "basis", options)

    @method_for(Kernel)
    def kernel(self, target: Any = None, /, **options: Unpack[KernelOptions]) -> Any:
        return self._answer(dispatch.predict, target, "kernel", options)

    @method_for(Loess)
    def loess(self, target: Any = None, /, **options: Unpack[LoessOptions]) -> Any:
        return self._answer(dispatch.predict, target, "loess", options)

    @method_for(Lowess)
    def lowess(self, target: Any = None, /, **options: Unpack[LowessOptions]) -> Any:
        return self._answer(dispatch.predict, target, "lowess", options)

    @method_for(KernelRidge)
    def kernel_ridge(self, target: Any = None, /, **options: Unpack[KernelRidgeOptions]) -> Any:
        return self._answer(dispatch.predict, target, "kernel_ridge", options)

    @method_for(Mars)
    def mars(self, target: Any = None, /, **options: Unpack[MarsOptions]) -> Any:
        return self._answer(dispatch.predict, target, "mars", options)
