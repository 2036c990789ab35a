"""Extended policies and packages on real Pi."""

import sys
import sysconfig
import venv

import pytest
from plugin_package import lay_out
from sandboxed import unseen
from support import CONTROLS, NEWEST, eventually, extension, forge_in, outputs, processes_in, told

from forge.testing.reply import call

pytestmark = pytest.mark.slow

POLICY = ".pi/forge/policy.yaml"
SHARED = "extends: ../../shared/base.yaml\n"


def forbidding(name):
    return f"rules: [{{verdict: deny, paths: [{name}]}}]\n"


def write(path):
    return call("write", path=str(path), content="x")


def install_editable(scratch, files):
    """Has the loader start Forge from an environment of its own, with a plugin whose code is in the project."""
    folder = scratch.home / "venv"
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    scratch.write(site / "real.pth", f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    loader = scratch.install()
    loader.write_text(loader.read_text().replace(sys.executable, f"{folder}/bin/python"))
    return lay_out(scratch.write, site, "acme", files, source=scratch.project / "src")


def test_a_crash_keeps_the_parent_and_a_reload_reads_it_again(pi):
    extension(pi, CONTROLS)
    pi.write(POLICY, SHARED)
    pi.write("shared/base.yaml", forbidding("a"))
    with pi.start() as client:
        pi.turn(client, write("a"), write("shared/base.yaml"))
        assert (pi.project / "shared/base.yaml").read_text() == forbidding("a")
        pi.turn(client, prompt="/preset use none")
        pi.write("shared/base.yaml", forbidding("b"))
        (python,) = processes_in(pi, "forge.hosts.pi.server")
        python.kill()
        eventually(lambda: not python.is_running())
        pi.turn(client, write("a"), write("c"))
        assert [(pi.project / name).exists() for name in "ac"] == [False, True]
        pi.turn(client, prompt="/do-reload")
        pi.turn(client, write("a"), write("b"))
        assert [(pi.project / name).exists() for name in "ab"] == [True, False]


def test_a_packages_preset_and_policy_hold_in_pi_and_in_its_child(pi):
    files = {
        "policy.yaml": forbidding("a"),
        "presets/house.yaml": "extends: base",
        "presets/base.yaml": forbidding("b"),
    }
    folder = install_editable(pi, files)
    pi.write(POLICY, "extends: package:acme")
    with pi.start("--preset", "package:house") as client:
        events = pi.turn(client, *map(write, ("a", "b", "c")), call("bash", command="printenv FORGE_PRESET"))
    inherited = outputs(events)[-1].strip()
    assert inherited == str(folder / "presets/house.yaml")
    pi.env["FORGE_PRESET"] = inherited
    with pi.start() as child:
        pi.turn(child, *map(write, ("a", "b", "d", folder / "presets/new.yaml")))
    assert [(pi.project / name).exists() for name in "abcd"] == [False, False, True, True]
    assert not (folder / "presets/new.yaml").exists()


@pytest.mark.parametrize("box", [(NEWEST, "root")], indirect=True)
def test_the_sandbox_keeps_parents_and_packages_as_they_are(box):
    folder = install_editable(box, {"policy.yaml": forbidding("a")})
    box.write(POLICY, SHARED)
    parent = box.write("shared/base.yaml", "extends: package:acme\n")
    lines = ("echo >> shared/base.yaml", "mv shared moved", f"touch {folder}/new", "mv src moved", "touch shared/free")
    with box.open():
        box.run(*map(unseen, lines))
    assert parent.read_text() == "extends: package:acme\n"
    assert [path.name for path in folder.iterdir()] == ["policy.yaml"]
    assert (box.project / "shared/free").exists()


def test_a_policys_tests_go_through_real_pi(pi):
    pi.write(POLICY, forbidding("a") + "tests: [{tool: read, input: {path: a}, expect: deny}]")
    assert forge_in(pi, "test", "--host", pi.pi.version).stdout == "1 passed, 0 failed\n"


@pytest.mark.parametrize("box", [(NEWEST, "root")], indirect=True)
def test_the_sandbox_puts_back_a_link_on_the_way_to_a_parent(box):
    box.write("real/company.yaml", "rules: [{verdict: deny, commands: [dd]}]\n")
    (link := box.project / "vendor").symlink_to("real")
    box.write(".pi/forge/policy.yaml", "extends: ../../vendor/company.yaml\n")
    replace = """python3 -c 'import os; open("vendor/notes", "w"); os.unlink("vendor"); os.symlink(".", "vendor")'"""
    with box.open():
        for line in (replace, unseen("rm vendor")):
            box.run(line)
            assert (str(link.readlink()), (link / "notes").exists()) == ("real", True)
    assert len(box.questions) == 2

    box.model.script.append(call("bash", command=replace))
    box.print_mode("--preset", "p", "Go.")
    assert (str(link.readlink()), "Forge has put it back" in told(box)) == ("real", True)
