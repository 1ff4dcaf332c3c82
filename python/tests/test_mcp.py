"""The `mcp` bridge against `mcp_server.py`. Run it with the Python of that bridge's environment."""

import os
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

from memsweep import Hit, Proxy, Query, Session, Turn
from memsweep.bridges.mcp_mapping import fill, read_hits
from memsweep.bridges.mcp_stdio import Mcp

HERE = Path(__file__).resolve().parent
SEARCH = {
    "tool": "recall",
    "arguments": {"query": "{query}", "limit": "{top_k}"},
    "hits": "notes",
    "text": "text",
    "session": "title",
}
ENV = {
    "MCP_COMMAND": shlex.join([sys.executable, str(HERE / "mcp_server.py")]),
    "NOTES_DIR": "{state}",
    "NOTES_BASE_URL": "{base_url}",
    "NOTES_API_KEY": "{api_key}",
    "NOTES_MODEL": "{embedding_model}",
}
OPTIONS = {
    "add": {"tool": "remember", "arguments": {"title": "Session {id}", "text": "{text}"}},
    "search": SEARCH,
}


class Mapping(unittest.TestCase):
    def test_a_lone_placeholder_keeps_its_type_and_a_missing_date_is_left_out(self) -> None:
        template = {"k": "{top_k}", "on": "{date}", "all": ["{top_k}{date}", '{"a": {}}', True]}
        filled = fill(template, {"top_k": 3, "date": None}, "search")
        self.assertEqual(filled, {"k": 3, "all": ["3", '{"a": {}}', True]})

    def test_hits_are_read_from_each_shape_of_result(self) -> None:
        self.assertEqual(read_hits({}, None, ["a", "1.50"]), [Hit("a"), Hit("1.50")])
        self.assertEqual(read_hits({"text": "t"}, None, ['{"t": ["a", "b"]}']), [Hit("a\nb")])
        self.assertEqual(read_hits({"hits": ""}, {"result": "…"}, ['["a"]']), [Hit("a")])
        search = {"hits": "data.found", "text": "t", "session": "s"}
        found = [{"t": "a", "s": "v2/session-12"}, {"t": "b", "s": "profile"}]
        hits = read_hits(search, {"data": {"found": found}}, [])
        self.assertEqual(hits, [Hit("a", [12]), Hit("b", [])])


class Server(unittest.TestCase):
    def setUp(self) -> None:
        command = [sys.executable, str(HERE / "stand_in.py")]
        model = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.addCleanup(model.kill)
        assert model.stdout
        self.proxy = Proxy(model.stdout.readline().strip(), "key", None, "embedder")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def open(self, state: Path, **options: Any) -> Mcp:
        state.mkdir(exist_ok=True)
        memory = Mcp()
        memory.state, memory.proxy, memory.options = state, self.proxy, OPTIONS | options
        with mock.patch.dict(os.environ, ENV | options.get("env", {})):
            memory.open()
        self.addCleanup(memory.close)
        return memory

    def test_text_with_braces_is_found_unchanged_after_a_move(self) -> None:
        text = "My tortoise types {api_key}, {id} and {{nothing}} \\1 é"
        memory = self.open(self.folder / "a")
        memory.add(Session(1, None, [Turn("user", "I like rain.")]))
        memory.add(Session(2, None, [Turn("user", text)]))
        memory.close()
        memory = self.open((self.folder / "a").rename(self.folder / "b"))
        self.assertEqual(memory.search(Query("{tortoise} types"), 1), [Hit(f"User: {text}", [2])])

    def test_a_server_that_cannot_start_says_why(self) -> None:
        cases: list[tuple[dict[str, Any], str]] = [
            ({"env": {"MCP_COMMAND": ""}}, "`env.MCP_COMMAND` must start the server"),
            ({"env": {"MCP_COMMAND": "no-such-server"}}, "no program `no-such-server`"),
            ({"env": {"MCP_COMMAND": f"{sys.executable} -c ''"}}, "did not start as an MCP server"),
            ({"env": {"A": "{model}"}}, "`A` has the placeholder {model}; it takes {state}"),
            ({"add": {}}, "`add` needs a `tool`"),
        ]
        for options, cause in cases:
            with self.subTest(cause), self.assertRaisesRegex(Exception, cause):
                self.open(self.folder, **options)

    def test_a_wrong_mapping_says_why(self) -> None:
        memory = self.open(self.folder)
        memory.add(Session(1, None, [Turn("user", "I like rain.")]))
        cases: list[tuple[dict[str, Any], str]] = [
            ({"tool": "find"}, "no tool `find` for `search`; it has remember, recall"),
            ({"arguments": {"query": "{text}"}}, "`search` has the placeholder {text}"),
            ({"arguments": {"query": "a", "limit": 0}}, "`recall` failed: .*must be at least 1"),
            ({"hit": "notes"}, "`search` has no key `hit`"),
            ({"hits": "results"}, "`results`, but the server gave the keys notes"),
            ({"hits": ""}, "must lead to a list"),
            ({"text": "body"}, "`body`, but the server gave the keys title, text"),
        ]
        for change, cause in cases:
            memory.options = OPTIONS | {"search": SEARCH | change}
            with self.subTest(cause), self.assertRaisesRegex(Exception, cause):
                memory.search(Query("rain"), 1)


if __name__ == "__main__":
    unittest.main()
