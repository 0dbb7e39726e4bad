"""The distributions of y that a `family` names, each with its link (McCullagh and Nelder 1989).

The curve eta is fitted on the link's scale. The mean is mu = inverse(eta), and an observation of weight w has
the variance `dispersion * variance(mu) / w`.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import scipy

from ..smoothers.batch import Batch, Flags, Floats

MAX_ETA = 700.0


class Family(ABC):
    name: ClassVar[str]
    domain: ClassVar[str]
    has_counts: ClassVar[bool] = True
    """Whether `w y` may be a count, whose own variance is then known."""

    @abstractmethod
    def allows(self, y: Floats) -> Flags: ...

    @abstractmethod
    def link(self, mu: Floats) -> Floats:
        """Values beyond the range of the mean give an infinite eta."""

    @abstractmethod
    def inverse(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def slope(self, mu: Floats) -> Floats:
        """Return the derivative of mu in eta."""

    @abstractmethod
    def curvature(self, mu: Floats) -> Floats:
        """Return the second derivative of mu in eta."""

    @abstractmethod
    def variance(self, mu: Floats) -> Floats: ...

    @abstractmethod
    def loss(self, y: Floats, eta: Floats, mu: Floats) -> Floats:
        """Return the deviance at unit weight, less what depends on y alone."""

    @abstractmethod
    def deviance(self, y: Floats, mu: Floats) -> Floats:
        """Return the deviance at unit weight."""

    @abstractmethod
    def stabilised(self, y: Floats) -> Floats:
        """Transform y so that its variance is about `dispersion / w`, whatever its mean."""

    @abstractmethod
    def predictive(self, mu: Floats, variance: Floats, w: Floats) -> tuple[Any, Floats]:
        """Return the distribution of a multiple of a y with this mean and variance, and that multiple."""

    def information(self, mu: Floats) -> Floats:
        """Return the working weight of a row of weight 1, `slope² / variance`; here for a canonical link."""
        return self.slope(mu)

    def start(self, batch: Batch) -> Floats:
        """Return a first mean for each row: its own y, drawn towards that of its series."""
        return 0.75 * batch.y + 0.25 * batch.per_row(self._inner_mean(batch))

    def check(self, batch: Batch) -> None:
        for value in batch.y[(batch.given_w > 0) & ~self.allows(batch.y)][:1]:
            raise ValueError(
                f"family={self.name!r} needs a y {self.domain}; got {value:g}. Mask such values, or choose "
                "another family."
            )

    def is_counted(self, batch: Batch) -> Flags:
        """Say in which series `w y` is a whole number throughout."""
        counts = batch.given_w * batch.y
        return self.has_counts & (batch.total(np.abs(counts - np.rint(counts)) > 1e-6 * (1 + counts)) == 0)

    def is_binary(self, batch: Batch) -> Flags:
        """Say in which series each row is a single trial, so that the dispersion is 1."""
        return np.zeros(batch.n_series, bool)

    def _inner_mean(self, batch: Batch) -> Floats:
        total = batch.total(batch.w * batch.y)
        return np.where(total > 0, total, 0.1) / batch.total(batch.w)


class LogLink(Family):
    def link(self, mu: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(mu, 0))

    def inverse(self, eta: Floats) -> Floats:
        return np.exp(np.clip(eta, -MAX_ETA, MAX_ETA))

    def slope(self, mu: Floats) -> Floats:
        return mu

    def curvature(self, mu: Floats) -> Floats:
        return mu


class Poisson(LogLink):
    name, domain = "poisson", "of at least 0"

    def allows(self, y: Floats) -> Flags:
        return y >= 0

    def variance(self, mu: Floats) -> Floats:
        return mu

    def loss(self, y: Floats, eta: Floats, mu: Floats) -> Floats:
        return 2 * (mu - y * eta)

    def deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * scipy.special.kl_div(y, mu)

    def stabilised(self, y: Floats) -> Floats:
        return 2 * np.sqrt(y)

    def predictive(self, mu: Floats, variance: Floats, w: Floats) -> tuple[Any, Floats]:
        """The negative binomial, which tends to the Poisson as the variance falls to the mean."""
        mean = np.maximum(mu * w, 1e-100)
        share = np.clip(mean / (variance * w * w), 1e-12, 1 - 1e-6)
        return scipy.stats.nbinom(mean * share / (1 - share), share), w


class Gamma(LogLink):
    name, domain, has_counts = "gamma", "above 0", False

    def allows(self, y: Floats) -> Flags:
        return y > 0

    def variance(self, mu: Floats) -> Floats:
        return mu * mu

    def information(self, mu: Floats) -> Floats:
        return np.ones(len(mu))

    def loss(self, y: Floats, eta: Floats, mu: Floats) -> Floats:
        return 2 * (y / mu + eta)

    def deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * ((y - mu) / mu - np.log(y / mu))

    def stabilised(self, y: Floats) -> Floats:
        return np.log(np.maximum(y, 1e-300))

    def predictive(self, mu: Floats, variance: Floats, w: Floats) -> tuple[Any, Floats]:
        return scipy.stats.gamma(mu * mu / variance, scale=variance / mu), np.ones(len(mu))

    def start(self, batch: Batch) -> Floats:
        return np.where(batch.w > 0, batch.y, batch.per_row(self._inner_mean(batch)))


class Binomial(Family):
    name, domain = "binomial", "from 0 to 1 (a proportion, with the number of trials as weights)"

    def allows(self, y: Floats) -> Flags:
        return (y >= 0) & (y <= 1)

    def link(self, mu: Floats) -> Floats:
        return scipy.special.logit(np.clip(mu, 0, 1))

    def inverse(self, eta: Floats) -> Floats:
        return 1 / (1 + np.exp(-np.clip(eta, -MAX_ETA, 36)))  # Beyond 36 the mean would round to 1.

    def slope(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def curvature(self, mu: Floats) -> Floats:
        return mu * (1 - mu) * (1 - 2 * mu)

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def loss(self, y: Floats, eta: Floats, mu: Floats) -> Floats:
        return 2 * ((1 - y) * np.maximum(eta, -MAX_ETA) - np.log(mu))

    def deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * (scipy.special.rel_entr(y, mu) + scipy.special.rel_entr(1 - y, 1 - mu))

    def stabilised(self, y: Floats) -> Floats:
        return 2 * np.arcsin(np.sqrt(y))

    def predictive(self, mu: Floats, variance: Floats, w: Floats) -> tuple[Any, Floats]:
        """The beta-binomial, whose trials are as correlated as the variance needs."""
        trials = np.maximum(np.rint(w), 1)
        correlation = (variance * trials / self.variance(mu) - 1) / np.maximum(trials - 1, 1)
        size = 1 / np.clip(correlation, 1e-7, 0.999) - 1
        return scipy.stats.betabinom(trials, mu * size, (1 - mu) * size), trials

    def is_binary(self, batch: Batch) -> Flags:
        return batch.total((batch.y > 0) & (batch.y < 1)) == 0

    def _inner_mean(self, batch: Batch) -> Floats:
        return (batch.total(batch.w * batch.y) + 0.1) / (batch.total(batch.w) + 0.2)


FAMILIES: dict[str, Family] = {family.name: family for family in (Poisson(), Gamma(), Binomial())}
"""The Gaussian is absent: it needs no link."""
