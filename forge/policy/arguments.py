"""What the arguments of other extensions' tools are, and the real call behind a proxy tool."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from forge.config.extensions import known_packages
from forge.config.models import ToolArguments
from forge.config.names import MCP_PREFIX, grants, restricts, underscored
from forge.policy.decision import ToolCall
from forge.policy.toolset import ESCALATION_TOOL, PI_TOOLS

Location = tuple[str | int, ...]

_FOLDER = re.compile(r"(?i)cwd|work(ing)?_?dir(ectory)?|dir(ectory)?")
_LOOKS_LIKE = {
    "shell": re.compile(r"(?i)(shell_?)?(cmd|command|commands|command_?line|script)"),
    "patch": re.compile(r"(?i)patch"),
    "read": re.compile(r"(?i)\w*path|\w*paths|files?|file_?name|source|destination"),
}
_CHANGES_FILES = re.compile(r"(?i)write|edit|create|delete|remove|move|rename|save|append|replace|copy|mkdir")


class Argument(NamedTuple):
    kind: str
    location: Location
    value: Any
    holders: tuple[Mapping[str, Any], ...]
    """The objects that it lies in, from the call's own arguments inward."""

    @property
    def name(self) -> str:
        return ".".join(map(str, self.location))

    @property
    def folders(self) -> list[str]:
        """What the call says of the folder that it works in. Each counts from the one before."""
        named = (value for holder in self.holders for name, value in holder.items() if _FOLDER.fullmatch(name))
        return [value for value in named if isinstance(value, str) and value and value is not self.value]


def _object(value: Any) -> Mapping[str, Any]:
    """Tools often take an object as JSON text too."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return value if isinstance(value, Mapping) else {}


def _found(above: Argument, name: str) -> Iterator[Argument]:
    if isinstance(above.value, list):
        for index, each in enumerate(above.value):
            yield from _found(above._replace(location=(*above.location, index), value=each), name)
        return
    holder, (first, _, rest) = _object(above.value), name.partition(".")
    for key, further in dict.fromkeys([(name, ""), (first, rest)]):
        if key in holder:
            inner = Argument(above.kind, (*above.location, key), holder[key], (*above.holders, holder))
            yield from _found(inner, further) if further else [inner]


def names_of(server: str, tool: str) -> list[str]:
    """An MCP tool as pi-mcp-adapter names it by default, and as Pi does."""
    names = [f"{server}_{tool}", f"{server.replace('-', '_')}_{tool}", f"{MCP_PREFIX}{server}__{tool}"]
    return list(dict.fromkeys(names))


def _excepted_as(name: str, as_in_pi: str) -> tuple[str, ...]:
    """An exception for Pi's own `read` is not meant for a server's."""
    return (as_in_pi,) if name in (*PI_TOOLS, ESCALATION_TOOL) else (name, as_in_pi)


def as_resolved(call: ToolCall, server: str, tool: str, *, by_name: bool) -> list[ToolCall]:
    """A call whose server the proxy has found, under each name. With `by_name`, the model gave it as `call.tool`."""
    names = names_of(server, tool)
    as_in_pi = underscored(names[-1])
    excepted_as = _excepted_as(call.tool, as_in_pi) if by_name else (as_in_pi,)
    return [replace(call, tool=name, excepted_as=excepted_as) for name in dict.fromkeys([call.tool, *names])]


class Declarations:
    """Every file's mapping counts, so none can take back what another declares."""

    def __init__(self, written: Sequence[ToolArguments], cache: Path | None) -> None:
        self._packages = known_packages(cache).values()
        self._mappings = [*written, *(package.get("toolArguments", {}) for package in self._packages)]

    def of(self, tool: str) -> list[tuple[str, str]]:
        """Each argument's name and kind."""
        fitting = (kinds for each in self._mappings for pattern, kinds in each.items() if restricts(pattern, tool))
        return list(dict.fromkeys(pair for kinds in fitting for pair in kinds.items()))

    def every(self) -> list[tuple[str, str, str]]:
        """Each tool pattern, argument and kind."""
        mappings = (pair for each in self._mappings for pair in each.items())
        return list(dict.fromkeys((tool, name, kind) for tool, kinds in mappings for name, kind in kinds.items()))

    def given(self, call: ToolCall) -> list[Argument]:
        declared = self.of(call.tool)
        return [
            found
            for name, kind in declared
            for found in _found(Argument(kind, (), call.input, ()), name)
            if found.value not in (None, "", [], False) and (found.value is not True or kind == "script")
            if not (isinstance(found.value, Mapping) and any(other.startswith(f"{name}.") for other, _ in declared))
        ]

    def lists(self, key: str, tool: str) -> bool:
        return any(grants(package.get(key, ()), tool) for package in self._packages)

    def reconfiguring(self, call: ToolCall) -> list[str]:
        """The actions in a call that change Pi's own configuration."""
        listed = [action for each in self._packages for action in each.get("reconfigures", {}).get(call.tool, ())]
        holders = (call.input, _object(call.input.get("options")))
        return [action for holder in holders if (action := str(holder.get("action")).strip().lower()) in listed]

    def behind(self, call: ToolCall) -> list[ToolCall]:
        """The call that a proxy tool would make, under each name that it may have."""
        proxies = (pair for package in self._packages for pair in package.get("proxies", {}).items())
        if (found := next((pair for pair in proxies if grants([pair[0]], call.tool)), None)) is None:
            return []
        pattern, keys = found
        tool = call.input.get(keys["tool"])
        server = call.input.get(keys["server"]) if "server" in keys else call.tool.removeprefix(pattern.rstrip("*"))
        if not isinstance(tool, str) or ("server" not in keys and "__" in str(server)):
            return []
        names = names_of(server, tool) if isinstance(server, str) and server else []
        # With no server named, only an exception for every MCP tool is sure to cover it.
        as_in_pi = underscored(names[-1]) if names else f"{MCP_PREFIX}*"
        names += [tool] if not names or tool.startswith(str(server)) else []
        arguments = _object(call.input.get(keys["arguments"]))
        return [
            ToolCall(name, arguments, call.id, call.parent, via=call.tool, excepted_as=_excepted_as(name, as_in_pi))
            for name in names
        ]

    def missing(self, tool: str, parameters: Sequence[str]) -> dict[str, str]:
        """The undeclared arguments that look like commands or paths, each with its likely kind."""
        declared = {name.partition(".")[0] for name, _ in self.of(tool)}
        return {
            name: "write" if kind == "read" and _CHANGES_FILES.search(tool) else kind
            for name in parameters
            for kind, looks in _LOOKS_LIKE.items()
            if name not in declared and looks.fullmatch(name)
        }
