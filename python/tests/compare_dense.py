"""Compares the rankings of `dense` with those of the `sentence-transformers` package.

    PYTHONPATH=python DENSE_PYTHON python/tests/compare_dense.py locomo10.json OTHER_PYTHON

DENSE_PYTHON is that of `memsweep systems prepare dense`, and OTHER_PYTHON has the package: the two
may need different versions of `tokenizers`. It takes the turns and questions of LoCoMo's first
history, and exits with 1 if a top 10 differs by more than rounding.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy
from memsweep import Query, Session, Turn
from memsweep.bridges.dense import Dense

TOP_K = 10
TOLERANCE = 1e-5
REFERENCE = """
import json, sys, numpy, sentence_transformers
model = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
questions, passages = json.load(sys.stdin)
numpy.save(sys.argv[1], model.similarity(model.encode(questions), model.encode(passages)).cpu())
"""


def main(data: str, other_python: str) -> int:
    history = json.loads(Path(data).read_text(encoding="utf-8"))[0]
    chat, questions = history["conversation"], [item["question"] for item in history["qa"]]
    with tempfile.TemporaryDirectory() as folder:
        dense = Dense()
        dense.state, dense.options = Path(folder), {"unit": "turn"}
        dense.open()
        # A session for each turn, so that a hit names its place.
        turns = [turn for key in chat if re.fullmatch(r"session_\d+", key) for turn in chat[key]]
        for place, turn in enumerate(turns):
            is_user = turn["speaker"] == chat["speaker_a"]
            said = Turn("user" if is_user else "assistant", turn["text"])
            dense.add(Session(place + 1, None, [said]))
        texts = json.dumps([questions, [passage.text for passage in dense.passages]])
        file = Path(folder, "cosines.npy")
        subprocess.run([other_python, "-c", REFERENCE, file], input=texts, text=True, check=True)
        reference = numpy.load(file)

    same, gap = 0, 0.0
    for question, cosines in zip(questions, reference, strict=True):
        found = [hit.sessions[0] - 1 for hit in dense.search(Query(question), TOP_K)]
        expected = numpy.argsort(-cosines, kind="stable")[:TOP_K]
        same += found == list(expected)
        differences = [dense.scores(question) - cosines, cosines[found] - cosines[expected]]
        gap = max(gap, *(abs(difference).max() for difference in differences))
    print(f"{same} of {len(questions)} questions have the same top {TOP_K} of {len(turns)} turns")
    print(f"cosines differ by at most {gap:.1e}")
    return int(gap > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
