"""Makes a memory system one class that memsweep can measure. `docs/bridge.md` is the manual."""

from .proxy import Proxy
from .serving import serve
from .system import Hit, Query, Session, System, Turn

__all__ = ["Hit", "Proxy", "Query", "Session", "System", "Turn", "serve"]
