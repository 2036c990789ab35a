"""Why a call is allowed, asked about or denied, as data.

The sentence that a person reads is made from a `Cause`. Code reads the cause's fields, and never the sentence.
"""

from typing import Literal, NamedTuple

from forge.base.errors import Origin, one_line
from forge.config.models import Verdict
from forge.shell.steps import Step

Kind = Literal[
    "tool",
    "command",
    "path",
    "argument",
    "protected",
    "unclear",
    "other-command",
    "plugin",
    "sandbox",
    "domain",
    "checkpoint",
]

VERBS = {"allow": "allows", "ask": "asks about", "deny": "denies"}


class CauseType(NamedTuple):
    """One kind of reason. `wording` is the template that `Cause.sentence` fills in."""

    kind: Kind
    wording: str
    certain: bool = True
    """False if the cause is only a doubt, and the call may well do nothing that a rule covers."""


_GATE_FILE = "is part of Forge's or Pi's own configuration, which only a person may change"

TOOL = CauseType("tool", "{detail}")
TOOL_RULE = CauseType("tool", "a rule {rules} this call")
ARGUMENT_RULE = CauseType("argument", "a rule {rules} this call")
SLOW_PATTERN = CauseType("argument", "a rule's pattern was stopped: {detail}")
BAD_ARGUMENT = CauseType("argument", "{detail}")
COMMAND = CauseType("command", "a rule {rules} `{subject}`")
POSSIBLE_COMMAND = CauseType("command", "it might be `{subject}`, which a rule {rules}", certain=False)
OTHER_COMMAND = CauseType("other-command", "no rule allows `{subject}`")
ALTERED_COMMAND = CauseType("other-command", "no rule allows `{subject}`, as {detail}")
PROJECT_CODE = CauseType("other-command", "there is no sandbox, and `{subject}` {detail}")
PATH = CauseType("path", "a rule {rules} {doing} {shown}")
PATH_IN_OPTION = CauseType("path", "a rule {rules} {doing} {shown}, and an option names it", certain=False)
PATH_IN_FOLDER = CauseType("path", "{detail} holds {shown}, which a rule {rules}", certain=False)
HOST = CauseType("domain", "a rule {rules} reaching {shown}")
PORT = CauseType("domain", "a rule {rules} reaching this machine, and so its port {subject}")
UNKNOWN_HOST = CauseType("unclear", "the host that `{shown}` would reach is not known until it runs", certain=False)
PROTECTED = CauseType("protected", f"{{shown}} {_GATE_FILE}")
PROTECTED_IN_OPTION = PROTECTED._replace(certain=False)
PROTECTED_IN_FOLDER = CauseType("protected", f"something in {{shown}} {_GATE_FILE}")
PROTECTED_AT_RISK = CauseType("protected", "it may change Forge's or Pi's own files in {shown}", certain=False)
PI_RESOURCE = CauseType("protected", "Pi loads {shown} as code, a skill or a prompt when it next starts")
PI_RESOURCE_IN_OPTION = PI_RESOURCE._replace(certain=False)
PI_RESOURCE_IN_FOLDER = CauseType("protected", "it may change {shown}, which Pi loads when it next starts")
CHECKOUT = CauseType("protected", "git would change {shown}, {detail}")
CHECKOUT_WIDENS = CauseType("protected", "git would change {shown}, and Forge would then permit more: {detail}")
CHECKOUT_BLOCKED = CauseType("protected", "git would have to change {shown}, {detail}, and cannot in the sandbox")
PATCH = CauseType("protected", "the patch would change {shown}, {detail}")
PATCH_BLOCKED = CauseType("protected", "the patch would change {shown}, {detail}, and cannot in the sandbox")
PATCH_UNKNOWN = CauseType("protected", "the patch is not known until it runs, and git would stop halfway at {shown}")
REMOVAL = CauseType("protected", "it would {detail}")
REMOVAL_BLOCKED = CauseType("protected", "it would stop halfway, since the sandbox keeps {shown} in its place")
NOTHING_TO_STASH = CauseType(
    "protected",
    "there is nothing to stash but the edits to {shown}, which git passes over in the sandbox, so a later "
    "`git stash pop` would take an older stash",
)
WORKTREE_BLOCKED = CauseType("protected", "git would have to delete {shown}, {detail}, and cannot in the sandbox")
WORKTREE_LOSES = CauseType("protected", "git would delete {shown}, {detail}, and which is not committed")
CHECKPOINT_STORE = CauseType("protected", "{shown} is part of Forge's checkpoints, which only a person may read")
NO_CHECKPOINT = CauseType("checkpoint", "checkpoints are required. {detail}")
NOT_UNDOABLE = CauseType("checkpoint", "`{shown}` may discard work for good. {detail}")
UNKNOWN_PATH = CauseType("unclear", "a path that it may be {doing} is not known until it runs", certain=False)
LARGE_FOLDER = CauseType("unclear", "{shown} holds more than {detail} files to check", certain=False)
SLOW_FOLDER = CauseType("unclear", "there was no time to check every file in {shown}", certain=False)
UNCLEAR = CauseType("unclear", "{detail}", certain=False)
TOO_COMPLEX = CauseType("unclear", "{detail}")
NO_SANDBOX = CauseType("sandbox", "a sandbox is required, and none can start: {detail}")
OUT_OF_BOUNDS = CauseType("sandbox", "{shown} is outside the folders that the sandbox lets anything write")
CLOSED_PATH = CauseType("sandbox", "{shown} is closed in the sandbox")
LEAVES = CauseType("sandbox", "`{subject}` leaves the sandbox, and {detail}")
LEAVES_UNNAMED = CauseType("sandbox", "`{subject}` leaves the sandbox, and no rule allows it")
ESCALATION = CauseType("sandbox", "the model wants to run it outside the sandbox, with all your rights")
MORE_HOSTS = CauseType("sandbox", "the model wants it to reach {subject} from the sandbox")
HOST_CEILING = CauseType("sandbox", "{shown} is not among the hosts that any command may reach")
OWN_MACHINE = CauseType("sandbox", "{shown} is this machine, which the sandbox's proxy never reaches")
OFF_LIMITS = CauseType("sandbox", "{shown} is an address that the sandbox's proxy never reaches")
MORE_PATHS = CauseType("sandbox", "the model wants it to {detail} from the sandbox")
MORE_PORTS = CauseType("sandbox", "the model wants it to reach this machine's port {subject} from the sandbox")
PORT_CEILING = CauseType("sandbox", "{subject} is not among the ports that any command may reach")
TOO_WIDE = CauseType("sandbox", "{shown} contains the home folder or /tmp, which is too much to approve")
FOLDER_TOO_WIDE = CauseType(
    "sandbox", "it would make, delete or replace {shown} itself, which the sandbox cannot allow there"
)
PROTECTED_ELSEWHERE = CauseType("protected", "{shown} is a hook, setting or dot file, which no approval can open")
PACKAGE_CACHE = CauseType("protected", "{shown} is in a package cache of the user's, which no approval can open")
UNDECLARED_TOOL = CauseType("unclear", "{shown} {detail}, and no rule can see that", certain=False)
UNKNOWN_TOOL = CauseType("unclear", "{shown} is a tool of Pi's that this Forge does not know", certain=False)
UNKNOWN_ARGUMENT = CauseType(
    "unclear", "{shown} is an argument of {detail} that this Forge does not know", certain=False
)
PLUGIN = CauseType("plugin", "{detail}")


class WantedPath(NamedTuple):
    """What a stored approval must cover to lift a cause, and what "Always allow" would store, as real paths."""

    path: str
    scope: str
    needs_its_folder: bool = False
    """Whether the command makes, deletes or renames `scope` itself. `path` is then the folder around that."""
    is_offered: bool = True
    is_only_listed: bool = False
    """Whether a yes shows a command no more than the names in the folder."""


class Cause(NamedTuple):
    type: CauseType
    verdict: Verdict
    subject: str
    """The tool, command, path, argument or plugin that it is about."""
    rule: Origin | str | None = None
    access: str | None = None
    detail: str = ""
    ruling: Verdict | None = None
    """The rule's own verdict, where doubt has made `verdict` milder than that."""
    note: str = ""
    """The rule's `reason`."""
    remedy: str = ""
    real_path: str | None = None
    step: Step | None = None
    """Set if an allow rule for this command is all that is missing."""
    diff: tuple[str, ...] = ()
    """How the file would change, for a question to show."""
    wanted: WantedPath | None = None

    @property
    def kind(self) -> Kind:
        return self.type.kind

    @property
    def origin(self) -> Origin | None:
        """Where the rule is written. A plugin may cite something that is no place in a file."""
        return self.rule if isinstance(self.rule, Origin) else None

    @property
    def cited(self) -> str | None:
        return None if self.rule is None else str(self.rule)

    @property
    def sentence(self) -> str:
        text = self.type.wording.format(
            subject=self.subject,
            shown=one_line(self.subject),
            detail=self.detail,
            rules=VERBS[self.ruling or self.verdict],
            doing="reading" if self.access == "read" else "writing",
        )
        return f"{text}. {self.note}" if self.note else text

    def as_json(self) -> dict[str, str | None]:
        return {"kind": self.kind, "verdict": self.verdict, "subject": self.subject, "rule": self.cited}
