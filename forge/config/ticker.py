"""A time limit on Python's own regular expressions that costs no fork.

They stop for a signal, but only in the main thread. The timer is the one for CPU time, since the alarm is often taken.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from forge.config import timelimit

MAX_CHARACTERS = 20_000
"""`re` looks for signals every few thousand steps, and one step can cross the whole text."""

_TICK_SECONDS = 0.05
# Earlier releases never look for signals in a search that makes many short attempts.
_SEARCH_HEARS_SIGNALS = sys.version_info >= (3, 12, 1) or (3, 11, 6) <= sys.version_info[:3] < (3, 12)


class _Overdue(BaseException):
    """No `except Exception` in the work may swallow it."""


class _Ticker(threading.local):
    is_wanted = False
    is_running = False
    deadline: float | None = None

    def start(self) -> bool:
        """False if the signal is not ours to take."""
        if self.is_wanted and not self.is_running:
            self.is_wanted = self.is_running = _is_free()
            if self.is_running:
                signal.signal(signal.SIGVTALRM, self._tick)
                signal.setitimer(signal.ITIMER_VIRTUAL, _TICK_SECONDS, _TICK_SECONDS)
        return self.is_running

    def stop(self) -> None:
        if self.is_running:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            # Ignoring discards a last tick that is still on its way, which would otherwise end the process.
            signal.signal(signal.SIGVTALRM, signal.SIG_IGN)
            signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
        self.is_wanted = self.is_running = False

    def _tick(self, *_: object) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            self.deadline = None
            raise _Overdue


def _is_free() -> bool:
    return (
        _SEARCH_HEARS_SIGNALS
        and threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGVTALRM) == signal.SIG_DFL
        and signal.SIGVTALRM not in signal.pthread_sigmask(signal.SIG_BLOCK, ())
    )


_ticker = _Ticker()


@contextmanager
def ticking() -> Iterator[None]:
    """Within this, `checked_in_time` may use the timer. It starts at the first need."""
    _ticker.is_wanted = True
    try:
        yield
    finally:
        _ticker.stop()


def checked_in_time(check: Callable[[], bool], characters: int) -> bool:
    """As `within_limit`, which it falls back on. `characters` bounds the text that `check` searches."""
    if characters > MAX_CHARACTERS or not _ticker.start():
        return timelimit.within_limit(check)
    try:
        _ticker.deadline = time.monotonic() + timelimit.REGEX_SECONDS
        try:
            return check()
        finally:
            _ticker.deadline = None
    except _Overdue:
        raise TimeoutError(f"it ran for more than {timelimit.REGEX_SECONDS} seconds") from None
