"""The warning that all of a call's query points lie outside the data."""

import warnings
from contextvars import ContextVar

from ..smoothers.base import Smoother
from ..smoothers.batch import Batch, Points
from .extrapolation import cover
from .query import Query

_were_outside: ContextVar[list[bool] | None] = ContextVar("were_outside", default=None)


def lie_outside(smoother: Smoother, batch: Batch, points: Points, query: Query) -> bool:
    """Say whether every point of the series that have data is blank for lying beyond them, by default."""
    if query.extrapolate is not None or query.kind in ("residuals", "score") or smoother.causal:
        return False
    outside = cover(smoother, batch, points, Query()).unsupported
    has_data = points.per_row(batch.total(batch.w) > 0)
    return not has_data.any() or (outside is not None and bool(outside[has_data].all()))


def note_outside(are_outside: bool) -> None:
    if (notes := _were_outside.get()) is not None:
        notes.append(are_outside)


class warning_if_all_outside:
    """Warn once if all that a call asks for lies outside the data. Its result would puzzle."""

    def __enter__(self) -> None:
        self.notes: list[bool] = []
        self.token = _were_outside.set(self.notes)

    def __exit__(self, fault: object, *details: object) -> None:
        _were_outside.reset(self.token)
        if fault is None and self.notes and all(self.notes):
            warnings.warn(
                "Every point of at= lies outside the range of the data, so the result is all NaN. Pass "
                "extrapolate=True to continue the curve, or extrapolate='nearest' to hold its last value.",
                stacklevel=3,
            )
