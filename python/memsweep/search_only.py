"""Catches `add` using what its class says that only questions need.

A change to that keeps the memory, which would then be stale. Values that were copied earlier, such
as constants, cannot be caught.
"""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from .system import System


def declared(names: object) -> list[str]:
    if isinstance(names, str):
        return [names]
    return [str(name) for name in names] if isinstance(names, (list, tuple, set)) else []


def sources(kind: type[System]) -> list[Path]:
    folder = Path(inspect.getfile(kind)).resolve().parent
    return [folder / name for name in declared(kind.search_sources)]


@contextmanager
def forbidden(system: System) -> Iterator[None]:
    kind: type = type(system)
    options, names = system.options, declared(system.search_options)
    originals = {function: function.__code__ for function in _functions(kind)}
    system.options = _Options(options, names) if names else options
    for function in originals:
        function.__code__ = _refuse.__code__
    try:
        yield
    finally:
        system.options = options
        for function, code in originals.items():
            function.__code__ = code


class _Options(dict[str, Any]):
    def __init__(self, options: Mapping[str, Any], search_options: list[str]) -> None:
        super().__init__(options)
        self._search_options = search_options

    def __missing__(self, key: str) -> Any:
        if key in self._search_options:
            raise RuntimeError(f"`add` reads `{key}`, so take that out of `search_options`")
        raise KeyError(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self or key in self._search_options else default


def _refuse(*_: object, **__: object) -> None:
    # This runs as the function that it replaces, and so has that one's globals.
    file = globals()["__file__"]
    raise RuntimeError(f"`add` calls into {file}, so take that out of `search_sources`")


@cache
def _functions(kind: type) -> list[FunctionType]:
    """Those of the search sources, but for the class's own file and for closures."""
    files = set(sources(kind)) - {Path(inspect.getfile(kind)).resolve()}
    found = []
    for module in list(sys.modules.values()) if files else []:
        names = getattr(module, "__dict__", {})
        if isinstance(file := names.get("__file__"), str) and Path(file).resolve() in files:
            classes = [vars(it).values() for it in names.values() if isinstance(it, type)]
            members = [it for group in [names.values(), *classes] for it in group]
            functions = [it for it in members if isinstance(it, FunctionType)]
            found += [it for it in functions if it.__globals__ is names and not it.__closure__]
    return found
