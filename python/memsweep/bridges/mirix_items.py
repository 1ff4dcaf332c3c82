"""What MIRIX holds, read from its database, and which sessions each item came from."""

import sqlite3
from contextlib import closing
from pathlib import Path

from memsweep import Hit

from .kept import Origins

# The columns of each table that say something.
_TABLES = {
    "episodic_memory": ("occurred_at", "summary", "details"),
    "semantic_memory": ("name", "summary", "details"),
    "procedural_memory": ("summary", "steps"),
    "resource_memory": ("title", "summary", "content"),
    "knowledge_vault": ("caption", "secret_value"),
}

Texts = dict[str, dict[str, str]]
"""By kind of memory, then by id."""


class Items:
    def __init__(self, state: Path, database: Path) -> None:
        self._database = database
        self.origins = Origins(state)

    def texts(self) -> Texts:
        texts: Texts = {}
        with closing(sqlite3.connect(self._database)) as database:
            for table, columns in _TABLES.items():
                rows = database.execute(f"SELECT id, {', '.join(columns)} FROM {table}")
                texts[table] = {row[0]: "\n".join(map(str, filter(None, row[1:]))) for row in rows}
            # Core memory is one text that every session edits, so each line counts on its own.
            blocks = database.execute("SELECT value FROM block WHERE label = 'human'")
            lines = [line.strip() for (block,) in blocks for line in block.splitlines()]
            texts["core"] = {line: line for line in lines if line}
        return texts

    def record_changes(self, before: Texts, session: int) -> None:
        for kind, now in self.texts().items():
            changed = [item for item, text in now.items() if before[kind].get(item) != text]
            # It updates by deleting and inserting, and does not say which took whose place.
            new = [item for item in changed if item not in before[kind]]
            gone = before[kind].keys() - now.keys()
            for earlier in sorted({source for item in gone for source in self.origins.of(item)}):
                self.origins.record(new, earlier)
            self.origins.record(changed, session)

    def hits(self) -> dict[str, Hit]:
        return {
            item: Hit(text, self.origins.of(item))
            for texts in self.texts().values()
            for item, text in texts.items()
        }
