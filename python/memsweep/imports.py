"""The files that a system is made of: its own, and all that they import but installed packages."""

from __future__ import annotations

import ast
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

_INSTALLED = {"site-packages", "dist-packages"}


def own_files(kind: type) -> list[Path]:
    """Imports inside functions count too, so the source is read. What has run adds the rest."""
    roots = [Path(entry).resolve() for entry in sys.path if _is_own(Path(entry))]
    loaded = (
        getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
    )
    pending = [Path(file) for file in loaded if isinstance(file, str) and _is_own(Path(file))]
    # The class itself counts even where it is installed.
    pending += [Path(file) for file in [sys.modules[kind.__module__].__file__] if file]
    found: set[Path] = set()
    while pending:
        file = pending.pop().resolve()
        if file not in found and file.is_file():
            found.add(file)
            pending += filter(_is_own, _imported_by(file, roots))
    return sorted(found)


def _is_own(path: Path) -> bool:
    path = path.resolve()
    others = [Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parent]
    is_hook = path.stem in ("sitecustomize", "usercustomize")
    return not (is_hook or _INSTALLED & set(path.parts) or any(map(path.is_relative_to, others)))


def _imported_by(file: Path, roots: list[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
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
