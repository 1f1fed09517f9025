"""The stored runs hold a hash of this file, so it must stay as it is, byte for byte."""

import numpy as np

from simstudy.curves import EXTREME, ShiftCurves
from simstudy.errors import FitError
from simstudy.methods.base import Learner, Model


class ConstantHazard(Learner):
    def fit(self, sample, rng):
        if rng.random() < 0.15:
            raise FitError("bad luck")
        return Exponential(sample.time.sum() / rng.gamma(sample.event.sum()))


class Exponential(Model):
    def __init__(self, mean):
        self.mean = mean

    def predict(self, x):
        return ShiftCurves(EXTREME, np.full(len(x), np.log(self.mean)), 1.0)
