"""The dialogs that create, import, copy, extend, rename and delete files."""

from collections.abc import Callable
from pathlib import Path

from nicegui import ui
from nicegui.events import UploadEventArguments

from forge.analysis.editor.catalog import CatalogFile
from forge.base.errors import ForgeError, printable
from forge.config.library import POLICIES, PRESETS, Kind
from forge.config.snapshot import MAX_FILE_BYTES, SUFFIXES
from forge.editing import files, storage
from forge.editing.change import ChangeSet
from forge.editing.templates import TEMPLATES
from forge.ui import widgets
from forge.ui.changing import Proposal, change_files, require_not_in_use
from forge.ui.state.store import Store
from forge.ui.widgets import dialog, field, text

Opener = Callable[[Path | None], object]

SCOPE_NAMES = {
    "project": "project",
    "global": "yours",
    "builtin": "built-in",
    "outer": "outer",
    "package": "package",
    "extended": "extended",
}

_KINDS = {kind.noun: kind for kind in TEMPLATES}


async def _make(store: Store, open_file: Opener, change: ChangeSet, verb: str) -> None:
    """Review and make a change that gives a new file, and then open that file."""
    title = f"{verb}: {store.short(change.path)}"
    await change_files(store, Proposal(change, title, verb, then=lambda: open_file(change.path)))


def _default_scope(store: Store) -> str:
    return "project" if store.layout.project else "global"


class _Destination:
    """The kind, id and scope of a file that is about to be made."""

    def __init__(self, store: Store, identity: str, *, any_kind: bool) -> None:
        self.kinds = field(ui.select(list(_KINDS), label="Kind", value=PRESETS.noun)).set_visibility(any_kind)
        self.id = field(ui.input("Id", value=identity), "Letters, digits, '.', '_' and '-'.").props("autofocus")
        scopes = {"project": "This project", "global": "Yours, for every project"}
        offered = scopes if store.layout.project else {"global": scopes["global"]}
        self.scope = field(ui.select(offered, label="Where", value=_default_scope(store)))
        self.kinds.on_value_change(lambda: self.id.set_visibility(self.kind is not POLICIES))

    @property
    def kind(self) -> Kind:
        return _KINDS[self.kinds.value]

    @property
    def place(self) -> tuple[str, str]:
        return self.scope.value, (self.id.value or "").strip()


def new_file(store: Store, open_file: Opener) -> None:
    async def create() -> None:
        scope, identity = to.place
        change = files.new(store.layout, to.kind, scope, identity, TEMPLATES[to.kind][template.value])
        await _make(store, open_file, change, "Create")

    with dialog("New file") as shown:
        to = _Destination(store, "", any_kind=True)
        template = field(ui.select(list(TEMPLATES[PRESETS]), label="Start from", value=next(iter(TEMPLATES[PRESETS]))))
        to.kinds.on_value_change(
            lambda: template.set_options([*TEMPLATES[to.kind]], value=next(iter(TEMPLATES[to.kind])))
        )
        to.id.on("keydown.enter", shown.choices({"Create": create})[0])


def import_file(store: Store, open_file: Opener) -> None:
    chosen: dict[str, bytes] = {}

    async def take(event: UploadEventArguments) -> None:
        name, content = event.file.name, await event.file.read()
        chosen.clear()
        chosen[name] = content
        upload.reset()
        picked.set_text(printable(f"Chosen: {name}"))
        to.kinds.set_value(files.kind_of(name, content).noun)
        to.id.set_value(files.free_id(store.layout, to.kind, Path(storage.original_name(name)).stem))

    async def adopt() -> None:
        if not chosen:
            raise ForgeError("Choose a file first.")
        (scope, identity), (name, content) = to.place, next(iter(chosen.items()))
        await _make(store, open_file, files.adopt(store.layout, to.kind, scope, identity, name, content), "Import")

    with dialog("Import a file") as shown:
        text("A preset, capability, profile or policy, as YAML or JSON. If it has autoActivate, that is switched off.")
        refusal = f"Choose a .yaml, .yml, .json or .bak file of at most {MAX_FILE_BYTES:,} bytes."
        upload = ui.upload(label="Drop it here, or choose it", auto_upload=True, max_file_size=MAX_FILE_BYTES)
        upload.on_upload(take).on_rejected(lambda: widgets.tell(refusal, "negative")).props("flat bordered")
        upload.props["accept"] = ",".join((*SUFFIXES, ".bak"))
        picked = widgets.hint("")
        to = _Destination(store, "", any_kind=True)
        widgets.hint("A policy always holds. A preset's limits hold only while that preset is active.")
        shown.choices({"Import": adopt})


async def _copy(store: Store, entry: CatalogFile, open_file: Opener, scope: str, identity: str) -> None:
    content = store.draft(entry.path).whole_content()
    change = files.adopt(store.layout, entry.kind, scope, identity, entry.path.name, content, entry.document)
    await _make(store, open_file, change, "Copy")


async def copy(store: Store, entry: CatalogFile, open_file: Opener) -> None:
    """Copy a file under a free id. The copy includes any unsaved text."""
    identity = files.free_id(store.layout, entry.kind, f"{entry.name}-copy")
    scope = entry.scope if entry.scope == "global" else _default_scope(store)
    await _copy(store, entry, open_file, scope, identity)


def copy_to(store: Store, entry: CatalogFile, open_file: Opener) -> None:
    async def create() -> None:
        await _copy(store, entry, open_file, *to.place)

    with dialog(f"Copy {entry.name}") as shown:
        to = _Destination(store, files.free_id(store.layout, entry.kind, f"{entry.name}-copy"), any_kind=False)
        to.kinds.set_value(entry.kind.noun)
        to.id.on("keydown.enter", shown.choices({"Copy": create})[0])


def extend(store: Store, entry: CatalogFile, open_file: Opener) -> None:
    async def create() -> None:
        await _make(store, open_file, files.extend(store.layout, entry.document, *to.place), "Extend")

    with dialog(f"Extend {entry.name}") as shown:
        text(f"The new preset inherits from {entry.document.key}, later changes included, and holds only what differs.")
        to = _Destination(store, files.free_id(store.layout, PRESETS, f"my-{entry.name}"), any_kind=False)
        to.id.on("keydown.enter", shown.choices({"Extend": create})[0])


def _dependents(store: Store, entry: CatalogFile) -> list[Path]:
    """Return the files that refer to this one."""
    return list(dict.fromkeys(Path(found.source.path) for found in files.references(store.layout, entry.document)))


def rename(store: Store, entry: CatalogFile, open_file: Opener) -> None:
    async def move() -> None:
        await store.refresh()
        require_not_in_use(store, entry.path)
        change = files.rename(store.layout, entry.kind, entry.document, (name.value or "").strip())
        await _make(store, open_file, change, "Rename")

    with dialog(f"Rename {entry.name}") as shown:
        name = field(ui.input("New id", value=entry.name)).props("autofocus")
        if dependents := _dependents(store, entry):
            text(f"These name it, and will follow: {', '.join(map(store.short, dependents))}.")
        widgets.hint("Stored sessions, scripts and other projects that name the old id will stop with an error.")
        name.on("keydown.enter", shown.choices({"Rename": move})[0])


async def delete(store: Store, entry: CatalogFile, open_file: Opener) -> None:
    draft, change = store.draft(entry.path), files.delete(store.layout, entry.path)

    def warn() -> None:
        if change.steps[0].before is None:
            text("The file is already gone from the disk.")
        text("Your unsaved changes go with it. It cannot be undone." if draft.is_dirty else "It cannot be undone.")
        if entry.is_automatic or entry.kind is POLICIES:
            text("It applies by itself. Without it, Pi will start here free of its limits.", "notice wary")
        if entry.kind is POLICIES and store.pi.has_session:
            text("The session keeps those limits until it reads the files again.")
        if dependents := _dependents(store, entry):
            text(f"These name it: {', '.join(map(store.short, dependents))}.", "notice wary")
        if entry.namesakes:
            text(f"Its id will then mean {entry.namesakes[0]}.", "notice wary")

    proposal = Proposal(
        change,
        f"Delete {entry.name}?",
        "Delete",
        then=lambda: open_file(None),
        always_ask=True,
        introduce=warn,
        draft=draft,
        again=lambda: delete(store, entry, open_file),
    )
    await change_files(store, proposal)
