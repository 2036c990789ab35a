"""Runs the editor's process, and cleans up when it ends so that nothing is left running."""

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import psutil

from forge.config.layout import Layout
from forge.ui.server.address import Address
from forge.ui.server.pi_link import PiLink


def _end_children(address: Address) -> None:
    """Kill every child process except the user's browser.

    The processes that opened the browser are ended first. After that, the browser is no longer a descendant.
    """
    for opener in address.openers:
        opener.kill()
        opener.wait()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()


def run(
    address: Address, layout: Layout, announce: Callable[[], None], *, link: PiLink | None = None, approve: bool = False
) -> NoReturn:
    ended = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: ended.set())
    announce()
    # All temporary files go into one folder, because a preview that is interrupted cannot remove its own.
    scratch = tempfile.tempdir = tempfile.mkdtemp(prefix="forge-editor-")
    os.environ["NICEGUI_STORAGE_PATH"] = scratch
    # These variables would make NiceGUI keep its state on another host, or behave as if it were under test.
    for name in ("NICEGUI_REDIS_URL", "PYTEST_CURRENT_TEST"):
        os.environ.pop(name, None)
    try:
        from forge.ui.server.app import serve

        serve(address, layout, link, ended, approve=approve)
    finally:
        _end_children(address)
        shutil.rmtree(scratch, ignore_errors=True)
    with suppress(OSError):
        sys.stderr.flush()
    # A normal exit would wait for the worker threads to finish their work.
    os._exit(0)
