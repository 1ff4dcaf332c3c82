"""What OpenClaw's memory plugins share: how they are switched on, fed and watched."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from memsweep import Session

from ..sessions import cut_turns, moment, parts
from ..swallowed import report
from .agent import Agent, Config

# Some 6,000 tokens, since a batch may be embedded as one input.
_BATCH_CHARS = 24_000
# The most that OpenClaw allows a hook.
_HOOK_TIMEOUT_MS = 600_000
_FAILED = re.compile(r"(memsweep:|\[(plugins|hooks|context-engine)\]) .*\b(failed|timed out)\b.*")


class Plugin(Agent):
    id: ClassVar[str]
    slots: ClassVar[dict[str, str]]
    message_chars: ClassVar[int]
    """Where it would cut a message short."""
    batch_messages: ClassVar[int] = 500
    """How many messages it takes at once."""
    recalled: ClassVar[str]
    """What the log shows if it took part in an answer."""

    def entry(self) -> Path:
        """The module of the maker's plugin."""
        raise NotImplementedError

    def folder(self) -> Path:
        """The plugin as OpenClaw loads it."""
        return self.entry().parent

    def settings(self, storing: bool) -> Config:
        """The plugin's own config: either to store and not recall, or the reverse."""
        raise NotImplementedError

    def open(self) -> None:
        super().open()
        self._registered = False

    def config(self) -> Config:
        hooks = {"allowConversationAccess": True, "timeoutMs": _HOOK_TIMEOUT_MS}
        entry = {"enabled": True, "config": self.settings(storing=False), "hooks": hooks}
        plugins = {
            "load": {"paths": [str(self.folder())]},
            "allow": [self.id],
            "slots": self.slots,
            "entries": {self.id: entry},
        }
        return {**super().config(), "plugins": plugins}

    def add(self, session: Session) -> None:
        when = moment(session.date)
        for place, batch in enumerate(self.batches(session), start=1):
            self.hosted(
                "store",
                messages=batch.messages,
                key=f"session-{session.id}-{place}",
                time=when.timestamp() * 1000 if when else None,
            )

    def batches(self, session: Session) -> Iterator[Session]:
        """Pieces that it takes whole. Of even length, since a plugin may skip a short one."""
        short_turns = replace(session, turns=cut_turns(session, self.message_chars))
        for part in parts(short_turns, _BATCH_CHARS):
            size = math.ceil(len(part.turns) / math.ceil(len(part.turns) / self.batch_messages))
            for start in range(0, len(part.turns), size):
                yield replace(part, turns=part.turns[start : start + size])

    def hosted(self, op: str, **arguments: Any) -> Any:
        """Runs an operation on the plugin in the host."""
        if not self._registered:
            self.node.host("register", entry=str(self.entry()), config=self.settings(storing=True))
            self._registered = True
        result, complaints = self.node.host(op, **arguments)
        report(self, complaints)
        return result

    def check_recall(self, log: str, transcript: Path) -> None:
        if failure := _FAILED.search(log):
            raise RuntimeError(f"OpenClaw answered without its memory: {failure[0]}")
        if not re.search(self.recalled, log):
            raise RuntimeError(f"OpenClaw answered without asking `{self.id}`")
