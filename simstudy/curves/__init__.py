"""Families of survival curves. Each estimand is written once per family, never per method."""

from simstudy.curves.base import Curves, Posterior
from simstudy.curves.grid import GridCurves
from simstudy.curves.hazards import HazardCurves
from simstudy.curves.shift import EXTREME, LOGISTIC, NORMAL, ShiftCurves, ShiftPosterior

__all__ = [
    "EXTREME",
    "LOGISTIC",
    "NORMAL",
    "Curves",
    "GridCurves",
    "HazardCurves",
    "Posterior",
    "ShiftCurves",
    "ShiftPosterior",
]
