"""Hand the functions of `compiled` to numba.

Left to itself, numba optimises a callee and makes machine code of it, and then does both again within each
caller. It also compiles a callee anew for each literal argument, or for each caller's options. Here a callee
is translated once for each signature, and only the loop that Python calls is finished.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags, compile_extra
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from .cache import SOURCE_HASH

_NEEDLESS_PASSES = {
    "with_lifting",
    "inline_closure_likes",
    "rewrite_semantic_constants",
    "make_function_op_code_to_jit_function",
    "inline_inlinables",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "nopython_rewrites",
}
"""They serve what a plain loop does not have: contexts, closures, literal types and array expressions."""


def dispatcher(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    """Return the function as Python calls it."""
    function.__qualname__ = f"{function.__name__}_{SOURCE_HASH}"  # numba names the cached files after it.
    options = {"nogil": True, "pipeline_class": _PlainLoopCompiler, **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return numba.njit(**options)(function)


def callee_type(function: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    """Return the type by which compiled code calls the function."""
    typing, target = cpu_target.typing_context, cpu_target.target_context
    only_linked = {"nopython": True, "no_cpython_wrapper": True, "forceinline": False}
    flags = cpu_target.options.parse_as_flags(Flags(), {**only_linked, **options})
    flags.no_compile = True

    @cache
    def translate(*types: Any) -> Any:
        library = _UnfinishedLibrary(target.codegen(), function.__name__)
        return compile_extra(typing, target, function, types, None, flags, {}, library, _PlainLoopCompiler)

    def define(_: Any, *types: Any) -> Any:
        callee = translate(*types)

        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([callee.library])
            return context.call_internal(builder, callee.fndesc, signature, values)

        return callee.signature, call

    own = inspect.signature(function)
    context = inspect.Parameter("_", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(define)["__signature__"] = own.replace(parameters=[context, *own.parameters.values()])
    return intrinsic_type(define)


def intrinsic_type(define: Callable[..., Any]) -> Any:
    """Return the type of a function that is defined by the code that it generates."""
    defined = intrinsic(define)
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(defined)


class _PlainLoopCompiler(Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]


class _UnfinishedLibrary(JITCodeLibrary):
    """Code that is only ever linked into its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
