"""The shape of the package: signatures, layers, start-up and threads."""

import ast
import inspect
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import MISSING, fields
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import smoothaccessor as sa
from smoothaccessor.accessors.core import MethodName
from smoothaccessor.engine.execution import running
from smoothaccessor.options import DEFAULTS, Options
from smoothaccessor.sklearn import SmoothRegressor
from smoothaccessor.smoothers.threads import parallel_map
from tests.support import EVERY_SMOOTHER, sites, wave

ROOT = Path(sa.__file__).parent
LAYERS = [
    "smoothers",
    "engine",
    "containers",
    "storage",
    "lazy",
    "plotting",
    "dispatch",
    "new_data",
    "slips",
    "options",
    "describing",
    "indexing",
    "saving",
    "model",
    "accessors",
    "dask",
    "sklearn",
    "extending",
    "compile",
    "__init__",
]


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("name", sa.Smooth.methods)
def test_a_method_mirrors_its_smoother(name):
    method, smoother = getattr(sa.Smooth, name), sa.Smooth.methods[name]
    settings = {
        each.name: inspect.Parameter.empty if each.default is MISSING else each.default
        for each in fields(smoother)
    }
    shown = {
        each.name: each.default
        for each in inspect.signature(method).parameters.values()
        if each.kind is each.KEYWORD_ONLY
    }
    assert shown == settings | DEFAULTS
    (typed,) = get_args(get_type_hints(method)["options"])
    assert typed.__annotations__.keys() == settings.keys() | Options.__annotations__.keys()
    assert shown.keys() <= set(re.findall(r"^(\w+)(?: : .*)?$", method.__doc__, re.MULTILINE))
    assert smoother.__name__ in sa.__all__
    assert smoother in map(type, EVERY_SMOOTHER)


def test_type_checkers_know_every_method_by_name():
    assert get_args(MethodName) == tuple(sa.Smooth.methods)


def test_every_option_shows_its_default():
    assert Options.__annotations__.keys() - DEFAULTS.keys() == {"y", "dim"}


@pytest.mark.parametrize("path", sorted(ROOT.rglob("*.py")), ids=lambda path: str(path.relative_to(ROOT)))
def test_imports_point_down(path):
    *package, _ = parts = path.relative_to(ROOT).with_suffix("").parts
    level = LAYERS.index(parts[0])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level > len(package):
            assert LAYERS.index((node.module or node.names[0].name).split(".")[0]) <= level
        elif isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
            module = getattr(node, "module", None) or node.names[0].name
            library = module.split(".")[0]
            assert library not in {"pandas", "xarray"} or level >= LAYERS.index("containers")
            assert library != "dask" or parts[0] in ("lazy", "dask") or module == "dask.system"


def test_importing_leaves_the_slow_libraries_alone():
    slow = [
        "dask.dataframe",
        "dask.array",
        "matplotlib",
        "sklearn",
        "scipy.linalg",
        "scipy.special",
        "netCDF4",
        "numba",
    ]
    assert (
        run_python(f"import sys, smoothaccessor; print([name for name in {slow} if name in sys.modules])")
        == "[]\n"
    )


def test_dask_frames_get_the_accessor_if_they_were_imported_first():
    assert (
        run_python("import dask.dataframe as dd, smoothaccessor; print(dd.Series.smooth.__name__)")
        == "Smooth\n"
    )


def test_it_runs_where_no_cache_can_be_written():
    code = "import pandas, smoothaccessor; print(pandas.Series([2, 4]).smooth.polynomial(degree=0)[0])"
    assert (
        run_python(code, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR=os.devnull)
        == "3.0\n"
    )


def test_calls_from_several_threads():
    def smooth(smoother):
        return sites().smooth("y", x="x", by="site", method=smoother, interval=0.9, threads=2)

    with ThreadPoolExecutor(4) as pool:
        for got, smoother in zip(pool.map(smooth, EVERY_SMOOTHER * 2), EVERY_SMOOTHER * 2, strict=True):
            # The last bit of some BLAS builds depends on the calling thread.
            assert_allclose(got, smooth(smoother), rtol=0, atol=1e-13 * isinstance(smoother, sa.KernelRidge))


def test_an_interrupt_leaves_the_remaining_work_undone():
    release, started = threading.Event(), []

    def work(item):
        started.append(item)
        if item == 0:
            raise KeyboardInterrupt
        release.wait(10)

    with running(2), pytest.raises(KeyboardInterrupt):
        parallel_map(work, range(100))
    release.set()
    assert len(started) <= 3


def test_the_typed_accessor_is_the_registered_one():
    assert_array_equal(sa.smooth(wave()).spline(), wave().smooth.spline())
    with pytest.raises(TypeError, match=r"Wrap it in pd\.Series"):
        sa.smooth([1, 2])


PUBLIC = [getattr(sa, name) for name in sa.__all__ if name not in ("Smoother", "Grid", "Model")]
PUBLIC += [SmoothRegressor, SmoothRegressor.fit, SmoothRegressor.predict, sa.Smooth.__call__]
PUBLIC += [
    each
    for kind in (sa.Model, sa.Smooth)
    for name, each in inspect.getmembers(kind, inspect.isfunction)
    if name[0] != "_"
]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda each: each.__qualname__)
def test_a_public_docstring_has_its_sections(public):
    wanted = {"See Also", "Examples"}
    wanted |= {"Parameters"} if inspect.signature(public).parameters.keys() - {"self"} else set()
    wanted |= (
        {"Returns"} if inspect.isfunction(public) and inspect.signature(public).return_annotation else set()
    )
    assert wanted <= set(re.findall(r"^(.+)\n-{4,}$", inspect.getdoc(public), re.MULTILINE))


def test_predict_lists_its_options():
    assert {"interval", "extrapolate", "max_gap"} <= inspect.signature(sa.Model.predict).parameters.keys()
    assert "\nmax_gap\n" in sa.Model.predict.__doc__
