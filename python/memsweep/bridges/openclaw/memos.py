"""OpenClaw with MemTensor's plugin, a client of the hosted MemOS."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from memsweep import Hit, Query, Session, Turn

from ..hits import from_sessions, interleaved
from ..sessions import dated
from ..source import checkout
from .agent import Config
from .plugin import Plugin

_CLOUD = "https://memos.memtensor.cn/api/openmem/v1"
_MOST_RESULTS = 25
_PAGE = 50
# Each list of a reply, and the field that holds an item's text.
_KINDS = {"memory_detail_list": "memory_value", "preference_detail_list": "preference"}


class OpenClawMemOs(Plugin):
    provenance = True
    external = True

    id = "memos-cloud-openclaw-plugin"
    slots: ClassVar = {"memory": "none"}
    # It cuts at 20,000, and a date is put before the first.
    message_chars = 19_000
    recalled = r"the service served .*/search/memory"

    def open(self) -> None:
        if not os.environ.get("MEMOS_API_KEY"):
            raise RuntimeError("`openclaw-memos` needs MEMOS_API_KEY in the worker's environment")
        self._url = (os.environ.get("MEMOS_BASE_URL") or _CLOUD).rstrip("/")
        super().open()

    def variables(self) -> Mapping[str, str]:
        return {"MEMSWEEP_SERVICE": self._url}

    def entry(self) -> Path:
        return checkout("lib", "memos-cloud-api.js") / "index.js"

    def settings(self, storing: bool) -> Config:
        return {
            "baseUrl": self._url,
            "userId": self.namespace,
            "addEnabled": storing,
            "recallEnabled": not storing,
            "recallGlobal": True,
            "captureStrategy": "full_session",
            "includeAssistant": True,
            # The plugin discards the id of a background task, so nothing could wait for one.
            "asyncMode": False,
            "timeoutMs": 300_000,
            # An add that is sent again may be stored twice.
            "retries": 0,
            "memoryLimitNumber": self.options.get("memories", 20),
            "preferenceLimitNumber": self.options.get("preferences", 20),
        }

    def batches(self, session: Session) -> Iterator[Session]:
        """The plugin sends no time, so the date goes in the text."""
        for batch in super().batches(session):
            first, *rest = batch.turns
            yield replace(batch, turns=[Turn(first.speaker, dated(first.text, batch.date)), *rest])

    def flush(self) -> int:
        return len(self._everything())

    def search(self, query: Query, top_k: int) -> list[Hit]:
        limit = min(top_k, _MOST_RESULTS)
        rankings = self._read(
            "/search/memory",
            query=query.text,
            memory_limit_number=limit,
            include_preference=True,
            preference_limit_number=limit,
        )
        return interleaved(rankings, top_k)

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(self._everything(), sessions)

    def _everything(self) -> list[Hit]:
        hits: list[Hit] = []
        for page in count(1):
            lists = self._read("/get/memory", page=page, size=_PAGE)
            hits += [hit for kind in lists for hit in kind]
            if all(len(kind) < _PAGE for kind in lists):
                break
        return hits

    def _read(self, path: str, **body: Any) -> list[list[Hit]]:
        reply, _ = self.node.host(
            "read",
            url=self._url + path,
            headers={"Authorization": f"Token {os.environ['MEMOS_API_KEY']}"},
            body={"user_id": self.namespace, **body},
        )
        return [
            [_hit(item, field) for item in reply["data"].get(kind) or []]
            for kind, field in _KINDS.items()
        ]


def _hit(item: Mapping[str, Any], field: str) -> Hit:
    session = re.search(r"session-(\d+)", item.get("conversation_id") or "")
    return Hit(item[field], [int(session[1])] if session else [], item.get("relativity"))
