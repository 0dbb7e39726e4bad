"""What the passes of MARS work on. Arrays are by series and then by term, unless they say otherwise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..batch import Flags, Floats, Ints

Indices = NDArray[np.uint32]
"""Unsigned, so that compiled loops do not test each one for a negative value."""

HINGE, LINEAR, SUBSET = range(3)

TIE = 1 + 1e-9
"""A candidate must beat an earlier one by this factor, or rounding, and so row order, would settle ties."""
RIDGE = 1e-10
"""This share of a candidate's squared length is added to its part outside the model. One that the model
already spans then gains nothing, where it would otherwise gain 0/0."""
EXACT = 1e-20
"""A smaller share of the total sum of squares is rounding."""


class Terms(NamedTuple):
    """Term 0 is the intercept. Every other is its parent times a function of one predictor."""

    parent: Ints
    predictor: Ints
    shape: Ints
    knot: Floats
    """Where a hinge bends. A linear term starts from the lowest x, so that shifting x changes nothing."""
    slope: Floats
    """Plus or minus one over the predictor's range."""
    members: Flags
    """By term and level number: whether a subset holds that level."""
    of_column: Ints
    """The term behind each column of the model. One that earlier terms span has none, but is a parent."""


class Supports(NamedTuple):
    """Where each term is not zero. `rows` and `values` are by term, each series from its offset on.

    At degree 1 they hold only the intercept and the two latest terms.
    """

    offsets: Ints
    sizes: Ints
    rows: Indices
    values: Floats
    """The term times the root of the weight."""
    takes: Flags
    """By series, term and predictor: whether the term may be multiplied by a function of that predictor."""
    n_terms: Ints


class QR(NamedTuple):
    """The weighted model as `Q R`, with `Q` orthonormal."""

    columns: Floats
    """Q, by column and row of the batch."""
    triangle: Floats
    """The transpose of each series' R."""
    y: Floats
    effects: Floats
    """Q'y: the product of each column with y."""
    residual: Floats
    rss: Floats
    """By series and last column."""
    n_columns: Ints


class Proposals(NamedTuple):
    """The best next step, by series and predictor."""

    gain: Floats
    """The fall in the residual sum of squares."""
    parent: Ints
    shape: Ints
    knot: Floats
    slope: Floats
    members: Flags
    """By level number."""
