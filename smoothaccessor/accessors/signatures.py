"""Give each accessor method the documentation of its smoother, and a signature that lists every option."""

import inspect
import re
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from .. import slips
from ..options import DATA_HELP, DEFAULTS, QUERY_HELP, with_options
from ..smoothers.base import Smoother
from .core import Accessor, Result, Table

_SHARED = f"Other Parameters\n----------------\n{DATA_HELP}{QUERY_HELP}\n"
_RETURNS = """\
Returns
-------
Series, DataFrame, DataArray, Dataset or dask frame
    The fit, labelled as the input or `at` is. A dask frame keeps its columns, and gains `<y>_fit`.

"""


Settings = ParamSpec("Settings")
Fit_co = TypeVar("Fit_co", covariant=True)
Table_co = TypeVar("Table_co", covariant=True)


class BoundMethod(Protocol[Settings, Fit_co, Table_co]):
    """For type checkers: the type of a result depends on the accessor's object, `interval` and `chunks`."""

    @overload
    def __call__(self, target: Any = None, /, *, chunks: int, **options: Any) -> Any: ...

    @overload
    def __call__(self, target: Any = None, /, *, interval: float, **options: Any) -> Table_co: ...

    @overload
    def __call__(self, *arguments: Settings.args, **options: Settings.kwargs) -> Fit_co: ...


class Method(Protocol[Settings]):
    def __get__(
        self, accessor: Accessor[Result, Table], owner: type
    ) -> BoundMethod[Settings, Result, Table]: ...


class TableMethod(Protocol[Settings]):
    def __get__(
        self, accessor: Accessor[Result, Table], owner: type
    ) -> BoundMethod[Settings, Table, Table]: ...


def method_for(
    smoother: type[Smoother],
) -> Callable[[Callable[Concatenate[Any, Settings], Any]], Method[Settings]]:
    """Register a smoother under the name of its method."""

    def register(method: Any) -> Any:
        Accessor.methods[method.__name__] = smoother
        return _public(method, smoother, smoother.__doc__, _RETURNS)

    return register


def table_method_for(
    smoother: type[Smoother],
) -> Callable[[Callable[Concatenate[Any, Settings], Any]], TableMethod[Settings]]:
    """Declare a further method with a smoother's settings. It gives a table, and has its own docstring."""
    return lambda method: _public(method, smoother, method.__doc__, "")


def _public(method: Any, smoother: type[Smoother], doc: str | None, returns: str) -> Any:
    head, *tail = re.split(
        r"(?m)^(?=(?:Returns|See Also|Notes|Examples)\n---)", inspect.cleandoc(doc or ""), maxsplit=1
    )
    doc = f"{head.rstrip()}\n\n{_SHARED}{returns}{''.join(tail)}"
    settings = inspect.signature(smoother).parameters.values()
    return with_options(slips.only_target_by_position(method), DEFAULTS, doc, settings)
