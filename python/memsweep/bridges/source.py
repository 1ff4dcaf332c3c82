"""The maker's own code, where it has no package and the sweep's `path` names a checkout."""

import os
import sys
from pathlib import Path


def checkout(*containing: str) -> Path:
    """That folder, once it is seen to have this file in it."""
    if "MEMSWEEP_SOURCE" not in os.environ:
        raise RuntimeError("this system needs `path`, the folder of its maker's source")
    folder = Path(os.environ["MEMSWEEP_SOURCE"])
    if not folder.joinpath(*containing).is_file():
        raise RuntimeError(f"{folder} has no {'/'.join(containing)}: is `path` the right checkout?")
    return folder


def import_from(folder: Path) -> None:
    # Compiled files would change a folder that is the user's.
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder))
