"""Columns that are known only after baseline. Adjusting for one can erase or invent an effect."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, pdtr, pdtrc

from simstudy.cohort import Flags, Floats, Ints
from simstudy.errors import InputError
from simstudy.io.layout import fold, some
from simstudy.io.records import (
    FEW,
    Records,
    Variable,
    correlation,
    counts,
    ranks,
    whole,
    words,
)

#: Between days, weeks, months and years, in both directions.
_UNITS = np.array([u**sign for u in (4.348, 7, 12, 30.4375, 52.18, 365.25) for sign in (1, -1)])
_TIMED = re.compile(r"time|day|week|month|year|\b(mo|mos|yrs?|wks?|[a-z]fs|os|ttp)\b")
_OUTCOME = re.compile(
    r"death|dead|died|deceased|\balive|relaps|\brecur|progress(ed|ion)|respon(se|der|ded)|censor"
    r"|\b(cnsr|[a-z]fs)\b"
)
_STATUS = re.compile(rf"{_OUTCOME.pattern}|stat|event|cens|prog|fail")
_EARLIER = re.compile(
    r"prior|prev|hist|base|fam|risk|before|entry|mother|father|parent|spouse|sibling"
    r"|\b(hx|pre|past|bl)\b"
)
_MOST_CODES = 20
_BELOW, _ABOVE = "hardly ever above the time", "hardly ever below the time"


@dataclass(frozen=True)
class LaterTime:
    """A column that holds the time of something else in follow-up."""

    variable: Variable
    sign: str
    #: The rows where that seems to have happened: it has a time, other than the subject's own.
    happened: Flags


def later_times(records: Records) -> list[LaterTime]:
    if len(records) < FEW:
        return []
    times = np.sort(records.time)
    found = (_later_time(v, records, times) for v in records.variables if not v.text)
    return [later for later in found if later]


def _later_time(variable: Variable, records: Records, times: Floats) -> LaterTime | None:
    # "Never" is written as a gap, as 0, or as a number such as 9999.
    values, present = variable.values, variable.values > 0
    top = np.max(values, where=present, initial=0)
    if top > times[-1]:
        rest = present & (values < top)
        if set(f"{top:g}") == {"9"} or top > 2 * np.max(values, where=rest, initial=0):
            present = rest
    rows = records.sample(present)
    x, time = values[rows], records.time[rows]
    if len(rows) < 10 or len(counts(x)) < 5:
        return None
    units, timed = _UNITS, bool(_TIMED.search(" ".join(words(variable.name))))
    if not timed:
        # Who leaves early has no later time. Without a name to say so, gaps are no evidence.
        times = np.sort(time)
        # A censored subject is censored for every outcome at once, which reveals the unit.
        ratios = np.sort((time / x)[~records.event[rows]])
        units = units[abs(ratios[len(ratios) // 2] / units - 1) < 0.1] if len(ratios) else units[:0]
    for unit in (1.0, *units):
        share, rounding = (1e-6, 0) if unit == 1 else (0.02, unit * whole(x) + whole(time))
        slack = share * unit * x + rounding
        if sign := _sign(unit * x - slack, unit * x + slack, time, times, records.level):
            # The upper tail of censored times fits the copula too poorly to be the only sign.
            gaps, equal = np.isnan(values).mean(), np.mean(abs(unit * x - time) <= slack)
            if sign == _ABOVE and not (unit == 1 and (equal >= 0.05 or (timed and gaps > 0.1))):
                continue
            apart = abs(unit * values - records.time) > share * unit * values + rounding
            return LaterTime(variable, sign, present & apart)
    return None


def _sign(low: Floats, high: Floats, time: Floats, times: Floats, level: float) -> str | None:
    """How values, each known to lie from `low` to `high`, keep to their subjects' times.

    A baseline column crosses the time as often as its range and its correlation with the time
    imply, however seldom that is. So each count is compared with that under a Gaussian copula
    with the column's own correlation, and must miss it by far.
    """
    n = len(time)
    above, below = np.count_nonzero(time < low), np.count_nonzero(time > high)
    equal = n - above - below
    if min(above, below) > n / 10 > equal:
        return None
    shorter = np.searchsorted(times, low) / len(times)
    not_longer = np.searchsorted(times, high, "right") / len(times)
    if equal < n / 10 and min(shorter.sum(), n - not_longer.sum()) < 9:
        return None
    score = ndtri(ranks(low))
    rho = np.clip(correlation(score, ndtri(ranks(time))), 0, 0.95)
    due_above, due_not_below = (
        ndtr((ndtri(share) - rho * score) / np.sqrt(1 - rho**2)).sum()
        for share in (shorter, not_longer)
    )
    due_equal = max(due_not_below - due_above, 1)
    others = (not_longer - shorter).sum() * len(times) - equal
    if others < equal:  # the values match hardly any time but their own
        due_equal = min(due_equal, 2 * (others + 3) / n)
    if (
        equal >= max(n / 10, 3 * due_equal)
        and pdtrc(equal - 1, 1.5 * due_equal) < level
        and len(counts(time[(low <= time) & (time <= high)])) >= 5
    ):
        return "often equal to the time"
    for seen, due, sign in ((above, due_above, _BELOW), (below, n - due_not_below, _ABOVE)):
        if seen <= due / 10 and pdtr(seen, due) < level:
            return sign
    return None


def check(
    records: Records,
    later: list[LaterTime],
    derived: dict[str, str],
    copies: dict[str, str],
    covariates: Collection[str],
) -> None:
    """Refuse all suspect covariates at once. Naming one vouches for it, unless it is a copy."""
    layout, signs = records.layout, dict(copies)
    if layout.covariates is None and len(records) >= FEW:
        found = [(time.variable.name, f"is {time.sign}") for time in later]
        found += [*_companions(records, later), *_statuses(records), *derived.items()]
        for name, sign in found:
            if name in covariates:
                signs.setdefault(name, sign)
    if not signs:
        return
    names = sorted(signs)
    listed = some((f"{name!r} {signs[name]}" for name in names), 12)
    message = (
        f"a covariate must be known at baseline, but {listed}; "
        f"leave {'them' if len(names) > 1 else 'it'} out with {layout.adding('exclude', names)}"
    )
    if signs.keys() - copies.keys():
        message += f", or name the baseline columns with {layout.option('covariates')}"
    for time in later:
        name, gap = time.variable.name, records.time - time.variable.values
        if name in signs and (gap >= 0).all() and (gap > 0).mean() > 0.9:
            message += (
                f". But if {name!r} is the date or the age at which follow-up began, leaving it "
                f"out is not enough: make the time {records.time_name!r} minus {name!r}, since "
                "delayed entry is not supported"
            )
    raise InputError(message)


def check_arms(records: Records, later: list[LaterTime]) -> list[str]:
    """Refuse arms that seem to form during follow-up. Excluding the sign leaves a note."""
    layout, notes = records.layout, []
    excluded = {fold(name) for name in layout.exclude}
    for time in later:
        name = time.variable.name
        if time.sign == _ABOVE or abs(correlation(time.happened, records.treated)) < 0.9:
            continue
        doubt = (
            f"{name!r} is a time during follow-up that only one arm has. If it is when treatment "
            "began, that arm had to survive until then, which biases the effect (immortal time)"
        )
        if fold(name) not in excluded:
            raise InputError(
                f"{doubt}; start follow-up at a landmark, with the arms as they were then; or, if "
                f"the arms were known at time 0, say so with {layout.adding('exclude', [name])}"
            )
        notes.append(f"{doubt}.")
    return notes


def _companions(records: Records, later: list[LaterTime]) -> Iterator[tuple[str, str]]:
    """The columns that say whether a later time was reached, or are recorded only if it was."""
    if not later:
        return
    rows, table = records.sample(), records.sampled
    happened = _standardised(np.array([time.happened[rows] for time in later]))
    stems = {re.sub(r"\d+", "", time.variable.name): time for time in later}
    for variable, values in zip(records.variables, table, strict=True):
        distinct, tied = np.unique(values, return_counts=True)
        flags = np.array([np.isnan(values), values == distinct[np.argmax(tied)]])
        phi = abs(happened @ _standardised(flags).T).max(axis=1)
        least = 0.8
        if _is_named(_STATUS, variable) and (distinct == distinct).sum() <= 3:
            least = min(least, max(0.3, 4 / np.sqrt(len(rows))))
        if phi.max() >= least:
            yield variable.name, f"goes with {later[np.argmax(phi)].variable.name!r}"
        elif first := stems.get(re.sub(r"\d+", "", variable.name)):
            # The fifth recurrence is too rare for a sign of its own.
            present = ~np.isnan(variable.values)
            if not first.happened.all() and first.happened[present].all():
                yield variable.name, f"goes with {first.variable.name!r}"


def _statuses(records: Records) -> Iterator[tuple[str, str]]:
    """Outcomes that have no time beside them."""
    rows = records.sample()
    event, time = records.event[rows], ranks(records.time[rows])
    for variable, values in zip(records.variables, records.sampled, strict=True):
        present = ~np.isnan(values)
        n = int(present.sum())
        if event[present].all() and n >= event.sum() / 2 and event.mean() ** n < records.level:
            yield variable.name, "is recorded only for subjects with an event"
        elif _is_named(_OUTCOME, variable) and len(np.unique(values[present])) == 2:
            phi = max(abs(correlation(values[present], y[present])) for y in (event, time))
            if n * phi**2 >= 9:
                yield variable.name, "is named like an outcome and goes with this one"


def restated(records: Records, later: list[LaterTime]) -> Iterator[tuple[str, str]]:
    """Later times on another scale, which may be each arm's own, as a share of its course is."""
    rows = records.sample()
    arms = records.treated[rows], ~records.treated[rows]
    for time in later:
        own = time.variable.values[rows]
        for variable, values in zip(records.variables, records.sampled, strict=True):
            groups = [arm & ~np.isnan(own + values) for arm in arms]
            if variable is not time.variable and all(
                len(counts(values[group])) >= 10
                and abs(correlation(ranks(own[group]), ranks(values[group]))) > 0.99
                for group in groups
            ):
                yield variable.name, f"goes with {time.variable.name!r}"


def ends(records: Records) -> Iterator[tuple[str, str]]:
    """Ages and dates at the end of follow-up: less another column, they are the time."""
    rows = records.sample()
    usable = np.isfinite(records.sampled).mean(axis=1) >= 0.9
    usable &= np.array([not variable.text for variable in records.variables], dtype=bool)
    x = records.sampled[usable]
    complete = np.isfinite(x).all(axis=0)
    if len(x) < 2 or complete.sum() < FEW:
        return
    x, time = x[:, complete][:, :100], records.time[rows[complete]][:100]
    names = [v.name for v, used in zip(records.variables, usable, strict=True) if used]
    centred, spread = x - x.mean(axis=1, keepdims=True), _standardised(time[None])[0]
    along, squares = centred @ spread, (centred**2).sum(axis=1)
    close = []
    for first in range(0, len(x), 50):  # all pairs, in blocks that stay in the cache
        block = slice(first, first + 50)
        explained = np.maximum(along[block, None] - along, 0) ** 2
        total = squares[block, None] + squares - 2 * centred[block] @ centred.T
        close += list(np.argwhere(explained > 0.95 * abs(total)) + np.array([first, 0]))
    for end, start in close:
        both, *alone = (
            1 - correlation(ranks(values), ranks(time)) ** 2
            for values in (x[end] - x[start], x[end], x[start])
        )
        if both < min(0.1, min(alone) / 4) and (x[end] >= x[start]).mean() > 0.95:
            yield names[end], f"minus {names[start]!r} is the time"


def _is_named(pattern: re.Pattern[str], variable: Variable) -> bool:
    name = " ".join(words(variable.name))
    return bool(pattern.search(name)) and not _EARLIER.search(name)


def _standardised(rows: Floats | Flags) -> Floats:
    """Each row with mean 0 and length 1, so that products are correlations."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)


def copies(
    records: Records, covariates: Collection[str], factors: Collection[str]
) -> dict[str, str]:
    """The covariates that restate the time, the event or the treatment in every row."""
    if len(records) < FEW:
        return {}
    rows, layout, found = records.sample(), records.layout, {}
    flags = (
        (f"event column {layout.event!r}", records.event),
        (f"treatment column {layout.treatment!r}", records.treated),
    )
    by_time = np.argsort(records.time[rows])
    starts = np.unique(records.time[rows[by_time]], return_index=True)[1]
    for variable, values in zip(records.variables, records.sampled, strict=True):
        if variable.name not in covariates:
            continue
        factor = variable.name in factors
        for what, flag in flags:
            # The sample clears nearly every column.
            if _separates(values, flag[rows], factor, 0) and _separates(
                variable.values, flag, factor, 10
            ):
                found[variable.name] = f"copies the {what}"
        if _follows(values[by_time], records.time[rows[by_time]], starts):
            found[variable.name] = f"copies the time column {layout.time!r}"
    return found


def _separates(values: Floats, flag: Flags, factor: bool, least: int) -> bool:
    """Whether one side of the flag has a value to itself, or each side its own levels."""
    values = np.where(np.isnan(values), np.inf, values)
    on, off = values[flag], values[~flag]
    if min(len(on), len(off)) < max(least, 1):
        return not least
    for one, other in ((on, off), (off, on)):
        if (one == one[0]).all() and (other != one[0]).all():
            return True
    # A few numbers may be the codes of levels, such as those of a trial's regimens.
    levels = len(counts(values))
    if (not factor and levels > _MOST_CODES) or (least and levels > len(values) / 10):
        return False
    return not np.isin(np.unique(on), off).any()


def _follows(values: Floats, time: Floats, starts: Ints) -> bool:
    """Whether it is the time in another unit, rounded, transformed or cut at a point.

    The rows are sorted by time, and `starts` are those where it changes.
    """
    present = ~np.isnan(values)
    if not present.all():
        values, time = values[present], time[present]
        starts = np.unique(time, return_index=True)[1]
    if len(values) < FEW or len(starts) < 3:
        return False
    least, most = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    if (most[:-1] <= least[1:]).all() or (least[:-1] >= most[1:]).all():
        # Those with a grave sign may be the first to go, and those with a good one all survive.
        tied = counts(values)
        if len(values) - tied.max() >= max(15, len(values) / 20):
            return len(tied) >= 10 or bool((least == most).all())
        return False
    # One stray row can make any two columns correlate, but not their ranks.
    return (
        correlation(values, time) ** 2 > 0.998
        and abs(correlation(ranks(values), ranks(time))) > 0.9
    )
