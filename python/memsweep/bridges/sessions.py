"""A session in the shapes that the libraries take. None of these loses text."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from itertools import groupby

from memsweep import Session, Turn


def moment(date: str | None) -> datetime | None:
    """A date at its own offset, so that its day is the speakers'. With none, it is in UTC."""
    if date is None:
        return None
    parsed = datetime.fromisoformat(date.replace("Z", "+00:00"))
    return parsed.replace(tzinfo=parsed.tzinfo or timezone.utc)


def dated(text: str, date: str | None) -> str:
    """For a system that has no other place for a date."""
    return f"[{date}] {text}" if date else text


def exchanges(session: Session) -> list[tuple[str, str]]:
    """What the user said, and the reply. The first or the last may have an empty side."""
    pairs: list[tuple[str, str]] = []
    for speaker, run in groupby(session.turns, key=lambda turn: turn.speaker):
        text = "\n".join(turn.text for turn in run)
        if speaker == "user":
            pairs.append((text, ""))
        else:
            pairs.append((pairs.pop()[0] if pairs else "", text))
    return pairs


def cut_turns(session: Session, max_chars: int) -> list[Turn]:
    """The turns, with each longer one made into several."""
    return [
        Turn(turn.speaker, turn.text[start : start + max_chars])
        for turn in session.turns
        for start in range(0, len(turn.text), max_chars)
    ]


def parts(session: Session, max_chars: int) -> Iterator[Session]:
    """The session in as few parts as have at most `max_chars` of text each."""
    if max_chars < 1:
        raise ValueError("`max_chars` must be at least 1")
    turns: list[Turn] = []
    for turn in cut_turns(session, max_chars):
        if sum(len(held.text) for held in turns) + len(turn.text) > max_chars:
            yield replace(session, turns=turns)
            turns = []
        turns.append(turn)
    if turns:
        yield replace(session, turns=turns)
