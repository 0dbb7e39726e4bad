"""What a smoother provides in order to fit one series that is too long for memory."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .base import Fit
from .batch import Batch, Floats


@dataclass(frozen=True, eq=False)
class Extent:
    """The observations (`w > 0`) of one series that is held in partitions."""

    first: float
    last: float
    n: int
    total_weight: float
    mean: float
    """The weighted mean of y."""
    n_distinct: int = 0
    long_gaps: Floats = field(default_factory=lambda: np.empty((2, 0)))
    """The lengths of the gaps that exceed the smoother's `cutoff`, and in a second row their counts."""
    noise_variance: float = math.nan


class PartitionPlan(ABC):
    """How to fit one series exactly, without ever holding all of it.

    Each partition is a batch of one series with at least one row. Partitions follow one another along x, and
    ties may cross a cut. They keep their holes, as rows of zero weight, and may consist of nothing else.
    """

    trials: int = 0
    """How many more times, at most, the partitions are to be reduced only in order to revise the plan."""

    def revised(self, reduced: Sequence[Any]) -> "PartitionPlan":
        raise NotImplementedError

    @abstractmethod
    def reduce(self, partition: Batch) -> Any:
        """Reduce a partition to the little that the others need to know of it."""

    @abstractmethod
    def combine(self, reduced: Sequence[Any]) -> Sequence[Any]:
        """Work out a small message for each partition."""

    @abstractmethod
    def fit(self, partition: Batch, message: Any) -> Fit:
        """Return a fit whose `evaluate` is that of the whole series.

        It must hold from the previous partition's last x to this one's, and beyond the ends of the series.
        """


@dataclass(frozen=True)
class Solved(PartitionPlan):
    """What is left of a plan once a trial has found the fit of the whole series."""

    whole: Fit

    def reduce(self, partition: Batch) -> None:
        return None

    def combine(self, reduced: Sequence[None]) -> Sequence[None]:
        return reduced

    def fit(self, partition: Batch, message: None) -> Fit:
        return self.whole


class Partitionable(ABC):
    """A smoother that may have a plan for one series in partitions."""

    @abstractmethod
    def partition_plan(self, extent: Extent) -> PartitionPlan | None:
        """Return the plan, if these settings allow one."""
