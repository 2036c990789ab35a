"""Runs slow work off the event loop, and keeps parts of the page up to date with its results."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, TypeVar

from nicegui import background_tasks, ui

from forge.base.errors import ForgeError
from forge.ui import widgets

T = TypeVar("T")

# QUICK answers keystrokes, DISK searches the log and the project, and PI starts a Pi. They are separate so that a
# keystroke never waits behind slow work. Each has one thread, because a `Workspace` is not thread-safe.
QUICK, DISK, PI = (ThreadPoolExecutor(1) for _ in range(3))

WATCH_SECONDS = 1.5
"""How often the editor looks for what has changed outside it."""


async def in_worker(worker: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    try:
        return await asyncio.wrap_future(worker.submit(work))
    except OSError as problem:
        raise ForgeError(str(problem)) from problem


class LiveQuery(Generic[T]):
    """Fills a box with the result of some work, and does so again after each `poke`.

    Only one run is under way at a time, so an old result can never replace a newer one. Pokes that arrive during a run
    lead to one more run. With a `pause`, the work starts only once that many seconds pass without a poke. The box is
    drawn again only if the result differs from the one that it shows.
    """

    def __init__(
        self,
        box: ui.element,
        question: Callable[[], Callable[[], T]],
        show: Callable[[T], object],
        *,
        failed: Callable[[ForgeError], object] = widgets.failure,
        worker: ThreadPoolExecutor = QUICK,
        pause: float = 0,
    ) -> None:
        """`question` is called on the event loop. It returns the function that then runs on the worker."""
        self.box = box
        self._question, self._show, self._failed, self._worker, self._pause = question, show, failed, worker, pause
        self._is_due = self._is_running = False
        self._shown: object = self
        self._start(0)

    def poke(self) -> None:
        self._start(self._pause)

    def _start(self, pause: float) -> None:
        self._is_due = True
        if not self._is_running:
            self._is_running = True
            background_tasks.create(self._run(pause))

    def _mark(self, *, busy: bool) -> None:
        if self._worker is not QUICK and not self.box.is_deleted:
            self.box.props["aria-busy"] = str(busy).lower()

    async def _run(self, pause: float) -> None:
        try:
            self._mark(busy=True)
            while self._is_due and not self.box.is_deleted:
                self._is_due = False
                await asyncio.sleep(pause)
                if not (pause and self._is_due):
                    await self._answer()
                pause = self._pause
        finally:
            self._is_running = False
            self._mark(busy=False)

    async def _answer(self) -> None:
        try:
            answer = await in_worker(self._worker, self._question())
        except ForgeError as problem:
            self._fill(str(problem), partial(self._failed, problem))
        except Exception as problem:
            # Even an unexpected failure replaces the old answer, which would otherwise seem to be about the new text.
            self._fill(problem, partial(self._failed, ForgeError(f"Forge or a plugin failed: {problem!r}")))
        else:
            self._fill(answer, lambda: self._show(answer))

    def _fill(self, answer: object, draw: Callable[[], object]) -> None:
        if not self.box.is_deleted and answer != self._shown:
            self._shown = answer
            with self.box.clear():
                draw()
