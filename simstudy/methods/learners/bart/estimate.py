"""From a BART model's draws to its estimates, as Hu, Ji & Li (2021) take them."""

from dataclasses import dataclass
from typing import Protocol

from simstudy.cohort import Floats
from simstudy.curves import Posterior
from simstudy.curves.mixture import MeanCurvePosterior, MixtureDraws
from simstudy.methods.base import Model
from simstudy.methods.learners.ties import TimeScale

#: Subjects predicted for at once; each takes one number for every draw.
BLOCK = 2560


class LogTimeDraws(Protocol):
    """Draws of log T = location(x) + error."""

    @property
    def error(self) -> MixtureDraws: ...

    def location(self, x: Floats, /) -> Floats: ...


@dataclass(frozen=True)
class MeanCurveModel(Model):
    """One arm's curves, whose quantiles are those of the posterior mean curve up to `last_time`.

    `latent` was fitted to the latent times of `time_scale`.
    """

    latent: LogTimeDraws
    time_scale: TimeScale
    last_time: float
    block: int = BLOCK

    def predict(self, x: Floats) -> Posterior:
        end = self.last_time + self.time_scale.offset
        return self.time_scale.read(
            MeanCurvePosterior(self.latent.location(x), self.latent.error, end)
        )
