"""A fit with its labels."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

from . import dispatch, new_data, slips
from .containers.source import Source
from .describing import describe, describe_in_html
from .engine.execution import running
from .engine.outside import warning_if_all_outside
from .engine.query import Query
from .options import QueryOptions, check_names, read_at, read_query, with_query_options
from .smoothers.base import Smoother
from .smoothers.cures import rest_by_keyword
from .smoothers.settings import check_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The fitted curves of every series, made by `.smooth.fit`.

    A model is immutable and picklable. It is lazy if its data are. In its tables, a name that a dim or a key
    of the data has already, such as `n` or `origin`, gets the prefix `fit_`.

    See Also
    --------
    Smooth.fit : Make one.
    load : Open one that was saved.

    Examples
    --------
    >>> frame = pd.DataFrame({"site": list("aaabbb"), "t": [0, 1, 2] * 2, "y": [1, 3, 5, 9, 8, 7]})
    >>> model = frame.smooth.fit(sa.Polynomial(), "y", x="t", by="site")
    >>> model.predict(at=[0.5], derivative=1).round(6).to_dict()
    {('a', 0.5): 2.0, ('b', 0.5): -1.0}
    """

    smoother: Smoother
    _source: Source
    _threads: int | None = field(default=None, kw_only=True)
    _progress: bool = field(default=False, kw_only=True)

    @with_query_options
    def predict(self, at: Any = None, **options: Unpack[QueryOptions]) -> Any:
        """Evaluate the curves.

        Returns
        -------
        Series, DataFrame, DataArray, Dataset or dask frame
            Labelled as the result of a `.smooth` method is.

        See Also
        --------
        components, score

        Examples
        --------
        >>> pd.Series([1.0, 3.0, 5.0]).smooth.fit(sa.Polynomial()).predict([0.5]).round(6).tolist()
        [2.0]
        """
        check_names(options, QueryOptions.__annotations__, "predict", of_fit=True)
        with running(self._threads, self._progress), warning_if_all_outside():
            return dispatch.predict(self._source, read_at(at, self._source), *read_query(options))

    @with_query_options
    def components(self, at: Any = None, **options: Unpack[QueryOptions]) -> Any:
        """Split the fit of an `Additive` or `Seasonal` model into its parts.

        Returns
        -------
        DataFrame, Dataset or dask frame
            For `Additive`, the `intercept` and each term, which add up to the fit on the link's scale. A term
            whose name a coordinate or a dask frame's column has already is called `<y>_<term>`. For
            `Seasonal`, what `decompose` gives; with `at`, only the trend and seasons. With `interval`, each
            curve has its `_se`, `_lower` and `_upper`.

        See Also
        --------
        terms, plot

        Examples
        --------
        >>> frame = pd.DataFrame({"a": np.arange(40) % 8, "b": np.arange(40) // 8}).eval("y = a**2 + b")
        >>> frame.smooth.fit(sa.Additive(), "y", x=["a", "b"]).components().columns.tolist()
        ['intercept', 'a', 'b']
        """
        check_names(options, QueryOptions.__annotations__, "components", of_fit=True)
        with running(self._threads, self._progress), warning_if_all_outside():
            return dispatch.components(self._source, read_at(at, self._source), *read_query(options))

    def residuals(self, data: Any = None) -> Any:
        """Return y minus the fit.

        Parameters
        ----------
        data
            New rows, with the model's y, x and keys under the same names. The curves are continued to reach
            them. By default, the rows that were fitted.

        Returns
        -------
        Series, DataFrame, DataArray, Dataset or dask frame
            Labelled as the rows are; NaN where y is missing, or the model has no such series.

        See Also
        --------
        score

        Examples
        --------
        >>> model = pd.Series([1.0, 3.0, 5.0]).smooth.fit(sa.Polynomial())
        >>> model.residuals(pd.Series([10.0], index=[3])).round(6).tolist()
        [3.0]
        """
        with running(self._threads):
            if data is None:
                return self._source.residuals()
            return new_data.compare(self._source, data, Query(kind="residuals", needs_y=True))

    @rest_by_keyword(" score takes one table of new rows, with their y. The fit's r2 is in summary().")
    def score(self, data: Any, *, weights: Any = None, noise: Literal["auto", "white"] = "auto") -> Any:
        """Say how unusual each new row is, given the whole uncertainty of its prediction.

        Parameters
        ----------
        data
            New rows, as for `residuals`.
        weights
            A name or aligned values. By default the model's own column of weights, or, if the data lack it
            and the family is Gaussian, the mean weight.
        noise
            As for `predict`.

        Returns
        -------
        DataFrame, Dataset or dask frame
            `<y>_fit`, `<y>_residual`, the standardised residual `z`, and a two-sided `p`. For counts, `p` is
            the mid-p of a count distribution. With several y, `z` and `p` have their names too.

        See Also
        --------
        residuals, refit

        Examples
        --------
        >>> model = pd.Series([1.0, 3.1, 4.9, 7.0, 9.1], name="y").smooth.fit(sa.Polynomial())
        >>> (model.score(pd.Series([11.0, 20.0], index=[5, 6]))["p"] < 0.01).tolist()
        [False, True]
        """
        query = Query(noise=noise, kind="score", needs_y=True)
        with running(self._threads):
            return new_data.compare(self._source, data, query, weights)

    def refit(self, data: Any, **roles: Any) -> Self:
        """Fit other data in the same roles. Each series keeps its smoothness; a new one chooses its own.

        Parameters
        ----------
        data
            With the model's y, x, keys and weights under the same names.
        **roles
            `x`, `by` or `weights`, in place of the model's.

        Returns
        -------
        Model

        See Also
        --------
        score

        Examples
        --------
        >>> y = pd.Series(np.sin(np.arange(90) / 9) + np.random.default_rng(0).normal(0, 0.1, 90))
        >>> y.iloc[:60].smooth.fit(sa.Spline()).refit(y).summary()["n"].tolist()
        [90]
        """
        check_names(roles, ("x", "by", "weights"), "refit")
        with running(self._threads, self._progress):
            return replace(self, _source=new_data.refit(self._source, self.smoother, data, roles).with_fits())

    def summary(self) -> Any:
        """Say how each series was fitted.

        Returns
        -------
        DataFrame, Dataset or dask frame
            For each series, `n`, `n_dropped`, `n_outliers`, `df`, `sigma`, `rss`, `gcv`, `r2`, `phi`, under a
            family `deviance` and `dispersion`, and `status`; then the method's own, such as `lam`.

        See Also
        --------
        terms, coefficients

        Examples
        --------
        >>> pd.Series([1.0, 3.0, None, 8.0]).smooth.fit(sa.Polynomial()).summary()[["n", "status"]].values
        array([[3, 'ok']], dtype=object)
        """
        with running(self._threads):
            return self._source.summary()

    def coefficients(self) -> Any:
        """List the coefficients of a polynomial, basis, regression spline, MARS or additive model.

        An additive model lists its lines and levels. The others' terms, evaluated as written with `h(v) =
        max(v, 0)`, give the fit. On a time axis a variable counts `time_unit` from `origin`. The tests allow
        for correlated noise as bands do, but not for knots or terms having been chosen on the same data.

        Returns
        -------
        DataFrame, Dataset or dask frame
            Each `term` with its `coef`, `se` and two-sided `p`. On xarray, except for MARS, maps over the
            other dims and `term`, with each term's `units` as a coordinate if y has units. They are lazy if
            the model is, but a regression spline is fitted to find its terms.

        See Also
        --------
        terms, importance

        Examples
        --------
        >>> line = pd.Series([1.0, 3.0, 5.0], index=pd.Index([0, 1, 2], name="t"))
        >>> line.smooth.fit(sa.Polynomial()).coefficients()[["term", "coef"]].round(6).values.tolist()
        [['1', 1.0], ['t', 2.0]]
        """
        with running(self._threads):
            return dispatch.coefficients(self._source)

    def terms(self) -> Any:
        """Test each term of an `Additive` model.

        Returns
        -------
        DataFrame or dask frame
            Each `term` with its effective `df`, and the approximate `p` of its being zero.

        See Also
        --------
        components, coefficients

        Examples
        --------
        >>> frame = pd.DataFrame({"a": np.arange(40) % 8, "b": np.arange(40) // 8}).eval("y = a**2 + b")
        >>> frame.smooth.fit(sa.Additive(), "y", x=["a", "b"]).terms()["term"].tolist()
        ['a', 'b']
        """
        with running(self._threads):
            return self._source.table("terms")

    def peaks(self, per: Any = None, level: float = 0.5) -> Any:
        """Find the maximum of each curve, and where its rise starts and ends.

        Parameters
        ----------
        per
            Find one in each period: a frequency such as "YS" or "YS-JUL", or a length on a numeric axis.
        level
            The share of the way from the lowest point on each side up to the maximum.

        Returns
        -------
        DataFrame, Dataset or dask frame
            For each series and `period`, the `position` and `value` of the maximum, and the nearest `start`
            and `end` at which the curve passes `level`. They are missing if the maximum lies at that end of
            the period. On xarray, zoned times are given in UTC.

        See Also
        --------
        predict

        Examples
        --------
        >>> arch = pd.Series([0.0, 3.0, 4.0, 3.0, 0.0])
        >>> arch.smooth.fit(sa.Polynomial(degree=2)).peaks(level=0.75).round(4).values.tolist()
        [[2.0, 4.0, 1.0, 3.0]]
        """
        check_number("level", level, above=0, below=1)
        with running(self._threads, self._progress):
            return dispatch.peaks(self._source, per, level)

    def importance(self) -> Any:
        """Rank the predictors of a MARS model.

        Returns
        -------
        DataFrame or dask frame
            Each `predictor`, the number of nested `subsets` that use it, and its worth by `gcv` and `rss`.

        See Also
        --------
        path, coefficients

        Examples
        --------
        >>> frame = pd.DataFrame({"a": np.arange(40) % 8, "b": np.arange(40) // 8}).eval("y = a + 9 * b")
        >>> frame.smooth.fit(sa.Mars(), "y", x=["a", "b"]).importance()["predictor"].tolist()
        ['b', 'a']
        """
        return self._source.table("importance")

    def path(self) -> Any:
        """List the steps of a MARS fit.

        Returns
        -------
        DataFrame or dask frame
            Each `term` as a `pass` added or removed it, with the number of `terms`, `rss` and `gcv` after
            that.

        See Also
        --------
        importance, coefficients

        Examples
        --------
        >>> pd.Series(np.abs(np.arange(-20.0, 20))).smooth.fit(sa.Mars()).path()["pass"].unique().tolist()
        ['forward', 'backward']
        """
        return self._source.table("path")

    def plot(
        self,
        *,
        interval: float | None = 0.95,
        max_panels: int = 12,
        ax: "Axes | None" = None,
        components: bool = True,
        **options: Any,
    ) -> "Figure":
        """Draw each series' points, curve and band; for several predictors, a surface or partial dependence.

        An `Additive` model gets a panel and band for each term, and a `Seasonal` one for each component.

        Parameters
        ----------
        interval
            The level of the band, or None for no band.
        max_panels
            Draw at most this many panels or curves, the first ones.
        ax
            Draw every curve on these axes, and not in a panel each.
        components
            False draws an `Additive` or `Seasonal` model whole, as any other.
        **options
            `derivative`, `interval_kind`, `noise`, `extrapolate`, `max_gap` or `scale`, as for `predict`.

        Returns
        -------
        matplotlib.figure.Figure

        See Also
        --------
        sel, components

        Examples
        --------
        >>> len(pd.Series([1.0, 3.0, 4.0, 8.0]).smooth.fit(sa.Polynomial()).plot().axes)
        1
        """
        from .plotting.figure import draw

        check_names(options, QueryOptions.__annotations__.keys() - {"chunks"}, "plot")
        query, _ = read_query(options | {"interval": None if self.smoother.causal else interval})
        with running(self._threads):
            return draw(self._source, query, max_panels, ax, components)

    def sel(self, indexers: Mapping[Any, Any] | None = None, /, **labels: Any) -> Self:
        """Return the model of some groups or pixels. Each keeps its curve, and nothing is chosen again.

        Parameters
        ----------
        indexers
            The same as `labels`, for names that are not identifiers.
        **labels
            A label, a list or a slice for any key of `by`, and for `variable` among several y. On xarray,
            also for any dimension that was not smoothed, as in `DataArray.sel`: a scalar drops its
            dimension, and `method` and `tolerance` find the nearest.

        Returns
        -------
        Model
            Lazy if this one is. A label that no series has is a `KeyError`; on a dask frame, once computed.

        See Also
        --------
        summary

        Examples
        --------
        >>> frame = pd.DataFrame({"site": list("aaabbb"), "t": [0, 1, 2] * 2, "y": [1, 3, 5, 9, 8, 7]})
        >>> model = frame.smooth.fit(sa.Polynomial(), "y", x="t", by="site")
        >>> model.sel(site="b").predict().round(6).tolist()
        [9.0, 8.0, 7.0]
        """
        from . import indexing

        with running(self._threads):
            return replace(self, _source=indexing.select(self._source, {**(indexers or {}), **labels}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a netCDF file, which `load` reads in this and every later release.

        The file holds data and never code. For a polynomial, basis, regression spline, P-spline, MARS or
        additive model it holds no rows, so the loaded model needs `at` to predict. A lazy model is fitted
        and written block by block, which needs a folder that its workers can write to.

        Parameters
        ----------
        path
            An earlier file there is replaced, but only once the new one is whole.

        Raises
        ------
        TypeError
            For a custom smoother, or a function in `functions` or `by` that is no ufunc of NumPy or SciPy.

        See Also
        --------
        load

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     pd.Series([1.0, 3.0, 5.0]).smooth.fit(sa.Polynomial()).save(f"{folder}/line.model")
        ...     sa.load(f"{folder}/line.model").predict([0.5]).round(6).tolist()
        [2.0]
        """
        from . import saving

        with running(self._threads):
            saving.save(self.smoother, self._source, path)

    def persist(self, **options: Any) -> Self:
        """Fit a lazy model now, and keep the fits where dask keeps results.

        Parameters
        ----------
        **options
            For `dask.persist`.

        Returns
        -------
        Model

        See Also
        --------
        compute, save

        Examples
        --------
        >>> lazy = xr.DataArray(np.ones((2, 9)), dims=("pixel", "t")).chunk(pixel=1)
        >>> lazy.smooth.fit(sa.Polynomial(), "t").persist().predict().chunks
        ((1, 1), (9,))
        """
        source = dispatch.materialised(self._source, lambda lazy: lazy.persisted(**options))
        return replace(self, _source=source)

    def compute(self, **options: Any) -> Self:
        """Load the data of a lazy model, and return its model in memory.

        Parameters
        ----------
        **options
            For `dask.compute`.

        Returns
        -------
        Model

        See Also
        --------
        persist

        Examples
        --------
        >>> lazy = xr.DataArray(np.ones((2, 9)), dims=("pixel", "t")).chunk(pixel=1)
        >>> lazy.smooth.fit(sa.Polynomial(), "t").compute().predict().chunks is None
        True
        """
        with running(self._threads, self._progress):
            source = dispatch.materialised(self._source, lambda lazy: lazy.computed(**options))
        return replace(self, _source=source)

    if not TYPE_CHECKING:  # A type checker would then allow any attribute.

        def __getattr__(self, name: str) -> Any:
            cure = slips.cure_for_member(name, [each for each in vars(Model) if not each.startswith("_")])
            raise AttributeError(f"A model has no attribute {name!r}.{cure}")

    def __getstate__(self) -> dict[str, Any]:
        from . import saving

        with running(self._threads):
            return vars(self) | {"_source": saving.pickled(self._source)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from . import saving

        with running(state["_threads"]):
            vars(self).update(state, _source=saving.unpickled(state["_source"]))

    def __repr__(self) -> str:
        return describe(self.smoother, self._source)

    def _repr_html_(self) -> str:
        return describe_in_html(self.smoother, self._source)


def load(path: str | os.PathLike[str], chunks: int | Mapping[Any, int] | None = None) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path
        The file.
    chunks
        Load lazily. For a cube, the size of the chunks along each dimension that was not smoothed, as a dict
        or as one number; `{}` keeps the file's own. For a frame, the number of groups in each partition.

    Returns
    -------
    Model

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or has a newer format. The message says which.

    See Also
    --------
    Model.save

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pd.Series([1.0, 3.0, 2.0, 5.0]).smooth.fit(sa.Spline(lam=1)).save(f"{folder}/curve.model")
    ...     sa.load(f"{folder}/curve.model").smoother
    Spline(lam=1)
    """
    from . import saving

    with running(None):
        return Model(*saving.load(path, chunks))
