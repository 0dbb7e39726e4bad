"""The settings of MARS (Friedman 1991). `forward.py` grows the model, and `backward.py` prunes it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..base import FamilyName, Fit, Kind, Smoother, Table
from ..batch import Batch, Ints, Predictor, frozen
from ..limits import check_size
from ..settings import as_names, check_flag, check_integer, check_number, suggestion
from ..terms import COEFFICIENTS
from .backward import backward_pass
from .candidates import default_endspan, default_minspan
from .fit import HingeSum, standard_units
from .forward import Settings, forward_pass
from .levels import Levels
from .tables import TABLES

STEPS_PER_HOUR = 1e13


@dataclass(frozen=True, kw_only=True, repr=False)
class Mars(Smoother):
    """Multivariate adaptive regression splines: a sum of products of hinges, ``h(u) = max(u, 0)``.

    A forward pass keeps adding the pair of hinges that lowers the weighted sum of squares most. A backward
    pass then removes terms one by one and keeps the model of ``M`` terms with the lowest
    ``gcv = (rss / n) / (1 - (M + penalty * (M - 1) / 2) / n) ** 2``.

    Parameters
    ----------
    degree : int, default 1
        The most predictors in one term. 1 gives an additive model.
    max_terms : int, optional
        The forward pass's limit, intercept included. A pair counts as two. The default is
        ``min(200, max(20, 2 * predictors)) + 1``.
    penalty : float, optional
        What a knot costs in the GCV. The default is 2 at degree 1, and 3 above.
    threshold : float, default 0.001
        The forward pass ends when a step would add less than this to R², or R² is this close to 1.
    minspan : int, optional
        The fewest rows from one candidate knot to the next. The default is Friedman's rule.
    endspan : int, optional
        The fewest rows between a knot and either end of the data. The default is Friedman's rule.
        Interactions keep three times as far away.
    prune : bool, default True
        False keeps every term of the forward pass.
    linear : name or list of names, optional
        Predictors that enter only as they are, without knots.
    family : {"gaussian", "poisson", "binomial", "gamma"}, default "gaussian"
        Choose the terms by least squares, and then fit their coefficients on a log or logit scale.

    See Also
    --------
    Additive : Smooth terms, with honest bands and tests.

    Notes
    -----
    Categorical, boolean and text predictors are factors: a term picks a subset of their levels. A row with
    a missing predictor, or a level that its series never had, gets NaN. Derivatives need a single numeric
    predictor. Intervals take the chosen terms as given, so they are somewhat too narrow.

    Examples
    --------
    >>> import numpy as np, pandas as pd, smoothaccessor as sa
    >>> frame = pd.DataFrame({"temp": np.arange(41.0)})
    >>> frame["load"] = 5 + 2 * np.maximum(frame["temp"] - 18, 0)
    >>> model = frame.smooth.fit(sa.Mars(minspan=1), "load", x="temp")
    >>> model.coefficients()["term"].tolist()
    ['1', 'h(temp-18)']
    >>> frame.smooth.mars("load", x="temp", minspan=1, at=[10, 30]).round(6).tolist()
    [5.0, 29.0]
    """

    degree: int = 1
    max_terms: int | None = None
    penalty: float | None = None
    threshold: float = 0.001
    minspan: int | None = None
    endspan: int | None = None
    prune: bool = True
    linear: Hashable | Sequence[Hashable] = ()
    family: FamilyName = "gaussian"

    reports: ClassVar[Mapping[str, Kind]] = {"gcv": Kind.NUMBER, "terms": Kind.COUNT, "stopped": Kind.TEXT}
    tables: ClassVar[Mapping[str, Mapping[str, Kind]]] = {
        "coefficients": COEFFICIENTS,
        "importance": {"predictor": Kind.TEXT, "subsets": Kind.COUNT, "gcv": Kind.NUMBER, "rss": Kind.NUMBER},
        "path": {
            "pass": Kind.TEXT,
            "term": Kind.TEXT,
            "terms": Kind.COUNT,
            "rss": Kind.NUMBER,
            "gcv": Kind.NUMBER,
        },
    }
    takes_several_predictors: ClassVar[bool] = True
    is_sum_of_terms = True
    chooses_by_least_squares = True
    takes_factors: ClassVar[bool] = True
    tile_rows: ClassVar[int] = 1 << 14

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("degree", self.degree, 1)
        for name in ("max_terms", "minspan", "endspan"):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if self.penalty is not None:
            check_number("penalty", self.penalty, minimum=0)
        check_number("threshold", self.threshold, minimum=0, below=1)
        check_flag("prune", self.prune)
        object.__setattr__(self, "linear", as_names("linear", self.linear))

    @property
    def rule(self) -> str:
        return "gcv"

    def check_request(self, predictors: Sequence[Predictor], derivative: int) -> None:
        levels = {predictor.name: predictor.levels for predictor in predictors}
        for name in map(str, as_names("linear", self.linear)):
            if name not in levels:
                raise ValueError(
                    f"linear names {name!r}, which is not among the predictors {list(levels)}."
                    f"{suggestion(name, levels)}"
                )
            if levels[name] is not None:
                raise ValueError(
                    f"linear names {name!r}, which is a factor. Leave it out of linear, or make it numeric."
                )

    def fit(self, batch: Batch) -> Fit:
        settings = self._settings(batch)
        _check_size(batch, settings)
        y_origin, y_unit, w_unit, y, root_w = standard_units(batch)
        levels = Levels.seen_in(batch)
        x = frozen(levels.encode(batch)[0].T)
        terms, qr, stopped = forward_pass(x, y, root_w, batch.offsets, levels, settings)
        pruned = backward_pass(qr, batch.sizes, settings.penalty, self.prune)
        ranked = terms.of_column[np.arange(batch.n_series)[:, None], pruned.last_column]
        with np.errstate(over="ignore"):
            units = y_origin, y_unit, w_unit, w_unit * y_unit * y_unit
        return MarsFit(
            batch,
            batch.sizes,
            levels,
            terms,
            qr.n_columns,
            qr.rss,
            stopped,
            pruned,
            ranked,
            settings.penalty,
            *units,
        )

    def _settings(self, batch: Batch) -> Settings:
        sizes, n_predictors = batch.sizes, len(batch.predictors)
        longest, linear = int(sizes.max()), set(map(str, as_names("linear", self.linear)))

        def spacing(given: int | None, default: Callable[[Ints, int], Ints]) -> Ints:
            if given is None:
                return default(sizes, n_predictors)
            return np.full(len(sizes), min(given, longest), np.int64)

        max_terms = self.max_terms or min(200, max(20, 2 * n_predictors)) + 1
        return Settings(
            degree=int(min(self.degree, n_predictors)),
            max_terms=int(min(max_terms, 2 * longest + 1)),
            penalty=float((2 if self.degree == 1 else 3) if self.penalty is None else self.penalty),
            threshold=float(self.threshold),
            minspan=spacing(self.minspan, default_minspan),
            endspan=spacing(self.endspan, default_endspan),
            has_knots=np.array([predictor.name not in linear for predictor in batch.predictors]),
        )


class MarsFit(HingeSum):
    def table(self, name: str) -> Table:
        return TABLES[name](self)


def _check_size(batch: Batch, settings: Settings) -> None:
    n_rows, n_predictors, n_terms = len(batch.y), len(batch.predictors), settings.max_terms
    n_bytes = 20 * n_rows * (n_terms + n_predictors) + 16 * batch.n_series * n_terms**2
    n_steps = n_rows * n_terms * (n_terms + n_predictors * (n_terms // 4 if settings.degree > 1 else 1))
    check_size(
        f"MARS with max_terms={n_terms} and degree={settings.degree} on {n_rows:,} rows",
        "Lower max_terms or degree, or fit a sample of the rows.",
        gigabytes=n_bytes / 1e9,
        hours=n_steps / STEPS_PER_HOUR,
    )
