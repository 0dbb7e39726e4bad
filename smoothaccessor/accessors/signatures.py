"""Give each accessor method the documentation of its smoother, and a signature that lists every option."""

import inspect
from collections.abc import Callable

from ..options import DATA_HELP, DEFAULTS, QUERY_HELP
from ..smoothers.base import Smoother
from ..smoothers.compiled import Function
from .core import Accessor

_SHARED = f"Other Parameters\n----------------\n{DATA_HELP}{QUERY_HELP}\n"
_EXAMPLES = "Examples\n--------\n"


def method_for(smoother: type[Smoother]) -> Callable[[Function], Function]:
    def register(method: Function) -> Function:
        Accessor.methods[method.__name__] = smoother
        settings, heading, examples = inspect.cleandoc(smoother.__doc__ or "").partition(_EXAMPLES)
        method.__doc__ = f"{settings.rstrip()}\n\n{_SHARED}{heading}{examples}"
        signature = inspect.signature(method)
        *own, rest = signature.parameters.values()
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value)
            for name, value in DEFAULTS.items()
        ]
        method.__signature__ = signature.replace(parameters=[*own, *shared, rest])  # type: ignore[attr-defined]
        return method

    return register
