"""The catalog's methods as test cases, so that a new one is tested without being listed."""

import importlib.util

import pytest

from simstudy.config import plugins
from simstudy.config.catalog import Catalog
from simstudy.methods.adapters.function import class_for

PAPER = (
    *("aft_lognormal", "aft_weibull", "cox", "aft_bart_sp", "aft_bart_np", "aft_bart_np_ps"),
    *("rsf", "deepsurv", "dr_dl", "bj_dl", "tshee", "gaph"),
)


def methods_of(kind):
    """The name of each built-in method of that kind; one that lacks its extra is skipped."""
    catalog, cases = Catalog(), []
    for name in catalog.files("method"):
        target = plugins.load(catalog, catalog.load("method", name)["_target_"], name)
        cls = target if isinstance(target, type) else class_for(target, name)
        if issubclass(cls, kind):
            lacking = not all(map(importlib.util.find_spec, cls.extras))
            cases.append(pytest.param(name, marks=pytest.mark.skipif(lacking, reason="an extra")))
    return cases
