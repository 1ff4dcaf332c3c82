"""OpenClaw's own memory: a Markdown note for each session, and an index that its agent searches."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from memsweep import Hit, Query, Session

from ..hits import from_sessions
from ..sessions import moment
from .agent import PATIENCE, Agent, Config
from .node import package

_INDEX = "index.sqlite"
# Any name reaches the sweep's model.
_EMBEDDER = "embedder"
_SEARCH_FIRST = "Before you answer, look up the past conversations with the memory_search tool."


class OpenClaw(Agent):
    provenance = True

    def config(self) -> Config:
        config = super().config()
        hybrid = {
            "vectorWeight": self.options.get("vector_weight", 0.7),
            "textWeight": 1 - self.options.get("vector_weight", 0.7),
        }
        config["agents"]["defaults"]["memorySearch"] = {
            "provider": "openai",
            "model": _EMBEDDER,
            "remote": {"baseUrl": self.proxy.base_url, "apiKey": self.proxy.api_key},
            "fallback": "none",
            "sources": ["memory"],
            "store": {"path": str(self.state / _INDEX)},
            "cache": {"enabled": False},
            "sync": {
                "onSessionStart": False,
                "onSearch": False,
                "watch": False,
                "embeddingBatchTimeoutSeconds": PATIENCE,
            },
            "query": {
                "maxResults": self.options.get("max_results", 50),
                "minScore": self.options.get("min_score", 0.08),
                "hybrid": hybrid,
            },
        }
        config["tools"] = {
            "profile": "minimal",
            "alsoAllow": ["memory_search", "memory_get"],
            "deny": ["session_status"],
        }
        config["plugins"] = {
            "allow": ["openai", "memory-core"],
            "slots": {"memory": "memory-core"},
            "entries": {"memory-core": {"config": {"dreaming": {"enabled": False}}}},
        }
        return config

    def add(self, session: Session) -> None:
        transcript, name = self.scratch / "transcript.jsonl", f"session-{session.id}"
        with transcript.open("w", encoding="utf-8") as file:
            for turn in session.turns:
                # The hook would skip it as a command.
                text = f" {turn.text}" if turn.text.startswith("/") else turn.text
                message = {"role": turn.speaker, "content": [{"type": "text", "text": text}]}
                print(json.dumps({"type": "message", "message": message}), file=file)
        when = moment(session.date)
        # It keeps the last 15 messages unless it is told how many.
        hook = {"messages": len(session.turns), "llmSlug": False}
        event = {
            "type": "command",
            "action": "new",
            "sessionKey": "agent:main:main",
            "timestamp": when.timestamp() * 1000 if when else 0,
            "context": {
                "cfg": {"hooks": {"internal": {"entries": {"session-memory": hook}}}},
                "workspaceDir": str(self.workspace),
                "previousSessionEntry": {"sessionId": name, "sessionFile": str(transcript)},
            },
        }
        handler = package("openclaw") / "dist/bundled/session-memory/handler.js"
        before = len(self._notes())
        _, complaints = self.node.host("note", handler=str(handler), event=event)
        if len(self._notes()) != before + 1:
            raise RuntimeError(f"OpenClaw's session hook wrote no note: {' '.join(complaints)}")

    def flush(self) -> int:
        notes = len(self._notes())
        self._adopt_index()
        self.node.openclaw(self.config(), "memory", "index")
        printed, _ = self.node.openclaw(self.config(), "memory", "status", "--json")
        status = json.loads(printed)[0]["status"]
        if status["files"] != notes or status["dirty"]:
            raise RuntimeError(f"OpenClaw indexed {status['files']} of {notes} notes")
        return int(status["chunks"])

    def search(self, query: Query, top_k: int) -> list[Hit]:
        arguments = ("--json", f"--max-results={top_k}", f"--query={query.text}")
        printed, _ = self.node.openclaw(self.config(), "memory", "search", *arguments)
        return [
            Hit(found["snippet"], _hit(self.workspace / found["path"]).sessions, found["score"])
            for found in json.loads(printed)["results"]
        ]

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(map(_hit, self._notes()), sessions)

    def instructions(self, query: Query, rules: str) -> list[str]:
        return [_SEARCH_FIRST, *super().instructions(query, rules)]

    def check_recall(self, log: str, transcript: Path) -> None:
        for line in transcript.read_bytes().splitlines():
            message = json.loads(line).get("message") or {}
            details = message.get("details") or {}
            if message.get("toolName") == "memory_search" and details.get("disabled"):
                raise RuntimeError(f"OpenClaw's memory search failed: {details.get('error')}")

    def _adopt_index(self) -> None:
        """The index is marked with its embedder's address, and every process has another proxy.

        Left so, each snapshot would have all the notes before it embedded and paid for again.
        """
        if not (self.state / _INDEX).exists():
            return
        embedder = {
            "provider": "openai",
            "baseUrl": self.proxy.base_url,
            "model": _EMBEDDER,
            "headers": [["Content-Type", "application/json"]],
        }
        mark = hashlib.sha256(json.dumps(embedder, separators=(",", ":")).encode()).hexdigest()
        with closing(sqlite3.connect(self.state / _INDEX)) as index, index:
            index.execute(
                "UPDATE meta SET value = json_set(value, '$.providerKey', ?)"
                " WHERE key = 'memory_index_meta_v1'",
                [mark],
            )

    def _notes(self) -> list[Path]:
        return sorted(self.workspace.glob("memory/*.md"))


def _hit(note: Path) -> Hit:
    text = note.read_text(encoding="utf-8")
    session = re.search(r"\*\*Session ID\*\*: session-(\d+)", text)
    return Hit(text, [int(session[1])] if session else [])
