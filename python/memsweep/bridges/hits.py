"""Ways to pick and order hits."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from memsweep import Hit


def from_sessions(hits: Iterable[Hit], sessions: Sequence[int]) -> list[Hit]:
    """The hits that any of these sessions had a part in, oldest first."""
    wanted = set(sessions)
    found = [hit for hit in hits if wanted.intersection(hit.sessions)]
    return sorted(found, key=lambda hit: min(hit.sessions))


def interleaved(rankings: Iterable[Iterable[Hit]], top_k: int) -> list[Hit]:
    """The first of each ranking, then the second: scores of different kinds do not compare."""
    return [hit for rank in zip_longest(*rankings) for hit in rank if hit is not None][:top_k]
