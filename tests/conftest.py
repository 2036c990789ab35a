import os
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import turns
from hypothesis import settings
from machine import ENGINE, HAS_NAMESPACES
from sandboxed import ELSEWHERE, Box
from support import NEWEST, OLDEST, Workspace
from users import OTHER, PRESENT, why_no_other_user

from forge.hosts.installer import cache_folder, fetch_sandbox, install_pi
from forge.hosts.matrix import load_matrix
from forge.sandbox.engines.base import ABI_VARIABLE
from forge.sandbox.workspace.cleanup_process import MADE_NAMES, remove_tree
from forge.testing.apis import COMPLETIONS
from forge.testing.model import ScriptedModel
from forge.testing.scratch import Scratch

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")

# Fixed before any test moves HOME, so that every test finds the same installed hosts.
os.environ["FORGE_CACHE"] = str(cache_folder())
for name in (
    "FORGE_PRESET",
    "FORGE_ROOT",
    "FORGE_INHERITED",
    "FORGE_RUN",
    "PI_CODING_AGENT_DIR",
    "PI_FORGE_GLOBAL_DIR",
):
    os.environ.pop(name, None)
# Git and Forge would both find the developer's own settings and caches through these, whatever HOME is.
for name in [each for each in os.environ if each.startswith(("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "GIT_CONFIG"))]:
    del os.environ[name]
os.environ["PI_OFFLINE"] = "1"


def pytest_addoption(parser):
    parser.addoption("--pi", default=load_matrix().newest, help="The Pi version that tests/lanes runs on.")


def pytest_generate_tests(metafunc):
    if turns.RUN and metafunc.definition.get_closest_marker("core"):
        metafunc.parametrize("turn", turns.TURNS, indirect=True, ids=str)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Marks the cases of tests/pi on the oldest Pi as slow, before `-m` chooses. They repeat those on the newest."""
    for item in items:
        is_on_oldest = hasattr(item, "callspec") and OLDEST in item.callspec.id.split("-")
        if is_on_oldest and item.path.parent.name == "pi":
            item.add_marker(pytest.mark.slow)
    if turns.RUN:
        config.hook.pytest_deselected(items=[item for item in items if not turns.is_in_this_run(item)])
        items[:] = filter(turns.is_in_this_run, items)


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs_namespaces"):
        if not HAS_NAMESPACES:
            pytest.skip(f"This machine allows no namespaces: {mark.args[0]}")
    for mark in item.iter_markers("only_on"):
        if mark.args[0] != ENGINE:
            pytest.skip(f"Only on {mark.args[0]}: {mark.args[1]}")


def pytest_terminal_summary(terminalreporter):
    """Says which tests were left out and why, and whether any had to run as the wrong user."""
    files_by_reason = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", ()):
        files_by_reason[report.longrepr[2].removeprefix("Skipped: ")][report.nodeid.partition("::")[0]] += 1
    if files_by_reason:
        terminalreporter.section("left out (-v names each test)")
    for reason, files in sorted(files_by_reason.items()):
        terminalreporter.line(f"{reason} ({', '.join(f'{count} in {file}' for file, count in sorted(files.items()))})")
    if why := why_no_other_user():
        names = {"root": "root", "user": "an ordinary user"}
        terminalreporter.line(f"Tests meant for {names[OTHER]} ran as {names[PRESENT]}: {why}.")


@pytest.fixture(autouse=bool(turns.RUN))
def turn(request, monkeypatch):
    """The test's user and version of Landlock. Unless tests take turns, that is an ordinary user and any version."""
    if not turns.RUN:
        return turns.Turn("user", "")
    turn = turns.turn_of(request.node)
    monkeypatch.setenv(ABI_VARIABLE, turn.abi)
    # Pytest shows this with a failure.
    print(f"This test's turn: {turn}")
    return turn


@pytest.fixture
def work(tmp_path, monkeypatch):
    """A project and a home folder for tests that need no Pi."""
    workspace = Workspace(tmp_path)
    monkeypatch.setenv("HOME", str(workspace.home))
    monkeypatch.chdir(workspace.project)
    return workspace


@pytest.fixture
def version(request):
    return request.config.getoption("--pi")


@pytest.fixture
def has(version):
    return load_matrix().features_of(version).__contains__


@pytest.fixture
def api():
    return COMPLETIONS


@pytest.fixture
def model(api):
    with ScriptedModel(api) as scripted:
        yield scripted
    assert scripted.refusals == []


@pytest.fixture
def bare(tmp_path_factory, version, model):
    """Real Pi in a scratch project, without Forge."""
    # Pi caches compiled extensions by path, so reusing one saves half a second a test.
    folder = tmp_path_factory.getbasetemp() / "scratch"
    shutil.rmtree(folder, ignore_errors=True)
    return Scratch(folder, install_pi(version), model)


@pytest.fixture
def pi(bare):
    """Real Pi in a scratch project, with Forge's loader installed."""
    bare.install()
    return bare


@pytest.fixture
def far_from_tmp():
    folder = Path(tempfile.mkdtemp(dir=ELSEWHERE)).resolve()
    folder.chmod(0o755)
    yield folder
    for session in folder.glob("home/.cache/forge-gate-projects/sessions/*"):
        remove_from_shared_tmp(session)
    remove_tree(str(folder))


def remove_from_shared_tmp(session):
    """What a session makes in a shared /tmp outlasts it, and would be somebody else's in the next test."""
    if os.path.isdir(session / MADE_NAMES):
        from forge.sandbox.supervisor.made_names import MadeNames

        for path in MadeNames(bytes(session / MADE_NAMES)).paths():
            remove_name(os.fsdecode(path))


def remove_name(path):
    remove_tree(path)
    Path(path).unlink(missing_ok=True)


@pytest.fixture(scope="session")
def engine():
    assert fetch_sandbox() is None


# Nothing depends on the version and the user together, so two cases cover both of each.
@pytest.fixture(params=[(NEWEST, "in-turn")] if turns.RUN else [(NEWEST, "user"), (OLDEST, "root")], ids="-".join)
def box(request, engine, far_from_tmp, model, turn):
    """Real Pi with Forge in a real repository."""
    version, who = request.param
    return Box(far_from_tmp, install_pi(version), model, turn.who if who == "in-turn" else who)


@pytest.fixture
def one_box(engine, far_from_tmp, model, turn):
    """As `box`, for a test whose outcome depends on neither the version of Pi nor the user."""
    return Box(far_from_tmp, install_pi(NEWEST), model, turn.who)


@pytest.fixture
def name_in_tmp():
    """Gives paths directly in the machine's /tmp that nobody uses, and removes what the test has made of them."""
    paths = []

    def new():
        paths.append(f"/tmp/forge-test-{os.urandom(6).hex()}")
        return paths[-1]

    yield new
    for path in paths:
        remove_name(path)
