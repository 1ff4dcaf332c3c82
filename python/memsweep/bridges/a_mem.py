"""A-Mem: notes that a model describes, links and revises."""

from collections.abc import Sequence
from typing import Any

from memsweep import Hit, Query, Session, System

from . import local_encoder
from .hits import from_sessions
from .kept import Origins, load, save
from .source import checkout, import_from
from .swallowed import logged_errors

_KEYWORDS = "List the keywords to search for to answer this question, with commas between them."


class AMem(System):
    provenance = True

    def open(self) -> None:
        if self.options["unit"] not in ("turn", "session"):
            raise ValueError('`unit` must be "turn" or "session"')
        import_from(checkout("memory_layer_robust.py"))
        local_encoder.prefer_downloaded_model()
        from memory_layer_robust import RobustAgenticMemorySystem

        # It takes the proxy's address from OPENAI_BASE_URL alone.
        self._memory = RobustAgenticMemorySystem(
            model_name=local_encoder.MODEL,
            llm_backend="openai",
            llm_model=self.proxy.model,
            api_key=self.proxy.api_key,
            evo_threshold=self.options["evo_threshold"],
        )
        self._memory.llm_controller.llm.client.timeout = None
        self._origins = Origins(self.state)
        self._restore()

    def add(self, session: Session) -> None:
        texts = [f"{turn.speaker.title()}: {turn.text}" for turn in session.turns]
        with logged_errors(self, "amem_robust"):
            for text in texts if self.options["unit"] == "turn" else [session.transcript]:
                # Given no time, it would take the clock's.
                note = self._memory.add_note(text, time=session.date or "unknown")
                self._origins.record([note], session.id)

    def flush(self) -> int:
        return len(self._memory.memories)

    def search(self, query: Query, top_k: int) -> list[Hit]:
        from llm_text_parsers import parse_keywords_response

        text = query.text
        if self.options["keywords"]:
            text = parse_keywords_response(self.proxy.chat(f"{_KEYWORDS}\n\n{text}")) or text
        notes = list(self._memory.memories.values())
        places = [int(place) for place in self._memory.find_related_memories(text, top_k)[1]]
        # Links are positions that a model wrote, so some point at nothing.
        unseen = set(range(len(notes))) - set(places) if self.options["linked"] else set()
        hits = []
        for place in places:
            links = [link for link in dict.fromkeys(notes[place].links) if link in unseen]
            unseen -= set(links)
            hits.append(self._hit([notes[shown] for shown in [place, *links]]))
        return hits

    def readback(self, sessions: Sequence[int]) -> list[Hit]:
        return from_sessions((self._hit([n]) for n in self._memory.memories.values()), sessions)

    def close(self) -> None:
        """The maker's own `save` pickles, and loading a pickle runs whatever it holds."""
        import numpy

        retriever = self._memory.retriever
        saved = {
            "notes": [vars(note) for note in self._memory.memories.values()],
            "corpus": retriever.corpus,
            "evolutions": self._memory.evo_cnt,
        }
        save(self.state / "notes.json", saved)
        if retriever.corpus:
            numpy.save(self.state / "vectors.npy", retriever.embeddings)
        self._origins.save()

    def _restore(self) -> None:
        import numpy
        from memory_layer_robust import RobustMemoryNote

        saved = load(self.state / "notes.json", None)
        if saved and saved["notes"]:
            self._memory.memories = {n["id"]: RobustMemoryNote(**n) for n in saved["notes"]}
            self._memory.evo_cnt = saved["evolutions"]
            self._memory.retriever.corpus = saved["corpus"]
            self._memory.retriever.embeddings = numpy.load(self.state / "vectors.npy")

    def _hit(self, notes: Sequence[Any]) -> Hit:
        """A note, with those that it links to."""
        text = "\nLinked: ".join(
            f"{note.content} (time: {note.timestamp}; context: {note.context};"
            f" keywords: {', '.join(note.keywords)}; tags: {', '.join(note.tags)})"
            for note in notes
        )
        sessions = [session for note in notes for session in self._origins.of(note.id)]
        date = None if notes[0].timestamp == "unknown" else notes[0].timestamp
        return Hit(text, list(dict.fromkeys(sessions)), date=date)
