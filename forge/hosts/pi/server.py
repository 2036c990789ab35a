"""The Python end of the bridge: one JSON line in, one JSON line out."""

import gc
import os
import signal
import sys

# Longer than any deadline of the extension's: it matters only when Pi is no longer there to enforce one.
_LIFELINE_SECONDS = 30
_PR_SET_PDEATHSIG = 1


def _end_with_pi() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main() -> None:
    # Before any other import, so that nothing a plugin prints or reads can touch the protocol.
    requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _end_with_pi()
    # Nothing that loading makes is garbage.
    gc.disable()

    import json
    import select

    from forge.hosts.pi.bridge import Bridge
    from forge.hosts.pi.rehearsal import RehearsalBridge

    bridge = None
    for line in requests:
        signal.alarm(_LIFELINE_SECONDS)
        frame = json.loads(line)
        bridge = bridge or (RehearsalBridge() if frame.get("driver") == "rehearsal" else Bridge())
        replies.write(json.dumps(bridge.handle(frame)).encode() + b"\n")
        replies.flush()
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        # While the model thinks, and only until Pi has something to say.
        while frame["type"] == "context" and not select.select([requests], [], [], 0)[0] and bridge.get_ready():
            pass
        signal.alarm(0)
    # A plugin's thread must not keep the process alive.
    os._exit(0)


if __name__ == "__main__":
    main()
