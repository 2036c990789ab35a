"""Serves the NiceGUI application behind the guard, on the socket that is already listening."""

import asyncio
import gc
import logging
import sys
import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from nicegui import app, ui

from forge.base.errors import ForgeError, printable
from forge.config.layout import Layout
from forge.ui.page import Page
from forge.ui.server.address import Address
from forge.ui.server.guard import Guard
from forge.ui.server.pi_link import PiLink
from forge.ui.state.pi import PiView
from forge.ui.state.store import Store

_RECONNECT_SECONDS = 30
_GRACE_SECONDS = 1
_GC_THRESHOLD = 50_000
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><rect width="16" height="16" rx="3" fill="#b4451a"/>'
    '<path d="M5 3h7v2H7v2h4v2H7v4H5z" fill="#fff"/></svg>'
)


class _Server(uvicorn.Server):
    """A uvicorn server that stops when `ended` is set. It leaves signals to `process.run`, which sets that event."""

    def __init__(self, config: uvicorn.Config, ended: threading.Event) -> None:
        super().__init__(config)
        self._ended = ended

    def capture_signals(self) -> Any:
        return nullcontext()

    async def on_tick(self, counter: int) -> bool:
        return self._ended.is_set() or await super().on_tick(counter)


def _rescue(store: Store) -> None:
    """Write each unsaved text to a backup file as the editor ends, and say where it is."""
    for draft in store.unsaved():
        # The terminal may be gone, and one failure must not keep the other texts from being written.
        with suppress(OSError, ForgeError):
            print(printable(f"Your unsaved text of {draft.path.name} is in {draft.rescue()}"), file=sys.stderr)


def serve(address: Address, layout: Layout, link: PiLink | None, ended: threading.Event, *, approve: bool) -> None:
    store = Store(layout, PiView(link, approve=approve))

    @ui.page("/", response_timeout=60)
    async def page(request: Request) -> None:
        await store.refresh()
        Page(store, request.url.query)

    app.add_static_files("/static", Path(__file__).parents[1] / "static")
    app.on_startup(store.keep_watch)
    outer = FastAPI(openapi_url=None)
    options: dict[str, Any] = {"tailwind": False, "gzip_middleware_factory": None, "show_welcome_message": False}
    options |= {"title": "Forge", "favicon": _ICON, "dark": None, "language": "en-US"}
    ui.run_with(outer, mount_path=f"/{address.token}", reconnect_timeout=_RECONNECT_SECONDS, **options)
    # NiceGUI's log messages quote URLs, which hold the token, so only exceptions are kept. "No response" is dropped
    # too, because it only means that a browser left in the middle of a request.
    logging.getLogger("nicegui").addFilter(
        lambda record: bool(record.exc_info) and "No response" not in str(record.msg)
    )
    config = uvicorn.Config(
        Guard(outer, address), log_level="critical", proxy_headers=False, timeout_graceful_shutdown=_GRACE_SECONDS
    )
    # Parsing creates many objects, which triggers the garbage collector. Without these settings, each full collection
    # would walk all of NiceGUI's objects and delay the answer to a keystroke.
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    try:
        asyncio.new_event_loop().run_until_complete(_Server(config, ended).serve([address.socket]))
    finally:
        _rescue(store)
