"""A private copy of a repository's config, which one call may write in place of the real one.

The real file is never writable, because a setting can name a program that the person's own git would run at once.
After the call, Forge compares the copy with what it started from, and carries over settings rather than text.

The copy of a masked config is made from its stand-in. Changes are found and shown with its fakes, and get the real
values only as they are written.
"""

import codecs
import os
import stat
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from forge.base.fs import Disk
from forge.base.git_config import Setting, comments_in, is_harmless, setting_of
from forge.sandbox.git.contents import read_content
from forge.sandbox.git.plumbing import GitError, run_git

MAX_CHANGES = 200
_MIN_TELLING_FAKE = 6

Values = tuple[str | None, ...]
"""A key's values in their order. None stands for a key that is written with no value, which means true."""


class ConfigChange(NamedTuple):
    key: str
    old: Values
    new: Values

    def __str__(self) -> str:
        if not self.new:
            return f"remove {self.key}, which is {_shown(self.old)}"
        was = f" (it was {_shown(self.old)})" if self.old else ""
        return f"set {self.key} = {_shown(self.new)}{was}"


class _Item(NamedTuple):
    key: str
    value: str | None


def _is_alike(key: str, other: str) -> bool:
    one, two = setting_of(key, ""), setting_of(other, "")
    return key == other or (one.section == two.section in ("remote", "branch") and one.name == two.name)


def _shown(values: Values) -> str:
    return " and ".join("true" if value is None else value or '""' for value in values)


def with_added(text: bytes, added: Mapping[str, str]) -> bytes:
    """A config file's text with these settings at its start. Each key must have a subsection."""
    text = text.removeprefix(codecs.BOM_UTF8)
    for key, value in added.items():
        section, subsection, name, *_ = setting_of(key, value)
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        text = f'[{section} "{subsection}"]\n\t{name} = "{escaped}"\n'.encode() + text
    return text


class ConfigCopy:
    def __init__(
        self,
        program: str,
        real: str,
        folder: str,
        added: Mapping[str, str],
        scratch: str,
        *,
        stand_in: bytes | None = None,
        fakes: Sequence[str] = (),
    ) -> None:
        """Makes the copy in the empty `folder`, with the `added` settings.

        No command may be able to write in `scratch`.
        `fakes` are those of all the call's stand-ins, none of which may reach the real file.
        """
        self._scratch = scratch
        self._program, self.real, self.path = program, real, os.path.join(folder, "config")
        self._added, self._fakes = added, fakes
        # A command may have put a pipe there, which `Disk` takes for an empty file.
        self._real_before = with_added(Disk().content(real), added)
        self._before = self._real_before if stand_in is None else with_added(stand_in, added)
        Path(self.path).write_bytes(self._before)

    def changes(self) -> list[ConfigChange]:
        """What the call has changed. Raises `GitError` or `OSError` if the copy is no longer a config file."""
        now = read_content(self.path)
        if now is None or now.is_link:
            raise OSError("a command has removed it")
        if now.data == self._before:
            return []
        old, new = self._parse(self._before), self._parse(now.data)
        keys = [key for key in old | new if old.get(key) != new.get(key) and key not in self._added]
        if len(keys) > MAX_CHANGES:
            raise OSError(f"a command has changed more than {MAX_CHANGES} settings")
        changes = [ConfigChange(key, old.get(key, ()), new.get(key, ())) for key in keys]
        if faked := next(filter(self._would_write_a_fake, changes), None):
            raise OSError(f"{faked.key} would get a stand-in's fake value")
        return changes

    @cached_property
    def _behind_fakes(self) -> list[tuple[_Item, _Item]]:
        """Each setting of the copy that holds a fake, with the real one."""
        if self._before == self._real_before:
            return []
        shown, real = self._items(self._before), self._items(self._real_before)
        if len(shown) != len(real):
            raise GitError("somebody else has changed it meanwhile")
        return [pair for pair in zip(shown, real, strict=True) if pair[0] != pair[1]]

    def _with_real_values(self, change: ConfigChange) -> ConfigChange:
        """A secret stays under its own key, or moves with a remote or a branch that is renamed."""
        keys = {shown.key: real.key for shown, real in self._behind_fakes}
        values = {shown.value: real.value for shown, real in self._behind_fakes if _is_alike(shown.key, change.key)}
        old, new = (tuple(values.get(value, value) for value in each) for each in (change.old, change.new))
        return ConfigChange(keys.get(change.key, change.key), old, new)

    def _would_write_a_fake(self, change: ConfigChange) -> bool:
        key, _, new = self._with_real_values(change)
        # A short fake may be there by chance, unless the value that is replaced had it too.
        telling = (each for each in self._fakes if len(each) >= _MIN_TELLING_FAKE or each in _shown(change.old))
        return any(fake in text for fake in telling for text in (key, *filter(None, new)))

    def remotes(self) -> set[str]:
        """The remotes that the file had before the call."""
        settings = (setting_of(key, "") for key in self._parse(self._before))
        return {each.subsection for each in settings if (each.section, each.name) == ("remote", "url")}

    def _items(self, text: bytes) -> list[_Item]:
        listing = run_git(self._program, "config", "--file", "-", "--no-includes", "--list", "-z", stdin=text)
        parts = (item.partition("\n") for item in os.fsdecode(listing).split("\0")[:-1])
        return [_Item(key, value if has_value else None) for key, has_value, value in parts]

    def _parse(self, text: bytes) -> dict[str, Values]:
        settings: dict[str, Values] = {}
        for key, value in self._items(text):
            settings[key] = (*settings.get(key, ()), value)
        return settings

    def apply(self, changes: Sequence[ConfigChange]) -> None:
        """Make these changes to the real file as it is now, so that what the person has set meanwhile is kept.

        Raises `GitError`, and changes nothing, if the person has given one of the same keys another value.
        """
        with open(self.real, "r+b", buffering=0) as file, tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            # Reading a pipe would wait for ever.
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise GitError("it is not a regular file")
            old = file.readall()
            draft = Path(folder, "config")
            draft.write_bytes(old)
            present = self._parse(old)
            for shown in changes:
                change = self._with_real_values(shown)
                if present.get(change.key, ()) not in (change.old, change.new):
                    raise GitError(f"somebody else has changed {shown.key} meanwhile")
                self._edit(str(draft), change, present.get(change.key, ()))
            _rewrite(file.fileno(), old, _with_comments_of(old, draft.read_bytes()))

    def _edit(self, file: str, change: ConfigChange, present: Values) -> None:
        def config(action: str, *arguments: str) -> None:
            run_git(self._program, "config", "--file", file, action, "--", change.key, *arguments)

        values = ["true" if value is None else value for value in change.new]
        if values:
            config("--replace-all", values[0])
            for value in values[1:]:
                config("--add", value)
        elif present:
            config("--unset-all")


def _with_comments_of(old: bytes, new: bytes) -> bytes:
    """Git drops the comment on a line that it changes or removes. Such a comment is kept at the end of the file."""
    kept = set(comments_in(new))
    lost = b"".join(comment + b"\n" for comment in comments_in(old) if comment not in kept)
    return new.removesuffix(b"\n") + b"\n" + lost if lost else new


def _rewrite(descriptor: int, old: bytes, new: bytes) -> None:
    """Replace a file's content in place, so that it is a whole config file after each step.

    Renaming a new file over it would lift the mounts that keep running commands from it, and git's lock file would be
    left behind by a kill. If the person's git replaces the file at this moment, it is this change that is lost.
    """
    padding = b"\n" * (len(new) - len(old))
    # A full disk stops this first step, which changes no setting.
    if padding and os.pwrite(descriptor, padding, len(old)) < len(padding):
        raise GitError("the disk is full")
    os.pwrite(descriptor, new.ljust(len(old), b"\n"), 0)
    os.ftruncate(descriptor, len(new))


def needing_approval(changes: Sequence[ConfigChange], remotes: set[str]) -> list[ConfigChange]:
    """The changes that could run a program or redirect a push. `remotes` are those that are configured already."""
    settings = {change: setting_of(change.key, "") for change in changes}
    # Git drops a branch's `merge` when the branch is deleted or renamed, and takes its other settings along.
    left = {each.subsection for change, each in settings.items() if _is_of_branch(each, "merge") and not change.new}
    arrived = {each.subsection for change, each in settings.items() if _is_of_branch(each, "merge") and not change.old}
    moved = {
        (each.name, change.old)
        for change, each in settings.items()
        if _is_of_branch(each) and each.subsection in left and not change.new
    }
    risky = []
    for change, setting in settings.items():
        if _is_of_branch(setting) and not change.new and setting.subsection in left:
            continue
        is_of_new_branch = _is_of_branch(setting) and not change.old and setting.subsection in arrived
        if is_of_new_branch and (setting.name, change.new) in moved:
            continue
        values = change.new or change.old
        if not all(is_harmless(setting._replace(value=value or ""), remotes) for value in values):
            risky.append(change)
    return risky


def _is_of_branch(setting: Setting, name: str | None = None) -> bool:
    return setting.section == "branch" and bool(setting.subsection) and name in (None, setting.name)
