"""From whatever a user gives as a method to the object that does the work."""

from typing import Any

from simstudy.config.catalog import Catalog
from simstudy.methods import components
from simstudy.methods.adapters import function
from simstudy.methods.components import C, definition, describe, merged, names

__all__ = ["build", "definition", "describe", "merged", "names"]


def build(catalog: Catalog, spec: Any, kind: type[C], where: str = "") -> C:
    """Build a method, or a model that a method uses.

    Parameters
    ----------
    catalog : Catalog
        Where names are looked up.
    spec : str, Component, callable or mapping
        A name, `module.name`, an object, its class, or a plain function; or a mapping with any of
        those under `method`, and settings.
    kind : type
        The base class that is needed, such as `Method` or `Learner`.
    where : str, optional
        Starts the message of an InputError.
    """
    return components.build(catalog, spec, kind, where, function.adapt)
