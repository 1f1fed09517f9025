"""Standardised covariates for models that need no full rank."""

import numpy as np

from simstudy.cohort import Floats
from simstudy.methods.regression.design import Design


def scaling(x: Floats) -> Design:
    """Centres and scales every column. One that is constant in `x` is zero for any subject."""
    centre, spread = x.mean(axis=0), x.std(axis=0)
    varies = spread > 1e-11 * np.abs(centre)
    return Design(np.arange(x.shape[1]), centre, np.where(varies, spread, np.inf))
