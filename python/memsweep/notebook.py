"""Progress and reports in a notebook."""

import sys
from collections.abc import Mapping
from html import escape
from typing import Any


def is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def frame(page: str) -> str:
    """A whole page within a cell. Its scripts cannot reach the notebook."""
    style = "width: 100%; height: 40em; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'


class ProgressBars:
    """One output of a cell, which each update replaces."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, update: Mapping[str, Any]) -> None:
        rows = "".join(
            f'<tr><td>{escape(stage)}<td><progress value="{done}" max="{jobs}"></progress>'
            f"<td>{done}/{jobs} {escape(detail)}"
            for stage, done, jobs, detail in update["progress"]
        )
        bundle = {"text/html": f"<table>{rows}</table>{escape(update['spending'] or '')}"}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = sys.modules["IPython.display"].display(bundle, raw=True, display_id=True)
