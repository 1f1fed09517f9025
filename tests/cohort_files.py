"""One small cohort, and what reading a file of it must give."""

import numpy as np
import pandas as pd

from simstudy.io.data import prepare
from simstudy.io.layout import Layout
from simstudy.io.reading import read_table


def clean(n=80, seed=3):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.normal(60, 9, n).round(1),
            "city": rng.choice(["Zürich", "Genève", "Bern"], n, p=[0.2, 0.3, 0.5]),
            "smoker": rng.integers(2, size=n),
            "marker": np.where(np.arange(n) % 9 == 4, np.nan, rng.normal(size=n).round(2)),
            "time": rng.exponential(20, n).round(2) + 0.25,
            "event": rng.integers(2, size=n),
            "treatment": rng.integers(2, size=n),
        }
    )


def read(source, sheet=None, **options):
    layout = Layout(**{"time": "time", "event": "event", "treatment": "treatment"} | options)
    if not isinstance(source, pd.DataFrame):
        source = read_table(source, layout, sheet=sheet)
    return prepare(source, layout)


def assert_is(data, table):
    """The cohort is `table`, encoded by hand."""
    cohort, gaps = data.cohort, table.marker.isna()
    columns = [table.age, table.city == "Genève", table.city == "Zürich", table.smoker]
    columns += [table.marker.fillna(table.marker.median()), gaps]
    np.testing.assert_allclose(cohort.x, np.array(columns, dtype=float).T, rtol=1e-12)
    np.testing.assert_allclose(cohort.time, table.time, rtol=1e-12)
    np.testing.assert_array_equal(cohort.event, table.event == 1)
    np.testing.assert_array_equal(cohort.treatment, table.treatment == 1)
