"""One thread for linear algebra, whose sums would otherwise depend on the number of threads."""

import importlib
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from simstudy.methods.base import Component
from simstudy.methods.identity import parts

_lock = threading.Lock()
_limits = ExitStack()
_callers = 0


@lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


@contextmanager
def one_thread(*methods: Component) -> Iterator[None]:
    """The caller's settings come back when the last of several concurrent calls ends."""
    global _callers
    for part in parts(methods):
        for module in part.preload if isinstance(part, Component) else ():
            importlib.import_module(module)
    with _lock:
        _callers += 1
        _limits.enter_context(_controller(len(sys.modules)).limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limits.close()
