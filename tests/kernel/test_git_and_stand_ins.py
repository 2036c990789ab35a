"""Real git in a real sandbox under `coding`, with no Pi: stand-ins stay out of git, and off the real disk."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from machine import ON_LANDLOCK
from support import Workspace

from forge import Forge, ToolCall
from forge.analysis.sandbox_report import tried_sandbox
from forge.base.fs import TICK_NS
from forge.policy.judge.rules import decide
from forge.sandbox.engines.base import Job
from forge.sandbox.engines.self_test import run_quietly
from forge.sandbox.workspace.pending import Answer

pytestmark = pytest.mark.slow

MAIN, EDITED = "KEY=main-s3cr3t-value\n", "KEY=the-persons-longer-s3cr3t\n"
USER = "[user]\n\tname = Person\n\temail = person@example.com\n[init]\n\tdefaultBranch = main\n"


class Ran(NamedTuple):
    status: int | None
    """None if the line was denied."""
    output: str
    told: str = ""
    """What Forge asks before or after the line, and what it says."""


class Checkout(Workspace):
    """A person's repository. The session starts with the first confined line, and nobody is there to ask."""

    def __init__(self, folder, stack):
        super().__init__(folder)
        self._stack, self._sandbox, self.said_to_differ = stack, None, []
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "GIT_EDITOR": "true"}
        self.write(self.home / ".gitconfig", USER)
        self.preset("extends: coding", user=True)
        self.sh("git init -q; echo 1 > work; git add -A; git commit -qm Start")

    def sh(self, line):
        done = subprocess.run(["bash", "-ec", line], cwd=self.project, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self, files):
        for name, text in files.items():
            self.write(name, text)
        self.sh("git add -A; git commit -qm Files")

    def text(self, name):
        return (self.project / name).read_text()

    @property
    def sandbox(self):
        self._sandbox = self._sandbox or self._stack.enter_context(tried_sandbox(Forge.open("p").rulebook))
        return self._sandbox

    def decide(self, call):
        return decide(self.sandbox.rulebook, call, self.sandbox.status)

    def run(self, line, answer=Answer.NOBODY_TO_ASK, *, write=(), first=None, meanwhile=None):
        """`write` has the folders that the person opens. `first` and `meanwhile` are their own lines, which are run
        between the launch and the command, and between the command and the end of its call."""
        sandbox, call = self.sandbox, ToolCall("bash", {"command": line})
        if write:
            call = ToolCall("bash_escalated", {"command": line, "reason": "It is needed.", "write": list(write)})
        sandbox.keep_alive()
        decision = self.decide(call)
        assert decision.verdict != "deny", decision
        causes, files, opened = sandbox.foresee(call, decision.placement)
        told = [each.sentence for each in causes]
        if any(each.verdict == "deny" for each in causes):
            return Ran(None, "", " ".join(told))
        placement = decision.placement._replace(opened=(*decision.placement.opened, *opened), incoming=tuple(files))
        launch = sandbox.begin(call, placement, Job(line, str(self.project), self.env))
        self.was_quick = sandbox._running[call.id].substitutes.confinement.real_lstat
        if first:
            self.sh(first)
        done = run_quietly(launch)
        output = (done.stdout + done.stderr).decode()
        if meanwhile:
            self.sh(meanwhile)
        report = sandbox.end(call.id, output, failed=False)
        differing = [each for each in report.noticed if "differs from the version in git's index" in each]
        self.said_to_differ += [each.split()[0] for each in differing]
        told += [each for each in report.noticed if each not in differing]
        told += [sandbox.settle(change, answer) for change in report.pending]
        sandbox.rest()
        return Ran(done.returncode, output, " ".join(told))

    def works(self, line):
        """The output of a line that must succeed with no question."""
        ran = self.run(line)
        assert (ran.status, ran.told) == (0, ""), (line, ran)
        return ran.output

    def script(self, text):
        """A line that does not name git, for a script that runs with no variables of Forge's."""
        self.write(self.project.parent / "script.sh", text)
        return f"env -i PATH=$PATH HOME=$HOME sh -e {self.project.parent}/script.sh"


@pytest.fixture
def checkout(engine, far_from_tmp, monkeypatch):
    with ExitStack() as stack:
        made = Checkout(far_from_tmp, stack)
        monkeypatch.setenv("HOME", str(made.home))
        monkeypatch.chdir(made.project)
        yield made


@pytest.mark.parametrize("tree", [".", "linked", "nested"])
def test_a_script_stages_no_stand_in(checkout, tree):
    checkout.commit({".env.test": MAIN, ".gitignore": "linked\nnested\n"})
    checkout.sh("chmod +x .env.test; git commit -qam Mode; git worktree add -q linked; git clone -q . nested")
    for name in (".env.test", ".env"):
        checkout.write(f"{tree}/{name}", EDITED)
    checkout.works(checkout.script(f"cd {tree}; echo 2 >> work; git add -A; git commit -qam Release"))
    forced = checkout.run(checkout.script(f"cd {tree}; git add -f .env"))
    assert (forced.status, "only the user can stage it" in forced.output) == (128, True)
    assert checkout.sh(f"git -C {tree} show --format= --name-only") == "work\n"
    assert checkout.sh(f"git -C {tree} status --porcelain") == " M .env.test\n?? .env\n"


@pytest.mark.parametrize("on_disk", [MAIN, EDITED, MAIN.upper()], ids=["as committed", "longer", "as long"])
def test_programs_see_the_stand_in_while_git_leaves_the_file_alone(checkout, on_disk):
    checkout.commit({".env.test": MAIN})
    checkout.sh("git switch -qc topic; echo 1 > more; git add -A; git commit -qm More; git switch -q main")
    checkout.write(".env.test", on_disk)
    stand_in = checkout.works("cat .env.test")
    assert (stand_in[:4], len(stand_in), stand_in == on_disk) == ("KEY=", len(on_disk), False)
    assert checkout.works("git diff") == ""
    lines = ["git stash -q && git stash pop -q", "git checkout -- .", "git reset -q --hard", "git clean -fdq"]
    for line in [*lines, "git commit -qam Work && git rebase -q topic", "git stash -uq"]:
        assert checkout.works(f"cat .env.test && echo 2 >> work && {line}") == stand_in, line
    assert checkout.text(".env.test") == on_disk
    assert checkout.said_to_differ == [".env.test"] * (on_disk != MAIN)
    assert checkout.sh("git status --porcelain") == ("" if on_disk == MAIN else " M .env.test\n")
    assert checkout.sh("git show :.env.test HEAD:.env.test stash:.env.test") == MAIN * 3
    assert {line[0] for line in checkout.sh("git ls-files -v").splitlines()} == {"H"}


@pytest.mark.only_on("landlock", "only its supervisor has to answer lstat")
def test_plain_git_work_is_told_the_real_status_and_other_lines_are_not(checkout):
    checkout.commit({".env.test": MAIN, ".husky/pre-commit": "true\n", "sub/a": "1\n"})
    checkout.write(".env", MAIN)
    # The placeholder for a missing `info/exclude` is newer than anything else.
    checkout.sh("rm -r .git/info")

    def is_quick(line, output=""):
        assert checkout.works(line) == output
        return checkout.was_quick

    assert not is_quick("echo 2 >> work; git status -s", " M work\n")
    assert is_quick("git status -s 2>&1 | head -5", " M work\n")
    assert is_quick("cd sub && git diff --name-only && git log -1 --format=%s", "work\nFiles\n")
    assert is_quick("git add -A && git commit -qm Work")
    for line in ("git status -s; cp -a .env.test .git/copy", "git diff > .git/patch", "git checkout -q -- ."):
        assert not is_quick(line), line
    checkout.sh("chmod +x .husky/pre-commit; git commit -qam Hook; git config core.hooksPath .husky")
    assert is_quick("git status -s")
    assert not is_quick("git commit -q --allow-empty -m Empty")
    assert checkout.sh("git show --format= --name-only HEAD~2; git status -s") == "work\n?? .env\n"


@pytest.mark.parametrize("when", ["before the call", "during the call"])
@pytest.mark.parametrize("name", [".env.test", "id_rsa", ".husky/pre-commit"])
def test_the_persons_git_sees_their_edit_whatever_the_agents_git_has_noted(checkout, name, when):
    checkout.preset("extends: coding\nrules: [{verdict: deny, paths: ['**/id_rsa']}]", user=True)
    checkout.commit({name: MAIN})
    checkout.works("git status")
    assert checkout.was_quick is ON_LANDLOCK
    # The size stays. Git would distrust the status of a file that is as new as the index.
    edit = f"printf %s '{MAIN.upper()}' > {name}; touch -d '1 hour ago' {name}"
    if when == "before the call":
        checkout.sh(edit)
        time.sleep(2 * TICK_NS / 10**9)
    for line in ("git status", "git diff", "git status; git add -A"):
        checkout.run(line, first=edit if when == "during the call" and line == "git status" else None)
        assert checkout.sh("git --no-optional-locks status --porcelain")[:2].strip() == "M", line
    assert checkout.sh(f"git show :{name}") in (MAIN, MAIN.upper())


def test_a_repository_that_the_same_line_makes_gets_no_stand_in(checkout):
    checkout.sh("rm -rf .git")
    checkout.write(checkout.home / ".config/git/ignore", "mine\n")
    for name in (".env", "mine"):
        checkout.write(name, MAIN)
    assert checkout.works("git init -q && git add -A && ! git add -f .env 2>/dev/null && git ls-files") == "work\n"


@pytest.mark.parametrize("on_disk", [MAIN, EDITED], ids=["as committed", "longer"])
def test_a_hook_can_put_unstaged_work_aside_as_pre_commit_does(checkout, on_disk):
    checkout.commit({".env.test": MAIN})
    checkout.write(".env.test", on_disk)
    aside = "git diff-index -p $(git write-tree) > .git/patch; git checkout -- .; git apply .git/patch"
    checkout.write(".git/hooks/pre-commit", f"#!/bin/sh -e\n{aside}\n").chmod(0o755)
    checkout.write("work", "unstaged\n")
    for line in ("echo 1 > new; git add new; git commit -qm New", checkout.script(".git/hooks/pre-commit")):
        # The person's own git notes the real file in the index again.
        checkout.sh("git status")
        checkout.works(line)
        assert (checkout.text("work"), checkout.text(".env.test")) == ("unstaged\n", on_disk)
    assert checkout.sh("git status --porcelain") == " M .env.test\n" * (on_disk != MAIN) + " M work\n"


def with_libgit2(staging):
    code = f"""
import pygit2
repository = pygit2.Repository("."); index = repository.index
for number in "12":
    open("work", "a").write(number); index.add("work"); {staging}; index.write()
    who = repository.default_signature
    repository.create_commit("HEAD", who, who, "Release " + number, index.write_tree(), [repository.head.target])
"""
    return shlex.join([sys.executable, "-c", code])


@pytest.mark.parametrize("on_disk", [MAIN, EDITED], ids=["as committed", "longer"])
def test_libgit2_finds_nothing_to_add_in_a_stand_in(checkout, on_disk):
    checkout.commit({".env.test": MAIN})
    for name in (".env", ".env.test"):
        checkout.write(name, on_disk)
    checkout.works(with_libgit2("index.add_all()"))
    assert checkout.sh("git log -2 --format= --name-only") == "work\nwork\n"


def test_a_stand_in_that_gets_past_the_filter_is_taken_out_of_the_index_and_the_commits(checkout):
    checkout.commit({".env.test": MAIN})
    checkout.write(".env.test", EDITED)
    checkout.sh("git add .env.test")
    ran = checkout.run(with_libgit2("index.add('.env.test')"))
    assert ran.told.startswith(".env.test was staged with a stand-in's fake values. Forge has taken that out"), ran
    assert (
        checkout.sh("git log -2 --format=%an:%s --name-only") == "Person:Release 2\n\nwork\nPerson:Release 1\n\nwork\n"
    )
    assert checkout.sh("git show HEAD:.env.test :.env.test; git status --porcelain") == f"{MAIN}{EDITED}M  .env.test\n"
    checkout.sh("git reset -q --hard")
    copy = "echo 3 >> work; cp .env.test 'a copy'; git add -A; git commit -qm Copy"
    assert "Forge has taken that out" in checkout.run(copy).told
    assert checkout.sh("git show --format=%s --name-only; git status --porcelain") == 'Copy\n\nwork\n?? "a copy"\n'
    assert "could not take them out everywhere" in checkout.run(f"{copy}; git tag v1").told
    assert checkout.sh("git fsck --no-dangling; git rev-parse v1") == checkout.sh("git rev-parse HEAD")


def test_a_commit_that_the_person_makes_during_the_call_loses_nothing(checkout):
    checkout.commit({".env.test": MAIN})
    checkout.write("../theirs", EDITED)
    theirs = "cp ../theirs .env.test; echo 1 > mine; git add -A; git commit -qm Mine --author 'Me <me@example.com>'"
    # The call goes on after that commit, and stores its stand-in once more.
    again = "git update-index --cacheinfo 100644,$(git rev-parse HEAD~1:.env.test),.env.test; git commit -qm Again"
    ran = checkout.run(with_libgit2("index.add('.env.test')"), meanwhile=f"{theirs}; {again}")
    assert "Forge has taken that out" in ran.told
    assert checkout.sh("git log -3 --format=%an:%s --name-only").split("\n") == (
        ["Person:Again", "Me:Mine", "", ".env.test", "mine", "Person:Release 2", "", "work", ""]
    )
    assert checkout.sh("git show HEAD:.env.test; git status --porcelain") == checkout.text(".env.test") == EDITED


def test_a_first_commit_loses_its_stand_in_too(checkout):
    checkout.sh("rm -rf .git; git init -q")
    checkout.write(".env", MAIN)
    assert "Forge has taken that out" in checkout.run("cp .env copy; git add -A; git commit -qm First").told
    assert checkout.sh("git ls-files; git ls-tree --name-only HEAD") == "work\nwork\n"


OTHER = "KEY=other-s3cr3t\n"


def with_branches(checkout, name=".env.test"):
    """`without` lacks the file, `other` has another version, and `main` has moved on since."""
    checkout.sh("git branch without")
    checkout.commit({name: MAIN})
    checkout.sh("git switch -qc other")
    checkout.commit({name: OTHER})
    checkout.sh("git switch -q main")
    checkout.commit({"later": ""})


def test_a_checkout_gives_the_real_file_the_branchs_version(checkout):
    with_branches(checkout)
    steps = [("switch other", OTHER), ("switch without", None), ("checkout main", MAIN), ("merge other", OTHER)]
    steps += [("reset --hard HEAD~1", MAIN), ("rebase other", OTHER), ("revert other", MAIN)]
    for command, expected in steps:
        checkout.works(f"git {command}")
        on_disk = checkout.text(".env.test") if (checkout.project / ".env.test").exists() else None
        assert (on_disk, checkout.sh("git status --porcelain")) == (expected, ""), command
        assert "s3cr3t" not in checkout.works("cat .env.test; git status")
    assert checkout.sandbox.guard.unconfirmed.texts() == []


def test_the_model_is_told_that_a_server_has_ended_with_a_checkout(checkout):
    with_branches(checkout)
    assert "Start it again in a call of its own" in checkout.run("git switch other; sleep 60 >/dev/null 2>&1 &").told
    # A plain `sh` reads `&>` as the start of a job, which must not take the checkout with it.
    checkout.works("git switch main 2>&1 && true; true &>/dev/null")


def test_a_checkout_in_a_script_or_a_bisect_is_finished_after_the_call(checkout):
    with_branches(checkout)
    (checkout.project / ".env.test").chmod(0o600)
    steps = [("git switch other; git status", OTHER), ("git switch without; git switch main", MAIN)]
    for script, expected in steps:
        ran = checkout.run(checkout.script(script))
        assert (ran.status, "Forge has now done that part" in ran.told) == (0, True), ran
        assert (checkout.text(".env.test"), checkout.sh("git status --porcelain")) == (expected, ""), script
    assert checkout.sh("stat -c %a .env.test") == "600\n"
    assert "s3cr3t" not in checkout.works("cat .env.test; git status")
    checkout.sh("git switch -q other")
    checkout.commit({".env.test": EDITED})
    for line, expected in [("git bisect start other main~1", OTHER), ("git bisect reset", EDITED)]:
        ran = checkout.run(line)
        assert (ran.status, checkout.text(".env.test"), checkout.sh("git status --porcelain")) == (0, expected, ""), ran
    checkout.run(checkout.script("git switch without"))
    assert not (checkout.project / ".env.test").exists()
    assert (checkout.said_to_differ, checkout.sandbox.guard.unconfirmed.texts()) == ([], [])


@pytest.mark.parametrize(("answer", "lines"), [(Answer.NO, 1), (Answer.YES, 2)])
def test_a_scripts_checkout_of_a_file_that_runs_later_needs_a_yes(checkout, answer, lines):
    checkout.commit({".envrc": "export TOKEN=main-s3cr3t-value\n"})
    checkout.sh("git switch -qc other; echo make >> .envrc; git commit -qam More; git switch -q main")
    told = checkout.run(checkout.script("git switch other"), answer).told
    assert (told.count("your own tools run unprompted"), checkout.text(".envrc").count("\n")) == (1, lines)


def test_a_checkout_works_in_an_opened_repository_beside_the_project(checkout):
    with_branches(checkout)
    checkout.sh("mv .git .env.test work later $(mkdir ../lib && echo ../lib); git init -q")
    lib = checkout.project.parent / "lib"
    for line, expected in [(f"git -C {lib} switch other", OTHER), (f"cd {lib}; eval git switch $(echo main)", MAIN)]:
        ran = checkout.run(line, write=[str(lib)])
        assert (ran.status, (lib / ".env.test").read_text()) == (0, expected), ran
        assert checkout.sh("git -C ../lib status --porcelain") == ""


def test_a_version_counts_that_arrives_between_calls(checkout):
    with_branches(checkout)
    checkout.sh("git clone -q . ../remote; git remote add origin ../remote")
    checkout.works("true")
    checkout.sh("cd ../remote; git switch -qc theirs; echo KEY=their-s3cr3t > .env.test; git commit -qam Theirs")
    checkout.sh("git fetch -q; git switch -qc mine; echo KEY=my-s3cr3t > .env.test; git commit -qam Mine")
    checkout.sh("git switch -q main")
    for line, value in [("git switch theirs", "their"), ("git switch main && git merge mine", "my")]:
        checkout.works(line)
        assert checkout.text(".env.test") == f"KEY={value}-s3cr3t\n"


def test_a_masked_file_can_be_untracked_and_stays_on_the_disk(checkout):
    with_branches(checkout)
    checkout.works("git rm --cached .env.test")
    checkout.works("git restore --staged .env.test")
    assert checkout.sh("git status --porcelain") == ""
    checkout.works("git rm --cached .env.test && git commit -m Untrack")
    assert (checkout.text(".env.test"), checkout.sh("git status --porcelain")) == (MAIN, "?? .env.test\n")
    for line in ("git rm .env.test", "git restore -SW .env.test", "git rm --cached .env.test > .env.test"):
        assert checkout.decide(ToolCall("bash", {"command": line})).verdict == "deny", line


def test_a_file_that_a_reset_leaves_as_it_is_is_named_once(checkout):
    with_branches(checkout)
    checkout.works("git switch other && git switch main && git commit --allow-empty -m Same")
    assert checkout.said_to_differ == []
    checkout.works("git reset other")
    assert (checkout.said_to_differ, checkout.text(".env.test")) == ([".env.test"], MAIN)
    checkout.works("git commit --allow-empty -m Again")
    assert checkout.said_to_differ == [".env.test"]


def test_a_checkout_works_in_a_linked_worktree(checkout):
    with_branches(checkout)
    checkout.sh("git worktree add -q --detach linked")
    # The pause lets Forge look for files that running calls have no cover on.
    checkout.works("cd linked && sleep 1.5 && git switch other")
    assert (checkout.text("linked/.env.test"), checkout.text(".env.test")) == (OTHER, MAIN)


def test_git_merges_both_sides_changes_and_a_conflict_can_be_given_up(checkout):
    def text(first, last):
        return f"A={first}\nB=1\nC=1\nD=1\nE={last}\n"

    checkout.commit({".env.test": text("old", "old")})
    for branch, content in {"clash": text("clash", "old"), "other": text("old", "theirs")}.items():
        checkout.sh(f"git switch -qc {branch} main")
        checkout.commit({".env.test": content})
    checkout.sh("git switch -q main")
    checkout.commit({".env.test": text("ours", "old")})
    checkout.works("! git merge clash")
    assert "<<<<<<<" in checkout.text(".env.test")
    assert checkout.run("git add -A").status == 128
    checkout.works("git merge --abort")
    checkout.works("git merge other")
    assert (checkout.text(".env.test"), checkout.sh("git status --porcelain")) == (text("ours", "theirs"), "")


@pytest.mark.parametrize("then", [":", "git add .env.test"])
def test_no_checkout_starts_that_would_lose_the_persons_edit(checkout, then):
    with_branches(checkout)
    checkout.write(".env.test", EDITED)
    checkout.sh(then)
    for command in ("switch other", "switch -f without", "merge other", "reset --hard other", "rebase other"):
        ran = checkout.run(f"git {command}")
        assert (ran.status, "has edits that are not committed" in ran.told) == (None, True), command
    checkout.run(checkout.script("git switch -f other"))
    assert checkout.text(".env.test") == EDITED


def test_a_command_cannot_choose_a_masked_files_content(checkout):
    with_branches(checkout)
    forge_a_branch = """
        export GIT_INDEX_FILE=$PWD/.git/other-index; git read-tree main
        git update-index --cacheinfo 100644,$(echo KEY=mine | git hash-object -w --stdin),.env.test
        git branch mine $(git commit-tree -p main -m Mine $(git write-tree))
        git update-ref refs/remotes/origin/main mine; git replace without mine
    """
    checkout.works(checkout.script(forge_a_branch))
    for command in ("switch mine", "merge origin/main", "cherry-pick mine", "switch other && git switch mine"):
        ran = checkout.run(f"git {command}")
        assert (ran.status, "a command in the sandbox may have made" in ran.told) == (None, True), command
    checkout.run(checkout.script("git switch mine"))
    assert (checkout.said_to_differ, checkout.text(".env.test")) == ([".env.test"], MAIN)
    checkout.sh("git switch -qf main")
    for meddling in ("echo KEY=mine > .env.test; git add .env.test", "git checkout -q mine", "git rm -q .env.test"):
        ran = checkout.run(f"git switch other && {checkout.script(meddling)}")
        assert ("not just by a checkout" in ran.told, checkout.text(".env.test")) == (True, MAIN), meddling
        checkout.sh("git switch -qf main; git clean -fq")


def test_a_masked_file_that_runs_later_is_still_asked_about(checkout):
    checkout.commit({".envrc": "export TOKEN=main-s3cr3t-value\n"})
    checkout.sh("git switch -qc other; echo make >> .envrc; git commit -qam More; git switch -q main")
    ran = checkout.run("git switch other")
    assert (ran.status, ran.told.count("your own tools run unprompted")) == (0, 1)
    assert checkout.text(".envrc").endswith("make\n")


TOKEN = "s3cr3t-Zk3q9Lw2Xv8Y"
REMOTE = f'# Mine.\n[remote "origin"]\n\turl = https://me:{TOKEN}@example.com/a.git # Also mine.\n'
HEADER = f"[http]\n\textraheader = Authorization: Bearer {TOKEN}\n"


def add_to(checkout, name, text):
    path = checkout.project / name
    checkout.write(path, (path.read_text() if path.exists() else "") + text)


def test_no_command_reads_a_token_in_gits_settings(checkout):
    checkout.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib; git commit -qm Lib")
    checkout.sh("git config extensions.worktreeConfig true; git worktree add -q linked")
    home = checkout.home
    files = [".git/config", ".git/modules/lib/config", ".git/worktrees/linked/config.worktree", home / ".gitconfig"]
    files += [home / ".config/git/config", home / "dotfiles/work.conf", "included"]
    for name in files:
        add_to(checkout, name, HEADER)
    add_to(checkout, home / ".gitconfig", "[include]\n\tpath = dotfiles/work.conf\n")
    add_to(checkout, home / "dotfiles/work.conf", "[user]\n\tname = At Work\n")
    add_to(checkout, ".git/config", f"{REMOTE}[include]\n\tpath = ../included\n")
    reads = f"cat {' '.join(map(str, files))}"
    for line in (reads, checkout.script(reads)):
        seen = checkout.works(line)
        assert (seen.count("Authorization: Bearer "), TOKEN in seen) == (len(files), False)
    seen = checkout.works("git remote -v; git -C lib config -l; git -C linked config -l; git config user.name")
    assert ("https://me:" in seen, TOKEN in seen, seen.endswith("At Work\n")) == (True, False, True)
    assert {checkout.decide(ToolCall("read", {"path": str(name)})).verdict for name in files} == {"deny"}


def test_settings_are_masked_only_once_they_hold_a_secret(checkout):
    add_to(checkout, ".git/config", "# Mine.\n")
    for name in (".git/config", "~/.gitconfig"):
        assert checkout.decide(ToolCall("read", {"path": name})).verdict == "allow"
    assert checkout.works("cat .git/config") == checkout.text(".git/config")
    add_to(checkout, ".git/config", f"{REMOTE}[include]\n\tpath = ../later\n")
    checkout.write("later", HEADER)
    assert TOKEN not in checkout.works("cat .git/config later; git config -l")


def test_changes_to_a_masked_config_are_carried_over_without_its_fakes(checkout):
    checkout.write(".env", MAIN)
    rewrite = f'[url "https://{TOKEN}@example.com/"]\n\tinsteadOf = work:\n'
    add_to(checkout, ".git/config", f"{REMOTE}\tfetch = +refs/heads/*:refs/remotes/origin/*\n{HEADER}{rewrite}")
    checkout.sh("git update-ref refs/remotes/origin/topic HEAD")
    before = checkout.text(".git/config")
    checkout.works("git switch -q topic && git branch -m renamed")
    after = checkout.text(".git/config")
    assert (after.startswith(before), checkout.sh("git config branch.renamed.remote")) == (True, "origin\n")
    url = "$(git remote get-url origin)"
    faking = [f"git remote set-url origin {url}/b", f'git config user.name "{url}"', "git config user.name $(cat .env)"]
    for line in [*faking, 'git config http.https://elsewhere.test.extraheader "$(git config http.extraheader)"']:
        told = checkout.run(line, Answer.YES).told
        assert ("fake value" in told, checkout.text(".git/config")) == (True, after), line
    ran = checkout.run("git remote rename origin up && git config --unset http.extraheader", Answer.YES)
    assert ("The user approved it" in ran.told, TOKEN in ran.told + ran.output) == (True, False)
    assert checkout.sh("git remote get-url up") == f"https://me:{TOKEN}@example.com/a.git\n"
    now = checkout.text(".git/config")
    assert ["extraheader" in now, "# Mine." in now, "# Also mine." in now, rewrite in now] == [False, True, True, True]


def test_git_trusts_a_new_stand_in_and_does_not_write_its_index_at_each_look(checkout):
    checkout.commit({".env.test": MAIN})
    checkout.sh("touch -d '1 hour ago' work .env.test; git status")
    look = "git status --short; stat -c '%i %z' .git/index"
    first, second = checkout.works(f"{look}; {look}").splitlines()
    assert first == second
