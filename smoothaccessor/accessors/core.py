"""The three ways in, which all take one path."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar, Unpack, overload

import pandas as pd
import xarray as xr

from .. import dispatch, slips
from ..containers.groups import is_groupby
from ..containers.source import Roles, Source
from ..containers.variables import Gridded
from ..engine.execution import running
from ..engine.outside import warning_if_all_outside
from ..model import Model
from ..options import DataOptions, Options, read_at, read_query
from ..smoothers.base import Smoother
from ..smoothers.cures import cure_for_option, rest_by_keyword
from ..smoothers.settings import check_flag, check_integer

_ROLES = DataOptions.__annotations__.keys() & {field.name for field in fields(Roles)}

MethodName = Literal[
    "trend",
    "seasonal",
    "additive",
    "spline",
    "whittaker",
    "pspline",
    "regression_spline",
    "polynomial",
    "basis",
    "kernel",
    "loess",
    "lowess",
    "kernel_ridge",
    "mars",
]
Result = TypeVar("Result")
Table = TypeVar("Table")


class Accessor(Generic[Result, Table]):
    """`Result` is the type of a fit, and `Table` that of a fit with its band."""

    methods: ClassVar[dict[str, type[Smoother]]] = {}
    """The smoother behind each method's name."""

    def __init__(self, obj: Any) -> None:
        self._obj = obj

    @overload
    def __call__(self, target: Any = None, /, *, chunks: int, **options: Any) -> Any: ...

    @overload
    def __call__(self, target: Any = None, /, *, interval: float, **options: Any) -> Table: ...

    @overload
    def __call__(
        self, target: Any = None, /, *, method: Smoother | MethodName = "trend", **options: Any
    ) -> Result: ...

    @slips.only_target_by_position
    def __call__(
        self, target: Any = None, /, *, method: Smoother | MethodName = "trend", **options: Any
    ) -> Any:
        """Smooth with a smoother object or a method's name; by default, draw the broad trend.

        Parameters
        ----------
        target, **options
            As for any method, such as `spline`. With a name, that method's settings too.
        method
            A smoother such as `sa.Spline(df=8)`, or the name of a method.

        Returns
        -------
        Series, DataFrame, DataArray, Dataset or dask frame
            The fit, labelled as the input or `at` is.

        See Also
        --------
        fit : Keep the fit, to ask more of it.

        Examples
        --------
        >>> pd.Series([1.0, 3.0, None, 7.0]).smooth().round(6).tolist()
        [1.0, 3.0, 5.0, 7.0]
        """
        return self._answer(dispatch.predict, target, method, options)

    if not TYPE_CHECKING:  # A type checker would take any name for a method.

        def __getattr__(self, name: str) -> Any:
            is_of_model = name in vars(Model) and not name.startswith("_")
            cure = slips.cure_for_method(name, [*self.methods, "decompose", "fit"], is_of_model)
            raise AttributeError(f".smooth has no method {name!r}.{cure}")

    def _answer(
        self, ask: Callable[..., Any], target: Any, method: Smoother | MethodName, options: Mapping[str, Any]
    ) -> Any:
        smoother, given = self._smoother(method, options)
        if not given.keys() <= Options.__annotations__.keys():
            self._refuse(given, Options.__annotations__, smoother, type(smoother).__name__)
        query, chunks = read_query(given)
        with running(*_execution(given)), warning_if_all_outside():
            source = self._open(smoother, target, given)
            return ask(source, read_at(given.get("at"), source), query, chunks)

    @rest_by_keyword(" Give the smoother and y, and the rest by keyword: fit(sa.Spline(), 'temp', x='time').")
    def fit(
        self, smoother: Smoother | MethodName = "trend", target: Any = None, /, **options: Unpack[DataOptions]
    ) -> Model:
        """Fit a smoother, by default `Trend()`, to every series, and keep the result as a `Model`.

        Parameters
        ----------
        smoother
            A smoother such as `sa.Spline(df=8)`, or the name of a method.
        target, **options
            `x`, `by`, `weights`, `time_unit`, `threads` and `progress`, as for any method. The other options
            go to `Model.predict`.

        Returns
        -------
        Model

        See Also
        --------
        load : Open a model that was saved.

        Examples
        --------
        >>> pd.Series([1.0, 3.0, 5.0]).smooth.fit(sa.Polynomial()).predict(derivative=1).round(6).tolist()
        [2.0, 2.0, 2.0]
        """
        smoother, given = self._smoother(smoother, options)
        for name in given.keys() & (Options.__annotations__.keys() - DataOptions.__annotations__.keys()):
            raise TypeError(f"fit has no option {name!r}. Pass it to the model's predict().")
        self._refuse(given, DataOptions.__annotations__, smoother, f"fit with {type(smoother).__name__}")
        threads, progress = _execution(given)
        with running(threads, progress):
            source = self._open(smoother, target, given).with_fits()
        return Model(smoother, source, _threads=threads, _progress=progress)

    def _smoother(self, method: Any, options: Mapping[str, Any]) -> tuple[Smoother, Mapping[str, Any]]:
        """Return the smoother that `method` is or names, and the options that are not its settings."""
        if isinstance(method, Smoother):
            for name in options.keys() & _settings(type(method)):
                raise TypeError(f"{name!r} is a setting, so give it to {type(method).__name__}({name}=...).")
            return method, options
        if not (isinstance(method, str) and method in self.methods):
            raise slips.no_such_smoother(method, self.methods, self._labels())
        kind, rest = self.methods[method], dict(options)
        return kind(**{name: rest.pop(name) for name in options.keys() & _settings(kind)}), rest

    def _labels(self) -> list[Hashable]:
        """List what a call can name: columns and index levels, or dimensions and variables."""
        obj = self._obj.obj if is_groupby(self._obj) else self._obj
        if isinstance(obj, Gridded):
            return [*obj.dims, *(obj.data_vars if isinstance(obj, xr.Dataset) else ())]
        if not isinstance(columns := getattr(obj, "columns", None), pd.Index):
            return []
        return [*columns.get_level_values(0), *getattr(obj.index, "names", ())]

    def _refuse(
        self, given: Mapping[str, Any], known: Collection[str], smoother: Smoother, context: str
    ) -> None:
        """Refuse unknown options. For a setting of other methods, name those."""
        settings = _settings(type(smoother))
        for name in (name for name in given if name not in known):
            owners = [method for method, kind in self.methods.items() if name in _settings(kind)]
            if isinstance(self._obj, Gridded) and name in self._obj.dims:  # As in `rolling(time=7)`.
                cure = slips.cure_for_window_along(name, settings)
            else:
                cure = cure_for_option(name, [*settings, *known], owners)
            raise TypeError(f"{context} has no option {name!r}.{cure}")

    def _open(self, smoother: Smoother, target: Any, options: Mapping[str, Any]) -> Source:
        roles = {name: options[name] for name in options.keys() & _ROLES}
        if target is not None:
            role = "dim" if isinstance(self._obj, Gridded) else "y"
            check_given_once(role, target, roles)
            roles[role] = target
        try:
            return dispatch.open_source(self._obj, smoother, Roles(**roles))
        except (KeyError, TypeError, ValueError):
            if cure := slips.cure_for_target(target, self._labels(), _settings(type(smoother)), self.methods):
                raise TypeError(
                    f"The first argument names what to smooth, but is {target!r}.{cure}"
                ) from None
            raise


def check_given_once(role: str, target: Any, options: Mapping[str, Any]) -> None:
    if target is not None and role in options:
        raise TypeError(f"{role} was given twice: as {target!r} and by keyword. Give it once.")


@cache
def _settings(kind: type[Smoother]) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _execution(options: Mapping[str, Any]) -> tuple[int | None, bool]:
    threads, progress = options.get("threads"), options.get("progress", False)
    if threads is not None:
        check_integer("threads", threads, 1)
    check_flag("progress", progress)
    return threads, progress
