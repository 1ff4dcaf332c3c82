"""`python -m memsweep MODULE[:CLASS] [--port N]` serves the system in a module or a file."""

import argparse
import importlib
import sys
from pathlib import Path

from . import System, serve
from .serving import server_access_log


def find(name: str) -> type[System]:
    module_name, _, class_name = name.partition(":")
    if module_name.endswith(".py"):
        sys.path.insert(0, str(Path(module_name).resolve().parent))
        module_name = Path(module_name).stem
    module = importlib.import_module(module_name)
    systems = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, System) and value is not System
    }
    own = [value for value in systems.values() if value.__module__ == module.__name__]
    meant = [systems[class_name]] if class_name in systems else own or list(systems.values())
    if len(meant) == 1 and (not class_name or class_name in systems):
        return meant[0]
    if not systems:
        raise SystemExit(f"{module.__file__} has no subclass of memsweep.System")
    choices = ", ".join(f"{module_name}:{name}" for name in systems)
    raise SystemExit(f"say which class is meant: {choices}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m memsweep", description=__doc__)
    parser.add_argument("system", metavar="MODULE[:CLASS]")
    parser.add_argument("--port", type=int, help="serve HTTP on this port of loopback")
    arguments = parser.parse_args()
    if arguments.port is not None:
        # Before the import, which may read settings.
        server_access_log()
    serve(find(arguments.system), arguments.port)


if __name__ == "__main__":
    main()
