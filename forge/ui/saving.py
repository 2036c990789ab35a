"""Saving and discarding edits, settling a conflict with the disk, and going back to a version that was set aside."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakSet

from nicegui import ui

from forge.editing import storage
from forge.editing.change import ChangeSet
from forge.editing.draft import as_text
from forge.ui import widgets
from forge.ui.changing import Proposal, change_files
from forge.ui.state.open_file import OpenFile
from forge.ui.widgets import Modal, box, dialog, heading, tell, text

_under_review: WeakSet[OpenFile] = WeakSet()


def _conflict(file: OpenFile, theirs: bytes | None) -> Proposal:
    draft, store = file.draft, file.store

    async def take_theirs() -> None:
        kept = draft.give_way()
        store.announce(draft)
        tell(f"Your version is in {store.short(kept)}.", "warning")
        await store.refresh()

    def show_both() -> None:
        text("Whichever you choose, the other version is kept beside the file, under a name that ends in .bak.")
        with box("columns"):
            for title, version in (("Yours", draft.text), ("On disk", None if theirs is None else as_text(theirs))):
                with box():
                    heading(title)
                    shown = "The file has been deleted." if version is None else version
                    widgets.code(shown, "slab").props("tabindex=0")
        heading("From the disk's to yours")

    change = ChangeSet.overruling(draft, theirs)
    kept = "".join(f" The other version is in {store.short(step.path)}." for step in change.backups)
    return Proposal(
        change,
        f"{file.path.name} has changed on disk",
        "Save mine",
        f"Saved.{kept}",
        introduce=show_both,
        alternatives={"Take the disk's": take_theirs},
    )


async def _ask(file: OpenFile) -> None:
    await file.settled()
    file.require_applied()
    draft, name = file.draft, file.path.name
    if not draft.is_dirty:
        tell("There is nothing to save.")
        return
    if (theirs := draft.on_disk()) == draft.base:
        proposal = Proposal(ChangeSet.saving(draft), f"Save {name}?", "Save", f"Saved {name}.")
    else:
        proposal = _conflict(file, theirs)
    await change_files(file.store, replace(proposal, always_ask=True, draft=draft, by=file, again=partial(_ask, file)))


async def save(file: OpenFile) -> None:
    file.require_writable()
    # A second request can arrive while the first is reviewed, or before the browser has shown its dialog.
    is_asking = any(isinstance(each, Modal) and each.value for each in ui.context.client.elements.values())
    if is_asking or file in _under_review:
        return
    _under_review.add(file)
    try:
        await _ask(file)
    finally:
        _under_review.discard(file)


def earlier_versions(file: OpenFile) -> None:
    """List the file's backups. The one that the user opens becomes its unsaved text."""
    draft = file.draft

    def open_version(version: str) -> None:
        file.require_writable()
        if draft.is_dirty and draft.text != version:
            tell(f"Your unsaved text is in {file.store.short(draft.rescue())}.", "warning")
        draft.text = version
        file.store.announce(draft)

    def compare(path: Path) -> None:
        version = as_text(storage.read(path))
        listing.close()
        with dialog(f"Open {path.name}?", wide=True) as shown:
            text("It becomes this file's unsaved text. Nothing takes effect until you save.")
            widgets.difference(draft.text, version)
            shown.choices({"Open": partial(open_version, version)})

    with dialog(f"Earlier versions of {file.path.name}") as listing:
        for path in (backups := draft.backups()):
            with widgets.link(partial(compare, path)):
                text(file.store.short(path), tag="span")
        if not backups:
            widgets.hint("There is none. One is kept after a conflict, and when the editor ends with text unsaved.")
        listing.choices({}, "Close")


def discard(file: OpenFile) -> None:
    async def revert() -> None:
        file.draft.reload()
        file.store.announce(file.draft)
        await file.store.refresh()

    with dialog("Discard your changes?", wide=True) as shown:
        widgets.difference(file.draft.saved, file.draft.text)
        shown.choices({"Discard": revert})
