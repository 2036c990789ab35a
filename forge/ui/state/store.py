"""The state that all open pages share: the list of files, their unsaved texts, and what is known about Pi."""

import asyncio
import itertools
import secrets
from pathlib import Path
from typing import Protocol

from nicegui import Client

from forge.analysis.editor.catalog import CatalogFile, catalog, fingerprint
from forge.analysis.editor.overview import vocabulary
from forge.analysis.editor.workspace import Workspace
from forge.base.errors import ForgeError
from forge.config.layout import Layout
from forge.config.library import Kind
from forge.config.remembered import notice
from forge.editing.change import ChangeSet
from forge.editing.draft import Draft
from forge.ui.state.pi import PiView
from forge.ui.state.workers import QUICK, WATCH_SECONDS, in_worker


class Watcher(Protocol):
    """A page, as the store sees it: something to notify of changes for as long as its client exists."""

    client: Client

    def files_changed(self) -> None: ...

    def session_changed(self) -> None: ...

    def draft_changed(self, draft: Draft, by: object) -> None: ...


class Store:
    """Holds one draft for each file, and tells every page when a draft, a file or the session changes.

    The store outlives the pages, so unsaved text survives a closed tab. A change on disk reloads a draft only if the
    draft has no unsaved text.
    """

    def __init__(self, layout: Layout, pi: PiView) -> None:
        self.layout = layout
        self.pi = pi
        self.id = secrets.token_hex(8)
        self.entries: list[CatalogFile] = []
        self.slots: list[str] = []
        self.problem = ""
        """Why the files cannot be listed."""
        self.remembered: str | None = None
        """The notice of files that are gone and still apply, if there are any."""
        self.moment = 0
        """A counter that grows whenever files have changed on disk. Caches use it in their keys."""
        self.watchers: list[Watcher] = []
        self._drafts: dict[Path, Draft] = {}
        self._fingerprint: object = None
        self._gone: set[Path] = set()
        self._refreshing = asyncio.Lock()

    def draft(self, path: Path) -> Draft:
        if path not in self._drafts:
            self._drafts[path] = Draft(self.layout, path)
        return self._drafts[path]

    def unsaved(self) -> list[Draft]:
        return [draft for draft in self._drafts.values() if draft.is_dirty]

    def entry(self, path: Path | None) -> CatalogFile | None:
        return next((entry for entry in self.entries if entry.path == path), None)

    def of_kind(self, kind: Kind) -> list[CatalogFile]:
        return [entry for entry in self.entries if entry.kind is kind]

    def short(self, path: str | Path) -> str:
        """Return a path for display: a built-in file's key, or else relative to the project or the home folder."""
        if (entry := self.entry(Path(path))) and entry.scope == "builtin":
            return entry.document.key
        for prefix, folder in (("", self.layout.source), ("~/", self.layout.home)):
            if Path(path) == folder:
                return prefix or "./"
            if Path(path).is_relative_to(folder):
                return prefix + str(Path(path).relative_to(folder))
        return str(path)

    def brief(self, message: object) -> str:
        """Return a message with the project's folder removed from the paths of its `.pi` files."""
        return str(message).replace(f"{self.layout.source}/.pi/", ".pi/")

    def _live_watchers(self) -> list[Watcher]:
        self.watchers = [watcher for watcher in self.watchers if watcher.client.id in Client.instances]
        return self.watchers

    def announce(self, draft: Draft, by: object = None) -> None:
        """Tell every page that a draft has changed. The form of the open file `by`, if any, is not drawn again."""
        for watcher in self._live_watchers():
            watcher.draft_changed(draft, by)

    def _scan(self) -> tuple[object, list[CatalogFile] | None]:
        """Return the files' fingerprint, and the list of files if the fingerprint has changed."""
        workspace = Workspace(self.layout, {})
        found = fingerprint(workspace)
        self.remembered = notice(map(self.short, workspace.library.snapshot.copies))
        self.slots = self.slots or vocabulary(workspace).slots
        return found, None if found == self._fingerprint else catalog(workspace)

    async def apply(self, change: ChangeSet, draft: Draft | None, by: object) -> str | None:
        """Make a reviewed change, which saves or deletes `draft`. Return a warning if the remembered copies lag."""
        # Only a workspace's layout knows the plugins' folders, which a remembered preset may need.
        warning = await in_worker(QUICK, lambda: change.apply(Workspace(self.layout, {}).layout))
        if draft:
            if (content := change.files[draft.path]) is None:
                draft.reload()
            else:
                draft.note_saved(content)
            self.announce(draft, by)
        await self.refresh()
        return warning

    async def refresh(self) -> None:
        """Take in what has changed on disk and in the session."""
        async with self._refreshing:
            before = self.problem
            try:
                self._fingerprint, entries = await in_worker(QUICK, self._scan)
                self.problem = ""
            except ForgeError as problem:
                self.problem, entries = str(problem), None
            if entries is not None:
                self._take(entries)
            elif self.problem != before or self._gone - {draft.path for draft in self.unsaved()}:
                self._take([entry for entry in self.entries if entry.path not in self._gone])
        if await self.pi.look():
            for watcher in self._live_watchers():
                watcher.session_changed()

    def _take(self, entries: list[CatalogFile]) -> None:
        # A file that was deleted elsewhere stays listed for as long as it has unsaved text.
        self._gone = {draft.path for draft in self.unsaved()} - {entry.path for entry in entries}
        self.entries = [*entries, *(entry for entry in self.entries if entry.path in self._gone)]
        self.moment += 1
        for draft in self._drafts.values():
            if not draft.is_dirty and draft.on_disk() != draft.base:
                draft.reload()
                self.announce(draft)
        for watcher in self._live_watchers():
            watcher.files_changed()

    async def keep_watch(self) -> None:
        """Refresh once at the start, and then at intervals while any page is connected."""
        for turn in itertools.count():
            if not turn or any(watcher.client.has_socket_connection for watcher in self._live_watchers()):
                await self.refresh()
            await asyncio.sleep(WATCH_SECONDS)
