"""The terms of a local polynomial in several predictors, and the solution of its normal equations.

A window is summed up by its *sums*: with k the kernel's weight, of k w times each monomial up to twice the
degree, of k w y times each term, and for variances of (k w)^2 var(y) times each monomial. They lie in that
order along the first axis of an array that has a column for each query.
"""

import math
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ...batch import Flags, Floats, Ints, frozen
from ...limits import check_size

# A term is singular if the earlier terms explain all but this share of it,
DEPENDENT = 1e-10
# or if it rests on no more than this share of the window's weight.
MIN_WEIGHT = 1e-14


class Monomials(NamedTuple):
    """The monomials up to twice a degree, lowest first. Each is its `parent` times the predictor `axis`."""

    parent: Ints
    axis: Ints
    powers: Ints
    degree: Ints
    product: Ints
    """Which monomial is the product of any two terms."""

    @property
    def n_terms(self) -> int:
        return len(self.product)

    def counts(self, with_noise: bool) -> tuple[int, ...]:
        """Return how many sums there are of each kind."""
        return (len(self.parent), self.n_terms, len(self.parent))[: 2 + with_noise]


class Solution(NamedTuple):
    value: Floats
    influence: Floats
    """The weight in `value` of an observation at the query itself, per unit of its w."""
    variance: Floats
    min_pivot: Floats
    """The weight behind the worst determined term; zero if the degree had to drop."""
    min_share: Floats
    """The same as a share of that term's own weight: normal equations lose digits in proportion."""

    def is_ill_conditioned(self) -> Flags:
        """Say where the polynomial may come out better if it is centred on its rows."""
        return self.min_share < 1e-4


@lru_cache(maxsize=32)
def list_monomials(n_predictors: int, degree: int) -> Monomials:
    check_size(
        f"A local polynomial of degree {degree} in {n_predictors} predictors",
        "Lower degree=, or use mars, which picks its predictors.",
        monomials=math.comb(n_predictors + 2 * degree, n_predictors),
    )
    axes = range(n_predictors)
    factors = [each for size in range(2 * degree + 1) for each in combinations_with_replacement(axes, size)]
    number = {each: index for index, each in enumerate(factors)}
    terms = factors[: math.comb(n_predictors + degree, degree)]
    columns = (
        [number[each[:-1]] for each in factors],
        [each[-1] if each else 0 for each in factors],
        [[each.count(axis) for axis in axes] for each in factors],
        [len(each) for each in factors],
        [[number[tuple(sorted(first + second))] for second in terms] for first in terms],
    )
    return Monomials(*(frozen(np.array(column, np.int64)) for column in columns))


def solve(monomials: Monomials, sums: Floats, offsets: Floats | None = None) -> Solution:
    """Fit each window's polynomial, with the terms that it supports, by Gaussian elimination.

    `offsets` has a row for each predictor, and places the queries if the polynomials are centred elsewhere.
    """
    n_monomials, n_terms = monomials.counts(with_noise=False)
    target, at_query = n_terms, n_terms + 1
    system = np.empty((n_terms, n_terms + 2, sums.shape[1]))
    system[:, :n_terms] = sums[monomials.product]
    system[:, target] = sums[n_monomials : n_monomials + n_terms]
    system[0, at_query] = 1
    for term in range(1, n_terms):
        parent, axis = monomials.parent[term], monomials.axis[term]
        system[term, at_query] = 0 if offsets is None else system[parent, at_query] * offsets[axis]

    diagonal, inverses = sums[monomials.product.diagonal()], np.zeros((n_terms, sums.shape[1]))
    minimum = np.maximum(DEPENDENT * diagonal, np.maximum(MIN_WEIGHT * sums[0], 1e-290))
    for term in range(n_terms):
        np.divide(1, system[term, term], out=inverses[term], where=system[term, term] > minimum[term])
        for later in range(term + 1, n_terms):
            system[later, later:] -= system[term, later] * inverses[term] * system[term, later:]

    complete = inverses.all(axis=0)
    if not complete.all():
        # A power that a predictor's few values do not support goes alone, with its multiples. Any other
        # dependence lowers the degree, since which terms to keep would depend on their order.
        powers, degrees = monomials.powers[:n_terms], monomials.degree[:n_terms, None]
        is_lost = ~_supported_powers(monomials, sums)[np.arange(powers.shape[1]), powers].all(axis=1)
        inverses *= degrees < np.where((inverses > 0) | is_lost, n_terms, degrees).min(axis=0)
    pull = system[:, at_query] * inverses
    blank = np.where(inverses[0] > 0, 0.0, np.nan)
    noise = sums[n_monomials + n_terms :]
    return Solution(
        value=np.einsum("tq,tq->q", pull, system[:, target]) + blank,
        influence=np.einsum("tq,tq->q", pull, system[:, at_query]),
        variance=blank + _variance(system, inverses, pull, noise[monomials.product]) if len(noise) else blank,
        min_pivot=complete / np.maximum(inverses.max(axis=0), 1e-290),
        min_share=complete / np.maximum((inverses * diagonal).max(axis=0), 1),
    )


def _supported_powers(monomials: Monomials, sums: Floats) -> Flags:
    """Say, by predictor, power and query, whether the window has more values of the predictor than that."""
    degree = monomials.degree[monomials.n_terms - 1]
    is_pure = monomials.powers == monomials.degree[:, None]
    moments = np.array([sums[: len(is_pure)][column] for column in is_pure.T])
    hankel = moments[:, np.add.outer(range(degree + 1), range(degree + 1))]
    supported = np.empty((len(moments), degree + 1, sums.shape[1]), bool)
    for power in range(degree + 1):
        pivot = hankel[:, power, power].copy()
        supported[:, power] = pivot > np.maximum(
            DEPENDENT * moments[:, 2 * power], MIN_WEIGHT * sums[0] + 1e-290
        )
        inverse = np.divide(1, pivot, out=np.zeros(pivot.shape), where=supported[:, power])
        hankel -= hankel[:, :, power, None] * (inverse[:, None] * hankel[:, power])[:, None]
    return supported


def _variance(triangle: Floats, inverses: Floats, pull: Floats, noise: Floats) -> Floats:
    """Substitute back for the polynomial that gives each row's weight in the value, and sum its squares."""
    n_terms, coefficients = len(pull), pull.copy()
    for term in range(n_terms - 2, -1, -1):
        later = slice(term + 1, n_terms)
        coefficients[term] -= inverses[term] * np.einsum(
            "tq,tq->q", triangle[term, later], coefficients[later]
        )
    return np.maximum(np.einsum("sq,stq,tq->q", coefficients, noise, coefficients), 0)
