"""Small systems that misbehave on request, and note what they were asked in the file `log`."""

import functools
import json
import os
import queue
import sqlite3
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from pathlib import Path

from memsweep import Hit, System


class Keeper(System):
    """Keeps each session whole, and finds them all."""

    provenance = True

    def note(self, *words):
        with Path(self.options["log"]).open("a") as log:
            log.write(json.dumps([os.getpid(), *words]) + "\n")

    def open(self):
        self.note("open", dict(os.environ), str(self.state))
        self.file = self.state / "kept.json"
        self.kept = json.loads(self.file.read_text()) if self.file.exists() else []

    def add(self, session):
        self.note("add", session.id)
        print("noise", b"\xff\x00", flush=True)
        if self.proxy.model:
            self.proxy.chat(session.transcript)
        if session.id not in self.options.get("drops", []):
            self.kept.append([session.id, session.transcript])

    def flush(self):
        return len(self.kept)

    def search(self, query, top_k):
        self.note("search", [number for number, _ in self.kept])
        hidden = self.options.get("hides", [])
        return [Hit(text, [number]) for number, text in self.kept if number not in hidden]

    def readback(self, sessions):
        return [Hit(text, [number]) for number, text in self.kept if number in sessions]

    def close(self):
        self.file.write_text(json.dumps(self.kept))


class Faulty(Keeper):
    """Fails at the second session of the history that has the word `when`."""

    def add(self, session):
        super().add(session)
        if session.id != 2 or self.options["when"] not in self.kept[0][1]:
            return
        print("about to", self.options["fault"], os.environ.get("SECRET"), file=sys.stderr)
        match self.options["fault"]:
            case "raise":
                raise ValueError("no good")
            case "crash":
                os._exit(7)
            case "hang":
                self.note("helper", subprocess.Popen(["sleep", "600"]).pid)
                time.sleep(600)
            case "garble":
                for descriptor in range(3, 20):
                    if Path(f"/dev/fd/{descriptor}").is_socket():
                        os.write(descriptor, b"\xff{not json\n")
            case "link":
                (self.state / "link").symlink_to("..")


class Spawning(Keeper):
    """Starts helpers that are hard to find, and never stops them."""

    def open(self):
        super().open()
        self.note("helper", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        # A daemon: it has a session of its own, no variables and no parent, but a child.
        script = "(/bin/sleep 600 & echo $!; exec /bin/sleep 600) & echo $!"
        variables = {} if sys.platform == "linux" else None
        shell = subprocess.Popen(
            ["/bin/sh", "-c", script], env=variables, start_new_session=True, stdout=subprocess.PIPE
        )
        shell.wait()
        for _ in range(2):
            self.note("helper", int(shell.stdout.readline()))
        self.note("started")
        time.sleep(self.options.get("sleep", 0))


class Stuck(Keeper):
    """Does not return from `add` until the file `mended` exists."""

    def add(self, session):
        self.note("stuck")
        while not Path(self.options["log"]).with_name("mended").exists():
            time.sleep(0.1)
        super().add(session)


class SlowToClose(Keeper):
    def close(self):
        time.sleep(0.5)
        super().close()
        self.note("close")


class Forgetful(Keeper):
    def close(self):
        pass


class Uncounted(Keeper):
    """Gives no count, and so shows what it has lost only by finding nothing."""

    def flush(self):
        return None

    def search(self, query, top_k):
        return [] if self.options.get("is_fussy") else super().search(query, top_k)

    def close(self):
        if Path(self.options["log"]).with_name("mended").exists():
            super().close()


class Lossy(Keeper):
    """Leaves its last session out of what it saves."""

    def close(self):
        is_mended = Path(self.options["log"]).with_name("mended").exists()
        self.file.write_text(json.dumps(self.kept if is_mended else self.kept[:-1]))


class Picky(Keeper):
    """Finds only the very words of a session, so no question finds anything."""

    def flush(self):
        return None

    def search(self, query, top_k):
        return [Hit(text) for _, text in self.kept if query.text[:30] in text]


class Scattered(Keeper):
    """Keeps its memory beside the log, under its namespace."""

    def open(self):
        (self.state / "note").touch()
        self.file = Path(self.options["log"]).with_name(self.namespace)
        self.kept = json.loads(self.file.read_text()) if self.file.exists() else []


class Remote(Scattered):
    external = True


class Hasty(Keeper):
    """Leaves a model call running, until the provider has seen it."""

    def flush(self):
        threading.Thread(target=self.proxy.chat, args=["late"], daemon=True).start()
        while not Path(self.options["log"]).with_name("seen").exists():
            time.sleep(0.01)
        self.note("flushed")

    def add(self, session):
        pass


class Shortlived(Keeper):
    """Lasts for one question, and minds what options it is given."""

    def search(self, query, top_k):
        if "ASKED" in os.environ or set(self.options) != {"log"}:
            os._exit(1)
        os.environ["ASKED"] = "yes"
        return super().search(query, top_k)


class Vague(Keeper):
    """Loses nothing, but names no session, and words what it finds in its own way."""

    provenance = False

    def search(self, query, top_k):
        return [Hit(f"Found: {hit.text}") for hit in super().search(query, top_k)]

    def readback(self, sessions):
        return [Hit(hit.text) for hit in super().readback(sessions)]


class Restless(Keeper):
    """Every search leaves a trace."""

    reads_write = True

    def search(self, query, top_k):
        hits = super().search(query, top_k)
        self.kept.pop()
        self.close()
        return hits


USED = []


class Consuming(Keeper):
    """Each search uses up a session, in the place that `uses_up` names, and it does not say so."""

    used = 0

    def open(self):
        super().open()
        self.database = sqlite3.connect(":memory:")
        self.database.execute("CREATE TABLE used (session)")
        self.recent, self.queue = None, queue.Queue()
        self.cached = functools.cache(lambda: []) if self.options["uses_up"] == "cache" else list

    def search(self, query, top_k):
        trace = self.state / "used.txt"
        used = self.database.execute("SELECT count(*) FROM used").fetchone()[0]
        used += len(USED) + Consuming.used + len(self.recent or [])
        used += self.queue.qsize() + len(os.environ.get("USED", ""))
        used += len(self.cached())
        used += len(trace.read_text()) if trace.exists() else 0
        hits = super().search(query, top_k)[: max(6 - used, 0)]
        match self.options["uses_up"]:
            case "list":
                self.kept = self.kept[:-1]
            case "global":
                USED.append(1)
            case "class":
                Consuming.used += 1
            case "database":
                self.database.execute("INSERT INTO used VALUES (1)")
            case "file":
                trace.write_text("x" * (used + 1))
            case "queue":
                self.queue.put(1)
            case "cache":
                self.cached().append(1)
            case "variable":
                os.environ["USED"] = "x" * (used + 1)
            case "slowly":
                time.sleep(0.15)
                self.recent = [*(self.recent or []), 1]
        return hits


class Caching(Keeper):
    """Counts and caches as it searches, or loads its model on first use. Neither changes a hit."""

    def open(self):
        super().open()
        self.asked, self.model = Counter(), None

    def search(self, query, top_k):
        if not self.options["is_lazy"]:
            self.asked[query.text] += 1
        elif self.model is None:
            self.note("load")
            time.sleep(0.15)
            self.model = {"weights": [1]}
        return super().search(query, top_k)


class Talkative(Keeper):
    """Fails, quoting all that it was given."""

    def add(self, session):
        print(sys.argv, os.environ.get("DATABASE"), os.environ.get("PIN_PASSWORD"))
        raise ValueError(self.options)


class Agent(Keeper):
    search = System.search

    def answer(self, query, rules):
        self.note("answer", rules)
        return self.proxy.chat(f"{len(self.kept)} sessions. {query.text}")


class Tiring(Agent):
    """Each process has an answer for its first question alone."""

    def answer(self, query, rules):
        self.note("answer", query.text)
        # Kept in a standard module, where memsweep cannot see it or undo it.
        said, sys.said = getattr(sys, "said", "Rye."), ""
        return said


class Caller(Keeper):
    """Sends the sweep's `requests` with the first session, and swallows whatever goes wrong."""

    def add(self, session):
        for path, body, *more in self.options["requests"] if session.id == 1 else []:
            wishes = {"key": self.proxy.api_key, "timeout": 600, **(more[0] if more else {})}
            request = urllib.request.Request(
                self.proxy.base_url + path,
                json.dumps(body).encode(),
                {"Authorization": f"Bearer {wishes['key']}"},
            )
            try:
                with urllib.request.urlopen(request, timeout=wishes["timeout"]) as reply:
                    self.note("reply", reply.read().decode())
            except OSError as error:
                self.note("error", str(error))
                self.proxy.wait_until_idle(0.05)
