"""Extend a folder whose plugins are stored under the fingerprint of their very bytes.

The first release wrote such folders. A plugin that is unchanged keeps its stored fingerprint, and
with it the ids of its series. Its record gains `code`, by which later commands know it. A
scenario from files keeps its fingerprint in the same way when files are added.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from glob import escape
from pathlib import Path
from typing import Any

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError
from simstudy.methods.identity import fingerprint
from simstudy.study.planning.plan import LabelledMethod, Plan
from simstudy.study.storage import paths
from simstudy.study.storage.manifest import FILE, Manifest
from simstudy.study.storage.store import stored_manifest


def is_stored_as(labelled: LabelledMethod, record: dict[str, Any], catalog: Catalog) -> bool:
    """Whether an item of a manifest's `methods` has this method's settings and code."""
    if "code" in record or record["fingerprint"] == labelled.code.fingerprint:
        return bool(record.get("code", record["fingerprint"]) == labelled.code.fingerprint)
    by_bytes = fingerprint(labelled.name, labelled.method, catalog)
    return bool(record["fingerprint"] == by_bytes)


def continued(plan: Plan) -> Plan:
    """The plan, with its plugins and files under the fingerprints that its folder knows."""
    if any(s.labelled.code.plugin or s.condition.scenario.replications for s in plan.series):
        for folder in _folders(plan):
            try:
                adopted = _adopted(plan, stored_manifest(folder))
            except InputError:  # not a run's, or reported when it is opened
                continue
            if adopted.folder == folder:
                return adopted
    return plan


def _folders(plan: Plan) -> Iterator[Path]:
    """The name of a folder that the command does not give depends on the fingerprints."""
    folder = plan.folder
    if plan.options.out or plan.study or (folder / FILE).exists():
        yield folder
    else:
        yield from sorted(folder.parent.glob(escape(folder.name.rpartition("-")[0]) + "-*"))


def _adopted(plan: Plan, stored: Manifest) -> Plan:
    records = stored["methods"].values()
    conditions = {condition.id: condition for condition in plan.conditions}
    for key in conditions.keys() & stored["scenarios"].keys():
        scenario = conditions[key].scenario.continuing(stored["scenarios"][key])
        conditions[key] = replace(conditions[key], scenario=scenario)
    methods = {id(series.labelled): series.labelled for series in plan.series}

    @cache
    def adopt(key: int) -> LabelledMethod:
        labelled = methods[key]
        for record in records if labelled.code.plugin else ():
            same = paths.public(record["label"]) == paths.public(labelled.label)
            if same and is_stored_as(labelled, record, plan.catalog):
                return replace(labelled, fingerprint=record["fingerprint"])
        return labelled

    series = (
        replace(item, condition=conditions[item.condition.id], labelled=adopt(id(item.labelled)))
        for item in plan.series
    )
    return replace(plan, series=tuple(series))
