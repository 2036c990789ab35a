"""What a call sets in its copy of git's config reaches the real file as git itself would have set it."""

import codecs
import errno
import os
import shlex
import shutil
from pathlib import Path

import pytest

from forge.sandbox.git.config_copy import MAX_CHANGES, ConfigChange, ConfigCopy, needing_approval
from forge.sandbox.git.hidden_files import FILTER_SETTINGS
from forge.sandbox.git.plumbing import GitError

TEXT = b"""# The person's comment
[core]
\tbare = false
[remote "origin"]
\turl = ../origin
\tfetch = one
\tfetch = two
[branch "main"]
\tremote = origin
\tmerge = refs/heads/main
\tpushRemote = fork
[flags]
\tvalueless
"""


@pytest.fixture
def copy_of(repo, tmp_path):
    def copy_of(text=TEXT, added=()):
        real = repo.write(".git/config", text)
        (tmp_path / "copy").mkdir()
        return ConfigCopy(shutil.which("git"), real, str(tmp_path / "copy"), dict(added), scratch=str(tmp_path))

    return copy_of


def configure(repo, file, *commands):
    return repo.sh("; ".join(f"git config --file {file} {command}" for command in commands))


def settings(repo, file):
    return sorted(configure(repo, file, "--list -z").split("\0"))


def append(file, text):
    with open(file, "a") as opened:
        opened.write(text)


@pytest.mark.parametrize(
    "text", [TEXT, codecs.BOM_UTF8 + TEXT, TEXT.replace(b"\n", b"\r\n"), TEXT.rstrip()], ids=range(4)
)
def test_the_real_file_gets_the_settings_of_the_copy(repo, copy_of, text):
    copy = copy_of(text)
    inode = os.stat(copy.real).st_ino
    assert copy.changes() == []
    odd = [' a "b" \\ # ; ', "two\nlines\t", "--unset", "", "é"]
    commands = [f"--add -- odd.value {shlex.quote(value)}" for value in odd]
    commands += ["--add remote.origin.fetch three", "--unset core.bare", """'branch.A "b".c\\d.merge' x"""]
    configure(repo, copy.path, *commands)
    assert Path(copy.real).read_bytes() == text
    copy.apply(copy.changes())
    assert settings(repo, copy.real) == settings(repo, copy.path)
    assert configure(repo, copy.real, "--get-all remote.origin.fetch") == "one\ntwo\nthree\n"
    assert (b"The person's comment" in Path(copy.real).read_bytes(), os.stat(copy.real).st_ino) == (True, inode)


def test_a_key_with_no_value_is_true_and_differs_from_an_empty_one(repo, copy_of):
    copy = copy_of()
    configure(repo, copy.path, "flags.valueless ''")
    append(copy.path, "[flags]\nnew\n")
    assert list(map(str, copy.changes())) == ['set flags.valueless = "" (it was true)', "set flags.new = true"]
    copy.apply(copy.changes())
    assert configure(repo, copy.real, "--bool flags.valueless", "--bool flags.new") == "false\ntrue\n"


def test_comments_and_included_files_are_no_settings(repo, copy_of):
    copy, included = copy_of(), repo.write("included", "[core]\npager = x\n")
    append(copy.path, f"# More\n[include]\npath = {included}\n")
    assert copy.changes() == [ConfigChange("include.path", (), (included,))]


def test_the_added_settings_are_in_the_copy_and_never_in_the_real_file(repo, copy_of):
    copy = copy_of(codecs.BOM_UTF8 + TEXT, FILTER_SETTINGS)
    assert configure(repo, copy.path, *FILTER_SETTINGS).splitlines() == list(FILTER_SETTINGS.values())
    configure(repo, copy.path, "filter.forge-stand-in.clean other", "user.name A")
    assert copy.changes() == [ConfigChange("user.name", (), ("A",))]


def test_what_the_person_sets_meanwhile_is_kept(repo, copy_of):
    copy = copy_of()
    configure(repo, copy.path, "user.name Agent", "--unset core.bare")
    configure(repo, copy.real, "alias.s status", "--unset core.bare", "remote.origin.url ../moved")
    expected = sorted([*settings(repo, copy.real), "user.name\nAgent"])
    copy.apply(copy.changes())
    assert settings(repo, copy.real) == expected


def test_a_value_that_the_person_adds_to_the_same_key_is_kept(repo, copy_of):
    copy = copy_of()
    configure(repo, copy.path, "--add remote.origin.fetch agents")
    configure(repo, copy.real, "--add remote.origin.fetch persons")
    before = Path(copy.real).read_bytes()
    with pytest.raises(GitError, match=r"somebody else has changed remote\.origin\.fetch"):
        copy.apply(copy.changes())
    assert Path(copy.real).read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        "rm config",
        "ln -sf ../repo/.git/config config",
        "rm config; mkdir config",
        "rm config; mkfifo config",
        "printf '[\\0garbage' > config",
        "truncate -s 5M config",
        f"seq -f '[a]k%g' {MAX_CHANGES + 1} >> config",
    ],
)
def test_a_copy_that_is_no_longer_a_config_changes_nothing(repo, copy_of, damage):
    copy = copy_of()
    repo.sh(damage, folder="../copy")
    with pytest.raises((OSError, GitError)):
        copy.changes()
    assert Path(copy.real).read_bytes() == TEXT


@pytest.mark.parametrize("room", [0, 3])
def test_a_full_disk_leaves_the_settings_as_they_were(repo, copy_of, monkeypatch, room):
    copy, pwrite = copy_of(), os.pwrite
    before = settings(repo, copy.real)

    def on_a_full_disk(descriptor, data, offset):
        if offset >= len(TEXT) + room:
            raise OSError(errno.ENOSPC, "No space left on device")
        return pwrite(descriptor, data[: len(TEXT) + room - offset], offset)

    monkeypatch.setattr(os, "pwrite", on_a_full_disk)
    with pytest.raises((OSError, GitError)):
        copy.apply([ConfigChange("core.autocrlf", (), ("input",))])
    assert (settings(repo, copy.real), os.path.exists(f"{copy.real}.lock")) == (before, False)


@pytest.mark.parametrize(
    ("line", "asked"),
    [
        ("git config user.name A; git config pull.rebase true; git config color.ui auto", ""),
        ("git config branch.x.remote origin; git config branch.x.merge refs/heads/x", ""),
        ("git config --rename-section branch.main branch.new", ""),
        ("git config --remove-section branch.main", ""),
        ("git config --unset branch.main.pushRemote", "branch.main.pushremote"),
        ("git config branch.x.merge m; git config branch.x.pushRemote fork", "branch.x.pushremote"),
        ("git config branch.main.remote ../elsewhere", "branch.main.remote"),
        ("git config --add branch.main.remote ../elsewhere", "branch.main.remote"),
        (
            "git remote add new ../new; git config branch.main.remote new",
            "branch.main.remote remote.new.url remote.new.fetch",
        ),
        ("git config remote.origin.pushurl ../elsewhere", "remote.origin.pushurl"),
        ("git config --unset remote.origin.url", "remote.origin.url"),
        ("git config CORE.HooksPath h; git config user.name A", "core.hookspath"),
        ("git config alias.s '!x'; git config include.path x", "alias.s include.path"),
        ("git config url.a.insteadOf b; git config unknown.key x", "url.a.insteadof unknown.key"),
    ],
)
def test_which_settings_are_asked_about(repo, copy_of, line, asked):
    copy = copy_of()
    repo.sh(f"{line}; cp .git/config {copy.path}")
    assert copy.changes()
    assert {change.key for change in needing_approval(copy.changes(), copy.remotes())} == set(asked.split())
