"""With no sandbox, `coding` asks before any command that could run what the model wrote."""

import os
import subprocess

import pytest
from support import ROOT, Workspace

from forge.analysis.cases import decide
from forge.analysis.offline import Project
from forge.config.models import Case
from forge.policy import approvals
from forge.policy.match.coding_rules import written_for_a_sandbox

LFS_HOOK = """#!/bin/sh
command -v git-lfs >/dev/null 2>&1 || { printf >&2 "\\n%s\\n\\n" "git-lfs was not found on your path."; exit 2; }
git lfs post-commit "$@"
"""
EVERYDAY = (
    "ls -la; cat a | grep -c b; sed -n 1p a; find . -name a; timeout 5 sort a",
    "mkdir -p src && cp a src/ && mv b . && echo 1 > c; rm c",
    "git status && git diff && git log -3; git branch",
    "git switch -c new && git add -A && git commit -m Done && git rebase main; git stash; git fetch",
    "node --version",
)


@pytest.fixture
def work(far_from_tmp, monkeypatch):
    work = Workspace(far_from_tmp)
    monkeypatch.setenv("HOME", str(work.home))
    monkeypatch.setenv("PATH", f"{work.project}/.venv/bin:{work.home}/shims:/usr/bin:/bin")
    monkeypatch.chdir(work.project)
    subprocess.run(["git", "init", "-q"], check=True)
    work.write(".venv/bin/activate", "")
    return work


def judged(command, preset="coding", sandbox=False):
    return decide(Project.find().open(preset), Case(tool="bash", input={"command": command}, sandbox=sandbox)).decision


def configure(key, value):
    subprocess.run(["git", "config", key, value], check=True)


def asked(*commands):
    """Those of the commands that are asked about for lack of a sandbox. The others must be allowed."""
    decisions = {command: judged(command) for command in commands}
    found = [command for command, each in decisions.items() if each.verdict != "allow"]
    for each in map(decisions.get, found):
        assert (each.verdict, each.reason.startswith("there is no sandbox")) == ("ask", True), each.reason
    return found


def test_a_copy_of_coding_asks_as_coding_does_and_a_rule_that_was_added_to_it_holds(work):
    own_rule = "rules:\n  - {verdict: allow, commands: [make test]}\n"
    text = (ROOT / "presets/coding.yaml").read_text().replace("\nrules:\n", f"\n{own_rule}")
    copy = str(work.write("copy.yaml", text))
    allowing = [each.rule for each in Project.find().open(copy).rulebook.owners if each.rule.verdict == "allow"]
    assert written_for_a_sandbox(allowing) == allowing[1:]
    lines = ("npm test", "cargo --version", "ls", "make test")
    assert [judged(line, copy, False).verdict for line in lines] == ["ask", "ask", "allow", "allow"]


def test_every_test_and_build_command_asks_and_can_be_always_allowed(work):
    gate = Project.find().open("coding")
    rules = [each.rule for each in gate.rulebook.owners if each.rule.id in ("tests-and-builds", "build-targets")]
    commands = [command.replace("*", "") for rule in rules for command in rule.commands]
    assert len(rules) == 2
    for command in (*commands, "cargo --version"):
        decision = decide(gate, Case(tool="bash", input={"command": command}, sandbox=False)).decision
        assert (decision.verdict, "there is no sandbox" in decision.reason) == ("ask", True), command
        given = [approvals.wanted_for(cause, str(work.project), confined=False) for cause in decision.causes]
        assert all(approvals.lifts(given, each, str(work.project), confined=False) for each in decision.causes), command
        assert decide(gate, Case(tool="bash", input={"command": command})).decision.verdict == "allow"


def test_reading_file_changes_and_local_git_need_no_question(work):
    work.write(".git/hooks/post-commit", LFS_HOOK)
    work.write(".git/hooks/commit-msg", '#!/bin/sh\ngrep -q Signed-off-by "$1" || exit 1\n')
    work.write(".git/hooks/pre-push", "#!/bin/sh\nnpm test\n")
    configure("filter.lfs.process", "git-lfs filter-process")
    configure("core.editor", "code --wait")
    assert asked(*EVERYDAY) == []


def test_an_option_that_starts_a_program_asks(work):
    for command in (
        *("sed '1e ./x' a", "sed 's/a/b/e' a", "sed -f x a", "find . -exec ./x {} +", "find . -exec npm test ';'"),
        *("fd -x ./x", "rg --pre ./x a", "sort --compress-program=./x a", "sort --compress-prog ./x a", "./ls"),
        *("git rebase --exec ./x main", "git rebase -x./x main", "git cherry-pick --strategy=x a", "PATH=. ls"),
        *("git -c core.fsmonitor=./x status", "git grep -O./x a", "env npm test", "sh -c 'make test'"),
    ):
        assert judged(command).verdict == "ask", command


def test_a_program_that_the_model_can_change_or_choose_asks(work):
    for name in ("tree", "timeout", "python", "gzip"):
        work.write(f".venv/bin/{name}", "")
    work.write(work.home / "shims/node", "")
    risky = ["tree", "timeout 5 ls", "python --version", "node --version", "rg -z a", "cp a .venv/bin/ls && ls"]
    work.write("prepared/.venv/bin/ls", "")
    risky += ["mv a .venv/bin/cat; cat a", "cp -r prepared/.venv . && ls", "cp -r prepared/. . && ls"]
    assert asked(*risky, "ls", "rg a", "cp a .venv/bin/ls") == risky
    (cause,) = judged("python --version").causes
    assert approvals.wanted_for(cause, str(work.project), confined=False).entry == "python --version"


@pytest.mark.parametrize(
    "hook", ["#!/bin/sh\nnpm test\n", '#!/usr/bin/env bash\nexec pre-commit "$@"\n', "#!/usr/bin/python3\ntrue\n"]
)
def test_a_hook_of_the_persons_that_may_run_the_project_asks(work, hook):
    work.write(".git/hooks/pre-commit", hook)
    assert asked("git commit -m a", "git status", "git add -A", "git switch main") == ["git commit -m a"]
    assert judged("git commit -m a", sandbox=True).verdict == "allow"


def test_a_hook_in_the_project_asks_whatever_it_holds(work):
    work.write("tools/pre-commit", "#!/bin/sh\ntrue\n")
    os.symlink("../../tools/pre-commit", ".git/hooks/post-checkout")
    assert asked("git switch main", "git commit -m a") == ["git switch main"]
    configure("core.hooksPath", "tools")
    risky = ["git commit -m a", "git stash pop", "cp a tools/post-index-change; git status"]
    assert asked(*risky, "git status", "git add -A", "git log", "git stash list", "git fetch") == risky


@pytest.mark.parametrize(
    ("key", "value", "command"),
    [
        ("filter.strip.clean", "python tools/strip.py", "git add -A"),
        ("diff.doc.textconv", "./tools/text", "git diff"),
        ("merge.lock.driver", "npx merge-lock %A", "git merge main"),
        ("filter.strip.smudge", "./tools/fill", "git cat-file --filters HEAD:a"),
        ("core.fsmonitor", "tools/watch", "git status"),
        ("core.sshCommand", "./ssh", "git fetch"),
        ("include.path", "../shared.gitconfig", "git status"),
    ],
)
def test_a_setting_that_leads_into_the_project_asks(work, key, value, command):
    work.write("shared.gitconfig", "[core]\n\tfsmonitor = touch ran\n")
    assert asked(command) == []
    configure(key, value)
    assert asked(command) == [command]


def test_a_repository_or_a_rebase_that_the_model_prepared_asks(work):
    work.write("made/HEAD", "ref: refs/heads/main\n")
    work.write("src/a", "")
    work.write(".git/rebase-merge/git-rebase-todo", "pick 1234567 One\n")
    risky = ["git -C made log", "cp made/HEAD src/HEAD; cd src; git log", "mv made new && git -C new log"]
    assert asked(*risky, "git -C src log", "git rebase --continue") == risky
    work.write(".git/rebase-merge/git-rebase-todo", "exec ./x\n")
    assert asked("git rebase --continue", "git rebase --abort") == ["git rebase --continue"]


@pytest.mark.parametrize(
    ("keys", "without", "live"),
    [
        ("sandbox: {mode: off}", "ask ask ask", "ask ask ask"),
        ("rules: [{verdict: allow, commands: [npm test]}]", "allow ask ask", "allow allow allow"),
        ("rules: [{id: tests-and-builds, verdict: allow, commands: [npm test]}]", "allow ask ask", "allow allow allow"),
        ("rules: [{id: build-targets, verdict: deny, commands: [make]}]", "ask deny ask", "allow deny allow"),
        ("otherCommands: allow", "allow allow allow", "allow allow allow"),
        ("otherCommands: deny", "ask ask deny", "allow allow deny"),
    ],
)
def test_a_users_own_keys_hold(work, keys, without, live):
    preset = str(work.write("own.yaml", f"extends: coding\n{keys}\n"))
    for sandbox, expected in ((False, without), (True, live)):
        verdicts = [judged(command, preset, sandbox).verdict for command in ("npm test", "make test", "./deploy")]
        assert verdicts == expected.split()
