"""Real programs in a real sandbox use a secret that they cannot read."""

import base64
import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from https_mock import ARCHIVE, https_server
from mock_hosts import PUBLIC, SECONDS, Person, mock_web
from support import Workspace

from forge import Forge, ToolCall
from forge.policy.approvals import Approval
from forge.policy.decision import Placement
from forge.sandbox.engines import bubblewrap, select
from forge.sandbox.engines.base import Job
from forge.sandbox.runner import SandboxRunner

TOKEN = "tk7Qw3ErT9yUi0PaS5dFg2HjK"
MASKS = "rules: [{verdict: deny, mask: true, paths: ['**/.env', '**/.npmrc', ~/.npmrc, ~/.netrc]}]\n"
PRESET = f"{MASKS}sandbox: {{network: [other.test], credentials: {{GH_TOKEN: [api.test], SHOP: [api.test]}}}}"
CURL = f"curl -sS -m {SECONDS}"
BEARER = f'{CURL} -H "Authorization: Bearer $GH_TOKEN"'


class Site:
    """A sandbox whose hosts are all one HTTPS mock, which the person trusts. Port 80 leads to a plain one."""

    def __init__(self, work, stack, monkeypatch):
        self.work, self.stack, self.person = work, stack, Person()
        self.plain = stack.enter_context(mock_web())
        self.host = stack.enter_context(https_server("api.test", "other.test", "npm.test"))
        dial = socket.create_connection

        def dial_by_port(address, *rest):
            return dial(self.host.server_address if address[0] == PUBLIC and address[1] != 80 else address, *rest)

        stack.enter_context(monkeypatch.context()).setattr(socket, "create_connection", dial_by_port)
        root = work.write(work.home.parent / "root.crt", self.host.root)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(work.home), "SSL_CERT_FILE": str(root), "GH_TOKEN": TOKEN}

    def open(self, preset=PRESET, *, user=True):
        self.work.preset(preset, user=user)
        self.runner = SandboxRunner(Forge.open("p").rulebook, consent=self.person)
        self.stack.callback(self.runner.close)
        self.runner.start()
        assert self.runner.engine, self.runner.status.problem

    def run(self, command, *, failed=False):
        call = ToolCall("bash", {"command": command}, id="1")
        job = Job(command, str(self.work.project), self.env)
        line, env, shell = self.runner.begin(call, Placement(confined=True), job)
        done = subprocess.run([shell, "-c", line], env=env, capture_output=True, timeout=3 * SECONDS)
        self.refused = self.runner.end(call.id, "", failed=failed).refused
        output = (done.stdout + done.stderr).decode(errors="replace")
        assert TOKEN not in output
        return output

    def logins(self):
        """The `Authorization` of each request since the last look, with a Basic login decoded."""
        seen, self.host.seen = [each.headers.get("Authorization", "") for each in self.host.seen], []
        return [base64.b64decode(each[6:]).decode() if each.startswith("Basic ") else each for each in seen]

    def got_token(self):
        return [TOKEN in each for each in self.logins()]


@pytest.fixture
def site(engine, far_from_tmp, monkeypatch):
    work = Workspace(far_from_tmp)
    monkeypatch.setenv("HOME", str(work.home))
    monkeypatch.chdir(work.project)
    with ExitStack() as stack:
        yield Site(work, stack, monkeypatch)


@pytest.mark.slow
def test_the_host_gets_the_real_value_and_every_reply_has_the_fake(site):
    site.work.write(".env", "SHOP=p@ss-word\n")
    site.open()
    bearer = site.run('printf "Bearer $GH_TOKEN"')
    ways = " ".join(f"https://api.test/{way}" for way in ("plain", "pieces", "gzip"))
    assert site.run(f"{BEARER} {ways}; {BEARER} --compressed {ways}") == bearer * 6
    assert f"X-Echo: {bearer}\r\n" in site.run(f"{BEARER} -I https://api.test/")
    assert site.run(f"{BEARER} https://api.test/base64 | base64 -d") == f"x{bearer}"
    assert site.run(f"{BEARER} -d sent https://api.test:8443/large | tail -c +3000001") == bearer
    assert "cannot be checked" in site.run(f"{BEARER} https://api.test/br")
    assert site.run(f"{BEARER} https://api.test/archive | base64 -w0") == base64.b64encode(ARCHIVE).decode()
    assert set(site.logins()) == {f"Bearer {TOKEN}"}

    fake, echoed = site.run(f'. ./.env; echo "me:$SHOP"; {CURL} -u "me:$SHOP" https://api.test/decoded').split()
    assert (echoed, site.logins()) == (fake, ["me:p@ss-word"])
    assert fake != "me:p@ss-word"


def test_a_websocket_gets_the_real_value_and_repeats_the_fake(site):
    site.open()
    bearer = site.run('printf "Bearer $GH_TOKEN"')
    frames = site.run(f"{BEARER} -H 'Connection: Upgrade' -H 'Upgrade: websocket' https://api.test/socket")
    assert bearer[:12] in frames and bearer[12:] in frames
    assert site.got_token() == [True]


def test_nothing_else_gets_the_real_value(site):
    site.open()
    site.run(f"{BEARER} https://other.test/; {BEARER} -H 'Host: other.test' https://api.test/")
    site.run(f"{BEARER} --request-target https://other.test/ https://api.test/")
    assert site.got_token() == [False] * 3
    assert site.run(f"{BEARER} http://api.test/; {BEARER} --proxytunnel http://api.test/") == "served" * 2
    assert [TOKEN in each.headers["Authorization"] for each in site.plain.seen] == [False] * 2
    # Another host shows its own certificate, and what the sandbox trusts holds no key.
    assert site.run(f"{CURL} --cacert {site.env['SSL_CERT_FILE']} -w %{{http_code}} https://other.test/") == "200"
    assert site.run('cat "$(dirname "$SSL_CERT_FILE")"/* | grep -ac PRIVATE') == "0\n"


def test_a_host_that_the_person_does_not_trust_gets_nothing(site):
    site.env["SSL_CERT_FILE"] = str(site.work.write("root.crt", site.host.root))
    site.open()
    assert "certificate verify failed" in site.run(f"{BEARER} https://api.test/")
    assert site.host.seen == []
    assert site.run(f"{CURL} -w %{{http_code}} https://other.test/") == "200"


@pytest.mark.only_on("bubblewrap", "it is about nsenter")
def test_without_nsenter_each_call_trusts_the_proxy_too(site, monkeypatch):
    on_path = select.on_path
    monkeypatch.setattr(select, "on_path", lambda name, *rest: iter(()) if name == "nsenter" else on_path(name, *rest))
    site.open()
    assert isinstance(site.runner.engine, bubblewrap.PerCallBubblewrap)
    site.run(f"{BEARER} https://api.test/")
    assert site.got_token() == [True]


@pytest.mark.slow
def test_git_and_python_trust_the_proxy(site):
    site.open()
    script = (
        "import os, urllib.request as web\n"
        "web.urlopen(web.Request('https://api.test/', headers={'Authorization': os.environ['GH_TOKEN']})).read()"
    )
    assert site.run(shlex.join([sys.executable, "-c", script])) == ""
    site.run('git -c http.extraHeader="Authorization: $GH_TOKEN" ls-remote https://api.test/repository')
    assert site.logins()[:2] == [TOKEN, TOKEN]


@pytest.mark.slow
def test_a_projects_entry_waits_for_a_yes(site):
    site.work.write(site.work.home / ".netrc", f"machine api.test login me password {TOKEN}\n")
    site.open(user=False)
    site.run(f"{CURL} --netrc https://api.test/")
    assert site.got_token() == [False]

    site.person.asked, site.person.outcomes = [], ["nobody", "no", "once"]
    site.run(f"{BEARER} https://api.test/")
    assert "preset of your own" in site.refused[0].remedy
    site.run(f"{BEARER} https://api.test/")
    site.run(f"{BEARER} https://api.test/")
    assert site.got_token() == [False, False, True]
    assert site.person.subjects == ["GH_TOKEN to api.test"] * 3

    stored = [Approval("credential", "GH_TOKEN to api.test")]
    for can_ask in (True, False):
        site.runner.admit(stored, are_in_force=can_ask, can_ask=can_ask)
        site.run(f"{BEARER} https://api.test/")
    assert site.got_token() == [True, False]


def test_a_registrys_token_only_reads_and_only_where_the_persons_settings_say(site):
    site.env["NPM_TOKEN"] = site.env.pop("GH_TOKEN")
    site.work.write(site.work.home / ".npmrc", "//npm.test/team/:_authToken=${NPM_TOKEN}\n")
    site.work.write(".npmrc", "//other.test/:_authToken=${NPM_TOKEN}\n")
    site.open(f"{MASKS}sandbox: {{network: [npm.test, other.test]}}")
    curl = f'{CURL} --path-as-is -H "Authorization: Bearer $NPM_TOKEN"'
    site.run(f"{curl} https://npm.test/team/@a%2fb; {curl} -I https://npm.test/team")
    assert site.got_token() == [True, True]

    elsewhere = [
        "-X PUT https://npm.test/team/a",
        "-H 'X-HTTP-Method-Override: PUT' https://npm.test/team/a",
        "https://npm.test/teams/a",
        "https://npm.test/team/../a",
        "https://npm.test/team/%2e%2e/a",
        "https://npm.test:8443/team/a",
        "https://other.test/team/a",
    ]
    site.run("; ".join(f"{curl} {each}" for each in elsewhere), failed=True)
    assert site.got_token() == [False] * len(elsewhere)
    assert "the user's token for npm.test is used only for GET and HEAD under /team/" in map(str, site.refused)


def test_a_copy_of_a_stand_in_logs_in_too_but_only_under_the_same_name(site):
    site.work.write(".env", f"SHOP={TOKEN}\nOTHER=x{TOKEN[::-1]}\n")
    site.open()
    site.run("mkdir copy swapped; cp .env copy; sed -n s/OTHER/SHOP/p .env > swapped/.env")
    for folder in ("copy", "swapped"):
        site.run(f'. {folder}/.env; {CURL} -H "Authorization: Bearer $SHOP" https://api.test/')
    copy, swapped = site.logins()
    assert (copy, TOKEN[::-1] in swapped) == (f"Bearer {TOKEN}", False)
