"""Opens the editor's socket and makes its secrets.

This module imports quickly, so that the address can be shown before NiceGUI has loaded.
"""

import ctypes
import json
import os
import secrets
import shlex
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec

from forge.base.errors import ConfigError, ForgeError
from forge.config.layout import Layout
from forge.config.snapshot import Snapshot

HOST = "127.0.0.1"
TICKETS = "/open/"

_TICKET_SECONDS = 120
_PR_SET_DUMPABLE = 4


def _preferred_port(layout: Layout) -> int:
    """Return the port in pi-forge's setting `webEditor.port`, or 0 for any free port.

    The setting is only a preference, so a file that is broken or has no valid port is skipped.
    """
    for folder in filter(None, (layout.project, layout.user)):
        with suppress(ConfigError, ValueError, RecursionError, LookupError, TypeError):
            port = json.loads(Snapshot().text(str(folder / "config.json")))["webEditor"]["port"]
            if type(port) is int and 0 < port < 2**16:
                return port
    return 0


def _listen(layout: Layout, port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, _preferred_port(layout) if port is None else port))
    except OSError as problem:
        if port is not None:
            raise ForgeError(
                f"Port {port} cannot be used: {os.strerror(problem.errno or 0)}. Give another --port."
            ) from problem
        return socket.create_server((HOST, 0))


class Address:
    """The listening socket, the secret token in the editor's URL, and the one-time tickets that lead to that URL."""

    def __init__(self, layout: Layout, port: int | None = None) -> None:
        if find_spec("nicegui") is None:
            raise ForgeError(
                "The editor needs Forge's extra `ui`. In Forge's clone, run: "
                f"{shlex.quote(sys.executable)} -m pip install '.[ui]'"
            )
        if sys.platform == "linux":
            # The agent runs as the same user, and could otherwise read the token from this process's memory.
            ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)
        self.socket = _listen(layout, port)
        self.authority = f"{HOST}:{self.socket.getsockname()[1]}"
        self.token = secrets.token_urlsafe(32)
        self.address = f"http://{self.authority}/{self.token}/"
        self.openers: list[subprocess.Popen[bytes]] = []
        self._tickets: dict[str, float] = {}

    def browse(self) -> None:
        """Open the editor in a browser. Anyone can read a command line, so the browser gets a link that works once."""
        ticket = secrets.token_urlsafe(32)
        self._tickets[ticket] = time.monotonic() + _TICKET_SECONDS
        command = [sys.executable, "-I", "-m", "webbrowser", "-t", f"http://{self.authority}{TICKETS}{ticket}"]
        quiet = subprocess.DEVNULL
        self.openers.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True))

    def redeem(self, ticket: str) -> bool:
        """Use up a ticket, and return whether it was valid and had not expired."""
        return self._tickets.pop(ticket, 0) > time.monotonic()
