"""The one way in which the editor changes a preset, capability, profile or policy on disk: review, then apply."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from nicegui import ui

from forge.analysis.editor.review import ChangeReview
from forge.base.errors import ForgeError
from forge.base.journal import Conflict
from forge.config.library import POLICIES
from forge.editing import files
from forge.editing.change import ChangeSet
from forge.editing.draft import Draft, as_text
from forge.ui import widgets
from forge.ui.permission_changes import review_of, show_review
from forge.ui.state.store import Store
from forge.ui.state.workers import QUICK, in_worker
from forge.ui.widgets import Action, dialog, tell

_PATIENCE_SECONDS = 1


@dataclass
class Proposal:
    """A change, and how to put it to the user."""

    change: ChangeSet
    title: str
    verb: str
    """The label of the button that says yes."""
    said: str = ""
    """What to tell the user once the change is made."""
    then: Action | None = None
    """What to do once the change is made. It may be a coroutine function."""
    always_ask: bool = False
    """Otherwise a change whose review has nothing to say is made at once."""
    introduce: Callable[[], object] | None = None
    """Draws what stands between the review and the changed lines."""
    alternatives: Mapping[str, Action] = field(default_factory=dict)
    draft: Draft | None = None
    """The draft whose unsaved text the change saves or deletes. Unsaved text in any other of its files refuses it."""
    by: object = None
    """The open file whose form already shows the new text."""
    again: Action | None = None
    """Starts anew, if the draft or a file has changed since the review."""


async def _call(action: Action | None) -> None:
    if action and inspect.iscoroutine(result := action()):
        await result


def require_not_in_use(store: Store, path: Path) -> None:
    entry = store.entry(path)
    if entry and entry.kind is not POLICIES and str(path) in store.pi.session.get("files", ()):
        raise ForgeError("The session is using this file. Activate another preset first.")


def _require_possible(store: Store, proposal: Proposal) -> None:
    proposal.change.require_writable(store.layout)
    for draft in store.unsaved():
        if draft is not proposal.draft and draft.path in proposal.change.files:
            raise ForgeError(f"Save or discard your changes to {store.short(draft.path)} first.")


def _is_used_by_session(store: Store, path: Path) -> bool:
    # A new policy counts too, because nothing else would activate it.
    entry = store.entry(path)
    return bool(entry and entry.kind is POLICIES) or str(path) in store.pi.session.get("files", ())


async def _tell_session(store: Store, proposal: Proposal) -> None:
    said = proposal.said
    written = (path for path, content in proposal.change.files.items() if content is not None)
    if store.pi.has_session and any(_is_used_by_session(store, path) for path in written):
        try:
            await store.pi.act("preset reload --if-usable", None)
        except ForgeError as problem:
            tell(f"{said} The session keeps the old text: {problem}".strip(), "warning")
            return
        await store.refresh()
        said += " The session now uses it."
    if said:
        tell(said.strip())


async def _apply(store: Store, proposal: Proposal) -> None:
    _require_possible(store, proposal)
    for path in (path for path, content in proposal.change.files.items() if content is None):
        require_not_in_use(store, path)
    try:
        warning = await store.apply(proposal.change, proposal.draft, proposal.by)
    except Conflict:
        if proposal.again is None:
            raise
        await _call(proposal.again)
        return
    if warning:
        tell(warning, "warning")
    await _call(proposal.then)
    await _tell_session(store, proposal)


def _show_lines(store: Store, change: ChangeSet) -> None:
    """Show the changed lines of each file that stays, and name the files that come and go."""
    for step in change.steps:
        if step.before is not None and step.after is not None:
            if len(change.steps) > 1:
                widgets.heading(store.short(step.path))
            widgets.difference(as_text(step.before), as_text(step.after))
        else:
            widgets.hint(f"This {'removes' if step.after is None else 'creates'} {store.short(step.path)}.")


async def _review(store: Store, change: ChangeSet) -> ChangeReview:
    """Review a change, and say so if that takes long, as it does when many rules come or go."""
    work = asyncio.ensure_future(review_of(store, change.files))
    if (await asyncio.wait([work], timeout=_PATIENCE_SECONDS))[0]:
        return work.result()
    notice = ui.notification("Working out what this changes…", spinner=True, timeout=None, position="top")
    try:
        return await work
    finally:
        notice.dismiss()


async def change_files(store: Store, proposal: Proposal) -> None:
    """Show what a change would do, and make it on a yes. This returns as soon as the question is open."""
    change, draft = proposal.change, proposal.draft
    unsaved = draft and draft.assumed
    await store.refresh()
    _require_possible(store, proposal)
    moment = store.moment
    review = await _review(store, change)
    if review.is_quiet and not proposal.always_ask:
        await _apply(store, proposal)
        return

    async def agree() -> None:
        await store.refresh()
        is_retyped = (draft and draft.assumed) != unsaved
        # Another file may have changed while the question was open, and the yes was not given to that.
        if is_retyped or (store.moment != moment and await _review(store, change) != review):
            await _call(proposal.again or partial(change_files, store, replace(proposal, always_ask=True)))
        else:
            await _apply(store, proposal)

    choices = dict(proposal.alternatives)
    if moved := await in_worker(QUICK, partial(files.as_only_automatic, store.layout, change)):
        choices["Make this the automatic one"] = partial(change_files, store, replace(proposal, change=moved))
    with dialog(proposal.title, wide=True) as shown:
        # The review comes first, because the buttons are in reach without scrolling.
        show_review(store, review)
        if proposal.introduce:
            proposal.introduce()
        _show_lines(store, change)
        choices[f"{proposal.verb} anyway" if review.objections else proposal.verb] = agree
        shown.choices(choices, autofocus=not (review.objections or proposal.introduce))
