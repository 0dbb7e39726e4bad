"""What every container offers once it is joined with a smoother."""

from collections.abc import Container, Hashable, Iterable, Iterator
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

    def with_fits(self) -> Self: ...

    def predict(self, at: Any, query: Query) -> Any: ...

    def residuals(self) -> Any: ...

    def summary(self) -> Any: ...

    def table(self, name: str) -> Any: ...

    def fitted_series(self) -> Iterator[FittedSeries]: ...


def output_name(y_name: Hashable, output: str) -> str:
    if isinstance(y_name, tuple):
        y_name = "_".join(str(level) for level in y_name if level != "")
    return output if y_name is None else f"{y_name}_{output}"


def output_names(
    y_name: Hashable, query: Query, is_only_y: bool, taken: Container[Hashable] = ()
) -> list[str]:
    """Name each output of one y. A term keeps its own name, unless its predictor is there to have that."""
    plain = query.plain_outputs if is_only_y else ()
    return [
        output_name(y_name, output)
        if output not in plain
        else output_name("y" if y_name is None else y_name, output)
        if output in taken
        else output
        for output in query.outputs
    ]


def title_of(names: Any, labels: Any) -> str:
    return ", ".join(
        f"{label}" if name is None else f"{name} = {label}" for name, label in zip(names, labels, strict=True)
    )
