"""Saving and discarding edits: the review before a save, and the dialog for a file that has changed on disk."""

from forge.base.errors import ForgeError
from forge.config.library import POLICIES
from forge.editing.draft import as_text
from forge.editing.storage import Conflict
from forge.ui import widgets
from forge.ui.permission_changes import review_of, show_review
from forge.ui.state.open_file import OpenFile
from forge.ui.widgets import box, dialog, heading, tell, text


async def _take_effect(file: OpenFile, said: str) -> None:
    """After a save, update the pages, reload a session that uses the file, and show the message `said`."""
    store = file.store
    store.announce(file.draft, by=file)
    if warning := await store.keep_copies():
        tell(warning, "warning")
    await store.refresh()
    if store.pi.has_session and (file.kind is POLICIES or str(file.path) in store.pi.session.get("files", ())):
        try:
            await store.pi.act("preset reload --if-usable", None)
        except ForgeError as problem:
            tell(f"{said} The session keeps the old text: {problem}", "warning")
            return
        await store.refresh()
        said += " The session now uses it."
    tell(said)


def _conflict(file: OpenFile) -> None:
    draft, theirs = file.draft, file.draft.on_disk()

    async def keep_mine() -> None:
        kept = draft.overrule(theirs)
        await _take_effect(file, f"Saved. The other version is in {file.store.short(kept)}." if kept else "Saved.")

    async def take_theirs() -> None:
        kept = draft.give_way()
        file.store.announce(draft)
        tell(f"Your version is in {file.store.short(kept)}.", "warning")
        await file.store.refresh()

    with dialog(f"{file.path.name} has changed on disk", wide=True) as shown:
        text("Whichever you choose, the other version is kept beside the file, under a name that ends in .bak.")
        with box("columns"):
            for title, version in (("Yours", draft.text), ("On disk", None if theirs is None else as_text(theirs))):
                with box():
                    heading(title)
                    widgets.code("The file has been deleted." if version is None else version, "slab").props(
                        "tabindex=0"
                    )
        heading("From the disk's to yours")
        widgets.difference(as_text(theirs), draft.text)
        shown.choices({"Take the disk's": take_theirs, "Save mine": keep_mine})


async def save(file: OpenFile) -> None:
    file.require_writable()
    await file.settled()
    file.require_applied()
    draft = file.draft
    if not draft.is_dirty:
        tell("There is nothing to save.")
        return
    if draft.on_disk() != draft.base:
        _conflict(file)
        return
    reviewed = draft.text
    review = await review_of(file.store, draft.assumed)

    async def write() -> None:
        if draft.text != reviewed:
            await save(file)
            return
        try:
            draft.save()
        except Conflict:
            _conflict(file)
        else:
            await _take_effect(file, f"Saved {file.path.name}.")

    with dialog(f"Save {file.path.name}?", wide=True) as shown:
        widgets.difference(draft.saved, reviewed)
        show_review(file.store, review)
        shown.choices({"Save anyway" if review.objections else "Save": write}, autofocus=not review.objections)


def discard(file: OpenFile) -> None:
    async def revert() -> None:
        file.draft.reload()
        file.store.announce(file.draft)
        await file.store.refresh()

    with dialog("Discard your changes?", wide=True) as shown:
        widgets.difference(file.draft.saved, file.draft.text)
        shown.choices({"Discard": revert})
