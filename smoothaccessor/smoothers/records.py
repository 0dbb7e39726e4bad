"""Bases for the frozen dataclasses that hold arrays, and work things out on demand."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = TypeVar("Array", bound=NDArray[Any])
Value = TypeVar("Value")


def frozen(array: Array) -> Array:
    """Return a contiguous, read-only view."""
    flags = array.flags
    if flags.c_contiguous and not flags.writeable:
        return array
    view: Any = array.view() if flags.c_contiguous and array.ndim else np.ascontiguousarray(array).view()
    view.setflags(False)  # By keyword, `write` takes twice as long.
    return view


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = float) -> Any:
    """Return zeros that begin on a cache line, so that no SIMD vector straddles two."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % 64)


class cached_property(Generic[Value]):
    """A `cached_property` without the lock that, before Python 3.12, makes all instances take turns."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


class PicklesFields:
    """Pickles without what it has `cached_property`, so that its dask token never changes."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}


class Record(PicklesFields):
    """Also keeps its arrays contiguous and read-only, so that each loop compiles once."""

    def __post_init__(self) -> None:
        state = vars(self)
        for name, value in state.items():
            if isinstance(value, np.ndarray):
                state[name] = frozen(value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)  # In place, so that an array that was shared still is.
        vars(self).update(state)
