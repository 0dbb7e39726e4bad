"""The textbook smoothing spline (Green and Silverman 1994): dense matrices in the values at the knots."""

import numpy as np
from scipy.interpolate import CubicSpline


class DenseSpline:
    def __init__(self, x, y, w=None, period=None, precision=None):
        """`precision` is that of the noise, if it is not diag(w)."""
        self.y, self.period = np.asarray(y), period
        self.precision = np.diag(np.ones(len(x)) if w is None else w) if precision is None else precision
        self.knots = np.unique(x if period is None else np.mod(x, period))
        identity = np.eye(len(self.knots))
        if period is None:
            self.cardinal = CubicSpline(self.knots, identity, bc_type="natural")
        else:
            closed = np.append(self.knots, self.knots[0] + period)
            self.cardinal = CubicSpline(closed, np.vstack([identity, identity[0]]), bc_type="periodic")
        gaps, bends = np.diff(self.cardinal.x)[:, None], self.cardinal(self.cardinal.x, 2)
        middle, change = (bends[1:] + bends[:-1]) / 2, bends[1:] - bends[:-1]
        self.penalty = middle.T @ (gaps * middle) + change.T @ (gaps * change) / 12
        self.design = self.basis(x)

    def basis(self, at, derivative=0):
        at = np.asarray(at, float)
        if self.period is not None:
            return self.cardinal(at, derivative)
        inside = at.clip(self.knots[0], self.knots[-1])
        tangent = (at - inside)[:, None] * self.cardinal(inside, 1) if derivative == 0 else 0
        return self.cardinal(inside, derivative) + tangent

    def covariance(self, lam):
        return np.linalg.inv(self.design.T @ self.precision @ self.design + lam * self.penalty)

    def hat(self, lam, at=None, derivative=0):
        basis = self.design if at is None else self.basis(at, derivative)
        return basis @ self.covariance(lam) @ self.design.T @ self.precision

    def curve(self, lam, at=None, derivative=0):
        return self.hat(lam, at, derivative) @ self.y

    def variance(self, lam, at, derivative=0):
        basis = self.basis(at, derivative)
        return np.sum(basis @ self.covariance(lam) * basis, axis=1)

    def cost(self, lam):
        return self.y @ self.precision @ (self.y - self.curve(lam))

    def score(self, rule, lam):
        n, hat = len(self.y), self.hat(lam)
        squares = np.diag(self.precision) * (self.y - hat @ self.y) ** 2
        if rule == "gcv":
            return n * np.log(squares.sum() / (n - np.trace(hat)) ** 2)
        if rule == "cv":
            return n * np.log(np.sum(squares / (1 - np.diag(hat)) ** 2))
        free = 2 if self.period is None else 1
        log_det = -np.linalg.slogdet(self.covariance(lam))[1] - np.linalg.slogdet(self.precision)[1]
        return (n - free) * np.log(self.cost(lam)) + log_det - (len(self.knots) - free) * np.log(lam)
