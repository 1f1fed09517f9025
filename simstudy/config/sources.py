"""The files behind a plugin, and a hash of each that comments and blank lines leave unchanged."""

import ast
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from simstudy.streams import digest

_QUOTED = r'"(?:\\.|[^"\\])*"' + r"|'(?:\\.|[^'\\])*'|`[^`]*`"
_C_COMMENT = r"//[^\n]*|/\*.*?\*/"
#: By its suffix, a script's (quoted text, which stays) or else a comment.
_SCRIPTS = {
    **dict.fromkeys((".r", ".bug", ".jags"), rf"({_QUOTED})|#[^\n]*"),
    **dict.fromkeys((".stan", ".c", ".cpp", ".h", ".hpp"), rf"({_QUOTED})|{_C_COMMENT}"),
    # A # in the middle of a line can be code in these.
    **dict.fromkeys((".sh", ".bash", ".jl", ".pl"), r"(\A#!)|^[ \t]*#(?!=)[^\n]*"),
    **dict.fromkeys((".py", ".do", ".ado", ".sas", ".m", ".bat", ".ps1"), r"(\A)"),
}
#: In code that has one of these words, a piece of text may be the name of a module.
LOADERS = frozenset({"import_module", "__import__", "run_module", "-m"})
_WORD = re.compile(r"[\w./\\~-]+")


def read(file: Path) -> bytes:
    return file.read_bytes().replace(b"\r\n", b"\n")


def installed(file: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(file.parts))


def modules(root: Path, folders: list[Path]) -> dict[Path, bytes]:
    """A module or a package, with the modules beside it or in `folders` that it imports."""
    pending, found = [root], {}
    while pending:
        if (file := pending.pop()) in found:
            continue
        found[file] = content = read(file)
        if file.name == "__init__.py":
            pending += file.parent.rglob("*.py")
        if file.suffix == ".py" and not installed(file):
            pending += locate(imports(content), [file.parent, *folders])
    return found


def locate(names: Iterable[str], folders: list[Path]) -> Iterator[Path]:
    """The files in `folders` that importing these dotted names would run."""
    for name in names:
        parts = [part for part in name.split(".") if part]
        for folder in folders if parts and parts[0] != "simstudy" else ():
            for depth in range(1, len(parts) + 1):
                stem = folder.joinpath(*parts[:depth])
                yield from filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py"))


def standard(module: str) -> bool:
    """Whether a module is ours or Python's."""
    package = module.partition(".")[0]
    return package == "simstudy" or (package in sys.stdlib_module_names and package != "__main__")


def find(package: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(package)
    except (ImportError, ValueError):  # one that was made by hand
        return None


def own_packages(names: Iterable[str]) -> Iterator[Path]:
    """The first files of the user's own packages among these, wherever on the path they lie."""
    for package in {name.partition(".")[0] for name in names} - {"__main__", ""}:
        spec = None if standard(package) else find(package)
        if spec and spec.origin and (file := Path(spec.origin)).is_file() and not installed(file):
            yield file


def _tree(content: bytes) -> ast.Module | None:
    try:
        return ast.parse(content)
    except (SyntaxError, ValueError):  # the plugin may never come to import it
        return None


def _nodes(node: ast.AST | None) -> Iterator[ast.AST]:
    """As `ast.walk`, without docstrings."""
    if node is not None and not _idle(node):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _nodes(child)


def _idle(node: Any) -> bool:
    constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return constant or isinstance(node, ast.Pass)


@lru_cache(maxsize=1024)
def imports(content: bytes) -> tuple[str, ...]:
    """The dotted names in a source's import statements, wherever those stand."""
    return tuple(
        f"{getattr(node, 'module', None) or ''}.{alias.name}".lstrip(".")
        for node in _nodes(_tree(content))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    )


@lru_cache(maxsize=1024)
def texts(suffix: str, content: bytes) -> tuple[str, ...]:
    """The text in which a file could name another: a Python file's strings, or a whole script."""
    if suffix != ".py":
        return (_without_comments(suffix, content),)
    nodes = list(_nodes(_tree(content)))
    strings = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    names = {getattr(node, "attr", None) or getattr(node, "id", "") for node in nodes}
    return (*strings, *(names & LOADERS))


def named(pieces: Iterable[str], folders: list[Path]) -> Iterator[Path]:
    """The scripts and modules that text names, as "Rscript fit.R" or `here / "r" / "fit.R"` does.

    A bare suffix, as in f"{name}.R", names every such file.
    """
    pieces = {piece for piece in pieces if "\0" not in piece}
    words = {word for piece in pieces for word in _WORD.findall(piece)}
    if words & LOADERS:
        yield from locate((w for w in words if w.replace(".", "").isidentifier()), folders)
    words = {word for word in words | pieces if len(word) < 250 and "\n" not in word}
    places = {*folders, Path.cwd()}
    scripts = {word for word in words if Path("_" + word).suffix.lower() in _SCRIPTS}
    if scripts:
        inner = {place / word.strip("/") for place in places for word in words - scripts}
        places |= {place.parent for place in folders} | set(filter(os.path.isdir, inner))
    for place in places:
        for word in scripts:
            if word.lower() in _SCRIPTS:
                yield from filter(
                    os.path.isfile, place.glob(f"*{word}") if place in folders else ()
                )
            else:  # f"{here}/fit.R" leaves "/fit.R"
                yield from filter(os.path.isfile, (place / word, place / word.lstrip("/")))
    for place in folders:  # a program without a suffix
        for word in words:
            if os.path.isfile(file := place / word.lstrip("/")) and not file.suffix:
                with file.open("rb") as opened:
                    yield from [file] * (opened.read(2) == b"#!")


def reached(
    imported: Iterable[Path], scripts: Iterable[Path], folders: list[Path]
) -> tuple[dict[Path, bytes], set[Path]]:
    """The files with all that they import or name, and those that a script may read from disk."""
    pending = [(file, False) for file in imported] + [(file, True) for file in scripts]
    found: dict[Path, bytes] = {}
    from_disk: set[Path] = set()
    while pending:
        root, script = pending.pop()
        if (root := Path(os.path.abspath(root))) in (from_disk if script else found):
            continue
        for file, content in modules(root, folders).items():
            if file not in found and not installed(file):
                used = own_packages(imports(content)) if file.suffix == ".py" else ()
                pending += ((other, script) for other in used)
                others = named(texts(file.suffix, content), [file.parent, *folders])
                pending += ((other, True) for other in others)
            found.setdefault(file, content)
            from_disk |= {file} if script else set()
    return found, from_disk


def _without_comments(suffix: str, content: bytes) -> str:
    pattern = _SCRIPTS.get(suffix.lower(), _SCRIPTS[".sh"])
    text = re.sub(pattern, r"\1", content.decode("latin-1"), flags=re.DOTALL | re.MULTILINE)
    return "\n".join(line.rstrip(" \t") for line in text.split("\n") if line.strip(" \t"))


@lru_cache(maxsize=1024)
def code_hash(file: Path, content: bytes) -> str:
    """A hash of what a file does. Nobody edits an installed package, which is slow to parse."""
    if not installed(file):
        if file.suffix == ".py" and (tree := _tree(content)):
            return digest(_outline(tree))
        if file.suffix.lower() in _SCRIPTS or content.startswith(b"#!"):
            return digest(_without_comments(file.suffix, content))
    return hashlib.sha256(content).hexdigest()


def _outline(node: Any) -> Any:
    """As `ast.dump`, without docstrings, and without the empty fields that each Python adds."""
    if isinstance(node, list):
        return [_outline(item) for item in node if not _idle(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = ((name, _outline(value)) for name, value in ast.iter_fields(node) if value is not None)
    return [type(node).__name__, {name: value for name, value in fields if value != []}]
