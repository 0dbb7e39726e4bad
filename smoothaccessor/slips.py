"""Cures for calls of the accessor or a model that follow another library's habits; see `smoothers.cures`."""

import re
import reprlib
from collections.abc import Collection, Hashable, Sequence
from datetime import timedelta
from typing import Any

from .containers.groups import as_list
from .smoothers.base import Smoother
from .smoothers.cures import FORMULA, SMOOTHNESS, by_word, first_offered, rest_by_keyword
from .smoothers.settings import is_number, suggestion

_OUR_METHODS = by_word(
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
_OUR_MEMBERS = by_word(
    {
        "params coef coef_ intercept_ bse pvalues get_coeffs": "coefficients()",
        "forecast get_forecast": "predict(at=..., extrapolate=True)",
        "fitted fittedvalues transform": "predict()",
        "conf_int get_prediction": "predict(interval=0.95)",
        "derivative": "predict(derivative=1)",
        "resid": "residuals()",
        "rsquared df lam bandwidth span status": "summary()",
        "trend seasonal": "components()",
        "fit update": "refit(data)",
        "feature_importances_": "importance()",
    }
)
_LENGTH = re.compile(r"[\d.]+ ?[A-Za-z]+( [\d:.]+)?")

only_target_by_position = rest_by_keyword(
    " Only the first argument goes by position, and it names what to smooth: y on a frame, or dim on xarray. "
    "Give the rest by keyword, as in ('temp', x='time'). Put arrays in a pd.Series(y, index=x)."
)
"""For a call such as SciPy's `spline(x, y)`."""


def cure_for_method(name: str, methods: Collection[str], is_of_model: bool = False) -> str:
    if is_of_model:
        return f" Fit a model first, as in .smooth.fit(sa.Spline()).{name}()."
    if call := _OUR_METHODS.get(name.lower()):
        return f" Use .smooth.{call}."
    return suggestion(name, methods) or f" The methods are: {', '.join(methods)}."


def cure_for_member(name: str, members: Collection[str]) -> str:
    """Say what to ask of a model in place of an attribute that it lacks."""
    call = _OUR_MEMBERS.get(name)
    return f" Use model.{call}." if call else suggestion(name, members)


def cure_for_window_along(dim: Hashable, settings: Sequence[str]) -> str:
    setting = first_offered(SMOOTHNESS, settings)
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
        return FORMULA
    if is_number(target):
        setting = first_offered(SMOOTHNESS, settings)
        is_setting = setting and not any(map(is_number, labels))
        return f" Give a setting by keyword, such as {setting}={target!r}." if is_setting else ""
    if isinstance(target, timedelta) or _LENGTH.fullmatch(str(target)):
        setting = first_offered("bandwidth cutoff", settings)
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
    cure = FORMULA if "~" in method else cure_for_method(method, methods)
    return ValueError(f"method={method!r} names no smoother.{cure}")
