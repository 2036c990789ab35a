"""The first request of a real Pi, caught before it leaves. As a program, it serves /preset preview."""

import json
import shutil
import sys
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from forge.analysis.preview import Preview, as_text
from forge.analysis.tools import Inventory, ToolStatus
from forge.base.bundled import EXTENSION
from forge.base.errors import ForgeError
from forge.hosts.matrix import load_matrix
from forge.hosts.pi.driver import GatedPi, gated_pi, wait_for_mcp
from forge.hosts.pi.dry_run import UNSAVED
from forge.hosts.rpc.client import Model
from forge.hosts.rpc.events import Notice, Settled, Status
from forge.hosts.rpc.launch import Launch
from forge.prompt.messages import Message
from forge.prompt.preview import USERS_MESSAGE
from forge.prompt.sizes import ItemSize, tokens_in
from forge.session.entries import SessionEntry


class Seen(NamedTuple):
    preview: Preview
    tools: list[ToolStatus]
    inventory: Inventory
    models: list[Model]


def users_launch(*, approve: bool) -> Launch:
    if program := shutil.which("pi"):
        return Launch(command=[program], arguments=["--approve"] if approve else [])
    raise ForgeError(f"There is no pi on PATH. Install one with `{load_matrix().install_command}`.")


def ask(
    launch: Launch, preset: str | None, entries: Sequence[SessionEntry] = (), unsaved: Mapping[str, str] | None = None
) -> Seen:
    """Start a Pi and capture its first request.

    Without a `preset`, Forge chooses one as it always does. `entries` are what the session starts with.
    """
    with tempfile.TemporaryDirectory() as folder:
        session = ["--session", _session_file(Path(folder), entries)] if entries else ["--no-session"]
        env = {"PI_OFFLINE": "1"}
        if unsaved is not None:
            env[UNSAVED] = f"{folder}/unsaved.json"
            Path(env[UNSAVED]).write_text(json.dumps(unsaved), "utf-8")
        launch = replace(
            launch,
            extensions=[EXTENSION / "capture.mjs"],
            arguments=[*launch.arguments, *session],
            env=env,
        )
        with gated_pi(launch, preset, "dry-run") as pi:
            if models := pi.client.models():
                return _first_request(pi, [], models)
        launch = replace(launch, model="forge/stand-in", env={**launch.env, "FORGE_STAND_IN": "1"})
        with gated_pi(launch, preset, "dry-run") as pi:
            return _first_request(
                pi,
                ["Pi is not signed in to any model, so this shows a made-up one. To sign in, type /login in Pi."],
                [],
            )


def _session_file(folder: Path, entries: Sequence[SessionEntry]) -> str:
    now = datetime.now(UTC).isoformat()
    header = {"type": "session", "version": 3, "id": str(uuid.uuid4()), "cwd": str(Path.cwd())}
    ids = [None, *(f"{number:08x}" for number in range(len(entries)))]
    stored = (
        {"type": "custom", "customType": entry["type"], "data": entry["data"], "id": ids[n + 1], "parentId": ids[n]}
        for n, entry in enumerate(entries)
    )
    path = folder / "session.jsonl"
    path.write_text("".join(json.dumps({**line, "timestamp": now}) + "\n" for line in (header, *stored)), "utf-8")
    return str(path)


def _first_request(pi: GatedPi, notes: list[str], models: list[Model]) -> Seen:
    wait_for_mcp(pi.client)
    events = list(pi.client.prompt(USERS_MESSAGE, timeout=120))
    caught = next((e.text for e in events if isinstance(e, Status) and e.key == "forge:request"), None)
    complaints = [e.text for e in (*pi.notices, *events) if isinstance(e, Notice) and e.level != "info"]
    if not caught:
        errors = [e.error for e in events if isinstance(e, Settled) and e.error]
        raise ForgeError(" ".join(["Pi made no request.", *complaints, *errors]))
    request, report = json.loads(caught), json.loads(pi.command("inspect"))
    if not report["trusted"]:
        notes.append("Pi does not trust this project, so its extensions and skills are left out. Add --approve.")
    tools = {tool["name"]: tokens_in(json.dumps(tool)) for tool in request["declared"]}
    preview = Preview(
        Message.of("system", request["system"]),
        [Message.of(role, text) for role, text in request["messages"]],
        list(tools),
        [ItemSize(*item) for item in report["items"]],
        sum(tools.values()),
        request["model"],
        (*complaints, *notes),
    )
    tool_statuses = [ToolStatus(*tool).seen(request["sources"], tools) for tool in report["tools"]]
    return Seen(preview, tool_statuses, Inventory.of(report, request["sources"]), models)


def main() -> None:
    job = json.load(sys.stdin)
    try:
        launch = Launch(command=job["command"], arguments=job["arguments"], model=job["model"])
        preview = ask(launch, job["preset"], job["entries"]).preview
    except (ForgeError, OSError) as problem:
        sys.exit(" ".join(str(problem).split()))
    sys.stdout.write("\n\n".join([as_text(preview), *preview.notes]))


if __name__ == "__main__":
    main()
