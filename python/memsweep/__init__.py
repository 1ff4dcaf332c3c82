"""Measures memory systems. The manual's guides `python.md` and `own-system.md` cover it."""

import importlib
from typing import TYPE_CHECKING, Any

from .proxy import Proxy
from .serving import serve
from .system import Hit, Query, Session, System, Turn

if TYPE_CHECKING:
    from .api import BadInput, Error, Result, compare, load, plan, run

__all__ = [
    "BadInput",
    "Error",
    "Hit",
    "Proxy",
    "Query",
    "Result",
    "Session",
    "System",
    "Turn",
    "compare",
    "load",
    "plan",
    "run",
    "serve",
]


def __getattr__(name: str) -> Any:
    # Every process of a system imports this package, and none of them needs the API.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(".api", __name__), name)


def __dir__() -> list[str]:
    return __all__
