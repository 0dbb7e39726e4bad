"""Cures for arguments that follow the habits of pandas, xarray, SciPy, statsmodels, scikit-learn or R.

A cure is a sentence to append to an error, and starts with a space.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, NoReturn, cast

from .compiled import Function
from .settings import suggestion


def by_word(table: dict[str, str]) -> dict[str, str]:
    return {word: value for words, value in table.items() for word in words.split()}


SMOOTHNESS = "bandwidth cutoff span df degree"
_OUR_OPTIONS = by_word(
    {
        "window window_length win sigma std bw h halflife frac f span bandwidth cutoff": SMOOTHNESS,
        "s spar sp smooth smoothing lambda_ lmbda": "lam cutoff",
        "k n_splines n_knots nknots": "segments degree",
        "order polyorder": "degree",
        "period periods seasonal": "seasons period",
        "it iter iterations": "iterations robust",
        "link distribution": "family",
        "win_type": "kernel",
        "column columns subset endog": "y",
        "on coord index": "x",
        "axis": "dim",
        "groupby group groups": "by",
        "w sample_weight": "weights",
        "n_jobs workers": "threads",
        "freq rule newdata exog xvals xnew x_new new_x steps data": "at",
        "nu der": "derivative",
        "alpha ci level conf confidence se se_fit return_std": "interval",
        "ext fill_value": "extrapolate",
        "limit": "max_gap",
    }
)
"""For another library's keyword, ours that do its job, the closest first."""
FORMULA = " There are no formulas: name y and list the predictors, as in .smooth.additive('y', x=['a', 'b'])."
_ADVICE = by_word(
    {
        "formula": FORMULA,
        "center": " A fit is centred, unless it is spline or kernel with causal=True.",
        "min_periods skipna dropna missing nan_policy": " Missing values are left out. max_gap keeps holes.",
        "inplace": " The data are never changed, so assign the result.",
        "keep_attrs": " Attributes are kept.",
        "offset exposure": " For a rate, give counts over exposure as y, and the exposure as weights.",
        "model": " For factors in place of sums, give family='gamma', or 'poisson' for counts.",
        "method": " Where there are several rules to choose the smoothness, name one as in lam='gcv'.",
        "type": " scale='link' gives the link's scale, and components() the terms.",
        "figsize color title label": " Give your own axes as ax=, or change the figure that plot returns.",
    }
)
"""For keywords that have no counterpart."""
_ROLES = {"x", "y", "X", "endog", "exog", "data", "dim", "by", "weights", "w"}
FIT_ON_DATA = (
    " A smoother holds only settings. Fit it with data.smooth.fit(sa.{smoother}), which gives a model. For "
    "scikit-learn's X and y, wrap it in smoothaccessor.sklearn.SmoothRegressor."
)


class ModelMember:
    """Stands on a smoother for what only a model has. `__getattr__` would slow every other attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, smoother: Any, owner: type) -> NoReturn:
        shown = f"{owner.__name__}()" if smoother is None else repr(smoother)
        raise AttributeError(f"{shown} has no {self.name}.{FIT_ON_DATA.format(smoother=shown)}")


def cure_for_option(name: str, offered: Sequence[str], owners: Sequence[str] = ()) -> str:
    """Say what to give for an unknown keyword. `owners` are the methods that do have it."""
    ours = first_offered(_OUR_OPTIONS.get(name, ""), offered)
    cure = f" Did you mean {ours!r}?" if ours else _ADVICE.get(name, "")
    if owners:
        cure += f" The methods that have it are: {', '.join(owners)}; as in .smooth.{owners[0]}({name}=...)."
    return cure or suggestion(name, offered) or f" It takes: {', '.join(offered)}."


def check_settings(kind: type, arguments: Sequence[Any], settings: Collection[str]) -> None:
    """Refuse what a keyword-only dataclass of settings would, but with the cure."""
    if not is_dataclass(kind) or getattr(kind, "__match_args__", True):
        return
    offered, fit_on_data = (
        [field.name for field in fields(kind)],
        FIT_ON_DATA.format(smoother=f"{kind.__name__}()"),
    )
    if arguments:
        raise TypeError(f"{kind.__name__} takes its settings by keyword: {', '.join(offered)}.{fit_on_data}")
    for name in (name for name in settings if name not in offered):
        cure = fit_on_data if name in _ROLES else cure_for_option(name, offered)
        raise TypeError(f"{kind.__name__} has no setting {name!r}.{cure}")


def rest_by_keyword(cure: str) -> Callable[[Function], Function]:
    """Explain a call with too many positional arguments, where Python would only count them."""

    def decorate(function: Function) -> Function:
        maximum = function.__code__.co_argcount

        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            if len(arguments) > maximum:
                raise TypeError(f"Too many arguments were given by position.{cure}")
            return function(*arguments, **options)

        return cast(Function, checked)

    return decorate


def first_offered(names: str, offered: Collection[str]) -> str | None:
    return next((name for name in names.split() if name in offered), None)
