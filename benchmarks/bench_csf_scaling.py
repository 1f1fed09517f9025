"""The causal survival forest's time and memory at n = 100,000."""

from collections.abc import Iterator

from benchmarks.bench_average import fresh
from benchmarks.harness import Row


def rows() -> Iterator[Row]:
    small, large = fresh(10_000, ["csf"]), fresh(100_000, ["csf"])
    yield Row("`csf`, n = 100,000", large.megabytes, "MB at peak", at_most=2000)
    before, after = float(small.output), float(large.output)
    what, detail = "`csf` from n = 10,000 to 100,000", f"{before:.3g} s, then {after:.3g} s"
    yield Row(what, after / before, "times the time", detail, at_most=15)
