"""How much a trend's band must grow, given that phi was estimated.

A series with few effective observations may be explained nearly as well by more correlation about a smoother
curve. So the squared error of the chosen curve is averaged over such rivals, each weighted by its likelihood,
and compared with its variance at the chosen phi alone (Kass and Steffey 1989).
"""

import numpy as np

from ..batch import Floats
from .correlated import Knots, effective_n
from .posterior import Posterior
from .selection import REWARD_FOR_BENDING, Search

RIVALS = -1.5, 0.0, 1.5, 3.0, 4.5, 6.0
"""Distances from the chosen `atanh(phi)`, in its standard errors. The likelihood has a long upper tail."""
PLENTY = 500
"""With this many effective observations, the band would grow by only about 1.5%."""


def widening(knots: Knots, phi: Floats, log_lam: Floats, max_df: float) -> Floats:
    """Return the factor on each series' variance."""
    factors = np.ones(len(phi))
    unsure = (phi > 0) & (effective_n(knots.system.units.n, phi) < PLENTY)
    if unsure.any():
        factors[unsure] = _averaged_over_rivals(knots.of_series(unsure), phi[unsure], log_lam[unsure], max_df)
    return factors


def _averaged_over_rivals(knots: Knots, phi: Floats, log_lam: Floats, max_df: float) -> Floats:
    search, system = Search.over(knots, max_df), knots.system
    chosen_values, chosen_variances = _values_and_variances(knots, phi, log_lam)
    standard_error = 1 / np.sqrt(system.units.n * (1 - phi**2))
    scores, ratios = [], []
    for distance in RIVALS:
        rival = search.best_of_all(
            np.maximum(np.arctanh(phi) + distance * standard_error, 0), REWARD_FOR_BENDING
        )
        values, variances = _values_and_variances(knots, np.tanh(rival.atanh_phi), rival.log_lam)
        errors = variances + (values - chosen_values) ** 2
        scores.append(rival.score)
        ratios.append(np.add.reduceat(errors / chosen_variances, system.offsets[:-1]) / system.units.n)
    likelihoods = np.exp((np.min(scores, axis=0) - scores) / 2)
    return np.maximum(np.average(ratios, axis=0, weights=likelihoods), 1)


def _values_and_variances(knots: Knots, phi: Floats, log_lam: Floats) -> tuple[Floats, Floats]:
    """Return both in the system's units."""
    system = knots.correlated(phi).system
    values, variances = Posterior(system, log_lam).values_and_variances()
    noise = knots.noise_variance(system, log_lam)
    return values / system.units.y.repeat(system.sizes), variances * noise.repeat(system.sizes)
