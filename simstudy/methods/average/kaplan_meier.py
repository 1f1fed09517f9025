"""Estimators that compare two weighted Kaplan-Meier curves."""

from dataclasses import dataclass, replace

import numpy as np

from simstudy.identifiers import identified
from simstudy.methods.average.estimator import Estimator, WithCensoring, WithTreatment
from simstudy.methods.nuisance.crossfit import CrossFit
from simstudy.methods.nuisance.models import Censoring
from simstudy.methods.nuisance.product_limit import LifeTable, at_risk_uncensored


@dataclass(frozen=True)
class ProductLimit(Estimator):
    """At time t a subject weighs w / G(t), with either factor 1 where its model is absent."""

    def life_tables(self, fits: CrossFit) -> list[LifeTable]:
        time, censoring = fits.cohort.time, self.model(Censoring)
        event = fits.cohort.event & (time <= fits.estimand.at)
        weight, censoring_weight = self.weights(fits)
        at_exit = weight * censoring_weight
        tables = []
        for arm, members in enumerate(fits.fitter.arms):
            table = LifeTable.of(time[members], event[members], at_exit[members])
            if censoring:
                at_risk = np.zeros_like(table.at_risk)
                for rows, (curves,) in fits.fitter.curves(arm, members, censoring):
                    at_risk += at_risk_uncensored(
                        table.times, time[rows], weight[rows], curves, censoring.floor
                    )
                table = replace(table, at_risk=at_risk)
            tables.append(table)
        return tables

    def arm_values(self, fits: CrossFit) -> list[float]:
        return [float(t.curves().value(fits.estimand)[0]) for t in self.life_tables(fits)]


@identified("methods.average.kaplan_meier.KaplanMeier")
@dataclass(frozen=True)
class KaplanMeier(ProductLimit):
    """Needs a randomised treatment and independent censoring. The variance is Greenwood's."""

    def variance(self, fits: CrossFit) -> float:
        return sum(table.greenwood(fits.estimand) for table in self.life_tables(fits))


@identified("methods.average.kaplan_meier.IpcwKaplanMeier")
@dataclass(frozen=True)
class IpcwKaplanMeier(ProductLimit, WithCensoring):
    """Needs a randomised treatment and a right censoring model."""


@identified("methods.average.kaplan_meier.IptwKaplanMeier")
@dataclass(frozen=True)
class IptwKaplanMeier(ProductLimit, WithTreatment):
    """Needs a right treatment model and independent censoring."""


@identified("methods.average.kaplan_meier.IptwIpcwKaplanMeier")
@dataclass(frozen=True)
class IptwIpcwKaplanMeier(ProductLimit, WithCensoring, WithTreatment):
    """Needs right treatment and censoring models."""
