"""Columns that are no covariates on their face: identifiers, dates, names and free text."""

import re

import numpy as np

from simstudy.errors import InputError
from simstudy.io.cells import Column
from simstudy.io.covariates import not_numbers
from simstudy.io.layout import Layout, fold
from simstudy.io.records import FEW, thinned, whole, words

#: Only a column that is left out for this reason is repeated beside the subjects' effects.
IDENTIFIER = "an identifier"
_PERSONAL = "free text or personal details"

_SUBJECT = (
    r"(pat|patient|pt|subj|subject|usubj|participant|person|individual|animal|record|case|study"
    r"|row|obs|seq|p)"
)
#: The name of a column that numbers the subjects, and of one that may number anything.
SUBJECT_ID = re.compile(
    rf"{_SUBJECT}[ _.-]?(id|no|nr|num|number)|id|mrn|seqn|eid|patient|subject|participant|person"
)
_WORD_ID = re.compile(r"(.*[ _.-])?(id|identifier)([ _.-].*)?")
_ANY_ID = re.compile(rf"{_WORD_ID.pattern}|unnamed: \d+|no|nr|index|row(.?names)?|")
#: As in HospitalID and SITEID, but not in LIPID.
_JOINED_ID = re.compile(r"[a-z]I[Dd]$|(?i:(site|cent(er|re)|hosp(ital)?|clinic|inv)id$)")
_CODE_NAME = re.compile(r"\b(code|key|no|nr|number)$")
_CONTACT_NAME = re.compile(r"\b((tele)?phone|tel|mobile|fax|ssn|nhs (no|number)|passport)\b")
_TEXT_NAME = re.compile(
    r"\b((sur|first|last|full|fore)?names?|initials|e ?mail|address|notes?|comments?|remarks?"
    r"|narrative|free ?text)\b"
)
_CODE = re.compile(r"[\w./#:-]{1,64}")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?[- ]?[a-z]{3,9}[- ]?\d{2,4}"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4}|(19|20)\d\d[-/](0[1-9]|1[0-2]))([ t]\d\d?:\d\d.*)?"
)
_MEASURED = re.compile(r"[<>≤≥(]? ?-?\d[\d.,]* ?[^\d]{1,12}\d?")
#: What `simstudy simulate` writes beside a cohort.
_TRUTH = ("true_propensity", "true_effect")
_MANY_LEVELS = 50


def is_factor(column: Column, layout: Layout) -> bool:
    """Whether it holds levels. Many numbers with a few words among them are an error."""
    if column.codes is None:
        return False
    words = column.words
    if not words.any():
        return column.categorical and len(column.levels.keys) > 2
    numbers = column.numbers[~np.isnan(column.numbers)]
    if len(np.unique(numbers)) > 10 and len(numbers) > words.sum() / 4:
        raise not_numbers(column, words, layout)
    if len(column.levels.keys) > 20 and _mostly(_MEASURED, column):
        raise not_numbers(column, words, layout)
    return True


def is_date(column: Column) -> bool:
    return column.dated or (bool(column.words.any()) and _mostly(_DATE, column))


def _mostly(pattern: re.Pattern[str], column: Column) -> bool:
    """Judged by cells evenly spaced in sorted order, which the order of the rows cannot change."""
    levels = column.levels
    cells = thinned(np.repeat(np.arange(len(levels.keys)), levels.counts), 200)
    matches = sum(bool(pattern.fullmatch(levels.labels[code].casefold())) for code in cells)
    return matches > 0.9 * len(cells)


def reason_to_leave_out(column: Column, layout: Layout) -> str | None:
    """Why a column that the user has not named is no covariate, if it plainly is none."""
    if column.missing.all():
        return "empty"
    if fold(column.name) in _TRUTH:
        return "the truth of a simulation"
    if is_date(column):
        return "a date"
    if column.codes is not None and column.words.any():
        return _of_text(column, layout)
    return _of_numbers(column, layout)


def _is_named_id(column: Column) -> bool:
    name = fold(column.name)
    return bool(
        SUBJECT_ID.fullmatch(name) or _ANY_ID.fullmatch(name) or _JOINED_ID.search(column.name)
    )


def _of_numbers(column: Column, layout: Layout) -> str | None:
    name, n = fold(column.name), len(column.missing)
    if not whole(column.numbers) and not SUBJECT_ID.fullmatch(name):
        return None
    values, spaced = np.sort(column.numbers[~column.missing]), " ".join(words(column.name))
    distinct = 1 + np.count_nonzero(np.diff(values))
    if distinct > len(values) / 2:
        if _CONTACT_NAME.search(spaced) and values[0] >= 10_000:
            return _PERSONAL
        # A comorbidity index takes few values, and a row's index as many as there are rows.
        if _is_named_id(column) and (name != "index" or distinct == n):
            return IDENTIFIER
    coded = _JOINED_ID.search(column.name) or _WORD_ID.fullmatch(name)
    if coded and not column.categorical and distinct > 2:
        raise InputError(
            f"the {distinct:,} numbers in {column.name!r} seem to name groups, and not to measure "
            f"anything; use them as levels with {layout.adding('factors', [column.name])}, or "
            f"leave it out with {layout.adding('exclude', [column.name])}"
        )
    if distinct < n:
        return None
    if n >= 10 and values[-1] - values[0] == n - 1:
        return IDENTIFIER
    # Counts of platelets can all differ too, but not if they lie so close that ties are due.
    ties_due = (np.searchsorted(values, values + 5, "right") - np.arange(1, n + 1)).sum() / 5
    if ties_due >= 15 or (n >= 2 * FEW and _CODE_NAME.search(spaced)):
        raise InputError(
            f"every row has another whole number in {column.name!r}, so it may be an "
            f"identifier; say so with {layout.adding('id', [column.name])}, or name the "
            f"covariates with {layout.option('covariates')}"
        )
    return None


def _of_text(column: Column, layout: Layout) -> str | None:
    levels, spaced = column.levels, " ".join(words(column.name))
    present, distinct = int(levels.counts.sum()), len(levels.keys)
    personal = _TEXT_NAME.search(spaced) or _CONTACT_NAME.search(spaced)
    named = _is_named_id(column) and distinct > present / 2
    if named or (distinct >= 0.95 * present >= 9.5 and not _mostly(_MEASURED, column)):
        return IDENTIFIER if not personal and _holds_codes(column) else _PERSONAL
    own = [levels.labels[code] for code in np.flatnonzero(levels.counts == 1)]
    sentences = sum(label.count(" ") >= 2 or "@" in label for label in own)
    if (
        (personal and len(own) >= distinct / 2)
        or sentences >= max(10, 0.7 * distinct)
        or len(own) == present < len(column.missing) / 2
    ):
        return _PERSONAL
    if distinct > _MANY_LEVELS and is_factor(column, layout):
        raise InputError(
            f"the column {column.name!r} has {distinct:,} levels, and may be an identifier or "
            f"free text; leave it out with {layout.adding('exclude', [column.name])}, or keep it "
            f"with {layout.adding('factors', [column.name])}"
        )
    return None


def _holds_codes(column: Column) -> bool:
    """Whether every cell is a code such as S-014, and none a name, an address or a sentence."""
    labels, name = column.levels.labels, fold(column.name)
    if not all(map(_CODE.fullmatch, labels)):
        return False
    shapes = {re.sub(r"\d+", "0", label) for label in labels}
    if SUBJECT_ID.fullmatch(name) or _WORD_ID.fullmatch(name) or _JOINED_ID.search(column.name):
        return sum("0" not in shape for shape in shapes) <= len(labels) / 10
    # Telephone and insurance numbers have no letters, and user names no common ones.
    return len(shapes) <= len(labels) / 10 and all(re.search(r"[^\W\d]", s) for s in shapes)
