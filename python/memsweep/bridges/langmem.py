"""LangMem's memory manager, or the bare store that Memora measures under its name."""

import uuid
from collections.abc import Sequence
from itertools import count
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from memsweep import Hit, Query, Session, System

from .hits import from_sessions
from .kept import Origins
from .langmem_store import NAMESPACE, SavedStore
from .sessions import dated, parts

# Memora stores only the user's longer messages on their own.
_SHORT_MESSAGE = 20


class LangMem(System):
    provenance = True

    def open(self) -> None:
        if self.options["mode"] not in ("manager", "store"):
            raise ValueError('`mode` must be "manager" or "store"')
        self._managed = self.options["mode"] == "manager"
        self._saved = SavedStore(self, "$" if self._managed else "content")
        self._origins = Origins(self.state)

    def add(self, session: Session) -> None:
        keys = self._manage(session) if self._managed else self._put(session)
        self._origins.record(keys, session.id)

    def flush(self) -> int:
        return len(self._saved.items())

    def search(self, query: Query, top_k: int) -> list[Hit]:
        found = self._saved.store.search(NAMESPACE, query=query.text, limit=top_k)
        return [self._hit(item) for item in found]

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(map(self._hit, self._saved.items()), sessions)

    def close(self) -> None:
        self._saved.save()
        self._origins.save()

    def _manage(self, session: Session) -> list[str]:
        from langchain_openai import ChatOpenAI
        from langmem import create_memory_store_manager
        from langmem.knowledge import extraction

        manager = create_memory_store_manager(
            ChatOpenAI(
                model=self.proxy.model,
                base_url=self.proxy.base_url,
                api_key=self.proxy.api_key,
                use_responses_api=False,
            ),
            namespace=NAMESPACE,
            store=self._saved.store,
            enable_deletes=self.options["enable_deletes"],
            query_limit=self.options["query_limit"],
        )
        heading = [{"role": "system", "content": f"Date: {session.date}"}] if session.date else []
        with patch.object(extraction, "uuid", _repeatable_uuids(session.id)):
            # One thread, so that memories enter the store in one order.
            puts = [
                put
                for part in parts(session, self.options["max_chars"])
                for put in manager.invoke(
                    {"messages": heading + part.messages}, {"max_concurrency": 1}
                )
            ]
        # The manager writes in threads whose errors it never reads.
        if not self.options["enable_deletes"]:
            for put in puts:
                if self._saved.store.get(NAMESPACE, put["key"]) is None:
                    raise RuntimeError("LangMem extracted a memory and did not store it")
        return [put["key"] for put in puts]

    def _put(self, session: Session) -> list[str]:
        pieces = list(parts(session, self.options["max_chars"]))
        texts = [piece.transcript for piece in pieces] + [
            f"User: {turn.text}"
            for piece in pieces
            for turn in piece.turns
            if turn.speaker == "user" and len(turn.text) > _SHORT_MESSAGE
        ]
        values = {
            f"{session.id}-{place}": {"content": dated(text, session.date)}
            for place, text in enumerate(texts)
        }
        self._saved.put_all(values)
        return list(values)

    def _hit(self, item: Any) -> Hit:
        content = item.value["content"]
        # A patch that the model wrote can leave a memory in any shape.
        text = content.get("content", content) if isinstance(content, dict) else content
        return Hit(str(text), self._origins.of(item.key), item.score)


def _repeatable_uuids(session: int) -> SimpleNamespace:
    """The manager puts random ids in its prompts, and so no kept reply would ever match."""
    ids = (uuid.uuid5(uuid.NAMESPACE_OID, f"{session}.{place}") for place in count())
    return SimpleNamespace(**{**vars(uuid), "uuid4": ids.__next__})
