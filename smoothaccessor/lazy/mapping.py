"""Make dask frames from pandas frames and from tasks, and carry any object through them."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import tokenize
from dask.dataframe.dispatch import concat
from dask.delayed import Delayed
from dask.utils import key_split

from ..containers.values import is_text

BOX = pd.Series(dtype=object)


class Constant:
    """Hides an argument from dask, which would partition a pandas object and take a dataclass apart."""

    def __init__(self, value: Any, token: str | None = None) -> None:
        self.value, self.token = value, token

    def __dask_tokenize__(self) -> str:
        return self.token or tokenize(self.value)


def boxed(value: Any) -> pd.Series:
    """Hold any object as a partition."""
    return boxes([value])


def boxes(values: Sequence[Any]) -> pd.Series:
    return pd.Series(np.fromiter(values, object, len(values)), dtype=object, copy=False)


def unboxed(box: pd.Series) -> Any:
    return box.iloc[0]


def mapped(
    function: Callable[..., Any],
    *arguments: Any,
    meta: Any,
    keeps_index: bool = False,
    name: str | None = None,
) -> Any:
    """Apply a function partition by partition. An argument with one partition is given to each."""
    return dd.map_partitions(
        function,
        *arguments,
        meta=meta,
        token=name or function.__name__.replace("_", "-"),
        enforce_metadata=False,
        align_dataframes=False,
        clear_divisions=not keeps_index,
    )


def from_pandas(frame: pd.DataFrame, chunks: int | None) -> dd.DataFrame:
    with _sparing_objects(frame):
        return dd.from_pandas(flat_index(frame), chunksize=chunks or max(len(frame), 1), sort=False)


def from_tasks(tasks: Sequence[Delayed], meta: Any, divisions: tuple[Any, ...] | None = None) -> dd.DataFrame:
    with _sparing_objects(meta):
        return dd.from_delayed(tasks, meta, divisions, prefix=key_split(tasks[0].key), verify_meta=False)


def from_values(
    values: Sequence[Any], divisions: tuple[Any, ...] | None = None, token: str | None = None
) -> dd.Series:
    """Box each value as a partition. A `token` that identifies them all saves hashing them."""
    token = token or tokenize(values)
    with _sparing_objects(BOX):
        constants = [Constant(value, token) for value in values]
        return dd.from_map(
            _box, constants, meta=BOX, divisions=divisions, label="smooth-box", enforce_metadata=False
        )


def _box(constant: Constant) -> pd.Series:
    return boxed(constant.value)


def joined(pieces: list[pd.DataFrame], meta: pd.DataFrame) -> pd.DataFrame:
    """Concatenate frames. Unlike pandas, dask keeps a column categorical where their categories differ."""
    return concat(pieces) if len(pieces) > 1 else pieces[0] if pieces else meta


def flat_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn the levels of a MultiIndex, which a dask frame cannot have, into columns."""
    if frame.index.nlevels == 1:
        return frame
    levels = [level for level, name in enumerate(frame.index.names) if name not in frame]
    return frame.reset_index(levels).reset_index(drop=True)


def _sparing_objects(sample: pd.DataFrame | pd.Series) -> dask.config.set:
    """Stop dask from turning columns of objects into text, if some hold other things, such as dates."""
    columns = [sample.index, *(values for _, values in pd.DataFrame(sample).items())]
    are_text = all(is_text(values) for values in columns if values.dtype == object)
    return dask.config.set({} if are_text else {"dataframe.convert-string": False})
