"""Shortcuts for the tests of the average-effect estimators."""

from dataclasses import replace

import numpy as np

from simstudy.estimands import Estimand
from simstudy.methods.apply import average_effect
from simstudy.methods.context import Context
from simstudy.scenarios.scenario import load
from tests.support import method

#: Each estimator and its nuisance models.
MODELS = {
    "naive": (),
    "km": (),
    "ipcw": ("censoring",),
    "ipcw_km": ("censoring",),
    "bj": ("outcome",),
    "aipcw": ("censoring", "outcome"),
    "iptw_km": ("treatment",),
    "iptw_ipcw": ("treatment", "censoring"),
    "iptw_ipcw_km": ("treatment", "censoring"),
    "iptw_bj": ("treatment", "outcome"),
    "gformula": ("outcome",),
    "gformula_pooled": ("outcome",),
    "aiptw_aipcw": ("treatment", "censoring", "outcome"),
}
RMST = Estimand("rmst", 10.0)
SURVIVAL = Estimand("survival", 10.0)


def average(name, cohort, estimand=RMST, *, bootstrap=0, truth=None, memo=None, seed=1, **settings):
    context = Context((seed,), name, bootstrap, truth, {} if memo is None else memo)
    return average_effect(method(name, **settings), cohort, estimand, context)


def every_model(name, **settings):
    """The same settings for each of an estimator's nuisance models."""
    return dict.fromkeys(MODELS[name], settings)


def confounded(n=400, replication=1, tied=False):
    """A cohort with confounding, dependent censoring and good positivity; `tied` rounds times."""
    cohort = load("variable_inclusion", n=n).draw(1, replication)[0]
    return replace(cohort, time=np.round(cohort.time)) if tied else cohort
