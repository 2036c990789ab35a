"""Every key of a preset, capability, profile and policy. `forge schema` publishes the descriptions."""

import re
from typing import Any, Literal, get_args

from forge.config.node import Node, key

Verdict = Literal["allow", "ask", "deny"]
Access = Literal["read", "write"]
Mode = Literal["replace", "append", "prepend"]
ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
SandboxMode = Literal["required", "auto", "off"]
Names = tuple[str, ...]
ToolArguments = dict[str, dict[str, Literal["shell", "read", "write", "url", "patch"]]]

THINKING_LEVELS: Names = get_args(ThinkingLevel)
PRESET_VERSION = 2
MAX_CAPABILITY_TEXT = 100_000
ID_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
SUMMARY_ROLES = ("compactionSummary", "branchSummary")
MESSAGE_ROLES = ("user", "assistant", "toolResult", "custom", "bashExecution", *SUMMARY_ROLES)
HISTORY_SLOT = "chat-history"
BUILT_IN_SLOTS = (
    HISTORY_SLOT,
    "tools",
    "tool-guidelines",
    "skills",
    "project-context",
    "append-system-prompt",
    "date",
    "date-cwd",
    "cwd",
    "active-model",
    "pi-docs",
)


class Tools(Node):
    initial: Names | None = key("The tools that are on at the start.", default=None)
    allow: Names | None = key("The only tools that can run. * matches any text.", default=None)
    deny: Names = key("Tools that never run. Beats allow.", default=())


class Skills(Node):
    tolerant = True
    allow: Names | None = key("The only skills that the model may use. Default: all.", default=None)
    deny: Names = key("Skills that the model is not told of and cannot read. Beats allow.", default=())


def _option(*slots: str, about: str, **details: Any) -> Any:
    """A key that only these slots take. The editor offers it under each of them, with `about` as its hint."""
    return key(f"{', '.join(slots)}: {about}", slots=slots, hint=about, **details)


class SlotOptions(Node):
    tolerant = True
    format: str = key("xml or plain.", default="xml")
    only_with_snippets: bool = _option("tools", about="leave out tools that have no summary.", default=False)
    heading: str = _option("tool-guidelines", about="the heading in plain format.", default="Tool guidelines:")
    include_pi_default_guidelines: bool = _option("tool-guidelines", about="add the two stock ones.", default=False)
    pi_style: bool = _option("tool-guidelines", about="no full stop after the bash hint.", default=False)
    require_read_tool: bool = _option("skills", about="render nothing unless read is on.", default=False)
    include_time: bool = _option("date", "date-cwd", about="add the time, which defeats the cache.", default=False)
    include_last_user_message: bool = _option("chat-history", about="keep the newest user message.", default=True)
    include_summaries: bool = _option("chat-history", about="keep compaction and branch summaries.", default=True)
    roles: Names = _option("chat-history", about="keep only these roles.", default=())
    tool_mode: Literal["keep", "drop"] = _option("chat-history", about="tool calls and results.", default="keep")
    strip_assistant_thinking: bool = _option("chat-history", about="remove thinking.", default=False)
    max_messages: int | None = _option("chat-history", about="keep this many newest messages.", default=None, gt=0)
    max_chars: int | None = _option("chat-history", about="keep this many newest characters.", default=None, gt=0)


class Item(Node):
    tolerant = True
    kind: Literal["block", "slot"] | None = key("Follows from content or slot.", default=None)
    id: str = key("Lets an extending preset replace the item.", default="")
    name: str = key("For people.", default="")
    enabled: bool = key("A disabled item is skipped.", default=True)
    role: Literal["system", "user", "assistant", "custom"] | None = key("Who says it.", default=None)
    content: str | None = key("A block's template.", default=None)
    slot: str | None = key("What a slot renders.", default=None, examples=list(BUILT_IN_SLOTS))
    options: dict[str, Any] = key("The slot's options.", factory=dict)
    tags: Names = key("For people.", default=())
    source: dict[str, Any] = key("For people.", factory=dict)

    settings = SlotOptions()
    """A built-in slot's `options`, validated."""


class RegexRule(Node):
    tolerant = True
    id: str = key("Unique among the rules.", min_length=1)
    name: str = key("For people.", default="")
    enabled: bool = key("A disabled rule is skipped.", default=True)
    stage: Literal["history", "compiled"] = key("The history slot's messages, or the finished request.")
    effect: Literal["outgoing", "finalize"] = key("finalize rewrites the transcript.", default="outgoing")
    frequency: Literal["turn", "request"] = key("request covers a run's own messages too.", default="turn")
    pattern: str = key("A JavaScript regular expression.", min_length=1, max_length=5000)
    flags: str = key("Any of gimsu.", default="")
    replace: str = key("With $&, $1, $<name> and $$.", default="")
    trim_strings: Names = key("Deleted from the match and its groups before use.", default=())
    targets: tuple[Literal["system", "messages"], ...] | None = key("Default: both.", default=None)
    roles: Names | None = key("Such as user or toolResult. Default: all, but assistant for finalize.", default=None)
    min_depth: int | None = key("Depth 0 is the last message.", default=None, ge=0)
    max_depth: int | None = key("Inclusive.", default=None, ge=0)
    max_messages: int | None = key("Only the newest eligible messages.", default=None, gt=0)
    max_chars: int | None = key("Only the end of each text.", default=None, gt=0)
    source: dict[str, Any] = key("For people.", factory=dict)


class Regex(Node):
    tolerant = True
    schema_version: int = key("The format of this section.", default=1)
    rules: tuple[RegexRule, ...] = key("Applied in order.", default=())


class Defaults(Node):
    tolerant = True
    synthetic_messages_visible: bool = key("The display flag of custom-role messages.", default=False)
    unresolved_macro_policy: Literal["warn", "keep", "error"] = key("Has no effect.", default="warn")


class Context(Node):
    tolerant = True
    allow_duplicate_chat_history: bool = key("Honour more than one history slot.", default=False)
    merge_consecutive_roles: bool = key("Join the preset's adjacent messages of one role.", default=False)
    merge_separator: str = key("What joins them.", default="\n\n")


class ToolChanges(Node):
    add: Names = key("Exact names of tools to turn on.", default=(), max_length=256)
    remove: Names = key("Exact names of tools to turn off. Beats any addition.", default=(), max_length=256)


class Overrides(Node):
    content: str | None = key("Replaces the capability's text.", default=None)
    append_content: str | None = key("Follows the capability's text.", default=None)
    tools: ToolChanges = key("Each list replaces the capability's.", factory=ToolChanges)


class Binding(Node):
    ref: str = key("The capability: id or scope:id.", min_length=1)
    id: str = key("Default: the capability's id.", default="")
    model_callable: bool = key("The model may enable it.", default=False)
    ask: bool = key("The model's request needs a person's yes.", default=False)
    expires: Literal["never", "run"] = key("run: it ends when the agent has finished with the prompt.", default="never")
    overrides: Overrides = key("Changes for this preset only.", factory=Overrides)


class Rule(Node):
    id: str = key("Lets an extending preset replace the rule.", default="")
    verdict: Verdict = key("Of all matching rules the strictest wins.")
    tools: Names = key("Tool name patterns.", default=(), min_length=1)
    commands: Names = key("The first words of shell commands, with flags and *.", default=(), min_length=1)
    exact: bool = key("No further word may follow one of the commands.", default=False)
    paths: Names = key("Path globs.", default=(), min_length=1)
    domains: Names = key("Hosts: example.com, *.example.org or *.", default=(), min_length=1)
    except_: Names = key(
        "The paths, else the commands or domains, else the tools, that this rule leaves alone.", default=()
    )
    access: Access | None = key("Default: both.", default=None)
    mask: bool = key("Commands in the sandbox see a copy of each file, with fakes for its secrets.", default=False)
    when: dict[str, Any] | None = key("A JSON Schema that the arguments must meet.", default=None)
    unless: dict[str, Any] | None = key("A JSON Schema that exempts the arguments.", default=None)
    reason: str = key("What the model is told.", default="")

    pasted_commands = tuple[str, ...]()
    """The entries of `commands`, as written, that hold an unusual space, an invisible character or a curly quote."""

    @property
    def excepted_tools(self) -> Names:
        return () if self.paths or self.commands or self.domains else self.except_


class SandboxLimits(Node):
    processes: int | None = key(
        "How many processes and threads commands may have in all. The default is 512 a CPU, and at least 2,048.",
        default=None,
        ge=10,
    )
    memory: str | None = key("How much memory commands may use in all, such as 2GB.", default=None)


class Sandbox(Node):
    mode: SandboxMode = key("Where no sandbox can start, required denies bash and auto asks.", default="auto")
    network: Names = key("The hosts that commands may reach: example.com or *.example.org.", default=())
    local_ports: tuple[int, ...] = key(
        "The machine's loopback ports that commands may reach.", default=(), max_length=64
    )
    publish: tuple[int, ...] = key("Ports inside that the person reaches with no question.", default=(), max_length=64)
    env: Names = key("Names whose values stay real, in the environment and in stand-ins.", default=())
    credentials: dict[str, Names] = key("For each secret's name, the hosts that get its real value.", factory=dict)
    outside: Names = key("Commands that need the person's keys, and so run unconfined.", default=())
    sign: bool | None = key("Whether git's commits and tags get the person's signature. Default: ask.", default=None)
    limits: SandboxLimits = key("Caps that keep a runaway command from taking the machine down.", factory=SandboxLimits)


class Checkpoints(Node):
    mode: Literal["required", "auto", "off"] = key(
        "Where undo cannot cover the work, required blocks writing and auto asks before a discard.", default="auto"
    )
    exclude: Names = key("Path globs that no checkpoint holds.", default=())


class Codemode(Node):
    models: bool = key("Whether scripts may call models.", default=True)


class CompactionSettings(Node):
    threshold_tokens: int | None = key("Compact when the context passes this.", default=None, gt=0)
    keep_recent_tokens: int = key("About how much stays as it is.", default=20_000, gt=0)
    method_order: tuple[Literal["handoff", "soft"], ...] = key("Tried in order.", default=("handoff", "soft"))


class RegisteredTool(Node):
    name: str = key("The tool's name.")
    source: str | dict[str, Any] | None = key("What registered it.", default=None, examples=["builtin"])
    exposure: str | None = key("direct, deferred or codemode.", default=None)


class Case(Node):
    name: str = key("Shown in reports.", default="")
    tool: str = key("The tool that is called.", min_length=1)
    input: dict[str, Any] = key("Its arguments.", factory=dict)
    capabilities: tuple[str | ToolChanges, ...] = key("Enabled first: ids, or add and remove.", default=())
    registered: tuple[RegisteredTool, ...] | None = key("Default: Pi's own tools.", default=None)
    baseline: Names = key("The tools active without Forge.", default=("read", "bash", "edit", "write"))
    sandbox: bool = key("false: judge it as if the sandbox could not start.", default=True)
    expect: Verdict | None = key("The verdict that a test wants.", default=None)


class Resource(Node):
    id: str = key("Default: the file's stem.", default="")
    name: str = key("For people.", default="", max_length=1000)
    description: str = key("Shown in lists.", default="")


class Preset(Resource):
    tolerant = True
    schema_version: int = key("The file format.", default=PRESET_VERSION)
    type: Literal["pi-forge.prompt-stack"] | None = key("Optional.", default=None)
    auto_activate: bool = key("Use this preset when none is chosen.", default=False)
    extends: str | None = key("The parent preset: id or scope:id.", default=None)
    hosts: str | Names | None = key("Refuse any other Pi. PEP 440, or alternatives.", default=None)
    mode: Mode = key("How the system text meets Pi's. With items the default is replace.", default="append")
    system: str | None = key("Shorthand for one system block.", default=None)
    items: tuple[Item, ...] = key("Blocks and slots, in order.", default=())
    parameters: dict[str, Any] = key("Values for templates.", factory=dict)
    variables: dict[str, str] = key("Version 1's name for parameters.", factory=dict)
    defaults: Defaults = key("Settings of made-up messages.", factory=Defaults)
    context: Context = key("Settings of the message list.", factory=Context)
    tools: Tools = key("Which tools may run.", factory=Tools)
    skills: Skills = key("Which skills the model may use.", factory=Skills)
    capabilities: tuple[Binding, ...] = key("The capabilities on offer.", default=(), max_length=256)
    regex: Regex = key("Rewrites of text.", factory=Regex)
    rules: tuple[Rule, ...] = key("Limits on commands, paths and arguments.", default=())
    wrappers: Names = key("Programs that only run the rest of their line.", default=())
    tool_arguments: ToolArguments = key("By tool pattern, what other tools' arguments are.", factory=dict)
    other_commands: Verdict | None = key("Default: ask if a rule allows a command, else allow.", default=None)
    sandbox: Sandbox = key("Has the kernel enforce the rules on shell commands. Default: off.", factory=Sandbox)
    checkpoints: Checkpoints = key("Lets a person undo what each call changed. Default: off.", factory=Checkpoints)
    codemode: Codemode = key("Limits on scripts.", factory=Codemode)
    compaction: CompactionSettings = key("Compaction before Pi's own threshold.", factory=CompactionSettings)
    tests: tuple[Case, ...] = key("Calls with their expected verdicts, for forge test.", default=())
    import_: dict[str, Any] = key("For people.", factory=dict)


class Capability(Resource):
    schema_version: Literal[1] = key("The file format.", default=1)
    type: Literal["pi-forge.capability"] | None = key("Optional.", default=None)
    content: str = key("Literal text for the model while it is on.", default="", max_length=MAX_CAPABILITY_TEXT)
    tools: ToolChanges = key("Tool changes while it is on.", factory=ToolChanges)


class ModelName(Node):
    provider: str = key("As Pi names it.", min_length=1)
    id: str = key("As Pi names it.", min_length=1)


class Profile(Resource):
    schema_version: Literal[1] = key("The file format.", default=1)
    type: Literal["pi-forge.agent-profile"] | None = key("Optional.", default=None)
    auto_activate: bool = key("Apply this profile when no preset is chosen.", default=False)
    model: ModelName = key("The model to switch to.")
    thinking_level: ThinkingLevel = key("The model must offer it.")
    prompt_stack: str | None = key("The preset, or null for none.")


class PolicyTools(Node):
    deny: Names = key("Tools that never run.", default=())


class Policy(Node):
    schema_version: Literal[1] = key("The file format.", default=1)
    extends: str | None = key("A policy that holds too: a path from here, or package:NAME.", default=None, min_length=1)
    tools: PolicyTools = key("Standing limits on tools.", factory=PolicyTools)
    rules: tuple[Rule, ...] = key("Standing deny and ask rules.", default=())
    wrappers: Names = key("Programs that must not hide a command from deny and ask rules.", default=())
    tool_arguments: ToolArguments = key("By tool pattern, what other tools' arguments are.", factory=dict)
    sandbox: Sandbox = key(
        "A mode that holds under every preset. Each list limits what a preset may list.", factory=Sandbox
    )
    tests: tuple[Case, ...] = key("Calls with their expected verdicts under no preset, for forge test.", default=())
