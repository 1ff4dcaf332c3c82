"""Cognee's passages, entities and facts, on its embedded stores."""

import asyncio
import inspect
import logging
import os
import sys
import uuid
from collections.abc import Awaitable, Sequence
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from memsweep import Hit, Query, Session, System

from .hits import from_sessions, interleaved
from .kept import Origins, vector_size
from .sessions import dated, parts
from .swallowed import is_error, logged_errors

_DATASET = "user"
_SETTINGS = {
    "TELEMETRY_DISABLED": "1",
    # It would take the nearest .env file's settings over these.
    "PYTHON_DOTENV_DISABLED": "1",
    # LiteLLM would download its price list.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    # It would remember questions.
    "CACHING": "false",
    "COGNEE_LOG_SEARCH_HISTORY": "false",
    "COGNEE_LOG_FILE": "false",
    "LOG_LEVEL": "WARNING",
    "COGNEE_SKIP_CONNECTION_TEST": "true",
    # One memory has one user, whose stores are found from the folders below and no saved path.
    "ENABLE_BACKEND_ACCESS_CONTROL": "false",
    "GRAPH_DATABASE_SUBPROCESS_ENABLED": "false",
    "VECTOR_DB_SUBPROCESS_ENABLED": "false",
    # With more threads, rows that tie come in any order.
    "KUZU_NUM_THREADS": "1",
    # The proxy picks the models. These names pick JSON schemas, and a tokenizer that LiteLLM ships.
    "LLM_PROVIDER": "openai",
    "LLM_MODEL": "openai/gpt-4.1",
    "EMBEDDING_PROVIDER": "openai_compatible",
    "EMBEDDING_MODEL": "text-embedding-3-small",
}


class Cognee(System):
    provenance = True

    def open(self) -> None:
        os.environ.update(
            _SETTINGS,
            LLM_ENDPOINT=self.proxy.base_url,
            LLM_API_KEY=self.proxy.api_key,
            EMBEDDING_ENDPOINT=self.proxy.base_url,
            EMBEDDING_API_KEY=self.proxy.api_key,
            EMBEDDING_DIMENSIONS=str(vector_size(self)),
            DATA_ROOT_DIRECTORY=str(self.state / "data"),
            SYSTEM_ROOT_DIRECTORY=str(self.state / "system"),
            CACHE_ROOT_DIRECTORY=str(self.state / "cache"),
        )
        _import_cognee()
        from cognee.modules.engine.operations.setup import setup

        self._run(setup())
        # The graph's first use writes to its files, which a question must not do.
        self._run(self._engine().is_empty())
        self._origins = Origins(self.state)

    def add(self, session: Session) -> None:
        import cognee
        from cognee.tasks.ingestion.data_item import DataItem

        # One at a time, since parts that it takes together reach the graph in any order.
        for place, part in enumerate(parts(session, self.options["max_chars"])):
            document = uuid.uuid5(uuid.NAMESPACE_OID, f"{session.id}.{place}")
            text = dated(part.transcript, session.date)
            # Unless it is literal, text that looks like a URL or a path is loaded from there.
            item = DataItem(text, data_id=document, literal_text=True)
            self._run(cognee.add([item], dataset_name=_DATASET))
            self._run(cognee.cognify([_DATASET]))
            self._origins.record([str(document)], session.id)
        _, edges = self._graph()
        new_facts = [fact for fact in map(_fact_id, edges) if not self._origins.of(fact)]
        self._origins.record(new_facts, session.id)

    def flush(self) -> int:
        return len(self._everything())

    def search(self, query: Query, top_k: int) -> list[Hit]:
        import cognee

        # It takes an empty memory for an error.
        if self._run(self._engine().is_empty()):
            return []
        (result,) = self._run(
            cognee.search(
                query.text, datasets=[_DATASET], top_k=top_k, only_context=True, verbose=True
            )
        )
        # Its usual result is a whole prompt. These are what it fills that prompt with.
        found = result["objects_result"]
        passages = (self._passage(chunk.payload) for chunk in found["chunks"])
        facts = (Hit(fact["text"], self._origins.of(fact["id"])) for fact in found["facts"])
        return interleaved([passages, map(self._entity, found["entities"]), facts], top_k)

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(self._everything(), sessions)

    def close(self) -> None:
        from cognee.infrastructure.databases.relational import get_relational_engine
        from cognee.infrastructure.databases.vector import get_vector_engine_async

        self._run(self._engine().close())
        self._run(self._run(get_vector_engine_async()).close())
        self._run(get_relational_engine().engine.dispose())
        self._origins.save()
        _forget_settings()

    def _run(self, call: Awaitable[Any]) -> Any:
        # Its loggers have no common name.
        with logged_errors(self, "", _is_swallowed):
            return _event_loop().run_until_complete(call)

    def _engine(self) -> Any:
        from cognee.infrastructure.databases.graph import get_graph_engine

        return self._run(get_graph_engine())

    def _graph(self) -> tuple[dict[str, Any], list[Any]]:
        """Its nodes by id, and the properties of its edges."""
        nodes, edges = self._run(self._engine().get_graph_data())
        return dict(nodes), [properties for *_, properties in edges]

    def _everything(self) -> list[Hit]:
        """Its passages, and the facts that link two entities. Other edges repeat these."""
        nodes, edges = self._graph()
        hits = [self._passage(node) for node in nodes.values() if node["type"] == "DocumentChunk"]
        hits += [
            Hit(edge["edge_text"], self._origins.of(_fact_id(edge)))
            for edge in edges
            if nodes[edge["source_node_id"]]["type"] == "Entity"
            and edge["relationship_name"] != "is_a"
        ]
        return sorted(hits, key=lambda hit: hit.text)

    def _passage(self, chunk: Any) -> Hit:
        return Hit(chunk["text"], self._origins.of(chunk["document_id"]))

    def _entity(self, entity: Any) -> Hit:
        """An entity comes with some of its facts, and belongs to the sessions of those alone."""
        edges = entity["edges"]
        sessions = {session for edge in edges for session in self._origins.of(edge["edge_type_id"])}
        heading = f"{entity['name']} ({entity['type']})" if entity["type"] else entity["name"]
        return Hit("\n- ".join([heading, *(edge["text"] for edge in edges)]), sorted(sessions))


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for the process, as its locks and clients outlive a memory."""
    return asyncio.new_event_loop()


def _import_cognee() -> None:
    # This points tiktoken at LiteLLM's copy of its table, which it would otherwise download.
    import_module("litellm.litellm_core_utils.default_encoding")
    from cognee.infrastructure.llm.tokenizer.TikToken import TikTokenTokenizer

    # Its count raises on text that spells a special token, such as <|endoftext|>.
    TikTokenTokenizer.count_tokens = lambda self, text: len(self.tokenizer.encode_ordinary(text))
    # An embedding may wait at the proxy for longer than its five minutes.
    embedder: Any = import_module(
        "cognee.infrastructure.databases.vector.embeddings.OpenAICompatibleEmbeddingEngine"
    )
    embedder.asyncio = SimpleNamespace(**{**vars(asyncio), "wait_for": lambda call, timeout: call})
    # Its audit log is all that a search writes, and would cost each question a new process.
    audit: Any = import_module("cognee.modules.operations.record_operation")
    audit._write_operation_row = lambda *_: asyncio.sleep(0)
    # It would build every debug record, only to drop it.
    logging.getLogger().setLevel(logging.WARNING)


def _forget_settings() -> None:
    """It caches its folders, the proxy's address and its stores, which the next `open` changes."""
    for name, module in list(sys.modules.items()):
        if name.startswith("cognee."):
            for value in list(vars(module).values()):
                if inspect.isroutine(value) and hasattr(value, "cache_clear"):
                    value.cache_clear()


def _fact_id(edge: Any) -> str:
    """The id that search gives for an edge, which is made from its text."""
    from cognee.modules.retrieval.hybrid.facts import connection_edge_type_id

    return str(connection_edge_type_id(edge))


def _is_swallowed(record: logging.LogRecord) -> bool:
    """Its own records are dictionaries. It only warns of most exceptions that it drops."""
    return isinstance(record.msg, dict) and (is_error(record) or bool(record.msg.get("exc_info")))
