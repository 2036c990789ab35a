"""Finds Node, Pi and a sandbox engine on PATH, or installs them into the user's cache."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from forge.base.errors import ForgeError
from forge.base.fs import Disk
from forge.config.layout import find_layout, programs_folder
from forge.config.versions import in_range
from forge.hosts.matrix import exact_version, load_matrix
from forge.policy.rulebook import Rulebook
from forge.policy.sandbox_status import SandboxStatus


class InstallError(ForgeError):
    exit_status = 1


class Pi(NamedTuple):
    version: str
    command: tuple[str, ...]


def cache_folder() -> Path:
    return programs_folder()


def _progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _once(name: str, build: Callable[[Path], None]) -> Path:
    """Build a cache folder under a lock. It counts only once marked, so a half-built one is never used."""
    folder = cache_folder() / name
    marker = folder / ".complete"
    if not marker.exists():
        from filelock import FileLock

        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_folder() / f".{name}.lock"):
            if not marker.exists():
                shutil.rmtree(folder, ignore_errors=True)
                try:
                    build(folder)
                    marker.touch()
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
    return folder


def conda_program(package: str, program: str, spec: str = "") -> Path:
    """Install conda-forge's build of a program unless it is cached, and return its path."""

    def build(folder: Path) -> None:
        import asyncio

        try:
            import rattler
        except ImportError:
            raise InstallError(
                f"No suitable {program} is on PATH. Install one, or install Forge with its [host] extra."
            ) from None

        async def fetch() -> None:
            virtual = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], [f"{package} {spec}"], virtual_packages=virtual)
            await rattler.install(records, folder, show_progress=sys.stderr.isatty())

        _progress(f"Installing {package} from conda-forge into {folder} ...")
        try:
            asyncio.run(fetch())
        except Exception as problem:
            raise InstallError(f"{package} could not be installed from conda-forge: {problem}") from problem

    return _once(package, build) / "bin" / program


def _version_of(*command: str) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"PI_OFFLINE": "1", "PI_CODING_AGENT_DIR": scratch}
        try:
            done = subprocess.run(
                [*command, "--version"], env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
    words = (done.stdout or done.stderr).decode(errors="replace").split()
    return words[-1].removeprefix("v") if words and done.returncode == 0 else None


def find_node() -> Path:
    node = shutil.which("node")
    if node and shutil.which("npm") and in_range(_version_of(node) or "", [load_matrix().node]):
        return Path(node)
    return conda_program("nodejs", "node", "24.*")


def npm_install(
    name: str, packages: Mapping[str, str], overrides: Mapping[str, str] | None = None, *, peers: bool = True
) -> Path:
    """Install npm packages, running none of their scripts. Returns their node_modules folder."""

    def build(folder: Path) -> None:
        node = find_node()
        wanted = ", ".join(f"{package} {version}" for package, version in packages.items())
        _progress(f"Installing {wanted} from npm into {folder} ...")
        folder.mkdir()
        manifest = {"private": True, "dependencies": packages, "overrides": overrides or {}}
        (folder / "package.json").write_text(json.dumps(manifest))
        command = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        if not peers:
            command.append("--legacy-peer-deps")
        env = os.environ | {"PATH": f"{node.parent}{os.pathsep}{os.environ.get('PATH', '')}"}
        # While a family of packages is being published, one can need a version of another that is not there yet.
        yesterday = (date.today() - timedelta(days=1)).isoformat()
        for options in ([], ["--prefer-online"], [f"--before={yesterday}"]):
            done = subprocess.run(
                [*command, *options], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            if "ETARGET" not in done.stderr:
                break
        if done.returncode:
            raise InstallError(f"{wanted} could not be installed:\n{done.stderr.strip()[:600]}")

    return _once(name, build) / "node_modules"


def pi_modules(version: str) -> Path:
    matrix = load_matrix()
    scope = matrix.package.partition("/")[0]
    pins = {f"{scope}/{sibling}": version for sibling in matrix.lanes.get(version, [])}
    return npm_install(f"pi-{exact_version(version)}", {matrix.package: version}, pins)


def install_pi(version: str) -> Pi:
    # Node is run by its full path, because putting it on PATH would change the Node that the agent's commands get.
    return Pi(version, (str(find_node()), str((pi_modules(version) / ".bin" / "pi").resolve())))


def fetch_sandbox(cache: Path | None = None) -> str | None:
    """Install this system's engine unless it has one or could not run it. Returns why that failed, if it did.

    A failure is only worth a warning, since Landlock needs no download.
    """
    from forge.policy.file_access import FileAccess
    from forge.sandbox.engines import bubblewrap_program, srt
    from forge.sandbox.engines.select import should_fetch_bubblewrap, uses_srt

    here = Rulebook.of(None, (), find_layout(cache=cache), Disk())
    try:
        if uses_srt():
            npm_install(srt.FOLDER, {srt.PACKAGE: srt.VERSION})
        elif sys.platform == "linux" and should_fetch_bubblewrap(here, FileAccess.of(here, SandboxStatus())):
            conda_program(bubblewrap_program.PACKAGE, "bwrap", ">=0.8")
    except InstallError as problem:
        return str(problem)
    except (OSError, subprocess.TimeoutExpired) as problem:
        return f"Forge could not check the sandbox's engine: {problem}"
    return None


def pi_on_path() -> Pi | None:
    program = shutil.which("pi")
    version = _version_of(program) if program else None
    return Pi(version, (program,)) if program and version else None


def find_pi(*, accept_unsupported: bool = False) -> Pi:
    """The user's own Pi if it will do, else the newest known one from the cache."""
    matrix = load_matrix()
    pi = pi_on_path()
    if pi and (
        accept_unsupported or matrix.support_level(pi.version) == "supported" or matrix.is_certified(pi.version)
    ):
        return pi
    return install_pi(matrix.newest)
