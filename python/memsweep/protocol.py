"""Version 1 of the bridge protocol, from the system's side: one reply to each request."""

import inspect
import json
import sys
import time
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from . import imports, search_only
from .proxy import Proxy
from .rollback import Rollback
from .system import Hit, Query, Session, System, Turn

VERSION = 1

_OPTIONAL = ("search", "readback", "answer")
_LISTING = ("search", "readback")
_TRAITS = ("dates", "provenance", "reads_write", "external")


def encode(message: Mapping[str, Any]) -> bytes:
    try:
        return json.dumps(message, allow_nan=False).encode() + b"\n"
    except (TypeError, ValueError) as error:
        return encode({"id": message["id"], "error": f"the result is not JSON: {error}"})


class Responder:
    """Holds the open memories of one class of system, by their ids."""

    def __init__(self, kind: type[System], is_shared: bool = False) -> None:
        """`is_shared` says that this process holds several memories at once."""
        for op in ("open", "add", "flush", "close", *_OPTIONAL):
            method = getattr(kind, op)
            is_async = inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
            if is_async or (inspect.isgeneratorfunction(method) and op not in _LISTING):
                raise SystemExit(f"`{op}` would never run: make it a plain function")
        self._kind, self._is_shared = kind, is_shared
        # A server goes on to import more, which must not make it look like another system.
        self._sources = imports.own_files(kind) if is_shared else None
        self._open: dict[str, System] = {}
        self._rollbacks: dict[str, Rollback] = {}

    def has_open_memory(self) -> bool:
        return bool(self._open)

    def reply(self, request: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return {"id": request["id"], "result": self._result(request)}
        except Exception as error:
            # Only the last lines are shown, and these frames would crowd out the system's own.
            frames = error.__traceback__
            while frames and frames.tb_frame.f_code.co_filename == __file__:
                frames = frames.tb_next
            traceback.print_exception(type(error), error, frames)
            # Only `memsweep debug` gives a child a terminal.
            if not self._is_shared and frames and sys.stdin and sys.stdin.isatty():
                import pdb

                pdb.post_mortem(frames)
            return {"id": request.get("id"), "error": f"{type(error).__name__}: {error}"}

    def _result(self, request: Mapping[str, Any]) -> dict[str, Any]:
        match request["op"]:
            case "describe":
                files = self._sources or imports.own_files(self._kind)
                names = imports.imported_packages(files).union(request.get("packages", ()))
                if request.get("import_all"):
                    imports.import_installed(names)
                return {
                    "protocol": VERSION,
                    "can": self._can(),
                    "search_options": search_only.declared(self._kind.search_options),
                    "search_sources": [str(file) for file in search_only.sources(self._kind)],
                    "sources": [str(file) for file in files],
                    "packages": imports.locate(names),
                }
            case "open":
                system = self._kind()
                system.state, system.options = Path(request["state"]), request["options"]
                system.namespace = request["namespace"]
                proxy = request["proxy"]
                system.proxy = Proxy(*(proxy[field] for field in Proxy.__dataclass_fields__))
                system.open()
                self._open[request["memory"]] = system
                return {"protocol": VERSION, "can": self._can()}
            case "close":
                self._rollbacks.pop(request["memory"], None)
                self._open.pop(request["memory"]).close()
                return {}
            # In a server, another thread may be searching.
            case "add" if not self._is_shared:
                with search_only.forbidden(system := self._open[request["memory"]]):
                    return _ask(system, request)
        memory = request["memory"]
        if not request.get("read_only"):
            return _ask(self._open[memory], request)
        if memory not in self._rollbacks:
            self._rollbacks[memory] = Rollback(self._open[memory], self._is_shared)
        began = time.monotonic()
        result = _ask(self._open[memory], request)
        return {**result, "changed": self._rollbacks[memory].settle(time.monotonic() - began)}

    def _can(self) -> list[str]:
        overridden = [op for op in _OPTIONAL if getattr(self._kind, op) is not getattr(System, op)]
        return overridden + [trait for trait in _TRAITS if getattr(self._kind, trait)]


def _ask(system: System, request: Mapping[str, Any]) -> dict[str, Any]:
    match request["op"]:
        case "add":
            session = request["session"]
            turns = [Turn(turn["speaker"], turn["text"]) for turn in session["turns"]]
            system.add(Session(session["id"], session["date"], turns))
            return {}
        case "flush":
            return {"items": system.flush()}
        case "search":
            return _hits(system.search(_query(request), request["top_k"]))
        case "readback":
            return _hits(system.readback(request["sessions"]))
        case "answer":
            return {"text": system.answer(_query(request), request["rules"])}
    raise ValueError(f"version {VERSION} of the protocol has no `{request['op']}`")


def _query(request: Mapping[str, Any]) -> Query:
    return Query(request["query"]["text"], request["query"]["date"])


def _hits(hits: Iterable[Hit]) -> dict[str, Any]:
    rows = []
    for hit in hits:
        if not isinstance(hit, Hit):
            raise TypeError(f"a hit must be a memsweep.Hit, not {type(hit).__name__}")
        # NumPy's numbers are no JSON, and neither is NaN.
        score = None if hit.score is None else float(hit.score)
        rows.append(
            {
                "text": hit.text,
                "sessions": [int(session) for session in hit.sessions],
                "score": score if score is not None and abs(score) < 1e38 else None,
                "date": hit.date,
            }
        )
    return {"hits": rows}
