"""Another package adds to a report as the manual shows, and a report knows when it is stale."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from simstudy.errors import InputError
from simstudy.render.style import Figure
from simstudy.report import write_report
from tests.report_support import Html, individual_run

ROOT = Path(__file__).parents[2]
(EXAMPLE,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reports.md").read_text(), re.DOTALL)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a package where Python finds it, with the metadata that pip would write."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(Figure, "render", lambda self: {"png": b""})

    def install(source):
        (info := site / "my_paper-1.dist-info").mkdir(exist_ok=True)
        (info / "METADATA").write_text("Name: my-paper\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[simstudy.reports]\nmine = my_paper:extension\n")
        (site / "my_paper.py").write_text(source)
        sys.modules.pop("my_paper", None)
        monkeypatch.syspath_prepend(site)  # which also clears the finders' caches

    yield install
    sys.modules.pop("my_paper", None)


def made(folder, error=1.0):
    return individual_run(folder, [({"n": 9}, "a")], np.full((3, 1), error), study="my_study")


def test_a_report_is_written_again_only_when_results_or_extensions_change(tmp_path, install):
    page = write_report(folder := made(tmp_path / "run"))
    page.write_text("untouched")
    assert write_report(folder).read_text() == "untouched"
    install(EXAMPLE)
    assert "Our paper" in Html(write_report(folder)).texts
    table = pd.read_csv(folder / "report/tables/my-table-1.csv")
    assert table["Bias (MCSE)"][0] == pytest.approx(0.07, abs=0.01)
    install(EXAMPLE.replace("Our paper", "Our revision"))
    assert "Our revision" in Html(write_report(folder)).texts
    assert "(PEHE: 2.50)" in write_report(made(folder, 2.5)).read_text()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_module", "No module named 'absent_module'"),
        ("def extension(run): return 1 / 0", "ZeroDivisionError"),
        ("def extension(run): return {}", "returned a dict"),
    ],
)
def test_a_broken_extension_is_named_with_the_cause(tmp_path, install, source, cause):
    install(source)
    with pytest.raises(InputError, match=f"my_paper:extension .*{cause}"):
        write_report(made(tmp_path / "run"))
