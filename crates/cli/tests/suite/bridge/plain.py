"""A program that knows only the protocol's required fields, as one in another language might."""

import json
import os
import socket
import time
from pathlib import Path

link = socket.create_connection(os.environ["MEMSWEEP_BRIDGE"].split(":")).makefile("rw")
print(json.dumps({"token": os.environ["MEMSWEEP_BRIDGE_TOKEN"]}), file=link, flush=True)
for line in link:
    request, result = json.loads(line), {"protocol": 1, "can": ["search"]}
    match request["op"]:
        case "open":
            options, file = request["options"], Path(request["state"]) / "kept.json"
            kept = json.loads(file.read_text()) if file.exists() else []
            time.sleep(options.get("startup", 0))
        case "add":
            kept.append(" ".join(turn["text"] for turn in request["session"]["turns"]))
        case "search":
            settings = Path(f"{Path(__file__).parent}/limits.json")
            limit = json.loads(settings.read_text()) if settings.exists() else None
            result = {"hits": [{"text": text} for text in kept[:limit]]}
            kept = kept[:-1] if options.get("uses_up") else kept
        case "close":
            file.write_text(json.dumps(kept))
    if request["op"] != "describe":
        with Path(options["log"]).open("a") as log:
            print(json.dumps([os.getpid(), request["op"]]), file=log)
    print(json.dumps({"id": request["id"], "result": result}), file=link, flush=True)
