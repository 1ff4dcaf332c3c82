"""`hybrid`: the rankings of `dense` and of BM25, merged by reciprocal rank fusion."""

from collections.abc import Sequence
from typing import Any

from memsweep import Session

from .dense import Dense, ranking

# The constant of reciprocal rank fusion: a passage gets 1 / (60 + rank) from each ranking.
_K = 60


class Hybrid(Dense):
    def open(self) -> None:
        super().open()
        self._keywords: _Keywords | None = None

    def add(self, session: Session) -> None:
        super().add(session)
        self._keywords = None

    def scores(self, text: str) -> Any:
        import numpy

        if self._keywords is None:
            self._keywords = _Keywords([passage.text for passage in self.passages])
        fused = numpy.zeros(len(self.passages))
        for order in (ranking(super().scores(text)), self._keywords.matches(text)):
            fused[order] += 1 / (_K + numpy.arange(1, len(order) + 1))
        return fused


class _Keywords:
    """BM25, with the `k1` and `b` of the `bm25` baseline."""

    def __init__(self, texts: Sequence[str]) -> None:
        import bm25s

        self._index = bm25s.BM25(k1=1.2, b=0.75)
        terms = _terms(texts)
        self._vocabulary = set().union(*terms)
        # The library cannot index a corpus that has no term.
        if self._vocabulary:
            self._index.index(terms, show_progress=False)

    def matches(self, text: str) -> Any:
        """The positions of the passages that share a term with the text, best first."""
        terms = [term for term in _terms([text])[0] if term in self._vocabulary]
        if not terms:
            return []
        scores = self._index.get_scores(terms)
        return ranking(scores)[: (scores > 0).sum()]


def _terms(texts: Sequence[str]) -> Any:
    import bm25s
    import Stemmer

    # Its defaults drop one-digit numbers, and keep words such as "what" and "did".
    return bm25s.tokenize(
        texts,
        token_pattern=r"\w+",
        stopwords="en_plus",
        stemmer=Stemmer.Stemmer("english"),
        return_ids=False,
        show_progress=False,
    )
