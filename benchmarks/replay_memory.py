"""Peak memory of `forge replay` on a 10 MB and a 100 MB session file."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def write_session(path: Path, megabytes: int) -> None:
    with path.open("w") as file:
        file.write(json.dumps({"type": "session", "cwd": str(path.parent)}) + "\n")
        while (number := file.tell()) < megabytes * 10**6:
            part = {"type": "toolCall", "id": str(number), "name": "bash", "arguments": {"command": f"cat f{number}"}}
            result = {
                "role": "toolResult",
                "toolCallId": str(number),
                "content": [{"type": "text", "text": "x" * 2000}],
            }
            for message in ({"role": "assistant", "content": [part]}, result):
                file.write(json.dumps({"type": "message", "message": message}) + "\n")


def peak_megabytes(path: Path) -> float:
    argv = [sys.executable, "-m", "forge", "replay", "unattended", str(path), "--json"]
    process = subprocess.Popen(argv, cwd=path.parent, env={"HOME": str(path.parent)}, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for megabytes in (10, 100):
            write_session(Path(folder, "session.jsonl"), megabytes)
            peaks.append(peak_megabytes(Path(folder, "session.jsonl")))
    print(f"10 MB file: {peaks[0]:.1f} MB; 100 MB file: {peaks[1]:.1f} MB ({peaks[1] / peaks[0]:.2f}x)")


if __name__ == "__main__":
    main()
