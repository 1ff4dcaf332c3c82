"""Nemori 0.1: episodes, and the facts that it failed to predict from what it knew."""

import logging
import math
from collections.abc import Sequence
from typing import Any

from memsweep import Hit, Query, Session, System

from .hits import from_sessions, interleaved
from .kept import Origins, vector_size
from .sessions import moment
from .source import checkout, import_from
from .swallowed import is_error, logged_errors

_USER = "user"
# Its code is the top-level package `src`, and so are its loggers.
_LOGGER = "src"


class Nemori(System):
    provenance = True

    def open(self) -> None:
        import_from(checkout("src", "api", "facade.py"))
        from nemori import MemoryConfig, NemoriMemory
        from src.utils import EmbeddingClient, LLMClient, llm_client

        # Its token statistics would download a table.
        llm_client.TOKEN_TRACKING_ENABLED = False
        chat = LLMClient(self.proxy.api_key, self.proxy.model, self.proxy.base_url)
        embedder = EmbeddingClient(
            self.proxy.api_key, self.proxy.embedding_model, self.proxy.base_url
        )
        chat.timeout = embedder.timeout = chat.client.timeout = None
        embedder.embedding_dim = vector_size(self)
        config = MemoryConfig(
            llm_model=self.proxy.model,
            embedding_model=self.proxy.embedding_model,
            embedding_dimension=embedder.embedding_dim,
            openai_api_key=self.proxy.api_key,
            storage_path=str(self.state / "memories"),
            chroma_persist_directory=str(self.state / "chroma"),
            # At its default of 2, a session of one message is dropped.
            episode_min_messages=1,
            enable_semantic_memory=self.options["semantic_memory"],
            enable_prediction_correction=self.options["prediction_correction"],
        )
        self._memory = NemoriMemory(config, llm_client=chat, embedding_client=embedder)
        self._origins = Origins(self.state)

    def add(self, session: Session) -> None:
        when = moment(session.date)
        # It compares these with times that have no offset.
        stamp = {"timestamp": when.replace(tzinfo=None).isoformat()} if when else {}
        messages = [
            {**message, **stamp, "metadata": {"session": session.id}}
            for message in session.messages
        ]
        with logged_errors(self, _LOGGER, _is_final):
            self._memory.add_messages(_USER, messages)
            self._memory.flush(_USER)
            # The step's own time-out bounds this.
            if not self._memory.wait_for_semantic(_USER, timeout=math.inf):
                raise RuntimeError("Nemori did not finish extracting facts")
            episodes, facts = self._stored()
        # An episode that absorbed an older one has that one's messages too.
        for episode in episodes:
            for message in episode.original_messages:
                self._origins.record([episode.episode_id], message["metadata"]["session"])
        new_facts = [fact.memory_id for fact in facts if not self._origins.of(fact.memory_id)]
        self._origins.record(new_facts, session.id)

    def flush(self) -> int:
        return len(self._hits())

    def search(self, query: Query, top_k: int) -> list[Hit]:
        with logged_errors(self, _LOGGER, _is_final):
            found = self._memory.search(
                _USER,
                query.text,
                top_k_episodes=top_k,
                top_k_semantic=top_k,
                search_method=self.options["search_method"],
            )
            hits = self._hits()
        rankings = (
            [hits[item[key]] for item in found[kind] if item[key] in hits]
            for kind, key in (("episodic", "episode_id"), ("semantic", "memory_id"))
        )
        return interleaved(rankings, top_k)

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(self._hits().values(), sessions)

    def close(self) -> None:
        self._memory.close()
        self._origins.save()

    def _stored(self) -> tuple[list[Any], list[Any]]:
        """It has no public way to list. Listing also writes out the episodes that it buffers."""
        inner = self._memory._memory_system
        episodes = inner._episode_repository.list_by_user(_USER)
        return episodes, inner._semantic_repository.list_by_user(_USER)

    def _hits(self) -> dict[str, Hit]:
        episodes, facts = self._stored()
        texts = {episode.episode_id: f"{episode.title}: {episode.content}" for episode in episodes}
        texts |= {fact.memory_id: fact.content for fact in facts}
        return {item: Hit(text, self._origins.of(item)) for item, text in texts.items()}


def _is_final(record: logging.LogRecord) -> bool:
    """Its client logs an error for each reply that it asks for again, and warns on giving up."""
    if record.name.endswith(".llm_client"):
        return record.getMessage().startswith(("JSON parsing failed, retried", "All retries"))
    return is_error(record)
