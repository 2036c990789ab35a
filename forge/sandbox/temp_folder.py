"""The session's own folder. It holds the temporary folder, and the files from which each call is started."""

import fcntl
import hashlib
import os
import re
import shutil
import stat
import tempfile
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from forge.config.layout import sessions_folder
from forge.policy.file_access import FileAccess
from forge.policy.private_tmp import TMP
from forge.policy.protected.shared_tmp import top_name
from forge.sandbox.workspace.cleanup_process import (
    LAUNCH_PREFIX,
    MADE_NAMES,
    SHORT_TMP,
    THROWAWAY_PREFIX,
    is_own_folder,
)

if TYPE_CHECKING:
    from forge.sandbox.supervisor.made_names import MadeNames

_PI_FILE = re.compile(rf"{TMP}/(pi-[\w.-]+)")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_MAX_SHARED = 20
_MAX_ATTEMPTS = 5


def _folder_name(session_id: str) -> str:
    if not session_id:
        return THROWAWAY_PREFIX + os.urandom(8).hex()
    if _PLAIN_NAME.fullmatch(session_id):
        return session_id
    return hashlib.sha256(session_id.encode(errors="replace")).hexdigest()[:32]


class SessionFolder:
    """One process's hold on a session's folder in the user's cache.

    `tmp` outlasts the process, so that a resumed session finds its files. `launch` lies beside it, is this process's
    alone, and is removed when it ends. The clean-up process prunes only folders on which nobody holds a lock, and it
    takes a folder's mtime for the time of its last use. Without a session id, nothing outlasts the process.
    """

    def __init__(self, session_id: str) -> None:
        self._path = os.path.join(os.path.realpath(sessions_folder()), _folder_name(session_id))
        self.tmp = os.path.join(self._path, "tmp")
        self.launch = os.path.join(self._path, LAUNCH_PREFIX + os.urandom(4).hex())
        self._lock: int | None = None
        self._short_tmp: str | None = None
        self._claimed: list[str] = []

    @cached_property
    def made_names(self) -> "MadeNames":
        """Only an engine with a shared /tmp may ask for this, since it needs Linux."""
        from forge.sandbox.supervisor.made_names import MadeNames

        return MadeNames(os.fsencode(os.path.join(self._path, MADE_NAMES)))

    def hold(self) -> None:
        """Make the folders if they are missing, and keep them from being pruned."""
        for attempts_left in reversed(range(_MAX_ATTEMPTS)):
            try:
                self._lock_and_fill()
                return
            except FileNotFoundError:
                # Another session's clean-up process has removed a folder that was still empty.
                if not attempts_left:
                    raise

    def _lock_and_fill(self) -> None:
        self.let_go()
        os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
        with suppress(FileExistsError):
            os.mkdir(self._path, 0o700)
        self._lock = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        for folder in (self.launch, self.tmp):
            with suppress(FileExistsError):
                os.mkdir(os.path.basename(folder), 0o700, dir_fd=self._lock)
        # A command of an earlier process may have taken away the rights to its own /tmp.
        os.chmod(self.tmp, 0o700)

    def move_to_shared_tmp(self) -> str:
        """Return a temporary folder in the machine's /tmp. The path of `tmp` leaves no room for a unix socket's name.

        A resumed session gets the same name, unless another user has taken it. The clean-up process moves it back.
        """
        link, earlier, self._short_tmp = os.path.join(self._path, SHORT_TMP), self._short_tmp, None
        if os.path.islink(TMP) or not os.access(TMP, os.W_OK | os.X_OK):
            return self.tmp
        # The link is lost if a person clears the cache while the session runs.
        if earlier and not os.path.islink(link):
            os.symlink(earlier, link)
        short = os.readlink(link) if os.path.islink(link) else ""
        if not is_own_folder(short):
            try:
                os.mkdir(short, 0o700)
            except OSError:
                short = tempfile.mkdtemp(prefix="forge-", dir=TMP)
                with suppress(FileNotFoundError):
                    os.unlink(link)
                os.symlink(short, link)
            # From another file system this fails, and then nothing was moved back there either.
            with suppress(OSError):
                os.rename(self.tmp, short)
            os.makedirs(self.tmp, 0o700, exist_ok=True)
        os.chmod(short, 0o700)
        self.made_names.add(os.fsencode(short))
        self._short_tmp = short
        return short

    def claim(self, file: str) -> None:
        """Make the entry of a shared /tmp that a file needs, and record it. One that is there already is left alone."""
        if top := top_name(file):
            with suppress(OSError):
                if top == file:
                    open(top, "x").close()
                else:
                    os.mkdir(top)
                self.made_names.add(os.fsencode(top))
                # Any write changes this time, even that of an empty text.
                os.utime(top, (0, 0), follow_symlinks=False)
                self._claimed.append(top)

    def drop_unused_claims(self) -> None:
        """Remove what `claim` made for a write that never came, as when another extension blocked the call."""
        while self._claimed:
            top = self._claimed.pop()
            with suppress(OSError):
                status = os.lstat(top)
                if status.st_mtime != 0 or not self.made_names.holds(os.fsencode(top)):
                    continue
                if stat.S_ISDIR(status.st_mode):
                    os.rmdir(top)
                elif status.st_size == 0:
                    os.unlink(top)

    def is_intact(self) -> bool:
        """Whether the folders are still there. A person may clear the cache at any time."""
        if self._short_tmp and not is_own_folder(self._short_tmp):
            return False
        return os.path.isdir(self.launch) and os.path.isdir(self.tmp)

    def note_use(self) -> None:
        with suppress(OSError):
            os.utime(self._path)

    def let_go(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)


def share_pi_files(text: str, file_access: FileAccess) -> None:
    """Copy the files of Pi's that `text` names into the private /tmp. They are long outputs and pasted images."""
    if file_access.view is None:
        return
    for name in _PI_FILE.findall(text)[:_MAX_SHARED]:
        path = f"{TMP}/{name.rstrip('.')}"
        if file_access.view.is_private(path):
            with suppress(OSError):
                _copy_once(path, file_access.on_disk(path))


def _copy_once(source: str, copy: str) -> None:
    """Copy a regular file of the user's own. Whatever has the copy's name stays, and no link is followed."""
    with open(os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as original:
        status = os.fstat(original.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_uid != os.getuid():
            return
        new = open(copy, "xb")  # noqa: SIM115 - only a file that was made here may be removed below.
        try:
            with new:
                shutil.copyfileobj(original, new)
        except OSError:
            # A part of the file would pass for all of it, and would keep a later try from copying the rest.
            os.unlink(copy)
            raise
