"""A time limit on code that cannot be interrupted, such as a regular expression."""

import json
import os
import signal
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

REGEX_SECONDS = 2

_TIMERS = (signal.SIGALRM, signal.SIGPROF)


def within_limit(work: Callable[[], T]) -> T:
    """Run `work` in a forked child that ends itself. Its result must be plain JSON data."""
    results, _ = results_within(lambda: [work()], REGEX_SECONDS)
    if not results:
        raise TimeoutError(f"it ran for more than {REGEX_SECONDS} seconds")
    return results[0]


def results_within(work: Callable[[], Iterable[T]], seconds: float) -> tuple[list[T], int | None]:
    """As many of `work`'s results as a forked child gives in time, and the signal that ended it, if one did."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            _serve(work, seconds, writing)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    with open(reading, "rb") as source:
        replies = [json.loads(line) for line in source if line.endswith(b"\n")]
    status = os.waitpid(child, 0)[1]
    if replies and "problem" in replies[-1]:
        raise ValueError(replies[-1]["problem"])
    return [reply["value"] for reply in replies], os.WTERMSIG(status) if os.WIFSIGNALED(status) else None


def _serve(work: Callable[[], Iterable[object]], seconds: float, descriptor: int) -> None:
    for timer in _TIMERS:
        signal.signal(timer, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _TIMERS)
    # Zero would mean no limit.
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))
    with open(descriptor, "w", buffering=1, encoding="ascii") as pipe:
        try:
            for value in work():
                pipe.write(json.dumps({"value": value}) + "\n")
        except Exception as problem:
            pipe.write(json.dumps({"problem": str(problem)}) + "\n")
