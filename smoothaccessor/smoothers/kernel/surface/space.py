"""Where several predictors put their rows: in a box, of which some sides may wrap round, or on the Earth."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ...batch import Batch, Floats, Ints, Points
from ...cycles import Cycle
from ...neighbours import nearest_rows

EARTH_RADIUS = 6371.0
"""The mean radius, in kilometres."""
DEGREE = EARTH_RADIUS * math.pi / 180

AnyPoints = TypeVar("AnyPoints", bound=Points)


@dataclass(frozen=True)
class Space:
    cycles: tuple[Cycle | None, ...]
    """Each predictor's period, if it has one."""
    is_earth: bool = False
    """Whether the predictors are a latitude and a longitude, in degrees, and lengths are kilometres."""

    @property
    def period(self) -> Floats:
        return np.array([math.inf if cycle is None else float(cycle) for cycle in self.cycles])

    def fold_values(self, values: Floats, predictor: int) -> Floats:
        """Bring the values of a predictor that has a period into its first turn."""
        if (cycle := self.cycles[predictor]) is None:
            return values
        # The remainder of a tiny negative number rounds to the period itself.
        return cycle.uniform(values) % cycle.length % cycle.length

    def fold(self, points: AnyPoints) -> AnyPoints:
        if not any(self.cycles):
            return points
        if self.is_earth:
            check_latitudes(points.x[:, 0])
        columns = [self.fold_values(values, number) for number, values in enumerate(points.x.T)]
        return replace(points, x=np.column_stack(columns))

    def nearest_rows(self, batch: Batch, points: Points) -> tuple[Floats, Ints]:
        """Return the distance from each point to its series' nearest observation, and that row."""
        batch, points = self.fold(batch), self.fold(points)
        if self.is_earth:
            rows_in_space = replace(batch, x=unit_vectors(batch.x).T)
            chords, rows = nearest_rows(rows_in_space, Points(unit_vectors(points.x).T, points.offsets))
            arcs = 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / 2, 1))
            return np.where(np.isinf(chords), np.inf, arcs), rows
        # A point is also looked for one turn away, beyond the nearer end of each period.
        images = points.x[:, None]
        for predictor, period in enumerate(self.period):
            if period < math.inf:
                turned = images.copy()
                turned[..., predictor] += np.where(images[..., predictor] < period / 2, period, -period)
                images = np.concatenate([images, turned], axis=1)
        count = images.shape[1]
        distances, rows = nearest_rows(
            batch, Points(images.reshape(-1, images.shape[2]), points.offsets * count)
        )
        nearest = distances.reshape(-1, count).argmin(axis=1) + count * np.arange(len(images))
        return distances[nearest], rows[nearest]


EARTH = Space((None, Cycle(360.0, "360")), is_earth=True)


def check_latitudes(degrees: Floats) -> None:
    if len(beyond := degrees[np.abs(degrees) > 90.001]):
        raise ValueError(
            f"A bandwidth in kilometres needs a latitude and then a longitude, in degrees, but the first "
            f"predictor reaches {beyond[0]:g}. Name the latitude first; on a projected grid, give the "
            "bandwidth as a number."
        )


def unit_vectors(x: Floats) -> Floats:
    """Return the three Cartesian coordinates, as rows, of points on the unit sphere."""
    latitude, longitude = np.radians(x.T)
    return np.array(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
