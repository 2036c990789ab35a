"""Every check, run in the current environment. `nox` runs the quick ones, and `nox -t rest` the others."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nox

from forge.base.bundled import EXTENSION
from forge.hosts import installer
from forge.hosts.matrix import load_matrix
from forge.testing.probes import probe, with_table

nox.options.default_venv_backend = "none"
nox.options.tags = ["quick"]
MATRIX = load_matrix()
ENDS = (MATRIX.oldest_supported, MATRIX.newest)
PYTEST = ("pytest", "-q", "-n", "auto")
AS_OTHER_USER = (sys.executable, "tests/users.py")
AS_IN_DOCKER = (sys.executable, "tests/restricted.py", "docker", "--")
SANDBOX_IN_PI = [
    *sorted(map(str, Path("tests/pi").glob("test_sandbox_*.py"))),
    "tests/pi/test_closed_home_in_pi.py",
    "tests/pi/test_everyday_git.py",
    "tests/pi/test_grants.py",
    "tests/pi/test_known_secrets.py",
    "tests/pi/test_persons_changes.py",
    "tests/pi/test_questions_during_a_command.py",
    "tests/pi/test_refusals_in_pi.py",
    "tests/pi/test_signing.py",
    "tests/pi/test_unconfined_approvals.py",
    "tests/pi/test_undo.py",
]


def run_module(session: nox.Session, *arguments: str, under: Iterable[str] = (), **env: str) -> None:
    session.run(*under, sys.executable, "-m", *arguments, env={"FORGE_CACHE": str(installer.cache_folder()), **env})


def speed_of(version: str) -> list[str]:
    return ["quick" if version in ENDS else "rest"]


def install(versions: Iterable[str]) -> None:
    installer.find_node()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(installer.install_pi, versions))


@nox.session(tags=["quick"])
def hosts(session: nox.Session) -> None:
    """Install Node and the oldest and newest Pi into the cache, side by side."""
    install(ENDS)


@nox.session(tags=["rest"])
def other_hosts(session: nox.Session) -> None:
    """Install every lane's Pi."""
    install(MATRIX.lanes)


@nox.session(tags=["quick"])
def lint(session: nox.Session) -> None:
    """ruff, mypy, the import order, the workflow, and the extension's types against the newest Pi."""
    run_module(session, "ruff", "check")
    run_module(session, "ruff", "format", "--check")
    run_module(session, "mypy")
    session.run(str(Path(sys.executable).with_name("lint-imports")))
    session.run(
        str(installer.conda_program("actionlint", "actionlint")), ".github/workflows/ci.yml", "docs/policy-check.yml"
    )
    compiler = installer.npm_install("typescript-5.9.3", {"typescript": "5.9.3"}) / "typescript/bin/tsc"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(EXTENSION, folder, dirs_exist_ok=True)
        for source in (*Path("forge/testing").rglob("*.mjs"), *Path("forge/testing").rglob("*.ts")):
            shutil.copy(source, folder)
        Path(folder, "package.json").write_text('{"type": "module"}')
        Path(folder, "node_modules").symlink_to(installer.pi_modules(MATRIX.newest))
        session.run(str(installer.find_node()), str(compiler), "--project", folder)


@nox.session(tags=["quick"])
def tests(session: nox.Session) -> None:
    """The unit tests, those on a real sandbox, and the deeper tests on the oldest and newest Pi."""
    quick = ["-m", "not slow", "tests/pi", "tests/kernel", "tests/unit"]
    run_module(session, *PYTEST, "--dist", "worksteal", *(session.posargs or quick))


@nox.session(tags=["rest"])
def slow_tests(session: nox.Session) -> None:
    """The deeper tests that the quick run leaves out."""
    run_module(session, *PYTEST, "--dist", "worksteal", "-m", "slow", "tests/pi", "tests/kernel", "tests/unit")


@nox.session(tags=["rest"])
def landlock(session: nox.Session) -> None:
    """The sandbox's tests on the second Linux engine, with users and versions of Landlock by turns."""
    install([MATRIX.newest])
    pytest = (*PYTEST, "--dist", "worksteal", "--ignore", "tests/kernel/test_srt.py", *session.posargs)
    engine = {"FORGE_SANDBOX_ENGINE": "landlock"}
    run_module(session, *pytest, *SANDBOX_IN_PI, "tests/kernel", TESTS_IN_TURN="first", **engine)
    run_module(session, *pytest, "tests/kernel", under=AS_OTHER_USER, TESTS_IN_TURN="second", **engine)
    # From here on Forge chooses the engine: bubblewrap where there are namespaces, and Landlock under the filter.
    session.env["FORGE_SANDBOX_ENGINE"] = ""
    for user in ((), AS_OTHER_USER):
        run_module(session, "pytest", "-q", "-m", "core", "tests/kernel/test_judge_and_kernel_agree.py", under=user)
    core = ("-m", "core", *SANDBOX_IN_PI, "tests/kernel")
    run_module(session, *PYTEST, *core, under=AS_IN_DOCKER)
    shown = str(session.run(*AS_IN_DOCKER, sys.executable, "-m", "forge", "demo", silent=True))
    if "the kernel refuses" not in shown or "stand-in" not in shown:
        session.error(f"With no namespaces, the demo did not show the sandbox holding:\n{shown}")


@nox.session
@nox.parametrize("version", [nox.param(version, id=version, tags=speed_of(version)) for version in MATRIX.lanes])
def lane(session: nox.Session, version: str) -> None:
    """The end-to-end suite on one version of Pi."""
    run_module(session, *PYTEST, "tests/lanes", "--pi", version, *session.posargs)


@nox.session(tags=["rest"])
def packages(session: nox.Session) -> None:
    """The extensions in compat/extensions.yaml, at their pinned versions, on the newest Pi."""
    run_module(session, *PYTEST, "tests/packages", *session.posargs)


@nox.session(tags=["rest"])
def browser(session: nox.Session) -> None:
    """The web editor in the Chromium on PATH."""
    run_module(session, *PYTEST, "--dist", "worksteal", "tests/browser", *session.posargs)


@nox.session(tags=["rest"])
def toolchains(session: nox.Session) -> None:
    """Real package managers, confined and in bare Pi, against mock registries in a network of their own."""
    run_module(session, *PYTEST, "--maxschedchunk", "1", "tests/toolchains", *session.posargs)
    if not session.posargs:
        on_landlock = "(without_overlays and Pnpm12) or (private_package and cargo) or postgres"
        run_module(session, *PYTEST, "tests/toolchains", "-k", on_landlock, FORGE_SANDBOX_ENGINE="landlock")


@nox.session(default=False)
def record(session: nox.Session) -> None:
    """Probe every lane, and rewrite compat/probed.json and the table in docs/concepts/hosts.md."""
    with ThreadPoolExecutor(2) as pool:
        results = dict(zip(MATRIX.lanes, pool.map(probe, map(installer.install_pi, MATRIX.lanes)), strict=True))
    Path("compat/probed.json").write_text(json.dumps(results, indent=2) + "\n")
    page = Path("docs/concepts/hosts.md")
    page.write_text(with_table(page.read_text(), results))


@nox.session(tags=["rest"])
def wheel(session: nox.Session) -> None:
    """Install the built wheel on each Python present, and use it."""
    # pyenv puts shims on PATH that work only for the selected versions.
    others = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv").glob("versions/3.1[1-9]*/bin")
    session.env["PATH"] = os.pathsep.join([*map(str, others), os.environ["PATH"]])
    run_module(session, "tox", "run-parallel", "--parallel-no-spinner")


@nox.session(tags=["rest"])
def lowest(session: nox.Session) -> None:
    """Use Forge with the lowest version that it declares of each dependency."""
    tests = [
        "tests/unit/cli/test_help.py",
        "tests/unit/cli/runs/test_log.py",
        "tests/unit/config/test_presets.py",
        "tests/unit/prompt/test_compiler.py",
        "tests/unit/policy/judge/test_rules.py",
        "tests/unit/policy/judge/test_rules_in_a_sandbox.py",
        "tests/unit/policy/match/test_entries.py",
        "tests/unit/engine/test_asking.py",
        "tests/unit/engine/test_plugins.py",
        "tests/pi/test_demo.py",
    ]
    with tempfile.TemporaryDirectory() as folder:
        pins, python = f"{folder}/pins.txt", f"{folder}/venv/bin/python"
        run_module(session, "uv", "venv", "-q", "--python", sys.executable, f"{folder}/venv")
        # Resolved alone, because the test tools and the pi-ai extra would raise some of them.
        resolve = ("--resolution", "lowest-direct", "--extra", "host", "pyproject.toml", "-o", pins)
        run_module(session, "uv", "pip", "compile", "-q", "--python", python, *resolve)
        tools = ("pytest", "pytest-xdist", "hypothesis")
        run_module(session, "uv", "pip", "install", "-q", "--python", python, "-r", pins, "-e", ".", *tools)
        env = {"FORGE_CACHE": os.fspath(installer.cache_folder())}
        session.run(python, "-m", *PYTEST, "-m", "not slow", *(session.posargs or tests), env=env)


@nox.session(tags=["rest"])
def git_install(session: nox.Session) -> None:
    """Install the last commit from its git URL, and use it."""
    url = f"git+{Path.cwd().as_uri()}"
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        run_module(session, "venv", "venv")
        session.run("venv/bin/pip", "install", "--quiet", "--no-compile", url)
        env = {"HOME": folder, "FORGE_CACHE": os.fspath(installer.cache_folder())}
        for command in ("demo", "install", "doctor"):
            session.run("venv/bin/forge", command, env=env)
