"""The table of the variable-inclusion study: python -m benchmarks.variable_inclusion RUN_FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

ESTIMATORS = ("aiptw_aipcw", "iptw_ipcw", "gformula")


def table(replications: pd.DataFrame) -> pd.DataFrame:
    """Bias, n times the variance, its ratio to the estimator's baseline, and coverage.

    The ratio's 95% interval resamples replications, which all configurations share.
    """
    rows = []
    for (n, label), fits in replications.groupby(["n", "method"], sort=False):
        estimator = next(name for name in ESTIMATORS if label.startswith(name))
        baseline = replications[
            (replications.n == n) & (replications.method == f"{estimator}_baseline")
        ]
        paired = (
            fits.merge(baseline, on="replication")[["estimate_x", "estimate_y"]].dropna().to_numpy()
        )
        picks = np.random.default_rng(1).integers(len(paired), size=(2000, len(paired)))
        low, high = np.quantile(np.divide(*paired[picks].var(axis=1).T), [0.025, 0.975])
        covered = (fits.lower <= fits.truth) & (fits.truth <= fits.upper)
        rows.append(
            {
                "n": n,
                "method": label,
                "bias": (fits.estimate - fits.truth).mean(),
                "n_variance": n * fits.estimate.var(),
                "ratio": np.divide(*paired.var(axis=0)),
                "ratio_lower": low,
                "ratio_upper": high,
                "coverage": covered[fits.se.notna()].mean(),
                "with_empty_cells": (fits.empty_cells > 0).mean(),
                "failed": (fits.status != "ok").sum(),
            }
        )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    stored = pd.read_parquet(Path(sys.argv[1], "replications.parquet"))
    print(table(stored).round(3).to_string(index=False))
