"""The functions that a kernel ridge fit is a sum of: kernels about some centres, or monomials.

Arrays hold a stack of designs along their first axis. Each design has its own `inverse_width`, the factor on
x that stands for gamma: its root, or for the Laplacian kernel gamma itself.
"""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ..batch import Floats, Ints
from ..compiled import compiled, subroutine
from ..quasirandom import quasirandom

RBF, LAPLACIAN, POLYNOMIAL = range(3)

MAX_EXPONENT = 100.0
"""Exponents stop here: the kernel is 4e-44, and smaller numbers would only slow the arithmetic down."""
SPANNED = 1e-14
"""A row with less of its kernel outside the landmarks' span lies in it, to rounding."""


class Formula(NamedTuple):
    """A kernel without its gamma. The linear one is a polynomial."""

    kind: int
    degree: int
    coef0: float

    def diagonal(self, x: Floats, inverse_width: Floats) -> Floats:
        """Return k(x, x), by design and row."""
        if self.kind != POLYNOMIAL:
            return np.ones(x.shape[:2])
        return (np.square(x * inverse_width[:, None, None]).sum(axis=2) + self.coef0) ** self.degree

    def n_monomials(self, n_predictors: int) -> float:
        if self.kind != POLYNOMIAL:
            return math.inf
        return math.comb(n_predictors + self.degree - (self.coef0 == 0), self.degree)


@dataclass(frozen=True, eq=False)
class KernelBasis:
    """The kernel about each centre."""

    formula: Formula
    inverse_width: Floats
    centres: Floats
    """By design, predictor and centre."""

    @property
    def size(self) -> int:
        return self.centres.shape[2]

    def at(self, x: Floats, designs: Ints, derivative: int = 0) -> Floats:
        """Return the values by chunk, point and function. Each chunk of `x` belongs to one of the designs."""
        kind, degree, coef0 = self.formula
        values = np.empty((*x.shape[:2], self.size))
        # Copies give numba one layout, and so one compilation.
        arrays = np.array(x, order="C"), np.array(self.centres), np.array(self.inverse_width)
        _fill_arguments(kind, *arrays, designs, values)
        inverse_width, centres = self.inverse_width[designs, None, None], self.centres[designs, :1]
        if kind == POLYNOMIAL:
            values = (values + coef0) ** max(degree - derivative, 0)
            slope = centres * inverse_width * inverse_width
            return values * math.perm(degree, derivative) * slope**derivative
        np.exp(values, out=values)
        if derivative:
            apart = ((x - centres) * inverse_width).clip(-MAX_EXPONENT, MAX_EXPONENT)
            if derivative == 1:
                values *= -2 * inverse_width * apart
            else:
                values *= (4 * apart**2 - 2) * inverse_width * inverse_width
        return values


@dataclass(frozen=True, eq=False)
class Monomials:
    """A polynomial kernel multiplied out. Far from x = 0 this keeps digits that the kernel loses."""

    formula: Formula
    inverse_width: Floats
    n_predictors: int

    @property
    def size(self) -> int:
        return int(self.formula.n_monomials(self.n_predictors))

    def at(self, x: Floats, designs: Ints, derivative: int = 0) -> Floats:
        """Return the values by chunk, point and function, as `KernelBasis.at` does."""
        _, degree, coef0 = self.formula
        inverse_width = self.inverse_width[designs, None]
        parts = [*np.moveaxis(x, 2, 0) * inverse_width, *([math.sqrt(coef0)] if coef0 else [])]
        values = np.empty((len(x), self.size, x.shape[1]))
        for place, chosen in enumerate(combinations_with_replacement(range(len(parts)), degree)):
            powers = {part: chosen.count(part) for part in chosen}
            value = math.sqrt(math.factorial(degree) / math.prod(map(math.factorial, powers.values())))
            value *= math.perm(powers.get(0, 0), derivative)
            # The first predictor comes first, so this lowers its power.
            values[:, place] = math.prod((parts[part] for part in chosen[derivative:]), start=value)
        return values.swapaxes(1, 2) * inverse_width[:, None] ** derivative


def pick_landmarks(
    formula: Formula, x: Floats, is_real: Floats, inverse_width: Floats, maximum: int
) -> tuple[Ints, Floats, bool]:
    """Factorise each kernel matrix as F'F, by Cholesky steps on at most `maximum` rows, its landmarks.

    Return those rows, F by design, landmark and row, and whether every F'F is the whole matrix, to rounding.
    Each landmark is drawn in proportion to what is still missing on the diagonal (Chen et al. 2022). A design
    that needs fewer landmarks than the others has rows of zeros in F.
    """
    missing = formula.diagonal(x, inverse_width) * is_real
    floors = SPANNED * missing.max(axis=1)
    landmarks, factor = np.zeros((len(x), maximum), np.int64), np.zeros((len(x), 1, x.shape[1]))
    by_predictor, rank = x.swapaxes(1, 2).copy(), 0
    while rank < maximum and (missing.max(axis=1) > floors).any():
        # Most kernels need few landmarks, so the factor grows as it fills. Short steps let Ctrl-C in.
        if rank + 1 >= factor.shape[1] < maximum:
            filled, factor = factor, np.zeros((len(x), min(3 * rank + 24, maximum), x.shape[1]))
            factor[:, :rank] = filled[:, :rank]
        stop = min(rank + max(int(1e9 / (missing.size * (rank + 256))), 1), factor.shape[1])
        rank = _factorise(
            *formula, by_predictor, inverse_width.copy(), floors, missing, rank, stop, landmarks, factor
        )
    rank = max(rank, 1)
    return landmarks[:, :rank], factor[:, :rank], bool((missing.max(axis=1) <= floors).all())


@compiled
def _factorise(
    kind: int, degree: int, coef0: float, x: Floats, inverse_width: Floats, floors: Floats, missing: Floats,
    start: int, stop: int, landmarks: Ints, factor: Floats,
) -> int:  # fmt: skip
    """Take the Cholesky steps from `start` to `stop`, and return the highest rank that a design reached."""
    rank, point = start, np.empty(x.shape[1])
    for design in range(len(x)):
        left = missing[design]
        for step in range(start, stop):
            landmark = _draw(left, floors[design], quasirandom(step + 1))
            if landmark < 0:
                break
            landmarks[design, step], rank, new = landmark, max(rank, step + 1), factor[design, step]
            for predictor in range(len(point)):
                point[predictor] = x[design, predictor, landmark]
            _arguments(kind, point, x[design], inverse_width[design], new)
            for row in range(len(new)):
                new[row] = (new[row] + coef0) ** degree if kind == POLYNOMIAL else math.exp(new[row])
            for earlier in range(step):
                share, old = factor[design, earlier, landmark], factor[design, earlier]
                for row in range(len(new)):
                    new[row] -= share * old[row]
            inverse = 1 / math.sqrt(left[landmark])
            for row in range(len(new)):
                new[row] *= inverse
                left[row] -= new[row] * new[row]
            new[landmark], left[landmark] = 1 / inverse, 0.0
    return rank


@subroutine
def _draw(missing: Floats, floor: float, quantile: float) -> int:
    """Draw a row in proportion to `missing`, or -1 if all are down to the floor."""
    largest = total = 0.0
    for amount in missing:
        largest = amount if amount > largest else largest
    if largest <= floor:
        return -1
    minimum = 0.3 * largest  # Small pivots would magnify rounding.
    for amount in missing:
        total += amount if amount >= minimum else 0.0
    total *= quantile
    for row in range(len(missing)):
        total -= missing[row] if missing[row] >= minimum else 0.0
        if total < 0:
            return row
    return -1


@compiled
def _fill_arguments(
    kind: int, x: Floats, centres: Floats, inverse_width: Floats, designs: Ints, out: Floats
) -> None:
    for chunk in range(len(x)):
        design = designs[chunk]
        for point in range(x.shape[1]):
            _arguments(kind, x[chunk, point], centres[design], inverse_width[design], out[chunk, point])


@subroutine
def _arguments(kind: int, point: Floats, centres: Floats, inverse_width: float, out: Floats) -> None:
    """Work out the kernel's exponent, or its scaled inner product, between a point and each centre."""
    for centre in range(len(out)):
        out[centre] = 0.0
    for predictor in range(len(point)):
        own, others = point[predictor], centres[predictor]
        if kind == POLYNOMIAL:
            for centre in range(len(out)):
                out[centre] += (own * inverse_width) * (others[centre] * inverse_width)
        else:
            for centre in range(len(out)):
                apart = abs(own - others[centre]) * inverse_width
                exponent = out[centre] - (apart * apart if kind == RBF else apart)
                out[centre] = exponent if exponent > -MAX_EXPONENT else -MAX_EXPONENT
