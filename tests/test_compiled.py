"""A damaged Numba cache costs one compilation."""

import importlib.util
import sys

import numba
import pytest

SOURCE = """\
from simstudy.compiled import kernel

@kernel()
def double(x):
    return 2 * x
"""


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: bytes(len(b))]
)
def test_a_damaged_file_is_compiled_past_and_mended(suffix, damage, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))  # NUMBA_CACHE_DIR
    (tmp_path / "doubling.py").write_text(SOURCE)

    def hits():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        monkeypatch.setitem(
            sys.modules, "doubling", module := importlib.util.module_from_spec(spec)
        )
        spec.loader.exec_module(module)
        assert module.double(21) == 42
        return module.double.stats.cache_hits.total()

    assert hits() == 0
    (file,) = (tmp_path / "cache").rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [hits(), hits()] == [0, 1]
