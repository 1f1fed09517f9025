"""What a table's columns mean: each doubt stops with its way out, and that way works."""

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.errors import InputError
from simstudy.io.ties import without_rounding_error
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


def test_an_arm_without_events_has_the_kaplan_meier_answer():
    time = np.r_[np.full(50, 90.0), np.random.default_rng(0).exponential(80, 50).clip(0, 90)]
    table = pd.DataFrame({"time": time, "event": time < 90, "treatment": np.arange(100) >= 50})
    answer = simstudy.average_effect(table, method="km", horizon=90)
    assert answer.estimate == pytest.approx(time[50:].mean() - 90)


def test_a_cohort_without_events_is_refused():
    with pytest.raises(InputError, match="nobody has an event: 'event' is '0' in every row"):
        read(TABLE.assign(event=0))


STATUS = TABLE.event.mask((TABLE.event == 0) & (TABLE.index % 4 == 0), 2)


def test_a_third_status_needs_a_stated_meaning():
    table = TABLE.assign(event=STATUS)
    with pytest.raises(InputError, match=r"what '2' means.*censored_level='2'.*the question"):
        read(table, event_level=1)
    data = read(table, event_level=1, censored_level=2)
    assert_is(data, TABLE)
    assert "Counted as censored: event is '2'. Censoring a competing event" in data.notes[0]
    assert_is(read(table, censored_level=[0, 2]), TABLE)
    assert (read(table, event_level=[1, 2]).cohort.event == (STATUS > 0)).all()
    with pytest.raises(InputError, match="what '2' means"):
        read(table, event_level=1, censored_level=0)
    with pytest.raises(InputError, match="cannot be both an event and censored"):
        read(table, event_level=1, censored_level=[1, 2])


def test_death_is_not_censored_or_merged_with_relapse_in_silence():
    table = TABLE.assign(event=STATUS.map({0: "alive", 1: "relapse", 2: "dead"}))
    with pytest.raises(InputError, match="not clear which is an event"):
        read(table)
    for rows in (table, table[STATUS > 0]):
        with pytest.raises(InputError, match="what 'dead' means"):
            read(rows, event_level="relapse")


def test_every_reason_for_censoring_in_a_cdisc_flag_is_censoring():
    table = TABLE.assign(event=STATUS.map({1: 0, 0: 1, 2: 2})).rename(columns={"event": "CNSR"})
    assert_is(read(table, event="CNSR", event_level=0), TABLE)


@pytest.mark.parametrize(
    ("role", "name", "levels", "hint"),
    [
        ("event", "CNSR", (1, 0), "as in event_level='0'"),
        ("event", "alive", ("yes", "no"), "as in event_level='no'"),
        ("event", "status", ("transplant", "dead"), "as in event_level='dead'"),
        ("event", "censor", (0, 1), "with event_level=LEVEL"),
        ("event", "uncensored", (0, 1), "with event_level=LEVEL"),
        ("event", "status", (1, 2), "with event_level=LEVEL"),
        ("treatment", "placebo", (1, 0), "with treated='0'"),
        ("treatment", "arm", ("usual", "active"), "with treated='active'"),
        ("treatment", "arm", ("S", "N"), "with treated=LEVEL"),
        ("treatment", "sex", ("F", "M"), "with treated=LEVEL"),
        ("treatment", "arm", (2, 1), "with treated=LEVEL"),
    ],
)
def test_a_level_is_suggested_only_where_a_name_supports_it(role, name, levels, hint):
    table = TABLE.assign(**{role: TABLE[role].map(dict(enumerate(levels)))})
    with pytest.raises(InputError, match=f"{hint}$"):
        read(table.rename(columns={role: name}), **{role: name})


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("step", "horizon"), [(0.3, 1.5), (0.3, 0.9), (0.25, 1)])
def test_times_made_by_subtraction_give_the_rounded_cohorts_answer(dtype, step, horizon):
    rng = np.random.default_rng(0)
    entry, steps = rng.uniform(50, 70, N).round(1).astype(dtype), rng.integers(1, 9, N)
    noisy = TABLE.assign(time=(entry + (steps * step).astype(dtype)) - entry)
    exact = TABLE.assign(time=(steps * step).round(6))
    assert (noisy.time != exact.time).any() or step == 0.25
    np.testing.assert_array_equal(read(noisy).cohort.time, exact.time)
    asked = {"method": "km", "estimand": "survival", "horizon": horizon, "covariates": ["age"]}
    answers = [simstudy.average_effect(table, **asked).estimate for table in (noisy, exact)]
    assert answers[0] == answers[1]


def test_twelfths_of_a_year_are_tied_and_other_times_keep_every_bit():
    rng = np.random.default_rng(0)
    entry, months = rng.uniform(1990, 2020, 5000), rng.integers(1, 60, 5000)
    time = without_rounding_error((entry + months / 12) - entry)
    assert len(np.unique(time)) == 59
    np.testing.assert_array_equal(time[months % 3 == 0], months[months % 3 == 0] / 12)
    for time in (rng.exponential(size=5000), rng.exponential(1e-7, 50), np.array([1e-5, 1, 2])):
        np.testing.assert_array_equal(without_rounding_error(time), time)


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


SURNAMES = [f"Mc{chr(65 + k % 26)}{chr(97 + k // 26)}rson" for k in range(N)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("history", [f"Seen on ward {k} with her daughter" for k in range(N)]),
        ("history", [f"Seen on ward {k} with her daughter" if k % 4 else "none" for k in range(N)]),
        ("remark", [f"HIV+{k}" if k < 3 else None for k in range(N)]),
        ("notes", [f"moved {k}" if k < 4 else "none" for k in range(N)]),
        ("patient", SURNAMES),
        ("who", SURNAMES),
        ("surname", SURNAMES[:60] + SURNAMES[:20]),
        ("id", [f"user{k}@example.org" for k in range(N)]),
        ("contact", [f"555-010-{k:04}" for k in range(N)]),
        ("login", [f"{surname}{k}" for k, surname in enumerate(SURNAMES)]),
        ("phone", 5550100000 + 977 * np.arange(N)),
    ],
)
def test_free_text_and_personal_details_are_neither_used_copied_nor_quoted(name, values):
    table = TABLE.assign(**{name: values})
    data = read(table)
    assert_is(data, TABLE)
    assert data.identifiers == ()
    assert data.notes[0] == f"Not used as covariates: {name!r} (free text or personal details)."
    if table[name].is_unique:
        assert read(table, id=name).identifiers == (TABLE.shape[1],)


def test_a_note_counts_rows_whose_labels_may_be_names():
    table = TABLE.assign(time=TABLE.time.mask(TABLE.index == 7)).set_axis(SURNAMES)
    data = read(table, drop_invalid=True)
    assert data.notes[0].endswith("treatment: data row 8.")
    assert data.index.equals(table.index)


def test_a_subject_with_two_rows_is_refused():
    with pytest.raises(InputError, match=r"'id' repeats \(rows 0, 79\)"):
        read(TABLE.assign(id=np.arange(N) % (N - 1)))


def test_new_subjects_are_encoded_as_the_cohort_was():
    data = read(TABLE)
    some = TABLE.index[(TABLE.city == "Zürich") | TABLE.marker.isna()]
    x, _ = data.encoding(TABLE.loc[some, ["marker", "smoker", "city", "age"]])
    np.testing.assert_array_equal(x, data.cohort.x[some])
    with pytest.raises(InputError, match=r"'Basel'.*which the fitted cohort lacks"):
        data.encoding(TABLE.assign(city="Basel"))
