"""Graphiti, Zep's graph of dated facts, on a Kuzu file."""

import asyncio
import logging
import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from itertools import count
from typing import Any
from unittest.mock import patch

from memsweep import Hit, Query, Session, System

from .hits import from_sessions
from .kept import Origins, vector_size
from .sessions import moment, parts
from .swallowed import is_error, logged_errors

_GROUP = "user"
_LOGGER = "graphiti_core"
# An episode must have a time, and the clock's would differ on a replay.
_UNDATED = datetime(2000, 1, 1, tzinfo=timezone.utc)


class Graphiti(System):
    provenance = True

    def open(self) -> None:
        import graphiti_core
        from graphiti_core.cross_encoder import OpenAIRerankerClient
        from graphiti_core.embedder import OpenAIEmbedder, OpenAIEmbedderConfig
        from graphiti_core.llm_client import LLMConfig
        from graphiti_core.llm_client.openai_generic_client import OpenAIGenericClient
        from openai import AsyncOpenAI

        if self.options["unit"] not in ("turn", "session"):
            raise ValueError('`unit` must be "turn" or "session"')
        self._loop = asyncio.new_event_loop()
        # A call may wait at the proxy for longer than the client's ten minutes.
        self._client = AsyncOpenAI(
            base_url=self.proxy.base_url, api_key=self.proxy.api_key, timeout=None
        )
        chat = LLMConfig(model=self.proxy.model)
        # Unless told their size, it cuts vectors to 1,024 dimensions.
        embedding = OpenAIEmbedderConfig(
            embedding_model=self.proxy.embedding_model, embedding_dim=vector_size(self)
        )
        self._graph = graphiti_core.Graphiti(
            graph_driver=self._driver(),
            llm_client=OpenAIGenericClient(chat, client=self._client),
            embedder=OpenAIEmbedder(embedding, self._client),
            cross_encoder=OpenAIRerankerClient(chat, self._client),
        )
        self._origins = Origins(self.state)

    def add(self, session: Session) -> None:
        from graphiti_core import edges, nodes

        # It keeps times in UTC, and converting one could change the speakers' day.
        when = (moment(session.date) or _UNDATED).replace(tzinfo=timezone.utc)
        # Ids order some of what it puts in prompts, so with random ones no kept reply would match.
        ids = (uuid.uuid5(uuid.NAMESPACE_OID, f"{session.id}.{place}") for place in count())
        with (
            patch.object(nodes, "uuid4", ids.__next__),
            patch.object(edges, "uuid4", ids.__next__),
            logged_errors(self, _LOGGER, _is_swallowed),
        ):
            for place, episode in enumerate(self._episodes(session)):
                adding = self._graph.add_episode(
                    name=f"{session.id}-{place}",
                    episode_body=episode.transcript,
                    source_description="A conversation",
                    reference_time=when,
                    group_id=_GROUP,
                )
                # These are the facts that it made, met again or ended.
                facts = self._loop.run_until_complete(adding).edges
                self._origins.record((fact.uuid for fact in facts), session.id)

    def flush(self) -> int:
        return len(self._facts())

    def search(self, query: Query, top_k: int) -> list[Hit]:
        from graphiti_core.search.search_config_recipes import EDGE_HYBRID_SEARCH_RRF

        # Its plain `search` is this one, but leaves its limit in the recipe, which `add` shares.
        recipe = EDGE_HYBRID_SEARCH_RRF.model_copy(update={"limit": top_k})
        with logged_errors(self, _LOGGER, _is_swallowed):
            found = self._loop.run_until_complete(self._graph.search_(query.text, recipe, [_GROUP]))
        return [self._hit(fact) for fact in found.edges]

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(map(self._hit, self._facts()), sessions)

    def close(self) -> None:
        self._loop.run_until_complete(self._client.close())
        self._loop.close()
        # The driver's own `close` does nothing.
        self._graph.driver.client.close()
        self._graph.driver.db.close()
        self._origins.save()

    def _driver(self) -> Any:
        from graphiti_core.driver.kuzu_driver import KuzuDriver
        from graphiti_core.graph_queries import get_fulltext_indices

        file = self.state / "graph.kuzu"
        is_new = not file.exists()
        driver = KuzuDriver(str(file))
        # This driver neither names its database nor makes the indexes that search needs.
        driver._database = _GROUP
        if is_new:
            for statement in get_fulltext_indices(driver.provider):
                self._loop.run_until_complete(driver.execute_query(statement))
        # With more threads, rows that tie come in any order.
        for connection in driver.client.connections:
            connection.set_max_threads_for_exec(1)
        return driver

    def _episodes(self, session: Session) -> list[Session]:
        pieces = list(parts(session, self.options["max_chars"]))
        if self.options["unit"] == "session":
            return pieces
        return [replace(session, turns=[turn]) for piece in pieces for turn in piece.turns]

    def _facts(self) -> list[Any]:
        from graphiti_core.edges import EntityEdge
        from graphiti_core.errors import GroupsEdgesNotFoundError

        try:
            listing = EntityEdge.get_by_group_ids(self._graph.driver, [_GROUP])
            return list(self._loop.run_until_complete(listing))
        except GroupsEdgesNotFoundError:
            return []

    def _hit(self, fact: Any) -> Hit:
        """A fact that has ended is still found, so its text must say when it held."""
        times = {"from": fact.valid_at, "until": fact.invalid_at}
        span = " ".join(
            f"{word} {time.date()}"
            for word, time in times.items()
            if time and time.date() != _UNDATED.date()
        )
        return Hit(f"{fact.fact} ({span})" if span else fact.fact, self._origins.of(fact.uuid))


def _is_swallowed(record: logging.LogRecord) -> bool:
    """Its client tries again or raises. Elsewhere it only warns of an exception that it drops."""
    return ".llm_client" not in record.name and (is_error(record) or bool(record.exc_info))
