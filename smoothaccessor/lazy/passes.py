"""Pass over the partitions of a dask frame several times, in a graph that builds in linear time.

A state is any object, boxed in a dask Series of one partition. A pass gives the state and each partition to a
step, and combines the results into the next state.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
from dask.base import tokenize

from .mapping import BOX, Constant, boxed, boxes, from_values, mapped, unboxed


@dataclass(frozen=True, eq=False)
class Partition:
    """A partition that a step reads only if it needs to.

    Rows that the passes shared would stay in memory from the first pass to the last. So those that one task
    makes from nothing, as in reading a file, are made again by each step that asks for them.
    """

    number: int
    rows: pd.DataFrame | None = None
    key: Any = None
    task: Any = None

    def read(self) -> pd.DataFrame:
        return dask.get({self.key: self.task}, self.key) if self.rows is None else self.rows

    def __sizeof__(self) -> int:
        return 1000 if self.rows is None else int(self.rows.memory_usage().sum())


def partitions_of(data: dd.DataFrame, keeps_index: bool = False) -> tuple[dd.Series, bool]:
    """Box each `Partition`. Also say whether they can be passed over again without holding more rows."""
    data = data.optimize()  # Until then dask may be wrong about the number of partitions.
    graph, keys = dict(data.__dask_graph__()), data.__dask_keys__()
    divisions = data.divisions if keeps_index and data.known_divisions else None
    are_tasks = [hasattr(each, "func") for each in graph.values()]
    if len(graph) == len(keys) and all(are_tasks):
        sources = [Partition(number, None, key, graph[key]) for number, key in enumerate(keys)]
        return from_values(sources, divisions, tokenize(keys[0])), True
    numbers = from_values(range(len(keys)), data.divisions if data.known_divisions else None)
    return mapped(smooth_hold, data, numbers, meta=BOX, keeps_index=keeps_index), not any(are_tasks)


def initial(value: Any) -> dd.Series:
    """Make the first state. It comes from two partitions, so that it is `unfused`."""
    return from_values([value, None]).repartition(npartitions=1)


def map_reduce(
    name: str,
    step: Callable[..., Any],
    combine: Callable[[Any, Sequence[Any]], Any],
    state: dd.Series,
    partitions: dd.Series,
    *others: dd.Series,
) -> dd.Series:
    """Return the state `combine(state, [step(state, *each) for each in zip(partitions, *others)])`."""
    results = mapped(_step, partitions, state, Constant(step), *others, meta=BOX, name=name)
    joined = results.repartition(npartitions=1)
    return unfused(mapped(_combine, joined, Constant(combine), meta=BOX, name=f"{name}-combine"))


def map_with(
    name: str, step: Callable[..., Any], state: dd.Series, *boxed_series: dd.Series, meta: Any
) -> Any:
    """Return the frame with the partitions `step(state, *values)`, and the divisions of the first series."""
    first, *others = boxed_series
    return mapped(_apply, first, state, Constant(step), *others, meta=meta, name=name, keeps_index=True)


def scattered(state: dd.Series, count: int) -> dd.Series:
    """Give each of `count` partitions its own item of a state that is a list, so that none receives all."""
    return mapped(smooth_scatter, state, meta=BOX).repartition(npartitions=count)


def unfused(state: dd.Series) -> dd.Series:
    """Keep dask from fusing a state's task into each of those that use it, which would repeat its work."""
    return dd.concat([state, from_values([None])], ignore_unknown_divisions=True).repartition(npartitions=1)


def smooth_hold(rows: pd.DataFrame, number: pd.Series) -> pd.Series:
    return boxed(Partition(unboxed(number), rows))


def smooth_scatter(state: pd.Series) -> pd.Series:
    return boxes(unboxed(state))


def _step(
    partition: pd.Series, state: pd.Series, step: Constant, *others: pd.Series, partition_info: Any = None
) -> pd.Series:
    # The state travels on with the first result. If the next state named it too, the expression would double
    # with each pass.
    result = step.value(unboxed(state), unboxed(partition), *map(unboxed, others))
    return boxes([unboxed(state), result] if partition_info["number"] == 0 else [result])


def _combine(results: pd.Series, combine: Constant) -> pd.Series:
    state, *rest = results
    return boxed(combine.value(state, rest))


def _apply(first: pd.Series, state: pd.Series, step: Constant, *others: pd.Series) -> Any:
    return step.value(unboxed(state), unboxed(first), *map(unboxed, others))
