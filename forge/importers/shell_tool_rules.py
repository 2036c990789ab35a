"""Holding other extensions' shell tools to the rules that were drafted for `bash`.

Once a tool is declared in `toolArguments`, the rules on commands and paths reach it by themselves. A rule that names
`bash`, or looks at the text of its `command`, needs a copy.
"""

from collections.abc import Iterator, Sequence

from forge.config.models import ToolArguments
from forge.importers.model import RuleDraft, ShellTool
from forge.policy.tool_arguments import FOLDER_ARGUMENT


def _is_followed(tool: ShellTool) -> bool:
    return FOLDER_ARGUMENT.fullmatch(tool.folder) is not None


def declarations(tools: Sequence[ShellTool]) -> ToolArguments:
    """Returns `toolArguments`. The folder counts as a read, since the source asks before working in another one."""
    declared: ToolArguments = {tool.name: {tool.command: "shell"} for tool in tools}
    for tool in tools:
        if tool.folder:
            declared[tool.name].setdefault(tool.folder, "read")
    return declared


def with_shell_tools(rules: Sequence[RuleDraft], tools: Sequence[ShellTool]) -> Iterator[RuleDraft]:
    for rule in rules:
        if tools and (rule.tools == ("bash",) or rule.lines):
            # A pattern holds for an argument that is missing, so each tool's rule must be kept from the others.
            yield rule._replace(tools=("bash",))
            yield from (rule._replace(tools=(tool.name,), line_argument=tool.command) for tool in tools)
        else:
            yield rule
    for tool in tools:
        if tool.folder and not _is_followed(tool):
            why = f"Forge cannot follow its argument {tool.folder}, so it cannot tell which files a command means."
            tool.entry.narrow(f"{why} Each call asks, also one that a path rule might have denied.")
            yield RuleDraft("ask", (tool.name,), reason=why)
