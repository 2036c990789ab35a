"""Writes stored approvals as lines of a preset, for runs in which nobody is there to be asked."""

import json
from collections.abc import Iterator, Mapping, Sequence

from forge.base.fs import Disk
from forge.base.globs import escape
from forge.base.paths import Target, descend, inside
from forge.config.layout import Layout
from forge.config.models import Rule, Sandbox
from forge.policy.approvals import Approval, hosts_in, ports_in, tools_in
from forge.policy.match.coding_rules import OTHER_FOLDERS_RULE, PRIVATE_FOLDERS_RULE
from forge.policy.private_tmp import TMP
from forge.policy.protected.other_folders import OtherFolder
from forge.policy.protected.private_rule import PrivateMatcher
from forge.policy.rulebook import Rulebook

# These are the rules as `coding` has them.
_OTHER_FOLDERS = Rule(
    id=OTHER_FOLDERS_RULE, verdict="ask", access="write", paths=("/**",), except_=("./**", f"{TMP}/**")
)
_PRIVATE_FOLDERS = Rule(id=PRIVATE_FOLDERS_RULE, verdict="ask", access="read", paths=("~/**", "~/.pi/agent/**"))


def _flow(value: object) -> str:
    """A value in YAML's flow style. What cannot be printed is escaped, so that it stays text and on one line."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)


def _command_rules(given: Sequence[Approval]) -> Iterator[str]:
    for confined, exact in ((False, False), (False, True), (True, False), (True, True)):
        if entries := [e.entry for e in given if (e.kind, e.confined, e.exact) == ("command", confined, exact)]:
            if confined:
                yield "  # Approved in the sandbox only. As a rule, this holds without one too."
            exact_key = ", exact: true" if exact else ""
            yield f"  - {{verdict: allow, commands: {_flow(entries)}{exact_key}}}"


def path_patterns(paths: Sequence[str], disk: Disk) -> list[str]:
    # The sandbox makes a missing folder for a pattern that ends in `/**`, and must not do so in the place of a file.
    is_file = {path: disk.exists(path) and not disk.is_folder(path) for path in paths}
    return [escape(path) if is_file[path] else f"{escape(path)}/**" for path in paths]


def _unusual_patterns(path: str, layout: Layout, disk: Disk) -> list[str]:
    folder = OtherFolder(path, layout, disk)
    folder.note_files(each.real for each in descend(Target(path, path), disk, skips=("node_modules", "objects")))
    return folder.unusual_patterns


def rules_by_id(rulebook: Rulebook) -> dict[str, Rule]:
    """The active preset's rules, of which `path_rules` may replace some."""
    return {each.rule.id: each.rule for each in (rulebook.preset_set.matchers if rulebook.preset_set else ())}


def _restated(rule: Rule, patterns: Sequence[str]) -> str:
    """A rule with further exceptions."""
    keys = [f"id: {rule.id}", f"verdict: {rule.verdict}"]
    if rule.access:
        keys.append(f"access: {rule.access}")
    values = {"tools": rule.tools, "paths": rule.paths, "except": list(dict.fromkeys([*rule.except_, *patterns]))}
    more = {"when": rule.when, "unless": rule.unless, "reason": rule.reason}
    keys += [f"{name}: {_flow(value)}" for name, value in (*values.items(), *more.items()) if value]
    return f"  - {{{', '.join(keys)}}}"


def _closed_among(paths: Sequence[str], rule: Rule | None, layout: Layout, disk: Disk) -> list[str]:
    if rule is None or not paths:
        return []
    closed = PrivateMatcher(rule, (), layout, disk).paths
    return [path for path in paths if closed.selects(Target(path, path))]


def path_rules(given: Sequence[Approval], layout: Layout, disk: Disk, replaced: Mapping[str, Rule]) -> Iterator[str]:
    """A path under `except` of a write rule is writable, and is shown even if it lies in the machine's /tmp."""
    written = [each.entry for each in given if each.kind == "write"]
    read = [e.entry for e in given if e.kind == "read" and not any(inside(e.entry, path) for path in written)]
    private = _closed_among(read, replaced.get(PRIVATE_FOLDERS_RULE), layout, disk)
    # The home folder and the checkouts beside the project show even where they lie in /tmp.
    read_in_tmp = [path for path in read if inside(path, TMP) and path not in private]
    if private:
        yield _restated(replaced[PRIVATE_FOLDERS_RULE], path_patterns(private, disk))
    if readable := [path for path in read if path not in (*read_in_tmp, *private)]:
        yield f"  # These can be read without a line: {_flow(readable)}"
    if written or read_in_tmp:
        yield "  # This replaces a rule of `coding`, whose other rules protect git's hooks and config there."
        yield _restated(replaced.get(OTHER_FOLDERS_RULE, _OTHER_FOLDERS), path_patterns([*written, *read_in_tmp], disk))
    if read_in_tmp:
        exceptions = f", except: {_flow(path_patterns(written, disk))}" if written else ""
        yield f"  - {{verdict: deny, access: write, paths: {_flow(path_patterns(read_in_tmp, disk))}{exceptions}}}"
    if hooks := [each for path in written for each in _unusual_patterns(path, layout, disk)]:
        yield f"  - {{verdict: deny, access: write, paths: {_flow(hooks)}, reason: It would run later.}}"


def _sandbox_keys(given: Sequence[Approval], replaced: Sandbox) -> Iterator[str]:
    published = [int(each.entry) for each in given if each.kind == "publish"]
    for name, listed, entries in (
        ("network", replaced.network, hosts_in(given)),
        ("localPorts", replaced.local_ports, ports_in(given)),
        ("publish", replaced.publish, published),
        ("env", replaced.env, [each.entry for each in given if each.kind == "env"]),
    ):
        if entries:
            yield f"  {name}: {_flow(list(dict.fromkeys([*listed, *entries])))}"
    credentials: dict[str, list[str]] = {}
    for name, _, host in (each.entry.partition(" to ") for each in given if each.kind == "credential"):
        hosts = credentials.setdefault(name, list(replaced.credentials.get(name, ())))
        if host not in hosts:
            hosts.append(host)
    if credentials:
        yield f"  credentials: {_flow(credentials)}"
    if credentials or any(each.kind == "env" for each in given):
        yield "  # With nobody to ask, `credentials` and `env` count in a preset of your own, and not in the project's."
    if any(each.kind == "sign" for each in given):
        yield "  sign: true"


def _holds_a_rule(lines: Sequence[str]) -> bool:
    return any(not line.lstrip().startswith("#") for line in lines)


def _other_keys(given: Sequence[Approval], replaced: Sandbox) -> Iterator[str]:
    if sandbox := list(_sandbox_keys(given, replaced)):
        yield from ("sandbox:", *sandbox)
    if tools := tools_in(given):
        yield from ("toolArguments:", *(f"  {_flow(tool)}: {{}}" for tool in tools))


def lines_for_active_preset(wanted: Sequence[Approval], rulebook: Rulebook) -> list[str]:
    """Return one block that allows what is wanted. Each key and rule keeps what the preset lists there."""
    rules = [*_command_rules(wanted), *path_rules(wanted, rulebook.layout, rulebook.disk, rules_by_id(rulebook))]
    others = _other_keys(wanted, rulebook.sandbox_settings.own or Sandbox())
    return ["rules:", *rules, *others] if _holds_a_rule(rules) else list(others)


def preset_lines(given: Sequence[Approval], layout: Layout) -> list[str]:
    rules = [*_command_rules(given), *path_rules(given, layout, Disk(), {PRIVATE_FOLDERS_RULE: _PRIVATE_FOLDERS})]
    return ["rules:" if _holds_a_rule(rules) else "rules: []", *rules, *_other_keys(given, Sandbox())]
