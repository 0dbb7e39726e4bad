"""The settings of the cubic smoothing spline."""

from dataclasses import dataclass

from ..base import Fit, Kind, Smoother
from ..batch import Batch
from ..settings import Length, check_at_most_one, check_length, check_number


@dataclass(frozen=True, kw_only=True, repr=False)
class Spline(Smoother):
    """The cubic smoothing spline, with a knot at every x."""

    lam: float | str = "reml"
    df: float | None = None
    cutoff: Length | None = None
    period: Length | None = None
    causal: bool = False
    robust: bool | int = False
    quantile: float | None = None
    pooled: bool = False

    lengths = ("cutoff", "period")
    reports = {"lam": Kind.NUMBER, "cutoff": Kind.LENGTH}  # noqa: RUF012

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lam", self.lam, least=0, rules=("reml", "gcv", "cv"))
        if self.df is not None:
            check_number("df", self.df, least=2)
        if self.cutoff is not None:
            check_length("cutoff", self.cutoff)
        check_at_most_one(lam=self.lam != "reml", df=self.df is not None, cutoff=self.cutoff is not None)

    def fit(self, batch: Batch) -> Fit:
        raise NotImplementedError
