"""A call reuses what was worked out for earlier ones, but never once the disk gives another answer."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from engine_double import doubled_sandbox

from forge.base.fs import TICK_NS, Disk, stamp_of
from forge.base.git import RepositoryFinder, repository_around
from forge.sandbox.secrets import stand_in_files

VALUE = "q8Zr4Tn1Vb7Kx2Lm9Wd3"


@pytest.fixture
def box(work):
    subprocess.run(["git", "init", "-q", work.project], check=True)
    work.write("app/.env", f"API_KEY={VALUE}\nTITLE=my own shop\n")
    with doubled_sandbox(work, "extends: coding") as box:
        yield box


def seen(box, path):
    """What a call reads at a path. The wait lets every file grow old enough to be remembered."""
    time.sleep(2 * TICK_NS / 1e9)
    mount = box.begin().confinement.mount_at(str(path))
    box.end()
    return (Path(mount.source) if mount.path == str(path) else path).read_text()


def overwrite(path, old, new):
    """The file keeps its inode, its size and its mtime."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def test_an_unchanged_file_is_not_masked_again_and_an_edited_one_is(box, work, monkeypatch):
    file = work.project / "app/.env"
    first = seen(box, file)
    with monkeypatch.context() as patch:
        patch.setattr(stand_in_files, "stand_in_for", lambda *_, **__: pytest.fail("It was masked again."))
        assert seen(box, file) == first
    overwrite(file, "API_KEY", "NEW_KEY")
    assert (text := seen(box, file)).startswith("NEW_KEY=")
    assert VALUE not in text


def test_a_stand_in_follows_the_example_beside_its_file(box, work):
    file, example = work.project / "app/.env", work.project / "app/.env.example"
    assert VALUE not in seen(box, file)
    example.write_text(f"API_KEY={VALUE}\n")
    assert VALUE in seen(box, file)
    overwrite(example, VALUE, VALUE[::-1])
    assert VALUE not in seen(box, file)


def test_a_stand_in_follows_the_index_and_the_repository_around_its_file(box, work):
    file = work.project / "app/.env"
    assert "my own shop" not in seen(box, file)
    subprocess.run(["git", "add", "-f", file], cwd=work.project, check=True)
    assert "my own shop" in seen(box, file)
    subprocess.run(["git", "init", "-q", file.parent], check=True)
    assert "my own shop" not in seen(box, file)


def test_a_stand_in_follows_its_files_mode(box, work):
    file = work.project / "app/.env"
    for mode in (0o600, 0o700, 0o600):
        file.chmod(mode)
        seen(box, file)
        assert os.stat(box.engine.launched[-1].confinement.mount_at(str(file)).source).st_mode & 0o777 == mode


def test_an_env_file_is_covered_whenever_it_is_no_folder(box, work):
    file = work.project / "app/.env"
    stand_in = seen(box, file)
    file.rename(work.project / "kept")
    work.write("app/.env/pyvenv.cfg", "home = /usr/bin\n")
    assert seen(box, file / "pyvenv.cfg") == "home = /usr/bin\n"
    assert box.engine.launched[-1].confinement.mount_at(str(file)).path == str(work.project)
    file.rename(work.project / "venv")
    (work.project / "kept").rename(file)
    assert seen(box, file) == stand_in


def test_a_hard_link_is_covered_although_the_scan_finds_nothing_new(box, work):
    file, link = work.project / "app/.env", work.project / "notes"
    stand_in = seen(box, file)
    os.link(file, link)
    assert seen(box, link) == stand_in


def test_the_stamp_of_a_file_that_has_just_changed_equals_no_other(tmp_path, monkeypatch):
    (file := tmp_path / "file").touch()
    monkeypatch.setattr(time, "time_ns", lambda: file.stat().st_ctime_ns + TICK_NS // 2)
    assert stamp_of(str(file)) != stamp_of(str(file))


def test_one_finder_gives_each_file_the_repository_that_a_search_of_its_own_does(tmp_path):
    for folder in ("a/.git", "a/b/c/.git", "a/d"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "a/b/.git").symlink_to("nowhere")
    (tmp_path / "a/d/.git").write_text("gitdir: ../.git")
    finder = RepositoryFinder(Disk())
    for path in (f"{tmp_path}/{name}" for name in ("a/b/c/e/f", "a/b/f", "a/b/c/f", "a/d/f", "a/f", "f")):
        assert finder.holding(path) == repository_around(os.path.dirname(path), Disk())
