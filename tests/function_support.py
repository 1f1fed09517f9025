"""A script with a scenario, methods and a metric, and the module `tools` that it imports."""

FUNCTIONS = '''\
import functools
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

import simstudy
import tools

SHIFT, TABLE, UNUSED = 11, pd.DataFrame({"a": [12.0]}), 99
tools.SCALE = 13

@functools.cache
def offset():
    return SHIFT + TABLE.a.sum() + 14

def draw(n, rng, gain=1.0):
    """Why."""
    x = rng.normal(size=n)
    time = rng.exponential(size=n)
    return pd.DataFrame({"x": x, "treatment": np.arange(n) % 2, "time": time, "event": 1,
                         "true_effect": gain * x})

def make(slope):
    def fit(train, new, rng):
        noise = rng.normal() + norm.rvs()  # the second is from NumPy's global generator
        return slope * new.x + noise + offset() * tools.SCALE + tools.shift()
    return fit

fit = make(15)
KEYWORDS = dict(
    scenario={"function": draw, "n": 30, "gain": [1, 2]},
    methods={"Mine": fit, "Zero": lambda new: 0 * new.x},
    metrics=[{"metric": lambda estimate, truth: np.max(estimate - truth), "label": "most"}],
    estimand="median", replications=3, test_n=20,
)
'''
TOOLS = "SCALE = 0\ndef shift():\n    return 16\n"
