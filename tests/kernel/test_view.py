"""What a command finds in the file system that a real engine gives it."""

import os
import shlex
import socket
import subprocess
from contextlib import suppress

import pytest
from machine import ON_LANDLOCK
from sandboxed import SECRET, python, tree
from support import eventually
from users import NOBODY

from forge.policy.file_access import Level
from forge.sandbox.engines.self_test import run_quietly
from forge.sandbox.plan.mounts import SandboxError


def hidden(path, kind="file"):
    return path, Level.HIDDEN, kind, path


def read_only(path, kind="file"):
    return path, Level.READ_ONLY, kind, path


def test_git_changes_the_copy_of_a_redirected_config(with_view):
    box = with_view
    assert box.engine.can_redirect
    box.run("git init -q")
    config = box.project / ".git/config"
    before = config.read_text()
    copy = box.write(box.session / "copy/config", before)
    line = "git config a.b c && git config a.b && ! rm .git/config && ! mv .git moved"
    assert box.run(line, (config, Level.WRITABLE, "redirect", copy)) == "c\n"
    assert config.read_text() == before
    assert "b = c" in copy.read_text()
    # Bubblewrap leads git to the copy by a link. The supervisor opens the copy in the file's place.
    box.run(f"test {'-f' if ON_LANDLOCK else '-L'} .git/config", (config, Level.WRITABLE, "redirect", copy))


@pytest.mark.only_on("bubblewrap", "it is about how bubblewrap mounts")
def test_an_engine_that_may_not_mount_says_that_it_cannot_redirect(start):
    engine = start("options").engine
    assert engine.can_substitute
    assert not engine.can_redirect


@pytest.mark.parametrize(
    "place",
    [
        "project",
        "project in /tmp",
        pytest.param("private /tmp", marks=pytest.mark.only_on("bubblewrap", "Landlock has no private /tmp")),
    ],
)
def test_copies_and_stand_ins_take_the_place_of_the_real_files(start, tmp_path, way, place):
    box = start(way, tmp_path / "project") if place == "project in /tmp" else start(way)
    seen, real = ("/tmp", box.tmp) if place == "private /tmp" else (box.project, box.project)
    for name in ("a/kept/file", "a/kept/large/file", "b/secret"):
        box.write(real / name, "real ")
    copy = box.write(box.session / "copy/file", "copy ").parent
    output = box.run(
        f"cd {seen} && cat a/kept/file a/kept/large/file b/secret && echo new >a/kept/file"
        " && ! touch a/kept/large/file && ! touch b/secret && ! mv a moved && ! mv b moved && ! mv a/kept a/moved",
        (f"{seen}/a/kept", Level.WRITABLE, "folder", copy),
        (f"{seen}/a/kept/large", Level.READ_ONLY, "folder", real / "a/kept/large"),
        (f"{seen}/b/secret", Level.READ_ONLY, "file", box.write(box.session / "stand-in", "stand-in")),
    )
    assert output == "copy real stand-in"
    assert (copy / "file").read_text() == "new\n"
    assert (real / "a/kept/file").read_text() == "real "


def test_a_command_has_no_privilege_and_inherits_no_variable(any_way):
    secret = any_way.write(".env", SECRET)
    line = "! unshare -U true && ! umount .env && ! cat .env && grep ^Cap /proc/self/status && env"
    output = any_way.run(line, hidden(secret))
    held = [int(line.split()[1], 16) for line in output.splitlines() if line.startswith("Cap") and "Bnd" not in line]
    # With no user namespace, root keeps CAP_CHOWN, CAP_DAC_OVERRIDE and CAP_FOWNER, for a project of another owner.
    over_files = 0b1011 if ON_LANDLOCK and os.getuid() == 0 else 0
    assert held == [0, over_files, over_files, 0]
    assert "FORGE_COMMAND" not in output


@pytest.mark.only_on("bubblewrap", "Landlock has no init process")
def test_a_command_cannot_inspect_or_end_the_init_process(start):
    box = start("shared")
    assert "init.py" in box.run("cat /proc/1/cmdline")
    box.run("! ls /proc/1/root/ && ! readlink /proc/1/fd/0 && ! readlink /proc/1/ns/mnt && ! true </proc/1/mem")
    seize = python("import ctypes; print(ctypes.CDLL(None).ptrace(0x4206, 1, 0, 0))")
    assert box.run(seize) == "-1\n"
    box.run("kill -TERM 1; kill -INT 1; kill -KILL 1; true")
    assert box.run("echo alive") == "alive\n"


def test_files_move_freely_between_pinned_folders(any_way):
    secrets = [hidden(any_way.write(f"{name}/deep/.env", SECRET)) for name in "ab"]
    any_way.write("a/deep/file")
    move = python("import os; os.rename('a/deep/file', 'b/deep/file'); os.rename('b/deep/file', 'file')")
    any_way.run(f"{move} && ! mv a c && ! mv b/deep b/other", *secrets)
    assert (any_way.project / "file").exists()


def test_a_hidden_folder_shows_only_its_exceptions(any_way):
    any_way.write("keys/secret", SECRET)
    keys, public = any_way.project / "keys", any_way.write("keys/sub/public", "public")
    (keys / "link").symlink_to("sub/public")
    link = (keys / "link", Level.READ_ONLY, "link", "sub/public")
    output = any_way.run(
        "! touch keys/new && ! cat keys/secret && ls keys && cat keys/link",
        hidden(keys, "folder"),
        read_only(public),
        link,
    )
    # The supervisor hands out the real folder, so the other names in it show there too.
    assert output == ("link\nsecret\nsub\npublic" if ON_LANDLOCK else "link\nsub\npublic")


def test_what_has_vanished_since_the_scan_is_passed_over(any_way):
    gone = any_way.project / "gone"
    any_way.run(
        "true",
        hidden(any_way.project / ".env"),
        hidden(gone / "deep/db.sock"),
        hidden(gone / "keys", "folder"),
        read_only(gone / "config"),
        read_only(gone / "hooks", "folder"),
        hidden(any_way.project.parent / "elsewhere/deep/db.sock"),
        hidden("/tmp/gone/.env"),
    )
    assert (tree(any_way.project), tree(any_way.tmp)) == ([], [])


def test_what_has_changed_its_kind_since_the_scan_stays_hidden(any_way):
    folder, file = any_way.write("was-file/key", SECRET).parent, any_way.write("was-folder", SECRET)
    (link := any_way.project / "link").symlink_to("nowhere")
    any_way.run("! cat was-file/key && ! cat was-folder", hidden(folder), hidden(file, "folder"), hidden(link))
    assert not (any_way.project / "nowhere").exists()


def test_a_file_that_is_deleted_just_before_the_command_starts_does_not_come_back(with_view):
    secret = with_view.write("app/.env", SECRET)
    launch = with_view.launch("true", hidden(secret))
    secret.unlink()
    secret.parent.rmdir()
    assert run_quietly(launch).returncode == 0
    assert tree(with_view.project) == []


def test_a_line_that_starts_later_covers_a_file_that_was_saved_meanwhile(any_way):
    secret = any_way.write(".env", "old")
    launch = any_way.launch("cat .env; echo ran", hidden(secret), starts_later=True)
    any_way.write("new", SECRET).rename(secret)
    assert run_quietly(launch).stdout == b"ran\n"


def test_a_socket_in_a_closed_folder_fails_nothing_and_stays_unreachable(any_way, far_from_tmp):
    closed = far_from_tmp / "closed"
    (closed / "a/b").mkdir(parents=True)
    path = closed / "a/b/s"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        if os.getuid() == 0:
            # Root of a user namespace has no other user to give it to.
            with suppress(OSError):
                os.chown(closed, NOBODY, NOBODY)
        closed.chmod(0o700 if os.getuid() == 0 else 0)
        connect = python(f"import socket; print(socket.socket(socket.AF_UNIX).connect_ex({str(path)!r}) > 0)")
        assert any_way.run(connect, hidden(path)) == "True\n"


@pytest.mark.only_on("bubblewrap", "it is about how bubblewrap mounts")
def test_more_mounts_than_bubblewrap_takes_are_refused_with_their_folder(start):
    box = start("options")
    secrets = [hidden(box.write(f"many/p{number}/app/.env")) for number in range(1400)]
    with pytest.raises(SandboxError, match=f"Most are in {box.project}/many[.]"):
        box.launch("true", *secrets)


def test_a_background_command_may_clean_up_when_the_session_ends(start):
    box = start("shared")
    tidy = "trap 'sleep 0.1; rm lock; exit' TERM; touch lock; while :; do sleep 0.02; done"
    box.run(f"sh -c {shlex.quote(tidy)} >/dev/null 2>&1 &")
    eventually((box.project / "lock").exists)
    box.engine.stop()
    assert not (box.project / "lock").exists()


@pytest.mark.only_on("bubblewrap", "it is about how bubblewrap mounts")
def test_the_copy_of_the_disk_that_holds_the_pins_shows_nothing(with_view):
    secret = hidden(with_view.write("app/.env", SECRET))
    assert with_view.run("cd /dev/.forge-pins && find . && ! mv buried other", secret) == ".\n./buried\n"


@pytest.mark.only_on("bubblewrap", "it is about how bubblewrap mounts")
def test_a_folder_stays_pinned_whatever_has_become_of_the_others(with_view):
    """The names share their first letters, and one folder that held a secret is now a file."""
    secrets = [hidden(with_view.write(f"{name}/deep/.env", SECRET)) for name in ("app", "apple")]
    with_view.run("! mv app other && ! mv apple other && ! mv app/deep app/other", *secrets)
    with_view.run("! mv app other && ! mv app/deep app/other", secrets[0])
    was_a_folder = with_view.write("april")
    with_view.run("! mv app other && mv april may", secrets[0], hidden(was_a_folder / "deep/.env"))


@pytest.mark.only_on("bubblewrap", "Landlock shows the machine's /dev")
def test_each_call_has_devices_terminals_and_shared_memory_of_its_own(any_way):
    names = "core fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert any_way.run("echo >/dev/null && touch /dev/shm/left && echo $(ls /dev)") == f"{names}\n"
    assert any_way.run("ls /dev/shm /dev/pts; head -c 2 /dev/zero") == "/dev/pts:\nptmx\n\n/dev/shm:\n\0\0"
    assert any_way.run(python("import os; print(os.ttyname(os.openpty()[1]))")) == "/dev/pts/0\n"


@pytest.mark.only_on("bubblewrap", "it is about how bubblewrap mounts")
@pytest.mark.parametrize("starts_later", [False, True])
def test_no_other_device_opens_and_the_kernels_settings_are_read_only(any_way, starts_later):
    (shown := any_way.project / "devices").mkdir()
    line = "test -c devices/zero && ! head -c 1 devices/zero && cat /proc/self/mountinfo"
    done = run_quietly(any_way.launch(line, (shown, Level.WRITABLE, "folder", "/dev"), starts_later=starts_later))
    assert done.returncode == 0, done.stderr
    flags = {row.split()[4]: row.split()[5].split(",") for row in done.stdout.decode().splitlines()}
    usable = {f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "pts")}
    assert {path for path in flags if "nodev" not in flags[path]} <= usable
    assert all("nosuid" in each for each in flags.values())
    assert "ro" in flags["/proc/sys"]


@pytest.mark.only_on("bubblewrap", "it is about how bubblewrap mounts")
def test_a_hidden_root_gets_the_systems_folders_and_a_file_can_be_shown_in_dev(any_way):
    programs = [
        (path, Level.READ_ONLY, "link", os.readlink(path)) if os.path.islink(path) else read_only(path, "folder")
        for path in filter(os.path.exists, ("/bin", "/lib", "/lib64", "/usr"))
    ]
    shown = ("/dev/.shown", Level.READ_ONLY, "file", any_way.write(any_way.session / "shown", "text"))
    line = "cat /dev/.shown /dev/null && ! touch /dev/.shown && test -d /proc/self && ! test -e /etc"
    assert any_way.run(line, hidden("/", "folder"), *programs, shown) == "text"


@pytest.mark.only_on("bubblewrap", "Landlock shows the machine's /dev")
@pytest.mark.parametrize("starts_later", [False, True])
def test_a_command_gets_a_name_for_a_terminal_only_if_it_writes_to_one(any_way, starts_later):
    outer, inner = os.openpty()
    with open(outer, "rb"), open(inner, "rb"):
        for output, name in ((inner, "/dev/console\n"), (subprocess.DEVNULL, "not a tty\n")):
            line, env, shell = any_way.launch("tty >name", starts_later=starts_later)
            subprocess.run([shell, "-c", line], env=env, stdin=inner, stdout=output)
            assert (any_way.project / "name").read_text() == name


@pytest.mark.only_on("bubblewrap", "on Landlock, root keeps its rights")
@pytest.mark.parametrize("starts_later", [False, True])
def test_a_chown_to_another_user_changes_nothing_and_fails_only_for_an_ordinary_user(any_way, starts_later):
    file = any_way.write("a")
    line = "for owner in 1234 :1234; do chown $owner a; echo $?; done; ls /proc/self/fd | wc -l"
    missing = python("import os; os.chown('missing', os.getuid(), -1)")
    done = run_quietly(any_way.launch(f"{line}; {missing}", starts_later=starts_later))
    status = b"0" if os.getuid() == 0 else b"1"
    assert (done.stdout.split(), b"FileNotFoundError" in done.stderr) == ([status, status, b"4"], True)
    assert (file.stat().st_uid, file.stat().st_gid) == (os.getuid(), os.getgid())
