"""An outline of a user's function, or of a class from a script, a notebook or a prompt.

Such code reaches a worker as objects and not as a file, so it is hashed as objects: with the
functions, classes and values that it uses, and without the rest of its file or that file's name.
"""

import dis
import hashlib
import inspect
import os
import random
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from simstudy.config import sources
from simstudy.identifiers import identifier
from simstudy.methods.guard import Guarded

#: Whether a call has a PUSH_NULL, or a LOAD_METHOD, depends on the imports of its file or cell.
_PADDING = {"NOP", "EXTENDED_ARG", "PUSH_NULL"}
_BOOKKEEPING = {"__doc__", "__firstlineno__"}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_WHEREABOUTS = {"__name__", "__file__"}
#: Python 3.13 joins two instructions on local variables where they share a line.
_PARTS = re.compile(r"(?:LOAD|STORE)_FAST")


def is_live(item: Any) -> bool:
    """Whether a class or a function has no module from which a worker could import it."""
    name = getattr(item, "__module__", None) or "__main__"
    return name == "__main__" or name not in sys.modules


def is_own(module: str | None) -> bool:
    """Whether a module is the user's: not ours, not Python's, and not an installed package."""
    if module is None or module == "__main__" or module not in sys.modules:
        return True
    found = vars(sys.modules[module])
    place = found.get("__file__") or next(iter(found.get("__path__", ())), None)
    return bool(place and not sources.standard(module) and not sources.installed(Path(place)))


def home(definition: Any) -> str:
    """The module of a class, or that of a function's code, which `functools.wraps` conceals."""
    named = getattr(definition, "__globals__", {}).get("__name__")
    return named or definition.__module__ or "__main__"


def library_name(value: Any) -> tuple[str, str] | None:
    """The module and the name of an object that a library holds, such as scipy.stats.norm."""
    module = type(value).__module__
    if module in ("builtins", "numpy") or is_own(module):
        return None
    held = vars(sys.modules[module]).items()
    return next(((module, name) for name, item in held if item is value), None)


class LiveCode:
    """Walks from an object to all that it uses."""

    def __init__(self) -> None:
        #: The modules that the code uses, and the text that it holds.
        self.modules: set[str] = set()
        self.texts: set[str] = set()
        #: The user's modules from which something was outlined.
        self.own: set[str] = set()
        #: The names of the random generators that the code reads from outside itself.
        self.generators: set[str] = set()
        self._homes: list[Path] = []
        self._open: list[int] = []
        self._seen: dict[int, Any] = {}

    def outline(self, value: Any) -> Any:
        """`value` as JSON-like data."""
        if isinstance(value, str | Path):
            self.texts.add(text := str(value))
            # A path that is built from `__file__` moves with the user's project.
            near = [at for at in self._homes if f"{text}{os.sep}".startswith(f"{at}{os.sep}")]
            return repr(os.path.relpath(text, near[-1]) if near else text)
        if value is None or isinstance(value, int | float | complex):
            return repr(value)
        if id(value) in self._open:
            return "itself"
        self._open.append(id(value))
        try:
            return self._compound(value)
        finally:
            self._open.pop()

    def _compound(self, value: Any) -> Any:
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, self.outline(value.tobytes())]
        pd = sys.modules.get("pandas")  # which most workers never import
        if pd and isinstance(value, pd.DataFrame | pd.Series):  # its pickle changes as it is read
            frame = pd.DataFrame(value)
            columns = [[key, str(c.dtype), c.to_numpy()] for key, c in frame.items()]
            return self.outline([frame.index.to_numpy(), columns])
        if type(value) in (list, tuple):
            return [type(value).__name__, *map(self.outline, value)]
        if isinstance(value, set | frozenset):
            return sorted(map(self.outline, sorted(value, key=repr)), key=repr)
        if type(value) is dict:
            return [self.outline(item) for item in list(value.items())]
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, CodeType):
            return self._code(value)
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if name := library_name(value):
            self.modules.add(name[0])
            return name[1]
        if isinstance(value, Guarded):
            return self.outline(value.method)
        if isinstance(value, property):
            return self.outline(value.fget)
        if isinstance(value, cached_property):
            return self.outline(value.func)
        if inspect.getattr_static(value, "__wrapped__", None):  # a static method, a cache, a kernel
            return self.outline(value.__wrapped__)
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # nor can it be sent to a worker, which is reported then
            return self.outline(type(value))
        steps = [recipe] if isinstance(recipe, str) else recipe
        return self.outline([list(step) if isinstance(step, Iterator) else step for step in steps])

    def _definition(self, value: Any) -> Any:
        name = value.__qualname__
        if not is_own(module := home(value)):
            self.modules.add(module)
            if wrapped := vars(value).get("__wrapped__"):  # a library's decorator
                return [module, self.outline(wrapped)]
            cells = _cells(value) if "<locals>" in name else {}
            return [identifier(value), self.outline(cells)]
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        self.own.add(module)
        if isinstance(value, type):
            members = {
                key: member
                for key, member in sorted(vars(value).items())
                if inspect.isfunction(member) or not key.startswith(("__", "_abc_"))
            }
            return [name, self.outline([value.__bases__, members])]
        if file := value.__globals__.get("__file__"):
            self._homes.append(Path(file).absolute().parent)
        used = sorted(set(_globals(value.__code__)) & set(value.__globals__) - _WHEREABOUTS)
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__]
        read = {key: value.__globals__[key] for key in used}
        names = {name for code in _nested(value.__code__) for name in code.co_names}
        parts += [read, [self._attributes(item, names) for item in (read | _cells(value)).values()]]
        for key, item in (read | _cells(value)).items():
            if isinstance(item, _GENERATORS) and not library_name(item):
                self.generators.add(key)
        attributes = {key: item for key, item in vars(value).items() if key in names}
        return [name, self.outline([*parts, _cells(value), attributes])]

    def _attributes(self, value: Any, names: set[str]) -> dict[str, Any]:
        """What code may read of a user's module, which a script can have changed since import."""
        if not isinstance(value, ModuleType) or not is_own(value.__name__):
            return {}
        self.own.add(value.__name__)
        return {
            key: [item, self._attributes(item, names - {key})]
            for key, item in sorted(vars(value).items())
            if key in names and not key.startswith("__")
        }

    def _code(self, code: CodeType) -> Any:
        """Its instructions by meaning; their raw arguments shift with lines and docstrings."""
        steps: list[dis.Instruction] = []
        for step in dis.get_instructions(code):
            if step.opname == "STORE_NAME" and step.argval in _BOOKKEEPING:
                steps.pop()
            elif step.opname not in _PADDING:
                steps.append(step)
        steps = [part for step in steps for part in _parts(step)]
        offsets = [step.offset for step in steps]
        outline: list[Any] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
        for step in steps:
            argument = step.argval
            if step.opcode in dis.hasjrel:
                argument = int(np.searchsorted(offsets, argument))
            elif step.opcode in dis.hasconst:
                argument = code.co_consts[step.arg or 0]
            elif step.opname == "IMPORT_NAME":
                self.modules.add(argument)
            constant = step.opcode in dis.hasconst
            outline.append([step.opname, self.outline(argument) if constant else repr(argument)])
        self.texts |= sources.LOADERS.intersection(code.co_names)
        return outline


def _cells(function: Any) -> dict[str, Any]:
    if not (cells := getattr(function, "__closure__", None)):
        return {}
    found = {}
    for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
        with suppress(ValueError):  # it is still empty
            found[name] = cell.cell_contents
    return found


def _parts(step: dis.Instruction) -> list[dis.Instruction]:
    if len(names := _PARTS.findall(step.opname)) == 2:
        return [step._replace(opname=n, argval=v) for n, v in zip(names, step.argval, strict=True)]
    return [step._replace(opname=names[0] if names else step.opname.replace("_METHOD", "_ATTR"))]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _nested(inner)


def _globals(code: CodeType) -> Iterator[str]:
    for inner in _nested(code):
        steps = dis.get_instructions(inner)
        yield from (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
