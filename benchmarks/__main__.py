"""python -m benchmarks [NAME ...]: run `rows()` of each bench_NAME.py, or of all of them."""

import importlib
import os
import sys
from pathlib import Path

# Before NumPy loads, and inherited by R: both sides get one core.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

available = sorted(path.stem[len("bench_") :] for path in Path(__file__).parent.glob("bench_*.py"))
if wrong := set(sys.argv[1:]) - set(available):
    sys.exit(f"No benchmark is called {min(wrong)}; choose from {', '.join(available)}.")

missed = 0
print("| Job | Result | Target | Measured |\n|---|---|---|---|")
for name in sys.argv[1:] or available:
    for row in importlib.import_module(f"benchmarks.bench_{name}").rows():
        bounds = [("≥", row.at_least), ("≤", row.at_most)]
        target = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if abs(bound) < 1e300)
        if not row.at_least <= row.value <= row.at_most:
            missed += 1
            target += ", missed"
        value = f"{row.value:,.0f}" if row.value >= 100 else f"{row.value:.3g}"
        print(f"| {row.what} | {value} {row.unit} | {target} | {row.detail} |", flush=True)
sys.exit(1 if missed else 0)
