"""Keeps the tokens in a foreign file out of the preset and the report.

Other agents store a command as it was approved, with any token in it. A preset is committed, so it must hold none.
"""

import re
from collections.abc import Iterator, Sequence

from forge.base.secrets import REDACTED, secret_ranges
from forge.importers.model import Clause, Permissions
from forge.importers.precedence import as_written

# What is left of a secret's place without these is the token itself. `API_KEY=*` and `Bearer $TOKEN` hold none.
_NO_TOKEN = re.compile(r"\$\(.*?\)|\$\{?\w+\}?|\b(?:bearer|basic|token|allow|ask|deny)\b", re.IGNORECASE)
_END_OF_ENTRY = re.compile(r"(?::?\*)?\)?\Z")


def _tokens_in(text: str) -> Iterator[str]:
    text = text.replace("\0", " ")
    for start, end in secret_ranges(text):
        token = _END_OF_ENTRY.sub("", text[start:end])
        if len(re.findall(r"\w", _NO_TOKEN.sub("", token))) >= 4:
            yield token


def _replaced(text: str, tokens: Sequence[str], replacement: str) -> str:
    for token in sorted({*tokens, *_tokens_in(text)}, key=len, reverse=True):
        text = text.replace(token, replacement)
    return text


def _with_wildcards(entry: str, tokens: Sequence[str]) -> str:
    """In one of Forge's own entries a quoted star is no wildcard, so the quotes are closed around it."""
    marked = _replaced(entry, tokens, REDACTED)
    return re.sub(r"'[^']*'", lambda quoted: quoted[0].replace(REDACTED, "'*'"), marked).replace(REDACTED, "*")


def _without_tokens(clauses: Sequence[Clause], seen: list[str]) -> Iterator[Clause]:
    for clause in clauses:
        clause = clause._replace(reason=_replaced(clause.reason, (), REDACTED))
        tokens = list(_tokens_in(clause.pattern))
        if not tokens:
            yield clause
            continue
        seen += map(as_written, tokens)
        if clause.entry:
            clause.entry.source = _replaced(clause.entry.source, seen, REDACTED)
        if clause.verdict == "allow":
            clause.lose("It holds a token, which must not enter a preset. Pass that in a variable instead.")
            continue
        if clause.entry and not clause.entry.note:
            clause.entry.note = "A wildcard stands in the place of its token."
        pattern = re.sub(r"\*+", "*", _replaced(clause.pattern, tokens, "*"))
        spelt = clause.spelt and tuple(_with_wildcards(each, seen) for each in clause.spelt)
        yield clause._replace(pattern=pattern, spelt=spelt, only_tightens=True)


def remove_tokens(found: Permissions) -> None:
    """Drop each allow clause that holds a token, and put a wildcard in the token's place in the others."""
    for clauses in (found.commands, found.hosts, found.network, found.tools, *found.paths.values()):
        clauses[:] = _without_tokens(clauses, [])
    for entry in found.entries:
        entry.source = _replaced(entry.source, (), REDACTED)
    found.examples = [(line, verdict) for line, verdict in found.examples if not any(_tokens_in(line))]
