"""The macOS engine. On Linux the real srt runs with bubblewrap, and its generator of profiles stands in for a Mac."""

import base64
import json
import os
import random
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from https_mock import https_server
from machine import HAS_NAMESPACES
from mock_hosts import Person, mock_web, web_server
from sandboxed import SECRET, python
from seatbelt import profiles
from support import ROOT, Workspace, eventually, forge_cli

from forge import Forge, ToolCall
from forge.hosts.installer import conda_program, fetch_sandbox, find_node
from forge.policy.decision import Placement
from forge.policy.file_access import Level
from forge.sandbox import runner
from forge.sandbox.advice import note_for_model
from forge.sandbox.engines.base import Job
from forge.sandbox.engines.srt.engine import Srt
from forge.sandbox.engines.srt.settings import BANNED_NAMES, settings
from forge.sandbox.plan.mounts import Confinement, Mount

pytestmark = pytest.mark.slow

IS_MAC = sys.platform == "darwin"
TOKEN = "tk7Qw3ErT9yUi0PaS5dFg2HjK"


@pytest.fixture(scope="module")
def installed():
    """Fetched before HOME moves, because fetching fills a cache there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FORGE_SANDBOX_ENGINE", "srt")
        assert fetch_sandbox() is None
    helpers = () if IS_MAC else (("socat", "socat"), ("ripgrep", "rg"), ("bubblewrap", "bwrap"))
    programs = [shutil.which(name) or conda_program(package, name) for package, name in helpers]
    return [os.path.dirname(each) for each in (sys.executable, find_node(), *programs)]


@pytest.fixture
def work(installed, far_from_tmp, monkeypatch):
    work = Workspace(far_from_tmp)
    monkeypatch.setenv("HOME", str(work.home))
    monkeypatch.setenv("FORGE_SANDBOX_ENGINE", "srt")
    monkeypatch.setenv("PATH", os.pathsep.join([*installed, os.environ["PATH"]]))
    monkeypatch.chdir(work.project)
    work.write(".env", SECRET)
    return work


@pytest.fixture
def really_confines(request):
    if "as_mac" in sys.modules:
        # There is no Seatbelt behind the pretence, so only Forge's side of a call is tried.
        request.getfixturevalue("unconfined")
    elif not (IS_MAC or HAS_NAMESPACES):
        pytest.skip("This machine allows no namespaces: on Linux, srt runs bubblewrap")


class Session:
    def __init__(self, sandbox):
        self.sandbox = sandbox

    def begin(self, command, **placement):
        call = ToolCall("bash", {"command": command}, id="1")
        job = Job(command, os.getcwd(), dict(os.environ), "/bin/bash")
        return self.sandbox.begin(call, Placement(confined=True, **placement), job)

    def start(self, command, **placement):
        line, env, shell = self.begin(command, **placement)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([shell, "-c", line], env=env, text=True, start_new_session=True, **streams)

    def run(self, command, **placement):
        """Returns the output. `status` and `report` hold the rest."""
        with self.start(command, **placement) as process:
            output = process.communicate(timeout=60)[0]
        self.status, self.report = process.returncode, self.sandbox.end("1", output, failed=bool(process.returncode))
        return output


@pytest.fixture
def session(work):
    started = []

    def start(preset="extends: coding", **options):
        work.preset(preset, user=True)
        started.append(runner.SandboxRunner(Forge.open("p").rulebook, **options))
        started[-1].start()
        assert started[-1].status.problem is None
        return Session(started[-1])

    yield start
    for each in started:
        each.close()


@pytest.fixture
def unconfined(work, monkeypatch):
    """In srt's place is a script that only runs the command. As on a Mac, what that starts can outlive it."""
    script = work.write(work.home / "srt.sh", 'shift 2; exec /bin/bash "$@"')

    def select(rulebook, file_access, folder, lifeline, place):
        engine = Srt("/bin/sh", str(script), folder, file_access.tmp, os.environ["PATH"])
        engine.start(lifeline)
        return engine

    monkeypatch.setattr(runner, "select_engine", select)


def profile_of(session, monkeypatch, **placement):
    """The profile that a call would get on macOS, and its variables."""
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        launch = session.begin("true", **placement)
    words = shlex.split(launch.line)
    return profiles([words[words.index("--settings") + 1]], os.getcwd())[0], launch.env


# What macOS would be told.


@pytest.mark.parametrize("cache", ["home/.cache", "project/cache"])
def test_coding_has_a_writable_tmpdir_and_holds_the_rest(work, session, unconfined, monkeypatch, cache):
    monkeypatch.setenv("XDG_CACHE_HOME", str(work.home.parent / cache))
    key, route = work.write(work.home / ".ssh/id_rsa", SECRET), work.write("app/[id]/.env", SECRET)
    started = session()
    profile, _ = profile_of(started, monkeypatch)
    tmp, project = Path(started.sandbox.status.tmp), work.project
    assert [each for each in (tmp / "a", project / "a", route.parent / "a") if not profile.writes(each)] == []
    assert profile.reads(tmp / "a") and profile.reads(project / "a")
    hidden = [key, route, project / ".env", f"{started.sandbox.folder}/call-0", tmp.parent.parent / "later/launch-1/a"]
    assert list(filter(profile.reads, hidden)) == []
    kept = [project / ".git/hooks/a", project / ".pi/a", work.home / "a", work.home / ".npm/_logs/a", f"{tmp}2/a"]
    kept += ["/tmp/a", "/private/tmp/a", "/private/tmp/claude/a", work.home / ".claude/debug/a"]
    assert list(filter(profile.changes, [*hidden, *kept])) == []


def test_the_profile_gives_each_path_the_level_of_its_mount(work, monkeypatch, tmp_path):
    dice, names, cases = random.Random(1), ("a", "b b", "c+"), []
    folders = ["/t", *(f"/t/{'/'.join(dice.choices(names, k=depth))}" for depth in (1, 2, 3, 4) for _ in range(20))]
    for number in range(40):
        chosen = sorted(set(dice.sample(folders, 12)))
        mounts = [Mount(path, dice.choice(list(Level)), "folder", path) for path in chosen]
        confinement = Confinement((Mount("/", Level.READ_ONLY, "folder", "/"), *mounts))
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "darwin")
            (tmp_path / f"{number}.json").write_text(json.dumps(settings(confinement, "/sessions/one/tmp", 1)))
        cases.append((confinement, tmp_path / f"{number}.json"))
    for (confinement, _), profile in zip(cases, profiles([file for _, file in cases], work.project), strict=True):
        for path in (f"{folder}/file" for folder in set(folders)):
            levels = [each.level for each in confinement.mounts if path.startswith(each.path)]
            assert profile.reads(path) == (levels[-1] is not Level.HIDDEN), (confinement, path)
            # As srt declares, what lies in a denial of writing cannot be opened again.
            is_writable = Level.WRITABLE in levels and min(levels[levels.index(Level.WRITABLE) :]) is Level.WRITABLE
            assert profile.writes(path) == profile.changes(path) == is_writable, (confinement, path)


def test_the_profile_opens_the_proxy_and_the_listed_ports_alone(session, unconfined, monkeypatch):
    started = session("{extends: coding, sandbox: {network: [nexus, '*.internal', '*'], localPorts: [5432]}}")
    profile, env = profile_of(started, monkeypatch, ports=(6379,))
    port = int(profile.variables["HTTP_PROXY"].rpartition(":")[2])
    assert f"@127.0.0.1:{port}" in env["FORGE_VARIABLES"]
    addresses = [f"localhost:{each}" for each in (port, 5432, 6379, 22)] + ["192.0.2.1:443"]
    assert [each for each in addresses if profile.allows("network-outbound", each)] == addresses[:3]
    assert not profile.allows("network-bind", "localhost:3000")


def test_what_srt_does_by_itself_is_what_is_declared(work, session, unconfined, monkeypatch):
    profile, _ = profile_of(session(), monkeypatch)
    assert [name for name in BANNED_NAMES if profile.changes(work.project / "deep" / name / "a")] == []
    assert profile.writes("/dev/ttys001")
    assert not any(name in str(profile._rules) for name in ("AF_UNIX", "trustd"))


def test_forge_and_these_tests_need_nothing_that_only_linux_has():
    chosen = "test_the_watch_ends or test_a_host_gets_its_credential"
    argv = [sys.executable, "-m", "pytest", "-q", "-p", "as_mac", "-p", "no:cacheprovider", __file__, "-k", chosen]
    done = subprocess.run(argv, env={**os.environ, "PYTHONPATH": str(ROOT / "tests")}, capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr


# How long a call's processes live.

SLEEPERS = {
    "in the background": "sleep 300 >/dev/null 2>&1 & echo $!",
    "without variables": "env -i /bin/sleep 300 >/dev/null 2>&1 & echo $!",
    "in its own session": python(
        "import subprocess as s, sys; "
        "print(s.Popen([sys.executable, '-c', 'import time; time.sleep(300)'], start_new_session=True, "
        "stdout=s.DEVNULL, stderr=s.DEVNULL).pid)"
    ),
}


def is_running(pid):
    state = subprocess.run(["/bin/ps", "-o", "stat=", "-p", str(int(pid))], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("command", SLEEPERS.values(), ids=SLEEPERS)
def test_a_process_ends_with_a_one_call_approval_and_with_the_session(session, unconfined, command):
    started = session()
    staying = started.run(command)
    assert not is_running(started.run(command, ports=(6379,)))
    assert is_running(staying) and started.sandbox.guard.is_watching
    started.sandbox.close()
    assert not is_running(staying)


def test_a_process_ends_when_forge_is_killed(work, session, unconfined):
    started = session()
    pid = started.run(SLEEPERS["in its own session"])
    # All that a kill does to the engine is to close its descriptors.
    os.close(started.sandbox.engine._held)
    started.sandbox.engine._held = None
    eventually(lambda: not is_running(pid))
    assert ("has ended" in started.run("touch made"), (work.project / "made").exists()) == (True, False)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_call_that_the_host_kills_takes_its_processes_along(session, unconfined, number):
    started = session()
    with started.start(f"{SLEEPERS['in the background']}; wait") as process:
        pid = process.stdout.readline()
        os.killpg(process.pid, number)
    assert process.returncode in (-number, 128 + number)
    eventually(lambda: not (is_running(pid) or started.sandbox.engine.has_processes()))


def test_the_watch_ends_with_the_last_process_and_never_covers_tmp(work, session, unconfined, tmp_path):
    started = session()
    pid = started.run(SLEEPERS["in the background"])
    own = [work.write(tmp_path / "mine/.git/hooks/pre-commit", "mine"), work.write(tmp_path / "sub/.pi/a", "mine")]
    started.run("true")
    assert (started.report.pending, started.report.noticed) == ([], [])
    os.kill(int(pid), signal.SIGKILL)
    eventually(lambda: not started.sandbox.engine.has_processes())
    started.run("true")
    own += [work.write(".git/hooks/pre-commit", "mine"), work.write("sub/.pi/a", "mine")]
    started.run("true")
    assert (started.report.pending, started.report.noticed) == ([], [])
    assert {each.read_text() for each in own} == {"mine"}


def test_the_proxys_port_serves_only_a_live_calls_token(session, unconfined):
    started = session()

    def status(token):
        header = f"Proxy-Authorization: Basic {base64.b64encode(f'call:{token}'.encode()).decode()}\r\n" * bool(token)
        with closing(socket.create_connection(("127.0.0.1", started.sandbox.engine._port.number), 10)) as client:
            client.sendall(b"CONNECT unlisted.test:443 HTTP/1.1\r\n")
            client.sendall(f"Host: unlisted.test\r\n{header}\r\n".encode())
            return int(client.recv(4096).split()[1])

    with started.start("echo $FORGE_CALL; exec sleep 300") as process:
        token = process.stdout.readline().strip()
        shown = subprocess.run(["/bin/ps", "-A", "-ww", "-o", "command="], capture_output=True, text=True).stdout
        # It is the proxy that answers 403, since it has got the request.
        assert ([status(each) for each in ("", "0" * 32, token)], token in shown) == ([407, 407, 403], False)
        process.terminate()
    assert status(token) == 407


# The real srt.


def test_forge_sandbox_names_srt_and_what_differs(work, really_confines):
    shown = forge_cli("sandbox", "coding", "--json")
    assert shown.returncode == 0, shown.stdout + shown.stderr
    report = json.loads(shown.stdout)
    assert report["engine"].startswith("srt") and str(work.project) in report["writable"]
    assert os.path.realpath("/tmp") not in report["writable"]
    assert (report["masked"], str(work.project / ".env") in report["hidden"]) == ([], True)
    text = forge_cli("sandbox", "coding").stdout.partition("With this engine:")[2]
    assert [each for each in ("stand-ins", ".vscode", "unix socket", "/dev/ttys", "Go ") if each not in text] == []


def test_srt_holds_the_rules(work, session, really_confines):
    started = session()
    work.write(".env.example", "example")
    output = started.run("cat .env; touch made ~/made .pi/x; exit 7")
    assert (started.status, SECRET in output) == (7, False), output
    assert [(work.project / "made").exists(), (work.home / "made").exists()] == [True, False]
    assert not (work.project / ".pi/x").exists()
    assert started.run('cp .env.example "$TMPDIR/a" && cat "$TMPDIR/a"') == "example"
    assert started.run(f"cat {started.sandbox.folder}/call-* 2>/dev/null") == ""
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("own.sock")
        server.listen()
        assert "not permitted" in started.run(python("import socket as s; s.socket(s.AF_UNIX).connect('own.sock')"))
    started.run("kill $$")
    assert started.status == 128 + signal.SIGTERM
    assert not started.sandbox.guard.is_watching


def test_hosts_and_questions_are_those_of_forges_proxy(session, really_confines):
    person = Person("once", "no")
    with mock_web() as web:
        started = session("sandbox: {network: [nexus, '*.internal']}", consent=person)
        started.sandbox.network.admit([], [], can_ask=True)
        hosts = "nexus a.internal asked.test refused.test"
        output = started.run(f"for host in {hosts}; do curl -s -o /dev/null -w '%{{http_code}} ' http://$host/; done")
        assert (output, person.subjects) == ("200 200 200 403 ", ["asked.test", "refused.test"])
        assert [each.subject for each in started.report.refused] == ["refused.test"]
        assert "refused.test" in note_for_model(started.report.refused, may_escalate=True)
        fetch = "fetch('http://nexus/').then(reply => reply.text()).then(console.log)"
        assert started.run(shlex.join([str(find_node()), "--no-warnings", "-e", fetch])) == "served\n"
        # Git sends the token only when it is asked for it.
        started.run("git -C / ls-remote http://nexus/app.git")
        assert "/app.git/" in web.seen[-1].line


def test_any_host_can_be_listed_and_the_persons_own_proxy_is_used(session, really_confines):
    with mock_web(), web_server() as own_proxy:
        os.environ["http_proxy"] = f"http://127.0.0.1:{own_proxy.server_address[1]}"
        started = session("{sandbox: {network: ['*']}, rules: [{verdict: deny, domains: [closed.test]}]}")
        assert started.run("curl -s http://any.test/a") == "served"
        assert "closed by a rule" in started.run("curl -s http://closed.test/")
        assert [each.line for each in own_proxy.seen] == ["GET http://any.test/a"]


def test_a_host_gets_its_credential_and_the_command_a_fake(work, session, really_confines, monkeypatch):
    with mock_web(), https_server("api.test") as host, monkeypatch.context() as patch:
        dial = socket.create_connection
        patch.setattr(socket, "create_connection", lambda to, *rest: dial(host.server_address, *rest))
        patch.setenv("SSL_CERT_FILE", str(work.write(work.home.parent / "root.crt", host.root)))
        patch.setenv("GH_TOKEN", TOKEN)
        started = session("sandbox: {credentials: {GH_TOKEN: [api.test]}}")
        output = started.run('echo $GH_TOKEN; curl -sS -H "Authorization: Bearer $GH_TOKEN" https://api.test/')
        assert [each.headers["Authorization"] for each in host.seen] == [f"Bearer {TOKEN}"], output
        assert TOKEN not in output
