"""An axis turns one predictor's labels into floats, and settings along it into the same unit."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..smoothers.batch import Floats, Ints, Predictor, frozen
from ..smoothers.compiled import compiled
from ..smoothers.cycles import Cycle
from ..smoothers.settings import is_number
from .values import as_numbers, holds_numbers, uncoded

MISSING_TICK = np.iinfo(np.int64).min


@dataclass(frozen=True, eq=False)
class Axis(ABC):
    name: Hashable

    def predictor(self, unnamed: str) -> Predictor:
        return Predictor(unnamed if self.name is None else str(self.name))

    @abstractmethod
    def encode(self, values: pd.Index, role: str = "x") -> Floats:
        """Return the labels as floats, NaN where missing. `role` names the argument that they came from."""

    def ends(self, values: pd.Index) -> pd.Index:
        """Return the least and the greatest finite label, if there is any."""
        known = np.flatnonzero(np.isfinite(x := self.encode(values)))
        return values[known[[x[known].argmin(), x[known].argmax()]] if len(known) else []]

    def own_origins(self, first: Floats, last: Floats) -> Ints | None:
        """Return an origin for each series with these ends, if the shared one is too far to resolve some."""
        return None

    def encode_from(self, origins: Ints, values: pd.Index, role: str) -> Floats:
        """Like `encode`, with one of `own_origins` for each label."""
        raise NotImplementedError

    def counted_from(self, origin: int) -> Self:
        changes: dict[str, Any] = {"origin": origin}
        return replace(self, **changes)

    def conform(self, values: pd.Index) -> pd.Index:
        """Return labels in x's own dtype and zone, where nothing is lost by that."""
        return values

    def show_positions(self, x: Floats) -> Any:
        """Return the floats as numbers or times, which are missing where they are NaN."""
        return self.decode(x)

    def decode(self, x: Floats) -> Any:
        """Return about the labels that the floats stand for, for drawing."""
        return x

    def length(self, name: str, value: Any) -> float:
        if not is_number(value):
            raise TypeError(
                f"{name}={value!r} must be a number, because x is not a time. If x holds dates, convert "
                "it with pd.to_datetime; if the times are in a column, name it with x=."
            )
        return float(value)

    def lengths(self, name: str, values: NDArray[Any]) -> Floats:
        """Read a length for each series. A missing one gives NaN."""
        codes, distinct = pd.factorize(values.ravel())
        lengths = np.array([*(self.length(name, each) for each in distinct), np.nan])
        return lengths[codes].reshape(values.shape)

    def cycle(self, name: str, value: Any) -> Cycle:
        return Cycle(self.length(name, value), f"{value:g}" if is_number(value) else str(value))

    def show_lengths(self, lengths: Floats) -> NDArray[Any]:
        return lengths

    def is_anchored(self, rule: Any) -> bool:
        """Say whether a frequency gives the same labels wherever the input starts."""
        return False

    def origin_note(self) -> dict[str, Any]:
        """Say what the variable in a table of terms stands for, unless it is x itself."""
        return {}


@dataclass(frozen=True, eq=False)
class RuledAxis(Axis):
    """An axis on which a grid can be laid. Grids are worked out in exact NumPy values, here called marks."""

    @abstractmethod
    def marks(self, values: pd.Index, role: str) -> NDArray[Any]: ...

    @abstractmethod
    def labels(self, marks: NDArray[Any]) -> pd.Index: ...

    @abstractmethod
    def step(self, value: Any) -> Any:
        """Return a length as something to add to marks."""


@dataclass(frozen=True, eq=False)
class NumberAxis(RuledAxis):
    dtype: Any
    origin: int = 0
    """Subtracted from integers too large for a float to tell apart."""

    def predictor(self, unnamed: str) -> Predictor:
        plain = super().predictor(unnamed)
        is_single = self.dtype.kind == "f" and self.dtype.itemsize == 4
        return replace(plain, rounding=2.0**-24) if is_single else plain

    def encode(self, values: pd.Index, role: str = "x") -> Floats:
        if not self.origin:
            return as_numbers(values, role).astype(np.float64, copy=False)
        if values.dtype.kind not in "iu":
            return as_numbers(values, role) - float(self.origin)
        if values.dtype.kind == "u":
            wrapped = values.to_numpy(np.uint64, na_value=0) - np.uint64(self.origin)
            return np.where(values.isna(), np.nan, wrapped.view(np.int64))
        return distances(values.to_numpy(np.int64, na_value=MISSING_TICK), self.origin, 1.0)

    def own_origins(self, first: Floats, last: Floats) -> Ints | None:
        is_far = np.abs(first) > 2.0**52
        if self.dtype.kind not in "iu" or not is_far.any() or last.max() + self.origin >= 2.0**63:
            return None
        return np.where(is_far, (first + self.origin).astype(np.int64), self.origin)

    def encode_from(self, origins: Ints, values: pd.Index, role: str) -> Floats:
        if values.dtype.kind not in "iu":
            return as_numbers(values, role) - origins.astype(float)
        whole = values.to_numpy(np.int64, na_value=0)
        x = ((whole >> 32) - (origins >> 32)) * 2.0**32 + ((whole & 0xFFFFFFFF) - (origins & 0xFFFFFFFF))
        return np.where(values.isna(), np.nan, x)

    def conform(self, values: pd.Index) -> pd.Index:
        is_whole = values.dtype.kind in "iu" and not values.hasnans  # As floats, large ones would round.
        numbers = values.to_numpy() if is_whole else as_numbers(values, "at")
        with np.errstate(all="ignore"):
            own = numbers.astype(getattr(self.dtype, "numpy_dtype", self.dtype))
        return pd.Index(own, dtype=self.dtype) if np.array_equal(own, numbers, equal_nan=True) else values

    def decode(self, x: Floats) -> Floats:
        return x + self.origin

    def origin_note(self) -> dict[str, Any]:
        return {"origin": self.origin} if self.origin else {}

    def marks(self, values: pd.Index, role: str) -> NDArray[Any]:
        if values.dtype.kind in "iu" and self.dtype.kind in "iu":
            return values.to_numpy(np.int64)
        return as_numbers(values, role).astype(np.float64)

    def labels(self, marks: NDArray[Any]) -> pd.Index:
        return pd.Index(marks, dtype=self.dtype if marks.dtype.kind == self.dtype.kind else None, copy=False)

    def step(self, value: Any) -> Any:
        step = self.length("step", value)
        return np.int64(value) if step.is_integer() and self.dtype.kind in "iu" else np.float64(step)


@dataclass(frozen=True, eq=False)
class FactorAxis(Axis):
    levels: pd.Index

    def predictor(self, unnamed: str) -> Predictor:
        return Predictor(super().predictor(unnamed).name, tuple(self.levels.tolist()))

    def encode(self, values: pd.Index, role: str = "x") -> Floats:
        codes, distinct = values.factorize()
        found = self.levels.get_indexer(uncoded(distinct).astype(object))
        return np.append(np.where(found < 0, np.nan, found), np.nan)[codes]

    def decode(self, x: Floats) -> Any:
        return self.levels.take(x.astype(np.intp)).astype(str)


def number_axis(values: pd.Index, as_given: bool) -> NumberAxis:
    assert holds_numbers(values)
    dtype = values.dtype if values.dtype.kind in "fiu" else np.dtype(np.float64)
    minimum = values.min() if dtype.kind in "iu" and not as_given else np.nan
    is_far = pd.notna(minimum) and abs(int(minimum)) > 1 << 52
    return NumberAxis(values.name, dtype, int(minimum) if is_far else 0)


def distances(ticks: Ints, origin: int, ticks_per_unit: float) -> Floats:
    """Return `(ticks - origin) / ticks_per_unit`, with no overflow and no rounding before the subtraction."""
    result = np.empty(len(ticks))
    _subtract_in_halves(frozen(ticks), origin >> 32, origin & 0xFFFFFFFF, ticks_per_unit, result)
    return result


@compiled
def _subtract_in_halves(
    ticks: Ints, origin_high: int, origin_low: int, per_unit: float, result: Floats
) -> None:
    for row in range(len(ticks)):
        high, low = (ticks[row] >> 32) - origin_high, (ticks[row] & 0xFFFFFFFF) - origin_low
        result[row] = np.nan if ticks[row] == MISSING_TICK else (high * 4294967296.0 + low) / per_unit
