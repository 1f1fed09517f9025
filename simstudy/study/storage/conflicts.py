"""Stored results that cannot share a table with a command's, and what `replace=true` gives up."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from simstudy.errors import InputError, counted
from simstudy.methods.identity import description
from simstudy.streams import digest
from simstudy.study.planning.plan import Condition, Plan, Series
from simstudy.study.storage import paths
from simstudy.study.storage.manifest import Manifest, Pair, by_pair, cohort_file, estimand_of
from simstudy.study.summary import scenario_titles


@dataclass(frozen=True)
class Replacement:
    #: The id of each series that has to go.
    series: dict[Pair, int] = field(default_factory=dict)
    #: The number of their fits, and which they are, for the user.
    fits: int = 0
    details: list[str] = field(default_factory=list)

    def lines(self, verb: str) -> list[str]:
        heading = f"replace=true {verb} {counted(self.fits, 'stored fit')}:"
        return [heading, *self.details] if self.fits else []


def following_moves(plan: Plan, stored: Manifest) -> Plan:
    """The plan, with the stored scenario for each cohort whose file has been renamed or moved."""

    def key(name: str, law: str, settings: dict[str, Any], estimand: Any) -> str:
        # The first release spelt a level that was typed as 2.0 so, and it is now 2.
        levels = {k: str(v).removesuffix(".0") for k, v in settings.items() if k.endswith("_level")}
        return digest(name, law, settings | levels | {"cohort": None}, estimand.kind, estimand.at)

    planned = {condition.id for condition in plan.conditions}
    free = {
        key(record["name"], record["law"], record["settings"], estimand_of(record)): stored_id
        for stored_id, record in stored["scenarios"].items()
        if stored_id not in planned
    }
    moved = {}
    for condition in plan.conditions:
        scenario = condition.scenario
        if condition.cohort_file and condition.id not in stored["scenarios"]:
            found = key(scenario.name, scenario.fingerprint, scenario.settings, condition.estimand)
            moved[condition.id] = replace(condition, stored_id=free.pop(found, None))
    series = (
        replace(item, condition=moved.get(item.condition.id, item.condition))
        for item in plan.series
    )
    return replace(plan, series=tuple(series))


def replacement(stored: Manifest, counts: dict[int, int], plan: Plan) -> Replacement:
    """What must go for the plan to join the stored run. Refuses unless the command allows it."""
    for key, value in (("seed", plan.options.seed), ("target", plan.target)):
        if stored[key] != value:
            raise InputError(
                f"{plan.folder} holds results with {key}={stored[key]}, not {value}; add "
                f"{key}={stored[key]} to extend them, or choose another folder with out="
            )
    for condition in (c for c in plan.conditions if c.scenario.one_effect):
        scenario = condition.scenario
        records = (r for r in stored["scenarios"].values() if r["name"] == scenario.name)
        known = [estimand_of(r) for r in records if scenario.continuing(r).fingerprint == r["law"]]
        scenario.check_estimands([condition.estimand, *known])
    reasons, named = _stale(stored, plan)
    if not reasons:
        return Replacement()
    series = {pair: item["id"] for pair, item in by_pair(stored).items() if pair in reasons}
    fits = {pair: counts[key] for pair, key in series.items() if counts.get(key)}
    shared, titles = scenario_titles(stored)
    if outside := [pair for pair in fits if pair[0] not in named]:
        scenarios = list(dict.fromkeys(titles[key] or shared for key, _ in outside))
        raise InputError(
            f"{plan.folder} holds results {reasons[outside[0]]}, and "
            f"{counted(sum(fits[pair] for pair in outside), 'such fit')} in "
            f"{counted(len(scenarios), 'scenario')} that this command does not name "
            f"({'; '.join(scenarios[:3])}{'; ...' * (len(scenarios) > 3)}). One name cannot have "
            "two meanings in a run, so give the new version another label or scenario name, or "
            "choose another folder with out=. Results are discarded only in scenarios that the "
            "command names"
        )
    if fits and not plan.options.replace:
        raise InputError(
            f"{plan.folder} holds results {reasons[next(iter(fits))]}; choose another folder with "
            f"out=, or discard {counted(sum(fits.values()), 'fit')} with replace=true (add "
            "dry_run=true to see which)"
        )
    listed: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for pair, count in fits.items():
        listed[reasons[pair]][pair[0]].append(f"{count:,} of {pair[1]}")
    details = []
    for reason, members in listed.items():
        details.append(f"  Results {reason}")
        details += [f"    {titles[k] or shared} [{k}]: {', '.join(v)}" for k, v in members.items()]
    return Replacement(series, sum(fits.values()), details)


def _stale(stored: Manifest, plan: Plan) -> tuple[dict[Pair, str], set[str]]:
    """The reason for each conflicting series, and the stored scenarios that the plan names."""
    shown = cache(paths.public)
    planned = {
        (series.condition.id, shown(series.labelled.label)): series for series in plan.series
    }
    # A label or a scenario's name must mean one thing throughout a table.
    meanings: dict[str, dict[str, Series]] = defaultdict(dict)
    for (_, label), series in planned.items():
        meanings[label][series.labelled.fingerprint] = series
    known = {(shown(m["label"]), m["fingerprint"]) for m in stored["methods"].values()}
    changed, named = _redefined(stored, plan.conditions)

    reasons = {}
    for pair, item in by_pair(stored).items():
        method, label = stored["methods"][item["method"]], shown(pair[1])
        rival = planned.get((pair[0], label))
        if not rival and not any((label, f) in known for f in meanings[label]):
            rival = next(iter(meanings[label].values()), None)
        if pair[0] in changed:
            name = stored["scenarios"][pair[0]]["name"]
            reasons[pair] = f"from another definition of the scenario {name}"
        elif rival and rival.labelled.fingerprint != method["fingerprint"]:
            settings = paths.public([method["resolved"], description(rival.labelled.method)])
            reasons[pair] = f"of {label} made with {_difference(*settings) or 'other code'}"
        elif rival and rival.condition.id == pair[0] and rival.bootstrap != item["bootstrap"]:
            reasons[pair] = f"made with bootstrap={item['bootstrap']}, not {rival.bootstrap}"
    return reasons, named


def _redefined(stored: Manifest, conditions: list[Condition]) -> tuple[set[str], set[str]]:
    """The stored scenarios whose name and settings now give another law, and those named."""
    by_id = {condition.id: condition for condition in conditions}
    by_name = defaultdict(list)
    for condition in conditions:
        by_name[condition.template.name].append(condition)
    typed = {paths.public(condition.cohort_file): condition.cohort_file for condition in conditions}
    changed, named = set(), set(by_id)
    for key, record in stored["scenarios"].items():
        if key in by_id:
            same = by_id[key].scenario.fingerprint == record["law"]
        elif members := by_name.get(record["name"]):
            settings = paths.restored(record["settings"])
            if members[0].cohort_file:
                file = typed.get(cohort_file(record)) or paths.restored(cohort_file(record))
                settings = settings | {"cohort": file}
                if not Path(file).expanduser().is_file():
                    continue  # a file that is not at hand is no reason to doubt its results
            same = members[0].template.defines(settings, record)
            if not same and any(_names(condition, settings, record) for condition in members):
                named.add(key)
        else:
            continue
        if not same:
            changed.add(key)
    return changed, named


def _names(condition: Condition, settings: dict[str, Any], record: dict[str, Any]) -> bool:
    """Whether it is the stored scenario, but for settings that its file gained or lost."""
    own = condition.scenario.settings
    same = all(own[key] == settings[key] for key in own.keys() & settings.keys())
    complete = not condition.cohort_file or own.keys() == settings.keys()
    return same and complete and condition.estimand == estimand_of(record)


def _difference(old: Any, new: Any, path: str = "") -> str:
    if isinstance(old, dict) and isinstance(new, dict):
        if old.keys() != new.keys() and "_target_" not in old:  # a function's arguments changed
            return "other code or settings"
        # A function's settings lie apart from it.
        inner = {k: path if k == "settings" else f"{path}.{k}".lstrip(".") for k in old | new}
        found = (_difference(old.get(key), new.get(key), name) for key, name in inner.items())
        return next(filter(None, found), "")
    if path.endswith(("_target_", "function")):  # where the code lives is no difference
        old, new = (str(name).rpartition(".")[2] for name in (old, new))
    return "" if old == new else f"{path}={old}, not {new}"
