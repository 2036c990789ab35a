"""Follows each guide as a reader would, with the page's own commands and presets, and has real Pi do the job."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from machine import ON_LANDLOCK
from mock_hosts import web_server
from sandboxed import Box, in_own_network, unseen
from signing_keys import Keys
from support import NEWEST, OLDEST, ROOT, command, eventually, notices, told, user_env
from toolchains.packages import greeting, publish_npm_package
from toolchains.registry import Registry
from users import PRESENT

from forge.engine.answers import ONCE
from forge.hosts.installer import find_node, install_pi
from forge.testing.reply import call

pytestmark = pytest.mark.slow

GUIDES = ROOT / "docs/guides"
PROJECT_PRESET = ".pi/forge/presets/project.yaml"
# The lines that no test runs, by how they start, each with its reason.
NOT_RUN = {
    "docker run ": "It needs a Docker daemon and an image. The job runs on Landlock instead, as it would there.",
    "npm install -g ": "It would replace the machine's own Pi. The tests put that version on PATH instead.",
    "python3 -m venv /opt/forge ": "It writes to a system folder, and the install checks cover `pip install`.",
}


class Reader:
    """Does what a page says, one section at a time."""

    def __init__(self, box, page):
        self.box = box
        self.text = (GUIDES / page).read_text()
        self.replacements = {}
        """Names on the page, such as a host's, and the mocks that take their place."""
        self.left_to_do = {}
        for section in re.split(r"^(?=## )", self.text, flags=re.MULTILINE):
            if blocks := re.findall(r"^```(sh|yaml)\n(.*?)^```", section, re.DOTALL | re.MULTILINE):
                self.left_to_do[section.partition("\n")[0]] = blocks
        self.first_preset = ""

    def init(self):
        self.type("forge init")
        self.first_preset = (self.box.project / PROJECT_PRESET).read_text()

    def type(self, lines, status=0):
        """Runs lines in the person's own terminal, up to the first that fails, and returns what they printed."""
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", lines],
            cwd=self.box.project,
            env=user_env(self.box),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def follow(self, words):
        """Runs the commands and saves the presets of the section with these words in its heading."""
        (heading,) = [each for each in self.left_to_do if words in each]
        printed = ""
        for language, block in self.left_to_do.pop(heading):
            for name, mock in self.replacements.items():
                block = block.replace(name, mock)
            if language == "yaml":
                self._save(block)
            else:
                printed += self.type("\n".join(x for x in block.splitlines() if not x.startswith(tuple(NOT_RUN))))
        return printed

    def _save(self, block):
        """A block starts with its file's name. One for the preset that `forge init` wrote shows only what to add."""
        path = block.partition("\n")[0].removeprefix("# ")
        self.box.write(path, self.first_preset + block if path == PROJECT_PRESET else block)
        self.type("forge check --strict")


@pytest.fixture
def box(engine, far_from_tmp, model):
    """Pi runs as the same user as the reader's own commands."""
    return Box(far_from_tmp, install_pi(NEWEST), model, PRESENT)


@contextmanager
def reading(box, page, after_init=True):
    reader = Reader(box, page)
    if after_init:
        reader.init()
    yield reader
    assert list(reader.left_to_do) == [], "The page has commands or presets that no test follows."


def always_allow(box):
    """Has the person choose "Always allow" whenever Pi asks."""

    def choose(dialog):
        box.questions.append(dialog)
        return next(option for option in dialog.options if option.startswith("Always allow"))

    box.client.on_dialog = choose


def script(box, *lines):
    """The commands that the model will run when a page's `forge run` prompts it."""
    box.model.script.extend(call("bash", command=line) for line in lines)


def test_tests_that_need_env(box):
    password, key = "hunter2hunter2", "sk_test_4eC39HqLyjWDarj"
    with web_server() as database, reading(box, "tests-with-env.md") as reader:
        port = database.server_port
        reader.replacements["5432"] = str(port)
        env = f"PORT=3000\nAPP_NAME=shop\nDATABASE_URL=postgres://app:{password}@localhost:{port}/x\nSTRIPE_KEY={key}\n"
        box.write(".env", env)
        box.write("test.sh", f'. ./.env; curl -sSf -d "$APP_NAME $DATABASE_URL $STRIPE_KEY" localhost:{port}')

        shown = reader.follow("See what the tests get")
        assert "PORT=3000\n" in shown
        assert [real for real in ("=shop", password, key, "Forge hid") if real in shown] == []

        reader.follow("Name the values")
        with box.open_plainly():
            always_allow(box)
            assert box.run("sh test.sh") == ["served"]
    (question,) = box.questions
    (sent,) = (each.body.decode() for each in database.seen)
    assert "DATABASE_URL" in question.title
    assert (sent.startswith(f"shop postgres://app:{password}@"), key in sent) == (True, False)
    assert (box.project / ".env").read_text() == env


@in_own_network
def test_a_private_registry(request, box):
    token = "pv7Qw3ErT9yUi0PaS5dFg2HjK"
    install = (
        "rm -rf node_modules package-lock.json; npm install --cache $(mktemp -d) && node node_modules/@acme/widgets"
    )
    with Registry() as registry, reading(box, "private-registry.md") as reader:
        publish_npm_package(registry, "@acme/widgets")
        # This is how npm spells a scoped package when it asks for the list of versions.
        registry.files[registry.url("npm.test", "/@acme%2fwidgets")] = registry.files[
            registry.url("npm.test", "/@acme/widgets")
        ]
        registry.required_logins["npm.test"] = f"Bearer {token}"
        reader.replacements = {"npm.example.com/": f"npm.test:{registry.server_port}/", "npm.example.com": "npm.test"}
        root = box.write(box.folder / "company.crt", registry.authority.cert_pem.bytes().decode())
        box.env |= {"NPM_TOKEN": token, "SSL_CERT_FILE": str(root), "PATH": f"{find_node().parent}:{box.env['PATH']}"}
        # Otherwise npm would also ask the public registry for advisories and for its own newest version.
        box.env |= {"npm_config_audit": "false", "npm_config_update_notifier": "false"}
        box.write("package.json", "{}")

        reader.follow("Keep the login")
        reader.follow("Allow the host")
        shown = reader.follow("Try it")
        assert (registry.take_downloads(), token in shown) == ({"@acme/widgets"}, False)
        assert "\n  NPM_TOKEN: npm.test (from your own settings" in reader.type("forge sandbox project")
        with box.open_plainly():
            (installed,) = box.run(install)
        assert (greeting("@acme/widgets") in installed, box.questions) == (True, [])

        (box.home / ".npmrc").rename(box.project / ".npmrc")
        reader.follow("If the login is in the project")
        with box.open_plainly([ONCE]):
            installed, _ = box.run(install, "printenv NPM_TOKEN > seen")
        assert (greeting("@acme/widgets") in installed, len(box.questions)) == (True, 1)
        fake = (box.project / "seen").read_text().strip()
        assert (len(fake), fake == token) == (len(token), False)


def test_a_second_repository(box):
    lib = box.write("../lib/index.js", "old\n").parent.resolve()
    box.git("init", "-q", cwd=lib)
    box.commit(lib)
    edit = call("write", path="../lib/index.js", content="new\n")
    with reading(box, "second-repository.md") as reader:
        with box.open_plainly():
            box.run(edit)
            assert (len(box.questions), (lib / "index.js").read_text()) == (1, "old\n")
            reader.follow("Open it for yourself")
            box.run(edit, "git -C ../lib commit -qam Asked")
            assert len(box.questions) == 1

        reader.follow("Take it back")
        # Both of the page's approvals were given, and one is left.
        assert len(json.loads(reader.type("forge approvals --json"))) == 1

        shown = reader.follow("Open it for the team")
        assert str(lib) in re.search(r"Writable:\n(  .*\n)+", shown)[0]
        assert "On branch main" in shown
        script(box, unseen("cd ../lib && echo newer > index.js && git commit -qam Unattended"))
        reader.type("forge run --fail-on-deny 'Go on.'")
    assert box.git("log", "--format=%s", cwd=lib).split() == ["Unattended", "Asked", "Start"]


@in_own_network
def test_a_dev_server(request, box):
    start = "python3 -m http.server 3000 --bind 127.0.0.1 >/dev/null 2>&1 &"
    start += " until curl -so /dev/null localhost:3000; do sleep 0.05; done"
    box.write("index.html", "The shop")
    with web_server() as database, reading(box, "dev-server.md") as reader, box.open_plainly([ONCE]) as client:
        reader.replacements["5432"] = str(database.server_port)
        query = f"curl -sS localhost:{database.server_port}"
        box.run(query, start)
        assert ("http://localhost:3000" in notices(box.events), database.seen) == (True, [])
        with ThreadPoolExecutor(1) as thread:
            page = thread.submit(reader.follow, "Open it")
            # The client sees a question only while it waits for some reply.
            eventually(lambda: client.request("get_state") and page.done())
        assert ("The shop" in page.result(), len(box.questions)) == (True, 0 if ON_LANDLOCK else 1)

        box.questions.clear()
        reader.follow("Stop the question")
        command(box, client, "/preset reload")
        assert box.run(query, start)[0] == "served"
        assert (reader.type("curl -sS -m 20 --retry 3 --retry-connrefused localhost:3000"), box.questions) == (
            "The shop",
            [],
        )


def test_signed_commits(box):
    Keys(box.home, box.env).ssh("id_ed25519")
    with reading(box, "signed-commits.md") as reader:
        reader.follow("your own git signs")
        with box.open_plainly():
            always_allow(box)
            box.run("git commit -q --allow-empty -m Asked")
        assert len(box.questions) == 1
        assert "BEGIN SSH SIGNATURE" in reader.follow("Check the signature")

        script(box, "git commit -q --allow-empty -m Refused")
        reader.type("forge run 'Commit.'")
        script(box, "git commit -q --allow-empty -m Unattended")
        reader.follow("Sign in unattended runs")
    assert box.git("log", "--format=%s %G?").splitlines() == ["Unattended G", "Asked G", "Start N"]


@pytest.mark.skipif(sys.platform != "linux", reason="A container runs Linux.")
def test_docker_and_ci(box):
    key = "sk-ant-api03-Zq8Xw2Lm9Vb4Nc7Rt1Ky5Hd3"
    box.env |= {"FORGE_SANDBOX_ENGINE": "landlock", "ANTHROPIC_API_KEY": key}
    # `forge run` needs no `forge install`, so the page has none.
    box.install().unlink()
    with reading(box, "docker-and-ci.md") as reader:
        reader.follow("Write a preset")
        reader.follow("Install Pi and Forge")
        script(box, "printenv ANTHROPIC_API_KEY > seen")
        assert "Landlock" in reader.follow("Run the job")
        fake = (box.project / "seen").read_text().strip()
        assert (len(fake), fake == key) == (len(key), False)

        script(box, "git push")
        reader.type("forge run --preset job --fail-on-deny 'Push it.'", status=3)


def test_upgrading_pi(box):
    newer, box.pi = box.pi, install_pi(OLDEST)
    with reading(box, "upgrading-pi.md") as reader:
        reader.replacements = {"1.4.0": OLDEST, "1.11.0": NEWEST}
        assert "MCP tools are renamed" in reader.follow("Look before")
        reader.follow("2. Upgrade")
        box.pi = newer
        assert NEWEST in reader.follow("Check the result")
    box.write(".env", "KEY=value\n")
    with box.open_plainly():
        box.run(call("read", path=".env"))
    assert ("It holds secrets" in told(box), "KEY=value" in told(box)) == (True, False)


CLAUDE_SETTINGS = json.dumps({"permissions": {"allow": ["Bash(git log:*)"], "deny": ["Bash(git push:*)"]}})


def assert_logs_and_does_not_push(box):
    with box.open_plainly((), "--preset", "project:team"):
        log, push = box.run("git log", "git -C . push")
    assert ("Start" in log, "denies" in push, box.questions) == (True, True, [])


def test_importing(box):
    box.write(".claude/settings.json", CLAUDE_SETTINGS)
    with reading(box, "importing.md", after_init=False) as reader:
        assert "2 carried" in reader.follow("Import the file")
        assert "deny" in reader.follow("Try it")
    assert_logs_and_does_not_push(box)


def test_for_a_team(box):
    box.write(".claude/settings.json", CLAUDE_SETTINGS)
    with reading(box, "teams.md", after_init=False) as reader:
        reader.follow("Import what you have")
        reader.follow("Test what matters")
        box.commit()
        box.git("update-ref", "refs/remotes/origin/main", "main")
        assert "No change in what is permitted" in reader.follow("Review each change")
    assert_logs_and_does_not_push(box)


def test_coming_from_pi_forge(box):
    stack = {"id": "reader", "autoActivate": True, "items": [], "tools": {"allow": ["read"]}}
    box.write(".pi/forge/prompt-stacks/reader.json", json.dumps(stack))
    box.install().unlink()
    with reading(box, "pi-forge.md", after_init=False) as reader:
        reader.follow("Install Forge")
    with box.open_plainly():
        shown, _ = box.run(call("read", path="README.md"), "touch made")
    assert ("# Sample" in shown, (box.project / "made").exists()) == (True, False)
