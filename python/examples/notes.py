"""A model takes notes on each session, and a question finds those that share its words."""

import json
import re
from collections.abc import Sequence

from memsweep import Hit, Query, Session, System


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


class Notes(System):
    provenance = True

    def open(self) -> None:
        self.file = self.state / "notes.json"
        self.notes = json.loads(self.file.read_text()) if self.file.exists() else []

    def add(self, session: Session) -> None:
        reply = self.proxy.chat(f"List the facts in this chat, one a line.\n\n{session.transcript}")
        self.notes += [[line, session.id] for line in reply.splitlines() if line.strip()]

    def search(self, query: Query, top_k: int) -> list[Hit]:
        ranked = sorted(self.notes, key=lambda note: -len(words(note[0]) & words(query.text)))
        return [Hit(text, [session]) for text, session in ranked[:top_k]]

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return [Hit(text, [session]) for text, session in self.notes if session in sessions]

    def close(self) -> None:
        self.file.write_text(json.dumps(self.notes))
