"""Import a user's class or function, from an installed module or from their config folder."""

import dataclasses
import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from simstudy.config.catalog import Catalog
from simstudy.config.seeds import seeded
from simstudy.errors import InputError, one_line, unknown

#: What pip installs for each of our extras.
EXTRAS = {"dask": "distributed", "pymc": "pymc", "sksurv": "scikit-survival"}


def name_of(function: Any) -> str:
    """What to call a function, a partial of one, or a callable object, in labels and messages."""
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def reason(error: BaseException) -> str:
    """Why a user's code stopped, in one line."""
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r})"
    return f"{type(error).__name__}: {one_line(error)}"


def line(function: Any, error: BaseException) -> str:
    """Where an error left a function's own file. On a worker, that file has lost its name."""
    file = getattr(getattr(function, "__code__", None), "co_filename", "")
    frames = traceback.walk_tb(error.__traceback__)
    lines = [number for frame, number in frames if frame.f_code.co_filename == file]
    name = "" if file.startswith("<") else f" of {Path(file).name}"
    return f" (line {lines[-1]}{name})" if lines else ""


def require(module: str, extra: str, where: str) -> None:
    """Stop if `module` is missing. `extra` is one of ours, or else what pip calls the package."""
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        what = f"the {extra!r} extra" if extra in EXTRAS else f"the package {extra}"
        command = f"pip install {EXTRAS.get(extra, extra)}"
        raise InputError(f"{where} needs {what}; install it with: {command}")


def plugin_folders(catalog: Catalog) -> list[Path]:
    return [catalog.folder, catalog.folder / "method"] if catalog.folder else []


def plugin_modules(catalog: Catalog) -> list[ModuleType]:
    """The modules that were imported from the user's config folder."""
    return [
        sys.modules[name] for name in _plugins.modules if catalog.folder and name in sys.modules
    ]


@dataclasses.dataclass
class _Plugins:
    """The config folder whose modules are loaded, and their source at that time."""

    folders: list[str] = dataclasses.field(default_factory=list)
    modules: dict[str, tuple[Path, bytes]] = dataclasses.field(default_factory=dict)


_plugins = _Plugins()


def _import(catalog: Catalog, module: str) -> ModuleType:
    folders = [str(folder) for folder in plugin_folders(catalog)]
    if not folders or module.startswith("simstudy."):
        return importlib.import_module(module)
    # A notebook may have edited a plugin, or moved to another folder, since the last call.
    edited = any(not p.is_file() or p.read_bytes() != text for p, text in _plugins.modules.values())
    if edited or folders != _plugins.folders:
        for name in _plugins.modules:
            sys.modules.pop(name, None)
        sys.path[:] = [path for path in sys.path if path not in _plugins.folders] + folders
        _plugins.folders, _plugins.modules = folders, {}
    importlib.invalidate_caches()
    before = set(sys.modules)
    # Cached bytecode is dated to the second, which would hide a quick edit.
    caching, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(module)
    finally:
        sys.dont_write_bytecode = caching
        for name in set(sys.modules) - before:
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            roots = (Path(folder, name.partition(".")[0]) for folder in folders)
            if any(file == root.with_suffix(".py") or root in file.parents for root in roots):
                _plugins.modules[name] = file, file.read_bytes()


def load_module(catalog: Catalog, module: str, where: str) -> ModuleType:
    try:
        with nullcontext() if module.startswith("simstudy.") else seeded("global", "import"):
            return _import(catalog, module)
    except (Exception, SystemExit) as error:  # a user's module can fail in any way
        absent = (error.name or "").split(".")[0] if isinstance(error, ModuleNotFoundError) else ""
        if absent in EXTRAS:
            require(absent, absent, where)
        raise InputError(f"{where}: cannot import {module} ({reason(error)})") from error


def load(catalog: Catalog, target: Any, where: str) -> Callable[..., Any]:
    """Import `module.name`, a class or a function. An InputError starts with `where`."""
    if not isinstance(target, str) or "." not in target:
        raise InputError(f"{where} needs `module.Class` or `module.function`, not {target!r}")
    module, _, name = target.rpartition(".")
    loaded = load_module(catalog, module, where)
    if callable(found := getattr(loaded, name, None)):
        return found
    for folder in plugin_folders(catalog):
        if (file := folder / f"{module}.py").is_file() and module not in _plugins.modules:
            raise InputError(f"{where}: another module is called {module}; rename {file}")
    names = [key for key, _ in inspect.getmembers(loaded, callable) if not key.startswith("__")]
    raise unknown("class" if name[:1].isupper() else "function", name, names, where)
