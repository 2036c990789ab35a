"""The Python end of the bridge: one JSON line in, one JSON line out.

The only line that Python sends unasked is `{"wake": true}`. The extension answers it with a `collect` frame, so that
questions and notices from other threads travel the same way as all others.
"""

import ctypes
import gc
import json
import os
import select
import signal
import sys
import threading

# The process ends if one frame or step takes this long. The extension's own deadlines are shorter, so this matters only
# when Pi is no longer there to enforce them.
_LIFELINE_SECONDS = 30
_PR_SET_PDEATHSIG = 1
_OBJECTS_BETWEEN_COLLECTIONS = 30_000


def _end_with_pi() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main() -> None:
    # The protocol moves to private descriptors before Forge is imported, so that nothing a plugin prints or reads can
    # disturb it.
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _end_with_pi()
    # Importing makes many objects and no garbage. So no collection runs meanwhile, and later ones pass those over.
    gc.disable()
    from forge.hosts.pi.bridge import Bridge
    from forge.hosts.pi.dry_run import DryRunBridge

    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()

    one_writer = threading.Lock()

    def send(message: object) -> None:
        line = json.dumps(message).encode() + b"\n"
        with one_writer:
            replies.write(line)
            replies.flush()

    def wake() -> None:
        send({"wake": True})

    def is_awaited() -> bool:
        signal.alarm(_LIFELINE_SECONDS)
        return bool(select.select([requests], [], [], 0)[0])

    bridge = None
    for line in requests:
        signal.alarm(_LIFELINE_SECONDS)
        frame = json.loads(line)
        bridge = bridge or (DryRunBridge() if frame.get("driver") == "dry-run" else Bridge(wake))
        send(bridge.handle(frame))
        if frame["type"] == "context":
            bridge.get_ready(is_awaited)
        signal.alarm(0)
    # A plugin's thread must not keep the process alive.
    os._exit(0)


if __name__ == "__main__":
    main()
