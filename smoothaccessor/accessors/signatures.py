"""Give each accessor method the documentation of its smoother, and a signature that lists every option."""

import inspect
import re
from collections.abc import Callable

from ..options import DATA_HELP, DEFAULTS, QUERY_HELP, with_options
from ..smoothers.base import Smoother
from ..smoothers.compiled import Function
from .core import Accessor

_SHARED = f"Other Parameters\n----------------\n{DATA_HELP}{QUERY_HELP}\n"
_RETURNS = """\
Returns
-------
Series, DataFrame, DataArray, Dataset or dask frame
    The fit, labelled as the input or `at` is. A dask frame keeps its columns, and gains `<y>_fit`.

"""


def method_for(smoother: type[Smoother]) -> Callable[[Function], Function]:
    """Register a smoother under the name of its method. A method's own docstring replaces the smoother's."""

    def register(method: Function) -> Function:
        if method.__doc__ is None:
            Accessor.methods[method.__name__] = smoother
        doc = inspect.cleandoc(method.__doc__ or smoother.__doc__ or "")
        head, *tail = re.split(r"(?m)^(?=(?:Returns|See Also|Notes|Examples)\n---)", doc, maxsplit=1)
        returns = "" if method.__doc__ else _RETURNS
        return with_options(method, DEFAULTS, f"{head.rstrip()}\n\n{_SHARED}{returns}{''.join(tail)}")

    return register
