"""The rows of a batch in standard units, with indexes for any bandwidth or span, built on first use."""

import numpy as np

from ...batch import Batch, Floats, Ints
from .lattice import Column, to_columns
from .strips import Strips, cut_strips

W, Y = 0, 1
"""The places of the weights and of y in `Cloud.quantities`."""
NO_NOISE, VARIANCE, SQUARED_WEIGHTS = 0, 2, 3
"""What to find besides a value: its variance, or its summed squared weights. Each indexes `quantities`."""


class Cloud:
    """Every series must have some weight, and lie in the first turn of any period."""

    def __init__(self, batch: Batch, period: Floats | None = None) -> None:
        starts = batch.offsets[:-1]
        self.batch = batch
        self.period = np.full(batch.x.shape[1], np.inf) if period is None else period
        self.origin: Floats = np.minimum.reduceat(batch.x, starts)
        self.extent: Floats = np.maximum.reduceat(batch.x, starts) - self.origin
        self.heaviest: Floats = np.maximum.reduceat(batch.w, starts)
        w = batch.w / batch.per_row(self.heaviest)
        self.lightest: Floats = np.minimum.reduceat(np.where(w > 0, w, 1), starts)
        """The least weight above zero, as a share of the heaviest."""
        self.centre: Floats = batch.total(w * batch.y) / batch.total(w)
        noise = w * (batch.w / np.where(w > 0, batch.given_w, 1))
        self.quantities = [w, batch.y - batch.per_row(self.centre), noise, w * w]
        self._strips: Strips | None = None
        self._columns: dict[int, list[Column]] = {}

    def rows(self, series: int) -> slice:
        return slice(*self.batch.offsets[series : series + 2])

    def strips(self) -> Strips:
        self._strips = self._strips or cut_strips(self.batch, self.quantities, self.period)
        return self._strips

    def columns(self, series: int) -> list[Column]:
        if series not in self._columns:
            self._columns[series] = to_columns(self.batch.x[self.rows(series)])
        return self._columns[series]

    def unit(self, scale: Floats, series: int | Ints) -> Floats:
        """Return a length for the monomials in which neither the window nor the data are tiny."""
        extent = self.extent[series]
        return np.where(extent > 0, np.minimum(scale, extent), scale)
