"""Choose the plan for a dask frame."""

from typing import Any

from ..containers.source import Roles
from ..smoothers.base import Smoother
from .grouped import GroupedFrame
from .inputs import read
from .long import LongSeries
from .shards import Sharded


def open_lazy_frame(obj: Any, smoother: Smoother, roles: Roles) -> Sharded:
    data, spec = read(obj, smoother, roles)
    return (LongSeries if spec.roles.by is None else GroupedFrame)(data, spec)
