"""`python -m memsweep MODULE[:CLASS] [--port N]` serves the system in a module or a file."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from . import System, serve
from .serving import serve_lines


def locate(name: str) -> tuple[str, str]:
    """Makes a module importable. Gives its name, and that of the class or an empty one."""
    module_name, _, class_name = name.partition(":")
    if module_name.endswith(".py"):
        if not Path(module_name).is_file():
            raise SystemExit(f"there is no file {module_name}")
        sys.path.insert(0, str(Path(module_name).resolve().parent))
        module_name = Path(module_name).stem
    return module_name, class_name


def find(module_name: str, class_name: str) -> type[System]:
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


def skip_breakpoint(*_: object, **__: object) -> None:
    print("breakpoint() is skipped in a run; `memsweep debug SWEEP QUESTION` stops there")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m memsweep", description=__doc__)
    parser.add_argument("system", metavar="MODULE[:CLASS]")
    parser.add_argument("--port", type=int, help="serve HTTP on this port of loopback")
    arguments = parser.parse_args()
    module, class_name = locate(arguments.system)
    if arguments.port is None:
        if "MEMSWEEP_CHILD" in os.environ:
            sys.breakpointhook = skip_breakpoint
        serve_lines(lambda: find(module, class_name), module)
    else:
        from .server import server_access_log

        # Before the import, which may read settings.
        server_access_log()
        serve(find(module, class_name), arguments.port)


if __name__ == "__main__":
    main()
