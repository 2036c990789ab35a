"""Builds the file system that one call sees, in a mount namespace of its own. Bubblewrap then makes it the root.

Bubblewrap's own options cannot do this well. They create a missing mount point or fail on it, and cannot mount a
symlink. They are also slow, because bubblewrap reads the list of all mounts anew for each one that it binds.

The disk may change at any moment, so every path is opened without following links and mounted on by its descriptor.
What has vanished is passed over, what cannot be shown as planned is hidden, and nothing is created in the person's
folders. This needs Linux 5.12 and CAP_SYS_ADMIN in the current user namespace.

The file runs outside Forge's process, with the standard library alone. As a script, it builds the view for the call
that it reads from descriptor 3, and then executes its arguments with bubblewrap's options on that descriptor.
"""

import ctypes
import errno
import marshal
import os
import stat
import struct
import sys
from collections.abc import Callable
from contextlib import suppress

Step = tuple[str, str, str, bool]
"""A path in the view; `hide`, `read`, `write`, `link`, `redirect` or `devices`; the source or the link's target; and
whether a missing mount point may be created, as it may in a folder of Forge's own."""

PINS = "/dev/.forge-pins/buried"
"""Where a view has the mounts that keep folders from being renamed."""

_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_BY_DESCRIPTORS, _RESOLVE_NO_SYMLINKS = 0x1, 0x44, 0x4
_READ_ONLY, _NO_SETUID, _NO_SETUID_OR_DEVICES, _NO_PROGRAMS, _UNBINDABLE = 0x1, 0x2, 0x6, 0x8, 0x20000
_CLONE_NEWNS = 0x20000
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL = 47, 4
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_ATTEMPTS = 20
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "fd": "/proc/self/fd",
    "core": "/proc/kcore",
    "ptmx": "pts/ptmx",
}

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _system_call(number: int, *argument_types: type) -> Callable[..., int]:
    """With the types declared, ctypes converts the arguments itself. A large view makes thousands of these calls."""
    function = libc["syscall"]
    function.argtypes = (ctypes.c_long, *argument_types)
    return lambda *arguments: checked(function(number, *arguments))


_Number, _Bytes = ctypes.c_long, ctypes.c_char_p
_open_tree = _system_call(428, _Number, _Bytes, _Number)
_move_mount = _system_call(429, _Number, _Bytes, _Number, _Bytes, _Number)
_openat2 = _system_call(437, _Number, _Bytes, _Bytes, _Number)
_mount_setattr = _system_call(442, _Number, _Bytes, _Number, _Bytes, _Number)
_WITHOUT_LINKS = struct.pack("3Q", os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
_FOLDER_WITHOUT_LINKS = struct.pack("3Q", os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)


class _Descriptor(int):
    """A file descriptor that closes at the end of a `with` block."""

    def __enter__(self) -> "_Descriptor":
        return self

    def __exit__(self, *problem: object) -> None:
        os.close(self)


def open_path(path: str, folder: int = _AT_FDCWD) -> _Descriptor:
    return _Descriptor(_openat2(folder, os.fsencode(path), _WITHOUT_LINKS, len(_WITHOUT_LINKS)))


def _is_folder(descriptor: int) -> bool:
    return stat.S_ISDIR(os.fstat(descriptor).st_mode)


def _restrict(mount: int, flags: int) -> None:
    """Set flags on a mount and on all that is mounted below it."""
    attributes = struct.pack("4Q", flags, 0, 0, 0)
    _mount_setattr(mount, b"", _AT_EMPTY_PATH | _AT_RECURSIVE, attributes, len(attributes))


def _clone(source: int) -> _Descriptor:
    return _Descriptor(_open_tree(source, b"", _AT_EMPTY_PATH | _AT_RECURSIVE | _OPEN_TREE_CLONE | os.O_CLOEXEC))


def detached_copy(source: int, *, writable: bool = False) -> _Descriptor:
    """Return a mount of `source`, with all that is mounted below it, that is in no namespace yet."""
    copy = _clone(source)
    try:
        # Bubblewrap takes the view with its devices, so these flags are what keeps a device elsewhere from opening.
        _restrict(copy, _NO_SETUID_OR_DEVICES if writable else _NO_SETUID_OR_DEVICES | _READ_ONLY)
    except OSError:
        os.close(copy)
        raise
    return copy


def attach(copy: int, target: int) -> None:
    _move_mount(copy, b"", target, b"", _MOVE_BY_DESCRIPTORS)


def _bind(source: int, target: int, *, writable: bool = False) -> None:
    """Show `source` in the place of `target`."""
    with detached_copy(source, writable=writable) as copy:
        attach(copy, target)


def mount_tmpfs(path: str) -> None:
    checked(libc.mount(b"tmpfs", os.fsencode(path), b"tmpfs", ctypes.c_ulong(_NO_SETUID_OR_DEVICES), b"mode=755"))


def _create(folder: int, path: str, kind: str, link: str = "") -> None:
    """Create a `file`, `folder` or `link` and the folders above it, if they are missing. No link is followed."""
    name, _, rest = path.partition("/")
    try:
        if rest or kind == "folder":
            os.mkdir(name, 0o755, dir_fd=folder)
        elif kind == "link":
            os.symlink(link, name, dir_fd=folder)
        else:
            os.mknod(name, 0o444, dir_fd=folder)
    except FileExistsError:
        pass
    if rest:
        with open_path(name, folder) as below:
            _create(below, rest, kind, link)


class _View:
    """The view while it is built. `stage` is an empty folder, and the view's root will be `stage/out/root`."""

    def __init__(self, stage: str) -> None:
        self._stage, self._root = stage, f"{stage}/out/root"
        # For each folder so far: the empty folder that is shown if it is hidden, or else None.
        self._blanks: dict[str, str | None] = {}
        self._parts = 0
        mount_tmpfs(stage)
        os.mkdir(f"{stage}/out")
        os.mkdir(f"{stage}/empty")
        os.mkdir(f"{stage}/closed", 0)
        # Nobody may open the mask. An empty but readable one would let git stage a secret file as emptied.
        os.mknod(f"{stage}/mask", 0)
        mount_tmpfs(f"{stage}/out")
        os.mkdir(self._root)
        # Otherwise a source that holds the stage would bring along a copy of the unfinished view.
        checked(libc.mount(None, os.fsencode(f"{stage}/out"), None, ctypes.c_ulong(_UNBINDABLE), None))

    def _new_part(self) -> str:
        self._parts += 1
        return f"{self._stage}/{self._parts}"

    def add(self, step: Step) -> None:
        for _ in range(_ATTEMPTS):
            try:
                return self._try(*step)
            except FileNotFoundError:
                # The file was removed or replaced after it was opened.
                continue
            except OSError as problem:
                raise OSError(problem.errno, problem.strerror, step[0]) from None
        raise OSError(errno.EBUSY, "It keeps being replaced", step[0])

    def _try(self, path: str, action: str, source: str, may_create: bool) -> None:
        if action == "link":
            self._make_point(path, "link", source)
        elif action == "hide":
            self._place(path, None)
        elif action == "devices":
            self._make_devices(path)
        elif action == "redirect":
            os.symlink(source, link := self._new_part())
            self._show(path, link)
        else:
            self._show(path, source, writable=action == "write", may_create=may_create)

    def _show(self, path: str, source: str, *, writable: bool = False, may_create: bool = False) -> None:
        try:
            opened = open_path(source)
        except OSError:
            self._place(path, None)
            return
        with opened:
            if may_create:
                self._make_point(path, "folder" if _is_folder(opened) else "file")
            self._place(path, opened, writable=writable)

    def _make_point(self, path: str, kind: str, link: str = "") -> None:
        holder = os.path.dirname(path)
        while holder != "/" and holder not in self._blanks:
            holder = os.path.dirname(holder)
        try:
            # A hidden folder is read-only in the view, so it is filled from behind.
            with open_path(self._blanks.get(holder) or self._root + holder) as folder:
                _create(folder, os.path.relpath(path, holder), kind, link)
        except OSError:
            # Without a mount point, the path is passed over like one that has vanished.
            pass

    def _place(self, path: str, source: int | None, *, writable: bool = False) -> None:
        """Show `source` at `path`. The path is hidden if there is no source, or if only one of the two is a folder."""
        try:
            target = open_path(self._root + path)
        except OSError as problem:
            if problem.errno not in _GONE:
                self._close_off(os.path.dirname(path))
            return
        with target:
            is_folder = _is_folder(target)
            if source is not None and _is_folder(source) == is_folder:
                _bind(source, target, writable=writable)
                self._blanks[path] = None
                return
            cover = f"{self._stage}/mask"
            if is_folder:
                os.mkdir(cover := self._new_part(), 0o755)
                self._blanks[path] = cover
            with open_path(cover) as opened:
                _bind(opened, target)

    def _close_off(self, folder: str) -> None:
        """Cover the folder that bars the way to a path. Otherwise it could be opened while the command runs."""
        while folder != "/":
            try:
                target = open_path(self._root + folder)
            except OSError:
                folder = os.path.dirname(folder)
                continue
            with target, open_path(f"{self._stage}/closed") as closed:
                return _bind(closed, target)
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))

    def _make_devices(self, path: str) -> None:
        """Make what bubblewrap's `--dev` would: a few harmless devices, and terminals and shared memory of its own."""
        if self._blanks["/"]:
            # A hidden root lacks the system's folders.
            self._make_point(path, "folder")
            self._make_point("/proc", "folder")
        mount_tmpfs(folder := self._root + path)
        self._blanks[path] = None
        for name in _DEVICES:
            os.mknod(point := f"{folder}/{name}", 0o444)
            device = _Descriptor(os.open(f"/dev/{name}", os.O_PATH))
            with device, _clone(device) as copy, open_path(point) as target:
                # Bubblewrap would remount by name any mount that lacks this flag.
                _restrict(copy, _NO_SETUID)
                attach(copy, target)
        for name, link in _DEVICE_LINKS.items():
            os.symlink(link, f"{folder}/{name}")
        os.mkdir(f"{folder}/shm", 0o755)
        os.mkdir(terminals := os.fsencode(f"{folder}/pts"), 0o755)
        flags = ctypes.c_ulong(_NO_SETUID | _NO_PROGRAMS)
        checked(libc.mount(b"devpts", terminals, b"devpts", flags, b"newinstance,ptmxmode=0666,mode=620"))

    def pin(self, folders: list[str]) -> None:
        """Keep these folders of the real disk from being renamed. They must come deepest first.

        Linux does not rename a folder that is a mount point anywhere in the namespace. Nor does it rename a file from
        one mount to another, so the pins are made in a second copy of the disk, which lies buried under an empty
        folder at `PINS`.
        """
        if not folders:
            return
        grave = self._root + PINS
        os.mkdir(holder := os.path.dirname(grave))
        mount_tmpfs(holder)
        os.mkdir(grave)
        with open_path(grave) as target:
            top = _bind_around(folders, target)
        with open_path(f"{self._stage}/empty") as empty, open_path(grave) as disk:
            # With the cover first, bubblewrap sees at once that each pin is buried, and does not compare them all.
            _bind(empty, disk)
            for folder in folders:
                if (pinned := _folder_to_pin(folder[len(top) :].lstrip("/"), disk)) is not None:
                    with pinned, _clone(empty) as copy, suppress(FileNotFoundError):
                        attach(copy, pinned)
        with open_path(holder) as whole:
            _restrict(whole, _READ_ONLY)


def _bind_around(paths: list[str], target: int) -> str:
    """Show a folder that holds all these paths at `target`, and return its path.

    It is the deepest that can be copied, because each mount that comes along takes time.
    """
    top = os.path.commonpath(list({os.path.dirname(path) for path in paths}))
    while True:
        try:
            with open_path(top) as part:
                _bind(part, target)
            return top
        except OSError:
            if top == "/":
                raise
            top = os.path.dirname(top)


def _folder_to_pin(path: str, start: int) -> _Descriptor | None:
    """Open a folder. Returns None if it has vanished, or if a command could not reach it either."""
    try:
        return _Descriptor(_openat2(start, os.fsencode(path), _FOLDER_WITHOUT_LINKS, len(_FOLDER_WITHOUT_LINKS)))
    except OSError as problem:
        if problem.errno not in (*_GONE, errno.EACCES):
            raise
        return None


def _build(stage: str, steps: list[Step], pins: list[str]) -> None:
    view = _View(stage)
    for step in steps:
        view.add(step)
    view.pin(pins)


def enter(stage: str, steps: list[Step], pins: list[str]) -> None:
    """Move this process to a new mount namespace, and build the view there."""
    checked(libc.unshare(_CLONE_NEWNS))
    _build(stage, steps, pins)


def new_namespace(stage: str, steps: list[Step], pins: list[str]) -> int:
    """Return the descriptor of a new mount namespace that holds the view. This process stays where it is."""
    with _Descriptor(os.open("/proc/self/ns/mnt", os.O_RDONLY)) as home:
        try:
            checked(libc.unshare(_CLONE_NEWNS))
            with __import__("overlays").kept_apart():
                _build(stage, steps, pins)
            return os.open("/proc/self/ns/mnt", os.O_RDONLY)
        finally:
            checked(libc.setns(home, _CLONE_NEWNS))


def _run(command: list[str]) -> None:
    import signal

    with open(3, "rb", closefd=False) as call:
        plan, options = marshal.loads(call.read())
    try:
        enter(*plan)
    except OSError as problem:
        sys.exit(f"The sandbox cannot mount its files: {problem}")
    with open(os.memfd_create("options"), "w+b") as file:
        file.write(options)
        file.seek(0)
        os.dup2(file.fileno(), 3)
    # Bubblewrap refuses to start if it has inherited capabilities.
    checked(libc.prctl(_PR_CAP_AMBIENT, *map(ctypes.c_ulong, (_PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command[0], command)


if __name__ == "__main__":
    _run(sys.argv[1:])
