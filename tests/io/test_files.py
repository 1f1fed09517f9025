"""A file as people save it gives the clean file's cohort, or a message that names the cause."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy.errors import InputError
from simstudy.io import layout
from simstudy.io.cells import number
from simstudy.io.reading import read_table
from tests.cohort_files import assert_is, clean, read

TABLE = clean()
ROLES = layout.Layout("time", "event", "treatment")


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    marks=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Export of time and event data\n\n", '"Cohort, 2020"\n']),
    missing=st.sampled_from(["", "NA", ".", "n/a", "#N/A"]),
    truth=st.sampled_from([(0, 1), ("FALSE", "TRUE"), ("no", "Yes "), ("N", "Y")]),
    spelling=st.sampled_from([str, str.upper, " {} ".format]),
    gaps=st.booleans(),
)
def test_text_saved_in_any_way(
    tmp_path_factory, marks, encoding, end, title, missing, truth, spelling, gaps
):
    table = TABLE.copy()
    for name in ("smoker", "event", "treatment"):
        table[name] = table[name].map(dict(enumerate(truth)))
    table.loc[::3, "city"] = table.city[::3].map(spelling)
    text = table.rename(columns=spelling).to_csv(
        index=False, sep=marks[0], decimal=marks[1], na_rep=missing, lineterminator="\n"
    )
    if gaps:
        text = text.replace("\n", f"\n\n{marks[0] * 6}\n", 3)
    path = tmp_path_factory.mktemp("saved") / "cohort.csv"
    path.write_bytes((title + text).replace("\n", end).encode(encoding))
    assert_is(read(path), TABLE)


LABELS = {"event": {0: "censored", 1: "dead"}, "treatment": {0: "usual care", 1: "new drug"}}
WRITERS = {
    "a.parquet": lambda path: TABLE.to_parquet(path),
    "a.xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=2, startcol=1),
    "a.dta": lambda path: pyreadstat.write_dta(TABLE, path),
    "a.sav": lambda path: pyreadstat.write_sav(TABLE, path),
    "labelled.sav": lambda path: pyreadstat.write_sav(TABLE, path, variable_value_labels=LABELS),
    "a.xpt": lambda path: pyreadstat.write_xport(TABLE, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats(tmp_path, name):
    WRITERS[name](str(tmp_path / name))
    assert_is(read(tmp_path / name), TABLE)


def test_two_sheets_that_fit_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"note": ["read me"]}).to_excel(book, sheet_name="Notes")
        clean(seed=4).to_excel(book, sheet_name="2019", index=False)
        TABLE.to_excel(book, sheet_name="2020", index=False)
    with pytest.raises(InputError, match=r"'2019', '2020' all have these columns.*sheet="):
        read(tmp_path / "a.xlsx")
    assert_is(read(tmp_path / "a.xlsx", sheet="2020"), TABLE)


def test_row_names_as_r_writes_them_are_an_identifier(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index_label=False)
    data = read(tmp_path / "a.csv")
    assert_is(data, TABLE)
    assert data.identifiers == (0,)


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [("1.234,5", ",", 1234.5), ("1,234.5", ".", 1234.5), ("−0,5", ",", -0.5), ("12%", ".", 0.12)],
)
def test_numbers_as_typed(text, mark, value):
    assert number(text, mark) == value


def test_a_thousands_mark_that_may_be_decimal_needs_a_choice(tmp_path):
    rows = [f"1.{100 + k};{k % 2};{k // 2 % 2}" for k in range(40)]
    (tmp_path / "a.csv").write_text("\n".join(["time;event;treatment", *rows]))
    with pytest.raises(InputError, match=r"is 1\.1 or 1100; give the decimal mark"):
        read(tmp_path / "a.csv")
    np.testing.assert_array_equal(
        read(tmp_path / "a.csv", decimal=",").cohort.time, 1100 + np.arange(40)
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", b"time,event,treatment\n", "no rows below its header"),
        ("a.csv", b"time,event,treatment\n1,1,0\n2,5,1,0\n", "line 3 has 4 cells"),
        ("a.csv", b'time,event,treatment\n1,1,"0\n2,1,0\n3,1,1\n', "line 2 opens a quotation"),
        ("a.csv", b"time,event,treatment,time\n1,1,0,2\n", "columns 1 and 4 are both called"),
        ("a.csv", b"tiem,event,treatment\n1,1,0\n", "tiem"),
        ("a.csv", bytes(range(256)) * 4, "not text"),
        ("a.csv", b"time,event,treatment\n1,1,0\n2,\0,1\n", "line 3 holds a NUL"),
        ("a.xlsx", b"time,event", "cannot read"),
        ("a.sav", b"time,event", "cannot read"),
        ("a.sas7bdat", b"time,event", "cannot read"),
        ("a.parquet", b"time,event", "cannot read"),
    ],
)
def test_a_damaged_file_gets_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_a_table_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "MAX_ROWS", 50)
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="over the limit of 50 rows"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize("level", ["≤2 cm", "≥65", "µg/L", "±", "Ⅳ", "男", "€", "½"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_never_taken_for_a_code_page(tmp_path, level, encoding):
    TABLE.assign(size=level).to_csv(tmp_path / "a.csv", index=False, encoding=encoding)
    for stated in (None, encoding):
        assert set(read_table(tmp_path / "a.csv", ROLES, encoding=stated)["size"]) == {level}


@pytest.mark.parametrize(
    ("saved", "stated", "level"),
    [
        ("utf-8", "utf-8-sig", "≤2 cm"),
        ("utf-8-sig", "UTF8", "≤2 cm"),
        ("utf-16-be", "utf-16-be", "≤2 cm"),
        ("cp1251", "windows-1251", "Москва"),
        ("shift_jis", "Shift-JIS", "東京"),
        ("latin-1", "latin-1", "Ã©"),
    ],
)
def test_a_stated_encoding_is_used(tmp_path, saved, stated, level):
    TABLE.assign(city=level).to_csv(tmp_path / "a.csv", index=False, encoding=saved)
    assert set(read_table(tmp_path / "a.csv", ROLES, encoding=stated).city) == {level}


@pytest.mark.parametrize("stated", ["utf-8", "ascii", "klingon"])
def test_a_wrong_encoding_is_refused_and_not_replaced(tmp_path, stated):
    TABLE.to_csv(tmp_path / "a.csv", index=False, encoding="cp1252")
    with pytest.raises(InputError, match=f"not text in {stated}"):
        read_table(tmp_path / "a.csv", ROLES, encoding=stated)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_its_name(tmp_path, state):
    old = clean(seed=4)
    for name, shown in (("a.xlsx", TABLE), ("b.xlsx", TABLE.rename(columns={"time": "days"}))):
        with pd.ExcelWriter(tmp_path / name) as book:
            old.to_excel(book, sheet_name="Old", index=False)
            shown.to_excel(book, sheet_name="Final", index=False)
            book.book.active = 1
            book.sheets["Old"].sheet_state = state
    assert_is(read(tmp_path / "a.xlsx"), TABLE)
    with pytest.raises(InputError, match=r"'Old' is hidden.*sheet='Old'"):
        read(tmp_path / "b.xlsx")
    assert_is(read(tmp_path / "b.xlsx", sheet="old"), old)


def test_a_parquet_file_with_a_colon_in_its_name(tmp_path, monkeypatch):
    TABLE.to_parquet(tmp_path / "export-10:30.parquet")
    monkeypatch.chdir(tmp_path)
    assert_is(read("export-10:30.parquet"), TABLE)
