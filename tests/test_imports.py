"""`lint-imports` checks the layers of packages; these check single modules and the dependencies."""

import sys
import tomllib
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

#: Imported through `importlib`, which the graph does not follow.
LOADED_BY_NAME = {"lifelines", "pytensor"}


@pytest.fixture(scope="module")
def graph():
    """Imports inside functions and under TYPE_CHECKING count."""
    return grimp.build_graph("simstudy", include_external_packages=True, cache_dir=None)


def test_no_module_is_in_an_import_cycle(graph):
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "simstudy.cohort" in imports["simstudy.methods.base"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_the_dependencies_are_the_libraries_that_the_source_imports(graph):
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
    project = tomllib.loads(text)["project"]
    extras = [items for name, items in project["optional-dependencies"].items() if name != "dev"]
    declared = {Requirement(i).name for items in (project["dependencies"], *extras) for i in items}
    libraries = {module.partition(".")[0] for module in graph.modules} | LOADED_BY_NAME
    libraries -= {"simstudy", *sys.stdlib_module_names}
    # An extra that is not installed cannot say which distribution it is.
    known = {"sklearn": ["scikit-learn"], "sksurv": ["scikit-survival"]} | packages_distributions()
    imported = {known.get(library, [library])[0] for library in libraries}
    assert set(map(canonicalize_name, imported)) == set(map(canonicalize_name, declared))
