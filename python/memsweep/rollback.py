"""Undoes what a question changes in a system's objects, so that the next finds them as opened.

Every list, dict, set and attribute that the system can reach is saved once, by reference. After a
question they are compared, and the system's own are put back. A library's objects may go with
native state or a thread, so a change to those is only reported.
"""

import io
import os
import sys
import time
import zlib
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from operator import is_
from pathlib import Path
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from .file_access import is_installed, is_standard

_ATOMS = {type(None), bool, int, float, complex, str, bytes}
# Clients and models, which hold no memory, and whose pools and caches change with every call.
_STATELESS = (
    *("aiohttp.", "anthropic.", "httpcore", "httpx", "openai.", "requests.", "urllib3."),
    *("sentence_transformers.", "tiktoken.", "tokenizers.", "torch.nn.", "transformers."),
)
# The standard library's plain holders of data. The rest of it is locks, paths and the like.
_HOLDERS = {
    *("ChainMap", "Namespace", "SimpleNamespace", "UserDict", "UserList"),
    *("LifoQueue", "PriorityQueue", "Queue"),
}
_PACKAGE = str(Path(__file__).parent)
# A question that takes longer than this has loaded something that is worth keeping.
_SLOW_LOAD_SECONDS = 0.1
_MAX_COMPARE_SECONDS = 0.25


class _Plain:
    """Of the size that an object has when it holds no native data."""


@dataclass
class _Saved:
    """A container, or a class's attributes, and what it held."""

    target: Any
    views: list[Collection[Any]]
    items: list[list[Any]]
    is_own: bool

    def has_changed(self) -> bool:
        pairs = zip(self.views, self.items, strict=True)
        return any(len(now) != len(was) or not all(map(is_, now, was)) for now, was in pairs)

    def filled(self) -> list[Any] | None:
        """The values that unset attributes were given. `None` if anything else has changed."""
        if len(self.views) == 1 or not self.items[0]:
            return None if self.items[0] else []
        was, now = (dict(zip(*pair, strict=True)) for pair in (self.items, self.views))
        changed = [key for key in now if key not in was or now[key] is not was[key]]
        unset = all(was.get(key) is None or was[key] is False for key in changed)
        return [now[key] for key in changed] if unset and was.keys() <= now.keys() else None

    def restore(self) -> None:
        target = self.target
        if len(self.views) == 1:
            target.clear()
            (target.update if isinstance(target, set) else target.extend)(self.items[0])
            return
        was, now = (dict(zip(*pair, strict=True)) for pair in (self.items, self.views))
        if isinstance(target, type):
            for name in now.keys() - was.keys():
                delattr(target, name)
            for name in (name for name in was if now.get(name) is not was[name]):
                setattr(target, name, was[name])
            return
        # An import binds a submodule to its package only once.
        was.update({k: v for k, v in now.items() if k not in was and type(v) is ModuleType})
        if list(was) != list(now)[: len(was)]:
            target.clear()
        for key in now.keys() - was.keys():
            target.pop(key, None)
        for key, value in was.items():
            target[key] = value


class _Checkpoint:
    """All that can be reached from a system and, optionally, from its own modules."""

    def __init__(self, system: object, with_globals: bool) -> None:
        self.saved: list[_Saved] = []
        # For what can be compared and not put back: how to read it, its value, and if it is own.
        self.checksums: list[tuple[Callable[[], object], object, bool]] = []
        self.has_opaque = False
        self.module_count = len(sys.modules)
        self._own = _own_modules(type(system))
        self._with_globals = with_globals
        roots = [system, *([*self._own.values(), vars(os.environ)] if with_globals else ())]
        # By id, each with a reference that keeps the id its own.
        self._seen: dict[int, object] = {}
        # Own objects first, so that one which a library also holds counts as own.
        pending = deque((root, True) for root in roots)
        while pending:
            value, is_own = pending.pop()
            if type(value) not in _ATOMS and id(value) not in self._seen:
                self._seen[id(value)] = value
                children, is_own = self._visit(value, is_own)
                if not _ATOMS.issuperset(map(type, children)):
                    add = pending.extend if is_own else pending.extendleft
                    add((child, is_own) for child in children)
        self._views = [view for saved in self.saved for view in saved.views]
        self._lengths = list(map(len, self._views))
        self._items = [items for saved in self.saved for items in saved.items]

    def changed(self) -> list[_Saved]:
        now, was = chain.from_iterable(self._views), chain.from_iterable(self._items)
        if list(map(len, self._views)) == self._lengths and all(map(is_, now, was)):
            return []
        return [saved for saved in self.saved if saved.has_changed()]

    def _visit(self, value: Any, is_own: bool) -> tuple[list[Any], bool]:
        """Saves what it holds. Gives the objects that it refers to, and whether they are own."""
        kind = type(value)
        if issubclass(kind, ModuleType | type | FunctionType):
            return self._visit_code(value), True
        if kind is MethodType:
            return [value.__self__], is_own
        module = str(kind.__module__)
        is_container = issubclass(kind, dict | list | set | deque | tuple | frozenset)
        is_library = module not in self._own
        is_stdlib = is_library and module.partition(".")[0] in sys.stdlib_module_names
        if f"{module}.".startswith(_STATELESS):
            return [], False
        is_own = not is_library or (is_own and (is_stdlib or module.startswith("memsweep.")))
        if is_container:
            children = self._save(value, is_own)
        elif self._checksum_native(value):
            return [], is_own
        elif is_stdlib and kind.__name__ not in _HOLDERS:
            is_cursor = issubclass(kind, Iterator) and not issubclass(kind, io.IOBase)
            is_cache = hasattr(kind, "cache_clear") and value.__module__ in self._own
            self.has_opaque |= is_cursor or is_cache or kind.__name__ in ("Popen", "SimpleQueue")
            return [], is_own
        else:
            children = []
        if module == "builtins":
            return children, is_own
        members = (member for base in kind.__mro__ for member in vars(base).values())
        slots = [] if is_stdlib else [it for it in members if type(it) is MemberDescriptorType]
        is_native = kind.__basicsize__ > _Plain.__basicsize__ + 8 * len(slots)
        self.has_opaque |= is_native and not (is_container or is_stdlib)
        if slots:
            children += self._watch(lambda: _present(slots, lambda it: it.__get__(value)), is_own)
        with suppress(AttributeError):
            children.append(object.__getattribute__(value, "__dict__"))
        return [*children, kind], is_own

    def _visit_code(self, value: Any) -> list[Any]:
        is_module = issubclass(type(value), ModuleType)
        if is_module:
            is_own = any(value is module for module in self._own.values())
        else:
            is_own = value.__module__ in self._own
        if not (is_own and self._with_globals):
            return []
        if isinstance(value, FunctionType):
            cells = value.__closure__ or ()
            held = self._watch(lambda: _present(cells, lambda it: it.cell_contents), True)
            return [value.__defaults__, value.__kwdefaults__, vars(value), *held]
        attributes = vars(value)
        self._save(attributes if is_module else value, True)
        self._seen[id(attributes)] = attributes
        public = (item for name, item in attributes.items() if not name.endswith("__"))
        return [*public, *(() if is_module else value.__bases__)]

    def _save(self, target: Any, is_own: bool) -> list[Any]:
        views: list[Collection[Any]] = [target]
        if isinstance(target, type):
            views = [vars(target).keys(), vars(target).values()]
        elif isinstance(target, OrderedDict):
            views = [OrderedDict.keys(target), OrderedDict.values(target)]
        elif isinstance(target, dict):
            views = [dict.keys(target), dict.values(target)]
        items = [list(view) for view in views]
        if not isinstance(target, tuple | frozenset):
            self.saved.append(_Saved(target, views, items, is_own))
        return list(chain.from_iterable(items))

    def _watch(self, read: Callable[[], list[Any]], is_own: bool) -> list[Any]:
        held = read()
        if held:
            # The default keeps the objects alive, so that no other takes their ids.
            def ids(_held: list[Any] = held) -> list[int]:
                return list(map(id, read()))

            self.checksums.append((ids, ids(), is_own))
        return list(held)

    def _checksum_native(self, value: Any) -> bool:
        """Whether it is an array or a database, whose content is then watched."""
        read: Callable[[], object]
        if issubclass(type(value), getattr(sys.modules.get("sqlite3"), "Connection", ())):

            def read() -> object:
                return value.total_changes
        else:

            def read() -> object:
                with memoryview(value) as view:
                    if view.readonly:
                        return None
                    return zlib.crc32(view if view.c_contiguous else view.tobytes())

        try:
            self.checksums.append((read, read(), True))
        except Exception:
            return False
        return True


def _present(holders: Collection[Any], read: Callable[[Any], object]) -> list[Any]:
    values = []
    for holder in holders:
        with suppress(AttributeError, ValueError):
            values.append(read(holder))
    return values


def _own_modules(kind: type) -> dict[str, ModuleType]:
    """Those that are not installed, and the package of the system's class even if it is."""
    package = kind.__module__.partition(".")[0]

    def is_own(name: str, module: ModuleType) -> bool:
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or file.startswith(_PACKAGE) or name == "sitecustomize":
            return False
        return name.partition(".")[0] == package or not (is_installed(file) or is_standard(file))

    return {name: module for name, module in list(sys.modules.items()) if is_own(name, module)}


class Rollback:
    """Keeps one open memory as it was. A server's memories share their modules, so there a change
    is only looked for in the system's own objects, and is never undone."""

    def __init__(self, system: object, is_shared: bool) -> None:
        self._system, self._is_shared = system, is_shared
        self._may_restore = not is_shared
        self._may_load = True
        self._kept_flags = False
        self._checkpoint = self._save()

    def settle(self, seconds: float) -> bool | None:
        """Call it after a question that took so long. Says whether the memory is left changed, or
        `None` if that cannot be told."""
        try:
            return self._settle(self._checkpoint, seconds) if self._checkpoint else None
        except Exception:
            # As when a thread of the system's changes a dict meanwhile.
            return True

    def _settle(self, checkpoint: _Checkpoint, seconds: float) -> bool | None:
        began = time.process_time()
        changed = checkpoint.changed()
        differing = [is_own for read, was, is_own in checkpoint.checksums if read() != was]
        if time.process_time() - began > _MAX_COMPARE_SECONDS:
            self._checkpoint = None
        is_unsure = checkpoint.has_opaque or not all(saved.is_own for saved in changed)
        if any(differing):
            return True
        if self._may_load and not differing and (loaded := _lazily_loaded(changed, seconds)):
            # If it was more than that, it changes again, and that question is put to a new process.
            self._may_load = self._may_restore = False
            self._checkpoint = self._save()
            # A flag alone may as well mean that the system now behaves in another way.
            self._kept_flags = _ATOMS.issuperset(map(type, loaded))
            is_sure = self._checkpoint and not (self._checkpoint.has_opaque or self._kept_flags)
            return False if is_sure else None
        if any(saved.is_own for saved in changed):
            if is_unsure or differing or not self._may_restore:
                return True
            for saved in changed:
                saved.restore()
        if self._checkpoint and len(sys.modules) != checkpoint.module_count:
            self._checkpoint = self._save()
        return None if is_unsure or differing or self._kept_flags else False

    def _save(self) -> _Checkpoint | None:
        try:
            return _Checkpoint(self._system, with_globals=not self._is_shared)
        except Exception:
            # An object that cannot be looked into only means that a change cannot be ruled out.
            return None


def _lazily_loaded(changed: list[_Saved], seconds: float) -> list[Any]:
    """The new values, if a question only set what was unset, as in loading a model on first use."""
    fills = [saved.filled() for saved in changed]
    values = [value for fill in fills for value in fill or () if type(value) is not str]
    modules = {type(value).__module__ for value in values} - {"builtins", "memsweep.system"}
    is_costly = seconds > _SLOW_LOAD_SECONDS or any(map(_is_library, modules))
    return values if is_costly and None not in fills else []


def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return not isinstance(file, str) or is_installed(file) or is_standard(file)
