"""Hosts and ports. Each test runs itself again in a network of its own, where every host is a mock."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import own_network
import pytest
from machine import ON_LANDLOCK
from sandboxed import in_own_network, python, unseen
from support import eventually, forge_in, notices

from forge.engine.answers import NO, ONCE
from forge.hosts.installer import find_node
from forge.sandbox.net.relay import splice
from forge.testing.reply import call


@contextmanager
def server(port):
    """Keeps each request's method, host and path, and serves as a proxy too."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(f"{self.headers['Host'].partition(':')[0]}{self.path}")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"served\n")

        def do_CONNECT(self):
            seen.append(f"{self.path} {self.headers['Proxy-Authorization']}")
            self.send_response(200)
            self.end_headers()
            splice(self.connection, socket.create_connection((own_network.ADDRESS, 8080)))

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("", port), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield seen
        running.shutdown()


def get(url, *options):
    return f"curl -sSf -m 10 {' '.join(options)} {url}"


PRESET = """
extends: coding
sandbox: {network: [listed.test, "*.sub.test", loop.test, near.test], localPorts: [5432], publish: [3000]}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "init_process", ["joined", pytest.param("alone", marks=pytest.mark.only_on("bubblewrap", "it is about nsenter"))]
)
@in_own_network
def test_only_listed_hosts_and_ports_are_reached(request, box, init_process):
    if init_process == "alone":
        box.program(box.home / "bin/nsenter", "exit 1")
    later = f"(sleep 1; {get('other.test:8080/later')}) >/dev/null 2>&1 &"
    with server(8080) as web, server(5432) as database, box.open(PRESET, [None, None, ONCE]):
        results = box.run(
            get("http://LISTED.test.:8080/plain"),
            get("http://api.sub.test:8080/tunnel", "--proxytunnel"),
            get("localhost:5432/port"),
            *(
                get(f"{host}:8080/refused")
                for host in ("other.test", "sub.test", "loop.test", "near.test", "localhost")
            ),
            get("listed.test:8080/direct", "--noproxy '*'"),
            get("127.0.0.1:8080/through", "--noproxy ''"),
            python(f"import socket; socket.create_connection(('{own_network.ADDRESS}', 8080), 5)"),
            call(
                "bash_escalated",
                command=f"{get('other.test:8080/once')}; {unseen('touch ~/x')}; {later}",
                reason="x",
                hosts=["other.test"],
            ),
            f"sleep 1.3; {get('other.test:8080/again')}",
        )
    assert results[:3] == ["served\n"] * 3
    assert [each.lower() for each in web] == ["listed.test./plain", "api.sub.test/tunnel", "other.test/once"]
    assert (database, (box.home / "x").exists()) == (["localhost/port"], False)
    assert "other.test is not a listed host" in results[3]
    assert 'call bash_escalated with hosts: ["other.test"]' in results[3]
    assert ["leads to this machine or to a link-local address" in each for each in results[5:7]] == [True, True]
    assert ("port 8080 of this machine" in results[7], "the network is closed" in results[10]) == (True, True)
    assert "reach other.test from the sandbox" in box.questions[2].title
    assert "other.test is not a listed host" in forge_in(box, "log", "--verdict", "deny").stdout


@pytest.mark.slow
@in_own_network
def test_an_approved_host_joins_the_list_and_a_denied_domain_is_closed(request, box):
    rules = "rules: [{verdict: deny, domains: [api.sub.test]}]"
    with server(8080) as web, box.open(PRESET + rules, ["Always allow `other.test` in this project"]):
        *_, closed = box.run(
            call("bash_escalated", command="true", reason="x", hosts=["other.test"]),
            get("other.test:8080/approved"),
            unseen(get("$(echo api).sub.test:8080/denied")),
        )
        forge_in(box, "approvals", "clear")
        box.run(get("other.test:8080/taken-back"))
    assert (web, "api.sub.test is closed by a rule" in closed) == (["other.test/approved"], True)


@pytest.mark.slow
@in_own_network
def test_a_command_waits_for_the_answer_about_a_host_and_carries_on(request, one_box):
    twice = f"{get('other.test:8080/a')} & {get('other.test:8080/a', '--proxytunnel')}; wait"
    again = f"{get('other.test:8080/no')}; {get('other.test:8080/no')}"
    always = "Always allow `other.test` in this project"
    preset = "extends: coding\nrules: [{verdict: ask, domains: [sub.test]}]"
    with server(8080) as web, one_box.open(preset, [ONCE, NO, always, ONCE]):
        once, no, *stored, by_rule, near = one_box.run(
            twice,
            again,
            get("other.test:8080/always"),
            get("other.test:8080/stored"),
            unseen(get("$(echo sub).test:8080/rule")),
            get("loop.test:8080/near"),
        )
    assert (once, stored, by_rule) == ("served\n" * 2, ["served\n"] * 2, "served\n")
    assert web == ["other.test/a", "other.test/a", "other.test/always", "other.test/stored", "sub.test/rule"]
    assert ("The user said no to other.test" in no, "leads to this machine" in near) == (True, True)
    first, _, _, last = one_box.questions
    assert ("reach other.test?" in first.title, twice in first.title) == (True, True)
    assert [each for each in last.options if each.startswith("Always")] == []


@pytest.mark.slow
@in_own_network
def test_an_answer_may_come_late_and_a_command_that_gave_up_is_run_again(request, one_box):
    """The wait outlasts the proxy's 30 seconds, the bridge's 25 and the Python process's own alarm at 30."""
    gave_up = one_box.project / "gave-up"

    def answer_late(dialog):
        if "/late" in dialog.title:
            time.sleep(35)
        else:
            one_box.write("asked", "")
            eventually(gave_up.exists)
            time.sleep(1)
        return ONCE

    def impatient(then):
        return f"rm -f asked gave-up; {get('other.test:8080/gone')} & until [ -e asked ]; do sleep 0.02; done; {then}"

    with server(8080) as web, one_box.open() as client:
        client.on_dialog = answer_late
        assert one_box.run("curl -sSf other.test:8080/late") == ["served\n"]
        for then in ("kill $!; wait; touch gave-up; sleep 3", "kill $!; wait; touch gave-up"):
            gave_up.unlink(missing_ok=True)
            assert "Run the command again" in one_box.run(impatient(then))[0]
    assert web == ["other.test/late"]


@pytest.mark.slow
@in_own_network
def test_a_preset_that_denies_the_escalation_tool_gets_no_question(request, one_box):
    with server(8080) as web, one_box.open("extends: coding\ntools: {deny: [bash_escalated]}", [ONCE]):
        (refused,) = one_box.run(get("other.test:8080/a"))
    assert (web, one_box.questions, "other.test is not a listed host" in refused) == ([], [], True)


@pytest.mark.slow
@in_own_network
def test_a_port_of_the_machine_is_open_for_one_call_or_while_it_is_approved(request, one_box):
    def with_port(path):
        return call("bash_escalated", command=get(f"localhost:5432/{path}"), reason="x", ports=[5432])

    with server(5432) as database, one_box.open(answers=[ONCE]):
        one_box.run(with_port("once"), get("localhost:5432/after"))
        forge_in(one_box, "allow", "port", "5432", "--preset", "p")
        one_box.hand_over()
        one_box.run(get("localhost:5432/approved"))
        forge_in(one_box, "approvals", "clear")
        one_box.run(get("localhost:5432/taken-back"))
    assert database == ["localhost/once", "localhost/approved"]


@pytest.mark.slow
@in_own_network
def test_the_person_opens_the_agents_server_while_pi_is_idle(request, one_box):
    def while_pi_is_read(action):
        """The client sees a question only while it waits for some reply."""
        with ThreadPoolExecutor(1) as thread:
            done = thread.submit(action)
            eventually(lambda: client.request("get_state") and done.done())
            return done.result()

    start = "python3 -m http.server 3001 --bind 127.0.0.1 >/dev/null 2>&1 & echo $! > pid"
    with server(8080) as web, one_box.open(answers=[ONCE, ONCE]) as client:
        fetches = f"(until [ -e go ]; do sleep 0.02; done; {get('other.test:8080/later')}) >/dev/null 2>&1 &"
        one_box.run(f"{start}; until curl -so /dev/null localhost:3001; do sleep 0.05; done", fetches)
        assert "http://localhost:3001" in notices(one_box.events)
        assert (while_pi_is_read(lambda: answers(3001)), answers(3001)) == (True, True)
        one_box.write("go", "")
        assert while_pi_is_read(lambda: eventually(lambda: web)) == ["other.test/later"]
        one_box.run("kill $(cat pid); while kill -0 $(cat pid); do sleep 0.02; done")
        socket.create_server(("127.0.0.1", 3001)).close()
    *opening, fetching = (each.title for each in one_box.questions)
    assert ["server on port 3001" in each for each in opening] == ([] if ON_LANDLOCK else [True])
    assert "curl -sSf" in fetching


@pytest.mark.slow
@in_own_network
def test_a_question_that_no_call_owns_closes_when_its_client_has_gone(request, one_box):
    def never_answer(dialog):
        """The dialog stays open in Pi, which logs the reply only when Forge has withdrawn it."""
        shown.append(dialog.title)
        leave()
        eventually(lambda: forge_in(one_box, "log").stdout.count("not answered") == len(shown))

    shown = []
    start = "python3 -m http.server 3001 --bind 127.0.0.1 >/dev/null 2>&1 &"
    fetch = f"{get('other.test:8080/later')} & until [ -e leave ]; do sleep 0.02; done; kill $!"
    with one_box.open() as client:
        client.on_dialog = never_answer
        one_box.run(
            f"{start} until curl -so /dev/null localhost:3001; do sleep 0.05; done",
            f"(until [ -e go ]; do sleep 0.02; done; {fetch}) >/dev/null 2>&1 &",
        )
        about_the_server = 0 if ON_LANDLOCK else 1
        leave = socket.create_connection(("127.0.0.1", 3001)).close
        eventually(lambda: client.request("get_state") and len(shown) == about_the_server)
        leave = (one_box.project / "leave").touch
        one_box.write("go", "")
        eventually(lambda: client.request("get_state") and len(shown) == about_the_server + 1)
        assert forge_in(one_box, "log").stdout.count("not answered") == about_the_server + 1


@pytest.mark.slow
@in_own_network
def test_a_host_under_an_ask_rule_gets_one_question_for_each_command(request, one_box):
    preset = "extends: coding\nrules: [{verdict: ask, domains: [other.test, sub.test]}]"
    both = f"{get('http://other.test:8080/a')}; {unseen(get('$(echo sub).test:8080/b'))}"
    with server(8080) as web, one_box.open(preset, [ONCE, NO, NO]):
        one_box.run(both, unseen(get("$(echo other).test:8080/c")))
    headings = [each.title.partition("\n")[0].split()[-1] for each in one_box.questions]
    assert (web, headings) == (["other.test/a"], ["bash?", "sub.test?", "other.test?"])


def answers(port):
    with socket.socket() as client:
        client.settimeout(5)
        if client.connect_ex(("127.0.0.1", port)):
            return False
        client.sendall(b"GET /README.md HTTP/1.0\r\n\r\n")
        try:
            return b"# Sample" in client.makefile("rb").read()
        except OSError:
            return False


@pytest.mark.slow
@in_own_network
def test_a_published_port_and_the_persons_own_proxy(request, box):
    box.env |= {"https_proxy": "http://me:pw@127.0.0.1:3128", "no_proxy": "127.0.0.1"}
    with server(8080) as web, server(3128) as upstream, box.open(PRESET):
        serve = (f"python3 -m http.server {port} --bind 127.0.0.1 >/dev/null 2>&1 &" for port in (3000, 3001))
        *_, shown = box.run(*serve, get("listed.test:8080/a", "--proxytunnel"), get("other.test:8080/b"), "env")
        assert (eventually(lambda: answers(3000)), answers(3001), "me:pw" in shown) == (True, ON_LANDLOCK, False)
    assert (upstream, web, answers(3000)) == (["listed.test:8080 Basic bWU6cHc="], ["listed.test/a"], False)


@pytest.mark.slow
@in_own_network
def test_an_npm_script_reaches_the_proxy_though_npm_itself_is_spared_nodes_client(request, one_box):
    box = one_box
    # An older Node heeds no proxy at all.
    box.env["PATH"] = f"{find_node().parent}:{box.env['PATH']}"
    box.write("get.js", "fetch('http://listed.test:8080/a').then(reply => reply.text()).then(console.log)")
    box.write("package.json", json.dumps({"scripts": {"test": "node get.js"}}))
    with server(8080) as web, box.open(PRESET):
        (told,) = box.run("npm test --silent --no-update-notifier; echo $NODE_OPTIONS")
    assert (web, "served" in told, "npm_preload.cjs" in told) == (["listed.test/a"], True, True), told
