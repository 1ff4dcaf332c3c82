"""LangGraph's in-memory store, with a file that restores it without embedding anything again."""

import base64
from array import array
from collections.abc import Sequence
from typing import Any

from memsweep import System

from .kept import load, save, vector_size

NAMESPACE = ("memories",)
_ALL = 10_000_000
_BATCH = 64


class SavedStore:
    """LangGraph's own `SqliteStore` needs SQLite extensions, which many Pythons cannot load."""

    def __init__(self, system: System, field: str) -> None:
        """`field` is the path, in each value, of what is embedded."""
        from langgraph.store.memory import InMemoryStore

        self._proxy, self._field = system.proxy, field
        self._file = system.state / "store.json"
        saved = load(self._file, {"values": {}, "vectors": {}})
        self._vectors = {
            text: array("f", base64.b64decode(vector)) for text, vector in saved["vectors"].items()
        }
        index: Any = {"dims": vector_size(system), "embed": self._embed, "fields": [field]}
        self.store = InMemoryStore(index=index)
        self.put_all(saved["values"])

    def put_all(self, values: dict[str, Any]) -> None:
        self._embed(self._texts(values))
        # One by one, as the store rejects a batch in which two values have the same text.
        for key, value in values.items():
            self.store.put(NAMESPACE, key, value)

    def items(self) -> list[Any]:
        return list(self.store.search(NAMESPACE, limit=_ALL))

    def save(self) -> None:
        values = {item.key: item.value for item in self.items()}
        vectors = {
            text: base64.b64encode(self._vectors[text]).decode() for text in self._texts(values)
        }
        save(self._file, {"values": values, "vectors": vectors})

    def _texts(self, values: dict[str, Any]) -> list[str]:
        from langgraph.store.base import get_text_at_path

        return [text for value in values.values() for text in get_text_at_path(value, self._field)]

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        new = [text for text in dict.fromkeys(texts) if text not in self._vectors]
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            for text, vector in zip(batch, self._proxy.embed(batch), strict=True):
                self._vectors[text] = array("f", vector)
        return [self._vectors[text].tolist() for text in texts]
