"""The form's list of skills."""

from playwright.sync_api import expect
from support import told

from forge.testing.reply import call


def test_the_list_has_pis_skills_and_a_tick_decides_what_pi_may_read(editor, pi):
    skills = {
        name: pi.write(
            pi.home / f".agents/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: d\n---\nAll of {name}"
        )
        for name in ("deploy", "tidy", "old", "release-x")
    }
    pi.write(".pi/forge/presets/parent.yaml", "skills: {allow: [deploy, old], deny: [old]}\n")
    path = pi.write(".pi/forge/presets/mine.yaml", "extends: parent\nskills:\n  deny: [release-*]\n")
    editor.start("mine")
    editor.section("Skills")
    ticks = {name: editor.edit.get_by_role("checkbox", name=name) for name in skills}
    expect(ticks["deploy"]).to_be_checked()
    for name, why in (("old", "A parent denies it."), ("release-x", "A pattern denies it.")):
        expect(ticks[name]).to_be_disabled()
        expect(ticks[name].locator("..")).to_contain_text(why)
    ticks["deploy"].click()
    expect(editor.field("Deny")).to_have_value("release-*\ndeploy")
    ticks["tidy"].click()
    expect(editor.field("Allow")).to_have_value("deploy\nold\ntidy")
    editor.save()
    assert "deny: [release-*, deploy]" in path.read_text()
    with pi.start("--preset", "mine") as client:
        for name in ("tidy", "deploy"):
            pi.turn(client, call("read", path=str(skills[name])))
            assert (f"All of {name}" in told(pi)) == (name == "tidy")


def test_without_a_pi_the_names_are_typed(editor, pi):
    path = pi.write(".pi/forge/presets/mine.yaml", "name: Mine\n")
    editor.env = editor.env | {"PATH": str(pi.home / "nothing")}
    editor.start("mine")
    editor.section("Skills")
    expect(editor.edit).to_contain_text("type their names below: There is no pi on PATH.")
    editor.field("Deny").fill("deploy")
    expect(editor.row("mine")).to_contain_text("unsaved")
    editor.save()
    assert path.read_text() == "name: Mine\nskills:\n  deny: [deploy]\n"
