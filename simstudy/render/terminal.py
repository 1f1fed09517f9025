"""Text for the terminal."""

import sys
from collections.abc import Sequence
from typing import TextIO

from simstudy.render.table import one_line


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines as text: no control character of a label or message reaches the terminal."""
    file = file or sys.stdout
    for line in lines:
        encoding = file.encoding or "utf-8"
        print(one_line(line).encode(encoding, "replace").decode(encoding), file=file)


def tell(*lines: str) -> None:
    """Say, apart from a command's output, what is happening to the run."""
    say(*lines, file=sys.stderr)
    sys.stderr.flush()


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Rows as lines, with the first `left` columns flush left and the rest flush right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = range(max(map(len, rows), default=0))
    grid = Table.grid(*(Column(justify="left" if k < left else "right") for k in columns))
    grid.padding = (0, 2, 0, 0)
    for row in rows:
        grid.add_row(*(Text(one_line(cell)) for cell in row))  # a str would be read as markup
    # So wide that nothing wraps, whatever the terminal's width.
    lines = Console(width=sys.maxsize).render_lines(grid, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]
