"""The settings of kernel ridge regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from ..base import Fit, Kind, Smoother
from ..batch import Batch
from ..settings import check_choice, check_flag, check_integer, check_number


@dataclass(frozen=True, kw_only=True, repr=False)
class KernelRidge(Smoother):
    """Kernel ridge regression: the f that minimises ``sum(w * (y - f(x)) ** 2) + alpha * norm(f) ** 2``.

    Parameters
    ----------
    kernel : {"rbf", "laplacian", "polynomial", "linear"}, default "rbf"
    gamma : float, optional
    alpha : float or "cv", default "cv"
    degree : int, default 3
    coef0 : float, default 1
    center : bool, default True
    rank : int, optional
    pooled : bool, default False
    """

    kernel: str = "rbf"
    gamma: float | None = None
    alpha: float | str = "cv"
    degree: int = 3
    coef0: float = 1
    center: bool = True
    rank: int | None = None
    pooled: bool = False

    reports: ClassVar[Mapping[str, Kind]] = {"alpha": Kind.NUMBER, "gamma": Kind.NUMBER, "rank": Kind.COUNT}
    takes_several_predictors: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("kernel", self.kernel, ("rbf", "laplacian", "polynomial", "linear"))
        if self.gamma is not None:
            check_number("gamma", self.gamma, above=0)
        check_number("alpha", self.alpha, above=0, rules=("cv",))
        check_integer("degree", self.degree, 1)
        check_number("coef0", self.coef0, least=0)
        check_flag("center", self.center)
        if self.rank is not None:
            check_integer("rank", self.rank, 1)

    @property
    def takes_x_as_given(self) -> bool:
        return self.kernel in ("polynomial", "linear")

    def fit(self, batch: Batch) -> Fit:
        raise NotImplementedError
