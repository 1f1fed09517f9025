"""Fit h(log T) = location(x) + scale(x) W to both arms, averaging over which terms it holds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.random import Generator

from simstudy.cohort import Cohort, Floats, Ints
from simstudy.curves import EXTREME, LOGISTIC, NORMAL
from simstudy.curves.laws import Law
from simstudy.curves.warped import WarpedPosterior
from simstudy.errors import FitError
from simstudy.methods.base import Model
from simstudy.methods.learners.stack import selection
from simstudy.methods.learners.stack.arm import WARP_COSINES, Arm, ArmLikelihood, Warp
from simstudy.methods.learners.stack.search import Group, Kind, Search
from simstudy.methods.learners.stack.selection import ABSENT, Prior, SelectionDraws
from simstudy.methods.learners.stack.terms import Columns, Factor, Form, Part, Term, Variables
from simstudy.methods.regression.newton import maximise, penalised

_LAWS = (EXTREME, NORMAL, LOGISTIC)
#: Places for screened terms, besides those that are clearly present.
_ROOM = 24
_MOST_ROUNDS, _PILOT_SWEEPS = 10, 16
#: A law whose penalised log likelihood is this far behind another's is not sampled.
_HOPELESS = 25.0
_INTERCEPTS = {
    Term(Part.LOCATION): selection.LOCATION_INTERCEPT,
    Term(Part.SCALE): selection.SCALE_INTERCEPT,
}


def _with_logit(x: Floats) -> Floats:
    score = np.clip(x[:, -1], 0.01, 0.99)
    return np.column_stack([x[:, :-1], np.log(score / (1 - score))])


@dataclass(frozen=True)
class SmoothModel(Model):
    """One arm's draws. The last column of its covariates is the propensity score."""

    law: Law
    variables: Variables
    terms: list[Term]
    #: (draws, terms), for log times less `centre` and over `spread`.
    coefficients: Floats
    warp: Warp
    centre: float
    spread: float

    def take(self, draws: Ints) -> "SmoothModel":
        return replace(self, coefficients=self.coefficients[draws])

    def predict(self, x: Floats) -> WarpedPosterior:
        columns, sums = Columns(self.variables, _with_logit(x)), []
        for part in (Part.LOCATION, Part.SCALE):
            own = [j for j, term in enumerate(self.terms) if term.part == part]
            values = columns([self.terms[j] for j in own]).astype(np.float32)
            sums.append(values.T @ self.coefficients[:, own].T.astype(np.float32))
        knots = self.centre + self.spread * self.warp.knots
        levels = self.warp.levels(self.coefficients[:, -WARP_COSINES:])
        return WarpedPosterior(self.law, knots, levels, sums[0], np.exp(sums[1]))


class _Fit:
    """The terms under one law, and the point at which the likelihood is taken as quadratic."""

    def __init__(
        self,
        arms: list[Arm],
        law: Law,
        terms: list[Term],
        theta: Floats,
        state: Ints,
        blurs: Sequence[Floats | None] = (None, None),
    ) -> None:
        self.arms, self.law, self.terms, self.theta, self.state = arms, law, terms, theta, state
        self.likelihoods = [
            ArmLikelihood(arm, law, terms, blur) for arm, blur in zip(arms, blurs, strict=True)
        ]

    @property
    def blurs(self) -> list[Floats]:
        return [likelihood.blur for likelihood in self.likelihoods]

    def with_terms(self, terms: list[Term]) -> "_Fit":
        terms = sorted(terms)
        old = {term: j for j, term in enumerate(self.terms)}
        at = [old.get(term, -1) for term in terms]
        theta, state = np.c_[self.theta, np.zeros(2)][:, at], np.append(self.state, ABSENT)[at]
        return _Fit(self.arms, self.law, terms, theta, state, self.blurs)

    def to_mode(self, variances: Floats) -> float:
        """Move to the mode under independent normal priors, and give its height."""
        height = 0.0
        for arm, likelihood in enumerate(self.likelihoods):
            mode = maximise(penalised(likelihood, 1 / variances[arm]), self.theta[arm], 1e-5)
            self.theta[arm], height = mode.point, height + mode.value
        return height

    def sample(self, rng: Generator, prior: Prior, sweeps: int) -> tuple[SelectionDraws, float]:
        """Sample, move towards the mean, and say how far it was in log likelihood units."""
        at = [
            likelihood(theta)
            for likelihood, theta in zip(self.likelihoods, self.theta, strict=True)
        ]
        gradient, information = map(np.array, zip(*(slopes() for _, slopes in at), strict=True))
        linear = gradient + np.einsum("ajk,ak->aj", information, self.theta)
        draws = selection.sample(rng, information, linear, prior, self.state, sweeps)
        distance = 0.0
        for arm, step in enumerate(draws.coefficients[sweeps // 2 :].mean(axis=0) - self.theta):
            distance += step @ information[arm] @ step / 2
            for _ in range(20):  # only as far as the quadratic holds
                bend = step @ information[arm] @ step / 2
                with np.errstate(all="ignore"):
                    gain = self.likelihoods[arm](self.theta[arm] + step)[0] - at[arm][0]
                if gain > gradient[arm] @ step - 1.7 * bend - 1:
                    self.theta[arm] += step
                    break
                step = step / 2
            likelihood = self.likelihoods[arm]
            likelihood.blur = (likelihood.blur + likelihood.spread(draws.coefficients[:, arm])) / 2
        return draws, distance


def _prior(terms: list[Term], search: Search) -> Prior:
    groups = [search.group(term) for term in terms]
    distinct = sorted(set(groups))
    present, absent = [], []
    for group in distinct:
        unseen = max(search.sizes[group] - groups.count(group), 0)
        # A linear term is as likely present as not; of any other kind, half a term is expected.
        if group == Group(Part.LOCATION, Kind.LINEAR):
            on, off = 1.0, 1.0
        else:
            on, off = 0.5, 2.0 if group.kind == Kind.LINEAR else max(search.sizes[group], 1)
        present.append(on)
        absent.append(off + unseen)
    family = [group.part if group.kind == Kind.LINEAR or group.part else 3 for group in groups]
    return Prior(
        np.array([distinct.index(g) for g in groups]),
        np.array(family),
        np.array(present),
        np.array(absent),
    )


def _settle(
    rng: Generator, fit: _Fit, search: Search, base: list[Term], presence: Floats, rounds: int
) -> tuple[_Fit, SelectionDraws]:
    """Screen, sample and move in turn, until the mean stays where it is."""
    for done in range(1, _MOST_ROUNDS + 1):
        size = np.abs(fit.theta).max(axis=0)
        present = [fit.terms[j] for j in np.argsort(-size, kind="stable") if presence[j] > 0.6]
        kept = {*base, *compress(fit.terms, (presence > 0.1) | (fit.state != ABSENT))}
        residuals = [
            f.residuals(theta) for f, theta in zip(fit.likelihoods, fit.theta, strict=True)
        ]
        fit = fit.with_terms([*kept | set(search.best(present, residuals, _ROOM))])
        draws, distance = fit.sample(rng, _prior(fit.terms, search), _PILOT_SWEEPS)
        presence = draws.presence
        if done >= rounds and distance < 4:
            break
    return fit, draws


def fit_smooth(cohort: Cohort, draws: int, rng: Generator) -> list[tuple[SmoothModel, SmoothModel]]:
    """Both arms' models under each plausible law of W. The last covariate is the propensity."""
    x, y = _with_logit(cohort.x), np.log(cohort.time)
    centre, spread, variables = float(y.mean()), float(y.std()), Variables.of(x)
    arms = [
        Arm(variables, x[rows], (y[rows] - centre) / spread, cohort.event[rows])
        for rows in (~cohort.treatment, cohort.treatment)
    ]
    linear_terms = [Term(Part.LOCATION, (Factor(j, Form.LINEAR),)) for j in range(len(variables))]
    base = sorted(
        [*_INTERCEPTS, *linear_terms, *(Term(Part.WARP, (), k) for k in range(WARP_COSINES))]
    )
    state = np.array([_INTERCEPTS.get(term, ABSENT) for term in base])

    # The logistic law's score is bounded, so no outlier can steer the first search.
    fit = _Fit(arms, LOGISTIC, base, np.zeros((2, len(base))), state)
    variances = np.array(
        [9.0 if s else 1e-3 if t.part else 0.3**2 for t, s in zip(base, state, strict=True)]
    )
    scored = variables.bins.columns[-1:] == (x.shape[1] - 1,)
    if scored:
        variances[len(linear_terms)] = 1e-4  # the score would blur the slopes that it is made of
    fit.to_mode(np.tile(variances, (2, 1)))
    strength = np.zeros(len(linear_terms))
    for likelihood, theta in zip(fit.likelihoods, fit.theta, strict=True):
        covariance = np.linalg.inv(likelihood(theta)[1]()[1] + np.diag(1 / variances))
        strength += (theta**2 / covariance.diagonal())[1 : 1 + len(linear_terms)]
    search = Search(variables, arms, strength, len(linear_terms) - scored)
    presence = np.where(state > ABSENT, 1.0, np.r_[0, search.known, np.zeros(1 + WARP_COSINES)])
    fit, pilot = _settle(rng, fit, search, base, presence, 2)

    variances = np.where(
        fit.state >= selection.LOCATION_INTERCEPT, 9.0, (pilot.coefficients**2).mean(axis=0) + 1e-4
    )
    heights: dict[_Fit, float] = {}
    for law in _LAWS:
        own = _Fit(arms, law, fit.terms, fit.theta.copy(), fit.state.copy(), fit.blurs)
        # Logistic scales are about 0.6 of the others', and a wide start tames exp(u).
        own.theta[:, fit.terms.index(Term(Part.SCALE))] += 0.0 if law is LOGISTIC else 0.8
        with suppress(FitError):  # a law that cannot be fitted is as far behind as can be
            heights[own] = own.to_mode(variances)
    models = []
    for start, height in heights.items():
        if height > max(heights.values()) - _HOPELESS:
            own = _settle(rng, start, search, base, pilot.presence, 2)[0]
            final = own.sample(rng, _prior(own.terms, search), -(-draws // 2))[0].coefficients
            control, treated = (
                SmoothModel(own.law, variables, own.terms, theta, arm.warp, centre, spread)
                for arm, theta in zip(arms, final[:draws].swapaxes(0, 1), strict=True)
            )
            models.append((control, treated))
    return models
