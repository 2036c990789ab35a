"""Reading Codex's .rules files. Their Starlark is parsed as Python syntax, and never run."""

import ast
import itertools
import math
import re
import shlex
import warnings
from typing import Any

from forge.base import domains
from forge.config.models import Names, Verdict
from forge.importers.autocorrect import readings
from forge.importers.model import (
    ANYTHING,
    REDIRECT,
    STRICTNESS,
    UNKNOWN_KEY,
    WRITING_TOOLS,
    Clause,
    ForeignEntry,
    Permissions,
    Scope,
)
from forge.importers.precedence import literal
from forge.importers.source import MAX_DEPTH, MAX_ENTRIES, ForeignFile

_MAX_VALUES = 200_000
_DECISIONS: dict[str, Verdict] = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}
_PARAMETERS = ("pattern", "decision", "match", "not_match", "justification")
_NETWORK_PARAMETERS = ("host", "protocol", "decision", "justification")
_NETWORK_DECISIONS: dict[str, Verdict] = {**_DECISIONS, "deny": "deny"}
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*):\d+")
_STRING_OR_GAP = re.compile(r"""("{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(?:\s|#.*)+""")


def _are_words(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(word, str) for word in value)


class _RulesReader:
    """Collects the clauses of one rules file, a statement at a time.

    It knows only calls, and constants that are set once. Any other code is an error, since skipping it could drop a
    restriction unseen.
    """

    def __init__(self, source: ForeignFile) -> None:
        self.found, self._source = Permissions(), source
        self._names: dict[str, ast.expr] = {}
        self._count = itertools.count()
        self._lines = source.text.encode().split(b"\n")

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]) if name not in self._names:
                self._names[name] = node.value
            case ast.Expr(value=ast.Call(func=ast.Name(id="prefix_rule")) as call):
                self._rule(call)
            case ast.Expr(value=ast.Call(func=ast.Name(id="network_rule")) as call):
                self._network_rule(call)
            case ast.Expr(value=ast.Call(func=ast.Name(id="host_executable"))):
                self.found.row(self._quoted(node)).lose("Forge does not pin a program to its paths.")
            case ast.Expr(value=ast.Call(func=ast.Name(id=name))):
                self.found.row(f"{name}(...)").lose("Forge does not know this function.", wider=True)
            case ast.Expr(value=ast.Constant(value=str())):
                pass
            case _:
                cause = "Forge reads only calls, such as prefix_rule(...), and constants that are set once."
                raise self._source.problem(node.lineno, cause)

    def _quoted(self, node: ast.stmt | ast.expr | ast.keyword) -> str:
        """Returns the node's source text on one line, without comments."""
        lines = self._lines[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        return _STRING_OR_GAP.sub(lambda found: found[1] or " ", b"\n".join(lines).decode())

    def _value(self, node: ast.expr, depth: int = 0) -> Any:
        if depth > MAX_DEPTH or next(self._count) > _MAX_VALUES:
            raise self._source.problem(node.lineno, f"values are too many, or nested more than {MAX_DEPTH} deep.")
        match node:
            case ast.Constant(value=str()):
                return node.value
            case ast.List() | ast.Tuple():
                return [self._value(each, depth + 1) for each in node.elts]
            case ast.Name(id=name) if name in self._names:
                return self._value(self._names[name], depth + 1)
        raise self._source.problem(node.lineno, "Forge reads only strings, lists and constants here.")

    def _arguments(self, call: ast.Call, function: str, parameters: Names) -> dict[str, ast.expr]:
        """Returns the call's known arguments by name."""
        nodes = dict(zip(parameters, call.args, strict=False))
        nodes |= {each.arg: each.value for each in call.keywords if each.arg}
        if len(nodes) < len(call.args) + len(call.keywords):
            raise self._source.problem(call.lineno, f"{function} has an argument twice, or too many.")
        return {name: node for name, node in nodes.items() if name in parameters}

    def _row(self, call: ast.Call, function: str, parameters: Names, verdict: Verdict) -> ForeignEntry:
        """Adds the call's row to the report, and one for each unknown argument.

        Such an argument may be a condition or a misspelt `decision`, so an allow that has one is lost.
        """
        row = self.found.row(self._written(call, function, parameters))
        for name in (each.arg for each in call.keywords if each.arg not in parameters):
            self.found.row(f"{function}: {name}").lose(UNKNOWN_KEY, wider=True)
            if verdict == "allow":
                row.lose(f"Its argument {name} may limit what it allows.")
        return row

    def _network_rule(self, call: ast.Call) -> None:
        nodes = self._arguments(call, "network_rule", _NETWORK_PARAMETERS)
        given = {name: self._value(node) for name, node in nodes.items()}
        host = given["host"].strip() if isinstance(given.get("host"), str) else ""
        host = domains.canonical(with_port[1] if (with_port := _HOST_AND_PORT.fullmatch(host)) else host)
        if "*" in host or not domains.is_pattern(host):
            raise self._source.problem(call.lineno, "host must be one name or address, with no scheme, path or *.")
        if (verdict := _NETWORK_DECISIONS.get(str(given.get("decision")))) is None:
            raise self._source.problem(call.lineno, "decision must be allow, prompt, deny or forbidden.")
        row = self._row(call, "network_rule", _NETWORK_PARAMETERS, verdict)
        if row.status != "lost":
            # In Codex the last allow or deny of a host wins, whatever its protocol, and a prompt lifts no denial.
            reason = str(given.get("justification", ""))
            self.found.network.append(Clause(verdict, host, row, reason, only_tightens=verdict == "ask"))

    def _rule(self, call: ast.Call) -> None:
        nodes = self._arguments(call, "prefix_rule", _PARAMETERS)
        given = {name: self._value(node) for name, node in nodes.items()}
        pattern, decision = given.get("pattern"), given.get("decision", "allow")
        choices = []
        if isinstance(pattern, list):
            choices = [[each] if isinstance(each, str) else each for each in pattern]
        if not (choices and all(map(_are_words, choices))):
            raise self._source.problem(call.lineno, "pattern must be a list of words, or of lists of alternatives.")
        if len(self.found.commands) + math.prod(map(len, choices)) > MAX_ENTRIES:
            raise self._source.problem(call.lineno, f"the patterns stand for more than {MAX_ENTRIES:,} commands.")
        if str(decision) not in _DECISIONS:
            raise self._source.problem(nodes["decision"].lineno, "decision must be allow, prompt or forbidden.")
        verdict, reason = _DECISIONS[decision], str(given.get("justification", ""))
        row = self._row(call, "prefix_rule", _PARAMETERS, verdict)
        if row.status == "lost":
            return
        for words in itertools.product(*choices):
            spellings = [words] if verdict == "allow" else [words, *map(str.split, readings(" ".join(words)))]
            for command in map(shlex.join, spellings):
                self.found.commands.append(Clause(verdict, literal(command), row, reason, True, (command,)))
        self._add_examples(given.get("match", []), verdict)

    def _add_examples(self, examples: Any, verdict: Verdict) -> None:
        if not isinstance(examples, list):
            examples = [examples]
        for example in examples:
            self.found.examples.append((shlex.join(example) if _are_words(example) else str(example), verdict))

    def _written(self, call: ast.Call, function: str, parameters: Names) -> str:
        """Returns a call's text for the report. One with several lines or an unknown argument is cut short."""
        shown = parameters[: parameters.index("decision") + 1]
        kept: list[ast.expr | ast.keyword] = [
            *call.args[: len(shown)],
            *(each for each in call.keywords if each.arg in shown),
        ]
        if call.lineno == call.end_lineno and all(each.arg in parameters for each in call.keywords):
            return self._quoted(call)
        rest = ["..."] if len(kept) < len(call.args) + len(call.keywords) else []
        return f"{function}({', '.join([*map(self._quoted, kept), *rest])})"


def read(source: ForeignFile) -> Permissions:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source.text)
    except (SyntaxError, ValueError) as problem:
        line, cause = getattr(problem, "lineno", None) or 1, getattr(problem, "msg", problem)
        raise source.problem(line, f"this is not Starlark: {cause}.") from None
    except (RecursionError, MemoryError):
        raise source.problem(1, "values are nested too deep.") from None
    reader = _RulesReader(source)
    for node in module.body:
        reader.statement(node)
    found = reader.found
    found.commands = [Clause("ask", ANYTHING), *sorted(found.commands, key=lambda each: STRICTNESS[each.verdict])]
    outside = Scope(WRITING_TOOLS, outside_only=True, comment="Codex's sandbox keeps edits in the project.")
    found.paths[outside].append(Clause("ask", ANYTHING))
    found.paths[outside._replace(tools=("bash",), access="write", line=REDIRECT)].append(Clause("ask", ANYTHING))
    for scope in (Scope(WRITING_TOOLS), Scope(("bash",), "write", line=REDIRECT)):
        guarded = scope._replace(comment="Codex's sandbox keeps these read-only.")
        found.paths[guarded].append(Clause("ask", "guarded", spelt=("./.git/**", "./.codex/**", "./.agents/**")))
    found.remarks.append("Codex leaves the commands that no rule names to its sandbox. Here they ask.")
    found.remarks.append("Codex's rules say nothing of web and MCP tools, so only a network_rule limits them here.")
    return found
