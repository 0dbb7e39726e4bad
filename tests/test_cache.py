"""Compiled code is kept between processes, and never outlives the source that it came from."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import smoothaccessor as sa

pytestmark = pytest.mark.slow
CALL = "import sys; sys.ps1 = ''; from smoothaccessor.caller import call, other; print(call(), other())"
CALLER = """
from .callee import VALUE
from .smoothers.compiled import compiled

@compiled
def call():
    return VALUE

@compiled
def other():
    return 0
"""


def python(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(folder / "cache")}
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True, text=True
    )


@pytest.fixture
def package(tmp_path):
    root = Path(sa.__file__).parent
    return shutil.copytree(root, tmp_path / root.name, ignore=shutil.ignore_patterns("*.nb?"))


def test_a_change_to_another_file_compiles_again_and_says_so_once(package):
    (package / "caller.py").write_text(CALLER)
    for value, n_notices in (1, 1), (1, 0), (22, 1):
        (package / "callee.py").write_text(f"VALUE = {value}")
        done = python(package.parent, "-c", CALL)
        assert (done.stdout, done.stderr.count("is compiling")) == (f"{value} 0\n", n_notices)
        assert len(list(package.parent.rglob("*.nbi"))) == 2


def test_after_the_command_a_call_compiles_nothing(package):
    python(package.parent, "-m", "smoothaccessor.compile", "polynomial")
    call = "pandas.Series([1.0, 4, 2, 8, 9], [0, 3, 4, 9, 7]).smooth.polynomial(degree=2, interval=0.9)"
    assert (
        python(package.parent, "-c", f"import sys, pandas, smoothaccessor; sys.ps1 = ''; {call}").stderr == ""
    )


@pytest.mark.parametrize("collects", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(package, collects):
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text("VALUE = 1")
    done = python(
        package.parent, "-c", f"import gc; {collects} or gc.disable(); {CALL}; print(gc.isenabled())"
    )
    assert done.stdout == f"1 0\n{collects}\n"
