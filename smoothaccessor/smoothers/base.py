"""What a smoother and its fit provide. Groups, holes, gaps, periods and bands are built on this, once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from enum import Enum, auto
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .batch import Batch, Floats, Points, Predictor
from .records import PicklesFields
from .settings import Flag, Length, check_at_most_one, check_flag, check_integer, check_length, check_number

Table = dict[str, NDArray[Any]]
"""Columns of equal length."""


class Kind(Enum):
    """How a reported quantity is shown."""

    NUMBER = auto()
    COUNT = auto()
    TEXT = auto()
    LENGTH = auto()
    """A distance along x. With several predictors it has a column for each."""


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


@dataclass(frozen=True)
class Extent:
    """The observed rows (`w > 0`) of one series that is held in partitions."""

    first: float
    last: float
    n: int
    total_weight: float
    mean: float
    """The weighted mean of y."""


class PartitionPlan(ABC):
    """How to fit one series exactly, without ever holding all of it.

    Each partition is a batch of one series with at least one row. Partitions follow one another along x, and ties may
    cross a cut. They keep their holes, as rows of zero weight, and may consist of nothing else.
    """

    @abstractmethod
    def reduce(self, partition: Batch) -> Any:
        """Reduce a partition to the little that the others need to know of it."""

    @abstractmethod
    def combine(self, reduced: Sequence[Any]) -> Sequence[Any]:
        """Work out a small message for each partition."""

    @abstractmethod
    def fit(self, partition: Batch, message: Any) -> Fit:
        """Return a fit whose `evaluate` is that of the whole series, from the previous partition's last x to this
        partition's last x, and beyond the two ends of the series."""


class Smoother(ABC):
    """The settings of a method. Subclasses are frozen, keyword-only dataclasses.

    A subclass offers `robust`, `quantile`, `period`, `causal` or `pooled` by declaring a field of that name.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    robust: bool | int = False
    quantile: float | None = None
    period: Length | None = None
    causal: bool = False
    pooled: bool = False

    lengths: ClassVar[tuple[str, ...]] = ()
    """Settings that are distances along x, or tuples of one per predictor. They are floats by `fit`."""
    cycles: ClassVar[tuple[str, ...]] = ("period",)
    """Settings that are a period, a tuple of them, or a dict of them by predictor. They hold `Cycle`s by
    `fit`."""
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
    reweights_exact_fits: ClassVar[bool] = True
    """Whether robust passes go on when most residuals are zero."""
    tile_rows: ClassVar[int] = 1 << 17
    """About how many rows a batch of short series should hold: a small fraction of a second's work."""

    def __post_init__(self) -> None:
        if not isinstance(self.robust, Flag):
            check_integer("robust", self.robust, 0)
        if self.quantile is not None:
            check_number("quantile", self.quantile, above=0, below=1)
        if self.period is not None:
            check_length("period", self.period)
        check_flag("causal", self.causal)
        check_flag("pooled", self.pooled)
        check_at_most_one(causal=self.causal, robust=bool(self.robust), quantile=self.quantile is not None)
        check_at_most_one(causal=self.causal, period=self.period is not None)

    def __repr__(self) -> str:
        changed = (
            f"{field.name}={getattr(self, field.name)!r}"
            for field in fields(self)
            if field.default is MISSING or getattr(self, field.name) != field.default
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    @abstractmethod
    def fit(self, batch: Batch) -> Fit:
        """Fit each series of a batch on its own, choosing its smoothness if asked to.

        The batch has at least one series, and each has observations at `min_distinct_x` or more distinct x.
        With a `period`, x has been folded into `[0, period)`, from each series' first observation.
        """

    def refit(self, batch: Batch, previous: Fit) -> Fit:
        """Fit the rows of `previous` again under new weights, of which some may be zero.

        With `quantile`, keep the smoothness of `previous`.
        """
        return self.fit(batch)

    @property
    def min_distinct_x(self) -> int:
        """With one predictor, a series that has fewer gets the polynomial through its points instead."""
        return 1

    @property
    def min_rows(self) -> int:
        """And so does a series that has fewer observations than this."""
        return 1

    @property
    def overhead(self) -> int:
        """As many rows as a series costs in memory, however short it is."""
        return 4

    @property
    def robust_passes(self) -> int:
        return 3 if self.robust is True or self.robust is np.True_ else int(self.robust)

    def max_quantile_df(self, n: Floats) -> Floats:
        """Bound the df that a rule may choose for a `quantile` of n rows.

        About df rows lie on a quantile curve. They must be few beside those that it should leave beyond it.
        """
        assert self.quantile is not None
        return 2 + n * min(self.quantile, 1 - self.quantile) / 4

    @property
    def halo_width(self) -> float | None:
        """How far from a point an observation can matter, if the settings alone limit that."""
        return None

    @property
    def takes_x_as_given(self) -> bool:
        """Whether shifting x would change the curve. Times are then counted from 1970."""
        return False

    def check_setting(self, name: str, value: float) -> None:
        """Refuse one series' value of a setting, as if it had been given for all."""
        changes: dict[str, Any] = {name: value}
        replace(self, **changes)

    def components(self, predictors: Sequence[Predictor]) -> tuple[str, ...]:
        """Name the curves that a fit can be split into, if it is a sum of some."""
        return ()

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:  # noqa: B027
        """Refuse predictors or a derivative that these settings cannot serve, before any data are read."""

    def partition_plan(self, extent: Extent) -> PartitionPlan | None:
        """Return a plan for one series that is held in partitions, if these settings allow one."""
        return None


class Poolable(Smoother):
    """A smoother that can choose one smoothness for all series together.

    A choice is a vector of search coordinates, such as `[log(lam)]`, that means the same in every series.
    """

    @abstractmethod
    def search_box(self, batch: Batch) -> tuple[Floats, Floats]:
        """Return the lowest and the highest choice worth trying for any series of the batch."""

    @abstractmethod
    def pooled_score(self, batch: Batch, choices: Floats) -> Floats:
        """Return the criterion at each row of `choices`, added up over the series.

        Each series counts as in a log-likelihood: by its length, and not by the scale of its y.
        """

    @abstractmethod
    def at_choice(self, choice: Floats) -> Smoother:
        """Return a smoother with this smoothness given, which reports the same columns."""
