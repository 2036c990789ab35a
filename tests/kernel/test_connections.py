"""Connections across a real sandbox's edge: whose they are, a call's own ports, and the agent's servers."""

import json
import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import pytest
from machine import ON_LANDLOCK
from mock_hosts import SECONDS, Person, mock_web
from support import Workspace, eventually

from forge import ToolCall
from forge.hosts.installer import find_node
from forge.policy.decision import Placement
from forge.policy.judge.rules import decide
from forge.policy.sandbox_status import SandboxStatus
from forge.sandbox.advice import note_for_model
from forge.sandbox.engines import select
from forge.sandbox.engines.base import Job
from forge.sandbox.net import node_proxy, proxy, servers, sock_diag
from forge.sandbox.runner import SandboxRunner

# As Java does, this client knows the proxy's address and not the call's token.
WITHOUT_TOKEN = f"curl -s -m {SECONDS} -o /dev/null -w '%{{http_code}} ' -x 127.0.0.1:{proxy.PORT} http://new.test/"
SERVER = """
import os, socket, sys, time
address, port = sys.argv[1], int(sys.argv[2])
server = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
if os.fork():
    sys.exit()
server.settimeout(0.02)
while not os.path.exists(f"stop-{port}"):
    try:
        with server.accept()[0] as client:
            client.sendall(b"inside")
            client.shutdown(socket.SHUT_WR)
            client.recv(4096)
    except OSError:
        pass
"""
asks_about_servers = pytest.mark.only_on("bubblewrap", "only there do the agent's servers have a network of their own")
shares_loopback = pytest.mark.only_on("landlock", "only there are the agent's servers on the machine's loopback")


class RealSandbox:
    def __init__(self, work, stack):
        self.work, self.stack = work, stack
        self.web, self.person, self.notices = stack.enter_context(mock_web()), Person(), []

    def open(self, *outcomes, preset="sandbox: {}", policy=None, can_ask=True):
        if policy:
            self.work.write(self.work.home / ".pi/forge/policy.yaml", policy)
        self.person.outcomes = list(outcomes)
        self.runner = SandboxRunner(self.work.open(preset).rulebook, consent=self.person, notify=self.notices.append)
        self.stack.callback(self.runner.close)
        self.runner.start()
        assert self.runner.engine, self.runner.status.problem
        self.runner.network.admit([], [], can_ask=can_ask)

    def run(self, command, **granted):
        call = ToolCall("bash", {"command": command}, id="1")
        job = Job(command, str(self.work.project), {"PATH": os.environ["PATH"]})
        line, env, shell = self.runner.begin(call, Placement(confined=True, **granted), job)
        done = subprocess.run([shell, "-c", line], env=env, stdout=subprocess.PIPE, text=True, timeout=3 * SECONDS)
        self.report = self.runner.end(call.id, "", failed=False)
        return done.stdout

    def leave_behind(self, command):
        """Leave a process that runs a command when it is told to. Returns the line that tells it, and its output."""
        self.run(f"(until [ -e go ]; do sleep 0.02; done; {command} > part; mv part out) >/dev/null 2>&1 &")
        return "touch go; until [ -e out ]; do sleep 0.02; done; cat out"

    def serve(self, address="127.0.0.1", port=None):
        port = port or free_port()
        self.run(f"{shlex.join([sys.executable, '-c', SERVER, address, str(port)])} >/dev/null")
        return port

    def restart(self, port):
        stop = self.work.write(f"stop-{port}", "")
        assert eventually(lambda: port not in (self.runner.engine.inner_network.servers() or ()))
        self.run(f"rm {stop}")
        self.serve(port=port)


@pytest.fixture
def sandbox(engine, far_from_tmp, monkeypatch):
    work = Workspace(far_from_tmp)
    monkeypatch.setenv("HOME", str(work.home))
    monkeypatch.chdir(work.project)
    with ExitStack() as stack:
        yield RealSandbox(work, stack)


def test_what_npm_starts_reaches_the_proxy_though_npm_itself_is_spared_nodes_client(sandbox, monkeypatch):
    monkeypatch.setenv("PATH", f"{find_node().parent}:{os.environ['PATH']}")
    sandbox.open(preset="sandbox: {network: [listed.test]}")
    sandbox.work.write("get.js", "fetch('http://listed.test/').then(reply => reply.text()).then(console.log)")
    scripts = {"get": 'echo "[$NODE_OPTIONS]"; node get.js; NODE_OPTIONS=--no-warnings node get.js'}
    sandbox.work.write("package.json", json.dumps({"scripts": scripts}))
    output = sandbox.run("echo ${NODE_USE_ENV_PROXY:-spared}; npm run --silent get", starts_only_npm=True)
    assert output.split() == ["spared", "[]", "served", "served"]
    assert sandbox.run("node get.js") == "served\n"
    for folder in ('a "b" é\\c', "a\tb"):
        moved = sandbox.work.write(f"{folder}/preload.cjs", Path(node_proxy._PRELOAD).read_text())
        with mock.patch.object(node_proxy, "_PRELOAD", str(moved.resolve())):
            assert sandbox.run("npm run --silent get", starts_only_npm=True).split() == ["[]", "served", "served"]


@pytest.mark.parametrize(
    ("line", "is_spared"),
    [
        ("cd app && timeout 60 npm test 2>&1 | tail -20", True),
        ("npm test && node get.js", False),
        ("npm test; ./get.sh", False),
        ("NODE_OPTIONS=--no-warnings npm test", False),
        ("env NODE_OPTIONS=--no-warnings npm test", False),
        ("export NODE_OPTIONS=--no-warnings; npm test", False),
        ("npm test $(node get.js)", False),
        ("echo npm", False),
    ],
)
def test_only_a_line_that_starts_nothing_but_npm_is_spared_nodes_client(far_work, line, is_spared):
    rulebook = far_work.open("sandbox: {}").rulebook
    decision = decide(rulebook, ToolCall("bash", {"command": line}), SandboxStatus())
    assert (decision.placement.confined, decision.placement.starts_only_npm) == (True, is_spared)


@pytest.fixture(
    params=["shared", pytest.param("per-call", marks=pytest.mark.only_on("bubblewrap", "it is about nsenter"))]
)
def either_engine(request, monkeypatch):
    if request.param == "per-call":
        on_path = select.on_path
        monkeypatch.setattr(select, "on_path", lambda name, *rest: on_path(name.replace("nsenter", "missing"), *rest))


@contextmanager
def persons_server(port=0):
    with socket.create_server(("127.0.0.1", port)) as server:
        yield server.getsockname()[1]


def free_port():
    with persons_server() as port:
        return port


def is_free(port):
    try:
        with persons_server(port):
            return True
    except OSError:
        return False


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def greeting(port, address="127.0.0.1"):
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as client:
        client.settimeout(SECONDS)
        return None if client.connect_ex((address, port)) else client.recv(100)


def fetch(port):
    return f"curl -s -m {SECONDS} localhost:{port}"


def test_a_client_without_a_token_gets_its_calls_question_and_grant(sandbox, either_engine):
    sandbox.open("once", "no")
    assert sandbox.run(f"{WITHOUT_TOKEN}; {WITHOUT_TOKEN}") == "200 200 "
    assert (sandbox.run(WITHOUT_TOKEN, hosts=("new.test",)), sandbox.run(WITHOUT_TOKEN)) == ("200 ", "403 ")
    assert [call.id for _, call in sandbox.person.asked] == ["1", "1"]


def test_what_an_earlier_call_left_running_does_not_share_a_grant(sandbox):
    sandbox.open("no")
    port = sandbox.web.server_port
    theirs = sandbox.leave_behind(f"({WITHOUT_TOKEN}; {fetch(port)})")
    ours = f"env -i {WITHOUT_TOKEN}; exec env -i {fetch(port)}"
    assert sandbox.run(f"{theirs}; {ours}", hosts=("new.test",), ports=(port,)) == "403 200 served"
    ((need, call),) = sandbox.person.asked
    assert (call, need.details[-1].split()[0], len(sandbox.web.seen)) == (None, "curl", 2)


def test_a_port_is_open_for_its_call_or_while_it_is_approved(sandbox, either_engine):
    sandbox.open()
    port = sandbox.web.server_port
    assert (sandbox.run(fetch(port), ports=(port, 80)), sandbox.run(fetch(port))) == ("served", "")
    sandbox.runner.network.admit([], [port], can_ask=True)
    assert sandbox.run(fetch(port)) == "served"
    sandbox.runner.network.admit([], [], can_ask=True)
    assert sandbox.run(fetch(port)) == ""


def test_a_connection_to_a_calls_port_is_cut_when_the_call_ends(sandbox):
    sandbox.open()
    port = sandbox.web.server_port
    code = f"""
import os, socket
connection = socket.create_connection(("localhost", {port}))
connection.sendall(b"HEAD / HTTP/1.1\\r\\n\\r\\n")
assert connection.recv(4096)
if not os.fork():
    connection.recv(1)
    open("cut", "w")
"""
    sandbox.run(f"{shlex.join([sys.executable, '-c', code])} >/dev/null", ports=(port,))
    assert eventually((sandbox.work.project / "cut").exists)


def test_a_policys_ceilings_hold_for_ports_both_ways(sandbox):
    sandbox.open("once", policy="sandbox: {localPorts: [], publish: []}")
    port = sandbox.web.server_port
    sandbox.runner.network.admit([], [port], can_ask=True)
    assert sandbox.run(fetch(port), ports=(port,)) == ""
    if ON_LANDLOCK:
        (warning,) = sandbox.runner.warnings
        assert f"sandbox.publish at {sandbox.work.home}/.pi/forge/policy.yaml:1 does not hold" in warning
    else:
        assert (is_free(sandbox.serve()), sandbox.notices, sandbox.runner.warnings) == (True, [], [])


@shares_loopback
@pytest.mark.parametrize("can_ask", [True, False])
def test_a_server_on_the_machines_loopback_is_announced_and_opens_with_no_question(sandbox, can_ask):
    sandbox.open(can_ask=can_ask)
    port = sandbox.serve("0.0.0.0")
    assert (greeting(port), sandbox.person.asked, sandbox.runner.warnings) == (b"inside", [], [])
    sandbox.restart(port)
    assert sandbox.notices == [f"Forge: the agent has a server at http://localhost:{port}."]
    sandbox.stack.close()
    assert is_free(port)


def test_a_command_cannot_take_the_port_of_forges_proxy(sandbox):
    sandbox.open()
    code = f"import socket; socket.create_server(('127.0.0.1', {proxy.PORT}))"
    assert "Address already in use" in sandbox.run(f"{shlex.join([sys.executable, '-c', code])} 2>&1")


def test_a_later_call_can_remove_the_agents_own_socket_but_not_the_persons(sandbox):
    sandbox.open()
    code = "import os, socket, time; s = socket.socket(socket.AF_UNIX); s.bind('own'); os.fork() or time.sleep(60)"
    with socket.socket(socket.AF_UNIX) as persons:
        persons.bind(str(sandbox.work.project / "persons"))
        sandbox.run(f"{shlex.join([sys.executable, '-c', code])} >/dev/null")
        assert sandbox.run("for name in own persons; do rm $name && echo $name; done") == "own\n"


@asks_about_servers
def test_the_first_connection_to_a_server_asks_and_its_port_is_held_only_while_it_listens(sandbox):
    sandbox.open("once")
    port = sandbox.serve("::1" if has_ipv6() else "0.0.0.0")
    assert (sandbox.notices, sandbox.person.asked) == (
        [f"Forge: the agent has a server at http://localhost:{port}."],
        [],
    )
    assert [greeting(port), greeting(port, "::1" if has_ipv6() else "127.0.0.1")] == [b"inside"] * 2
    assert (greeting(port, "127.0.0.2"), sandbox.person.subjects) == (None, [str(port)])
    sandbox.work.write(f"stop-{port}", "")
    assert eventually(lambda: is_free(port))
    port = sandbox.serve()
    assert (greeting(port), len(sandbox.person.asked)) == (b"", 2)
    # After a no, the port is the person's again.
    assert is_free(port)


@asks_about_servers
def test_a_published_port_does_not_ask_and_is_the_only_one_with_nobody_to_ask(sandbox):
    port = free_port()
    sandbox.open(preset=f"sandbox: {{publish: [{port}]}}", can_ask=False)
    assert is_free(port)
    assert (greeting(sandbox.serve(port=port)), is_free(sandbox.serve()), sandbox.person.asked) == (b"inside", True, [])
    sandbox.stack.close()
    assert is_free(port)


@asks_about_servers
def test_a_port_that_is_taken_gives_one_notice_and_stays_the_persons(sandbox):
    sandbox.open()
    with persons_server() as port:
        sandbox.serve(port=port)
        sandbox.run("true")
    sandbox.run("true")
    (notice,) = sandbox.notices
    assert (f"port {port}: that port is taken" in notice, is_free(port)) == (True, True)


@pytest.mark.parametrize("has_sock_diag", [True, False])
def test_forges_own_ports_are_not_led_outward(sandbox, monkeypatch, has_sock_diag):
    if not has_sock_diag:
        monkeypatch.setattr(sock_diag, "listeners", mock.Mock(side_effect=FileNotFoundError))
    sandbox.open(preset=f"sandbox: {{localPorts: [{sandbox.web.server_port}]}}")
    port = sandbox.serve()
    assert (sandbox.runner.engine.inner_network.servers(), len(sandbox.notices)) == ({port}, 1)


def test_a_listed_port_is_the_agents_to_use_while_nothing_listens_outside(sandbox, either_engine):
    port = free_port()
    sandbox.open(preset=f"sandbox: {{localPorts: [{port}]}}", can_ask=False)
    listen = shlex.join([sys.executable, "-c", f"import socket; socket.create_server(('', {port})); print('mine')"])
    assert sandbox.run(listen) == "mine\n"
    with persons_server(port):
        assert sandbox.run(listen) == ""
    assert sandbox.run(listen) == "mine\n"


def test_a_listed_port_opens_for_a_background_process_once_the_persons_server_listens(sandbox):
    port = free_port()
    sandbox.open(preset=f"sandbox: {{localPorts: [{port}]}}")
    sandbox.run(f"(until {fetch(port)} --http0.9 -o out; do sleep 0.05; done; touch done) >/dev/null 2>&1 &")
    with socket.create_server(("127.0.0.1", port)) as server:
        server.settimeout(SECONDS)
        connection, _ = server.accept()
    with connection:
        connection.recv(4096)
        # A server that has stopped listening still finishes its answer.
        sandbox.run("true")
        connection.sendall(b"outside")
    assert eventually((sandbox.work.project / "done").exists)
    assert (sandbox.work.project / "out").read_text() == "outside"


def test_the_agents_server_on_a_stored_port_can_be_opened_and_started_again(sandbox):
    port = free_port()
    sandbox.open("once")
    sandbox.runner.network.admit([], [port], can_ask=True)
    assert greeting(sandbox.serve(port=port)) == b"inside"
    sandbox.restart(port)
    assert (greeting(port), len(sandbox.person.asked)) == (b"inside", 0 if ON_LANDLOCK else 1)


def test_the_model_is_told_when_its_own_server_has_the_port_that_it_asked_for(sandbox):
    sandbox.open()
    port = sandbox.serve(port=None if ON_LANDLOCK else sandbox.web.server_port)
    sandbox.run("true", ports=(port,))
    note = note_for_model(sandbox.report.refused, may_escalate=True)
    assert (f"port {port} of this machine" in note, "Stop that server" in note) == (True, True)


def test_the_model_is_not_sent_to_ask_for_the_port_of_its_own_server_that_was_slow_to_start(sandbox):
    sandbox.open()
    port, call = sandbox.serve(), ToolCall("bash", id="2")
    sandbox.runner.begin(call, Placement(confined=True), Job("true", "/", {}))
    assert sandbox.runner.end(call.id, f"Error: connect ECONNREFUSED 127.0.0.1:{port}", failed=True).refused == []


def test_the_address_that_a_server_prints_for_all_interfaces_leads_to_it(sandbox):
    sandbox.open()
    port = sandbox.serve("0.0.0.0")
    code = f"import urllib.request as web; print(web.proxy_bypass('0.0.0.0:{port}'))"
    assert sandbox.run(shlex.join([sys.executable, "-c", code])) == "True\n"
    assert sandbox.run(f"curl -s -m {SECONDS} --http0.9 0.0.0.0:{port}") == "inside"


@asks_about_servers
@pytest.mark.parametrize(("outcome", "greeted"), [("once", b"inside"), ("no", None)])
def test_an_answer_outlasts_a_restart_but_not_a_long_pause(sandbox, monkeypatch, outcome, greeted):
    sandbox.open(outcome, "once")
    port = sandbox.serve()
    greeting(port)
    sandbox.restart(port)
    assert (greeting(port), len(sandbox.person.asked), len(sandbox.notices)) == (greeted, 1, 1)
    monkeypatch.setattr(servers, "_RESTART_SECONDS", 0)
    sandbox.restart(port)
    assert (greeting(port), len(sandbox.person.asked), len(sandbox.notices)) == (b"inside", 2, 1)


@asks_about_servers
def test_a_client_that_retries_does_not_bring_back_a_dismissed_question_before_the_next_call(sandbox):
    sandbox.open("unanswered", "once")
    port = sandbox.serve()
    assert ([greeting(port) for _ in range(3)], len(sandbox.person.asked)) == ([b""] * 3, 1)
    sandbox.run("true")
    assert greeting(port) == b"inside"


def test_a_yes_to_one_background_process_is_none_to_another(sandbox):
    sandbox.open("once", "no")
    theirs = sandbox.leave_behind(f"({'; '.join(WITHOUT_TOKEN + path for path in 'aabc')})")
    assert sandbox.run(theirs) == "200 200 403 403 "
    assert [need.details[-1][-1] for need, _ in sandbox.person.asked] == ["a", "b"]


@pytest.mark.parametrize("verdict", ["deny", "ask"])
def test_a_stored_port_does_not_lift_a_rule_on_every_host(sandbox, verdict):
    sandbox.open(preset=f"sandbox: {{}}\nrules: [{{verdict: {verdict}, domains: ['*']}}]")
    port = sandbox.web.server_port
    sandbox.runner.network.admit([], [port], can_ask=True)
    assert sandbox.run(fetch(port)) == ""
