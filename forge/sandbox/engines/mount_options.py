"""Turns a call's mounts into bubblewrap's options, in one of two ways.

Normally `view` builds the file system, and bubblewrap only takes it as the root. Where Forge's helpers may not mount,
as under Ubuntu's AppArmor profile for bubblewrap, every mount is an option.
"""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from forge.base.fs import shuts_out_root
from forge.base.paths import inside, lineage
from forge.policy.file_access import Level
from forge.policy.private_tmp import TMP
from forge.sandbox.plan.mounts import FEWER_FILES, Confinement, Mount, SandboxError, fullest_folder

if TYPE_CHECKING:
    from forge.sandbox.engines.view import Step

Plan = tuple[str, list["Step"], list[str]]
"""The arguments of `view.enter`."""

# Bubblewrap takes 9,000 arguments, and a call has fewer than 50 besides its mounts and variables.
_MAX_ARGUMENTS = 8950
_ACTIONS = {Level.HIDDEN: "hide", Level.READ_ONLY: "read", Level.WRITABLE: "write"}


def _with_holders(confinement: Confinement) -> Iterator[tuple[Mount, Mount]]:
    """Yield each mount but the root, with the mount in which it lies."""
    by_path = {mount.path: mount for mount in confinement.mounts}
    for mount in confinement.mounts[1:]:
        if not mount.path.startswith("/proc/"):
            yield mount, next(by_path[each] for each in lineage(os.path.dirname(mount.path)) if each in by_path)


def _is_forges_own(holder: Mount) -> bool:
    """Whether a folder is empty or a private copy, so that a mount point made in it does not show outside."""
    return holder.level is Level.HIDDEN or (holder.source != holder.path and holder.path != TMP)


def marker_for(file: str) -> str:
    """The mount point by which the call with this file is known in /proc. No command can make or remove one."""
    return f"/dev/.forge-view-{hashlib.sha256(os.fsencode(file)).hexdigest()[:16]}"


def _proc_options(*, has_own_processes: bool) -> list[str]:
    whole = ["--proc", "/proc"] if has_own_processes else ["--bind", "/proc", "/proc"]
    return [*whole, "--ro-bind", "/proc/sys", "/proc/sys"]


def _options_for(mount: Mount, mask: str) -> tuple[str, ...]:
    if mount.kind == "link":
        return "--symlink", mount.source, mount.path
    if mount.level is Level.HIDDEN:
        return ("--tmpfs", mount.path) if mount.kind == "folder" else ("--ro-bind", mask, mount.path)
    if mount.source == mount.path:
        return "--bind-try" if mount.level is Level.WRITABLE else "--ro-bind-try", mount.source, mount.path
    return "--bind" if mount.level is Level.WRITABLE else "--ro-bind", mount.source, mount.path


def _seal_hidden_folders(mounts: Sequence[Mount]) -> Iterator[str]:
    for mount in mounts:
        if mount.level is Level.HIDDEN and mount.kind == "folder":
            yield from ("--remount-ro", mount.path)


def with_view(confinement: Confinement, stage: str, mask: str, *, has_own_processes: bool) -> tuple[Plan, list[str]]:
    """Return what `view` must build on the empty folder `stage`, and the options that make it the root.

    A call that `has_own_processes` gets a new /proc, which only its bubblewrap can mount.
    """
    root = confinement.mounts[0]
    steps: list[Step] = [("/", _ACTIONS[root.level], root.source, False), ("/dev", "devices", "", False)]
    options = ["--dev-bind", f"{stage}/out/root", "/"]
    if has_own_processes:
        options += _proc_options(has_own_processes=True)
    else:
        steps += [("/proc", "write", "/proc", False), ("/proc/sys", "read", "/proc/sys", False)]
    # The few mounts in the system's folders are left to bubblewrap, which makes them last.
    late = []
    for mount, holder in _with_holders(confinement):
        if inside(mount.path, "/dev") or mount.path == "/proc":
            late.append(mount)
        elif mount.kind == "redirect":
            folder, name = os.path.split(mount.source)
            shown = f"/dev/.forge-copy-{len(steps)}"
            steps += [(shown, "write", folder, True), (mount.path, "redirect", f"{shown}/{name}", False)]
        else:
            action = "link" if mount.kind == "link" else _ACTIONS[mount.level]
            steps.append((mount.path, action, mount.source, _is_forges_own(holder)))
    for mount in late:
        options += _options_for(mount, mask)
    options += _seal_hidden_folders(late)
    return (stage, steps, list(confinement.pins())), options


def _is_closed(folder: str) -> bool:
    """Whether a command cannot enter a folder. Root has no capabilities there, so it is held to the mode too."""
    if os.getuid() != 0:
        # A folder that has vanished must raise, and `os.access` would call it closed.
        os.stat(folder)
        return not os.access(folder, os.X_OK)
    return shuts_out_root(folder, os.X_OK)


def _mountable(confinement: Confinement) -> Confinement:
    """Leave out the mounts that bubblewrap would fail on, or for which it would create a file of the person's.

    What has vanished is passed over. A folder that bubblewrap cannot enter is hidden in the place of what it holds.
    """
    kept = []
    for mount, holder in _with_holders(confinement):
        if _is_forges_own(holder):
            kept.append(mount)
            continue
        on_disk = os.path.join(holder.source, os.path.relpath(mount.path, holder.path))
        with suppress(FileNotFoundError, NotADirectoryError):
            closed = _closed_folder_above(on_disk, holder.source)
            if closed:
                path = os.path.join(holder.path, os.path.relpath(closed, holder.source))
                kept.append(Mount(path, Level.HIDDEN, "folder", closed))
                continue
            mode = os.lstat(on_disk).st_mode
            if mount.level is Level.HIDDEN:
                mount = mount._replace(kind="folder" if stat.S_ISDIR(mode) else "file")
            if not stat.S_ISLNK(mode):
                kept.append(mount)
    return confinement._replace(mounts=confinement.mounts[:1]).with_mounts(kept)


def _closed_folder_above(path: str, top: str) -> str | None:
    """Return the outermost folder between `top` and `path` that a command cannot enter, if there is one."""
    between = [folder for folder in lineage(os.path.dirname(path)) if not inside(top, folder)]
    return next(filter(_is_closed, reversed(between)), None)


def without_view(confinement: Confinement, mask: str, variables: int, *, has_own_processes: bool) -> list[str]:
    """Return the options with which bubblewrap makes every mount itself.

    `mask` is a file that nobody may open, and it is mounted over each hidden file. `variables` is how many the call
    has, since they too count against bubblewrap's limit on arguments.
    """
    confinement = _mountable(confinement)
    root, *mounts = confinement.mounts
    pins = confinement.pins()
    options = list(_options_for(root, mask))
    # A mount point cannot be renamed, so each pinned folder is made one. The later mounts cover these, so that files
    # can still be moved in and out of a pinned folder.
    for pin in pins:
        options += ("--tmpfs", pin) if root.level is Level.READ_ONLY else ("--bind", pin, pin)
    options += ["--dev", "/dev", *_proc_options(has_own_processes=has_own_processes)]
    for mount in mounts:
        options += _options_for(mount, mask)
    options += _seal_hidden_folders(confinement.mounts)
    if len(options) + 3 * variables > _MAX_ARGUMENTS:
        raise SandboxError(
            f"On this machine, bubblewrap cannot take the {len(mounts):,} mounts that this call needs, with the "
            f"{len(pins):,} folders above them. Most are in {fullest_folder(mounts)}. {FEWER_FILES}"
        )
    return options
