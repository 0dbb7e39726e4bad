"""The names of results. Where the data have a dim or a key of the same name, the result gives way."""

from collections.abc import Container, Hashable
from typing import Any

import pandas as pd

from ..engine.query import Query


def output_name(y_name: Hashable, output: str) -> str:
    if isinstance(y_name, tuple):
        y_name = "_".join(str(level) for level in y_name if level != "")
    return output if y_name is None else f"{y_name}_{output}"


def output_names(
    y_name: Hashable, query: Query, is_only_y: bool, taken: Container[Hashable] = ()
) -> list[str]:
    """Name each output of one y. A term, `z` and `p` do without the name of the only y, unless `taken`."""
    names, plain = [], query.plain_outputs if is_only_y else ()
    for output in query.outputs:
        name = output if output in plain else output_name(y_name, output)
        names.append(output_name("y" if y_name is None else y_name, output) if name in taken else name)
    return names


def free_name(name: Any, taken: Container[Hashable], prefix: str = "fit") -> Any:
    while name in taken:
        name = f"{prefix}_{name}"
    return name


def indexed_table(index: pd.Index, table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: free_name(name, index.names)).set_axis(index)


def labelled_table(labels: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Lead the columns of a table with those that label its rows."""
    return pd.concat([labels, table.rename(columns=lambda name: free_name(name, labels.columns))], axis=1)


def title_of(names: Any, labels: Any) -> str:
    return ", ".join(
        f"{label}" if name is None else f"{name} = {label}" for name, label in zip(names, labels, strict=True)
    )
