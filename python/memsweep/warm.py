"""A warm process, which imports a system's packages once and forks for each memory. Linux only.

No memory sees another's, since each has a fork of its own. Only the imports that come before any
other statement of the system's own code are shared, since that code may set things up for the
later ones.
"""

import ast
import importlib
import importlib.util
import mmap
import os
import random
import shutil
import signal
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .imports import is_own

Message = dict[str, Any]

_PR_SET_CHILD_SUBREAPER = 36
# Shared with forks: the id of the `reset` that one has ended on, or 0.
_reset_id = mmap.mmap(-1, 8)


def preload(module: str) -> bool:
    """Imports the packages that a module begins with, and says whether it is then safe to fork."""
    # A library has no access log, and `memsweep debug` no supervisor.
    if sys.platform != "linux" or not {"MEMSWEEP_CHILD", "MEMSWEEP_ACCESS_LOG"} <= set(os.environ):
        return False
    state, descriptors, drawn = Path.cwd(), _count("fd"), random.getstate()
    is_importing, is_state_touched = True, False

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        nonlocal is_state_touched
        if is_importing and event in ("open", "os.mkdir", "sqlite3.connect"):
            with suppress(TypeError):
                is_state_touched |= Path(os.fsdecode(arguments[0])).absolute().is_relative_to(state)

    # No audit hook can be removed.
    sys.addaudithook(watch)
    try:
        _import_leading(module, set())
        _adopt_orphans()
        is_seeded = random.getstate() != drawn or _is_seeded()
    except Exception:
        # The system's own import will show the error.
        return False
    finally:
        is_importing = False
    if is_state_touched or is_seeded:
        return False
    # Some libraries, such as NumPy's, end their threads at a fork and start them again on demand.
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    is_alone = _count("task") == 1 and not _has_children()
    return is_alone and _count("fd") == descriptors


def fork_for_each(
    first: Message, requests: Iterator[Message], send: Callable[[Message], None]
) -> Message | None:
    """Returns in each fork, with its `open` request. Returns `None` when the worker hangs up."""
    restore, request = _save_files(), first
    while (fork := os.fork()) != 0:
        while (ended := os.wait())[0] != fork:
            pass
        (reset_id,) = struct.unpack("q", _reset_id)
        _reset_id[:] = bytes(8)
        # If a helper is left, the supervisor ends it once this process is gone.
        if not reset_id or _has_children():
            _exit_as(ended[1])
        send({"id": reset_id, "result": {}})
        if (following := next(requests, None)) is None:
            return None
        request = following
        restore()
    # The folder has been replaced by another of the same name.
    os.chdir(request["state"])
    importlib.invalidate_caches()
    _reseed()
    return request


def finish(request: Message, at_once: bool) -> None:
    """Tells the warm process, if there is one, that its fork is ending as it was asked to."""
    _reset_id[:] = struct.pack("q", request["id"])
    if at_once:
        os._exit(0)


def _import_leading(name: str, seen: set[str]) -> bool:
    """Imports a package, or what a file of the system's begins with. False if more code follows."""
    top = name.partition(".")[0]
    spec = None if top in sys.modules or top in seen else importlib.util.find_spec(top)
    if top in seen or (spec and not spec.origin):
        return False
    if not (spec and spec.origin and spec.has_location and is_own(Path(spec.origin))):
        importlib.import_module(name)
        return True
    seen.add(top)
    for node in ast.parse(Path(spec.origin).read_bytes()).body:
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names = [node.module]
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue
        else:
            return False
        if not all(_import_leading(imported, seen) for imported in names):
            return False
    return name == top


def _save_files() -> Callable[[], None]:
    """Gives the step that restores the home, the temporary folder and the access log."""
    folder, log = Path(os.environ["MEMSWEEP_CHILD"]), Path(os.environ["MEMSWEEP_ACCESS_LOG"])
    logged = log.stat().st_size if log.exists() else 0
    for name in ("home", "tmp"):
        shutil.copytree(folder / name, folder / "warm" / name, symlinks=True)

    def restore() -> None:
        for name in ("home", "tmp"):
            shutil.rmtree(folder / name)
            shutil.copytree(folder / "warm" / name, folder / name, symlinks=True)
        with suppress(FileNotFoundError):
            os.truncate(log, logged)

    return restore


def _is_seeded() -> bool:
    """Whether an import has chosen a seed, which `_reseed` would undo."""
    numpy_random = sys.modules.get("numpy.random")
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    # NumPy's `seed` drops the sequence, and torch's own seeds are larger than people's.
    if numpy_random and numpy_random.get_bit_generator()._seed_seq is None:
        return True
    return generator is not None and generator.initial_seed() < 2**32


def _reseed() -> None:
    """Or else every memory would draw the same numbers. `random` sees to that itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        generator.seed()


def _adopt_orphans() -> None:
    import ctypes

    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError("this process cannot see what its forks leave running")


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0] != 0:
            pass
    except ChildProcessError:
        return False
    return True


def _count(kind: str) -> int:
    return len(list(Path("/proc/self", kind).glob("*")))


def _exit_as(status: int) -> NoReturn:
    code = os.waitstatus_to_exitcode(status)
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(abs(code))
