"""The settings of the automatic trend."""

from dataclasses import dataclass

from ..base import Fit, Kind, Smoother
from ..batch import Batch
from ..settings import check_number


@dataclass(frozen=True, kw_only=True, repr=False)
class Trend(Smoother):
    """The broad movement of a time series."""

    max_df: float = 100
    robust: bool | int = False
    pooled: bool = False

    reports = {"lam": Kind.NUMBER, "cutoff": Kind.LENGTH}  # noqa: RUF012

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("max_df", self.max_df, above=2)

    def fit(self, batch: Batch) -> Fit:
        raise NotImplementedError
