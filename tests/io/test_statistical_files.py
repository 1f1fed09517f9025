"""Dates, value labels and missing values in the files of Stata, SPSS and SAS."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from simstudy.errors import InputError
from simstudy.io.layout import Layout
from simstudy.io.reading import read_table
from tests.cohort_files import assert_is, clean, read

TABLE = clean()
LAYOUT = Layout("time", "event", "treatment")
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}

# 1 July 2015 in each package's units, counted by pandas.
DAY = pd.Timestamp("2015-07-01")
DAYS = (DAY - pd.Timestamp("1960-01-01")).days
SPSS = (DAY.toordinal() - pd.Timestamp("1582-10-14").toordinal()) * 86400
DATES = [
    *(("dta", f, DAYS) for f in ("%td", "%tdnn/dd/CCYY", "%-tdDD_Mon_YY", "%dM_d,_CY", "%d")),
    *(("dta", f, DAYS * 86_400_000) for f in ("%tc", "%tCDDmonCCYY_HH:MM", "%tcHH:MM")),
    ("dta", "%tm", 55 * 12 + 6),
    ("dta", "%tmMon_CCYY", 55 * 12 + 6),
    ("dta", "%tq", 55 * 4 + 2),
    ("dta", "%th", 55 * 2 + 1),
    *(
        ("sav", f, SPSS)
        for f in ("DATE11", "ADATE10", "EDATE8", "MOYR8", "QYR8", "WKYR10", "DATETIME20")
    ),
    *(
        ("xpt", f, DAYS)
        for f in (
            *("DATE9.", "MONYY7.", "YYMMN6.", "WORDDATE18.", "YEAR4.", "YYQ6.", "JULIAN7."),
            *("E8601DA10.", "NLDATE20.", "EURDFDD10.", "MMYYS7.", "DDMMYY10."),
        )
    ),
    *(("xpt", f, DAYS * 86400) for f in ("DATETIME20.", "DTMONYY7.", "E8601DZ25.", "NLDATM30.")),
]


def saved(tmp_path, ending, table, **options):
    path = tmp_path / f"a.{ending}"
    WRITERS[ending](table, str(path), **options)
    return path


@pytest.mark.parametrize(("ending", "display", "stored"), DATES)
def test_a_date_in_any_format_is_that_date_and_no_covariate(tmp_path, ending, display, stored):
    seen = stored + np.arange(len(TABLE)) % 7.0
    seen[3] = np.nan
    path = saved(tmp_path, ending, TABLE.assign(seen=seen), variable_format={"seen": display})
    dates = read_table(path, LAYOUT).seen
    assert dates.iloc[0] == DAY and pd.isna(dates.iloc[3])
    data = read(path)
    assert_is(data, TABLE)
    assert "'seen' (a date)" in " ".join(data.notes)


def test_stata_weeks_agree_with_pandas(tmp_path):
    table = TABLE.assign(seen=np.arange(len(TABLE)) * 37.0 - 200)
    path = saved(tmp_path, "dta", table, variable_format={"seen": "%tw"})
    assert list(read_table(path, LAYOUT).seen) == list(pd.read_stata(path).seen)


def test_a_date_beyond_the_calendar_is_still_a_date(tmp_path):
    table = TABLE.assign(seen=np.where(TABLE.event, 20000.0, 9e18))
    assert_is(read(saved(tmp_path, "dta", table, variable_format={"seen": "%td"})), TABLE)


@pytest.mark.parametrize(
    ("ending", "display"), [("dta", "%ty"), ("sav", "TIME8"), ("sav", "DTIME11"), ("xpt", "HOUR5.")]
)
def test_a_year_or_a_clock_time_is_a_number_only_when_named(tmp_path, ending, display):
    table = TABLE.assign(at=2000.0 + np.arange(len(TABLE)) % 9)
    path = saved(tmp_path, ending, table, variable_format={"at": display})
    assert_is(read(path), TABLE)
    np.testing.assert_array_equal(read(path, covariates="at").cohort.x[:, 0], table["at"])
    np.testing.assert_array_equal(read(path, time="at", covariates="age").cohort.time, table["at"])


@pytest.mark.parametrize(
    ("ending", "display"),
    [("dta", "%9.0g"), ("sav", "DOLLAR8.2"), ("xpt", "YEARS8."), ("xpt", "MMSS8.")],
)
def test_other_formats_stay_numbers(tmp_path, ending, display):
    assert_is(read(saved(tmp_path, ending, TABLE, variable_format={"age": display})), TABLE)


UNKNOWN = np.arange(len(TABLE)) % 10 == 0
STATUS = {0: "Alive", 1: "Dead"}


def assert_unknown_are_missing(path, **options):
    with pytest.raises(InputError, match="'event' is missing in rows 1, 11, 21"):
        read(path, **options)
    assert_is(read(path, drop_invalid=True, **options), TABLE[~UNKNOWN])


@pytest.mark.parametrize("ending", ["dta", "sav"])
@pytest.mark.parametrize(
    ("labels", "missing"),
    [({9: "Lost"}, "9"), ({9: "Lost"}, 9.0), ({9: "Lost"}, "lost"), ({}, "9")],
)
def test_missing_by_code_or_by_label(tmp_path, ending, labels, missing):
    table = TABLE.assign(event=TABLE.event.mask(UNKNOWN, 9))
    path = saved(tmp_path, ending, table, variable_value_labels={"event": STATUS | labels})
    assert_unknown_are_missing(path, missing=missing)


@pytest.mark.parametrize("missing", ["999", "Not done"])
def test_missing_among_unlabelled_numbers(tmp_path, missing):
    labels = {"marker": {999: "Not done"}}
    path = saved(tmp_path, "sav", TABLE.fillna(999), variable_value_labels=labels)
    assert_is(read(path, missing=missing), TABLE)


def test_a_missing_code_in_single_precision(tmp_path):
    marker = TABLE.marker.astype(np.float32)
    TABLE.assign(marker=marker.fillna(99.9)).to_stata(tmp_path / "a.dta", write_index=False)
    assert_is(read(tmp_path / "a.dta", missing="99.9"), TABLE.assign(marker=marker.astype(float)))


@pytest.mark.parametrize("declared", [[9], [{"lo": 7, "hi": 99}]])
def test_user_missing_values_of_spss(tmp_path, declared):
    table = TABLE.assign(event=TABLE.event.mask(UNKNOWN, 9))
    labels = {"event": STATUS | {9: "Lost"}}
    path = saved(
        tmp_path, "sav", table, variable_value_labels=labels, missing_ranges={"event": declared}
    )
    assert_unknown_are_missing(path)


def test_user_missing_text_of_spss(tmp_path):
    table = TABLE.assign(city=TABLE.city.mask(UNKNOWN, "ZZ"))
    path = saved(tmp_path, "sav", table, missing_ranges={"city": ["ZZ"]})
    np.testing.assert_array_equal(read_table(path, LAYOUT).city.isna(), UNKNOWN)


def test_extended_missing_values_of_stata(tmp_path):
    table = TABLE.assign(event=TABLE.event.astype(object).mask(UNKNOWN, "a"))
    labels = {"event": STATUS | {"a": "Lost"}}
    path = saved(
        tmp_path, "dta", table, variable_value_labels=labels, missing_user_values={"event": ["a"]}
    )
    assert_unknown_are_missing(path)
    assert_unknown_are_missing(path, missing=".a")
