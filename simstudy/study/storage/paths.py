"""Keep this machine's paths and addresses out of a run folder, which is made to be published.

An absolute path is stored as `<3f9a1c2e>/cohort.csv`, with a hash in place of its folder. The
user's own state folder says what each hash stands for, so that `replay` finds the file again.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from simstudy.streams import digest

#: Where an absolute path begins: not within a word, a fraction, a URL or a path already hidden.
_START = re.compile(
    r"(?:(?<=file://)|(?<![\w./\\~<>)\]*]))(?:~[\w.-]*/|/|[A-Za-z]:[\\/]|\\\\)(?=[^\s/])"
)
_WORD = re.compile(r"[^\s'\",;=]*")
_CREDENTIALS = re.compile(r"(?<=://)[^\s/]*@")
_HASH = re.compile(r"<([0-9a-f]{8})>")


def _texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _folders(text: str, alone: bool) -> Iterator[tuple[int, int]]:
    """Where the folder of each absolute path starts and ends in `text`.

    A space or a comma ends a path, unless quotes or the disk say that it goes on, or it is a
    setting's value `alone`.
    """
    at, home = 0, os.path.expanduser("~")
    while found := _START.search(text, at):
        start, rest = found.start(), text[found.start() :]
        if start and text[start - 1] in "'\"":
            length = len(rest.partition(text[start - 1])[0])
        else:
            length = len(rest) if alone and not start else len(_WORD.findall(rest)[0])
        cuts = (cut.start() for cut in re.finditer(r"[/\\]", rest) if cut.start() > 1)
        ends = [
            end for end in cuts if end < length or os.path.isdir(os.path.expanduser(rest[:end]))
        ]
        if rest[:length] == home:  # its last part is the user's name
            ends.append(length)
        if ends:
            yield start, start + max(ends)
        at = start + max([length, *ends])


def _hide(text: str, name: Callable[[str], str], alone: bool = True) -> str:
    if "/" not in text and "\\" not in text:
        return text
    text = _CREDENTIALS.sub("", text)
    for start, end in reversed(list(_folders(text, alone))):
        text = text[:start] + name(text[start:end]) + text[end:]
    return text


def _hash(folder: str) -> str:
    return digest(folder)[:8]


def public(value: Any) -> Any:
    """JSON-like data with a hash for each absolute folder, and no URL's user or password."""
    return _texts(value, lambda text: _hide(text, lambda folder: f"<{_hash(folder)}>"))


def public_message(text: str) -> str:
    """As `public`, for text that is never turned back, and should be the same on any machine."""
    return _hide(text, lambda folder: "...", alone=False)


def _record(name: str) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "simstudy", "folders", name)


def remember(value: Any) -> None:
    """Note, outside the run, what the hashes in `public(value)` stand for."""

    def note(folder: str) -> str:
        # Without the note, `replay` asks for the path.
        with suppress(OSError):
            record = _record(_hash(folder))
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_bytes(os.fsencode(folder))
        return folder

    _texts(value, lambda text: _hide(text, note))


def restored(value: Any) -> Any:
    """Undo `public`, for the folders that this user's runs have used."""

    def folder(found: re.Match[str]) -> str:
        try:
            return os.fsdecode(_record(found[1]).read_bytes())
        except OSError:
            return found[0]

    return _texts(value, lambda text: _HASH.sub(folder, text))
