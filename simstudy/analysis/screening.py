"""Columns that must not become covariates: identifiers, dates, and copies of the outcome."""

import re
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from simstudy.analysis.cells import Column
from simstudy.analysis.covariates import not_numbers
from simstudy.analysis.layout import Layout, fold
from simstudy.cohort import Cohort, Flags, Floats, Ints
from simstudy.errors import InputError

if TYPE_CHECKING:
    from simstudy.analysis.data import Encoding

IDENTIFIER = "an identifier"

_SUBJECT = r"(pat|patient|pt|subj|subject|usubj|participant|person|record|case|study|row|obs|p)"
#: The name of a column that numbers the subjects, and of one that may number anything.
_SUBJECT_ID = re.compile(rf"{_SUBJECT}[ _.-]?(id|no|nr|num|number)|id|mrn|seqn|eid|patient|subject")
_WORD_ID = re.compile(r"(.*[ _.-])?(id|identifier)([ _.-].*)?")
_ANY_ID = re.compile(rf"{_WORD_ID.pattern}|unnamed: \d+|index|row(.?names)?|")
#: As in HospitalID and SITEID, but not in LIPID.
_JOINED_ID = re.compile(r"[a-z]I[Dd]$|(?i:(site|cent(er|re)|hosp(ital)?|clinic|inv)id$)")
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?[- ]?[a-z]{3,9}[- ]?\d{2,4}"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4})([ t]\d\d?:\d\d.*)?"
)
_MEASURED = re.compile(r"[<>≤≥(]? ?-?\d[\d.,]* ?[^\d]{1,12}\d?")
#: What `simstudy simulate` writes beside a cohort.
_TRUTH = ("true_propensity", "true_effect")
#: Below this many subjects, a pattern in a column may well be chance.
_FEW = 30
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
    assert column.codes is not None
    cells = [column.spellings[code] for code in column.codes[~column.missing][:100]]
    return sum(bool(pattern.fullmatch(cell.casefold())) for cell in cells) > 0.9 * len(cells)


def reason_to_leave_out(column: Column, layout: Layout) -> str | None:
    """Why a column that the user has not named is no covariate, if it plainly is none."""
    name, n = fold(column.name), len(column.missing)
    if column.missing.all():
        return "empty"
    if name in _TRUTH:
        return "the truth of a simulation"
    if is_date(column):
        return "a date"
    text = column.codes is not None and bool(column.words.any())
    head = column.numbers[:100]
    fractions = not text and bool((head > np.floor(head)).any())
    named = _SUBJECT_ID.fullmatch(name) or (
        not fractions and (_ANY_ID.fullmatch(name) or _JOINED_ID.search(column.name))
    )
    # Nearly every numeric covariate ends here, at a glance: it has fractions, or repeats itself.
    if not text and not named and (fractions or len(set(head)) < 0.95 * len(head)):
        return None
    present = n - int(column.missing.sum())
    distinct = len(column.levels.keys if text else np.unique(column.numbers[~column.missing]))
    keep = f"name the covariates with {layout.option('covariates')}"
    leave = f"leave it out with {layout.option('exclude', column.name)}"
    if _SUBJECT_ID.fullmatch(name) and distinct < present and distinct > min(20, present / 2):
        codes = column.levels.codes
        again = codes == np.argmax(column.levels.counts)
        raise InputError(
            f"the identifier {column.name!r} repeats {column.shown(again)}, but a subject must "
            f"have one row; if these are different subjects, {leave}"
        )
    if named and distinct > present / 2:
        return IDENTIFIER
    coded = _JOINED_ID.search(column.name) or _WORD_ID.fullmatch(name)
    if coded and not text and not column.categorical and distinct > 2:
        raise InputError(
            f"the {distinct:,} numbers in {column.name!r} seem to name groups, and not to measure "
            f"anything; use them as levels with {layout.option('factors', column.name)}, or {leave}"
        )
    if text:
        if distinct >= 0.95 * present and present >= 10 and not _mostly(_MEASURED, column):
            return IDENTIFIER
        if distinct > _MANY_LEVELS and is_factor(column, layout):
            raise InputError(
                f"the column {column.name!r} has {distinct:,} levels, and may be an identifier or "
                f"free text; {leave}, or keep it with {layout.option('factors', column.name)}"
            )
    elif distinct == n and (column.numbers == np.floor(column.numbers)).all():
        if n >= 10 and np.ptp(column.numbers) == n - 1:
            return IDENTIFIER
        if n >= 2 * _FEW:
            raise InputError(
                f"every row has another whole number in {column.name!r}, so it may be an "
                f"identifier; say so with {layout.option('id', column.name)}, or {keep}"
            )
    return None


def check_copies(cohort: Cohort, encoding: "Encoding") -> None:
    """Refuse a covariate that restates the time, the event or the treatment.

    A few rows clear nearly every column.
    """
    layout, owners = encoding.layout, [c.name for c in encoding.covariates for _ in c.names]
    if len(cohort) < _FEW or not owners:
        return
    factors = {
        covariate.name: covariate.values(cohort.x[:, span])
        for covariate, span in zip(encoding.covariates, encoding.spans, strict=True)
        if 2 < len(covariate.names) + 1 <= len(cohort) / 10 and covariate.keys
    }
    few = np.arange(0, len(cohort), max(1, len(cohort) // 100))
    checks: list[tuple[str, Hashable, Callable[..., Ints], Any]] = [
        ("time", layout.time, _follow, cohort.time),
        ("event", layout.event, _split, cohort.event),
        ("treatment", layout.treatment, _split, cohort.treatment),
    ]
    for what, name, copies, target in checks:
        suspects = copies(cohort.x[few], target[few], 0)
        found = suspects[copies(cohort.x[:, suspects], target, 10)] if len(suspects) else suspects
        guilty = [owners[j] for j in found]
        if copies is _split:
            guilty += [owner for owner, codes in factors.items() if _sorts(codes, target)]
        if guilty:
            raise InputError(
                f"the covariate {guilty[0]!r} copies the {what} column {name!r} in all "
                f"{len(cohort):,} rows, but a covariate must be known before treatment; "
                f"leave it out with {layout.option('exclude', guilty[0])}"
            )


def _sorts(codes: Floats, flag: Flags) -> bool:
    """Whether every level lies on one side of the flag, as causes of death do."""
    levels = np.nan_to_num(codes + 1).astype(np.intp)
    on, off = (np.bincount(levels[side], minlength=levels.max() + 1) for side in (flag, ~flag))
    return bool(min(on.sum(), off.sum()) >= 10 and not on @ off)


def _split(x: Floats, flag: Flags, least: int) -> Ints:
    """The columns that take one value where the flag is on, or off, and never elsewhere."""
    sides = x[flag], x[~flag]
    if min(map(len, sides)) < max(least, 1):
        return np.arange(0 if least else x.shape[1])
    found = [
        (one == one[0]).all(axis=0) & (other != one[0]).all(axis=0)
        for one, other in (sides, sides[::-1])
    ]
    return np.flatnonzero(found[0] | found[1])


def _follow(x: Floats, time: Floats, least: int) -> Ints:
    """The columns that are the time in another unit, rounded, transformed or cut at a point."""
    order = np.argsort(time, kind="stable")
    ranked, later = x[order], np.diff(time[order]) > 0
    steps = np.diff(ranked, axis=0)[later]
    monotone = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    if least:
        ends = np.minimum((ranked != ranked[0]).sum(axis=0), (ranked != ranked[-1]).sum(axis=0))
        monotone &= (ends >= least) & (later.sum() >= least)
    centred, spread = x - x.mean(axis=0), time - time.mean()
    close = (spread @ centred) ** 2 > 0.998 * (centred**2).sum(axis=0) * (spread @ spread)
    return np.flatnonzero(monotone | close)
