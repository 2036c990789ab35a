"""Real Pi on a branch that lacks the project's preset, and a formatter's run over what `forge init` writes."""

import json
import shlex
import shutil

import pytest
from places import NO_MKDIR, POLICY
from sandboxed import SECRET, unseen
from support import CONTROLS, command, extension, forge_cli, forge_in, outputs, preset

from forge.editing.templates import TEMPLATES
from forge.hosts.installer import npm_install
from forge.testing.reply import call


def bash(line):
    return call("bash", command=line)


def run_forge(box, *arguments):
    done = forge_cli(*arguments, cwd=box.project, env=box.env)
    assert done.returncode == 0, done.stderr
    box.hand_over()


def test_the_preset_of_forge_init_holds_on_an_older_branch(one_box):
    box = one_box
    box.git("branch", "old")
    box.write(POLICY, "extends: ../../rules.yaml")
    box.write("rules.yaml", NO_MKDIR)
    run_forge(box, "init")
    box.commit()
    box.git("switch", "old")
    box.write(".env", SECRET)
    box.hand_over()
    box.model.script += [call("read", path=".env"), bash(unseen("cat .env; touch ~/escaped made"))]
    box.model.script += [bash("mkdir denied")]
    done = box.print_mode("Go on.")
    assert not any(SECRET in text for text in box.model.requests[-1].texts("tool"))
    assert (box.project / "made").exists()
    assert not (box.project / "denied").exists()
    assert not (box.home / "escaped").exists()
    assert "`forge forget`" in done.stderr
    box.git("switch", "main")
    assert box.git("status", "--short").split() == ["??", ".env", "??", "made"]


@pytest.mark.slow
def test_copies_hold_in_every_kind_of_start_until_they_are_forgotten(pi):
    preset(pi, "autoActivate: true\nrules: [{verdict: deny, commands: [touch]}]")
    pi.write(POLICY, NO_MKDIR)
    extension(pi, CONTROLS)
    attempts = [bash("touch by-preset"), bash("mkdir by-policy")]

    def made():
        return sorted(path.name for path in pi.project.glob("by-*"))

    with pi.start() as client:
        pi.turn(client)
        shutil.rmtree(pi.project / ".pi")
        for text in ("/do-reload", "/preset reload"):
            command(pi, client, text)
            assert len(outputs(pi.turn(client, *attempts))) == 2
            assert made() == []
    with pi.start("-c") as client:
        child = bash(f"{shlex.join(pi.pi.command)} -p --no-session Go </dev/null")
        assert "`forge forget`" in outputs(pi.turn(client, child, *attempts))[0]
        assert made() == []
        assert "project:p (remembered)" in command(pi, client, "/preset list")
    pi.model.script += attempts
    assert "2 blocked" in forge_in(pi, "run", "--preset", "p", "Go on.").stderr
    assert "`forge forget`" in forge_in(pi, "doctor").stdout
    forge_in(pi, "forget")
    with pi.start() as client:
        pi.turn(client, *attempts)
    assert made() == ["by-policy", "by-preset"]


@pytest.mark.slow
def test_prettier_runs_over_the_whole_project(one_box):
    box = one_box
    prettier = shlex.quote(str(npm_install("prettier-3.6.2", {"prettier": "3.6.2"}) / "prettier/bin/prettier.cjs"))
    box.hand_over()
    box.model.script += [bash("echo 'a: b'"), call("write", path="*odd name.txt", content="")]
    box.print_mode("Go on.")
    run_forge(box, "init")
    run_forge(box, "init", "drafted", "--from", next(box.agent.rglob("*.jsonl")))
    other = box.write(box.home / "settings.json", json.dumps({"permissions": {"deny": ["Bash(curl:*)"]}}))
    run_forge(box, "import", other)
    written = {path: path.read_bytes() for path in (box.project / ".pi").rglob("*.*")}
    assert len(written) == 3
    for number, text in enumerate(text for texts in TEMPLATES.values() for text in texts.values()):
        box.write(f"templates/{number}.yaml", text)
    source = box.write("z.js", 'let a  =  "b"')
    box.hand_over()
    unusual = "--single-quote --tab-width 4 --no-bracket-spacing --print-width 40"
    lines = ["--check .pi templates", "--write .", f"{unusual} --write .", f"{unusual} --check ."]
    with box.start() as client:
        results = outputs(box.turn(client, *(bash(f"node {prettier} {each}; echo exit $?") for each in lines)))
    assert ["exit 0" in each for each in results] == [True] * 4, results
    assert source.read_text() == "let a = 'b';\n"
    assert {path: path.read_bytes() for path in written} == written


@pytest.mark.slow
def test_a_change_that_was_cut_short_is_undone_before_pi_reads_its_preset(pi):
    before, after = "autoActivate: true\nrules: [{verdict: deny, commands: [touch]}]\n", "autoActivate: true\n"
    torn = preset(pi, after)
    step = {"path": str(torn), "before": before, "after": torn.read_text(), "mode": None, "link": None}
    journal = pi.write(pi.home / ".pi/forge/unfinished-change", json.dumps({"version": 1, "steps": [step]}))
    # Only the user's own folder holds a journal. One that came with the project means nothing.
    pi.write(".pi/forge/unfinished-change", json.dumps({"version": 1, "steps": [step | {"before": None}]}))
    with pi.start() as client:
        pi.turn(client, bash("touch denied"), bash("mkdir allowed"))
    assert [(pi.project / name).exists() for name in ("denied", "allowed")] == [False, True]
    assert (torn.read_text(), journal.exists()) == (before, False)
