"""The files that a system is made of: its own, and all that they import but installed packages."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .file_access import is_installed


def own_files(kind: type) -> list[Path]:
    """Imports inside functions count too, so the source is read. What has run adds the rest."""
    roots = [Path(entry).resolve() for entry in sys.path if is_own(Path(entry))]
    loaded = (
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    )
    pending = [Path(file) for file in loaded if isinstance(file, str) and is_own(Path(file))]
    # The class itself counts even where it is installed.
    pending += [Path(file) for file in [sys.modules[kind.__module__].__file__] if file]
    found: set[Path] = set()
    while pending:
        file = pending.pop().resolve()
        if file not in found and file.is_file():
            found.add(file)
            pending += filter(is_own, _imported_by(file, roots))
    return sorted(found)


def imported_packages(files: Iterable[Path]) -> set[str]:
    """The top-level names that these files import, short of the standard library."""
    names: set[str] = set()
    for node in (node for file in files for node in _nodes(file)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"memsweep"}


def locate(names: Iterable[str]) -> dict[str, str]:
    """The folder or file that each top-level name would be imported from. Nothing is imported."""
    places = {}
    for name in set(names) - sys.stdlib_module_names:
        try:
            spec = importlib.util.find_spec(name)
        except (ImportError, ValueError):
            continue
        if spec and (place := next(iter(spec.submodule_search_locations or ()), spec.origin)):
            places[name] = place
    return places


def import_installed(names: Iterable[str]) -> None:
    """Imports those that are installed packages and can be imported here."""
    for name, place in locate(names).items():
        if is_installed(place):
            with suppress(Exception):
                importlib.import_module(name)


def is_own(path: Path) -> bool:
    path = path.resolve()
    others = [Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parent]
    is_hook = path.stem in ("sitecustomize", "usercustomize")
    return not (is_hook or is_installed(str(path)) or any(map(path.is_relative_to, others)))


def _nodes(file: Path) -> Iterable[ast.AST]:
    try:
        return ast.walk(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError):
        return ()


def _imported_by(file: Path, roots: list[Path]) -> Iterator[Path]:
    for node in _nodes(file):
        if isinstance(node, ast.Import):
            bases, names = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            bases = list(file.parents)[node.level - 1 : node.level] if node.level else roots
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
        else:
            continue
        for base in bases:
            for name in names:
                path = base
                for part in filter(None, name.split(".")):
                    path /= part
                    yield from (path / "__init__.py", path.with_name(f"{part}.py"))
