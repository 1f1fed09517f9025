"""The one YAML parser, for config files and for `--set`. It spells numbers as overrides do."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simstudy.errors import InputError, one_line
from simstudy.limits import MAX_CONFIG_BYTES, MAX_CONFIG_TEXT, MAX_CONFIG_VALUES

_ERRORS = (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException)
_DIGITS = r"\d+(_\d+)*"
#: YAML takes some of these for text, such as 1e-3 and -.5.
_FLOAT = re.compile(
    rf"[-+]?(({_DIGITS})?\.{_DIGITS}|{_DIGITS}\.|{_DIGITS}(?=e))(e[-+]?\d+)?", re.I | re.A
)
#: YAML takes these for numbers in base 8 and base 60: 010 for 8, and 1:30 for 90.
_OTHER_BASE = re.compile(r"[-+]?(0[\d_]+|\d[\d_]*(:\d\d?)+(\.[\d_]*)?)")


def read_config(path: Path) -> dict[str, Any]:
    """A file's keys and values. The result is shared, so copy it before changing it."""
    content = b""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        return _parse(content, mapping=True)
    except _ERRORS as error:
        raise InputError(f"cannot read {path}: {_explain(error, content)}") from None


def read_value(text: str, where: str) -> Any:
    """One setting's value, as it would be read after its key in a file."""
    try:
        return _parse.__wrapped__(text.encode(), mapping=False)
    except _ERRORS as error:
        reason = _explain(error, b"").removeprefix("line 1: ")
        raise InputError(f"cannot read {where}: {reason}") from None


@lru_cache(maxsize=256)
def _parse(content: bytes, mapping: bool) -> Any:
    if len(content) > MAX_CONFIG_BYTES:
        raise ValueError(f"it is over the limit of {MAX_CONFIG_BYTES:,} bytes")
    try:
        root = yaml.compose(content, yaml.SafeLoader)
        if mapping and not isinstance(root, yaml.MappingNode):
            raise ValueError("it must hold `key: value` lines")
        if root is None:
            return None
        _prepare(root)
        listed = yaml.serialize(yaml.SequenceNode("tag:yaml.org,2002:seq", [root]))
        # Interpolations stay as written: a label is text, and a formula names settings directly.
        values: Any = OmegaConf.to_container(OmegaConf.create(listed), resolve=False)
        return values[0]
    except RecursionError:
        raise ValueError("it nests too deeply") from None


def _prepare(root: yaml.Node) -> None:
    """Mark the numbers, and count values as aliases would expand them, before anything does."""
    pending, seen, characters = [root], 0, 0
    while pending:
        node = pending.pop()
        seen += 1
        if seen > MAX_CONFIG_VALUES:
            raise ValueError(f"it is over the limit of {MAX_CONFIG_VALUES:,} values")
        if isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in keys:
                    raise ValueError(
                        f"line {key.start_mark.line + 1} repeats the key {key.value!r}"
                    )
                keys.add(key.value if isinstance(key, yaml.ScalarNode) else None)
                pending += [key, value]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
            if characters > MAX_CONFIG_TEXT:
                raise ValueError(f"it is over the limit of {MAX_CONFIG_TEXT:,} characters")
            if node.style is None and _FLOAT.fullmatch(node.value):
                node.tag = "tag:yaml.org,2002:float"
            elif node.style is None and _OTHER_BASE.fullmatch(node.value):
                node.tag, node.style = "tag:yaml.org,2002:str", "'"


def _explain(error: Exception, content: bytes) -> str:
    if isinstance(error, yaml.reader.ReaderError):
        return f"byte {error.position} is not UTF-8 text; save the file as UTF-8"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        if (at := content.find("\N{NO-BREAK SPACE}".encode())) >= 0:
            line = content.count(b"\n", 0, at) + 1
            hint += f"; line {line} has a no-break space, which YAML does not take for a space"
        return f"line {error.problem_mark.line + 1}: {error.problem}{hint}"
    return one_line(error)
