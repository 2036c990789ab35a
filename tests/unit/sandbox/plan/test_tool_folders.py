"""Rules hold deep in the toolchains and caches of a closed home folder, which are searched once."""

import os

import pytest
from engine_double import doubled_sandbox
from support import Workspace

from forge.sandbox.plan import tool_folders

SECRET = "API_KEY=a-dummy-secret\n"


@pytest.fixture
def work(far_from_tmp, monkeypatch):
    work = Workspace(far_from_tmp)
    monkeypatch.setenv("HOME", str(work.home))
    monkeypatch.setenv("PATH", f"{work.home}/app/bin:{os.environ['PATH']}")
    for name in ("CARGO_HOME", "PIP_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(work.project)
    (work.home / "app/bin").mkdir(parents=True)
    (work.home / "app/lib").mkdir()
    return work


def covered(work, box, names):
    confinement = box.begin().confinement
    around = {name: confinement.mount_at(str(work.home / name)) for name in names}
    return [name for name, mount in around.items() if not mount.level or mount.path == str(work.home / name)]


def test_all_but_packages_is_searched_once(work, monkeypatch):
    own = ["app/a/b/.env", "app/lib/a/prod.env", ".cache/tool/a/b/.env.local", ".cargo/a/b/.env", "app/a/vault/b/key"]
    own += ["app/named/go.env"]
    fetched = [".cache/pip/a/b/.env", ".cargo/registry/a/.env", "app/lib/python3.12/a/.env", "app/go.env"]
    for name in [*own, *fetched, "app/a/b/.env.example"]:
        work.write(work.home / name, SECRET)
    rule = "{verdict: deny, paths: ['**/vault/**', ~/app/named/go.env]}"
    with doubled_sandbox(work, f"extends: coding\nrules: [{rule}]") as box:
        assert covered(work, box, [*own, *fetched, "app/a/b/.env.example"]) == own
        assert box.end().noticed == []
        monkeypatch.setattr(tool_folders, "_entries", None)
        (work.home / own[0]).unlink()
        assert covered(work, box, own) == own[1:]


@pytest.mark.parametrize(("rules", "told"), [("[]", 1), ("[{verdict: deny, paths: [~/.cache/large/**]}]", 0)])
def test_the_person_is_told_once_of_what_is_too_large(work, monkeypatch, rules, told):
    monkeypatch.setattr(tool_folders, "MAX_FOUND", 3)
    for name in [".cache/tool/a/.env", *(f".cache/large/a/b/{number}.env" for number in range(5))]:
        work.write(work.home / name, SECRET)
    with doubled_sandbox(work, f"extends: coding\nrules: {rules}") as box:
        assert covered(work, box, [".cache/tool/a/.env"])
        assert [".cache/large/a/b" in each for each in box.end().noticed] == [True] * told
        box.begin()
        assert box.end().noticed == []
