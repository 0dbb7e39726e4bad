"""Ways of putting models and tasks into a graph, under keys that read well and never change."""

from collections.abc import Callable
from typing import Any

import dask
from dask.base import tokenize
from dask.delayed import Delayed

from ..smoothers.threads import spans

_MAX_CHUNKS = 10**6


def shared(model: Any) -> Delayed:
    """Make a model one key of the graph, so that it goes once to each worker, and not with each task."""
    return dask.delayed(model, name=f"smooth-model-{tokenize(model)}", traverse=False)


def task(function: Callable[..., Any], name: str) -> Callable[..., Delayed]:
    """Delay a function under a name that reads well on the dashboard, with a deterministic key."""

    def call(*arguments: Any) -> Delayed:
        key = f"{name}-{tokenize(function, *arguments)}"
        return dask.delayed(function, name=name, pure=True)(*arguments, dask_key_name=key)

    return call


def runs_of(size: int, chunks: int) -> list[slice]:
    """Cut query points into chunks: at least one, so that an empty result has its columns."""
    if size > _MAX_CHUNKS * chunks:
        raise ValueError(
            f"at asks for {size:.3g} points, or {size / chunks:.3g} chunks at chunks={chunks}: too many for "
            "a graph that fits in memory. Ask for fewer points, or for larger chunks."
        )
    return spans(size, chunks) or [slice(0, 0)]
