"""The three columns that every cohort has: time, event and treatment."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.cohort import Flags, Floats
from simstudy.errors import InputError, unknown
from simstudy.io.cells import TRUTH, Column, Levels, key_of
from simstudy.io.layout import Layout, fold, rows, some
from simstudy.io.ties import without_rounding_error

_EVENT = {"event", "dead", "death", "died", "deceased", "failed", "failure", "relapse", "relapsed"}
_CENSORED = {"censored", "censor", "alive", "living", "no event", "event-free"}
_TREATED = {"treated", "treatment", "active", "exposed", "intervention", "experimental"}
_CONTROL = {"control", "placebo", "untreated", "unexposed", "none", "sham"}
#: Names under which a 1 or a yes may well mean the opposite. R's `cens` is 1 for an event.
_REVERSED_EVENT = re.compile(r"censor|cnsr|alive|surviv(ed|or)|living|event.?free")
#: Those of them that leave little doubt. A column called `censor` is coded both ways.
_ZERO_IS_EVENT = re.compile(r"censored|cnsr|alive|surviv(ed|or)|living|event.?free")
_NEGATED = re.compile(r"(un|non|not).?censored")
_REVERSED_TREATMENT = re.compile(r"(is.?)?(control|placebo|untreated|unexposed)(.?(arm|group))?")
_CENSORING_CHANGES = (
    "Censoring a competing event changes the question: the effect is then that in a world "
    "where the competing event cannot happen"
)


@dataclass(frozen=True)
class Coding:
    """A column read as yes or no, with the levels on each side as the table spells them."""

    name: str
    yes: tuple[str, ...]
    no: tuple[str, ...]


def times(column: Column, layout: Layout) -> Floats:
    if column.dated:
        raise InputError(f"the time column {column.name!r} holds dates; it must hold durations")
    if (words := column.words).any():
        raise InputError(
            f"the time column {column.name!r} must hold numbers, but has {column.shown(words)}; "
            f"if that means missing, say so with {layout.option('missing')}"
        )
    return without_rounding_error(column.numbers)


def invalid(time: Column, event: Column, treatment: Column, layout: Layout) -> Flags:
    """The rows that no method can use. Unless the layout says to drop them, they are an error."""
    faults = [(column, "is missing", column.missing) for column in (time, event, treatment)]
    values = time.numbers
    faults += [(time, "is negative", values < 0), (time, "is infinite", np.isposinf(values))]
    for column, fault, which in faults:
        if not layout.drop_invalid and which.any():
            raise InputError(
                f"{column.name!r} {fault} in {rows(column.index, which)}; correct the data, "
                f"or leave such rows out with {layout.option('drop_invalid', True)}"
            )
    return np.any([which for *_, which in faults], axis=0)


def events(column: Column, layout: Layout) -> tuple[Flags, Coding]:
    levels = column.levels
    every = range(len(levels.keys))
    yes = _stated(levels, layout.event_level, column, layout.option("event_level"))
    no = _stated(levels, layout.censored_level, column, layout.option("censored_level"))
    if both := set(yes) & set(no):
        raise InputError(f"{levels.labels[min(both)]!r} cannot be both an event and censored")
    sides = [_side(key, _EVENT, _CENSORED) for key in levels.keys]
    rest = [code for code in every if code not in yes + no]
    if not yes and no and len(rest) == 1:
        yes = rest
    elif not yes:
        bare = all(key in TRUTH for key in levels.keys)
        if None in sides and len(sides) == 2:
            sides = _of_two(column, sides, "censored" in levels.keys)
        yes = [code for code in rest if sides[code]]
        reversed_ = bare and _REVERSED_EVENT.search(fold(column.name))
        # Death and relapse are both events, but seldom both the event of interest.
        if any(sides[code] is None for code in rest) or reversed_ or (len(yes) > 1 and not bare):
            raise InputError(
                f"the event column {column.name!r} has {_listed(column)}, and it is not clear "
                f"which is an event; name it{_event_hint(column, layout)}"
            )
    elif unclear := _without_meaning(column, yes, rest, bool(no)):
        labels = [levels.labels[code] for code in unclear]
        raise InputError(
            f"the event column {column.name!r} has {_listed(column)}, and it is not clear what "
            f"{some(map(repr, labels))} {'means' if len(labels) == 1 else 'mean'}; add to "
            f"{layout.option('event_level')} what counts as the event too, or censor the rest with "
            f"{layout.adding('censored_level', labels[:20])}. {_CENSORING_CHANGES}"
        )
    no = [code for code in every if code not in yes]
    return _among(levels, yes), _coding(column, yes, no)


def _without_meaning(column: Column, yes: list[int], rest: list[int], stated: bool) -> list[int]:
    """Those of the `rest` that are not plainly censored. Each may be a competing event."""
    keys = column.levels.keys
    if "cnsr" in fold(column.name) and [keys[code] for code in yes] == ["0"]:
        return []  # CDISC numbers the reasons for censoring from 1
    if len(rest) == 1 and not stated and keys[rest[0]] not in _EVENT:
        return []
    plain = _CENSORED if _REVERSED_EVENT.search(fold(column.name)) else _CENSORED | {"0"}
    return [code for code in rest if keys[code] not in plain]


def censoring_notes(event: Coding, layout: Layout) -> list[str]:
    """For a status of which more than plain censoring has been counted as censored."""
    further = [label for label in event.no if key_of(label) not in _CENSORED | {"0"}]
    if not layout.censored_level or not further:
        return []
    if len(event.no) == 1 and key_of(further[0]) not in _EVENT:
        return []
    return [
        f"Counted as censored: {event.name} is {some(map(repr, further))}. {_CENSORING_CHANGES}."
    ]


def _event_hint(column: Column, layout: Layout) -> str:
    """Suggests a level only where its name, or the column's, says that it is the event."""
    levels, name = column.levels, fold(column.name)
    named = [code for code, key in enumerate(levels.keys) if key in _EVENT]
    if not named and _ZERO_IS_EVENT.search(name) and not _NEGATED.search(name):
        named = [code for code, key in enumerate(levels.keys) if TRUTH.get(key) == "0"]
    if len(named) == 1:
        return f", as in {layout.option('event_level', levels.labels[named[0]])}"
    return f" with {_blank(layout, 'event_level')}"


def _blank(layout: Layout, option: str) -> str:
    return layout.option(option, "LEVEL").replace("'", "")


def treatments(column: Column, layout: Layout) -> tuple[Flags, Flags, Coding]:
    """Who is treated, and who is in either arm."""
    levels = column.levels
    every = range(len(levels.keys))
    if len(every) < 2:
        raise InputError(
            f"the treatment column {column.name!r} has only {_listed(column)}; two arms are needed"
        )
    yes = _stated(levels, layout.treated, column, layout.option("treated"))
    no = _stated(levels, layout.control, column, layout.option("control"))
    if both := set(yes) & set(no):
        raise InputError(f"{levels.labels[both.pop()]!r} cannot be both treated and control")
    if not yes and not no:
        sides = [_side(key, _TREATED, _CONTROL) for key in levels.keys]
        bare = all(key in TRUTH for key in levels.keys)
        if not bare and {"n", "f"} & set(levels.keys):
            sides = [None] * len(sides)  # beside S or M, these are "new" and "female", not "no"
        if bare and _REVERSED_TREATMENT.fullmatch(fold(column.name)):
            sides = [None] * len(sides)
        if len(every) == 2 and sides.count(False) == 1 and not bare:
            # Against a placebo any name is the treatment, but 0 and 2 may be any two codes.
            sides = [side if side is False or levels.keys[0] == "0" else True for side in sides]
        if None in sides and len(every) == 2 and not _REVERSED_TREATMENT.match(fold(column.name)):
            sides = _of_two(column, sides, False)
        if None not in sides and len(set(sides)) == 2 and (bare or len(every) == 2):
            yes, no = ([code for code in every if sides[code] is side] for side in (True, False))
    rest = [code for code in every if code not in yes + no]
    if len(rest) == 1:
        yes, no = yes or rest, no or rest
    if not yes or not no:
        raise InputError(
            f"the treatment column {column.name!r} has {_listed(column)}, and it is not clear "
            f"which to compare with which; say so with {_arms_hint(column, layout)}"
        )
    return _among(levels, yes), _among(levels, yes + no), _coding(column, yes, no)


def _arms_hint(column: Column, layout: Layout) -> str:
    """Suggests a level only where its name, or the column's, says which arm it is."""
    levels = column.levels
    sides = [None if key in TRUTH else _side(key, _TREATED, _CONTROL) for key in levels.keys]
    if _REVERSED_TREATMENT.fullmatch(fold(column.name)) and set(levels.keys) <= TRUTH.keys():
        sides = [TRUTH[key] == "0" for key in levels.keys]
    treated, control = (
        layout.option(option, levels.labels[sides.index(side)])
        if sides.count(side) == 1
        else _blank(layout, option)
        for option, side in (("treated", True), ("control", False))
    )
    return treated if len(sides) == 2 else f"{treated} and {control} (others are left out)"


def _side(key: str, yes: set[str], no: set[str]) -> bool | None:
    if key in TRUTH:
        return TRUTH[key] == "1"
    if key in no or (key.startswith("no ") and no is _CONTROL):
        return False
    return True if key in yes else None


def _of_two(column: Column, sides: list[bool | None], other: bool) -> list[bool | None]:
    """Settle two levels that are not both known words, if the table leaves no doubt.

    With `other`, the one that is not a known no is a yes.
    """
    keys = column.levels.keys
    if other:
        return [side is not False for side in sides]
    for no, yes in (keys, keys[::-1]):
        if no in (f"no {yes}", f"not {yes}") and _side(yes, set(), _CENSORED | _CONTROL) is None:
            return [key == yes for key in keys]
    codes = [column.labelled.get(key) for key in keys]
    if set(codes) == {0, 1} and not _REVERSED_EVENT.search(" ".join([fold(column.name), *keys])):
        coded: list[bool | None] = [code == 1 for code in codes]
        if all(side in (None, code) for side, code in zip(sides, coded, strict=True)):
            return coded
    return sides


def _stated(levels: Levels, values: tuple[Any, ...], column: Column, option: str) -> list[int]:
    codes = []
    for value in values:
        by_code = {key_of(code): key for key, code in column.labelled.items()}
        code = levels.find(key_of(value))
        code = levels.find(by_code.get(key_of(value), "")) if code is None else code
        if code is None:
            raise unknown(f"level of {column.name!r}:", value, levels.labels, option.rstrip("="))
        codes.append(code)
    return codes


def _among(levels: Levels, codes: list[int]) -> Flags:
    chosen = np.zeros(len(levels.keys), dtype=bool)
    chosen[codes] = True
    return chosen[levels.codes]


def _coding(column: Column, yes: list[int], no: list[int]) -> Coding:
    labels = column.levels.labels
    return Coding(column.name, tuple(labels[c] for c in yes), tuple(labels[c] for c in no))


def _listed(column: Column) -> str:
    levels = column.levels
    shown = []
    for code, (label, count) in enumerate(zip(levels.labels[:6], levels.counts, strict=False)):
        where = rows(column.index, levels.codes == code, 5 if count <= 5 else 2)
        shown.append(f"{label!r} ({where})")
    return f"the level{'s' * (len(shown) > 1)} " + some([*shown, *levels.labels[6:]], 6)
