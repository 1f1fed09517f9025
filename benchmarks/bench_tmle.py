"""The default average effect, as users call it: its time, and its intervals in small cohorts."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from lifelines import datasets

import simstudy
from benchmarks.harness import Row, seconds, unit

#: Subjects, and how many of them are treated.
SIZES = ((60, 20), (60, 30), (120, 20), (120, 60), (200, 20), (500, 20), (500, 250))
PERMUTATIONS = 100


def public_cohorts() -> Iterator[pd.DataFrame]:
    yield datasets.load_gbsg2().rename(columns={"cens": "event"})
    yield datasets.load_rossi().rename(columns={"week": "time", "arrest": "event"})
    yield datasets.load_lung().rename(columns={"status": "event"}).drop(columns="inst")
    yield datasets.load_kidney_transplant().rename(columns={"death": "event"})


def permuted(estimand: str) -> Iterator[Row]:
    """Samples of each public cohort, with a treatment that is dealt at random."""
    rng, rates, refused = np.random.default_rng(2), [], 0
    for n, treated in SIZES:
        found = []
        for cohort in (cohort for cohort in public_cohorts() if len(cohort) >= n):
            for _ in range(PERMUTATIONS):
                sample = cohort.sample(n, random_state=rng).assign(treatment=np.arange(n) < treated)
                try:
                    effect = simstudy.average_effect(sample, estimand=estimand)
                    found.append(effect.lower > 0 or effect.upper < 0)
                except (simstudy.InputError, simstudy.FitError):
                    refused += 1
        rates.append((sum(found), len(found)))
    false, answered = np.transpose(rates)
    total, what = answered.sum() + refused, f"`tmle`, {estimand}, treatment permuted"
    detail = f"{total:,} cohorts of 60 to 500; at most {(false / answered).max():.1%} at any size"
    share = 100 * false.sum() / answered.sum()
    yield Row(f"{what}: intervals that exclude zero", share, "%", detail, at_most=7)
    yield Row(f"{what}: refused", 100 * refused / total, "%", at_most=5)


def job(n: int) -> partial:
    """Four covariates whose models need many terms, which is the dearest case."""
    cohort = simstudy.simulate("scenario=interaction", f"scenario.n={n}")
    return partial(simstudy.average_effect, cohort, horizon=1)


def rows() -> Iterator[Row]:
    warnings.simplefilter("ignore", simstudy.DataWarning)
    small, middle, large = (seconds(job(n), 3) for n in (5000, 10_000, 100_000))
    detail = f"{small:.3g} s; a unit is {unit():.3g} s"
    yield Row("`tmle`, n = 5,000", small / unit(), "units", detail, at_most=0.5)
    detail = f"{middle:.3g} s, then {large:.3g} s"
    yield Row("`tmle` from n = 10,000 to 100,000", large / middle, "times", detail, at_most=12)
    for estimand in ("rmst", "survival"):
        yield from permuted(estimand)
