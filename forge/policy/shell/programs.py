"""All that Forge knows about particular programs. Option lists are separated by spaces."""

import re
from typing import Literal, NamedTuple


class Program(NamedTuple):
    operands: Literal["read", "text", "pattern", "write", "restore", "copy", "move"] = "read"
    """`pattern`: the first is text unless an option gives it. `copy` and `move`: the last is written.
    `restore`: those that exist are written, and the rest name something else."""
    wraps: int | None = None
    """It runs the command that follows this many operands."""
    script: bool = False
    """What it runs is shell text."""
    own: bool = False
    """A wrapper that is also a command in its own right, and needs its own allow rule."""
    same_shell: bool = False
    subcommands: bool = False
    harmless: bool = False
    """It writes through no option but its `outputs`."""
    flags: str = ""
    """For a wrapper, or before a subcommand: the known options that take no value."""
    valued: str = ""
    text: str = ""
    """Options whose value is no path."""
    patterns: str = ""
    outputs: str = ""
    chdir: str = ""
    runs: str = ""
    """Options that change what it runs."""
    in_place: str = ""
    recursive: str = ""
    """Options that make it descend into folders; `always` if it needs none, `outside` if a path does."""
    filters: str = ""
    """Options that narrow the descent to names that match a glob."""


_SHELL = Program(
    wraps=0, script=True, flags="-c -e -u -x -v -l -s -n -f --login --norc --noprofile --posix", text="-o", runs="-i"
)
_READER = Program(harmless=True)
_WRITER = Program("write")
_OWNER = Program("write", recursive="-R --recursive")
_GREP = Program(
    "pattern",
    harmless=True,
    text="-e --regexp -m -A -B -C -d --directories --include --exclude --exclude-dir",
    valued="-f --file",
    patterns="-e --regexp -f --file",
    recursive="-r -R --recursive --dereference-recursive -d --directories",
    filters="--include",
)
_GIT_LOG = Program(
    harmless=True,
    text="--grep --author --committer --format --pretty --since --until --after --before --date -S -G -n",
    outputs="--output",
    runs="--ext-diff",
)
_GIT_REMOTE = Program(
    text="--depth --deepen --shallow-since --filter -j --jobs -o --push-option --server-option --sort",
    outputs="--output",
    runs="--upload-pack --receive-pack --exec --recurse-submodules --repo --remote -s --strategy",
)
_COPY = Program("copy", outputs="-t --target-directory", text="-S --suffix", recursive="-r -R -a --recursive --archive")
_NPM = Program(
    subcommands=True, flags="-s --silent -q --quiet", chdir="--prefix -C", runs="--script-shell --node-options"
)

PROGRAMS: dict[str, Program] = {
    **dict.fromkeys(("sh", "bash", "dash", "ash"), _SHELL),
    **dict.fromkeys(("zsh", "ksh"), _SHELL._replace(own=True)),
    "eval": Program(wraps=0, script=True, same_shell=True),
    "watch": Program(wraps=0, script=True, own=True, flags="-d -t -g", text="-n --interval"),
    "builtin": Program(wraps=0, same_shell=True),
    "command": Program(wraps=0, same_shell=True, flags="-p"),
    "time": Program(wraps=0, same_shell=True, flags="-p -v", text="-f", outputs="-o"),
    "exec": Program(wraps=0),
    "nohup": Program(wraps=0),
    "setsid": Program(wraps=0, flags="-f -w"),
    "busybox": Program(wraps=0, own=True),
    "env": Program(wraps=0, flags="-i --ignore-environment", text="-u --unset", chdir="-C --chdir"),
    "nice": Program(wraps=0, text="-n --adjustment"),
    "ionice": Program(wraps=0, text="-c -n"),
    "stdbuf": Program(wraps=0, text="-i -o -e"),
    "timeout": Program(wraps=1, flags="-v --foreground --preserve-status", text="-s --signal -k --kill-after"),
    "flock": Program(wraps=1, own=True, flags="-n -s -x", text="-w"),
    "xargs": Program(wraps=0, flags="-0 --null -r --no-run-if-empty -t", text="-n -P -L -I -d -s", valued="-a"),
    **dict.fromkeys(("sudo", "doas"), Program(wraps=0, own=True, flags="-E -H -n", text="-u -g")),
    "git": Program(
        subcommands=True,
        harmless=True,
        flags="-P --no-pager -p --paginate --no-optional-locks --literal-pathspecs --version",
        chdir="-C",
        valued="-c --git-dir --work-tree --namespace --config-env",
        outputs="--output",
        runs="-c --config-env --exec-path --git-dir --work-tree",
    ),
    **dict.fromkeys(("git log", "git show", "git shortlog"), _GIT_LOG),
    "git diff": _GIT_LOG._replace(recursive="--no-index outside"),
    "git checkout": Program("restore", text="-b -B"),
    "git check-ignore": Program("text"),
    "jq": Program("pattern", harmless=True, valued="-f --from-file", patterns="-f --from-file"),
    **dict.fromkeys(("pip", "pip3"), Program(valued="-r --requirement -c -e", outputs="-t --target")),
    **dict.fromkeys(
        ("git commit", "git tag", "git stash", "git merge"), Program(harmless=True, text="-m --message --author")
    ),
    **dict.fromkeys(("git rm", "git mv", "git restore"), Program("write", text="-s --source")),
    **dict.fromkeys(("git add", "git status", "git blame", "git ls-files"), _READER),
    "git grep": _GREP._replace(recursive="--no-index --untracked", runs="-O --open-files-in-pager"),
    **dict.fromkeys(("git fetch", "git pull", "git push", "git ls-remote", "git archive"), _GIT_REMOTE),
    "git clone": _GIT_REMOTE._replace(runs="-u --upload-pack -c --config --template --separate-git-dir --recursive"),
    "git rebase": Program(runs="-x --exec"),
    **dict.fromkeys(("npm", "pnpm", "yarn"), _NPM),
    "docker": Program(subcommands=True, valued="-H --host -c --context --config -l --log-level"),
    "kubectl": Program(subcommands=True, valued="-n --namespace --context --kubeconfig"),
    "pytest": Program(text="-k -m --tb --maxfail -n"),
    **dict.fromkeys(
        ("echo", "printf", "true", "false", ":", "sleep", "seq", "tr", "which", "type", "basename", "dirname", "exit"),
        Program("text"),
    ),
    **dict.fromkeys(("test", "[", "set", "kill", "wait", "return", "shift", "read", "unset", "trap"), Program("text")),
    **dict.fromkeys(("cat", "ls", "wc", "cd", "pushd", "stat", "file", "du", "df", "nl", "cmp", "realpath"), _READER),
    **dict.fromkeys(("head", "tail"), Program(harmless=True, text="-n -c --lines --bytes")),
    "cut": Program(harmless=True, text="-d -f -c"),
    "sort": Program(harmless=True, text="-k -t", outputs="-o --output", runs="--compress-program"),
    "diff": Program(harmless=True, recursive="always"),
    **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP),
    "rg": _GREP._replace(
        text="-e --regexp -m -A -B -C -g --glob -t --type -T -r --replace",
        recursive="always",
        filters="-g --glob",
        runs="--pre --hostname-bin",
    ),
    "sed": Program(
        "pattern",
        harmless=True,
        text="-e --expression",
        valued="-f --file",
        patterns="-e --expression -f --file",
        in_place="-i --in-place",
    ),
    **dict.fromkeys(("awk", "gawk"), Program("pattern", text="-F -v", valued="-f", patterns="-f")),
    "perl": Program(text="-e -E", in_place="-i"),
    **dict.fromkeys(("tar", "zip"), Program(recursive="always")),
    "curl": Program(outputs="-o --output"),
    "wget": Program(outputs="-O --output-document"),
    # A link gives write access to its target, so both ends count as written.
    **dict.fromkeys(("tee", "rmdir", "unlink", "shred", "ln"), _WRITER),
    "mkdir": Program("write", text="-m --mode"),
    "touch": Program("write", text="-d --date -t", valued="-r --reference"),
    "truncate": Program("write", text="-s --size"),
    "rm": Program("write", recursive="-r -R --recursive"),
    **dict.fromkeys(("chmod", "chown", "chgrp"), _OWNER),
    "cp": _COPY,
    "install": _COPY._replace(text="-m -o -g"),
    "rsync": _COPY._replace(outputs="", runs="-e --rsh"),
    "mv": _COPY._replace(operands="move", recursive="always"),
}

UNKNOWN_PROGRAM = Program()

# Given no file, they do nothing but pass text along.
FILTERS = frozenset(("head", "tail", "cat", "wc", "sort", "uniq", "cut", "tr", "nl", "grep", "egrep", "fgrep", "jq"))

# Builtins that change what later words mean, or run text that the line does not show.
OPAQUE_BUILTINS = frozenset(("alias", "shopt", "hash", "enable", "coproc", "fc", "bind", "complete", "compgen"))
DECLARATIONS = frozenset(("export", "declare", "typeset", "local", "readonly"))
# Builtins whose operands name variables.
VARIABLE_SETTERS = frozenset(("read", "mapfile", "readarray", "getopts", "unset", "let"))

CHANGES_WHAT_RUNS = re.compile(
    r"""(?x) (?i:npm_config_\w+) | \w*(PATH|PAGER|EDITOR|ASKPASS|SHELL|HOME)
    | \w*(_OPTIONS|OPTS|FLAGS|_COMMAND|_CMD|_WRAPPER|_RUNNER|PLUGINS|PROXY)
    | \w*CONFIG\w* | (LD|DYLD|BASH|XDG|LESS|PERL5|RUBY|CARGO_TARGET)\w* | ENV | CC | CXX | VISUAL | BROWSER
    | GIT_(?!AUTHOR_|COMMITTER_|TERMINAL_PROMPT)\w+ | PYTHON(STARTUP|USERBASE|BREAKPOINT|WARNINGS|INSPECT)"""
)
# Forge's reading of the rest of the line relies on these.
CHANGES_THE_SHELL = frozenset(
    ("HOME", "PWD", "IFS", "CDPATH", "GLOBIGNORE", "PS4", "BASH_ENV", "BASH_CMDS", "BASH_ALIASES")
)
