"""Lists the missing paths that a command must not create, and creates those that a person has approved."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from forge.base.errors import one_line
from forge.base.git import idle_controls
from forge.base.paths import inside
from forge.policy.decision import Opening
from forge.policy.file_access import FileAccess, Level
from forge.policy.private_tmp import TMP
from forge.policy.protected.pi_settings import agents_folders
from forge.policy.rulebook import Rulebook
from forge.sandbox.plan.mounts import MountPlanner, SandboxError
from forge.sandbox.plan.scan import Found
from forge.sandbox.workspace.cleanup_process import remove_mount_point


def wanted(
    rulebook: Rulebook, file_access: FileAccess, planner: MountPlanner, found: Sequence[Found]
) -> Iterator[tuple[str, str | None]]:
    """Yield each placeholder's path and content, or None for a folder. Git shows none of them as a change."""
    own = [path for path in rulebook.protection.paths if inside(path, file_access.root)]
    # Pi would try to load a placeholder for any other resource, so one of those is set aside after the call instead.
    own += [path for path in agents_folders(rulebook.layout) if file_access.in_reach(path)]
    for path in own:
        if not any(inside(os.path.dirname(path), other) for other in own) and os.path.realpath(path) == path:
            yield path, None
    configured = {os.path.dirname(path) for path, _ in found if path.endswith(("/config", "/commondir"))}
    for folder in configured | ({file_access.repository.folder} if file_access.repository else set()):
        if os.path.isfile(file_access.on_disk(f"{folder}/HEAD")) and planner.level(folder, "folder") is Level.WRITABLE:
            for name, content in idle_controls(folder).items():
                if planner.level(f"{folder}/{name}", "folder" if content is None else "file") < Level.WRITABLE:
                    yield file_access.on_disk(f"{folder}/{name}"), content


def make_mount_points(file_access: FileAccess) -> None:
    """Create, in the private /tmp, a mount point for each path that is carried in from the real /tmp."""
    if file_access.view is None:
        return
    for path in file_access.view.carried:
        point = file_access.tmp + path.removeprefix(TMP)
        if os.path.realpath(point) != point:
            raise SandboxError(f"A command has put a link in the place of {path}. Start a new session.")
        if not os.path.lexists(point) and os.path.exists(path):
            os.makedirs(point if os.path.isdir(path) else os.path.dirname(point), exist_ok=True)
            if not os.path.isdir(path):
                open(point, "x").close()


def remove_mount_points(file_access: FileAccess, carried_before: Collection[str]) -> None:
    """Remove the mount points of the paths that are no longer carried in. They would pass for empty files."""
    if file_access.view:
        for path in set(carried_before).difference(file_access.view.carried):
            remove_mount_point(file_access.tmp + path.removeprefix(TMP), file_access.tmp)


def create_opened(opened: Sequence[Opening], planner: MountPlanner, file_access: FileAccess) -> list[str]:
    """Create the approved paths that are missing, so they can be mounted. Returns those to remove if unused."""
    made = []
    for opening in opened:
        path, is_folder = opening.path, opening.is_folder
        seen = file_access.as_seen(path)
        if (
            opening.access != "write"
            or os.path.lexists(path)
            or planner.level(os.path.dirname(seen), "folder") is Level.WRITABLE
        ):
            continue
        if planner.level(seen, "folder" if is_folder else "file") is Level.WRITABLE and os.path.realpath(path) == path:
            with suppress(OSError):
                os.makedirs(path if is_folder else os.path.dirname(path), exist_ok=True)
                if not is_folder:
                    open(path, "x").close()
                # `mkdir` means to leave its folder empty. Any other path was only made in case it is used.
                if not is_folder or not opening.is_made_by_command:
                    os.utime(path, (0, 0))
                    made.append(path)
    return made


def remove_untouched(made: Sequence[str]) -> list[str]:
    """Remove what `create_opened` made and the command did not use, which is when its mtime is still 0.

    Returns a sentence for each, since a wrong guess at its kind may be why the command failed.
    """
    sentences = []
    for path in made:
        with suppress(OSError):
            if os.lstat(path).st_mtime != 0:
                continue
            if os.path.isdir(path):
                os.rmdir(path)
                sentences.append(
                    f"{one_line(path, 200)} was an empty folder during the call. For a file, `touch` it first."
                )
            else:
                os.unlink(path)
                sentences.append(
                    f"{one_line(path, 200)} was an empty file during the call. For a folder, name it in `write` with a "
                    "slash at its end."
                )
    return sentences
