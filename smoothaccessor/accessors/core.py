"""The three ways in, which all take one path."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from datetime import timedelta
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar, Unpack, overload

from .. import dispatch
from ..containers.groups import is_groupby
from ..containers.source import Roles, Source
from ..containers.variables import Gridded
from ..engine.execution import running
from ..engine.outside import warning_if_all_outside
from ..model import Model
from ..options import DataOptions, Options, check_names, read_query
from ..smoothers.base import Smoother
from ..smoothers.settings import check_choice, check_flag, check_integer

_ROLES = DataOptions.__annotations__.keys() & {field.name for field in fields(Roles)}
_LENGTH = re.compile(r"[\d.]+ ?[A-Za-z]+( [\d:.]+)?")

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
        self, target: Any = None, /, *, method: Smoother | str = "trend", **options: Any
    ) -> Result: ...

    def __call__(self, target: Any = None, /, *, method: Smoother | str = "trend", **options: Any) -> Any:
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

    def _answer(
        self, ask: Callable[..., Any], target: Any, method: Smoother | str, given: dict[str, Any]
    ) -> Any:
        smoother = self._smoother(method, given)
        if not given.keys() <= Options.__annotations__.keys():
            self._refuse(given, Options.__annotations__, smoother, type(smoother).__name__)
        query, chunks = read_query(given)
        with running(*_execution(given)), warning_if_all_outside():
            return ask(self._open(smoother, target, given), given.get("at"), query, chunks)

    def fit(
        self, smoother: Smoother | str = "trend", target: Any = None, /, **options: Unpack[DataOptions]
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
        given: dict[str, Any] = dict(options)
        smoother = self._smoother(smoother, given)
        for name in given.keys() & (Options.__annotations__.keys() - DataOptions.__annotations__.keys()):
            raise TypeError(f"fit has no option {name!r}. Pass it to the model's predict().")
        self._refuse(given, DataOptions.__annotations__, smoother, f"fit with {type(smoother).__name__}")
        threads, progress = _execution(given)
        with running(threads, progress):
            return Model(
                smoother,
                self._open(smoother, target, given).with_fits(),
                _threads=threads,
                _progress=progress,
            )

    def _smoother(self, method: Any, options: dict[str, Any]) -> Smoother:
        """Resolve a method's name, taking its settings out of the options."""
        if isinstance(method, Smoother):
            for name in options.keys() & _settings(type(method)):
                raise TypeError(f"{name!r} is a setting, so give it to {type(method).__name__}({name}=...).")
            return method
        if not isinstance(method, str):
            raise TypeError(f"The method must be a smoother such as sa.Spline(), or a name; got {method!r}.")
        if method not in self.methods and self._has_column(method):
            raise TypeError(
                f"The smoother comes before the data's {method!r}, as in fit(sa.Trend(), {method!r})."
            )
        check_choice("method", method, self.methods)
        kind = self.methods[method]
        return kind(**{name: options.pop(name) for name in options.keys() & _settings(kind)})

    def _has_column(self, name: Any) -> bool:
        obj = self._obj.obj if is_groupby(self._obj) else self._obj
        return name in (obj.dims if isinstance(obj, Gridded) else getattr(obj, "columns", ()))

    def _refuse(
        self, given: Mapping[str, Any], known: Collection[str], smoother: Smoother, context: str
    ) -> None:
        """Refuse unknown options. For a setting of other methods, name those."""
        for name in (name for name in given if name not in known):
            if others := [method for method, kind in self.methods.items() if name in _settings(kind)]:
                raise TypeError(
                    f"{context} has no option {name!r}. The methods that have it are: {', '.join(others)}; "
                    f"as in .smooth.{others[0]}({name}=...)."
                )
        check_names(given, known, context, _settings(type(smoother)))

    def _open(self, smoother: Smoother, target: Any, options: Mapping[str, Any]) -> Source:
        roles = {name: options[name] for name in options.keys() & _ROLES}
        if target is not None:
            role = "dim" if isinstance(self._obj, Gridded) else "y"
            if role in roles:
                raise TypeError(f"{role} was given twice: as {target!r} and by keyword. Give it once.")
            if (
                isinstance(target, str | timedelta)
                and _LENGTH.fullmatch(str(target))
                and not self._has_column(target)
            ):
                _refuse_length(smoother, target)
            roles[role] = target
        return dispatch.open_source(self._obj, smoother, Roles(**roles))


def _refuse_length(smoother: Smoother, length: Any) -> None:
    cures = [f"{name}={length!r} for its smoothness" for name in smoother.lengths[:1]]
    raise TypeError(
        f"The first argument names what to smooth, but is the length {length!r}. Give it by keyword: "
        + ", or ".join([*cures, f"at={length!r} for the step of the result."])
    )


@cache
def _settings(kind: type[Smoother]) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _execution(options: Mapping[str, Any]) -> tuple[int | None, bool]:
    threads, progress = options.get("threads"), options.get("progress", False)
    if threads is not None:
        check_integer("threads", threads, 1)
    check_flag("progress", progress)
    return threads, progress
