"""Serves the worker that started this process, with lines on a socket."""

import json
import os
import socket
from collections.abc import Callable
from itertools import chain

from . import warm
from .file_access import check_databases
from .protocol import Responder, encode
from .system import System


def serve(kind: type[System], port: int | None = None) -> None:
    """Serves the worker that started this process. With a port, serves HTTP on loopback instead."""
    if port is None:
        serve_lines(lambda: kind)
    else:
        # Imported here, since it would double the time that every child takes to start.
        from .server import serve_http

        serve_http(kind, port)


def serve_lines(load: Callable[[], type[System]], module: str | None = None) -> None:
    """If `load` imports a `module`, each memory gets a fork that has its packages already."""
    if "MEMSWEEP_BRIDGE" not in os.environ:
        raise SystemExit("memsweep starts this program: name it in a sweep, or give it a port")
    # Taken out, so that no process which the system starts can pass for it.
    host, _, port = os.environ.pop("MEMSWEEP_BRIDGE").rpartition(":")
    token = os.environ.pop("MEMSWEEP_BRIDGE_TOKEN")
    with socket.create_connection((host, int(port))) as link, link.makefile("rb") as lines:
        link.sendall(encode({"token": token}))
        requests = map(json.loads, lines)
        first = next(requests, None)
        if module and first and first["op"] == "open" and warm.preload(module):
            first = warm.fork_for_each(first, requests, lambda reply: link.sendall(encode(reply)))
        if first is None:
            return
        responder = Responder(load())
        for request in chain([first], requests):
            if request["op"] == "reset":
                warm.finish(request, at_once=responder.has_open_memory())
                return
            result = responder.reply(request)
            check_databases()
            link.sendall(encode(result))
