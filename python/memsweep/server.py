"""Serves a system over HTTP on loopback, for several memories at once."""

import atexit
import functools
import json
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from .file_access import AccessLog, check_databases
from .imports import own_files
from .peer import is_same_user
from .protocol import Responder, encode
from .system import System


@functools.cache
def server_access_log() -> AccessLog:
    """Starts a server's log, with the modules that it has loaded so far. A child is given one."""
    descriptor, file = tempfile.mkstemp(prefix="memsweep-access-")
    os.close(descriptor)
    atexit.register(os.remove, file)
    log = AccessLog(file, ignored=str(Path(__file__).parent))
    for module in list(sys.modules.values()):
        if isinstance(loaded := getattr(module, "__dict__", {}).get("__file__"), str):
            log.read(str(Path(loaded).absolute()))
    log.start()
    return log


def serve_http(kind: type[System], port: int) -> None:
    log = server_access_log()
    for file in own_files(kind):
        log.read(str(file))
    responder = Responder(kind, is_shared=True)
    # Each memory stays on one thread, as SQLite's connections must.
    threads: dict[str | None, ThreadPoolExecutor] = {}

    def reply(request: dict[str, Any]) -> dict[str, Any]:
        op, memory = request["op"], request.get("memory")
        is_opening = op in ("describe", "open")
        if is_opening and (file := log.changed_file()):
            return {"id": request["id"], "error": f"{file} has changed: restart the server"}
        if op == "open":
            # Each memory's state is in a folder of this name, and is deleted after use.
            head, name, _ = request["state"].rpartition(f"{os.sep}memsweep-child-")
            log.ignore(head + name if name else request["state"])
        thread = threads.setdefault(memory, ThreadPoolExecutor(1))
        result = thread.submit(responder.reply, request).result()
        check_databases()
        if op == "close" or (op == "open" and "error" in result):
            threads.pop(memory, thread).shutdown()
        if is_opening and "result" in result:
            result["result"]["access_log"] = log.file
        return result

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            # A web page can reach loopback too, but only a program leaves this header out.
            if "Origin" in self.headers or not is_same_user(self.client_address[1], port):
                self.send_error(403)
                return
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = encode(reply(request))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.serve_forever()
