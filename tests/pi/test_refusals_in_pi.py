"""Refusals and answers as the model, the person and `forge run` get them, on real Pi."""

import json
import os
import re
import shlex
import socket
import stat
import subprocess

import pytest
from sandboxed import Box, python, unseen
from support import NEWEST, command, forge_in, notices, preset
from users import NOBODY, PRESENT, why_no_other_user

from forge.engine.answers import NO, ONCE
from forge.hosts.installer import install_pi
from forge.testing.reply import Reply, call

AUTOMATIC = "extends: coding\nautoActivate: true"
FETCH = "curl -sSf -m 10 http://unlisted.test/"


def lines_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def request_in(note):
    name, value = re.search(r"call bash_escalated with (\w+): (\[.*?\]),", note).groups()
    return {name: json.loads(value)}


@pytest.mark.slow
def test_the_request_that_a_note_names_works_and_is_shown_as_it_was(one_box):
    box = one_box
    box.write(box.home / ".pgpass", "x")
    out = box.write(box.folder / "out dir/old", "x").parent
    write = python(f"open('{out}/new', 'w')")
    with box.open(answers=[ONCE]) as client:
        probed, refused, _ = box.run(unseen("cat ~/.pgpass; echo passed"), write, write)
        told = notices(box.events)
        box.run(call("bash_escalated", command=write, reason="x", **request_in(refused)))
        status = json.loads(command(box, client, "/forge status --json"))["decisions"]
        assert f"(allowed once: write {out})" in command(box, client, "/forge status")
    assert ("Forge" in probed, request_in(refused), (out / "new").exists()) == (False, {"write": [str(out)]}, True)
    assert told.count(f"forge allow write {shlex.quote(str(out))}") == 1
    assert [each["outcome"] for each in status] == ["allow", "refused", "refused", "allow"]
    shown = forge_in(box, "log").stdout
    assert re.findall(r"(?m)^\w+", shown) == ["allow", "refused", "refused", "allow"]
    assert f"allowed once: write {out}" in shown


@pytest.mark.slow
def test_after_a_no_the_model_is_not_sent_to_ask_again_and_the_persons_line_ends_it(one_box):
    box = one_box
    out = box.write(box.folder / "it's out/old", "x").parent
    write = python(f"open({f'{out}/new'!r}, 'w')")
    with box.open(answers=[NO, NO]):
        *_, again, fetched = box.run(
            write, call("bash_escalated", command=write, reason="x", write=[str(out)]), write, FETCH
        )
        line = re.search(r"run: forge (allow write .*)", notices(box.events))[1]
        assert forge_in(box, *shlex.split(line)).returncode == 0
        box.hand_over()
        box.run(write)
    for note in (again, fetched):
        assert ("The user said no" in note, "call bash_escalated" in note) == (True, False), note
    assert ((out / "new").exists(), len(box.questions)) == (True, 2)
    assert "answered no: hosts unlisted.test" in forge_in(box, "log").stdout


@pytest.mark.slow
def test_the_preset_line_that_a_run_prints_ends_the_refusal(one_box):
    box = one_box
    out = box.write(box.folder / "out [1]/old", "x").parent
    script = [call("bash", command=python(f"open('{out}/new', 'w')")), Reply("Done.")]
    preset(box, AUTOMATIC)
    box.hand_over()
    box.model.script += script
    rules = re.findall(r"(?m)^  - .*", forge_in(box, "run", "Go.").stderr)
    preset(box, "\n".join([AUTOMATIC, "rules:", *rules]))
    box.hand_over()
    box.model.script += script
    assert (forge_in(box, "run", "--fail-on-deny", "Go.").returncode, (out / "new").exists()) == (0, True)


@pytest.mark.slow
def test_a_request_to_the_proxy_for_localhost_points_to_ports(one_box):
    with socket.create_server(("127.0.0.1", 0)) as server, one_box.open():
        port = server.getsockname()[1]
        (note,) = one_box.run(f"curl -sSf -m 10 --noproxy '' http://localhost:{port}/")
    assert (request_in(note), one_box.questions) == ({"ports": [port]}, [])


@pytest.mark.slow
def test_a_run_takes_the_automatic_preset_and_fails_on_a_refusal(one_box):
    box = one_box
    file = preset(box, AUTOMATIC)
    box.write("tls.key", "x")
    box.hand_over()
    steps = [call("bash", command=line) for line in ("true", FETCH, FETCH, python("open('tls.key')"))]
    box.model.script += [*steps, Reply("Done.")]
    done = forge_in(box, "run", "--fail-on-deny", "Go.")
    assert (done.returncode, "1 allowed, 0 blocked, 3 refused by the sandbox;" in done.stderr) == (3, True), done.stderr
    assert done.stderr.count("unlisted.test is not a listed host") == 2
    assert done.stderr.count('\nsandbox:\n  network: ["unlisted.test"]\n') == 1
    assert re.search(
        r"tls\.key is hidden\. Only a change to \S+coding\.yaml:\d+ \(restate the rule `private-keys`", done.stderr
    )
    assert "Go on without it, or tell the user." in box.model.requests[-1].texts("tool")[1]

    box.model.script += [steps[1], Reply("Done.")]
    done = forge_in(box, "run", "--jsonl", "Go.")
    (refusal,), summary = [each for each in lines_of(done) if each["type"] == "refused"], lines_of(done)[-1]
    assert (done.returncode, refusal["kind"], refusal["subject"]) == (0, "host", "unlisted.test")
    assert (summary["preset"], summary["allowed"], summary["refused"]) == (str(file), 0, 1)


@pytest.mark.slow
def test_a_run_is_ungated_only_if_that_is_asked_for(bare):
    done = forge_in(bare, "run", "Go.")
    assert (done.returncode, "--preset none" in done.stderr, bare.model.requests) == (2, True, [])
    session = lines_of(forge_in(bare, "run", "--preset", "none", "--jsonl", "Go."))[-1]["session"]
    preset(bare, AUTOMATIC)
    done = forge_in(bare, "run", "--session", session, "Go.")
    assert (done.returncode, "--preset none" in done.stderr, len(bare.model.requests)) == (2, True, 1)


@pytest.mark.slow
def test_a_run_prints_one_block_that_ends_its_refusals_and_keeps_what_the_preset_lists(one_box):
    box = one_box
    kept, *others = (box.write(box.folder / name / "old", "x").parent for name in ("kept", "lib", "lib2"))
    rule = f'{{id: other-folders, verdict: ask, access: write, paths: ["/**"], except: [./**, /tmp/**, {kept}/**]}}'
    preset(box, f"{AUTOMATIC}\nsandbox: {{network: [kept.test]}}\nrules: [{rule}]")
    box.hand_over()
    writes = [call("bash", command=python(f"open('{each}/new', 'w')")) for each in (*others, kept)]
    fetches = [call("bash", command=FETCH.replace("unlisted", name)) for name in ("a", "b")]
    box.model.script += [*writes[:2], *fetches, Reply("Done.")]
    block = "\n".join(re.findall(r"(?m)^(?:rules:|sandbox:|  ).*", forge_in(box, "run", "Go.").stderr))
    assert 'network: ["kept.test", "a.test", "b.test"]' in block
    preset(box, f"{AUTOMATIC}\n{block}")
    box.hand_over()
    box.model.script += [*writes, Reply("Done.")]
    assert forge_in(box, "run", "--fail-on-deny", "Go.").returncode == 0
    assert [(each / "new").exists() for each in (*others, kept)] == [True] * 3


@pytest.mark.slow
def test_the_log_names_the_folder_that_is_always_allowed_to_a_file_tool(one_box):
    box = one_box
    lib = box.write(box.folder / "lib/old", "x").parent
    with box.open(answers=[f"Always allow `write {lib}` in this project"]):
        box.run(*(call("write", path=str(lib / name), content="x") for name in ("a", "sub/b")))
    assert forge_in(box, "log").stdout.count(f"always allowed: write {lib}\n") == 2


@pytest.fixture
def roots_box(engine, far_from_tmp, model):
    """Root's project, in which the folder `vendor` is another user's."""
    if PRESENT != "root" or why_no_other_user():
        pytest.skip("Only the machine's own root can make a file another user's")
    box = Box(far_from_tmp, install_pi(NEWEST), model, "root")
    for name in ("a.txt", "b.txt"):
        os.chown(box.write(f"vendor/{name}", "theirs\n"), NOBODY, NOBODY)
    os.chown(box.project / "vendor", NOBODY, NOBODY)
    return box


@pytest.mark.slow
@pytest.mark.only_on("bubblewrap", "on Landlock, root keeps its rights")
def test_root_is_told_when_another_users_file_is_the_cause_and_only_then(roots_box):
    box = roots_box
    box.write("vendor/own.txt", "own\n").chmod(0o444)
    blamed = {
        "echo more >> vendor/a.txt": ["vendor/a.txt"],
        "touch vendor/new": ["vendor"],
        "cd vendor && echo x > new": ["vendor"],
        "cd vendor && mkdir new": ["vendor"],
        "sed -i s/a/b/ vendor/a.txt": ["vendor"],
        "cd vendor && git init -q": ["vendor"],
        "rm vendor/a.txt vendor/b.txt": ["vendor/a.txt"],
        "echo more >> vendor/own.txt": [],
        "cat vendor/new": [],
        "cd vendor && echo 'git@example.com: Permission denied (publickey).' && false": [],
        "cd vendor && renice -n -5 $$": [],
        "cp -a vendor copy && cat copy/a.txt": [],
    }
    with box.open():
        notes = box.run(*blamed)
        assert notices(box.events).count("Start Pi as the owner") == 1
    named = [re.findall(rf"{box.project}/(\S+) belongs to another user", note) for note in notes]
    assert (named, notes[-1]) == (list(blamed.values()), "theirs\n")


@pytest.mark.slow
@pytest.mark.only_on("bubblewrap", "on Landlock, root keeps its rights")
def test_root_is_warned_of_another_users_project_and_the_remedies_work(roots_box):
    box = roots_box
    os.chown(box.project, NOBODY, NOBODY)
    refused = forge_in(box, "sandbox", "coding", "--", "touch", "first")
    assert ("Commands cannot change this project" in refused.stderr, refused.returncode) == (True, 1)
    box.project.chmod(0o777)
    shared = forge_in(box, "sandbox", "coding", "--", "touch", "first")
    box.project.chmod(0o755)
    box.env["FORGE_SANDBOX_ENGINE"] = "landlock"
    on_landlock = forge_in(box, "sandbox", "coding", "--", "touch", "second")
    del box.env["FORGE_SANDBOX_ENGINE"]
    subprocess.run(["chown", "-R", "root:", "."], cwd=box.project, check=True)
    as_owner = forge_in(box, "sandbox", "coding", "--", "touch", "vendor/third")
    assert [(each.returncode, each.stderr) for each in (shared, on_landlock, as_owner)] == [(0, "")] * 3


@pytest.mark.slow
@pytest.mark.only_on("bubblewrap", "on Landlock, root keeps its rights")
def test_the_model_is_told_of_a_chown_that_did_nothing(roots_box):
    is_told = {
        "chown -R 1234:1234 README.md": True,
        "ls README.md | xargs chgrp 1234": True,
        "chown root: README.md": False,
        "chown root.root README.md": False,
        "chown --reference=README.md README.md": False,
        "chown no-such-user README.md": False,
        "chown $(id -u) README.md": False,
        "cat > setup.sh <<END\nchown app README.md\nEND": False,
    }
    with roots_box.open():
        notes = roots_box.run(*is_told)
    assert ["a change of owner has no effect" in note for note in notes] == list(is_told.values())
    assert (roots_box.project / "README.md").owner() == "root"


@pytest.mark.slow
@pytest.mark.only_on("bubblewrap", "on Landlock, root keeps its rights")
def test_a_copy_of_another_users_setuid_program_does_not_run_as_root(roots_box):
    box = roots_box
    (box.project / "vendor/a.txt").chmod(0o4755)
    (box.project / "vendor").chmod(0o2755)
    with box.open():
        box.run("cp -a vendor by-cp", "mkdir by-tar && tar c -C vendor . | tar x -C by-tar")
    for copy in (box.project / "by-cp", box.project / "by-tar"):
        assert ((copy / "a.txt").read_text(), (copy / "a.txt").stat().st_mode & stat.S_ISUID) == ("theirs\n", 0)
        assert stat.S_IMODE(copy.stat().st_mode) == 0o2755
