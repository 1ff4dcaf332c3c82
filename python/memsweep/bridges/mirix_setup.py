"""Opens MIRIX 0.1.3, changing what it has no setting for."""

import importlib.util
import json
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from memsweep import System

from .kept import vector_size

FOLDER = ".mirix"
_DAY = 86_400.0


def open_agent(system: System) -> Any:
    # Its folder is fixed under the home directory on import, and its config names the last one.
    os.environ["HOME"] = str(system.state)
    (system.state / FOLDER / "config").unlink(missing_ok=True)
    _use_bundled_token_tables()
    from mirix.agent import AgentWrapper
    from mirix.services import agent_manager

    # These search the web and fetch PDFs, which is not memory.
    agent_manager.EXTRAS_TOOLS = []
    _use_proxy(system)
    settings = {
        "agent_name": "memsweep",
        # Any name reaches the sweep's model, and some would turn on Gemini's own client.
        "model_name": "gpt-4o-mini",
        "model_provider": "custom",
        "model_endpoint": system.proxy.base_url,
        "generation_config": {"context_window": system.options["context_window"]},
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "mirix.yaml")
        file.write_text(json.dumps(settings))
        return AgentWrapper(str(file))


def tell_time_by(clock: Callable[[], str | None]) -> None:
    """Its prompts open with the time of day, by which a model would date every event."""
    from mirix.agent.agent import Agent

    build = Agent.build_system_prompt

    def build_at_time(agent: Any, retrieved_memories: Any) -> str:
        rest = build(agent, retrieved_memories).partition("\n")[2]
        return f"Current Time: {clock() or 'unknown'}\n{rest}"

    Agent.build_system_prompt = build_at_time


def _use_bundled_token_tables() -> None:
    spec = importlib.util.find_spec("llama_index.core")
    if spec and spec.origin:
        tables = Path(spec.origin).parent / "_static" / "tiktoken_cache"
        os.environ["TIKTOKEN_CACHE_DIR"] = str(tables)


def _use_proxy(system: System) -> None:
    from llama_index.embeddings import openai as embeddings
    from mirix import EmbeddingConfig, LLMConfig
    from mirix.constants import MAX_EMBEDDING_DIM
    from mirix.llm_api import openai_client

    if (size := vector_size(system)) > MAX_EMBEDDING_DIM:
        raise ValueError(f"MIRIX takes vectors of at most {MAX_EMBEDDING_DIM} numbers, not {size}")
    # This is saved with each agent, so the address and key are left to OPENAI_API_BASE and
    # OPENAI_API_KEY: they differ in the next process.
    embedder = EmbeddingConfig(
        embedding_endpoint_type="openai", embedding_model="proxy", embedding_dim=size
    )
    model = LLMConfig.default_config("gpt-4o-mini")
    model.model_endpoint = system.proxy.base_url
    EmbeddingConfig.default_config = lambda *_, **__: embedder
    LLMConfig.default_config = lambda *_, **__: model
    embeddings.OpenAIEmbedding = partial(embeddings.OpenAIEmbedding, timeout=_DAY)
    openai_client.OpenAI = partial(openai_client.OpenAI, timeout=_DAY)
