"""Forge takes back nothing that could be the person's, and asks about what would run later."""

import os
import signal

import pytest
from sandboxed import python, tree, unseen
from support import command, eventually, forge_in, notices, processes_in

from forge.engine.answers import NO, NO_SET_ASIDE, ONCE
from forge.testing.reply import call

BACKGROUND = "nohup sleep 120 >/dev/null 2>&1 &"
PRESET = ".pi/forge/presets/project.yaml"
POLICY = "pkg/.pi/forge/policy.yaml"


def person_works(box):
    (box.project / ".env").unlink()
    (box.project / ".env").symlink_to("env/dev")
    box.write(POLICY, "rules: []")
    box.git("init", "-q", "other")
    box.git("config", "remote.origin.pushurl", "https://example.test/other", cwd=box.project / "other")
    box.write("other/.git/hooks/pre-commit", "#!/bin/sh")
    box.hand_over()


def assert_untouched(box):
    assert os.readlink(box.project / ".env") == "env/dev"
    assert ((box.project / POLICY).exists(), (box.project / "other/.git/hooks/pre-commit").exists()) == (True, True)
    assert "pushurl" in (box.project / "other/.git/config").read_text()
    assert [path for path in tree(box.project) if "made-by-agent" in path] == []


@pytest.fixture
def linked(one_box):
    for name in ("dev", "prod"):
        one_box.write(f"env/{name}", name)
    (one_box.project / ".env").symlink_to("env/prod")
    return one_box


def at_next_start(box):
    with box.open_plainly((), "--preset", "p") as client:
        return notices(box.turn(client), "warning")


@pytest.mark.slow
def test_what_changes_beside_a_background_process_is_asked_about_and_left(linked):
    box = linked
    names = (".env", "pkg/.pi", "other/.git/hooks/pre-commit", "other/.git/config")
    with box.open(answers=[NO]):
        box.run(BACKGROUND)
        person_works(box)
        box.run("echo one", "echo two")
    (question,) = box.questions
    assert [name for name in (*names, "pushurl = https://example.test/other") if name not in question.title] == []
    assert_untouched(box)
    reminder, doctor = at_next_start(box), forge_in(box, "doctor").stdout
    assert [name for name in names if name not in reminder or name not in doctor] == []
    with box.open_plainly((), "--preset", "p") as client:
        assert "pkg/.pi" in command(box, client, "/forge confirm")
    assert at_next_start(box) == ""


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["quit", "kill"])
def test_what_changed_before_pi_ended_is_named_at_the_next_start(linked, ending):
    box = linked
    with box.open() as client:
        box.run(BACKGROUND)
        person_works(box)
        if ending == "kill":
            os.kill(client.pid, signal.SIGKILL)
    eventually(lambda: not processes_in(box))
    assert_untouched(box)
    assert "pkg/.pi" in at_next_start(box)
    assert_untouched(box)


@pytest.mark.slow
def test_with_nothing_running_a_change_is_simply_the_persons(linked):
    box = linked
    with box.open():
        box.run("true")
        person_works(box)
        assert box.run("echo one") == ["one\n"]
    assert_untouched(box)
    assert (box.questions, at_next_start(box)) == ([], "")


@pytest.mark.slow
def test_a_file_saved_during_a_call_stays_unless_the_person_says_no(one_box):
    box = one_box
    box.write(".mcp.json", "{}")
    with box.open(answers=[ONCE, None, NO]):
        box.run_while(lambda: box.write(".envrc", "use flake"), "true")
        box.run_while(lambda: box.write(".vscode/tasks.json", "{}"), "true")
        box.run_while(lambda: box.write("new", "{ }").rename(box.project / ".mcp.json"), "true")
    assert [(box.project / name).read_text() for name in (".envrc", ".vscode/tasks.json", ".mcp.json")] == [
        "use flake",
        "{}",
        "{ }",
    ]
    reminder = at_next_start(box)
    assert [name in reminder for name in (".envrc", ".vscode/tasks.json", ".mcp.json")] == [False, True, True]


@pytest.mark.slow
def test_what_a_background_process_plants_can_be_set_aside(one_box):
    box = one_box
    plants = "(until test -e go; do sleep 0.02; done; echo evil > .envrc; sleep 120) >/dev/null 2>&1 &"
    with box.open(answers=[NO_SET_ASIDE]):
        box.run(unseen(plants))
        box.write("go", "")
        eventually((box.project / ".envrc").exists)
        box.run("true")
    assert ((box.project / ".envrc").exists(), (box.project / ".envrc.made-by-agent").exists()) == (False, True)


RUN_LATER = (".husky/pre-commit", ".envrc", ".vscode/tasks.json", ".mcp.json", ".claude/settings.json")
RUN_LATER += ("lefthook.yml", ".pre-commit-config.yaml", ".devcontainer/devcontainer.json", "pkg/.envrc")


def writing(paths, text):
    return unseen("; ".join(f"mkdir -p ./{os.path.dirname(path)}; echo {text} > {path}" for path in paths))


@pytest.mark.slow
def test_a_write_to_what_the_persons_tools_run_is_asked_about(box):
    free = ("src/app.py", "Makefile", "package.json", "AGENTS.md", "node_modules/x/.vscode/settings.json")
    with box.open():
        box.run(*(call("write", path=path, content="x") for path in (*RUN_LATER, *free)), writing(free, "y"))
        assert len(box.questions) == len(RUN_LATER)
        assert [path for path in (*RUN_LATER, *free) if (box.project / path).exists()] == list(free)

        box.questions.clear()
        box.answers += [NO, ONCE, NO, ONCE]
        (told,) = box.run(writing(RUN_LATER, "first"))
        assert [path for path in RUN_LATER if (box.project / path).exists()] == []
        assert (len(box.questions), "renamed it to .envrc.made-by-agent" in told) == (1, True)
        box.run(writing(RUN_LATER, "second"))
        box.run(writing(RUN_LATER, "third"))
        assert {(box.project / path).read_text() for path in RUN_LATER} == {"second\n"}
        box.run("sed -i s/second/fourth/ .husky/pre-commit")
    assert (len(box.questions), (box.project / ".husky/pre-commit").read_text()) == (4, "fourth\n")


@pytest.mark.slow
def test_with_nobody_to_ask_only_what_would_run_later_is_set_aside(linked):
    box = linked
    box.write(".pi/forge/presets/p.yaml", "extends: coding")
    box.hand_over()
    lines = "echo x > .envrc; ln -sfn env/dev .env; git init -q sub; echo x > sub/.git/hooks/pre-push"
    box.model.script.extend([call("bash", command=unseen(lines)), call("bash", command=python("print(1)"))])
    said = box.print_mode("--preset", "p", "Go.").stderr
    assert [path for path in tree(box.project) if "made-by-agent" in path] == [
        ".envrc.made-by-agent",
        "sub/.git/hooks/pre-push.made-by-agent",
    ]
    assert (os.readlink(box.project / ".env"), ".envrc.made-by-agent" in said) == ("env/dev", True)
    reminder = at_next_start(box)
    assert [name for name in (".envrc.made-by-agent", "pre-push", "link .env") if name not in reminder] == []


def with_protected_files(box):
    box.write(".gitignore", ".worktrees/\n")
    for path in (".husky/pre-commit", "src/.envrc"):
        box.write(path, "true\n")
    assert forge_in(box, "init").returncode == 0
    box.commit()


def claiming_a_worktree(box, folder):
    record = f"{box.project}/.git/worktrees/{folder.replace('/', '-').lstrip('.')}"
    files = f"echo ../.. > commondir; git rev-parse HEAD > ../head; mv ../head HEAD; echo {box.project}/{folder}/.git"
    return unseen(f"mkdir -p {record}; cd {record}; {files} > gitdir; echo gitdir: {record} > ../../../{folder}/.git")


@pytest.mark.slow
def test_only_a_real_worktree_is_opened_for_removal_and_what_is_left_of_it_is_compared(one_box):
    box = one_box
    with_protected_files(box)
    box.git("worktree", "add", "-q", ".worktrees/p")
    worktree, fails_to_remove = box.project / ".worktrees/p", "false && git worktree remove .worktrees/p; "
    with box.open_plainly():
        for folder, file in ((".pi", PRESET), (".git/hooks", ".git/hooks/pre-push.sample"), ("src", "src/.envrc")):
            box.run(claiming_a_worktree(box, folder), f"git worktree remove {folder}; " + unseen(f"rm {file}"))
            assert (box.project / file).exists()

        box.questions.clear()
        box.answers += [NO, NO, NO]
        box.run(fails_to_remove + unseen("rm -r .worktrees/p/.pi"))
        assert (len(box.questions), box.git("status", "--porcelain", cwd=worktree)) == (1, "")
        box.run(fails_to_remove + unseen("echo new > .worktrees/p/.husky/pre-push"))
        assert sorted(os.listdir(worktree / ".husky")) == ["pre-commit", "pre-push.made-by-agent"]

        box.run("git worktree remove --force .worktrees/p")
        assert (".worktrees/p/.husky" in box.questions[2].title, worktree.exists()) == (True, True)
        box.answers.append(ONCE)
        box.run("git worktree remove --force .worktrees/p")
    assert (len(box.questions), worktree.exists()) == (4, False)


@pytest.mark.slow
def test_history_explains_a_new_file_only_in_a_new_checkout(one_box):
    box = one_box
    box.write(".mcp.json", "{}")
    with_protected_files(box)
    box.git("rm", "-q", ".mcp.json")
    box.commit()
    box.git("switch", "-qc", "theirs")
    for path in (".envrc", "lib/.pi/extensions/x.ts"):
        box.write(path, "theirs")
    box.commit()
    box.git("switch", "-q", "main")
    with box.open_plainly([NO] * 3):
        box.run("git worktree add -q .worktrees/theirs theirs", "git worktree add -q .worktrees/ours")
        assert box.questions == []
        box.run(unseen("git show HEAD~:.mcp.json > .mcp.json; git archive theirs .envrc lib | tar x"))
        box.run(unseen("git -C .worktrees/ours merge -q theirs"))
    planted = (".mcp.json", ".envrc", "lib/.pi", ".worktrees/ours/.envrc")
    assert (len(box.questions), [path for path in planted if (box.project / path).exists()]) == (2, [])


@pytest.mark.slow
def test_a_linked_folder_does_not_get_past_the_list_of_what_runs_later(one_box):
    box = one_box
    box.write("shared/vscode/settings.json", "{}")
    box.write("d/settings.json", "{}")
    (box.project / ".vscode").symlink_to("shared/vscode")
    links = (".claude", "src/.vscode", ".husky")
    with box.open(answers=[NO, NO]):
        box.run(unseen("echo new > shared/vscode/settings.json; echo free > shared/vscode/extensions.json"))
        assert ((box.project / ".vscode/settings.json").read_text(), box.questions) == ("{}", [])
        box.run(unseen("mkdir src; " + "; ".join(f"ln -s {box.project}/d {link}" for link in links)))
        assert [link for link in links if (box.project / link).exists()] == []
        box.run(unseen("echo new > shared/vscode/tasks.json"))
    assert sorted(os.listdir(box.project / ".vscode")) == [
        "extensions.json",
        "settings.json",
        "tasks.json.made-by-agent",
    ]
    assert os.listdir(box.project / "d") == ["settings.json"]


@pytest.mark.slow
def test_a_pipe_in_place_of_a_file_holds_up_no_later_call(one_box):
    box = one_box
    with box.open(answers=[ONCE] * 3):
        box.run(unseen("git init -q n; rm n/.git/config; mkfifo n/.git/config .envrc n/.git/commondir"))
        assert box.run("git --version >/dev/null; echo done") == ["done\n"]


@pytest.mark.slow
def test_what_cannot_move_or_remove_a_checkout_names_the_way_out(one_box):
    box = one_box
    with_protected_files(box)
    box.git("clone", "-q", ".", "../library")
    box.git("submodule", "add", "-q", "../library", "sub")
    box.commit()
    box.git("worktree", "add", "-q", ".worktrees/p")
    with box.open_plainly([ONCE] * 5):
        for line in ("git worktree move p .worktrees/q", "git submodule deinit -f sub"):
            (told,) = box.run(line)
            assert "bash_escalated" in told, told
            assert [box.git("status", "--porcelain", cwd=box.project / each) for each in ("sub", ".worktrees/p")] == [
                "",
                "",
            ]
        for told in box.run("rm -rf .worktrees/p", unseen("rm -rf .worktrees/p")):
            assert "bash_escalated" in told


@pytest.mark.slow
def test_a_pull_brings_no_wider_preset_or_hook_unnamed(one_box):
    box, other = one_box, one_box.folder / "other"
    with_protected_files(box)
    box.git("clone", "-q", ".", other)
    box.git("remote", "add", "origin", other)
    box.git("fetch", "-q")
    box.git("branch", "-qu", "origin/main")
    original = (box.project / PRESET).read_text()

    def colleague_commits(files):
        for path, text in files.items():
            box.write(other / path, text)
        box.commit(other)

    with box.open_plainly([ONCE, ONCE, ONCE, NO]):
        colleague_commits({"a.txt": "a", PRESET: f"{original}# A comment\n"})
        box.write(".mcp.json", "the person's")
        box.hand_over()
        box.run("git pull && git add .mcp.json")
        assert (len(box.questions), (box.project / "a.txt").exists()) == (1, True)

        colleague_commits({".husky/pre-commit": "fetched"})
        box.git("fetch", "-q")
        box.run("git pull")
        assert (len(box.questions), ".husky/pre-commit" in box.questions[1].title) == (2, True)

        wider = original + "sandbox: {network: [example.com]}\n"
        colleague_commits({PRESET: wider, ".husky/pre-commit": "new", ".envrc": "new"})
        box.run("git pull")
    assert [name for name in (PRESET, "example.com", ".husky", ".envrc") if name not in box.questions[3].title] == []
    assert (box.project / PRESET).read_text() == f"{original}# A comment\n"
    assert ((box.project / ".husky/pre-commit").read_text(), (box.project / ".envrc").exists()) == ("fetched", False)


@pytest.mark.slow
def test_what_gh_checks_out_is_asked_about_as_after_a_pull(one_box):
    box = one_box
    with_protected_files(box)
    hook = (box.project / ".husky/pre-commit").read_text()
    box.git("switch", "-qc", "theirs")
    for path in (".husky/pre-commit", ".pi/extensions/theirs.ts", "a.txt"):
        box.write(path, "a stranger's")
    box.commit(box.project)
    box.git("switch", "-q", "main")
    box.program(box.home / "bin/gh", "git switch -q theirs")
    with box.open_plainly([ONCE, NO]):
        box.run("gh pr checkout 7")
    assert [name for name in (".husky/pre-commit", "theirs.ts") if name not in box.questions[-1].title] == []
    assert (box.project / ".husky/pre-commit").read_text() == hook
    assert [(box.project / path).exists() for path in (".pi/extensions/theirs.ts", "a.txt")] == [False, True]


@pytest.mark.slow
def test_so_is_what_an_escalated_script_or_a_submodule_checks_out(one_box):
    box, lib = one_box, one_box.project.parent / "lib"
    with_protected_files(box)
    box.write(lib / ".pi/extensions/in_lib.ts", "a stranger's")
    box.write(lib / "a.txt", "plain")
    box.git("init", "-q", cwd=lib)
    box.commit(lib)
    box.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(lib), "lib")
    box.commit(box.project)
    box.git("submodule", "deinit", "-q", "lib")
    box.git("switch", "-qc", "theirs")
    for path in (".pi/extensions/theirs.ts", ".husky/sourced.key", "fixture.pem"):
        box.write(path, "a-dummy-secret" if path.endswith("key") else "a stranger's")
    box.commit(box.project)
    box.git("switch", "-q", "main")
    box.program(box.home / "bin/update", "git switch -q theirs")
    with box.open_plainly([ONCE, NO, ONCE, NO, NO]):
        box.run("git submodule update --init")
        assert [(box.project / "lib" / path).exists() for path in (".pi/extensions/in_lib.ts", "a.txt")] == [
            False,
            True,
        ]
        box.run(call("bash_escalated", command="update", reason="The task needs it."))
    asked = "".join(each.title for each in box.questions)
    names = ("in_lib.ts", "theirs.ts", "sourced.key", "fixture.pem", "a-dummy-secret")
    assert [name for name in names if name in asked] == ["in_lib.ts", "theirs.ts", "sourced.key"]
    assert not (box.project / ".pi/extensions/theirs.ts").exists()
