"""What every container offers once it is joined with a smoother."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

from ..engine.diagnostics import Diagnostics
from ..engine.query import Query
from .binding import Binding


@dataclass(eq=False)
class Roles:
    """Which data play which part, as the user gave them."""

    y: Any = None
    dim: Any = None
    x: Any = None
    by: Any = None
    weights: Any = None
    time_unit: Any = "D"
    drops_missing_keys: bool = True
    unnamed: tuple[str, ...] = ()
    """In a model's roles, which hold only names: those that were given as values that no name finds again."""

    def require(self, roles: Iterable[str], method: str, cure: str) -> None:
        for role in (role for role in roles if role in self.unnamed):
            raise ValueError(
                f"{method} finds {role} in the new data by name, but the model was given it as values. "
                + cure.format(role=role)
            )


class FittedSeries(NamedTuple):
    """One fitted series, to draw or describe."""

    title: str
    y_name: Hashable
    binding: Binding
    fit: Diagnostics
    series: int

    @property
    def label(self) -> str:
        return ": ".join(filter(None, ["" if self.y_name is None else str(self.y_name), self.title]))


class Source(Protocol):
    """Labelled data and a smoother. Until `with_fits`, each request fits anew and stores nothing."""

    @property
    def is_lazy(self) -> bool: ...

    @property
    def n_series(self) -> int | None:
        """None if it cannot be known without computing."""

    @property
    def binding(self) -> Binding: ...

    def with_fits(self) -> Self: ...

    def predict(self, at: Any, query: Query) -> Any: ...

    def residuals(self) -> Any: ...

    def summary(self) -> Any: ...

    def table(self, name: str) -> Any: ...

    def fitted_series(self) -> Iterator[FittedSeries]: ...
