"""Kernel regression over a latitude and a longitude, with a bandwidth in kilometres."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..base import Kind
from ..batch import Floats, Predictor
from .kernel import Kernel
from .surface.space import DEGREE, EARTH, Space

_DISTANCE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(km|m)\s*")


def kilometres(value: Any) -> float | None:
    """Read a distance such as "300km" or "500m"; return None for anything else."""
    match = _DISTANCE.fullmatch(value) if isinstance(value, str) else None
    return float(match[1]) / (1 if match[2] == "km" else 1000) if match else None


@dataclass(frozen=True, kw_only=True, repr=False)
class GreatCircleKernel(Kernel):
    """What a `Kernel` with a bandwidth such as "300km" becomes. Its bandwidth is a number of kilometres."""

    reports: ClassVar[Mapping[str, Kind]] = {"bandwidth_km": Kind.NUMBER}
    tile_rows = 1 << 20  # Enough steps of a map to share its windows.

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:
        super().check_request(predictors, derivative)
        names = [predictor.name for predictor in predictors]
        # Over Europe or Africa, the values alone could not show that the two were swapped.
        if len(names) != 2 or (_is_called(names[0], "lon(g|gitude)?") or _is_called(names[1], "lat(itude)?")):
            raise ValueError(
                "A bandwidth in kilometres needs two predictors, "
                f"a latitude and then a longitude, not {names}."
            )

    def space(self, predictors: Sequence[Predictor]) -> Space:
        return EARTH

    def halo_widths(self, nodes: Sequence[Floats], margin: float) -> list[float]:
        radius = super().halo_widths(nodes, margin)[0] / DEGREE
        poleward = np.abs(nodes[0]).max()
        if poleward + radius >= 90:
            return [radius, 360.0]
        sine = math.sin(math.radians(radius)) / math.cos(math.radians(poleward))
        return [radius, math.degrees(math.asin(sine))]


def on_the_earth(kernel: Kernel) -> Kernel:
    """Return the kernel in great-circle distances if its bandwidth is such a distance, and else as it is."""
    given = kernel.bandwidth if isinstance(kernel.bandwidth, tuple) else (kernel.bandwidth,)
    distances = set(map(kilometres, given))
    if distances == {None}:
        return kernel
    if len(distances) > 1:
        raise ValueError(
            f"A great-circle bandwidth is the same in all directions; got {given}. Give just one."
        )
    if kernel.period is not None and not (
        isinstance(kernel.period, Mapping) and [*kernel.period.values()] == [360]
    ):
        raise ValueError(
            "With a bandwidth in kilometres, the longitude wraps round already. Leave out period."
        )
    settings: dict[str, Any] = vars(kernel) | {"bandwidth": distances.pop(), "period": None}
    return GreatCircleKernel(**settings)


def _is_called(name: str, word: str) -> bool:
    return re.search(rf"(?<![a-z]){word}s?(?![a-z])", name.lower()) is not None
