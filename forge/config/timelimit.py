"""A time limit on code that cannot be interrupted, such as a regular expression."""

import json
import os
import signal
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

REGEX_SECONDS = 2


def within_limit(work: Callable[[], T]) -> T:
    """Run `work` in a forked child that ends itself. Its result must be plain JSON data."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(REGEX_SECONDS)
            try:
                outcome: dict[str, object] = {"value": work()}
            except Exception as problem:
                outcome = {"problem": str(problem)}
            with open(writing, "w", encoding="ascii") as pipe:
                json.dump(outcome, pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    with open(reading, "rb") as source:
        answer = source.read()
    if os.waitpid(child, 0)[1]:
        raise TimeoutError(f"it ran for more than {REGEX_SECONDS} seconds")
    reply = json.loads(answer)
    if "problem" in reply:
        raise ValueError(reply["problem"])
    value: T = reply["value"]
    return value
