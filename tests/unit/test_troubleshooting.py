"""Each message that the troubleshooting page quotes is still one of Forge's, so that a search for it finds the page."""

import ast
import re

from manual import prose
from support import ROOT

GAP = "…"
FILLED_IN = {"there is no preset …": "there is no … '…'. …"}
"""Headings that spell out a word which Forge fills in, because people will search for it."""
NEXT_LINE_OF_A_STRING = re.compile(r'(?<!")"\n +f?"(?!")')


def quoted_messages():
    """The page's third-level headings, and the words that it puts in quotes."""
    text = prose(ROOT / "docs/troubleshooting.md")
    return re.findall(r"^### (.*)", text, re.MULTILINE) + re.findall(r'"([A-Z][^"\n]+|[a-z][^"\n]{20,})"', text)


def strings_in(node):
    """Python's strings, less docstrings. Each field of an f-string is a gap."""
    match node:
        case ast.Expr(ast.Constant()):
            pass
        case ast.Constant(str(text)):
            yield text
        case ast.JoinedStr(parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else GAP for part in parts)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from strings_in(child)


def is_said(message, sources):
    parts = [part.strip() for part in FILLED_IN.get(message, message).split(GAP)]
    for path, source in sources.items():
        # Parsing all of Forge takes seconds, so only a file that has the words is parsed.
        if all(part in source for part in parts):
            texts = strings_in(ast.parse(path.read_text())) if path.suffix == ".py" else source.splitlines()
            if any(re.search(".*".join(map(re.escape, parts)), text) for text in texts):
                return True
    return False


def test_every_quoted_message_is_in_the_product():
    paths = (path for path in (ROOT / "forge").rglob("*") if path.suffix in (".py", ".mjs", ".ts"))
    sources = {path: NEXT_LINE_OF_A_STRING.sub("", path.read_text()) for path in paths}
    messages = quoted_messages()
    assert len(messages) > 25
    assert [message for message in messages if not is_said(message, sources)] == []
