"""Reads a command's output for the errors that a sandbox can cause, in the words of the usual tools.

The kernel tells nobody but the program what it refused, so the program's own message is the only evidence. Nothing here
knows the sandbox: a `Complaint` says only what a line claims, and `diagnosis.py` holds that against the mounts.
"""

import os
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

_MAX_COMPLAINTS = 40
_MAX_LINE = 1000

Symptom = Literal["network", "namespace", "udp", "tracing", "write", "create", "connect", "open"]
"""`write` names a read-only mount as its cause. `create` is a failure to make a file, for whatever cause."""

# The first pattern that a line matches gives its symptom.
_SYMPTOMS: dict[Symptom, re.Pattern[str]] = {
    "network": re.compile(
        r"(?i)network ?(is )?unreachable|(could not|couldn't) resolve host|failure in name resolution"
        r"|name or service not known|\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND)\b|UnknownHostException|unknown host "
        r"|failed to lookup address|dial (tcp|udp): lookup "
    ),
    "namespace": re.compile(
        r"(?i)(namespace|unshare).*(no space left|ENOSPC)|no permissions to create (a )?new namespace"
        r"|(\bnamespace\b[^/]*|\bunshare\b[^/]*)(operation not permitted|EPERM)"
    ),
    # The error depends on whether this kernel's Landlock knows of UDP.
    "udp": re.compile(r"(?i)\bsend E(PIPE|ACCES) \S+:\d|(\bsendto\b|\bwrite udp).*(broken pipe|permission denied)"),
    "tracing": re.compile(r"(?i)\bptrace[^/]*operation not permitted|does not work under ptrace"),
    "write": re.compile(r"(?i)read-?only ?file ?system|resource ?busy|\bE(ROFS|BUSY)\b|operation not permitted"),
    # Java's `mkdirs` gives no cause, and Node's recursive `mkdir` gives ENOENT.
    "create": re.compile(
        r"(?i)(could not|couldn't|cannot|can't|unable to|failed to) (create|make) (\w+ ){0,2}"
        r"(director|folder|repository|file|cache|lock)|ENOENT.*, mkdir |\.(lock|lck|part|lastUpdated) \(No such file"
    ),
    "connect": re.compile(
        r"(?i)connection ?refused|ECONNREFUSED|ConnectException|(failed|unable|n.t|not) (to )?connect"
    ),
    "open": re.compile(
        r"(?i)permission ?denied|no such file|\bE(ACCES|NOENT)\b|AccessDeniedException|NoSuchFileException"
        r"|^node: .*: not found|connect"
    ),
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_WARNING = re.compile(r"(?i)^\W*(\S+:? +){0,2}\W*(warn|notice\b|debug\b|info\b)|\wWarning: |\bignor(ed|ing)\b")
_ERROR = re.compile(r"(?i)(error|exception)\b|\b(fatal|panic|err|failed|failure)\b")
_FAILURE = re.compile(rf"{_ERROR.pattern}|\b(fail|failing|not ok|assert\w*|expected)\b")
# Build tools and package managers add these after any failure, so they are no failure of their own.
_ECHO_OF_A_FAILURE = re.compile(
    r"(?i)^make.*\*\*\*|^npm (error|ERR!)|ELIFECYCLE|exit(ed with)? (code|status)|^FAIL\s+\S+\s+[\d.]+s$|^FAIL$"
)
# These filters succeed whatever they are fed, and so does an `echo` of the status.
_HIDES_STATUS = re.compile(r"(?<!\|)\|&?\s*(tail|head|tee|cat|grep|sed)\b[^;&\n]*$|\becho\b[^;&|\n]*\$\?[^;&|\n]*$")
_LOGIN_FAILED = re.compile(r"\b(E401|ENEEDAUTH|ERR_PNPM_FETCH_40[13])\b")
# Pip tells of a refused host only in warnings, and then fails because it knows no version of the package.
_NETWORK_TROUBLE = re.compile(
    r"(?i)\b40[37]\b|forbidden|proxy|tunnel|connect|network|download|fetch|timed? ?out|from versions: none"
)
# EAGAIN alone is also what a read that would block gives, so it counts only beside a word for starting something.
_FAILED_FORK = re.compile(
    r"(?i)(fork|spawn|thread|\bclone)[^\n]{0,200}(resource temporarily unavailable|\bEAGAIN\b)|(cannot|can't) fork"
    r"|unable to create (new )?native thread|can't start new thread|failed to create new OS thread"
    r"|(fork|spawn)\w*\(.*\n([ ~^]+\n)?BlockingIOError"
)
_REPLACES_FILE = re.compile(r"(?i)\b(rename|unlink|remove|move|delete|rmdir)")
_QUOTED = re.compile(r"""(?<!\w)(?:'([^']+)'|"([^"]+)"|\u2018([^\u2019]+)\u2019|`([^`']+)[`'])""")
_CLAUSE = re.compile(r"(?:^|(?<=: ))[^:]+(?=: )")
_WORD = re.compile(r"""[^\s'"`:,()\[\]]+""")
_ENTERS_FOLDER = re.compile(r"""(?:\bcd|\bpushd|\s-C)\s+(?:'([^']+)'|"([^"]+)"|([^\s;&|()]+))""")
# Go and Java put no quotes around a path, even if it holds spaces.
_BARE_PATH = re.compile(r"(?<=\s)/[^:'\"`]+?(?=: | \(| -> |$)")


class ToolFolder(NamedTuple):
    """A folder that a tool needs, and does not name when it fails for the lack of it."""

    message: re.Pattern[str]
    symptom: Symptom
    option: str
    """A pattern for the option that moves the folder."""
    variable: str
    in_home: str

    def named_in(self, command: str) -> str | None:
        found = re.search(rf"\s(?:{self.option})[= ]+['\"]?([^\s'\";&|\0]+)", command[:_MAX_LINE])
        return os.path.expanduser(found[1]) if found else None


_TOOL_FOLDERS = (
    ToolFolder(
        re.compile(r"^gpg: .*(No secret key|No agent running|can't connect to the (gpg-)?agent)"),
        "open",
        "--homedir",
        "GNUPGHOME",
        ".gnupg",
    ),
    ToolFolder(
        re.compile(r"Could not initialize native services|Failed to load native library 'libnative-platform"),
        "create",
        "-g|--gradle-user-home",
        "GRADLE_USER_HOME",
        ".gradle",
    ),
)


class Complaint(NamedTuple):
    symptom: Symptom
    text: str
    is_error: bool
    """Whether the line calls itself an error."""
    is_warning: bool
    """Whether the line says that the program carried on."""
    is_last_failure: bool
    """Whether no later line reports a failure of another kind."""
    folder: ToolFolder | None = None

    @property
    def names_read_only_mount(self) -> bool:
        return re.search(r"(?i)read-?only ?file", self.text) is not None

    @property
    def lacks_permission(self) -> bool:
        return re.search(r"(?i)permission ?denied|not permitted|\bE(ACCES|PERM)\b|AccessDenied", self.text) is not None

    def may_mean_a_new_file(self, name: str) -> bool:
        """Whether a word that names nothing on the disk is written like a file's name, and not like prose."""
        is_quoted = any(name in groups for groups in _QUOTED.findall(self.text))
        return (
            is_quoted or "/" in name or re.search(rf"(?:create|line \d+:) {re.escape(name)}: ", self.text) is not None
        )

    @property
    def replaces_file(self) -> bool:
        """Whether the program tried to rename or delete a file, which takes a writable folder."""
        return _REPLACES_FILE.search(self.text) is not None


def _lines(output: str) -> list[str]:
    """Return the lines without colours, each joined to its causes. Rust's tools put those on lines of their own."""
    text = re.sub(r"\n\n?Caused by:\n *", ": ", _COLOUR.sub("", output))
    # Python names the call that failed on the line before the error.
    text = re.sub(r"(\.sendto\(.{0,200})\n(?:[ ~^]+\n)?(?=BrokenPipeError|PermissionError)", r"\1: ", text)
    return [line[:_MAX_LINE].strip() for line in text.splitlines()]


def complaints(output: str) -> list[Complaint]:
    """Return the last lines that a sandbox may have caused, in their order."""
    found: dict[str, Complaint] = {}
    is_last_failure = True
    for line in reversed(_lines(output)):
        is_warning = _WARNING.search(line) is not None
        folder = next((each for each in _TOOL_FOLDERS if each.message.search(line)), None)
        symptom = next((name for name, pattern in _SYMPTOMS.items() if pattern.search(line)), None)
        if folder:
            symptom = folder.symptom
        if symptom:
            is_error = not is_warning and (folder is not None or _ERROR.search(line) is not None)
            found.setdefault(line, Complaint(symptom, line, is_error, is_warning, is_last_failure, folder))
        elif _FAILURE.search(line) and not (is_warning or _ECHO_OF_A_FAILURE.search(line)):
            is_last_failure = False
        if len(found) == _MAX_COMPLAINTS:
            break
    return list(reversed(found.values()))


def file_names_in(line: str) -> list[str]:
    """Return what may be a file's name, the likeliest first. The first name in a line is usually the program's own."""
    quoted = ["".join(groups) for groups in _QUOTED.findall(line)]
    # Words may follow a bare path, so a space counts as part of it only as far as the disk bears that out.
    spaced = [
        path for path in _BARE_PATH.findall(line) if " " in path and (os.path.lexists(path) or _has_spaced_folder(path))
    ]
    unquoted = [*_CLAUSE.findall(line), *_WORD.findall(line)]
    names = dict.fromkeys([*reversed(quoted), *reversed(spaced), *reversed(unquoted)])
    return [name for name in names if not name.startswith("//")]


def folders_entered_by(command: str) -> list[str]:
    """Return the operands of a line's `cd` and `-C`, from which the names in its messages may count."""
    return ["".join(groups) for groups in _ENTERS_FOLDER.findall(command[:_MAX_LINE])]


def _has_spaced_folder(path: str) -> bool:
    end = path.find("/", path.rindex(" "))
    return end > 0 and os.path.isdir(path[:end])


def ports_in(texts: Sequence[str]) -> set[int]:
    """Return the numbers that may be ports. The parts of an address such as 127.0.0.1 are none."""
    return {int(number) for text in texts for number in re.findall(r"(?<![\w.])\d{2,5}(?!\w|\.\d)", text)}


def hides_status(command: str) -> bool:
    """Whether a line succeeds even if its work has failed, as `make | tail` does."""
    return _HIDES_STATUS.search(command.strip()[-_MAX_LINE:]) is not None


def reports_failed_login(output: str) -> bool:
    return _LOGIN_FAILED.search(output) is not None


def reports_failed_fork(output: str) -> bool:
    """Whether a program says that it could not start a process or a thread."""
    return _FAILED_FORK.search(lines_but_warnings(output)) is not None


def lines_but_warnings(output: str) -> str:
    return "\n".join(line for line in _lines(output) if line and not _WARNING.search(line))


def reports_network_trouble(output: str) -> bool:
    return _NETWORK_TROUBLE.search(output) is not None
