"""The command or the Python call that asked for a run, as a run folder records and shows it."""

import shlex
from collections.abc import Sequence


def spelt(words: Sequence[str], python: bool = False) -> str:
    """`words` are a command's overrides, or the keywords of a call."""
    return f"simstudy.run({', '.join(words)})" if python else f"simstudy run {shlex.join(words)}"
