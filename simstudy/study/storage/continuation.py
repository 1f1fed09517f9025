"""Extend a folder whose plugins are stored under the fingerprint of their very bytes.

The first release wrote such folders. A plugin that is unchanged keeps its stored fingerprint, and
with it the ids of its series. Its record gains `code`, by which later commands know it.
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
from simstudy.study.storage.manifest import FILE
from simstudy.study.storage.store import stored_manifest


def is_stored_as(labelled: LabelledMethod, record: dict[str, Any], catalog: Catalog) -> bool:
    """Whether an item of a manifest's `methods` has this method's settings and code."""
    if "code" in record or record["fingerprint"] == labelled.code.fingerprint:
        return bool(record.get("code", record["fingerprint"]) == labelled.code.fingerprint)
    by_bytes = fingerprint(labelled.spec["method"], labelled.method, catalog)
    return bool(record["fingerprint"] == by_bytes)


def continued(plan: Plan) -> Plan:
    """The plan, with its plugins under the fingerprints that its folder knows them by."""
    if any(series.labelled.code.plugin for series in plan.series):
        for folder in _folders(plan):
            try:
                adopted = _adopted(plan, list(stored_manifest(folder)["methods"].values()))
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


def _adopted(plan: Plan, records: list[dict[str, Any]]) -> Plan:
    methods = {id(series.labelled): series.labelled for series in plan.series}

    @cache
    def adopt(key: int) -> LabelledMethod:
        labelled = methods[key]
        for record in records if labelled.code.plugin else ():
            same = paths.public(record["label"]) == paths.public(labelled.label)
            if same and is_stored_as(labelled, record, plan.catalog):
                return replace(labelled, fingerprint=record["fingerprint"])
        return labelled

    series = (replace(item, labelled=adopt(id(item.labelled))) for item in plan.series)
    return replace(plan, series=tuple(series))
