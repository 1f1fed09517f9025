"""Benchmark estimators of treatment effects on censored survival data."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `simstudy --help` does not wait for NumPy.
_HOMES = {
    "run": "simstudy.study.commands",
    "load": "simstudy.study.results",
    "Study": "simstudy.study.planning.study",
    "Results": "simstudy.study.results",
    "simulate": "simstudy.study.commands",
    "estimate": "simstudy.analysis.estimation",
    "average_effect": "simstudy.analysis.estimation",
    "analyze": "simstudy.analysis.case_study",
    "DataWarning": "simstudy.errors",
    "InputError": "simstudy.errors",
    "FitError": "simstudy.errors",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'simstudy' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
