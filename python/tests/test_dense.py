"""`dense` and `hybrid` with the real model. Run it with the Python of their environment."""

import os
import tempfile
import unittest
from pathlib import Path
from unittest.mock import patch

from memsweep import Hit, Query, Session, Turn
from memsweep.bridges.dense import Dense
from memsweep.bridges.hybrid import Hybrid

FACT = "I have adopted a tortoise, and her name is Quillon."
FILLER = "The quarterly report is due on Monday, and the figures need checking."


class Baselines(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def open(self, kind: type[Dense], *texts: str, unit: str = "turn") -> Dense:
        """Opens the folder, and adds a session for each text."""
        memory = kind()
        memory.state, memory.options = self.folder, {"unit": unit}
        memory.open()
        for number, text in enumerate(texts, memory.flush() + 1):
            memory.add(Session(number, "2024-05-01", [Turn("user", text)]))
        return memory

    def ranked(self, memory: Dense, question: str) -> list[int]:
        return [hit.sessions[0] for hit in memory.search(Query(question), 100)]

    def test_text_beyond_the_first_window_is_found(self) -> None:
        memory = self.open(Dense, FILLER * 40, FILLER * 40 + FACT * 3, unit="session")
        self.assertEqual(self.ranked(memory, "Which reptile is my pet?"), [2, 1])

    def test_equal_passages_tie_in_order_across_a_reopening(self) -> None:
        self.open(Dense).close()
        self.open(Dense, FACT, FILLER * 30, FACT, FACT).close()
        memory = self.open(Dense, FILLER, FACT, FACT)
        self.assertEqual(self.ranked(memory, "My pet")[:5], [1, 3, 4, 6, 7])
        self.assertEqual(len({hit.score for hit in memory.search(Query("My pet"), 5)}), 1)
        self.assertEqual(memory.readback([3]), [Hit(f"User: {FACT}", [3], date="2024-05-01")])

    def test_hybrid_adds_the_reciprocal_ranks_of_what_matches(self) -> None:
        memory = self.open(Hybrid, FILLER, FACT)
        for question, best in [("Adopting tortoises", 2 / 61), ("What is the", 1 / 61)]:
            scores = [hit.score for hit in memory.search(Query(question), 2)]
            self.assertEqual(scores, [best, 1 / 62])

    def test_nothing_to_search_and_nothing_to_search_for(self) -> None:
        self.assertEqual(self.ranked(self.open(Hybrid), "pet"), [])
        self.assertEqual(self.ranked(self.open(Hybrid, ""), ""), [1])

    def test_a_folder_without_the_pinned_files_is_refused(self) -> None:
        with patch.dict(os.environ, MINILM_DIR=str(self.folder)):
            with self.assertRaisesRegex(RuntimeError, "MINILM_DIR must be"):
                self.open(Dense)
            (self.folder / "tokenizer.json").write_text("{}")
            with self.assertRaisesRegex(RuntimeError, "differs from"):
                self.open(Dense)


if __name__ == "__main__":
    unittest.main()
