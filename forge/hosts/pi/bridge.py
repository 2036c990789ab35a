"""Turns the extension's events into calls on one Forge."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections import deque
from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from forge.base.bundled import EXTENSION, MATRIX
from forge.base.errors import ForgeError, printable
from forge.config.cache import cached
from forge.config.layout import Layout, parsed_files_folder
from forge.config.library import Library
from forge.engine import Forge
from forge.engine.checkpoints import RUN_VARIABLE
from forge.hosts.pi import wire
from forge.hosts.pi.certification import Certification
from forge.loading.setup import Choice, chosen
from forge.policy.decision import UNOPPOSED, Decision, Placement, ToolCall, strictest
from forge.policy.tool_paths import style_of
from forge.policy.toolset import FILE_TOOLS, PI_TOOLS
from forge.prompt.messages import Message, Request
from forge.session.effects import Flow
from forge.session.host import Host

if TYPE_CHECKING:
    from forge.hosts.pi import frames

# These events change nothing that a request is built from, unless they bring an effect or a new fact about the host.
_STEP_EVENTS = (
    "context",
    "tool_call",
    "command_begins",
    "command_continues",
    "command_ends",
    "call_ends",
    "share",
    "learn_secrets",
    "tool_result",
    "turn_end",
)
# Before any of these is answered, a newer Pi must have been certified.
_RELY_ON_THE_HOST = ("prepare", "input", "ready", "context", "tool_call", "proxied_call")


class _Resumption(NamedTuple):
    flow: Flow[Any]
    value: object


def extension_digest() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(EXTENSION.glob("*.mjs")))).hexdigest()


def _look_up(version: str) -> tuple[frozenset[str], str, str | None]:
    """Return the version's features, its support level, and what its user must be told."""
    from forge.hosts.matrix import load_matrix

    matrix = load_matrix()
    return matrix.relied_on(version), matrix.support_level(version), matrix.caution(version)


def _choice(frame: frames.StartFrame, overlay: str | None) -> Choice | None:
    if (flag := frame.get("flag")) is not None:
        return chosen(flag)
    inherited = frame["env"].get("FORGE_PRESET")
    return chosen(inherited)._replace(overlay=overlay) if inherited else None


class Bridge:
    """Answers each frame from the extension with exactly one reply.

    A handler's exception becomes an `error` reply, which the extension treats as a refusal. A handler that needs an
    answer from Pi is a flow: it is put aside under a number, the reply carries its effect as `await`, and a `resume`
    frame continues it.

    The bridge keeps an outline of the conversation, so that only new messages travel. It is steady while nothing has
    happened that could change the last patch, and the extension may then reuse that patch without asking.
    """

    forge: Forge
    is_live = True
    """Whether calls really run, and so are recorded and confined."""

    def __init__(self, wake: Callable[[], None] | None = None) -> None:
        """`wake` asks the extension to send `collect`. Any thread may call it."""
        self._wake = wake
        self._outline: list[Message] = []
        self._waiting: dict[int, Flow[Any]] = {}
        self._let_through: deque[tuple[list[ToolCall], Decision]] = deque(maxlen=256)
        self._is_steady = False
        self._certification: Certification | None = None
        self._flow_ids = itertools.count()
        self._handlers: dict[str, Callable[[Any], object]] = {
            "start": self._start,
            "resume": self._resume,
            "collect": lambda _: self.forge.collect(),
            "input": self._input,
            "ready": self._ready,
            "sync": lambda _: self.forge.sync(),
            "prepare": self._prepare,
            "command_begins": self._command_begins,
            "command_continues": self._command_continues,
            "command_ends": self._command_ends,
            "call_ends": self._call_ends,
            "moved": self._moved,
            "share": self._share,
            "learn_secrets": lambda _: self.forge.learn_secrets(),
            "before_agent_start": self._before_agent_start,
            "context": self._context,
            "context_missing": lambda _: self.forge.request_not_offered(),
            "tool_call": self._tool_call,
            "proxied_call": self._proxied_call,
            "tool_missed": self._tool_missed,
            "tool_result": self._tool_result,
            "run_control_tool": self._run_control_tool,
            "hidden_tools": lambda _: self.forge.forbidden_tools(),
            "message_end": self._message_end,
            "turn_end": self._turn_end,
            "summary_texts": self._summary_texts,
            "provider_request": self._provider_request,
            "settled": lambda _: self.forge.finish_run(),
            "tree": self._tree,
            "command": self._command,
            "complete": self._complete,
            "editor_looks": self._editor_looks,
            "editor_acts": self._editor_acts,
            "shutdown": self._shutdown,
        }

    def handle(self, frame: frames.Frame) -> frames.Reply:
        reply: frames.Reply
        self._is_steady &= frame["type"] in _STEP_EVENTS and not frame["host"]
        try:
            if frame["type"] != "start":
                self.forge.update_host(**wire.read_host(frame["host"]))
            if self._certification and frame["type"] in _RELY_ON_THE_HOST and self._certification.is_due():
                result: object = self._after_certifying(self._certification, frame)
            else:
                result = self._handlers[frame["type"]](frame)
            resumption = _Resumption(result, None) if isinstance(result, Generator) else result
            reply = self._advance(resumption) if isinstance(resumption, _Resumption) else {"result": result}
            reply["wants"] = self.forge.subscriptions()
        except ForgeError as problem:
            reply = {"error": printable(str(problem))}
        except (Exception, SystemExit) as problem:
            reply = {"error": printable(f"Forge or one of its plugins failed: {problem!r}. Run `forge doctor`.")}
        if hasattr(self, "forge"):
            self.forge.publish()
            reply["effects"] = self.forge.take_effects()
            self._is_steady &= "result" in reply and not reply["effects"]
            if self._is_steady:
                reply["steady"] = True
        return reply

    def get_ready(self, is_awaited: Callable[[], bool]) -> None:
        """Use the time in which the model writes. `is_awaited` says whether the next frame has come."""
        if self.is_live and hasattr(self, "forge"):
            self.forge.get_ready(is_awaited)

    def _after_certifying(self, certification: Certification, frame: frames.Frame) -> Flow[object]:
        yield from certification.run()
        # Every other event is refused with the problem as its reason. `prepare` is not, so the person is told here.
        if frame["type"] == "prepare" and self.forge.problem and self.forge.host.can_ask:
            self.forge.notify(self.forge.problem, "error")
        result = self._handlers[frame["type"]](frame)
        return (yield from result) if isinstance(result, Generator) else result

    def _advance(self, resumption: _Resumption) -> frames.Reply:
        try:
            effect = resumption.flow.send(resumption.value)
        except StopIteration as done:
            return {"result": done.value}
        self._waiting[number := next(self._flow_ids)] = resumption.flow
        return {"await": effect, "flow": number}

    def _resume(self, frame: frames.ResumeFrame) -> _Resumption:
        return _Resumption(self._waiting.pop(frame["flow"]), frame.get("value"))

    def _files(self) -> tuple[Path | None, Callable[[Layout], Library]]:
        """Return the cache's folder, and the class that reads the presets."""
        return parsed_files_folder(), Library

    def _start(self, frame: frames.StartFrame) -> Flow[None]:
        if frame["digest"] != extension_digest():
            raise ForgeError("Forge has been upgraded or changed since Pi loaded it. Restart Pi.")
        inherited = json.loads(frame["env"].get("FORGE_INHERITED") or "{}")
        (cache, library), version = self._files(), frame["version"]
        features, support_level, caution = cached(
            cache, f"Pi {version}", MATRIX.read_text("utf-8"), lambda: _look_up(version)
        )
        self.forge = Forge(
            frame["cwd"],
            host=Host(
                version=version,
                features=features,
                can_type=True,
                is_driven=bool(frame["driver"]),
                **wire.read_host(frame["host"]),
            ),
            root=frame["env"].get("FORGE_ROOT"),
            audit=self.is_live,
            cache=cache,
            removed=inherited.get("removed", ()),
            library=library,
            remembers=self.is_live,
        )
        if self._wake:
            self.forge.listen(self._wake)
        if self.is_live:
            self.forge.offer_sandbox(frame["memory"], self._would_permit_more)
            self.forge.offer_checkpoints(frame["env"].get(RUN_VARIABLE))
        if support_level == "newer" and frame["driver"] != "certification":
            self._certification = Certification(self.forge)
        choice = _choice(frame, inherited.get("overlay"))
        yield from self.forge.start(choice, frame["reason"], frame["entries"], frame["memory"])
        if frame["reason"] in ("repeat", "recover"):
            return
        if caution and support_level == "unsupported":
            self.forge.notify(caution, "warning")
        if self.forge.problem and self.forge.host.can_ask:
            self.forge.notify(self.forge.problem, "error")

    def _input(self, frame: frames.InputFrame) -> Flow[None]:
        yield from self.forge.retry()
        self._ready(frame)
        if "skill" in frame:
            self.forge.require_skill(frame["skill"])

    def _ready(self, frame: frames.Frame) -> None:
        self.forge.require_ready()
        self.forge.sync()

    def _prepare(self, frame: frames.Frame) -> None:
        """Start the sandbox now if a person is there to be warned of a failure. A script need not wait for that."""
        self.forge.sync()
        if self.forge.host.can_ask:
            self.forge.prepare_sandbox()

    def _before_agent_start(self, frame: frames.PromptFrame) -> str | None:
        if frame.get("lacksOptions"):
            self.forge.prompt_parts_missing()
        self.forge.before_agent_start(frame.get("prompt"))
        return self.forge.note_prompt(frame.get("prompt"))

    def _call_ends(self, frame: frames.CallEndsFrame) -> Flow[None]:
        return self.forge.end_call(frame["call"])

    def _moved(self, frame: frames.MovedFrame) -> Flow[None]:
        return self.forge.offer_restore(frame["left"], frame["entered"])

    def _context(self, frame: frames.ContextFrame) -> frames.Patch:
        kept = frame["kept"]
        self._outline[kept:] = [wire.read_message(new, kept + index) for index, new in enumerate(frame["added"])]
        request = Request(list(self._outline), frame["said"], frame.get("forced"))
        self.forge.context_with_system(request)
        self._is_steady = self.forge.leaves_steps_alone and request.forced_prompt is None
        return {"steps": wire.write_patch(request.messages, self._outline), "takesOver": self.forge.owns_prompt}

    def _judge(self, frame: frames.CallFrame) -> tuple[ToolCall, Decision | None]:
        call = wire.read_call(frame)
        if frame.get("takesExactPath") and not call.original:
            call = replace(call, path_style=style_of(self.forge.host.has))
        # An earlier extension can show later ones an input other than the one that will run.
        versions = [call, replace(call, input={**call.input, **call.original})] if call.original else [call]
        judged = list(filter(None, map(self.forge.judge, versions)))
        decision = strictest(judged)
        if decision and call.tool not in FILE_TOOLS and len({each.placement for each in judged}) > 1:
            decision = replace(decision, placement=Placement(confined=True))
        return call, decision

    def _verdict(self, call: ToolCall, decision: Decision, *, freeze: bool = False) -> frames.Verdict:
        return {
            "run": decision.verdict == "allow",
            "verdict": decision.verdict,
            "reason": printable(self.forge.describe(call, decision)),
            "cause": decision.reason,
            "rule": decision.rule,
            "freeze": freeze,
        }

    def _tool_call(self, frame: frames.CallFrame) -> Flow[frames.Verdict]:
        self.forge.expect(wire.read_call(frame))
        call, judged = self._judge(frame)
        decision = yield from self.forge.resolve(call, judged or UNOPPOSED, frame.get("anchor", ""))
        verdict = self._verdict(call, decision, freeze=judged is not None)
        if self.forge.has_checkpoint(call.id):
            verdict["hasCheckpoint"] = True
        if decision.project_state:
            verdict["needsSameFiles"] = True
        if verdict["run"] and call.tool not in PI_TOOLS:
            self._let_through.append(([call, *self.forge.calls_behind(call)], decision))
        if call.tool in FILE_TOOLS:
            verdict["opensFile"] = True
            if decision.placement and decision.placement.file:
                verdict["file"] = wire.write_file(decision.placement.file, must_exist=call.path_style is not None)
        elif decision.placement and decision.placement.argument:
            verdict["wraps"] = decision.placement.argument
        elif decision.placement and decision.placement.parts:
            verdict["placed"] = "mixed"
        elif decision.placement:
            verdict["placed"] = "confined" if decision.confined else "outside"
        return verdict

    def _proxied_call(self, frame: frames.ProxiedCallFrame) -> Flow[frames.Verdict]:
        """Judge an MCP call that pi-mcp-adapter is about to make, under whatever name the model used."""
        from forge.policy.tool_arguments import as_resolved

        call = replace(wire.read_call(frame), via="mcp")
        made = (each for readings, _ in self._let_through for each in readings)
        by_name = any((each.tool, each.input) == (call.tool, call.input) for each in made)
        calls = as_resolved(call, frame["server"], frame["name"], by_name=by_name)
        names = {each.tool for each in calls}
        decision = strictest(map(self.forge.tool_call, calls)) or UNOPPOSED
        for index, (readings, settled) in enumerate(self._let_through):
            is_same = any(each.tool in names and each.input == call.input for each in readings)
            # What was settled for the model's own call is not asked or recorded again.
            if is_same and {cause.rule for cause in decision.causes} <= {cause.rule for cause in settled.causes}:
                del self._let_through[index]
                return self._verdict(call, decision if decision.verdict == "deny" else UNOPPOSED)
        return self._verdict(call, (yield from self.forge.resolve(call, decision)))

    def _command_begins(self, frame: frames.CommandBeginsFrame) -> frames.Json:
        from forge.sandbox.engines.base import Job

        job = Job(
            frame["command"], frame["cwd"], frame["env"], frame["shell"], host_can_attach=frame.get("canAttach", False)
        )
        return self.forge.begin_command(frame["call"], job, frame.get("prefix"))._asdict()

    def _command_continues(self, frame: frames.CommandContinuesFrame) -> frames.Json | None:
        found = self.forge.continue_command(frame["call"], frame["status"])
        if found is None:
            return None
        command_line, is_confined = found
        return {**command_line._asdict(), "confined": is_confined}

    def _would_permit_more(
        self, files: Mapping[Path, bytes | None], instead_of: Mapping[Path, bytes | None]
    ) -> list[str]:
        from forge.analysis.diff.later_start import would_permit_more

        return would_permit_more(self.forge.layout, files, instead_of)

    def _command_ends(self, frame: frames.CommandEndsFrame) -> Flow[str | None]:
        note = yield from self.forge.end_command(frame["call"], frame["output"], failed=frame["failed"])
        if frame.get("endsCall"):
            yield from self.forge.end_call(frame["call"])
        return note

    def _share(self, frame: frames.TextFrame) -> None:
        self.forge.share_with_sandbox(frame["text"])

    def _tool_missed(self, frame: frames.CallFrame) -> Flow[frames.Verdict | None]:
        """Explain a call that Pi rejected before the gate saw it, if Forge would have denied it too."""
        call, judged = self._judge(frame)
        if judged is None or judged.verdict != "deny":
            return None
        return self._verdict(call, (yield from self.forge.resolve(call, judged)))

    def _tool_result(self, frame: frames.ResultFrame) -> str | None:
        text = self.forge.tool_result(wire.read_call(frame), frame["text"])
        return None if text == frame["text"] else text

    def _run_control_tool(self, frame: frames.ControlCallFrame) -> str:
        return self.forge.run_control_tool(frame["input"])

    def _message_end(self, frame: frames.MessageEndFrame) -> frames.Json | None:
        original = wire.read_message(frame["message"], 0)
        message = self.forge.message_end(original)
        return None if message is original else wire.write_edit(message, original)

    def _turn_end(self, frame: frames.TurnEndFrame) -> Flow[Mapping[str, Any] | None]:
        return self.forge.turn_end(frame.get("tokens"))

    def _summary_texts(self, frame: frames.SummaryTextsFrame) -> list[list[str]]:
        try:
            return self.forge.summary_texts(frame["conversation"])
        except ForgeError as problem:
            raise ForgeError(f"Forge cancelled the summary: {problem}. No history was lost.") from problem

    def _provider_request(self, frame: frames.ProviderRequestFrame) -> None:
        self.forge.provider_request(frame["payload"])

    def _tree(self, frame: frames.TreeFrame) -> None:
        self.forge.navigate(frame["entries"])

    def _command(self, frame: frames.CommandFrame) -> Flow[None]:
        if answer := (yield from self.forge.command(frame["name"], frame["text"])):
            self.forge.notify(answer)

    def _editor_looks(self, frame: frames.LookFrame) -> frames.Json:
        from forge.analysis.editor.live import outlook

        return outlook(self.forge, frame["captured"])

    def _editor_acts(self, frame: frames.EditorCommandFrame) -> Flow[str]:
        from forge.analysis.editor.live import revision

        if frame["seen"] not in (None, revision(self.forge)):
            raise ForgeError("The session has changed since this page showed it. Look again, then retry.")
        answer = yield from self.forge.command(frame["name"], frame["text"])
        self.forge.notify(f"From the editor: /{frame['name']} {frame['text']}\n{answer}")
        return answer

    def _complete(self, frame: frames.CommandFrame) -> list[str]:
        return self.forge.completions(frame["name"], frame["text"])

    def _shutdown(self, frame: frames.ShutdownFrame) -> bool:
        self.forge.close_processes()
        return frame["reason"] == "quit" or self.forge.shut_down()
