"""`dense`: the nearest turns or sessions by cosine, with an encoder that runs locally."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memsweep import Hit, Query, Session, System

from .hits import from_sessions
from .kept import load, save
from .minilm import Encoder


class Dense(System):
    provenance = True

    def open(self) -> None:
        import numpy

        if self.options["unit"] not in ("turn", "session"):
            raise ValueError('`unit` must be "turn" or "session"')
        self._encoder = Encoder()
        saved = load(self.state / "passages.json", {"passages": [], "starts": []})
        self.passages = [Hit(**passage) for passage in saved["passages"]]
        # A vector for each window, and the place of each passage's first one.
        self._starts: list[int] = saved["starts"]
        self._vectors = list(numpy.load(self.state / "vectors.npy")) if self.passages else []
        self._matrix: Any = None

    def add(self, session: Session) -> None:
        lines = [f"{turn.speaker.title()}: {turn.text}" for turn in session.turns]
        for text in lines if self.options["unit"] == "turn" else [session.transcript]:
            self.passages.append(Hit(text, [session.id], date=session.date))
            self._starts.append(len(self._vectors))
            self._vectors += self._encoder.embed(text)
        self._matrix = None

    def flush(self) -> int:
        return len(self.passages)

    def search(self, query: Query, top_k: int) -> list[Hit]:
        if not self.passages:
            return []
        scores = self.scores(query.text)
        return [replace(self.passages[at], score=scores[at]) for at in ranking(scores)[:top_k]]

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(self.passages, sessions)

    def close(self) -> None:
        import numpy

        passages = [vars(passage) for passage in self.passages]
        save(self.state / "passages.json", {"passages": passages, "starts": self._starts})
        numpy.save(self.state / "vectors.npy", self._vectors)

    def scores(self, text: str) -> Any:
        """For each passage, the best cosine between a window of it and one of the text."""
        import numpy

        if self._matrix is None:
            self._matrix = numpy.array(self._vectors)
        # Not `@`: BLAS rounds a row by its position, so equal passages would not tie.
        cosines = [numpy.einsum("ij,j", self._matrix, row) for row in self._encoder.embed(text)]
        return numpy.maximum.reduceat(numpy.max(cosines, axis=0), self._starts)


def ranking(scores: Any) -> Any:
    """The positions in an array of scores: the best first, and of equals the earlier."""
    return (-scores).argsort(kind="stable")
