"""A hash of code that lives in `__main__`: in a script, in a notebook, or typed at a prompt.

Such code reaches a worker as objects and not as a file, so it is hashed as objects: with the
functions, classes and values that it uses, and without the rest of the script.
"""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from simstudy.config.sources import LOADERS
from simstudy.methods.guard import Guarded

_PADDING = {"NOP", "EXTENDED_ARG"}
_BOOKKEEPING = {"__doc__", "__firstlineno__"}


def is_live(item: Any) -> bool:
    """Whether a class or a function has no module from which a worker could import it."""
    name = getattr(item, "__module__", None) or "__main__"
    return name == "__main__" or name not in sys.modules


class LiveCode:
    """Walks from an object to all that it uses."""

    def __init__(self) -> None:
        #: The modules that the code uses, and the text that it holds.
        self.modules: set[str] = set()
        self.texts: set[str] = set()
        self._open: list[int] = []
        self._seen: dict[int, Any] = {}

    def outline(self, value: Any) -> Any:
        """`value` as JSON-like data."""
        if isinstance(value, str):
            self.texts.add(value)
        if value is None or isinstance(value, str | int | float | complex):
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
        name = f"{value.__module__}.{value.__qualname__}"
        if not is_live(value):
            self.modules.add(value.__module__)
            cells = getattr(value, "__closure__", None) if "<locals>" in name else None
            return [name, self._cells(cells)]
        if id(value) in self._seen:
            return name
        self._seen[id(value)] = value
        if isinstance(value, type):
            members = {
                key: member
                for key, member in sorted(vars(value).items())
                if inspect.isfunction(member) or not key.startswith(("__", "_abc_"))
            }
            return [name, self.outline([value.__bases__, members])]
        used = sorted(set(_globals(value.__code__)) & set(value.__globals__) - {"__name__"})
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__]
        parts.append({key: value.__globals__[key] for key in used})
        return [name, self.outline(parts), self._cells(value.__closure__)]

    def _cells(self, cells: Any) -> Any:
        return [self.outline(cell.cell_contents) for cell in cells or () if cell != type(cell)()]

    def _code(self, code: CodeType) -> Any:
        """Its instructions by meaning; their raw arguments shift with lines and docstrings."""
        steps: list[dis.Instruction] = []
        for step in dis.get_instructions(code):
            if step.opname == "STORE_NAME" and step.argval in _BOOKKEEPING:
                steps.pop()
            elif step.opname not in _PADDING:
                steps.append(step)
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
        self.texts |= LOADERS.intersection(code.co_names)
        return outline


def _globals(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals(inner)
