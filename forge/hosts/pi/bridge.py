"""Turns the extension's events into calls on one Forge."""

import hashlib
import itertools
import json
from collections.abc import Generator
from dataclasses import replace
from typing import Any

from forge.config.bundled import EXTENSION, MATRIX
from forge.config.cache import cached
from forge.config.diagnostics import ForgeError, printable
from forge.config.layout import user_folder
from forge.engine import UNOPPOSED, Forge, commands
from forge.hosts.pi import wire
from forge.hosts.pi.publish import publish
from forge.hosts.pi.wire import Frame
from forge.plugins import capability_tool, gate
from forge.policy.decision import Decision, ToolCall, strictest
from forge.prompt.messages import Message, Request
from forge.session import activations, baseline, lifecycle, selection
from forge.session.effects import Flow
from forge.session.host import Host


def _extension_digest() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(EXTENSION.glob("*.mjs")))).hexdigest()


def _features_and_caution(version: str) -> tuple[frozenset[str], str | None]:
    from forge.hosts.matrix import load_matrix

    return load_matrix().relied_on(version), load_matrix().caution(version)


class Bridge:
    forge: Forge

    def __init__(self) -> None:
        self._outline: list[Message] = []
        self._waiting: dict[int, Flow[Any]] = {}
        self._flow_ids = itertools.count()
        self._rehearsing = False

    def handle(self, frame: Frame) -> Frame:
        """The reply holds effects, and one of `result`, `error`, or an effect to `await`."""
        try:
            if frame["type"] != "start":
                wire.update_host(self.forge.session.host, frame["host"])
            if frame["type"] == "resume":
                reply = self._advance(self._waiting.pop(frame["flow"]), frame.get("value"))
            else:
                result = getattr(self, f"_on_{frame['type']}")(frame)
                reply = self._advance(result, None) if isinstance(result, Generator) else {"result": result}
            wants = self.forge.session.hooks.subscriptions(session=self.forge.session)
            reply["wants"] = sorted({name for names in wants for name in names})
        except ForgeError as problem:
            reply = {"error": printable(str(problem))}
        except (Exception, SystemExit) as problem:
            reply = {"error": printable(f"Forge or one of its plugins failed: {problem!r}. Run `forge doctor`.")}
        if hasattr(self, "forge"):
            publish(self.forge)
            reply["effects"] = self.forge.take_effects()
        return reply

    def _advance(self, flow: Flow[Any], value: Any) -> Frame:
        try:
            effect = flow.send(value)
        except StopIteration as done:
            return {"result": done.value}
        self._waiting[number := next(self._flow_ids)] = flow
        return {"await": effect, "flow": number}

    def _on_start(self, frame: Frame) -> Flow[None]:
        if frame["digest"] != _extension_digest():
            raise ForgeError("Forge has changed since Pi loaded it, and its two halves differ. Restart Pi.")
        env = frame["env"]
        inherited = json.loads(env.get("FORGE_INHERITED") or "{}")
        cache, version = user_folder() / "cache", frame["version"]
        features, caution = cached(
            cache, f"Pi {version}", MATRIX.read_text("utf-8"), lambda: _features_and_caution(version)
        )
        host = Host(version=version, features=features)
        wire.update_host(host, frame["host"])
        self._rehearsing = frame["driver"] == "rehearsal"
        self.forge = Forge(frame["cwd"], host=host, root=env.get("FORGE_ROOT"), audit=not self._rehearsing, cache=cache)
        self.forge.session.inherited_removals = inherited.get("removed", ())
        choice = None
        if frame.get("flag") is not None:
            choice = selection.chosen(frame["flag"])
        elif env.get("FORGE_PRESET"):
            choice = selection.chosen(env["FORGE_PRESET"])._replace(overlay=inherited.get("overlay"))
        yield from self.forge.start(choice, frame["reason"], frame["entries"], frame["memory"])
        if frame["reason"] in ("repeat", "recover"):
            return
        if caution:
            self.forge.session.notify(caution, "warning")
        if self.forge.problem and host.can_ask:
            self.forge.session.notify(self.forge.problem, "error")

    def _on_input(self, frame: Frame) -> Flow[None]:
        session = self.forge.session
        if session.setup_failure and not session.awaits_choice:
            yield from lifecycle.activate(session, session.setup.choice)
        self._on_ready(frame)

    def _on_ready(self, frame: Frame) -> None:
        self.forge.require_ready()
        self.forge.sync()

    def _on_sync(self, frame: Frame) -> None:
        self.forge.sync()

    def _on_before_agent_start(self, frame: Frame) -> None:
        self.forge.before_agent_start(frame.get("prompt"))

    def _on_context(self, frame: Frame) -> Frame:
        kept = frame["kept"]
        self._outline[kept:] = [wire.read_message(new, kept + index) for index, new in enumerate(frame["added"])]
        request = Request(list(self._outline), frame["said"], frame.get("forced"))
        self.forge.context_with_system(request)
        session = self.forge.session
        takes_over = bool(session.preset or session.changes) and session.compiles
        return {"steps": wire.write_patch(request.messages, self._outline), "takesOver": takes_over}

    def _on_context_missing(self, frame: Frame) -> None:
        """A request is going out for which Pi never fired context_with_system."""
        session = self.forge.session
        self.forge.require_ready()
        if session.compiles:
            session.compiles = False
            session.warn_once(
                f"Pi {session.host.version} does not let Forge edit requests: tool policy is enforced, "
                "but a preset's text is not sent. See `forge hosts`."
            )

    def _on_tool_call(self, frame: Frame) -> Flow[Frame]:
        call = wire.read_call(frame)
        # An earlier extension can show later ones an input other than the one that will run.
        versions = [call, replace(call, input={**call.input, **frame["original"]})] if frame["original"] else [call]
        judged = strictest(filter(None, map(self.forge.judge, versions)))
        decision = judged or UNOPPOSED
        if not self._rehearsing:
            decision = yield from self.forge.resolve(call, decision)
        return self._verdict(call, decision) | {"freeze": judged is not None}

    def _on_tool_missed(self, frame: Frame) -> Flow[Frame | None]:
        """Pi turned a call away before the gate saw it. If Forge is the cause, the model should hear so."""
        call = wire.read_call(frame)
        decision = self.forge.tool_call(call)
        if self._rehearsing:
            return self._verdict(call, decision)
        if decision.verdict != "deny":
            return None
        return self._verdict(call, (yield from self.forge.resolve(call, decision)))

    def _verdict(self, call: ToolCall, decision: Decision) -> Frame:
        return {
            "run": decision.verdict == "allow" and not self._rehearsing,
            "verdict": decision.verdict,
            "reason": printable(self.forge.describe(call, decision)),
            "cause": decision.reason,
            "rule": decision.rule,
        }

    def _on_run_control_tool(self, frame: Frame) -> str:
        self.forge.require_ready()
        text = capability_tool.execute(self.forge.session, frame["input"])
        self.forge.sync()
        return text

    def _on_hidden_tools(self, frame: Frame) -> list[str]:
        return gate.forbidden_tools(self.forge.session)

    def _on_tool_result(self, frame: Frame) -> str | None:
        text = self.forge.tool_result(wire.read_call(frame), frame["text"])
        return None if text == frame["text"] else text

    def _on_message_end(self, frame: Frame) -> Frame | None:
        original = wire.read_message(frame["message"], 0)
        messages = [original]
        self.forge.session.hooks.message_end(session=self.forge.session, messages=messages)
        return None if messages[0] is original else wire.write_edit(messages[0], original)

    def _on_turn_end(self, frame: Frame) -> Any:
        if frame.get("tokens") and not self.forge.problem:
            return self.forge.session.hooks.turn_end(session=self.forge.session, tokens=frame["tokens"])
        return None

    def _on_provider_request(self, frame: Frame) -> None:
        self.forge.session.hooks.provider_request(session=self.forge.session, payload=frame["payload"])

    def _on_settled(self, frame: Frame) -> None:
        self.forge.agent_settled()

    def _on_tree(self, frame: Frame) -> None:
        lifecycle.navigate(self.forge.session, frame["entries"])
        self.forge.sync()

    def _on_command(self, frame: Frame) -> Flow[None]:
        session = self.forge.session
        if self._rehearsing and session.preset and frame["text"].startswith("rehearse "):
            case = session.preset.model.tests[int(frame["text"].split()[1])]
            session.activations = activations.for_case(session, case.capabilities)
            session.notify("Ready.")
        else:
            session.notify((yield from commands.run_command(session, frame["name"], frame["text"])))

    def _on_complete(self, frame: Frame) -> list[str]:
        return commands.completions(self.forge.session, frame["name"], frame["text"])

    def _on_shutdown(self, frame: Frame) -> bool:
        """Returns whether Pi must be left without tools until the next Forge has started."""
        session = self.forge.session
        guarded = bool(self.forge.problem or session.restricted)
        baseline.release(session)
        return guarded
