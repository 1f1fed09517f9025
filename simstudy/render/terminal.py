"""Text for the terminal."""

import re
import sys
from collections.abc import Sequence
from typing import TextIO

import numpy as np


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines as text: no control character of a label or message reaches the terminal."""
    file = file or sys.stdout
    for line in lines:
        text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line)
        encoding = file.encoding or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding), file=file)


def tell(*lines: str) -> None:
    """Say, apart from a command's output, what is happening to the run."""
    say(*lines, file=sys.stderr)
    sys.stderr.flush()


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Rows as lines, with the first `left` columns flush left and the rest flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if k < left else cell.rjust(width)
            for k, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float, digits: int = 3) -> str:
    if np.isnan(value):
        return "-"
    plain = value == 0 or 10.0**-digits / 2 <= abs(value) < 1e5
    return f"{value:.{digits}f}" if plain else f"{value:.{min(digits, 2) - 1}e}"


def with_error(value: float, mcse: float) -> str:
    return number(value) if np.isnan(mcse) else f"{number(value)} ({number(mcse)})"
