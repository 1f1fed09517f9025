"""`lint-imports` checks the layers of packages; these check single modules and the dependencies."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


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
