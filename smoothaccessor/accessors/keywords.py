"""The keywords of each method, for type checkers and editors: its smoother's settings, and the options."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, Required

from ..options import Options
from ..smoothers.additive.seasons import Seasons
from ..smoothers.base import FamilyName
from ..smoothers.batch import Floats
from ..smoothers.kernel.kernel import KernelName
from ..smoothers.least_squares.pspline import Shape
from ..smoothers.settings import Length, PerSeries, Rule


class TimeSeriesOptions(Options, total=False):
    seasons: Seasons
    breaks: Sequence[Any] | None
    cutoff: Length | PerSeries | None
    max_df: float
    family: FamilyName
    robust: bool | int
    pooled: bool


class AdditiveOptions(Options, total=False):
    linear: Sequence[Hashable]
    period: Mapping[Hashable, Length] | None
    seasons: Seasons
    interactions: Sequence[Sequence[Hashable]]
    segments: int | Mapping[Hashable, int] | None
    family: FamilyName
    robust: bool | int


class SplineOptions(Options, total=False):
    lam: float | Rule | PerSeries
    df: float | PerSeries | None
    cutoff: Length | PerSeries | None
    adaptive: bool
    period: Length | None
    causal: bool
    lag: Length | None
    robust: bool | int
    quantile: float | None
    family: FamilyName
    pooled: bool


class WhittakerOptions(Options, total=False):
    lam: float | Rule | PerSeries
    df: float | PerSeries | None
    cutoff: Length | PerSeries | None
    order: int
    step: Length | None
    robust: bool | int
    quantile: float | None
    family: FamilyName
    pooled: bool


class PSplineOptions(Options, total=False):
    segments: int | PerSeries | None
    degree: int
    order: int
    lam: float | Rule | PerSeries
    df: float | PerSeries | None
    period: Length | None
    robust: bool | int
    quantile: float | None
    family: FamilyName
    shape: Shape | None
    bounds: tuple[float | None, float | None] | None
    pooled: bool


class RegressionSplineOptions(Options, total=False):
    knots: Sequence[Any] | None
    df: int | PerSeries | None
    degree: int
    continuity: int | None
    natural: bool
    robust: bool | int
    family: FamilyName
    pooled: bool


class PolynomialOptions(Options, total=False):
    degree: int
    robust: bool | int
    family: FamilyName


class BasisOptions(Options, total=False):
    functions: Required[Sequence[Callable[[Floats], Any]]]
    robust: bool | int
    family: FamilyName


class KernelOptions(Options, total=False):
    bandwidth: Length | Sequence[Length] | PerSeries
    degree: int
    kernel: KernelName
    period: Length | Mapping[Hashable, Length] | None
    causal: bool
    lag: Length | None
    robust: bool | int
    pooled: bool


class LoessOptions(Options, total=False):
    span: float | Literal["aicc", "cv"] | PerSeries
    degree: int
    robust: bool | int
    pooled: bool


class LowessOptions(Options, total=False):
    span: float | PerSeries
    iterations: int


class KernelRidgeOptions(Options, total=False):
    kernel: Literal["rbf", "laplacian", "polynomial", "linear"]
    gamma: float | Sequence[float] | None
    alpha: float | Literal["cv"]
    degree: int
    coef0: float
    center: bool
    rank: int | None
    pooled: bool


class MarsOptions(Options, total=False):
    degree: int
    max_terms: int | None
    penalty: float | None
    threshold: float
    minspan: int | None
    endspan: int | None
    prune: bool
    linear: Hashable | Sequence[Hashable]
    family: FamilyName
