"""The functions of one predictor from which terms are made, with coefficients that are independent a priori.

A penalty is a prior: its eigenvectors have variances in inverse proportion to its eigenvalues (Wood 2017).
The line, which no penalty on curvature restrains, has a variance of its own, so that a term can vanish (Marra
and Wood 2011). Arrays have a first axis for the designs, or one of length 1 if all designs agree.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..batch import Floats
from ..cycles import Cycle
from .basis import Shape
from .outline import Outline

_ONE = np.ones((1, 1, 1))


@dataclass(frozen=True, eq=False)
class Margin:
    shape: Shape
    predictor: int
    parameters: Floats
    transform: Floats
    """Maps coefficients to those of the columns that `basis` makes. No constant is among the functions."""
    priors: tuple[Floats, ...] = ()
    """For each variance, the share of it that each coefficient has. A fixed effect has none."""
    cycle: Cycle | None = None
    """If given, the input is the phase, in the unit of x."""

    def as_random(self) -> "Margin":
        """Give a fixed effect a variance, for use in an interaction."""
        if self.priors:
            return self
        transform = _contrasts(self.transform.shape[1]) if self.shape is Shape.LEVELS else self.transform
        return replace(self, transform=transform, priors=(np.ones((1, transform.shape[2])),))


CONSTANT = Margin(Shape.CONSTANT, 0, np.empty((1, 0)), _ONE)


def step(position: float, outline: Outline) -> Margin:
    is_inside = (outline.first < position) & (position <= outline.last)
    return Margin(Shape.STEP, 0, np.array([[position]]), _ONE * is_inside[:, None, None])


def line(predictor: int, outline: Outline) -> Margin:
    centre, span = outline.quantiles(np.array([0.5]))[:, 0], outline.last - outline.first
    return Margin(Shape.LINE, predictor, np.column_stack([centre, np.where(span > 0, span / 4, 1)]), _ONE)


def levels(predictor: int, outline: Outline, count: int) -> Margin:
    """Measure each level from the first that the series has."""
    designs = np.arange(outline.n_series)
    marks = np.full((outline.n_series, count), np.nan)
    marks[outline.per_row(designs), outline.x.astype(np.int64)] = 1
    transform = np.tile(np.eye(count), (outline.n_series, 1, 1))
    transform[designs, :, outline.first.astype(np.int64)] = 0
    return Margin(Shape.LEVELS, predictor, marks, transform)


def cyclic_spline(predictor: int, cycle: Cycle, segments: int) -> Margin:
    """On even knots the eigenvectors of the penalty are the harmonics."""
    index = np.arange(segments - 1)
    harmonics = index // 2 + 1
    angles = 2 * np.pi / segments * np.outer(np.arange(segments + 3), harmonics) - index % 2 * np.pi / 2
    knots = np.arange(-3, segments + 4) * cycle.length / segments
    variances = (segments / np.pi * np.sin(np.pi * harmonics / segments)) ** -4.0
    return Margin(
        Shape.SPLINE, predictor, knots[None], np.sqrt(2) * np.cos(angles)[None], (variances[None],), cycle
    )


def spline(predictor: int, outline: Outline, segments: int) -> Margin:
    """Cubic B-splines on quantiles of the distinct values. The first coefficient is that of the line."""
    shares = np.linspace(0, 1, segments + 1)
    knots = outline.quantiles(shares)
    varies = (np.diff(knots) > 0).all(axis=1)
    knots[~varies] = knots[~varies, :1] + np.maximum(np.abs(knots[~varies, :1]), 1) * shares
    knots = knots[:, np.arange(-3, segments + 4).clip(0, segments)]
    unit_knots = (knots - knots[:, :1]) / (knots[:, -1:] - knots[:, :1])
    # Evenly sampled series all have the same basis, whose eigenvectors are the main cost of a short one.
    is_new = np.append(True, np.abs(np.diff(unit_knots, axis=0)).max(axis=1) > 1e-14)
    transform, variances = (each[is_new.cumsum() - 1] for each in _eigenbasis(unit_knots[is_new]))
    of_line = np.outer(varies, np.arange(segments + 2) == 0).astype(float)
    of_bends = variances * (varies & (outline.counts > 2))[:, None]
    return Margin(Shape.SPLINE, predictor, knots, transform, (of_line, of_bends))


def _eigenbasis(knots: Floats) -> tuple[Floats, Floats]:
    """Return the line and the penalty's eigenvectors, about orthonormal over the data, and variances."""
    size = knots.shape[1] - 4
    ranks = np.arange(-3, size + 1).clip(0, size - 3)
    root_share = np.sqrt((ranks[4:] - ranks[:-4]) / (4 * (size - 3)))
    slopes = np.diff(np.diag(1 / root_share), axis=0) * (3 / (knots[:, 4:-1] - knots[:, 1:-4]))[:, :, None]
    # The trapezoid rule for the integral of the squared second derivative.
    weights = 2 / (knots[:, 4:-2] - knots[:, 2:-4]) * _stiffness(np.diff(knots[:, 3:-3]))
    bends = np.diff(slopes, axis=1) * np.sqrt(weights)[:, :, None]
    penalty = bends.swapaxes(1, 2) @ bends

    straight = (knots[:, 1:-3] + knots[:, 2:-2] + knots[:, 3:-1]) * root_share
    straight -= (straight * root_share).sum(axis=1, keepdims=True) * root_share
    straight /= np.linalg.norm(straight, axis=1, keepdims=True)
    # The constant and the line are known, and move to the top of the spectrum so as not to mix with the rest.
    null_space = np.outer(root_share, root_share) + straight[:, :, None] * straight[:, None, :]
    top = 2 * np.trace(penalty, axis1=1, axis2=2)[:, None]
    eigenvalues, vectors = np.linalg.eigh(penalty + top[:, :, None] * null_space)
    transform = np.concatenate([straight[:, :, None], vectors[:, :, :-2]], axis=2) / root_share[:, None]
    variances = np.zeros((len(knots), size - 1))
    variances[:, 1:] = 1 / np.maximum(eigenvalues[:, :-2], 1e-14 * top)
    return transform, variances


def _stiffness(widths: Floats) -> Floats:
    """Weigh the penalty at each knot by the cube of the trend in the segments' widths.

    A skewed predictor can then bend as readily among its crowded values as in its tail, and a symmetric one
    keeps the usual penalty. The outer segments, which one far value can stretch, are left out of the trend.
    """
    count = widths.shape[1]
    places = np.arange(1, count - 1) - (count - 1) / 2
    if len(places) < 2:
        return np.ones((1, count + 1))
    growth = (np.log(widths[:, 1:-1]) * places).sum(axis=1) / (places**2).sum()
    trend = np.exp(np.outer(growth, np.arange(count + 1) - count / 2))
    # A sparse tail on the crowded side must not become slacker than usual, or its slope would run wild.
    beside = widths[:, np.arange(-1, count + 1).clip(0, count - 1)] / np.median(widths, axis=1, keepdims=True)
    return np.maximum(trend, np.minimum((beside[:, 1:] + beside[:, :-1]) / 2, 1)) ** 3


def _contrasts(count: int) -> Floats:
    """Return orthogonal contrasts of the levels, with a mean square of 1."""
    return np.sqrt(2) * np.cos(np.pi / count * np.outer(np.arange(count) + 0.5, np.arange(1, count)))[None]
