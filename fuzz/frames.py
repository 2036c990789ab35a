"""Fuzzes the readers of Pi's RPC frames and of JSON Lines records.

Usage: pip install atheris; python fuzz/frames.py -max_total_time=60
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["forge"]):
    from forge.hosts.rpc.errors import PiError
    from forge.hosts.rpc.events import events_of
    from forge.hosts.rpc.frames import FrameReader
    from forge.records.lines import read_records

SEEDS = [
    b'{"type":"tool_execution_end","toolCallId":"c","toolName":"t","result":{"content":[{"type":"text","text":"x"}]},'
    b'"isError":false,"durationMs":1}\r\n',
    b'{"type":"agent_end","messages":["%s"]}\n{"type":"turn_end"}' % (b"x" * 150),
    b'{"type":"message_end","message":{"role":"assistant","usage":{"input":1,"cost":{"total":1}}}}\n',
    b'{"type":"auto_retry_start","attempt":1,"maxAttempts":3,"delayMs":2,"errorMessage":"e"}\n',
]


def outcome(data, chunk):
    reader, events = FrameReader(140), []
    try:
        for start in range(0, len(data), chunk):
            events += [events_of(frame, None) for frame in reader.feed(data[start : start + chunk])]
        events += [events_of(frame, None) for frame in reader.close()]
    except PiError as problem:
        return problem.code
    return repr(events)


def check(data):
    assert outcome(data, 3) == outcome(data, 4096), "the result depends on how the bytes arrive"
    list(read_records(data.split(b"\n"), "fuzz", lambda message: None))


if __name__ == "__main__":
    corpus = Path(tempfile.mkdtemp())
    for number, seed in enumerate(SEEDS):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([*sys.argv, str(corpus)], check)
    atheris.Fuzz()
