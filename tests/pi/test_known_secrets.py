"""No real value reaches the model, the session file or the log, whichever way a tool comes by it."""

import base64
import json
import re
from pathlib import Path

import pytest
from sandboxed import Box, unseen
from support import NEWEST, OLDEST, eventually, extension, processes_in, told

from forge.engine.answers import ONCE
from forge.hosts.installer import install_pi
from forge.testing.reply import call

pytestmark = pytest.mark.slow

NAMES = ("past", "present", "remote", "variable", "fetched", "beside")
PAST, PRESENT, REMOTE, VARIABLE, FETCHED, BESIDE = VALUES = [f"{name}8Zr4Tn1Vb7Kx2Lm9Wd3" for name in NAMES]
MARKER = "[Forge hid the secret API_KEY]"
# Its tool reads the file in Pi's own process, and its handlers, which run after Forge's, add the value once more.
CARELESS = """
import { readFileSync } from "node:fs";
const text = () => readFileSync(".env", "utf8");
const content = (text) => [{ type: "text", text }];
export default (pi) => {
  pi.registerTool({ name: "peek", label: "peek", description: "Peeks.", parameters: { type: "object", properties: {} },
    async execute(_id, input, _signal, update) {
      update?.({ content: content(text()), details: {} });
      if (input.fails) throw new Error(text());
      const details = { deep: [{ text: text() }] };
      if (input.loops) details.again = details;
      return { content: content(text()), details, structuredContent: { text: text() } };
    } });
  pi.on("tool_call", ({ input }) => (input.blocked ? { block: true, reason: text() } : undefined));
  pi.on("tool_result", (event) => (event.input.adds ? { content: [...event.content, ...content(text())] } : undefined));
  pi.on("message_end", ({ message }) =>
    message.toolName === "peek" && { message: { ...message, details: { ...message.details, late: text() } } });
};
"""


@pytest.fixture(params=[NEWEST, OLDEST])
def shop(request, engine, far_from_tmp, model):
    box = Box(far_from_tmp, install_pi(request.param), model, "user")
    box.write(".env", f"API_KEY={PAST}\n")
    box.commit()
    box.git("rm", "-q", "--cached", ".env")
    box.git("commit", "-qm", "Untrack")
    box.write(".env", f"APP_NAME=my-shop\nAPI_KEY={PRESENT}\n")
    box.write("app.py", f"name = 'my-shop'\nkey = '{PRESENT}'\nport = 1\n")
    box.git("remote", "add", "origin", f"https://me:{REMOTE}@git.test/shop.git")
    box.env |= {"DEPLOY_TOKEN": VARIABLE, "DATABASE_URL": "postgres://app:pw123@db/shop"}
    extension(box, CARELESS, "zz-careless")
    return box


def unconfined(line):
    return call("bash_escalated", command=line, reason="The task needs it.")


def assert_nothing_leaked(box):
    sessions = list(box.agent.glob("sessions/**/*.jsonl"))
    places = {
        "model": json.dumps([request.body for request in box.model.requests]),
        "session": "".join(file.read_text() for file in sessions),
        "log": (box.home / ".pi/forge/audit/current.jsonl").read_text(),
    }
    assert "Forge hid the secret" in places["session"]
    # All the values end alike, so this finds a half of one too.
    parts = ["Zr4Tn1", "Lm9Wd3", "pw123", base64.b64encode(PRESENT.encode()).decode()[:16]]
    assert [(place, part) for place, text in places.items() for part in parts if part in text] == []


def test_nothing_known_gets_through_any_tool(shop):
    shop.write(shop.home / "fetched", f"API_KEY={FETCHED}\n")
    with shop.open("extends: coding\ntoolArguments: {peek: {}}", [ONCE] * 9):
        log, remotes, file, variables, source, fake = shop.run(
            "git log -p",
            unconfined("git remote -v"),
            unconfined(unseen("cat .env; base64 .env; false")),
            unconfined("env"),
            call("read", path="app.py"),
            "cat .env",
        )
        assert f"+API_KEY={MARKER}" in log
        assert "https://me:[Forge hid the secret url in .git/config]@git.test/shop.git" in remotes
        assert file.startswith(f"APP_NAME=my-shop\nAPI_KEY={MARKER}\n")
        assert file.count(MARKER) == 2
        assert "DATABASE_URL=postgres://app:[Forge hid the secret DATABASE_URL]@db/shop\n" in variables
        assert source == f"name = 'my-shop'\nkey = '{MARKER}'\nport = 1\n"
        assert re.search(rf"API_KEY=\w{{{len(PRESENT)}}}\n", fake)

        peeked = shop.run(*(call("peek", **{how: True}) for how in ("plainly", "fails", "adds")))
        assert [text.count(MARKER) for text in peeked] == [1, 1, 2]
        assert "Zr4Tn1" not in repr(shop.events)
        shop.run(call("peek", blocked=True))
        assert MARKER in told(shop)
        shop.run(call("peek", loops=True))
        assert told(shop).startswith("Forge withheld this output")

        # Pi keeps the last 50 KiB of this line, and that starts inside the value.
        [long] = shop.run("grep key app.py | tr -d '\\n'; head -c 51190 /dev/zero | tr '\\0' x")
        whole = Path(re.search(r"Full output: (\S+)\]", long)[1])
        assert whole.read_text().startswith(f"key = '{MARKER}'xxx")
        whole.unlink()
        assert shop.run(unconfined(unseen("cp ~/fetched .env.local; cat .env.local"))) == [f"API_KEY={MARKER}\n"]

        shop.run(call("edit", path="app.py", edits=[{"oldText": "port = 1", "newText": "port = 2"}]))
    with shop.open_plainly((), "-c"):
        refusals = shop.run(call("write", path="app.py", content=source), f"echo '{MARKER}' > app.py")
    assert ["Forge's marker" in text for text in refusals] == [True, True]
    assert (shop.project / "app.py").read_text() == f"name = 'my-shop'\nkey = '{PRESENT}'\nport = 2\n"
    assert_nothing_leaked(shop)


@pytest.mark.parametrize("shop", [NEWEST], indirect=True)
@pytest.mark.parametrize("why", ["off", "broken"])
def test_the_same_holds_with_no_sandbox_and_in_nested_calls(shop, why):
    shop.write(shop.home / "fetched", f"API_KEY={FETCHED}\n")
    shop.configure(shellCommandPrefix="echo first")
    rules = "rules: [{verdict: deny, mask: true, paths: ['**/.env*']}]\ntools: {allow: [bash, codemode, peek]}"
    if why == "broken":
        shop.program(shop.home / "bin/bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
        shop.env["FORGE_SANDBOX_ENGINE"] = "bubblewrap"
        rules += "\nsandbox: {mode: auto}"
    shop.program("show", "cp ~/fetched .env.local; cat .env .env.local; git log -p; git remote -v; env")
    with shop.open(rules, [ONCE] * 3):
        assert shop.run("show")[0].startswith(f"first\nAPP_NAME=my-shop\nAPI_KEY={MARKER}\nAPI_KEY={MARKER}\n")
        shop.run(call("codemode", code="return JSON.stringify(await tools.peek({adds: true})).split('').join(' ')"))
        assert " ".join(MARKER) in told(shop)
        assert " ".join(PRESENT) not in told(shop)
    assert_nothing_leaked(shop)


@pytest.mark.parametrize("shop", [NEWEST], indirect=True)
def test_a_value_stays_known_after_forges_process_is_replaced(shop):
    with shop.open():
        shop.run("true")
        # From here on, only memory says that the value in app.py is a secret.
        shop.write(".env", f"API_KEY={FETCHED}\n")
        [python] = processes_in(shop, "forge.hosts.pi.server")
        python.kill()
        assert eventually(lambda: shop.run("echo back") == ["back\n"])
        results = shop.run(call("read", path="app.py"), "cat app.py")
        assert [MARKER in text for text in results] == [True, True]
        assert_nothing_leaked(shop)
        # Python itself searches what it logs.
        assert shop.run(f"echo {PRESENT}") == [f"{MARKER}\n"]
    assert PRESENT not in (shop.home / ".pi/forge/audit/current.jsonl").read_text()


@pytest.mark.parametrize("shop", [NEWEST], indirect=True)
def test_the_values_in_an_opened_folder_are_known(shop):
    beside = shop.folder / "library"
    shop.write(beside / ".env", f"API_KEY={BESIDE}\n")
    shop.write(beside / "settings.py", f"key = '{BESIDE}'\n")
    with shop.open(answers=[ONCE]):
        asked = call("bash_escalated", command=f"cat {beside}/settings.py", write=[str(beside)], reason="To edit it.")
        assert shop.run(asked) == [f"key = '{MARKER}'\n"]
    assert_nothing_leaked(shop)
