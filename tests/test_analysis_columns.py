"""What a table's columns mean: each doubt stops with its way out, and that way works."""

import numpy as np
import pytest

from simstudy.errors import InputError
from tests.cohort_files import assert_is, clean, read

TABLE = clean()
N = len(TABLE)


@pytest.mark.parametrize(
    ("changed", "message", "settled"),
    [
        ({"event": TABLE.event + 1}, r"'event' has the levels '1' \(rows", {"event_level": 2}),
        ({"treatment": TABLE.treatment + 1}, "not clear which to compare", {"treated": 2}),
        ({"treatment": TABLE.treatment.map({0: "B", 1: "A"})}, "'A'.*'B'", {"treated": "a"}),
        ({"months": TABLE.time / 30}, "'months' copies the time", {"exclude": "months"}),
        ({"logged": np.log(TABLE.time)}, "'logged' copies the time", {"exclude": "logged"}),
        ({"alive": 1 - TABLE.event}, "'alive' copies the event", {"exclude": "alive"}),
        ({"dose": TABLE.treatment * 20}, "'dose' copies the treatment", {"exclude": "dose"}),
        ({"code": np.arange(N) ** 2 * 7 % 9973}, "may be an identifier", {"id": "code"}),
        (
            {"marker": TABLE.marker.astype(object).fillna("not done")},
            r"'not done' \(rows 4, 13",
            {"missing": "not done"},
        ),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(changed, message, settled):
    table = TABLE.assign(**changed)
    with pytest.raises(InputError, match=message) as caught:
        read(table)
    assert f"{next(iter(settled))}=" in str(caught.value)
    assert_is(read(table, **settled), TABLE)


def test_a_column_called_censored_is_not_taken_for_events():
    table = TABLE.assign(event=1 - TABLE.event).rename(columns={"event": "censored"})
    with pytest.raises(InputError, match="not clear which is an event"):
        read(table, event="censored")
    assert_is(read(table, event="censored", event_level=0), TABLE)


def test_words_that_leave_no_doubt_are_read():
    event = TABLE.event.map({0: "Alive", 1: "Dead"})
    data = read(TABLE.assign(event=event, treatment=TABLE.treatment.map({0: "Placebo", 1: "Abc"})))
    assert_is(data, TABLE)
    assert (data.event.yes, data.treatment.yes) == (("Dead",), ("Abc",))


@pytest.mark.parametrize(("column", "value"), [("time", -1), ("time", np.nan), ("event", np.nan)])
def test_an_invalid_row_is_dropped_only_on_request(column, value):
    table = TABLE.astype({column: float})
    table.loc[7, column] = value
    with pytest.raises(InputError, match=f"'{column}' is .* in row 7.*drop_invalid=True"):
        read(table)
    data = read(table, drop_invalid=True)
    assert_is(data, TABLE.drop(7))
    assert "Left out 1 row" in data.notes[0]


def test_a_third_arm_is_left_out_only_once_the_two_are_named():
    table = TABLE.assign(treatment=TABLE.treatment.mask(TABLE.index < 3, 2))
    with pytest.raises(InputError, match=r"'2' \(rows 0, 1, 2\).*treated=.*control="):
        read(table)
    data = read(table, treated=1, control=0)
    assert_is(data, TABLE[3:])
    assert "Left out 3 rows" in data.notes[0]


def test_an_arm_without_events_is_refused():
    with pytest.raises(InputError, match=r"the treated arm .* has no events in 'event'"):
        read(TABLE.assign(event=TABLE.event * (1 - TABLE.treatment)))


def test_a_time_of_zero_becomes_half_the_shortest():
    data = read(TABLE.assign(time=TABLE.time.mask(TABLE.index == 0, 0)))
    assert data.cohort.time[0] == TABLE.time[1:].min() / 2
    assert "Set 1 time of zero" in data.notes[0]


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("PatientID", 1000 + 3 * np.arange(N), "an identifier"),
        ("k", np.arange(N)[::-1], "an identifier"),
        ("label", [f"S-{k:03}" for k in range(N)], "an identifier"),
        ("entry", [f"2020-03-{k % 28 + 1:02}" for k in range(N)], "a date"),
    ],
)
def test_identifiers_and_dates_are_left_out_with_a_note(name, values, reason):
    data = read(TABLE.assign(**{name: values}))
    assert_is(data, TABLE)
    assert data.notes[0] == f"Not used as covariates: {name!r} ({reason})."


def test_a_subject_with_two_rows_is_refused():
    with pytest.raises(InputError, match=r"'id' repeats '0' \(rows 0, 79\)"):
        read(TABLE.assign(id=np.arange(N) % (N - 1)))


def test_new_subjects_are_encoded_as_the_cohort_was():
    data = read(TABLE)
    some = TABLE.index[(TABLE.city == "Zürich") | TABLE.marker.isna()]
    x, _ = data.encoding(TABLE.loc[some, ["marker", "smoker", "city", "age"]])
    np.testing.assert_array_equal(x, data.cohort.x[some])
    with pytest.raises(InputError, match=r"'Basel'.*which the fitted cohort lacks"):
        data.encoding(TABLE.assign(city="Basel"))
