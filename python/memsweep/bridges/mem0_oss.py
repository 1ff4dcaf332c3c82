"""Mem0's open-source library, `mem0.Memory`, on a Qdrant folder."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

from memsweep import Hit, Query, Session, System

from .hits import from_sessions
from .kept import vector_size
from .sessions import moment, parts
from .swallowed import logged_errors

_USER = "user"
_ALL = 10_000_000


class Mem0(System):
    provenance = True

    def open(self) -> None:
        from mem0 import Memory

        def served(model: str | None) -> dict[str, Any]:
            address = {"openai_base_url": self.proxy.base_url, "api_key": self.proxy.api_key}
            return {"provider": "openai", "config": {"model": model, **address}}

        store = {"path": str(self.state / "qdrant"), "embedding_model_dims": vector_size(self)}
        self._memory = Memory.from_config(
            {
                "llm": served(self.proxy.model),
                "embedder": served(self.proxy.embedding_model),
                "vector_store": {"provider": "qdrant", "config": store},
                "history_db_path": str(self.state / "history.db"),
                "custom_instructions": self.options["custom_instructions"] or None,
            }
        )
        # A call may wait at the proxy for longer than the client's ten minutes.
        self._memory.llm.client.timeout = self._memory.embedding_model.client.timeout = None

    def add(self, session: Session) -> None:
        from mem0.memory import main

        metadata: dict[str, Any] = {"session": session.id}
        prompt = main.generate_additive_extraction_prompt
        if when := moment(session.date):
            metadata["created_at"] = when.isoformat()
            # `add` leaves both dates to the clock, which would put "yesterday" in the wrong year.
            prompt = partial(prompt, current_date=when.date().isoformat())
        with (
            patch.object(main, "generate_additive_extraction_prompt", prompt),
            logged_errors(self, "mem0"),
        ):
            # All that one call adds is embedded as a single input.
            for part in parts(session, self.options["max_chars"]):
                self._memory.add(part.messages, user_id=_USER, metadata=metadata)

    def flush(self) -> int:
        return len(self._everything())

    def search(self, query: Query, top_k: int) -> list[Hit]:
        found = self._memory.search(
            query.text, filters={"user_id": _USER}, top_k=top_k, threshold=self.options["threshold"]
        )
        return [_hit(item) for item in found["results"]]

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(self._everything(), sessions)

    def close(self) -> None:
        self._memory.vector_store.client.close()
        self._memory.close()

    def _everything(self) -> list[Hit]:
        found = self._memory.get_all(filters={"user_id": _USER}, top_k=_ALL)
        # They come in the order of their random ids.
        return sorted(map(_hit, found["results"]), key=lambda hit: hit.text)


def _hit(item: Mapping[str, Any]) -> Hit:
    return Hit(item["memory"], [item["metadata"]["session"]], item.get("score"))
