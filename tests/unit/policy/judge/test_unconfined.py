"""Git's settings decide what is protected and whether `git fetch` leaves the sandbox unasked, wherever they are."""

import os
import subprocess

import pytest
from support import Workspace, forge_cli

from forge.analysis.cases import decide
from forge.analysis.offline import Project
from forge.config.models import Case

HOOKS_IN_PROJECT = "[core]\n\thooksPath = .githooks\n"
UNPROTECTED = """
sandbox: {outside: [git fetch]}
rules: [{verdict: allow, commands: [git fetch]}]
"""


@pytest.fixture
def work(far_from_tmp, monkeypatch):
    work = Workspace(far_from_tmp)
    monkeypatch.setenv("HOME", str(work.home))
    monkeypatch.chdir(work.project)
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "remote", "add", "origin", "https://example.com/app.git"], check=True)
    return work


def fetching(command="git fetch", preset="coding"):
    return decide(Project.find().open(preset), Case(tool="bash", input={"command": command})).decision


def writing(path):
    return decide(Project.find().open("coding"), Case(tool="write", input={"path": str(path)})).decision.verdict


def point_at(monkeypatch, variable, file):
    """`file` is named `git/config`, so that it suits each of the variables."""
    monkeypatch.setenv(variable, str(file.parent.parent if variable == "XDG_CONFIG_HOME" else file))


def assert_hooks_are_followed():
    assert subprocess.check_output(["git", "rev-parse", "--git-path", "hooks"], text=True) == ".githooks\n"
    decision = fetching()
    assert (writing(".githooks/reference-transaction"), decision.verdict) == ("deny", "allow")
    assert decision.placement.without_hooks


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ls; git --no-pager -c a.b=c switch -c new", [(".", "switch", "-c", "new")]),
        ("cd sub && git add $X; git -C .. status", [("sub", "add", None), (".", "status")]),
        ("nice bash -c 'for b in x y; do git merge $b; done'", [(".", "merge", "x"), (".", "merge", "y")]),
        ("cd $X && git stash", [(None, "stash")]),
        ("test -e a && cd sub; git stash", [(None, "stash")]),
    ],
)
def test_a_confined_line_lists_its_git_commands(work, line, expected):
    work.write("sub/file", "")
    found = fetching(line).placement.git_commands
    assert [(folder and os.path.relpath(folder), *words) for folder, words in found] == expected


each_variable = pytest.mark.parametrize("variable", ["XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"])


@each_variable
def test_a_hooks_folder_that_a_moved_file_names(work, monkeypatch, variable):
    file = work.write(work.home / "moved/git/config", HOOKS_IN_PROJECT)
    # Git does not use the folder yet, so only the rule on files that run later covers it.
    before = fetching()
    assert (writing(".githooks/reference-transaction"), before.verdict) == ("ask", "allow")
    assert not before.placement.without_hooks
    point_at(monkeypatch, variable, file)
    assert_hooks_are_followed()


@pytest.mark.parametrize(
    "variables",
    [
        {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": ".githooks"},
        {"GIT_CONFIG_PARAMETERS": "'core.hooksPath'='.githooks'"},
    ],
)
def test_a_hooks_folder_that_a_variable_names(work, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert_hooks_are_followed()


@each_variable
@pytest.mark.parametrize("in_repository", [True, False])
def test_a_config_file_in_the_project_is_protected(work, monkeypatch, variable, in_repository):
    if not in_repository:
        (work.project / ".git").rename(work.home / "away")
    file = work.write("settings/git/config", "")
    point_at(monkeypatch, variable, file)
    assert (writing(file), writing("settings/git/notes"), fetching().verdict) == ("deny", "allow", "allow")
    work.preset(UNPROTECTED)
    assert "config or hooks are not protected" in fetching(preset="p").reason


def test_a_remote_counts_only_if_git_reads_its_file(work, monkeypatch):
    work.write(work.home / ".gitconfig", '[remote "mirror"]\n\turl = https://example.com/mirror.git\n')
    assert fetching("git fetch mirror").verdict == "allow"
    # Git now takes `mirror` for a folder, which the model could make.
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    assert "is not one of this repository's remotes" in fetching("git fetch mirror").reason


def test_settings_that_cannot_all_be_found_ask(work, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "relative.gitconfig")
    decision = fetching()
    assert (decision.verdict, "cannot find all of git's settings" in decision.reason) == ("ask", True)


def git(*words):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@a.test", *words], check=True, capture_output=True)


def outcomes(lines, preset="coding"):
    """For each line, the texts that run outside a mixed line, or else its verdict."""
    gate, found = Project.find().open(preset), {}
    for line in lines:
        decision = decide(gate, Case(tool="bash", input={"command": line})).decision
        parts = decision.placement.parts if decision.placement else ()
        found[line] = [part.text for part in parts if part.leaves_by] or decision.verdict
    return found


MIXED = {
    "git fetch -q && git status -sb": ["git fetch -q"],
    "git fetch origin 2>&1 | tail -3; git log --oneline HEAD..@{u} | head": ["git fetch origin 2>&1 | tail -3"],
    "# Look first.\ngit status && git branch -vv && echo --- && git fetch": ["git fetch"],
    "git fetch && git rebase origin/main && npm test": ["git fetch"],
    "cd sub && gh pr list && cd .. && timeout 9 git fetch": ["gh pr list", "timeout 9 git fetch"],
    "git fetch || exit 1; for b in $(git branch); do cat <<E\n$b\nE\ndone": ["git fetch"],
    "gh pr view 1; bash -lc head": ["gh pr view 1"],
}
NOT_SPLIT = [
    *("npm test && git fetch", "git status > out && git fetch", "git branch -u x && git fetch", "ln -s a b; git fetch"),
    *("X=1; git fetch; echo $X", "export X=1; git fetch", "set -e; git fetch; ls", "GIT_DIR=x git status; git fetch"),
    *("git fetch && npm start &", "git fetch; echo $_", "(git fetch; ls)", "{ git fetch; ls; }", "git fetch; ls )"),
    *("if true; then git fetch; fi", "git fetch; bash -c 'gh pr list'", "git fetch; echo $(gh pr list)"),
    *("git fetch && git push", "git fetch && git reset --hard", "gh pr list | sh; ls", "git fetch $X; ls"),
    *("cd nested && git fetch", "cd sub || cd nested; git fetch", "cd sub; cd nested; git fetch", "cd - && git fetch"),
    *("cd /tmp && gh pr list", "cd sub | git fetch", "! cd sub && git fetch", "pushd sub && git fetch"),
    *("gh pr view > sub/HEAD; git -C sub fetch", "gh pr view > .git/objects/info/alternates; git fetch"),
]


def test_which_lines_are_split(work):
    work.write("sub/file", "")
    work.write("nested/.git/HEAD", "")
    expected = (
        MIXED | dict.fromkeys(NOT_SPLIT, "ask") | {"git fetch; cat ~/.pgpass": "deny", "git fetch # now": "allow"}
    )
    assert outcomes(expected) == expected


@pytest.mark.parametrize(
    ("more", "verdict"),
    [
        ("rules: [{verdict: ask, commands: [make]}]", "ask"),
        ("rules: [{verdict: ask, tools: [bash]}]", "ask"),
        ("otherCommands: ask", "ask"),
        ("rules: [{verdict: deny, commands: [git fetch]}]", "deny"),
        ("rules: [{verdict: deny, domains: [example.com]}]", "deny"),
    ],
)
def test_a_line_that_a_rule_stands_against_is_not_split(work, more, verdict):
    work.preset(f"extends: coding\n{more}")
    assert outcomes(["git fetch && make"], "p") == {"git fetch && make": verdict}


def test_explain_says_where_each_part_runs(work):
    git("config", "core.hooksPath", ".husky/_")
    said = forge_cli("explain", "coding", "bash", "git fetch -q && git status").stdout
    assert "`git fetch -q` unconfined, outside the sandbox, with git's hooks turned off, and the rest confined" in said
    assert [each.words for each in fetching("git fetch && git switch x").placement.git_commands] == [("switch", "x")]


@pytest.mark.parametrize("line", ["git push", "git pull", "git fetch && git clean -f src", "gh pr view; gh pr merge"])
def test_hooks_are_turned_off_only_for_a_read_that_nobody_is_asked_about(work, line):
    git("config", "core.hooksPath", ".husky/_")
    work.preset("extends: coding\nrules: [{verdict: allow, commands: [git pull]}]")
    decision = fetching(line, "p")
    assert (decision.verdict, decision.placement.without_hooks, decision.placement.parts) == ("ask", False, ())


@pytest.mark.parametrize(
    ("file", "text"),
    [("config.worktree", "[core]\nsshCommand = anything"), ("commondir", "../../../planted"), ("gitdir", "/elsewhere")],
)
def test_a_linked_worktree_counts_only_as_git_made_it(work, file, text):
    git("commit", "--allow-empty", "-m", "Start")
    git("worktree", "add", ".worktrees/fix")
    line = "cd .worktrees/fix && gh pr list"
    assert fetching(line).verdict == "allow"
    work.write(f".git/worktrees/fix/{file}", text)
    assert "a repository that the model may have made" in fetching(line).reason


STEERING = [
    ("core.fsmonitor", "tools/monitor"),
    ("core.sshCommand", "ssh -F ssh_config"),
    ("core.askPass", "{project}/ask"),
    ("core.pager", '"$(git rev-parse --show-toplevel)/page"'),
    ("credential.helper", "!f() {{ sh ssh_config; }}; f"),
    ("credential.https://example.com.helper", "!npx helper"),
    ("remote.origin.uploadpack", "./serve"),
    ("url.{project}/mirror/.insteadOf", "https://example.com/"),
    ("url.ext::./connect .insteadOf", "https://example.com/"),
    ("branch.main.remote", "./mirror"),
]
THE_PERSONS_OWN = [
    ("core.fsmonitor", "true"),
    ("core.fsmonitor", ".git/hooks/fsmonitor-watchman"),
    ("core.sshCommand", "ssh -i ~/.ssh/work -o IdentitiesOnly=yes"),
    ("core.pager", "delta --side-by-side | less -R"),
    ("credential.helper", "!/usr/bin/gh auth git-credential"),
    ("credential.helper", '!f() {{ echo "password=$(pass show git/token)"; }}; f'),
    ("credential.helper", "store --file=~/.tokens"),
    ("url.git@example.com:.insteadOf", "https://example.com/"),
    ("filter.strip.clean", "./strip"),
    ("branch.main.remote", "."),
]


@pytest.mark.parametrize(("key", "value"), STEERING + THE_PERSONS_OWN)
def test_a_setting_that_leads_into_the_project_asks(work, key, value):
    work.write("ssh_config", "")
    work.write("auth/file", "")
    git("config", key.format(project=work.project), value.format(project=work.project))
    assert fetching("git fetch && git status").verdict == ("ask" if (key, value) in STEERING else "allow")


def test_so_does_a_variable(work, monkeypatch):
    monkeypatch.setenv("GIT_SSH_COMMAND", "./connect")
    assert "GIT_SSH_COMMAND may run a file that commands can write" in fetching().reason


@pytest.mark.parametrize("file", ["objects/info/alternates", "remotes/origin", "branches/origin"])
def test_so_does_a_file_that_names_another_repository(work, file):
    work.write(f".git/{file}", f"{work.project}/planted/objects\n")
    assert fetching().verdict == "ask"


@pytest.mark.parametrize(
    ("line", "is_watched"),
    [("gh pr checkout 7", True), ("gh co status", True), ("gh pr status", False), ("gh api user", False)],
)
def test_gh_is_watched_unless_it_is_known_to_leave_the_files_alone(work, line, is_watched):
    assert bool(fetching(line).placement.outside_git_commands) is is_watched
