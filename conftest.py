"""Names that the examples in docstrings take for granted."""

from typing import Any

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import smoothaccessor as sa


@pytest.fixture(autouse=True)
def _usual_imports(doctest_namespace: dict[str, Any]) -> None:
    doctest_namespace.update(np=np, pd=pd, xr=xr, sa=sa)
