"""Every method takes a row for a subject of its own, followed from time 0. These checks hold it."""

import re
from collections.abc import Collection
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import pdtrc, rel_entr

from simstudy.cohort import Flags, Floats, Ints
from simstudy.errors import InputError, counted
from simstudy.io.layout import fold, rows, some
from simstudy.io.records import (
    FEW,
    Records,
    Variable,
    correlation,
    counts,
    hashed,
    ranks,
    thinned,
    whole,
    words,
)
from simstudy.io.screening import SUBJECT_ID

_START = re.compile(r"t?(start|begin|entry|enter(ed)?)(time)?")
_STOP = re.compile(r"t?(stop|end|exit)(time)?")
#: Names that may number groups, or tell cases from controls, as well as subjects.
_MAYBE_SUBJECT = re.compile(r"(study|case|record|row|obs|seq|p)[ _.-]?(id|no|nr|num|number)")
_CLUSTER = re.compile(
    r"(litter|family|fam|household|twins?|pair|couple|cluster|match(ed)?([ _.-]?(set|pair))?"
    r"|subclass)([ _.-]?(id|no|nr|num|number))?"
)
#: A column is taken to number subjects if they have so many rows each on average. Larger groups
#: may be hospitals, unless each lies in one arm.
_ROWS_EACH, _ROWS_EACH_IN_ONE_ARM = 6, 50


def check_entry(records: Records, later: Collection[str]) -> None:
    """Refuse start and stop rows, and delayed entry, even if the start is no covariate.

    `later` are the columns whose values alone show them to be times in follow-up.
    """
    layout, time = records.layout, records.time
    vouched = {fold(name) for name in layout.covariates or ()}
    for variable in records.variables:
        due = None if variable.text else _crossings_due(variable.name, records.time_name)
        if due is None or fold(variable.name) in vouched:
            continue
        start, late = variable.values, variable.values > 0
        if not late.any() or ((start >= 0) & (start <= time)).mean() < 0.98:
            continue
        crossings = np.searchsorted(np.sort(time), start[late]).sum() / len(time)
        if (crossings < due and variable.name not in later) or (
            start > time
        ).sum() > crossings / 10:
            continue
        raise InputError(
            f"{variable.name!r} seems to be when each row's follow-up starts, and is after 0 in "
            f"{counted(int(late.sum()), 'row')} ({rows(records.index, late, 3)}). Start and stop "
            "rows and delayed entry are not supported, and to count the time before the start as "
            "survived would bias the effect (immortal time); give each subject one row, with the "
            "time from entry (or from a landmark) to the first event and the arm as it was then, "
            "and remove "
            f"{variable.name!r}; or, if it is a baseline measurement, name it in "
            f"{layout.option('covariates')}"
        )


def _crossings_due(name: str, time_name: str) -> float | None:
    """How often a start so named would have to exceed other rows' times, for never exceeding its
    own to mean something. `start` needs a few, `tstart` beside `tstop` none, and no number is
    enough for `start_dose`.
    """
    own, other = words(name), words(time_name)
    rest = [word for word in own if not _START.fullmatch(word)]
    if own in (["t", "0"], ["time", "0"]):
        return 0
    if own and other and own[-1].isdecimal() and other[-1].isdecimal():
        return 0 if own[:-1] == other[:-1] and int(own[-1]) + 1 == int(other[-1]) else None
    if rest == own:
        return None
    if any(map(_STOP.fullmatch, other)) and rest == [w for w in other if not _STOP.fullmatch(w)]:
        return 0
    return 3 if set(rest) <= {"t", "time"} else np.inf


def check_subjects(
    records: Records, ids: list[Variable], independent: Collection[str], outcomes: Collection[str]
) -> None:
    """Refuse several rows of one subject or litter, whatever the covariates are.

    `ids` together identify a subject, `independent` may repeat, and `outcomes` follow the time.
    """
    named = [variable.name for variable in ids]
    if ids and not set(named) & set(independent):
        keys = pd.DataFrame({j: variable.values for j, variable in enumerate(ids)})
        again = (keys.duplicated(keep=False) & keys.notna().all(axis=1)).to_numpy()
        if again.any():
            what = f"the identifier {' with '.join(map(repr, named))} repeats"
            raise _repeated(records, what, again, named[:1])
    settled = {*named, *independent}
    if found := [v for v in records.variables if v.name not in settled and _repeats_by_name(v)]:
        names = [variable.name for variable in found]
        what = f"the identifier {names[0]!r} repeats"
        raise _repeated(records, what, _shared(found[0].values), names)
    if independent or len(records) < FEW:
        return
    candidates = [v for v in records.variables if v.name not in outcomes]
    groups = _Groups(records)
    for variable in candidates:
        if constant := groups.constant_within(variable):
            what = f"rows with the same {variable.name!r} have the same {some(map(repr, constant))}"
            raise _repeated(records, what, _shared(variable.values), [variable.name])
    if found := [variable for variable in candidates if groups.shares_outcome(variable)]:
        outcome = hashed(records.time, records.treated)
        shared = {v: _shared(hashed(v.values, outcome)) & ~np.isnan(v.values) for v in found}
        key = max(found, key=lambda variable: shared[variable].sum())
        what = f"far more rows than chance allows have the same time and the same {key.name!r}"
        raise _repeated(records, what, shared[key], [records.time_name])


def _repeated(records: Records, what: str, again: Flags, names: list[str]) -> InputError:
    return InputError(
        f"{what} ({rows(records.index, again)}), so the rows seem not to be independent, and "
        "every interval could be too narrow; keep one row for each subject, with the values at "
        "baseline; or, if the rows are different units, such as eyes or littermates, and you "
        f"accept intervals that ignore it, add {records.layout.adding('independent', names)}"
    )


def _shared(values: np.ndarray) -> Flags:
    series = pd.Series(values)
    return (series.duplicated(keep=False) & series.notna()).to_numpy()


def _repeats_by_name(variable: Variable) -> bool:
    name = fold(variable.name)
    if not SUBJECT_ID.fullmatch(name) and not _CLUSTER.fullmatch(name):
        return False
    values = variable.values[~np.isnan(variable.values)]
    n, distinct = len(values), len(np.unique(values))
    if _CLUSTER.fullmatch(name):
        return whole(values) and max(20, n / 20) < distinct < n
    return (min(20, n / 2) if _MAYBE_SUBJECT.fullmatch(name) else 2) < distinct < n


def _pairs(tied: Ints) -> float:
    return float(tied @ (tied - 1.0)) / 2


class _Groups:
    """Tells from the values whether the rows that share a column's value are one subject's."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.sampled = dict(zip(records.variables, records.sampled, strict=True))
        # Among the censored, a date of entry may fix the time.
        self.events = np.flatnonzero(records.event)
        self.outcome = hashed(records.time[self.events], records.treated[self.events])
        self.outcome_pairs = _pairs(counts(self.outcome))

    def shares_outcome(self, variable: Variable) -> bool:
        """Whether they have their event at the same time, as copies of a subject's row do."""
        if not self.outcome_pairs or len(counts(self.sampled[variable])) < 10:
            return False
        values, outcome, tied = variable.values[self.events], self.outcome, self.outcome_pairs
        if (missing := np.isnan(values)).any():
            values, outcome = values[~missing], outcome[~missing]
            tied = _pairs(counts(outcome))
        n, both = len(values), counts(hashed(values, outcome))
        if len(both) >= n - 1:
            return False
        alike = _pairs(counts(values))
        due = tied * alike / (n * (n - 1) / 2)
        if _pairs(both) < min(10 * due, max(0.9 * alike, 3 * due)):
            return False
        time = self.records.time[self.events][~missing]
        return bool(
            pdtrc(n - len(both) - 1, 2 * due) < self.records.level / 10
            and abs(correlation(ranks(values), ranks(time))) < 0.8
        )

    def constant_within(self, variable: Variable) -> list[str]:
        """The columns that they have in common, if these are enough to describe a subject.

        An age group is constant within an age too, but it changes little from one age to the next.
        """
        records, sampled = self.records, self.sampled[variable]
        top = np.max(sampled, where=~np.isnan(sampled), initial=-np.inf)
        span = top - np.min(sampled, where=~np.isnan(sampled), initial=np.inf)
        if not whole(sampled) or span < max(10, len(records) / _ROWS_EACH_IN_ONE_ARM / 2):
            return []
        order = records.order[np.argsort(variable.values[records.order], kind="stable")]
        order = order[~np.isnan(variable.values[order])]
        same = np.diff(variable.values[order]) == 0
        if same.sum() < 15 or (~same).sum() < max(10, len(order) / _ROWS_EACH_IN_ONE_ARM):
            return []
        pairs = thinned(np.flatnonzero(same), 1000)
        one_arm = (records.treated[order[pairs]] == records.treated[order[pairs + 1]]).all()
        if (~same).sum() < len(order) / _ROWS_EACH and not one_arm:
            return []
        names, table, chance = self._columns
        few = thinned(pairs, 16)
        likely = (table[order[few]] == table[order[few + 1]]).mean(axis=0) >= 0.75
        likely = np.flatnonzero(likely & (chance <= 0.7))
        agree = (table[order[pairs, None], likely] == table[order[pairs + 1, None], likely]).mean(0)
        # One row of each group with several, beside one of the next such group.
        leaders = order[:-1][same & ~np.concatenate(([False], same[:-1]))]
        steps = thinned(np.arange(len(leaders) - 1), 1000)
        constant = []
        for j, share in zip(likely[agree >= 0.9], agree[agree >= 0.9], strict=True):
            if names[j] == variable.name or len(steps) < 7:
                continue
            one, other = table[leaders[steps], j], table[leaders[steps + 1], j]
            due = max(chance[j], float(np.mean(one == other)))
            surprise = len(pairs) * (rel_entr(share, due) + rel_entr(1 - share, 1 - due))
            smooth = correlation(*np.split(ranks(np.concatenate([one, other])), 2)) >= 0.5
            if due <= 0.7 and surprise > -np.log(records.level) and not smooth:
                constant.append(j)
        texts = {v.name for v in records.variables if v.text} if constant else set()
        measured = any(chance[j] <= 0.2 and names[j] not in texts for j in constant)
        return [names[j] for j in constant] if len(constant) + measured + one_arm >= 3 else []

    @cached_property
    def _columns(self) -> tuple[list[str], Floats, Floats]:
        """Their names, their values, and the chance that two rows agree in each."""
        records = self.records
        names = [*(v.name for v in records.variables), records.time_name, str(records.layout.event)]
        table = np.column_stack(
            [*(v.values for v in records.variables), records.time, records.event]
        )
        table[np.isnan(table)] = np.inf
        sampled = table[records.sample()]
        chance = [((counts(values) / len(sampled)) ** 2).sum() for values in sampled.T]
        return names, table, np.array(chance)
