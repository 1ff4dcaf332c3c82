"""OpenClaw with Mem0's plugin, in its open-source mode."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import ClassVar

from memsweep import Hit, Query, Session

from ..hits import from_sessions
from ..kept import Origins, vector_size
from .agent import Config
from .node import package
from .plugin import Plugin

_USER = "user"


class OpenClawMem0(Plugin):
    provenance = True

    id = "openclaw-mem0"
    slots: ClassVar = {"memory": id}
    message_chars = 2000
    batch_messages = 20
    recalled = r"openclaw-mem0: registered \(mode: open-source"

    def open(self) -> None:
        super().open()
        self._origins = Origins(self.state)
        self._vectors = self.state / "vectors.db"

    def entry(self) -> Path:
        return self.folder() / "dist" / "index.js"

    def folder(self) -> Path:
        return package("@mem0/openclaw-mem0")

    def settings(self, storing: bool) -> Config:
        def served(model: str | None) -> Config:
            address = {"baseURL": self.proxy.base_url, "apiKey": self.proxy.api_key}
            return {"provider": "openai", "config": {"model": model or "model", **address}}

        store = {"dimension": vector_size(self), "dbPath": str(self._vectors)}
        return {
            "mode": "open-source",
            "userId": _USER,
            "autoCapture": storing,
            "autoRecall": not storing,
            "topK": self.options.get("max_results", 50),
            "searchThreshold": self.options.get("threshold", 0.1),
            "oss": {
                "llm": served(self.proxy.model),
                "embedder": served(self.proxy.embedding_model),
                "vectorStore": {"provider": "memory", "config": store},
                "historyDbPath": str(self.state / "history.db"),
            },
        }

    def add(self, session: Session) -> None:
        before = self._texts()
        super().add(session)
        changed = [item for item, text in self._texts().items() if before.get(item) != text]
        self._origins.record(changed, session.id)

    def flush(self) -> int:
        return len(self._texts())

    def search(self, query: Query, top_k: int) -> list[Hit]:
        options = {"user_id": _USER, "top_k": top_k, "threshold": self.options["threshold"]}
        found = self.hosted("searchMem0", query=query.text, options=options)
        return [Hit(item["memory"], self._origins.of(item["id"]), item["score"]) for item in found]

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        hits = (Hit(text, self._origins.of(item)) for item, text in self._texts().items())
        return from_sessions(hits, sessions)

    def close(self) -> None:
        self._origins.save()
        super().close()

    def _texts(self) -> dict[str, str]:
        if not self._vectors.exists():
            return {}
        with closing(sqlite3.connect(self._vectors)) as database:
            rows = database.execute("SELECT id, payload FROM vectors ORDER BY rowid")
            return {item: json.loads(payload)["data"] for item, payload in rows}
