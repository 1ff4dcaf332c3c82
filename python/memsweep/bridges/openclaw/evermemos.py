"""OpenClaw with EverMind's context engine, a client of an EverMemOS (now EverOS) server."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlencode

from memsweep import Hit, Query

from ..hits import interleaved
from ..kept import save
from ..source import checkout
from .agent import Config
from .node import HERE
from .plugin import Plugin

_PLUGIN = ("examples", "openclaw-plugin")


class OpenClawEverMemOs(Plugin):
    external = True

    id = "evermind-ai-everos"
    slots: ClassVar = {"memory": "none", "contextEngine": id}
    message_chars = 20_000
    recalled = r"the service served .*/memories/search"

    def open(self) -> None:
        if not os.environ.get("EVEROS_BASE_URL"):
            raise RuntimeError("`openclaw-evermemos` needs its server's address in EVEROS_BASE_URL")
        self._url = os.environ["EVEROS_BASE_URL"].rstrip("/")
        # The server cannot say how much it holds, so another one would pass for an empty memory.
        written_to = self.state / "server.txt"
        if written_to.exists() and written_to.read_text() != self._url:
            raise RuntimeError("this memory is at another server; --fresh builds it at this one")
        written_to.write_text(self._url)
        super().open()

    def variables(self) -> Mapping[str, str]:
        return {"MEMSWEEP_SERVICE": self._url}

    def entry(self) -> Path:
        return checkout(*_PLUGIN, "index.js").joinpath(*_PLUGIN, "index.js")

    def folder(self) -> Path:
        """The maker's plugin, by way of `engine.mjs`."""
        folder = self.scratch / "plugin"
        folder.mkdir(exist_ok=True)
        shutil.copyfile(
            self.entry().with_name("openclaw.plugin.json"), folder / "openclaw.plugin.json"
        )
        save(folder / "package.json", {"type": "module", "openclaw": {"extensions": ["index.js"]}})
        (folder / "index.js").write_text(
            f"import register from {json.dumps(self.entry().as_uri())};\n"
            f"import {{ configured }} from {json.dumps((HERE / 'engine.mjs').as_uri())};\n"
            "export default configured(register);\n"
        )
        return folder

    def settings(self, storing: bool) -> Config:
        return {
            "baseUrl": self._url,
            "userId": self.namespace,
            "groupId": self.namespace,
            "topK": self.options.get("max_results", 20),
            "retrieveMethod": self.options.get("retrieve_method", "hybrid"),
        }

    def search(self, query: Query, top_k: int) -> list[Hit]:
        """Episodes, and the messages that the server has not yet made into one."""
        parameters = {
            "query": query.text,
            "user_id": self.namespace,
            "group_id": self.namespace,
            "memory_types": "episodic_memory",
            "retrieve_method": self.options["retrieve_method"],
            "top_k": top_k,
        }
        url = f"{self._url}/api/v1/memories/search?{urlencode(parameters)}"
        reply, _ = self.node.host("read", url=url)
        episodes = [
            Hit(
                item.get("summary") or item["episode"], (), item.get("score"), item.get("timestamp")
            )
            for item in reply["result"]["memories"]
        ]
        pending = [
            Hit(item["content"], date=item.get("message_create_time"))
            for item in reply["result"].get("pending_messages") or []
        ]
        return interleaved([episodes, pending], top_k)
