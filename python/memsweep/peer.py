"""Whose process is at the other end of a connection on loopback."""

import os
import subprocess
import sys
from pathlib import Path

_SOCKETS = [Path("/proc/net/tcp"), Path("/proc/net/tcp6")]


def is_same_user(client_port: int, server_port: int) -> bool:
    """Root counts too, since it can read any memory anyway. Windows does not tell."""
    if sys.platform == "win32":
        return True
    owners = _owners if _SOCKETS[0].exists() else _owners_by_lsof
    # A table that changes while it is read may skip a row.
    found = owners(client_port, server_port) or owners(client_port, server_port)
    return bool(found) and found <= {0, os.geteuid()}


def _owners(client_port: int, server_port: int) -> set[int]:
    tables = (table.read_text().splitlines()[1:] for table in _SOCKETS if table.exists())
    rows = (line.split() for table in tables for line in table)
    ports = (f"{client_port:04X}", f"{server_port:04X}")
    # A socket that its process has closed has no inode, and is listed as root's.
    return {int(row[7]) for row in rows if (row[1][-4:], row[2][-4:]) == ports and row[9] != "0"}


def _owners_by_lsof(client_port: int, server_port: int) -> set[int]:
    command = ["lsof", "-nP", f"-iTCP:{client_port}", "-Fun"]
    owners, owner = set(), -1
    for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines():
        if line.startswith("u"):
            owner = int(line[1:])
        elif f":{client_port}->" in line and line.endswith(f":{server_port}"):
            owners.add(owner)
    return owners
