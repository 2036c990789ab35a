"""Reading JSON Lines that a killed writer may have torn."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

Record = dict[str, Any]
Report = Callable[[str], None]


def read_records(lines: Iterable[bytes], source: object, report: Report) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            report(f"{source}:{number}: this line is torn or not a JSON object, and is skipped.")
        elif record:
            yield number, record
