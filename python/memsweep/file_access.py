"""Logs the files and packages that a Python process uses, so that a change to one is noticed.

A child gets this file as its `sitecustomize`, which also covers the Python processes that it
starts. So it imports nothing of the package, and runs on Python 3.8.
"""

# It starts with every process and runs at every `open`, where `pathlib` would be too slow.
# ruff: noqa: PTH100, PTH110, PTH113, PTH116, PTH118, PTH119, PTH120, PTH206

from __future__ import annotations

import os
import sys

_STDLIB = os.path.dirname(os.__file__) + os.sep
_INSTALLED = ("site-packages", "dist-packages")
_MODULE_SUFFIXES = (".py", ".so", ".pyd")
# The standard library looks for `org`, which is Jython's.
_STANDARD = {*getattr(sys, "stdlib_module_names", ()), "org", "sitecustomize", "usercustomize"}


def is_installed(path: str) -> bool:
    return any(folder in path.split(os.sep) for folder in _INSTALLED)


def is_standard(path: str) -> bool:
    return path.startswith(_STDLIB) and not is_installed(path)


def _package_of(path: str) -> str | None:
    """The top-level package or module that a file is part of."""
    parts = path.split(os.sep)
    for at in reversed(range(len(parts) - 1)):
        if parts[at] in _INSTALLED:
            return os.sep.join(parts[: at + 2])
    if not path.endswith(_MODULE_SUFFIXES):
        return None
    top = path
    while os.path.isfile(os.path.join(parent := os.path.dirname(top), "__init__.py")):
        if parent == top or parent in sys.path:
            break
        top = parent
    return top if top != path or parent in sys.path else None


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        about = os.stat(path)
    except (OSError, ValueError):
        return None
    return about.st_mtime_ns, about.st_size


def _database_stamp(path: str) -> object:
    # A reader makes an empty write-ahead log.
    log = _stamp(f"{path}-wal")
    return _stamp(path), log if log and log[1] else None


def check_databases() -> None:
    """Has each of this process's logs note the databases that were written."""
    for finder in sys.meta_path:
        # By name, since a child's log comes from a copy of this module that it loads at start-up.
        if type(finder).__name__ == AccessLog.__name__:
            finder.check_databases()  # type: ignore[attr-defined]


class AccessLog:
    """Appends each use to a file once, as a line of fields between tabs."""

    def __init__(self, file: str, ignored: str) -> None:
        self.file = file
        self._ignored: tuple[str, ...] = (file, "/proc/", "/sys/", "/dev/", ignored + os.sep)
        self._lines: set[tuple[str, ...]] = set()
        self._read: dict[str, tuple[int, int] | None] = {}
        self._written: set[str] = set()
        self._databases: dict[str, object] = {}

    def start(self) -> None:
        sys.addaudithook(self._on_event)
        sys.meta_path.append(self)

    def ignore(self, prefix: str) -> None:
        if prefix not in self._ignored:
            self._ignored += (prefix,)

    def changed_file(self) -> str | None:
        """A file that someone else has changed since this process read it."""
        read = (item for item in list(self._read.items()) if item[0] not in self._written)
        return next((path for path, stamp in read if _stamp(path) != stamp), None)

    def check_databases(self) -> None:
        """SQLite's writes raise no audit event, so they are found by the files' times."""
        for path, stamp in list(self._databases.items()):
            if _database_stamp(path) != stamp:
                self._write(path)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """As the last finder, it hears of imports that fail. Installing one is a change too."""
        if path is None and name not in _STANDARD:
            self._log("missing", name)

    def read(self, path: str) -> None:
        folder, name = os.path.split(path)
        if os.path.basename(folder) == "__pycache__":
            path = os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")
        # Whatever lists the installed packages reads the metadata of them all.
        is_metadata = ".dist-info" in path or ".egg-info" in path
        if path in self._read or is_metadata or is_standard(path) or path.startswith(self._ignored):
            return
        self._read[path] = _stamp(path)
        package = _package_of(path)
        if package:
            self._log("package", os.path.basename(package).partition(".")[0], package)
        if not (is_installed(path) and path.endswith(_MODULE_SUFFIXES)):
            self._log("read", path)

    def _write(self, path: str) -> None:
        if not (path.startswith(self._ignored) or "__pycache__" in path):
            self._written.add(path)
            self._log("write" if os.path.exists(path) else "create", path)

    def _connect(self, path: str) -> None:
        if os.path.isfile(path) and not (path.startswith(self._ignored) or is_standard(path)):
            self._databases.setdefault(path, _database_stamp(path))
            self._log("database", path)

    def _on_event(self, event: str, arguments: tuple[object, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            writes = isinstance(flags, int) and flags & (os.O_WRONLY | os.O_RDWR)
            note = self._write if writes else self.read
        elif event == "os.rename":
            path, note = arguments[1], self._write
        elif event == "sqlite3.connect":
            name = arguments[0]
            is_uri = isinstance(name, str) and name.startswith("file:")
            path = str(name)[len("file:") :].partition("?")[0] if is_uri else name
            note = self._connect
        elif event == "import":
            # It names a file only for an extension module, which no `open` reads.
            path, note = arguments[1], self.read
        else:
            return
        if isinstance(path, (str, bytes, os.PathLike)):
            try:
                note(os.path.abspath(os.fsdecode(path)))
            except (OSError, ValueError):
                # An error here would become the error of the system's own call.
                return

    def _log(self, *fields: str) -> None:
        if fields in self._lines or any("\n" in field or "\t" in field for field in fields):
            return
        self._lines.add(fields)
        try:
            descriptor = os.open(self.file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError:
            # The log goes with its child, which a process that it started may outlive.
            return
        try:
            os.write(descriptor, os.fsencode("\t".join(fields) + "\n"))
        finally:
            os.close(descriptor)


def _run_shadowed_sitecustomize() -> None:
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    others = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    _run_shadowed_sitecustomize()
    if _file := os.environ.get("MEMSWEEP_ACCESS_LOG"):
        AccessLog(_file, ignored=os.path.dirname(_file)).start()
