"""Every example script, and all the Python in the README and the manual, runs."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest

pytestmark = pytest.mark.slow
mpl.use("agg")
ROOT = Path(__file__).parents[1]
START_PROCESSES = {"cluster_job", "fleet_anomalies"}
"""The other examples run in this process, which saves each the seconds of importing and loading loops."""
PAGES = [
    path
    for path in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in path.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert blocks
    exec(compile("\n".join(blocks), str(page), "exec", dont_inherit=True), {"__name__": __name__})
    plt.close("all")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_saves_its_result(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if script.stem in START_PROCESSES:
        subprocess.run([sys.executable, script, tmp_path], check=True)
    else:
        monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path)])
        with mpl.rc_context():
            runpy.run_path(str(script), run_name="__main__")
        plt.close("all")
    assert any(tmp_path.iterdir())
