"""What a system is given, and what it gives back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from .proxy import Proxy


@dataclass(frozen=True)
class Turn:
    speaker: Literal["user", "assistant"]
    text: str


@dataclass(frozen=True)
class Session:
    """One conversation. Its speakers need not alternate."""

    id: int
    """Its place in the history, from 1."""
    date: str | None
    """ISO 8601: a day, or a time with or without an offset."""
    turns: Sequence[Turn]

    @property
    def messages(self) -> list[dict[str, str]]:
        """The turns as chat APIs take them."""
        return [{"role": turn.speaker, "content": turn.text} for turn in self.turns]

    @property
    def transcript(self) -> str:
        """The turns, one a line."""
        return "\n".join(f"{turn.speaker.title()}: {turn.text}" for turn in self.turns)


@dataclass(frozen=True)
class Query:
    text: str
    date: str | None = None
    """The day on which it is asked, if the benchmark says."""


@dataclass(frozen=True)
class Hit:
    """One thing that a system recalled."""

    text: str
    sessions: Sequence[int] = ()
    """The ids of the sessions that it came from."""
    score: float | None = None
    date: str | None = None
    """ISO 8601. Left out, it is the date of the last of its sessions."""


class System:
    """One memory. Override `add`, and `search` or `answer`; the rest as far as you need them.

    An instance lives from `open` to `close`. The next one, perhaps on another machine, gets a
    copy of `state` and nothing else.
    """

    dates: ClassVar[bool] = True
    """It makes use of each session's date."""
    provenance: ClassVar[bool] = False
    """Its search hits name their sessions."""
    reads_write: ClassVar[bool] = False
    """A search or an answer changes it, so memsweep opens a fresh copy without checking."""
    external: ClassVar[bool] = False
    """It is kept at a service, which no snapshot can copy and whose cost is unknown."""
    search_options: ClassVar[Sequence[str]] = ()
    """The options that only questions need. Variants that differ in these alone share a memory."""
    search_sources: ClassVar[Sequence[str]] = ()
    """Its files, from this class's folder, that only questions need. An edit keeps the memory."""

    state: Path
    """The folder to keep everything in. Its path may differ each time."""
    options: Mapping[str, Any]
    """The sweep's `options`, and when it is opened for questions, its `search_options` too."""
    namespace: str
    """A name that this memory keeps. With `external`, no other build of it has the same."""
    proxy: Proxy
    """The way to its models."""

    def open(self) -> None:
        """Loads what `state` holds. For a new memory it is empty."""

    def add(self, session: Session) -> None:
        """Takes in the next session."""
        raise NotImplementedError(f"{type(self).__name__} has no `add`")

    def flush(self) -> int | None:
        """Returns once all that was added is indexed, with the number of items if it is known."""
        return None

    def search(self, query: Query, top_k: int) -> Iterable[Hit]:
        """At most `top_k` hits, best first."""
        raise NotImplementedError(f"{type(self).__name__} has no `search`")

    def readback(self, sessions: Sequence[int]) -> Iterable[Hit]:
        """All that it kept from these sessions, each hit naming its own."""
        raise NotImplementedError(f"{type(self).__name__} has no `readback`")

    def answer(self, query: Query, rules: str) -> str:
        """Answers from its own memory, by the benchmark's rules. This makes it an agent."""
        raise NotImplementedError(f"{type(self).__name__} has no `answer`")

    def close(self) -> None:
        """Leaves `state` whole, to be copied."""
