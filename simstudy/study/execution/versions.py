"""The software on which a fit's numbers depend, which a cluster's workers must share with a run."""

import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata

import simstudy
from simstudy.errors import RunError

#: The libraries that compute for built-in methods and scenarios.
LIBRARIES = (
    *("numpy", "scipy", "pandas", "numba", "llvmlite", "torch", "scikit-learn", "lightgbm"),
    *("lifelines", "scikit-survival", "pymc", "pytensor"),
)


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def providers(modules: Iterable[str]) -> set[str]:
    """The installed distributions that provide these packages."""
    return {name for module in modules for name in _distributions().get(module, ())}


def installed(libraries: Iterable[str]) -> dict[str, str]:
    """The versions of simstudy, of Python, and of those of the libraries that are here."""
    found = {"simstudy": simstudy.__version__, "Python": "{}.{}".format(*sys.version_info)}
    for name in libraries:
        if distribution := next(iter(metadata.distributions(name=name)), None):
            found[name] = distribution.version
    return found


def require(versions: dict[str, str], worker: str) -> None:
    """On a worker: refuse if what it has differs. It may lack a library that no method imports."""
    here = installed(versions.keys() - {"simstudy", "Python"})
    differences = [
        f"{name} {here[name]}, not {version}"
        for name, version in versions.items()
        if here.get(name, version) != version
    ]
    if differences:
        raise RunError(
            f"the Dask worker at {worker} has {'; '.join(differences)} as here. Install the same "
            "versions on every machine, restart the workers, and repeat the command"
        )
