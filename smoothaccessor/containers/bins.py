"""The bins of time of a `pd.Grouper` with a frequency, in a form that finds them again in other rows."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

_HOUR = 3600 * 10**9


@dataclass(frozen=True, eq=False)
class Bins:
    name: Hashable
    """The column or level that holds the times."""
    freq: Any
    options: dict[str, Any]
    ends: pd.Series | None = None
    """The labels of the first and last time that were binned, by those times. They hold the bins in place."""

    @classmethod
    def of(cls, grouper: pd.Grouper, name: Hashable) -> Self:
        options = ("closed", "label", "origin", "offset", "convention")
        return cls(name, grouper.freq, {option: getattr(grouper, option) for option in options})

    def depend_on_the_data(self, dtype: Any) -> bool:
        """Say whether other rows of this dtype could put the edges elsewhere."""
        origin = self.options["origin"]
        if dtype.kind == "m" or origin in ("start", "end", "end_day"):
            return True
        if not isinstance(self.freq, pd.offsets.Tick) or isinstance(self.freq, pd.offsets.Day):
            return self.freq.n != 1
        if isinstance(dtype, pd.PeriodDtype):
            return self.freq.n != 1
        # They start at a midnight, which daylight saving can move by an hour.
        is_naive = isinstance(dtype, np.dtype)
        return origin == "start_day" and _HOUR * (24 if is_naive else 1) % self.freq.nanos > 0

    def labels(self, times: pd.Index) -> tuple[pd.Index, Self]:
        """Return the label of each time's bin, and bins that stay where these are."""
        if self.ends is None:
            labels = self._labels(times)
            if not self.depend_on_the_data(times.dtype) or times.isna().all():
                return labels, self
            ends = [times.argmin(), times.argmax()]
            return labels, replace(self, ends=pd.Series(labels[ends], times[ends]))
        if times.dtype != self.ends.index.dtype and getattr(times, "tz", None) is not None:
            times = times.tz_convert(self.ends.index.tz)
        labels = self._labels(self.ends.index.append(times))
        if (labels[:2] != self.ends.array).any():
            raise ValueError(
                f"The bins of {self.freq.freqstr!r} in by start with the data, and these rows reach beyond "
                "them. Add the bins as a column to both frames, and give by that column's name."
            )
        return labels[2:].rename(times.name), self

    def _labels(self, times: pd.Index) -> pd.Index:
        codes, distinct = times.factorize(sort=True)
        sizes = pd.Series(0, distinct).groupby(pd.Grouper(freq=self.freq, **self.options)).size()
        bins = np.append(np.arange(len(sizes)).repeat(sizes.to_numpy()), -1)[codes]
        return pd.Index(sizes.index.array.take(bins, allow_fill=True), name=times.name)
