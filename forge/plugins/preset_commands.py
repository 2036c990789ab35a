"""The /preset command: shows, switches, reloads, previews and checks presets."""

import os
from pathlib import Path

from forge.base.errors import ForgeError
from forge.base.folder_names import LEGACY_PRESETS
from forge.config.library import PRESETS
from forge.config.presets import LoadedPreset
from forge.hookspecs import Command, hookimpl
from forge.loading import review
from forge.loading.setup import NONE, Setup, chosen
from forge.plugins.system_prompt import first_compiler
from forge.policy.toolset import ToolSet
from forge.prompt.preview import HOST_PROMPT, OFFLINE, first_request
from forge.session import baseline, effects, lifecycle, selection
from forge.session.effects import Flow
from forge.session.state import Session


def status_text(session: Session) -> str:
    if session.problem:
        return f"Stopped. {session.problem}"
    preset = session.preset
    lines = [f"Preset: {preset.key} ({preset.source.path})" if preset else "Preset: none"]
    lines += [f"Also restricted by: {overlay.key}" for overlay in session.rulebook.overlays]
    lines += [f"Policy: {document.path}" for document in session.setup.library.policies()]
    if session.sandbox_state != "off":
        words = {"untried": "starts with the next prompt", "failed": f"failed, as {session.sandbox.problem}"}
        lines.append(f"Sandbox: {words.get(session.sandbox_state, 'on')}")
    return "\n".join([*lines, f"Tools: {', '.join(session.selected_tools) or 'none'}"])


def _system_text(session: Session, preset: LoadedPreset | None) -> str:
    return first_request(first_compiler(session, preset, session.selected_tools))[0].text if preset else HOST_PROMPT


def switch(session: Session, setup: Setup) -> str:
    before = _system_text(session, session.preset)
    after = _system_text(session, setup.rulebook.preset)
    selection.commit(session, setup)
    selection.announce(session, "switch")
    baseline.sync(session)
    shared = os.path.commonprefix([before, after])  # noqa: RUF071 - texts, not paths
    if before == after:
        return status_text(session)
    kept = "Pi's own prompt" if HOST_PROMPT in shared else f"about {len(shared):,} characters"
    return f"{status_text(session)}\nThe system prompt changes, so the provider's cache keeps at most {kept}."


def _use(session: Session, selector: str) -> str:
    return switch(session, selection.prepare_switch(session, chosen(selector)))


def _reload(session: Session, if_usable: bool = False) -> Flow[str]:
    if if_usable and not session.problem:
        return switch(session, selection.prepare_switch(session, session.setup.choice))
    yield from lifecycle.activate(session, session.setup.choice)
    if session.problem:
        raise ForgeError(session.problem)
    baseline.sync(session)
    return status_text(session)


def _named_or_active(session: Session, selector: str | None) -> str:
    if named := selector or (session.setup.choice.preset != NONE and session.setup.choice.preset):
        return named
    raise ForgeError("No preset is active. Name one. /preset list shows them.")


def _preview(session: Session, selector: str | None = None) -> Flow[str]:
    if not session.process.compiles:
        raise ForgeError(f"Pi {session.host.version} cannot apply a preset's text.")
    if selector is None and session.preset:
        preset, tools = session.preset, session.selected_tools
    else:
        preset = session.loader(session.read_files()).open_preset(_named_or_active(session, selector))
        limits = ToolSet([preset.model.tools], session.host.tools, session.baseline or session.host.active)
        tools = list(limits.effective)
    is_active = preset is session.preset
    text, obstacle = yield from effects.preview(None if is_active else preset.key)
    if text is None:
        messages = first_request(first_compiler(session, preset, tools))
        parts = (f"--- {message.role}\n{message.text}" for message in messages)
        return "\n\n".join([*parts, f"Pi could not be asked: {obstacle.rstrip('.')}. {OFFLINE}"])
    if is_active and any(session.setup.library.snapshot.is_outdated(each.path) for each in preset.documents):
        text += "\n\nThis is the preset as it has been edited. The session keeps the old text until /preset reload."
    return text


def _validate(session: Session, selector: str | None = None) -> str:
    library = session.read_files()
    document = library.select(PRESETS, _named_or_active(session, selector))
    return review.report_text(review.review(library, document, session.extensions))


def _migrate(session: Session, dry_run: bool = False, overwrite: bool = False, delete_legacy: bool = False) -> str:
    import shutil

    if not session.host.trusted or session.layout.project is None:
        raise ForgeError("This needs a project that Pi trusts. Start Pi with --approve.")
    lines = []
    for old in sorted(Path(session.layout.root, LEGACY_PRESETS).glob("*.json")):
        new = session.layout.project / "prompt-stacks" / old.name
        if new.exists() and not overwrite:
            lines.append(f"Kept {new}; add --overwrite to replace it.")
            continue
        lines.append(f"{'Would copy' if dry_run else 'Copied'} {old} to {new}.")
        if not dry_run:
            new.parent.mkdir(parents=True, exist_ok=True)
            (shutil.move if delete_legacy else shutil.copy)(old, new)
    return "\n".join(lines) or f"{LEGACY_PRESETS} holds nothing to migrate."


def _list(session: Session) -> str:
    return review.listing_text(session.read_files(), PRESETS, session.preset.key if session.preset else None)


def _diagnostics(session: Session) -> str:
    return review.report_text(review.review_all(session.read_files(), session.extensions))


def _selectors(session: Session) -> list[str]:
    return review.selectors(session.read_files(), PRESETS)


@hookimpl
def forge_commands() -> list[Command]:
    migrate_flags = "[--dry-run] [--overwrite] [--delete-legacy]"
    return [
        Command("preset status", "", "show the active preset and tools", status_text),
        Command("preset list", "", "list the presets", _list),
        Command("preset use", "<preset>", "switch; none turns it off", _use, lambda s: [*_selectors(s), "none"]),
        Command("preset reload", "[--if-usable]", "read the files again", _reload),
        Command("preset preview", "[preset]", "show the first request", _preview, _selectors),
        Command("preset validate", "[preset]", "check one preset", _validate, _selectors),
        Command("preset diagnostics", "", "check every file", _diagnostics),
        Command("preset migrate-stacks", migrate_flags, f"move presets out of {LEGACY_PRESETS}", _migrate),
    ]
