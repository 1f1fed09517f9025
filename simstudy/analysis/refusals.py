"""Answers that a user is not given: those out of range, and those that rest on a few subjects.

A study records such answers, since they are what it measures. These checks guard a user's cohort.
"""

from dataclasses import replace

import numpy as np

from simstudy.cohort import ARMS, Flags, Floats
from simstudy.errors import FitError, counted
from simstudy.estimands import Estimand
from simstudy.io.data import Data
from simstudy.io.layout import citable, rows
from simstudy.methods.base import Average, Method, Support
from simstudy.methods.effects import Effects
from simstudy.methods.nuisance.transforms import restrict
from simstudy.methods.nuisance.weights import effective_size
from simstudy.methods.regression.design import Design

#: An estimate needs this many subjects in each arm, counted as an effective sample size.
LEAST_EFFECTIVE = 10
#: An unpenalised regression needs more subjects than this for each of its coefficients.
PER_COEFFICIENT = 5
#: A mean weight for treatment below this says that the model separates the arms.
_LEAST_MEAN_WEIGHT = 1.1
#: Rounding may take a value this far beyond its range, as a share of the range.
_TOLERANCE = 1e-3


class Refusal(FitError):
    """`reason` points at no subject, so a report may print it. The message adds `culprits`."""

    def __init__(self, reason: str, culprits: str = "", covariate: str = "") -> None:
        culprits += f", mostly because of {covariate!r}" if covariate else ""
        super().__init__(f"{reason}: {culprits}" if culprits else reason)
        self.reason, self.covariate = reason, covariate


def largest_value(estimand: Estimand) -> float:
    """An arm's RMST or survival lies between zero and this, and an effect within it of zero."""
    return {"rmst": estimand.at, "survival": 1.0, "quantile": np.inf}[estimand.kind]


def _outside(values: Floats, estimand: Estimand) -> Flags:
    top = largest_value(estimand)
    return np.abs(values - top / 2) > top * (0.5 + _TOLERANCE)


def check_arm_sizes(method: Method, data: Data) -> None:
    cohort = data.cohort
    size, arm = min((int(np.sum(cohort.treatment == z)), z) for z in (0, 1))
    members = _rows(data, cohort.treatment == arm)
    if size < LEAST_EFFECTIVE:
        raise Refusal(f"the {ARMS[arm]} arm has fewer than {LEAST_EFFECTIVE} subjects", members)
    if size <= PER_COEFFICIENT * (count := method.residual_coefficients(cohort)):
        raise Refusal(
            f"the {ARMS[arm]} arm's {size:,} subjects are too few for an outcome model of "
            f"{counted(count, 'coefficient')}, so its interval would be too narrow"
        )


def check_support(support: Support | None, data: Data, estimand: Estimand) -> None:
    """Refuse an arm whose weight lies on a few subjects, or whose value is out of range."""
    if support is None:
        return
    cohort = data.cohort
    # Each arm's weights should add up to n, so that their mean is 2. Without a model they are 1.
    if 1 < support.treatment_weights.mean() < _LEAST_MEAN_WEIGHT:
        raise Refusal("its treatment model tells the arms apart, so the weights adjust for nothing")
    known = restrict(cohort.time, cohort.event, estimand).known
    both = support.treatment_weights * support.censoring_weights
    # Under censoring weights, those with a known outcome stand for everyone. But a censored
    # subject's treatment weight counts in an augmented estimator too.
    weightings = [support.treatment_weights]
    if (support.censoring_weights != 1).any():
        weightings.append(both * known)
    for arm, name in enumerate(ARMS):
        member = cohort.treatment == arm
        for weight in weightings:
            own = weight * member
            if (size := effective_size(own[own > 0])) < LEAST_EFFECTIVE:
                raise Refusal(_too_few(name, size), *_heaviest(data, own))
    for arm, name in enumerate(ARMS):
        if _outside(np.array(value := support.arm_values[arm]), estimand):
            reason = f"the {name} arm's {_out_of_range(estimand)}"
            heavy, covariate = _heaviest(data, both * (cohort.treatment == arm))
            raise Refusal(reason, f"it is {value:.4g}{heavy and f', and {heavy}'}", covariate)


def checked_average(average: Average, estimand: Estimand) -> Average:
    """Any method's average, with its interval cut to the range of an effect."""
    top = largest_value(estimand)
    for name in ARMS:
        if (size := average.diagnostics.get(f"effective_{name}", np.inf)) < LEAST_EFFECTIVE:
            raise Refusal(_too_few(name, size))
    if abs(average.estimate) > top * (1 + _TOLERANCE):
        reason = f"the estimate lies outside {-top:g} to {top:g}, the range of an effect"
        raise Refusal(reason, f"it is {average.estimate:.4g}")
    if average.lower < -top and average.upper > top:
        raise Refusal("its interval holds every possible effect")
    lower, upper = np.clip([average.lower, average.upper], -top, top).tolist()
    return replace(average, lower=lower, upper=upper)


def impossible(effects: Effects, estimand: Estimand) -> Flags:
    """The subjects whose RMST or survival under either arm, or else effect, is out of range."""
    if estimand.horizon is None:
        return np.zeros(len(effects.effect), dtype=bool)
    if effects.control is None or effects.treated is None:
        return _outside(np.abs(effects.effect), estimand)
    return _outside(effects.control, estimand) | _outside(effects.treated, estimand)


def check_effects(effects: Effects, data: Data, estimand: Estimand) -> None:
    if (wrong := impossible(effects, estimand)).any():
        covariate = _covariate(data, np.ones(len(wrong), dtype=bool), 1.0 * wrong)
        reason, top = _out_of_range(estimand), largest_value(estimand)
        if effects.control is None:
            reason = f"effect on {estimand} lies outside {-top:g} to {top:g}"
        raise Refusal(f"some subjects' {reason}", _rows(data, wrong), covariate)


def _out_of_range(estimand: Estimand) -> str:
    return f"{estimand} lies outside 0 to {largest_value(estimand):g}"


def _too_few(arm: str, size: float) -> str:
    return (
        f"the {arm} arm's weights leave it an effective size of {np.floor(10 * size) / 10:g}, "
        f"and {LEAST_EFFECTIVE} are needed"
    )


def _rows(data: Data, which: Flags) -> str:
    return rows(citable(data.index)[data.kept], which)


def _heaviest(data: Data, weight: Floats) -> tuple[str, str]:
    """The subjects behind half of the squared weight, and the covariate that gives it to them."""
    carrying = weight > 0
    if not carrying.any() or not np.ptp(weight[carrying]):
        return "", ""
    share = weight / weight.sum()
    descending = np.sort(share)[::-1]
    heavy = share >= descending[np.searchsorted(np.cumsum(descending**2), share @ share / 2)]
    text = f"{share[heavy].sum():.0%} of the arm's weight is on {_rows(data, heavy)}"
    return text, _covariate(data, carrying, np.log(weight[carrying]))


def _covariate(data: Data, among: Flags, values: Floats) -> str:
    """The covariate that adds most to the largest of `values`, in their linear regression."""
    x = data.cohort.x[among]
    design = Design.of(x)
    if not len(design.kept):
        return ""
    columns, terms = design(x), np.zeros(x.shape[1])
    slopes = np.linalg.lstsq(columns, values - values.mean(), rcond=None)[0]
    terms[design.kept] = slopes * columns[np.argmax(values)]
    largest = int(np.argmax([terms[span].sum() for span in data.encoding.spans]))
    return data.encoding.covariates[largest].name
