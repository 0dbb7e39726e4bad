"""A short account of a model, as text or HTML."""

import re
from html import escape
from itertools import islice

import pandas as pd

from .containers.source import FittedSeries, Source
from .smoothers.base import Smoother

_MAX_SERIES = 6
_MAX_TERMS = 25
_SHOWN = ("n", "df", "sigma", "r2", "status")
_LONG_DECIMAL = re.compile(r"(?<![\w.'`])\d+\.\d{7,}(e[-+]?\d+)?(?![\w'`])")


def describe(smoother: Smoother, source: Source) -> str:
    heading, table, equation = _account(smoother, source)
    return "\n".join([heading, *([] if table is None else [table.to_string()]), *equation])


def describe_in_html(smoother: Smoother, source: Source) -> str:
    heading, table, equation = _account(smoother, source)
    body = "" if table is None else table.to_html(escape=True)
    formula = "<pre>{}</pre>".format(escape("\n".join(equation))) if equation else ""
    return f"<div><p><code>{escape(heading)}</code></p>{body}{formula}</div>"


def _account(smoother: Smoother, source: Source) -> tuple[str, pd.DataFrame | None, list[str]]:
    count = "" if source.n_series is None else f" of {source.n_series:,} series"
    if source.is_lazy:
        return f"Lazy {smoother!r} model{count}", None, []
    fitted_series = list(islice(source.fitted_series(), _MAX_SERIES))
    heading = f"{smoother!r} model{count}"
    if not fitted_series:
        return heading, None, []
    heading += " on " + ", ".join(predictor.name for predictor in fitted_series[0].binding.predictors)
    if len(fitted_series) != source.n_series:
        heading += f"; the first {len(fitted_series)}:"
    table = pd.DataFrame(map(_row, fitted_series), index=[fitted.label for fitted in fitted_series])
    if source.n_series != 1 or "coefficients" not in smoother.tables:
        return heading, table, []
    return heading, table, (_terms if "terms" in smoother.tables else _equation)(fitted_series[0])


def _row(fitted: FittedSeries) -> dict[str, str]:
    summary = fitted.binding.show_summary(fitted.fit.measures)
    own = [
        name for name in summary if name.startswith(tuple(fitted.binding.smoother.reports)) and name != "gcv"
    ]
    values = {name: pd.Series(summary[name][[fitted.series]]).iloc[0] for name in (*_SHOWN, *own)}
    return {name: _brief(value) for name, value in values.items()}


def _brief(value: object) -> str:
    if isinstance(value, pd.Timedelta) and value > pd.Timedelta(minutes=1):
        return f"{value / pd.Timedelta(days=1):.4g} days" if value.days else str(value.round("s"))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _terms(fitted: FittedSeries) -> list[str]:
    tables = [pd.DataFrame(table)[["term", "df", "p"]] for table in fitted.fit.tables("terms")]
    text = (table.to_string(index=False, float_format=_brief, max_rows=_MAX_TERMS) for table in tables)
    return "".join(text).splitlines()


def _equation(fitted: FittedSeries) -> list[str]:
    tables = fitted.fit.tables("coefficients")
    terms = [pair for table in tables for pair in zip(table["term"], table["coef"], strict=True)]
    lines = [f"{'y' if fitted.y_name is None else fitted.y_name} ="]
    for term, coef in terms[:_MAX_TERMS]:
        rounded = _LONG_DECIMAL.sub(lambda number: f"{float(number[0]):.7g}", term)
        lines.append(f"  {'-' if coef < 0 else '+'} {abs(coef):.6g}{'' if term == '1' else ' * ' + rounded}")
    if len(terms) > _MAX_TERMS:
        lines.append(f"  ... and {len(terms) - _MAX_TERMS} more terms")
    if origins := fitted.binding.origins():
        lines.append("with " + ", ".join(f"{name} {value}" for name, value in origins.items()))
    return lines if terms else []
