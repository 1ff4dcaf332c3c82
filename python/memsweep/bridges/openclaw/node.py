"""Runs OpenClaw's command line, and the host that feeds its hooks."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..kept import save

HERE = Path(__file__).resolve().parent


def package(name: str) -> Path:
    return Path(os.environ["MEMSWEEP_ENVIRONMENT"], "node_modules", name)


def _version(node: str) -> tuple[int, ...]:
    printed = subprocess.run([node, "--version"], capture_output=True, text=True).stdout
    return tuple(int(number) for number in re.findall(r"\d+", printed)[:2])


class Node:
    """All but the memory stays in `scratch`: the config has a key, and transcripts pile up."""

    def __init__(self, scratch: Path, variables: Mapping[str, str]) -> None:
        if (node := shutil.which("node")) is None or _version(node) < (22, 14):
            raise RuntimeError("OpenClaw needs `node`, 22.14 or later, on PATH")
        self._node, self._scratch = node, scratch
        self._variables = {
            **os.environ,
            **variables,
            "NODE_OPTIONS": f"--import={(HERE / 'preload.mjs').as_uri()}",
            "OPENCLAW_STATE_DIR": str(scratch),
            "OPENCLAW_NO_AUTO_UPDATE": "1",
            "OPENCLAW_DISABLE_BONJOUR": "1",
            "NO_COLOR": "1",
        }
        self._host: subprocess.Popen[bytes] | None = None

    def openclaw(self, config: Mapping[str, Any], *arguments: str) -> tuple[str, str]:
        """What the command prints, and what it logs."""
        save(self._scratch / "openclaw.json", config)
        done = subprocess.run(
            [self._node, package("openclaw") / "openclaw.mjs", *arguments],
            env=self._variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        sys.stderr.write(done.stderr)
        if done.returncode:
            last_words = (done.stderr or done.stdout).strip()[-500:]
            raise RuntimeError(f"`openclaw {arguments[0]}` exited {done.returncode}: {last_words}")
        return done.stdout, done.stderr

    def host(self, op: str, **arguments: Any) -> tuple[Any, list[str]]:
        """The result of one of `host.mjs`'s operations, and what was logged as going wrong."""
        if self._host is None:
            self._host = subprocess.Popen(
                [self._node, HERE / "host.mjs"],
                env=self._variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        assert self._host.stdin and self._host.stdout
        self._host.stdin.write(json.dumps({"op": op, **arguments}).encode() + b"\n")
        self._host.stdin.flush()
        if not (line := self._host.stdout.readline()):
            raise RuntimeError(f"the host of OpenClaw's hooks exited {self._host.wait()}")
        reply = json.loads(line)
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply.get("result"), reply["complaints"]

    def close(self) -> None:
        if self._host is not None:
            self._host.communicate()
