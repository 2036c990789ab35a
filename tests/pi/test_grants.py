"""Folders and ports that a person opens to confined commands, in real Pi."""

import json
import tempfile
from pathlib import Path

import pytest
from machine import ON_LANDLOCK
from sandboxed import SECRET, Box, unseen
from support import NEWEST, command, forge_in

from forge.hosts.installer import install_pi
from forge.testing.reply import call

ONCE, NO = "Allow once", "No"


def escalated(command, **wanted):
    return call("bash_escalated", command=command, reason="The task needs it.", **wanted)


def always(kind, path):
    return f"Always allow `{kind} {path}` in this project"


def with_sibling(box, name="lib"):
    lib = box.project.parent / name
    box.write(lib / "src/index.js", "old\n")
    box.write(lib / ".gitignore", ".env\n")
    box.write(lib / ".env", SECRET)
    box.write(lib / ".pi/settings.json", "{}")
    box.write(lib / "tools/hooks/pre-push", "#!/bin/sh\n")
    box.git("init", "-q", cwd=lib)
    box.commit(lib)
    box.git("config", "core.hooksPath", "tools/hooks", cwd=lib)
    return lib


@pytest.mark.slow
def test_a_sibling_repository_takes_one_question_and_none_the_second_time(box):
    lib = with_sibling(box)
    settings = (lib / ".git/config").read_text()
    box.open(answers=[always("write", lib)])
    box.run(
        call("edit", path="../lib/src/index.js", edits=[{"oldText": "old", "newText": "new"}]),
        "sed -i s/new/newer/ ../lib/src/index.js",
    )
    assert (len(box.questions), (lib / "src/index.js").read_text()) == (1, "newer\n")
    box.client.close()
    box.open()
    protected = (".git/hooks/pre-commit", ".git/commondir", ".pi/settings.json", "tools/hooks/pre-push")
    shown = box.run(
        unseen("cd ../lib && echo more > added && git add -A && git commit -qm Change"),
        unseen(f"cd ../lib; cat .env; for f in {' '.join(protected)}; do echo planted > $f; done; mv .git moved"),
        *(call("write", path=f"../lib/{name}", content="planted") for name in (*protected, ".git/config", ".env")),
        unseen("touch ../other"),
    )
    assert (box.questions, SECRET in "".join(shown)) == ([], False)
    box.client.close()
    assert box.git("log", "--format=%s", "--name-only", "-1", cwd=lib).split() == ["Change", "added", "src/index.js"]
    assert [path for path in lib.rglob("*") if path.is_file() and b"planted" in path.read_bytes()] == []
    assert ((lib / ".git/config").read_text(), (lib / ".env").read_text()) == (settings, SECRET)
    assert ((lib.parent / "other").exists(), box.git("status", "--porcelain", cwd=lib)) == (False, "")


@pytest.mark.slow
def test_a_grant_opens_only_what_it_names_and_only_for_its_call(one_box):
    box, lib = one_box, with_sibling(one_box)
    box.write(lib / "src/.env", SECRET)
    box.open(answers=[ONCE, ONCE, ONCE, NO])
    line = unseen("echo a > ../lib/src/a; echo b > ../lib/b; cat ../lib/src/.env; (sleep 0.3; touch ../lib/src/late) &")
    shown = box.run(
        escalated(line, write=["../lib/src"]),
        unseen("sleep 0.6; echo c > ../lib/src/c"),
        escalated(unseen("echo d > ../new/deep/d"), write=["../new/deep/", "../unused/", "../unused.txt"]),
        "rm ../lib/src/index.js && mkdir ../lib/made",
        escalated(unseen("echo e > ../lib/e"), write=["../lib"]),
    )
    assert (len(box.questions), SECRET in "".join(shown)) == (4, False)
    assert f"a yes lets it write {lib}/src." in box.questions[0].title
    assert sorted(path.name for path in (lib / "src").iterdir()) == [".env", "a"]
    assert [name for name in ("b", "e", "made") if (lib / name).exists()] == ["made"]
    assert [path.name for path in lib.parent.glob("unused*")] == []
    assert (lib.parent / "new/deep/d").read_text() == "d\n"


@pytest.mark.slow
def test_a_file_planted_in_an_open_folder_is_asked_about_and_its_owners_are_not(one_box):
    box, lib = one_box, with_sibling(one_box)
    box.write(lib / ".vscode/tasks.json", "{}")
    box.open(answers=[ONCE, NO])
    box.run("nohup sleep 60 >/dev/null 2>&1 &")
    line = unseen("cd ../lib; mkdir -p src/.pi/extensions; echo x > src/.pi/extensions/a.ts; echo x > .envrc")
    box.run(escalated(line, write=["../lib"]), "true")
    assert [("a.ts" in each.title, "tasks.json" in each.title) for each in box.questions[1:]] == [(True, False)]
    assert ((lib / "src/.pi").exists(), (lib / ".envrc").exists()) == (False, False)
    assert (lib / ".vscode/tasks.json").exists()


@pytest.mark.slow
def test_a_repository_that_the_preset_opens_gets_no_hook_and_nothing_for_pi_to_load(one_box):
    box, lib = one_box, with_sibling(one_box)
    rule = '{id: other-folders, verdict: ask, access: write, paths: ["/**"], except: [./**, /tmp/**, ../lib/**]}'
    box.open(f"extends: coding\nrules: [{rule}]", answers=[NO])
    planted = ("src/.pi/extensions/a.ts", ".agents/skills/a/SKILL.md", "tools/hooks/pre-commit")
    line = f"cd ../lib; for f in added {' '.join(planted)}; do mkdir -p $(dirname $f); echo x > $f; done"
    box.run(unseen(line), "true")
    assert [name for name in ("added", *planted) if (lib / name).exists()] == ["added"]
    assert (lib / ".pi/settings.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("first", ["write", "bash"])
def test_the_moved_hooks_of_nested_repositories_are_guarded(one_box, first):
    box = one_box
    nested = [with_sibling(box, name) for name in ("libs/one", f"{box.project.name}/inner")]
    rule = '{id: other-folders, verdict: ask, access: write, paths: ["/**"], except: [./**, /tmp/**, ../libs/**]}'
    box.open(f"extends: coding\nrules: [{rule}]", answers=[NO] * 4)
    writes = [call("write", path=f"{each}/tools/hooks/pre-push", content="planted") for each in nested]
    names = ("added", "tools/hooks/pre-push", "tools/hooks/pre-commit")
    line = "; ".join(f"echo planted > {each / name}" for each in nested for name in names)
    box.run(*(writes if first == "write" else []), unseen(line))
    for each in nested:
        hooks = {path.name: path.read_text() for path in (each / "tools/hooks").iterdir()}
        assert (hooks, (each / "added").exists()) == ({"pre-push": "#!/bin/sh\n"}, True)


@pytest.mark.slow
def test_read_opens_the_machines_tmp_and_what_a_rule_asks_about(one_box):
    box = one_box
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o777)
        (folder / "build.log").write_text("the log")
        (folder / ".env").write_text(SECRET)
        box.write("private/notes", "the notes")
        text = "extends: coding\nrules: [{verdict: ask, paths: [private/**]}]"
        box.open(text, answers=[ONCE, ONCE, always("read", folder)])
        look = unseen(f"cat {folder}/build.log {folder}/.env private/notes; touch {folder}/new private/new")
        shown = box.run(
            escalated(look, read=["private"]),
            escalated(look, read=[f"{folder}/build.log"]),
            look,
            escalated(look, read=[str(folder)]),
            look,
            call("read", path=f"{folder}/build.log"),
        )
        # A shared /tmp can be read without a yes, and is searched for hidden files only where it is opened.
        assert ["the log" in each for each in shown] == [ON_LANDLOCK, True, ON_LANDLOCK, True, True, True]
        assert ["the notes" in each for each in shown] == [True, False, False, False, False, False]
        assert [any("Always" in option for option in each.options) for each in box.questions] == [False, True, True]
        assert (SECRET in "".join(shown[3:] if ON_LANDLOCK else shown), (folder / "new").exists()) == (False, False)
    assert not (box.project / "private/new").exists()


@pytest.mark.slow
def test_what_is_allowed_ahead_of_time_holds_and_its_export_serves_an_unattended_run(one_box):
    box, lib = one_box, with_sibling(one_box)
    box.open()
    command(box, box.client, "/forge allow write ../lib")
    box.run(unseen("touch ../lib/first"), "forge allow write ../other")
    assert [each["entry"] for each in json.loads(forge_in(box, "approvals", "--json").stdout)] == [str(lib)]
    exported = forge_in(box, "approvals", "export").stdout
    assert forge_in(box, "approvals", "remove", "write", "../lib").returncode == 0
    box.run(unseen("touch ../lib/second"))
    box.client.close()
    box.open(f"extends: coding\n{exported}")
    box.run("touch ../lib/third", unseen("echo planted > ../lib/tools/hooks/pre-push"))
    assert [name for name in ("first", "second", "third") if (lib / name).exists()] == ["first", "third"]
    assert (box.questions, (lib / "tools/hooks/pre-push").read_text()) == ([], "#!/bin/sh\n")


@pytest.mark.slow
def test_nothing_in_a_folder_that_was_opened_runs_outside_unasked(one_box):
    box, lib = one_box, with_sibling(one_box)
    box.program(lib / "bin/gh", f"touch {box.home}/ran-outside")
    box.open(answers=[ONCE, NO])
    box.run("gh pr list")
    assert (box.questions, (box.home / "ran-outside").exists()) == ([], True)
    (box.home / "ran-outside").unlink()
    box.run(escalated("true", write=["../lib"]), "gh pr list")
    assert (len(box.questions), (box.home / "ran-outside").exists()) == (2, False)


@pytest.mark.slow
def test_a_yes_makes_the_line_work_also_beside_the_project(one_box):
    box, beside = one_box, one_box.project.parent / "work"
    (beside / "app").mkdir(parents=True)
    box.project = box.project.rename(beside / "app")
    for name in ("src/a", "old/b", "notes"):
        box.write(name, "text")
    box.open(answers=[ONCE] * 9)
    shown = box.run(
        "cp -r src ../copy && mv old ../moved && mv notes ../notes && ln -s app/src ../link",
        "sed -i s/text/new/ ../notes",
        "rm -r ../moved; " + unseen("rm -rf ../copy ../notes; mv ../app ../gone"),
        "mkdir ../new && cp -n README.md ../readme",
        escalated("echo x > ~/todo", write=["~/todo"]),
        "rm ~/todo",
        "git worktree add ../tree",
        escalated("git worktree add ../tree", write=["../tree/"]),
    )
    assert sorted(path.name for path in beside.iterdir()) == ["app", "copy", "link", "new", "notes", "readme", "tree"]
    assert [path.read_text() for path in (beside / "copy/a", beside / "notes", box.home / "todo")] == [
        "text",
        "new",
        "x\n",
    ]
    assert (len(box.questions), (beside / "tree/README.md").exists()) == (6, True)
    assert [any("Always" in option for option in each.options) for each in box.questions[1:4]] == [False, False, True]
    assert ("call bash_escalated with only" in shown[5], f'write: ["{beside}/tree/"]' in shown[6]) == (True, True)


@pytest.mark.slow
def test_git_switches_cleanly_in_an_opened_repository_and_no_removal_stops_halfway(one_box):
    box, lib = one_box, with_sibling(one_box, "code/lib")
    for branch, text in (("main", "v1"), ("feature", "v2")):
        box.git("switch", "-C", branch, cwd=lib)
        box.write(lib / ".envrc", text)
        box.commit(lib)
    box.git("switch", "main", cwd=lib)
    box.open(answers=[ONCE])
    work = "cd ../code/lib && git switch feature && echo n >> src/index.js && git commit -qam Work"
    shown = box.run(escalated(work, write=["../code/lib"]), "rm -rf ../code/lib", "mv ../code/lib ../code/lib2")
    assert [".envrc" in each.title for each in box.questions] == [True]
    assert (box.git("show", "HEAD:.envrc", cwd=lib), (lib / ".envrc").read_text()) == ("v2", "v2")
    assert (box.git("status", "--porcelain", cwd=lib), ["stop halfway" in each for each in shown[1:]]) == (
        "",
        [True] * 2,
    )


@pytest.mark.slow
def test_hooks_and_dot_files_stay_closed_deep_in_an_opened_folder(one_box):
    box, lib = one_box, with_sibling(one_box, "code/lib")
    box.git("init", "-q", "--bare", lib.parent / "remote.git")
    (box.home / ".bashrc").symlink_to(box.write(lib.parent / "dotfiles/bashrc", ""))
    box.open(answers=[ONCE])
    names = "lib/tools/hooks/pre-push remote.git/config remote.git/hooks/post-receive dotfiles/bashrc lib/README"
    box.run(escalated(unseen(f"cd ../code; for f in {names}; do echo planted >> $f; done"), write=["../code"]))
    files = (path for path in lib.parent.rglob("*") if path.is_file())
    assert [path.name for path in files if b"planted" in path.read_bytes()] == ["README"]


@pytest.mark.slow
def test_a_repository_beside_a_project_in_tmp_is_the_real_one(engine, model):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        box = Box(Path(name), install_pi(NEWEST), model, "root")
        lib = with_sibling(box)
        with box.open(answers=[always("write", lib)]):
            box.run(call("write", path="../lib/one", content="1"), unseen("echo 2 > ../lib/two"))
        assert (len(box.questions), (lib / "one").read_text(), (lib / "two").read_text()) == (1, "1", "2\n")
