"""A DataTree as the cubes of each node that has something to smooth. The other nodes pass through."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd
import xarray as xr

from ..engine.query import Query
from ..smoothers.base import Smoother
from .cube import Cube
from .dataset import Cubes, open_dataset, smoothable
from .groups import as_list
from .source import FittedSeries, Roles
from .variables import Dims, smoothed_dims, without_dims


def is_tree(obj: Any) -> bool:
    """Older versions of xarray have no DataTree."""
    return isinstance(obj, getattr(xr, "DataTree", ()))


@dataclass(frozen=True, eq=False)
class Tree:
    nodes: dict[str, Cubes]
    others: dict[str, xr.Dataset]
    order: tuple[str, ...]
    name: str | None
    dims: Dims

    @property
    def is_lazy(self) -> bool:
        return any(node.is_lazy for node in self.nodes.values())

    @property
    def n_series(self) -> int:
        return sum(node.n_series for node in self.nodes.values())

    def each(self, change: Callable[[Cube], Cube]) -> Self:
        return replace(self, nodes={path: node.each(change) for path, node in self.nodes.items()})

    def with_fits(self) -> Self:
        return replace(
            self,
            nodes={path: node.with_fits() for path, node in self.nodes.items()},
            others={path: other.drop_vars(other.data_vars) for path, other in self.others.items()},
        )

    def predict(self, at: Any, query: Query) -> Any:
        return self.assemble(lambda cube: cube.predict(at, query), keeps_dims=at is None)

    def residuals(self) -> Any:
        return self.assemble(Cube.residuals, keeps_dims=True)

    def assemble(self, result_of: Callable[[Cube], Any], keeps_dims: bool) -> Any:
        """Put each cube's result in the place of its variable."""
        results = {path: node.assemble(result_of, keeps_dims) for path, node in self.nodes.items()}
        for path, other in self.others.items():
            results[path] = other if keeps_dims else without_dims(other, self.dims)
        return xr.DataTree.from_dict({path: results[path] for path in self.order}, name=self.name)

    def summary(self) -> Any:
        return self.per_series(Cube.summary)

    def per_series(self, read: Callable[[Cube], xr.Dataset]) -> Any:
        """A node's own result is its child "summary" if others lie below it, since theirs need not align."""
        summaries = {}
        for path, node in self.nodes.items():
            stem = path.rstrip("/") + "/"
            has_descendants = any(other != path and other.startswith(stem) for other in self.nodes)
            summaries[stem + "summary" if has_descendants else path] = node.per_series(read)
        return xr.DataTree.from_dict(summaries, name=self.name)

    def table(self, name: str) -> pd.DataFrame:
        tables = {path: node.table(name) for path, node in self.nodes.items()}
        return pd.concat(tables, names=["node"]).reset_index(level=0).reset_index(drop=True)

    def fitted_series(self) -> Iterator[FittedSeries]:
        for path, node in self.nodes.items():
            for fitted in node.fitted_series():
                yield fitted._replace(title=", ".join(filter(None, [path, fitted.title])))


def nodes_of(tree: Any) -> dict[str, xr.Dataset]:
    return {"/" if node is tree else "/" + node.relative_to(tree): node.to_dataset() for node in tree.subtree}


def open_tree(tree: Any, smoother: Smoother, roles: Roles, make_blocks: Callable[..., Any]) -> Tree:
    datasets = nodes_of(tree)
    dims = smoothed_dims([dim for each in datasets.values() for dim in each.dims], roles.dim)
    for name in [] if roles.y is None else as_list(roles.y):
        if not any(name in each.data_vars for each in datasets.values()):
            raise KeyError(f"y names {name!r}, but no node of the tree has such a variable.")
    nodes = {}
    for path, dataset in datasets.items():
        names = smoothable(dataset, dims, roles) if roles.y is None else as_list(roles.y)
        if names := [name for name in names if name in dataset.data_vars]:
            nodes[path] = open_dataset(dataset, dims, smoother, replace(roles, y=names), make_blocks)
    if not nodes:
        raise ValueError(f"No node of the tree has a numeric variable that runs along {list(dims)}.")
    others = {path: dataset for path, dataset in datasets.items() if path not in nodes}
    return Tree(nodes, others, tuple(datasets), tree.name, dims)
