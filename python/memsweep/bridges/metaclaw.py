"""MetaClaw: memory extracted by rules, which its own server puts before a model."""

import importlib.util
import queue
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from types import ModuleType
from typing import Any
from unittest.mock import patch

from memsweep import Hit, Query, Session, System

from .hits import from_sessions
from .kept import load, save
from .sessions import exchanges, moment

_SCOPE = "default"
_ALL = 10_000_000


class MetaClaw(System):
    provenance = True
    reads_write = True

    def open(self) -> None:
        # Only its training uses torch, but importing anything imports that too.
        if "torch" not in sys.modules and importlib.util.find_spec("torch") is None:
            sys.modules["torch"] = ModuleType("torch")
        from metaclaw import MemoryManager, MetaClawConfig

        self._config = MetaClawConfig(
            mode="skills_only",
            use_skills=False,
            record_enabled=False,
            record_dir=str(self.state / "records"),
            llm_provider="custom",
            llm_api_base=self.proxy.base_url,
            llm_api_key=self.proxy.api_key,
            llm_model_id=self.proxy.model or "answer",
            memory_enabled=True,
            memory_scope=_SCOPE,
            memory_dir=str(self.state),
            memory_store_path=str(self.state / "memory.db"),
            memory_policy_path=str(self.state / "policy.json"),
            memory_telemetry_path=str(self.state / "events.jsonl"),
            memory_retrieval_mode=self.options["retrieval_mode"],
            memory_auto_consolidate=self.options["consolidate"],
            memory_max_injected_units=self.options["max_units"],
            memory_max_injected_tokens=self.options["max_tokens"],
            # So that it does not memorise the question.
            memory_auto_extract=False,
            memory_manual_trigger=True,
        )
        self._memory = MemoryManager.from_config(self._config)
        self._latest = self.state / "latest.json"

    def add(self, session: Session) -> None:
        turns = [
            {"prompt_text": said, "response_text": reply} for said, reply in exchanges(session)
        ]
        with _clock(session.date, session.id):
            self._memory.ingest_session_turns(str(session.id), turns, scope_id=_SCOPE)
        save(self._latest, [session.date, session.id])

    def flush(self) -> int:
        return len(self._everything())

    def search(self, query: Query, top_k: int) -> list[Hit]:
        with self._asked(query):
            units = self._memory.retrieve_for_prompt(query.text, scope_id=_SCOPE)
        return [_hit(unit) for unit in units[:top_k]]

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(self._everything(), sessions)

    def answer(self, query: Query, rules: str) -> str:
        from fastapi.testclient import TestClient
        from metaclaw import MetaClawAPIServer

        accepting = threading.Event()
        accepting.set()
        # Where `transformers` is installed, it would fetch a tokenizer and run that one's code.
        with patch.object(MetaClawAPIServer, "_load_tokenizer", return_value=None):
            server = MetaClawAPIServer(
                self._config, queue.Queue(), accepting, memory_manager=self._memory
            )
        messages = [{"role": "system", "content": rules}, {"role": "user", "content": query.text}]
        headers = {"X-Session-Id": "question", "X-Turn-Type": "main", "X-Memory-Scope": _SCOPE}
        # Called in process, since its server would listen on every interface.
        with self._asked(query):
            reply = TestClient(server.app).post(
                "/v1/chat/completions", json={"messages": messages}, headers=headers
            )
        if reply.is_error:
            raise RuntimeError(f"MetaClaw answered {reply.status_code}: {reply.text}")
        if not (text := reply.json()["choices"][0]["message"].get("content")):
            raise RuntimeError("MetaClaw gave an empty answer")
        return str(text)

    def close(self) -> None:
        self._memory.close()

    def _everything(self) -> list[Hit]:
        return [_hit(unit) for unit in self._memory.store.list_active(_SCOPE, limit=_ALL)]

    def _asked(self, query: Query) -> AbstractContextManager[Any]:
        date, session = load(self._latest, [None, 0])
        return _clock(query.date or date, session + 1)


def _clock(date: str | None, place: int) -> AbstractContextManager[Any]:
    """It takes no dates, and reads the clock to rank, decay and label what it holds."""
    import time_machine

    when = moment(date)
    if when is None:
        return nullcontext()
    # A second apart, so that the sessions of one day keep their order.
    stopped: AbstractContextManager[Any] = time_machine.travel(
        (when + timedelta(seconds=place)).timestamp(), tick=False
    )
    return stopped


def _hit(unit: Any) -> Hit:
    session = unit.source_session_id
    return Hit(unit.content or unit.summary, [int(session)] if session.isdigit() else [])
