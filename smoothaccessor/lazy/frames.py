"""Choose the plan for a dask frame."""

from typing import Any

from ..containers.source import Roles
from ..smoothers.base import Smoother
from .grouped import GroupedFrame
from .long import LongSeries
from .reading import read
from .shards import Sharded


def open_lazy_frame(obj: Any, smoother: Smoother, roles: Roles) -> Sharded:
    data, reading = read(obj, smoother, roles)
    return (LongSeries if reading.roles.by is None else GroupedFrame)(data, reading)
