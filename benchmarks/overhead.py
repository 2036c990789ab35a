"""Pi under a preset with rules against bare Pi and pi-permission-system, in alternating runs.

Usage: python benchmarks/overhead.py [ROUNDS [MEASURE...]]. Each figure is the median of the per-round ratios.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
from contestants import BARE, FORGE, RULES, compare, contestants

from forge.testing.model import ScriptedModel
from forge.testing.reply import Reply
from forge.testing.scratch import Scratch


def first_answer(scratch: Scratch, arguments: tuple[str, ...]) -> float:
    start = time.perf_counter()
    assert scratch.print_mode(*arguments, "Hello.").stdout == "Done.\n"
    return time.perf_counter() - start


def first_answer_after_an_edit(scratch: Scratch, arguments: tuple[str, ...]) -> float:
    scratch.write(".pi/forge/presets/rules.yaml", f"{RULES}\nname: Edited at {time.time()}")
    return first_answer(scratch, arguments)


def first_answer_with_the_sandbox(scratch: Scratch, arguments: tuple[str, ...]) -> float:
    return first_answer(scratch, ("--preset", "coding") if arguments else ())


def long_session(scratch: Scratch) -> Path:
    """About 10 MB in 4,000 messages."""
    usage = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite", "totalTokens"), 0) | {"cost": {"total": 0}}
    answer = {
        "api": "openai-completions",
        "provider": "scripted",
        "model": "main",
        "usage": usage,
        "stopReason": "stop",
    }
    stamp = "2026-01-01T00:00:00.000Z"
    entries = [{"type": "session", "version": 3, "id": "long", "timestamp": stamp, "cwd": str(scratch.project)}]
    for number in range(4000):
        message = {"role": "assistant", **answer} if number % 2 else {"role": "user"}
        message |= {"content": [{"type": "text", "text": "word " * 500}], "timestamp": number}
        parent = str(number - 1) if number else None
        entries.append(
            {"type": "message", "id": str(number), "parentId": parent, "timestamp": stamp, "message": message}
        )
    return scratch.write("long.jsonl", "".join(json.dumps(entry) + "\n" for entry in entries))


def long_transcript_turn(scratch: Scratch, arguments: tuple[str, ...]) -> float:
    times = []
    with scratch.start(*arguments, session=str(long_session(scratch))) as client:
        for _ in range(6):
            start = time.perf_counter()
            scratch.turn(client)
            times.append(time.perf_counter() - start)
    assert scratch.model.requests[-1].tokens > 2_400_000
    return statistics.median(times[1:])


def memory(scratch: Scratch, arguments: tuple[str, ...]) -> None:
    """Resident memory over 2,000 calls in one session."""
    with scratch.start(*arguments) as client:
        (python,) = psutil.Process(client.pid).children()
        readings = {"idle": python.memory_info().rss}
        for batch in range(1, 21):
            calls = [("bash", {"command": f"echo {batch} {number} > /dev/null"}) for number in range(100)]
            scratch.turn(client, Reply(calls=calls))
            if batch in (1, 10, 20):
                readings[f"after {batch * 100:,} calls"] = python.memory_info().rss
    print("Python process:", ", ".join(f"{label} {size / 1e6:.1f} MB" for label, size in readings.items()))


MEASURES = (
    first_answer,
    first_answer_after_an_edit,
    first_answer_with_the_sandbox,
    long_transcript_turn,
)


def main(rounds: int, names: list[str]) -> None:
    with ScriptedModel() as model, tempfile.TemporaryDirectory() as folder:
        scratches = contestants(Path(folder), model)
        arguments = {name: ("--preset", "rules") if name == FORGE else () for name in scratches}

        def run(measure: Callable[[Scratch, tuple[str, ...]], float], name: str) -> float:
            model.requests.clear()
            return measure(scratches[name], arguments[name])

        cold = {name: run(first_answer, name) for name in scratches}
        for measure in (each for each in MEASURES if each.__name__ in names or not names):
            compare(measure.__name__, {name: partial(run, measure, name) for name in scratches}, rounds)
        print(f"The very first start, with empty caches: Forge {cold[FORGE] / cold[BARE]:.2f}x")
        if "memory" in names or not names:
            memory(scratches[FORGE], arguments[FORGE])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 15, sys.argv[2:])
