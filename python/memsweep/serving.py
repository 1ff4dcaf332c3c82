"""The two ways that requests come: as lines on a socket, or over HTTP."""

from __future__ import annotations

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .imports import own_files
from .protocol import Responder
from .system import System


def serve(kind: type[System], port: int | None = None) -> None:
    """Serves the worker that started this process. With a port, serves HTTP on loopback instead."""
    if port is not None:
        _serve_http(Responder(kind), own_files(kind), port)
    elif "MEMSWEEP_BRIDGE" in os.environ:
        _serve_lines(Responder(kind))
    else:
        raise SystemExit("memsweep starts this program: name it in a sweep, or give it a port")


def _encode(message: dict[str, Any]) -> bytes:
    try:
        return json.dumps(message, allow_nan=False).encode() + b"\n"
    except (TypeError, ValueError) as error:
        return _encode({"id": message["id"], "error": f"the result is not JSON: {error}"})


def _serve_lines(responder: Responder) -> None:
    # Taken out, so that no process which the system starts can pass for it.
    host, _, port = os.environ.pop("MEMSWEEP_BRIDGE").rpartition(":")
    token = os.environ.pop("MEMSWEEP_BRIDGE_TOKEN")
    with socket.create_connection((host, int(port))) as link, link.makefile("rb") as lines:
        link.sendall(_encode({"token": token}))
        for line in lines:
            link.sendall(_encode(responder.reply(json.loads(line))))


def _serve_http(responder: Responder, files: list[Path], port: int) -> None:
    loaded = {file: file.read_bytes() for file in files}
    # Each memory stays on one thread, as SQLite's connections must.
    threads: dict[str | None, ThreadPoolExecutor] = {}

    def reply(request: dict[str, Any]) -> dict[str, Any]:
        op, memory = request["op"], request.get("memory")
        for file, content in loaded.items() if op in ("describe", "open") else ():
            if not file.is_file() or file.read_bytes() != content:
                return {
                    "id": request["id"],
                    "error": f"{file.name} has changed: restart the server",
                }
        thread = threads.setdefault(memory, ThreadPoolExecutor(1))
        result = thread.submit(responder.reply, request).result()
        if op == "close" or (op == "open" and "error" in result):
            threads.pop(memory, thread).shutdown()
        return result

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            # A web page can reach loopback too, but only a program leaves this header out.
            if "Origin" in self.headers:
                self.send_error(403)
                return
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = _encode(reply(request))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.serve_forever()
