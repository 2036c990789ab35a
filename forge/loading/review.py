"""Checks the files without running them, and lists them, for the commands that report on them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from forge.base.bundled import DATA
from forge.base.errors import ConfigError, Diagnostic, Origin, closest, errors_in, warning
from forge.base.fs import Disk
from forge.base.tool_names import MCP_PREFIX, grants
from forge.config.auto_activate import candidate_in, candidates_around, profile_preset
from forge.config.document import Document
from forge.config.library import KINDS, Kind, Library, lineage
from forge.config.models import Policy, Preset, Profile
from forge.config.node import origin_of
from forge.config.presets import LoadedPreset, load_preset
from forge.config.remembered import notice
from forge.loading.references import shared_id, unclear_references
from forge.loading.setup import prompt_findings
from forge.policy.rulebook import Rulebook
from forge.policy.toolset import CONTROL_TOOL, stock_tools
from forge.prompt.facts import Extensions

_STOCK = tuple(stock_tools())


def _tool_findings(preset: LoadedPreset) -> Iterator[Diagnostic]:
    tools, limits = preset.model.tools, preset.model.tools.allow or ("*",)
    added = [name for offer in preset.offers.values() for name in offer.capability.tools.add]
    if tools.initial is not None:
        for pattern in tools.allow or ():
            if pattern != "*" and not any(_covers(pattern, name) for name in (*tools.initial, *added)):
                message = f"nothing can enable '{pattern}': it is not in initial, and no binding adds it."
                yield warning(origin_of(pattern), message)
    for offer in preset.offers.values():
        for name in offer.capability.tools.add:
            if not grants(limits, name) or grants(tools.deny, name):
                message = f"'{offer.binding.id}' can never be enabled: it adds '{name}', which this preset forbids."
                yield warning(offer.binding.origin, message)
    reachable = grants(limits, CONTROL_TOOL) and (tools.initial is None or CONTROL_TOOL in (*tools.initial, *added))
    for offer in preset.offers.values():
        if offer.binding.model_callable and not reachable:
            yield warning(offer.binding.origin, f"modelCallable needs {CONTROL_TOOL} in allow and initial.")


def _covers(pattern: str, enabled: str) -> bool:
    return grants([pattern], enabled) or pattern.startswith(f"{enabled}__")


def misspelt_tools(file: Preset | Policy) -> Iterator[Diagnostic]:
    """Warns of names close to one of Pi's own, which are more likely typos than another extension's tools."""
    granted = (*(file.tools.initial or ()), *(file.tools.allow or ())) if isinstance(file, Preset) else ()
    in_rules = (name for rule in file.rules for name in (*rule.tools, *rule.excepted_tools))
    for name in (*granted, *file.tools.deny, *in_rules):
        # A name with a pasted character is skipped, because autocorrect has already warned of it.
        unusual = name not in _STOCK and "*" not in name and not name.startswith(MCP_PREFIX) and name.isascii()
        if unusual and (meant := closest(name, _STOCK, cutoff=0.75)):
            yield warning(origin_of(name), f"'{name}' is not one of Pi's tools. Did you mean '{meant}'?")


def _warns_of_a_built_in_parent(found: Diagnostic, document: Document) -> bool:
    path = found.origin.path if found.origin else document.path
    return found.level == "warning" and path != document.path and Path(path).parent.parent == DATA


def review(library: Library, document: Document, extensions: Extensions) -> list[Diagnostic]:
    from forge.policy.lint import lint_rules

    found = list(document.diagnostics)
    try:
        if isinstance(document.model, Preset):
            preset = load_preset(library, document)
            found = [*preset.warnings, *prompt_findings(preset, extensions, library.layout)]
            found += lint_rules(Rulebook.of(preset, [], library.layout, Disk()))
            found += [*_tool_findings(preset), *misspelt_tools(preset.model), *shared_id(library, document)]
        elif isinstance(document.model, Policy):
            found += errors_in(each for link in lineage(library, document) for each in link.diagnostics)
            found += lint_rules(Rulebook.of(None, [document], library.layout, Disk()))
            found += misspelt_tools(document.model)
        elif isinstance(document.model, Profile) and (named := profile_preset(library, document)):
            found += errors_in(review(library, named, extensions))
        found += unclear_references(library, document)
    except ConfigError as problem:
        found += problem.diagnostics
    # A child may well leave a built-in parent's rules with nothing to do, and nobody can edit those.
    return [each for each in dict.fromkeys(found) if not _warns_of_a_built_in_parent(each, document)]


def remembered_files(library: Library) -> list[Diagnostic]:
    """Warns of the files that are gone, and whose remembered copies still apply."""
    text = notice(map(str, library.snapshot.copies))
    return [warning(None, text)] if text else []


def review_all(library: Library, extensions: Extensions) -> list[Diagnostic]:
    try:
        return remembered_files(library) + _review_all(library, extensions)
    except ConfigError as problem:
        return list(problem.diagnostics)


def _review_all(library: Library, extensions: Extensions) -> list[Diagnostic]:
    own = ("project", "global")
    documents = [*library.policies(), *(document for kind in KINDS for document in library.all(kind, own))]
    found = [diagnostic for document in documents for diagnostic in review(library, document, extensions)]
    for scope in own:
        try:
            candidate_in(library, scope)
        except ConfigError as problem:
            found += problem.diagnostics
    try:
        found += [
            each for candidate in candidates_around(library) for each in review(library, candidate.source, extensions)
        ]
    except ConfigError as problem:
        found += problem.diagnostics
    for home in filter(None, (library.layout.project, library.layout.user)):
        for path in sorted(home.glob("extensions/*")):
            message = "this file is not loaded. Write its slots and macros as a Python plugin."
            found.append(warning(Origin(str(path), 1), message))
    return list(dict.fromkeys(found))


def listing(library: Library, kind: Kind) -> list[dict[str, Any]]:
    return [
        {
            "id": document.id,
            "scope": document.scope,
            "path": document.path,
            "valid": document.model is not None,
            **({"remembered": True} if library.snapshot.is_remembered(document.path) else {}),
            "description": (document.model.description or document.model.name) if document.model else "",
        }
        for document in library.all(kind)
    ]


def listing_text(library: Library, kind: Kind, marked: str | None = None) -> str:
    rows = [(f"{row['scope']}:{row['id']}", row) for row in listing(library, kind)]
    lines = []
    for key, row in rows:
        name = f"{key} (remembered)" if row.get("remembered") else key
        description = row["description"] if row["valid"] else "(has errors)"
        lines.append(f"{'*' if key == marked else ' '} {name}  {description}".rstrip())
    return "\n".join(lines) or f"There is no {kind.noun}."


def selectors(library: Library, kind: Kind) -> list[str]:
    """The shortest selector for each file: its bare id where that is unambiguous, and otherwise `scope:id`."""
    documents = library.all(kind)
    ids = [document.id for document in documents if document.scope != "package"]
    return [each.id if each.scope != "package" and ids.count(each.id) == 1 else each.key for each in documents]


def report_text(diagnostics: list[Diagnostic]) -> str:
    return "\n".join(f"{found.level}: {found}" for found in diagnostics) or "No problems found."
