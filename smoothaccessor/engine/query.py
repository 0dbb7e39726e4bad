"""What is asked of a fit at its query points."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..smoothers.base import Smoother
from ..smoothers.batch import Predictor, lie_on_a_line
from ..smoothers.settings import Length, check_choice, check_integer, check_length, check_number, is_number

Extrapolation = bool | Literal["nearest"]


@dataclass(frozen=True)
class Query:
    derivative: int = 0
    interval: float | None = None
    interval_kind: Literal["confidence", "prediction"] = "confidence"
    noise: Literal["auto", "white"] = "auto"
    extrapolate: Extrapolation | None = None
    max_gap: Length | None = None
    scale: Literal["response", "link"] = "response"
    kind: Literal["fit", "components", "residuals", "score"] = "fit"
    components: tuple[str, ...] = ()
    needs_y: bool = False
    """Whether the points come with a y to compare with the fit."""
    weights: Hashable = None
    """The name of those points' weights, if they have any."""

    def __post_init__(self) -> None:
        check_integer("derivative", self.derivative, 0, 2)
        check_choice("interval_kind", self.interval_kind, ("confidence", "prediction"))
        check_choice("noise", self.noise, ("auto", "white"))
        check_choice("scale", self.scale, ("response", "link"))
        if self.extrapolate is not None and not isinstance(self.extrapolate, np.bool_):
            check_choice("extrapolate", self.extrapolate, (True, False, "nearest"))
        if self.interval is not None:
            check_number("interval (a level such as 0.95)", self.interval, above=0, below=1)
        if self.max_gap is not None and not (is_number(self.max_gap) and self.max_gap == 0):
            check_length("max_gap", self.max_gap)
        if self.interval_kind == "prediction" and self.derivative:
            raise ValueError(
                f"interval_kind='prediction' bounds new values of y, so it does not go with "
                f"derivative={self.derivative}. Use interval_kind='confidence'."
            )

    @property
    def outputs(self) -> tuple[str, ...]:
        bounds = () if self.interval is None else ("se", "lower", "upper")
        if self.kind == "fit":
            return "fit", *bounds
        if self.kind == "components":
            names = [name + end for name in self.components for end in ("", *(f"_{end}" for end in bounds))]
            return *names, *(("residual", "adjusted") if self.needs_y else ())
        return ("residual",) if self.kind == "residuals" else ("fit", "residual", "z", "p")

    @property
    def is_table(self) -> bool:
        """Whether the result has a column or variable for each output, and is not shaped as y is."""
        return self.interval is not None or self.kind in ("components", "score")

    @property
    def plain_outputs(self) -> tuple[str, ...]:
        """The outputs whose names do without that of y, where there is only one y."""
        if self.kind == "components":
            return () if self.components[0] == "trend" else self.outputs
        return ("z", "p") if self.kind == "score" else ()

    @property
    def is_bare(self) -> bool:
        """Whether the method's formula is wanted everywhere, even where it runs wild in a gap."""
        return self.extrapolate != "nearest" and bool(self.extrapolate)

    def check_against(self, smoother: Smoother, predictors: Sequence[Predictor]) -> None:
        needs = None
        if self.derivative and not lie_on_a_line(predictors):
            needs = f"derivative={self.derivative!r} needs a single numeric or time predictor"
        elif self.max_gap is not None and any(predictor.levels is not None for predictor in predictors):
            needs = f"max_gap={self.max_gap!r} needs numeric or time predictors"
        if needs:
            names = [predictor.name for predictor in predictors]
            raise ValueError(f"{needs}, but x is {names}. Leave it out, or fit on such an x.")
        if smoother.family != "gaussian" and self.interval_kind == "prediction" and self.scale == "link":
            raise ValueError(
                "interval_kind='prediction' bounds new values of y, so it needs scale='response'."
            )
        if self.kind == "score" and (smoother.causal or smoother.quantile is not None):
            name = "causal" if smoother.causal else "quantile"
            raise ValueError(
                f"score needs the mean of y and its noise, which a {name} fit lacks. Use residuals."
            )
        if self.kind == "components" and self.interval_kind == "prediction":
            raise ValueError(
                "interval_kind='prediction' bounds new values of y, not components. Use predict."
            )
        is_mapped = (
            smoother.family != "gaussian" and self.scale == "response" and self.components[:1] == ("trend",)
        )
        if is_mapped and self.derivative:
            raise ValueError(
                f"The derivatives of components with family={smoother.family!r} need scale='link'."
            )
        if smoother.causal and self.interval is not None:
            raise ValueError(
                f"interval={self.interval} would look ahead, since the noise is estimated from the whole "
                "series. Leave out interval or causal."
            )
        smoother.check_request(predictors, self.derivative)


def may_stray(smoother: Smoother, is_bare: bool = False) -> bool:
    """Say whether the rule for gaps applies to a smoother's curve."""
    return not (is_bare or smoother.is_sum_of_terms or smoother.stays_in_range)
