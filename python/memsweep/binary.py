"""Runs the `memsweep` binary, which does all the work."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .notebook import ProgressBars, is_notebook

# What `run` exits with when it has a report, in which some questions are unscored.
_UNSCORED = 3
_BAD_INPUT = 2


class Error(Exception):
    """The binary has failed, as on a full disk. The text is its own."""


class BadInput(Error, ValueError):
    """Something that the caller can mend. No model was called."""


def find_binary() -> str:
    beside = [sysconfig.get_path("scripts"), str(Path(sys.executable).parent)]
    search_path = os.pathsep.join([*beside, os.environ.get("PATH", "")])
    named = os.environ.get("MEMSWEEP_BINARY")
    found = shutil.which(named) if named else shutil.which("memsweep", path=search_path)
    if not found:
        place = f"at {named}, which MEMSWEEP_BINARY names" if named else "beside Python or on PATH"
        raise Error(f"there is no memsweep binary {place}")
    return str(Path(found).absolute())


def flags(settings: Mapping[str, Any]) -> Iterator[str]:
    """`top_k=[5, 10]` as `--top-k=5 --top-k=10`, and a dict as `--flag=KEY=VALUE` for each item."""
    for name, value in settings.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif isinstance(value, Mapping):
            yield from (f"{flag}={key}={item}" for key, item in value.items())
        elif value is not None and value is not False:
            yield from (f"{flag}={item}" for item in as_list(value))


def as_list(value: Any) -> list[Any]:
    is_one = isinstance(value, (str, Mapping, type)) or not hasattr(value, "__iter__")
    return [value] if is_one else list(value)


@contextmanager
def call(arguments: Sequence[str], folder: Path | None = None) -> Iterator[IO[str]]:
    """Runs a command to its end, and gives its stdout. Its stderr is passed on as it comes."""
    # So that `python3`, which runs a system, is this interpreter with its packages.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    variables = {**os.environ, "PATH": path, "MEMSWEEP_STOP_ON_EOF": "1"}
    variables["MEMSWEEP_PROGRESS"] = "json" if is_notebook() else ""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        # In a session of its own, so that it gets each interrupt once, from here.
        with subprocess.Popen(
            [find_binary(), *arguments],
            cwd=folder,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        ) as process:
            message = _follow(process)
        if process.returncode not in (0, _UNSCORED):
            kind = BadInput if process.returncode == _BAD_INPUT else Error
            raise kind(message or f"memsweep ended with status {process.returncode}")
        output.seek(0)
        yield output


def _follow(process: "subprocess.Popen[str]") -> str:
    """Waits for a process, even through interrupts, and gives its error message."""
    bars, interrupt = ProgressBars(), None
    error: list[str] = []
    while process.returncode is None:
        try:
            for line in process.stderr or ():
                if error or line.startswith("error: "):
                    error.append(line)
                elif line.startswith('{"progress"'):
                    bars.show(json.loads(line))
                else:
                    print(line, end="", file=sys.stderr, flush=True)
            process.wait()
        except KeyboardInterrupt as caught:
            # The first lets it keep the calls in flight, and the second drops them.
            interrupt = caught
            process.send_signal(signal.SIGTERM)
    if interrupt:
        raise interrupt
    return "".join(error).removeprefix("error: ").strip()
