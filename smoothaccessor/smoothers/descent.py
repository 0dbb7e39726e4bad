"""The search for a smoothness with several coordinates, for all the series of a batch at once.

Points spread evenly through the box find the basins. A descent starts in each of the best few, and the winner
is followed to its floor. Coordinates are logarithmic, which makes the search blind to the units of x.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .batch import Floats

Score = Callable[[Floats], Floats]
"""Maps a point for each series to a score for each. NaN marks a point as unusable."""

SAMPLES_PER_AXIS, DIAGONAL_SAMPLES, STARTS = 24, 12, 3
FIRST_STEP, ROUGH_STEP, FINE_STEP = 0.6, 0.2, 0.02
MAX_MOVES = 40


class Walker(NamedTuple):
    point: Floats
    score: Floats
    step: Floats


def count_scores(n_axes: int) -> int:
    """Say about how many scores a search takes."""
    return DIAGONAL_SAMPLES + n_axes * SAMPLES_PER_AXIS + 6 * (n_axes + 1) * (n_axes + 2)


def minimise_in_box(score: Score, lower: Floats, upper: Floats, guide: Score | None = None) -> Floats:
    """Return each series' best point. Of equal scores the highest corner, the smoothest, wins.

    A `guide` is a quick estimate of the score. It finds the basins, and the score picks one and its floor.
    """
    score, rough = _usable(score), _usable(guide or score)
    series = np.arange(len(lower))
    points = lower + _spread_evenly(lower.shape[1])[:, None] * (upper - lower)
    scores = np.array([rough(point) for point in points])
    walkers, open_scores = [], scores.copy()
    for _ in range(STARTS):
        best = open_scores.argmin(axis=0)
        start = Walker(points[best, series], scores[best, series], np.full(len(series), FIRST_STEP))
        walkers.append(_descend(rough, start, lower, upper, ROUGH_STEP if guide is None else 2 * ROUGH_STEP))
        for visited in (start.point, walkers[-1].point):
            open_scores[np.abs(points - visited).max(axis=2) < 2 * FIRST_STEP] = np.inf
    if guide is not None:
        ends = [upper, *(walker.point for walker in walkers)]
        walkers = [Walker(end, score(end), np.full(len(series), FIRST_STEP / 2)) for end in ends]
    best = np.argmin([walker.score for walker in walkers], axis=0)
    winner = Walker(*(np.array(each)[best, series] for each in zip(*walkers, strict=True)))
    return _descend(score, winner, lower, upper, FINE_STEP).point


def _usable(score: Score) -> Score:
    return lambda point: np.fmin(score(point), np.inf)


def _spread_evenly(n_axes: int) -> Floats:
    """Return the unit cube's diagonal from the top down, then an additive sequence of low discrepancy."""
    root = 2.0
    for _ in range(30):  # Towards the root of r^(d + 1) = r + 1, which generalises the golden ratio.
        root = (1 + root) ** (1 / (n_axes + 1))
    sequence = (
        0.5 + np.outer(np.arange(1, SAMPLES_PER_AXIS * n_axes + 1), root ** -np.arange(1.0, n_axes + 1))
    ) % 1
    return np.concatenate([np.linspace(np.ones(n_axes), 0, DIAGONAL_SAMPLES), sequence])


def _descend(score: Score, walker: Walker, lower: Floats, upper: Floats, last_step: float) -> Walker:
    """Move to the best of the neighbours and the floor of the bowl through them; slow down once near."""
    point, lowest, step = walker
    series, axes = np.arange(len(point)), np.eye(point.shape[1])
    first, second = np.triu_indices(len(axes), 1)
    directions = np.concatenate([-axes, axes, axes[first] + axes[second]])
    for _ in range(MAX_MOVES):
        moving = step > last_step
        if not moving.any():
            break
        tried = np.clip(point + directions[:, None] * step[:, None], lower, upper)
        scores = np.array([lowest if (each == point).all() else score(each) for each in tried])
        floor = np.clip(point + _newton_move(scores.T, lowest, len(axes)) * step[:, None], lower, upper)
        tried, scores = np.array([point, floor, *tried]), np.array([lowest, score(floor), *scores])
        best = scores.argmin(axis=0) * moving
        went_far = np.abs(tried[best, series] - point).max(axis=1) > 0.75 * step
        point, lowest = tried[best, series], scores[best, series]
        step = np.where(went_far | ~moving, step, 0.35 * step)
    return Walker(point, lowest, step)


def _newton_move(around: Floats, centre: Floats, n_axes: int) -> Floats:
    """Return the way downhill, in steps: to the floor of the quadratic, and two steps where it has none."""
    known = np.isfinite(around) & np.isfinite(centre[:, None])
    rises = np.subtract(around, centre[:, None], out=np.zeros(around.shape), where=known)
    below, above, across = np.split(rises, [n_axes, 2 * n_axes], axis=1)
    first, second = np.triu_indices(n_axes, 1)
    hessian = (below + above)[:, None] * np.eye(n_axes)
    hessian[:, second, first] = across - above[:, first] - above[:, second]
    curvatures, bases = np.linalg.eigh(hessian)
    slopes = np.einsum("sa,sab->sb", (above - below) / 2, bases)
    return np.einsum("sab,sb->sa", bases, -slopes / np.maximum(curvatures, np.abs(slopes) / 2 + 1e-300))
