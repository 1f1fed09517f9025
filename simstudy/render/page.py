"""A page of sections, written as one self-contained HTML file beside its tables and figures."""

import base64
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import jinja2

import simstudy
from simstudy.errors import InputError
from simstudy.files import explain, replacing
from simstudy.render.style import Figure
from simstudy.render.table import Table

INDEX = "index.html"
#: What the folder's report was made from, and which files belong to it.
CONTENTS = ".contents.json"
#: An analysis leaves this beside its page, and lists in it the files that hold subjects.
SUBJECTS = ".subjects.json"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Notice:
    """A paragraph that the reader must not miss."""

    text: str


@dataclass(frozen=True)
class CodeBlock:
    text: str


@dataclass(frozen=True)
class SeeAlso:
    """Links to tables and figures by name. Those that are not on the page are left out."""

    names: Sequence[str]


@dataclass(frozen=True)
class Section:
    title: str
    #: A string is a paragraph, and a section is a subsection.
    blocks: Sequence["Block"]


Block = str | Bullets | Notice | CodeBlock | SeeAlso | Table | Figure | Section


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]


def exhibits(blocks: Sequence[Block]) -> dict[str, Table | Figure]:
    """The tables and figures among these blocks, at any depth, by name."""
    found: dict[str, Table | Figure] = {}
    for block in blocks:
        inner = exhibits(block.blocks) if isinstance(block, Section) else {}
        for name, item in (
            {block.name: block} if isinstance(block, Table | Figure) else inner
        ).items():
            if name in found or not re.fullmatch(r"[a-z0-9][a-z0-9-]*", name):
                raise ValueError(f"{name!r} is repeated, or cannot name a file")
            found[name] = item
    return found


def _contents(folder: Path) -> dict:
    try:
        contents = json.loads((folder / CONTENTS).read_bytes())
        return {"source": contents["source"], "files": list(map(str, contents["files"]))}
    except (FileNotFoundError, NotADirectoryError):
        return {"source": None, "files": []}
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(
            f"cannot read {folder / CONTENTS}, which lists a report's files; move the folder "
            "away, or choose another"
        ) from None


def is_current(folder: Path, source: str) -> bool:
    """Whether the folder holds the whole of a page written with this `source`."""
    contents = _contents(folder)
    return contents["source"] == source and all((folder / f).exists() for f in contents["files"])


def write_page(page: Page, folder: Path, source: str | None = None) -> Path:
    """Write index.html, tables/NAME.{md,tex,csv} and figures/NAME.{png,pdf}.

    Files of an earlier page in the folder are replaced or removed, and no others are touched.
    """
    files = _files(page)
    earlier = _contents(folder)["files"]
    for name in files:
        if name not in earlier and os.path.lexists(folder / name):
            raise InputError(f"{folder / name} is not from a report; choose another folder")

    def record(source: str | None, names: list[str]) -> None:
        with replacing(folder / CONTENTS) as draft:
            draft.write_text(json.dumps({"source": source, "files": names}))

    try:
        folder.mkdir(parents=True, exist_ok=True)
        record(None, sorted({*earlier, *files}))  # an interrupted report is ours, but not current
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        for path in [*folder.glob("tables/*"), *folder.glob("figures/*")]:
            if (name := path.relative_to(folder).as_posix()) in earlier and name not in files:
                path.unlink()
        record(source, list(files))
    except OSError as error:
        raise InputError(f"cannot write the report to {folder}: {explain(error)}") from None
    return folder / INDEX


def _files(page: Page) -> dict[str, bytes]:
    items, files = exhibits(page.sections), dict[str, bytes]()
    for name, item in items.items():
        if isinstance(item, Table):
            forms = {"md": item.markdown(), "tex": item.latex(), "csv": item.csv()}
            files |= {f"tables/{name}.{kind}": text.encode() for kind, text in forms.items()}
        else:
            files |= {f"figures/{name}.{kind}": data for kind, data in item.render().items()}
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    html = environment.from_string(template).render(
        page=page,
        exhibits=items,
        version=simstudy.__version__,
        kind=lambda block: "str" if isinstance(block, str) else type(block).__name__,
        png=lambda name: base64.b64encode(files[f"figures/{name}.png"]).decode(),
    )
    return files | {INDEX: html.encode()}
