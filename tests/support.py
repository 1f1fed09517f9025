"""Cohorts and shortcuts that several test files use."""

from pathlib import Path

import numpy as np
import pandas as pd

from simstudy.cohort import Cohort
from simstudy.config.catalog import Catalog
from simstudy.estimands import MEDIAN
from simstudy.methods import registry
from simstudy.methods.apply import individual_effects
from simstudy.methods.base import Component
from simstudy.methods.context import Context

REFERENCES = ("ii_ph_20", "iv_nph_60")


def reference(name):
    """A cohort that R's packages were fitted to, and the table of their medians."""
    table = pd.read_csv(Path(__file__).parent / "data" / f"r_medians_{name}.csv")
    names = tuple(f"x{j}" for j in range(1, 11))
    cohort = Cohort(
        np.ascontiguousarray(table[list(names)], dtype=float),
        table.treatment.to_numpy() == 1,
        table.time.to_numpy(),
        table.event.to_numpy() == 1,
        names,
    )
    return cohort, table


def method(name, **settings):
    return registry.build(Catalog(), {"method": name, **settings}, Component)


def effects(name, cohort, estimand=MEDIAN, seed=1, **settings):
    return individual_effects(method(name, **settings), cohort, estimand, Context((seed,), name))


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))
