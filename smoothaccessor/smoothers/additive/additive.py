"""The settings of an additive model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..base import FamilyName, Fit, Kind, Smoother
from ..batch import Batch, Predictor
from ..settings import Length, as_names, check_integer, suggestion
from .fit import fit_additive
from .formula import Formula
from .seasons import Seasons, as_seasons, cycles_of, keep_what_recurs


@dataclass(frozen=True, kw_only=True, repr=False)
class Additive(Smoother):
    """A generalised additive model: an intercept plus a term for each predictor, through the family's link.

    A number or a time gets a penalised cubic spline; a category, boolean or text gets an effect for each
    level. The smoothness of all terms is chosen together by REML, and a term can shrink to a line or to
    nothing. With one time predictor, the choice and the bands allow for AR(1) noise along it. A row with a
    missing predictor, or with a level that its series never had, gives NaN.

    Parameters
    ----------
    linear : list of names, optional
        Predictors that get a straight line, which is not shrunk.
    period : dict, optional
        The period of each cyclic predictor, such as ``{"direction": 360}``.
    seasons : list of lengths or "auto", optional
        Seasons of the one time predictor, such as ``["7D", "1Y"]``, which may drift. ``"auto"`` takes each of
        the day, the week and the year that is sampled and repeats at least twice.
    interactions : list of pairs of names, optional
        Two numbers get a smooth surface, and a number with a category gets a curve for each level.
    segments : int or dict, optional
        The number of pieces in each predictor's spline. By default it grows as far as the data need, and the
        summary's `status` says if it limited the fit.
    family : {"gaussian", "poisson", "binomial", "gamma"}, default "gaussian"
        The distribution of y. The link is the logit for ``"binomial"``, and the logarithm for the other two.
    robust : bool or int, default False
        Discount outliers by bisquare passes.

    See Also
    --------
    Seasonal : A trend and seasons of time alone.
    Mars : Finds its own interactions among many predictors.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import smoothaccessor as sa
    >>> rng = np.random.default_rng(0)
    >>> frame = pd.DataFrame(rng.random((500, 2)), columns=["a", "b"])
    >>> frame["y"] = np.sin(6 * frame["a"]) + frame["b"] + rng.normal(0, 0.1, 500)
    >>> model = frame.smooth.fit(sa.Additive(), "y", x=["a", "b"])
    >>> round(float(model.summary()["sigma"].iloc[0]), 1)
    0.1
    """

    linear: Sequence[Hashable] = ()
    period: Mapping[Hashable, Length] | None = None
    seasons: Seasons = None
    interactions: Sequence[Sequence[Hashable]] = ()
    segments: int | Mapping[Hashable, int] | None = None
    family: FamilyName = "gaussian"
    robust: bool | int = False

    cycles = ("period", "seasons")
    rules = ("auto",)
    reports: ClassVar[Mapping[str, Kind]] = {"seasons": Kind.TEXT}
    tables: ClassVar[Mapping[str, Mapping[str, Kind]]] = {
        "terms": {"term": Kind.TEXT, "df": Kind.NUMBER, "p": Kind.NUMBER},
        "coefficients": {"term": Kind.TEXT, "coef": Kind.NUMBER, "se": Kind.NUMBER, "p": Kind.NUMBER},
    }
    takes_several_predictors = True
    takes_factors = True
    is_sum_of_terms = True
    tile_rows = 1 << 15

    def __post_init__(self) -> None:
        if self.period is not None and not isinstance(self.period, Mapping):
            raise TypeError(
                f"period must name each cyclic predictor, as in {{'hour': 24}}; got {self.period!r}."
            )
        super().__post_init__()
        for count in self.segments.values() if isinstance(self.segments, Mapping) else [self.segments]:
            if count is not None:
                check_integer("segments", count, 1, 10**6)
        given = self.interactions if isinstance(self.interactions, Iterable) else [self.interactions]
        pairs = tuple(tuple(pair) if isinstance(pair, list | tuple) else () for pair in given)
        if any(len(pair) != 2 or pair[0] == pair[1] for pair in pairs) or len(
            set(map(frozenset, pairs))
        ) < len(pairs):
            raise ValueError(
                f"interactions must list different pairs, as in [('a', 'b')]; got {self.interactions!r}."
            )
        linear = as_names("linear", self.linear)
        vars(self).update(
            linear=linear, interactions=pairs, seasons=as_seasons(self.seasons), period=self.period or None
        )

    @property
    def overhead(self) -> int:
        return 200

    def chooses_smoothness(self, predictors: Sequence[Predictor]) -> bool:
        return any(map(self.formula(predictors).is_smooth, range(len(predictors))))

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:
        formula = self.formula(predictors)
        formula.check_size(formula.first_segments(np.ones(1)))

    def components(self, predictors: Sequence[Predictor]) -> tuple[str, ...]:
        return "intercept", *self.formula(predictors).names

    def coefficient_terms(self, predictors: Sequence[Predictor]) -> tuple[str, ...]:
        linear = self.formula(predictors).linear
        return tuple(
            term
            for index, each in enumerate(predictors)
            for term in (
                [each.name]
                if index in linear
                else [f"{each.name}[{level}]" for level in (each.levels or ())[1:]]
            )
        )

    def fit(self, batch: Batch) -> Fit:
        formula = self.formula(batch.predictors)
        return fit_additive(formula, keep_what_recurs(batch, formula.cycles, formula.time or 0))

    def formula(self, predictors: Sequence[Predictor]) -> Formula:
        """Find the predictors that the settings name."""
        names = [predictor.name for predictor in predictors]

        def find(setting: str, name: Any, takes_factor: bool = False) -> int:
            if str(name) not in names:
                raise KeyError(f"{setting} names {name!r}, but x is {names}.{suggestion(name, names)}")
            if predictors[names.index(str(name))].levels is not None and not takes_factor:
                raise ValueError(
                    f"{setting} names {name!r}, which is a category. Leave it out, or make it a number."
                )
            return names.index(str(name))

        linear = frozenset(find("linear", name) for name in self.linear)
        periods: dict[int, Any] = {find("period", name): cycle for name, cycle in (self.period or {}).items()}
        for index in linear & periods.keys():
            raise ValueError(
                f"{names[index]!r} cannot be both linear and cyclic. Take it out of linear or of period."
            )
        if isinstance(self.segments, Mapping):
            segments = {find("segments", name): count for name, count in self.segments.items()}
        else:
            segments = {} if self.segments is None else dict.fromkeys(range(len(names)), self.segments)
        pairs = [tuple(find("interactions", name, True) for name in pair) for pair in self.interactions]
        time = self._time_among(predictors)
        formula = Formula(
            tuple(predictors),
            (*((index,) for index in range(len(names))), *pairs),
            linear,
            periods,
            segments,
            time,
            () if time is None else cycles_of(self.seasons, predictors[time]),
            isinstance(self.seasons, tuple),
        )
        if len({"intercept", *formula.names}) <= len(formula.names):
            raise ValueError(
                f"The terms {['intercept', *formula.names]} need different names. Rename a predictor."
            )
        return formula

    def _time_among(self, predictors: Sequence[Predictor]) -> int | None:
        times = [index for index, predictor in enumerate(predictors) if predictor.calendar]
        if len(times) == 1:
            return times[0]
        if isinstance(self.seasons, tuple) and not times and predictors[0].levels is None:
            return 0
        if self.seasons is not None and (times or self.seasons != "auto"):
            raise ValueError(
                f"seasons need exactly one time predictor, or else a number as the first, but x is "
                f"{[predictor.name for predictor in predictors]}. Use period for a cyclic predictor."
            )
        return None
