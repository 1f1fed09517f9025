"""Read a command's words: Hydra overrides, and the config folder."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString
from hydra.errors import HydraException

from simstudy.catalog import Catalog
from simstudy.errors import InputError, one_line, unknown
from simstudy.limits import MAX_FORMULA_LENGTH, MAX_SCENARIOS
from simstudy.study.options import ESTIMAND_KEYS

#: Paths and addresses, taken as typed: a comma in one is not a sweep.
_VERBATIM = ("out", "scheduler")


@dataclass
class Words:
    """Each key's values; there are several where commas sweep."""

    catalog: Catalog
    top: dict[str, list[Any]] = field(default_factory=dict)
    scenario: dict[str, list[Any]] = field(default_factory=dict)
    #: By (label, setting, nested setting, ...).
    method: dict[tuple[str, ...], list[Any]] = field(default_factory=dict)

    def single(self, key: str, default: Any = None) -> Any:
        values = self.top.get(key, [default])
        if len(values) > 1:
            raise InputError(f"{key} takes one value, so it cannot hold a comma")
        return values[0]


def read_words(words: Iterable[str], keys: Sequence[str], settings: Sequence[str] = ()) -> Words:
    """`keys` are the top-level keys allowed, and `settings` are scenario settings to suggest."""
    folder, overrides = None, []
    remaining = iter(map(str, words))
    for word in remaining:
        if word == "--config-dir" or word.startswith("--config-dir="):
            folder = word.partition("=")[2] or next(remaining, None)
            if folder is None:
                raise InputError("--config-dir needs a folder")
        else:
            overrides.append(word)

    read = Words(Catalog.at(folder))
    for word in overrides:
        key, equals, text = word.lstrip("+").partition("=")
        if not equals or not key or key.startswith(("-", "~")):
            raise InputError(
                f"cannot read {word!r}; write key=value without spaces, "
                "such as study=quick or methods=[cox,aft_weibull]"
            )
        head, *path = key.split(".")
        place: Any = read.top
        slot: Any = key
        if head == "scenario" and len(path) == 1 and path[0] in ESTIMAND_KEYS:
            raise InputError(f"unknown key {key!r}; did you mean {path[0]!r}?")
        if head == "scenario" and path:
            place, slot = read.scenario, ".".join(path)
        elif head in ("method", "methods") and len(path) >= 2 and "methods" in keys:
            place, slot = read.method, tuple(path)
        elif head in ("method", "methods") and path:
            raise InputError(f"{key}: a method's setting is written method.LABEL.SETTING=VALUE")
        elif key in settings:
            raise InputError(f"unknown key {key!r}; did you mean 'scenario.{key}'?")
        elif key not in keys:
            meant = get_close_matches(head, ("scenario", "method"), n=1)
            raise unknown("key", key, [".".join([*meant, *path])] if meant and path else keys)
        if slot in place:
            raise InputError(f"{key} is given twice; give it once (a sweep is written KEY=A,B)")
        if not text.strip():
            raise InputError(f"{key} needs a value")
        place[slot] = (
            [re.sub(r"^(['\"])(.*)\1$", r"\2", text)] if key in _VERBATIM else _values(key, text)
        )
    return read


def _values(key: str, text: str) -> list[Any]:
    if len(text) > 5 * MAX_FORMULA_LENGTH:
        raise InputError(f"the value of {key} is over {5 * MAX_FORMULA_LENGTH:,} characters")
    try:
        override: Override = OverridesParser.create().parse_override(f"key={text}")
        if not override.is_sweep_override():
            return [_plain(override.value())]
        values = list(itertools.islice(override.sweep_iterator(), MAX_SCENARIOS + 1))
    except (HydraException, RecursionError) as error:
        reason = one_line(str(error).split("\n")[0])
        raise InputError(
            f"cannot read {key}={text[:80]}: {reason}; "
            "a list is [a,b] without spaces, and text with other signs goes in quotes"
        ) from None
    if not 0 < len(values) <= MAX_SCENARIOS:
        raise InputError(f"{key} must sweep between 1 and {MAX_SCENARIOS:,} values")
    return [_plain(value) for value in values]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
