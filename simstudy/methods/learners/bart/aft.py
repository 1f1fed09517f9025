"""Accelerated failure time BART: log T = μ + f(x) + error, with f a sum of trees."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from scipy.special import chdtri

from simstudy.cohort import Flags, Floats, Sample
from simstudy.curves.mixture import MixtureDraws
from simstudy.errors import FitError
from simstudy.identifiers import identified
from simstudy.methods.base import Learner
from simstudy.methods.capabilities import declares
from simstudy.methods.learners.aft import Lognormal, log_times
from simstudy.methods.learners.bart.bins import Bins
from simstudy.methods.learners.bart.chain import Chain
from simstudy.methods.learners.bart.estimate import MeanCurveModel
from simstudy.methods.learners.bart.latent import Latent
from simstudy.methods.learners.bart.noise import NU, MixtureNoise, NormalNoise
from simstudy.methods.learners.bart.trees import (
    FOUR_MOVES,
    GROW_AND_PRUNE,
    RESOLUTION,
    TreeDraws,
    Trees,
)
from simstudy.methods.learners.ties import TimeScale
from simstudy.methods.regression.design import Design
from simstudy.settings import Range

# The 0.9 quantile of the mixture's prior variance, in units of its scale parameter κ.
_MIXTURE_VARIANCE_QUANTILE = 6.1423


@dataclass(frozen=True)
class BartDraws:
    location: TreeDraws
    error: MixtureDraws


def sample_posterior(
    chain: Chain,
    rng: np.random.Generator,
    y: Floats,
    event: Flags,
    trees: Trees,
    noise: NormalNoise,
    step: float,
    centre: float,
) -> BartDraws:
    """Run the chain on log times `y`, under priors that are given in steps of size `step`."""
    latent = Latent(np.flatnonzero(~event))
    chain.run(rng, trees.padded((y - centre) / step), [trees], noise, latent)
    return BartDraws(trees.draws(step, centre), noise.draws(step))


def _spread_log_times(sample: Sample) -> Floats:
    y = log_times(sample)
    if np.ptp(y) < 1e-9:
        raise FitError(f"all {len(y)} times are equal, so their spread cannot be estimated")
    return y


@declares(intervals=True)
class _BartLearner(Learner):
    revision: ClassVar[int] = 2

    @abstractmethod
    def posterior(self, sample: Sample, rng: np.random.Generator) -> BartDraws:
        """The draws, for times that are continuous and positive."""

    def fit(self, sample: Sample, rng: np.random.Generator) -> MeanCurveModel:
        time_scale, last_time = TimeScale.of(sample.time, sample.event), float(sample.time.max())
        if time_scale.moves(sample.time):
            sample = replace(sample, time=time_scale.latent(sample.time, sample.event, rng))
        return MeanCurveModel(self.posterior(sample, rng), time_scale, last_time)


@identified("methods.bart.aft.NormalBart")
@dataclass(frozen=True)
class NormalBart(Chain, _BartLearner):
    """AFT-BART-SP: normal errors, with the priors of the BART package's `abart`.

    σ is drawn given the imputed times, which is its full conditional under censoring.
    """

    def posterior(self, sample: Sample, rng: np.random.Generator) -> BartDraws:
        y = _spread_log_times(sample)
        step = float(np.ptp(y)) / RESOLUTION
        columns, centred = Design.of(sample.x)(sample.x), y - y.mean()
        freedom = len(y) - 1 - columns.shape[1]
        sigma = y.std(ddof=1)
        if freedom > 0:
            fitted = columns @ np.linalg.solve(columns.T @ columns, columns.T @ centred)
            sigma = max(np.linalg.norm(centred - fitted) / np.sqrt(freedom), 1e-3 * sigma)
        # The prior gives σ a 90% chance of lying below the least-squares estimate.
        noise = NormalNoise(len(y), sigma / step, (sigma / step) ** 2 * chdtri(NU, 0.9) / NU)
        bins = Bins.of(sample.x, even=True)
        trees = Trees(bins, sample.x, self.trees, GROW_AND_PRUNE, self.leaf_sd(RESOLUTION))
        return sample_posterior(self, rng, y, sample.event, trees, noise, step, y.mean())


@dataclass(frozen=True)
class MixtureChain(Chain):
    """A chain whose errors follow a centred Dirichlet-process mixture, with AFTrees' priors."""

    components: Annotated[int, Range(1, 10_000)] = 200
    #: A split's prior picks a variable with c cuts in proportion to c ** -cut_penalty. AFTrees'
    #: grow move is exact for 0 and its change move for 1. Without data, that mix splits on each
    #: kind of variable as often as this prior does at 0.3.
    cut_penalty: Annotated[float, Range(0, 2)] = 0.3
    #: The prior variance of the component means: κ as in the model, or κ² as AFTrees computes it.
    mean_variance: Literal["kappa", "kappa_squared"] = "kappa"

    def priors(
        self, sample: Sample, rng: np.random.Generator
    ) -> tuple[Floats, float, float, MixtureNoise]:
        """The log times, their centre, the size of a fixed-point step, and the error's state."""
        y = _spread_log_times(sample)
        marginal = Lognormal().solve(replace(sample, x=sample.x[:, :0]))
        try:
            sigma = max(Lognormal().solve(sample).scale, 1e-3 * marginal.scale)
        except FitError:  # too few events for a linear model; this only sets the prior's scale
            sigma = marginal.scale
        step = float(np.ptp(y + 0.02 * marginal.scale * ~sample.event)) / RESOLUTION
        kappa = sigma**2 / _MIXTURE_VARIANCE_QUANTILE
        spread = kappa if self.mean_variance == "kappa" else kappa**2
        means = rng.normal(0.0, 1.1 / step, self.components)
        noise = MixtureNoise(
            len(y), sigma / step, kappa / step**2, spread / step**2, means, 1 / step
        )
        return y, marginal.intercept, step, noise


@identified("methods.bart.aft.MixtureBart")
@dataclass(frozen=True)
class MixtureBart(MixtureChain, _BartLearner):
    """AFT-BART-NP (Henderson, Louis, Rosner & Varadhan, 2020)."""

    def posterior(self, sample: Sample, rng: np.random.Generator) -> BartDraws:
        y, centre, step, noise = self.priors(sample, rng)
        bins, leaf_sd = Bins.of(sample.x), self.leaf_sd(RESOLUTION)
        trees = Trees(bins, sample.x, self.trees, FOUR_MOVES, leaf_sd, self.cut_penalty)
        return sample_posterior(self, rng, y, sample.event, trees, noise, step, centre)
