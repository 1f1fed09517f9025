"""The settings that say how a user's table is read, for plasmodes and for scenarios from files."""

import json
from typing import Any, ClassVar

from simstudy.errors import InputError
from simstudy.io.layout import LISTS, Layout, fold
from simstudy.scenarios.process import Process, Settings
from simstudy.settings import convert

ROLES = ("time", "event", "treatment")
#: The settings that hold a column's values, among which 2 and 2.0 are one.
_LEVELS = ("treated", "control", "event_level", "censored_level", "missing")
_TEXTS = (*ROLES, "cohort", "sheet", "encoding", "decimal", "true_effect", "true_propensity")


class TableProcess(Process):
    """A process that reads tables. Names are matched in any case and spacing, as a table's are."""

    lists: ClassVar[tuple[str, ...]] = ("hidden", *LISTS)
    #: The value of `n` that stands for the table's own number of rows.
    whole: ClassVar[str]

    def checked(self, key: str, value: Any, default: Any) -> Any:
        if key in self.lists:
            return _as_text([] if value is None else _as_list(value), key)
        if key == "drop_invalid":
            return convert(bool, value, f"scenario.{key}")
        if key in _TEXTS:
            return _as_text([value], key)
        return value if (key, value) == ("n", self.whole) else super().checked(key, value, default)

    def hidden(self, settings: Settings, covariates: list[str]) -> list[str]:
        spelt = {fold(name): name for name in covariates}
        names = (fold(name) for name in _as_list(settings["hidden"]))
        return [spelt.get(name, name) for name in names if name != "none"]


def layout_of(settings: Settings) -> Layout:
    stated = {key: settings.get(key, key) for key in ROLES}
    stated |= {key: settings[key] for key in ("decimal", "drop_invalid") if key in settings}
    stated |= {key: _as_list(settings[key]) for key in LISTS if key in settings}
    return Layout(**stated, style="scenario")


def _as_text(items: list[Any], key: str) -> str:
    """One cell of a table: a name as it is, and several as JSON."""
    if not all(isinstance(item, str | int | float) for item in items):
        raise InputError(f"scenario.{key} must hold names or values, not {items!r}")
    if key == "hidden" and not items:
        return "none"
    texts = [
        str(item).removesuffix(".0") if key in _LEVELS and isinstance(item, float) else str(item)
        for item in items
    ]
    return texts[0] if len(texts) == 1 else json.dumps(texts, ensure_ascii=False)


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, str) and (value == "[]" or value.startswith('["')):
        try:
            return json.loads(value)
        except ValueError:
            pass
    return value if isinstance(value, list) else [value]
