"""A table, and its Markdown, LaTeX and CSV forms. In each of them text stays text."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeAlias


@dataclass(frozen=True)
class Cell:
    """Numbers as a reader sees them, and in full.

    The CSV form has a column for each key of `numbers`, named by the heading and the key.
    """

    text: str
    numbers: Mapping[str, float] = field(default_factory=dict)
    strong: bool = False


Lines: TypeAlias = list[list[str | Cell]]


def rounded(value: float, digits: int = 3) -> str:
    """`digits` decimals, or an exponent where those would show nothing or too much."""
    if math.isnan(value):
        return "–"
    if abs(value) >= 1e5 or 0 < abs(value) < 10.0**-digits / 2 < 1e-3:
        return f"{value:.1e}"
    return f"{value:z.{digits}f}"


def significant(value: float, figures: int = 3) -> str:
    """At least `figures` significant figures."""
    if value == 0 or not math.isfinite(value):
        return rounded(value, 0)
    if abs(value) < 1e-4:
        return f"{value:.1e}"
    return rounded(value, max(figures - 1 - math.floor(math.log10(abs(value))), 0))


def number(value: float, digits: int = 3, strong: bool = False) -> Cell:
    return Cell(rounded(value, digits), {"": value}, strong)


def count(value: int) -> Cell:
    return Cell(f"{value:,}", {"": int(value)})


def percent(share: float, digits: int = 1) -> Cell:
    """Shown as a percentage; the CSV form has the share."""
    return Cell("–" if math.isnan(share) else f"{rounded(100 * share, digits)}%", {"": share})


def with_error(value: float, mcse: float, digits: int = 3, strong: bool = False) -> Cell:
    """A cell that shows a value, and its Monte Carlo standard error in brackets.

    Parameters
    ----------
    value, mcse : float
        NaN where there is none.
    digits : int
        Decimals.
    strong : bool
        Whether it is bold.
    """
    error = "" if math.isnan(value) or math.isnan(mcse) else f" ({rounded(mcse, digits)})"
    return Cell(rounded(value, digits) + error, {"": value, "mcse": mcse}, strong)


def with_bounds(
    value: float, lower: float, upper: float, show: Callable[[float], str], strong: bool = False
) -> Cell:
    """An interval without an upper end is not shown."""
    bounds = f" [{show(lower)}, {show(upper)}]" if upper < math.inf else ""
    return Cell(show(value) + bounds, {"": value, "lower": lower, "upper": upper}, strong)


def one_line(text: str) -> str:
    """Text with a space in place of each line break or other control character."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


@dataclass(frozen=True)
class Table:
    """A table of a report.

    Parameters
    ----------
    name : str
        Of its files; lower-case letters, digits and hyphens.
    title, caption : str
        Plain text.
    header : sequence of str or tuple of str
        A tuple puts a heading under others, outermost first; neighbours share equal ones.
    rows : sequence of sequences
        Of text, or of cells such as `with_error` gives.
    folded : bool
        Whether the page shows only the title until it is clicked.
    most_rows : int
        The rows that the page, Markdown and LaTeX show. CSV has them all.
    """

    name: str
    title: str
    header: Sequence[str | tuple[str, ...]]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""
    folded: bool = False
    most_rows: int = 400

    @property
    def shown(self) -> list[list[Cell]]:
        return [
            [Cell(cell) if isinstance(cell, str) else cell for cell in row]
            for row in self.rows[: self.most_rows]
        ]

    @property
    def note(self) -> str:
        cut = f"The first {self.most_rows:,} of {len(self.rows):,} rows; the CSV file has all."
        return f"{self.caption} {cut if len(self.rows) > self.most_rows else ''}".strip()

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it is set flush right."""
        return [bool(keys) for keys in self._keys(self.rows[: self.most_rows])]

    @property
    def levels(self) -> list[list[tuple[str, int]]]:
        """Each row of headings, as (text, columns spanned)."""
        paths = [(item,) if isinstance(item, str) else item for item in self.header]
        depth = max(map(len, paths))
        paths = [("",) * (depth - len(path)) + path for path in paths]
        spanning = [
            [(key[-1], len(list(same))) for key, same in groupby(path[:k] for path in paths)]
            for k in range(1, depth)
        ]
        return [*spanning, [(path[-1], 1) for path in paths]]

    def _headings(self) -> list[str]:
        return [h if isinstance(h, str) else ", ".join(filter(None, h)) for h in self.header]

    def _keys(self, rows: Sequence[Sequence[str | Cell]]) -> list[dict[str, float]]:
        keys: list[dict[str, float]] = [{} for _ in self.header]
        for row in rows:
            for found, cell in zip(keys, row, strict=True):
                if isinstance(cell, Cell):
                    found.update(cell.numbers)
        return keys

    def markdown(self) -> str:
        """A pipe table, under its title and caption."""

        def text(cell: Cell) -> str:
            escaped = cell.text if cell.numbers else markdown_text(cell.text).strip()
            return f"**{escaped}**" if cell.strong and escaped else escaped

        rows = [
            [markdown_text(heading) for heading in self._headings()],
            ["--:" if numeric else "---" for numeric in self.numeric],
            *([text(cell) for cell in row] for row in self.shown),
        ]
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"**{markdown_text(self.title)}.** {markdown_text(self.note)}".strip() + (
            f"\n\n{body}\n"
        )

    def latex(self) -> str:
        """A `longtable`, which breaks across pages; needs that package and booktabs."""

        def text(cell: Cell) -> str:
            escaped = latex_text(cell.text)
            escaped = re.sub(r"(?<![\w}])-(?=\d)", "$-$", escaped) if cell.numbers else escaped
            return rf"\textbf{{{escaped}}}" if cell.strong else escaped

        def heading(words: str, span: int) -> str:
            escaped = latex_text(words)
            return rf"\multicolumn{{{span}}}{{c}}{{{escaped}}}" if span > 1 else escaped

        shown = self.shown
        columns = "".join(
            "r" if numeric else "p{6cm}" if any(len(row[k].text) > 45 for row in shown) else "l"
            for k, numeric in enumerate(self.numeric)
        )
        lines = [
            r"% Needs \usepackage{booktabs,longtable}.",
            rf"\begin{{longtable}}{{{columns}}}",
            rf"\caption{{{latex_text(f'{self.title}. {self.note}'.strip())}}}"
            rf"\label{{tab:{self.name}}} \\",
            r"\toprule",
            *(" & ".join(heading(*item) for item in level) + r" \\" for level in self.levels),
            r"\midrule",
            r"\endhead",
            *(" & ".join(map(text, row)) + r" \\" for row in shown),
            r"\bottomrule",
            r"\end{longtable}",
        ]
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        """Every row at full precision, with a column for each number of a cell."""
        keys = self._keys(self.rows)
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerow(
            spreadsheet_text(f"{heading} {key}".strip())
            for heading, found in zip(self._headings(), keys, strict=True)
            for key in found or [""]
        )
        for row in self.rows:
            fields: list[str | float] = []
            for cell, found in zip(row, keys, strict=True):
                if isinstance(cell, Cell) and cell.numbers:
                    values = (cell.numbers.get(key, math.nan) for key in found)
                    fields += ["" if math.isnan(value) else value for value in values]
                else:
                    words = cell if isinstance(cell, str) else cell.text
                    fields += [spreadsheet_text(words), *[""] * (len(found) - 1)]
            writer.writerow(fields)
        return buffer.getvalue()


def markdown_text(text: str) -> str:
    # An underscore inside a word is not emphasis. The last three would become links.
    special = r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@"
    return re.sub(special, r"\\\g<0>", one_line(text))


_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    # After a row's end, LaTeX would take these for an option.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"ψ": r"$\psi$", "≤": r"$\le$", "≥": r"$\ge$", "−": "$-$", "±": r"$\pm$"}
    | {"†": r"\dag{}", "×": r"$\times$"}
)


def latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", one_line(text).translate(_LATEX))


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = one_line(text)
    formula = re.match(r"\s*[=+\-@]", text) and not re.fullmatch(r"-\d+(\.\d+)?", text)
    return f"'{text}" if formula else text
