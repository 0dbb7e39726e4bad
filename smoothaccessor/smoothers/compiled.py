"""The ways that a loop is compiled: serial, without the GIL, and cached on disk.

numba is slow to import and to set a function up, so neither happens before a loop is first needed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_FUSED = {"contract"}
_ANY_ORDER = {"contract", "reassoc", "nsz"}


def compiled(function: Function) -> Function:
    """Compile a loop that may fuse a multiplication with an addition, and is otherwise strict."""
    return cast(Function, _Loop(function, fastmath=_FUSED, _nrt=True))


def compiled_sum(function: Function) -> Function:
    """Compile a loop whose sums may be taken in any order, so that they run in SIMD."""
    return cast(Function, _Loop(function, fastmath=_ANY_ORDER, _nrt=True))


def subroutine(function: Function) -> Function:
    """Like `compiled`, for a part of other loops. It may not allocate, and so compiles sooner."""
    return cast(Function, _Subroutine(function, fastmath=_FUSED, _nrt=False))


def subroutine_sum(function: Function) -> Function:
    """Like `subroutine`, with the freedom of `compiled_sum`."""
    return cast(Function, _Subroutine(function, fastmath=_ANY_ORDER, _nrt=False))


def formula(function: Function) -> Function:
    """Like `subroutine`, for a small step that is inlined into each caller."""
    return cast(Function, _Subroutine(function, fastmath={"contract", "nsz"}, _nrt=False, forceinline=True))


def instruction(name: str) -> Any:
    """Give compiled code the instruction of this name in `simd`."""
    return _Instruction(name)


class _Subroutine:
    """Compiled code calls this by the type that it declares to numba. Python runs it uncompiled."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        # NumPy's error model drops the test before each division, which would stop SIMD.
        self.function, self.options = function, {"error_model": "numpy", "no_cfunc_wrapper": True, **options}

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @cached_property
    def _numba_type_(self) -> Any:
        from .compiler import callee_type

        return callee_type(self.function, self.options)


class _Loop(_Subroutine):
    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    @cached_property
    def _dispatcher(self) -> Callable[..., Any]:
        from .compiler import dispatcher

        return dispatcher(self.function, self.options)


@dataclass(eq=False)
class _Instruction:
    name: str

    @cached_property
    def _numba_type_(self) -> Any:
        from . import simd
        from .compiler import intrinsic_type

        return intrinsic_type(getattr(simd, self.name))
