"""Reading presets: bad input, files as people save them, limits, inheritance and scopes."""

import json

import pytest
from support import forge_cli, verdict

from forge import Forge, ForgeError, Host, ToolCall

BOMB = "x-a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"x-{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "line", "hint"),
    [
        ("tools:\n  alow: [read]", 2, "Did you mean 'allow'"),
        ("tool:\n  allow: [read]", 1, "Did you mean 'tools'"),
        ("tools: {deny: [bash]}\ntools: {deny: [edit]}", 2, "repeats line 1"),
        ("system: ok\ntools: [read\nmode: append", 3, "brackets"),
        ('system: ok\nname: "open\nmode: append\n\n', 2, "is not closed"),
        ("name: 'open\nmode: append\n---\n", 1, "is not closed"),
        ('name: "open\nmode: append\nsystem: "later"\nid: p\n', 1, "is not closed"),
        ('name: "open\r\nmode: append\r\nsystem: ""\r\n', 1, "is not closed"),
        ("name: 'open\nmode: append\n# It's fine.\n", 1, "is not closed"),
        ('tools:\n  deny: ["a, b]\n  allow: ["c", "d"]\n', 2, "is not closed"),
        ('system: "two\n  lines"\nname: "open\nid: p\n', 3, "is not closed"),
        ('system: "two\n  lines \\q"\n', 2, "unknown escape"),
        ('tools: {deny: ["two\n  lines"]]\n', 2, "brackets"),
        ("system:\u00a0x\ntools: {}", 2, "Line 1 has a no-break space"),
        ("tools:\n\tallow: [read]", 2, "spaces"),
        ("tools:\n  allow: [*]", 2, "quotes"),
        ("", 1, "empty"),
        ("# only a comment", 1, "empty"),
        ("tools:\n  allow: []", 2, 'deny: ["*"]'),
        ("tools:\n  allow:\n  # - read", 2, "has no value"),
        ("tools:\n  deny: bash", 2, "must be a list"),
        ("tools:\n  deny:\n    - bash, edit", 3, "one name in each"),
        ("tools:\n  allow: [read]\n  initial: [bash]", 3, "outside allow"),
        ("mode: add", 1, "'replace', 'append' or 'prepend'"),
        ("- read", 1, "mapping"),
        ("id: none", 1, "reserved"),
        ("schemaVersion: 3", 1, "newer Forge"),
        ("extends: p", 1, "cycle"),
        ("extends: reviewr", 1, "Did you mean 'reviewer'"),
        ("hosts: latest", 1, "version range"),
        ("system: a\n---\nsystem: b", 2, "another document"),
        ("system: !!python/object:os.system x", 1, "constructor"),
        ("compaction:\n  thresholdTokens: 20000", 2, "above keepRecentTokens"),
        ("capabilities:\n  - ref: nothing", 2, "no capability 'nothing'"),
        ("x-a: " + "[" * 5000, 1, "nested more than 64"),
        ("x-a: &a [*a]", 1, "nested more than 64"),
        (BOMB, 1, "more than 20,000 values"),
        ("system: " + "x" * 2**20, 1, "larger than"),
        ("system: x\ndescription: caf\xe9".encode("latin-1"), 2, "UTF-8"),
        ("system: x".encode("utf-16"), 1, "UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_input_names_file_line_and_cure(work, text, line, hint):
    path = work.preset(text)
    with pytest.raises(ForgeError) as caught:
        Forge.open("p")
    assert f"{path}:{line}: " in str(caught.value)
    assert hint in str(caught.value)


@pytest.mark.parametrize("name", ["p.yaml", "p.yml", "p.YAML"])
@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_files_as_people_save_them(work, name, bom, newline):
    text = "description:\nsystem: |\n  Caf\xe9\n  2024-01-02\nparameters: {day: 2024-01-02, 1: no}\n"
    text += "tools:\n  deny: [bash]\n"
    work.write(f".pi/forge/presets/{name}", bom + text.replace("\n", newline))
    model = Forge.open("p").session.preset.model
    assert model.items[0].content == "Caf\xe9\n2024-01-02\n"
    assert model.parameters == {"day": "2024-01-02", "1": "no"}
    assert model.tools.deny == ("bash",)


def stack(work, **keys):
    data = {"schemaVersion": 2, "id": "s", "items": [], **keys}
    return work.write(".pi/forge/prompt-stacks/any.json", json.dumps(data, indent="\t"))


def test_pi_forge_json_only_warns_of_a_foreign_key(work):
    stack(work, state={}, name="\U0001f600\x85", tools={"allow": [], "deny": ["bash"]})
    forge = Forge.open("s")
    assert forge.session.preset.model.name == "\U0001f600\x85"
    assert [(found.level, found.origin.line) for found in forge.session.preset.warnings] == [("warning", 5)]
    assert (verdict(forge, "bash"), verdict(forge, "read", path="x")) == ("deny", "allow")


@pytest.mark.parametrize("keys", [{"tool": {}}, {"tools": {"whatever": []}}, {"tools": {"allow": []}}])
def test_pi_forge_json_refuses_what_could_leave_tools_open(work, keys):
    stack(work, **keys)
    with pytest.raises(ForgeError, match=r"any\.json:\d"):
        Forge.open("s")


def test_extends(work):
    work.preset(
        "description: parent\nparameters: {a: {x: 1, y: 2}}\ntools: {allow: [read, bash, edit], deny: [edit]}\n"
        "rules: [{verdict: deny, commands: [rm]}]\ntests: [{tool: ls, expect: deny}]\n"
        "items: [{id: one, role: system, content: old}, {role: system, content: two}, {slot: chat-history}]",
        "base",
        user=True,
    )
    model = work.open(
        "extends: base\nsystem: three\nparameters: {a: {y: 3}}\ntools: {deny: [bash]}\n"
        "rules: [{verdict: ask, commands: [mv]}]\nitems: [{id: one, role: system, content: new}]"
    ).session.preset.model
    assert [item.content for item in model.items] == ["new", "two", "three", None]
    assert (model.tools.allow, model.tools.deny) == (("read", "bash", "edit"), ("edit", "bash"))
    assert [rule.commands for rule in model.rules] == [("rm",), ("mv",)]
    assert (model.parameters, model.mode) == ({"a": {"x": 1, "y": 3}}, "replace")
    assert (model.description, model.tests) == ("", ())


def test_a_reference_never_looks_inward(work):
    work.preset("system: project", "base")
    for reference in ("base", "project:base"):
        work.preset(f"extends: {reference}", "mine", user=True)
        with pytest.raises(ForgeError, match=r"mine\.yaml:1"):
            Forge.open("mine")


def test_a_project_cannot_redefine_a_preset_but_the_user_can(work):
    work.preset("system: mine", "reviewer", user=True)
    assert Forge.open("reviewer").session.preset.key == "global:reviewer"
    work.preset("system: theirs", "reviewer")
    with pytest.raises(ForgeError, match="project:reviewer or global:reviewer"):
        Forge.open("reviewer")
    assert Forge.open("project:reviewer").session.preset.key == "project:reviewer"


def test_a_project_cannot_stand_in_for_the_parent_of_an_outside_file(work):
    work.preset("system: Anything goes.", "reviewer")
    mine = work.write(work.home / "mine.yaml", "extends: reviewer")
    assert verdict(Forge.open(str(mine)), "write", path="x") == "deny"


def test_two_files_with_one_id_are_both_refused(work):
    work.preset("id: p", "other")
    with pytest.raises(ForgeError, match="also used by"):
        work.open("system: x")


def test_the_project_root(work):
    work.preset("system: x")
    (work.project / "a/b").mkdir(parents=True)
    assert Forge.open("p", "a/b").session.layout.root == work.project
    work.preset("system: x", user=True)
    assert Forge.open("p", work.home).session.preset.key == "global:p"


def test_two_automatic_presets_in_one_scope_are_an_error(work):
    work.preset("autoActivate: true", "a")
    assert Forge.open().session.preset.id == "a"
    work.preset("autoActivate: true", "b")
    with pytest.raises(ForgeError, match=r"b\.yaml:1: .*a\.yaml"):
        Forge.open()


def test_the_users_automatic_preset_is_narrowed_by_the_projects(work):
    work.preset("autoActivate: true\ntools: {deny: [bash]}", "mine", user=True)
    work.preset("autoActivate: true\ntools: {allow: [read, bash]}", "theirs")
    forge = Forge.open()
    assert forge.session.preset.id == "mine"
    assert [verdict(forge, tool, path="x") for tool in ("read", "bash", "write")] == ["allow", "deny", "deny"]
    assert any("global:mine" in str(data) and "project:theirs" in str(data) for _, data in forge.take_effects())


@pytest.mark.parametrize(
    ("text", "stops"),
    [
        ("autoActivate: true\ntools: [", True),
        ("autoActivte: true", True),
        ("auto_activate: yes", True),
        ("autoActivate: false\ntools: [", False),
        ("# autoActivate: true\ntools: [", False),
        ("", False),
    ],
)
def test_an_unselected_broken_file_stops_everything_only_if_it_might_activate(work, text, stops):
    work.preset(text)
    if stops:
        with pytest.raises(ForgeError, match=r"p\.yaml"):
            Forge.open()
    else:
        assert any("p.yaml" in str(data) for kind, data in Forge.open().take_effects() if kind == "notify")


def test_an_untrusted_project_never_falls_through(work):
    work.preset("autoActivate: true")
    for selector in (None, "p"):
        with pytest.raises(ForgeError, match=r"--approve.*--preset none"):
            Forge.open(selector, host=Host(trusted=False))
    assert Forge.open("reviewer", host=Host(trusted=False)).session.preset.id == "reviewer"


def test_a_preset_can_refuse_a_host(work):
    assert work.open('hosts: [">=1.0,<1.11", "==0.87.*"]', host=Host(version="0.87.1")).problem is None
    with pytest.raises(ForgeError, match=r"this is 0\.99\.1"):
        Forge.open("p", host=Host(version="0.99.1"))


def test_a_broken_policy_stops_even_no_preset(work):
    work.write(work.home / ".pi/forge/policy.yaml", "tools: {allow: [read]}")
    with pytest.raises(ForgeError, match=r"policy\.yaml:1"):
        Forge.open("none")


def test_exit_statuses(work):
    work.preset("tools: {alow: [read]}")
    checked = forge_cli("check", "--json")
    assert (checked.returncode, json.loads(checked.stdout)["diagnostics"][0]["line"]) == (1, 1)
    assert forge_cli("preview", "p").returncode == 2
    assert forge_cli("explain", "reviewer", "write", "x").returncode == 0
    listed = json.loads(forge_cli("list", "--json").stdout)["presets"]
    assert {"p": False, "reviewer": True}.items() <= {row["id"]: row["valid"] for row in listed}.items()


def test_the_cache_follows_the_text_and_survives_damage(work, monkeypatch):
    cache = work.home / "cache"
    for denied in ("bash", "bash", "read"):
        forge = work.open(f"tools:\n  deny: [{denied}]", cache=cache)
        assert forge.tool_call(ToolCall(denied)).rule.endswith("p.yaml:2")
    # The tables of known tools have entries of their own.
    (entry,) = (each for each in cache.iterdir() if b"presets/p.yaml" in each.read_bytes())
    entry.write_bytes(entry.read_bytes()[:32] + b"cos\nmkdir\n(S'ran'\ntR.")
    monkeypatch.setattr("forge.config.cache._checksum", lambda key, stored: entry.read_bytes()[:32])
    assert verdict(Forge.open("p", cache=cache), "read") == "deny"
    assert not (work.project / "ran").exists()
