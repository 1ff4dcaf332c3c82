"""BAI-LAB's MemoryOS: exchanges that pass from short-term to mid-term to long-term memory."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from memsweep import Hit, Query, Session, System

from . import local_encoder
from .hits import from_sessions, interleaved
from .kept import Origins, load, save
from .sessions import exchanges, moment
from .source import checkout, import_from
from .swallowed import printed_errors

Entry = Mapping[str, Any]

_USER = "user"
_ERRORS = r"Error (saving|in|calling|generating|parsing) |\w+Memory: (Error|An unexpected error)"
# It drops an exchange that has an empty side.
_SILENCE = "(no message)"


class MemoryOs(System):
    provenance = True
    reads_write = True

    def open(self) -> None:
        import_from(checkout("memoryos-pypi", "memoryos.py") / "memoryos-pypi")
        local_encoder.prefer_downloaded_model()
        from memoryos import Memoryos

        with printed_errors(self, _ERRORS):
            self._memory = Memoryos(
                user_id=_USER,
                openai_api_key=self.proxy.api_key,
                openai_base_url=self.proxy.base_url,
                data_storage_path=str(self.state),
                llm_model=self.proxy.model,
                embedding_model_name=local_encoder.MODEL,
                short_term_capacity=self.options["short_term_capacity"],
                mid_term_capacity=self.options["mid_term_capacity"],
                long_term_knowledge_capacity=self.options["knowledge_capacity"],
                retrieval_queue_capacity=self.options.get("pages", 7),
            )
        self._memory.client.client.timeout = None
        self._origins = Origins(self.state)
        # It does not save this itself, and a restore would break the chain of pages.
        self._last_page = self.state / "last-page.json"
        self._memory.updater.last_evicted_page_for_continuity = load(self._last_page, None)

    def add(self, session: Session) -> None:
        when = moment(session.date)
        # Given no time, it would take the clock's.
        timestamp = when.strftime("%Y-%m-%d %H:%M:%S") if when else "unknown"
        for said, reply in exchanges(session):
            exchange = {
                "user_input": said or _SILENCE,
                "agent_response": reply or _SILENCE,
                "timestamp": timestamp,
            }
            self._origins.record([_key(exchange)], session.id)
            analysed, known = self._analysed(), set(map(_key, self._knowledge()))
            with printed_errors(self, _ERRORS):
                self._memory.add_memory(**exchange)
            # Knowledge comes from the pages that were analysed just now, which may be far older.
            if learned := set(map(_key, self._knowledge())) - known:
                pages = self._analysed() - analysed
                for source in sorted({s for page in pages for s in self._origins.of(page)}):
                    self._origins.record(learned, source)

    def flush(self) -> int:
        return len(self._everything())

    def search(self, query: Query, top_k: int) -> list[Hit]:
        """What its own `get_response` would show a model."""
        with printed_errors(self, _ERRORS):
            found = self._memory.retriever.retrieve_context(query.text, _USER)
        profile = self._memory.user_long_term_memory.get_raw_user_profile(_USER)
        rankings = [
            # A page with two themes is filed twice.
            {_key(page): self._hit(page) for page in found["retrieved_pages"]}.values(),
            map(self._hit, found["retrieved_user_knowledge"]),
            map(self._hit, found["retrieved_assistant_knowledge"]),
            map(self._hit, reversed(self._memory.short_term_memory.get_all())),
            [] if profile.lower() in ("", "none") else [Hit(f"Profile: {profile}")],
        ]
        return interleaved(rankings, top_k)

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions(self._everything(), sessions)

    def close(self) -> None:
        save(self._last_page, self._memory.updater.last_evicted_page_for_continuity)
        self._origins.save()

    def _pages(self) -> Iterator[Entry]:
        for segment in self._memory.mid_term_memory.sessions.values():
            yield from segment["details"]

    def _analysed(self) -> set[str]:
        return {_key(page) for page in self._pages() if page.get("analyzed")}

    def _knowledge(self) -> list[Entry]:
        return [
            *self._memory.user_long_term_memory.get_user_knowledge(),
            *self._memory.assistant_long_term_memory.get_assistant_knowledge(),
        ]

    def _everything(self) -> list[Hit]:
        entries = [*self._pages(), *self._memory.short_term_memory.get_all(), *self._knowledge()]
        return list({_key(entry): self._hit(entry) for entry in entries}.values())

    def _hit(self, entry: Entry) -> Hit:
        overview = f"\nOverview: {entry['meta_info']}" if entry.get("meta_info") else ""
        return Hit(_text(entry) + overview, self._origins.of(_key(entry)))


def _text(entry: Entry) -> str:
    if "knowledge" in entry:
        return str(entry["knowledge"])
    return f"User: {entry['user_input']}\nAssistant: {entry['agent_response']}"


def _key(entry: Entry) -> str:
    """An exchange has no id until it becomes a page, and knowledge never has one."""
    time = "" if "knowledge" in entry else entry["timestamp"]
    return hashlib.sha256(ascii((time, _text(entry))).encode()).hexdigest()[:24]
