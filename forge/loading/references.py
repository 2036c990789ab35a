"""The references from one file to others, and the warnings about an id that hides another."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from forge.base.errors import ConfigError, Diagnostic, Origin, warning
from forge.config.document import Document
from forge.config.library import CAPABILITIES, PRESETS, Kind, Library
from forge.config.models import Preset, Profile

_OUTER_SCOPES = {"project": ("global", "builtin"), "global": ("builtin",)}


class FileReference(NamedTuple):
    role: str
    """What the target is to the file that names it."""
    kind: Kind
    text: str
    origin: Origin | None
    target: Document


def _written(model: object) -> Iterator[tuple[str, Kind, str, Origin | None]]:
    if isinstance(model, Preset):
        if model.extends is not None:
            yield "parent", PRESETS, model.extends, model.at("extends")
        for binding in model.capabilities:
            yield "capability", CAPABILITIES, binding.ref, binding.at("ref")
    elif isinstance(model, Profile) and model.prompt_stack not in (None, "none"):
        yield "preset", PRESETS, str(model.prompt_stack), model.at("prompt_stack")


def references(library: Library, document: Document) -> Iterator[FileReference]:
    """Yields the file's own references. One that leads nowhere is left out, since loading reports it."""
    for role, kind, text, origin in _written(document.model):
        with suppress(ConfigError):
            yield FileReference(role, kind, text, origin, library.follow(kind, text, document, origin))


def hidden_by(library: Library, kind: Kind, document: Document) -> Document | None:
    """Returns the file that this one's bare id would mean if this one were not there."""
    outer = library.all(kind, _OUTER_SCOPES.get(document.scope, ()))
    return next((each for each in outer if each.id == document.id), None)


def shared_id(library: Library, document: Document) -> Iterator[Diagnostic]:
    if document.scope == "project" and hidden_by(library, PRESETS, document):
        message = f"another scope has a '{document.id}' too, so select this one as {document.key}."
        yield warning(Origin(document.path, 1), message)


def unclear_references(library: Library, document: Document, to: Document | None = None) -> Iterator[Diagnostic]:
    """Warns of each bare id in the file that two files have. With `to`, only of those that lead to that file."""
    for each in references(library, document):
        target = each.target
        is_meant = each.text.strip() == target.id and target.path != document.path and target == (to or target)
        if is_meant and (hidden := hidden_by(library, each.kind, target)):
            message = f"the {each.role} of {document.key} is {target.key}, which hides {hidden.key}."
            yield warning(each.origin, f"{message} Write the one that you mean.")
