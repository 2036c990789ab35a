"""A session's folder: how long it is kept, and what is copied into it."""

import os
import tempfile
import time
from pathlib import Path

import pytest

from forge.config.layout import sessions_folder
from forge.policy.file_access import FileAccess
from forge.policy.sandbox_status import SandboxStatus
from forge.sandbox.temp_folder import SessionFolder, share_pi_files
from forge.sandbox.workspace.cleanup_process import prune_sessions

pytestmark = pytest.mark.usefixtures("work")


def used(name, days_ago):
    folder = SessionFolder(name)
    folder.hold()
    Path(folder.tmp, "file").touch()
    moment = time.time() - days_ago * 24 * 3600
    os.utime(os.path.dirname(folder.tmp), (moment, moment))
    return folder


def test_only_what_is_old_or_empty_and_not_held_is_pruned(work):
    held, recent, old, empty = used("held", 8), used("recent", 6), used("old", 8), used("empty", 0)
    precious = work.write("precious/file", "")
    Path(empty.tmp, "file").unlink()
    Path(old.tmp, "link").symlink_to(precious.parent)
    Path(old.tmp, "closed").mkdir(mode=0)
    (sessions_folder() / "link").symlink_to(precious.parent)
    os.utime(precious.parent, (0, 0))
    last_use = os.stat(sessions_folder() / "recent").st_mtime
    for folder in (recent, old, empty):
        folder.let_go()
    prune_sessions(str(sessions_folder()))
    held.let_go()
    assert sorted(os.listdir(sessions_folder())) == ["held", "link", "recent"]
    assert (precious.exists(), os.path.isdir(held.launch), os.path.isdir(recent.launch)) == (True, True, False)
    assert os.stat(sessions_folder() / "recent").st_mtime == pytest.approx(last_use, abs=1)


@pytest.mark.parametrize("session_id", ["..", "../a", "/", "a" * 300, "_once-a", "\ud800"], ids=ascii)
def test_any_session_id_names_one_lasting_folder(session_id):
    folder = used(session_id, 0)
    folder.let_go()
    prune_sessions(str(sessions_folder()))
    assert Path(folder.tmp).resolve().parents[1] == sessions_folder()
    assert os.listdir(SessionFolder(session_id).tmp) == ["file"]


def test_pis_output_is_copied_but_never_through_a_link(work):
    folder = used("s", 0)
    folder.let_go()
    file_access = FileAccess.of(work.open("extends: coding").rulebook, SandboxStatus(tmp=folder.tmp))
    precious, missing = work.write("precious", "mine"), work.project / "missing"
    with tempfile.NamedTemporaryFile(prefix="pi-bash-", dir="/tmp") as saved:
        Path(saved.name).write_text("output")
        copy = Path(file_access.on_disk(saved.name))
        for target in (precious, missing):
            copy.symlink_to(target)
            share_pi_files(saved.name, file_access)
            copy.unlink()
        share_pi_files(f"See {saved.name}.", file_access)
    assert (precious.read_text(), missing.exists(), copy.read_text()) == ("mine", False, "output")
