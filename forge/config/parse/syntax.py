"""YAML or JSON text to plain data, with the line of every key and list entry."""

import json
import re
from copy import deepcopy
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.parser import Parser
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from forge.base.errors import ConfigError, Origin, error

MAX_DEPTH = 64
MAX_VALUES = 20_000
MAX_EXPANDED_CHARACTERS = 4 * 2**20

Location = tuple[str | int, ...]

_MERGE = "tag:yaml.org,2002:merge"
_AFTER_A_VALUE = re.compile(r"[ \t\r]*(?:[,\]}#]|$)", re.MULTILINE)
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep"
_TOO_MANY = f"the file holds more than {MAX_VALUES:,} values, aliases expanded"


class Written(NamedTuple):
    """A YAML node as the text has it.

    The nodes alone are not enough: constructing the data flattens their merge keys, and an alias has no node.
    """

    node: Any
    event: Any
    children: list["Written"]


class Parsed(NamedTuple):
    data: Any
    lines: dict[Location, int]
    root: Written | None


def _refuse(node: Any, problem: str) -> MarkedYAMLError:
    return MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


class _Scanner(Scanner):
    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.long_quotes: list[Any] = []
        """The quoted values so far that span several lines."""

    def scan_flow_scalar(self, style: Any) -> Any:
        token = super().scan_flow_scalar(style)
        if token.start_mark.line != token.end_mark.line:
            self.long_quotes.append(token)
        return token


class _Parser(Parser):
    # ruamel would look its scanner up anew for each token, which is slow.
    @cached_property
    def scanner(self) -> Any:
        return super().scanner


class _BoundedComposer(Composer):
    nesting = 0
    values = 0

    @cached_property
    def parser(self) -> Any:
        return super().parser

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.written: list[Written] = []

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.nesting += 1
        self.values += 1
        if self.nesting > MAX_DEPTH or self.values > MAX_VALUES:
            raise _refuse(self.parser.peek_event(), _TOO_DEEP if self.nesting > MAX_DEPTH else _TOO_MANY)
        event, siblings = self.parser.peek_event(), self.written
        self.written = []
        node = super().compose_node(parent, index)
        siblings.append(Written(node, event, self.written))
        self.written = siblings
        self.nesting -= 1
        return node


class _JsonConstructor(SafeConstructor):
    """Keeps to JSON's types: a date stays the text that was written."""


_JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
for _tag in ("binary", "set", "omap", "pairs"):
    _JsonConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_undefined)


class _Scan:
    """One walk that records lines, refuses repeated keys and measures what aliases expand to."""

    def __init__(self) -> None:
        self.lines: dict[Location, int] = {}
        self.values = 0
        self.characters = 0

    def visit(self, node: Any, location: Location, depth: int = 0) -> None:
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES:
            raise _refuse(node, _TOO_DEEP if depth > MAX_DEPTH else _TOO_MANY)
        self.lines.setdefault(location, node.start_mark.line + 1)
        if isinstance(node, MappingNode):
            self._visit_mapping(node, location, depth)
        elif isinstance(node, SequenceNode):
            for index, child in enumerate(node.value):
                self.visit(child, (*location, index), depth + 1)
        else:
            self.characters += len(node.value)
            if self.characters > MAX_EXPANDED_CHARACTERS:
                raise _refuse(node, f"aliases expand to more than {MAX_EXPANDED_CHARACTERS:,} characters")

    def _visit_mapping(self, node: Any, location: Location, depth: int) -> None:
        seen: dict[str, int] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise _refuse(key, "a key must be plain text. Put quotes around a value that starts with {{")
            if key.value in seen:
                raise _refuse(key, f"the key '{key.value}' repeats line {seen[key.value]}. Merge the two")
            seen[key.value] = self.lines[(*location, key.value)] = key.start_mark.line + 1
            if key.tag != _MERGE:
                key.tag = "tag:yaml.org,2002:str"
            self.visit(value, (*location, key.value), depth + 1)


def json_as_yaml(text: str) -> str:
    """JSON text that a YAML parser accepts, line for line. JSON allows tabs and raw characters that YAML does not."""
    return re.sub(r"[^\n -~]", lambda match: " " if match[0] in "\t\r" else json.dumps(match[0])[1:-1], text)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _unclosed_quote(problem: MarkedYAMLError, text: str, long_quotes: list[Any]) -> int | None:
    """Return the line of the unclosed quote that caused the problem, if one did.

    Such a value runs on to the end of the file, or to the next quote, after which the rest of that line makes no sense.
    """
    lines = {mark.line for mark in (problem.problem_mark, problem.context_mark) if mark}
    for token in long_quotes:
        if token.end_mark.line in lines and not _AFTER_A_VALUE.match(text, token.end_mark.index):
            return int(token.start_mark.line) + 1
    return problem.context_mark.line + 1 if problem.context == "while scanning a quoted scalar" else None


def _describe(problem: MarkedYAMLError, text: str, long_quotes: list[Any]) -> tuple[int, str]:
    if line := _unclosed_quote(problem, text, long_quotes):
        return line, "a quote that opens on this line is not closed. Add the closing quote"
    mark = problem.problem_mark or problem.context_mark
    message = str(problem.problem or problem.context)
    if problem.context and problem.context_mark:
        message += f" ({problem.context} from line {problem.context_mark.line + 1})"
    if "alias" in message and "expand" not in message:
        message += ". Put quotes around a value that starts with *"
    elif "'`'" in message:
        message += ". Remove any Markdown fence, or put quotes around the value"
    elif "'\\t'" in message:
        message += ". Indent with spaces, not tabs"
    elif problem.context or "mapping values" in message:
        message += ". Check the indentation, brackets and quotes"
    return mark.line + 1, message


def names_json(path: str) -> bool:
    return path.lower().endswith(".json")


def parse(path: str, text: str) -> tuple[Any, dict[Location, int]]:
    data, lines, _ = parse_shared(path, text)
    return deepcopy(data), dict(lines)


@lru_cache(maxsize=4)
def parse_shared(path: str, text: str) -> Parsed:
    """As `parse`, but cached and not copied. Callers share the result, so none may change it."""
    is_json = names_json(path)
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _Scanner
    yaml.Parser = _Parser
    yaml.Composer = _BoundedComposer
    yaml.Constructor = _JsonConstructor
    scan = _Scan()
    try:
        data = json.loads(text) if is_json and text.strip() else None
        root = yaml.compose(json_as_yaml(text) if is_json else text)
        if root is not None:
            scan.visit(root, ())
            data = data if is_json else yaml.constructor.construct_document(root)
    except json.JSONDecodeError as problem:
        line, message = problem.lineno, f"not valid JSON: {problem.msg}"
    except MarkedYAMLError as problem:
        line, message = _describe(problem, text, yaml.scanner.long_quotes)
        if (position := text.find("\u00a0")) >= 0:
            message += f". Line {_line_at(text, position)} has a no-break space, which is no space to YAML"
    except ReaderError as problem:
        line = _line_at(text, problem.position)
        message = f"the control character U+{problem.character:04X} is not allowed. Save the file as UTF-8"
    except RecursionError:
        line, message = 1, _TOO_DEEP
    except (ValueError, KeyError, AssertionError) as problem:
        line, message = 1, f"a value or directive cannot be read: {problem}"
    else:
        return Parsed(data, scan.lines, None if root is None else yaml.composer.written[0])
    raise ConfigError(error(Origin(path, line), f"{message}."))
