"""One method for each smoother. Settings are documented, defaulted and checked on the smoother itself."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, Unpack

from .. import dispatch
from ..options import Options
from ..smoothers.additive.additive import Additive
from ..smoothers.additive.seasons import Seasons
from ..smoothers.base import FamilyName
from ..smoothers.batch import Floats
from ..smoothers.kernel.kernel import Kernel, KernelName
from ..smoothers.kernel.loess import Loess, Lowess
from ..smoothers.least_squares.basis import Basis
from ..smoothers.least_squares.polynomial import Polynomial
from ..smoothers.least_squares.pspline import PSpline, Shape
from ..smoothers.least_squares.regression_spline import RegressionSpline
from ..smoothers.mars.mars import Mars
from ..smoothers.ridge.ridge import KernelRidge
from ..smoothers.settings import Length, PerSeries, Rule
from ..smoothers.spline.spline import Spline
from ..smoothers.trend.trend import Seasonal, Trend
from ..smoothers.whittaker.whittaker import Whittaker
from .core import Accessor, Result, Table
from .signatures import method_for, with_shared_options


class Smooth(Accessor[Result, Table]):
    """The `.smooth` accessor of Series, DataFrames, their groupbys, DataArrays, Datasets and dask frames."""

    @method_for(Trend)
    def trend(
        self,
        target: Any = None,
        /,
        *,
        seasons: Seasons = Trend.seasons,
        breaks: Sequence[Any] | None = Trend.breaks,
        cutoff: Length | PerSeries | None = Trend.cutoff,
        max_df: float = Trend.max_df,
        family: FamilyName = Trend.family,
        robust: bool | int = Trend.robust,
        pooled: bool = Trend.pooled,
        **options: Unpack[Options],
    ) -> Any:
        smoother = Trend(
            seasons=seasons,
            breaks=breaks,
            cutoff=cutoff,
            max_df=max_df,
            family=family,
            robust=robust,
            pooled=pooled,
        )
        return self(target, method=smoother, **options)

    @method_for(Seasonal)
    def seasonal(
        self,
        target: Any = None,
        /,
        *,
        seasons: Seasons = Seasonal.seasons,
        breaks: Sequence[Any] | None = Seasonal.breaks,
        cutoff: Length | PerSeries | None = Seasonal.cutoff,
        max_df: float = Seasonal.max_df,
        family: FamilyName = Seasonal.family,
        robust: bool | int = Seasonal.robust,
        pooled: bool = Seasonal.pooled,
        **options: Unpack[Options],
    ) -> Any:
        smoother = Seasonal(
            seasons=seasons,
            breaks=breaks,
            cutoff=cutoff,
            max_df=max_df,
            family=family,
            robust=robust,
            pooled=pooled,
        )
        return self(target, method=smoother, **options)

    @with_shared_options
    def decompose(
        self,
        target: Any = None,
        /,
        *,
        seasons: Seasons = Seasonal.seasons,
        breaks: Sequence[Any] | None = Seasonal.breaks,
        cutoff: Length | PerSeries | None = Seasonal.cutoff,
        max_df: float = Seasonal.max_df,
        family: FamilyName = Seasonal.family,
        robust: bool | int = Seasonal.robust,
        pooled: bool = Seasonal.pooled,
        **options: Unpack[Options],
    ) -> Table:
        """Split each series into a trend, seasons and a residual.

        Parameters
        ----------
        seasons, breaks, cutoff, max_df, family, robust, pooled
            As for `seasonal`.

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
        smoother = Seasonal(
            seasons=seasons,
            breaks=breaks,
            cutoff=cutoff,
            max_df=max_df,
            family=family,
            robust=robust,
            pooled=pooled,
        )
        return self._answer(dispatch.components, target, smoother, dict(options))

    @method_for(Additive)
    def additive(
        self,
        target: Any = None,
        /,
        *,
        linear: Sequence[Hashable] = Additive.linear,
        period: Mapping[Hashable, Length] | None = Additive.period,
        seasons: Seasons = Additive.seasons,
        interactions: Sequence[Sequence[Hashable]] = Additive.interactions,
        segments: int | Mapping[Hashable, int] | None = Additive.segments,
        family: FamilyName = Additive.family,
        robust: bool | int = Additive.robust,
        **options: Unpack[Options],
    ) -> Any:
        smoother = Additive(
            linear=linear,
            period=period,
            seasons=seasons,
            interactions=interactions,
            segments=segments,
            family=family,
            robust=robust,
        )
        return self(target, method=smoother, **options)

    @method_for(Spline)
    def spline(
        self,
        target: Any = None,
        /,
        *,
        lam: float | Rule | PerSeries = Spline.lam,
        df: float | PerSeries | None = Spline.df,
        cutoff: Length | PerSeries | None = Spline.cutoff,
        adaptive: bool = Spline.adaptive,
        period: Length | None = Spline.period,
        causal: bool = Spline.causal,
        lag: Length | None = Spline.lag,
        robust: bool | int = Spline.robust,
        quantile: float | None = Spline.quantile,
        family: FamilyName = Spline.family,
        pooled: bool = Spline.pooled,
        **options: Unpack[Options],
    ) -> Any:
        smoother = Spline(
            lam=lam,
            df=df,
            cutoff=cutoff,
            adaptive=adaptive,
            period=period,
            causal=causal,
            lag=lag,
            robust=robust,
            quantile=quantile,
            family=family,
            pooled=pooled,
        )
        return self(target, method=smoother, **options)

    @method_for(Whittaker)
    def whittaker(
        self,
        target: Any = None,
        /,
        *,
        lam: float | Rule | PerSeries = Whittaker.lam,
        df: float | PerSeries | None = Whittaker.df,
        cutoff: Length | PerSeries | None = Whittaker.cutoff,
        order: int = Whittaker.order,
        step: Length | None = Whittaker.step,
        robust: bool | int = Whittaker.robust,
        quantile: float | None = Whittaker.quantile,
        family: FamilyName = Whittaker.family,
        pooled: bool = Whittaker.pooled,
        **options: Unpack[Options],
    ) -> Any:
        smoother = Whittaker(
            lam=lam,
            df=df,
            cutoff=cutoff,
            order=order,
            step=step,
            robust=robust,
            quantile=quantile,
            family=family,
            pooled=pooled,
        )
        return self(target, method=smoother, **options)

    @method_for(PSpline)
    def pspline(
        self,
        target: Any = None,
        /,
        *,
        segments: int | PerSeries | None = PSpline.segments,
        degree: int = PSpline.degree,
        order: int = PSpline.order,
        lam: float | Rule | PerSeries = PSpline.lam,
        df: float | PerSeries | None = PSpline.df,
        period: Length | None = PSpline.period,
        robust: bool | int = PSpline.robust,
        quantile: float | None = PSpline.quantile,
        family: FamilyName = PSpline.family,
        shape: Shape | None = PSpline.shape,
        bounds: tuple[float | None, float | None] | None = PSpline.bounds,
        pooled: bool = PSpline.pooled,
        **options: Unpack[Options],
    ) -> Any:
        smoother = PSpline(
            segments=segments,
            degree=degree,
            order=order,
            lam=lam,
            df=df,
            period=period,
            robust=robust,
            quantile=quantile,
            family=family,
            shape=shape,
            bounds=bounds,
            pooled=pooled,
        )
        return self(target, method=smoother, **options)

    @method_for(RegressionSpline)
    def regression_spline(
        self,
        target: Any = None,
        /,
        *,
        knots: Sequence[Any] | None = RegressionSpline.knots,
        df: int | PerSeries | None = RegressionSpline.df,
        degree: int = RegressionSpline.degree,
        continuity: int | None = RegressionSpline.continuity,
        natural: bool = RegressionSpline.natural,
        robust: bool | int = RegressionSpline.robust,
        family: FamilyName = RegressionSpline.family,
        pooled: bool = RegressionSpline.pooled,
        **options: Unpack[Options],
    ) -> Any:
        smoother = RegressionSpline(
            knots=knots,
            df=df,
            degree=degree,
            continuity=continuity,
            natural=natural,
            robust=robust,
            family=family,
            pooled=pooled,
        )
        return self(target, method=smoother, **options)

    @method_for(Polynomial)
    def polynomial(
        self,
        target: Any = None,
        /,
        *,
        degree: int = Polynomial.degree,
        robust: bool | int = Polynomial.robust,
        family: FamilyName = Polynomial.family,
        **options: Unpack[Options],
    ) -> Any:
        return self(target, method=Polynomial(degree=degree, robust=robust, family=family), **options)

    @method_for(Basis)
    def basis(
        self,
        target: Any = None,
        /,
        *,
        functions: Sequence[Callable[[Floats], Any]],
        robust: bool | int = Basis.robust,
        family: FamilyName = Basis.family,
        **options: Unpack[Options],
    ) -> Any:
        return self(target, method=Basis(functions=functions, robust=robust, family=family), **options)

    @method_for(Kernel)
    def kernel(
        self,
        target: Any = None,
        /,
        *,
        bandwidth: Length | Sequence[Length] | PerSeries = Kernel.bandwidth,
        degree: int = Kernel.degree,
        kernel: KernelName = Kernel.kernel,
        period: Length | Mapping[Hashable, Length] | None = Kernel.period,
        causal: bool = Kernel.causal,
        lag: Length | None = Kernel.lag,
        robust: bool | int = Kernel.robust,
        pooled: bool = Kernel.pooled,
        **options: Unpack[Options],
    ) -> Any:
        smoother = Kernel(
            bandwidth=bandwidth,
            degree=degree,
            kernel=kernel,
            period=period,
            causal=causal,
            lag=lag,
            robust=robust,
            pooled=pooled,
        )
        return self(target, method=smoother, **options)

    @method_for(Loess)
    def loess(
        self,
        target: Any = None,
        /,
        *,
        span: float | Literal["aicc", "cv"] | PerSeries = Loess.span,
        degree: int = Loess.degree,
        robust: bool | int = Loess.robust,
        pooled: bool = Loess.pooled,
        **options: Unpack[Options],
    ) -> Any:
        return self(target, method=Loess(span=span, degree=degree, robust=robust, pooled=pooled), **options)

    @method_for(Lowess)
    def lowess(
        self,
        target: Any = None,
        /,
        *,
        span: float = Lowess.span,
        iterations: int = Lowess.iterations,
        **options: Unpack[Options],
    ) -> Any:
        return self(target, method=Lowess(span=span, iterations=iterations), **options)

    @method_for(KernelRidge)
    def kernel_ridge(
        self,
        target: Any = None,
        /,
        *,
        kernel: Literal["rbf", "laplacian", "polynomial", "linear"] = KernelRidge.kernel,
        gamma: float | None = KernelRidge.gamma,
        alpha: float | Literal["cv"] = KernelRidge.alpha,
        degree: int = KernelRidge.degree,
        coef0: float = KernelRidge.coef0,
        center: bool = KernelRidge.center,
        rank: int | None = KernelRidge.rank,
        pooled: bool = KernelRidge.pooled,
        **options: Unpack[Options],
    ) -> Any:
        smoother = KernelRidge(
            kernel=kernel,
            gamma=gamma,
            alpha=alpha,
            degree=degree,
            coef0=coef0,
            center=center,
            rank=rank,
            pooled=pooled,
        )
        return self(target, method=smoother, **options)

    @method_for(Mars)
    def mars(
        self,
        target: Any = None,
        /,
        *,
        degree: int = Mars.degree,
        max_terms: int | None = Mars.max_terms,
        penalty: float | None = Mars.penalty,
        threshold: float = Mars.threshold,
        minspan: int | None = Mars.minspan,
        endspan: int | None = Mars.endspan,
        prune: bool = Mars.prune,
        linear: Hashable | Sequence[Hashable] = Mars.linear,
        family: FamilyName = Mars.family,
        **options: Unpack[Options],
    ) -> Any:
        smoother = Mars(
            degree=degree,
            max_terms=max_terms,
            penalty=penalty,
            threshold=threshold,
            minspan=minspan,
            endspan=endspan,
            prune=prune,
            linear=linear,
            family=family,
        )
        return self(target, method=smoother, **options)
