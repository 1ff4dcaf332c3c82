"""A system that keeps as many sessions as the lowest of many settings allows."""

import importlib
import json
import os
import time
from pathlib import Path

import ranker
from systems import Keeper

try:
    from extra import LIMIT
except ImportError:
    LIMIT = 6

HERE = Path(__file__).parent


def setting(name):
    # No source has the file's name, so only its being opened shows that it is used.
    return int((HERE / f"{name}.cfg").read_text().split()[2])


AT_IMPORT = setting("at_import")


class Tuned(Keeper):
    def open(self):
        super().open()
        self.limits = [LIMIT, AT_IMPORT, ranker.limit(), setting("in_open")]
        self.limits.append(int(os.environ.get("LIMIT", "6")))
        # Its own output, which it also reads.
        statistics = HERE / "statistics.json"
        if statistics.exists():
            statistics.read_text()
        statistics.write_text(json.dumps(time.time()))

    def add(self, session):
        if session.id <= setting("in_add"):
            super().add(session)

    def search(self, query, top_k):
        for file in [*HERE.glob("*.toml"), *HERE.glob("rep*"), *HERE.glob(".memsweep/*")]:
            file.read_bytes()
        editable = importlib.import_module("edit" + "able")
        limit = min(*self.limits, setting("in_search"), editable.LIMIT)
        return super().search(query, top_k)[:limit]
