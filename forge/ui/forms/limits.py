"""The form's sections on what the agent may do: rules, the sandbox, checkpoints and tests."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from nicegui import ui

from forge.analysis.editor.overview import frees_other_commands
from forge.analysis.editor.trial import main_argument, retargeted
from forge.config.library import POLICIES
from forge.config.models import Case, Checkpoints, Policy, Preset, Rule, Sandbox, SandboxLimits
from forge.config.node import Node, key
from forge.config.parse.syntax import Location
from forge.editing.splice import Source
from forge.ui import widgets
from forge.ui.forms.cards import Cards, Listing
from forge.ui.forms.fields import Field, many, more
from forge.ui.forms.form import Form
from forge.ui.widgets import box

_SELECTORS = {
    "commands": "A command's first words, as in git push.",
    "paths": "Globs, as in **/.env or ~/.ssh/**.",
    "domains": "Hosts, as in example.com or *.example.org.",
    "tools": "Names, in which * matches any text.",
}
_CHECKPOINT_MODES = {"off": "None", "auto": "On, and ask where work is not covered", "required": "On, else no writing"}
_MODES = {"off": "No sandbox", "auto": "Sandbox where one can start, else ask", "required": "Sandbox, else no commands"}
_SANDBOX_LISTS = {
    "network": "Hosts",
    "outside": "Commands that run outside",
    "local_ports": "Ports of this machine",
    "publish": "Published ports",
    "env": "Values to keep real",
    "credentials": "Credentials",
}
# The models describe what a sandbox key grants in a preset. In a policy it grants nothing, and only limits the preset.
_CEILINGS = {
    "mode": "The stricter of this and the preset's holds. Where no sandbox can start, required denies bash.",
    "network": "The only hosts that a preset or a person may open to commands.",
    "outside": "The only commands that a preset may have run unconfined.",
    "local_ports": "The only loopback ports that a preset or a person may open to commands.",
    "publish": "The only ports that a preset or a person may publish.",
    "env": "The only names whose values a preset may keep real.",
    "credentials": "The only secrets that a preset may hand out, each with the hosts that may get it.",
    "sign": "False forbids signing under every preset. True has no effect in a policy.",
    "processes": "The lower of this and the preset's limit holds.",
    "memory": "The lower of this and the preset's limit holds. Write it as in 2GB.",
}
_FREED = (
    "With no allow rule left, commands that no rule names now run without a question. "
    "To go on asking, choose ask for them below."
)


class _Arguments(Node):
    command: str = key("The shell line.")
    path: str = key("The file or folder.")


def _words(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _rule_title(rule: Mapping[str, Any]) -> tuple[str, str]:
    parts = [rule.get("id"), rule.get("access"), rule.get("mask") is True and "masked"]
    parts += [_words(rule[name]) for name in _SELECTORS if name in rule]
    if "except" in rule:
        parts.append(f"except {_words(rule['except'])}")
    parts += [f"{name} …" for name in ("when", "unless") if name in rule]
    return str(rule.get("verdict", "?")), " · ".join(map(str, filter(None, parts))) or "every call"


def _rule(form: Form, at: Location) -> None:
    verdicts = ("ask", "deny") if form.file.kind is POLICIES else None
    Field(form, Rule, "verdict", at, choices=verdicts)
    used = [name for name in _SELECTORS if form.get((*at, name)) is not None] or ["commands"]
    for name in used:
        Field(form, Rule, name, at, about=_SELECTORS[name])
    if "paths" in used:
        Field(form, Rule, "access", at, about="Left alone, it covers reading and writing.")
        Field(form, Rule, "mask", at, "Show commands a stand-in")
    many(form, Rule, at, {"except_": "", "reason": ""})
    unused = [name for name in _SELECTORS if name not in used]
    if "paths" in unused:
        unused += ["access", "mask"]
    more(form, Rule, at, (*unused, "exact", "when", "unless", "id"))


_RULES = Listing(
    ("rules",),
    "rule",
    _rule_title,
    _rule,
    {
        "Command rule": {"verdict": "ask", "commands": ["git push"]},
        "Path rule": {"verdict": "deny", "paths": ["**/.env"]},
        "Domain rule": {"verdict": "deny", "domains": ["example.com"]},
        "Tool rule": {"verdict": "ask", "tools": ["mcp__*"]},
    },
    "No rules of its own. A rule denies, asks about or allows some commands, paths, hosts or arguments.",
    inline=True,
)


def rules_section(form: Form) -> None:
    widgets.hint("Every rule that matches counts, in any order, and the strictest wins.")
    Cards(form, _RULES)
    if form.file.kind is not POLICIES:
        form.file.follow(
            box().props("role=status"),
            partial(frees_other_commands, path=form.file.path),
            lambda is_freed: is_freed and widgets.text(_FREED, "notice wary"),
            failed=lambda _: None,
            pause=0.5,
        )
        about = "Default: allow in a sandbox. Without one, ask if a rule allows a command, else allow."
        Field(form, Preset, "other_commands", label="Commands that no rule names", about=about)
    more(form, Policy if form.file.kind is POLICIES else Preset, (), ("wrappers", "tool_arguments"))


def _mode(form: Form, key: str, modes: dict[str, str], label: str) -> bool:
    """Draw the choice of mode for the sandbox or the checkpoints, and return whether they are on.

    The key without a mode means auto, and no such key means off, so there is no single default to offer.
    """
    at = (key, "mode")
    mode = form.effective(at) or ("off" if form.effective(at[:1]) is None else "auto")

    def choose(wanted: str, source: Source) -> Source:
        keys = list(own) if isinstance(own := source.get(at[:1]), dict) else []
        is_bare = wanted == "off" and at[:1] not in form.inherited and keys == ["mode"]
        return source.remove(at[:1]) if is_bare else source.put(at, wanted)

    select = widgets.field(ui.select(modes | {str(mode): modes.get(str(mode), "?")}, label=label, value=str(mode)))
    select.on_value_change(lambda event: widgets.guarded(partial(form.reshape, partial(choose, event.value), at))())
    form.focusable(select.props("readonly" if form.is_locked else ""), at)
    if form.get(at) is None and at[:1] in form.inherited:
        with box("line"):
            widgets.chip(f"inherited from {form.inherited[at[:1]].source}", "inherited")
    form.note(at)
    return bool(mode != "off")


def checkpoints_section(form: Form) -> None:
    widgets.hint("With a checkpoint around each call, `forge undo` can take back what the agent changed.")
    if _mode(form, "checkpoints", _CHECKPOINT_MODES, "Checkpoints"):
        many(form, Checkpoints, ("checkpoints",), {"exclude": "Paths to leave out"})


def sandbox_section(form: Form) -> None:
    at, is_policy = ("sandbox",), form.file.kind is POLICIES
    if is_policy:
        widgets.hint("A mode applies under every preset. A list that is set limits the preset's, even if empty.")
        Field(form, Sandbox, "mode", at, about=_CEILINGS["mode"], unset="(left to the preset)")
    else:
        widgets.hint("In a sandbox the kernel holds commands to the path rules, so far fewer of them need a question.")
        if not _mode(form, "sandbox", _MODES, "Mode"):
            return
    hints = _CEILINGS if is_policy else {}
    for name, label in _SANDBOX_LISTS.items():
        Field(form, Sandbox, name, at, label, hints.get(name))
    choices, unset = ((False,), "(left to the preset)") if is_policy else ((True, False), "(ask)")
    Field(form, Sandbox, "sign", at, "Sign commits and tags", hints.get("sign"), choices=choices, unset=unset)
    with box("pair"):
        for name, label in {"processes": "Most processes", "memory": "Most memory"}.items():
            Field(form, SandboxLimits, name, (*at, "limits"), label, hints.get(name))


def _test_title(case: Mapping[str, Any]) -> tuple[str, str]:
    given = case.get("input") or {}
    main = given.get(main_argument(str(case.get("tool")))) if isinstance(given, dict) else None
    call = f"{case.get('tool')} {main or json.dumps(given, ensure_ascii=False)}"
    return str(case.get("expect", "?")), str(case.get("name") or call)


def _test(form: Form, at: Location) -> None:
    with box("pair"):
        inventory = form.file.store.pi.inventory
        tidy = partial(retargeted, at, inventory)
        Field(form, Case, "tool", at, choices=list(inventory.tools), reshapes=True, tidy=tidy)
        Field(form, Case, "expect", at, "Expected verdict", "")
    name, given = main_argument(str(form.get((*at, "tool")))), form.get((*at, "input"), {})
    with box("stack mono"):
        if name and isinstance(given, dict) and set(given) <= {name}:
            Field(form, _Arguments, name, (*at, "input"))
        else:
            Field(form, Case, "input", at, "Arguments")
    more(form, Case, at, ("name", "capabilities", "sandbox", "registered", "baseline"))


_TESTS = Listing(
    ("tests",),
    "test",
    _test_title,
    _test,
    {"Add a test": {"tool": "bash", "input": {"command": "git status"}, "expect": "allow"}},
    "No tests yet. A test is a call and the verdict that it must get. Tests are not inherited.",
    inline=True,
)


def tests_section(form: Form) -> None:
    Cards(form, _TESTS)
