"""What a program can do, for the code that must decide how far to trust it.

The linter, approvals, drafted presets, importers and the way out of the sandbox all ask here. Each answer comes from
the judge's own table in `table.py` where that has it, so that what Forge says of a program agrees with how it judges
it.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from forge.base.tool_names import matches
from forge.shell.programs import flags, runners
from forge.shell.programs.options import parse
from forge.shell.programs.table import (
    DECLARATIONS,
    GREPS,
    PROGRAMS,
    RUNNERS,
    UNKNOWN_PROGRAM,
    Program,
    program_named,
    subcommand_of,
)
from forge.shell.steps import STREAMS, Step

# Which programs run code.

_BUILD_TOOLS = frozenset(
    ("pytest", "tox", "nox", "jest", "make", "just", "npm", "bun", "cargo", "go", "mvn", "gradle", "uv")
)


def _programs_matching(pattern: str) -> list[Program]:
    """The programs that the first word of a rule's entry may stand for, such as `lua5.4` or `python*`."""
    name = os.path.basename(pattern)
    # Whoever writes a lone star means every program, and need not be told of any one.
    if "*" in name and name != "*":
        return [program for known, program in PROGRAMS.items() if matches(name, known)]
    return [program_named(name), program_named(re.sub(r"(?<=[a-z])[\d.]+\Z", "", name))]


def runs_any_code(words: Sequence[str], *, exact: bool) -> bool:
    """Whether a command that begins with these words can be made to run any code.

    With `exact`, the command has no further words.
    """
    first, *rest = words
    while rest[-1:] == ["*"]:
        rest, exact = rest[:-1], False
    # Even with no further word, an interpreter runs what is piped into it.
    if not rest and any(program.runs_code for program in _programs_matching(first)):
        return True
    start = (os.path.basename(first), *rest)
    return not exact and any(runner[: len(start)] == start for runner in RUNNERS)


def runs_project_files(words: Sequence[str]) -> bool:
    """Whether a command that begins with these words usually runs whatever the project's files say."""
    start = (os.path.basename(words[0]), *words[1:])
    if start[0] in _BUILD_TOOLS or words[0].startswith("./"):
        return True
    if any(start[: len(runner)] == runner for runner in RUNNERS):
        return True
    return any(program.runs_code == "interpreter" for program in _programs_matching(words[0]))


# Which programs need no trust.

TRANSPARENT_WRAPPERS = tuple(name for name, each in PROGRAMS.items() if each.wraps is not None and not each.own)
"""These wrappers need no allow rule, because the command that they run is judged in their place."""
MAY_NEED_NO_ALLOW = ("find", "test", "[", "set", *sorted(DECLARATIONS))
"""The other commands that pass without an allow rule, in some of their forms."""


def has_only_visible_effects(name: str) -> bool:
    """Whether all that a program writes or runs shows on its command line, where the rules see it."""
    program = program_named(name)
    return program.harmless or program.operands == "text" or name == "find"


def stays_local(program: Program) -> bool:
    """Whether a URL among its arguments is only text to it."""
    takes_no_url = (
        program.operands != "read" or program.wraps is not None or (program.harmless and not program.host_options)
    )
    return takes_no_url and not program.hosts


# What may run outside the sandbox.

USES_THE_REPOSITORY = ("git", "gh")
"""These programs run what the repository's settings and hooks name."""

_FILTERS = frozenset(("head", "tail", "cat", "wc", "sort", "uniq", "cut", "tr", "nl", "jq", *GREPS))
_COMPANIONS = frozenset(("cd", "echo", "pwd", "true", *_FILTERS))
# jq, and gh's copy of it, can print the variables that the sandbox withholds.
_READS_ENVIRONMENT = re.compile(r"(?i)(?<![\w.])(env|import|include)\b")
_OTHER_GITHUB_HOST = re.compile(
    r"(?!https://github\.com/)\w+://\S*|(-R|--repo=)?(?!github\.com/)[\w-]+(\.[\w-]+)+(:\d+)?[/:][^/\s]+/\S+"
)
_STEERING = {"gh": "-w --web --hostname -e --editor", "git fetch": "-u --update-head-ok --set-upstream"}
_HARMLESS_WRAPPERS = ("timeout", "time", "nice")
_LOOKS = frozenset(("echo", "pwd", "ls", "true", "false", ":", "test", "[", "sleep", "date", "which", *_FILTERS))
_GIT_LOOKS = re.compile(
    r"(status|log|diff|show|shortlog|describe|rev-parse|rev-list|merge-base|ls-files|show-ref|for-each-ref)( .*)?"
    r"|(branch|remote|tag)( (-[arvl]+|--(all|remotes|verbose|list|show-current)))*"
    r"|(remote get-url|stash list|worktree list|config --get)( .*)?",
    re.DOTALL,
)
_GH_SUBJECTS = ("pr", "issue", "run", "repo", "release", "workflow")
_GH_ONLY_SHOWS = ("view", "list", "diff", "checks", "status", "watch")
_READS_A_REMOTE = re.compile(
    r"(git (fetch|ls-remote|remote update)|gh (api|search|status|\S+ (view|list|diff|checks|status|watch)))( .*)?",
    re.DOTALL,
)


def only_passes_along(step: Step) -> bool:
    """Whether a command is a filter with no file, or a wrapper that only times or slows the next command."""
    program, reads = step.written[0].text, any(touch.access == "read" for touch in step.touches)
    return (program in _FILTERS and not reads) or (program in _HARMLESS_WRAPPERS and not step.needs_allow)


def only_looks(step: Step) -> bool:
    """Whether a command is meant only to print or test something, and leaves both the files and the shell alone."""
    if not step.words or any(each.access != "read" and not STREAMS.fullmatch(each.path) for each in step.touches):
        return False
    program, *rest = (word.text for word in step.words)
    if program == "git":
        return _GIT_LOOKS.fullmatch(" ".join(rest)) is not None
    return program in _LOOKS or only_passes_along(step)


def is_plain_git_work(step: Step) -> bool:
    """Whether a command is a git that changes no working file, or one that only leads to it or filters its output."""
    if not step.words or step.altered or step.doubt:
        return False
    if any(each.access != "read" and not STREAMS.fullmatch(each.path) for each in step.touches):
        return False
    program, *rest = (word.text for word in step.words)
    if program == "git":
        return rest[:1] in (["add"], ["commit"]) or only_looks(step)
    return program in _COMPANIONS or only_passes_along(step)


def starts_only_npm(steps: Sequence[Step]) -> bool:
    """Whether a line runs npm, and otherwise only commands that lead to it or filter its output."""
    if any(not step.words or step.texts or step.altered or step.doubt for step in steps):
        return False
    programs = {step.words[0].text for step in steps if not only_passes_along(step)}
    return programs - _COMPANIONS == {"npm"}


def gh_may_check_out(step: Step) -> bool:
    program, *words = [word.text for word in step.written] or [""]
    # An alias can stand for any command, so only those that are known to leave the files alone are passed over.
    only_shows = len(words) > 1 and words[0] in _GH_SUBJECTS and words[1] in _GH_ONLY_SHOWS
    leaves_files_alone = only_shows or words[:1] == ["api"]
    return os.path.basename(program) == "gh" and not leaves_files_alone


def only_reads_a_remote(step: Step) -> bool:
    """Whether a git or gh command neither pushes nor changes the working tree, so that no hook has work to check."""
    program, *rest = (word.text for word in step.words)
    return _READS_A_REMOTE.fullmatch(" ".join([os.path.basename(program), *rest])) is not None


def risky_arguments(step: Step) -> Iterator[str]:
    """Yield each reason why a command's arguments could make it do more than its name says."""
    program, reading = os.path.basename(step.written[0].text), flags.read(step.written)
    texts = [word.text for word in (*reading.plain, *(each.value for each in reading.options if each.value))]
    if program in ("gh", "jq") and any(map(_READS_ENVIRONMENT.search, texts)):
        yield "it may print the environment"
    if program == "gh" and any(map(_OTHER_GITHUB_HOST.fullmatch, texts)):
        yield "it names another host"
    steering = _STEERING.get(program) or _STEERING.get(" ".join([program, *texts[:1]]), "")
    yield from (f"it has {option.name}" for option in reading.options if option.is_one_of(steering))


# Which words say what a command does.

_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:_-]*")
_TAKES_A_NAME = ("run", "run-script", "compose", "remote", "submodule", "worktree", "stash", "mod", "tool")
_NAMES_A_GROUP = ("container", "image", "volume", "network", "system", "state", "workspace", "cache", "config")
_GROUP_EVERYTHING = ("gh", "glab", "aws", "az", "gcloud")
_OPEN_ENDED_SUBCOMMAND = re.compile(
    r"\b(api|exec|eval|x|dlx|shell|ssh|foreach|bisect|filter-branch|difftool|runner|console)(?!\S)"
    r"|^(docker|podman|kubectl|go)( \w+)? run$"
)
_PRECEDES_A_SCRIPT = ("run", "exec", "-m")


def approvable_prefix(step: Step) -> list[str] | None:
    """Return the words that a lasting approval may cover: the program and its subcommand.

    Return None if only the whole command says what it does.
    """
    words = [word.text if word.exact else "-" for word in step.words]
    name = os.path.basename(words[0])
    program = program_named(name)
    if program.exact_approval or program.hosts or program.wraps is not None or runners.behind(step.written, ()):
        return None
    if program is not UNKNOWN_PROGRAM and not (program.subcommands or program.long_flags or name.startswith("pip")):
        return words[:1]
    count = 3 if name in _GROUP_EVERYTHING or {*words[1:2]} & {*_TAKES_A_NAME, *_NAMES_A_GROUP} else 2
    leading = words[:count]
    if len(leading) < count or not all(map(_SUBCOMMAND.fullmatch, leading[1:])):
        return None
    is_open_ended = name in PROGRAMS and program.subcommands and subcommand_of(name, words[1]).exact_approval
    return None if is_open_ended or _OPEN_ENDED_SUBCOMMAND.search(" ".join([name, *leading[1:]])) else leading


def descriptive_prefix(step: Step) -> str:
    """The program, and the subcommand or script that says what it does.

    Every command has one, so it may allow more than `approvable_prefix` would. It is for text that a person reviews.
    """
    name, *rest = (word.text if word.exact and "*" not in word.text else "-" for word in step.words)
    known = PROGRAMS.get(os.path.basename(name))
    words = [name]
    if known is None or known.subcommands:
        for word in rest[:2]:
            is_option = word.startswith("-") and word not in _PRECEDES_A_SCRIPT
            if is_option or (len(words) > 1 and words[-1] not in _PRECEDES_A_SCRIPT):
                break
            words.append(word)
    return shlex.join(words)


def makes_folders(step: Step) -> bool:
    return bool(step.written) and os.path.basename(step.written[0].text) == "mkdir"


def replaces_what_it_writes(step: Step, *, exists: bool) -> bool:
    """Whether a command must itself make, delete or rename a path that it writes, and so change the folder around it.

    Any other command also works on an empty file or folder that was made for it.
    """
    name = os.path.basename(step.written[0].text) if step.written else ""
    if name in ("rm", "rmdir", "unlink", "ln", "mv"):
        return True
    program = program_named(name)
    if exists:
        return bool(program.in_place)
    arguments = parse(program, step.words[1:])
    if name == "mkdir":
        return not arguments.has("-p --parents")
    # A copy would land inside a folder that is already there, or pass over a file.
    is_recursive = any(touch.within for touch in step.touches)
    return program.operands == "copy" and (is_recursive or bool(arguments.has("-n --no-clobber -u --update")))
