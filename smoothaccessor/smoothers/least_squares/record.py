"""The base of the frozen dataclasses of arrays in this package."""

from typing import Any, ClassVar

import numpy as np

from ..batch import frozen


class Record:
    """Keeps its arrays read-only, so that each loop compiles once, and pickles no cached property."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __post_init__(self) -> None:
        state = vars(self)
        for name, value in state.items():
            if isinstance(value, np.ndarray):
                state[name] = frozen(value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()
