"""What the editor says of the whole project, held against what Pi then does."""

from playwright.sync_api import expect
from support import preset, told

from forge.testing.reply import Reply, call

DENIES = "rules: [{verdict: deny, commands: [deploy], reason: Not from here.}]\n"
TESTS = "tests: [{tool: bash, input: {command: deploy}, expect: deny}]\n"
AUTOMATIC = "autoActivate: true\n"
PROFILE = "autoActivate: true\nmodel: {provider: scripted, id: main}\nthinkingLevel: '%s'\npromptStack: a\n"


def test_the_first_page_says_what_pi_then_does(editor, pi):
    def pi_stops_with(reason):
        expect(main).to_contain_text("Pi stops here", timeout=60_000)
        expect(main).to_contain_text(reason, timeout=60_000)
        done = pi.print_mode("--approve", "Go on.")
        assert (reason in done.stderr, pi.model.requests) == (True, [])

    preset(pi, AUTOMATIC + DENIES, "a")
    second = preset(pi, AUTOMATIC, "b")
    main = editor.start().get_by_role("main")
    pi_stops_with("has autoActivate too")
    second.unlink()
    preset(pi, DENIES, "a")
    profile = pi.write(".pi/forge/agent-profiles/deep.yaml", PROFILE % "xhigh")
    reason = "scripted/main does not offer the thinking level xhigh"
    pi_stops_with(reason)
    editor.press(".pi/forge/agent-profiles/deep.yaml:3")
    expect(editor.problems).to_contain_text(reason)
    editor.retype(PROFILE % "off")
    expect(editor.problems).to_have_text("No problems.")
    editor.save()
    assert profile.read_text() == PROFILE % "off"
    editor.page.go_back()
    expect(main).to_contain_text("Pi starts here under project:a, with the profile project:deep")
    with pi.start("--approve") as client:
        pi.turn(client, call("bash", command="deploy"), Reply("Done."))
    assert "Not from here." in told(pi)


def test_the_panes_and_the_review_cover_the_whole_project(editor, pi):
    base = preset(pi, DENIES, "base")
    preset(pi, "extends: base\n" + TESTS, "child")
    preset(pi, "extends: coding\ntools: {deny: [bash, edit, write]}\n", "bare")
    editor.start("bare")
    expect(editor.problems).to_have_text("No problems.")
    editor.retype("extends: coding\nsandbox: {mode: off}\nsistem: x\n")
    expect(editor.problems).to_contain_text("sistem")
    editor.retype("extends: coding\nsandbox: {mode: off}\n")
    expect(editor.problems).to_have_text("No problems.")
    editor.retype((base.parent / "bare.yaml").read_text())
    editor.open("base")
    for text, said in (
        ("id: other\n" + DENIES, "there is no preset 'base'"),
        ("name: Base\n", "A test fails in project:child"),
        ("id: coding\n", "project:bare gets project:coding as its parent, not builtin:coding"),
    ):
        editor.retype(text)
        expect(editor.problems).to_contain_text(said)
    editor.press("Save")
    expect(editor.dialog).to_contain_text("child.yaml:1: there is no preset 'base'")
    expect(editor.dialog.get_by_role("group", name="Wider").filter(has_text="project:bare")).to_contain_text(".env")
    editor.confirm("Cancel")
    assert base.read_text() == DENIES
    editor.retype(DENIES)
    pi.write(".pi/forge/policy.yaml", DENIES + TESTS)
    (base.parent / "latin.yaml").write_bytes(b"name: caf\xe9\n")
    editor.open("policy.yaml")
    expect(editor.problems).to_contain_text("latin.yaml:1Without --preset, Pi stops here: the file is not UTF-8")
    editor.pane("Tests")
    expect(editor.results).to_contain_text("1 passed, 0 failed")
    editor.retype(TESTS)
    expect(editor.results).to_contain_text("It expects deny and gets allow")


def test_the_preview_follows_a_context_file_and_does_not_blame_the_edit(editor, pi):
    items = "[{role: system, content: Idle., enabled: false}, {role: system, content: Old words.}]"
    path = preset(pi, f"mode: append\nitems: {items}\n")
    pi.write("AGENTS.md", "First advice.")
    editor.start("p")
    editor.pane("Preview")
    expect(editor.results).to_contain_text("First advice.", timeout=60_000)
    expect(editor.results).to_contain_text("item 2 (system)")
    pi.write("AGENTS.md", "Second advice.")
    expect(editor.results).to_contain_text("Second advice.", timeout=60_000)
    editor.retype(path.read_text().replace("Old", "New"))
    expect(editor.results.locator(".diff .added")).to_have_text(["+New words."], timeout=60_000)
