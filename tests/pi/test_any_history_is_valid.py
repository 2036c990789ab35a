"""Random options and rules on random histories, made into requests by Pi's own code and judged by each API's rules."""

import itertools
import json
import random
import subprocess
import time
from pathlib import Path

import pytest
from support import ANTHROPIC, DATA, GEMINI, NEWEST, OTHER_APIS, RESPONSES

from forge import Request
from forge.hosts.installer import cache_folder, install_pi
from forge.hosts.pi.wire import read_message, write_patch
from forge.testing.apis import APIS
from forge.testing.apis.base import signature

CASES = 120
IMAGE = "bGF0ZXN0"
# Later than the start of any run, as what a run has itself produced is.
DURING = (time.time() + 86_400) * 1000


class Conversation:
    """Messages as Pi stores them. The rules hide the word `secret`."""

    def __init__(self, chance, api):
        self.chance, self.api, self.serials = chance, api, itertools.count(1)
        self.messages = [{"role": "system", "content": "Pi", "timestamp": 0}]
        self.now = 1

    def add(self, role, **fields):
        self.messages.append({"role": role, "timestamp": self.now, **fields})

    def text(self):
        return {"type": "text", "text": self.chance.choice(["secret", "a secret word", "plain", " secret\n"])}

    def content(self, image):
        return [self.text(), *([{"type": "image", "mimeType": "image/png", "data": image}] if image else [])]

    def reply(self, calls):
        stem = f"rs_{next(self.serials)}"
        parts = [self.text() for _ in range(self.chance.randint(0 if calls else 1, 2))]
        parts += [
            {"type": "toolCall", "id": f"call_{next(self.serials)}", "name": "read", "arguments": {}}
            for _ in range(calls)
        ]
        thinking = {"type": "thinking", "thinking": f"Thought {stem}."}
        if self.api == ANTHROPIC:
            thinking["thinkingSignature"] = signature(thinking["thinking"])
        elif self.api == GEMINI:
            parts[-calls or -1]["thoughtSignature" if calls else "textSignature"] = signature("read")
        else:
            item = {"type": "reasoning", "id": stem, "summary": [], "encrypted_content": signature(stem)}
            thinking["thinkingSignature"] = json.dumps(item)
            for index, part in enumerate(parts):
                if part["type"] == "text":
                    part["textSignature"] = json.dumps({"v": 1, "id": f"msg_{stem}_{index}"})
                else:
                    part["id"] += f"|fc_{stem}_{index}"
        usage = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite", "totalTokens"), 0)
        origin = {"api": self.api, "provider": "scripted", "model": "main", "usage": usage}
        self.add("assistant", content=[thinking, *parts], stopReason="toolUse" if calls else "stop", **origin)
        for part in parts[len(parts) - calls :]:
            content = self.content(self.chance.choice([None, None, "b2xk"]))
            self.add("toolResult", toolCallId=part["id"], toolName="read", content=content, isError=False)

    def steps(self, least):
        for _ in range(self.chance.randint(least, 3)):
            self.reply(self.chance.randint(1, 2))


def random_conversation(chance, api):
    """Gives the messages, how many the run's first request had, and the run's own steps."""
    talk = Conversation(chance, api)
    compacted = chance.random() < 0.3
    if compacted:
        talk.add("compactionSummary", summary="So far.", timestamp=DURING)
    if not compacted or chance.random() < 0.5:
        for _ in range(chance.randint(0, 3)):
            talk.add(chance.choice(["user", "user", "custom"]), content=talk.content(chance.choice([None, "b2xk"])))
            talk.steps(0)
            if chance.random() < 0.8:
                talk.reply(0)
        talk.add("user", content=talk.content(chance.choice([None, IMAGE])))
    talk.now, start = DURING, len(talk.messages)
    talk.steps(int(compacted))
    if len(talk.messages) > start and chance.random() < 0.3:
        talk.add("user", content=talk.content(None))
        talk.steps(0)
    return talk.messages, len(talk.messages) if compacted else start, talk.messages[start:]


def random_preset(chance):
    def some(**choices):
        return {name: chance.choice(values) for name, values in choices.items() if chance.random() < 0.35}

    roles = [chance.sample(["user", "assistant", "toolResult", "custom"], chance.randint(1, 3))]
    options = some(
        includeLastUserMessage=[False],
        includeSummaries=[False],
        roles=roles,
        toolMode=["drop"],
        stripAssistantThinking=[True],
        maxMessages=range(1, 9),
        maxChars=[1, 40, 200],
    )
    rules = [
        {"id": f"r{number}", "stage": chance.choice(["history", "compiled"]), "flags": "g"}
        | {"pattern": chance.choice(["secret", "[^]+"]), "frequency": chance.choice(["turn", "request"])}
        | some(replace=["x"], roles=roles, minDepth=[1, 2], maxMessages=[1, 3])
        for number in range(chance.randint(0, 2))
    ]
    example = [{"role": "user", "content": "secret"}, {"role": "assistant", "content": "An example."}]
    quote = {"role": "user", "content": "{{ lastUserMessage }}"}
    items = [*example[: chance.randint(0, 2)], {"slot": "chat-history", "options": options}]
    return {"items": items + [quote] * chance.randint(0, 1), "regex": {"rules": rules}}


def through_node(cases):
    pi = install_pi(NEWEST)
    folder = Path(cache_folder(), f"pi-{NEWEST}/node_modules/@earendil-works/pi-ai/dist/api")
    given = json.dumps({"apiFolder": str(folder), "cases": cases})
    done = subprocess.run([pi.command[0], DATA / "requests.mjs"], input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def patch(forge, outlines):
    originals = [read_message(outline, position) for position, outline in enumerate(outlines)]
    request = Request(list(originals), "The task.")
    forge.context_with_system(request)
    return write_patch(request.messages, originals)


@pytest.mark.slow
@pytest.mark.parametrize("api", OTHER_APIS)
def test_no_options_or_rules_make_a_request_invalid(work, model, api):
    chance = random.Random(api)
    provider = model.provider()
    described = provider["models"][0] | {"api": api, "provider": "scripted", "baseUrl": provider["baseUrl"]}
    talks = [random_conversation(chance, api) for _ in range(CASES)]
    presets = [json.dumps(random_preset(chance)) for _ in talks]
    outlines = through_node([{"messages": messages} for messages, _, _ in talks])
    cases = []
    for (messages, first, _), preset, outline in zip(talks, presets, outlines, strict=True):
        forge = work.open(preset)
        for count in (first, len(messages)):
            cases.append({"messages": messages[:count], "steps": patch(forge, outline[:count]), "model": described})
    bodies, key = through_node(cases), APIS[api].history_key
    for (messages, _, steps), preset, first, last in zip(talks, presets, bodies[::2], bodies[1::2], strict=True):
        assert [*APIS[api].faults(first), *APIS[api].faults(last)] == [], preset
        before, after = (list(APIS[api].messages(body)) for body in (first, last))
        assert after[: len(before)] == before, preset
        sent = json.dumps(last[key])
        assert (IMAGE in sent) == (IMAGE in json.dumps(messages)), preset
        assert '"text": ""' not in sent, preset
        thoughts = [step["content"][0] for step in steps if step["role"] == "assistant"]
        for thought in thoughts:
            stem = thought["thinking"].removeprefix("Thought ").removesuffix(".")
            assert (f'"{stem}"' if api == RESPONSES else thought["thinking"]) in sent, preset
        results = sum(step["role"] == "toolResult" for step in steps)
        assert sum(message["role"] == "tool" for message in after) >= results, preset
