"""MIRIX: an agent for each of six kinds of memory, and a chat agent that answers from them."""

import shutil
from collections.abc import Sequence
from typing import Any

from memsweep import Hit, Query, Session, System

from .hits import from_sessions, interleaved
from .kept import load, save
from .mirix_items import Items
from .mirix_setup import FOLDER, open_agent, tell_time_by
from .sessions import moment
from .swallowed import report


class Mirix(System):
    provenance = True
    reads_write = True

    def open(self) -> None:
        self._agent = open_agent(self)
        self._items = Items(self.state, self.state / FOLDER / "sqlite.db")
        self._file = self.state / "bridge.json"
        saved = load(self._file, {"now": None, "persona": None})
        self._now: str | None = saved["now"]
        tell_time_by(lambda: self._now)
        # Opening resets the persona, which its core memory agent may have written to.
        if saved["persona"] is not None:
            self._agent.update_core_memory_persona(saved["persona"])
        self._errors: list[str] = []
        self._watch_agents()

    def add(self, session: Session) -> None:
        self._set_time(session.date)
        self._errors.clear()
        before = self._items.texts()
        self._agent.send_message(
            message=session.transcript,
            memorizing=True,
            force_absorb_content=True,
            async_upload=False,
            specific_timestamps=[self._now or "unknown"],
        )
        report(self, self._errors)
        self._items.record_changes(before, session.id)

    def flush(self) -> int:
        return len(self._items.hits())

    def search(self, query: Query, top_k: int) -> list[Hit]:
        server, hits = self._agent.client.server, self._items.hits()
        searches = [
            (server.episodic_memory_manager.list_episodic_memory, "details"),
            (server.semantic_memory_manager.list_semantic_items, "details"),
            (server.procedural_memory_manager.list_procedures, "summary"),
            (server.resource_memory_manager.list_resources, "summary"),
            (server.knowledge_vault_manager.list_knowledge, "caption"),
        ]
        common = {
            "agent_state": self._agent.agent_states.agent_state,
            "actor": self._agent.client.user,
            "query": query.text,
            "search_method": self.options["search_method"],
            "limit": top_k,
        }
        rankings = [
            [hits[item.id] for item in find(search_field=field, **common)]
            for find, field in searches
        ]
        return interleaved(rankings, top_k)

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(self._items.hits().values(), sessions)

    def answer(self, query: Query, rules: str) -> str:
        self._set_time(query.date)
        client, chat_agent = self._agent.client, self._agent.agent_states.agent_state
        client.server.agent_manager.update_system_prompt(
            agent_id=chat_agent.id,
            system_prompt=f"{chat_agent.system}\n\n{rules}",
            actor=client.user,
        )
        # The flag's one effect here is that the question is not memorised afterwards.
        text = self._agent.send_message(message=query.text, is_screen_monitoring=True)
        if not text or str(text).startswith("ERROR_"):
            raise RuntimeError(f"MIRIX gave no answer: {text}")
        return str(text)

    def close(self) -> None:
        from mirix.server.server import engine

        save(self._file, {"now": self._now, "persona": self._agent.get_core_memory_persona()})
        self._items.origins.save()
        engine.dispose()
        shutil.rmtree(self.state / FOLDER / "logs", ignore_errors=True)

    def _set_time(self, date: str | None) -> None:
        if when := moment(date):
            self._now = when.strftime("%Y-%m-%d %H:%M:%S")

    def _watch_agents(self) -> None:
        """Its queue turns an agent's exception into a reply that nothing reads."""
        send = self._agent.message_queue.send_message_in_queue

        def watched(*arguments: Any, **keywords: Any) -> Any:
            response, agent = send(*arguments, **keywords)
            if response == "ERROR":
                self._errors.append(f"its {agent} agent failed")
            return response, agent

        self._agent.message_queue.send_message_in_queue = watched
