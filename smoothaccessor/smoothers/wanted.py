"""Points of which only some need a value."""

from dataclasses import dataclass

from .batch import Flags, Points


@dataclass(frozen=True, eq=False)
class WantedPoints(Points):
    """A fit may give NaN at the points that are not `wanted`. They are kept so that a grid stays whole."""

    wanted: Flags

    def of_series(self, chosen: Flags) -> "WantedPoints":
        kept = super().of_series(chosen)
        return WantedPoints(kept.x, kept.offsets, self.wanted[self.per_row(chosen)])
