"""What a smoother and its fit provide. Groups, holes, gaps, periods and bands are built on this, once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, fields, replace
from enum import Enum, auto
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from .batch import Batch, Flags, Floats, Ints, Points, Predictor
from .cures import FIT_ON_DATA, ModelMember, check_settings
from .neighbours import nearest_rows
from .records import PicklesFields
from .settings import (
    Flag,
    Length,
    as_length,
    check_at_most_one,
    check_choice,
    check_flag,
    check_integer,
    check_length,
    check_number,
    is_per_series,
)

Table = dict[str, NDArray[Any]]
"""Columns of equal length."""


Remarks = NDArray[np.object_]
"""Each series' `status`."""
FamilyName = Literal["gaussian", "poisson", "binomial", "gamma"]
MAX_ROBUST_PASSES = 100


def remark(status: Remarks | None, series: Flags, text: str | Remarks) -> Remarks | None:
    """Add a remark to the status of some series. None stands for "ok" throughout."""
    if not series.any():
        return status
    status = np.full(len(series), "ok", object) if status is None else status.astype(object)
    added = np.broadcast_to(np.array(text, object), len(series))[series]
    status[series] = np.where(status[series] == "ok", added, status[series] + "; " + added)
    return status


class Kind(Enum):
    """How a reported quantity is shown."""

    NUMBER = auto()
    COUNT = auto()
    TEXT = auto()
    LENGTH = auto()
    """A distance along x. With several predictors it has a column for each."""
    PER_PREDICTOR = auto()
    """A number for each of several predictors, whose names are appended. With one there is no column."""


class Fit(PicklesFields, ABC):
    """The fitted curves of one batch. Subclasses are frozen dataclasses, safe to use from several threads."""

    batch: Batch

    @abstractmethod
    def evaluate(self, points: Points, derivative: int = 0) -> Floats:
        """Return a new array of values at any points, beyond the data too; NaN where undetermined."""

    @abstractmethod
    def variance(self, points: Points, derivative: int = 0) -> Floats:
        """Return the variance of `evaluate`, if each y has independent noise of variance `1 / given_w`."""

    @abstractmethod
    def df(self) -> Floats:
        """Return the trace of each series' hat matrix."""

    def fitted(self) -> Floats:
        """Return the values at the batch's own rows. Callers do not write to the result."""
        return self.evaluate(self.batch)

    def without_and_with_seasons(self) -> tuple[Floats, Floats]:
        """Return `fitted` without any seasons, and with all that were found, even if they were set aside."""
        fitted = self.fitted()
        return fitted, fitted

    def mean_square(self) -> Floats:
        """Return each series' weighted sum of squared residuals, over its number of observations."""
        batch, squares = self.batch, self.batch.y - self.fitted()
        squares *= squares
        squares *= batch.w
        if np.count_nonzero(is_observed := batch.w > 0) == len(squares):
            return np.add.reduceat(squares, batch.offsets[:-1]) / batch.sizes
        return batch.total(np.where(is_observed, squares, 0)) / batch.total(is_observed)

    def smoothness(self) -> Table:
        """Return what was chosen for each series, as `Batch.settings` that repeat the fit with no search."""
        return {}

    def refit(self, batch: Batch) -> "Fit | None":
        """Fit the same rows as smoothly under a new y and w, if there is a quicker way than starting anew."""
        return None

    def report(self) -> Table:
        """Return, per series, what `Smoother.reports` lists.

        An entry named `status`, `sigma`, `phi` or `residual_df` replaces the usual one.
        """
        return {}

    def correlated_variance(self, points: Points, derivative: int = 0) -> Floats | None:
        """Return the whole variance of `evaluate` under the fit's own model of the noise, if it has one."""
        return None

    def value_range(self) -> tuple[Floats, Floats] | None:
        """Return the lowest and highest value that each series' curve and band may take, if it has any."""
        return None

    def component(self, name: str) -> "Fit":
        """Return one of `Smoother.components`, as a curve with its own `evaluate` and variances."""
        raise KeyError(name)

    def table(self, name: str) -> Table:
        """Return one of `Smoother.tables`, with a further column `series` that numbers each row's series."""
        raise KeyError(name)


class Selection(NamedTuple):
    """A fit, the settings that repeat it, and what is to be said of their choice."""

    fit: Fit
    smoothness: Table
    status: Remarks | None = None


def _for_batches(fit: Callable[..., Fit]) -> Callable[..., Fit]:
    """Users of scikit-learn and statsmodels will call `fit` on their own data."""

    @wraps(fit)
    def checked(self: "Smoother", batch: Any = None, *others: Any, **options: Any) -> Fit:
        if not isinstance(batch, Batch):
            raise TypeError(f"{self!r}.fit takes no data.{FIT_ON_DATA.format(smoother=repr(self))}")
        return fit(self, batch, *others, **options)

    return checked


class Smoother(ABC):
    """The settings of a method. Subclasses are frozen, keyword-only dataclasses.

    A subclass offers `robust`, `quantile`, `family`, `period`, `causal` or `lag` by declaring a field of that
    name. The engine then applies it around `fit`.

    See Also
    --------
    Smooth.fit : Fit one to data.
    Spline, Kernel, Trend : Some of the smoothers.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    robust: bool | int = False
    quantile: float | None = None
    family: FamilyName = "gaussian"
    period: Any = None
    causal: bool = False
    lag: Length | None = None
    pooled: bool = False
    df: Any = None
    cutoff: Any = None

    lengths: ClassVar[tuple[str, ...]] = ()
    """Settings that are distances along x, or tuples of one per predictor. They are floats by `fit`."""
    cycles: ClassVar[tuple[str, ...]] = ("period",)
    """Settings that are a period, a tuple of them, or a dict by predictor. They hold `Cycle`s by `fit`."""
    per_series: ClassVar[tuple[str, ...]] = ()
    """Settings that may have a value for each series. By `fit`, those values are in `Batch.settings`."""
    positions: ClassVar[tuple[str, ...]] = ()
    """Settings that are tuples of values of x. They hold floats by `fit`."""
    rules: ClassVar[tuple[str, ...]] = ()
    """Words that may stand in place of a length."""
    reports: ClassVar[Mapping[str, Kind]] = {}
    """The method's own columns of the summary."""
    tables: ClassVar[Mapping[str, Mapping[str, Kind]]] = {}
    """The columns of each table that a fit offers: `coefficients`, `importance` or `path`."""
    takes_several_predictors: ClassVar[bool] = False
    takes_factors: ClassVar[bool] = False
    takes_holes: ClassVar[bool] = False
    """Whether rows without an observation stay in the batch, with `w = given_w = y = 0`."""
    is_sum_of_terms: ClassVar[bool] = False
    """Whether the curve must equal a formula that the user can read, even where that runs wild in a gap."""
    chooses_by_least_squares: ClassVar[bool] = False
    """Whether, under a `family`, the terms are chosen on y itself and then kept by `Fit.refit`."""
    has_cleveland_passes: ClassVar[bool] = False
    """Whether robust passes are those of R's loess: from a plain fit, with one scale for the series."""
    tile_rows: ClassVar[int] = 1 << 17
    """About how many rows a batch of short series should hold: a small fraction of a second's work."""

    def __init_subclass__(cls) -> None:
        if "fit" in vars(cls):
            cls.fit = _for_batches(cls.fit)  # type: ignore[method-assign]

    if not TYPE_CHECKING:  # A type checker would then allow any argument and any attribute.

        def __new__(cls, *arguments: Any, **settings: Any) -> "Smoother":
            if arguments or not settings.keys() <= getattr(cls, "__dataclass_fields__", settings).keys():
                check_settings(cls, arguments, settings)
            return super().__new__(cls)

        predict, transform, score, summary, plot = (ModelMember() for _ in range(5))

    def __post_init__(self) -> None:
        for name in (*self.lengths, *self.cycles):
            if (length := as_length(given := getattr(self, name))) is not given:
                object.__setattr__(self, name, length)
        if not isinstance(self.robust, Flag):
            check_integer("robust", self.robust, 0, MAX_ROBUST_PASSES)
        if self.quantile is not None:
            check_number("quantile", self.quantile, above=0, below=1)
        if self.family != "gaussian":
            check_choice("family", self.family, get_args(FamilyName))
        if self.period is not None:
            for period in self.period.values() if isinstance(self.period, Mapping) else [self.period]:
                check_length("period", period)
        check_flag("causal", self.causal)
        check_flag("pooled", self.pooled)
        if self.lag is not None:
            check_length("lag", self.lag)
            if not self.causal:
                raise ValueError(f"lag={self.lag!r} is for causal fits. Add causal=True, or leave lag out.")
        if not (is_quantile := self.quantile is not None) and not self.causal:
            return
        check_at_most_one(causal=self.causal, robust=bool(self.robust), quantile=is_quantile)
        check_at_most_one(causal=self.causal, family=self.family != "gaussian", quantile=is_quantile)
        check_at_most_one(causal=self.causal, period=self.period is not None)

    def __repr__(self) -> str:
        shown = []
        for field in fields(self):
            value = getattr(self, field.name)
            if is_per_series(value) and not (isinstance(value, Mapping) and len(value) <= 6):
                shown.append(f"{field.name}=<one for each series>")
            elif field.default is MISSING or value != field.default:
                shown.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    @abstractmethod
    def fit(self, batch: Batch) -> Fit:
        """Fit each series of a batch on its own, choosing its smoothness if asked to.

        The batch has at least one series, and each has observations at `min_distinct_x` or more distinct x.
        With a `period`, x has been folded into `[0, period)`, from each series' first observation.
        """

    def select(self, batch: Batch) -> Selection:
        """Fit a batch, and say what was chosen."""
        fit = self.fit(batch)
        return Selection(fit, fit.smoothness())

    @property
    def rule(self) -> str | None:
        """The criterion that chooses the smoothness, if one does."""
        return None

    def chooses_smoothness(self, predictors: Sequence[Predictor]) -> bool:
        """Say whether the data decide how smooth the curve is, so that no formula is promised."""
        return self.rule is not None

    @property
    def min_distinct_x(self) -> int:
        """With one predictor, a series with fewer distinct x gets the polynomial through them instead."""
        return 1

    @property
    def min_rows(self) -> int:
        """With one predictor, a series with fewer observations gets a polynomial instead."""
        return 1

    @property
    def overhead(self) -> int:
        """The memory that a series takes however short it is, counted in rows."""
        return 4

    @property
    def stays_in_range(self) -> bool:
        """Whether every value is a weighted mean of y, which can invent no extreme."""
        return False

    @property
    def is_linear(self) -> bool:
        """Whether the fit of a sum is the sum of the fits, at a given smoothness."""
        return True

    @property
    def robust_passes(self) -> int:
        return 3 if self.robust is True or self.robust is np.True_ else int(self.robust)

    @property
    def halo_width(self) -> float | None:
        """How far from a point an observation can matter, if the settings alone limit that."""
        return None

    @property
    def takes_x_as_given(self) -> bool:
        """Whether shifting x would change the curve. Times are then counted from 1970."""
        return False

    def nearest_rows(self, batch: Batch, points: Points, scales: Floats | None = None) -> tuple[Floats, Ints]:
        """Return how far each point lies from its series' nearest observation, and that row."""
        return nearest_rows(batch, points, scales)

    def check_setting(self, name: str, value: float) -> None:
        """Refuse one series' value of a setting, as if it had been given for all."""
        changes: dict[str, Any] = {name: value}
        replace(self, **changes)

    def components(self, predictors: Sequence[Predictor]) -> tuple[str, ...]:
        """Name the curves that a fit can be split into, if it is a sum of some."""
        return ()

    def coefficient_terms(self, predictors: Sequence[Predictor]) -> tuple[str, ...] | None:
        """Name the terms of the table of coefficients, if all series have the same whatever their data."""
        return None

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:  # noqa: B027
        """Refuse predictors or a derivative that these settings cannot serve, before any data are read."""
