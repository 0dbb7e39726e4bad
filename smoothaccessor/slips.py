"""Cures for calls that follow the habits of pandas, xarray, SciPy, statsmodels, scikit-learn or R.

A cure is a sentence to append to an error, and starts with a space.
"""

import re
import reprlib
from collections.abc import Collection, Hashable, Sequence
from datetime import timedelta
from functools import wraps
from typing import Any, cast

from .containers.groups import as_list
from .smoothers.base import Smoother
from .smoothers.compiled import Function
from .smoothers.settings import is_number, suggestion


def _by_word(table: dict[str, str]) -> dict[str, str]:
    return {word: value for words, value in table.items() for word in words.split()}


_SMOOTHNESS = "bandwidth cutoff span df degree"
_OUR_OPTIONS = _by_word(
    {
        "window window_length win sigma std bw h halflife frac f span bandwidth cutoff": _SMOOTHNESS,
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
_FORMULA = (
    " There are no formulas: name y and list the predictors, as in .smooth.additive('y', x=['a', 'b'])."
)
_ADVICE = _by_word(
    {
        "formula": _FORMULA,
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
_OUR_METHODS = _by_word(
    {
        "rolling mean moving_average": "kernel(bandwidth=..., degree=0, kernel='uniform')",
        "gaussian gaussian_filter": "kernel(bandwidth=..., degree=0)",
        "savgol savgol_filter": "kernel(bandwidth=..., degree=2, kernel='uniform')",
        "ewm": "spline(cutoff=..., causal=True)",
        "interpolate interp": "spline(lam=0, at=...)",
        "hp hpfilter": "whittaker(lam=...)",
        "polyfit": "polynomial(degree=...)",
        "stl mstl seasonal_decompose decompose": "decompose()",
        "gam bam": "additive(y, x=[...])",
        "earth": "mars(y, x=[...])",
    }
)
_LENGTH = re.compile(r"[\d.]+ ?[A-Za-z]+( [\d:.]+)?")


def cure_for_option(name: str, offered: Sequence[str], owners: Sequence[str] = ()) -> str:
    """Say what to give for an unknown keyword. `owners` are the methods that do have it."""
    ours = _first_offered(_OUR_OPTIONS.get(name, ""), offered)
    cure = f" Did you mean {ours!r}?" if ours else _ADVICE.get(name, "")
    if owners:
        cure += f" The methods that have it are: {', '.join(owners)}; as in .smooth.{owners[0]}({name}=...)."
    return cure or suggestion(name, offered) or f" It takes: {', '.join(offered)}."


def cure_for_method(name: str, methods: Collection[str], is_of_model: bool = False) -> str:
    if is_of_model:
        return f" Fit a model first, as in .smooth.fit(sa.Spline()).{name}()."
    if call := _OUR_METHODS.get(name.lower()):
        return f" Use .smooth.{call}."
    return suggestion(name, methods) or f" The methods are: {', '.join(methods)}."


def cure_for_window_along(dim: Hashable, settings: Sequence[str]) -> str:
    setting = _first_offered(_SMOOTHNESS, settings)
    return f" Give the dimension first, as in ({dim!r}{f', {setting}=...' if setting else ''})."


def cure_for_target(
    target: Any, labels: Sequence[Hashable], settings: Sequence[str], methods: Collection[str]
) -> str:
    """Recognise a first argument that is no name at all; give "" for any other."""
    if isinstance(target, dict) and target:
        return cure_for_window_along(next(iter(target)), settings)
    if not (isinstance(target, Smoother | str | timedelta) or is_number(target)) or target in labels:
        return ""
    if isinstance(target, Smoother) or target in methods:
        return f" Give it as method={target!r}."
    if isinstance(target, str) and "~" in target:
        return _FORMULA
    if is_number(target):
        setting = _first_offered(_SMOOTHNESS, settings)
        is_setting = setting and not any(map(is_number, labels))
        return f" Give a setting by keyword, such as {setting}={target!r}." if is_setting else ""
    if isinstance(target, timedelta) or _LENGTH.fullmatch(str(target)):
        setting = _first_offered("bandwidth cutoff", settings)
        smoothness = f"{setting}={target!r} for the smoothness, or " if setting else ""
        return f" Give a length by keyword: {smoothness}at={target!r} for the step of the result."
    return ""


def no_such_smoother(method: Any, methods: Collection[str], labels: Sequence[Hashable]) -> Exception:
    if all(isinstance(name, str) and name in labels for name in as_list(method)):
        return TypeError(f"The smoother comes before the data's names, as in fit(sa.Trend(), {method!r}).")
    if not isinstance(method, str):
        return TypeError(
            f"The method must be a smoother such as sa.Spline(), or a name; got {reprlib.repr(method)}."
        )
    cure = _FORMULA if "~" in method else cure_for_method(method, methods)
    return ValueError(f"method={method!r} names no smoother.{cure}")


def rest_by_keyword(method: Function) -> Function:
    """Explain a call such as SciPy's `spline(x, y)`, where Python would only count the arguments."""

    @wraps(method)
    def checked(self: Any, target: Any = None, /, *others: Any, **options: Any) -> Any:
        if others:
            raise TypeError(
                "Only the first argument goes by position, and it names what to smooth: y on a frame, or dim "
                "on xarray. Give the rest by keyword, as in ('temp', x='time'). Put arrays in a "
                "pd.Series(y, index=x)."
            )
        return method(self, target, **options)

    return cast(Function, checked)


def _first_offered(names: str, offered: Collection[str]) -> str | None:
    return next((name for name in names.split() if name in offered), None)
