"""Removing the causes of a denial or a question, one at a time, each with the narrowest edit that is known for it."""

import os
import re
from collections.abc import Sequence
from typing import Any

from forge.analysis.cases import decide
from forge.analysis.editor.inherited import as_data
from forge.analysis.fixes import entries
from forge.analysis.fixes.edits import Reach, reach_of_arguments, reach_of_commands
from forge.analysis.fixes.files import EditedFiles
from forge.config.models import Case, Rule, Verdict
from forge.policy import causes
from forge.policy.causes import Cause
from forge.policy.decision import Decision
from forge.policy.toolset import ESCALATION_TOOL, FILE_TOOLS

MAX_EDITS = 12
_ON_THE_CALL = (causes.COMMAND, causes.POSSIBLE_COMMAND, causes.ARGUMENT_RULE, causes.HOST)


def _unused(rule: Rule, cause: Cause, all_causes: Sequence[Cause], case: Case, *, has_sandbox: bool) -> str | None:
    """Returns the access to a cause's path that the call does not need, and that the rule must go on holding."""
    if rule.tools == (case.tool,) and case.tool in FILE_TOOLS:
        return None
    if {each.access for each in all_causes if (each.rule, each.subject) == (cause.rule, cause.subject)} == {"read"}:
        return "write"
    # A command that writes a file may well read it too, and under a sandbox a rule on reading covers writing.
    return "read" if case.tool == "write" and not has_sandbox else None


class Amendment:
    """Edits files towards the `wanted` verdict. If that is `ask`, all that an edit frees gets an ask rule instead."""

    def __init__(self, files: EditedFiles, wanted: Verdict = "allow") -> None:
        self._files, self._wanted, self._layout = files, wanted, files.layout

    def decide(self, case: Case) -> Decision:
        return decide(self._files.gate, case).decision

    def settle(self, case: Case) -> bool:
        """Edits the files until the call gets the wanted verdict or no edit helps. Returns whether it gets it."""
        for _ in range(MAX_EDITS):
            decision = self.decide(case)
            if decision.verdict == self._wanted:
                return True
            if self._wanted == "deny" or decision.verdict == "allow":
                is_edited = self._restrict(case, decision)
            else:
                found = [cause for cause in decision.causes if cause.verdict != self._wanted]
                is_edited = any(self._lift(cause, found, case) for cause in found)
            if not is_edited:
                break
        return False

    def _restrict(self, case: Case, decision: Decision) -> bool:
        """Adds a rule that selects the call. Of a shell line, it names the commands that were held up, if any were."""
        files, file, rule = self._files, self._files.preset_file, {"verdict": self._wanted}
        if file and (path := entries.file_of(case, self._layout)):
            access = "write" if case.tool in ("write", "edit") else "read"
            on_path = {"paths": [entries.pattern_for(path, self._layout, file)], "access": access}
            return files.add_rule(file, rule | on_path, Reach("path", path))
        raised = {text for text, part in decision.parts if part.verdict != "allow"}
        steps = entries.steps_of(case, self._layout)
        chosen = [step for step in steps if step.shown in raised] or (steps if len(steps) == 1 else [])
        named = (rule | keys for step in chosen if (keys := entries.command_keys(step, self._layout)))
        if any(files.add_rule(file, each, reach_of_commands(each)) for each in named):
            return True
        if schema := entries.arguments_schema(case):
            when = {"required": list(schema["properties"]), **schema}
            return files.add_rule(file, rule | {"tools": [case.tool], "when": when}, reach_of_arguments(schema))
        return not case.input and files.add_rule(file, rule | {"tools": [case.tool]}, Reach("tool", case.tool))

    def _lift(self, cause: Cause, all_causes: Sequence[Cause], case: Case) -> bool:
        if cause.type is causes.TOOL:
            return self._admit(case)
        if cause.type is causes.UNDECLARED_TOOL:
            return self._declare(cause.subject)
        if cause.step:
            keys = entries.command_keys(cause.step, self._layout)
            new = keys and {"verdict": self._wanted, **keys}
            return bool(new and self._files.add_rule(self._files.preset_file, new, reach_of_commands(new)))
        if (rule := self.rule_behind(cause)) is None:
            return False
        if cause.type is causes.PATH:
            has_sandbox = self._files.gate.rulebook.sandbox_settings.mode != "off"
            kept = _unused(rule, cause, all_causes, case, has_sandbox=has_sandbox)
            path = cause.real_path or entries.file_of(case, self._layout)
            return path is not None and any(self.free_path(rule, p, kept) for p in (path, os.path.realpath(path)))
        if cause.type is causes.HOST and not rule.commands:
            return self.free_host(rule, cause.subject)
        if cause.type is causes.TOOL_RULE:
            return self._free_tool(rule, cause.subject, case)
        return cause.type in _ON_THE_CALL and self._exempt(rule, case)

    def rule_behind(self, cause: Cause) -> Rule | None:
        owners = self._files.gate.rulebook.owners
        found = [each.rule for each in owners if (each.rule.origin, each.rule.verdict) == (cause.origin, cause.ruling)]
        # Several rules may share a line, and the cause then does not tell which one it came from.
        return found[0] if found and all(as_data(each) == as_data(found[0]) for each in found) else None

    def _like(self, rule: Rule, keys: dict[str, Any]) -> dict[str, Any]:
        """Returns a rule that goes on holding, in the same way, a part of what another one held."""
        kept = {name: value for name, value in as_data(rule).items() if name in ("tools", "commands", "when", "unless")}
        return {"verdict": rule.verdict, **kept, **keys, **({"reason": str(rule.reason)} if rule.reason else {})}

    def _take_out(self, rule: Rule, key: str, entry: str, reach: Reach) -> bool:
        """Makes a rule pass over one entry. An exception for an entry of its own would leave that entry idle."""
        listed, excepted = as_data(getattr(rule, key)), as_data(rule.except_)
        others = [each for each in listed if each != entry and not ("/" in each and f"./{each}" == entry)]
        if others == listed:
            keys = {"except": [*excepted, entry]}
            return entry not in excepted and self._files.change_rule(rule, keys, "except", entry, reach)
        if others:
            return self._files.change_rule(rule, {key: others}, "drop", entry, reach)
        return self._files.remove_rule(rule, reach)

    def free_path(self, rule: Rule, path: str, kept: str | None, *, with_contents: bool = False) -> bool:
        """`kept` is the access that the call does not need, and that therefore stays as the rule has it."""
        if (file := self._files.file_for(rule)) is None:
            return False
        pattern = entries.pattern_for(path, self._layout, file, with_contents=with_contents)
        if not self._take_out(rule, "paths", pattern, Reach("folder" if with_contents else "path", path)):
            return False
        access = rule.access
        if kept and access is None:
            self._files.add_rule(file, self._like(rule, {"paths": [pattern], "access": kept}))
            access = "read" if kept == "write" else "write"
        if self._wanted == "ask":
            self._files.add_rule(file, {"verdict": "ask", "paths": [pattern], **({"access": access} if access else {})})
        return True

    def free_host(self, rule: Rule, host: str) -> bool:
        file = self._files.file_for(rule)
        if "*" in host or not self._take_out(rule, "domains", host, Reach("host", host)):
            return False
        if self._wanted == "ask":
            self._files.add_rule(file, {"verdict": "ask", "domains": [host]})
        return True

    def _reach_of(self, rest: dict[str, Any] | None, case: Case) -> Reach:
        """Returns what is left open by the keys from `entries.all_but`."""
        if rest is None:
            return Reach("tool", case.tool)
        if "unless" in rest:
            return reach_of_arguments(rest["unless"])
        is_folder = rest["except"][0].endswith("/**")
        return Reach("folder" if is_folder else "file", str(entries.file_of(case, self._layout)))

    def _free_tool(self, rule: Rule, tool: str, case: Case) -> bool:
        """Lifts a rule on whole tools, and keeps it for the tool's other calls."""
        file = self._files.file_for(rule)
        if file is None or not re.fullmatch(r"[\w.-]+", tool):
            return False
        # Behind a proxy, the case's arguments are not those of the tool that the rule names.
        rest = entries.all_but(case, self._layout, file) if tool == case.tool else None
        reach = self._reach_of(rest, case) if rest else Reach("tool", tool)
        if rest is None and "command" in case.input:
            return False
        if rest and rule.tools == (tool,) and not rule.except_:
            return self._files.change_rule(rule, rest, "narrow", rest, reach)
        if not self._take_out(rule, "tools", tool, reach):
            return False
        if rest:
            self._files.add_rule(file, self._like(rule, {"tools": [tool], **rest}))
        return True

    def _exempt(self, rule: Rule, case: Case) -> bool:
        """Exempts the call by its arguments. An `except` entry would also spare the command with any further words."""
        if schema := entries.arguments_schema(case):
            unless = entries.either(rule.unless, schema)
            return self._files.change_rule(rule, {"unless": unless}, "unless", unless, reach_of_arguments(schema))
        return rule.tools == (case.tool,) and not case.input and self._files.remove_rule(rule, Reach("tool", case.tool))

    def _admit(self, case: Case) -> bool:
        """Lets the tool run, and denies its other calls by a rule, since the list of tools no longer does."""
        preset, tool = self._files.gate.preset, "bash" if case.tool == ESCALATION_TOOL else case.tool
        if preset is None or "*" in tool:
            return False
        source, tools = self._files.source(preset.source.path), preset.model.tools
        if tool in (denied := source.get(("tools", "deny"), [])):
            source = source.remove(("tools", "deny", denied.index(tool)), prune=True)
        for name, names in (("allow", tools.allow), ("initial", tools.initial)):
            if names is not None and tool not in names and (names or name == "initial"):
                source = source.put(("tools", name), [*as_data(names), tool])
        rest = entries.all_but(case, self._layout, source.path)
        if (case.input and not rest) or not self._files.apply(source, "admit", tool, self._reach_of(rest, case)):
            return False
        if rest:
            self._files.add_rule(source.path, {"verdict": "deny", "tools": [tool], **rest})
        return True

    def _declare(self, tool: str) -> bool:
        """Declares the tool with no arguments, unless that would replace a declaration or name other tools too."""
        if (file := self._files.preset_file) is None or "*" in tool:
            return False
        source = self._files.source(file)
        if tool in source.get(("toolArguments",), {}):
            return False
        return self._files.apply(source.put(("toolArguments", tool), {}), "tool", tool, Reach("tool", tool))
