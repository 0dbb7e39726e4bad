"""A fit with its labels."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, Unpack

from . import dispatch
from .containers.source import Source
from .describing import describe, describe_in_html
from .engine.execution import running
from .engine.outside import warning_if_all_outside
from .options import QueryOptions, check_names, read_query
from .smoothers.base import Smoother

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The fitted curves of every series, made by `.smooth.fit`.

    A model is immutable and picklable. It is lazy if its data are.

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

    def predict(self, at: Any = None, **options: Unpack[QueryOptions]) -> Any:
        """Evaluate the curves. `at` and the options are those of the `.smooth` methods."""
        check_names(options, QueryOptions.__annotations__, "predict")
        with running(self._threads, self._progress), warning_if_all_outside():
            return dispatch.predict(self._source, at, *read_query(options))

    def residuals(self) -> Any:
        """Return y minus the fit, labelled as `predict()` is; NaN where y is missing."""
        with running(self._threads):
            return self._source.residuals()

    def summary(self) -> Any:
        """Return one row for each series; for xarray, a Dataset over the other dimensions.

        The columns are `n`, `n_dropped`, `df`, `sigma`, `rss`, `gcv`, `r2`, `phi` and `status`, and then the
        method's own, such as `lam` or `bandwidth`.
        """
        with running(self._threads):
            return self._source.summary()

    def coefficients(self) -> Any:
        """Return a table of `term` and `coef`, for a polynomial, basis, regression spline or MARS.

        The terms, evaluated as written with `h(v) = max(v, 0)`, give the fit. On a time axis a variable
        counts the table's `time_unit` from its `origin`.
        """
        return self._source.table("coefficients")

    def importance(self) -> Any:
        """Rank the predictors of a MARS model."""
        return self._source.table("importance")

    def path(self) -> Any:
        """Return each forward and backward step of a MARS fit, with its RSS and GCV."""
        return self._source.table("path")

    def plot(
        self, *, interval: float | None = 0.95, max_panels: int = 12, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw each series' points, curve and band; for several predictors, a surface or partial dependence.

        Parameters
        ----------
        interval
            The level of the band, or None for no band.
        max_panels
            Draw at most this many series, the first ones.
        ax
            Draw every curve on these axes, and not in a panel each.
        **options
            `derivative`, `interval_kind`, `noise`, `extrapolate` or `max_gap`, as for `predict`.
        """
        from .plotting.figure import draw

        check_names(options, QueryOptions.__annotations__.keys() - {"chunks"}, "plot")
        query, _ = read_query(options | {"interval": None if self.smoother.causal else interval})
        with running(self._threads):
            return draw(self._source, query, max_panels, ax)

    def persist(self, **options: Any) -> Self:
        """Fit a lazy model now, and keep the fits where dask keeps results. Options go to `dask.persist`."""
        return replace(self, _source=dispatch.settle(self._source, lambda lazy: lazy.persisted(**options)))

    def compute(self, **options: Any) -> Self:
        """Load the data of a lazy model, and return its model in memory. Options go to `dask.compute`."""
        with running(self._threads, self._progress):
            return replace(self, _source=dispatch.settle(self._source, lambda lazy: lazy.computed(**options)))

    def __repr__(self) -> str:
        return describe(self.smoother, self._source)

    def _repr_html_(self) -> str:
        return describe_in_html(self.smoother, self._source)
