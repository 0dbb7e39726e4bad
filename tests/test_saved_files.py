"""Files of every version of the format open, and answer as their models did before they were saved."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import smoothaccessor as sa
from tests.saved.make import answers

FILES = sorted(Path(__file__).parent.glob("saved/v*/*.model"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_an_old_file_gives_its_answers(path):
    got = answers(sa.load(path))
    for name, want in json.loads(path.with_suffix(".json").read_text()).items():
        if isinstance(want[0], str):
            assert got[name] == want, name
        else:  # Some results are float32, and kernel ridge's depend on LAPACK's rounding.
            assert_allclose(got[name], want, rtol=1e-6, atol=1e-9, err_msg=name)


def test_every_method_has_a_file():
    assert {path.stem for path in FILES} >= sa.Smooth.methods.keys()
