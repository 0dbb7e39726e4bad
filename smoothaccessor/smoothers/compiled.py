"""The one way that a loop is compiled: serial, without the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from .cache import SOURCE_HASH

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    # NumPy's error model drops the test before each division, which would stop SIMD.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    function.__qualname__ += f"_{SOURCE_HASH}"  # numba names the cached files after it.
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return cast(Function, numba.njit(**options)(function))


def compiled(function: Function) -> Function:
    """Compile a loop that may fuse a multiplication with an addition, and is otherwise strict."""
    return _compile(function, fastmath={"contract"})


def compiled_sum(function: Function) -> Function:
    """Compile a loop whose sums may be taken in any order, so that they run in SIMD."""
    return _compile(function, fastmath={"contract", "reassoc", "nsz"})


def inlined(function: Function) -> Function:
    """Compile a small step into each loop that calls it."""
    return _compile(function, fastmath={"contract"}, inline="always")


def _subroutine(function: Function, fastmath: set[str]) -> Function:
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    return register_jitable(fastmath=fastmath, **options)(function)


def subroutine(function: Function) -> Function:
    """Like `compiled`, for what only compiled code calls. It may not allocate.

    With no entry from Python and no counting of references, it compiles sooner.
    """
    return _subroutine(function, {"contract"})


def subroutine_sum(function: Function) -> Function:
    """Like `subroutine`, with the freedom of `compiled_sum`."""
    return _subroutine(function, {"contract", "reassoc", "nsz"})
