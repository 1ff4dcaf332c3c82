"""The metering proxy: an OpenAI-compatible server whose calls memsweep paces, keeps and prices."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Proxy:
    """Give `base_url` and `api_key` to any OpenAI client, or call `chat` and `embed`."""

    base_url: str
    api_key: str
    model: str | None
    """The id of the model that serves every chat request, unless that names one of `models`."""
    embedding_model: str | None
    """Likewise for embeddings."""

    def chat(self, prompt: str | Sequence[Mapping[str, Any]], **parameters: Any) -> str:
        """The text of the reply to one user message, or to a list of messages."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        reply = self._ask("chat/completions", {"messages": messages, **parameters})
        return str(reply["choices"][0]["message"].get("content") or "")

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """One vector for each text."""
        if not texts:
            return []
        return [row["embedding"] for row in self._ask("embeddings", {"input": texts})["data"]]

    def wait_until_idle(self, quiet: float = 0.5) -> None:
        """Waits for background work: until no call has been in flight for `quiet` seconds."""
        # Work that has been queued may not have made its first call yet.
        time.sleep(quiet)
        while (idle := self._ask("activity", None)["idle_seconds"]) < quiet:
            time.sleep(quiet - idle)

    def _ask(self, path: str, body: Mapping[str, Any] | None) -> Any:
        # Imported here, since it is slow to import and many systems call no model.
        import urllib.request

        # It is on loopback, so no proxy that the machine is set to use may come between.
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.HTTPHandler())
        request = urllib.request.Request(
            f"{self.base_url}/{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {self.api_key}", "Content-Type": "application/json"},
        )
        with opener.open(request) as reply:
            if reply.status != 200:
                raise RuntimeError(reply.read().decode(errors="replace"))
            return json.load(reply)
