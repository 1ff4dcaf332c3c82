"""The Python API. The binary's suite runs this, with MEMSWEEP_BINARY set."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import memsweep

MINE = """
from memsweep import Hit, System

class Mine(System):
    provenance = True
    search_options = ["last"]

    def add(self, session):
        (self.state / str(session.id)).write_text(session.transcript)

    def search(self, query, top_k):
        if self.options.get("fail"):
            raise KeyError("on request")
        files = sorted(self.state.iterdir())[-self.options.get("last", 1) :]
        return [Hit(file.read_text(), [int(file.name)]) for file in files]
"""
DATA = {"benchmark": "custom", "path": "data"}


class Provider(ThreadingHTTPServer):
    """Counts its calls, and replies once it is released."""

    def __init__(self):
        self.calls, self.released = [], threading.Event()
        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.calls.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.released.wait()
        body = json.dumps({"choices": [{"message": {"content": "Oslo"}, "finish_reason": "stop"}]})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def eventually(is_so):
    deadline = time.monotonic() + 300
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Api(unittest.TestCase):
    def setUp(self):
        os.chdir(tempfile.mkdtemp(dir=Path.home()))
        Path("mine.py").write_text(MINE)
        Path("data").mkdir()
        said = ["I live in Oslo.", "My cat is Tom."]
        sessions = [
            {"id": f"s{n}", "messages": [{"role": "user", "content": text}]}
            for n, text in enumerate(said)
        ]
        questions = [
            {"question": "Where do I live?", "answer": "Oslo", "evidence": ["s0"]},
            {"question": "Who is my cat?", "answer": "Tom", "evidence": ["s1"]},
        ]
        for name, rows in [("sessions", sessions), ("questions", questions)]:
            Path("data", f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def test_a_function_is_a_metric_and_a_failure_widens_its_bounds(self):
        def names_tom(row):
            return "Tom" in row["hits"][0]["text"]

        result = memsweep.run(**DATA, system="mine.py", grid={"last": [1, 2]})
        scores = result.add_metric(names_tom)
        self.assertEqual([(it["value"], it["n"]) for it in scores], [(100, 2), (0, 2)])
        self.assertEqual(result.scores[-2:], scores)
        self.assertEqual([row["metrics"]["names_tom"] for row in result.questions], [1, 1, 0, 0])
        with self.assertRaisesRegex(memsweep.BadInput, "gave 7 for question 1"):
            result.add_metric(lambda _: 7, "seven")
        with self.assertRaisesRegex(memsweep.BadInput, "has a metric `evidence_recall`"):
            result.add_metric(names_tom, "evidence_recall")

        failed = memsweep.run(**DATA, system="mine.py", options={"fail": True})
        [score] = failed.add_metric(names_tom)
        self.assertEqual((score["value"], score["bounds"], score["unscored"]), (None, [0, 100], 2))

    def test_a_grid_gives_plain_rows_that_load_gives_again(self):
        result = memsweep.run(**DATA, system="mine.py", grid={"last": [1, 2]})
        found = [
            (row["options"], row["gold"], len(row["hits"]), row["metrics"]["evidence_recall"])
            for row in result.questions
        ]
        one, two = {"last": 1}, {"last": 2}
        expected = [
            (one, "Oslo", 1, 0),
            (one, "Tom", 1, 1),
            (two, "Oslo", 2, 1),
            (two, "Tom", 2, 1),
        ]
        self.assertCountEqual(found, expected)
        self.assertEqual((result.complete, result.cost["calls"]), (True, 0))
        loaded = memsweep.load("custom")
        os.chdir("data")
        self.assertEqual((loaded.scores, loaded.questions), (result.scores, result.questions))
        self.assertIn("mine@last=2", str(loaded))

    def test_options_keep_their_types(self):
        options = {"text": "1,2", "word": "true", "none": None, "nested": {"a": [1.5]}}
        result = memsweep.run(**DATA, system=Path("mine.py"), options=options)
        self.assertEqual(result.questions[0]["options"], options)

    def test_a_class_is_found_by_its_file(self):
        with mock.patch.object(sys, "path", [str(Path.cwd()), *sys.path]):
            from mine import Mine
        result = memsweep.run(**DATA, system=[Mine, "bm25"], store="elsewhere")
        self.assertEqual({row["system"] for row in result.questions}, {"Mine", "bm25"})
        self.assertFalse(Path(".memsweep").exists())

    def test_plan_and_compare(self):
        self.assertEqual(memsweep.plan(**DATA, system="mine.py")["cached_jobs"], 0)
        worse, better = (
            memsweep.run(**DATA, system="mine.py", options={"last": n}) for n in (1, 2)
        )
        plan = memsweep.plan(**DATA, system="mine.py", options={"last": 2})
        self.assertEqual(plan["cached_jobs"], plan["jobs"])
        self.assertIs(memsweep.compare(worse, better)["regressed"], False)
        self.assertIs(memsweep.compare(better, "custom@1")["regressed"], True)
        with self.assertRaisesRegex(memsweep.BadInput, "different stores"):
            memsweep.compare(worse, memsweep.run(**DATA, system="bm25", store="other"))

    def test_failed_questions_give_a_result_and_bad_input_the_binarys_message(self):
        result = memsweep.run(**DATA, system="mine.py", options={"fail": True})
        self.assertFalse(result.complete)
        self.assertIn("KeyError", result.questions[0]["error"])
        for call, cause in [
            (lambda: memsweep.run(benchmark="memoraa", system="bm25"), "memora"),
            (lambda: memsweep.run(**DATA, system="bm25", limt=3), "--limit"),
            (lambda: memsweep.run(**DATA, system="bm25", options={"x": object()}), "no JSON"),
            (lambda: memsweep.run(**DATA, system=Api), "a file of its own"),
            (lambda: memsweep.load("nothing"), "nothing"),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(memsweep.BadInput, cause):
                call()
        with (
            mock.patch.dict(os.environ, MEMSWEEP_BINARY="nowhere"),
            self.assertRaisesRegex(memsweep.Error, "MEMSWEEP_BINARY"),
        ):
            memsweep.load("custom")

    def test_an_interrupt_or_the_callers_death_keeps_the_calls_in_flight(self):
        for number in (signal.SIGINT, signal.SIGKILL):
            with self.subTest(number), Provider() as provider:
                address = f"http://127.0.0.1:{provider.server_port}"
                Path("s.toml").write_text(f"providers.p.base_url = '{address}'")
                sweep = {**DATA, "system": "bm25", "model": "p/m", "judge": "builtin/rules"}
                script = (
                    "import memsweep, signal; signal.signal(2, signal.default_int_handler);"
                    f"memsweep.run('s.toml', **{sweep})"
                )
                caller = subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE)
                eventually(lambda: provider.calls)
                caller.send_signal(number)
                if number == signal.SIGINT:
                    next(line for line in caller.stderr if b"Stopping" in line)
                provider.released.set()
                self.assertEqual(b"KeyboardInterrupt" in caller.communicate()[1], number == 2)
                self.assertTrue(memsweep.run("s.toml", **sweep).complete)
                self.assertEqual(len(provider.calls), 2)


if __name__ == "__main__":
    unittest.main()
