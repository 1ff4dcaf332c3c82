"""What the four OpenClaw systems share: its configuration, and asking its agent."""

import json
import shutil
import tempfile
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from memsweep import Query, System

from .node import Node

Config = dict[str, Any]

# Seconds. A call may wait long at the proxy, and the step has a time-out of its own.
PATIENCE = 86_400


class Agent(System):
    def open(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="openclaw-"))
        self.workspace = self.state / "workspace"
        self.workspace.mkdir(exist_ok=True)
        self.node = Node(self.scratch, self.variables())
        self._questions = count(1)

    def variables(self) -> Mapping[str, str]:
        """What Node's environment needs besides."""
        return {}

    def config(self) -> Config:
        """`openclaw.json`, with no memory, no tool, and nothing that runs or calls out unasked."""
        model = {
            "id": "model",
            "name": "model",
            "contextWindow": self.options.get("context_window", 128_000),
            "maxTokens": self.options.get("max_tokens", 4096),
            "compat": {"supportsUsageInStreaming": True},
        }
        provider = {
            "baseUrl": self.proxy.base_url,
            "apiKey": self.proxy.api_key,
            "api": "openai-completions",
            "timeoutSeconds": PATIENCE,
            "models": [model],
        }
        return {
            "models": {
                "mode": "replace",
                "providers": {"proxy": provider},
                "pricing": {"enabled": False},
            },
            "agents": {
                "defaults": {
                    "model": {"primary": "proxy/model"},
                    "workspace": str(self.workspace),
                    "skipBootstrap": True,
                    "skills": [],
                    "heartbeat": {"every": "0m"},
                    "compaction": {"memoryFlush": {"enabled": False}},
                    "memorySearch": {"enabled": False},
                }
            },
            "tools": {"deny": ["*"]},
            "hooks": {"internal": {"enabled": False}},
            "update": {"checkOnStart": False},
            "browser": {"enabled": False},
            "logging": {"file": str(self.scratch / "openclaw.log")},
        }

    def instructions(self, query: Query, rules: str) -> list[str]:
        return [rules, *([f"Today is {query.date}."] if query.date else [])]

    def check_recall(self, log: str, transcript: Path) -> None:
        """Raises if the agent answered without its memory, as it does when that fails."""
        raise NotImplementedError

    def answer(self, query: Query, rules: str) -> str:
        instructions = "\n\n".join(self.instructions(query, rules))
        (self.workspace / "AGENTS.md").write_text(instructions, encoding="utf-8")
        # Its own conversation, so that no question sees an earlier one.
        conversation = f"question-{next(self._questions)}"
        printed, log = self.node.openclaw(
            self.config(),
            *("agent", "--local", "--json", "--thinking=off", f"--timeout={PATIENCE}"),
            *(f"--session-id={conversation}", f"--message={query.text}"),
        )
        self.check_recall(log, self.scratch / "agents/main/sessions" / f"{conversation}.jsonl")
        return _answer_in(json.loads(printed))

    def close(self) -> None:
        self.node.close()
        shutil.rmtree(self.scratch, ignore_errors=True)


def _answer_in(result: Mapping[str, Any]) -> str:
    payloads, meta = result.get("payloads") or [], result.get("meta") or {}
    # Any before the last were said on the way, between tool calls.
    text = str(payloads[-1].get("text") or "").strip() if payloads else ""
    failed = meta.get("aborted") or meta.get("error") or any(p.get("isError") for p in payloads)
    # It also puts its own notices in an answer's place.
    is_the_models = meta.get("finalAssistantVisibleText") and meta.get("stopReason") != "error"
    if failed or not is_the_models or text in ("", "NO_REPLY"):
        raise RuntimeError(f"OpenClaw gave no answer: {text or 'it said nothing'}")
    return text
