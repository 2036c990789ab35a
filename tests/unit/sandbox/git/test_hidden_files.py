"""Real git passes over hidden files, given what a call is shown. Writing those files stands in for mounting them."""

import os
import time

import pytest

from forge.base.fs import TICK_NS
from forge.sandbox.git import plumbing
from forge.sandbox.git.hidden_files import FILTER_SETTINGS, StandIn, info_files, pass_over, tracked_at, with_settings

NAMES = [".env", "app one/.env", 'a "b"/it\'s', "é/ü.env", "[a]*?\\/#!$(x) ", "tab\there"]


def with_filter(env):
    return with_settings(env, FILTER_SETTINGS)


def show(repo, hidden, read_only=(), must_see=lambda path: False, masked=()):
    passed_over = pass_over(repo.git, dict(masked), hidden, read_only, must_see)
    for path, text in info_files([passed_over]).items():
        repo.write(path, text)
    for path, stand_in in passed_over.stand_ins.items():
        repo.write(path, stand_in.data)
    return passed_over.stand_ins


def confined(repo, lines, **options):
    return repo.sh(lines, env=with_filter(repo.env), **options)


@pytest.mark.parametrize("index", ["--index-version 2", "--index-version 4", "--split-index"])
def test_no_hidden_file_is_staged_whatever_its_name(repo, index):
    tracked = [repo.write(name, "A=committed\n") for name in NAMES]
    repo.write(".git/info/exclude", "ignored")
    repo.sh(f"git add -A; git commit -qm Start; git update-index {index}")
    untracked = [repo.write(f"new/{name}", "secret") for name in NAMES]
    for name in ("ignored", "work", "sub/.env"):
        repo.write(name, "")
    stand_ins = show(repo, tracked + untracked)
    assert sorted(stand_ins) == sorted(tracked)
    assert [each for each in stand_ins.values() if b"committed" in each.data] == []
    assert confined(repo, "git add -A; git status --porcelain", folder="sub") == "A  sub/.env\nA  work\n"


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_no_masked_files_stand_in_is_staged_even_by_force(repo, algorithm):
    repo.sh(f"rm -rf .git; git init -q --object-format={algorithm}")
    names = [".env", 'a "b"/it\'s', "new\nline"]
    tracked = [repo.write(name, "A=committed\n") for name in names]
    repo.sh("git add -A; git commit -qm Start")
    untracked = [repo.write(f"new/{name}", "A=secret\n") for name in names]
    show(repo, [], masked=dict.fromkeys(tracked + untracked, StandIn(b"A=fake\n", False)))
    assert "only the user can stage it" in confined(repo, "git add -f new/.env 2>&1", check=False)
    assert confined(repo, "git add -A; git status --porcelain") == ""


def test_only_an_edited_read_only_file_gets_a_stand_in(repo):
    paths = edited, seen, _ = [repo.write(name, "committed\n") for name in ("edited", "seen", "same")]
    repo.sh("touch -d '1 minute ago' *; chmod +x edited; git add -A; git commit -qm Start")
    repo.sh("echo more | tee -a edited seen")
    assert show(repo, [], paths, must_see=seen.__eq__) == {edited: (b"committed\n", True)}
    assert confined(repo, "git stash -q; git stash show --name-only") == "seen\n"


def test_a_file_that_has_lost_its_stand_in_is_neither_staged_nor_taken_for_unchanged(repo):
    path = repo.write(".env", "A=1\n")
    repo.sh("git add -A; git commit -qm Start")
    show(repo, [path])
    repo.sh("echo A=2 > .env; touch -d '1 minute ago' .env")
    assert "run the command again" in confined(repo, "git add -A 2>&1", check=False)
    os.unlink(repo.git.repository.attributes_file)
    assert repo.sh("git status --porcelain") == " M .env\n"


def test_a_link_and_a_file_in_a_hidden_folder_get_no_stand_in(repo):
    repo.sh("mkdir keys; echo 1 > keys/a; ln -s keys/a link; git add -A")
    assert show(repo, [f"{repo.top}/keys", f"{repo.top}/link"]) == {}


def test_settings_that_are_already_in_the_variables_stay(repo):
    own = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "mine"}
    both = "git config a.b; git config filter.forge-stand-in.required"
    assert repo.sh(both, env=with_filter(repo.env | own)) == "mine\ntrue\n"
    assert repo.sh(both, env=with_filter(repo.env | {"GIT_CONFIG_COUNT": ""}), check=False) == "true\n"


def test_git_is_asked_about_a_tracked_file_again_only_when_the_index_has_changed(repo, monkeypatch):
    file, index = repo.write(".env.test", "A=1\n"), repo.top / ".git/index"
    repo.sh("git add -A; cp .git/index .git/first; echo A=2 > .env.test; git add -A")
    time.sleep(2 * TICK_NS / 1e9)
    second, before = tracked_at(repo.git, [file]), index.stat()
    with monkeypatch.context() as patch:
        patch.setattr(plumbing, "run_git", lambda *_, **__: pytest.fail("Git was asked again."))
        assert tracked_at(repo.git, [file]) == second
    # The index keeps its inode, its size and its mtime.
    index.write_bytes((repo.top / ".git/first").read_bytes())
    os.utime(index, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert second != tracked_at(repo.git, [file]) == repo.git.index([file])
