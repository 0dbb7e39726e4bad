"""The nearest observation to a point, among several predictors."""

import numpy as np
import scipy

from .batch import Batch, Floats, Ints, Points


def nearest_rows(batch: Batch, points: Points, scales: Floats | None = None) -> tuple[Floats, Ints]:
    """Return the Euclidean distance to the series' nearest row that has weight, and that row.

    `scales` are what counts as 1, by series and predictor. A series without data is infinitely far away.
    """
    distances, nearest = np.full(len(points.x), np.inf), np.zeros(len(points.x), np.int64)
    for series in np.flatnonzero(points.sizes):
        start, stop = batch.offsets[series : series + 2]
        rows = start + np.flatnonzero(batch.given_w[start:stop])
        own = slice(*points.offsets[series : series + 2])
        if len(rows):
            scale = 1 if scales is None else scales[series]
            tree = scipy.spatial.KDTree(batch.x[rows] / scale, balanced_tree=False)
            distances[own], found = tree.query(points.x[own] / scale)
            nearest[own] = rows[found]
    return distances, nearest
