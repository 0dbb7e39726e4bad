"""The chunks of the arrays of a lazy cube."""

from typing import Any

import dask
import dask.array as da
from dask.utils import parse_bytes

from ..containers.blocks import Chunks


def chunk_bytes() -> int:
    return parse_bytes(dask.config.get("array.chunk-size"))


def chunked_like(array: Any, chunks: Chunks) -> da.Array:
    """Give an array these chunks, except along the axes where it is broadcast."""
    wanted = tuple(
        sizes if size == sum(sizes) else (size,) for size, sizes in zip(array.shape, chunks, strict=True)
    )
    return array.rechunk(wanted) if isinstance(array, da.Array) else da.from_array(array, wanted)
