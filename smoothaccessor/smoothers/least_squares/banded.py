"""Banded least squares by Givens rotations without square roots (Gentleman 1973).

Each equation asks that a few consecutive coefficients, combined by its entries, meet a target. Rotations
reduce the weighted sum of squared residuals to

    sum over j of pivot[j] * (upper[j] . c[j : j + width] - target[j])**2 + rss,    upper[j, 0] = 1.

The normal equations are never formed, so an equation 1e18 times as heavy as the rest does not drown them.
The coefficients of all series are numbered in one sequence; series `s` owns `columns[s]:columns[s + 1]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..batch import Flags, Floats, Ints, frozen
from ..compiled import compiled
from ..givens import rotate
from ..records import Record


@dataclass(frozen=True, eq=False)
class Equations(Record):
    """Weighted equations in any order. Entries beyond a series' last coefficient are zero."""

    entries: Floats
    first: Ints
    """The coefficient that the first entry of each equation multiplies."""
    weight: Floats
    target: Floats

    @classmethod
    def stack(cls, parts: Sequence["Equations"]) -> "Equations":
        if len(parts) == 1:
            return parts[0]
        first = np.concatenate([part.first for part in parts])
        entries, start = np.zeros((len(first), max(part.entries.shape[1] for part in parts))), 0
        for part in parts:
            count, width = part.entries.shape
            entries[start : start + count, :width] = part.entries
            start += count
        weight = np.concatenate([part.weight for part in parts])
        return cls(entries, first, weight, np.concatenate([part.target for part in parts]))

    @property
    def arrays(self) -> tuple[Floats, Ints, Floats, Floats]:
        return self.entries, self.first, self.weight, self.target

    def order(self, columns: Ints) -> tuple[Ints, Ints]:
        """Return the order of elimination that keeps to the band, and where in it each series starts."""
        order = self.first.argsort(kind="stable")
        return order, self.first[order].searchsorted(columns)

    def take(self, chosen: Ints) -> "Equations":
        return Equations(self.entries[chosen], self.first[chosen], self.weight[chosen], self.target[chosen])

    def series(self, columns: Ints) -> Ints:
        """Return the series of each equation."""
        return np.arange(len(columns) - 1).repeat(np.diff(columns))[self.first]

    def reweighted(self, factor: Floats | float) -> "Equations":
        return replace(self, weight=self.weight * factor)

    def applied_to(self, coefficients: Floats) -> Floats:
        """Return the left side of each equation."""
        touched = self.first[:, None] + np.arange(self.entries.shape[1])
        return np.einsum("ij,ij->i", self.entries, coefficients.take(touched, mode="clip"))


@dataclass(frozen=True, eq=False)
class Factor(Record):
    """The triangular form of each series' equations."""

    columns: Ints
    upper: Floats
    pivot: Floats
    target: Floats
    rss: Floats
    """Per series, the least weighted sum of squares, penalties included."""

    def equations(self) -> Equations:
        return Equations(self.upper, np.arange(len(self.pivot)), self.pivot, self.target)

    def joined(self, further: Equations, same_design: Flags | None = None) -> "Factor":
        """Add equations, such as a penalty."""
        return factorise(Equations.stack([self.equations(), further]), self.columns, self.rss, same_design)

    def solve(self, target: Floats | None = None) -> Floats:
        """Return the coefficients that minimise the sum of squares, or those that meet other targets."""
        coefficients = (self.target if target is None else target).copy()
        _substitute_backwards(self.upper, self.columns, coefficients)
        return frozen(coefficients)


def factorise(
    equations: Equations,
    columns: Ints,
    rss: Floats,
    same_design: Flags | None = None,
    ridge: Floats | None = None,
) -> Factor:
    """Triangularise equations, and add what they cannot meet to `rss`.

    A series marked `same_design` differs from the one before in its targets alone, and reuses its rotations.
    `ridge` is the weight of a further equation for each coefficient, that it be zero.
    """
    width, (order, offsets) = equations.entries.shape[1], equations.order(columns)
    upper, target, rss = np.zeros((columns[-1], width)), np.zeros(columns[-1]), rss.copy()
    upper[:, 0] = 1
    pivot = np.zeros(columns[-1]) if ridge is None else ridge.copy()
    same_design = frozen(np.zeros(len(rss), bool)) if same_design is None else same_design
    _triangularise(*equations.arrays, order, offsets, columns, same_design, upper, pivot, target, rss)
    return Factor(columns, upper, pivot, target, rss)


@compiled
def _triangularise(
    entries: Floats,
    first: Ints,
    weights: Floats,
    targets: Floats,
    order: Ints,
    offsets: Ints,
    columns: Ints,
    same_design: Flags,
    upper: Floats,
    pivot: Floats,
    rotated_targets: Floats,
    rss: Floats,
) -> None:
    width, maximum = entries.shape[1], 0
    for series in range(len(rss)):
        maximum = max(maximum, offsets[series + 1] - offsets[series])
    remainder, leftover_weight, rotations = np.empty(width), np.empty(maximum), np.empty((maximum, width, 3))
    for series in range(len(rss)):
        start, end = columns[series], columns[series + 1]
        own = order[offsets[series] : offsets[series + 1]]
        if same_design[series]:
            for column in range(start, end):
                pivot[column] = pivot[column - (end - start)]
                for place in range(width):
                    upper[column, place] = upper[column - (end - start), place]
        else:
            for step, equation in enumerate(own):
                weight, n_entries = weights[equation], min(width, end - first[equation])
                for place in range(n_entries):
                    remainder[place] = entries[equation, place]
                for place in range(n_entries):
                    column, lead = first[equation] + place, remainder[place]
                    cosine, sine = 1.0, 0.0
                    if weight * lead * lead > 1e-290:
                        pivot[column], cosine, sine = rotate(pivot[column], weight, lead)
                        weight *= cosine
                        for later in range(1, n_entries - place):
                            entry, held = remainder[place + later], upper[column, later]
                            remainder[place + later] = entry - lead * held
                            upper[column, later] = cosine * held + sine * entry
                    else:
                        lead = 0.0
                    rotations[step, place, 0] = lead
                    rotations[step, place, 1] = cosine
                    rotations[step, place, 2] = sine
                leftover_weight[step] = weight
        for step, equation in enumerate(own):
            target = targets[equation]
            for place in range(min(width, end - first[equation])):
                column = first[equation] + place
                held = rotated_targets[column]
                cosine, sine = rotations[step, place, 1], rotations[step, place, 2]
                rotated_targets[column] = cosine * held + sine * target
                target -= rotations[step, place, 0] * held
            rss[series] += leftover_weight[step] * target * target


@compiled
def _substitute_backwards(upper: Floats, columns: Ints, values: Floats) -> None:
    for series in range(len(columns) - 1):
        end = columns[series + 1]
        for column in range(end - 1, columns[series] - 1, -1):
            value = values[column]
            for later in range(1, min(upper.shape[1], end - column)):
                value -= upper[column, later] * values[column + later]
            values[column] = value
