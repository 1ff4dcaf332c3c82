"""What a bridge keeps in `state` beside the maker's own files."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from memsweep import System


def load(file: Path, default: Any) -> Any:
    return json.loads(file.read_text(encoding="utf-8")) if file.exists() else default


def save(file: Path, value: Any) -> None:
    file.write_text(json.dumps(value), encoding="utf-8")


def vector_size(system: System) -> int:
    """The embedding model's dimensions, which cost one call for each memory."""
    file = system.state / "vector-size.json"
    if not file.exists():
        save(file, len(system.proxy.embed(["size"])[0]))
    return int(load(file, None))


class Origins:
    """The sessions that made or changed each item, for systems that keep no session id."""

    def __init__(self, state: Path) -> None:
        self._file = state / "origins.json"
        self._sessions: dict[str, list[int]] = load(self._file, {})

    def record(self, items: Iterable[str], session: int) -> None:
        for item in items:
            sessions = self._sessions.setdefault(item, [])
            if session not in sessions:
                sessions.append(session)

    def of(self, item: str) -> list[int]:
        return self._sessions.get(item, [])

    def save(self) -> None:
        save(self._file, self._sessions)
