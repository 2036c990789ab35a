"""What the requests for a handoff or a summary carry, and what a redaction rule keeps from every request."""

import json
import re

import pytest
from support import NEWEST, OLDEST, ROOT, eventually, extension, notices, preset

from forge.plugins.compaction import HANDOFF_REQUEST
from forge.testing.model import PROVIDER, ScriptedModel
from forge.testing.reply import Reply, call

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("version", [OLDEST, NEWEST])]

WORD = "swordfish"
KEYS = ["sk-abcdefghijklmnop", "sk-ant-api03-Zyxwvut_srqp-onmlkj"]
# Each is off until the prompt names it, so that one Pi serves for all.
HOOKS = """
export default function (pi) {
  let on = "";
  const hide = (value) => JSON.parse(JSON.stringify(value).replaceAll("swordfish", "[hidden]"));
  pi.on("before_agent_start", ({ prompt }) => void (on = prompt));
  for (const name of ["context", "context_with_system"]) {
    pi.on(name, ({ messages }) => (on === `NAME ${name}` ? { messages: hide(messages) } : undefined));
  }
  pi.on("before_provider_request", ({ payload }) => {
    if (on === "NAME returned") return hide(payload);
    if (on === "NAME in place") payload.messages = hide(payload.messages);
    if (on === "NAME temperature") return { ...payload, temperature: 0.25 };
  });
  pi.on("before_provider_headers", ({ headers }) => void (headers["x-NAME"] = "yes"));
}
"""
NOTE_SWITCH = """
import { writeFileSync } from "node:fs";
export default (pi) => pi.on("model_select", () => writeFileSync("switched", ""));
"""


def compacting(methods="handoff, soft"):
    return f"compaction: {{thresholdTokens: 5000, keepRecentTokens: 1200, methodOrder: [{methods}]}}\n"


def is_handoff(request):
    return request.texts()[-1] == HANDOFF_REQUEST


def is_summary(request):
    return "<conversation>" in request.text


def reader(note=Reply("A note."), before_reply=lambda request: None):  # noqa: B008
    """Reads a file until it has been asked for a summary, or for a handoff that `note` answers."""
    done = False

    def answer(request):
        nonlocal done
        if is_handoff(request) or is_summary(request):
            reply = note if is_handoff(request) else Reply(f"A summary that quotes {KEYS[0]}.")
            done = not reply.calls
            return reply
        before_reply(request)
        return Reply("Finished.") if done or request.tokens > 12_000 else call("read", path="big.txt")

    return answer


def long_run(pi, client, prompt="Go on.", **options):
    pi.model.requests.clear()
    pi.model.fallback = reader(**options)
    return notices(pi.turn(client, prompt=prompt), "warning")


@pytest.fixture
def hooked(pi):
    """Starts Pi with one extension that loads before Forge and one that loads after it."""
    preset(pi, "tools: {allow: [read]}\n" + compacting())
    pi.write("big.txt", f"{WORD} " + "word " * 800)
    extension(pi, HOOKS.replace("NAME", "late"), "zz-late")
    return lambda: pi.start("--preset", "p", "-e", str(pi.write("early.ts", HOOKS.replace("NAME", "early"))))


@pytest.fixture
def headers(model, monkeypatch):
    """The headers of each request, in order."""
    seen, handler = [], model._server.RequestHandlerClass
    respond = handler.do_POST

    def record(self):
        seen.append({name.lower(): value for name, value in self.headers.items() if name.lower() != "content-length"})
        respond(self)

    monkeypatch.setattr(handler, "do_POST", record)
    return seen


def test_a_handoff_is_skipped_aloud_where_another_extension_edits_messages(pi, hooked):
    with hooked() as client:
        for who in ("early", "late"):
            for how in ("context", "context_with_system", "returned", "in place"):
                client.request("new_session")
                warnings = long_run(pi, client, f"{who} {how}")
                assert warnings.count("another extension edits requests") == 1, (who, how)
                assert [is_summary(r) for r in pi.model.requests if WORD in r.text or is_handoff(r)] == [True]


def test_a_handoff_has_nothing_that_the_hooks_have_not_seen_and_both_methods_have_the_headers(pi, hooked, headers):
    with hooked() as client:
        warnings = long_run(pi, client, "late temperature", note=call("read", path="big.txt"))
    assert "skipped" not in warnings
    at = next(index for index, request in enumerate(pi.model.requests) if is_handoff(request))
    before, handoff, summary = pi.model.requests[at - 1 : at + 2]
    assert handoff.body | {"messages": handoff.messages[:-1]} == before.body
    assert (handoff.body["temperature"], is_summary(summary)) == (0.25, True)
    assert headers[at] == headers[at - 1]
    assert {(each.get("x-early"), each.get("x-late")) for each in headers} == {("yes", "yes")}


def test_a_change_of_model_during_the_turn_never_mixes_two_requests(pi):
    preset(pi, "tools: {allow: [read]}\n" + compacting())
    pi.write("big.txt", "word " * 4000)
    extension(pi, NOTE_SWITCH)
    switched = pi.project / "switched"
    with ScriptedModel() as other:
        providers = {PROVIDER: pi.model.provider(), "other": other.provider()}
        pi.write(pi.agent / "models.json", json.dumps({"providers": providers}))
        with pi.start("--preset", "p") as client:

            def wait_for_the_switch(request):
                client._process.send({"type": "set_model", "provider": "other", "modelId": "plain"})
                eventually(switched.exists)
                return call("read", path="big.txt")

            turn = pi.turn(client, wait_for_the_switch)
    assert "the model has changed" in notices(turn, "warning")
    assert len(pi.model.requests) == 1
    assert is_summary(other.requests[0])
    assert {request.body["model"] for request in other.requests} == {"plain"}


@pytest.mark.parametrize("method", ["soft", "handoff"])
def test_the_manuals_example_hides_keys_from_every_request(pi, method):
    examples = re.findall(
        r"^```yaml\n(.*?)^```", (ROOT / "docs/concepts/prompt.md").read_text(), re.DOTALL | re.MULTILINE
    )
    (example,) = [text for text in examples if "sk-" in text]
    preset(pi, example, "review")
    preset(pi, "extends: review\n" + compacting(method))
    keys = " ".join(KEYS)
    pi.write("keys.txt", f"printed {keys}")
    pi.write("big.txt", f"stored {keys} " + "word " * 800)
    with pi.start("--preset", "p") as client:
        client._process.send({"type": "bash", "command": f"cat keys.txt # {keys}"})
        eventually(lambda: "printed" in json.dumps(client.request("get_entries")))
        long_run(pi, client, f"typed {keys}")
        stored = json.dumps(client.request("get_entries"))
    (summarising,) = [r for r in pi.model.requests if is_summary(r) or is_handoff(r)]
    for place in ("typed", "printed", "#", "stored"):
        assert f"{place} [key] [key]" in summarising.text
        assert f"{place} {keys}" in stored
    assert "<target>typed [key] [key]</target>" in pi.model.requests[0].text
    assert not any("sk-" in json.dumps(request.body["messages"]) for request in pi.model.requests)
