"""Any MCP memory server over stdio, through the official SDK. Each memory has its own process."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from memsweep import Hit, Query, Session, System

from .mcp_mapping import check_call, fill, read_hits

# A variable and not an option, since a worker's operator allows a system by its variables.
_COMMAND = "MCP_COMMAND"
_FILLED_IN = re.compile(r"\{(state|base_url|api_key|model|embedding_model)\}")


class Mcp(System):
    # Only with `search.session`, so a sweep claims it in its own `can`.
    provenance = True

    def open(self) -> None:
        from anyio.from_thread import start_blocking_portal
        from mcp import Client, StdioServerParameters

        check_call("add", self.options["add"])
        program, *arguments = self._command()
        # The SDK would pass on only a few variables, and this process has no more than it may.
        server = StdioServerParameters(
            command=program, args=arguments, env=self._variables(), cwd=self.state
        )
        with ExitStack() as stack:
            # The SDK is asynchronous, so its event loop gets a thread.
            self._portal = stack.enter_context(start_blocking_portal())
            try:
                connection = self._portal.wrap_async_context_manager(Client(server))
                self._client = stack.enter_context(connection)
                self._tools = self._list_tools()
            except Exception as error:
                raise RuntimeError(
                    f"`{program}` did not start as an MCP server: {_cause(error)}"
                ) from None
            self._stack = stack.pop_all()

    def add(self, session: Session) -> None:
        values = {"text": session.transcript, "id": str(session.id), "date": session.date}
        self._call("add", values)

    def flush(self) -> None:
        # MCP cannot ask whether all is indexed, but a server's model calls can be waited for.
        if self.proxy.model or self.proxy.embedding_model:
            self.proxy.wait_until_idle()

    def search(self, query: Query, top_k: int) -> list[Hit]:
        search = self.options["search"]
        check_call("search", search, ["hits", "text", "session"])
        result = self._call("search", {"query": query.text, "top_k": top_k, "date": query.date})
        return read_hits(search, result.structured_content, _texts(result))[:top_k]

    def close(self) -> None:
        self._stack.close()

    def _command(self) -> list[str]:
        words: list[str] = fill(
            shlex.split(os.environ.get(_COMMAND, "")), self._placeholders(), _COMMAND
        )
        if not words:
            raise ValueError(f"`env.{_COMMAND}` must start the server, as in `server --stdio`")
        if not shutil.which(words[0]):
            raise ValueError(f"there is no program `{words[0]}` on PATH or at that path")
        return words

    def _variables(self) -> dict[str, str]:
        return {
            name: fill(value, self._placeholders(), name) if _FILLED_IN.search(value) else value
            for name, value in os.environ.items()
        }

    def _placeholders(self) -> dict[str, str]:
        """Those of every option. A model is one only if the sweep names it."""
        values = {"state": str(self.state), **vars(self.proxy)}
        return {name: value for name, value in values.items() if value is not None}

    def _list_tools(self) -> list[str]:
        names, cursor = list[str](), None
        while True:
            page = self._portal.call(partial(self._client.list_tools, cursor=cursor))
            names += [tool.name for tool in page.tools]
            if not (cursor := page.next_cursor):
                return names

    def _call(self, option: str, values: Mapping[str, Any]) -> Any:
        tool, template = self.options[option]["tool"], self.options[option]["arguments"]
        if tool not in self._tools:
            tools = ", ".join(self._tools) or "none"
            raise ValueError(f"the server has no tool `{tool}` for `{option}`; it has {tools}")
        arguments = fill(template, {**values, **self._placeholders()}, option)
        try:
            result = self._portal.call(self._client.call_tool, tool, arguments)
        except Exception as error:
            raise RuntimeError(f"the tool `{tool}` failed: {_cause(error)}") from None
        if result.is_error:
            raise RuntimeError(f"the tool `{tool}` failed: {' '.join(_texts(result))}")
        return result


def _texts(result: Any) -> list[str]:
    return [block.text for block in result.content if block.type == "text"]


def _cause(error: BaseException) -> str:
    """The SDK's task groups wrap an error in exception groups, whose own text says nothing."""
    while inner := getattr(error, "exceptions", None):
        error = inner[0]
    return str(error) or type(error).__name__
