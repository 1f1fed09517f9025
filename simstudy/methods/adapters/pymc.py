"""A PyMC model as a learner with credible intervals. It uses only what PyMC 5 and 6 share."""

import logging
import signal
import threading
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from simstudy.cohort import Floats, Sample
from simstudy.curves import EXTREME, Posterior, ShiftPosterior
from simstudy.curves.shift import ScaledDraws
from simstudy.errors import FitError, one_line
from simstudy.identifiers import identified
from simstudy.methods import checks
from simstudy.methods.adapters.posterior import Rescaled
from simstudy.methods.base import Learner, Model, built_in
from simstudy.methods.capabilities import declares
from simstudy.methods.guard import plugin_call
from simstudy.methods.learners.aft import log_times
from simstudy.methods.regression.design import Design
from simstudy.methods.regression.scaling import scaling
from simstudy.settings import Count, Probability, Range

MAX_RHAT = 1.1
MAX_DIVERGENT = 0.05
#: Where a plugin's curves are checked, in units of the geometric mean follow-up.
_TRIAL_TIMES = np.array([0.1, 0.5, 1.0, 2.0, 5.0])


@dataclass(frozen=True)
class PyMCModel(Model):
    learner: "PyMCLearner"
    design: Design
    unit: float
    draws: dict[str, Floats]
    block: int = 256

    def predict(self, x: Floats) -> Posterior:
        cls = type(self.learner)
        if built_in(cls):
            return Rescaled(self.learner.curves(self.draws, self.design(x)), self.unit)
        with plugin_call(f"{cls.__name__}.curves"):
            found = self.learner.curves(self.draws, self.design(x))
            checks.instance(found, Posterior)
            checks.curves(found, len(x), _TRIAL_TIMES)
        return Rescaled(found, self.unit)


@declares(intervals=True)
@dataclass(frozen=True)
class PyMCLearner(Learner):
    """Subclass this with `define` and `curves`.

    Both see standardised covariates, and time in units of the arm's geometric mean follow-up, so
    that one prior suits data in any units.

    Parameters
    ----------
    draws, tune : int, default 500
        The kept and the tuning draws in each chain.
    chains : int, default 2
        They run one after the other.
    target_accept : float, default 0.8
        The target acceptance rate of NUTS.
    check_convergence : bool, default True
        Whether chains that disagree, or often diverge, make a failed fit.
    """

    draws: Annotated[int, Range(4, 1_000_000)] = 500
    tune: Count = 500
    chains: Count = 2
    target_accept: Probability = 0.8
    check_convergence: bool = True

    extras: ClassVar[dict[str, str]] = {"pymc": "pymc"}
    preload: ClassVar[tuple[str, ...]] = ("pymc",)

    @abstractmethod
    def define(self, sample: Sample) -> None:
        """State the priors and the likelihood. This runs inside `with pymc.Model()`.

        Parameters
        ----------
        sample : Sample
            One arm's data.
        """

    @abstractmethod
    def curves(self, draws: dict[str, Floats], x: Floats) -> Posterior:
        """The posterior survival curves of some subjects.

        Parameters
        ----------
        draws : dict of str to ndarray
            Each variable of the model; the last axis runs over the draws.
        x : ndarray of shape (m, p)
            The subjects' covariates.
        """

    def fit(self, sample: Sample, rng: np.random.Generator) -> PyMCModel:
        if not sample.time.any():
            raise FitError("all times are zero")
        design = scaling(sample.x)
        unit = float(np.exp(np.log(sample.time[sample.time > 0]).mean()))
        # A chain amplifies the last bit of its input. Rounding lets other units give the same one.
        x, time = (
            values.astype(np.float32).astype(np.float64)
            for values in (design(sample.x), sample.time / unit)
        )
        trace = self._sample(Sample(x, time, sample.event, sample.names), rng)
        if (trace.posterior.sizes["chain"], trace.posterior.sizes["draw"]) != (
            self.chains,
            self.draws,
        ):
            raise KeyboardInterrupt  # PyMC has swallowed one that did not come through SIGINT
        chains = {
            str(name): values.to_numpy() for name, values in trace.posterior.data_vars.items()
        }
        if self.check_convergence:
            _check(chains, trace.sample_stats)
        draws = {
            name: np.moveaxis(np.concatenate(values), 0, -1) for name, values in chains.items()
        }
        return PyMCModel(self, design, unit, draws)

    def _sample(self, sample: Sample, rng: np.random.Generator) -> Any:
        with _quiet(), _interruptible():
            import pymc as pm
            from pymc.exceptions import SamplingError

            with pm.Model():
                with plugin_call(f"{type(self).__name__}.define", rng):
                    self.define(sample)
                try:
                    return pm.sample(
                        draws=self.draws,
                        tune=self.tune,
                        chains=self.chains,
                        cores=1,
                        target_accept=self.target_accept,
                        random_seed=int(rng.integers(1 << 31)),
                        nuts_sampler="pymc",
                        progressbar=False,
                        compute_convergence_checks=False,
                    )
                except SamplingError as error:
                    raise FitError(f"PyMC cannot sample: {one_line(error)[:300]}") from error


class _Stop(BaseException):
    """Ctrl-C, under a name that PyMC does not catch."""


@contextmanager
def _interruptible() -> Iterator[None]:
    """PyMC takes Ctrl-C to mean that one chain is long enough, and goes on to the next."""
    main = threading.current_thread() is threading.main_thread()
    if not main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    stopped = False

    def stop(*_: object) -> None:
        nonlocal stopped
        stopped = True
        raise _Stop

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if stopped:  # whatever error PyTensor has made of it on the way
            raise KeyboardInterrupt from None


@contextmanager
def _quiet() -> Iterator[None]:
    """PyMC announces every chain, which would bury the progress of a study."""
    logger = logging.getLogger("pymc.sampling")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


def split_rhat(chains: Floats) -> Floats:
    """Gelman and Rubin's ratio over the halves of (chains, draws, ...); NaN for a constant."""
    half = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :half], chains[:, -half:]])
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((half - 1) / half + halves.mean(axis=1).var(axis=0, ddof=1) / within)


def _check(chains: dict[str, Floats], statistics: Any) -> None:
    if "diverging" in statistics.data_vars:
        share = float(statistics["diverging"].to_numpy().mean())
        if share > MAX_DIVERGENT:
            raise FitError(f"{share:.0%} of the draws diverged; raise target_accept")
    for name, values in chains.items():
        rhat = np.atleast_1d(split_rhat(values))
        if (rhat > MAX_RHAT).any():
            raise FitError(
                f"the chains disagree on {name} (R-hat {np.nanmax(rhat):.2f}); raise tune and draws"
            )


@identified("methods.adapters.pymc.BayesWeibull")
@dataclass(frozen=True)
class BayesWeibull(PyMCLearner):
    """log T = α + x'β + σW, with W minimum extreme value and weakly informative priors.

    α ~ N(0, 5²) and log σ ~ N(0, 1). The effect on log time of two standard deviations of a
    covariate, or of a binary covariate's two levels, is N(0, 2²).
    """

    def define(self, sample: Sample) -> None:
        import pymc as pm

        x, log_time = sample.x, log_times(sample)
        binary = np.array([len(np.unique(column)) == 2 for column in x.T], dtype=bool)
        spread = np.append(5.0, 2 / np.where(binary, np.ptp(x, axis=0), 2.0))
        beta = pm.Normal("beta", 0.0, spread, shape=len(spread))
        scale = pm.LogNormal("scale", 0.0, 1.0)
        u = (log_time - pm.math.dot(_with_intercept(x), beta)) / scale
        pm.Potential("likelihood", (sample.event * (u - pm.math.log(scale)) - pm.math.exp(u)).sum())

    def curves(self, draws: dict[str, Floats], x: Floats) -> Posterior:
        location = _with_intercept(x) @ draws["beta"]
        return ShiftPosterior(location, ScaledDraws(EXTREME, draws["scale"]))


def _with_intercept(x: Floats) -> Floats:
    return np.column_stack([np.ones(len(x)), x])
