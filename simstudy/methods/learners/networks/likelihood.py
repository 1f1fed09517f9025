"""DeepSurv's loss."""

import numpy as np

from simstudy.cohort import Floats, Sample
from simstudy.methods.learners.cox import RiskSets
from simstudy.methods.regression.design import Design


class PartialLikelihood(RiskSets):
    """Efron's log partial likelihood per event, as a function of the log risks at `x`."""

    def __init__(self, sample: Sample, design: Design) -> None:
        super().__init__(sample.time, sample.event, "efron")
        self.x, self._event = design(sample.x[self.order]), sample.event[self.order]

    def value(self, log_risk: Floats) -> float:
        # The floor keeps a risk set of one outlying subject from summing to zero.
        log_risk = np.maximum(log_risk, log_risk.max() - 300.0)
        return self.likelihood(log_risk[None], np.ones(1))[0] / len(self.events)

    def slope(self, log_risk: Floats) -> Floats:
        """The gradient of minus `value`: expected less observed events, for each subject."""
        return (self.expected(log_risk) - self._event) / len(self.events)
