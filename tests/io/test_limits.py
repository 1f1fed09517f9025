"""A small file that would fill the memory is refused, and its harmless twin is read."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from simstudy.errors import InputError
from simstudy.io import layout, unpacking
from tests.cohort_files import assert_is, clean, read

TABLE = clean()
#: Repeated in each of the 80 rows, this passes a limit of 1 MB.
LONG = "x" * 30_000


def parquet(column, **options):
    def write(path, size):
        table = pa.Table.from_pandas(TABLE).append_column("note", column(size))
        pq.write_table(table, path, compression="zstd", **options)

    return write


def texts(size):
    return pa.array([LONG[:size]] * len(TABLE))


def lists(size):
    return pa.array([np.zeros(size)] * len(TABLE))


def fixed(size):
    return texts(size).cast(pa.binary(size))


@pytest.mark.parametrize(
    "write",
    [parquet(texts), parquet(texts, use_dictionary=False), parquet(lists), parquet(fixed)],
    ids=["dictionary", "compressed", "lists", "fixed width"],
)
def test_parquet_is_measured_before_it_is_unpacked(tmp_path, monkeypatch, write):
    monkeypatch.setattr(unpacking, "MAX_UNPACKED", 10**6)
    path = tmp_path / "a.parquet"
    write(path, 10)
    assert_is(read(path, exclude="note"), TABLE)
    write(path, len(LONG))
    assert path.stat().st_size < 50_000
    with pytest.raises(InputError, match="unpacked, it is over the limit of 1 MB"):
        read(path, exclude="note")


def with_note(size):
    return TABLE.assign(note=LONG[:size])


DELTA = {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}
UNSTATED = {
    "delta.parquet": parquet(texts, **DELTA),
    "nested.parquet": parquet(lambda size: pa.array([[LONG[:size]]] * len(TABLE))),
    "a.xlsx": lambda path, size: with_note(size).to_excel(path, index=False),
    "a.zsav": lambda path, size: pyreadstat.write_sav(with_note(size), str(path), compress=True),
    "a.dta": lambda path, size: with_note(size).to_stata(path, version=118, write_index=False),
}


@pytest.mark.parametrize("name", UNSTATED)
def test_a_file_that_does_not_state_its_size_is_tried_within_the_limit(tmp_path, monkeypatch, name):
    UNSTATED[name](tmp_path / name, len(LONG))
    assert_is(read(tmp_path / name, exclude="note"), TABLE)
    monkeypatch.setattr(unpacking, "MAX_UNPACKED", 10**6)
    with pytest.raises(InputError, match="unpacked, it is over the limit of 1 MB"):
        read(tmp_path / name, exclude="note")


def test_a_stray_cell_in_the_last_corner_of_a_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_UNPACKED", 200 * 10**6)
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        TABLE.to_excel(book, sheet_name="Good", index=False)
        TABLE.to_excel(book, sheet_name="Stray", index=False)
        book.sheets["Stray"]["XFD1048576"] = "x"
    with pytest.raises(InputError, match=r"over the limit.*stray cell"):
        read(tmp_path / "a.xlsx", sheet="Stray")
    assert_is(read(tmp_path / "a.xlsx", sheet="Good"), TABLE)


@pytest.mark.parametrize(
    ("name", "write"), [("a.zsav", pyreadstat.write_sav), ("a.xpt", pyreadstat.write_xport)]
)
def test_the_limit_on_rows_holds_for_statistics_packages(tmp_path, monkeypatch, name, write):
    monkeypatch.setattr(layout, "MAX_ROWS", 50)
    write(TABLE, str(tmp_path / name), **({"compress": True} if name == "a.zsav" else {}))
    with pytest.raises(InputError, match="over the limit of 50 rows"):
        read(tmp_path / name)
