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


def is_stored_as(contender: LabelledMethod, record: dict[str, Any], catalog: Catalog) -> bool:
    """Whether an item of a manifest's `methods` has this method's settings and code."""
    if "code" in record or record["fingerprint"] == contender.code.fingerprint:
        return bool(record.get("code", record["fingerprint"]) == contender.code.fingerprint)
    by_bytes = fingerprint(contender.spec["method"], contender.method, catalog)
    return bool(record["fingerprint"] == by_bytes)


def continued(plan: Plan) -> Plan:
    """The plan, with its plugins under the fingerprints that its folder knows them by."""
    if any(series.contender.code.plugin for series in plan.series):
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
    contenders = {id(series.contender): series.contender for series in plan.series}

    @cache
    def adopt(key: int) -> LabelledMethod:
        contender = contenders[key]
        for record in records if contender.code.plugin else ():
            same = paths.public(record["label"]) == paths.public(contender.label)
            if same and is_stored_as(contender, record, plan.catalog):
                return replace(contender, fingerprint=record["fingerprint"])
        return contender

    series = (replace(item, contender=adopt(id(item.contender))) for item in plan.series)
    return replace(plan, series=tuple(series))
