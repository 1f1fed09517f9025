"""The two BART learners, on censored times, against dbarts on uncensored ones."""

from collections.abc import Iterator

from benchmarks.harness import Row, hu_cohort, one_arm, seconds, speedup, unit


def rows() -> Iterator[Row]:
    for name, target in (("aft_bart_sp", 10), ("aft_bart_np", 4)):
        yield speedup(f"`{name}`", seconds(one_arm(name, hu_cohort())), "dbarts", unit(), target)
