"""From a name in YAML to a method, and the mistakes that a user's own method can hold."""

import sys
import tomllib
from pathlib import Path

import pytest

from simstudy.config.catalog import Catalog
from simstudy.config.plugins import EXTRAS
from simstudy.errors import InputError
from simstudy.methods import registry
from simstudy.methods.base import Method
from tests.support import method

MINE = """\
from dataclasses import dataclass
from simstudy.methods.base import Learner
from simstudy.settings import Count

@dataclass(frozen=True)
class Mine(Learner):
    k: Count = 3

    def fit(self, sample, rng): ...
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "method").mkdir()

    def build(source=MINE, yaml="_target_: mine.Mine", module="mine"):
        (tmp_path / f"{module}.py").write_text(source)
        (tmp_path / "method" / "mine.yaml").write_text(yaml)
        return registry.build(Catalog.at(tmp_path), "mine", Method)

    return build


def test_yaml_sets_a_field_and_an_edit_to_the_class_is_seen(build):
    assert build(yaml="_target_: mine.Mine\nk: 5").k == 5
    assert build(MINE.replace("= 3", "= 4")).k == 4


def test_settings_reach_nested_methods_and_keep_their_other_defaults():
    built = method("dr_dl", nuisance={"method": "rsf", "trees": 7})
    assert (built.nuisance.trees, built.nuisance.nodesize) == (7, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"yaml": "k: 5"}, "needs `_target_: module.Class`"),
        ({"yaml": "_target_: mine.Mien"}, "did you mean 'Mine'"),
        ({"yaml": "_target_: mien.Mine"}, "cannot import mien"),
        ({"yaml": "_target_: mine.Mine\nkk: 5"}, "did you mean 'k'"),
        ({"yaml": "_target_: mine.Mine\nk: 0"}, r"method.mine.k must be from 1"),
        ({"yaml": "_target_: code.Mine", "module": "code"}, r"another module.*rename .*code\.py"),
        ({"source": MINE + "def ("}, r"SyntaxError.*line 10"),
        ({"source": MINE.replace("def fit", "def train")}, "must define fit"),
        ({"source": MINE.replace("(Learner)", "")}, "is not a Method"),
        (
            {"source": MINE.replace("@", "# @"), "yaml": "_target_: mine.Mine\nk: 5"},
            "needs @dataclass.* 'k'",
        ),
        ({"source": MINE.replace(": Count", ': "Cuont"')}, "NameError.*Cuont"),
        ({"source": MINE + "    def __post_init__(self): 1 / 0"}, "ZeroDivisionError"),
        ({"source": MINE + "    extras = {'nowhere.x': 'no-where'}"}, "pip install no-where$"),
    ],
)
def test_a_mistake_is_named_before_any_fit(build, changes, message):
    with pytest.raises(InputError, match=message):
        build(**changes)


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [("cox_boosted", "sksurv", "scikit-survival"), ("bayes_weibull", "pymc", "pymc")],
)
def test_a_missing_extra_gives_the_install_command(name, module, package, build, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install {package}$"):
        method(name)
    with pytest.raises(InputError, match=f"pip install {package}$"):
        build(f"import {module}\n{MINE}")


def test_the_install_commands_are_the_extras_of_the_package():
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8")
    declared = tomllib.loads(text)["project"]["optional-dependencies"]
    for extra, command in EXTRAS.items():
        assert command in [entry.split(">=")[0] for entry in declared[extra]]
