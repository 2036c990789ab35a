"""What `coding` says of reading in the home folder and in the checkouts beside the project."""

import os
import subprocess

import pytest
from furnished_home import CLOSED, DENIED, MASKED, NEEDED, furnish
from support import Workspace, forge_cli

from forge import Forge
from forge.policy.decision import ToolCall
from forge.policy.toolset import PI_TOOLS, ToolInfo
from forge.session import lifecycle


@pytest.fixture
def work(far_from_tmp, monkeypatch):
    work = Workspace(far_from_tmp)
    monkeypatch.chdir(work.project)
    for name, value in {"HOME": str(work.home), **furnish(work)}.items():
        monkeypatch.setenv(name, value)
    return work


def opened(work, text="extends: coding", live=True):
    forge = work.open(text)
    forge.assume_tools({name: ToolInfo(name, "builtin") for name in [*PI_TOOLS, "bash_escalated"]}, list(PI_TOOLS))
    forge.assume_sandbox(live)
    return forge


def reading(path):
    return ToolCall("read", {"path": str(path)})


def line(command):
    return ToolCall("bash", {"command": command})


def verdicts(forge, path):
    return {forge.tool_call(call).verdict for call in (reading(path), line(f"cat {path}"))}


def offered(forge, call):
    """The "Always" answer of each question, which is also chosen. Where there is none, the answer is No."""
    seen = []

    def ask(title, options):
        seen.append(next((each for each in options if each.startswith("Always")), None))
        return seen[-1] or "No"

    forge.gate(call, ask)
    return seen


@pytest.mark.parametrize("live", [True, False])
def test_what_work_needs_is_open_and_the_rest_is_not(work, live):
    forge = opened(work, live=live)
    for paths, verdict in ((NEEDED, "allow"), (CLOSED, "ask"), (DENIED, "deny")):
        assert {path: verdicts(forge, path) for path in paths} == {path: {verdict} for path in paths}


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize(
    ("call", "stored"),
    [
        (reading("~/Documents/taxes/2024.txt"), "read HOME/Documents/taxes"),
        (line("grep -r x ~/Documents"), "read HOME/Documents"),
        (line("cat ~/.bashrc"), "read HOME/.bashrc"),
        (reading("~/.config/tool.conf"), "read HOME/.config/tool.conf"),
        (line("git -C ../sibling/src log"), "read BESIDE/sibling"),
        (ToolCall("edit", {"path": "../sibling/src/a.py", "edits": []}), "write BESIDE/sibling"),
    ],
)
def test_always_is_for_one_folder(work, call, stored, live):
    forge = opened(work, live=live)
    stored = stored.replace("HOME", str(work.home)).replace("BESIDE", str(work.project.parent))
    (answer,) = offered(forge, call)
    assert (f"`{stored}`" in answer, answer.count("`")) == (True, 2)
    assert offered(forge, call) == []
    assert len(offered(forge, reading("~/.local/share/app/data"))) == 1
    assert verdicts(forge, "~/.ssh/id_ed25519") == {"deny"}


@pytest.mark.parametrize("folder", ["~", "~/.config", "~/.local", "~/.pi/agent"])
def test_a_folder_of_many_things_is_only_listed_and_never_for_good(work, folder):
    forge = opened(work)
    assert offered(forge, line(f"ls {folder}")) == offered(forge, ToolCall("ls", {"path": folder})) == [None]
    assert [each.is_only_listed for each in forge.tool_call(line(f"ls {folder}")).placement.opened] == [True]


def test_what_may_be_written_may_be_read(work):
    rule = "{id: other-folders, verdict: ask, access: write, paths: ['/**'], except: ['./**', '~/Documents/**']}"
    for live in (True, False):
        forge = opened(work, f"extends: coding\nrules: [{rule}]", live)
        assert (verdicts(forge, "~/Documents/taxes/2024.txt"), verdicts(forge, "~/.bashrc")) == ({"allow"}, {"ask"})
    assert forge_cli("allow", "write", "../sibling", "--preset", "p").returncode == 0
    assert offered(opened(work), reading("../sibling/src/a.py")) == []


def test_an_approval_can_be_given_ahead_of_time_and_exported(work):
    work.preset("extends: coding")
    for path in ("~/Documents", "../sibling"):
        done = forge_cli("allow", "read", path, "--preset", "p")
        assert (done.returncode, "still be asked" in done.stdout) == (0, False)
    assert [forge_cli("allow", "read", path, "--preset", "p").returncode for path in ("~", "~/.ssh")] == [2, 2]
    forge = opened(work, "extends: coding\n" + forge_cli("approvals", "export").stdout)
    assert verdicts(forge, "~/Documents/taxes/2024.txt") == verdicts(forge, "../sibling/src/a.py") == {"allow"}
    assert verdicts(forge, "~/.bashrc") == verdicts(forge, "~/.pi/agent/sessions/other/1.jsonl") == {"ask"}
    assert forge.tool_call(reading("../sibling/.env")).verdict == "deny"


def test_a_preset_can_deny_in_the_place_of_asking_or_open_everything(work):
    rule = "extends: coding\nrules: [{{id: private-folders, access: read, paths: ['~/**'], {}}}]"
    forge = opened(work, rule.format("verdict: deny"))
    assert (verdicts(forge, "~/.bashrc"), verdicts(forge, "~/.pyenv/libexec/pyenv")) == ({"deny"}, {"allow"})
    forge = opened(work, rule.format("verdict: ask, except: ['/**']"))
    assert verdicts(forge, "~/.bashrc") == verdicts(forge, "../sibling/src/a.py") == {"allow"}


def test_pis_folder_is_closed_wherever_it_is(work, monkeypatch):
    moved = work.project.parent / "agent"
    (work.home / ".pi/agent").rename(moved)
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(moved))
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", str(work.project.parent / "talks"))
    forge = opened(work)
    assert [verdicts(forge, moved / name) for name in ("models.json", "mcp.json", "auth.json")] == [{"deny"}] * 3
    assert verdicts(forge, moved / "sessions/other/1.jsonl") == verdicts(forge, "../talks/1.jsonl") == {"ask"}
    assert verdicts(forge, moved / "skills/a/SKILL.md") == {"allow"}


@pytest.mark.parametrize("where", [".", ".."])
def test_a_project_that_holds_the_home_folder_is_open_but_for_logins_and_sessions(work, monkeypatch, where):
    monkeypatch.chdir(work.home / where)
    work.preset("extends: coding", name="everywhere", user=True)
    forge = Forge.open("everywhere")
    expected = {"~/.bashrc": "allow", "~/.pi/agent/sessions/other/1.jsonl": "ask", "~/.pi/agent/models.json": "deny"}
    assert {path: forge.tool_call(reading(path)).verdict for path in expected} == expected


def test_a_home_folder_that_holds_the_system_closes_only_its_dot_files(work, monkeypatch):
    monkeypatch.setenv("HOME", "/")
    for name in ("PI_FORGE_GLOBAL_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(work.home / name))
    forge = opened(work)
    assert [verdicts(forge, path) for path in ("/etc/passwd", "/usr/bin/env", "/.profile")] == [
        {"allow"},
        {"allow"},
        {"ask"},
    ]


def test_a_linked_worktree_reads_the_main_checkouts_git_folder(work, monkeypatch):
    main, tree = work.home / "code/main", work.home / "code/tree"
    git = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "core.hooksPath=/dev/null", "-C", main]
    work.write(main / "notes.txt", "")
    for words in (["init", "-q"], ["commit", "-qm", "x", "--allow-empty"], ["worktree", "add", "-q", tree]):
        subprocess.run([*git, *words], check=True)
    work.project = tree
    monkeypatch.chdir(tree)
    forge = opened(work)
    assert [verdicts(forge, path) for path in ("a.py", main / ".git/HEAD", main / "notes.txt")] == [
        {"allow"},
        {"allow"},
        {"ask"},
    ]


def test_nothing_that_the_agent_can_write_opens_a_folder(work, monkeypatch):
    taxes = work.home / "Documents/taxes"
    work.write("venv/pyvenv.cfg", f"home = {taxes}\n")
    work.write(".git/objects/info/alternates", f"{taxes}\n")
    work.write(".pi/settings.json", f'{{"skills": ["{taxes}"]}}')
    (taxes / "2024.txt").chmod(0o755)
    (work.project / "venv/bin").mkdir()
    for link in ("venv/bin/python", "venv/bin/tool", "AGENTS.md"):
        (work.project / link).symlink_to(taxes / "2024.txt")
    monkeypatch.setenv("PATH", f"{work.project}/venv/bin:{work.home}:{os.environ['PATH']}")
    assert verdicts(opened(work), taxes / "2024.txt") == {"ask"}


def test_a_skill_that_the_host_loads_from_anywhere_is_open(work):
    forge = opened(work)
    before = forge.session.rulebook
    lifecycle.update_host(forge.session, {"skills": {"a": f"{work.home}/.pi/agent/skills/a/SKILL.md"}})
    assert forge.session.rulebook is before
    lifecycle.update_host(forge.session, {"skills": {"b": f"{work.home}/Documents/b/SKILL.md"}})
    assert (verdicts(forge, "~/Documents/b/run.sh"), verdicts(forge, "~/Documents/taxes/2024.txt")) == (
        {"allow"},
        {"ask"},
    )


def test_a_folder_that_a_line_would_make_raises_no_question_about_reading(work):
    lines = {"git worktree add ~/tree": "allow", "cargo new ~/app": "allow", "cat ~/missing": "ask", "x ~/lib": "ask"}
    forge = opened(work)
    assert {each: forge.tool_call(line(each)).verdict for each in lines} == lines


def test_a_request_for_one_file_opens_no_more_although_the_line_names_it(work):
    file = str(work.home / "Documents/taxes/2024.txt")
    call = ToolCall("bash_escalated", {"command": f"cat {file}", "reason": "x", "read": [file]})
    decision = opened(work).tool_call(call)
    assert (decision.verdict, [each.path for each in decision.placement.opened]) == ("ask", [file])


def test_settings_that_a_variable_has_moved_keep_their_rules(work, monkeypatch):
    work.write(work.home / "settings/pip/pip.conf", MASKED["~/.config/pip/pip.conf"])
    work.write(work.home / "settings/npm/npmrc", MASKED["~/.npmrc"])
    monkeypatch.setenv("XDG_CONFIG_HOME", str(work.home / "settings"))
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(work.home / "settings/npm/npmrc"))
    monkeypatch.setenv("GH_CONFIG_DIR", str(work.home / "github"))
    forge = opened(work)
    for masked in ("~/settings/pip/pip.conf", "~/settings/npm/npmrc"):
        assert [forge.tool_call(call).verdict for call in (reading(masked), line(f"cat {masked}"))] == ["deny", "allow"]
    assert (verdicts(forge, "~/settings/gh/hosts.yml"), verdicts(forge, "~/settings/other/a")) == ({"deny"}, {"ask"})
    assert verdicts(forge, "~/github/hosts.yml") == {"deny"}
