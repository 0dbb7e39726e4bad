"""What a Dataset and a DataTree share: members that are smoothed one by one, and others that pass through."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import pandas as pd
import xarray as xr

from ..engine.query import Query
from .binding import Binding
from .cube import Cube
from .names import free_name, labelled_table
from .variables import Dims


@dataclass(frozen=True, eq=False)
class Composite(ABC):
    members: dict[Any, Any]
    """Each is a `Cube`, or a composite of them."""
    others: Any
    order: tuple[Any, ...]
    """The names of the members and of the others, as the data had them."""
    dims: Dims
    member_label: ClassVar[str]

    @abstractmethod
    def assemble(self, result_of: Callable[[Cube], Any], keeps_dims: bool) -> Any:
        """Put each cube's result in the place of its variable."""

    @abstractmethod
    def per_series(self, read: Callable[[Cube], xr.Dataset]) -> Any:
        """Join the cubes' results that are labelled by their series."""

    def cubes(self) -> Iterator[Cube]:
        for member in self.members.values():
            yield from member.cubes() if isinstance(member, Composite) else [member]

    def map(self, change: Callable[[Cube], Cube]) -> Self:
        members = {
            name: member.map(change) if isinstance(member, Composite) else change(member)
            for name, member in self.members.items()
        }
        return replace(self, members=members)

    @property
    def binding(self) -> Binding:
        """That of the first cube. The others have the same predictors."""
        return next(self.cubes()).binding

    @property
    def is_lazy(self) -> bool:
        return any(cube.is_lazy for cube in self.cubes())

    @property
    def n_series(self) -> int:
        return sum(cube.n_series for cube in self.cubes())

    def predict(self, at: Any, query: Query) -> Any:
        return self.assemble(lambda cube: cube.predict(at, query), keeps_dims=at is None)

    def residuals(self) -> Any:
        return self.assemble(Cube.residuals, keeps_dims=True)

    def summary(self) -> Any:
        return self.per_series(Cube.summary)

    def table(self, name: str) -> pd.DataFrame:
        joined = pd.concat({key: member.table(name) for key, member in self.members.items()})
        keys = pd.DataFrame({free_name(self.member_label, joined.columns): joined.index.get_level_values(0)})
        return labelled_table(keys, joined.reset_index(drop=True))
