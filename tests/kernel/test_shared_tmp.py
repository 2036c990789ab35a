"""Where /tmp is shared, new names there work and the person's files there cannot be changed."""

import os
import shlex
import sys
from contextlib import closing
from pathlib import Path

import pytest
from sandboxed import SECRET

from forge import ToolCall
from forge.analysis.sandbox_report import describe
from forge.policy.decision import GRANT, Opening, Placement
from forge.policy.judge.rules import decide
from forge.sandbox.advice import note_for_model
from forge.sandbox.engines.base import SHELL, Job
from forge.sandbox.engines.self_test import run_quietly
from forge.sandbox.runner import SandboxRunner
from forge.sandbox.supervisor import made_names

pytestmark = pytest.mark.only_on("landlock", "the other engine has a private /tmp")


class Tried:
    def __init__(self, work, preset="extends: coding", session_id=""):
        self.project, self.sandbox = work.project, SandboxRunner(work.offline(preset).rulebook, session_id=session_id)
        self.sandbox.start()
        assert self.sandbox.status.problem is None
        self.tmp, self.close = Path(self.sandbox.status.tmp), self.sandbox.close

    def run(self, command, *opened):
        """The output of a command. `report` is what Forge has to say of it."""
        call, job = ToolCall("bash", {"command": command}), Job(command, str(self.project), os.environ, SHELL)
        done = run_quietly(self.sandbox.begin(call, Placement(confined=True, opened=opened), job))
        output = (done.stdout + done.stderr).decode()
        self.report = self.sandbox.end(call.id, output, failed=done.returncode != 0)
        return output

    def may_write(self, path):
        """Whether the judge and the kernel let a file be written. They must agree."""
        decision = decide(self.sandbox.rulebook, ToolCall("write", {"path": str(path)}), self.sandbox.status)
        is_written = self.run(f"mkdir -p {os.path.dirname(path)} && : >> {path}") == ""
        assert is_written == (decision.verdict == "allow"), path
        return is_written


@pytest.fixture
def work(far_work):
    return far_work


def test_a_name_is_the_sessions_only_while_it_is_the_file_that_the_session_made(work, name_in_tmp):
    file, folder, new, moved = (Path(name_in_tmp()) for _ in range(4))
    theirs = [work.write(file, "theirs"), work.write(folder / "a", "theirs")]
    with closing(Tried(work)) as tried:
        assert [tried.may_write(path) for path in (file, folder / "a", folder / "b", new / "a")] == [False] * 3 + [True]
        tried.run(f"rm -rf {file} {folder}; mv {folder} {moved}; mv {new}/a {file}; ln {file} {moved}; chmod 0 {file}")
        assert ([path.read_text() for path in theirs], moved.exists()) == (["theirs"] * 2, False)
        tried.run(f"echo x > {file}")
        assert "Use another name, or $TMPDIR." in note_for_model(tried.report.refused, may_escalate=False)

        assert tried.run(f"mv {new}/a {moved} && rmdir {new}") == ""
        assert tried.may_write(moved)
        moved.unlink()
        moved.touch()
        assert not tried.may_write(moved)
        assert tried.run(f"echo x > {file}; mkdir {new}", *(Opening(str(p), "write", GRANT) for p in (file, new))) == ""
        assert (file.read_text(), tried.may_write(file)) == ("x\n", False)
        described = describe(tried.sandbox)
        assert (described["shared"], "/tmp" in described["writable"]) == (["/tmp"], False)


def test_a_name_that_was_taken_for_a_write_is_given_back_if_the_write_never_comes(work, name_in_tmp):
    file, folder, empty, filled, dated, replaced, last = (Path(name_in_tmp()) for _ in range(7))
    with closing(Tried(work)) as tried:
        for path in (file, folder / "a", empty, filled / "a", dated, replaced):
            tried.sandbox.claim_in_tmp(str(path))
        empty.write_text("")
        (filled / "a").write_text("")
        dated.write_text("An archive may date its files to 1970.")
        os.rename(work.write(name_in_tmp(), ""), replaced)
        for path in (filled, dated, replaced):
            os.utime(path, (0, 0))
        tried.sandbox.rest()
        assert [path for path in (file, folder, empty, filled, dated, replaced) if not path.exists()] == [file, folder]
        tried.sandbox.claim_in_tmp(str(last))
    assert not last.exists()


def test_a_record_of_a_later_version_leaves_the_name_to_the_person(tmp_path, monkeypatch):
    made, names = bytes(tmp_path / "a name"), made_names.MadeNames(bytes(tmp_path))
    os.mkdir(made)
    names.add(made)
    assert names.paths() == [made]
    with monkeypatch.context() as later:
        later.setattr(made_names, "VERSION", b"2")
        names.add(made)
    assert (names.holds(made), names.paths()) == (False, [])


def test_rules_hold_in_what_the_session_made_and_the_rest_is_not_looked_at(work, name_in_tmp):
    own, theirs, named = name_in_tmp(), name_in_tmp(), name_in_tmp()
    work.write(f"{theirs}/deep/a.key", SECRET)
    work.write(f"{named}/file", SECRET)
    preset = f"sandbox: {{}}\nrules: [{{verdict: deny, paths: ['/tmp/**/*.key', '{named}/**']}}]"
    with closing(Tried(work, preset)) as tried:
        assert tried.run(f"mkdir -p {own}/deep && echo {SECRET} | tee {own}/deep/a.key > $TMPDIR/a.key") == ""
        assert (tried.report.pending, tried.report.noticed) == ([], [])
        assert SECRET not in tried.run(f"cat {own}/deep/a.key $TMPDIR/a.key {named}/file")
        assert [path for path, _ in tried.sandbox.guard.scan() if path.startswith(theirs)] == []


def test_nothing_can_be_planted_where_forge_pi_or_git_would_look(work, name_in_tmp, monkeypatch):
    monkeypatch.setenv("PI_CODING_AGENT_DIR", f"{(missing := name_in_tmp())}/agent")
    with closing(Tried(work)) as tried:
        assert not tried.may_write(f"{missing}/agent/settings.json")
        mounts = tried.sandbox.plan(ToolCall("bash"), Placement(confined=True))
        assert [mounts.mount_at(f"/tmp/{name}/a").level.name for name in (".pi", ".agents", ".git")] == [
            "READ_ONLY"
        ] * 3


SERVE = """
import multiprocessing, os, socket, tempfile
with multiprocessing.Manager() as manager: print(manager.list([1]))
server = socket.socket(socket.AF_UNIX)
server.bind(os.path.realpath(tempfile.gettempdir()) + "/" + "s" * 80)
server.listen()
if not os.fork():
    os.closerange(0, 3)
    server.accept()
"""
CONNECT = "import os, socket; socket.socket(socket.AF_UNIX).connect(os.environ['TMPDIR'] + '/' + 's' * 80)"


def test_tmpdir_has_room_for_sockets_and_is_one_with_tmp(work, name_in_tmp):
    move = f"import os, tempfile; os.rename(tempfile.mkdtemp(), '{name_in_tmp()}')"
    with closing(Tried(work)) as tried:
        said = [tried.run(shlex.join([sys.executable, "-c", code])) for code in (SERVE, CONNECT, move)]
        assert said == ["[1]\n", "", ""]
        tried.run("rm -rf $TMPDIR")
        assert tried.tmp.is_dir()
    assert not tried.tmp.exists()


@pytest.mark.slow
def test_a_resumed_session_has_its_names_and_its_tmpdir_but_nothing_that_was_put_in_its_place(work, name_in_tmp):
    own = name_in_tmp()
    with closing(Tried(work, session_id="s")) as first:
        first.run(f"touch {own}; echo kept > $TMPDIR/a")
    with closing(Tried(work, session_id="other")) as other:
        assert not other.may_write(own)
    assert not other.tmp.exists()
    with closing(Tried(work, session_id="s")) as second:
        assert (second.may_write(own), second.run("cat $TMPDIR/a; rm $TMPDIR/a"), second.tmp) == (
            True,
            "kept\n",
            first.tmp,
        )
        second.tmp.rmdir()
        second.tmp.symlink_to(work.home)
        try:
            second.sandbox.keep_alive()
            assert second.run('touch $TMPDIR/b; test -L $TMPDIR || echo "$TMPDIR"') == f"{second.sandbox.status.tmp}\n"
        finally:
            second.tmp.unlink()
    assert not (work.home / "b").exists()
