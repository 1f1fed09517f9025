"""Read a command's words, which are Hydra overrides and the config folder, into a `Study`."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, QuotedString
from hydra.errors import HydraException

from simstudy.errors import InputError, one_line, unknown
from simstudy.limits import MAX_FORMULA_LENGTH, MAX_SCENARIOS
from simstudy.settings import rounded, with_environment
from simstudy.study.planning.choices import as_list
from simstudy.study.planning.options import ESTIMAND_KEYS, LOCATION_KEYS
from simstudy.study.planning.study import COMMON_SETTINGS, RUN_KEYS, Study, Sweep


def read_overrides(words: Iterable[str], keys: Sequence[str] = RUN_KEYS) -> Study:
    """The study that the words state. `keys` are the top-level keys that they may have."""
    words = tuple(map(str, words))
    study = Study(**read_keywords(words, keys))
    object.__setattr__(study, "_words", words)
    return study


def read_keywords(words: Iterable[str], keys: Sequence[str]) -> dict[str, Any]:
    """The words as Python keywords."""
    folder, overrides = None, []
    remaining = iter(map(str, words))
    for word in remaining:
        if word == "--config-dir" or word.startswith("--config-dir="):
            folder = word.partition("=")[2] or next(remaining, None)
            if folder is None:
                raise InputError("--config-dir needs a folder")
        else:
            overrides.append(word)

    top: dict[str, Any] = {} if folder is None else {"config_dir": folder}
    scenario: dict[str, Any] = {}
    method: dict[str, dict[str, Any]] = {}
    for word in overrides:
        key, equals, text = word.lstrip("+").partition("=")
        if not equals or not key or key.startswith(("-", "~")):
            raise InputError(
                f"cannot read {word!r}; write key=value without spaces, "
                "such as study=quick or methods=[cox,aft_weibull]"
            )
        head, *path = key.split(".")
        place, slot = top, key
        if head == "scenario" and len(path) == 1 and path[0] in ESTIMAND_KEYS:
            raise InputError(f"unknown key {key!r}; did you mean {path[0]!r}?")
        if head == "scenario" and path:
            place, slot = scenario, ".".join(path)
        elif head in ("method", "methods") and len(path) >= 2 and "methods" in keys:
            place, slot = method.setdefault(path[0], {}), ".".join(path[1:])
        elif head in ("method", "methods") and path:
            raise InputError(f"{key}: a method's setting is written method.LABEL.SETTING=VALUE")
        elif key in COMMON_SETTINGS:
            raise InputError(f"unknown key {key!r}; did you mean 'scenario.{key}'?")
        elif key not in keys:
            meant = get_close_matches(head, ("scenario", "method"), n=1)
            raise unknown("key", key, [".".join([*meant, *path])] if meant and path else keys)
        if slot in place:
            raise InputError(f"{key} is given twice; give it once (a sweep is written KEY=A,B)")
        if not text.strip():
            raise InputError(f"{key} needs a value")
        if key in LOCATION_KEYS:  # taken as typed: a comma in one is not a sweep
            place[slot] = with_environment(re.sub(r"^(['\"])(.*)\1$", r"\2", text), key)
        else:
            first, *more = values = rounded(_values(key, text))
            alone = not more and isinstance(first, str | int | float)
            place[slot] = first if alone else Sweep(values)
    if scenario:
        top["scenario"] = _with_settings(top.get("scenario"), scenario)
    return top | ({"method": method} if method else {})


def _with_settings(name: Any, settings: dict[str, Any]) -> dict[str, Any]:
    if name is not None and "name" in settings:
        raise InputError("scenario is given twice, as scenario= and as scenario.name=")
    if isinstance(name, Sweep):
        name = [item for value in name for item in as_list(value)]
    return settings if name is None else {"name": name, **settings}


def _values(key: str, text: str) -> list[Any]:
    if len(text) > 5 * MAX_FORMULA_LENGTH:
        raise InputError(f"the value of {key} is over {5 * MAX_FORMULA_LENGTH:,} characters")
    where = f"cannot read {key}={text[:80]}"
    if len(re.findall(r"\brange\s*\(", text)) > 1:
        raise InputError(f"{where}: a value can hold only one range")
    parser = OverridesParser.create()
    parser.functions.functions["range"] = _range
    try:
        override = parser.parse_override(f"key={text}")
        if override.is_interval_sweep() or text.lstrip().startswith("glob("):
            raise InputError("a sweep lists its values, as in 1,2,5 or range(1,10,2)")
        swept = override.is_sweep_override()
        values = _plain(list(override.sweep_iterator()) if swept else [override.value()])
    except (HydraException, RecursionError, ValueError) as error:
        cause = error.__cause__ or error
        if isinstance(cause, InputError):
            raise InputError(f"{where}: {cause}") from None
        reason = one_line(str(error).split("\n")[0])[:200]
        raise InputError(
            f"{where}: {reason}; "
            "a list is [a,b] without spaces, and text with other signs goes in quotes"
        ) from None
    if not 0 < len(values) <= MAX_SCENARIOS:
        raise InputError(f"{key} must sweep between 1 and {MAX_SCENARIOS:,} values")
    return values


def _range(start: float, stop: float | None = None, step: float = 1) -> ChoiceSweep:
    """Hydra's `range` in decimal arithmetic, so that it gives the numbers that one would type."""
    given = (0, start, step) if stop is None else (start, stop, step)
    first, end, stride = (Decimal(str(rounded(number))) for number in given)
    if not stride or not all(number.is_finite() for number in (first, end, stride)):
        raise InputError("a range needs finite numbers, and a step other than 0")
    count = math.ceil((end - first) / stride)
    if not 0 < count <= MAX_SCENARIOS:
        raise InputError(f"it must sweep between 1 and {MAX_SCENARIOS:,} values")
    kind = int if all(isinstance(number, int) for number in given) else float
    return ChoiceSweep(list=[kind(first + k * stride) for k in range(count)])


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, QuotedString):
        return value.text
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError("a sweep cannot stand inside another sweep or a list")
