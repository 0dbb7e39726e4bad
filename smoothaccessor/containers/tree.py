"""A DataTree as the cubes of each node that has something to smooth. The other nodes pass through."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import xarray as xr

from ..smoothers.base import Smoother
from .composite import Composite
from .cube import Cube
from .dataset import Cubes, open_dataset, smoothable
from .groups import as_list
from .source import FittedSeries, Roles
from .variables import smoothed_dims, without_dims


def is_tree(obj: Any) -> bool:
    """Older versions of xarray have no DataTree."""
    return isinstance(obj, getattr(xr, "DataTree", ()))


@dataclass(frozen=True, eq=False)
class Tree(Composite):
    members: dict[str, Cubes]
    others: dict[str, xr.Dataset]
    name: str | None
    member_label = "node"

    def with_fits(self) -> Self:
        return replace(
            self,
            members={path: node.with_fits() for path, node in self.members.items()},
            others={path: other.drop_vars(other.data_vars) for path, other in self.others.items()},
        )

    def assemble(self, result_of: Callable[[Cube], Any], keeps_dims: bool) -> Any:
        results = {path: node.assemble(result_of, keeps_dims) for path, node in self.members.items()}
        for path, other in self.others.items():
            results[path] = other if keeps_dims else without_dims(other, self.dims)
        return xr.DataTree.from_dict({path: results[path] for path in self.order}, name=self.name)

    def per_series(self, read: Callable[[Cube], xr.Dataset]) -> Any:
        """Join the nodes' results. A parent's is its child "summary", since they need not align."""
        summaries = {}
        for path, node in self.members.items():
            stem = path.rstrip("/") + "/"
            has_descendants = any(other != path and other.startswith(stem) for other in self.members)
            summaries[stem + "summary" if has_descendants else path] = node.per_series(read)
        return xr.DataTree.from_dict(summaries, name=self.name)

    def fitted_series(self) -> Iterator[FittedSeries]:
        for path, node in self.members.items():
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
    return Tree(nodes, others, tuple(datasets), dims, tree.name)
