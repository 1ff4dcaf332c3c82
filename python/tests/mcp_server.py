"""A tiny MCP memory server, for tests of the `mcp` bridge. It needs the official SDK.

It keeps notes in the folder NOTES_DIR, and ranks them by embeddings from NOTES_BASE_URL, which
takes NOTES_API_KEY and NOTES_MODEL. Each note and each question costs one call.
"""

import json
import math
import os
import urllib.request
from pathlib import Path
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes", log_level="WARNING")
FILE = Path(os.environ["NOTES_DIR"], "notes.jsonl")


def embed(text: str) -> list[float]:
    request = urllib.request.Request(
        f"{os.environ['NOTES_BASE_URL']}/embeddings",
        data=json.dumps({"model": os.environ["NOTES_MODEL"], "input": [text]}).encode(),
        headers={
            "Authorization": f"Bearer {os.environ['NOTES_API_KEY']}",
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request) as reply:
        vector = json.load(reply)["data"][0]["embedding"]
    length = math.hypot(*vector) or 1
    return [value / length for value in vector]


@server.tool()
def remember(title: str, text: str) -> str:
    """Keeps a note."""
    note = {"title": title, "text": text, "vector": embed(text)}
    with FILE.open("a", encoding="utf-8") as file:
        print(json.dumps(note), file=file)
    return "Kept."


@server.tool()
def recall(query: str, limit: int) -> dict[str, Any]:
    """Finds the notes that are nearest to a query."""
    if limit < 1:
        raise ToolError("the limit must be at least 1")
    lines = FILE.read_text(encoding="utf-8").splitlines() if FILE.exists() else []
    wanted = embed(query)

    def similarity(note: dict[str, Any]) -> float:
        return float(sum(a * b for a, b in zip(note["vector"], wanted, strict=True)))

    nearest = sorted(map(json.loads, lines), key=similarity, reverse=True)[:limit]
    return {"notes": [{"title": note["title"], "text": note["text"]} for note in nearest]}


if __name__ == "__main__":
    server.run()
