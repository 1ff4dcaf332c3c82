"""Two systems that find all that they were given, and note each session in the file `log`."""

import json
from pathlib import Path

from memsweep import Hit, System


class InState(System):
    def open(self):
        self.file = self.state / "kept"

    def add(self, session):
        with Path(self.options["log"]).open("a") as log:
            log.write(session.transcript + "\n")
        with self.file.open("a") as file:
            file.write(json.dumps(session.transcript) + "\n")

    def search(self, query, top_k):
        return [Hit(json.loads(line)) for line in self.file.read_text().splitlines()]


class AtService(InState):
    external = True

    def open(self):
        self.file = Path(self.options["log"]).with_name(self.namespace)
